"""Whether a thread enters an inlined copy exactly once for each call in the source.

An optimiser is free to unroll the caller's loop around a copy, to merge that loop into it, or to jump past
it where it knows that the call would do nothing. Nothing records which it did. So the calls are given only
if the code shows all of this:

1. The copy has one entry, all its branches and calls lie behind it, and it does not lead back into its host.
2. No loop of the caller's lies inside it.
3. It is there only once: none of its calls and loops is followed by a twin from the same place in the source.
4. Something in it happens once for each call: the mark that gcc puts where it begins, a call, or a loop.
5. No call can have been dropped for doing nothing.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Set
from functools import cached_property

from hwmon.kernel.moved import Effect
from hwmon.symbols.binary import Binary, per_binary
from hwmon.symbols.code.graph import Graph, graph_of, reach
from hwmon.symbols.code.instructions import read_body
from hwmon.symbols.code.optimisation import is_optimised
from hwmon.symbols.code.references import callee_of
from hwmon.symbols.dwarf.encoding import At, Tag
from hwmon.symbols.dwarf.entries import Entry, Unit
from hwmon.symbols.dwarf.functions import definitions, is_from_gcc, name_of
from hwmon.symbols.dwarf.linetable import Place, line_table
from hwmon.symbols.elf.symbol_table import Symbol
from hwmon.symbols.inlining.edges import declared_entry
from hwmon.symbols.names.source_names import without_arguments
from hwmon.symbols.sites import CopyCode

# A compiler makes one call of these out of a whole loop, which may be the caller's.
_MADE_FROM_LOOPS = re.compile(r"(__)?(mem(set|cpy|move|cmp|chr)|bcmp|rawmemchr|strlen)")
_MOST_CALLEES = 64
_MOST_TESTS = 12


def tells_calls(copy: CopyCode, code: Set[int], entry: int) -> bool:
    """`code` is what counts as inside the copy, and `entry` is the only way in."""
    return _Evidence(copy, code, entry).is_enough()


class _Evidence:
    def __init__(self, copy: CopyCode, code: Set[int], entry: int) -> None:
        self._copy = copy
        self._code = code
        self._entry = entry
        self._graph = graph_of(copy.binary, copy.host)
        self._unit = copy.origin.unit
        self._looping = self._graph.in_loops(code)
        self._calls = self._with_effect(code, Effect.CALL)
        self._mark = declared_entry(copy.origin) if _has_marks(copy.origin) else None

    def is_enough(self) -> bool:
        copy, graph = self._copy, self._graph
        reachable = reach([graph.entry], graph.after)
        deciding = self._with_effect(copy.own & reachable.keys(), Effect.BRANCH, Effect.CALL)
        if not deciding <= self._code or not self._with_effect(self._looping, Effect.BRANCH) <= copy.own:
            return False
        if self._may_reenter_host():
            return False
        if not is_optimised(copy.binary, copy.host):
            return True
        if not (self._looping or any(map(self._is_written_call, self._calls))):
            return False
        if self._mark:
            if _declared_place(copy.origin) in _places_with_stray_marks(copy.binary, self._unit):
                return False
        elif self._may_have_vanished_elsewhere():
            return False
        if self._is_repeated() or self._may_have_lost_calls():
            return False
        return bool(self._mark and self._runs_once(self._mark)) or self._has_own_call_or_loop()

    def _with_effect(self, addresses: Set[int], *effects: Effect) -> set[int]:
        return {address for address in addresses if self._graph.steps[address].effect in effects}

    def _inside(self, address: int) -> list[int]:
        return [after for after in self._graph.after(address) if after in self._code]

    def _place(self, address: int) -> Place | None:
        return line_table(self._unit).place_at(address)

    def _is_written_call(self, call: int) -> bool:
        return not _MADE_FROM_LOOPS.match(callee_of(self._copy.binary, self._graph.steps[call]))

    def _may_reenter_host(self) -> bool:
        """An exit of the inner call would be taken for the outer's. Only direct calls are followed."""
        binary, host = self._copy.binary, self._copy.host
        targets = list(filter(None, (self._graph.steps[call].target for call in sorted(self._calls))))
        for number, target in enumerate(targets):
            if number == _MOST_CALLEES or host.name == "main" or host.address in targets:
                break
            targets += [callee for callee in _direct_callees(binary, target) if callee not in targets]
        return host.address in targets

    def _may_have_vanished_elsewhere(self) -> bool:
        """Without marks, nothing is left of a copy that does nothing.

        That is common for a template, for a destructor, and where a test decides whether there is work.
        """
        scopes = name_of(self._copy.origin).scopes
        if scopes[-1].startswith("~") or any(without_arguments(scope) != scope for scope in scopes):
            return True
        return not self._looping and not self._is_unavoidable(self._calls)

    def _may_have_lost_calls(self) -> bool:
        """`if (n > 0) f(n);` looks the same as a call of an f that has lost its own test of n.

        So does a loop from 1, and one from 0 whose first round was dropped. gcc does that to any loop, and
        clang only to an innermost one.
        """
        graph = self._graph
        if self._begins_with_a_call():
            return False
        exits = {after for address in self._code for after in graph.after(address)} - self._code
        if self._entry in reach(exits, graph.after):
            loop = _loop_through(self._entry, graph, graph.steps.keys())
            if is_from_gcc(self._unit) or not graph.in_loops(loop - {self._entry}):
                return True
        return self._may_be_passed_by()

    def _begins_with_a_call(self) -> bool:
        """gcc marks every statement, also a test that it has removed. That one's line has no code left."""
        if not self._mark or not self._runs_once(self._mark):
            return False
        steps = self._graph.steps
        table = line_table(self._unit)
        run = [steps[self._mark]]
        while run[-1].effect in (Effect.PLAIN, Effect.PADDING) and run[-1].end in self._code:
            run.append(steps[run[-1].end])
        if run[-1].effect is not Effect.CALL or not self._is_written_call(run[-1].address):
            return False
        statements = table.statements_in(range(self._mark, run[-1].end))
        if (start := _declared_place(self._copy.origin)) not in statements:
            return False
        inner_starts = {_declared_place(inner) for inner, _ in self._inner_copies}
        lines = Counter(place[:2] for place in set(statements[statements.index(start) + 1 :]) - inner_starts)
        with_code = {place[:2] for step in run if (place := self._place(step.address))}
        for inner, _ in self._inner_copies:
            with_code.add((inner.number(At.CALL_FILE) or 0, inner.number(At.CALL_LINE) or 0))
        return all(line in with_code and number == 1 for line, number in lines.items())

    def _may_be_passed_by(self) -> bool:
        """Whether anything but the tests of the loops around it decides if it runs."""
        graph, entry = self._graph, self._entry
        later = reach(graph.after(entry), graph.after)
        earlier = reach([entry], graph.predecessors.__getitem__)
        unavoidable = reach([graph.entry], graph.after, [entry])
        deciding = list(_deciding_branches(graph, entry))
        loop_tests = set()
        others = []
        for branch in deciding:
            ends_loop = not all(after in earlier for after in graph.after(branch))
            comes_after = branch not in unavoidable or entry in reach([graph.entry], graph.after, [branch])
            if branch in later and (ends_loop or comes_after):
                loop_tests.add(self._place(branch))
            elif branch in self._copy.own or entry not in later:
                return True
            else:
                others.append(branch)
            deciding += [outer for outer in _deciding_branches(graph, branch) if outer not in deciding]
            if len(deciding) > _MOST_TESTS:
                return True
        # The test that skips a loop altogether comes from the same place as the one that repeats it.
        return any(self._place(branch) not in loop_tests - {None} for branch in others)

    def _runs_once(self, address: int) -> bool:
        """Whether each way through the copy passes the address once. It may also come just before."""
        graph = self._graph
        if address in self._code:
            return not self._repeats(address) and self._is_unavoidable({address})
        while address != self._entry and address in graph.steps and len(graph.predecessors[address]) < 2:
            if graph.steps[address].effect not in (Effect.PLAIN, Effect.PADDING):
                return False
            address = graph.steps[address].end
        return address == self._entry and len(graph.predecessors[address]) == 1

    def _repeats(self, address: int) -> bool:
        return address in reach(self._inside(address), self._inside)

    def _is_unavoidable(self, addresses: Set[int]) -> bool:
        passed = reach([self._entry], self._inside, addresses).keys() - addresses
        return all(self._inside(address) == self._graph.after(address) != [] for address in passed)

    @cached_property
    def _single_calls(self) -> set[int]:
        return {call for call in self._calls if not self._repeats(call)}

    @cached_property
    def _loops(self) -> list[set[int]]:
        """The instructions of each outermost loop in the copy."""
        loops = []
        left = self._with_effect(self._looping, Effect.BRANCH)
        while left:
            if loop := _loop_through(left.pop(), self._graph, self._code):
                loops.append(loop)
                left -= loop
        return loops

    def _is_repeated(self) -> bool:
        """Twins on ways that exclude each other are no repetition."""
        twins = defaultdict[object, list[int]](list)
        for call in self._single_calls:
            twins[self._source_of(call), self._graph.steps[call].target].append(call)
        for loop in self._loops:
            tests = {self._source_of(at): at for at in loop if not loop.issuperset(self._graph.after(at))}
            for place, test in tests.items():
                twins[place].append(test)
        return any(
            len(reach([first], self._inside).keys() & group) > 1
            for group in twins.values()
            if len(group) > 1
            for first in group
        )

    def _source_of(self, address: int) -> tuple[Place | None, Entry | None]:
        """Two calls of one inner function have the same places, but are different copies."""
        holders = (copy for copy, spans in reversed(self._inner_copies) if any(address in s for s in spans))
        return self._place(address), next(holders, None)

    @cached_property
    def _inner_copies(self) -> list[tuple[Entry, list[range]]]:
        return [(copy, copy.ranges()) for copy in _copies_inside(self._copy.origin)]

    def _has_own_call_or_loop(self) -> bool:
        """The loop of `while (f());` may be all f's by its lines, but no block of f holds all its tests."""
        if any(self._is_written_call(call) and self._place(call) for call in self._single_calls):
            return True
        blocks = [
            {address for span in block.ranges() for address in self._graph.within(span)}
            for block in _blocks(self._copy.origin)
        ]
        tests = [self._with_effect(loop, Effect.BRANCH) for loop in self._loops]
        return bool(tests) and all(any(each <= block for block in blocks) for each in tests)


