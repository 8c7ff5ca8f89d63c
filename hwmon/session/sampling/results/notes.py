"""What a profile lacks, and how to get it."""

import os
from collections import Counter
from collections.abc import Sequence

from hwmon.listener import NoteLog
from hwmon.result import GENERATED, KERNEL, UNKNOWN, Profile
from hwmon.session.sampling.results.names import PlaceNames
from hwmon.session.sampling.taking.events import Rings
from hwmon.session.sampling.taking.looks import SleeperLooks
from hwmon.session.sampling.taking.stacks import CUT, IN_KERNEL, UNSAMPLED
from hwmon.session.sampling.taking.tasks import Tasks
from hwmon.session.sampling.taking.thread import ThreadAccount
from hwmon.symbols.unwinding.places import CodePlace

_NOTABLE_UNNAMED = 0.1
_NOTABLE_CUT_SHORT = 0.02
_NOTABLE_KERNEL = 0.2
_FEW_SAMPLES = 5
_LEAST_UNSAMPLED_NS = 20_000_000


def about_taking(tasks: Tasks, rings: Rings, looks: SleeperLooks | None, log: NoteLog) -> None:
    more = "Use a longer period with --long-smpl-periods, or raise `ulimit -l`."
    if tasks.lost or rings.has_lost_samples:
        log.note(
            "samples-lost", f"Samples came faster than hwmon could read them, and some were lost. {more}"
        )
    if rings.has_lost_news:
        what = "Some threads' times, and some names," if looks else "Some names"
        step = "Raise `ulimit -l`, or give hwmon a CPU of its own."
        log.note("records-lost", f"{what} may be wrong: hwmon fell behind the kernel's records. {step}")
    if tasks.is_throttled:
        log.note("sampling-throttled", "The kernel skipped samples to limit their rate. Use a longer period.")
    if tasks.accounts.has_shortened:
        log.note(
            "stacks-shortened",
            "There were too many different stacks to keep, so the rarest have [...] for their inner frames, "
            "and ended threads are added up by name. "
            "A shorter run keeps them all.",
        )
    if looks and looks.is_refused:
        log.note(
            "sleepers-hidden",
            "The kernel does not show this user where some threads sleep, so that time is [not sampled]. "
            "Let hwmon start the program, or run it with sudo.",
        )


def about_gaps(
    unnamed: Counter[str],
    accounts: Sequence[ThreadAccount],
    names: PlaceNames,
    profile: Profile,
    log: NoteLog,
) -> None:
    notable = _NOTABLE_UNNAMED * profile.samples
    if unnamed.total() > notable:
        for where, count in unnamed.most_common():
            if count > notable or count == max(unnamed.values()):
                log.note("unnamed-samples", _why_unnamed(where, count / profile.samples))
    _about_stacks(accounts, names, profile, log)
    _about_cpu_time(accounts, profile, log)
    if names.lacks_inlining:
        log.note(
            "inlining-left-out",
            "The debug information is too large to read it all, so rarer places show no inlined functions.",
        )


def _why_unnamed(where: str, share: float) -> str:
    if where == KERNEL:
        return "/proc/kallsyms does not show this user the hot code in the kernel. Run hwmon with sudo."
    if where == UNKNOWN:
        return (
            f"{share:.0%} of the samples are in code that was generated at run time. hwmon names such code "
            "from /tmp/perf-PID.map. Start node with --perf-basic-prof, or java with "
            "-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit. For a JVM that runs on, first run "
            "jcmd PID Compiler.perfmap."
        )
    return (
        f"{share:.0%} of the samples are in code of {where} that no symbol covers. If it is stripped, "
        "install its debug package, set DEBUGINFOD_URLS or give --symbol-file."
    )


def _about_stacks(
    accounts: Sequence[ThreadAccount], names: PlaceNames, profile: Profile, log: NoteLog
) -> None:
    last_reached: Counter[str] = Counter()
    for account in accounts:
        for stack, count in account.samples.items():
            if stack[-1] is CUT:
                last_reached[_cause_of_cut(stack[-2], names)] += count
    if last_reached.total() > max(_NOTABLE_CUT_SHORT * profile.samples, _FEW_SAMPLES):
        share = last_reached.total() / profile.samples
        cause = last_reached.most_common(1)[0][0]
        log.note("stacks-cut-short", f"{share:.0%} of the stacks are [cut short], most of them {cause}")


def _about_cpu_time(accounts: Sequence[ThreadAccount], profile: Profile, log: NoteLog) -> None:
    on_cpu = [(stack, ns) for each in accounts for (stack, cause), ns in each.times.items() if cause == "cpu"]
    in_kernel = sum(ns for stack, ns in on_cpu if stack[0] is IN_KERNEL)
    cpu_ns = sum(ns for _, ns in on_cpu)
    unsampled = sum(ns for stack, ns in on_cpu if stack[0] is UNSAMPLED)
    if unsampled > max(_NOTABLE_UNNAMED * cpu_ns, _LEAST_UNSAMPLED_NS):
        log.note(
            "samples-incomplete",
            f"{unsampled / cpu_ns:.0%} of the CPU time is [not sampled], as in threads that end before their "
            "first sample. Give a shorter period in ns, such as --long-smpl-periods 200003.",
        )
    if profile.user_only and in_kernel > max(_NOTABLE_KERNEL * cpu_ns, _FEW_SAMPLES * profile.period):
        log.note(
            "kernel-time-estimated",
            f"{in_kernel / cpu_ns:.0%} of the CPU time is in the kernel, where this user may not sample, "
            "so the paths above [kernel] are estimates. With sudo they are sampled.",
        )


def _cause_of_cut(place: CodePlace, names: PlaceNames) -> str:
    if names.of[place].object in (UNKNOWN, GENERATED):
        return "in generated code without frame pointers. For java, add -XX:+PreserveFramePointer."
    if not place.function:
        return f"in code of {os.path.basename(place.object)} without unwind tables. Rebuild it with -g."
    return (
        "where they were deeper than a sample's copy, or went on in another stack. A longer period or a "
        "higher `ulimit -l` can make that copy larger."
    )
