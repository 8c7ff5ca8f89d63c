"""One region in detail: its totals, its threads and ranks, and its calls."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from hwmon.analysis.matching import AnyRow, never_ran
from hwmon.report.html.histogram import HistogramChart, histogram_chart
from hwmon.report.html.overview import region_name, total_data
from hwmon.report.html.tables import Datum, Table, count_data, marked, metric, table_of
from hwmon.report.style import Style, printable
from hwmon.report.view.latency import time_of_day
from hwmon.report.view.page import event_header
from hwmon.report.view.report import THROTTLED, found_as
from hwmon.report.view.thread_rows import shared_lines
from hwmon.report.view.work import split_time
from hwmon.result import NOT_COUNTED, Region, Result, SlowCall, Status, Thread, Total, time_status, worst

_WORK_PARTS = ("work", "waiting", "off CPU")
_NOTABLE_SHARE = 0.1


class Rows(NamedTuple):
    """What the script draws when the region is chosen, since a job can have 100,000 such rows.

    A cell is the start of a `Datum`. `places` has each row's rank and its position there, for the heat map.
    """

    headers: Sequence[str]
    cells: Sequence[Sequence[Sequence[object]]]
    places: Sequence[tuple[int, int]] = ()


class RegionView(NamedTuple):
    """`idle` is the number of threads that never ran, which have no row."""

    region: Region
    name: str
    found_as: str
    totals: dict[str, Datum]
    threads: Rows
    ranks: Rows
    idle: int
    shared: Table
    per_call: Table
    histogram: HistogramChart | None
    slowest: Table
    held: str


def region_view(result: Result, region: Region, style: Style) -> RegionView:
    threads, shared = ((), ()) if style.totals_only else (region.threads, region.shared)
    shared_rows = [
        {"where": Datum(str(line.label))} | count_data(line.data.counts, result.events, style)
        for line in shared_lines(shared)
    ]
    slowest = [_slow_call(call, result, region, style) for call in region.total.slowest_calls]
    return RegionView(
        region=region,
        name=region_name(region).text,
        found_as=found_as(region, style).removeprefix(" · ") + (THROTTLED if region.throttled else ""),
        totals=_totals(result, region, style),
        threads=_threads(threads, result, region, style),
        ranks=Rows((), ()) if _is_one_thread_each(threads, region) else _ranks(result, region, style),
        idle=sum(map(never_ran, threads)),
        shared=table_of(shared_rows, ["where"]),
        per_call=_per_call(result, region, style),
        histogram=histogram_chart(region, style),
        slowest=table_of(slowest, ["thread"]),
        held=_held(region, style),
    )


def _totals(result: Result, region: Region, style: Style) -> dict[str, Datum]:
    total = region.total
    data = total_data(result, region, style)
    for single, summed in (("calls", "calls, all threads"), ("wall time", "time, all threads")):
        if data[single].text == data[summed].text:
            del data[summed]
    data["waiting"] = marked(total.wait_ns or None, time_status(region, total), style, "ns")
    data |= count_data(total.counts, result.events, style) | _metrics(total, region, style)
    if result.runs > 1:
        for event in result.events:
            spread = total.counts.get(event.name, NOT_COUNTED).spread
            if spread and spread.mean:
                data[f"stddev of {event.name}"] = Datum(f"±{spread.stddev / spread.mean:.1%}")
    return {name: datum for name, datum in data.items() if datum.text}


def _metrics(row: AnyRow, region: Region, style: Style) -> dict[str, Datum]:
    """A formula is not saved, so a metric is marked as the worst count that may be in it."""
    names = [name for name in row.metrics if not name.endswith(("/call", "/invocation", "-imbalance"))]
    if not names:
        return {}
    statuses = (count.status for count in row.counts.values() if count.value is not None)
    status = worst(region.calls_status or Status.COUNTED, *statuses)
    return {name: metric(row.metrics[name], status, style) for name in names}


def _times(row: Thread | Total, region: Region, style: Style) -> dict[str, Datum]:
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


def _who(thread: Thread | SlowCall) -> Datum:
    rank = "" if thread.rank is None else f"rank {thread.rank}: "
    return Datum(f"{rank}{thread.tid} {printable(thread.comm)}")


def _threads(threads: Sequence[Thread], result: Result, region: Region, style: Style) -> Rows:
    events = [event for event in result.events if event.scope == "thread"]
    rows, places, seen = [], [], Counter[int | None]()
    for thread in threads:
        seen[thread.rank] += 1
        if never_ran(thread):
            continue
        places.append((thread.rank or 0, seen[thread.rank]))
        rows.append(
            {
                "thread": _who(thread),
                "calls": marked(thread.calls, region.calls_status, style),
                "time": marked(thread.wall_ns or None, time_status(region, thread), style, "ns"),
                **_times(thread, region, style),
                **count_data(thread.counts, events, style),
                **_metrics(thread, region, style),
            }
        )
    return _compact(rows, places if len(seen) > 1 else ())


def _is_one_thread_each(threads: Sequence[Thread], region: Region) -> bool:
    """Then the ranks' rows would repeat the threads'."""
    ranks = Counter(thread.rank for thread in threads if not never_ran(thread))
    return ranks == Counter(rank.rank for rank in region.ranks)


def _ranks(result: Result, region: Region, style: Style) -> Rows:
    events = [event for event in result.events if event.scope == "thread"]
    rows = []
    for rank in region.ranks:
        row = {"rank": Datum(f"rank {rank.rank} on {printable(rank.host)}")}
        if never_ran(rank.total):
            row["calls"] = Datum("never ran", None, "faint")
        else:
            row["calls"] = marked(rank.total.invocations or rank.total.calls, region.calls_status, style)
            row["wall time"] = marked(rank.active_ns, time_status(region, rank.total), style, "ns")
            row |= _times(rank.total, region, style) | count_data(rank.total.counts, events, style)
        rows.append(row)
    return _compact(rows, ())


def _compact(rows: Sequence[dict[str, Datum]], places: Sequence[tuple[int, int]]) -> Rows:
    table = table_of(rows, ())
    cells = [[datum[: 3 if datum.role else 2] for datum in row] for row in table.rows]
    return Rows(table.headers, cells, places)


def _per_call(result: Result, region: Region, style: Style) -> Table:
    total, rows = region.total, []
    if total.wall_per_call and (total.invocations or 0) > 1:
        rows.append(
            _statistics("wall time", total.wall_per_call._asdict(), time_status(region, total), "ns", style)
        )
    # An event's statistics are over each thread's part of a call, where workers share it.
    each = "" if total.invocations in (None, total.calls) else ", in one thread"
    for event in result.events:
        count = total.counts.get(event.name, NOT_COUNTED)
        if count.per_call and (total.invocations or total.calls or 0) > 1:
            name = event_header(event) + each
            rows.append(_statistics(name, count.per_call._asdict(), count.status, event.unit, style))
    return table_of(rows, ["per call"])


def _statistics(
    name: str, values: dict[str, float], status: Status | None, unit: str | None, style: Style
) -> dict[str, Datum]:
    data = {key.replace("p999", "p99.9"): marked(value, status, style, unit) for key, value in values.items()}
    return {"per call": Datum(name), **data}


def _held(region: Region, style: Style) -> str:
    """hwmon's part of the slowest call, if that is large. The program must not be blamed for it."""
    slowest = next(iter(region.total.slowest_calls), None)
    is_notable = slowest and slowest.held_ns > _NOTABLE_SHARE * slowest.wall_ns
    return style.time(slowest.held_ns) if slowest and is_notable else ""


def _slow_call(call: SlowCall, result: Result, region: Region, style: Style) -> dict[str, Datum]:
    return {
        "thread": _who(call),
        "run": marked(call.run, None, style),
        "time of day": Datum(time_of_day(call), call.unix_time),
        "into the run": marked(call.start_ns, None, style, "ns"),
        "wall time": marked(call.wall_ns, time_status(region, region.total), style, "ns"),
        "held by hwmon": marked(call.held_ns or None, None, style, "ns"),
        **count_data(call.counts, result.events, style),
    }
