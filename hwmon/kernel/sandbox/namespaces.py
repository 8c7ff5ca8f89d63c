"""What a task's namespaces change for hwmon: its network, its clock and the ids of its threads."""

import functools
import os
import re

from hwmon.kernel import procfs

_MONOTONIC = re.compile(rb"^monotonic +(-?\d+) +(\d+)", re.MULTILINE)


def identity(tid: int | str, kind: str) -> str:
    """Empty on a kernel without namespaces of that kind, and for a process that is closed to us."""
    try:
        return os.readlink(f"/proc/{tid}/ns/{kind}")
    except (FileNotFoundError, PermissionError):
        return ""


def is_ours(tid: int, kind: str) -> bool:
    return identity(tid, kind) in ("", _own_identity(kind))


@functools.cache
def _own_identity(kind: str) -> str:
    return identity("self", kind)


@functools.cache
def own_clock_offset() -> int:
    """By so many nanoseconds our monotonic clock is ahead of the times in perf's records."""
    return _offset_for_children("self")


def clock_offset(tid: int) -> int | None:
    """By so many nanoseconds the task's monotonic clock is ahead of ours. None if /proc does not say."""
    if is_ours(tid, "time"):
        return 0
    if identity(tid, "time") != identity(tid, "time_for_children"):
        return None
    return _offset_for_children(tid) - own_clock_offset()


def find_thread(pid: int, inner_id: int) -> int:
    """Our id for the thread that its process knows by `inner_id`, or 0. It is quick for a new thread."""
    if is_ours(pid, "pid"):
        return inner_id
    for tid in reversed(procfs.tasks(pid)):
        if procfs.status(tid).get("NSpid", "").split()[-1:] == [str(inner_id)]:
            return tid
    return 0


def id_seen_by(parent: int, child: int) -> int:
    """The id by which one task knows another, given ours for both."""
    if is_ours(parent, "pid"):
        return child
    outer, inner = (procfs.status(tid).get("NSpid", "").split() for tid in (parent, child))
    return int(inner[len(outer) - 1]) if 0 < len(outer) <= len(inner) else 0


def _offset_for_children(tid: int | str) -> int:
    found = _MONOTONIC.search(procfs.read(f"/proc/{tid}/timens_offsets"))
    return int(found[1]) * 10**9 + int(found[2]) if found else 0
