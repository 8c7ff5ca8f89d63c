"""What a region cost one thread: the sum of its outermost calls in callgrind's graph."""

from collections import Counter
from collections.abc import Iterable, Sequence, Set
from enum import Enum
from typing import NamedTuple

from hwmon.session.simulated.dumps import Arc, CallGraph, Costs, GraphNode
from hwmon.symbols.sites import CodeSite

_CALLED = ("function", "clone", "openmp", "coroutine")
_STACK_SWITCHES = ("swapcontext", "jump_fcontext")


class Omission(Enum):
    """Why a part of a region is missing. Each value follows the region's name in a note."""

    INLINED = (
        "is inlined, and callgrind sees only real calls, so those copies are left out. "
        "Mark it noinline, or measure its caller."
    )
    NOT_CALLED = (
        "was entered without a call that callgrind saw, as a signal handler is, and those times are left "
        "out. Measure a function that it calls."
    )
    NESTING = (
        "stands for several functions, and some calls may have been inside others, so those are left out. "
        "Give the name of one function, with its signature."
    )
    UNREADABLE = (
        "may be in a file that could not be read when its process ended. "
        "Keep the program and its libraries in place until then."
    )
    STACKS = (
        "switches stacks, which callgrind cannot follow, so it is not counted in those threads. "
        "Measure a function that runs between the switches."
    )


class RegionCost(NamedTuple):
    calls: int
    costs: Costs
    omissions: frozenset[Omission]


def cost_of(graph: CallGraph, sites: Sequence[CodeSite]) -> RegionCost:
    entries = {(site.object, site.address) for site in sites if site.kind in _CALLED}
    arcs = [arc for place in entries for arc in graph.arcs_to.get(place, ())]
    members = {arc.callee for arc in arcs}
    inside = _reachable(graph, members)
    if any(node.name.startswith(_STACK_SWITCHES) for node in inside):
        return RegionCost(0, Counter(), frozenset([Omission.STACKS]))
    omissions = set()
    for site in sites:
        place = site.object, site.address
        executed = graph.executions.get(place, Counter())
        if place in entries:
            if executed.total() > sum(graph.calls[arc] for arc in graph.arcs_to.get(place, ())):
                omissions.add(Omission.NOT_CALLED)
        elif site.kind == "inline" and executed.keys() - members:
            omissions.add(Omission.INLINED)
    calls, costs = 0, Counter[str]()
    nesting = _Nesting(graph, members, inside)
    for arc in arcs:
        is_outermost = nesting.is_outermost(arc)
        if is_outermost is None:
            omissions.add(Omission.NESTING)
        elif is_outermost:
            calls += graph.calls[arc] or 1  # A forked child finishes a call that its parent made.
            costs.update(graph.costs[arc])
    return RegionCost(calls, costs, frozenset(omissions))


class _Nesting:
    """callgrind marks a call of a function inside itself, but not inside another function of the region."""

    def __init__(self, graph: CallGraph, members: Set[GraphNode], inside: Set[GraphNode]) -> None:
        self._graph, self._members = graph, members
        self._names = {member.name for member in members}
        self._outside = (
            _reachable(graph, graph.callees.keys() - inside, members) if len(members) > 1 else set()
        )
        self._under_others: dict[GraphNode, set[GraphNode]] = {}

    def is_outermost(self, arc: Arc) -> bool | None:
        """None if its caller ran both inside the region and outside it."""
        if arc.is_recursive or arc.caller in self._members or self._names.intersection(arc.callers):
            return False
        if arc.callee not in self._under_others:
            others = self._members - {arc.callee}
            self._under_others[arc.callee] = _reachable(self._graph, others, {arc.callee})
        under_others = self._under_others[arc.callee]
        if arc.callers:
            origins = {node for node in under_others if node.name == arc.callers[-1]}
        else:
            origins = under_others & {arc.caller}
        if not origins:
            return True
        return None if origins & self._outside else False


def _reachable(
    graph: CallGraph, starts: Iterable[GraphNode], avoiding: Set[GraphNode] = frozenset()
) -> set[GraphNode]:
    found = set(starts)
    waiting = list(found)
    while waiting:
        new = graph.callees.get(waiting.pop(), set()) - found - avoiding
        found |= new
        waiting += new
    return found
