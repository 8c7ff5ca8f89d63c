"""Results with different labels side by side, as from a sweep."""

from collections.abc import Callable, Mapping

from hwmon.analysis.baseline import Comparison
from hwmon.analysis.findings.choice import choose_findings
from hwmon.analysis.matching import all_events, never_ran
from hwmon.analysis.scaling import Curve, Series, Step
from hwmon.report.style import Style, command_line
from hwmon.report.view.comparison import add_comparison
from hwmon.report.view.notes import add_findings
from hwmon.report.view.page import MARKS, Cell, Column, Page, Styled, calls_cell, count_cell, event_header
from hwmon.report.view.report import add_header
from hwmon.result import NOT_COUNTED, Event, Region

_NOTABLE_OFF_CPU = 0.1


def series_page(series: Series, style: Style, comparisons: Mapping[str | None, Comparison]) -> Page:
    """`comparisons` are by label."""
    page, results = Page(style), series.results
    page.line()
    add_header(page, results[0])
    commands = ", ".join(dict.fromkeys(map(command_line, results)))
    runs = {result.runs for result in results}
    means = f" · each the mean of {min(runs)} runs" if len(runs) == 1 and runs != {1} else ""
    facts = f" · speed-up against {results[0].label}{means}"
    page.line(Styled(commands, "title"), Styled(facts, "faint"), indent=2)
    for curve in series.curves:
        add_curve(page, series, curve)
    notes = list(series.notes)
    for result in results:
        if comparison := comparisons.get(result.label):
            add_comparison(page, comparison, f"{result.label} against the baseline")
            notes += comparison.notes
    # The figures of one step suggest nothing about the series.
    add_findings(page, choose_findings(results[0]._replace(regions=(), notes=()), notes))
    return page


def add_curve(page: Page, series: Series, curve: Curve) -> None:
    style, steps = page.style, curve.steps
    ours = any(step.region and step.region.mostly_overhead for step in steps)
    page.line()
    page.line(
        Styled(curve.name or "whole run", "heading"),
        Styled(f" · stops scaling at {curve.stops_at}" if curve.stops_at else "", "doubtful"),
        Styled(" · mostly hwmon's own cost" if ours else "", "doubtful"),
        indent=2,
    )

    def of_region(cell: Callable[[Region], Cell]) -> list[Cell]:
        return [cell(step.region) if step.region else "" for step in steps]

    columns: dict[Column, list[Cell]] = {
        Column("", "text"): [step.label for step in steps],
        Column("calls"): of_region(lambda r: calls_cell(r.total.invocations or r.total.calls, r, style)),
        Column("wall"): [_wall(step, style) for step in steps],
        Column("stddev"): list(map(_deviation, steps)),
        Column("speed-up"): ["" if step.speed_up is None else f"{step.speed_up:.2f}" for step in steps],
        Column("efficiency"): ["" if step.efficiency is None else f"{step.efficiency:.0%}" for step in steps],
        Column("work imbalance"): of_region(_metric("work-imbalance", style)),
        Column("waiting"): of_region(_waiting),
        Column("off CPU"): of_region(_off_cpu),
    }
    for event in all_events(series.results):
        columns[Column(event_header(event))] = of_region(_count(event, style))
    for name in style.own_metrics:
        columns[Column(name, "metric")] = of_region(_metric(name, style))
    # A sweep's columns are there even where a failed run has left them empty.
    kept = {"speed-up", "efficiency"} if series.results[0].label and "=" in series.results[0].label else set()
    shown = {column: cells for column, cells in columns.items() if any(cells) or column.header in kept}
    page.grid(list(shown), [list(zip(*shown.values(), strict=True))])


def _wall(step: Step, style: Style) -> Cell:
    if step.wall_ns.value is not None:
        return MARKS.get(step.wall_ns.status, "") + style.time(step.wall_ns.value)
    if step.region is None:
        return Styled("not measured", "faint")
    return Styled("never ran" if never_ran(step.region.total) else "unknown", "faint")


def _deviation(step: Step) -> str:
    spread = step.wall_ns.spread
    return f"±{spread.stddev / spread.mean:.1%}" if spread and spread.mean else ""


def _waiting(region: Region) -> str:
    wait, work = region.total.wait_ns, region.total.work_ns
    return f"{wait / (wait + work):.0%}" if wait and work is not None and wait + work else ""


def _off_cpu(region: Region) -> str:
    """A lower bound, since a closing barrier is waiting that lies outside the wall time."""
    total = region.total
    if total.work_ns is None or not total.wall_ns:
        return ""
    share = 1 - (total.work_ns + (total.wait_ns or 0)) / total.wall_ns
    return f"≥{share:.0%}" if share >= _NOTABLE_OFF_CPU else ""


def _metric(name: str, style: Style) -> Callable[[Region], Cell]:
    return lambda region: style.figure(region.total.metrics[name]) if name in region.total.metrics else ""


def _count(event: Event, style: Style) -> Callable[[Region], Cell]:
    def cell(region: Region) -> Cell:
        total = region.total
        count = total.counts.get(event.name, NOT_COUNTED)
        return count_cell(count, style, never_ran(total), event.unit) if total.counts else ""

    return cell
