"""What a reviewer needs, in this order: the verdicts, the findings, the comparison and the regions."""

import sys
from collections.abc import Iterable, Iterator, Sequence

from hwmon.analysis.baseline import Change, Comparison, in_reading_order
from hwmon.analysis.budgets import verdicts
from hwmon.analysis.findings.choice import Findings, choose_findings
from hwmon.analysis.findings.model import Finding, Weight
from hwmon.analysis.merging.intervals import Interval
from hwmon.analysis.scaling import side_by_side
from hwmon.phrases import plural
from hwmon.report.markdown.text import blocks, name, prose
from hwmon.report.style import Style, command_line
from hwmon.report.view.comparison import add_comparison
from hwmon.report.view.detail import EVERYTHING, Detail
from hwmon.report.view.page import Page
from hwmon.report.view.report import ReportPages, add_header, add_legend, add_slowdown, run_facts
from hwmon.report.view.sampled.summary import add_next_command
from hwmon.report.view.series import add_curves
from hwmon.result import Result

# GitHub takes a comment of up to 65,536 characters.
_BRIEF = Detail(regions=1, threads=8, overview=20, statistics=False, all_waits=False)
_MOST_CURVES = 10
_MOST_WITH_EVERY_CHANGE = 3
_MOST_CHECKS = {"failed": 10, "unknown": 3, "passed": 3}
_SIGNS = {"failed": "❌", "unknown": "⚠️", "passed": "✅"}


def render(
    result: Result, style: Style, comparison: Comparison | None = None, interval: Interval | None = None
) -> str:
    brief = _BRIEF if len(result.regions) == 1 else _BRIEF._replace(regions=0)  # The overview is enough.
    body = Page(style, EVERYTHING if style.verbose else brief)
    pages = ReportPages(result, style, comparison)
    pages.add_measurements(body)
    ending = Page(style._replace(width=sys.maxsize))  # The browser breaks the lines.
    add_slowdown(ending, result)
    add_next_command(ending, result)
    add_header(ending, result)
    return _joined(
        [f"### hwmon: {name(command_line(result))}", prose(" · ".join(run_facts(result, style)))],
        ["\n".join(_verdicts(result, comparison, style))],
        _findings(pages.findings, style),
        _comparison(comparison, style, "Against the baseline"),
        ["#### Profile" if result.profile else "#### Regions"],
        blocks(body),
        blocks(ending),
    )


def render_several(results: Sequence[Result], style: Style, comparisons: Sequence[Comparison | None]) -> str:
    series = side_by_side(results)
    pairs = list(zip(results, comparisons, strict=True))
    curves = sorted(series.curves, key=lambda curve: -(curve.steps[0].wall_ns.value or 0))
    shown = curves if style.verbose else curves[:_MOST_CURVES]
    body = Page(style)
    add_curves(body, series._replace(curves=tuple(shown)))
    regions = tuple(step.region for curve in shown for step in curve.steps if step.region)
    add_legend(body, results[0]._replace(regions=regions, tree=()), has_overview=True)
    notes = [*series.notes, *(note for each in comparisons if each for note in each.notes)]
    items = [item for result, each in pairs for item in _verdicts(result, each, style, f"{result.label}: ")]
    return _joined(
        [f"### hwmon: {name(command_line(results[0]))}", "\n".join(items)],
        _findings(choose_findings(results[0]._replace(regions=(), notes=()), notes), style),
        [f"#### Speed-up against {name(series.results[0].label or '')}"],
        blocks(body),
        _left_out(len(curves) - len(shown), "smaller region"),
        *(_comparison(each, style, f"{result.label} against the baseline") for result, each in pairs),
    )


def _joined(*sections: Iterable[str]) -> str:
    """It ends with an empty line, so that another report can be appended."""
    return "".join(f"{block}\n\n" for section in sections for block in section if block)


def _verdicts(result: Result, comparison: Comparison | None, style: Style, prefix: str = "") -> list[str]:
    """Those of the budgets and of the limits, as the items of one list."""
    lines = verdicts(result.budgets, style.verbose)
    for outcome in _SIGNS:
        messages = (
            [each.message for each in comparison.checks if each.outcome == outcome] if comparison else []
        )
        shown = messages if style.verbose else messages[: _MOST_CHECKS[outcome]]
        if rest := len(messages) - len(shown):
            shown[-1] += f" ({plural(rest, 'more check')} likewise)"
        lines += [(outcome, message) for message in shown]
    lines.sort(key=lambda line: list(_SIGNS).index(line[0]))
    return [f"- {_SIGNS[outcome]} **{outcome}:** {prose(prefix + text)}" for outcome, text in lines]


def _findings(findings: Findings, style: Style) -> Iterator[str]:
    if findings.first:
        yield "#### Findings"
        yield _items(findings.first)
    if rest := [each for each in findings.rest if style.verbose or each.weight < Weight.ROUTINE]:
        yield f"<details><summary>{plural(len(rest), 'more note')}</summary>"
        yield _items(rest)
        yield "</details>"


def _items(findings: Sequence[Finding]) -> str:
    return "\n".join("- " + "<br>".join(map(prose, each.message.split("\n"))) for each in findings)


def _comparison(comparison: Comparison | None, style: Style, title: str) -> Iterator[str]:
    if not comparison:
        return
    regions = [changes for changes in in_reading_order(comparison) if any(map(_has_a_figure, changes))]
    shown = regions if style.verbose else _most_changed(regions, comparison)
    places = {changes[0].region: place for place, changes in enumerate(shown)}
    changes = sorted(
        (each for each in comparison.changes if each.region in places), key=lambda each: places[each.region]
    )
    page = Page(style, Detail(all_events=style.verbose or len(shown) <= _MOST_WITH_EVERY_CHANGE))
    add_comparison(page, comparison._replace(changes=tuple(changes)), title="", with_checks=False)
    yield f"#### {prose(title)}"
    yield from blocks(page)
    yield from _left_out(len(regions) - len(shown), "other region")


def _has_a_figure(change: Change) -> bool:
    return change.before is not None or change.after is not None


def _most_changed(regions: Sequence[list[Change]], comparison: Comparison) -> list[list[Change]]:
    """Those that fail a limit come first."""
    failing = {check.region for check in comparison.checks if check.outcome == "failed"}

    def weight(changes: Sequence[Change]) -> tuple[bool, float]:
        lead = changes[0]
        return lead.region in failing, abs((lead.after or 0) - (lead.before or 0))

    return sorted(regions, key=weight, reverse=True)[: _BRIEF.overview]


def _left_out(number: int, noun: str) -> list[str]:
    return [prose(f"--verbose adds {plural(number, noun)}.")] if number else []
