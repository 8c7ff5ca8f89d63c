"""A thread's time in a region, split into work, waiting, and off the CPU for another reason."""

from hwmon.analysis.matching import AnyRow
from hwmon.result import Shared


def split_time(row: AnyRow) -> tuple[int, int, int] | None:
    """A worker's closing barrier lies outside its wall time, so the last part is the least that it can be."""
    if isinstance(row, Shared) or row.work_ns is None or row.calls == 0:
        return None
    waiting = row.wait_ns or 0
    return row.work_ns, waiting, max(0, row.wall_ns - row.work_ns - waiting)
