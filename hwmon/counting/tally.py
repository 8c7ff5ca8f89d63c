"""What one thread has spent in one region, and when."""

import time
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from operator import sub

from hwmon.counting.active_time import ActiveTime
from hwmon.counting.call_tree import CallTree, RegionPath
from hwmon.counting.calls.log import CallLog
from hwmon.counting.calls.waiting import NO_WAITING, Waiting
from hwmon.counting.caveats import Caveat
from hwmon.counting.histogram import Histogram
from hwmon.counting.nesting import Nesting
from hwmon.counting.off_cpu.log import OffCpuLog
from hwmon.counting.reading import Reading, Readings

Terms = Mapping[str, Sequence[tuple[int, int]]]
"""For each event, the words that make it up and their factors."""

_BATCH = 64


class Tally:
    """Sums of differences between readings. Those of a stopped thread are batched, to resume it sooner."""

    def __init__(self, terms: Terms, active: ActiveTime | None = None) -> None:
        self.calls = 0
        self.fragments = 0
        """Those of the calls that were a share of another thread's, or of the parent's after a fork."""
        self.untimed_calls = 0
        """Further calls, only counted because of the slowdown limit. Nothing else here has them."""
        self.inside = False
        self.in_fragment = False
        self.hits: Counter[str] = Counter()
        """By engine, the hits whose cost is in the sums. A hit is one entry or one exit.

        Add 1 for each counted call, which holds the end of its entry and the start of its exit, and 1 for
        each hit in between: 2 for each recursive call, and 2 for each call of a region at any depth below.
        """
        self.inner_stops = 0
        """hwmon's own stops inside calls. Each adds to the counts."""
        self.held_ns = 0
        """How long the thread stood still at those while hwmon worked."""
        self.waiting = NO_WAITING
        self.nested: Reading | None = None
        self.lacks_per_call: set[str] = set()
        """The events whose histograms miss some of the calls."""
        self.caveats: frozenset[Caveat] = frozenset()
        self.opened: Reading | None = None
        self.histograms: defaultdict[str, Histogram] = defaultdict(Histogram)
        self._terms = terms
        self.active = active
        self._sums: Reading | None = None
        self._pending: list[Reading] = []

    @property
    def invocations(self) -> int:
        """The calls that the thread made itself, with any that is in progress."""
        return self.calls + self.untimed_calls - self.fragments + (self.inside and not self.in_fragment)

    def mark(self, caveat: Caveat) -> None:
        self.caveats |= {caveat}

    def stop(self, reading: Reading) -> None:
        if self.opened:
            self._pending += self.opened, reading
            self.opened = None
            if len(self._pending) >= 2 * _BATCH:
                self.fold()

    def add(self, starts: Readings, ends: Readings) -> Reading:
        """Add many calls at once. Returns what they cost together."""
        costs = [list(map(sub, end, start)) for start, end in zip(starts.words, ends.words, strict=True)]
        if self.active:
            self.active.visits += zip(starts.times, ends.times, strict=True)
        total = Reading(sum(ends.times) - sum(starts.times), tuple(map(sum, costs)))
        self.add_totals(total)
        for name, terms in self._terms.items():
            parts = [costs[word] if by == 1 else [by * n for n in costs[word]] for word, by in terms]
            self.histograms[name].add(
                parts[0] if len(parts) == 1 else list(map(sum, zip(*parts, strict=True)))
            )
        return total

    def add_totals(self, cost: Reading) -> None:
        self._sums = self._sums.plus(cost) if self._sums else cost

    def add_waiting(self, more: Waiting) -> None:
        self.waiting = self.waiting.plus(more)

    def add_nested(self, cost: Reading) -> None:
        """What regions directly nested in this one cost, during calls that are in the sums."""
        self.nested = self.nested.plus(cost) if self.nested else cost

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

    __slots__ = (
        "_active",
        "_terms",
        "calls",
        "calls_seen",
        "held_ns",
        "hits",
        "is_unwatched",
        "misses_waits",
        "nesting",
        "off_cpu",
        "paused_at",
        "set_up_at",
        "setup_ns",
        "stops",
        "timed_ns",
        "timed_stops",
        "trap_stops",
        "tree",
    )

    def __init__(
        self,
        terms: Terms,
        active: Mapping[str, ActiveTime] | None = None,
        active_in_nodes: Mapping[RegionPath, ActiveTime] | None = None,
    ) -> None:
        self._terms = terms
        self._active = active
        self.misses_waits: set[str] = set()
        """The regions that it had under an engine that does not see the waits of its OpenMP or MPI."""
        self.is_unwatched = False
        """No engine could take the thread, so it may have made any number of calls."""
        self.calls_seen: Counter[tuple[str, Hashable]] = Counter()
        """By region, and by the OpenMP body if that numbers its own calls. Skipped calls are included."""
        self.calls = CallLog()
        self.off_cpu = OffCpuLog()
        self.tree = CallTree(active_in_nodes)
        self.nesting = Nesting(self.tree)
        self.hits: Counter[str] = Counter()
        """By engine, every entry and exit that the thread took: also recursive, skipped and in vain."""
        self.stops = 0
        """hwmon's other stops of the thread: for hooks, signals, forks."""
        self.trap_stops = 0
        """Those of them that were at a trap instruction, which costs more."""
        self.held_ns = 0
        """How long it is known to have stood still while hwmon worked, beyond the bare hits and stops."""
        self.setup_ns = 0
        """The part of that which went on finding and patching functions."""
        self.set_up_at = 0
        """When that work last ended."""
        self.paused_at = 0
        """When hwmon asked it to stop, until that stop is handled."""
        self.timed_stops = 0
        """How many of its hits and stops could be timed."""
        self.timed_ns = 0
        """How long it was off the CPU for those."""

    def add_setup(self, began: int) -> None:
        """hwmon has spent the time from then until now on finding or patching functions."""
        self.set_up_at = time.monotonic_ns()
        self.setup_ns += self.set_up_at - began

    def end_hold(self, began: int) -> int:
        """hwmon has kept the thread stopped since then, or since it asked for a pause. Returns how long."""
        now = time.monotonic_ns()
        held_ns = now - min(began, self.paused_at or began)
        self.paused_at = 0
        self.held_ns += held_ns
        self.calls.add_hold(now, held_ns)
        return held_ns

    def has_had_calls(self, calls: int) -> bool | None:
        """Whether each region that the thread has used has had so many. None if it has used none."""
        if any(tally.inside for tally in self.values()):
            return False
        return min(self.calls_seen.values()) >= calls if self.calls_seen else None

    def __missing__(self, region: str | None) -> Tally:
        active = self._active[region] if self._active is not None and region else None
        tally = self[region] = Tally(self._terms, active)
        return tally
