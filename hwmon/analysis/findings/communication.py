"""The finding that threads or ranks wait in MPI or OpenMP for longer than uneven work explains.

Even the busiest thread waits that long. POP counts it against the communication efficiency.
"""

from collections.abc import Iterator

from hwmon.analysis import balance
from hwmon.analysis.findings.model import NEARLY_AS_MUCH, Finding, Weight
from hwmon.analysis.findings.teams import (
    Teamwork,
    efficiency_sentence,
    name_of,
    percent,
    work_of,
)
from hwmon.analysis.waits.wording import CAUSES
from hwmon.phrases import duration
from hwmon.result import Region, Result, Thread, Total

_NOTABLE_LOSS = 0.3
_NOTABLE_AMONG_REGIONS = 0.1
_LEAST_LOSS_NS = 10_000_000
_MOST = 0.5
_CAUSES_OUTSIDE_WAITS = ("io", "poll", "sleep", "runnable")
"""The last is the least telling, since a thread may lack a CPU inside its waits too."""


def communication(teamwork: Teamwork, with_efficiencies: bool) -> Iterator[tuple[float, Finding]]:
    """Yield the finding, if there is one, after the time that it could save.

    That is what even the thread that waits least would save, on a machine with CPUs to spare.
    """
    longest_ns = max(work_of(region).max + _loss_ns(region) for region in teamwork.parallel)
    least_ns = max(_NOTABLE_AMONG_REGIONS * longest_ns, _LEAST_LOSS_NS)
    losses = [
        (loss, region)
        for region in teamwork.parallel
        if (region.total.wait_ns or 0) > least_ns and (loss := _notable_loss_ns(teamwork, region)) > least_ns
    ]
    if not losses:
        return
    # A caller inherits its callee's waiting, so the callee speaks for both.
    most_ns = max(loss for loss, _ in losses)
    alike = (pair for pair in losses if pair[0] >= NEARLY_AS_MUCH * most_ns)
    loss_ns, region = min(alike, key=lambda pair: pair[1].total.wall_ns)
    library = _library(teamwork.result, region)
    sentences = (
        _share_of_waiting(teamwork, region, library),
        efficiency_sentence(region, region) if with_efficiencies and not _only_waits(region) else "",
        _cause_and_step(teamwork.result, region, loss_ns, library),
    )
    weight = Weight.ROUTINE if _is_crowded(region) else Weight.PROGRAM  # That has a finding of its own.
    finding = Finding("communication", " ".join(filter(None, sentences)), weight, region=region.name)
    waits = [
        (thread.wait_ns or 0) - _part_ns(thread, "runnable") for thread in balance.taking_part(region.threads)
    ]
    yield min([loss_ns, *waits]), finding


def _loss_ns(region: Region) -> float:
    """By how much the longest work and waiting of a thread exceeds the longest work."""
    work = work_of(region)
    if efficiency := balance.efficiencies(region).get(balance.COMMUNICATION_EFFICIENCY):
        return work.max / efficiency - work.max
    return max(work.mean + (region.total.wait_ns or 0) / max(work.n, 1) - work.max, 0)


def _notable_loss_ns(teamwork: Teamwork, region: Region) -> float:
    """A region may wait for uneven work that lies outside it, which only one around both can tell."""
    around = teamwork.around(region)
    if around and _only_waits(region):
        return 0
    # While hwmon holds one thread, the others wait for it.
    held_ns = max((thread.held_ns or 0 for thread in region.threads), default=0)
    loss_ns = min(map(_loss_ns, (region, *around))) - held_ns
    time_ns = _whole_ns(region.total) / max(work_of(region).n, 1) - held_ns
    return loss_ns if loss_ns > _NOTABLE_LOSS * time_ns else 0


def _whole_ns(total: Total) -> int:
    """The time that the waiting is a share of. A closing barrier lies outside a worker's wall time."""
    return max(total.wall_ns, (total.work_ns or 0) + (total.wait_ns or 0), 1)


