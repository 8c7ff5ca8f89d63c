"""CSV: one row for each region, thread and event. The columns never vary, so that runs can be appended."""

import csv
import io
from collections.abc import Iterator
from typing import Any

from hwmon.analysis.baseline import Comparison
from hwmon.analysis.matching import AnyRow, is_unused_match
from hwmon.analysis.merging.intervals import Interval
from hwmon.report.records import WALL_PARTS, wall_parts
from hwmon.report.style import Style, printable, rows_without_overlap
from hwmon.result import Count, Machine, Result, Shared, Thread, Total, time_status

HEADER = (
    "region,pid,tid,ppid,comm,calls,wall_ns,event,value,unit,status,coverage,row,id,host,rank,start_ns,end_ns,"
    "stddev,call_min,call_median,call_p99,call_max,metrics,baseline,change_percent,verdict,label,"
    f"wall_status,held_ns,throttled,work_ns,wait_ns,self,self_status,{','.join(WALL_PARTS)},estimated_parts"
)

Fields = dict[str, Any]


def render(
    result: Result, style: Style, comparison: Comparison | None = None, interval: Interval | None = None
) -> str:
    output = io.StringIO()
    writer = csv.DictWriter(output, HEADER.split(","), extrasaction="ignore", lineterminator="\n")
    if style.header:
        writer.writeheader()
    times = interval._asdict() if interval else {}
    for fields in _records(result, style, comparison):
        writer.writerow({column: _inert(value) for column, value in (fields | times).items()})
    return output.getvalue()


def _records(result: Result, style: Style, comparison: Comparison | None) -> Iterator[Fields]:
    units = {event.name: event.unit for event in result.events}
    changes = {(change.region, change.event): change for change in comparison.changes} if comparison else {}
    for region in result.regions:
        *rows, rest = [region.total] if is_unused_match(region) else rows_without_overlap(region, style)
        for row in [*rows, region.total if comparison else rest]:
            owner = {"region": region.name, "label": result.label} | _owner(
                row, result.machine, bool(region.ranks)
            )
            owner["throttled"] = "true" if region.throttled else "false"
            if not isinstance(row, Shared):
                owner["wall_status"] = time_status(region, row).value
                owner |= wall_parts(row.wall_split, row.estimated_parts)
            for name, count in row.counts.items():
                fields = owner | {"event": name, "unit": units.get(name)} | _count(count)
                if isinstance(row, Total) and (change := changes.get((region.name, name))):
                    fields.update(
                        baseline=change.before, change_percent=change.percent, verdict=change.verdict
                    )
                yield fields


def _owner(row: AnyRow, machine: Machine, is_merged: bool) -> Fields:
    fields = {name: value for name, value in row._asdict().items() if value is not None}
    fields["row"] = row.scope if isinstance(row, Shared) else "thread" if isinstance(row, Thread) else "total"
    fields["metrics"] = ";".join(f"{name}={value:.12g}" for name, value in row.metrics.items())
    # A merged result knows each thread's rank, but not its host.
    return fields if is_merged and "rank" in fields else {"host": machine.host, "rank": machine.rank} | fields


def _count(count: Count) -> Fields:
    fields: Fields = {"value": count.value, "status": count.status.value, "coverage": count.coverage}
    if count.self is not None:
        fields |= {"self": count.self, "self_status": (count.self_status or count.status).value}
    if count.spread:
        fields["stddev"] = count.spread.stddev
    if count.per_call:
        fields |= {f"call_{name}": value for name, value in count.per_call._asdict().items()}
    return fields


def _inert(value: object) -> object:
    """Text that a spreadsheet will not run as a formula, nor a terminal as an escape."""
    if not isinstance(value, str):
        return value
    return "'" * value.lstrip().startswith(("=", "+", "-", "@")) + printable(value)
