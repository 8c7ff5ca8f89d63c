"""The grid of one region: threads by events, the total, and what is known about the total."""

from collections.abc import Iterator, Sequence

from hwmon.analysis.balance import (
    EFFICIENCIES,
    TIME_EVENTS,
    WORK_IMBALANCE,
    imbalance_without_helpers,
)
from hwmon.analysis.matching import AnyRow, all_keys, never_ran, present
from hwmon.report.style import Style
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
    program_calls,
    says_little_beside_work,
    share_bar,
    size,
    time_cell,
)
from hwmon.report.view.thread_rows import Line, shared_lines, thread_lines
from hwmon.report.view.waits.bars import stacked_bars
from hwmon.result import NOT_COUNTED, Event, Region, Result, Shared, Thread, Total

# An event's metrics with these suffixes stand in its own column, under the total.
_PER_CALL, _PER_INVOCATION, _IMBALANCE = "/call", "/invocation", "-imbalance"
_WORK, _IMBALANCE_LABEL = Column("work"), "imbalance (max/mean)"
_SPARE_BAR = 3


def add_counts(page: Page, result: Result, region: Region) -> None:
    style, total = page.style, region.total
    threads, shared = ((), ()) if style.totals_only else (region.threads, region.shared)
    lead = leading_event(result.events, threads or shared)
    lines = [
        *thread_lines(threads, lead, page.detail.threads),
        *shared_lines(shared),
        Line(Styled("total", "strong"), total),
    ]
    rows = [line.data for line in lines]
    folded = sum(not never_ran(thread) for thread in threads) > page.detail.threads
    if folded:
        page.left_out.append("more threads")

    columns: dict[Column, list[Cell]] = {
        Column("thread" if threads else "", "text"): [line.label for line in lines]
    }
    if total.calls is not None:
        columns[Column("calls")] = [_calls(row, region, style) for row in rows]
    events = [event for event in result.events if page.detail.all_events or event.name == lead]
    if len(events) < len(result.events):
        page.left_out.append("each thread's other events")
    of_events = {
        event: Column(
            event_header(event), spare=2 if total.wait_ns and says_little_beside_work(event, lead) else 0
        )
        for event in events
    }
    for event, column in of_events.items():
        columns[column] = [_count(row, event, style) for row in rows]
    # Where only one bar fits, it is that of the leading event, unless the threads waited.
    is_about_time = lead in TIME_EVENTS or bool(total.wait_ns)
    work = _work_columns(rows, region, style, spare_bar=0 if is_about_time else _SPARE_BAR)
    has_bars = any(column.kind == "bar" for column in work)
    if lead and len(threads or shared) > 1 and not (total.work_ns is not None and lead in TIME_EVENTS):
        columns[Column(f"share of {lead}", "bar", spare=_SPARE_BAR if has_bars and is_about_time else 0)] = (
            _shares(rows, lead)
        )
    columns |= work
    if style.show_time:
        columns[Column("time")] = [_time(row, region, style) for row in rows]
    suffixes = (_PER_CALL, _PER_INVOCATION, _IMBALANCE)
    under_total = {event.name + suffix for event in result.events for suffix in suffixes}
    under_total |= {WORK_IMBALANCE, *EFFICIENCIES}
    for name in all_keys(row.metrics for row in rows):
        if name not in under_total and (page.detail.all_events or name in style.own_metrics):
            columns[Column(name, "metric")] = [_figure(row.metrics.get(name), style) for row in rows]

    *body, last = zip(*columns.values(), strict=True)
    facts = {column: dict(_facts(page, result, region, event, folded)) for event, column in of_events.items()}
    if _WORK in columns:
        # A thread that spins is as busy as one that works, so time on a CPU says nothing of balance.
        for event, column in of_events.items():
            if event.name in TIME_EVENTS:
                facts[column].pop(_IMBALANCE_LABEL)
        facts = {_WORK: {_IMBALANCE_LABEL: _figure(total.metrics.get(WORK_IMBALANCE), style)}} | facts
    footer: list[Row] = [
        [Styled(label, "faint"), *(facts.get(column, {}).get(label, "") for column in list(columns)[1:])]
        for label in all_keys(facts.values())
        if any(each.get(label) for each in facts.values())
    ]
    page.grid(list(columns), [body, [last, *footer]])


