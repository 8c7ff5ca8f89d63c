"""Results with different labels side by side: speed-up, efficiency, and where a region stops scaling."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hwmon.analysis import matching
from hwmon.analysis.figures import WALL, figures
from hwmon.analysis.matching import present
from hwmon.phrases import listed, plural
from hwmon.result import NOT_COUNTED, Count, Note, Region, Result, Status, Total, worst

# A step is worth taking if it gains this share of what it ideally would: 1.25 times, for twice the threads.
_WORTHWHILE = 0.25
_LITTLE_ADDED = 0.05
_LEAST_SLOWDOWN = 1.05
_COUNTS_WORKERS = re.compile("THREAD|WORKER|PROC|RANK|TASK|JOB|CPU|CORE", re.IGNORECASE)
_WHOLE_RUN = Region(None, None, (), (), Total(None, 0, {}))


class Step(NamedTuple):
    """One region in one result. `speed_up` is against the first step, and `efficiency` is 1 at best.

    `status` is that of both. `is_slower` says that it took longer than the first, beyond any noise.
    """

    label: str
    region: Region | None
    wall_ns: Count
    speed_up: float | None
    efficiency: float | None
    status: Status
    is_slower: bool

    @property
    def is_mostly_overhead(self) -> bool:
        return self.region is not None and self.region.mostly_overhead


class Curve(NamedTuple):
    """`name` is None for the whole run. `stops_at` is the label past which more workers gain little.

    `slowest` is set if they even lose: it is the later step that takes longest.
    """

    name: str | None
    steps: tuple[Step, ...]
    stops_at: str | None = None
    slowest: Step | None = None


class Series(NamedTuple):
    """In a sweep of numbers, `results` are in their order, and `values` holds them.

    `adds_workers` says that those are numbers of threads or ranks, so that more should be faster.
    """

    results: tuple[Result, ...]
    values: tuple[int, ...]
    curves: tuple[Curve, ...]
    notes: tuple[Note, ...]
    adds_workers: bool


def side_by_side(results: Sequence[Result]) -> Series:
    if values := _swept_numbers(results):
        results = [results[index] for index in sorted(range(len(values)), key=values.__getitem__)]
        values = tuple(sorted(values))
    groups = matching.same_regions(results)
    if all(present(regions)[0].name for regions in groups) and all(map(_elapsed_time_is_its_own, results)):
        groups.append([_WHOLE_RUN] * len(results))
    adds_workers = bool(values) and _adds_workers(results)
    curves = tuple(_curve(results, regions, values, adds_workers) for regions in groups)
    notes = [*_scaling_notes(results, values if adds_workers else (), curves), *_warnings(results, curves)]
    notes += matching.common_notes(results, [result.label or "" for result in results])
    return Series(tuple(results), values, curves, tuple(notes), adds_workers)


def _elapsed_time_is_its_own(result: Result) -> bool:
    """Finding and patching the functions takes a fixed time, which would pass for a serial part."""
    return not result.simulator and (result.added_ns or 0) <= _LITTLE_ADDED * result.elapsed_ns


def _swept_numbers(results: Sequence[Result]) -> tuple[int, ...]:
    found = present(re.fullmatch(r"([^=]*=)?\s*0*([1-9]\d{0,17})", each.label or "") for each in results)
    if len(found) < len(results) or len({match[1] for match in found}) > 1:
        return ()
    return tuple(int(match[2]) for match in found)


def _adds_workers(results: Sequence[Result]) -> bool:
    """A sweep of the problem's size, say, is not meant to get faster."""
    threads = {max((len(region.threads) for region in result.regions), default=0) for result in results}
    return len(threads) > 1 or bool(_COUNTS_WORKERS.search(results[0].label or ""))


def _failed(result: Result) -> bool:
    return matching.has_failed(result) or bool(result.interrupted and result.exit)


def _curve(
    results: Sequence[Result], regions: Sequence[Region | None], values: Sequence[int], adds_workers: bool
) -> Curve:
    steps: list[Step] = []
    first = None
    for index, (result, region) in enumerate(zip(results, regions, strict=True)):
        wall = figures(result, region).get(WALL, NOT_COUNTED) if region else NOT_COUNTED
        if region:
            wall = wall._replace(spread=region.total.spreads.get(WALL))
        usable = None if _failed(result) or wall.status is Status.PARTIAL else wall.value
        first = first if index else usable
        speed_up = first / usable if first and usable else None
        efficiency = speed_up * values[0] / values[index] if speed_up and values else None
        first_wall = steps[0].wall_ns if steps else wall
        status = worst(first_wall.status, wall.status)
        is_slower = bool(speed_up) and _is_slower(first_wall, wall)
        steps.append(Step(result.label or "", region, wall, speed_up, efficiency, status, is_slower))
    curve = Curve(present(regions)[0].name, tuple(steps))
    return _with_end_of_scaling(curve, values) if adds_workers else curve


