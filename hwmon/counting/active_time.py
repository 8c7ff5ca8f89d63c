"""The time during which any thread was inside a region."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

_BATCH = 4096


class Bounded(NamedTuple):
    """An estimate, and what the truth lies between. It is exact if those are equal."""

    estimate: int
    least: int
    most: int


class _Stretch(NamedTuple):
    """`inside` nanoseconds of the time from `first` to `last` were spent in the region."""

    inside: int
    first: int
    last: int


class ActiveTime:
    """The union of all threads' visits to one region. They come late and out of order, so they wait here."""

    def __init__(self) -> None:
        self.visits: list[tuple[int, int]] = []
        self.covered = 0
        self._began: int | None = None
        self._reached = 0
        self._unlisted: dict[object, _Stretch] = {}

    def add_unlisted(self, thread: object, wall_ns: int, first: int, last: int) -> None:
        """More visits of one thread, too many to list. They took `wall_ns` between `first` and `last`."""
        if wall_ns > 0:
            known = self._unlisted.get(thread, _Stretch(0, first, last))
            self._unlisted[thread] = _Stretch(
                known.inside + wall_ns, min(known.first, first), max(known.last, last)
            )

    def settle(
        self,
        now: int | None = None,
        open_since: Iterable[int] = (),
        meanwhile: Callable[[], None] = lambda: None,
    ) -> None:
        """Call it when every visit that began before `now` is here, or else is in `open_since`.

        This can take long, so `meanwhile` is called often. It must add no visits.
        """
        visits = self.visits
        self.visits = []
        if now is not None:
            ended: list[tuple[int, int]] = []
            for batch in _batches(visits, meanwhile):
                self.visits += [visit for visit in batch if visit[1] > now]
                ended += [visit for visit in batch if visit[1] <= now]
            visits = ended
            visits += ((start, now) for start in (*open_since, *(start for start, _ in self.visits)))
        visits.sort()
        if visits and self._began is None:
            self._began = visits[0][0]
        for batch in _batches(visits, meanwhile):
            covered = self.covered
            reached = self._reached
            for start, end in batch:
                if end > reached and end > start:
                    covered += end - (start if start > reached else reached)
                    reached = end
            self.covered = covered
            self._reached = reached

    def total(self, longest_thread_ns: int) -> Bounded:
        """Call it at the end.

        `longest_thread_ns` is the wall time of the thread that was inside for longest.
        """
        self.settle()
        stretches = list(self._unlisted.values())
        if not stretches:
            return Bounded(self.covered, self.covered, self.covered)
        if self._began is not None and self.covered:
            stretches.append(_Stretch(self.covered, self._began, self._reached))
        least = max(longest_thread_ns, *(stretch.inside for stretch in stretches))
        span = max(stretch.last for stretch in stretches) - min(stretch.first for stretch in stretches)
        most = max(least, min(span, sum(stretch.inside for stretch in stretches)))
        return Bounded(min(max(_union_if_independent(stretches), least), most), least, most)


def _batches(
    visits: list[tuple[int, int]], after_each: Callable[[], None]
) -> Iterator[list[tuple[int, int]]]:
    for at in range(0, len(visits), _BATCH):
        yield visits[at : at + _BATCH]
        after_each()


def _union_if_independent(stretches: Iterable[_Stretch]) -> int:
    """At each instant, the chance that nobody is inside is the product of each one's chance."""
    edges = []
    for inside, first, last in stretches:
        log_outside = math.log(max(1 - inside / max(last - first, 1), 1e-12))
        edges += [(first, log_outside), (last, -log_outside)]
    union = 0.0
    log_nobody = 0.0
    before = 0
    for time, change in sorted(edges):
        union += (time - before) * (1 - math.exp(min(log_nobody, 0)))
        log_nobody = log_nobody + change
        before = time
    return round(union)
