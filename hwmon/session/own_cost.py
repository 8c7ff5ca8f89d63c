"""Put hwmon's own cost into a result: the slowdown, each region's part, and the marks that follow."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from hwmon.counting.call_tree import RegionPath
from hwmon.counting.thread_table import ThreadRow
from hwmon.events.scheduling.counter_plan import CounterPlan
from hwmon.result import (
    TIMES_APPROXIMATE,
    Count,
    Node,
    Note,
    Region,
    Result,
    Status,
    Thread,
    Total,
    time_status,
    worst,
)
from hwmon.session.cost import slowdown
from hwmon.session.cost.marks import TOLERATED, Marker, status_of
from hwmon.session.cost.prices import Added, Prices, queued_for, usual_loss_ns
from hwmon.session.cost.shares import Share, ThreadShares
from hwmon.session.cost.waits import Lateness
from hwmon.triggers.engine_names import TRAP_ENGINE

_STOPS_AT_THE_EDGES = 2
"""A thread's first stop and its last lie outside the counts of a whole run."""
_SLOWED_LOOPS = ("loop-slowed", "loop-beside-breakpoint")
"""What a breakpoint costs a loop beside it has no price."""
_MARKED = Note(
    TIMES_APPROXIMATE,
    f"hwmon's own probes, stops and counting may account for over {TOLERATED:.0%} of some times or cycle "
    "counts, which are marked approximate. For exact ones, measure only functions that do more in each call, "
    "and leave page-faults out of -e where there are very many.",
)


class _Part(NamedTuple):
    """hwmon's part of a row. `late` is the most of its sleep that went on others whom hwmon slowed.

    `cpu_ns` is the row's time on a CPU, and `self_cpu_ns` that of its self.
    """

    share: Share = Share()
    late: float = 0
    cpu_ns: int = 0
    self_cpu_ns: int = 0

    @property
    def most_of_wall(self) -> float:
        return self.share.whole.most + self.late

    def plus(self, other: "_Part") -> "_Part":
        return _Part(
            self.share.plus(other.share),
            self.late + other.late,
            self.cpu_ns + other.cpu_ns,
            self.self_cpu_ns + other.self_cpu_ns,
        )


_NO_PART = _Part()


