"""What the reader of a triggered run must also know: the trigger's own cost, and what never fired."""

import os
from collections.abc import Iterator, Mapping

from hwmon.result import Note, Region
from hwmon.session import probe
from hwmon.session.books import Books
from hwmon.session.collect import Collector
from hwmon.session.watching import Watching
from hwmon.triggers.finder import Request

_OVERHEAD_WORTH_A_WARNING = 0.10
_MOSTLY_OURS = 0.4
_MOSTLY_ASLEEP = 4
# A thread also waits for hwmon, and for a CPU after that.
_USUAL_STOP_NS = 200_000
_LONGEST_STOPS_NS = 30_000_000


def triggered_regions(watching: Watching, collector: Collector) -> list[Region]:
    """In the order given. A glob that has matched nothing stands for itself."""
    regions = []
    for request in watching.finder.requests:
        own = {
            name: found for name, found in watching.finder.ledger.items() if found.request == request.position
        }
        for name, found in own.items():
            region = collector.region(name, found.status)
            regions.append(region._replace(engine=found.engine, sites=tuple(found.sites)))
        if not own and not watching.finder.names[request.position]:
            regions.append(collector.region(request.name))
    return regions


def judge(regions: list[Region], watching: Watching, books: Books) -> list[Region]:
    """With the target let go. Adds each region's overhead, and the notes."""
    fired = {region.name for region in regions if region.total.calls}

    def has_fired(request: Request) -> bool:
        return not fired.isdisjoint(watching.finder.names[request.position])

    def breakpoints_work() -> bool:
        engines = {region.engine for region in regions if region.engine and region.engine != "software"}
        return all(probe.try_cost_per_call(engine, books.counters) is not None for engine in engines)

    books.journal.add(*watching.missing.explain(has_fired, breakpoints_work))
    engines = {region.engine for region in regions if region.engine and region.name in fired}
    if any(tally.inner_stops for row in books.rows for tally in row.tallies.values()):
        engines.add("software")  # hwmon's own stops are trap instructions.
    costs = {engine: probe.try_cost_per_call(engine, books.counters) or {} for engine in engines}
    regions = [_with_overhead(r, costs[r.engine]) if r.engine and r.name in fired else r for r in regions]
    books.journal.add(*_overhead_warnings(regions, costs, books), *_spin_warning(regions, books))
    books.journal.add(*_pool_hints(regions, books))
    return regions


def _with_overhead(region: Region, costs: dict[str, float]) -> Region:
    """A busy machine can make the probe dearer than the real calls, which the trigger cannot have been."""
    typical = {event: count.per_call.median for event, count in region.total.counts.items() if count.per_call}
    return region._replace(
        overhead={event: min(cost, typical.get(event, cost)) for event, cost in costs.items()}
    )


def _pool_hints(regions: list[Region], books: Books) -> Iterator[Note]:
    for region in regions if books.plan.triggers.scope == "thread" and books.counters.groups else ():
        entered = [row for row in books.rows if region.name in row.tallies]
        if len(entered) == 1 and sum(row.pid == entered[0].pid for row in books.rows) > 1:
            wall, _, on_cpu, *_ = entered[0].tallies[region.name].sums() or (0, 0, 0)
            stops = _LONGEST_STOPS_NS + _USUAL_STOP_NS * (region.total.calls or 0)
            if wall > _MOSTLY_ASLEEP * on_cpu + stops:
                yield Note(
                    "waits-for-others",
                    f"One thread ran {region.name}, and mostly waited. If it hands work to the others, "
                    "--trigger-scope process counts that.",
                )


def _overhead_warnings(
    regions: list[Region], costs: Mapping[str, Mapping[str, float]], books: Books
) -> Iterator[Note]:
    heavy = []
    for region in regions:
        tallies = [row.tallies[region.name] for row in books.rows if region.name in row.tallies]
        inner_hits, stops = sum(t.inner_hits for t in tallies), sum(t.inner_stops for t in tallies)
        shares = []
        for event, cost in region.overhead.items():
            own = cost * ((region.total.calls or 0) + inner_hits) + stops * costs.get("software", {}).get(
                event, 0
            )
            value = region.total.counts[event].value
            if value and own > _OVERHEAD_WORTH_A_WARNING * value:
                # The probe's error is then larger than what is left for the program.
                share = (
                    "most, and perhaps nearly all,"
                    if own > _MOSTLY_OURS * value
                    else f"about {own / value:.0%}"
                )
                shares.append(f"{share} of {event}")
        if shares:
            heavy.append(f"{' and '.join(shares)} in {region.name}")
    if heavy:
        more = f", and more than 10% in {len(heavy) - 3} other regions" if len(heavy) > 3 else ""
        yield Note(
            "trigger-overhead",
            f"The trigger's own cost is {'; '.join(heavy[:3])}{more}. It is not subtracted. "
            "For a truer figure, measure a caller that does more per call.",
        )


def _spin_warning(regions: list[Region], books: Books) -> Iterator[Note]:
    environment = books.plan.environment or os.environ
    passive = not books.plan.pid and environment.get("OMP_WAIT_POLICY", "").strip().lower() == "passive"
    if not passive and any(site.kind == "openmp" for region in regions for site in region.sites):
        yield Note(
            "openmp-spin",
            "OpenMP threads spin while they wait, which adds cycles, instructions and time, and can hide "
            "imbalance. Run the program with OMP_WAIT_POLICY=passive to leave that out.",
        )
