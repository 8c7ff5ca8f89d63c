"""-I: what this machine lets this user count, and what to change. With -p, a process's engine too."""

import os
import resource
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hwmon.commands.listing import as_asked, wrapped
from hwmon.errors import CannotMeasureError, HwmonError
from hwmon.events import probing
from hwmon.events.definition import missing_counters
from hwmon.events.diagnosis import open_errors
from hwmon.events.planning import plan_counters
from hwmon.events.sources import generic, native, pmu_events, tracepoints
from hwmon.kernel import libpfm, perf, procfs, sysfs
from hwmon.listener import Listener
from hwmon.options.parser import Request
from hwmon.plan import EventRequest, Plan
from hwmon.result import NOT_PATCHED
from hwmon.session import engine_probe
from hwmon.session.measure import measure
from hwmon.session.traced import seize
from hwmon.triggers.engine_names import ENGINES

_MOST_COUNTERS = 32
_ENOUGH_DESCRIPTORS = 4096
_ENOUGH_LOCKED_BYTES = 1 << 20


class Diagnosis(NamedTuple):
    topic: str
    value: str
    ok: bool = True
    advice: str | None = None


def _cpu() -> Diagnosis:
    cpus = sysfs.online_cpus()
    sockets = len(set(map(sysfs.socket_of, cpus)))
    virtual = ", in a virtual machine" if sysfs.is_virtual_machine() else ""
    return Diagnosis(
        "CPU", f"{sysfs.cpu_name()} ({sysfs.cpu_id()}), {len(cpus)} CPUs on {sockets} socket(s){virtual}"
    )


def _pmus() -> Diagnosis:
    def label(pmu: sysfs.Pmu) -> str:
        if pmu.cpumask:
            return f"{pmu_events.family_of(pmu)} (shared)"
        return f"{pmu.name} (CPUs {sysfs.format_ranges(pmu.cpus)})" if pmu.cpus else pmu.name

    boxes = Counter(map(label, sysfs.pmus()))
    return Diagnosis(
        "PMUs", ", ".join(f"{count} x {name}" if count > 1 else name for name, count in boxes.items())
    )


def _perf_event_open() -> Diagnosis:
    try:
        probing.check_opens(generic.software("task-clock").with_flags(perf.USER_ONLY).counters)
    except perf.OpenError as error:
        return Diagnosis("perf_event_open", "refused", False, open_errors.cause(error))
    return Diagnosis("perf_event_open", "works")


def _counters() -> Diagnosis:
    """Counted by filling a group with an event that has no fixed counter, or failing that, instructions."""
    if not sysfs.core_pmus():
        return Diagnosis("CPU counters", "none", False, missing_counters())
    found = []
    for pair in zip(
        *(generic.hardware(n).with_flags(perf.USER_ONLY).counters for n in ("branch-misses", "instructions")),
        strict=True,
    ):
        counter = next((one for one in pair if probing.runs([one])), None)
        if counter is None:
            return Diagnosis("CPU counters", "none usable", False, "see why with `hwmon -i instructions`")
        free = next(
            (n for n in range(1, _MOST_COUNTERS) if not probing.runs([counter] * (n + 1))), _MOST_COUNTERS
        )
        found.append(f"{free} on {counter.pmu}" if counter.cpus else str(free))
    return Diagnosis("CPU counters", f"{', '.join(found)} free for any event")


def _libpfm() -> Diagnosis:
    if not libpfm.is_installed():
        return Diagnosis("libpfm4", "not installed", False, f"for native event names, {native.INSTALL}")
    if cores := [pmu.description for pmu in libpfm.pmus() if pmu.is_core and pmu.name != "ix86arch"]:
        return Diagnosis("libpfm4", f"knows {', '.join(cores)}")
    return Diagnosis("libpfm4", "does not know this CPU", False, "for native event names, use --event-tables")


def _paranoid() -> Diagnosis:
    topic = "perf_event_paranoid"
    level = sysfs.setting("perf_event_paranoid")
    if level is None:
        return Diagnosis(topic, "missing", False, "use a kernel built with CONFIG_PERF_EVENTS")
    if level <= 0 or open_errors.has_perfmon():
        return Diagnosis(topic, f"{level}: this user may count everything")
    advice = "for socket counters and --system-wide, `sudo sysctl kernel.perf_event_paranoid=0`"
    if level == 1:
        return Diagnosis(topic, "1: this user may count own programs, at both levels", True, advice)
    advice = f"for kernel level and context switches, set it to 1; {advice}"
    if _perf_event_open().ok:
        return Diagnosis(topic, f"{level}: this user may count own programs, at user level", True, advice)
    return Diagnosis(topic, str(level), level == 2, f"user level needs 2 or less; {advice}")


