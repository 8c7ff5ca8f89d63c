"""Fills the templates. They escape everything, so a name from the target stays text."""

import base64
import gzip
import json
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2

from hwmon.analysis.baseline import Comparison
from hwmon.analysis.findings.choice import Findings, choose_findings
from hwmon.analysis.findings.model import Finding, Weight
from hwmon.analysis.matching import never_ran, present
from hwmon.analysis.merging.intervals import Interval
from hwmon.analysis.scaling import Series, side_by_side
from hwmon.phrases import plural
from hwmon.report.html.causes import CAUSE_NAMES, share_of
from hwmon.report.html.comparing import change_bars, scaling_chart
from hwmon.report.html.hotspots import profile_view
from hwmon.report.html.overview import region_table, throttled_table, tree_table
from hwmon.report.html.places import lock_views
from hwmon.report.html.program import program_view
from hwmon.report.html.regions import region_views
from hwmon.report.html.tables import parts_of
from hwmon.report.style import Style, command_line, header_fields, printable
from hwmon.report.view.comparison import add_comparison
from hwmon.report.view.overview import throttled
from hwmon.report.view.page import Grid, Page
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


def render(
    result: Result, style: Style, comparison: Comparison | None = None, interval: Interval | None = None
) -> str:
    findings = choose_findings(result, comparison.notes if comparison else ())
    return _fill(
        result, style, findings, {"Against the baseline": comparison}, facts=run_facts(result, style)
    )


def render_several(results: Sequence[Result], style: Style, comparisons: Sequence[Comparison | None]) -> str:
    """Their scaling, and then the last of them in detail."""
    series = side_by_side(results)
    last = series.results[-1]
    notes = [*series.notes, *(note for comparison in present(comparisons) for note in comparison.notes)]
    titles = [f"{result.label} against the baseline" for result in results]
    curves = Page(style)
    add_curves(curves, series)
    first, rest = choose_findings(last._replace(notes=()), notes)
    return _fill(
        last,
        style,
        Findings(_with_label(first, last), _with_label(rest, last)),
        dict(zip(titles, comparisons, strict=True)),
        facts=[f"{len(results)} results, from {series.results[0].label} to {last.label}"],
        series=series,
        scaling=scaling_chart(series),
        curves=curves,
        detail_facts=run_facts(last, style),
    )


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
    comparisons: Mapping[str, Comparison | None],
    series: Series | None = None,
    **more: object,
) -> str:
    """The title, the legend and the comparisons are worded as in the terminal."""
    slowdown, legend = Page(style), Page(style)
    add_slowdown(slowdown, result)
    every_region = tuple(
        region for each in (series.results if series else [result]) for region in each.regions
    )
    add_legend(legend, result._replace(regions=every_region), has_overview=True)
    changes = []
    for title, comparison in comparisons.items():
        if comparison:
            page = Page(style)
            add_comparison(page, comparison, title="")
            changes.append((title, change_bars(comparison), page))
    setting = header_fields(result) | dict(result.environment)
    in_detail = [*most_telling(result, findings), *throttled(result)]
    return _template().render(
        command=command_line(result),
        setting=setting,
        is_simulated=bool(result.simulator),
        slowdown=slowdown,
        legend=legend,
        findings=findings,
        changes=changes,
        tree=tree_table(result, style),
        totals=region_table(result, style),
        throttled=throttled_table(result, style),
        idle=[region.name for region in result.regions if never_ran(region.total)],
        regions=region_views(result, in_detail, style),
        locks=lock_views(result, style),
        program=program_view(result, style),
        profile=profile_view(result, style),
        series=series,
        **more,
    )


def _template() -> jinja2.Template:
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
    environment.globals |= {"weight_names": _WEIGHT_NAMES, "cause_names": CAUSE_NAMES}
    return environment.get_template("page.html")


def _packed(data: object) -> str:
    """A third of the size, which is quicker to open and to send."""
    text = json.dumps(data, separators=(",", ":"))
    return base64.b64encode(gzip.compress(text.encode(), compresslevel=6, mtime=0)).decode()


def _spelled_out(value: Any) -> Any:
    """Control characters are spelled out, as in the terminal. A macro's output is a subclass of str."""
    return printable(value) if type(value) is str else value
