"""Results with known figures, for tests that draw or combine them."""

from hwmon.report import json_format
from hwmon.report.style import Style
from hwmon.result import (
    NOT_COUNTED,
    Count,
    Event,
    Exit,
    Machine,
    Region,
    Result,
    Shared,
    Site,
    Thread,
    Total,
    add_counts,
)

MACHINE = Machine("node1", "Example CPU", "6.1.0", None, "0.1.0")
FAULTS = "page-faults"
MS = 1_000_000


def thread(tid, value, calls=1, comm="worker", **fields):
    """`value` is a number of page faults, a Count, a mapping of counts, or None if it never ran."""
    if value is None:
        value, calls = NOT_COUNTED, 0
    if not isinstance(value, dict):
        value = {FAULTS: value}
    counts = {name: count if isinstance(count, Count) else Count(count) for name, count in value.items()}
    return Thread(100, tid, 99, comm, calls, 1000 * (calls or 0), counts, **fields)


def socket(number, value):
    return Shared("socket", number, 8 * number, {"l3-misses": Count(value)})


def region(rows, name="work", shared=(), **fields):
    """`rows` holds threads, or the values to make them from."""
    threads = tuple(row if isinstance(row, Thread) else thread(100 + n, row) for n, row in enumerate(rows))
    ran = [row for row in threads if row.calls != 0]
    names = dict.fromkeys(event for row in (*threads, *shared) for event in row.counts)
    counts = {
        event: add_counts(row.counts[event] for row in (*ran, *shared) if event in row.counts)
        for event in names
    }
    total = Total(
        sum(row.calls or 0 for row in threads) if name else None, sum(r.wall_ns for r in ran), counts
    )
    sites = (Site(name, "/usr/bin/prog", "function"),) if name else ()
    return Region(name, name and "ptrace", sites, threads, total, tuple(shared), **fields)


def parallel(work, name="work", off=0, **fields):
    """One call of an OpenMP loop. Each thread works for so many ms, and then waits for the slowest."""
    threads = [
        thread(
            100 + n, {"task-clock": int(ms * MS)}, work_ns=int(ms * MS), wait_ns=int((max(work) - ms) * MS)
        )._replace(wall_ns=int(((ms if n else max(work)) + off) * MS))
        for n, ms in enumerate(work)
    ]
    whole = region(threads, name, active_ns=int((max(work) + off) * MS), **fields)
    total = whole.total._replace(
        invocations=1,
        work_ns=sum(each.work_ns for each in threads),
        wait_ns=sum(each.wait_ns for each in threads),
        metrics={"work-imbalance": max(work) * len(work) / sum(work)},
    )
    return whole._replace(total=total)


def result(*regions, rank=None, host="node1", **fields):
    shared = {name for each in regions for row in each.shared for name in row.counts}
    names = dict.fromkeys(name for each in regions for name in each.total.counts)
    events = tuple(Event(name, None, "socket" if name in shared else "thread") for name in names)
    machine = MACHINE._replace(rank=rank, host=host)
    whole = Result(("./prog", "512"), Exit(0, None), 81_234_567, events, regions, (), machine, 100)
    return whole._replace(**fields)


def render_json(result, interval=None, baseline=None):
    return json_format.render(result, Style(), baseline, interval)
