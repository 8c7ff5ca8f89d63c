"""The formats. Each is a module with a `render`, and only the chosen one is loaded."""

import importlib
from collections.abc import Sequence
from types import ModuleType

from hwmon.analysis.baseline import Comparison
from hwmon.analysis.intervals import Interval
from hwmon.report.style import Style
from hwmon.result import Result

FORMATS = {
    "table": "terminal.table",
    "pfmon": "pfmon_format",
    "csv": "csv_format",
    "json": "json_format",
    "html": "html.document",
}
SUFFIXES = {"json": "json", "jsonl": "json", "csv": "csv", "html": "html", "htm": "html"}


def render(result: Result, style: Style, comparison: Comparison | None, interval: Interval | None) -> str:
    return str(_module(style).render(result, style, comparison, interval))


def render_live(result: Result, style: Style, interval: Interval, height: int) -> str:
    """Only the table has a live view."""
    return str(_module(style).render_live(result, style, interval, height))


def render_several(results: Sequence[Result], style: Style, comparisons: Sequence[Comparison | None]) -> str:
    """Results with different labels. A format that does not set them side by side has one after another."""
    module = _module(style)
    if hasattr(module, "render_several"):
        return str(module.render_several(results, style, comparisons))
    styles = [style, *[style._replace(header=False)] * (len(results) - 1)]
    return "".join(map(module.render, results, styles, comparisons))


def _module(style: Style) -> ModuleType:
    return importlib.import_module(f"hwmon.report.{FORMATS[style.format]}")
