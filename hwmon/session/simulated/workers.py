"""Which OpenMP bodies belong to a region: those that are started inside it, whichever thread runs them.

callgrind has a graph for each thread, and nothing that leads from a start to the workers. So a start, which
is a call of the runtime, is tied to the bodies whose addresses its caller takes. The stack at the start says
whether it is inside the region. Where the stack is cut short, the ways to its last frame say so.
"""

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from typing import NamedTuple

from hwmon.session.sampling.libraries import is_openmp_runtime
from hwmon.session.simulated.call_graph import Arc, CallGraph, CallStack, Edges, GraphNode, Place, reachable
from hwmon.session.simulated.valgrind import LLVM_BODY_CALLER, OPENMP_STARTS
from hwmon.symbols.binary import Binary, per_binary
from hwmon.symbols.code.instructions import read_body
from hwmon.symbols.code.references import addresses_used
from hwmon.symbols.elf.reader import DAMAGE

_START = re.compile("|".join(pattern.replace("*", ".*") for pattern in OPENMP_STARTS))
_STARTS_NOTHING = re.compile(
    r"GOMP_(parallel_end|taskwait|taskyield|taskgroup|task_reduction|target_[deu][^x])"
)
_RUNTIME = re.compile(r"(__kmp_api_)?GOMP_|gomp_|__kmp")
_BODY = re.compile(r"\._?omp_")


class OpenMpStart(NamedTuple):
    """Calls of the runtime that hand out work. The stack begins at their caller."""

    stack: CallStack
    bodies: frozenset[GraphNode]


class StartedBodies(NamedTuple):
    """A region's bodies. `shared` are started outside the region too, and come with their starters.

    `has_unknown`: the region starts one that could not be found.
    """

    own: Set[Place] = frozenset()
    shared: Mapping[Place, Set[GraphNode]] = {}
    has_unknown: bool = False


def is_start(name: str) -> bool:
    return bool(_START.fullmatch(name)) and not _STARTS_NOTHING.search(name)


def is_run_by_its_starter(arc: Arc, starters: Set[GraphNode]) -> bool:
    """Such a run is a part of the starter's call, like any callee."""
    if arc.caller.name.startswith(LLVM_BODY_CALLER):
        return any(map(is_start, arc.callers))
    return arc.caller in starters or is_start(arc.caller.name)


class OpenMpWork:
    """The starts and bodies in all the threads of one program."""

    def __init__(self, graphs: Sequence[CallGraph], binaries: Mapping[str, Binary]) -> None:
        self._graphs = graphs
        self._binaries = binaries
        self._starts: list[OpenMpStart] = []
        self._starters: defaultdict[GraphNode, set[GraphNode]] = defaultdict(set)
        self._callees: defaultdict[GraphNode, set[GraphNode]] = defaultdict(set)
        self._entries: defaultdict[GraphNode, set[int]] = defaultdict(set)
        self._bodies: dict[Place, GraphNode] = {}
        calls = [(graph, arc) for graph in graphs for arc in graph.calls if is_start(arc.callee.name)]
        if not calls:
            return
        runtimes = {arc.callee.object for _, arc in calls}
        for graph in graphs:
            for node, entries in graph.entries.items():
                self._entries[node] |= entries
            for arc in graph.calls:
                if arc.caller.object in runtimes or _BODY.search(arc.callee.name):
                    self._bodies[arc.place] = arc.callee
        for graph, arc in calls:
            self._add_start(graph.stack_of(arc))
        self._join_graphs()

    @property
    def callees(self) -> Edges:
        """Who calls whom in all threads, with each body under its starters. Empty if no body is started."""
        return self._callees

    def of_region(self, entries: Set[Place]) -> StartedBodies:
        """`entries` are those of the region's functions."""
        if not self._starts:
            return StartedBodies()
        members = {
            arc.callee for graph in self._graphs for at in entries for arc in graph.arcs_to.get(at, ())
        }
        inside = reachable(self._callees, members)
        if inside.isdisjoint(node for start in self._starts for node in start.stack.frames[0]):
            return StartedBodies()
        outside = reachable(self._callees, self._callees.keys() - inside, members)
        sides = self._sides_of_bodies(members, inside, outside)
        own = set()
        shared = {}
        for place, body in self._bodies.items():
            if sides.get(body) == {True}:
                own.add(place)
            elif sides.get(body) == {True, False}:
                shared[place] = self._starters[body]
        has_unknown = len(self._graphs) > 1 and any(
            not start.bodies and True in _sides(start.stack, members, sides, inside, outside)
            for start in self._starts
        )
        return StartedBodies(own, shared, has_unknown)

    def _sides_of_bodies(
        self, members: Set[GraphNode], inside: Set[GraphNode], outside: Set[GraphNode]
    ) -> dict[GraphNode, set[bool]]:
        """Whether each is started inside the region (True), outside it, or both. Bodies start bodies."""
        sides: dict[GraphNode, set[bool]] = {body: set() for body in self._starters}
        has_grown = True
        while has_grown:
            has_grown = False
            for start in self._starts:
                found = _sides(start.stack, members, sides, inside, outside)
                for body in start.bodies:
                    has_grown |= not found <= sides[body]
                    sides[body] |= found
        return sides

    def _add_start(self, stack: CallStack) -> None:
        frames = stack.frames
        while len(frames) > 1 and all(map(_only_forwards, frames[0])):
            frames = frames[1:]
        if all(_RUNTIME.match(node.name) or is_openmp_runtime(node.object) for node in frames[0]):
            return
        bodies = set()
        for starter in frames[0]:
            for body in self._bodies_used(starter):
                bodies.add(body)
                self._starters[body].add(starter)
        self._starts.append(OpenMpStart(stack._replace(frames=frames), frozenset(bodies)))

    def _bodies_used(self, starter: GraphNode) -> Iterator[GraphNode]:
        if binary := self._binaries.get(starter.object):
            for entry in self._entries.get(starter, ()):
                for address in _addresses_taken(binary, entry):
                    if body := self._bodies.get((starter.object, address)):
                        yield body

    def _join_graphs(self) -> None:
        """One graph for all threads, in which a body is called by its starters and not by the runtime."""
        for graph in self._graphs:
            for caller, callees in graph.callees.items():
                self._callees[caller] |= callees - self._starters.keys()
        for body, starters in self._starters.items():
            for starter in starters:
                self._callees[starter].add(body)


def _sides(
    stack: CallStack,
    members: Set[GraphNode],
    bodies: Mapping[GraphNode, Set[bool]],
    inside: Set[GraphNode],
    outside: Set[GraphNode],
) -> set[bool]:
    """Whether a stack is inside the region (True), outside it, or may be either."""
    if any(frame <= members for frame in stack.frames):
        return {True}
    found = {True} if any(frame & members for frame in stack.frames) else set()
    for frame in stack.frames:
        if frame <= bodies.keys():
            return found.union(*(bodies[body] for body in frame))
    if stack.is_whole:
        return found | {False}
    if stack.frames[-1] & inside:
        found.add(True)
    if stack.frames[-1] & outside:
        found.add(False)
    return found


def _only_forwards(node: GraphNode) -> bool:
    """A PLT entry, which callgrind places in no file, or the loader when it binds one."""
    return not node.object.startswith("/") or node.name.startswith("_dl_runtime_resolve")


@per_binary
def _addresses_taken(binary: Binary, entry: int) -> set[int]:
    with contextlib.suppress(*DAMAGE):
        if function := binary.function_at(entry):
            used = addresses_used(binary, read_body(binary, function))
            return {address for step, address in used if step.target is None}
    return set()
