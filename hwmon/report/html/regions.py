"""One region in detail: its totals, its threads and ranks, and its calls."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from hwmon.analysis.balance import EFFICIENCIES, WORK_IMBALANCE
from hwmon.analysis.matching import AnyRow, never_ran
from hwmon.phrases import plural
from hwmon.report.html.causes import CAUSE_NAMES, cause_data, notable_causes, pieces_of
from hwmon.report.html.efficiency import EfficiencyView, efficiency_view
from hwmon.report.html.histogram import HistogramChart, histogram_chart
from hwmon.report.html.names import WHOLE_RUN, RegionNames, region_name
from hwmon.report.html.overview import ALL_CALLS, ALL_TIME, own_wall_times, total_data
from hwmon.report.html.places import PlaceItem, place_items
from hwmon.report.html.slow_calls import SlowestCalls, slowest_calls
from hwmon.report.html.tables import (
    BLANK,
    CLOSING_BARRIER,
    BarPiece,
    Datum,
    Rows,
    Table,
    count_data,
    marked,
    metric,
    rows_of,
    self_datum,
    table_of,
    thread_name,
)
from hwmon.report.style import Style, printable
from hwmon.report.view.overview import has_nesting
from hwmon.report.view.page import event_header, has_one_thread, has_own_calls, own_wall_ns, percentile_status
from hwmon.report.view.report import THROTTLED, found_as
from hwmon.report.view.thread_rows import shared_lines
from hwmon.report.view.waits.causes import closing_barrier_ns, waits_notably
from hwmon.report.view.work import split_time
from hwmon.result import (
    NOT_COUNTED,
    Count,
    Node,
    Region,
    Result,
    Status,
    Thread,
    Total,
    add_counts,
    time_status,
    worst,
)

_WORK_PARTS = {"work": "cpu", "waiting": "condition", "off CPU": "other"}
"""What a row without a split has, each with the cause whose colour it takes."""
_NOTABLE_SHARE = 0.1


class RegionView(NamedTuple):
    """`idle` is the number of threads that never ran, which have no row.

    `label` is the name with its mark. `selves` go by the headers of `totals`.
    They and `callers` are empty where no regions nest.
    `split` and `places` are empty for a region that is simply on a CPU.
    """

    region: Region
    name: str
    label: str
    found_as: str
    totals: dict[str, Datum]
    selves: dict[str, Datum]
    callers: Table
    split: Sequence[BarPiece]
    split_facts: str
    places: Sequence[PlaceItem]
    efficiency: EfficiencyView | None
    threads: Rows
    ranks: Rows
    idle: int
    shared: Table
    per_call: Table
    histogram: HistogramChart | None
    slowest: SlowestCalls | None
    held: str


class _InTree(NamedTuple):
    """A region's own nodes in the call tree, the self in wall time of each, and all nodes below them."""

    nodes: list[Node]
    own_wall_times: list[Count]
    below: list[Node]


def region_views(result: Result, regions: Sequence[Region], style: Style) -> list[RegionView]:
    """Each is given only its part of the tree, since a pass over all of it for each would take minutes."""
    parts = defaultdict[str | None, _InTree](lambda: _InTree([], [], []))
    own_times = own_wall_times(result.tree)
    for node in result.tree if has_nesting(result) else ():
        parts[node.path[-1]].nodes.append(node)
        parts[node.path[-1]].own_wall_times.append(own_times[node.path])
        for name in set(node.path[:-1]):
            parts[name].below.append(node)
    names = RegionNames(result)
    return [_view(result, region, parts[region.name], names, style) for region in regions]


def _view(result: Result, region: Region, in_tree: _InTree, names: RegionNames, style: Style) -> RegionView:
    threads, shared = ((), ()) if style.totals_only else (region.threads, region.shared)
    shared_rows = [
        {"where": Datum(str(line.label))} | count_data(line.data.counts, result.events, style)
        for line in shared_lines(shared)
    ]
    total, status = region.total, time_status(region, region.total)
    places = place_items(total.blocked_in, total.wall_ns, status, style)
    inside = sum(bool(thread.wall_ns) for thread in region.threads)
    facts = found_as(region, style) + ([THROTTLED] if region.throttled else [])
    totals = _totals(result, region, style)
    return RegionView(
        region=region,
        name=region.name or WHOLE_RUN,
        label=region_name(region).text,
        found_as=" · ".join(facts),
        totals=totals,
        selves=_selves(result, region, in_tree, ALL_TIME if ALL_TIME in totals else "wall time", style),
        callers=_callers(result, region, in_tree.nodes, names, style),
        split=pieces_of(total, status, style) if places or waits_notably(total) else (),
        split_facts=f"summed over {plural(inside, 'thread')}" if inside > 1 else "",
        places=places,
        efficiency=efficiency_view(region, style),
        threads=_threads(threads, result, region, style),
        ranks=Rows() if _is_one_thread_each(threads, region) else _ranks(result, region, style),
        idle=sum(map(never_ran, threads)),
        shared=table_of(shared_rows, ["where"]),
        per_call=_per_call(result, region, style),
        histogram=histogram_chart(region, style),
        slowest=slowest_calls(result._replace(tree=tuple(in_tree.below)), region, style),
        held=_held(region, style),
    )