class OwnCost:
    """`sampled_ns` has what sampling added to each thread, by its id. A run that goes on gets marks only."""

    def __init__(
        self,
        counters: CounterPlan,
        rows: Sequence[ThreadRow],
        sampled_ns: Mapping[int, float],
        ended: bool = True,
    ) -> None:
        self._rows = rows
        self._sampled_ns = sampled_ns
        self._ended = ended
        self._now = time.monotonic_ns()
        self._prices = Prices(counters, rows, ended)
        self._marker = Marker(counters)
        self._costs = {row: self._added_to(row, row.tallies.stops) for row in rows}
        self._lateness = Lateness(self._costs)
        self._in_regions: dict[ThreadRow, dict[str, Share]] = {}
        self._in_nodes: dict[RegionPath, _Part] = {}

    def add_to(self, result: Result) -> Result:
        self._share_out({region.name for region in result.regions if region.name and region.throttled})
        by_name = {region.name: region for region in result.regions}
        result = result._replace(
            regions=tuple(map(self._region, result.regions)),
            tree=tuple(self._node(node, by_name[node.path[-1]]) for node in result.tree),
        )
        if not self._ended:
            return result
        if self._marker.has_marked:
            result = result._replace(notes=(*result.notes, _MARKED))
        if not self._rows:
            most_sampled = max(self._sampled_ns.values(), default=0)
            return slowdown.of_sampling(most_sampled, result.elapsed_ns).add_to(result)
        estimate = slowdown.of_busiest_thread(self._costs, self._now)
        if any(note.code in _SLOWED_LOOPS for note in result.notes):
            estimate = estimate._replace(is_known=False)
        return estimate.add_to(result)

    def _added_to(self, row: ThreadRow, stops: int) -> Added:
        tallies = row.tallies
        sampled = self._sampled_ns.get(row.tid, 0)
        cost = self._prices.of(row, tallies.hits, tallies.trap_stops, max(stops - tallies.trap_stops, 0))
        cost = cost.plus(self._prices.of_events(row, row.words))
        on_cpu = sampled + usual_loss_ns(row)
        return cost.plus(Added(on_cpu, queued_for(row, on_cpu), tallies.held_ns))

    def _share_out(self, throttled: set[str]) -> None:
        threads = {
            row: ThreadShares(row, self._prices, self._sampled_ns.get(row.tid, 0), throttled)
            for row in self._rows
            if any(row.tallies)
        }
        highest_costs = defaultdict[str, float](float)
        for thread in threads.values():
            for name, cost in thread.costs.items():
                highest_costs[name] = max(highest_costs[name], cost.most)
        for row, thread in threads.items():
            thread.add_waits_for(highest_costs)
            self._in_regions[row] = thread.share_out()
            for path, node in thread.nodes.items():
                late = self._lateness.most_in(row, node.wall_ns, node.cpu_ns)
                part = _Part(node.share, late, node.cpu_ns, node.self_cpu_ns)
                self._in_nodes[path] = others.plus(part) if (others := self._in_nodes.get(path)) else part

    def _region(self, region: Region) -> Region:
        if not region.total.wall_ns:
            return region
        per_hit = self._prices.counted_per_hit(region.engine) if region.engine else {}
        status = time_status(region, region.total)
        threads = list(region.threads)
        whole = _NO_PART
        for at, (thread, row) in enumerate(zip(region.threads, self._rows, strict=True)):
            if thread.wall_ns:
                part = self._part(region.name, thread, row)
                held_ns = min(round(part.share.whole.held), thread.wall_ns)
                counts, wall_status = self._marks(thread, part, per_hit, status)
                threads[at] = thread._replace(counts=counts, wall_status=wall_status, held_ns=held_ns)
                whole = whole.plus(part)
        if not self._rows and region.name is None:
            whole = _Part(Share(Added(sum(self._sampled_ns.values()))))
        counts, wall_status = self._marks(region.total, whole, per_hit, status)
        held_ns = sum(thread.held_ns or 0 for thread in threads)
        total = region.total._replace(counts=counts, wall_status=wall_status, held_ns=held_ns)
        total = total._replace(slowest_calls=self._marker.slowest_calls(total))
        region = region._replace(threads=tuple(threads), total=total)
        return self._with_estimates(region, whole, per_hit) if region.engine and self._ended else region

    def _part(self, name: str | None, thread: Thread, row: ThreadRow) -> _Part:
        if name is None:
            share = Share(self._added_to(row, row.tallies.stops - _STOPS_AT_THE_EDGES))
        else:
            share = self._in_regions.get(row, {}).get(name, Share())
        nested = tally.nested if (tally := row.tallies.get(name)) else None
        late = self._lateness.most_in(row, thread.wall_ns, thread.cpu_ns)
        return _Part(share, late, thread.cpu_ns, thread.cpu_ns - (nested.cpu_time if nested else 0))

    def _node(self, node: Node, region: Region) -> Node:
        per_hit = self._prices.counted_per_hit(region.engine) if region.engine else {}
        part = self._in_nodes.get(node.path, _NO_PART)
        counts, wall_status = self._marks(node, part, per_hit, time_status(region, node))
        return node._replace(counts=counts, wall_status=wall_status)

    def _marks(
        self, row: Thread | Total | Node, part: _Part, per_hit: Mapping[str, float], best: Status
    ) -> tuple[Mapping[str, Count], Status]:
        """The row's counts, and the status of its wall time."""
        counts = self._marker.counts(row.counts, part.share, per_hit, (part.cpu_ns, part.self_cpu_ns))
        return counts, worst(best, status_of(part.most_of_wall, row.wall_ns))

    def _with_estimates(self, region: Region, part: _Part, per_hit: Mapping[str, float]) -> Region:
        hits = defaultdict[str, int](int)
        for row in self._rows:
            if tally := row.tallies.get(region.name):
                for engine, number in tally.hits.items():
                    hits[engine] += number
                hits[TRAP_ENGINE] += tally.inner_stops
        by_engine = [(n, self._prices.counted_per_hit(engine)) for engine, n in hits.items() if n]
        likely = part.share.whole.likely
        if asleep_ns := sum(place.wall_ns for place in region.total.blocked_in):
            likely = min(likely, region.total.wall_ns - asleep_ns)
        return region._replace(
            overhead=per_hit,
            own_cost={event: sum(n * each.get(event, 0) for n, each in by_engine) for event in per_hit},
            overhead_ns=round(likely),
            most_overhead_ns=round(part.most_of_wall),
            mostly_overhead=2 * likely > region.total.wall_ns,
        )
