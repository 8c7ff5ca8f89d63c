"""The report for people."""

import os
import signal
from collections.abc import Sequence

from hwmon.analysis.baseline import Comparison
from hwmon.analysis.intervals import Interval
from hwmon.analysis.matching import never_ran
from hwmon.report.style import Style, command_line, duration, header_fields, plural
from hwmon.report.view.comparison import add_comparison
from hwmon.report.view.page import (
    MARKS,
    OVERHEAD_MARK,
    Column,
    Page,
    Row,
    Styled,
    calls_cell,
    count_cell,
    event_header,
    leading_event,
    region_label,
    self_cell,
    share_bar,
    size,
)
from hwmon.report.view.profile import add_profile
from hwmon.report.view.ranks import add_ranks
from hwmon.report.view.region_grid import add_counts
from hwmon.report.view.thread_rows import MOST_IDLE_ROWS, MOST_ROWS
from hwmon.report.view.tree import add_tree, has_nesting
from hwmon.result import NOT_COUNTED, Node, Note, Region, Result, Status, Thread, Total
from hwmon.symbols.names.source_names import origin_of

_MOST_REGIONS = 4
_MOST_SITES = 6
_NEGLIGIBLE_PERCENT, _NOTABLE_PERCENT = 1, 10
_LEGEND = {
    Status.APPROXIMATE: "approximate: the region's edges are unsure",
    Status.SCALED: "scaled: an estimate, from the share of the time in brackets",
    Status.PARTIAL: "partial: a known part is missing",
}


def report_page(result: Result, style: Style, comparison: Comparison | None = None) -> Page:
    page = Page(style)
    page.line()
    add_header(page, result)
    _add_title(page, result)
    _add_slowdown(page, result)
    _add_regions(page, result)
    add_ranks(page, result)
    add_tree(page, result)
    _add_legend(page, result)
    if result.profile:
        add_profile(page, result.profile, result.events)
    if comparison:
        add_comparison(page, comparison)
    add_notes(page, (*result.notes, *(comparison.notes if comparison else ())))
    return page


def interval_page(result: Result, style: Style, interval: Interval, most_rows: int = MOST_ROWS) -> Page:
    page = Page(style)
    span = Styled(str(interval), "strong")
    if len(result.regions) > _MOST_REGIONS:
        page.line(span)
        _add_ranking(page, result)
    else:
        for region in result.regions:
            page.line(span, f"  {region.name or ''}")
            add_counts(page, result, region, most_rows)
    page.line()
    return page


def add_header(page: Page, result: Result) -> None:
    if page.style.header:
        for name, value in header_fields(result).items():
            page.line(Styled(f"{name + ':':9}", "faint"), value, indent=9)
        page.line()


def _add_title(page: Page, result: Result) -> None:
    command = Styled(command_line(result), "title")
    runs = f"mean of {result.runs} runs" if result.runs > 1 else ""
    facts = [result.label, _ending(result), f"{duration(result.elapsed_ns)} elapsed", runs]
    facts.append(f"simulated by {result.simulator.name}" if result.simulator else "")
    page.line(command, Styled("".join(f" · {fact}" for fact in facts if fact), "faint"), indent=2)


def _add_slowdown(page: Page, result: Result) -> None:
    if (percent := result.slowdown_percent) is None:
        return
    text = "hwmon slowed the busiest thread by "
    if percent < _NEGLIGIBLE_PERCENT:
        text += f"less than {_NEGLIGIBLE_PERCENT}%"
    else:
        text += f"about {page.style.figure(round(percent))}%"
        text += "" if result.added_ns is None else f" ({duration(result.added_ns)})"
    if result.slowdown_status is Status.PARTIAL:
        text += ", or by far more: too little of its time is its own to tell"
    page.line(Styled(text, "doubtful" if percent >= _NOTABLE_PERCENT else "faint"), indent=2)


def _ending(result: Result) -> str:
    if result.exit is None:
        return "still running" if result.command or result.pid else ""
    if result.exit.signal:
        names = {known.value: known.name for known in signal.Signals}
        return f"killed by {names.get(result.exit.signal, f'signal {result.exit.signal}')}"
    return "ended" if result.exit.code is None else f"exit {result.exit.code}"


