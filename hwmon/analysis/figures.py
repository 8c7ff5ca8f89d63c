"""A region's figures other than its counts, under the names that comparisons and limits use."""

from collections.abc import Sequence

from hwmon.analysis.balance import EFFICIENCIES, WORK_IMBALANCE
from hwmon.analysis.matching import regions_by_key, spread_of
from hwmon.analysis.metrics import span_ns
from hwmon.events import ratios
from hwmon.result import Count, Region, Result, Status, time_status, worst

WALL = "wall"
TIMES = (WALL, "wall/call", "wall-median", "wall-p99", "wall-p999", "work", "wait")
"""Those that are in nanoseconds. A simulation has none of them."""


def wall_ns(result: Result, region: Region) -> int | None:
    """The time with any thread inside. For a whole run, that is the elapsed time."""
    if result.simulator:
        return None
    return result.elapsed_ns if region.name is None else span_ns(region)


def is_wall_estimated(result: Result, region: Region) -> bool:
    """So it is where the calls of several threads were too many to tell how they overlapped."""
    return any(note.code == "active-time-estimated" and note.region == region.name for note in result.notes)


def figures(result: Result, region: Region) -> dict[str, Count]:
    """Those that are known, each with the status of what it was worked out from."""
    total = region.total
    status = region.calls_status or Status.COUNTED
    calls = {"calls": total.calls, "invocations": total.invocations}
    found = {name: Count(value, status) for name, value in calls.items() if value is not None}
    if not result.simulator:
        times: dict[str, float | None] = {
            WALL: wall_ns(result, region),
            "work": total.work_ns,
            "wait": total.wait_ns,
        }
        if total.calls and total.wall_ns and not region.throttled:
            times["wall/call"] = _wall_per_call(region)
        if each := total.wall_per_call:
            times |= {"wall-median": each.median, "wall-p99": each.p99, "wall-p999": each.p999}
        of_times = time_status(region, total)
        found |= {name: Count(value, of_times) for name, value in times.items() if value is not None}
        if WALL in found and is_wall_estimated(result, region):
            found[WALL] = found[WALL].at_best(Status.APPROXIMATE)
    for name, value in total.metrics.items():
        statuses = [total.counts[event].status for event in _inputs(name, region)] or [
            time_status(region, total)
        ]
        found.setdefault(
            name, Count(value, worst(Status.COUNTED if total.calls is None else status, *statuses))
        )
    return found


def _wall_per_call(region: Region) -> float | None:
    total = region.total
    if not total.invocations or total.invocations == total.calls:
        return total.wall_ns / (total.calls or 1)
    # Workers share a call, so their times must not be added up. Those of ranks are of different calls.
    active = sum(rank.active_ns or 0 for rank in region.ranks) or region.active_ns
    return active and active / total.invocations


def _inputs(metric: str, region: Region) -> list[str]:
    """A formula is not saved, so any event that has a count may be in it."""
    events = [name for name, count in region.total.counts.items() if count.value is not None]
    if metric in (WORK_IMBALANCE, *EFFICIENCIES):
        return []
    for suffix in ("/call", "/invocation", "-imbalance"):
        if metric.endswith(suffix) and metric.removesuffix(suffix) in events:
            return [metric.removesuffix(suffix)]
    known = (ratio for ratio in ratios.find(events) if ratio.name == metric)
    return next(([ratio.numerator, ratio.denominator] for ratio in known), events)


def with_spreads(mean: Result, runs: Sequence[Result]) -> Result:
    """The mean of these runs, with how each count and figure of its totals varied over them."""
    by_key = [(run, regions_by_key(run)) for run in runs]
    regions = []
    for key, region in regions_by_key(mean).items():
        series: dict[str, list[float]] = {}
        for run, own in by_key:
            counts = figures(run, own[key]) | dict(own[key].total.counts) if key in own else {}
            for name, count in counts.items():
                if count.value is not None:
                    series.setdefault(name, []).append(count.value)
        spreads = {name: spread for name, values in series.items() if (spread := spread_of(values))}
        regions.append(region._replace(total=region.total._replace(spreads=spreads)))
    return mean._replace(regions=tuple(regions))
