"""All regions at once: their call tree, and their totals."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hwmon.analysis.balance import WORK_IMBALANCE
from hwmon.analysis.metrics import span_ns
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
)
from hwmon.report.style import Style
from hwmon.report.view.overview import has_nesting, ranked, throttled
from hwmon.report.view.page import (
    HELD,
    event_header,
    has_one_thread,
    has_own_calls,
    is_held_notably,
    is_whole_region,
    leading_event,
    program_calls,
    region_label,
    size,
    wall_cell,
)
from hwmon.result import NOT_COUNTED, Node, Region, Result, Status, time_status

_ALL_CALLS, _ALL_TIME = "calls, all threads", "time, all threads"


class TreeTable(NamedTuple):
    """Each row of `table` has its node in `nodes`. `measures` are the headers that add up along the tree."""

    table: Table
    nodes: Sequence[Node]
    measures: Sequence[str]


def tree_table(result: Result, style: Style) -> TreeTable | None:
    if not has_nesting(result):
        return None
    lead = leading_event(result.events, [region.total for region in result.regions])
    nodes = list(_depth_first(result.tree, lead))
    regions = {region.name: region for region in result.regions}
    places = Counter(node.path[-1] for node in nodes)
    rows = []
    for node in nodes:
        name = node.path[-1]
        row = _node_data(node, regions.get(name), style)
        if name in regions and places[name] == 1 and is_whole_region(node, regions[name]):
            row |= total_data(result, regions[name], style)
        rows.append(row | count_data(node.counts, result.events, style, with_self=True))
    selves = [row.get(f"self {lead}", BLANK) for row in rows]
    whole = sum(_size(node, lead) for node in nodes if len(node.path) == 1)
    of_all = result.whole_counts.get(lead or "")
    largest = max(own.value or 0 for own in selves)
    for row, own in zip(rows, selves, strict=True):
        row["self, of all" if of_all else "share of self"] = share(own, of_all or whole, largest)
    table = table_of(_without_repeats(rows), ["region"])
    summed = _ALL_TIME if _ALL_TIME in table.headers else "wall time"
    headers = [*map(event_header, result.events), summed]
    measures = [header for header in headers if any(row.get(header, BLANK).value for row in rows)]
    return TreeTable(table, nodes, measures)


def region_table(result: Result, style: Style) -> Table | None:
    """Not where the tree has one row for each region, and so says it all."""
    regions = ranked(result)
    if len(regions) < 2 or (has_nesting(result) and _is_one_to_one(result.tree, regions)):
        return None
    lead = leading_event(result.events, [region.total for region in regions])
    header = next((event_header(event) for event in result.events if event.name == lead), "")
    regions.sort(key=lambda region: -size(region.total, lead))
    largest, of_all = size(regions[0].total, lead), result.whole_counts.get(lead or "")
    title = "share of all" if of_all else "against the top"
    rows = []
    for region in regions:
        row = {"region": region_name(region), **total_data(result, region, style)}
        row |= count_data(region.total.counts, result.events, style, with_self=has_nesting(result))
        # Regions may nest, so their sum means nothing.
        rows.append(row | {title: share(row.get(header, BLANK), of_all or largest, largest)})
    return table_of(_without_repeats(rows), ["region"])


def throttled_table(result: Result, style: Style) -> Table | None:
    rows = [
        {"region": region_name(region), "calls": marked(program_calls(region), region.calls_status, style)}
        for region in throttled(result)
    ]
    return table_of(rows, ["region"]) if rows else None


def region_name(region: Region) -> Datum:
    return datum_of(region_label(region)) if region.name else Datum("whole run")


def total_data(result: Result, region: Region, style: Style) -> dict[str, Datum]:
    total, status = region.total, region.calls_status
    has_times = bool(total.wall_ns)  # A simulation has none.
    imbalance = total.metrics.get(WORK_IMBALANCE)
    return {
        "calls": marked(program_calls(region), status, style),
        _ALL_CALLS: marked(total.calls, status, style),
        "wall time": datum_of(wall_cell(result, region, style), span_ns(region)) if has_times else BLANK,
        _ALL_TIME: marked(total.wall_ns or None, time_status(region, total), style, "ns"),
        HELD: marked(total.held_ns if is_held_notably(total) else None, None, style, "ns"),
        "imbalance": metric(imbalance, time_status(region, total), style),
    }


def _node_data(node: Node, region: Region | None, style: Style) -> dict[str, Datum]:
    """Wall time and the program's calls are known for a region, not for each place that it is called from."""
    calls = marked(None if node.calls_status is Status.NOT_COUNTED else node.calls, node.calls_status, style)
    time = marked(
        node.wall_ns or None, time_status(region, node) if region else node.wall_status, style, "ns"
    )
    return {
        "region": region_name(region) if region else Datum(node.path[-1]),
        "calls": calls if has_own_calls(node, region) else BLANK,
        _ALL_CALLS: calls,
        "wall time": time if has_one_thread(region) else BLANK,
        _ALL_TIME: time,
        HELD: BLANK,
        "imbalance": BLANK,
    }


def _without_repeats(rows: list[dict[str, Datum]]) -> list[dict[str, Datum]]:
    for summed, single in ((_ALL_CALLS, "calls"), (_ALL_TIME, "wall time")):
        if all(row[summed].text == row[single].text for row in rows):
            for row in rows:
                del row[summed]
    return rows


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
