"""The table format: a page drawn with rich. Names may be shortened to fit; numbers never are."""

import io
from collections.abc import Iterator, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from hwmon.analysis.baseline import Comparison
from hwmon.analysis.intervals import Interval
from hwmon.analysis.scaling import side_by_side
from hwmon.report.style import Style, printable
from hwmon.report.view.detail import ever_less, most_lines
from hwmon.report.view.page import Cell, Column, Grid, Page, Row, Styled
from hwmon.report.view.report import interval_page, report_page
from hwmon.report.view.series import series_page
from hwmon.result import Result

_GAP = 2
_SHORTEST_NAME, _READABLE_NAME = 18, 32
_STYLES = {
    "title": "bold",
    "heading": "bold cyan",
    "strong": "bold",
    "faint": "dim",
    "summary": "italic",
    "doubtful": "yellow",
    "bar": "cyan",
    "good": "green",
    "bad": "red",
    "failure": "bold red",
    "": "",
}


def render(
    result: Result, style: Style, comparison: Comparison | None = None, interval: Interval | None = None
) -> str:
    if interval:
        return _Screen(style).draw(interval_page(result, style, interval))
    if style.verbose:
        return _Screen(style).draw(report_page(result, style, comparison))
    *richer, least = ever_less(result)
    lines = most_lines(result)
    for detail in richer:
        page = report_page(result, style, comparison, detail)
        if page.least_lines() <= lines and (text := _Screen(style).draw(page)).count("\n") <= lines:
            return text
    return _Screen(style).draw(report_page(result, style, comparison, least))


def render_several(results: Sequence[Result], style: Style, comparisons: Sequence[Comparison | None]) -> str:
    by_label = {result.label: each for result, each in zip(results, comparisons, strict=True) if each}
    return _Screen(style).draw(series_page(side_by_side(results), style, by_label))


def render_live(result: Result, style: Style, interval: Interval, height: int) -> str:
    """An interval with as many of its busiest threads as fit in `height` lines."""
    rows = max(height, 1)
    while (text := _Screen(style).draw(interval_page(result, style, interval, rows))).count(
        "\n"
    ) > height and rows > 1:
        rows = rows * 2 // 3
    return text


def _shortened(text: Text, width: int) -> Text:
    """In the middle: the branches of a tree are at the start, and a C++ name says most at its end."""
    if text.cell_len <= width or text.cell_len != len(text):  # rich cuts wide letters itself, at the end.
        return text
    branches = len(text) - len(text.plain.lstrip(" │├└!"))
    head = min(branches + (width - branches) // 4, width - 2)
    return text[:head] + "…" + text[len(text) - (width - head - 1) :]


class _Screen:
    def __init__(self, style: Style) -> None:
        self.style = style
        self._output = io.StringIO()
        self._console = Console(
            file=self._output,
            width=style.width,
            height=25,
            color_system="standard" if style.colour else None,
            force_terminal=style.colour,
        )

    def draw(self, page: Page) -> str:
        for block in page.blocks:
            if isinstance(block, Grid):
                self._grid(*block)
            else:
                self._paragraph(*block)
        return "".join(line.rstrip() + "\n" for line in self._output.getvalue().splitlines())

    def _paragraph(self, parts: Sequence[Cell], indent: int) -> None:
        """One paragraph, wrapped between words only, with later lines indented."""
        whole = Text.assemble(*map(self._text, parts))
        width = max(self.style.width - indent, *(word.cell_len for word in whole.split(" ")), 1)
        for number, line in enumerate(whole.wrap(self._console, width)):
            self._console.print(Text(" " * indent * (number > 0)) + line, soft_wrap=True)

    def _grid(self, columns: Sequence[Column], sections: Sequence[Sequence[Row]], labels: int) -> None:
        """Columns that do not fit continue in another grid below, which repeats the first `labels`."""
        cells = [[[self._text(cell) for cell in row] for row in section] for section in sections]
        rows = [row for section in cells for row in section]
        widths = [
            max([self._text(column.header).cell_len, *(row[index].cell_len for row in rows)])
            for index, column in enumerate(columns)
        ]
        kept = self._without_spares(columns, widths)
        columns, widths = [columns[index] for index in kept], [widths[index] for index in kept]
        self._shorten_names(columns, widths)
        cells = [
            [
                [
                    _shortened(row[index], width) if column.kind == "name" else row[index]
                    for index, column, width in zip(kept, columns, widths, strict=True)
                ]
                for row in section
            ]
            for section in cells
        ]
        for number, chosen in enumerate(self._fit(columns, widths, labels)):
            table = Table(
                box=box.HORIZONTALS, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0), border_style="dim"
            )
            for index in chosen:
                table.add_column(
                    self._text(columns[index].header),
                    justify="right" if columns[index].kind in ("number", "metric", "beside") else "left",
                    width=widths[index],
                    no_wrap=True,
                )
            for section in cells:
                for row in section:
                    if any(row[index] for index in chosen[labels:]):
                        table.add_row(*(row[index] for index in chosen))
                table.add_section()
            if number:
                self._paragraph((), 0)
            self._console.width = sum(widths[index] + _GAP for index in chosen)
            self._console.print(table)

    def _without_spares(self, columns: Sequence[Column], widths: Sequence[int]) -> list[int]:
        """The columns to draw. Spare ones go if that leaves names readable, or saves a second grid."""
        kept = list(range(len(columns)))
        needs = [
            _GAP + (min(width, _READABLE_NAME) if column.kind == "name" else width)
            for column, width in zip(columns, widths, strict=True)
        ]
        for index in sorted(kept, key=lambda index: (columns[index].spare, index), reverse=True):
            is_too_wide = sum(needs[each] for each in kept) - _GAP > self.style.width
            if is_too_wide and columns[index].spare and not self.style.verbose:
                kept.remove(index)
        return kept

    def _shorten_names(self, columns: Sequence[Column], widths: list[int]) -> None:
        for index, column in enumerate(columns):
            excess = sum(widths) + _GAP * (len(widths) - 1) - self.style.width
            if column.kind in ("name", "source") and excess > 0:
                fitting = widths[index] - excess
                second_grid_anyway = max(self.style.width // 4, _SHORTEST_NAME)
                widths[index] = min(
                    widths[index], fitting if fitting >= _SHORTEST_NAME else second_grid_anyway
                )

    def _fit(self, columns: Sequence[Column], widths: Sequence[int], labels: int) -> Iterator[list[int]]:
        """The columns of each grid. Bars stay in the first, where they are seen."""
        others = range(labels, len(columns))
        chosen = [*range(labels), *(index for index in others if columns[index].kind == "bar")]
        for number, index in enumerate(index for index in others if columns[index].kind != "bar"):
            needed = sum(widths[i] + _GAP for i in chosen) + widths[index]
            if index + 1 < len(columns) and columns[index + 1].kind == "beside":
                needed += _GAP + widths[index + 1]
            if number and columns[index].kind != "beside" and needed > self.style.width:
                yield sorted(chosen)
                chosen = list(range(labels))
            chosen.append(index)
        yield sorted(chosen)

    def _text(self, cell: Cell) -> Text:
        if isinstance(cell, list):
            return Text.assemble(*map(self._text, cell))
        words, role = Styled(cell) if isinstance(cell, str) else cell
        text = Text(printable(words), _STYLES[role])
        if role == "title":
            text.truncate(max(self.style.width // 2, 30), overflow="ellipsis")
        return text
