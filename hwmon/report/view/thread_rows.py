"""Which threads, CPUs and sockets get a line of the table, and under what label."""

from collections.abc import Sequence
from typing import NamedTuple

from hwmon.analysis.balance import TIME_EVENTS
from hwmon.analysis.matching import AnyRow, never_ran, present
from hwmon.phrases import plural
from hwmon.report.view.page import Cell, Styled, size
from hwmon.report.view.waits.causes import waiting_matters
from hwmon.result import NOT_COUNTED, Shared, Thread, Total, add_counts, worst

_MOST_IDLE_ROWS = 1
_BUSIEST_ROWS = 32


class Line(NamedTuple):
    """A thread, a CPU or socket, or a sum of several."""

    label: Cell
    data: AnyRow


def thread_lines(threads: Sequence[Thread], lead: str | None, most_rows: int) -> list[Line]:
    """Every thread while they are few, under its process if there are several. Past that, the busiest."""
    processes: dict[int, list[Thread]] = {}
    for thread in threads:
        processes.setdefault(thread.pid, []).append(thread)
    is_one_machine = all(thread.rank is None for thread in threads)
    working = [[thread for thread in own if not never_ran(thread)] for own in processes.values()]
    if (
        is_one_machine
        and sum(map(bool, working)) > 1
        and any(len({t.tid for t in own}) > 1 for own in working)
    ):
        return _process_lines(list(processes.values()), lead, most_rows)
    return _flat_lines(threads, lead, most_rows)


def _process_lines(processes: Sequence[Sequence[Thread]], lead: str | None, most_rows: int) -> list[Line]:
    """A sum for each process with several threads. Where those do not all fit, only the sums are left."""
    threads = [thread for own in processes for thread in own]
    if len(threads) + len(processes) <= most_rows:
        lines = []
        for own in processes:
            indent = ""
            if len(own) > 1:
                indent = "  "
                lines.append(_process_line(own))
            lines += (Line(f"{indent}{_identity(thread, True)} {thread.comm}", thread) for thread in own)
        return lines
    shown = sorted(processes, key=lambda own: -size(_sum(own), lead))
    keep = len(shown) if len(shown) <= most_rows else min(_BUSIEST_ROWS, most_rows)
    lines = [_process_line(own) for own in shown[:keep]]
    if others := shown[keep:]:
        label = plural(len(others), "other process", "es")
        lines.append(Line(Styled(label, "summary"), _sum([thread for own in others for thread in own])))
    return lines


def _process_line(own: Sequence[Thread]) -> Line:
    leader = next((thread for thread in own if thread.tid == thread.pid), own[0])
    threads = plural(len({thread.tid for thread in own}), "thread")
    return Line(Styled(f"{leader.pid} {leader.comm}, {threads}", "strong"), _sum(own))


def _flat_lines(threads: Sequence[Thread], lead: str | None, most_rows: int) -> list[Line]:
    """Past `most_rows`, the busiest threads, and one line for the others."""
    idle = [thread for thread in threads if never_ran(thread)]
    if len(idle) <= _MOST_IDLE_ROWS:
        idle = []
    shown = [thread for thread in threads if not (idle and never_ran(thread))]
    others: list[Thread] = []
    if len(shown) > most_rows:
        shown = _busiest_first(shown, lead)
        keep = min(_BUSIEST_ROWS, most_rows)
        shown, others = shown[:keep], shown[keep:]
    several_processes = len({thread.pid for thread in threads}) > 1
    labels = _align([_identity(thread, several_processes) for thread in shown])
    lines = [Line(f"{label} {thread.comm}", thread) for label, thread in zip(labels, shown, strict=True)]
    for group, noun in ((others, "other thread"), (idle, "idle thread")):
        if group:
            lines.append(Line(Styled(plural(len(group), noun), "summary"), _sum(group)))
    return lines


def _busiest_first(threads: Sequence[Thread], lead: str | None) -> list[Thread]:
    if any(thread.wait_ns for thread in threads):  # Threads that spin while they wait all count alike.
        return sorted(threads, key=lambda thread: -(thread.work_ns or 0))
    if lead in TIME_EVENTS and waiting_matters(threads):
        return sorted(threads, key=lambda thread: -thread.wall_ns)
    return sorted(threads, key=lambda thread: -size(thread, lead))


def _identity(thread: Thread, with_pid: bool) -> str:
    rank = "" if thread.rank is None else f"rank {thread.rank}: "
    return rank + (f"{thread.pid}/{thread.tid}" if with_pid and thread.pid != thread.tid else str(thread.tid))


def _align(labels: Sequence[str]) -> list[str]:
    width = max(map(len, labels), default=0)
    return [label.ljust(width) for label in labels]


def _sum(threads: Sequence[Thread]) -> Total:
    threads = [thread for thread in threads if not never_ran(thread)] or threads
    calls = present(thread.calls for thread in threads)
    waits, work = present(t.wait_ns for t in threads), present(t.work_ns for t in threads)
    return Total(
        calls=sum(calls) if calls else None,
        wall_ns=sum(thread.wall_ns for thread in threads),
        wall_status=worst(*(thread.wall_status for thread in threads)),
        wait_ns=sum(waits) if waits else None,
        work_ns=sum(work) if work else None,
        counts={
            name: add_counts(thread.counts.get(name, NOT_COUNTED) for thread in threads)
            for name in threads[0].counts
        },
    )


def shared_lines(shared: Sequence[Shared]) -> list[Line]:
    several_hosts = len({row.host for row in shared}) > 1
    return [Line(f"{row.host} " * several_hosts + f"{row.scope} {row.id}", row) for row in shared]
