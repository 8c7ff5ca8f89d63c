"""Combine what explains the wall time of several rows: its split, the places of sleep, and the locks.

`amount` makes one time of the rows' times, as their sum or their mean. A row that lacks a place gives it 0.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise

from hwmon.analysis.matching import all_keys, present
from hwmon.result import PLACES_KEPT, Blocked, Lock, LockPath, Node, Status, Thread, Total, WallSplit, worst

Amount = Callable[[Sequence[int]], int]


def combine_splits(
    rows: Sequence[Thread | Total | Node | None], amount: Amount
) -> tuple[WallSplit | None, tuple[str, ...]]:
    """The split, and its estimated parts. It is unknown if a row has time but no split."""
    found = present(rows)
    if not any(row.wall_split for row in found) or any(row.wall_ns and not row.wall_split for row in found):
        return None, ()
    # Rounding where each part ends, and not its length, keeps the sum equal to the rounded wall time.
    ends = zip(*(accumulate((row and row.wall_split) or WallSplit(), initial=0) for row in rows), strict=True)
    split = WallSplit._make(end - start for start, end in pairwise(map(amount, ends)))
    estimated = {part for row in found for part in row.estimated_parts}
    return split, tuple(part for part in WallSplit._fields if part in estimated)


def combine_places(parts: Sequence[Sequence[Blocked]], amount: Amount) -> tuple[Blocked, ...]:
    """A place that a full list lacks may have been cut from it, so its time is approximate."""
    by_place = [{(each.reason, each.call, each.path): each for each in part} for part in parts]
    places = []
    for place in all_keys(by_place):
        statuses = [own[place].status for own in by_place if place in own]
        statuses += (Status.APPROXIMATE for own in by_place if place not in own and len(own) >= PLACES_KEPT)
        if wall_ns := amount([own[place].wall_ns if place in own else 0 for own in by_place]):
            places.append(Blocked(*place, wall_ns, worst(*statuses)))
    return tuple(sorted(places, key=lambda each: -each.wall_ns)[:PLACES_KEPT])


def average_locks(runs: Sequence[Sequence[Lock]], mean: Amount) -> tuple[Lock, ...]:
    """The mean of each lock over the runs. It keeps the address and pid of the first run that has it."""
    named_alike: dict[tuple[int | None, str | None], list[dict[int, Lock]]] = {}
    for run, locks in enumerate(runs):
        for lock in locks:
            groups = named_alike.setdefault((lock.rank, lock.name), [])
            group = next((each for each in groups if run not in each and _belongs(lock, each)), None)
            if group is None:
                groups.append({run: lock})
            else:
                group[run] = lock
    return longest_first(
        [_mean_lock(group, len(runs), mean) for groups in named_alike.values() for group in groups]
    )


def longest_first(locks: Sequence[Lock]) -> tuple[Lock, ...]:
    return tuple(sorted((lock for lock in locks if lock.wait_ns), key=lambda lock: -lock.wait_ns))


def _belongs(lock: Lock, group: dict[int, Lock]) -> bool:
    """Addresses move from run to run, so a lock without a name is known by a path that waited for it."""
    paths = {waiter.path for waiter in lock.waiters}
    return lock.name is not None or any(
        other.address == lock.address or any(waiter.path in paths for waiter in other.waiters)
        for other in group.values()
    )


def _mean_lock(by_run: dict[int, Lock], runs: int, mean: Amount) -> Lock:
    locks = list(by_run.values())

    def mean_over_all_runs(values: Sequence[int]) -> int:
        return mean([*values, *[0] * (runs - len(values))])

    return locks[0]._replace(
        wait_ns=mean_over_all_runs([lock.wait_ns for lock in locks]),
        waiters=_combine_paths([lock.waiters for lock in locks], mean_over_all_runs),
        holders=_combine_paths([lock.holders for lock in locks], mean_over_all_runs),
        status=worst(*(lock.status for lock in locks)),
        regions={
            name: mean_over_all_runs([lock.regions.get(name, 0) for lock in locks])
            for name in all_keys(lock.regions for lock in locks)
        },
    )


def _combine_paths(parts: Sequence[Sequence[LockPath]], amount: Amount) -> tuple[LockPath, ...]:
    waits = [{each.path: each.wait_ns for each in part} for part in parts]
    paths = (LockPath(path, amount([own.get(path, 0) for own in waits])) for path in all_keys(waits))
    return tuple(
        sorted((each for each in paths if each.wait_ns), key=lambda each: -each.wait_ns)[:PLACES_KEPT]
    )
