"""Which threads, CPUs and sockets get a line of the table, and under what label."""

from collections.abc import Sequence
from typing import NamedTuple

from hwmon.analysis.matching import AnyRow, never_ran, present
from hwmon.report.style import plural
from hwmon.report.view.page import Cell, Styled, size
from hwmon.result import NOT_COUNTED, Shared, Thread, Total, add_counts

MOST_ROWS = 64
MOST_IDLE_ROWS = 8
_BUSIEST_ROWS = 20


class Line(NamedTuple):
    """A thread, a CPU or socket, or a sum of several."""

    label: Cell
    data: AnyRow


def thread_lines(threads: Sequence[Thread], lead: str | None, most_rows: int) -> list[Line]:
    """Every thread while they are few. Past that, the busiest, and one line for the others."""
    idle = [thread for thread in threads if never_ran(thread)]
    if len(idle) <= MOST_IDLE_ROWS and len(threads) <= most_rows:
        idle = []
    shown = [thread for thread in threads if not (idle and never_ran(thread))]
    others: list[Thread] = []
    if len(shown) > most_rows:
        shown.sort(key=lambda thread: -size(thread, lead))
        keep = min(_BUSIEST_ROWS, most_rows)
        shown, others = shown[:keep], shown[keep:]
    several_processes = len({thread.pid for thread in threads}) > 1
    labels = _align([_identity(thread, several_processes) for thread in shown])
    lines = [Line(f"{label} {thread.comm}", thread) for label, thread in zip(labels, shown, strict=True)]
    for group, noun in ((others, "other thread"), (idle, "idle thread")):
        if group:
            lines.append(Line(Styled(plural(len(group), noun), "summary"), _sum(group)))
    return lines


def _identity(thread: Thread, with_pid: bool) -> str:
    rank = "" if thread.rank is None else f"rank {thread.rank}: "
    return rank + (f"{thread.pid}/{thread.tid}" if with_pid and thread.pid != thread.tid else str(thread.tid))


def _align(labels: Sequence[str]) -> list[str]:
    width = max(map(len, labels), default=0)
    return [label.ljust(width) for label in labels]


def _sum(threads: Sequence[Thread]) -> Total:
    calls = present(thread.calls for thread in threads)
    return Total(
        calls=sum(calls) if calls else None,
        wall_ns=sum(thread.wall_ns for thread in threads),
        counts={
            name: add_counts(thread.counts.get(name, NOT_COUNTED) for thread in threads)
            for name in threads[0].counts
        },
    )


def shared_lines(shared: Sequence[Shared]) -> list[Line]:
    several_hosts = len({row.host for row in shared}) > 1
    return [Line(f"{row.host} " * several_hosts + f"{row.scope} {row.id}", row) for row in shared]
