"""The regions of a triggered run, with the trigger's own cost and the reason for any that never fired."""

from collections.abc import Mapping

from hwmon.counting.thread_table import ThreadTable
from hwmon.result import Region
from hwmon.session.collect import Collector
from hwmon.session.engine_probe import try_cost_per_call
from hwmon.session.traced.trigger_setup import TriggerSetup
from hwmon.triggers.engines.choice import engine_class
from hwmon.triggers.engines.registry import TRAP_ENGINE
from hwmon.triggers.finder import RegionRequest


def triggered_regions(triggers: TriggerSetup, collector: Collector) -> list[Region]:
    """In the order given. A glob that has matched nothing stands for itself."""
    regions = []
    for request in triggers.finder.requests:
        own = {
            name: found for name, found in triggers.context.found.items() if found.request == request.position
        }
        for name, found in own.items():
            region = collector.region(name, found.status)
            regions.append(region._replace(engine=found.engine, sites=tuple(found.sites)))
        if not own and not triggers.finder.names[request.position]:
            regions.append(collector.region(request.name))
    return regions


def with_own_costs(regions: list[Region], triggers: TriggerSetup, table: ThreadTable) -> list[Region]:
    """With the target let go, since this runs the engines in a child. It also notes what never fired."""
    run, fired = triggers.context.run, {region.name for region in regions if region.total.calls}

    def has_fired(request: RegionRequest) -> bool:
        return not fired.isdisjoint(triggers.finder.names[request.position])

    def breakpoints_work() -> bool:
        engines = {region.engine for region in regions if region.engine}
        in_registers = (engine for engine in engines if engine_class(engine).uses_debug_registers)
        return all(try_cost_per_call(engine, run.counters) is not None for engine in in_registers)

    run.log.add(*triggers.never_fired.explain(has_fired, breakpoints_work))
    engines = {region.engine for region in regions if region.engine and region.name in fired}
    if any(tally.inner_stops for row in table.rows for tally in row.tallies.values()):
        engines.add(TRAP_ENGINE)
    costs = {engine: try_cost_per_call(engine, run.counters) or {} for engine in engines}
    return [
        _with_cost(region, costs[region.engine], costs.get(TRAP_ENGINE, {}), table)
        if region.engine and region.name in fired
        else region
        for region in regions
    ]


def _with_cost(
    region: Region, per_call: Mapping[str, float], per_stop: Mapping[str, float], table: ThreadTable
) -> Region:
    """A busy machine can make the probe dearer than the real calls, which the trigger cannot have been."""
    typical = {event: count.per_call.median for event, count in region.total.counts.items() if count.per_call}
    overhead = {event: min(cost, typical.get(event, cost)) for event, cost in per_call.items()}
    tallies = [row.tallies[region.name] for row in table.rows if region.name in row.tallies]
    hits = (region.total.calls or 0) + sum(tally.inner_hits for tally in tallies)
    stops = sum(tally.inner_stops for tally in tallies)
    own_cost = {event: cost * hits + per_stop.get(event, 0) * stops for event, cost in overhead.items()}
    return region._replace(overhead=overhead, own_cost=own_cost)