def _work_columns(
    rows: Sequence[AnyRow], region: Region, style: Style, spare_bar: int
) -> dict[Column, list[Cell]]:
    columns: dict[Column, list[Cell]] = {}
    if region.total.wait_ns:
        timed = [None if isinstance(row, Shared) or row.calls == 0 else row for row in rows]
        columns[_WORK] = [time_cell(row.work_ns, region, row, style) if row else "" for row in timed]
        columns[Column("waiting", spare=1)] = [
            time_cell(row.wait_ns, region, row, style) if row else "" for row in timed
        ]
    # A sum of threads gets no bar, which would dwarf the others.
    bars = stacked_bars([row if isinstance(row, Thread) else None for row in rows], style)
    # A lone bar compares nothing, and the list of causes has its parts.
    is_alone = sum(map(bool, bars.cells)) == 1
    if any(bars.cells) and not (is_alone and bars.causes == ["cpu"]):
        columns[Column(bars.header, "bar", _SPARE_BAR if is_alone else spare_bar)] = bars.cells
    return columns


def _figure(value: float | None, style: Style) -> str:
    return "" if value is None else style.figure(value)


def _calls(row: AnyRow, region: Region, style: Style) -> str:
    if isinstance(row, Shared):
        return ""
    if row is region.total:
        return calls_cell(program_calls(region), region, style)
    return _figure(row.calls, style)


def _time(row: AnyRow, region: Region, style: Style) -> str:
    return "" if isinstance(row, Shared) or never_ran(row) else time_cell(row.wall_ns, region, row, style)


def _count(row: AnyRow, event: Event, style: Style) -> Cell:
    if event.name not in row.counts or (event.scope != "thread" and isinstance(row, Thread)):
        return ""
    return count_cell(row.counts[event.name], style, never_ran(row), event.unit)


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
    page: Page, result: Result, region: Region, event: Event, folded: bool
) -> Iterator[tuple[str, str]]:
    """What is known about one event's total, by label."""
    style, total, unit = page.style, region.total, event.unit
    count = total.counts.get(event.name, NOT_COUNTED)
    if count.self is not None and count.self != count.value:
        yield "self", MARKS.get(count.self_status or count.status, "") + style.amount(count.self, unit)
    yield _IMBALANCE_LABEL, _figure(imbalance_without_helpers(region, event.name), style)
    values = sorted(present(row.counts.get(event.name, NOT_COUNTED).value for row in region.threads))
    if folded and values:
        for name, index in (("min", 0), ("median", (len(values) - 1) // 2)):
            yield f"per thread: {name}", style.amount(values[index], unit)
    if spread := count.spread:
        over = "run" if result.runs > 1 else "rank"
        for name in ("min", "max") if result.runs > 1 else ("min", "mean", "max"):
            if page.detail.statistics:
                yield f"per {over}: {name}", style.amount(getattr(spread, name), unit)
        yield f"per {over}: stddev", f"±{spread.stddev / spread.mean:.1%}" if spread.mean else ""
    if (program_calls(region) or 0) > 1:
        yield from _per_call(page, region, event)


def _per_call(page: Page, region: Region, event: Event) -> Iterator[tuple[str, str]]:
    total = region.total
    count = total.counts.get(event.name, NOT_COUNTED)
    mark = MARKS.get(count.status, "")
    show = page.style.time if event.unit == "ns" else page.style.figure
    # The distribution is over each thread's share of a call, so it is left out where calls are shared.
    is_shared = program_calls(region) != total.calls
    mean = total.metrics.get(event.name + (_PER_INVOCATION if is_shared else _PER_CALL))
    yield "per call: mean", "" if mean is None else mark + show(mean)
    if count.per_call and not is_shared:
        if not page.detail.statistics:
            yield "per call: p99", mark + show(count.per_call.p99)
            page.left_out.append("statistics")
            return
        for name, value in count.per_call._asdict().items():
            yield f"per call: {name}", mark + show(value)
    if page.detail.statistics and any(region.overhead.values()) and event.name in region.overhead:
        yield "trigger cost per call", show(region.overhead[event.name])
