"""What a wait was for, and what to do about it, in the words of a finding."""

from collections.abc import Sequence
from typing import NamedTuple

from hwmon.analysis.waits.causes import CausedWait
from hwmon.analysis.waits.wording import (
    PAGE_FAULT,
    WAITING_FOR,
    call_name,
    callers,
    lock_name,
    marked_time,
    own_lock_function,
    place,
)
from hwmon.result import Blocked, Lock, LockPath, Status

_MOST = 0.5
_NEARLY_ALL = 0.9
_MAIN_LOCK_SHARE = 0.3
"""With less of the waiting than this, no one lock is to blame."""


class WaitAdvice(NamedTuple):
    """`what` follows "waits". `where` may be empty, and `step` is whole sentences."""

    what: str
    where: str
    step: str


_BY_CAUSE = {
    "runnable": "Run fewer threads or other programs beside it, or check its affinity and its CPU quota.",
    "lock": "Hold the lock for less time, or take it less often.",
    "condition": "The time goes in the thread that wakes it, so give -f what that one runs.",
    "io": "Make fewer and larger requests, or overlap them with work.",
    "poll": "The time goes at the other end, or on a timeout. Measure that end, or ask it less often.",
    "sleep": "Shorten the sleep, or wait for the event itself.",
    "other": "--profile shows where its threads are meanwhile.",
}
_BY_CALL = (
    (
        ("fsync", "fdatasync", "sync", "syncfs", "sync_file_range", "msync"),
        "for the disk to sync",
        "Sync less often, as by committing in batches, or use faster storage.",
    ),
    (
        (PAGE_FAULT,),
        "for pages from disk",
        "Read the mapped file ahead with madvise or MAP_POPULATE, and check that memory is not short.",
    ),
    (
        ("pread64", "pwrite64", "preadv", "pwritev", "preadv2", "pwritev2", "io_getevents"),
        "for a file",
        "Make fewer and larger requests, cache more, or use faster storage.",
    ),
    (
        ("recvfrom", "recvmsg", "recvmmsg", "connect", "accept", "accept4"),
        "for a socket",
        "The time goes in the peer or the network. Measure the peer, or make fewer round trips.",
    ),
    (
        ("sendto", "sendmsg", "sendmmsg"),
        "for a socket",
        "The peer or the network takes the data too slowly. Measure the peer, or send less.",
    ),
    (
        ("read", "readv"),
        "for input",
        "For a pipe or socket, measure the program that writes to it. For a file, read ahead or cache it.",
    ),
    (
        ("write", "writev"),
        "for output",
        "For a pipe or socket, measure the program that reads it. For a file, write less, or in batches.",
    ),
    (
        ("wait4", "waitid", "vfork", "clone", "clone3"),
        "for a child process",
        "Measure what the child does, or start fewer.",
    ),
    (
        ("flock", "fcntl"),
        "for a file lock",
        "lslocks shows which process holds it. Have that let go sooner.",
    ),
)


def advise(wait: CausedWait, locks: Sequence[Lock]) -> WaitAdvice:
    """`locks` are those of the wait's region, longest first."""
    blocked = wait.blocked
    where = _part(blocked, wait.ns) if blocked else ""
    for calls, what, step in _BY_CALL:
        if blocked and blocked.call in calls:
            return WaitAdvice(what, where, step)
    if wait.cause == "lock" and blocked and (function := _lock_behind(blocked)):
        return WaitAdvice(
            "for a lock of the program's own",
            where,
            f"{function} takes that lock. Ask the program who holds it, and have that let go sooner.",
        )
    if wait.cause == "lock" and locks:
        return _about_locks(wait, locks, where)
    return WaitAdvice(WAITING_FOR[wait.cause], where, _BY_CAUSE[wait.cause])


def _part(blocked: Blocked, wait_ns: int) -> str:
    """The place, with its own time unless it has nearly all of the wait."""
    if blocked.wall_ns >= _NEARLY_ALL * wait_ns:
        return f"in {place(blocked)}"
    return f"{marked_time(blocked.wall_ns, blocked.status is not Status.COUNTED)} of it in {place(blocked)}"


def _lock_behind(blocked: Blocked) -> str | None:
    """Each thread may sleep on a semaphore of its own, whose address then says nothing about the lock."""
    is_a_means = blocked.reason != "lock" or call_name(blocked).startswith("sem")
    function = own_lock_function(blocked.path) if is_a_means else None
    return function and callers([function])


def _about_locks(wait: CausedWait, locks: Sequence[Lock], where: str) -> WaitAdvice:
    lock = locks[0]
    name = f"the lock {lock_name(lock)}" if lock.name else f"the lock at {lock_name(lock)}"
    if len(locks) > 1 and lock.wait_ns < _MAIN_LOCK_SHARE * wait.ns:
        step = "No one lock has much of that. Take them less often, or hold them for less time."
        return WaitAdvice("for several locks", where, step)
    if len(locks) > 1 and lock.wait_ns < _NEARLY_ALL * wait.ns:
        name = f"locks, above all {lock_name(lock) if lock.name else name}"
        # The main place may be that of another lock.
        waiter, _ = _main_path(lock.waiters)
        its_time = marked_time(lock.wait_ns, lock.status is not Status.COUNTED)
        where = f"{its_time} of it for that one" + (f", in {waiter}" if waiter else "")
    holder, held_ns = _main_path(lock.holders)
    if holder:
        held = "held" if held_ns > _MOST * lock.wait_ns else "most often seen held"
        step = f"The lock was {held} by {holder}. Do less while holding it, or split it."
    else:
        step = "The lock's holder was not seen. Do less wherever it is held, or split it."
    return WaitAdvice(f"for {name}", where, step)


def _main_path(paths: Sequence[LockPath]) -> tuple[str, int]:
    """The callers with most of the time, which many paths may share, and that time."""
    times: dict[str, int] = {}
    for each in paths:
        if name := callers(each.path):
            times[name] = times.get(name, 0) + each.wait_ns
    return max(times.items(), key=lambda item: item[1], default=("", 0))
