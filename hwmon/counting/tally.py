"""What one thread has spent in one region, and when."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from operator import sub

from hwmon.counting.caveats import Caveat
from hwmon.counting.histogram import Histogram
from hwmon.counting.reading import Reading, Readings

Terms = Mapping[str, Sequence[tuple[int, int]]]
"""For each event, the words that make it up and their factors."""

_BATCH = 64


class ActiveTime:
    """The time with any thread inside a region. Visits come late and out of order, so they wait here."""

    def __init__(self) -> None:
        self.visits: list[tuple[int, int]] = []
        self.covered = 0
        self._reached = 0

    def settle(self, now: int | None = None, open_since: Iterable[int] = ()) -> None:
        """Call it when every visit that began before `now` is here, or else is in `open_since`."""
        visits, self.visits = self.visits, []
        if now is not None:
            self.visits = [visit for visit in visits if visit[1] > now]
            visits = [visit for visit in visits if visit[1] <= now]
            visits += ((start, now) for start in (*open_since, *(start for start, _ in self.visits)))
        for start, end in sorted(visits):
            if end > self._reached and end > start:
                self.covered += end - max(start, self._reached)
                self._reached = end


class Tally:
    """Sums of differences between readings. Those of a stopped thread are batched, to resume it sooner."""

    def __init__(self, terms: Terms, active: ActiveTime | None = None) -> None:
        self.calls = 0
        self.inside = False
        self.inner_hits = self.inner_stops = 0
        """The engine's hits and hwmon's own stops inside calls. Each adds to the counts."""
        self.caveats: frozenset[Caveat] = frozenset()
        self.opened: Reading | None = None
        self.histograms: defaultdict[str, Histogram] = defaultdict(Histogram)
        self._terms, self._active = terms, active
        self._sums: Reading | None = None
        self._pending: list[Reading] = []

    def mark(self, caveat: Caveat) -> None:
        self.caveats |= {caveat}

    def stop(self, reading: Reading) -> None:
        if self.opened:
            self._pending += self.opened, reading
            self.opened = None
            if len(self._pending) >= 2 * _BATCH:
                self.fold()

    def add(self, starts: Readings, ends: Readings) -> None:
        """Many calls at once."""
        costs = [list(map(sub, end, start)) for start, end in zip(starts.words, ends.words, strict=True)]
        if self._active:
            self._active.visits += zip(starts.times, ends.times, strict=True)
        self.add_totals(Reading(sum(ends.times) - sum(starts.times), tuple(map(sum, costs))))
        for name, terms in self._terms.items():
            parts = [costs[word] if by == 1 else [by * n for n in costs[word]] for word, by in terms]
            self.histograms[name].add(
                parts[0] if len(parts) == 1 else list(map(sum, zip(*parts, strict=True)))
            )

    def add_totals(self, cost: Reading) -> None:
        self._sums = self._sums.plus(cost) if self._sums else cost

    def sums(self, now: Reading | None = None) -> Reading | None:
        """None if nothing was measured. With `now`, the call in progress is included."""
        self.fold()
        if not (now and self.opened) or now.time < self.opened.time:
            return self._sums
        running = now.since(self.opened)
        return self._sums.plus(running) if self._sums else running

    def fold(self) -> None:
        if pending := self._pending:
            self._pending = []
            self.add(Readings.of(pending[::2]), Readings.of(pending[1::2]))


class Tallies(dict[str | None, Tally]):
    """One thread's tallies by region, made on first use. The key None is the whole run."""

    __slots__ = ("_active", "_terms")

    def __init__(self, terms: Terms, active: Mapping[str, ActiveTime] | None = None) -> None:
        self._terms, self._active = terms, active

    def __missing__(self, region: str | None) -> Tally:
        active = self._active[region] if self._active is not None and region else None
        tally = self[region] = Tally(self._terms, active)
        return tally