def _loop_through(address: int, graph: Graph, code: Set[int]) -> set[int]:
    """The instructions of `code` that lie on a cycle with the address."""

    def after(at: int) -> list[int]:
        return [each for each in graph.after(at) if each in code]

    before = reach([address], lambda at: (each for each in graph.predecessors[at] if each in code))
    return reach(after(address), after).keys() & before.keys()


def _copies_inside(scope: Entry) -> Iterator[Entry]:
    """The inlined copies in a scope, at any depth. Each comes before those inside it."""
    for child in scope.children():
        if child.tag == Tag.INLINED:
            yield child
        if child.tag in (Tag.INLINED, Tag.BLOCK):
            yield from _copies_inside(child)


def _blocks(scope: Entry) -> Iterator[Entry]:
    for child in scope.children():
        if child.tag == Tag.BLOCK:
            yield child
        elif child.tag == Tag.INLINED:
            yield from _blocks(child)


def _deciding_branches(graph: Graph, target: int) -> Iterator[int]:
    """The branches of which only one way is sure to come to the target before the function returns."""
    ends = [
        address
        for address, step in graph.steps.items()
        if step.effect is Effect.RETURN or (step.is_branch and step.target not in graph.steps)
    ]
    leading = reach([target], graph.predecessors.__getitem__)
    if reach([target], graph.after).keys().isdisjoint(ends):  # It runs for ever, or ends by calling exit.
        ends += [address for address in graph.steps if address not in leading]
    escaping = reach(ends, graph.predecessors.__getitem__, [target]).keys() - {target}
    for address in leading:
        ways = graph.after(address)
        may_escape = any(way in escaping for way in ways)
        if may_escape and any(way in leading and way not in escaping for way in ways):
            yield address


