"""The distribution of an event over calls, in bounded memory."""

import bisect
import itertools
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from hwmon.result import Bucket, PerCall

_EXACT_UP_TO = 1024
_KEPT_BITS = 7
_SAVED_BITS = 5
"""A result has 16 buckets for each doubling."""


def _rounded(value: int) -> int:
    """The middle of the value's bucket, which is less than 1% away."""
    dropped = abs(value).bit_length() - _KEPT_BITS
    return value if dropped <= 0 else value >> dropped << dropped | 1 << dropped - 1


class Histogram:
    """Exact up to 1,024 distinct values; past that the median and percentile are within 1%."""

    __slots__ = ("_counts", "_highest", "_limit", "_lowest")

    def __init__(self) -> None:
        self._counts: Counter[int] = Counter()
        self._limit = _EXACT_UP_TO
        self._lowest: float = math.inf
        self._highest: float = -math.inf

    def add(self, values: Sequence[int]) -> None:
        self._counts.update(values)
        self._lowest = min(self._lowest, min(values))
        self._highest = max(self._highest, max(values))
        self._compact()

    def add_one(self, value: int) -> None:
        self._counts[value] = self._counts.get(value, 0) + 1
        if not self._lowest <= value <= self._highest:
            self._lowest = min(self._lowest, value)
            self._highest = max(self._highest, value)
        self._compact()

    def add_counts(self, counts: Mapping[int, int], lowest: int, highest: int) -> None:
        """How many more calls had each value. The values may be rounded, but the two extremes are exact."""
        if not any(counts.values()):
            return
        known = self._counts
        for value, calls in counts.items():
            if calls:
                known[value] = known.get(value, 0) + calls
        self._lowest = min(self._lowest, lowest)
        self._highest = max(self._highest, highest)
        self._compact()

    def __bool__(self) -> bool:
        return bool(self._counts)

    @classmethod
    def merge(cls, parts: Iterable["Histogram"]) -> "Histogram":
        """The distribution of all the parts together. A single part is returned as it is, and not copied."""
        parts = list(parts)
        if len(parts) == 1:
            return parts[0]
        merged = cls()
        for part in parts:
            merged._counts.update(part._counts)
            merged._lowest = min(merged._lowest, part._lowest)
            merged._highest = max(merged._highest, part._highest)
            merged._compact()
        return merged

    def summary(self) -> PerCall:
        return PerCall(*self.per_mille(0, 500, 990, 1000))

    def per_mille(self, *shares: int) -> list[float]:
        """The values at these thousandths of the calls.

        They go by nearest rank, so that each is the cost of a call that happened.
        """
        values = sorted(self._counts)
        calls = list(itertools.accumulate(map(self._counts.__getitem__, values)))
        found = []
        for share in shares:
            value = values[bisect.bisect_left(calls, -(-calls[-1] * share // 1000))]
            if share == 0 or (value < self._lowest and share < 1000):
                found.append(self._lowest)
            elif share == 1000 or value > self._highest:
                found.append(self._highest)
            else:
                found.append(value)
        return found

    def buckets(self) -> tuple[Bucket, ...]:
        calls: dict[tuple[int, int], int] = {}
        for value, count in sorted(self._counts.items()):
            dropped = max(value.bit_length() - _SAVED_BITS, 0)
            low = value >> dropped << dropped
            edges = low, low + (1 << dropped)
            calls[edges] = calls.get(edges, 0) + count
        return tuple([Bucket(low, high, count) for (low, high), count in calls.items()])

    def _compact(self) -> None:
        if len(self._counts) > self._limit:
            rounded: Counter[int] = Counter()
            for value, count in self._counts.items():
                rounded[_rounded(value)] += count
            self._counts = rounded
            self._limit = len(rounded) + _EXACT_UP_TO
