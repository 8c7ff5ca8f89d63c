"""The finding that threads or ranks wait for a busier one."""

from collections.abc import Iterator

from hwmon.analysis.balance import WORK_IMBALANCE, saving_ns
from hwmon.analysis.findings.model import (
    NEARLY_AS_MUCH,
    NOTABLE_SAVING,
    Finding,
    Weight,
    can_be_judged,
    program_ns,
)
from hwmon.phrases import duration
from hwmon.result import (
    Region,
    Result,
)

_NOTABLE_IMBALANCE = 1.15
_LEAST_SAVING_NS = 1_000_000


def _saving_ns(region: Region) -> float:
    """What perfect balance would take off the busiest thread."""
    imbalance = region.total.metrics.get(WORK_IMBALANCE, 1)
    if imbalance < _NOTABLE_IMBALANCE or not can_be_judged(region):
        return 0
    probes = (region.overhead_ns or 0) - (
        region.total.held_ns or 0
    )  # They are in the work, as stops are not.
    return saving_ns(region) * max(1 - probes / max(region.total.work_ns or 0, 1), 0)


def imbalance(result: Result) -> Iterator[Finding]:
    """Only among threads that wait for each other. Those of a server may well differ."""
    savings = [
        (_saving_ns(region), region) for region in result.regions if region.total.wait_ns or region.ranks
    ]
    # Against the work, since the elapsed time grows with hwmon's set-up and the machine's load.
    most_work = max((t.work_ns or 0 for region in result.regions for t in region.threads), default=0)
    least = max(NOTABLE_SAVING * most_work, _LEAST_SAVING_NS)
    notable = [(saving, region) for saving, region in savings if saving > least]
    if not notable:
        return
    # A caller inherits its callee's imbalance, but the place to mend it is the callee.
    largest = max(saving for saving, _ in notable)
    causes = [(saving, region) for saving, region in notable if saving >= NEARLY_AS_MUCH * largest]
    saving, region = min(causes, key=lambda cause: cause[1].total.wall_ns)
    who, step = "thread", "Share the work more evenly; for an OpenMP loop, try schedule(dynamic)."
    if len(region.ranks) > 1 or len({thread.rank for thread in region.threads if thread.work_ns}) > 1:
        who, step = "thread of any rank", "Share the work more evenly between the ranks."
    yield Finding(
        "work-imbalance",
        f"{region.name} is out of balance: the busiest {who} works "
        f"{region.total.metrics[WORK_IMBALANCE]:.2f} times the mean. Perfect balance would save about "
        f"{duration(saving)} of {duration(max(program_ns(result), saving))}. {step}",
        Weight.PROGRAM,
        region=region.name,
    )
