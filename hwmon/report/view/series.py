"""Results with different labels side by side, as from a sweep."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from hwmon.analysis.balance import WORK_IMBALANCE
from hwmon.analysis.baseline import Comparison
from hwmon.analysis.findings.choice import choose_findings
from hwmon.analysis.matching import all_events, never_ran
from hwmon.analysis.scaling import Curve, Series, Step
from hwmon.report.style import Style, command_line
from hwmon.report.view.budgets import add_budgets
from hwmon.report.view.comparison import add_comparison
from hwmon.report.view.notes import add_findings
from hwmon.report.view.page import (
    MARKS,
    OVERHEAD_MARK,
    Cell,
    Column,
    Page,
    Styled,
    calls_cell,
    count_cell,
    event_header,
    says_little_beside_work,
    why_blank,
)
from hwmon.report.view.report import add_header, add_legend
from hwmon.report.view.waits.causes import NOTABLE_WAIT, estimate_mark
from hwmon.report.view.work import split_time
from hwmon.result import NOT_COUNTED, Event, Region, Thread, Total, time_status

_NOTABLE_SHARE, _LEAST_SHARE = 0.1, 0.005
_TIME_PARTS = ("work", "waiting", "off CPU", "hwmon")
_WHY_BLANK = {
    "stddev": "that result is of a single run",
    "speed-up": "that run or the first one failed, or lacks a whole time for the region",
    "work imbalance": "no two threads shared the work",
}


class _Shares(NamedTuple):
    """The parts of the time of a region's threads, by header, as fractions. `mark` is that of them all."""

    parts: Mapping[str, float]
    mark: str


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
    add_curves(page, series)
    every_region = tuple(region for result in results for region in result.regions)
    add_legend(page, results[0]._replace(regions=every_region, tree=()), has_overview=True)
    notes = list(series.notes)
    for result in results:
        if comparison := comparisons.get(result.label):
            add_comparison(page, comparison, f"{result.label} against the baseline")
            notes += comparison.notes
        add_budgets(page, result.budgets, f"Budgets with {result.label}")
    # The figures of one step suggest nothing about the series.
    add_findings(page, choose_findings(results[0]._replace(regions=(), notes=()), notes))
    return page


def add_curves(page: Page, series: Series) -> None:
    """A grid for each region, and then what their shares and their blank cells mean."""
    cells_by_header: dict[str, list[Cell]] = {}
    for curve in series.curves:
        page.line()
        page.line(Styled(curve.name or "whole run", "heading"), _verdict(curve), indent=2)
        columns = _columns(series, curve, page.style)
        page.grid(list(columns), [list(zip(*columns.values(), strict=True))])
        for column, cells in columns.items():
            cells_by_header.setdefault(column.header, []).extend(cells)
    if shares := [header for header in _TIME_PARTS if header in cells_by_header]:
        text = f"Shares of the time of all threads, which add up to 100%: {', '.join(shares)}."
        page.line(Styled(text, "faint"), indent=2)
    for header, reason in _WHY_BLANK.items():
        if not all(cells_by_header.get(header, ())):
            page.line(Styled(why_blank([header], reason), "faint"), indent=2)


def _verdict(curve: Curve) -> Styled:
    if curve.slowest:
        return Styled(f" · slows down past {curve.stops_at}", "bad")
    return Styled(f" · stops scaling at {curve.stops_at}" if curve.stops_at else "", "doubtful")


def _columns(series: Series, curve: Curve, style: Style) -> dict[Column, list[Cell]]:
    steps = curve.steps
    shares = _time_shares(steps)

    def of_region(cell: Callable[[Region], Cell]) -> list[Cell]:
        return [cell(step.region) if step.region else "" for step in steps]

    columns: dict[Column, list[Cell]] = {
        Column("", "text"): list(map(_label, steps)),
        Column("wall"): [_wall(step, style) for step in steps],
        Column("stddev"): list(map(_deviation, steps)),
        Column("speed-up"): list(map(speed_up_cell, steps)),
        Column("efficiency"): list(map(_efficiency, steps)),
        Column("calls"): of_region(lambda r: calls_cell(r.total.invocations or r.total.calls, r, style)),
        Column("work imbalance"): of_region(lambda region: _imbalance(region, style)),
        **shares,
    }
    events = list(all_events(series.results))
    for event in events:
        is_spare = bool(shares) and says_little_beside_work(event, events[0].name)
        columns[Column(event_header(event), spare=int(is_spare))] = of_region(_count(event, style))
    for name in style.own_metrics:
        columns[Column(name, "metric")] = of_region(_metric(name, style))
    # A sweep's columns are there even where a failed run has left them empty.
    kept = {"speed-up", "efficiency"} if series.values else {"speed-up"}
    is_sweep = "=" in (series.results[0].label or "")
    return {
        column: cells
        for column, cells in columns.items()
        if any(cells) or (is_sweep and column.header in kept)
    }


