"""From the threads' logs of single calls to the fields of a region's total."""

import heapq
import time
from collections.abc import Iterator, Sequence

from hwmon.counting.calls.times import TimedCall
from hwmon.counting.histogram import Histogram
from hwmon.counting.run_context import RunContext
from hwmon.counting.thread_table import ThreadRow, ThreadTable
from hwmon.phrases import duration
from hwmon.result import SLOWEST_KEPT, Region, SlowCall, Status, WallPerCall

_NOTABLE_HOLD = 0.25
_NOTABLE_HOLD_NS = 1_000_000
_INNER_KEPT = 16


def add_single_calls(run: RunContext, table: ThreadTable, region: Region, final: bool) -> Region:
    """Give a region, which must have its sites, its invocations. A final one also gets its call times."""
    if (name := region.name) is None or region.total.calls is None:
        return region
    rows = [row for row in table.rows if name in row.tallies]
    invocations = sum(row.tallies[name].invocations for row in rows)
    of_bodies = False
    if not invocations and region.total.calls and any(site.kind == "openmp" for site in region.sites):
        rows = _starting_threads(rows, name)
        of_bodies = True
        invocations = sum(row.tallies[name].calls + row.tallies[name].inside for row in rows)
        if final:
            run.log.note(
                "invocations-of-bodies",
                f"{name}: only its OpenMP bodies were seen, so each one that the first thread ran counts as "
                "one invocation. If the function was inlined, build with -g or mark it noinline.",
                name,
            )
    region = region._replace(total=region.total._replace(invocations=invocations))
    if not (rows and final):
        return region
    found = ((row, row.tallies.calls.times.get((name, of_bodies))) for row in rows)
    parts = [(row, times) for row, times in found if times]
    if any(times.is_incomplete for _, times in parts):
        message = f"{name} has no times of single calls: hwmon's memory in a thread ran out."
        run.log.note("no-call-times", f"{message} Name fewer functions.", name)
        return region
    if not (histogram := Histogram.merge(times.histogram for _, times in parts)):
        return region
    calls = [(call, row) for row, times in parts for call in times.slowest]
    slowest = sorted(calls, key=lambda pair: pair[0].wall_ns, reverse=True)[:SLOWEST_KEPT]
    status = Status.PARTIAL if region.throttled else region.calls_status or Status.COUNTED
    total = region.total._replace(
        wall_per_call=WallPerCall(*histogram.per_mille(0, 500, 990, 999, 1000)),
        wall_histogram=histogram.buckets(),
        slowest_calls=tuple(_slow_calls(run, table, slowest, status)),
    )
    if (longest := total.slowest_calls[0]).held_ns > longest.wall_ns * _NOTABLE_HOLD + _NOTABLE_HOLD_NS:
        run.log.note(
            "slow-call-held",
            f"{name}: hwmon held the thread for {duration(longest.held_ns)} of the slowest call's "
            f"{duration(longest.wall_ns)}, as it does for a signal or a new library. Go by the "
            "other slow calls.",
            name,
        )
    return region._replace(total=total)


def _starting_threads(rows: Sequence[ThreadRow], name: str) -> list[ThreadRow]:
    """The thread in each process that starts the teams.

    It runs the body too, and is older than the workers.
    """
    oldest: dict[int, ThreadRow] = {}
    for row in rows:
        if row.tallies[name].calls or row.tallies[name].inside:
            oldest.setdefault(row.pid, row)
    return list(oldest.values())


def _slow_calls(
    run: RunContext, table: ThreadTable, calls: Sequence[tuple[TimedCall, ThreadRow]], best: Status
) -> Iterator[SlowCall]:
    to_unix_ns = time.time_ns() - time.monotonic_ns()
    all_counts = iter(run.counters.counts_of_each([call.words for call, _ in calls if call.words]))
    for call, row in calls:
        counts = next(all_counts) if call.words else {}
        if best is not Status.COUNTED:
            counts = {event: count.at_best(best) for event, count in counts.items()}
        yield SlowCall(
            call.start - table.began,
            (call.start + to_unix_ns + 500) // 1000 / 1e6,
            call.wall_ns,
            row.pid,
            row.tid,
            row.comm,
            counts,
            row.tallies.calls.held_during(call),
            inside=tuple(heapq.nlargest(_INNER_KEPT, call.inside, key=lambda inner: inner.wall_ns)),
        )
