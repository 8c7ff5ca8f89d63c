"""How long a region's single calls took, and the slowest of them."""

import math
import time

from hwmon.report.view.page import MARKS, Column, Page, Row, Styled, count_cell, event_header
from hwmon.result import NOT_COUNTED, Region, Result, SlowCall, Total, time_status

_BLOCKS = " ▁▂▃▄▅▆▇█"
_WIDTH = 24
_SLOWEST_SHOWN = 3
_LONG_TAIL, _NOTABLE_NS = 10, 1_000_000


def add_latency(page: Page, result: Result, region: Region) -> None:
    """One line, or none for a single call. The slowest calls follow if they stand out."""
    total, style = region.total, page.style
    calls = sum(bucket.calls for bucket in total.wall_histogram)
    if not (wall := total.wall_per_call) or calls < 2:
        return
    figures = {"min": wall.min, "median": wall.median}
    figures |= {
        name: ns for name, ns, few in (("p99", wall.p99, 100), ("p99.9", wall.p999, 1000)) if calls >= few
    }
    text = " · ".join(f"{name} {style.time(ns)}" for name, ns in {**figures, "max": wall.max}.items())
    status = time_status(region, total)
    doubt = Styled(f" ({status})" if status in MARKS else "", "doubtful")
    if region.throttled:
        doubt = doubt._replace(text=f" (of the {calls:,} calls that were timed)")
    held_ns = total.slowest_calls[0].held_ns if total.slowest_calls else 0
    held = f", of which hwmon held the thread for {style.time(held_ns)}" if held_ns * 4 > wall.max else ""
    page.line(Styled("wall time per call: ", "faint"), text, Styled(held, "doubtful"), doubt, indent=2)
    own = max((call.wall_ns - call.held_ns for call in total.slowest_calls), default=0)
    with_slowest = style.verbose or own > max(_LONG_TAIL * wall.median, _NOTABLE_NS)
    if with_slowest and total.slowest_calls and not page.detail.all_events:
        page.left_out.append("the slowest calls")
    elif with_slowest and total.slowest_calls:
        ends = (
            Styled(f"{style.time(wall.min)} ", "faint"),
            Styled(f" {style.time(wall.max)}, log scales", "faint"),
        )
        page.line(ends[0], Styled(_sketch(total), "bar"), ends[1])
        _add_slowest(page, result, total.slowest_calls[:_SLOWEST_SHOWN])


def _sketch(total: Total) -> str:
    """Both axes are logarithmic, so that a rare tail shows."""
    places = [math.log(max(bucket.low_ns, 1)) for bucket in total.wall_histogram]
    lowest, span, columns = min(places), max(places) - min(places) or 1, [0] * _WIDTH
    for place, bucket in zip(places, total.wall_histogram, strict=True):
        columns[min(int((place - lowest) / span * _WIDTH), _WIDTH - 1)] += max(bucket.calls, 0)
    step = math.log1p(max(columns)) / (len(_BLOCKS) - 1)
    return "".join(_BLOCKS[min(math.ceil(math.log1p(calls) / step), len(_BLOCKS) - 1)] for calls in columns)


def _add_slowest(page: Page, result: Result, calls: tuple[SlowCall, ...]) -> None:
    style = page.style
    events = [event for event in result.events if any(event.name in call.counts for call in calls)]
    was_held = any(call.held_ns * 100 > call.wall_ns for call in calls)

    def row(call: SlowCall) -> Row:
        where = "" if call.rank is None else f"rank {call.rank} "
        where += "" if call.run is None else f"run {call.run} "
        counts = (
            count_cell(call.counts.get(event.name, NOT_COUNTED), style, unit=event.unit) for event in events
        )
        held = [style.time(call.held_ns)] if was_held else []
        return [
            f"{where}{call.tid} {call.comm}",
            time_of_day(call),
            style.time(call.wall_ns),
            *held,
            *counts,
        ]

    columns = [Column("slowest calls", "name"), Column("at"), Column("wall")]
    columns += [Column("held by hwmon")] if was_held else []
    page.grid([*columns, *(Column(event_header(event)) for event in events)], [list(map(row, calls))])


def time_of_day(call: SlowCall) -> str:
    try:
        clock = time.strftime("%H:%M:%S", time.localtime(call.unix_time))
    except (OverflowError, OSError):  # A saved result may hold any number.
        return ""
    return f"{clock}.{int(call.unix_time % 1 * 1000):03}"
