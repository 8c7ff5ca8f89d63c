"""How evenly a region's work and counts are shared among its threads."""

import math
from collections.abc import Collection, Mapping, Sequence

from hwmon.analysis.matching import all_keys, mean, spread_of, spread_of_one
from hwmon.result import NOT_COUNTED, Busiest, Node, Region, Result, Spread, Thread, Total

WORK = "work"
USEFUL = "useful"
"""Useful time is work, with the time between the waits for which a thread was kept from its CPU."""
USEFUL_AND_WAIT = "useful+wait"
_EXPLAINED_WAIT = 0.2
UNEVEN = 1.05
"""With less imbalance than this, chance decides which thread works longest."""
_IDLE_SHARE = 0.05
CLOCKS = ("task-clock", "cpu-clock")
TIME_EVENTS = ("cycles", *CLOCKS)
WORK_IMBALANCE = f"{WORK}-imbalance"
LOAD_BALANCE = "load-balance"
COMMUNICATION_EFFICIENCY = "communication-efficiency"
PARALLEL_EFFICIENCY = "parallel-efficiency"
EFFICIENCIES = (LOAD_BALANCE, COMMUNICATION_EFFICIENCY, PARALLEL_EFFICIENCY)

ThreadId = tuple[int | None, int, int]


def taking_part(threads: Sequence[Thread]) -> list[Thread]:
    """The threads that entered. Where threads count without entering, all but idle helpers such as MPI's."""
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
    """Each event over the threads that have a count, and the work and waiting over those that take part."""
    if region.total.per_thread or not region.threads:
        return region.total.per_thread
    columns: dict[str, list[float | None]] = {
        name: [thread.counts.get(name, NOT_COUNTED).value for thread in region.threads]
        for name in region.total.counts
    }
    team = [thread for thread in taking_part(region.threads) if thread.work_ns is not None]
    columns[WORK] = [thread.work_ns for thread in team]
    columns[USEFUL] = [_useful_ns(thread) for thread in team]
    columns[USEFUL_AND_WAIT] = [_useful_ns(thread) + (thread.wait_ns or 0) for thread in team]
    known = {name: [value for value in column if value is not None] for name, column in columns.items()}
    return {name: spread_of(values) or spread_of_one(values[0]) for name, values in known.items() if values}


def _useful_ns(thread: Thread) -> int:
    """Its work, plus its time without a CPU. The others wait meanwhile, and that is not communication."""
    work_ns = thread.work_ns or 0
    split = thread.wall_split
    unexplained_ns = max(thread.wall_ns - work_ns - (thread.wait_ns or 0), 0)
    return work_ns + min(unexplained_ns, split.runnable + split.hwmon if split else 0)


def imbalances(region: Region) -> dict[str, float]:
    """The largest over the mean, by the name of its metric."""
    is_alone = len(region.threads) == 1 and not region.total.per_thread
    found = {} if is_alone else _largest_over_mean(over_threads(region))
    # If the busiest thread is another in each run, the threads' means look more even than any run was.
    if over_runs := region.total.spreads.get(WORK_IMBALANCE):
        found[WORK_IMBALANCE] = over_runs.mean
    return found


def node_imbalances(node: Node) -> dict[str, float]:
    return _largest_over_mean(node.per_thread)


def _largest_over_mean(spreads: Mapping[str, Spread]) -> dict[str, float]:
    return {
        f"{name}-imbalance": spread.max / spread.mean
        for name, spread in spreads.items()
        if spread.n > 1 and spread.mean and name not in (USEFUL, USEFUL_AND_WAIT)
    }


def threads_that_wait(result: Result) -> set[ThreadId]:
    """The threads that any region shows to be of an OpenMP team or an MPI job."""
    regions = (region for region in result.regions if region.total.wait_ns)
    return {id_of(thread) for region in regions for thread in region.threads if thread.wait_ns}


def id_of(thread: Thread | Busiest) -> ThreadId:
    return thread.rank, thread.pid, thread.tid


def is_parallel(region: Region, waiting: Collection[ThreadId]) -> bool:
    """Whether its threads are those of OpenMP or MPI, and so wait for each other. A server's may well differ.

    `waiting` are the result's `threads_that_wait`.
    """
    total = region.total
    # A result that was saved without its threads has only the metric to tell it by.
    if total.wait_ns or len(region.ranks) > 1 or LOAD_BALANCE in total.metrics:
        return True
    team = [thread for thread in region.threads if thread.work_ns]
    return len(team) > 1 and (
        len({thread.rank for thread in team}) > 1
        or any(id_of(thread) in waiting for thread in team)
        or any(site.kind == "openmp" for site in region.sites)
    )


