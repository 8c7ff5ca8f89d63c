"""What each function cost with all that it called, by the rules of -f.

For most functions that is the sum of the calls which callgrind does not mark as recursive. The others go the
longer way of a region: one with several entries, and one above an OpenMP start or a switch of stacks.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from hwmon.session.simulated.call_graph import CallGraph, GraphNode, Place, reachable
from hwmon.session.simulated.dumps import Costs
from hwmon.session.simulated.profile.names import FunctionNames, SourceFunction
from hwmon.session.simulated.region_cost import STACK_SWITCHES, cost_of, entries_of
from hwmon.session.simulated.workers import OpenMpWork, StartedBodies, is_start
from hwmon.symbols.elf.reader import DAMAGE
from hwmon.symbols.sites import CodeSite


class CostsWithCallees:
    """The sums over all programs. Those of `incomplete` lack some calls."""

    def __init__(self) -> None:
        self.costs: defaultdict[SourceFunction, Costs] = defaultdict(Counter)
        self.callees: defaultdict[SourceFunction, set[SourceFunction]] = defaultdict(set)
        self.incomplete: set[SourceFunction] = set()

    def add(
        self, graphs: Sequence[CallGraph], own: Sequence[Mapping[SourceFunction, Costs]], names: FunctionNames
    ) -> None:
        """Add one program. `graphs` and the functions' `own` costs have an item for each of its threads."""
        program = _ProgramCalls(graphs, names)
        for caller, callee in program.calls():
            self.callees[caller].add(callee)
        for graph, own_costs in zip(graphs, own, strict=True):
            # A worker never runs the functions above its OpenMP body, yet has a share of them.
            for function in own_costs.keys() | program.started.keys():
                costs, is_whole = program.cost_in(graph, function, own_costs.get(function, Counter()))
                self.costs[function].update(costs)
                if not is_whole:
                    self.incomplete.add(function)


class _ProgramCalls:
    def __init__(self, graphs: Sequence[CallGraph], names: FunctionNames) -> None:
        self._names = names
        self._sites: defaultdict[SourceFunction, list[CodeSite]] = defaultdict(list)
        self._function_of: dict[GraphNode, SourceFunction] = {}
        for (path, address), node in {arc.place: arc.callee for g in graphs for arc in g.calls}.items():
            function = self._function_of[node] = names.at(path, address)
            if function.is_one_function:
                self._sites[function].append(CodeSite(address, node.name, path, self._kind((path, address))))
        openmp = OpenMpWork(graphs, names.binaries)
        self._callees = openmp.callees or _joined(graphs)
        self.started = {
            function: openmp.of_region(entries_of(self._sites[function]))
            for function in self._above([node for node in self._function_of if is_start(node.name)])
        }
        self._switching = self._above([n for n in self._function_of if n.name.startswith(STACK_SWITCHES)])
        self._roots = {graph: self._costs_of_roots(graph) for graph in graphs}

    def calls(self) -> Iterator[tuple[SourceFunction, SourceFunction]]:
        """Who calls whom, through any stubs between them."""
        known = {node for node, function in self._function_of.items() if function.is_one_function}
        unknown = {node: callees for node, callees in self._callees.items() if node not in known}
        for node in known:
            for callee in reachable(unknown, self._callees.get(node, ())) & known:
                yield self._function_of[node], self._function_of[callee]

    def cost_in(self, graph: CallGraph, function: SourceFunction, own: Costs) -> tuple[Costs, bool]:
        """A function's cost with its callees in one thread, and whether that is all of it."""
        binary = self._names.binaries.get(function.object)
        if not function.is_one_function:
            return own, True
        if function in self._switching or (binary and binary.is_go):
            return own, False
        sites = self._sites.get(function, [])
        entries = entries_of(sites)
        arcs = [arc for place in entries for arc in graph.arcs_to.get(place, ())]
        started = self.started.get(function, StartedBodies())
        costs: Costs = Counter()
        is_whole = not started.has_unknown
        if started.own or started.shared or len({arc.callee for arc in arcs}) > 1:
            _, _, costs, omissions = cost_of(graph, sites, started)
            is_whole &= not omissions
        else:
            for arc in arcs:
                if not arc.is_recursive:
                    costs.update(graph.costs[arc])
        if not arcs:
            costs |= own + self._roots[graph].get(function, Counter())
        return costs | own, is_whole

    def _costs_of_roots(self, graph: CallGraph) -> dict[SourceFunction, Costs]:
        """The cost of the calls made by each function that nothing called, such as a signal handler."""
        costs: defaultdict[SourceFunction, Costs] = defaultdict(Counter)
        for arc, own in graph.costs.items():
            if arc.caller not in graph.entries:
                costs[self._names.at(arc.caller.object, graph.call_sites[arc.caller])].update(own)
        return costs

    def _above(self, nodes: Sequence[GraphNode]) -> set[SourceFunction]:
        if not nodes:
            return set()
        callers: defaultdict[GraphNode, set[GraphNode]] = defaultdict(set)
        for caller, callees in self._callees.items():
            for callee in callees:
                callers[callee].add(caller)
        found = (self._function_of.get(node) for node in reachable(callers, nodes))
        return {function for function in found if function and function.is_one_function}

    def _kind(self, place: Place) -> str:
        path, address = place
        binary = self._names.binaries[path]
        with suppress(*DAMAGE):
            if (symbol := binary.function_at(address)) and symbol.name:
                return binary.origin(symbol).kind
        return "function"


def _joined(graphs: Sequence[CallGraph]) -> dict[GraphNode, set[GraphNode]]:
    callees: defaultdict[GraphNode, set[GraphNode]] = defaultdict(set)
    for graph in graphs:
        for caller, own in graph.callees.items():
            callees[caller] |= own
    return callees
