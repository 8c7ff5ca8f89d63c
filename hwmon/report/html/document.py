"""Fills the templates. They escape everything, so a name from the target stays text."""

import base64
import gzip
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import jinja2

from hwmon.analysis.baseline import Comparison
from hwmon.analysis.findings.choice import Findings, choose_findings
from hwmon.analysis.findings.model import Finding, Weight
from hwmon.analysis.matching import never_ran, present
from hwmon.analysis.merging.intervals import Interval
from hwmon.analysis.scaling import Series, side_by_side
from hwmon.phrases import plural
from hwmon.report.html.causes import CAUSE_NAMES, share_of
from hwmon.report.html.comparing import ChangeBar, change_bars, scaling_chart
from hwmon.report.html.names import RegionNames, common_namespace
from hwmon.report.html.overview import region_table, throttled_table, tree_table
from hwmon.report.html.places import lock_views
from hwmon.report.html.regions import region_views
from hwmon.report.html.sampled.hotspots import profile_view
from hwmon.report.html.sampled.program import program_view
from hwmon.report.html.tables import blank_notes
from hwmon.report.style import Style, command_line, header_fields, printable
from hwmon.report.view.budgets import add_budgets
from hwmon.report.view.comparison import add_comparison
from hwmon.report.view.overview import is_not_counted, throttled
from hwmon.report.view.page import Grid, Page, parts_of
from hwmon.report.view.report import add_legend, add_slowdown, most_telling, run_facts
from hwmon.report.view.series import add_curves
from hwmon.result import Result

_WEIGHT_NAMES = {
    Weight.FAILURE: "Not measured",
    Weight.PROGRAM: "Could be faster",
    Weight.CAVEAT: "Caution",
    Weight.HINT: "Hint",
    Weight.ROUTINE: "Note",
}


class ChangeView(NamedTuple):
    """One result against the baseline."""

    title: str
    bars: Sequence[ChangeBar]
    page: Page
    names: RegionNames


def render(
    result: Result, style: Style, comparison: Comparison | None = None, interval: Interval | None = None
) -> str:
    findings = choose_findings(result, comparison.notes if comparison else ())
    changes = [_change_view("Against the baseline", result, comparison, style)] if comparison else []
    return _fill(result, style, findings, changes=changes, facts=run_facts(result, style))


def render_several(results: Sequence[Result], style: Style, comparisons: Sequence[Comparison | None]) -> str:
    """Their scaling, and then the last of them in detail."""
    series = side_by_side(results)
    last = series.results[-1]
    notes = [*series.notes, *(note for comparison in present(comparisons) for note in comparison.notes)]
    changes = [
        _change_view(f"{result.label} against the baseline", result, comparison, style)
        for result, comparison in zip(results, comparisons, strict=True)
        if comparison
    ]
    curves = Page(style)
    add_curves(curves, series)
    first, rest = choose_findings(last._replace(notes=()), notes)
    return _fill(
        last,
        style,
        Findings(_with_label(first, last), _with_label(rest, last)),
        changes=changes,
        facts=[f"{len(results)} results, from {series.results[0].label} to {last.label}"],
        series=series,
        scaling=scaling_chart(series),
        curves=curves,
        detail_facts=run_facts(last, style),
    )


def _change_view(title: str, result: Result, comparison: Comparison, style: Style) -> ChangeView:
    page = Page(style)
    add_comparison(page, comparison, title="")
    return ChangeView(title, change_bars(comparison), page, RegionNames(result))


def _with_label(findings: Sequence[Finding], result: Result) -> tuple[Finding, ...]:
    """A finding without notes was drawn from this result's figures, and may not hold for the others."""
    return tuple(
        each if each.notes else each._replace(message=f"In {result.label}: {each.message}")
        for each in findings
    )


def _fill(
    result: Result,
    style: Style,
    findings: Findings,
    series: Series | None = None,
    **more: object,
) -> str:
    """The title and the legend are worded as in the terminal."""
    slowdown, legend = Page(style), Page(style)
    add_slowdown(slowdown, result)
    every_region = tuple(
        region for each in (series.results if series else [result]) for region in each.regions
    )
    add_legend(legend, result._replace(regions=every_region), has_overview=True)
    budgets = Page(style)
    for each in series.results if series else [result]:
        add_budgets(budgets, each.budgets, f"With {each.label}" if series else "")
    setting = header_fields(result) | dict(result.environment)
    in_detail = [*most_telling(result, findings), *throttled(result)]
    return _template(common_namespace(result)).render(
        command=command_line(result),
        setting=setting,
        is_simulated=bool(result.simulator),
        slowdown=slowdown,
        legend=legend,
        findings=findings,
        names=RegionNames(result),
        budgets=budgets,
        tree=tree_table(result, style),
        totals=region_table(result, style),
        throttled=throttled_table(result, style),
        never_ran=[r.name for r in result.regions if never_ran(r.total) and not is_not_counted(r)],
        not_counted=[r.name for r in result.regions if is_not_counted(r)],
        regions=region_views(result, in_detail, style),
        locks=lock_views(result, style),
        program=program_view(result, style),
        profile=profile_view(result, style),
        series=series,
        **more,
    )


def _template(namespace: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("hwmon.report.html"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_spelled_out,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "parts": parts_of,
        "plural": plural,
        "share_of": share_of,
        "packed": _packed,
        "percent": "{:.2%}".format,
    }
    environment.tests["grid"] = lambda block: isinstance(block, Grid)
    environment.globals |= {
        "weight_names": _WEIGHT_NAMES,
        "cause_names": CAUSE_NAMES,
        "common_namespace": namespace,
        "blank_notes": blank_notes,
    }
    return environment.get_template("page.html")


def _packed(data: object) -> str:
    """A third of the size, which is quicker to open and to send."""
    text = json.dumps(data, separators=(",", ":"))
    return base64.b64encode(gzip.compress(text.encode(), compresslevel=6, mtime=0)).decode()


def _spelled_out(value: Any) -> Any:
    """Control characters are spelled out, as in the terminal. A macro's output is a subclass of str."""
    return printable(value) if type(value) is str else value
