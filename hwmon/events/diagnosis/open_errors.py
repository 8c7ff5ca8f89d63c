"""Why perf_event_open said no, and what to do about it."""

import errno
import os
import resource
from collections.abc import Iterable

from hwmon.errors import CannotMeasureError
from hwmon.events.definition import OR_SIMULATE, Definition, Filtering, missing_counters
from hwmon.kernel import perf, procfs, sysfs

_CAP_PERFMON = 38
_SECCOMP_FILTER = "2"
_CORE_TYPES = (perf.PERF_TYPE_HARDWARE, perf.PERF_TYPE_HW_CACHE, perf.PERF_TYPE_RAW)
_UNSUPPORTED = (errno.ENOENT, errno.EOPNOTSUPP, errno.ENODEV, errno.EINVAL, errno.ENXIO)


def _status(task: int | str) -> dict[str, str]:
    return sysfs.fields(sysfs.read(f"proc/{task}/status"))


def has_capability(number: int) -> bool:
    """Whether this process has it over the whole machine. Root in a user namespace does not."""
    in_first_namespace = (sysfs.read("proc/self/uid_map") or "4294967295").endswith("4294967295")
    return in_first_namespace and bool(int(_status("self").get("CapEff", "0"), 16) >> number & 1)


def has_perfmon() -> bool:
    """Whether perf_event_paranoid spares this process."""
    return has_capability(_CAP_PERFMON) or has_capability(procfs.CAP_SYS_ADMIN)


def _opens_on_self() -> bool:
    try:
        os.close(perf.open_event(perf.Attr(perf.PERF_TYPE_SOFTWARE, flags=perf.USER_ONLY), 0))
    except perf.OpenError:
        return False
    return True


def _filtered(error: perf.OpenError) -> str | None:
    """perf_event_paranoid answers EACCES, while container runtimes answer EPERM or ENOSYS."""
    if error.errno == errno.EACCES or _status("self").get("Seccomp") != _SECCOMP_FILTER or _opens_on_self():
        return None
    return (
        "a seccomp filter blocks perf_event_open, as containers do by default. Start the container with "
        "`--cap-add PERFMON`, or with a seccomp profile that allows the call. " + OR_SIMULATE
    )


def _paranoid(error: perf.OpenError) -> str | None:
    if error.tid == -1:
        what, needed = "counting a whole CPU or socket", 0
    elif not error.attr.flags & perf.ATTR_EXCLUDE_KERNEL:
        what, needed = "counting at kernel level", 1
    else:
        what, needed = "all counting", 2
    level = sysfs.setting("perf_event_paranoid")
    # Only some distributions' kernels give a meaning to levels above 2.
    if level is None or level <= needed or has_perfmon() or (needed == 2 and _opens_on_self()):
        return None
    return (
        f"perf_event_paranoid is {level}, which forbids {what} to ordinary users. "
        f"Run as root, or after `sudo sysctl kernel.perf_event_paranoid={needed}`"
    )


def _foreign(error: perf.OpenError) -> str | None:
    if error.tid <= 0 or has_perfmon() or not _opens_on_self():
        return None
    owners = {int(uid) for uid in _status(error.tid).get("Uid", "").split()} - {os.getuid()}
    if owners:
        return (
            f"process {error.tid} belongs to another user (uid {min(owners)}). "
            "Run hwmon as that user or as root"
        )
    return _paranoid(error) or (
        f"process {error.tid} is protected: it has changed its user or group, holds capabilities, "
        "or made itself non-dumpable. Run hwmon as root"
    )


def _denied(error: perf.OpenError) -> str:
    return (
        _filtered(error)
        or _foreign(error)
        or _paranoid(error)
        or f"the kernel denied it ({error.strerror}) although perf_event_paranoid "
        f"({sysfs.setting('perf_event_paranoid')}) is no obstacle. The event may need root, or a security "
        "policy (SELinux, AppArmor, lockdown) forbids it; look in `dmesg` or the audit log"
    )


def _unsupported(error: perf.OpenError) -> str:
    if error.attr.type in _CORE_TYPES and not sysfs.core_pmus():
        return missing_counters()
    if error.errno == errno.EINVAL:
        return "the kernel rejects its settings on this CPU. `hwmon -l` lists the events that work"
    return "this CPU or kernel does not have it. `hwmon -l` lists the events that work"


def cause(error: perf.OpenError) -> str:
    """The cause and the remedy, without a final full stop."""
    if error.errno in (errno.EACCES, errno.EPERM):
        return _denied(error)
    if error.errno in _UNSUPPORTED:
        return _unsupported(error)
    match error.errno:
        case errno.ENOSYS:
            return _filtered(error) or (
                "this kernel or sandbox has no perf_event_open. Use a kernel built with CONFIG_PERF_EVENTS"
            )
        case errno.ESRCH:
            return f"there is no process or thread {error.tid}; it may have exited. Check the PID with `ps`"
        case errno.EMFILE:
            soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
            return (
                f"too few file descriptors: each event takes one in each thread, and the limit is {soft} "
                f"(hard limit {hard}). Raise it with `ulimit -n`, count fewer events, "
                "or use --aggregate-results"
            )
        case errno.ENFILE:
            return "the machine is out of file descriptors. Raise fs.file-max, or count fewer events"
        case errno.EBUSY:
            return "another tool has exclusive use of its PMU. Stop that tool and try again"
        case errno.ENOSPC:
            return "its counters or debug registers are all taken. Stop other debuggers and profilers"
    return f"perf_event_open failed ({error.strerror}). `hwmon -I` checks this machine"


def explain_open_error(error: perf.OpenError) -> CannotMeasureError:
    return CannotMeasureError(f"cannot count events: {cause(error)}.")


def event_cause(error: perf.OpenError, definition: Definition) -> str:
    """Like `cause`, with what the event's own nature adds."""
    if error.errno not in (errno.EACCES, errno.EPERM):
        return cause(error)
    if error.attr.type in _CORE_TYPES and not sysfs.core_pmus():
        return _unsupported(error)  # More permission would not help.
    if definition.cpumask:
        owner = "its counter belongs to a whole socket or cache, not to a thread"
        return f"{owner}, and {cause(error)}. {per_thread_advice([definition])}".rstrip(". ")
    if definition.filtering == Filtering.IN_KERNEL:
        return f"it happens in the kernel, so user level would read a false 0, and {cause(error)}"
    if definition.filtering == Filtering.UNFILTERED:
        return f"its PMU cannot leave out kernel level, and {cause(error)}"
    return cause(error)


def too_big_a_group(remedy: str) -> str:
    if sysfs.setting("nmi_watchdog"):
        remedy += "; or free the NMI watchdog's counter with `sudo sysctl kernel.nmi_watchdog=0`"
    return f"it needs more counters at once than are free. {remedy}"


def per_thread_advice(definitions: Iterable[Definition]) -> str:
    """Events to count instead of these shared ones. Finding them loads every source of events."""
    from hwmon.events.diagnosis import suggestions

    return suggestions.per_thread(definitions)
