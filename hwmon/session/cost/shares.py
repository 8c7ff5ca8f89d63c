"""Share out hwmon's cost in one thread among its regions, the nodes of its tree, and their selves.

The engines count hits for each region, and not for each node. But the tree explains most of them: a node
holds one hit for each of its own calls, and two for each call below it. The rest of a region's cost is from
recursion, stops, and calls that have no node. That may be in any of the region's nodes, so each of them is
given as much as it could have, and the self of each parent is relieved only of what the child must have.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple

from hwmon.counting.call_tree import RegionPath
from hwmon.counting.tally import Tally
from hwmon.counting.thread_table import ThreadRow
from hwmon.session.cost.prices import FREE, Added, Prices, overlap_ns

_FIRST_CALL = Added(doubt=2000)
"""The first probe of a region finds none of its code or data in a cache."""


class Share(NamedTuple):
    """hwmon's cost in a region or a node: `whole` includes the regions below it, and `own` does not."""

    whole: Added = FREE
    own: Added = FREE

    def plus(self, other: "Share") -> "Share":
        return Share(self.whole.plus(other.whole), self.own.plus(other.own))


class NodeCost:
    """A node of one thread's tree. Its `share` is set by `ThreadShares.share_out`."""

    __slots__ = (
        "calls", "calls_below", "cpu_ns", "explained", "in_children", "of_rest", "parent", "region",
        "self_cpu_ns", "share", "wall_ns",
    )  # fmt: skip

    share: Share

    def __init__(self, region: str, parent: "NodeCost | None") -> None:
        self.region = region
        self.parent = parent
        self.calls = 0
        self.calls_below = 0
        self.wall_ns = 0
        self.cpu_ns = 0
        self.self_cpu_ns = 0
        self.explained = FREE
        """The cost of its hits, and of counting its events."""
        self.of_rest = FREE
        """The most that it can have of the rest of its region's cost."""
        self.in_children = FREE
        """The least that its children must have."""


class ThreadShares:
    """`sampled_ns` is what sampling added to the thread. The `throttled` regions have no nodes."""

    def __init__(self, row: ThreadRow, prices: Prices, sampled_ns: float, throttled: Collection[str]) -> None:
        self._row = row
        self._prices = prices
        self._tallies = {name: tally for name, tally in row.tallies.items() if name}
        self.nodes: dict[RegionPath, NodeCost] = {}
        """Each node comes after its parent."""
        self._read_tree(throttled)
        with_node = sum(node.calls for node in self.nodes.values())
        self._calls_without_node = max(sum(t.calls for t in self._tallies.values()) - with_node, 0)
        self._sampled_share = sampled_ns and sampled_ns / max([1, *map(_cpu_ns, self._tallies.values())])

        hits = row.tallies.hits
        mean = prices.of(row, hits).times(1 / (hits.total() or 1))
        self._one_hit = Added(mean.on_cpu, mean.waiting, doubt=overlap_ns(row), hits=1)
        self._explained = dict.fromkeys(self._tallies, FREE)
        for node in self.nodes.values():
            node.explained = self._one_hit.times(node.calls + 2 * node.calls_below).plus(node.explained)
            self._explained[node.region] = self._explained.get(node.region, FREE).plus(node.explained)
        self._rest = {name: self._unexplained(name, tally) for name, tally in self._tallies.items()}
        self.costs = {name: self._explained[name].plus(rest) for name, rest in self._rest.items()}
        """What hwmon added to each region of this thread."""

    def add_waits_for(self, highest_costs: Mapping[str, float]) -> None:
        """Add the time that the thread may have spun in barriers for others that hwmon slowed more.

        `highest_costs` has, for each region, the most that hwmon added to any one thread.
        """
        for name, tally in self._tallies.items():
            if tally.waiting.spin_ns:
                late = Added(doubt=min(tally.waiting.spin_ns, highest_costs[name] - self.costs[name].most))
                self._rest[name] = self._rest[name].plus(late)
                self.costs[name] = self.costs[name].plus(late)

    def share_out(self) -> dict[str, Share]:
        """Gives each node its share, and returns those of the regions."""
        room = defaultdict[str, Added](lambda: FREE)
        for node in self.nodes.values():
            rest = self._rest.get(node.region, FREE)
            node.of_rest = rest.at_most(node.parent.of_rest) if node.parent else rest
            room[node.region] = room[node.region].plus(node.of_rest)

        in_nested = defaultdict[str, Added](lambda: FREE)
        for node in self.nodes.values():
            if parent := node.parent:
                rest = node.of_rest
                all_room = room[node.region]
                if all_room is not rest:  # Its other nodes may have some of that.
                    rest = rest.at_most(self._rest.get(node.region, FREE).less(all_room.less(rest)))
                least = node.explained.plus(rest)
                parent.in_children = parent.in_children.plus(least)
                in_nested[parent.region] = in_nested[parent.region].plus(least)

        for node in self.nodes.values():
            node.share = _share(node.explained.plus(node.of_rest), node.in_children)
        return {name: _share(cost, in_nested[name]) for name, cost in self.costs.items()}

    def _read_tree(self, throttled: Collection[str]) -> None:
        for path, (calls, reading) in self._row.tallies.tree.nodes.items():
            if path[-1] in throttled:
                continue
            kept = tuple([name for name in path if name not in throttled]) if throttled else path
            if not (node := self.nodes.get(kept)):
                node = self.nodes[kept] = NodeCost(kept[-1], self.nodes.get(kept[:-1]))
            cpu_ns = reading.cpu_time
            node.calls += calls
            node.wall_ns += reading.time
            node.cpu_ns += cpu_ns
            node.self_cpu_ns += cpu_ns
            node.explained = node.explained.plus(self._prices.of_events(self._row, reading.words))
            if node.parent:
                node.parent.self_cpu_ns -= cpu_ns
        for node in reversed(self.nodes.values()):
            if node.parent:
                node.parent.calls_below += node.calls + node.calls_below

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


def _share(whole: Added, in_children: Added) -> Share:
    whole = whole.plus(_FIRST_CALL)
    return Share(whole, whole.less(in_children))


def _cpu_ns(tally: Tally) -> int:
    return sums.cpu_time if (sums := tally.sums()) else 0
