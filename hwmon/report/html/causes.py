"""Wall time by its cause: the names that every chart uses, and a row's split as figures and as a bar."""

from collections.abc import Iterable

from hwmon.analysis.waits.wording import CAUSES
from hwmon.report.html.tables import BLANK, BarPiece, Datum, mark_of, marked
from hwmon.report.style import Style
from hwmon.result import Node, SlowCall, Status, Thread, Total, WallSplit, worst

CAUSE_NAMES = {**CAUSES, "spin": "spinning"}
"""The keys are the fields of `WallSplit` and the style sheet's colours. Only CPU time has `spin`."""
_NOTABLE_SHARE = 0.01

SplitRow = Thread | Total | Node | SlowCall


def notable_causes(rows: Iterable[SplitRow]) -> list[str]:
    """Those that are more than a trace in any of the rows, in the order of `WallSplit`."""
    found = {
        cause
        for row in rows
        if row.wall_split
        for cause, time in zip(WallSplit._fields, row.wall_split, strict=True)
        if time > _NOTABLE_SHARE * row.wall_ns
    }
    return [cause for cause in WallSplit._fields if cause in found]


def cause_data(row: SplitRow, causes: Iterable[str], status: Status, style: Style) -> dict[str, Datum]:
    """Each cause's time by its name. `status` is that of the row's wall time."""
    return {CAUSE_NAMES[cause]: _part(row, cause, status, style) for cause in causes}


def _part(row: SplitRow, cause: str, status: Status, style: Style) -> Datum:
    if not row.wall_split:
        return BLANK
    if cause in row.estimated_parts:
        status = worst(status, Status.APPROXIMATE)
    return marked(getattr(row.wall_split, cause), status, style, "ns")


def pieces_of(row: SplitRow, status: Status, style: Style) -> list[BarPiece]:
    """Every cause that took any time, in the order of `WallSplit`."""
    times = {cause: time for cause, time in (row.wall_split or WallSplit())._asdict().items() if time > 0}
    whole = sum(times.values())
    return [BarPiece(cause, time / whole, _part(row, cause, status, style)) for cause, time in times.items()]


def share_of(piece: BarPiece) -> str:
    return f"{mark_of(piece.time)}{piece.length:.0%}" if piece.length > _NOTABLE_SHARE else "<1%"


def split_datum(row: SplitRow, status: Status, style: Style) -> Datum:
    """A bar, with its largest cause in words. It sorts by the share of the time that was not on a CPU."""
    if not (pieces := pieces_of(row, status, style)):
        return BLANK
    largest = max(pieces, key=lambda piece: piece.length)
    text = f"{CAUSE_NAMES[largest.cause]} {share_of(largest)}"
    elsewhere = sum(piece.length for piece in pieces if piece.cause != "cpu")
    visible = [piece for piece in pieces if piece.length > _NOTABLE_SHARE]
    return Datum(text, round(elsewhere, 4), pieces=visible)
