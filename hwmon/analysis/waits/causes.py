"""The waits of a region or of one call, by cause, as its programmer would see them.

That differs from the kernel's view in two ways. A program may build a lock of its own on a poll or a sleep,
which is a lock here. And the waits of OpenMP and MPI are left out, since they are a matter of balance.
"""

from collections.abc import Sequence
from typing import NamedTuple

from hwmon.analysis.waits.wording import own_lock_function, place
from hwmon.result import Blocked, Lock, Region, SlowCall, Status, Total, WallSplit, worst

_NOT_WAITS = ("cpu", "hwmon")
_CAN_HIDE_A_LOCK = ("poll", "sleep", "condition")


class CausedWait(NamedTuple):
    """`cause` is a field of `WallSplit`. `blocked` is the place with most of it, if any is known."""

    cause: str
    ns: int
    is_estimate: bool
    blocked: Blocked | None


def cause_of(blocked: Blocked) -> str:
    is_lock = blocked.reason in _CAN_HIDE_A_LOCK and own_lock_function(blocked.path)
    return "lock" if is_lock else blocked.reason


def waits_of(region: Region, row: Total | SlowCall) -> list[CausedWait]:
    """The row's waits, the longest first. `row` is the region's total, or one of its calls."""
    if not row.wall_split:
        return []
    times = _without_parallel_waits(region, row.wall_split, row.blocked_in)._asdict()
    is_rough = isinstance(row, Total) and row.wall_status is Status.APPROXIMATE
    estimated = set(times if is_rough else row.estimated_parts)
    for blocked in row.blocked_in:
        if cause_of(blocked) != blocked.reason:
            moved = min(blocked.wall_ns, times[blocked.reason])
            times[blocked.reason] -= moved
            times["lock"] += moved
            if blocked.status is not Status.COUNTED:
                estimated.add("lock")
    waits = (
        CausedWait(cause, ns, cause in estimated, _main_place(cause, row.blocked_in))
        for cause, ns in times.items()
        if ns and cause not in _NOT_WAITS
    )
    return sorted(waits, key=lambda wait: -wait.ns)


def _without_parallel_waits(region: Region, split: WallSplit, places: Sequence[Blocked]) -> WallSplit:
    """The split without the waits in OpenMP and MPI.

    Those are under `condition`, or under `lock` where the threads spin for one, and so have no place of
    sleep.
    """
    parallel_ns = region.total.wait_ns or 0
    slept_for_locks = sum(blocked.wall_ns for blocked in places if blocked.reason == "lock")
    spun_for_locks = min(max(parallel_ns - split.condition, 0), max(split.lock - slept_for_locks, 0))
    return split._replace(condition=max(split.condition - parallel_ns, 0), lock=split.lock - spun_for_locks)


def _main_place(cause: str, places: Sequence[Blocked]) -> Blocked | None:
    return next(iter(by_wording([each for each in places if cause_of(each) == cause])), None)


def by_wording(places: Sequence[Blocked]) -> list[Blocked]:
    """Paths that differ only further out would read alike, so they are added up. The longest comes first."""
    sums: dict[str, Blocked] = {}
    for each in places:
        if earlier := sums.get(words := place(each)):
            each = each._replace(
                wall_ns=earlier.wall_ns + each.wall_ns, status=worst(earlier.status, each.status)
            )
        sums[words] = each
    return sorted(sums.values(), key=lambda each: -each.wall_ns)


def locks_of(locks: Sequence[Lock], region: Region) -> list[Lock]:
    """The locks that the region waited for, each with its wait in that region, longest first."""
    name = region.name or ""
    own = (lock._replace(wait_ns=lock.regions[name]) for lock in locks if lock.regions.get(name))
    return sorted(own, key=lambda lock: -lock.wait_ns)
