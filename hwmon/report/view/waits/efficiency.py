"""The POP efficiencies of an OpenMP or MPI region, and the thread or rank that the others waited for."""

from hwmon.analysis.balance import (
    COMMUNICATION_EFFICIENCY,
    LOAD_BALANCE,
    PARALLEL_EFFICIENCY,
    WORK,
    busiest,
    over_threads,
)
from hwmon.report.view.page import MARKS, Page, Styled, time_cell
from hwmon.result import Busiest, Region, time_status

_BALANCED = 0.95
_FACTORS = {LOAD_BALANCE: "load balance", COMMUNICATION_EFFICIENCY: "communication"}


def add_efficiencies(page: Page, region: Region) -> None:
    total = region.total
    mark = MARKS.get(time_status(region, total), "")
    shares = {name: f"{mark}{value:.0%}" for name, value in total.metrics.items()}
    factors = " × ".join(f"{label} {shares[name]}" for name, label in _FACTORS.items() if name in shares)  # noqa: RUF001
    if PARALLEL_EFFICIENCY in shares:
        factors = f"parallel efficiency {shares[PARALLEL_EFFICIENCY]} = {factors}"
    if factors:
        page.line(factors, indent=2)
    if total.metrics.get(LOAD_BALANCE, 1) < _BALANCED and (late := busiest(region)):
        work = time_cell(late.work_ns, region, total, page.style)
        mean = time_cell(over_threads(region)[WORK].mean, region, total, page.style)
        who = Styled(_name(late, region), "strong")
        page.line("the others waited for ", who, f": {work} of work, against a mean of {mean}", indent=2)


def _name(late: Busiest, region: Region) -> str:
    """A rank's number is enough, unless several of its threads worked."""
    thread = f"thread {late.tid} {late.comm}"
    if late.rank is None:
        return thread
    is_alone = sum(each.rank == late.rank and bool(each.calls) for each in region.threads) < 2
    return f"rank {late.rank}" if is_alone else f"rank {late.rank}, {thread}"
