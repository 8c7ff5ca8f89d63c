"""The formats. Each is a module with a `render`, and only the chosen one is loaded."""

import importlib
from collections.abc import Sequence
from types import ModuleType

from hwmon.analysis.baseline import Comparison
from hwmon.analysis.merging.intervals import Interval
from hwmon.report.style import Style
from hwmon.result import Result

FORMATS = {
    "table": "terminal.table",
    "pfmon": "pfmon_format",
    "csv": "csv_format",
    "json": "json_format",
    "html": "html.document",
    "markdown": "markdown.document",
}
_SIDE_BY_SIDE = {"table": "terminal.series", "html": "html.document", "markdown": "markdown.document"}
"""The modules with a `render_several`."""
SUFFIXES = {"json": "json", "jsonl": "json", "csv": "csv", "html": "html", "htm": "html"}
SUFFIXES |= {"md": "markdown", "markdown": "markdown"}


def render(result: Result, style: Style, comparison: Comparison | None, interval: Interval | None) -> str:
    return str(_module(FORMATS[style.format]).render(result, style, comparison, interval))


def render_live(result: Result, style: Style, interval: Interval, height: int) -> str:
    """Only the table has a live view."""
    return str(_module(FORMATS["table"]).render_live(result, style, interval, height))


def render_several(results: Sequence[Result], style: Style, comparisons: Sequence[Comparison | None]) -> str:
    """Results with different labels. A format that does not set them side by side has one after another."""
    if name := _SIDE_BY_SIDE.get(style.format):
        return str(_module(name).render_several(results, style, comparisons))
    module = _module(FORMATS[style.format])
    styles = [style, *[style._replace(header=False)] * (len(results) - 1)]
    return "".join(map(module.render, results, styles, comparisons))


def _module(name: str) -> ModuleType:
    return importlib.import_module(f"hwmon.report.{name}")
