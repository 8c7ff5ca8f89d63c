"""What a region cost one thread: the sum of its outermost calls in callgrind's graph."""

from collections import Counter
from collections.abc import Sequence, Set
from enum import Enum
from typing import NamedTuple

from hwmon.session.simulated.call_graph import Arc, CallGraph, GraphNode, Place, reachable
from hwmon.session.simulated.dumps import Costs
from hwmon.session.simulated.workers import StartedBodies, is_run_by_its_starter
from hwmon.symbols.sites import CodeSite

_CALLED = ("function", "clone", "openmp", "coroutine")
STACK_SWITCHES = ("swapcontext", "jump_fcontext")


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
    THROUGH_LIBFFI = (
        "may have been called through libffi, as by ctypes, and callgrind mixed its cost with other code's, "
        "so those calls are left out. Measure a function that it calls."
    )
    NESTING = (
        "stands for several functions or OpenMP bodies, and some calls may have been inside others, so those "
        "are left out. Give the name of one function, with its signature, or keep the program's symbols."
    )
    SHARED_BODY = (
        "starts a parallel region or task that is also started outside it. callgrind adds up a worker's "
        "shares of both, so they are left out. Measure the function that holds the directive, or simulate "
        "with OMP_NUM_THREADS=1."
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
    """`calls` has the thread's shares of OpenMP bodies too, and `invocations` has not."""

    calls: int
    invocations: int
    costs: Costs
    omissions: frozenset[Omission]


def entries_of(sites: Sequence[CodeSite]) -> set[Place]:
    return {(site.object, site.address) for site in sites if site.kind in _CALLED}


def cost_of(graph: CallGraph, sites: Sequence[CodeSite], started: StartedBodies) -> RegionCost:
    entries = entries_of(sites)
    bodies = {(site.object, site.address) for site in sites if site.kind == "openmp"} | (
        started.own - entries
    )
    arcs = [arc for place in entries | bodies for arc in graph.arcs_to.get(place, ())]
    members = {arc.callee for arc in arcs}
    inside = reachable(graph.callees, members)
    if any(node.name.startswith(STACK_SWITCHES) for node in inside):
        return RegionCost(0, 0, Counter(), frozenset([Omission.STACKS]))
    omissions = set()
    for site in sites:
        place = site.object, site.address
        executed = graph.executions.get(place, Counter())
        if place in entries:
            if executed.total() > sum(graph.calls[arc] for arc in graph.arcs_to.get(place, ())):
                omissions.add(Omission.NOT_CALLED)
        elif site.kind == "inline" and executed.keys() - members:
            omissions.add(Omission.INLINED)
    nesting = _Nesting(graph, members, inside)
    for place in started.shared.keys() - entries:
        for arc in graph.arcs_to.get(place, ()):
            if not is_run_by_its_starter(arc, started.shared[place]) and not nesting.is_under_a_member(arc):
                omissions.add(Omission.SHARED_BODY)
    calls = 0
    invocations = 0
    costs = Counter[str]()
    for arc in arcs:
        is_outermost = nesting.is_outermost(arc)
        if is_outermost is None:
            omissions.add(Omission.NESTING)
        elif is_outermost:
            calls += graph.calls[arc] or 1  # A forked child finishes a call that its parent made.
            invocations += 0 if arc.place in bodies else graph.calls[arc]
            costs.update(graph.costs[arc])
    return RegionCost(calls, invocations, costs, frozenset(omissions))


class _Nesting:
    """callgrind marks a call of a function inside itself, but not inside another function of the region."""

    def __init__(self, graph: CallGraph, members: Set[GraphNode], inside: Set[GraphNode]) -> None:
        self._graph = graph
        self._members = members
        self._inside = inside
        self._outside: Set[GraphNode] = frozenset()
        if len(members) > 1 or not members.isdisjoint(graph.restored):
            self._outside = reachable(graph.callees, graph.callees.keys() - inside, members)
        self._under_others: dict[GraphNode, set[GraphNode]] = {}

    def is_under_a_member(self, arc: Arc) -> bool:
        return any(frame <= self._members for frame in self._graph.stack_of(arc).frames)

    def is_outermost(self, arc: Arc) -> bool | None:
        """None if its caller ran both inside the region and outside it."""
        if arc.is_recursive or self.is_under_a_member(arc):
            return False
        frames, is_whole = self._graph.stack_of(arc)
        if any(frame & self._members for frame in frames):
            return None
        if is_whole:
            return True
        if arc.callee not in self._under_others:
            others = self._members - {arc.callee}
            self._under_others[arc.callee] = reachable(self._graph.callees, others, {arc.callee})
        under_a_member: Set[GraphNode] = self._under_others[arc.callee]
        if (callers := self._graph.restored.get(arc.callee)) and arc.caller.name not in callers:
            under_a_member = self._inside  # After a call that it has missed, callgrind marks no recursion.
        if not frames[-1] & under_a_member:
            return True
        return None if frames[-1] & self._outside else False
