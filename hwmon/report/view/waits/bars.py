"""A bar for each thread or rank, which splits its time by cause."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from hwmon.analysis.waits.wording import CAUSES
from hwmon.report.style import Style
from hwmon.report.view.page import Cell, Styled
from hwmon.report.view.waits.causes import LETTERS, closing_barrier_ns
from hwmon.report.view.work import split_time
from hwmon.result import Thread, Total, WallSplit

_WIDTH, _NARROW_WIDTH, _WIDE_SCREEN = 26, 20, 100
_WITHOUT_CAUSES = {"cpu": "work", "condition": "waiting", "other": "off CPU"}


class Bars(NamedTuple):
    """`causes` are those that some cell draws. `header` is their key, where that fits."""

    header: str
    cells: list[Cell]
    causes: list[str]


def stacked_bars(rows: Sequence[Thread | Total | None], style: Style) -> Bars:
    """All on one scale. A row that is None gets no bar."""
    width = _WIDTH if style.width >= _WIDE_SCREEN else _NARROW_WIDTH
    splits = [row and _drawn_split(row) for row in rows]
    longest = max((sum(split) for split in splits if split), default=0)
    lengths = [_lengths(split, longest, width) if split and longest else {} for split in splits]
    causes = [cause for cause in WallSplit._fields if any(cause in each for each in lengths)]
    labels = CAUSES if any(row and row.wall_split for row in rows) else _WITHOUT_CAUSES
    key = " ".join(f"{LETTERS[cause].text} {labels[cause]}" for cause in causes)
    cells: list[Cell] = [
        [Styled(LETTERS[cause].text * length, LETTERS[cause].role) for cause, length in each.items()]
        for each in lengths
    ]
    return Bars(key if len(key) <= width or labels is _WITHOUT_CAUSES else "time by cause", cells, causes)


def _drawn_split(row: Thread | Total) -> WallSplit | None:
    """An OpenMP worker's closing barrier lies outside its wall time, and makes its bar longer than that."""
    if row.calls == 0:
        return None
    if split := row.wall_split:
        return split._replace(condition=split.condition + closing_barrier_ns(row))
    if times := split_time(row):
        work_ns, wait_ns, off_cpu_ns = times
        return WallSplit(cpu=work_ns, condition=wait_ns, other=off_cpu_ns)
    return None


def _lengths(split: WallSplit, longest: int, width: int) -> Mapping[str, int]:
    edges = [round(width * edge / longest) for edge in accumulate((max(ns, 0) for ns in split), initial=0)]
    spans = zip(split._fields, pairwise(min(edge, width) for edge in edges), strict=True)
    return {cause: end - start for cause, (start, end) in spans if end > start}
