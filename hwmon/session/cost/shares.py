"""Share out hwmon's cost in one thread among its regions, the nodes of its tree, and their selves.

The engines count hits for each region, and not for each node. But the tree explains most of them: a node
holds one hit for each of its own calls, and two for each call below it. The rest of a region's cost is from
recursion, stops, and calls that have no node. That may be in any of the region's nodes, so each of them is
given as much as it could have, and the self of each parent is relieved only of what the child must have.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple

from hwmon.counting.call_tree import RegionPath
from hwmon.counting.tally import Tally
from hwmon.counting.thread_table import ThreadRow
from hwmon.session.cost.prices import FREE, Added, Prices, overlap_ns

_FIRST_CALL = Added(doubt=2000)
"""The first probe of a region finds none of its code or data in a cache."""


class Share(NamedTuple):
    """Of a region or a node: with the regions below it, and without."""

    whole: Added = FREE
    own: Added = FREE

    def plus(self, other: "Share") -> "Share":
        return Share(self.whole.plus(other.whole), self.own.plus(other.own))


class Spent(NamedTuple):
    """The time of a node."""

    wall_ns: int
    cpu_ns: int
    self_cpu_ns: int


class ThreadShares:
    """`sampled_ns` is what sampling added to the thread. The `throttled` regions have no nodes."""

    def __init__(self, row: ThreadRow, prices: Prices, sampled_ns: float, throttled: Collection[str]) -> None:
        self._row, self._prices = row, prices
        self._tallies = {name: tally for name, tally in row.tallies.items() if name}
        self._calls = Counter[RegionPath]()
        wall, cpu, cpu_below = Counter[RegionPath](), Counter[RegionPath](), Counter[RegionPath]()
        of_events = defaultdict[RegionPath, Added](Added)
        for whole_path, (calls, reading) in row.tallies.tree.nodes.items():
            if whole_path[-1] not in throttled:
                path = tuple(name for name in whole_path if name not in throttled)
                self._calls[path] += calls
                wall[path] += reading.time
                cpu[path] += reading.cpu_time
                cpu_below[path[:-1]] += reading.cpu_time
                of_events[path] = of_events[path].plus(prices.of_events(row, reading.words))
        self.spent = {path: Spent(wall[path], cpu[path], cpu[path] - cpu_below[path]) for path in wall}
        self._calls_without_node = max(sum(t.calls for t in self._tallies.values()) - self._calls.total(), 0)
        self._sampled_share = sampled_ns and sampled_ns / max([1, *map(_cpu_ns, self._tallies.values())])

        hits = row.tallies.hits
        self._one_hit = (
            prices.of(row, hits).times(1 / (hits.total() or 1))._replace(doubt=overlap_ns(row), hits=1)
        )
        self._of_nodes = {path: cost.plus(of_events[path]) for path, cost in self._hits_of_nodes().items()}
        self._explained = defaultdict[str, Added](Added)
        for path, cost in self._of_nodes.items():
            self._explained[path[-1]] = self._explained[path[-1]].plus(cost)
        self._rest = {name: self._unexplained(name, tally) for name, tally in self._tallies.items()}
        self.costs = {name: self._explained[name].plus(rest) for name, rest in self._rest.items()}
        """By region."""

    def add_waits_for(self, dearest: Mapping[str, float]) -> None:
        """In a barrier it spins until the last thread comes. `dearest` is the most that a region cost any."""
        for name, tally in self._tallies.items():
            if tally.wait_on_cpu_ns:
                late = Added(doubt=min(tally.wait_on_cpu_ns, dearest[name] - self.costs[name].most))
                self._rest[name] = self._rest[name].plus(late)
                self.costs[name] = self.costs[name].plus(late)

    def shares(self) -> tuple[dict[str, Share], dict[RegionPath, Share]]:
        """By region, and by node."""
        most: dict[RegionPath, Added] = {}
        room = defaultdict[str, Added](Added)
        for path in sorted(self._calls, key=len):
            rest = self._rest.get(path[-1], FREE)
            most[path] = rest.at_most(most.get(path[:-1], rest))
            room[path[-1]] = room[path[-1]].plus(most[path])

        in_children = defaultdict[RegionPath, Added](Added)
        in_nested = defaultdict[str, Added](Added)
        for path in (path for path in most if len(path) > 1):
            rest = most[path]
            if room[path[-1]] != rest:  # Its other nodes may have some of that.
                rest = rest.at_most(self._rest[path[-1]].less(room[path[-1]].less(rest)))
            least = self._of_nodes[path].plus(rest)
            in_children[path[:-1]] = in_children[path[:-1]].plus(least)
            in_nested[path[-2]] = in_nested[path[-2]].plus(least)

        nodes = {path: _share(self._of_nodes[path].plus(most[path]), in_children.get(path)) for path in most}
        return {name: _share(cost, in_nested.get(name)) for name, cost in self.costs.items()}, nodes

    def _hits_of_nodes(self) -> dict[RegionPath, Added]:
        below = Counter[RegionPath]()
        for path in sorted(self._calls, key=len, reverse=True):
            below[path[:-1]] += below[path] + self._calls[path]
        return {path: self._one_hit.times(calls + 2 * below[path]) for path, calls in self._calls.items()}

    def _unexplained(self, name: str, tally: Tally) -> Added:
        thread = self._row.tallies
        # Bare stops are counted for the thread only. A region has as many of them as of their time.
        share_of_stops = min(tally.held_ns / max(thread.held_ns - thread.setup_ns, 1), 1)
        stops = share_of_stops * (thread.stops - thread.trap_stops)
        counted = self._prices.of(self._row, tally.hits, tally.inner_stops, stops)
        if sums := tally.sums():
            counted = counted.plus(self._prices.of_events(self._row, sums.words))
        rest = counted.less(self._explained[name])
        # Recursive calls, and those that are only counted, take no reading.
        readings = min(rest.hits, 2 * self._calls_without_node)
        sampled = self._sampled_share and self._sampled_share * _cpu_ns(tally)
        return rest.plus(Added(on_cpu=sampled, held=tally.held_ns, doubt=readings * self._one_hit.doubt))


def _share(whole: Added, in_children: Added | None) -> Share:
    whole = whole.plus(_FIRST_CALL)
    return Share(whole, whole.less(in_children) if in_children else whole)


def _cpu_ns(tally: Tally) -> int:
    return sums.cpu_time if (sums := tally.sums()) else 0
