"""Where a thread enters and leaves an inlined copy.

Debug information tells which instructions came from the function, but the compiler mixes them with
the caller's, moves some far away and duplicates others. So the edges come from the control-flow
graph: a stretch begins at one entry, passes over short runs of the caller's instructions, and ends
where no more of the copy follows.
"""

from collections import deque
from collections.abc import Collection, Iterable, Sequence, Set
from typing import NamedTuple

from hwmon.kernel.moved import Effect
from hwmon.symbols.code.graph import Graph, reach
from hwmon.symbols.decoding.model import STACK_POINTERS, Instruction
from hwmon.symbols.dwarf.encoding import At
from hwmon.symbols.dwarf.entries import Entry
from hwmon.symbols.sites import CopyCode

# A stretch passes over this many of the caller's instructions in a row, but no call or loop.
_MAX_GAP = 48
_MAX_STRETCHES = 16
_STRAIGHT = (Effect.PLAIN, Effect.PADDING, Effect.JUMP)


class Stretch(NamedTuple):
    """`code` can be reached from `entry`. At the exits in `tail_jumps`, it leaves for another function."""

    entry: int
    code: frozenset[int]
    exits: frozenset[int]
    tail_jumps: frozenset[int]


class Cover(NamedTuple):
    """The code that counts as inside a copy, and where it begins. If `is_whole`, that has all its work."""

    entries: list[int]
    code: frozenset[int]
    is_whole: bool


def declared_entry(copy: Entry) -> int | None:
    return copy.address(At.ENTRY_PC, copy.ranges()[0].start)


def _after(graph: Graph, own: Set[int], address: int) -> list[int]:
    """A computed jump in the copy is a switch of its own."""
    if graph.is_computed_jump(address):
        return [orphan for orphan in graph.orphans if orphan in own and address in own]
    return graph.successors[address]


def _jumps_out(graph: Graph, own: Set[int], address: int) -> bool:
    step = graph.steps[address]
    if graph.is_computed_jump(address):
        return not _after(graph, own, address)
    return step.is_branch and step.target not in graph.steps


def _leaves(graph: Graph, own: Set[int], address: int) -> bool:
    """A return or a tail jump is an exit and part of the copy at once."""
    return graph.steps[address].effect is Effect.RETURN or _jumps_out(graph, own, address)


def stretches_of(
    graph: Graph, copy: CopyCode, code: Set[int], entries: Set[int], work: Set[int]
) -> list[Stretch]:
    """One for each way into `code` that is among `entries`, or that leads past those to some of `work`."""

    def inside(address: int) -> list[int]:
        return [after for after in _after(graph, copy.own, address) if after in code]

    ways_in = sorted(at for at in code if at == graph.entry or not set(graph.predecessors[at]) <= code)
    found = [
        at for at in ways_in if at in entries or not work.isdisjoint(reach([at], inside, set(ways_in) - {at}))
    ]
    for entry in sorted(entries & code):  # No branch leads to a case of a switch, or to a handler.
        if entry not in reach(found, inside):
            found.append(entry)
    return [_stretch(graph, copy, entry, frozenset(reach([entry], inside))) for entry in found]


def _stretch(graph: Graph, copy: CopyCode, entry: int, code: frozenset[int]) -> Stretch:
    final = {address for address in code if _leaves(graph, copy.own, address)}
    exits = final | {after for address in code for after in _after(graph, copy.own, address)} - code
    if any(graph.is_computed_jump(address) for address in code - final):
        # Its table may also lead straight out of the copy.
        exits |= ({graph.steps[address].end for address in code} & graph.steps.keys()) - code
    tail_jumps = {address for address in final if _jumps_out(graph, copy.own, address)}
    # A copy that jumps to the function's own .part goes on until that ends, so that the two are one call.
    for jump, end in copy.onward:
        if jump in final:
            exits = exits - {jump} | {end}
            tail_jumps.discard(jump)
    return Stretch(entry, code, frozenset(exits), frozenset(tail_jumps))


def is_certain(graph: Graph, copy: CopyCode, stretch: Stretch) -> bool:
    """Whether the stretch is exactly the copy, with one way in and one way out."""
    steps, code = graph.steps, stretch.code
    differs = any(steps[address].effect is not Effect.PADDING for address in code ^ copy.own)
    # Through a call, the thread may come to the exit in a deeper frame, or never.
    goes_away = any(steps[at].effect is Effect.CALL or graph.is_computed_jump(at) for at in code)
    side_entries = not all(code.issuperset(graph.predecessors[at]) for at in code - {stretch.entry})
    is_loop_head = not code.isdisjoint(graph.predecessors[stretch.entry])
    return len(stretch.exits) == 1 and not (differs or goes_away or side_entries or is_loop_head)


def _stores(step: Instruction) -> bool:
    """Other than to the stack."""
    return step.stores and not (step.memory and step.memory.base in STACK_POINTERS)