@per_binary
def _direct_callees(binary: Binary, address: int) -> list[int]:
    function: Symbol | None = binary.function_at(address)
    if not function or not function.name or function.address != address:
        return []
    return sorted(read_body(binary, function).callees)


def _has_marks(copy: Entry) -> bool:
    """After dwz or link-time optimisation, the function's file is a number in another unit's table."""
    is_declared_here = copy.holder_of(At.DECL_FILE).unit is copy.unit
    return is_from_gcc(copy.unit) and is_declared_here and _declared_place(copy) is not None


@per_binary
def _places_with_stray_marks(binary: Binary, unit: Unit) -> set[Place]:
    """Where those functions are declared whose beginning gcc has marked in an unexpected place.

    That is a place which is neither a copy's declared entry nor in the function's own code.
    """
    declared = Counter[tuple[int | None, Place | None]]()
    for copy in unit.entries({Tag.INLINED}):
        if copy.ranges():
            declared[declared_entry(copy), _declared_place(copy)] += 1
    own_code = defaultdict[Place | None, list[range]](list)
    for function in definitions(unit):
        own_code[_declared_place(function)] += function.ranges()
    functions = {place for _, place in declared}
    return {
        place
        for (address, place), marks in Counter(line_table(unit).statements).items()
        if place in functions and marks > declared[address, place]
        if not any(address in span for span in own_code[place])
    }


def _declared_place(function: Entry) -> Place | None:
    file, line, column = (
        function.holder_of(at).number(at) for at in (At.DECL_FILE, At.DECL_LINE, At.DECL_COLUMN)
    )
    return Place(file, line, column or 0) if file is not None and line else None
