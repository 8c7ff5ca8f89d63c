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


def result(*regions, rank=None, host="node1", **fields):
    shared = {name for each in regions for row in each.shared for name in row.counts}
    names = dict.fromkeys(name for each in regions for name in each.total.counts)
    events = tuple(Event(name, None, "socket" if name in shared else "thread") for name in names)
    machine = MACHINE._replace(rank=rank, host=host)
    whole = Result(("./prog", "512"), Exit(0, None), 81_234_567, events, regions, (), machine, 100)
    return whole._replace(**fields)


def render_json(result, interval=None, baseline=None):
    return json_format.render(result, Style(), baseline, interval)
