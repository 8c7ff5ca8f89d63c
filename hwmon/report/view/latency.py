"""How long a region's single calls took, and the slowest of them."""

import math
import time
from collections.abc import Sequence

from hwmon.analysis.waits.slow_calls import explain, usual_call
from hwmon.analysis.waits.wording import CAUSES, place
from hwmon.report.view.page import (
    HELD,
    MARKS,
    Cell,
    Column,
    Page,
    Styled,
    call_status,
    count_cell,
    event_header,
    own_wall_ns,
    percentile_status,
)
from hwmon.report.view.waits.causes import estimate_mark, largest_first
from hwmon.result import NOT_COUNTED, Region, Result, SlowCall, Status, Total, WallSplit, time_status

_BLOCKS = " ▁▂▃▄▅▆▇█"
_WIDTH = 24
_SLOWEST_SHOWN = 3
_NOTABLE_SHARE = 0.2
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
    figures["max"] = wall.max
    status = time_status(region, total)
    text = " · ".join(
        f"{name} {_own_mark(percentile_status(region, ns), status)}{style.time(ns)}"
        for name, ns in figures.items()
    )
    doubt = Styled(f" ({status})" if status in MARKS else "", "doubtful")
    if region.throttled:
        doubt = doubt._replace(text=f" (of the {calls:,} calls that were timed)")
    held_ns = total.slowest_calls[0].held_ns if total.slowest_calls else 0
    held = f", of which hwmon held the thread for {style.time(held_ns)}" if held_ns * 4 > wall.max else ""
    page.line(Styled("wall time per call: ", "faint"), text, Styled(held, "doubtful"), doubt, indent=2)
    own = max(map(own_wall_ns, total.slowest_calls), default=0)
    with_slowest = style.verbose or own > max(_LONG_TAIL * wall.median, _NOTABLE_NS)
    if not (with_slowest and total.slowest_calls):
        return
    if not page.detail.all_waits:
        page.left_out.append("the slowest calls")
        _add_explanations(page, result, region, total.slowest_calls[:1])
        return
    ends = (
        Styled(f"{style.time(wall.min)} ", "faint"),
        Styled(f" {style.time(wall.max)}, log scales", "faint"),
    )
    page.line(ends[0], Styled(_sketch(total), "bar"), ends[1])
    slowest = total.slowest_calls if style.verbose else total.slowest_calls[:_SLOWEST_SHOWN]
    _add_slowest(page, result, region, slowest)
    _add_explanations(page, result, region, slowest)


def _own_mark(status: Status, of_line: Status) -> str:
    """The line ends with the status that all of its figures share."""
    return "" if status is of_line else MARKS.get(status, "")


def _sketch(total: Total) -> str:
    """Both axes are logarithmic, so that a rare tail shows."""
    places = [math.log(max(bucket.low_ns, 1)) for bucket in total.wall_histogram]
    lowest, span, columns = min(places), max(places) - min(places) or 1, [0] * _WIDTH
    for position, bucket in zip(places, total.wall_histogram, strict=True):
        columns[min(int((position - lowest) / span * _WIDTH), _WIDTH - 1)] += max(bucket.calls, 0)
    step = math.log1p(max(columns)) / (len(_BLOCKS) - 1)
    return "".join(_BLOCKS[min(math.ceil(math.log1p(calls) / step), len(_BLOCKS) - 1)] for calls in columns)


def _add_slowest(page: Page, result: Result, region: Region, calls: Sequence[SlowCall]) -> None:
    style = page.style
    columns: dict[Column, list[Cell]] = {
        Column("slowest calls", "name"): list(map(_caller, calls)),
        Column("at"): list(map(time_of_day, calls)),
        Column("wall"): [
            MARKS.get(call_status(region, call), "") + style.time(call.wall_ns) for call in calls
        ],
    }
    usual = usual_call(result, region)
    if not usual and any(call.held_ns * 100 > call.wall_ns for call in calls):
        columns[Column(HELD)] = [style.time(call.held_ns) for call in calls]
    for event in result.events:
        if any(event.name in call.counts for call in calls):
            counts = (call.counts.get(event.name, NOT_COUNTED) for call in calls)
            column = Column(event_header(event), spare=1 if usual else 0)
            columns[column] = [count_cell(count, style, unit=event.unit) for count in counts]
    if usual is None:
        page.grid(list(columns), [list(zip(*columns.values(), strict=True))])
        return
    cause = Column("cause", "text")
    columns[cause] = [_main_causes(call.wall_split or WallSplit(), call.estimated_parts) for call in calls]
    of_usual: dict[Column, Cell] = {
        Column("slowest calls", "name"): Styled("a usual call", "summary"),
        Column("wall"): style.time(usual.wall_ns),
        cause: _main_causes(usual.wall_split, WallSplit._fields),
    }
    rows = zip(*columns.values(), strict=True)
    page.grid(list(columns), [[*rows, [of_usual.get(column, "") for column in columns]]])


def _caller(call: SlowCall) -> str:
    where = "" if call.rank is None else f"rank {call.rank} "
    where += "" if call.run is None else f"run {call.run} "
    return f"{where}{call.tid} {call.comm}"


def _main_causes(split: WallSplit, estimated: Sequence[str]) -> str:
    """The largest, and the next if that is large too."""
    whole, parts = sum(split), largest_first(split)
    parts = parts[:1] + [(cause, ns) for cause, ns in parts[1:2] if ns > _NOTABLE_SHARE * whole]
    return ", ".join(
        f"{CAUSES[name]} {estimate_mark(name in estimated)}{ns / whole:.0%}" for name, ns in parts
    )


def _add_explanations(page: Page, result: Result, region: Region, calls: Sequence[SlowCall]) -> None:
    """How each differs from a usual call. Each reason is given once, for the slowest that had it."""
    told: set[tuple[str, str | None]] = {("hwmon", None)}  # The line of latencies tells of that.
    usual = usual_call(result, region)
    for call in calls:
        if not (explanation := explain(region, call, usual)):
            continue
        reason = explanation.cause, place(explanation.blocked) if explanation.blocked else None
        if reason not in told or page.style.verbose:
            label = "the slowest: " if call is calls[0] else f"the one at {time_of_day(call)}: "
            page.line(Styled(label, "faint"), explanation.text, indent=2)
        told.add(reason)


def time_of_day(call: SlowCall) -> str:
    try:
        clock = time.strftime("%H:%M:%S", time.localtime(call.unix_time))
    except (OverflowError, OSError):  # A saved result may hold any number.
        return ""
    return f"{clock}.{int(call.unix_time % 1 * 1000):03}"
