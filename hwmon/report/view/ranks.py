"""A row for each rank of a merged job: its work against its waiting."""

from hwmon.analysis.balance import TIME_EVENTS, WORK_IMBALANCE, imbalance_without_helpers
from hwmon.analysis.matching import never_ran
from hwmon.phrases import plural
from hwmon.report.style import Style
from hwmon.report.view.page import (
    HELD,
    Cell,
    Column,
    Page,
    Styled,
    calls_cell,
    count_cell,
    event_header,
    is_held_notably,
    leading_event,
    says_little_beside_work,
    size,
    time_cell,
)
from hwmon.report.view.waits.bars import stacked_bars
from hwmon.result import NOT_COUNTED, Region, Result

_MOST_RANKS, _AT_EACH_END = 32, 8


def add_ranks(page: Page, result: Result, region: Region) -> None:
    if page.detail.statistics:  # Then the grid of its threads stands above.
        page.line()
        page.line(Styled(region.name or "whole run", "heading"), Styled(" · by rank", "faint"), indent=2)
    style, ranks = page.style, list(region.ranks)
    most = min(_MOST_RANKS, page.detail.threads)
    at_each_end = min(_AT_EACH_END, most // 2)
    left_out = len(ranks) - 2 * at_each_end if len(ranks) > most else 0
    lead = leading_event(result.events, [rank.total for rank in ranks])
    if left_out:
        ranks.sort(key=lambda rank: (-(rank.total.work_ns or 0), -size(rank.total, lead)))
        ranks = ranks[:at_each_end] + ranks[-at_each_end:]
    totals = [*(rank.total for rank in ranks), region.total]
    columns: dict[Column, list[Cell]] = {
        Column("rank", "text"): [*(str(rank.rank) for rank in ranks), Styled("total", "strong")]
    }
    if len({rank.host for rank in region.ranks}) > 1:
        columns[Column("host", "name")] = [*(rank.host for rank in ranks), ""]
    columns[Column("calls")] = [calls_cell(each.invocations or each.calls, region, style) for each in totals]
    if not result.simulator:
        columns[Column("wall")] = [
            *(time_cell(rank.active_ns, region, rank.total, style) for rank in ranks),
            "",
        ]
    columns[Column("work")] = [time_cell(each.work_ns, region, each, style) for each in totals]
    columns[Column("waiting")] = [time_cell(each.wait_ns, region, each, style) for each in totals]
    if is_held_notably(region.total):
        columns[Column(HELD)] = [style.time(each.held_ns) if each.held_ns else "" for each in totals]
    bars = stacked_bars([rank.total for rank in ranks], style)
    columns[Column(bars.header, "bar")] = [*bars.cells, ""]
    for event in result.events:
        counts = [(each.counts.get(event.name, NOT_COUNTED), never_ran(each)) for each in totals]
        cells = [count_cell(count, style, idle, event.unit) for count, idle in counts]
        is_spare = region.total.work_ns is not None and says_little_beside_work(event, lead)
        # Ranks on one host all read the same socket.
        columns[Column(event_header(event), spare=int(is_spare))] = (
            cells if event.scope == "thread" else [*[""] * len(ranks), cells[-1]]
        )
    shown = {column: cells for column, cells in columns.items() if any(cells)}
    *rows, total = zip(*shown.values(), strict=True)
    sections = [rows[:at_each_end], rows[at_each_end:]] if left_out else [rows]
    uneven = _imbalances(result, region, style)
    footer = [Styled("imbalance", "faint"), *(uneven.get(column.header, "") for column in list(shown)[1:])]
    page.grid(list(shown), [*sections, [total, footer]])
    if left_out:
        text = f"These are the busiest and the least busy. JSON has the {plural(left_out, 'rank')} between."
        page.line(Styled(text, "faint"))


def _imbalances(result: Result, region: Region, style: Style) -> dict[str, str]:
    """By column. A rank that spins is as busy as one that works, so where work is known, time has none."""
    found = {"work": region.total.metrics.get(WORK_IMBALANCE)}
    for event in result.events:
        if not (found["work"] and event.name in TIME_EVENTS):
            found[event_header(event)] = imbalance_without_helpers(region, event.name)
    return {header: style.figure(value) for header, value in found.items() if value}