def _yama() -> Diagnosis:
    scope = sysfs.setting("yama/ptrace_scope")
    if scope == 3:
        return Diagnosis(
            "Yama", "ptrace_scope 3: no tracing", False, "only --aggregate-results works until a reboot"
        )
    if not scope or open_errors.has_capability(procfs.CAP_SYS_PTRACE):
        return Diagnosis(
            "Yama", "absent" if scope is None else f"ptrace_scope {scope}: no obstacle to this user"
        )
    what = "triggers on an attached process" if scope == 1 else "triggers and per-thread rows"
    advice = f"for {what}, run as root or `sudo sysctl kernel.yama.ptrace_scope=0`"
    return Diagnosis("Yama", f"ptrace_scope {scope}", False, advice)


def _watchdog() -> Diagnosis:
    if sysfs.setting("nmi_watchdog") and sysfs.core_pmus():
        return Diagnosis(
            "NMI watchdog", "on", True, "it may hold a counter; `sudo sysctl kernel.nmi_watchdog=0` frees it"
        )
    return Diagnosis("NMI watchdog", "holds no counter")


def _limits() -> Iterator[Diagnosis]:
    descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    enough = descriptors >= _ENOUGH_DESCRIPTORS
    advice = "each event takes one in each thread; raise `ulimit -Hn` for programs with many threads"
    yield Diagnosis("file descriptors", f"hard limit {descriptors}", enough, None if enough else advice)

    locked = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0]
    unlimited = locked == resource.RLIM_INFINITY
    per_user = "no limit" if unlimited else f"{locked >> 10} KiB"
    value = f"{per_user}, plus {sysfs.setting('perf_event_mlock_kb')} KiB per CPU"
    enough = unlimited or locked >= _ENOUGH_LOCKED_BYTES or os.geteuid() == 0
    advice = "the ring engine and sampling lock memory for each thread; raise `ulimit -l`"
    yield Diagnosis("locked memory", value, enough, None if enough else advice)


def _tracepoints() -> Diagnosis:
    if tracepoints.are_readable():
        return Diagnosis("tracepoints", "readable")
    return Diagnosis("tracepoints", "not readable", False, tracepoints.UNREADABLE)


def _engine(engine: str) -> Diagnosis:
    topic = f"{engine_probe.topic(engine)} ({engine} engine)"
    try:
        (counters,) = plan_counters(EventRequest(("task-clock",)))
        cost = engine_probe.engine_cost(engine, counters)
    except HwmonError as error:
        return Diagnosis(topic, "cannot be set up", False, str(error))
    except OSError as error:
        advice = "Triggers need ptrace: see Yama above, or give a container --cap-add SYS_PTRACE."
        return Diagnosis(topic, f"cannot be set up: {error.strerror}", False, advice)
    if cost is None:
        return Diagnosis(topic, "accepted, but did not fire in a trial", False, "Use --engine software.")
    microseconds = 2 * cost.ns_per_hit / 1000
    return Diagnosis(topic, f"fired in a trial, adding {microseconds:.3g} µs a call", True, None)


def diagnose() -> list[Diagnosis]:
    kernel = Diagnosis("kernel", f"{os.uname().release} on {os.uname().machine}")
    checks = (_pmus, _perf_event_open, _counters, _libpfm, _tracepoints, _paranoid, _yama, _watchdog)
    return [_cpu(), kernel, *(check() for check in checks), *_limits(), *map(_engine, sorted(ENGINES))]


def _engine_for(pid: int, plan: Plan) -> Diagnosis:
    """It stops the process for a moment."""
    topic = f"engine for {procfs.comm(seize.process_of(pid))} (PID {pid})"
    try:
        result = measure(plan._replace(pids=(pid,), is_forecast=True), Listener())
    except CannotMeasureError as error:
        return Diagnosis(topic, "none: a run would be refused", False, str(error))
    if reasons := [note.message for note in result.notes if note.code == NOT_PATCHED]:
        return Diagnosis(topic, "breakpoints", False, " ".join(reasons))
    advice = None if plan.triggers.regions else "To check a function too, add -f."
    return Diagnosis(topic, "patch: its sandbox and limits allow that", True, advice)


def render(request: Request) -> str:
    of_processes = [_engine_for(pid, request.plan) for pid in request.plan.pids]
    found = diagnose() + of_processes
    return as_asked(request, {"findings": found}, _lines(found))


def _lines(found: Sequence[Diagnosis]) -> Iterator[str]:
    width = max(len(finding.topic) for finding in found) + 2
    for finding in found:
        yield from wrapped(f"{'ok' if finding.ok else '!!'}  {finding.topic:{width}}", finding.value)
        if finding.advice:
            yield from wrapped(" " * (4 + width), finding.advice)
