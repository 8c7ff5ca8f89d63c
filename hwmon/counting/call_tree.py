"""What the calls of regions cost, by the regions that they were nested in."""

from hwmon.counting.reading import Reading

MOST_NODES = 4096

RegionPath = tuple[str, ...]
"""Names of regions, outermost first."""


class CallTree:
    """For each path, its calls and their inclusive cost. Once it is full, new paths are left out."""

    __slots__ = ("is_cut", "is_incomplete", "nodes")

    def __init__(self) -> None:
        self.nodes: dict[RegionPath, tuple[int, Reading]] = {}
        self.is_cut = False
        """Some paths are missing. Those that are there are right."""
        self.is_incomplete = False
        """Some regions may have been nested without our seeing it, so the paths cannot be trusted."""

    def add(self, path: RegionPath, calls: int, cost: Reading) -> None:
        """Every counted call belongs in one node, also one that is nested in nothing."""
        if node := self.nodes.get(path):
            self.nodes[path] = node[0] + calls, node[1].plus(cost)
        elif len(self.nodes) < MOST_NODES:
            self.nodes[path] = calls, cost
        else:
            self.is_cut = True