def _totals(result: Result, region: Region, style: Style) -> dict[str, Datum]:
    total = region.total
    data = total_data(result, region, style)
    for single, summed in (("calls", ALL_CALLS), ("wall time", ALL_TIME)):
        if data[single].text == data[summed].text:
            del data[summed]
    status = time_status(region, total)
    data["imbalance"] = metric(total.metrics.get(WORK_IMBALANCE), status, style)
    data["waiting"] = marked(total.wait_ns or None, status, style, "ns")
    data |= count_data(total.counts, result.events, style) | _metrics(total, region, style)
    if result.runs > 1:
        for event in result.events:
            spread = total.counts.get(event.name, NOT_COUNTED).spread
            if spread and spread.mean:
                data[f"stddev of {event.name}"] = Datum(f"±{spread.stddev / spread.mean:.1%}")
    return {name: datum for name, datum in data.items() if datum.text}


def _selves(
    result: Result, region: Region, in_tree: _InTree, time_header: str, style: Style
) -> dict[str, Datum]:
    if not in_tree.nodes:
        return {}
    total = region.total
    own = add_counts(in_tree.own_wall_times) if in_tree.below else Count(total.wall_ns)
    selves = {time_header: marked(own.value, worst(own.status, time_status(region, total)), style, "ns")}
    for event in result.events:
        selves[event_header(event)] = self_datum(total.counts.get(event.name, NOT_COUNTED), event, style)
    return {header: datum for header, datum in selves.items() if datum.text}


def _callers(
    result: Result, region: Region, nodes: Sequence[Node], names: RegionNames, style: Style
) -> Table:
    """A row for each region that it ran directly inside, the longest first."""
    by_caller = defaultdict[tuple[str, ...], list[Node]](list)
    for node in nodes:
        by_caller[node.path[-2:-1]].append(node)
    calls_header = "calls" if all(has_own_calls(node, region) for node in nodes) else ALL_CALLS
    time_header = "wall time" if has_one_thread(region) else ALL_TIME
    rows = []
    for caller, own in sorted(by_caller.items(), key=lambda item: -sum(node.wall_ns for node in item[1])):
        calls_status = worst(*(node.calls_status for node in own))
        calls = None if calls_status is Status.NOT_COUNTED else sum(node.calls for node in own)
        status = worst(*(time_status(region, node) for node in own))
        events = dict.fromkeys(event for node in own for event in node.counts)
        counts = {event: add_counts(node.counts.get(event, NOT_COUNTED) for node in own) for event in events}
        rows.append(
            {
                "caller": names[caller[0]] if caller else Datum("outside all regions", None, "faint"),
                calls_header: marked(calls, calls_status, style),
                time_header: marked(sum(node.wall_ns for node in own) or None, status, style, "ns"),
                **count_data(counts, result.events, style),
            }
        )
    return table_of(rows, ["caller"])


def _metrics(row: AnyRow, region: Region, style: Style) -> dict[str, Datum]:
    """A formula is not saved, so a metric is marked as the worst count that may be in it."""
    shown_elsewhere = ("/call", "/invocation", "-imbalance", *EFFICIENCIES)
    names = [name for name in row.metrics if not name.endswith(shown_elsewhere)]
    if not names:
        return {}
    statuses = (count.status for count in row.counts.values() if count.value is not None)
    status = worst(region.calls_status or Status.COUNTED, *statuses)
    return {name: metric(row.metrics[name], status, style) for name in names}


def _times(row: Thread | Total, region: Region, causes: Sequence[str], style: Style) -> dict[str, Datum]:
    """`causes` are those of the whole table, and there are none if its rows have no splits."""
    if not causes:
        return _work_and_waiting(row, region, style)
    status = time_status(region, row)
    data = cause_data(row, causes, status, style)
    if region.total.wait_ns and row.wall_split:
        data[CLOSING_BARRIER] = marked(closing_barrier_ns(row) or None, status, style, "ns")
        data["waiting"] = marked(row.wait_ns, status, style, "ns")
    return data