class InlinedCopy:
    def __init__(self, graph: Graph, ranges: Iterable[range], declared_entry: int | None) -> None:
        self._graph = graph
        self.own = {address for span in ranges for address in graph.within(span)}
        # An optimiser credits some of a loop's counters and pointers to no function. Such a loop is still
        # the copy's if the caller has no branch, call or store in it.
        self.own |= graph.in_loops(self._with_glue())
        self._declared_entry = declared_entry if declared_entry in graph.steps else None
        self.loops = graph.in_loops(self.own)
        self.calls = {
            address
            for address in self.own
            if graph.steps[address].effect is Effect.CALL or _jumps_out(graph, self.own, address)
        }
        # What a compiler cannot have hoisted out of a call that never happens.
        self.work = (
            self.loops | self.calls | {address for address in self.own if _stores(graph.steps[address])}
        )

    def _with_glue(self) -> Collection[int]:
        """The copy's instructions, and those after them that neither decide nor write anything."""

        def is_glue(address: int) -> bool:
            step = self._graph.steps[address]
            return step.effect in _STRAIGHT and not _stores(step)

        return reach(self.own, lambda address: filter(is_glue, self._graph.successors[address]))

    def cover(self) -> Cover:
        """Add entries until no work of the copy can be reached outside of their code."""
        regions: dict[int, set[int]] = {}
        entry = self._first_entry()
        while entry is not None and len(regions) < _MAX_STRETCHES:
            regions[entry] = self._region(entry)
            entry = self._next_entry(regions, self.work)
        if len(regions) > 1:
            # One without work is set-up that was hoisted out of the caller's loop, and not a call.
            regions = {start: code for start, code in regions.items() if not self.work.isdisjoint(code)}
        entries = [self._before_loop(start, code) for start, code in regions.items()]
        is_whole = entry is None and bool(regions or not self.own)
        return Cover(entries, frozenset(entries).union(*regions.values()), is_whole)

    def gaps_within_a_call(self, entries: Sequence[int]) -> set[int]:
        """The code from the first entry to each one that cannot be reached without passing the first."""
        graph, first = self._graph, entries[0]
        bypassing = reach([graph.entry], graph.after, [first])
        later = [entry for entry in entries[1:] if entry not in bypassing]
        ahead = reach([first], graph.after, later)
        return set(reach(later, graph.predecessors.__getitem__, [first])).intersection(ahead)

    def _after(self, address: int) -> list[int]:
        return _after(self._graph, self.own, address)

    def _first_entry(self) -> int | None:
        if self._declared_entry is not None:
            entry = self._past_callers_code(self._declared_entry)
            if not self._region(entry).isdisjoint(self.work or self.own):
                return entry
        branches = {address for address in self.own if self._graph.steps[address].is_branch}
        return self._next_entry({}, self.work | branches) or self._next_entry({}, self.own)

    def _past_callers_code(self, entry: int) -> int:
        """gcc may declare an entry that still has some of the caller's instructions ahead of it."""
        graph = self._graph
        while entry not in self.own and graph.steps[entry].effect is Effect.PLAIN:
            if graph.predecessors.get(graph.steps[entry].end) != [entry]:
                break
            entry = graph.steps[entry].end
        return entry

    def _next_entry(self, regions: dict[int, set[int]], wanted: Collection[int]) -> int | None:
        """Where the copy begins, on the way to the first wanted instruction that no region covers."""
        graph = self._graph
        entries = regions.keys()
        exits = {a for code in regions.values() for at in code for a in self._after(at) if a not in code}
        outside = reach([graph.entry, *sorted(exits)], graph.after, entries)
        if not regions and self.own.isdisjoint(outside):  # the copy is in an exception handler
            outside = reach(graph.orphans, graph.after)
        address = next((a for a in outside if a in wanted and a not in entries), None)
        if address is None:
            return None
        # Go back to the copy's first instruction on the straight way here.
        first, before, gap = address, outside[address], 0
        while before is not None and gap < _MAX_GAP:
            if before in self.own:
                first, gap = before, 0
            elif graph.steps[before].effect not in (Effect.PLAIN, Effect.PADDING):
                break
            if len(graph.predecessors[before]) > 1 and before not in self.own:
                break  # what comes before the head of a caller's loop runs once for many calls
            before, gap = outside[before], gap + 1
        return first

    def _region(self, entry: int) -> set[int]:
        """The instructions on the way from `entry` to more of the copy."""
        graph = self._graph
        near = self._nearby(entry, ())
        near = self._nearby(entry, graph.in_loops(near - self.own))
        onward = {address: [a for a in self._after(address) if a in near and a != entry] for address in near}
        backward: dict[int, list[int]] = {address: [] for address in near}
        for address, successors in onward.items():
            for successor in successors:
                backward[successor].append(address)
        return {entry, *reach((near & self.own) - self._lead_in(entry, near), backward.__getitem__)}

    def _lead_in(self, entry: int, near: set[int]) -> set[int]:
        """What was scheduled ahead of the entry, and so belongs to the next call, unless the copy loops.

        That is the code which follows a branch of the caller's, and comes back to the entry without any work.
        """
        graph = self._graph
        branches = {at for at in near - self.own if graph.steps[at].effect is Effect.BRANCH}
        lead_in = set(reach([entry], lambda at: (a for a in graph.predecessors[at] if a in near), self.work))
        this_call = reach([entry], lambda at: (a for a in self._after(at) if a in near), branches)
        lead_in -= self.work | this_call.keys()
        while len(before := graph.predecessors[entry]) == 1 and before[0] not in self.work | lead_in:
            entry = before[0]
            lead_in.add(entry)
        return lead_in

    def _nearby(self, entry: int, barriers: Collection[int]) -> set[int]:
        gaps, queue = {entry: 0}, deque([entry])
        while queue:
            address = queue.popleft()
            for successor in self._after(address):
                gap = 0 if successor in self.own else gaps[address] + 1
                if gap and (successor in barriers or self._graph.steps[successor].effect is Effect.CALL):
                    continue
                if gap < gaps.get(successor, _MAX_GAP):
                    gaps[successor] = gap
                    queue.append(successor)
        return set(gaps)

    def _before_loop(self, entry: int, region: set[int]) -> int:
        """If the copy begins with its loop, enter one instruction earlier, so as to stop only once."""
        before = self._graph.predecessors[entry]
        outer = [address for address in before if address not in region]
        if len(outer) != 1 or len(before) == 1:
            return entry
        return outer[0] if self._graph.steps[outer[0]].effect in _STRAIGHT else entry
