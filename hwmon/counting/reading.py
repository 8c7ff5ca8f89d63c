"""The value of a set of counters at one instant, or their change over some time."""

from collections.abc import Sequence
from operator import add, sub
from typing import NamedTuple


class Reading(NamedTuple):
    """`time` is in nanoseconds. `words` joins the groups' readings, as a CounterPlan expects."""

    time: int
    words: tuple[int, ...]

    @property
    def cpu_time(self) -> int:
        """A thread's counters are enabled while it runs."""
        return self.words[1] if self.words else 0

    def plus(self, other: "Reading") -> "Reading":
        return Reading(self.time + other.time, tuple(map(add, self.words, other.words)))

    def since(self, earlier: "Reading") -> "Reading":
        return Reading(self.time - earlier.time, tuple(map(sub, self.words, earlier.words)))


class Readings(NamedTuple):
    """Many readings by columns, which are quicker to subtract: `words` has a sequence for each word."""

    times: Sequence[int]
    words: Sequence[Sequence[int]]

    @classmethod
    def of(cls, readings: Sequence[Reading]) -> "Readings":
        times, words = zip(*readings, strict=True)
        return cls(times, list(zip(*words, strict=True)))
