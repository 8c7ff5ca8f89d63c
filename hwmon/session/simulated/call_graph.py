"""Who called whom in one thread, and at what cost, from its dumps."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Set
from typing import NamedTuple, TypeVar

from hwmon.session.simulated.dumps import Costs, Dump, parse_costs
from hwmon.session.simulated.valgrind import CALLERS_KEPT

T = TypeVar("T")
Place = tuple[str, int]
"""An object's path, and an address as nm prints it."""

IN_STACKS_AS = "in-stacks-as"
"""A line that hwmon adds to a function whose call callgrind missed. Stacks name the caller instead."""
_CLANG_BODY = ".omp_"
"""clang numbers its OpenMP bodies anew in each source file, so their names do not tell them apart."""
_THREAD_ROOTS = ("clone", "__clone", "clone3", "__clone3")
"""A new thread begins in the function that made it, but is not inside that function's caller."""


class GraphNode(NamedTuple):
    """A function. `entry` is set where the name is not enough."""

    object: str
    name: str
    entry: int = 0


Edges = Mapping[GraphNode, Set[GraphNode]]


class Arc(NamedTuple):
    """Calls from one function to another, which is entered at `address`.

    `is_recursive`: the callee was active already.
    `callers` names the functions on the stack, innermost first, if callgrind was asked to keep them.
    """

    caller: GraphNode
    callee: GraphNode
    address: int
    is_recursive: bool = False
    callers: tuple[str, ...] = ()

    @property
    def place(self) -> Place:
        return self.callee.object, self.address


class CallStack(NamedTuple):
    """The functions that each frame may be, innermost first. `is_whole`: there are no more frames."""

    frames: list[Set[GraphNode]]
    is_whole: bool


class _CallRecord(NamedTuple):
    arc: Arc
    call_site: int
    calls: int
    costs: Costs


class CallGraph:
    """One thread's calls and their costs, callees included, and who executed each of the `watched` places."""

    def __init__(self, dumps: Iterable[Dump], watched: Container[Place]) -> None:
        self.calls: Counter[Arc] = Counter()
        self.costs: defaultdict[Arc, Costs] = defaultdict(Counter)
        self.executions: defaultdict[Place, Counter[GraphNode]] = defaultdict(Counter)
        self.arcs_to: defaultdict[Place, list[Arc]] = defaultdict(list)
        self.callees: defaultdict[GraphNode, set[GraphNode]] = defaultdict(set)
        self.entries: defaultdict[GraphNode, set[int]] = defaultdict(set)
        self.call_sites: dict[GraphNode, int] = {}
        """An address in each caller."""
        self._callers: defaultdict[tuple[GraphNode, str], set[GraphNode]] = defaultdict(set)
        self.restored: defaultdict[GraphNode, set[str]] = defaultdict(set)
        """The functions that had calls which callgrind missed, each with the names of those callers."""
        self._namesakes: defaultdict[GraphNode, list[int]] = defaultdict(list)
        records = [record for dump in dumps for record in self._read(dump, watched)]
        for address, callee in sorted({(record.arc.address, record.arc.callee) for record in records}):
            if callee.name.startswith(_CLANG_BODY):
                self._namesakes[callee].append(address)
        for record in records:
            self._add(record)
        for (_, address), nodes in self.executions.items():
            for node in nodes.keys() & self._namesakes.keys():
                times = nodes.pop(node)
                nodes[self._function_at(node, address)] += times

    def stack_of(self, arc: Arc) -> CallStack:
        """What callgrind tells of the stack when these calls were made."""
        frames: list[Set[GraphNode]] = [{arc.caller}]
        for name in arc.callers[1:]:
            callers = {node for callee in frames[-1] for node in self._callers.get((callee, name), ())}
            if not callers:
                return CallStack(frames, is_whole=False)
            frames.append(callers)
        return CallStack(frames, is_whole=0 < len(arc.callers) < CALLERS_KEPT)

    def _function_at(self, node: GraphNode, address: int) -> GraphNode:
        entries = self._namesakes.get(node, [])
        position = bisect_right(entries, address)
        return node._replace(entry=entries[position - 1]) if position else node

    def _add(self, record: _CallRecord) -> None:
        arc = record.arc
        caller = self._function_at(arc.caller, record.call_site)
        callee = self._function_at(arc.callee, arc.address)
        arc = arc._replace(caller=caller, callee=callee)
        if arc not in self.calls:
            self.arcs_to[arc.place].append(arc)
        self.calls[arc] += record.calls
        self.costs[arc].update(record.costs)
        self.entries[callee].add(arc.address)
        self.call_sites.setdefault(caller, record.call_site)
        if callee.name not in _THREAD_ROOTS:
            self.callees[caller].add(callee)
        for name in (caller.name, *self.restored.get(caller, ())):
            self._callers[callee, name].add(caller)

    def _read(self, dump: Dump, watched: Container[Place]) -> Iterator[_CallRecord]:
        path = ""
        caller_context = ""
        callee_context = ""
        callee_path = None
        caller = GraphNode("", "")
        lines = iter(dump.text.split("\n"))
        for line in lines:
            if line.startswith("0x"):
                address, instructions, *_ = line.split(maxsplit=2)
                if (place := (path, int(address, 16))) in watched:
                    self.executions[place][caller] += int(instructions)
                continue
            key, _, value = line.partition("=")
            if key == "ob":
                path = value
            elif key == "fn":
                caller_context = value
                caller = GraphNode(path, value.partition("'")[0])
            elif key == IN_STACKS_AS:
                self.restored[caller].add(value)
            elif key == "cob":
                callee_path = value
            elif key == "cfn":
                callee_context = value
            elif key == "calls":
                calls, address = value.split()
                call_site, *numbers = next(lines).split()
                name, is_recursive, callers = _parse_context(callee_context)
                if not callers and (further := _parse_context(caller_context)[2]):
                    callers = (caller.name, *further)[:CALLERS_KEPT]
                arc = Arc(
                    caller, GraphNode(callee_path or path, name), int(address, 0), is_recursive, callers
                )
                callee_path = None
                yield _CallRecord(arc, int(call_site, 0), int(calls), parse_costs(dump.events, numbers))


def _parse_context(context: str) -> tuple[str, bool, tuple[str, ...]]:
    """A context reads NAME'DEPTH'CALLER'CALLER, where all but the name may be missing."""
    name, *rest = context.split("'")
    is_recursive = bool(rest) and rest[0].isdigit()
    return name, is_recursive, tuple(rest[is_recursive:])


def reachable(callees: Mapping[T, Set[T]], starts: Iterable[T], avoiding: Set[T] = frozenset()) -> set[T]:
    """The starts, and all that they call, however indirectly, without passing through one of `avoiding`."""
    found = set(starts)
    waiting = list(found)
    while waiting:
        for node in callees.get(waiting.pop(), ()):
            if node not in found and node not in avoiding:
                found.add(node)
                waiting.append(node)
    return found
