"""A thread's time in a region, split into work, waiting, and off the CPU for another reason."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

from hwmon.analysis.matching import AnyRow
from hwmon.report.view.page import Cell, Styled
from hwmon.result import Shared, Thread

_PARTS = (("█", "bar", "work"), ("▒", "doubtful", "waiting"), ("·", "faint", "off CPU"))
LEGEND = " ".join(f"{letter} {meaning}" for letter, _, meaning in _PARTS)


def split_time(row: AnyRow) -> tuple[int, int, int] | None:
    """A worker's closing barrier lies outside its wall time, so the last part is the least that it can be."""
    if isinstance(row, Shared) or row.work_ns is None or row.calls == 0:
        return None
    waiting = row.wait_ns or 0
    return row.work_ns, waiting, max(0, row.wall_ns - row.work_ns - waiting)


def stacked_bars(rows: Sequence[AnyRow]) -> list[Cell]:
    """One for each thread, all on one scale. A sum of threads gets none, which would dwarf the others."""
    splits = [split_time(row) if isinstance(row, Thread) else None for row in rows]
    longest = max((sum(split) for split in splits if split), default=0)
    return [_bar(split, longest) if split and longest else "" for split in splits]


def _bar(split: Sequence[int], longest: int) -> Cell:
    edges = [round(len(LEGEND) * edge / longest) for edge in accumulate(split, initial=0)]
    return [
        Styled(letter * (end - start), role)
        for (letter, role, _), (start, end) in zip(_PARTS, pairwise(edges), strict=True)
    ]
