"""What the findings about OpenMP teams and MPI jobs share: their regions, and the words for their members."""

from collections.abc import Collection, Sequence

from hwmon.analysis import balance
from hwmon.analysis.findings.model import can_be_judged
from hwmon.analysis.matching import spread_of_one
from hwmon.result import Busiest, Region, Result, Spread, Status, Thread, time_status


class Teamwork:
    """The regions whose work is known. The threads of the `parallel` ones wait for each other."""

    def __init__(self, result: Result) -> None:
        self.result = result
        self.regions = [region for region in result.regions if region.total.work_ns and can_be_judged(region)]
        waiting = balance.threads_that_wait(result)
        self.parallel = [region for region in self.regions if balance.is_parallel(region, waiting)]

    def around(self, region: Region) -> list[Region]:
        """The parallel regions that it runs in, the briefest first."""
        paths = (node.path for node in self.result.tree if node.path[-1] == region.name)
        found = _others_named({name for path in paths for name in path}, self.parallel, region)
        return sorted(found, key=lambda each: each.total.wall_ns)

    def inside(self, region: Region) -> list[Region]:
        """The regions that run in it. Without a tree, any briefer one may."""
        if not self.result.tree:
            return [each for each in self.regions if each.total.wall_ns < region.total.wall_ns]
        names = {node.path[-1] for node in self.result.tree if region.name in node.path}
        return _others_named(names, self.regions, region)


def _others_named(names: Collection[str], regions: Sequence[Region], but: Region) -> list[Region]:
    return [region for region in regions if region.name in names and region is not but]


def work_of(region: Region) -> Spread:
    """The spread of the work over the threads that take part. A total without it counts as one thread."""
    return balance.over_threads(region).get(balance.WORK) or spread_of_one(region.total.work_ns or 0)


def has_several_ranks(region: Region) -> bool:
    return len({worker.rank for worker in balance.workers(region)}) > 1 or len(region.ranks) > 1


def name_of(member: Busiest | Thread, region: Region) -> str:
    """As "rank 1", "thread 4711 (solver)" or, where a rank has several, "thread 4711 of rank 1"."""
    if member.rank is None:
        return f"thread {member.tid} ({member.comm})"
    is_alone = sum(thread.rank == member.rank for thread in balance.taking_part(region.threads)) <= 1
    return f"rank {member.rank}" if is_alone else f"thread {member.tid} of rank {member.rank}"


def percent(share: float, region: Region) -> str:
    is_estimate = time_status(region, region.total) is not Status.COUNTED
    return f"{'~' * is_estimate}{share:.0%}"


def efficiency_sentence(region: Region, subject: Region) -> str:
    """State the region's efficiencies, if all are known. `subject` is the finding's first region."""
    found = balance.efficiencies(region)
    if balance.PARALLEL_EFFICIENCY not in found:
        return ""
    load, communication, parallel = (percent(found[name], region) for name in balance.EFFICIENCIES)
    start = "Its" if region is subject else f"In {region.name},"
    return f"{start} parallel efficiency is {parallel} (load balance {load}, communication {communication})."
