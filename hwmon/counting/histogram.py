"""The distribution of an event over calls, in bounded memory."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from hwmon.result import PerCall

_EXACT_UP_TO = 1024
_KEPT_BITS = 7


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
        self._lowest, self._highest = min(self._lowest, min(values)), max(self._highest, max(values))
        self._compact()

    def add_counts(self, counts: Mapping[int, int], lowest: int, highest: int) -> None:
        """How many more calls had each value. The values may be rounded, but the two extremes are exact."""
        if counts := {value: calls for value, calls in counts.items() if calls}:
            self._counts.update(counts)
            self._lowest, self._highest = min(self._lowest, lowest), max(self._highest, highest)
            self._compact()

    def __bool__(self) -> bool:
        return bool(self._counts)

    @classmethod
    def merge(cls, parts: Iterable["Histogram"]) -> "Histogram":
        merged = cls()
        for part in parts:
            merged._counts.update(part._counts)
            merged._lowest = min(merged._lowest, part._lowest)
            merged._highest = max(merged._highest, part._highest)
            merged._compact()
        return merged

    def summary(self) -> PerCall:
        return PerCall(self._lowest, self._percentile(50), self._percentile(99), self._highest)

    def _percentile(self, percent: int) -> float:
        """By nearest rank, so that it is the cost of a call that happened."""
        remaining = math.ceil(self._counts.total() * percent / 100)
        for value in sorted(self._counts):
            remaining -= self._counts[value]
            if remaining <= 0:
                break
        return min(max(value, self._lowest), self._highest)

    def _compact(self) -> None:
        if len(self._counts) > self._limit:
            rounded: Counter[int] = Counter()
            for value, count in self._counts.items():
                rounded[_rounded(value)] += count
            self._counts = rounded
            self._limit = len(rounded) + _EXACT_UP_TO