def _only_waits(region: Region) -> bool:
    """Whether the region does little but wait, as MPI_Allreduce does if it is given to -f."""
    return (region.total.work_ns or 0) < _NOTABLE_AMONG_REGIONS * (region.total.wait_ns or 0)


def _is_crowded(region: Region) -> bool:
    return _part_ns(region.total, "runnable") > _NOTABLE_LOSS * region.total.wall_ns


def _library(result: Result, region: Region) -> str:
    """Whether it waits in MPI or in OpenMP. Their waits look alike, so this goes by who waits."""
    processes = [(worker.rank, worker.pid) for worker in balance.workers(region)]
    is_job = result.machine.rank is not None or any(rank is not None for rank, _ in processes)
    threads = work_of(region).n
    if is_job and threads == max(len(set(processes)), 1):
        return "MPI"
    return "OpenMP" if not is_job and threads > 1 and len(set(processes)) <= 1 else "OpenMP or MPI"


def _share_of_waiting(teamwork: Teamwork, region: Region, library: str) -> str:
    wait_ns = region.total.wait_ns or 0
    share = percent(wait_ns / _whole_ns(region.total), region)
    places = [each for each in teamwork.inside(region) if (each.total.wait_ns or 0) > _MOST * wait_ns]
    innermost = min(places, key=lambda each: each.total.wall_ns, default=None)
    where = f", mostly in {innermost.name}" if innermost else ""
    return f"{region.name} spends {share} of its time waiting in {library}{where}."


def _cause_and_step(result: Result, region: Region, loss_ns: float, library: str) -> str:
    if _is_crowded(region):
        return "Threads that lack CPUs wait for each other all the more. Measure it with CPUs to spare."
    team = balance.taking_part(region.threads)
    if result.machine.rank is not None and work_of(region).n == 1:
        return (
            f"This is only rank {result.machine.rank}. To see whom it waits for, save each rank's result "
            "with -o r%r.json, and give them all to --report."
        )
    if len(team) > 1:
        absent = max(team, key=_off_cpu_ns)
        if _off_cpu_ns(absent) > _MOST * loss_ns:
            return _absence(absent, f"The others wait for {name_of(absent, region)}, which is")
        last = min(team, key=lambda thread: thread.wait_ns or 0)
        if (last.wait_ns or 0) < _MOST * loss_ns:
            return (
                f"The others wait for {name_of(last, region)}, which comes last. "
                "To see why, add -f for the caller, and for what that calls before."
            )
    elif work_of(region).n > 1 and _off_cpu_ns(region.total) > _MOST * loss_ns:
        # It was saved without threads.
        return _absence(region.total, "They wait for threads that are")
    split = region.total.wall_split
    if library != "MPI" and split and split.lock > split.condition:
        return "Most of that is for critical sections or locks. Shorten them, or use reductions."
    if library == "OpenMP":
        return "Uneven work does not explain that. Give each parallel loop more work, or use fewer barriers."
    step = "Find the calls that wait with --profile; make fewer of them, or overlap them with work."
    if result.machine.rank is not None:
        return f"{step} Or it waits for another rank: --report on all the ranks' results tells."
    return f"Uneven work does not explain that. {step}" if work_of(region).n > 1 else step


def _off_cpu_ns(row: Thread | Total) -> int:
    """The row's time off the CPU that is outside its waits in OpenMP or MPI, and not hwmon's doing."""
    if row.work_ns is None:
        return 0
    return row.wall_ns - row.work_ns - (row.wait_ns or 0) - (row.held_ns or 0)


def _part_ns(row: Thread | Total, cause: str) -> int:
    return getattr(row.wall_split, cause) if row.wall_split else 0


def _absence(row: Thread | Total, start: str) -> str:
    off_ns = _off_cpu_ns(row)
    cause = next((each for each in _CAUSES_OUTSIDE_WAITS if _part_ns(row, each) > _MOST * off_ns), None)
    text = f"{start} off the CPU for {duration(off_ns)}{f' ({CAUSES[cause]})' if cause else ''}."
    if cause == "runnable":
        return f"{text} Run no more threads than there are free CPUs."
    return f"{text} Shorten that, or give the others work meanwhile."
