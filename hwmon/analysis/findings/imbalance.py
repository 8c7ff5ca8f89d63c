"""The findings that threads or ranks wait for each other. That they wait for a busier one is drawn here."""

from collections.abc import Iterator
from typing import NamedTuple

from hwmon.analysis.balance import WORK_IMBALANCE, busiest, id_of, saving_ns, workers
from hwmon.analysis.findings.communication import communication
from hwmon.analysis.findings.model import NOTABLE_SAVING, Finding, Weight, program_ns
from hwmon.analysis.findings.teams import Teamwork, efficiency_sentence, has_several_ranks, name_of, work_of
from hwmon.phrases import duration
from hwmon.result import Busiest, Region, Result

_NOTABLE_IMBALANCE = 1.15
_LEAST_SAVING_NS = 1_000_000
_MOST = 0.5
_MINOR_CALLER = 0.1


class _Excess(NamedTuple):
    """The late thread works `extra_ns` longer in the region than the `mean_ns` of its whole team."""

    region: Region
    extra_ns: float
    mean_ns: float


def imbalance(result: Result) -> Iterator[Finding]:
    """The findings of uneven work and of communication. The one that would save more time comes first."""
    teamwork = Teamwork(result)
    if teamwork.parallel:
        found = list(_uneven_work(teamwork))
        found += communication(teamwork, with_efficiencies=not found)
        yield from (finding for _, finding in sorted(found, key=lambda pair: -pair[0]))


def _uneven_work(teamwork: Teamwork) -> Iterator[tuple[float, Finding]]:
    # Against the work, since the elapsed time grows with hwmon's set-up and the machine's load.
    least = max(NOTABLE_SAVING * max(work_of(each).max for each in teamwork.regions), _LEAST_SAVING_NS)
    for region in sorted(teamwork.parallel, key=_saving_ns, reverse=True):
        if (saving := _saving_ns(region)) <= least:
            return
        if not _is_made_up_for(teamwork, region):
            yield saving, _finding(teamwork, region)
            return


def _saving_ns(region: Region) -> float:
    """What perfect balance would save, without hwmon's part. It is 0 unless the imbalance is notable."""
    if region.total.metrics.get(WORK_IMBALANCE, 1) < _NOTABLE_IMBALANCE:
        return 0
    return saving_ns(region) * _programs_share(region)


def _programs_share(region: Region) -> float:
    """The share of the region's work that is not hwmon's probes. hwmon's stops are not in the work."""
    probes = (region.overhead_ns or 0) - (region.total.held_ns or 0)
    return max(1 - probes / max(region.total.work_ns or 0, 1), 0)


def _mean_wait_ns(region: Region) -> float:
    return (region.total.wait_ns or 0) / max(work_of(region).n, 1)


def _is_made_up_for(teamwork: Teamwork, region: Region) -> bool:
    """Whether the other threads have other work meanwhile, so that nobody waits."""
    outermost = teamwork.around(region)[-1:]
    return any(max(saving_ns(each), _mean_wait_ns(each)) < _MOST * saving_ns(region) for each in outermost)


def _finding(teamwork: Teamwork, region: Region) -> Finding:
    late = busiest(region)
    cause = _innermost_cause(teamwork, region, late)
    saving = cause.extra_ns * _programs_share(cause.region)
    # The efficiencies that matter are those of a region that has the waiting as well as the work.
    around = (region, *teamwork.around(region))
    with_waits = next((each for each in around if _mean_wait_ns(each) >= _MOST * saving), region)
    if has_several_ranks(region):
        step = "Share the work more evenly between the ranks."
    else:
        step = "Share the work more evenly; for an OpenMP loop, try schedule(dynamic)."
    sentences = (
        f"{cause.region.name}{_caller(teamwork.result, cause, late)} is out of balance:",
        _who_is_late(region, cause, late),
        f"Perfect balance would save about {duration(saving)}",
        f"of {duration(max(program_ns(teamwork.result), saving))}.",
        efficiency_sentence(with_waits, cause.region),
        step,
    )
    message = " ".join(filter(None, sentences))
    return Finding("work-imbalance", message, Weight.PROGRAM, region=cause.region.name)


def _innermost_cause(teamwork: Teamwork, region: Region, late: Busiest | None) -> _Excess:
    """A caller inherits its callee's imbalance, but the place to mend it is the callee."""
    team_size = max(work_of(region).n, 1)

    def excess(inner: Region) -> _Excess:
        if inner is region or not late:
            return _Excess(inner, saving_ns(inner), work_of(inner).mean)
        mean_ns = (inner.total.work_ns or 0) / team_size  # Threads that never enter it count too.
        own_ns = sum(worker.work_ns for worker in workers(inner) if id_of(worker) == id_of(late))
        return _Excess(inner, own_ns - mean_ns, mean_ns)

    whole = excess(region)
    causes = (each for each in map(excess, teamwork.inside(region)) if each.extra_ns > _MOST * whole.extra_ns)
    return min((*causes, whole), key=lambda each: each.mean_ns)


def _caller(result: Result, cause: _Excess, late: Busiest | None) -> str:
    """The words that name the caller with most of the extra work, if the function has several callers."""
    least_ns = _MINOR_CALLER * (cause.region.total.work_ns or 0)
    nodes = [n for n in result.tree if n.path[-1] == cause.region.name and (n.work_ns or 0) > least_ns]
    if not late or len({node.path[-2:] for node in nodes}) < 2:
        return ""
    share_of_one = cause.mean_ns / (cause.region.total.work_ns or 1)
    for node in nodes:
        own_ns = node.busiest.work_ns if node.busiest and id_of(node.busiest) == id_of(late) else 0
        if len(node.path) > 1 and own_ns - share_of_one * (node.work_ns or 0) > _MOST * cause.extra_ns:
            return f", called from {node.path[-2]},"
    return ""


def _who_is_late(region: Region, cause: _Excess, late: Busiest | None) -> str:
    if late and work_of(cause.region).n == 1:
        return f"the others wait for {name_of(late, region)}, which alone runs it."
    works = f"works {1 + cause.extra_ns / max(cause.mean_ns, 1):.2f} times the mean"
    if late:
        return f"the others wait for {name_of(late, region)}, which {works}."
    who = "thread of any rank" if has_several_ranks(region) else "thread"
    varies = ", which is not the same in each run," if workers(region) else ""
    return f"the busiest {who}{varies} {works}."