def _with_end_of_scaling(curve: Curve, values: Sequence[int]) -> Curve:
    """A time that is mostly hwmon's own says nothing about how the program scales."""
    timed = [
        (value, step)
        for value, step in zip(values, curve.steps, strict=True)
        if step.speed_up and not step.is_mostly_overhead
    ]
    if len(timed) < 2:
        return curve
    workers, best = timed[0]
    for value, step in timed[1:]:
        if _largest_gain(best.wall_ns, step.wall_ns) - 1 >= _WORTHWHILE * (value / workers - 1):
            workers, best = value, step
    if best is timed[-1][1]:
        return curve
    slower = [step for value, step in timed if value > workers and _is_slower(best.wall_ns, step.wall_ns)]
    slowest = max(slower, key=lambda step: step.wall_ns.value or 0, default=None)
    return curve._replace(stops_at=best.label, slowest=slowest)


def _is_slower(before: Count, after: Count) -> bool:
    return _largest_gain(before, after) * _LEAST_SLOWDOWN < 1


def _largest_gain(before: Count, after: Count) -> float:
    """With the benefit of any doubt that noise leaves: two standard errors."""
    spreads = present([before.spread, after.spread])
    error = math.sqrt(sum((s.stddev / s.mean) ** 2 / s.n for s in spreads if s.mean and s.n > 0))
    return (before.value or 0) / (after.value or 1) * (1 + 2 * error)


def _scaling_notes(
    results: Sequence[Result], workers: Sequence[int], curves: Sequence[Curve]
) -> Iterator[Note]:
    for curve in curves:
        if curve.slowest:
            yield _slowdown_note(curve, curve.slowest)
    level = [curve for curve in curves if not curve.slowest]
    for label in dict.fromkeys(present(curve.stops_at for curve in level)):
        names = [curve.name or "the whole run" for curve in level if curve.stops_at == label]
        yield Note(
            "stops-scaling",
            f"Scaling stops at {label} for {listed(names)}: "
            f"going further gains less than {_WORTHWHILE:.0%} of what it ideally would.",
        )
    if workers and (cpus := _allowed_cpus(results[-1])) and cpus < workers[-1]:
        yield Note(
            "too-few-cpus",
            f"{results[-1].label} was allowed only {plural(cpus, 'CPU')}. "
            "To see how it scales beyond that, use a larger machine or allocation.",
        )


def _slowdown_note(curve: Curve, slowest: Step) -> Note:
    best = next(step for step in curve.steps if step.label == curve.stops_at)
    ratio = (slowest.wall_ns.value or 0) / (best.wall_ns.value or 1)
    about = "" if worst(best.wall_ns.status, slowest.wall_ns.status) is Status.COUNTED else "about "
    message = (
        f"{curve.name or 'The whole run'} slows down past {best.label}: "
        f"with {slowest.label} it takes {about}{ratio:.2f} times as long."
    )
    return Note("stops-scaling", message, region=curve.name)


def _allowed_cpus(result: Result) -> int | None:
    """Not for a job, in which each rank has its own."""
    if result.pid is None:
        return None
    spans = re.findall(r"(\d{1,9})(?:-(\d{1,9}))?", result.environment.get("affinity", ""))
    return sum(int(last or first) - int(first) + 1 for first, last in spans)


def _warnings(results: Sequence[Result], curves: Sequence[Curve]) -> Iterator[Note]:
    if failed := listed(result.label or "" for result in results if _failed(result)):
        yield Note("step-failed", f"The command failed with {failed}, so that has no speed-up.")
    if difference := matching.simulation_difference(results):
        yield difference
    elif results[0].simulator:
        yield Note("no-wall-time", "A simulation has no times, and so no speed-up. Compare the counts.")
    if len({result.machine.cpu for result in results}) > 1:
        yield Note("machines-differ", "The results come from different CPU models.")
    if names := listed(curve.name for curve in curves if curve.name and _calls_differ(results, curve)):
        yield Note("calls-differ", f"The calls of {names} differ, and the speed-up is of all calls together.")
    if all(result.runs == 1 and not result.simulator for result in results) and not any(
        step.wall_ns.spread for curve in curves for step in curve.steps
    ):
        yield Note("noise-unknown", "Single runs cannot tell a change from noise. Record them with -r 5.")


def _calls_differ(results: Sequence[Result], curve: Curve) -> bool:
    """Each rank makes the program's calls again."""
    regions = [s.region for s, each in zip(curve.steps, results, strict=True) if not _failed(each)]
    calls = {
        region.total.invocations / (len(region.ranks) or 1)
        for region in present(regions)
        if region.total.invocations is not None
    }
    return len(calls) > 1
