"""What the calls of regions cost, by the regions that they were nested in."""

from collections.abc import Mapping

from hwmon.counting.active_time import ActiveTime
from hwmon.counting.calls.waiting import NO_WAITING, Waiting
from hwmon.counting.reading import Reading

MOST_NODES = 32768

RegionPath = tuple[str, ...]
"""Names of regions, outermost first."""


class CallTree:
    """For each path, its calls and their inclusive cost. Once it is full, new paths are left out.

    A path's parent is always there too.
    """

    __slots__ = ("active", "is_cut", "is_unsure", "nodes", "waiting")

    def __init__(self, active: Mapping[RegionPath, ActiveTime] | None = None) -> None:
        self.active = active
        """The active time of each path, which all threads share. It is None where there can be no tree."""
        self.waiting: dict[RegionPath, Waiting] = {}
        self.nodes: dict[RegionPath, tuple[int, Reading]] = {}
        self.is_cut = False
        """Some paths are missing."""
        self.is_unsure = False
        """Some calls may be under the wrong parent."""

    def add(self, path: RegionPath, calls: int, cost: Reading) -> None:
        """Every counted call belongs in one node, also one that is nested in nothing."""
        if node := self.nodes.get(path):
            self.nodes[path] = node[0] + calls, node[1].plus(cost)
        elif self._make_room(path, cost):
            self.nodes[path] = calls, cost

    def add_waiting(self, path: RegionPath, more: Waiting) -> None:
        self.waiting[path] = self.waiting.get(path, NO_WAITING).plus(more)

    def merge(self, other: "CallTree") -> None:
        """Add the other tree's nodes. Its waiting is left out, since that is told for each thread."""
        if self.nodes:
            for path, (calls, cost) in other.nodes.items():
                self.add(path, calls, cost)
        else:
            self.nodes.update(other.nodes)
        self.is_cut |= other.is_cut
        self.is_unsure |= other.is_unsure

    def _make_room(self, path: RegionPath, like: Reading) -> bool:
        """Add the missing nodes above it. Callees end first, and must not take the last room from callers."""
        known = len(path) - 1
        while known and path[:known] not in self.nodes:
            known -= 1
        for depth in range(known + 1, len(path)):
            if len(self.nodes) < MOST_NODES:
                self.nodes[path[:depth]] = 0, like.since(like)
        has_room = len(self.nodes) < MOST_NODES
        self.is_cut |= not has_room
        return has_room
