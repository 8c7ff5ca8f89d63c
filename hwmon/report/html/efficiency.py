"""The POP efficiencies of an OpenMP or MPI region, and the thread that the others waited for."""

from collections.abc import Sequence
from typing import NamedTuple

from hwmon.analysis.balance import (
    COMMUNICATION_EFFICIENCY,
    LOAD_BALANCE,
    PARALLEL_EFFICIENCY,
    WORK,
    over_threads,
    waited_for,
)
from hwmon.report.html.tables import Datum, marked, metric, share
from hwmon.report.style import Style
from hwmon.result import Busiest, Region, time_status

_WORDING = {
    PARALLEL_EFFICIENCY: ("parallel efficiency", "the product of the other two"),
    LOAD_BALANCE: ("load balance", "the mean work, against the most"),
    COMMUNICATION_EFFICIENCY: ("communication efficiency", "how little the busiest thread waits"),
}


class EfficiencyView(NamedTuple):
    """Each of `figures` has a name, a meaning and a share. `late` is empty where the load is even."""

    figures: Sequence[tuple[str, str, Datum]]
    late: str


def efficiency_view(region: Region, style: Style) -> EfficiencyView | None:
    metrics, status = region.total.metrics, time_status(region, region.total)
    figures = [
        (*wording, share(metric(metrics[name], status, style), 1, 1))
        for name, wording in _WORDING.items()
        if name in metrics
    ]
    if not figures:
        return None
    if not (late := waited_for(region)):
        return EfficiencyView(figures, "")
    most, mean = (
        marked(ns, status, style, "ns").text for ns in (late.work_ns, over_threads(region)[WORK].mean)
    )
    return EfficiencyView(figures, f"{_name(late)}, which worked for {most}. The mean is {mean}.")


def _name(late: Busiest) -> str:
    """A rank that was saved without its threads has only its number."""
    parts = [] if late.rank is None else [f"rank {late.rank}"]
    if late.tid:
        parts.append(f"thread {late.tid} ({late.comm})")
    return ", ".join(parts)
