"""All regions at once: their call tree, and their totals."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hwmon.analysis.balance import UNEVEN, WORK_IMBALANCE, busiest
from hwmon.analysis.metrics import span_ns
from hwmon.report.html.causes import notable_causes, split_datum
from hwmon.report.html.names import region_name
from hwmon.report.html.tables import (
    BLANK,
    Datum,
    Table,
    count_data,
    datum_of,
    marked,
    metric,
    share,
    table_of,
    thread_name,
)
from hwmon.report.style import Style
from hwmon.report.view.overview import goes_by_wall, has_nesting, ranked, throttled
from hwmon.report.view.page import (
    HELD,
    event_header,
    has_one_thread,
    has_own_calls,
    is_held_notably,
    is_whole_region,
    leading_event,
    program_calls,
    size,
    wall_cell,
)
from hwmon.report.view.waits.causes import waits_notably
from hwmon.result import NOT_COUNTED, Busiest, Count, Node, Region, Result, Status, Total, time_status, worst

ALL_CALLS, ALL_TIME = "calls, all threads", "time, all threads"
_SPLIT = "by cause"
_SHARE_MEANINGS = {
    "self, of all": "a row's self in {event}, as a share of the whole run's count",
    "share of self": "a row's self in {event}, as a share of the outermost regions' count",
    "self, of wall time": "a row's self in wall time, as a share of the outermost regions' time",
}
_SERIAL = Datum("serial", None, "faint")
_NOBODY = Datum("none", None, "faint")


class TreeTable(NamedTuple):
    """Each row of `table` has its node in `nodes`. `measures` are the headers that add up along the tree.

    The icicle begins with the first of them. `causes` are those that the table's bars have, and the
    icicle takes their colours where its measure is `by_cause`. `share_note` explains the column of shares.
    """

    table: Table
    nodes: Sequence[Node]
    measures: Sequence[str]
    causes: Sequence[str]
    by_cause: str | None
    share_note: str


def tree_table(result: Result, style: Style) -> TreeTable | None:
    if not has_nesting(result):
        return None
    lead = leading_event(result.events, [region.total for region in result.regions])
    by_wall = goes_by_wall(result, lead)
    nodes = list(_depth_first(result.tree, None if by_wall else lead))
    rows = _node_rows(result, nodes, style)
    if by_wall:
        selves = [marked(own.value, own.status, style, "ns") for own in own_wall_times(nodes).values()]
        whole_ns = sum(node.wall_ns for node in nodes if len(node.path) == 1)
        _add_shares(rows, "self, of wall time", selves, whole_ns)
    for row, node in zip(rows, nodes, strict=True):
        row |= count_data(node.counts, result.events, style, with_self=True)
    if not by_wall:
        of_all = result.whole_counts.get(lead or "")
        whole = sum(_size(node, lead) for node in nodes if len(node.path) == 1)
        selves = [row.get(f"self {lead}", BLANK) for row in rows]
        _add_shares(rows, "self, of all" if of_all else "share of self", selves, of_all or whole)
    table = table_of(_without_repeats(rows), ["region"])
    summed = ALL_TIME if ALL_TIME in table.headers else "wall time"
    events = list(map(event_header, result.events))
    headers = [summed, *events] if by_wall else [*events, summed]
    measures = [header for header in headers if any(row.get(header, BLANK).value for row in rows)]
    causes = notable_causes(nodes) if _SPLIT in table.headers else []
    notes = (f'"{h}" is {meaning}.' for h, meaning in _SHARE_MEANINGS.items() if h in table.headers)
    share_note = next(notes, "").format(event=lead)
    return TreeTable(table, nodes, measures, causes, summed if causes else None, share_note)


def _node_rows(result: Result, nodes: Sequence[Node], style: Style) -> list[dict[str, Datum]]:
    """A region's only node takes the figures that it lacks from the region's total."""
    regions = {region.name: region for region in result.regions}
    places = Counter(node.path[-1] for node in nodes)
    has_waits = _has_waits([*nodes, *(region.total for region in result.regions)])
    rows = []
    for node in nodes:
        region = regions.get(node.path[-1])
        status = time_status(region, node) if region else node.wall_status
        row = _node_data(node, region, status, style)
        figures: Node | Total = node
        late = node.busiest
        if region and places[node.path[-1]] == 1 and is_whole_region(node, region):
            row |= total_data(result, region, style)
            if node.work_ns is None:
                figures, late = region.total, busiest(region)
        rows.append(row | _waiting_data(figures, late, status, style) if has_waits else row)
    return rows


def region_table(result: Result, style: Style) -> Table | None:
    """Not where the tree has one row for each region, and so says it all."""
    regions = ranked(result)
    if len(regions) < 2 or (has_nesting(result) and _is_one_to_one(result.tree, regions)):
        return None
    lead = leading_event(result.events, [region.total for region in regions])
    by_wall = goes_by_wall(result, lead)
    regions.sort(key=lambda region: -(region.total.wall_ns if by_wall else size(region.total, lead)))
    has_waits, rows = _has_waits([region.total for region in regions]), []
    for region in regions:
        row = {"region": region_name(region), **total_data(result, region, style)}
        if has_waits:
            row |= _waiting_data(region.total, busiest(region), time_status(region, region.total), style)
        rows.append(row | count_data(region.total.counts, result.events, style, has_nesting(result)))
    # Regions may nest, so their sum means nothing.
    if by_wall:
        _add_shares(rows, "time, against the top", [row[ALL_TIME] for row in rows], regions[0].total.wall_ns)
    else:
        header = next((event_header(event) for event in result.events if event.name == lead), "")
        of_all, parts = result.whole_counts.get(lead or ""), [row.get(header, BLANK) for row in rows]
        title = "share of all" if of_all else "against the top"
        _add_shares(rows, title, parts, of_all or size(regions[0].total, lead))
    return table_of(_without_repeats(rows), ["region"])


def _has_waits(rows: Sequence[Node | Total]) -> bool:
    return any(row.wait_ns or waits_notably(row) or WORK_IMBALANCE in row.metrics for row in rows)


def _add_shares(rows: list[dict[str, Datum]], header: str, parts: Sequence[Datum], whole: float) -> None:
    """They stand next to the names, where a narrow window still shows them."""
    largest = max(part.value or 0 for part in parts)
    for index, (row, part) in enumerate(zip(rows, parts, strict=True)):
        rows[index] = {"region": row["region"], header: share(part, whole, largest)} | row


def own_wall_times(tree: Sequence[Node]) -> dict[tuple[str, ...], Count]:
    """Each node's wall time less its children's. A difference is no surer than what was taken from it."""
    own = {node.path: Count(node.wall_ns, node.wall_status) for node in tree}
    for node in tree:
        if parent := own.get(node.path[:-1]):
            status = Status.COUNTED if node.wall_status is Status.COUNTED else Status.APPROXIMATE
            own[node.path[:-1]] = Count(
                max((parent.value or 0) - node.wall_ns, 0), worst(parent.status, status)
            )
    return own


def _waiting_data(row: Node | Total, late: Busiest | None, status: Status, style: Style) -> dict[str, Datum]:
    """The times are summed over threads. Waiting is that in OpenMP and MPI."""
    imbalance = row.metrics.get(WORK_IMBALANCE)
    return {
        _SPLIT: split_datum(row, status, style),
        "work": marked(row.work_ns, status, style, "ns"),
        "waiting": marked(row.wait_ns, status, style, "ns"),
        "off CPU": marked(row.wall_ns - row.wall_split.cpu if row.wall_split else None, status, style, "ns"),
        "imbalance": metric(imbalance, status, style) if imbalance or not row.work_ns else _SERIAL,
        "busiest": _busiest(late, imbalance),
    }


def _busiest(late: Busiest | None, imbalance: float | None) -> Datum:
    """In few letters. The region's detail has the thread of a rank."""
    if not late or (imbalance or 0) <= UNEVEN:
        return _NOBODY
    return thread_name(late) if late.rank is None else Datum(f"rank {late.rank}")


