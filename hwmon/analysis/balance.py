"""How evenly a region's work and counts are shared among its threads."""

import math
from collections.abc import Mapping, Sequence

from hwmon.analysis.matching import all_keys, mean, spread_of
from hwmon.result import NOT_COUNTED, Busiest, Region, Result, Spread, Thread, Total

WORK = "work"
_IDLE_SHARE = 0.05
CLOCKS = ("task-clock", "cpu-clock")
TIME_EVENTS = ("cycles", *CLOCKS)
WORK_IMBALANCE = f"{WORK}-imbalance"
LOAD_BALANCE = "load-balance"
COMMUNICATION_EFFICIENCY = "communication-efficiency"
PARALLEL_EFFICIENCY = "parallel-efficiency"
EFFICIENCIES = (LOAD_BALANCE, COMMUNICATION_EFFICIENCY, PARALLEL_EFFICIENCY)


def taking_part(threads: Sequence[Thread]) -> list[Thread]:
    """Those that entered. Where threads count without entering, all but idle helpers such as MPI's."""
    times = list(map(cpu_time, threads))
    least = _IDLE_SHARE * max((time or 0 for time in times), default=0)
    return [
        thread
        for thread, time in zip(threads, times, strict=True)
        if thread.calls or thread.wait_ns or (thread.wall_ns and (time is None or time > least))
    ]


def cpu_time(thread: Thread | Total) -> float | None:
    if thread.work_ns is not None:
        return thread.work_ns
    return next((thread.counts[name].value for name in CLOCKS if name in thread.counts), None)


def over_threads(region: Region) -> Mapping[str, Spread]:
    """Each event over the threads that have a count, and the work over those that take part."""
    if region.total.per_thread or not region.threads:
        return region.total.per_thread
    columns: dict[str, list[float | None]] = {
        name: [thread.counts.get(name, NOT_COUNTED).value for thread in region.threads]
        for name in region.total.counts
    }
    columns[WORK] = [thread.work_ns for thread in taking_part(region.threads)]
    known = {name: [value for value in column if value is not None] for name, column in columns.items()}
    return {name: _spread(values) for name, values in known.items() if values}


def _spread(values: Sequence[float]) -> Spread:
    return spread_of(values) or Spread(1, values[0], 0, values[0], values[0])


def imbalances(region: Region) -> dict[str, float]:
    """The largest over the mean, by the name of its metric."""
    is_alone = len(region.threads) == 1 and not region.total.per_thread
    spreads = () if is_alone else over_threads(region).items()
    found = {f"{name}-imbalance": s.max / s.mean for name, s in spreads if s.n > 1 and s.mean}
    # If the busiest thread is another in each run, the threads' means look more even than any run was.
    if over_runs := region.total.spreads.get(f"{WORK}-imbalance"):
        found[f"{WORK}-imbalance"] = over_runs.mean
    return found


def imbalance_without_helpers(region: Region, event: str) -> float | None:
    """As the metric EVENT-imbalance, whose mean is over all threads."""
    over_all = region.total.metrics.get(f"{event}-imbalance")
    if over_all is None or not region.threads:
        return over_all
    counts = (thread.counts.get(event, NOT_COUNTED) for thread in taking_part(region.threads))
    values = [count.value for count in counts if count.value is not None]
    if len(values) < 2 or not (centre := mean(values)):
        return None
    return max(values) / centre


def busiest(region: Region) -> Busiest | None:
    """Of several threads that take part. A rank that was saved without its threads has only its number."""
    work = over_threads(region).get(WORK)
    if not work or work.n < 2:
        return None
    rows = [Busiest(t.pid, t.tid, t.comm, t.work_ns, t.rank) for t in region.threads if t.work_ns]
    rows += (
        Busiest(0, 0, "", round(rank.total.per_thread[WORK].max), rank.rank)
        for rank in region.ranks
        if WORK in rank.total.per_thread
    )
    return max(rows, key=lambda row: row.work_ns, default=None)


def saving_ns(region: Region) -> float:
    """What perfect balance would take off the busiest thread."""
    work, imbalance = over_threads(region).get(WORK), region.total.metrics.get(f"{WORK}-imbalance")
    return work.mean * (imbalance - 1) if work and imbalance else 0


def without_threads(result: Result) -> Result:
    """What imbalance needs of the threads' rows stays in the totals."""
    return result._replace(
        regions=tuple(
            region._replace(threads=(), total=region.total._replace(per_thread=over_threads(region)))
            for region in result.regions
        ),
        profile=result.profile and result.profile._replace(threads=()),
    )


def pool(parts: Sequence[Mapping[str, Spread]]) -> dict[str, Spread]:
    """Over all the threads of the parts together."""
    pooled = {}
    for name in all_keys(parts):
        spreads = [part[name] for part in parts if name in part and part[name].n > 0]
        if n := sum(each.n for each in spreads):
            centre = sum(each.mean * each.n for each in spreads) / n
            squares = sum(s.stddev**2 * (s.n - 1) + s.n * (s.mean - centre) ** 2 for s in spreads)
            least, most = min(each.min for each in spreads), max(each.max for each in spreads)
            pooled[name] = Spread(n, centre, math.sqrt(squares / max(n - 1, 1)), least, most)
    return pooled
