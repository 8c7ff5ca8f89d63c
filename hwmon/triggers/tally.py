"""What one thread has spent in one region."""

from collections.abc import Mapping, Sequence
from enum import Enum
from operator import add, sub

from hwmon.result import Status
from hwmon.triggers.active_time import ActiveTime
from hwmon.triggers.histogram import Histogram

Reading = tuple[int, ...]
"""The clock in nanoseconds, then the words of each group of counters."""

Terms = Mapping[str, Sequence[tuple[int, int]]]
"""For each event, the words that make it up and their factors."""

_BATCH = 64


class Caveat(Enum):
    """What a count's reader must know: the note's code, the best status left, and what happened."""

    EXIT_UNSEEN = (
        "exit-unseen",
        Status.PARTIAL,
        "a call ended without passing an exit that hwmon watches (a switch of stacks, or a longjmp or "
        "exception in an attached target), so its cost is left out. Try --engine ptrace.",
    )
    EXIT_UNSURE = (
        "exit-unseen",
        Status.PARTIAL,
        "a call may have been left by a longjmp or an exception that hwmon did not see, so its cost is left "
        "out. --engine ptrace sees those in an attached program too.",
    )
    RETURN_UNWATCHED = (
        "return-unwatched",
        Status.PARTIAL,
        "a call returned to a place that hwmon cannot watch, such as a JIT's code, so its cost is left out. "
        "Name fewer functions, so that the debug registers suffice.",
    )
    STACK_SWITCHED = (
        "stack-switched",
        Status.PARTIAL,
        "the thread changed to another fiber or goroutine inside the function. Calls made meanwhile are "
        "missing, and other work is mixed in. Name a function that does not yield, or the one that runs "
        "them all.",
    )
    REENTERED = (
        "reentered",
        Status.APPROXIMATE,
        "the function was entered again in the same stack frame, and that was taken for a cycle of tail "
        "calls. If it was a new call after a switch of stacks, the work between the two is included.",
    )
    RECORDS_LOST = (
        "records-lost",
        Status.PARTIAL,
        "calls came faster than hwmon could read them, and some are missing. "
        "Raise `ulimit -l`, or use --engine ptrace.",
    )
    HITS_MISSED = (
        "hits-missed",
        Status.PARTIAL,
        "the breakpoints were switched out together with the counters, and calls may be missing. "
        "Use --engine ptrace.",
    )
    UNWOUND_INLINE = (
        "unwound-inline",
        Status.APPROXIMATE,
        "an exception or longjmp landed in the function that holds an inlined copy, and the region was "
        "closed there. Mark the function noinline for exact edges.",
    )
    ENDED_INSIDE = (
        "ended-inside",
        Status.COUNTED,
        "the thread exited or called exec inside the function. That call is counted up to there.",
    )
    STILL_INSIDE = (
        "still-inside",
        Status.COUNTED,
        "a call was still running when counting ended. It is counted up to then.",
    )
    FORKED_INSIDE = (
        "forked-inside",
        Status.COUNTED,
        "the process was forked inside the function. The rest of that call counts as a call of the child.",
    )
    STOP_NOT_REACHED = (
        "stop-not-reached",
        Status.COUNTED,
        "the stop location was not reached, so counting ran to the end.",
    )

    def __init__(self, code: str, status: Status, text: str) -> None:
        self.code, self.status, self.text = code, status, text


class Tally:
    """Sums of differences between readings. Those of a stopped thread are batched, to resume it sooner."""

    __slots__ = (
        "_active",
        "_pending",
        "_sums",
        "_terms",
        "calls",
        "caveats",
        "histograms",
        "inner_hits",
        "inner_stops",
        "inside",
        "opened",
    )

    def __init__(self, terms: Terms, active: ActiveTime | None = None) -> None:
        self.calls = 0
        self.inside = False
        self.inner_hits = self.inner_stops = 0
        """The engine's hits and hwmon's own stops inside calls. Each adds to the counts."""
        self.caveats: frozenset[Caveat] = frozenset()
        self.opened: Reading | None = None
        self.histograms = {name: Histogram() for name in terms}
        self._terms, self._active = terms, active
        self._sums: list[int] | None = None
        self._pending: list[Reading] = []

    def mark(self, caveat: Caveat) -> None:
        self.caveats |= {caveat}

    def stop(self, reading: Reading) -> None:
        if self.opened:
            self._pending += self.opened, reading
            self.opened = None
            if len(self._pending) >= 2 * _BATCH:
                self.fold()

    def add(self, starts: Sequence[Sequence[int]], ends: Sequence[Sequence[int]]) -> None:
        """Many calls at once: for each word of a reading, its values at their entries and exits."""
        costs = [list(map(sub, end, start)) for start, end in zip(starts, ends, strict=True)]
        if self._active:
            self._active.visits += zip(starts[0], ends[0], strict=True)
        totals = map(sum, costs)
        self._sums = list(map(add, self._sums, totals) if self._sums else totals)
        for name, terms in self._terms.items():
            parts = [costs[1 + word] if by == 1 else [by * n for n in costs[1 + word]] for word, by in terms]
            self.histograms[name].add(
                parts[0] if len(parts) == 1 else list(map(sum, zip(*parts, strict=True)))
            )

    def sums(self, now: Reading | None = None) -> list[int] | None:
        """None if nothing was measured. With `now`, the call in progress is included."""
        self.fold()
        if not (now and self.opened) or now[0] < self.opened[0]:
            return self._sums
        running = map(sub, now, self.opened)
        return list(map(add, self._sums, running) if self._sums else running)

    def fold(self) -> None:
        if pending := self._pending:
            self._pending = []
            self.add(list(zip(*pending[::2], strict=True)), list(zip(*pending[1::2], strict=True)))


class Tallies(dict[str | None, Tally]):
    """One thread's tallies by region, made on first use. The key None is the whole run."""

    __slots__ = ("_active", "_terms")

    def __init__(self, terms: Terms, active: Mapping[str, ActiveTime] | None = None) -> None:
        self._terms, self._active = terms, active

    def __missing__(self, region: str | None) -> Tally:
        active = self._active[region] if self._active is not None and region else None
        tally = self[region] = Tally(self._terms, active)
        return tally
