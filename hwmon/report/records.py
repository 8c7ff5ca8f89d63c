"""A result as flat dicts, one for each row of a data frame. A figure that is not known is None."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from hwmon.analysis.matching import is_unused_match
from hwmon.result import (
    Count,
    Node,
    Profile,
    Region,
    Result,
    Shared,
    Status,
    Thread,
    Total,
    WallSplit,
    time_status,
)

Record = dict[str, Any]
WALL_PARTS = tuple(f"wall_{cause}_ns" for cause in WallSplit._fields)


def wall_parts(split: WallSplit | None, estimated: Sequence[str] = ()) -> Record:
    if split is None:
        return dict.fromkeys((*WALL_PARTS, "estimated_parts"))
    return dict(zip(WALL_PARTS, split, strict=True), estimated_parts=";".join(estimated))


def of_threads(result: Result) -> list[Record]:
    """One for each region and thread. They add up to the region's total."""
    records = []
    for region in result.regions:
        for kind, rank, row in _rows(result, region):
            record = {"region": region.name, "label": result.label, "row": kind, "rank": rank}
            record |= {name: getattr(row, name, None) for name in ("id", "pid", "tid", "comm", "calls")}
            record["calls_status"] = region.calls_status and region.calls_status.value
            record["throttled"] = region.throttled
            if not isinstance(row, Shared):
                record |= _times(row, time_status(region, row))
            records.append(_with_figures(record, row.counts, row.metrics))
    return _with_the_same_keys(records)


def _rows(result: Result, region: Region) -> list[tuple[str, int | None, Thread | Shared | Total]]:
    """Each with its kind and rank. Where threads were not kept, their ranks or their total stand in."""
    rank = result.machine.rank
    if is_unused_match(region) or not (region.threads or region.ranks or region.shared):
        return [("total", rank, region.total)]
    rows: list[tuple[str, int | None, Thread | Shared | Total]] = []
    if region.threads:
        rows += (("thread", rank if each.rank is None else each.rank, each) for each in region.threads)
    elif region.ranks:
        rows += (("rank", each.rank, _without_shared(each.total, region)) for each in region.ranks)
    elif (own := _without_shared(region.total, region)).counts:
        rows.append(("total", rank, own))
    return [*rows, *((each.scope, rank, each) for each in region.shared)]


def _without_shared(total: Total, region: Region) -> Total:
    shared = {name for row in region.shared for name in row.counts}
    return total._replace(counts={name: count for name, count in total.counts.items() if name not in shared})


def of_tree(result: Result) -> list[Record]:
    """One for each path of the call tree, summed over threads."""
    regions = {region.name: region for region in result.regions}
    records = []
    for node in result.tree:
        region = regions.get(node.path[-1])
        record = {"region": node.path[-1], "label": result.label, **_place(node.path)}
        record["calls"] = None if node.calls_status is Status.NOT_COUNTED else node.calls
        record["calls_status"] = node.calls_status.value
        record |= _times(node, time_status(region, node) if region else node.wall_status)
        record["active_ns"] = node.active_ns
        records.append(_with_figures(record, node.counts, node.metrics))
    return _with_the_same_keys(records)


def of_profile(result: Result) -> list[Record]:
    """One for each call path of --profile. A profile without paths has one for each function or hotspot."""
    records = _profile_records(result.profile) if result.profile else []
    return [record | {"label": result.label} for record in records]


def _profile_records(profile: Profile) -> list[Record]:
    if profile.tree:
        return [
            {"function": node.path[-1], **_place(node.path), "object": node.object, "inlined": node.inlined}
            | {"cpu_ns": node.cpu_ns, "wall_ns": node.wall_ns, "idle_ns": node.idle_ns}
            | dict(zip(WALL_PARTS, node.wall_split, strict=True))
            for node in profile.tree
        ]
    if profile.functions:
        return [
            {"function": each.function, "object": each.object, **each.counts}
            | {f"{event}_self": count for event, count in each.self_counts.items()}
            for each in profile.functions
        ]
    return [
        {name: value for name, value in spot._asdict().items() if name != "counts"} | dict(spot.counts)
        for spot in profile.hotspots
    ]


def _place(path: Sequence[str]) -> Record:
    return {"path": ";".join(path), "caller": path[-2] if len(path) > 1 else None, "depth": len(path) - 1}


def _times(row: Thread | Total | Node, status: Status) -> Record:
    times = {"wall_ns": row.wall_ns, "work_ns": row.work_ns, "wait_ns": row.wait_ns}
    if not row.wall_ns:  # It never ran, was not watched, or was simulated.
        return dict.fromkeys(times) | {"wall_status": Status.NOT_COUNTED.value} | wall_parts(None)
    return times | {"wall_status": status.value} | wall_parts(row.wall_split, row.estimated_parts)


def _with_figures(record: Record, counts: Mapping[str, Count], metrics: Mapping[str, float]) -> Record:
    for event, count in counts.items():
        record |= {event: count.value, f"{event}_status": count.status.value}
        if count.self is not None:
            record[f"{event}_self"] = count.self
            record[f"{event}_self_status"] = (count.self_status or count.status).value
    # A user's metric may have the name of a column.
    return record | {f"{name}_metric" if name in record else name: value for name, value in metrics.items()}


def _with_the_same_keys(records: list[Record]) -> list[Record]:
    blank = dict.fromkeys(key for record in records for key in record)
    return [blank | record for record in records]


KINDS: Mapping[str, Callable[[Result], list[Record]]] = {
    "threads": of_threads,
    "tree": of_tree,
    "profile": of_profile,
}
