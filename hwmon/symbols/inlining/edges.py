"""Where a thread enters and leaves an inlined copy.

Debug information tells which instructions came from the function, but the compiler mixes them with
the caller's, moves some far away and duplicates others. So the edges come from the control-flow
graph: a stretch begins at one entry, passes over short runs of the caller's instructions, and ends
where no more of the copy follows.
"""

import re
from collections import deque
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from hwmon.symbols.code.graph import Graph, reach
from hwmon.symbols.code.instructions import Effect, Instruction

# A stretch passes over this many of the caller's instructions in a row, but no call or loop.
_MAX_GAP = 48
_MAX_STRETCHES = 16
_STRAIGHT = (Effect.PLAIN, Effect.PADDING, Effect.JUMP)
_STACK = re.compile(r"\[(rsp|sp)\b")
_READS_ONLY = ("cmp", "test", "bt", "ucomi", "comi", "push", "prefetch", "nop", "fld", "div", "idiv", "mul")


class Stretch(NamedTuple):
    """`tail_jumps` are the exits at which the copy leaves its caller's code for another function."""

    entry: int
    exits: frozenset[int]
    tail_jumps: frozenset[int]
    is_certain: bool


class Cover(NamedTuple):
    stretches: list[Stretch]
    is_whole: bool


def _stores(step: Instruction) -> bool:
    if _STACK.search(step.operands) or step.mnemonic.startswith(_READS_ONLY):
        return False
    return "[" in step.operands.partition(",")[0] or step.mnemonic.startswith("st")