def _work_and_waiting(row: Thread | Total, region: Region, style: Style) -> dict[str, Datum]:
    split: Sequence[int | None] = split_time(row) or (None, None, None)
    data = {
        name: marked(time, time_status(region, row), style, "ns")
        for name, time in zip(_WORK_PARTS, split, strict=True)
    }
    if region.total.wait_ns is None:  # It was not measured, which is not 0.
        del data["waiting"]
    elif region.total.wait_ns:  # `split_time` gives the least that it can be.
        data["off CPU"] = marked(split[2], Status.PARTIAL, style, "ns")._replace(role="")
    return data


def _threads(threads: Sequence[Thread], result: Result, region: Region, style: Style) -> Rows:
    events = [event for event in result.events if event.scope == "thread"]
    rows, places, seen = [], [], Counter[int | None]()
    causes = notable_causes(threads)
    for thread in threads:
        seen[thread.rank] += 1
        if never_ran(thread):
            continue
        places.append((thread.rank or 0, seen[thread.rank]))
        rows.append(
            {
                "thread": thread_name(thread),
                "calls": marked(thread.calls, region.calls_status, style),
                "time": marked(thread.wall_ns or None, time_status(region, thread), style, "ns"),
                **_times(thread, region, causes, style),
                **count_data(thread.counts, events, style),
                **_metrics(thread, region, style),
            }
        )
    return _with_bar(rows, causes, result)._replace(places=places if len(seen) > 1 else ())


def _is_one_thread_each(threads: Sequence[Thread], region: Region) -> bool:
    """Then the ranks' rows would repeat the threads'."""
    ranks = Counter(thread.rank for thread in threads if not never_ran(thread))
    return ranks == Counter(rank.rank for rank in region.ranks)


def _ranks(result: Result, region: Region, style: Style) -> Rows:
    events = [event for event in result.events if event.scope == "thread"]
    rows, causes = [], notable_causes(rank.total for rank in region.ranks)
    for rank in region.ranks:
        row = {"rank": Datum(f"rank {rank.rank}")}
        if never_ran(rank.total):
            row["calls"] = Datum("never ran", None, "faint")
        else:
            row["calls"] = marked(rank.total.invocations or rank.total.calls, region.calls_status, style)
            row["wall time"] = marked(rank.active_ns, time_status(region, rank.total), style, "ns")
            row |= _times(rank.total, region, causes, style) | count_data(rank.total.counts, events, style)
        rows.append(row | {"host": Datum(printable(rank.host))})
    return _with_bar(rows, causes, result)


def _with_bar(rows: Sequence[dict[str, Datum]], causes: Sequence[str], result: Result) -> Rows:
    """By cause, or else by work and waiting, or else of the first event that has counted anything."""
    if causes:
        return rows_of(rows, {CAUSE_NAMES[cause]: cause for cause in causes} | {CLOSING_BARRIER: "barrier"})
    if any(row.get("work", BLANK).text for row in rows):
        return rows_of(rows, _WORK_PARTS)
    headers = (h for h in map(event_header, result.events) if any(row.get(h, BLANK).value for row in rows))
    return rows_of(rows, {next(headers, ""): "count"})


def _per_call(result: Result, region: Region, style: Style) -> Table:
    total, rows = region.total, []
    if total.wall_per_call and (total.invocations or 0) > 1:
        times = total.wall_per_call._asdict()
        data = {key: marked(ns, percentile_status(region, ns), style, "ns") for key, ns in times.items()}
        rows.append(_statistics("wall time", data))
    # An event's statistics are over each thread's part of a call, where workers share it.
    each = "" if total.invocations in (None, total.calls) else ", in one thread"
    for event in result.events:
        count = total.counts.get(event.name, NOT_COUNTED)
        if count.per_call and (total.invocations or total.calls or 0) > 1:
            values = count.per_call._asdict()
            data = {key: marked(value, count.status, style, event.unit) for key, value in values.items()}
            rows.append(_statistics(event_header(event) + each, data))
    return table_of(rows, ["per call"])


def _statistics(name: str, data: dict[str, Datum]) -> dict[str, Datum]:
    return {"per call": Datum(name)} | {key.replace("p999", "p99.9"): datum for key, datum in data.items()}


def _held(region: Region, style: Style) -> str:
    """hwmon's part of the slowest call, if that is large. The program must not be blamed for it."""
    if not region.total.slowest_calls:
        return ""
    slowest = region.total.slowest_calls[0]
    held_ns = slowest.wall_ns - own_wall_ns(slowest)
    return style.time(held_ns) if held_ns > _NOTABLE_SHARE * slowest.wall_ns else ""
