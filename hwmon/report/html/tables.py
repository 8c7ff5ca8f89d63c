"""Tables whose figures carry their value, so that the page can sort them and draw them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from hwmon.report.style import Style, printable
from hwmon.report.view.page import HELD, MARKS, Cell, count_cell, event_header, parts_of, why_blank
from hwmon.result import Busiest, Count, Event, SlowCall, Status, Thread


class Datum(NamedTuple):
    """`text` has the figure's mark. `role` is as in `Styled`, and `bar` is a length from 0 to 1.

    `pieces` are those of a bar that is split by cause. A name has a `link`.
    """

    text: str = ""
    value: float | None = None
    role: str = ""
    bar: float | None = None
    pieces: Sequence["BarPiece"] = ()
    link: str = ""


class BarPiece(NamedTuple):
    """One cause in a bar. `length` is from 0 to 1."""

    cause: str
    length: float
    time: Datum


class Table(NamedTuple):
    """`labels` are the headers of the columns that hold text."""

    headers: Sequence[str]
    rows: Sequence[Sequence[Datum]]
    labels: Sequence[str] = ()


class Rows(NamedTuple):
    """A table that the script draws when its region is chosen, since a job can have 100,000 such rows.

    A cell is the start of a `Datum`. `bar` has the columns that make up each row's bar, with their causes.
    `places` has each row's rank and its position there, for the heat map.
    `details` has what stands below each row.
    """

    headers: Sequence[str] = ()
    cells: Sequence[Sequence[Sequence[object]]] = ()
    bar: Sequence[tuple[int, str]] = ()
    places: Sequence[tuple[int, int]] = ()
    details: Sequence[object] = ()


BLANK = Datum()
CLOSING_BARRIER = "closing barrier"
_WHY_BLANK = {
    "p99.9": "the row is a count: that percentile is kept only for wall time",
    "in": "the code belongs to no known file",
    "source": "the code has no line information, or its file could not be read",
    CLOSING_BARRIER: "no such wait is known outside that row's time",
    HELD: "hwmon took little or none of that row's time",
}
_NOT_MEASURED = "it was not measured for that row, or cannot be worked out"


def table_of(rows: Sequence[Mapping[str, Datum]], labels: Sequence[str]) -> Table:
    """Each row has its data by header. A column with nothing in it is left out."""
    every = dict.fromkeys(header for row in rows for header in row)
    headers = [header for header in every if any(row.get(header, BLANK).text for row in rows)]
    body = [[row.get(header, BLANK) for header in headers] for row in rows]
    return Table(headers, body, labels)


def rows_of(rows: Sequence[Mapping[str, Datum]], bar: Mapping[str, str]) -> Rows:
    """`bar` has the cause of each header that may be in the bar."""
    table = table_of(rows, ())
    cells = [[datum[: 3 if datum.role else 2] for datum in row] for row in table.rows]
    columns = [(column, bar[header]) for column, header in enumerate(table.headers) if header in bar]
    return Rows(table.headers, cells, columns)


def blank_notes(headers: Sequence[str], rows: Sequence[Sequence[Sequence[object]]]) -> list[str]:
    """Why cells are blank, in a sentence for each reason. Each cell begins with its text."""
    by_reason: dict[str, list[str]] = {}
    for column, header in enumerate(headers):
        if not all(row[column][0] for row in rows):
            by_reason.setdefault(_WHY_BLANK.get(header, _NOT_MEASURED), []).append(header)
    return [why_blank(names, reason) for reason, names in by_reason.items()]


def thread_name(thread: Thread | SlowCall | Busiest) -> Datum:
    rank = "" if thread.rank is None else f"rank {thread.rank}: "
    return Datum(f"{rank}{thread.tid} {printable(thread.comm)}")


def datum_of(cell: Cell, value: float | None = None) -> Datum:
    parts = parts_of(cell)
    text = "".join(part.text for part in parts)
    role = "doubtful" if text[:1] in MARKS.values() else parts[0].role
    return Datum(text, value, role)


def marked(value: float | None, status: Status | None, style: Style, unit: str | None = None) -> Datum:
    return BLANK if value is None else _with_mark(style.amount(value, unit), value, status)


def metric(value: float | None, status: Status | None, style: Style) -> Datum:
    if value is None or not math.isfinite(value):
        return BLANK
    return _with_mark(style.figure(value), value, status)


def _with_mark(text: str, value: float, status: Status | None) -> Datum:
    mark = MARKS.get(status or Status.COUNTED, "")
    return Datum(mark + text, value, "doubtful" if mark else "")


def mark_of(datum: Datum) -> str:
    return datum.text[0] if datum.text[:1] in MARKS.values() else ""


def count_data(
    counts: Mapping[str, Count], events: Iterable[Event], style: Style, with_self: bool = False
) -> dict[str, Datum]:
    data = {}
    for event in events:
        if count := counts.get(event.name):
            data[event_header(event)] = datum_of(count_cell(count, style, unit=event.unit), count.value)
            if with_self:
                data[f"self {event.name}"] = self_datum(count, event, style)
    return data


def self_datum(count: Count, event: Event, style: Style) -> Datum:
    return marked(count.self, count.self_status or count.status, style, event.unit)


def share(part: Datum, whole: float, largest: float) -> Datum:
    """A share of the whole, with its part's mark, and a bar that is full for the largest part."""
    if part.value is None or whole <= 0 or largest <= 0:
        return BLANK
    fraction = part.value / whole
    return Datum(f"{mark_of(part)}{fraction:.1%}", fraction, part.role, max(part.value, 0) / largest)
