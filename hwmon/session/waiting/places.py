"""Give names to the places where threads slept, and to their locks."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from hwmon.result import OPENMP_BARRIER, OPENMP_LOCK, PLACES_KEPT, Blocked, Lock, LockPath
from hwmon.session.cost.marks import status_of
from hwmon.session.sampling.results.names import PlaceNames, find_late_names
from hwmon.session.sampling.results.paths import Paths
from hwmon.session.waiting.causes import Causes
from hwmon.session.waiting.holders import Holders
from hwmon.session.waiting.sleepers import LockPlace, SleepPlace
from hwmon.symbols.elf.reader import DAMAGE
from hwmon.symbols.unwinding.places import CodePlace, Stack

_LOCKS_KEPT = 20

Path = tuple[str, ...]


class NamedPlaces:
    """`slept` has the time at each place. `reasons` gives each its field of `WallSplit`."""

    def __init__(self, slept: Mapping[SleepPlace, int], holders: Holders) -> None:
        self._holders = holders
        weights = Counter[CodePlace]()
        for place, ns in slept.items():
            weights.update(dict.fromkeys(place.stack, ns))
        for stacks in holders.seen.values():
            for stack, looks in stacks.items():
                weights.update(dict.fromkeys(stack, looks))
        find_late_names(weights, may_download=False)
        names = PlaceNames()
        names.add(weights, with_inlining=True)
        self._paths = Paths(names)
        self._names: dict[Stack, Path] = {}
        self.reasons = {place: self._paths.of(place.stack).cause(place.reason) for place in slept}

    def _path(self, stack: Stack) -> Path:
        if stack not in self._names:
            self._names[stack] = self._paths.of(stack).up_to_the_c_library().names
        return self._names[stack]

    def path_to(self, place: SleepPlace) -> Path:
        """A stack alone does not tell a lock in the OpenMP runtime from a barrier."""
        path = self._path(place.stack)
        return (*path[:-1], OPENMP_LOCK) if path[-1] == OPENMP_BARRIER and place.reason == "lock" else path

    def blocked_in(self, rows: Iterable[Causes]) -> tuple[Blocked, ...]:
        times = defaultdict[tuple[str, str, Path], float](float)
        estimated = defaultdict[tuple[str, str, Path], float](float)
        for place, ns, unsure in _places_in(rows):
            key = self.reasons[place], place.call, self.path_to(place)
            times[key] += ns
            estimated[key] += unsure
        found = (
            Blocked(*key, int(ns), status_of(estimated[key], ns)) for key, ns in times.items() if ns >= 1
        )
        return tuple(sorted(found, key=lambda blocked: -blocked.wall_ns)[:PLACES_KEPT])

    def locks(self, outermost: Iterable[Causes], by_region: Mapping[str, list[Causes]]) -> tuple[Lock, ...]:
        """`outermost` has each wait once, and `by_region` under every region that it was in."""
        waiters = defaultdict[LockPlace, Counter[Path]](Counter)
        estimated = Counter[LockPlace]()
        for place, ns, unsure in _places_in(outermost):
            if place.lock and self.reasons[place] == "lock" and ns >= 1:
                waiters[place.lock][self.path_to(place)] += int(ns)
                estimated[place.lock] += int(unsure)
        longest = sorted(waiters, key=lambda lock: -waiters[lock].total())[:_LOCKS_KEPT]
        regions = {lock: Counter[str]() for lock in longest}
        for name, rows in by_region.items():
            for place, ns, _ in _places_in(rows):
                if place.lock in regions and self.reasons[place] == "lock":
                    regions[place.lock][name] += int(ns)
        return tuple(self._lock(lock, waiters[lock], estimated[lock], regions[lock]) for lock in longest)

    def _lock(self, lock: LockPlace, waiters: Counter[Path], estimated: int, regions: Counter[str]) -> Lock:
        wait_ns = waiters.total()
        looks = self._holders.looks[lock]
        holders = Counter[Path]()
        for stack, seen in self._holders.seen[lock].items():
            holders[self._path(stack)] += wait_ns * seen // looks
        return Lock(
            _name_of(lock),
            lock.address,
            lock.pid,
            wait_ns,
            _longest(waiters),
            _longest(holders),
            status_of(estimated, wait_ns),
            dict(regions.most_common()),
        )


def _places_in(rows: Iterable[Causes]) -> Iterator[tuple[SleepPlace, float, float]]:
    return (each for causes in rows for each in causes.places())


def _longest(times: Counter[Path]) -> tuple[LockPath, ...]:
    return tuple(LockPath(*each) for each in times.most_common(PLACES_KEPT))


def _name_of(lock: LockPlace) -> str | None:
    """The name of the variable that the lock is, or is a field or an element of."""
    with suppress(*DAMAGE):
        if lock.binary and (symbol := lock.binary.variable_at(lock.in_file)):
            return lock.binary.source_name(symbol).plain
    return None
