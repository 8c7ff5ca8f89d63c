"""The table format: a page drawn as text. Names may be shortened to fit; numbers never are."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hwmon.analysis.baseline import Comparison
from hwmon.analysis.merging.intervals import Interval
from hwmon.report.style import Style, printable
from hwmon.report.terminal.text import Text
from hwmon.report.view.detail import ever_less, most_lines
from hwmon.report.view.page import Cell, Column, Grid, Page, Row, Styled
from hwmon.report.view.report import ReportPages, interval_page
from hwmon.result import Result

_GAP = 2
_SHORTEST_NAME, _READABLE_NAME = 18, 32
_RIGHT_ALIGNED = ("number", "metric", "beside")


def render(
    result: Result, style: Style, comparison: Comparison | None = None, interval: Interval | None = None
) -> str:
    if interval:
        return Screen(style).draw(interval_page(result, style, interval))
    pages = ReportPages(result, style, comparison)
    if style.verbose:
        return Screen(style).draw(pages.page())
    *richer, least = ever_less(result)
    lines = most_lines(result)
    for detail in richer:
        page = pages.page(detail)
        if page.least_lines() <= lines and (text := Screen(style).draw(page)).count("\n") <= lines:
            return text
    return Screen(style).draw(pages.page(least))


def render_live(result: Result, style: Style, interval: Interval, height: int) -> str:
    """An interval with as many of its busiest threads as fit in `height` lines."""
    rows = max(height, 1)
    while True:
        text = Screen(style).draw(interval_page(result, style, interval, rows))
        if text.count("\n") <= height or rows <= 1:
            return text
        rows = rows * 2 // 3


class _Place(NamedTuple):
    """A column as it is drawn. `at` says which cell of a row it shows."""

    at: int
    kind: str
    width: int


def _line(places: Sequence[_Place], row: Sequence[Text]) -> Text:
    parts: list[Styled] = []
    for at, kind, width in places:
        text = row[at].cut_in_middle(width) if kind == "name" else row[at].cut_at_end(width)
        if kind in _RIGHT_ALIGNED:
            text = text.rstrip()
            parts += [Styled(" " * (width - text.cells)), *text.parts, Styled(" " * _GAP)]
        else:
            parts += [*text.parts, Styled(" " * (width - text.cells + _GAP))]
    return Text(parts)


class Screen:
    def __init__(self, style: Style) -> None:
        self.style = style
        self._lines: list[Text] = []

    def draw(self, page: Page) -> str:
        for block in page.blocks:
            if isinstance(block, Grid):
                self._grid(*block)
            else:
                self._paragraph(*block)
        return "".join(line.rstrip().shown(self.style.colour) + "\n" for line in self._lines)

    def _paragraph(self, parts: Sequence[Cell], indent: int) -> None:
        """One paragraph, wrapped between words only, with later lines indented."""
        whole = Text(piece for part in parts for piece in self._text(part).parts)
        first, *later = whole.wrapped(self.style.width - indent)
        self._lines += [first, *(Text([Styled(" " * indent), *line.parts]) for line in later)]

    def _grid(self, columns: Sequence[Column], sections: Sequence[Sequence[Row]], labels: int) -> None:
        """Columns that do not fit continue in another grid below, which repeats the first `labels`."""
        headers = [self._text(Styled(column.header, "strong")) for column in columns]
        cells = [[[self._text(cell) for cell in row] for row in section] for section in sections]
        rows = [headers, *(row for section in cells for row in section)]
        widths = [max([row[index].cells for row in rows]) for index in range(len(columns))]
        kept = self._without_spares(columns, widths)
        columns, widths = [columns[index] for index in kept], [widths[index] for index in kept]
        self._shorten_names(columns, widths)
        for number, chosen in enumerate(self._fit(columns, widths, labels)):
            if number:
                self._paragraph((), 0)
            places = [_Place(kept[index], columns[index].kind, widths[index]) for index in chosen]
            self._table(places, labels, headers, cells)

    def _table(
        self,
        places: Sequence[_Place],
        labels: int,
        headers: Sequence[Text],
        sections: Sequence[Sequence[Sequence[Text]]],
    ) -> None:
        """A row that has nothing here but its labels is left out. A grid without headers is a plain list."""
        rule = Text([Styled("─" * (sum(place.width + _GAP for place in places) - _GAP), "faint")])
        if any(header.plain for header in headers):
            self._lines += [_line(places, headers), rule]
        is_first = True
        for section in sections:
            rows = [row for row in section if any(row[place.at].plain for place in places[labels:])]
            if rows and not is_first:
                self._lines.append(rule)
            self._lines += (_line(places, row) for row in rows)
            is_first = is_first and not rows

    def _without_spares(self, columns: Sequence[Column], widths: Sequence[int]) -> list[int]:
        """The columns to draw. Spare ones go if that leaves names readable, or saves a second grid."""
        kept = list(range(len(columns)))
        for index in sorted(kept, key=lambda index: (columns[index].spare, index), reverse=True):
            for_name = _SHORTEST_NAME if columns[index].outweighs_names else _READABLE_NAME
            needs = (min(widths[at], for_name) if columns[at].kind == "name" else widths[at] for at in kept)
            is_too_wide = sum(need + _GAP for need in needs) - _GAP > self.style.width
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
            return Text(part for each in cell for part in self._text(each).parts)
        words, role = Styled(cell) if isinstance(cell, str) else cell
        text = Text([Styled(printable(words), role)])
        return text.cut_at_end(max(self.style.width // 2, 30)) if role == "title" else text
