"""The wall times of one thread's calls of one region, in bounded memory."""

from collections.abc import Iterable
from typing import NamedTuple

from hwmon.counting.calls.waiting import NO_WAITING, Waiting
from hwmon.counting.histogram import Histogram
from hwmon.result import SLOWEST_KEPT, InnerRegion

# The bits of a call's kind, in a trace.
FRAGMENT = 1
CUT_SHORT = 2


class TimedCall(NamedTuple):
    """`words` is its cost, or empty if unknown."""

    wall_ns: int
    start: int
    words: tuple[int, ...]
    waiting: Waiting = NO_WAITING
    inside: tuple[InnerRegion, ...] = ()


class CallTimes:
    __slots__ = ("histogram", "is_incomplete", "slow_above", "slowest")

    def __init__(self) -> None:
        self.histogram = Histogram()
        self.slowest: list[TimedCall] = []
        self.slow_above = -1
        """A call must take longer than this to be among the slowest."""
        self.is_incomplete = False
        """The memory inside the target ran out."""

    def add_slow(self, calls: Iterable[TimedCall]) -> None:
        self.slowest = sorted((*self.slowest, *calls), reverse=True)[:SLOWEST_KEPT]
        if len(self.slowest) == SLOWEST_KEPT:
            self.slow_above = self.slowest[-1].wall_ns