def _add_regions(page: Page, result: Result) -> None:
    regions = result.regions
    if len(regions) > _MOST_REGIONS:
        page.line()
        ranked = _add_ranking(page, result)
        regions = () if page.style.totals_only else tuple(r for r in ranked[:3] if not never_ran(r.total))
        if regions:
            page.line(Styled("The top regions follow by thread. JSON and CSV have them all.", "faint"))
    for region in regions:
        page.line()
        if region.name is not None:
            ours = Styled(" · mostly hwmon's own cost" if region.mostly_overhead else "", "doubtful")
            page.line(Styled(region.name, "heading"), Styled(_found_as(region), "faint"), ours, indent=2)
        add_counts(page, result, region)


def _found_as(region: Region) -> str:
    objects: dict[str, list[str]] = {}
    sites = list(dict.fromkeys(region.sites))
    for site in sites[:_MOST_SITES]:
        kind = "" if site.kind == "function" else f" ({site.kind})"
        objects.setdefault(os.path.basename(site.object), []).append(_readable(site.symbol) + kind)
    facts = [
        f"in {name}" if symbols == [region.name] else f"{', '.join(dict.fromkeys(symbols))} in {name}"
        for name, symbols in objects.items()
    ]
    facts.append(plural(len(sites) - _MOST_SITES, "more site") if len(sites) > _MOST_SITES else "")
    facts.append(f"{region.engine} engine" if region.engine else "")
    return "".join(f" · {fact}" for fact in facts if fact)


def _readable(symbol: str) -> str:
    if not symbol.startswith(("_Z", "_R")):
        return symbol
    name = origin_of(symbol).name
    return name.plain if name else symbol


def _add_ranking(page: Page, result: Result) -> list[Region]:
    """One row for each region, the costliest first."""
    lead = leading_event(result.events, [region.total for region in result.regions])
    ranked = sorted(result.regions, key=lambda region: (never_ran(region.total), -size(region.total, lead)))
    largest = size(ranked[0].total, lead)
    with_self = lead if has_nesting(result) else None

    def row(region: Region) -> Row:
        total = region.total
        cells = []
        for event in result.events:
            count = total.counts.get(event.name, NOT_COUNTED)
            cells.append(count_cell(count, page.style, never_ran(total)))
            if event.name == with_self:
                cells.append(self_cell(count, page.style))
        return [
            region_label(region),
            page.style.figure(sum(not never_ran(each) for each in region.threads)) if region.threads else "",
            calls_cell(total.calls, region, page.style),
            *cells,
            "" if never_ran(total) else share_bar(size(total, lead), largest, largest),
        ]

    columns = [Column("region", "name"), Column("threads"), Column("calls")]
    for event in result.events:
        columns.append(Column(event_header(event)))
        if event.name == with_self:
            columns.append(Column("self", "beside"))
    rows = list(map(row, ranked))
    if (idle := sum(never_ran(region.total) for region in ranked)) > MOST_IDLE_ROWS:
        rows[-idle:] = [[Styled(f"{idle:,} idle regions", "summary"), *rows[-1][1:]]]
    # Regions may nest, so their sum means nothing.
    page.grid([*columns, Column("against the top" if lead else "", "bar")], [rows])
    return ranked


def _add_legend(page: Page, result: Result) -> None:
    rows: list[Thread | Total | Node] = [row for region in result.regions for row in region.threads]
    rows += [region.total for region in result.regions]
    rows += result.tree
    statuses = {count.status for row in rows for count in row.counts.values()}
    statuses.update(c.self_status or c.status for node in result.tree for c in node.counts.values())
    for status, meaning in _LEGEND.items():
        if status in statuses:
            page.line(Styled(MARKS[status], "doubtful"), Styled(f" {meaning}", "faint"), indent=2)
    has_labels = len(result.regions) > _MOST_REGIONS or has_nesting(result)
    if has_labels and any(region.mostly_overhead for region in result.regions):
        meaning = " mostly hwmon's own cost: the time says little about the program"
        page.line(Styled(OVERHEAD_MARK, "doubtful"), Styled(meaning, "faint"), indent=2)


def add_notes(page: Page, notes: Sequence[Note]) -> None:
    if notes:
        page.line()
    for note in notes:
        first, *others = note.message.split("\n")
        page.line(Styled("note: ", "doubtful"), first, indent=6)
        for line in others:
            page.line(" " * 6, line, indent=6)
