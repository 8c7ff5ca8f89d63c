"""What the calls of regions cost, by the regions that they were nested in."""

from hwmon.counting.reading import Reading

MOST_NODES = 32768

RegionPath = tuple[str, ...]
"""Names of regions, outermost first."""


class CallTree:
    """For each path, its calls and their inclusive cost. Once it is full, new paths are left out.

    A path's parent is always there too.
    """

    __slots__ = ("is_cut", "is_unsure", "nodes")

    def __init__(self) -> None:
        self.nodes: dict[RegionPath, tuple[int, Reading]] = {}
        self.is_cut = False
        """Some paths are missing."""
        self.is_unsure = False
        """Some calls may be under the wrong parent."""

    def add(self, path: RegionPath, calls: int, cost: Reading) -> None:
        """Every counted call belongs in one node, also one that is nested in nothing."""
        if node := self.nodes.get(path) or self._grow(path, cost):
            self.nodes[path] = node[0] + calls, node[1].plus(cost)

    def merge(self, other: "CallTree") -> None:
        for path, (calls, cost) in other.nodes.items():
            self.add(path, calls, cost)
        self.is_cut |= other.is_cut
        self.is_unsure |= other.is_unsure

    def _grow(self, path: RegionPath, like: Reading) -> tuple[int, Reading] | None:
        """Callees end before their callers, and must not take the last room from them."""
        empty = 0, like.since(like)
        for depth in range(1, len(path) + 1):
            if len(self.nodes) >= MOST_NODES:
                self.is_cut = True
                return None
            self.nodes.setdefault(path[:depth], empty)
        return empty