class InlinedCopy:
    def __init__(self, graph: Graph, ranges: Iterable[range], declared_entry: int | None) -> None:
        self._graph = graph
        self._own = {address for span in ranges for address in graph.within(span)}
        # An optimiser credits some of a loop's counters and pointers to no function. Such a loop is still
        # the copy's if the caller has no branch, call or store in it.
        self._own |= graph.in_loops(self._with_glue())
        self._declared_entry = declared_entry if declared_entry in graph.steps else None
        # What a compiler cannot have hoisted out of a call that never happens.
        self._work = graph.in_loops(self._own) | {
            address
            for address in self._own
            if graph.steps[address].effect is Effect.CALL
            or _stores(graph.steps[address])
            or self._jumps_out(address)
        }

    def _with_glue(self) -> Collection[int]:
        """The copy's instructions, and those after them that neither decide nor write anything."""

        def is_glue(address: int) -> bool:
            step = self._graph.steps[address]
            return step.effect in _STRAIGHT and not _stores(step)

        return reach(self._own, lambda address: filter(is_glue, self._graph.successors[address]))

    def cover(self) -> Cover:
        """Add stretches until no work of the copy can be reached outside of them."""
        stretches: list[Stretch] = []
        entry = self._first_entry()
        while entry is not None and len(stretches) < _MAX_STRETCHES:
            stretches.append(self._stretch(entry))
            entry = self._next_entry(stretches, self._work)
        if len(stretches) > 1:
            # One without work is set-up that was hoisted out of the caller's loop, and not a call.
            working = (s for s in stretches if not self._work.isdisjoint(self._region(s.entry)))
            stretches = [stretch._replace(is_certain=False) for stretch in working]
        is_whole = entry is None and bool(stretches or not self._own)
        return Cover([s._replace(entry=self._before_loop(s)) for s in stretches], is_whole)

    def gaps_within_a_call(self, stretches: Sequence[Stretch]) -> set[int]:
        """The code from the first stretch to each one that cannot be reached without passing the first."""
        graph, first = self._graph, stretches[0].entry
        bypassing = reach([graph.entry], graph.after, [first])
        later = [stretch.entry for stretch in stretches[1:] if stretch.entry not in bypassing]
        ahead = reach([first], graph.after, later)
        return set(reach(later, graph.predecessors.__getitem__, [first])).intersection(ahead)

    def _first_entry(self) -> int | None:
        if self._declared_entry is not None:
            entry = self._past_callers_code(self._declared_entry)
            if not self._region(entry).isdisjoint(self._work or self._own):
                return entry
        branches = {address for address in self._own if self._graph.steps[address].is_branch}
        return self._next_entry([], self._work | branches) or self._next_entry([], self._own)

    def _past_callers_code(self, entry: int) -> int:
        """gcc may declare an entry that still has some of the caller's instructions ahead of it."""
        graph = self._graph
        while entry not in self._own and graph.steps[entry].effect is Effect.PLAIN:
            if graph.predecessors.get(graph.steps[entry].end) != [entry]:
                break
            entry = graph.steps[entry].end
        return entry

    def _next_entry(self, stretches: list[Stretch], wanted: Collection[int]) -> int | None:
        """Where the copy begins, on the way to the first wanted instruction that no stretch covers."""
        graph, entries = self._graph, {stretch.entry for stretch in stretches}
        exits = {address for stretch in stretches for address in stretch.exits}
        # A return or a tail jump is an exit and part of the copy at once.
        final = {address for address in exits if self._leaves(address)}
        outside = reach([graph.entry, *sorted(exits - final)], graph.after, entries)
        if not stretches and self._own.isdisjoint(outside):  # the copy is in an exception handler
            outside = reach(graph.orphans, graph.after)
        address = next((a for a in outside if a in wanted and a not in entries), None)
        if address is None:
            return None
        # Go back to the copy's first instruction on the straight way here.
        first, before, gap = address, outside[address], 0
        while before is not None and gap < _MAX_GAP:
            if before in self._own:
                first, gap = before, 0
            elif graph.steps[before].effect not in (Effect.PLAIN, Effect.PADDING):
                break
            if len(graph.predecessors[before]) > 1 and before not in self._own:
                break  # what comes before the head of a caller's loop runs once for many calls
            before, gap = outside[before], gap + 1
        return first

    def _after(self, address: int) -> list[int]:
        """A computed jump in the copy is a switch of its own."""
        if self._graph.is_computed_jump(address):
            return [orphan for orphan in self._graph.orphans if orphan in self._own and address in self._own]
        return self._graph.successors[address]

    def _jumps_out(self, address: int) -> bool:
        step = self._graph.steps[address]
        if self._graph.is_computed_jump(address):
            return not self._after(address)
        return step.is_branch and step.target not in self._graph.steps

    def _leaves(self, address: int) -> bool:
        return self._graph.steps[address].effect is Effect.RETURN or self._jumps_out(address)

    def _region(self, entry: int) -> set[int]:
        """The instructions on the way from `entry` to more of the copy."""
        graph = self._graph
        near = self._nearby(entry, ())
        near = self._nearby(entry, graph.in_loops(near - self._own))
        onward = {address: [a for a in self._after(address) if a in near and a != entry] for address in near}
        backward: dict[int, list[int]] = {address: [] for address in near}
        for address, successors in onward.items():
            for successor in successors:
                backward[successor].append(address)
        return {entry, *reach((near & self._own) - self._lead_in(entry), backward.__getitem__)}

    def _lead_in(self, entry: int) -> set[int]:
        """What was scheduled ahead of the entry, and so belongs to the next call, unless the copy loops."""
        lead_in: set[int] = set()
        while len(before := self._graph.predecessors[entry]) == 1 and before[0] not in lead_in:
            entry = before[0]
            if entry in self._work:
                break
            lead_in.add(entry)
        return lead_in

    def _nearby(self, entry: int, barriers: Collection[int]) -> set[int]:
        gaps, queue = {entry: 0}, deque([entry])
        while queue:
            address = queue.popleft()
            for successor in self._after(address):
                gap = 0 if successor in self._own else gaps[address] + 1
                if gap and (successor in barriers or self._graph.steps[successor].effect is Effect.CALL):
                    continue
                if gap < gaps.get(successor, _MAX_GAP):
                    gaps[successor] = gap
                    queue.append(successor)
        return set(gaps)

    def _stretch(self, entry: int) -> Stretch:
        graph, region = self._graph, self._region(entry)
        final = set(filter(self._leaves, region))
        exits = final | {after for address in region for after in self._after(address) if after not in region}
        if has_switch := any(graph.is_computed_jump(address) for address in region - final):
            # Its table may also lead straight out of the copy.
            ends = (graph.steps[address].end for address in region)
            exits.update(end for end in ends if end in graph.steps and end not in region)
        code = {a for a in region ^ self._own if graph.steps[a].effect is not Effect.PADDING}
        side_entries = any(
            before not in region for address in region - {entry} for before in graph.predecessors[address]
        )
        tail_jumps = frozenset(filter(self._jumps_out, final))
        # Through a call, the thread may come to the exit in a deeper frame, or never.
        calls = any(graph.steps[address].effect is Effect.CALL for address in region)
        is_certain = not (code or calls or has_switch or side_entries or self._is_loop_head(entry, region))
        return Stretch(entry, frozenset(exits), tail_jumps, is_certain and len(exits) == 1)

    def _is_loop_head(self, entry: int, region: set[int]) -> bool:
        return not region.isdisjoint(self._graph.predecessors[entry])

    def _before_loop(self, stretch: Stretch) -> int:
        """If the copy begins with its loop, enter one instruction earlier, so as to stop only once."""
        region = self._region(stretch.entry)
        outer = [a for a in self._graph.predecessors[stretch.entry] if a not in region]
        if len(outer) != 1 or not self._is_loop_head(stretch.entry, region):
            return stretch.entry
        leads_only_here = self._graph.steps[outer[0]].effect in _STRAIGHT
        return outer[0] if leads_only_here else stretch.entry
