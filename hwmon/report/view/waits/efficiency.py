"""The POP efficiencies of an OpenMP or MPI region, and the thread or rank that the others waited for."""

from collections.abc import Sequence

from hwmon.analysis.balance import (
    COMMUNICATION_EFFICIENCY,
    EFFICIENCIES,
    LOAD_BALANCE,
    PARALLEL_EFFICIENCY,
    WORK,
    over_threads,
    waited_for,
)
from hwmon.report.view.page import MARKS, Page, Styled, time_cell
from hwmon.result import Busiest, Region, Result, time_status

_TIMES = " × "  # noqa: RUF001
_FACTORS = {LOAD_BALANCE: "load balance", COMMUNICATION_EFFICIENCY: "communication"}


def efficiencies(region: Region) -> str:
    """Empty if it has none."""
    total = region.total
    mark = MARKS.get(time_status(region, total), "")
    shares = {name: f"{mark}{total.metrics[name]:.0%}" for name in EFFICIENCIES if name in total.metrics}
    factors = _TIMES.join(f"{label} {shares[name]}" for name, label in _FACTORS.items() if name in shares)
    if PARALLEL_EFFICIENCY not in shares:
        return factors
    return f"parallel efficiency {shares[PARALLEL_EFFICIENCY]} = {factors}"


def add_outermost_efficiencies(page: Page, result: Result, in_detail: Sequence[Region]) -> None:
    """Under the tree, those of its longest root, unless they follow anyway."""
    roots = [node for node in result.tree if len(node.path) == 1 and node.wait_ns]
    name = max(roots, key=lambda node: node.wall_ns).path[0] if roots else None
    if name is None or any(region.name == name for region in in_detail):
        return
    for region in result.regions:
        if region.name == name and (text := efficiencies(region)):
            page.line(Styled(f"{name}: ", "faint"), text, indent=2)


def add_efficiencies(page: Page, region: Region) -> None:
    total = region.total
    if text := efficiencies(region):
        page.line(text, indent=2)
    if LOAD_BALANCE in total.metrics and (late := waited_for(region)):
        work = time_cell(late.work_ns, region, total, page.style)
        mean = time_cell(over_threads(region)[WORK].mean, region, total, page.style)
        who = Styled(_name(late, region), "strong")
        page.line("the others waited for ", who, f": {work} of work, mean {mean}", indent=2)


def _name(late: Busiest, region: Region) -> str:
    """A rank's number is enough, unless several of its threads worked."""
    thread = f"thread {late.tid} {late.comm}"
    if late.rank is None:
        return thread
    is_alone = sum(each.rank == late.rank and bool(each.calls) for each in region.threads) < 2
    return f"rank {late.rank}" if is_alone else f"rank {late.rank}, {thread}"
