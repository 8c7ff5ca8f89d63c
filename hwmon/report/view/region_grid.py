"""The grid of one region: threads by events, the total, and what is known about the total."""

from collections.abc import Iterator, Sequence

from hwmon.analysis.matching import AnyRow, all_keys, never_ran, present
from hwmon.report.style import Style, duration
from hwmon.report.view.page import (
    MARKS,
    Cell,
    Column,
    Page,
    Row,
    Styled,
    calls_cell,
    count_cell,
    event_header,
    leading_event,
    share_bar,
    size,
)
from hwmon.report.view.thread_rows import MOST_ROWS, Line, shared_lines, thread_lines
from hwmon.result import NOT_COUNTED, Event, Region, Result, Shared, Thread, Total

# An event's metrics with these suffixes stand in its own column, under the total.
_PER_CALL, _IMBALANCE = "/call", "-imbalance"


def add_counts(page: Page, result: Result, region: Region, most_rows: int = MOST_ROWS) -> None:
    style, total = page.style, region.total
    threads, shared = ((), ()) if style.totals_only else (region.threads, region.shared)
    lead = leading_event(result.events, threads or shared)
    lines = [
        *thread_lines(threads, lead, most_rows),
        *shared_lines(shared),
        Line(Styled("total", "strong"), total),
    ]
    rows = [line.data for line in lines]

    columns: dict[Column, list[Cell]] = {
        Column("thread" * bool(threads), "text"): [line.label for line in lines]
    }
    if total.calls is not None:
        columns[Column("calls")] = [_calls(row, region, style) for row in rows]
    for event in result.events:
        columns[Column(event_header(event))] = [_count(row, event, style) for row in rows]
    if lead and len(threads or shared) > 1:
        columns[Column(f"share of {lead}", "bar")] = _shares(rows, lead)
    if style.show_time:
        columns[Column("time")] = [_time(row) for row in rows]
    suffixes = (_PER_CALL, "/invocation", _IMBALANCE)
    under_total = {event.name + suffix for event in result.events for suffix in suffixes}
    for name in all_keys(row.metrics for row in rows):
        if name not in under_total:
            columns[Column(name, "metric")] = [_figure(row.metrics.get(name), style) for row in rows]

    *body, last = zip(*columns.values(), strict=True)
    facts = {
        Column(event_header(event)): dict(_facts(result, region, event.name, style, len(threads) > most_rows))
        for event in result.events
    }
    footer: list[Row] = [
        [Styled(label, "faint"), *(facts.get(column, {}).get(label, "") for column in list(columns)[1:])]
        for label in all_keys(facts.values())
        if any(each.get(label) for each in facts.values())
    ]
    page.grid(list(columns), [body, [last, *footer]])


def _figure(value: float | None, style: Style) -> str:
    return "" if value is None else style.figure(value)


def _calls(row: AnyRow, region: Region, style: Style) -> str:
    if isinstance(row, Shared):
        return ""
    return calls_cell(row.calls, region, style) if row is region.total else _figure(row.calls, style)


def _time(row: AnyRow) -> str:
    return "" if isinstance(row, Shared) or never_ran(row) else duration(row.wall_ns)


def _count(row: AnyRow, event: Event, style: Style) -> Cell:
    if event.name not in row.counts or (event.scope != "thread" and isinstance(row, Thread)):
        return ""
    return count_cell(row.counts[event.name], style, never_ran(row))


def _shares(rows: Sequence[AnyRow], event: str) -> list[Cell]:
    """The last row is the total. A sum of several threads gets no bar, which would dwarf the others."""
    *parts, total = rows
    largest = max((size(row, event) for row in parts if not isinstance(row, Total)), default=0)
    shares: list[Cell] = [
        share_bar(size(row, event), size(total, event), 0 if isinstance(row, Total) else largest)
        if row.counts.get(event, NOT_COUNTED).value is not None
        else ""
        for row in parts
    ]
    return [*shares, ""]


def _facts(
    result: Result, region: Region, event: str, style: Style, folded: bool
) -> Iterator[tuple[str, str]]:
    """What is known about one event's total, by label."""
    total = region.total
    count = total.counts.get(event, NOT_COUNTED)
    mark = MARKS.get(count.status, "")
    if count.self is not None and count.self != count.value:
        yield "self", MARKS.get(count.self_status or count.status, "") + style.exact(count.self)
    yield "imbalance (max/mean)", _figure(total.metrics.get(event + _IMBALANCE), style)
    values = sorted(present(row.counts.get(event, NOT_COUNTED).value for row in region.threads))
    if folded and values:
        for name, index in (("min", 0), ("median", (len(values) - 1) // 2), ("max", -1)):
            yield f"per thread: {name}", style.exact(values[index])
    if spread := count.spread:
        over = "run" if result.runs > 1 else "rank"
        for name in ("min", "max") if result.runs > 1 else ("min", "mean", "max"):
            yield f"per {over}: {name}", style.exact(getattr(spread, name))
        yield f"per {over}: stddev", f"±{spread.stddev / spread.mean:.1%}" if spread.mean else ""
    if (total.calls or 0) > 1:
        mean = _figure(total.metrics.get(event + _PER_CALL), style)
        yield "per call: mean", mean and mark + mean
        for name, value in count.per_call._asdict().items() if count.per_call else ():
            yield f"per call: {name}", mark + style.figure(value)
    if any(region.overhead.values()):
        yield "trigger cost per call", _figure(region.overhead.get(event), style)
