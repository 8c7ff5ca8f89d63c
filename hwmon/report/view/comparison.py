"""The change from a baseline, and the limits that were checked."""

from collections.abc import Sequence

from hwmon.analysis.balance import CLOCKS
from hwmon.analysis.baseline import Change, Comparison, in_reading_order
from hwmon.analysis.figures import TIMES, WALL
from hwmon.report.style import Style
from hwmon.report.view.page import MARKS, Cell, Column, Page, Row, Styled, count_cell, why_blank
from hwmon.result import Count, Status

_VERDICT_ROLES = {"higher": "bad", "lower": "good"}
_COSTS = ("/call", "/invocation", "-imbalance", "-mpki", "-miss-percent")


def add_comparison(
    page: Page, comparison: Comparison, title: str = "Against the baseline", with_checks: bool = True
) -> None:
    regions = in_reading_order(comparison)
    named = any(change.region for changes in regions for change in changes)
    counts = set(comparison.changes)
    if not page.detail.all_events:
        limited = {check.event for check in comparison.checks}
        regions = [[first, *(each for each in rest if each.event in limited)] for first, *rest in regions]
        page.left_out.append("more changes")

    def row(change: Change) -> Row:
        cells = _cells(change, change in counts, page.style)
        return [change.region or "", *cells] if named else cells

    page.line()
    page.line(Styled(title, "heading"))
    columns = [Column("region", "name")] if named else []
    columns += [
        Column("what", "text"),
        *map(Column, ("baseline", "now", "change", "noise")),
        Column("", "text"),
    ]
    sections = [list(map(row, changes)) for changes in regions]
    if not page.detail.all_events:
        sections = [[each for section in sections for each in section]]
    page.grid(columns, sections, labels=1 + named)
    if page.detail.all_events:
        _explain_blanks(page, [change for changes in regions for change in changes])
        for changes in regions:
            _add_speed(page, changes[0])
    for check in comparison.checks if with_checks else ():
        role = "good" if check.outcome == "passed" else "failure"
        page.line(Styled(f"{check.outcome}: ", role), check.message, indent=2)


def _explain_blanks(page: Page, changes: Sequence[Change]) -> None:
    if any(change.percent is None for change in changes):
        text = why_blank(["change"], "the baseline is 0, or one side has no figure")
        page.line(Styled(text, "faint"), indent=2)
    if any(change.noise is None or not change.before for change in changes):
        text = why_blank(["noise"], "neither side was repeated with -r, or the baseline is 0")
        page.line(Styled(text, "faint"), indent=2)


def _cells(change: Change, is_count: bool, style: Style) -> list[Cell]:
    def side(value: float | None) -> Cell:
        if value is not None and change.event.partition("/")[0] in CLOCKS:
            return style.time(value)
        if is_count or value is None:
            return count_cell(Count(value), style)
        return style.time(value) if change.event in TIMES else style.figure(value)

    mark = MARKS[Status.APPROXIMATE] if change.status in MARKS else ""
    noise = "" if change.noise is None or not change.before else f"±{abs(change.noise / change.before):.1%}"
    return [
        change.event,
        side(change.before),
        side(change.after),
        "" if change.percent is None else f"{mark}{change.percent:+.1f}%",
        noise,
        verdict_of(change, is_count),
    ]


def verdict_of(change: Change, is_count: bool) -> Styled:
    verdict = change.verdict.replace("-", " ") + (f" ({change.status})" if change.status in MARKS else "")
    # More calls, or a higher IPC or formula, need not be bad.
    is_cost = is_count or change.event in TIMES or change.event.endswith(_COSTS)
    return Styled(verdict, _VERDICT_ROLES.get(change.verdict, "") if is_cost else "")


def _add_speed(page: Page, lead: Change) -> None:
    if lead.event == WALL and lead.verdict in _VERDICT_ROLES and lead.before and lead.after:
        about = "about " if lead.status in MARKS else ""
        if lead.after < lead.before:
            text = f"is {about}{lead.before / lead.after:.2f} times as fast"
        else:
            text = f"takes {about}{lead.after / lead.before:.2f} times as long"
        doubt = ", in single runs, whose noise is unknown" if lead.noise is None else ""
        role = "" if doubt else _VERDICT_ROLES[lead.verdict]
        page.line(Styled(f"{lead.region or 'The whole run'} {text}{doubt}.", role), indent=2)
