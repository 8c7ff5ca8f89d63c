"""The percentiles of several sets of calls together, from those of each set."""

import bisect
import heapq
import itertools
from collections import Counter
from collections.abc import Sequence

from hwmon.result import SLOWEST_KEPT, Bucket, Total, WallPerCall

PER_CALL = (0, 0.5, 0.99, 1)
WALL_PER_CALL = (0, 0.5, 0.99, 0.999, 1)


def merge_percentiles(parts: Sequence[tuple[int, Sequence[float]]], shares: Sequence[float]) -> list[float]:
    """Each part is a number of calls, and the values that `shares` of them do not exceed.

    The first and last are exact. The others take a part's calls to be spread evenly between its
    percentiles. Each lies between the parts' own.
    """
    calls = sum(number for number, _ in parts)
    known = sorted({value for _, values in parts for value in values})

    def calls_up_to(limit: float) -> float:
        return sum(number * _share_up_to(limit, values, shares) for number, values in parts)

    def first_to_reach(wanted: float) -> float:
        found = min(bisect.bisect_left(known, wanted * (1 - 1e-12), key=calls_up_to), len(known) - 1)
        low = known[max(found - 1, 0)]
        high = known[found]
        below = calls_up_to(low)
        between = 2 * (calls_up_to((low + high) / 2) - below)  # Not those that cost exactly `high`.
        if below + between <= wanted or not between:
            return high
        return low + (high - low) * (wanted - below) / between

    merged = []
    for index, share in enumerate(shares[1:-1], start=1):
        own = [values[index] for _, values in parts]
        merged.append(min(max(first_to_reach(share * calls), min(own)), max(own)))
    return [known[0], *merged, known[-1]]


def _share_up_to(limit: float, values: Sequence[float], shares: Sequence[float]) -> float:
    above = bisect.bisect_right(values, limit)
    if above in (0, len(values)):
        return 1.0 if above else 0.0
    low = values[above - 1]
    high = values[above]
    return shares[above - 1] + (shares[above] - shares[above - 1]) * (limit - low) / (high - low)


def pool_calls(merged: Total, parts: Sequence[Total]) -> Total:
    """Give `merged` the histogram, percentiles and slowest calls of all the parts, if each part has them."""
    parts = [part for part in parts if part.wall_per_call]
    calls: Counter[tuple[int, int]] = Counter()
    for low, high, number in (bucket for part in parts for bucket in part.wall_histogram):
        calls[low, high] += number
    if not (+calls and all(part.wall_histogram for part in parts)):
        return merged
    buckets = tuple(Bucket(*edges, calls[edges]) for edges in sorted(+calls))
    so_far = list(itertools.accumulate(bucket.calls for bucket in buckets))
    least, *between, most = zip(*(part.wall_per_call or () for part in parts), strict=True)
    pooled = []
    for share, own in zip(WALL_PER_CALL[1:-1], between, strict=True):
        low, high, _ = buckets[bisect.bisect_left(so_far, share * so_far[-1] * (1 - 1e-12))]
        pooled.append(min(max((low + high) // 2, min(own)), max(own)))  # It lies between the parts' own.
    slowest = (call for part in parts for call in part.slowest_calls)
    return merged._replace(
        wall_per_call=WallPerCall._make((min(least), *pooled, max(most))),
        wall_histogram=buckets,
        slowest_calls=tuple(heapq.nlargest(SLOWEST_KEPT, slowest, key=lambda call: call.wall_ns)),
    )
