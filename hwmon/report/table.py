"""The report for people."""

import os
import signal
from collections.abc import Sequence

from hwmon.compare.baseline import Change, Comparison
from hwmon.compare.intervals import Interval
from hwmon.compare.matching import never_ran
from hwmon.report.cells import MARKS, calls_cell, count_cell, event_header, leading_event, size
from hwmon.report.counts import draw_counts
from hwmon.report.lines import MOST_IDLE_ROWS, MOST_ROWS
from hwmon.report.page import Cell, Column, Page, Row, share_bar, styled
from hwmon.report.profile import draw_profile
from hwmon.report.style import Style, command_line, duration, header_fields, plural
from hwmon.result import NOT_COUNTED, Count, Note, Region, Result, Status, Thread, Total

_MOST_REGIONS = 4
_MOST_SITES = 6
_LEGEND = {
    Status.APPROXIMATE: "approximate: the region's edges are unsure",
    Status.SCALED: "scaled: an estimate, from the share of the time in brackets",
    Status.PARTIAL: "partial: a known part is missing",
}
_VERDICT_STYLES = {"higher": "red", "lower": "green"}


def render_table(result: Result, style: Style, comparison: Comparison | None = None) -> str:
    page = Page(style)
    page.line()
    if style.header:
        for name, value in header_fields(result).items():
            page.line(styled(f"{name + ':':9}", "dim"), value, indent=9)
        page.line()
    _draw_title(page, result)
    _draw_regions(page, result)
    _draw_legend(page, result)
    if result.profile:
        draw_profile(page, result.profile, result.events)
    if comparison:
        _draw_comparison(page, comparison)
    _draw_notes(page, (*result.notes, *(comparison.notes if comparison else ())))
    return page.text()


def render_interval(result: Result, style: Style, interval: Interval, most_rows: int = MOST_ROWS) -> str:
    page = Page(style)
    span = styled(str(interval), "bold")
    if len(result.regions) > _MOST_REGIONS:
        page.line(span)
        _draw_ranking(page, result)
    else:
        for region in result.regions:
            page.line(span, f"  {region.name or ''}")
            draw_counts(page, result, region, most_rows)
    page.line()
    return page.text()


def render_live(result: Result, style: Style, interval: Interval, height: int) -> str:
    """An interval with as many of its busiest threads as fit in `height` lines."""
    rows = max(height, 1)
    while (text := render_interval(result, style, interval, rows)).count("\n") > height and rows > 1:
        rows = rows * 2 // 3
    return text


def _draw_title(page: Page, result: Result) -> None:
    command = styled(command_line(result), "bold")
    command.truncate(max(page.style.width // 2, 30), overflow="ellipsis")
    facts = [_ending(result), f"{duration(result.elapsed_ns)} elapsed"]
    facts += [f"mean of {result.runs} runs"] * (result.runs > 1)
    page.line(command, styled("".join(f" · {fact}" for fact in facts if fact), "dim"), indent=2)


def _ending(result: Result) -> str:
    if result.exit is None:
        return "still running" if result.command or result.pid else ""
    if result.exit.signal:
        names = {known.value: known.name for known in signal.Signals}
        return f"killed by {names.get(result.exit.signal, f'signal {result.exit.signal}')}"
    return "ended" if result.exit.code is None else f"exit {result.exit.code}"


def _draw_regions(page: Page, result: Result) -> None:
    regions = result.regions
    if len(regions) > _MOST_REGIONS:
        page.line()
        ranked = _draw_ranking(page, result)
        regions = () if page.style.totals_only else tuple(r for r in ranked[:3] if not never_ran(r.total))
        if regions:
            page.line(styled("The top regions follow by thread. JSON and CSV have them all.", "dim"))
    for region in regions:
        page.line()
        if region.name is not None:
            page.line(styled(region.name, "bold cyan"), styled(_found_as(region), "dim"), indent=2)
        draw_counts(page, result, region)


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
    facts += [plural(len(sites) - _MOST_SITES, "more site")] * (len(sites) > _MOST_SITES)
    facts += [f"{region.engine} engine"] * bool(region.engine)
    return "".join(f" · {fact}" for fact in facts)


def _readable(symbol: str) -> str:
    if not symbol.startswith(("_Z", "_R")):
        return symbol
    from hwmon.symbols.names import origin_of

    name = origin_of(symbol).name
    return name.plain if name else symbol


def _draw_ranking(page: Page, result: Result) -> list[Region]:
    """One row for each region, the costliest first."""
    lead = leading_event(result.events, [region.total for region in result.regions])
    ranked = sorted(result.regions, key=lambda region: (never_ran(region.total), -size(region.total, lead)))
    largest = size(ranked[0].total, lead)

    def row(region: Region) -> Row:
        total = region.total
        counts = (total.counts.get(event.name, NOT_COUNTED) for event in result.events)
        return [
            region.name or "",
            page.style.figure(sum(not never_ran(each) for each in region.threads)) if region.threads else "",
            calls_cell(total.calls, region, page.style),
            *(count_cell(count, page.style, never_ran(total)) for count in counts),
            "" if never_ran(total) else share_bar(size(total, lead), largest, largest),
        ]

    columns = [Column("region", "name"), Column("threads"), Column("calls")]
    columns += [Column(event_header(event)) for event in result.events]
    rows = list(map(row, ranked))
    if (idle := sum(never_ran(region.total) for region in ranked)) > MOST_IDLE_ROWS:
        rows[-idle:] = [[styled(f"{idle:,} idle regions", "italic"), *rows[-1][1:]]]
    # Regions may nest, so their sum means nothing.
    page.grid([*columns, Column("against the top" if lead else "", "bar")], [rows])
    return ranked


def _draw_legend(page: Page, result: Result) -> None:
    rows: list[Thread | Total] = [row for region in result.regions for row in region.threads]
    rows += [region.total for region in result.regions]
    statuses = {count.status for row in rows for count in row.counts.values()}
    for status, meaning in _LEGEND.items():
        if status in statuses:
            page.line(styled(MARKS[status], "yellow"), styled(f" {meaning}", "dim"), indent=2)


def _draw_comparison(page: Page, comparison: Comparison) -> None:
    style = page.style
    named = any(change.region for change in comparison.changes)

    def row(change: Change) -> Row:
        sides = (Count(change.before), Count(change.after))
        noise = "" if change.noise is None or not change.before else f"±{change.noise / change.before:.1%}"
        verdict = change.verdict.replace("-", " ") + f" ({change.status})" * (change.status in MARKS)
        cells: list[Cell] = [change.event, *(count_cell(side, style) for side in sides)]
        cells += ["" if change.percent is None else f"{change.percent:+.1f}%", noise]
        return [change.region or ""] * named + [
            *cells,
            styled(verdict, _VERDICT_STYLES.get(change.verdict, "")),
        ]

    page.line()
    page.line(styled("Against the baseline", "bold cyan"))
    columns = [Column("region", "name")] * named + [Column("event", "text")]
    columns += [*map(Column, ("baseline", "now", "change", "noise")), Column("", "text")]
    page.grid(columns, [list(map(row, comparison.changes))], labels=1 + named)
    for check in comparison.checks:
        colour = "green" if check.outcome == "passed" else "bold red"
        page.line(styled(f"{check.outcome}: ", colour), check.message, indent=2)


def _draw_notes(page: Page, notes: Sequence[Note]) -> None:
    if notes:
        page.line()
    for note in notes:
        first, *others = note.message.split("\n")
        page.line(styled("note: ", "yellow"), first, indent=6)
        for line in others:
            page.line(" " * 6, line, indent=6)