def throttled_table(result: Result, style: Style) -> Table | None:
    rows = [
        {"region": region_name(region), "calls": marked(program_calls(region), region.calls_status, style)}
        for region in throttled(result)
    ]
    return table_of(rows, ["region"]) if rows else None


def total_data(result: Result, region: Region, style: Style) -> dict[str, Datum]:
    total, status = region.total, region.calls_status
    has_times = bool(total.wall_ns)  # A simulation has none.
    is_held = is_held_notably(total) and not total.wall_split  # A split has that as a part.
    return {
        "calls": marked(program_calls(region), status, style),
        ALL_CALLS: marked(total.calls, status, style),
        "wall time": datum_of(wall_cell(result, region, style), span_ns(region)) if has_times else BLANK,
        ALL_TIME: marked(total.wall_ns or None, time_status(region, total), style, "ns"),
        HELD: marked(total.held_ns if is_held else None, None, style, "ns"),
    }


def _node_data(node: Node, region: Region | None, status: Status, style: Style) -> dict[str, Datum]:
    """A node's calls include the workers' shares, so the program's own are known only if there are none."""
    calls = marked(None if node.calls_status is Status.NOT_COUNTED else node.calls, node.calls_status, style)
    active_ns = node.active_ns or (node.wall_ns if has_one_thread(region) else None)
    return {
        "region": region_name(region) if region else Datum(node.path[-1]),
        "calls": calls if has_own_calls(node, region) else BLANK,
        ALL_CALLS: calls,
        "wall time": marked(active_ns or None, status, style, "ns"),
        ALL_TIME: marked(node.wall_ns or None, status, style, "ns"),
        HELD: BLANK,
    }


def _without_repeats(rows: list[dict[str, Datum]]) -> list[dict[str, Datum]]:
    """Nor with a column that has gaps, or says nothing, where another one serves."""
    unwanted = [
        summed
        for summed, single in ((ALL_CALLS, "calls"), (ALL_TIME, "wall time"))
        if all(row[summed].text == row[single].text for row in rows)
    ]
    if any(row[ALL_CALLS].text and not row["calls"].text for row in rows):
        unwanted.append("calls")
    is_parallel = any(row.get("waiting", BLANK).value for row in rows)
    unwanted.append("off CPU" if is_parallel else "waiting")
    if all(row.get("imbalance", BLANK).value is None for row in rows):
        unwanted.append("imbalance")
    if all(row.get("busiest") == _NOBODY for row in rows):
        unwanted.append("busiest")
    return [{header: datum for header, datum in row.items() if header not in unwanted} for row in rows]


def _is_one_to_one(tree: Sequence[Node], regions: Sequence[Region]) -> bool:
    return Counter((node.path[-1], node.calls) for node in tree) == Counter(
        (region.name, region.total.calls) for region in regions
    )


def _size(node: Node, event: str | None) -> float:
    return node.counts.get(event or "", NOT_COUNTED).value or 0


def _depth_first(tree: Sequence[Node], lead: str | None) -> Iterator[Node]:
    """The costliest child first."""
    children = defaultdict[tuple[str, ...], list[Node]](list)
    for node in sorted(tree, key=lambda node: (_size(node, lead), node.wall_ns)):
        children[node.path[:-1]].append(node)
    waiting = children[()]
    while waiting:
        node = waiting.pop()
        yield node
        waiting += children[node.path]