def efficiencies(region: Region) -> dict[str, float]:
    """The POP model's efficiencies of a parallel region, by name. One thread or rank alone has none."""
    spreads = over_threads(region)
    work, useful, whole = map(spreads.get, (WORK, USEFUL, USEFUL_AND_WAIT))
    if not work or work.n < 2 or work.max <= 0:
        return {}
    found = {LOAD_BALANCE: work.mean / work.max}
    if useful and whole and whole.n == work.n:  # Totals that an older release saved lack these.
        found[COMMUNICATION_EFFICIENCY] = useful.max / max(whole.max, useful.max, 1)
    # As with the imbalance, each run's figure is truer than that of the threads' means.
    found |= {name: region.total.spreads[name].mean for name in found if name in region.total.spreads}
    if COMMUNICATION_EFFICIENCY in found:
        found[PARALLEL_EFFICIENCY] = found[LOAD_BALANCE] * found[COMMUNICATION_EFFICIENCY]
    return found


def imbalance_without_helpers(region: Region, event: str) -> float | None:
    """The metric EVENT-imbalance, but over only the threads that take part."""
    over_all = region.total.metrics.get(f"{event}-imbalance")
    if over_all is None or not region.threads:
        return over_all
    counts = (thread.counts.get(event, NOT_COUNTED) for thread in taking_part(region.threads))
    values = [count.value for count in counts if count.value is not None]
    if len(values) < 2 or not (centre := mean(values)):
        return None
    return max(values) / centre


def workers(region: Region) -> list[Busiest]:
    """The work of each thread. Of a rank that was saved without its threads, that of its busiest, unnamed."""
    rows = [Busiest(t.pid, t.tid, t.comm, t.work_ns, t.rank) for t in region.threads if t.work_ns]
    rows += (
        Busiest(0, 0, "", round(rank.total.per_thread[WORK].max), rank.rank)
        for rank in region.ranks
        if WORK in rank.total.per_thread
    )
    return rows


def busiest(region: Region) -> Busiest | None:
    """The thread that worked longest, if several take part. None if the runs of a mean had different ones."""
    work = over_threads(region).get(WORK)
    found = max(workers(region), key=lambda row: row.work_ns, default=None)
    if not (found and work) or work.n < 2:
        return None
    over_runs = region.total.spreads.get(WORK_IMBALANCE)
    usual_extra = work.mean * (over_runs.mean - 1) if over_runs else 0
    return found if found.work_ns - work.mean >= usual_extra / 2 else None


def waited_for(region: Region) -> Busiest | None:
    """The busiest thread, if its extra work explains a fair part of the region's waiting."""
    if region.total.metrics.get(WORK_IMBALANCE, 1) <= UNEVEN or not (late := busiest(region)):
        return None
    work = over_threads(region)[WORK]
    return late if late.work_ns - work.mean > _EXPLAINED_WAIT * (region.total.wait_ns or 0) / work.n else None


def saving_ns(region: Region) -> float:
    """What perfect balance would take off the busiest thread."""
    work = over_threads(region).get(WORK)
    imbalance = region.total.metrics.get(WORK_IMBALANCE)
    return work.mean * (imbalance - 1) if work and imbalance else 0


def without_threads(result: Result) -> Result:
    """The result without its threads' rows. What imbalance needs of them stays in the totals."""
    return result._replace(
        regions=tuple(map(_only_totals, result.regions)),
        profile=result.profile and result.profile._replace(threads=()),
    )


def _only_totals(region: Region) -> Region:
    by_rank: dict[int | None, list[Thread]] = {}
    for thread in region.threads if region.ranks else ():
        by_rank.setdefault(thread.rank, []).append(thread)

    def summed_up(total: Total, threads: Sequence[Thread]) -> Total:
        return total._replace(per_thread=over_threads(region._replace(threads=tuple(threads), total=total)))

    return region._replace(
        threads=(),
        total=summed_up(region.total, region.threads),
        ranks=tuple(
            rank._replace(total=summed_up(rank.total, by_rank.get(rank.rank, ()))) for rank in region.ranks
        ),
    )


def pool(parts: Sequence[Mapping[str, Spread]]) -> dict[str, Spread]:
    """Each figure's spread over all the threads of the parts together."""
    pooled = {}
    for name in all_keys(parts):
        spreads = [part[name] for part in parts if name in part and part[name].n > 0]
        if n := sum(each.n for each in spreads):
            centre = sum(each.mean * each.n for each in spreads) / n
            squares = sum(s.stddev**2 * (s.n - 1) + s.n * (s.mean - centre) ** 2 for s in spreads)
            least = min(each.min for each in spreads)
            most = max(each.max for each in spreads)
            pooled[name] = Spread(n, centre, math.sqrt(squares / max(n - 1, 1)), least, most)
    return pooled
