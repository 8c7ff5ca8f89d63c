"""A function's control-flow graph, with one node for each instruction."""

from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Collection, Container, Iterable
from functools import lru_cache

from hwmon.kernel.moved import Effect
from hwmon.symbols.binary import Binary
from hwmon.symbols.code.instructions import Body, read_body
from hwmon.symbols.elf.symbol_table import Symbol

Edges = Callable[[int], Iterable[int]]


def reach(starts: Iterable[int], edges: Edges, stops: Container[int] = ()) -> dict[int, int | None]:
    """Each node that can be reached, nearest first, with the node before it. Paths end at `stops`."""
    reached: dict[int, int | None] = dict.fromkeys(starts)
    queue = deque(reached)
    while queue:
        node = queue.popleft()
        if node in stops:
            continue
        for neighbour in edges(node):
            if neighbour not in reached:
                reached[neighbour] = node
                queue.append(neighbour)
    return reached


class Graph:
    """`orphans` start the code that no direct branch reaches: switch cases and exception handlers."""

    def __init__(self, body: Body) -> None:
        self.entry = body.entry
        self.steps = body.instructions
        self._sorted = sorted(self.steps)
        self.successors: dict[int, list[int]] = {}
        self.predecessors: dict[int, list[int]] = {address: [] for address in self.steps}
        for address, step in self.steps.items():
            targets = (step.end if step.falls_through else None, step.target if step.is_branch else None)
            self.successors[address] = [t for t in targets if t is not None and t in self.steps]
        self.orphans: list[int] = []
        live = set(reach([self.entry] if self.steps else [], self.successors.__getitem__))
        for address, step in self.steps.items():
            if address not in live and step.effect not in (Effect.PADDING, Effect.TRAP):
                self.orphans.append(address)
                live.update(reach([address], self.successors.__getitem__, live))
        for address in live:
            for successor in self.successors[address]:
                self.predecessors[successor].append(address)

    def within(self, span: range) -> list[int]:
        return self._sorted[bisect_left(self._sorted, span.start) : bisect_left(self._sorted, span.stop)]

    def is_computed_jump(self, address: int) -> bool:
        return self.steps[address].effect is Effect.JUMP and self.steps[address].target is None

    def after(self, address: int) -> list[int]:
        """The successors, where a computed jump may go to any orphan."""
        return self.orphans if self.is_computed_jump(address) else self.successors[address]

    def in_loops(self, nodes: Collection[int]) -> set[int]:
        """Those of `nodes` that lie on a cycle of `nodes`, or between two."""
        left = set(nodes)
        queue = deque(left)
        while queue:
            node = queue.popleft()
            sides = self.successors[node], self.predecessors[node]
            if node in left and any(left.isdisjoint(side) for side in sides):
                left.remove(node)
                queue.extend(other for side in sides for other in side if other in left)
        return left


@lru_cache(maxsize=256)
def graph_of(binary: Binary, function: Symbol) -> Graph:
    return Graph(read_body(binary, function))
