"""Figures derived from the counts of each row."""

from collections.abc import Collection, Mapping

from hwmon.analysis.balance import (
    ThreadId,
    efficiencies,
    imbalances,
    is_parallel,
    node_imbalances,
    threads_that_wait,
)
from hwmon.errors import UsageError
from hwmon.events import ratios
from hwmon.events.planning import formulas
from hwmon.plan import EventRequest
from hwmon.result import Count, Node, Region, Result, Status, Thread, Total


class _Calculator:
    def __init__(self, result: Result, request: EventRequest) -> None:
        scopes = {event.name: event.scope for event in result.events}
        # A socket's misses include other programs', so they make no ratio with a thread's instructions.
        self._ratios = [r for r in ratios.find(scopes) if scopes[r.numerator] == scopes[r.denominator]]
        self._formulas = formulas(list(scopes), request)

    def has_nothing_for(self, region: Region) -> bool:
        """Whether the region can have no metric. Most of a large glob's cannot, since they never ran."""
        total = region.total
        has_figures = total.wall_ns or any(count.value is not None for count in total.counts.values())
        return not (has_figures or total.metrics or self._formulas)

    def of(self, counts: Mapping[str, Count], calls: int | None, wall_ns: int | None) -> dict[str, float]:
        values = {name: count.value for name, count in counts.items() if count.value is not None}
        metrics = {
            name: factor * values[top] / values[bottom]
            for name, top, bottom, factor in self._ratios
            if top in values
            and values.get(bottom)
            and (counts[top].status is Status.PARTIAL) == (counts[bottom].status is Status.PARTIAL)
        }
        if calls:
            metrics |= {f"{name}/call": value / calls for name, value in values.items()}
        if calls is not None:
            values["calls"] = calls
        if wall_ns is not None:
            values["seconds"] = wall_ns / 1e9
        for formula in self._formulas:
            if (value := formula.evaluate(values)) is not None:
                metrics[formula.name] = value
        return metrics


def _per_invocation(total: Total) -> dict[str, float]:
    if not total.invocations:
        return {}
    values = {name: count.value for name, count in total.counts.items() if count.value is not None}
    return {f"{name}/invocation": value / total.invocations for name, value in values.items()}


def span_ns(region: Region) -> int | None:
    """How long the region was active, if that is known: threads may have been in it at once or in turn."""
    if region.active_ns is not None:
        return region.active_ns
    times = [thread.wall_ns for thread in region.threads if thread.wall_ns]
    if region.name is None or len(times) == 1:
        return max(times, default=region.total.wall_ns)
    return None


def _measured_calls(region: Region, row: Thread | Total) -> int | None:
    """The counts of a throttled region are of its first calls only, so they have no mean over all."""
    return None if region.throttled else row.calls


def _add_to_region(region: Region, calculator: _Calculator, waiting: Collection[ThreadId]) -> Region:
    if calculator.has_nothing_for(region):
        return region
    span = span_ns(region)
    total = region.total
    metrics = calculator.of(total.counts, _measured_calls(region, total), span)
    if not region.throttled:  # Each of its threads was cut short at another point.
        metrics |= _per_invocation(total) | imbalances(region)
        if is_parallel(region, waiting):
            metrics |= efficiencies(region)
    return region._replace(
        threads=tuple(
            t._replace(metrics=calculator.of(t.counts, _measured_calls(region, t), t.wall_ns))
            for t in region.threads
        ),
        shared=tuple(row._replace(metrics=calculator.of(row.counts, None, span)) for row in region.shared),
        total=total._replace(metrics=metrics),
    )


def _add_to_node(node: Node) -> Node:
    metrics = node_imbalances(node)
    return node._replace(metrics=metrics) if metrics else node


def add_metrics(result: Result, request: EventRequest) -> Result:
    """Fill `metrics` in every row. All but the user's own need nothing but the result."""
    calculator = _Calculator(result, request)
    waiting = threads_that_wait(result)
    return result._replace(
        regions=tuple(_add_to_region(region, calculator, waiting) for region in result.regions),
        tree=tuple(map(_add_to_node, result.tree)),
    )


def add_own_metrics(saved: Result, formulas: tuple[str, ...]) -> Result:
    """Work these out for a saved result's totals too, if it has their events. Its other metrics stay."""
    if not formulas:
        return saved
    try:
        calculator = _Calculator(saved, EventRequest(metrics=formulas))
    except UsageError:
        return saved

    def add(region: Region) -> Region:
        total = region.total
        metrics = {
            **total.metrics,
            **calculator.of(total.counts, _measured_calls(region, total), span_ns(region)),
        }
        return region._replace(total=total._replace(metrics=metrics))

    return saved._replace(regions=tuple(map(add, saved.regions)))
