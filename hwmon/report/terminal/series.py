"""The table format for results with different labels, side by side."""

from collections.abc import Sequence

from hwmon.analysis.baseline import Comparison
from hwmon.analysis.scaling import side_by_side
from hwmon.report.style import Style
from hwmon.report.terminal.table import Screen
from hwmon.report.view.series import series_page
from hwmon.result import Result


def render_several(results: Sequence[Result], style: Style, comparisons: Sequence[Comparison | None]) -> str:
    by_label = {result.label: each for result, each in zip(results, comparisons, strict=True) if each}
    return Screen(style).draw(series_page(side_by_side(results), style, by_label))
