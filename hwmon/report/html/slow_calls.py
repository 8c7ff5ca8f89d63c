"""A region's slowest calls below a usual one, each with what made it slow."""

from collections.abc import Sequence
from typing import NamedTuple

from hwmon.analysis.waits.slow_calls import UsualCall, explain, usual_call
from hwmon.report.html.causes import CAUSE_NAMES, cause_data, notable_causes
from hwmon.report.html.places import PlaceItem, place_items
from hwmon.report.html.tables import Datum, Rows, count_data, marked, rows_of, thread_name
from hwmon.report.style import Style, printable
from hwmon.report.view.latency import time_of_day
from hwmon.report.view.page import HELD, call_status, program_calls
from hwmon.result import InnerRegion, Region, Result, SlowCall, Status, time_status, worst

_FEW_CALLS = 4
"""Of no more than these, none can be called usual."""


class CallDetail(NamedTuple):
    """What stands below a call's row. The script gets it as a list, in this order.

    A row of `inside` has a region's name, its calls and time, and the same in a usual call.
    """

    summary: str
    places: Sequence[PlaceItem]
    inside: Sequence[Sequence[str]]


class SlowestCalls(NamedTuple):
    """`is_telling` says that the slowest one differs from a usual one in a wait or an inner region."""

    rows: Rows
    has_usual: bool
    is_telling: bool


def slowest_calls(result: Result, region: Region, style: Style) -> SlowestCalls | None:
    calls = region.total.slowest_calls
    if len(calls) < 2:
        return None
    status = time_status(region, region.total)
    has_many = (program_calls(region) or 0) > _FEW_CALLS
    usual = usual_call(result, region) if has_many else None
    usual_rows = [SlowCall(0, 0, usual.wall_ns, 0, 0, "", {}, wall_split=usual.wall_split)] if usual else []
    causes = notable_causes([*usual_rows, *calls])
    rows = [
        {"thread": Datum("a usual call"), "wall time": marked(each.wall_ns, status, style, "ns")}
        | cause_data(each, causes, worst(status, Status.APPROXIMATE), style)
        for each in usual_rows
    ]
    rows += (_row(call, causes, result, region, style) for call in calls)
    explanations = [
        explain(region, call, usual) if usual and _waited_or_called(call) else None for call in calls
    ]
    details = [
        _detail(call, explanation.text if explanation else "", usual, status, style)
        for call, explanation in zip(calls, explanations, strict=True)
    ]
    bar = {CAUSE_NAMES[cause]: cause for cause in causes} or {"wall time": "count"}
    return SlowestCalls(
        rows_of(rows, bar)._replace(details=[None] * len(usual_rows) + details),
        has_usual=bool(usual),
        is_telling=bool(explanations[0]),
    )


def _waited_or_called(call: SlowCall) -> bool:
    """Of a call that only ran its own code, there is no more to say than its row does."""
    return bool(call.inside or call.blocked_in or set(notable_causes([call])) - {"cpu"})


def _row(
    call: SlowCall, causes: Sequence[str], result: Result, region: Region, style: Style
) -> dict[str, Datum]:
    return {
        "thread": thread_name(call),
        "wall time": marked(call.wall_ns, call_status(region, call), style, "ns"),
        **cause_data(call, causes, time_status(region, region.total), style),
        HELD: marked(None if call.wall_split else call.held_ns or None, None, style, "ns"),
        "run": marked(call.run, None, style),
        "time of day": Datum(time_of_day(call), call.unix_time),
        "into the run": marked(call.start_ns, None, style, "ns"),
        **count_data(call.counts, result.events, style),
    }


def _detail(
    call: SlowCall, explanation: str, usual: UsualCall | None, status: Status, style: Style
) -> CallDetail | None:
    places = place_items(call.blocked_in, call.wall_ns, status, style)
    inside = _inner_regions(call, usual, status, style)
    contents = [text for text, rows in (("where it slept", places), ("what it called", inside)) if rows]
    summary = printable(explanation) or " and ".join(contents).capitalize()
    return CallDetail(summary, places, inside) if summary else None


def _inner_regions(call: SlowCall, usual: UsualCall | None, status: Status, style: Style) -> list[list[str]]:
    def figures(inner: InnerRegion, status: Status) -> list[str]:
        return [marked(inner.calls, status, style).text, marked(inner.wall_ns, status, style, "ns").text]

    usually = {inner.name: inner for inner in usual.inside} if usual else {}
    rows = []
    for inner in call.inside:
        row = [printable(inner.name), style.exact(inner.calls), figures(inner, status)[1]]
        if inner.name in usually:
            row += figures(usually[inner.name], worst(status, Status.APPROXIMATE))
        elif usual:
            row += ["none", ""]
        rows.append(row)
    return rows