def _label(step: Step) -> Cell:
    mark = [Styled(f"{OVERHEAD_MARK} ", "doubtful")] if step.is_mostly_overhead else []
    return [*mark, Styled(step.label)]


def speed_up_cell(step: Step) -> Cell:
    """A speed-up of 0.50 is easily read as a gain, so a slowdown is given in words."""
    if step.speed_up is None:
        return ""
    mark = MARKS.get(step.status, "")
    if step.is_slower:
        return Styled(f"{mark}{1 / step.speed_up:.2f}x slower", "bad")
    return f"{mark}{step.speed_up:.2f}"


def _efficiency(step: Step) -> str:
    return "" if step.efficiency is None else f"{MARKS.get(step.status, '')}{step.efficiency:.0%}"


def _wall(step: Step, style: Style) -> Cell:
    if step.wall_ns.value is not None:
        return MARKS.get(step.wall_ns.status, "") + style.time(step.wall_ns.value)
    if step.region is None:
        return Styled("not measured", "faint")
    return Styled("never ran" if never_ran(step.region.total) else "unknown", "faint")


def _deviation(step: Step) -> str:
    spread = step.wall_ns.spread
    return f"±{spread.stddev / spread.mean:.1%}" if spread and spread.mean else ""


def _imbalance(region: Region, style: Style) -> str:
    value = region.total.metrics.get(WORK_IMBALANCE)
    return MARKS.get(time_status(region, region.total), "") + style.figure(value) if value else ""


def _time_shares(steps: Sequence[Step]) -> dict[Column, list[Cell]]:
    """A row's shares add up to 100%. There are none for a region that only ever worked."""
    rows = [_shares_of(step.region) if step.region else _Shares({}, "") for step in steps]
    known = [row.parts for row in rows if row.parts]
    if not any(parts["waiting"] or parts["work"] < 1 - _NOTABLE_SHARE for parts in known):
        return {}
    return {
        Column(header): [f"{row.mark}{row.parts[header]:.0%}" if row.parts else "" for row in rows]
        for header in _TIME_PARTS
        if any(parts[header] > _LEAST_SHARE for parts in known)
    }


def _shares_of(region: Region) -> _Shares:
    """A worker's closing barrier is waiting that lies outside its wall time, and a result does not say how
    much of the waiting that is. So time off the CPU is taken to lie within the waits as far as it can,
    and the shares are approximate where that makes a difference.
    """
    rows: Sequence[Thread | Total] = region.threads or [region.total]
    times, doubtful_ns = Counter[str](), 0
    for row in rows:
        if split := split_time(row):
            work, waiting, rest = split
            held = min(row.held_ns or 0, rest)
            times.update(dict(zip(_TIME_PARTS, (work, waiting, rest - held, held), strict=True)))
            surely_waiting = row.wall_split.condition if row.wall_split else 0
            doubtful_ns += max(row.wall_ns - work - rest - surely_waiting, 0)
    if not (whole := times.total()):
        return _Shares({}, "")
    mark = estimate_mark(doubtful_ns > NOTABLE_WAIT * whole, time_status(region, region.total))
    return _Shares({header: times[header] / whole for header in _TIME_PARTS}, mark)


def _metric(name: str, style: Style) -> Callable[[Region], Cell]:
    return lambda region: style.figure(region.total.metrics[name]) if name in region.total.metrics else ""


def _count(event: Event, style: Style) -> Callable[[Region], Cell]:
    def cell(region: Region) -> Cell:
        total = region.total
        count = total.counts.get(event.name, NOT_COUNTED)
        return count_cell(count, style, never_ran(total), event.unit) if total.counts else ""

    return cell
