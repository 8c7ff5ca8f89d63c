"""The figures of a region or of a node of the tree, and the grid that sets them side by side."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from hwmon.analysis.balance import WORK_IMBALANCE
from hwmon.report.style import Style
from hwmon.report.view.page import (
    HELD,
    MARKS,
    Cell,
    Column,
    Page,
    Styled,
    calls_cell,
    count_cell,
    event_header,
    has_one_thread,
    has_own_calls,
    is_held_notably,
    program_calls,
    region_label,
    says_little_beside_work,
    self_cell,
    time_cell,
    wall_cell,
)
from hwmon.report.view.waits.causes import estimate_mark, waits_cell, waits_notably
from hwmon.result import NOT_COUNTED, Count, Event, Node, Region, Result, Status, Total, time_status

OF_ALL_PATHS = "*"


class OverviewRow(NamedTuple):
    """A region or a node, whose figures are in `row`. `summed` is the time of all its threads."""

    label: Cell
    row: Total | Node
    calls: str
    wall: str
    summed: str
    p99: str
    work: str
    waiting: str
    off_cpu: str
    held: str = ""
    bar: Cell = ""


def region_entry(result: Result, region: Region, style: Style) -> OverviewRow:
    total = region.total
    wall = summed = ""
    if total.wall_ns:  # A simulation has no times.
        wall, summed = wall_cell(result, region, style), time_cell(total.wall_ns, region, total, style)
    return OverviewRow(
        region_label(region),
        total,
        calls_cell(program_calls(region), region, style),
        wall,
        summed,
        _p99(region, style),
        time_cell(total.work_ns, region, total, style),
        time_cell(total.wait_ns, region, total, style),
        time_cell(_off_cpu_ns(total), region, total, style),
        style.time(total.held_ns or 0) if is_held_notably(total) else "",
    )


def node_entry(node: Node, region: Region | None, style: Style) -> OverviewRow:
    """For one of the paths to a region. Single calls are timed by region, so p99 is that of all its paths."""
    mark = MARKS.get(time_status(region, node) if region else node.wall_status, "")

    def time(nanoseconds: int | None) -> str:
        return "" if nanoseconds is None or not node.wall_ns else mark + style.time(nanoseconds)

    active_ns = node.wall_ns if node.active_ns is None and has_one_thread(region) else node.active_ns
    p99 = _p99(region, style) if region else ""
    return OverviewRow(
        "",
        node,
        _node_calls(node, region, style),
        time(active_ns),
        time(node.wall_ns),
        p99 and OF_ALL_PATHS + p99,
        time(node.work_ns),
        time(node.wait_ns),
        time(_off_cpu_ns(node)),
    )


def _node_calls(node: Node, region: Region | None, style: Style) -> str:
    """A node counts each OpenMP worker's share as a call, so the program's own calls are an estimate."""
    if has_own_calls(node, region):
        return MARKS.get(node.calls_status, "") + style.figure(node.calls)
    if node.calls_status is Status.NOT_COUNTED or not (region and region.total.calls):
        return ""
    calls = round(node.calls * (program_calls(region) or 0) / region.total.calls)
    return estimate_mark(True, node.calls_status) + style.figure(calls)


def _off_cpu_ns(row: Total | Node) -> int | None:
    return row.wall_ns - row.wall_split.cpu if row.wall_split else None


def _p99(region: Region, style: Style) -> str:
    each = region.total.wall_per_call
    return time_cell(each.p99, region, region.total, style) if each else ""


def add_entries(
    page: Page, result: Result, entries: Sequence[OverviewRow], lead: str | None, bar: str, by_wall: bool
) -> None:
    """With `lead`, each event has its self beside it. That of `lead` is the last to go for lack of room."""
    is_parallel = any(entry.row.wait_ns for entry in entries)
    has_waits = is_parallel or any(waits_notably(entry.row) for entry in entries)
    columns: list[tuple[Column, Sequence[Cell]]] = [
        (Column("region", "name"), [entry.label for entry in entries]),
        (Column("calls"), [entry.calls for entry in entries]),
        (Column("wall time"), [entry.wall for entry in entries]),
    ]
    if any(entry.summed != entry.wall for entry in entries):
        spare = 10 if all(entry.wall for entry in entries) else 2
        columns.append((Column("all threads", spare=spare), [entry.summed for entry in entries]))
    if any((entry.row.calls or 0) > 1 for entry in entries):
        columns.append((Column("p99"), [entry.p99 for entry in entries]))
    columns.append((Column(HELD, spare=4), [entry.held for entry in entries]))
    has_work = (is_parallel or by_wall) and any(entry.work for entry in entries)
    columns += _balance_columns(entries, page.style, is_parallel, has_work)
    if has_waits:
        causes = [_main_wait(entry.row) for entry in entries]
        columns.append((Column("main wait", "text", 2 if is_parallel or not by_wall else 0), causes))
    columns = [(column, cells) for column, cells in columns if any(cells)]
    for event in result.events:
        counts = [entry.row.counts for entry in entries]
        columns += _event_columns(event, counts, page.style, lead, has_work)
    if by_wall and not page.style.verbose:  # The figure keeps its place where the bar has no room.
        shares = [entry.bar if isinstance(entry.bar, list) else [Styled(""), Styled("")] for entry in entries]
        share = Column(bar, spare=3) if is_parallel else Column(bar, spare=1, outweighs_names=True)
        columns.append((share, [figure for figure, _ in shares]))
        columns.append((Column("", "bar", spare=8), [blocks for _, blocks in shares]))
    else:
        columns.append((Column(bar, "bar", spare=5 if has_work else 1), [entry.bar for entry in entries]))
    page.grid([column for column, _ in columns], [list(zip(*(cells for _, cells in columns), strict=True))])


def _balance_columns(
    entries: Sequence[OverviewRow], style: Style, is_parallel: bool, has_work: bool
) -> list[tuple[Column, Sequence[Cell]]]:
    imbalances = [entry.row.metrics.get(WORK_IMBALANCE) for entry in entries]
    cells: list[Cell] = [
        style.figure(value) if value else Styled("serial", "faint") if entry.row.work_ns else ""
        for entry, value in zip(entries, imbalances, strict=True)
    ]
    uneven = cells if any(imbalances) else []
    if not is_parallel:
        times: list[tuple[Column, Sequence[Cell]]] = [
            (Column("work", spare=2), [entry.work for entry in entries]),
            (Column("off CPU", spare=4), [entry.off_cpu for entry in entries]),
        ]
        return [*(times if has_work else []), (Column("imbalance", spare=8), uneven)]
    columns: dict[str, Sequence[Cell]] = {
        "work": [entry.work for entry in entries],
        "waiting": [entry.waiting for entry in entries],
        "imbalance": uneven,
    }
    return [(Column(header, spare=1, outweighs_names=True), each) for header, each in columns.items()]


def _main_wait(row: Total | Node) -> str:
    return waits_cell(row.wall_split, 1, row.estimated_parts) if row.wall_split else ""


def _event_columns(
    event: Event, rows: Sequence[Mapping[str, Count]], style: Style, lead: str | None, has_work: bool
) -> list[tuple[Column, Sequence[Cell]]]:
    if not any(event.name in row for row in rows):
        return []
    counts = [row.get(event.name, NOT_COUNTED) for row in rows]
    spare = (9 if event.name == lead else 6) if has_work and says_little_beside_work(event, lead) else 0
    column = Column(event_header(event), spare=spare)
    columns: list[tuple[Column, Sequence[Cell]]] = [
        (column, [count_cell(count, style, unit=event.unit) for count in counts])
    ]
    if lead:
        own = Column("self", "beside", spare=7 if event.name == lead and not spare else 11)
        columns.append((own, [self_cell(count, style, event.unit) for count in counts]))
    return columns
