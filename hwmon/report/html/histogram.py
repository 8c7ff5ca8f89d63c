"""The chart of a region's calls by their wall time. Positions are fractions of its width and height."""

import math
from collections import Counter
from typing import NamedTuple

from hwmon.phrases import plural
from hwmon.report.html.tables import marked
from hwmon.report.style import Style
from hwmon.report.view.page import percentile_status
from hwmon.result import Bucket, Region, Status, time_status

_MOST_BARS = 60
_MOST_TICKS = 8
_TICK_STEPS: tuple[list[float], ...] = (
    *([tenths / 10 for tenths in range(10, 100, stride)] for stride in (1, 2, 5)),
    [1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8],
    [1, 2, 5],
    [1],
)
"""The ticks within one power of ten, the finest first."""
_LEAST_HEIGHT = 0.02  # One slow call among millions must still show.


class HistogramBar(NamedTuple):
    left: float
    width: float
    height: float
    calls: int
    title: str


class HistogramChart(NamedTuple):
    """`ticks` label the axis, and `lines` the percentiles."""

    bars: list[HistogramBar]
    ticks: list[tuple[float, str]]
    lines: list[tuple[float, str]]
    calls: str


def histogram_chart(region: Region, style: Style) -> HistogramChart | None:
    total = region.total
    if (all_calls := sum(bucket.calls for bucket in total.wall_histogram)) < 2:
        return None
    buckets = _merged(total.wall_histogram)
    low, high = max(buckets[0].low_ns, 1) / 1.1, buckets[-1].high_ns * 1.1
    peak = max(map(_density, buckets))

    def position(nanoseconds: float) -> float:
        return math.log(max(nanoseconds, 1) / low) / math.log(high / low)

    def time(nanoseconds: float) -> str:
        return marked(nanoseconds, time_status(region, total), style, "ns").text

    def calls(number: int) -> str:
        status = Status.PARTIAL if region.throttled else region.calls_status
        return f"{marked(number, status, style).text} {plural(number, 'call').split()[-1]}"

    bars = [
        HistogramBar(
            position(bucket.low_ns),
            position(bucket.high_ns) - position(bucket.low_ns),
            max(_density(bucket) / peak, _LEAST_HEIGHT),
            bucket.calls,
            f"{calls(bucket.calls)} from {time(bucket.low_ns)} to {time(bucket.high_ns)}",
        )
        for bucket in buckets
    ]
    percentiles = {"median": each.median, "p99": each.p99} if (each := total.wall_per_call) else {}
    if all_calls < 100:  # It would only be the maximum.
        percentiles.pop("p99", None)
    lines = [
        (position(ns), f"{name} {marked(ns, percentile_status(region, ns), style, 'ns').text}")
        for name, ns in percentiles.items()
    ]
    ticks = [(position(tick), style.time(tick)) for tick in _ticks(low, high)]
    return HistogramChart(bars, ticks, lines, calls(all_calls))


def _density(bucket: Bucket) -> float:
    """Buckets double in width at each power of two, so their plain counts would show a false step there."""
    return bucket.calls / math.log1p(max(bucket.high_ns - bucket.low_ns, 1) / max(bucket.low_ns, 1))


def _merged(buckets: tuple[Bucket, ...]) -> list[Bucket]:
    """Each doubling of time is cut into equal parts, as the buckets are, so that no bucket is split."""
    doublings = math.log2(buckets[-1].high_ns / max(buckets[0].low_ns, 1))
    bits = max(0, math.floor(math.log2(_MOST_BARS / max(doublings, 1))))
    calls = Counter[tuple[int, int]]()
    for bucket in buckets:
        width = 1 << max(0, bucket.low_ns.bit_length() - 1 - bits)
        low = bucket.low_ns // width * width
        calls[low, max(low + width, bucket.high_ns)] += bucket.calls
    return [Bucket(low, high, number) for (low, high), number in sorted(calls.items())]


def _ticks(low: float, high: float) -> list[float]:
    """Round times, as many as fit."""
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)))
    for steps in _TICK_STEPS:
        ticks = [step * 10**power for power in powers for step in steps if low <= step * 10**power <= high]
        if len(ticks) <= _MOST_TICKS:
            break
    return ticks
