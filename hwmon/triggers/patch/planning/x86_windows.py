"""Choose where the jumps go in an x86-64 piece.

A *block* is a run of instructions that is entered only at its first. Once one of them is moved to a stub,
the rest of the block can follow at no risk. The first gets there in one of three ways:

1. A five-byte jump, over it and what follows in the block, or over dead padding.
2. A two-byte jump to a *hole* that holds the five-byte one: in padding, or behind another jump.
3. No jump at all, if every instruction that leads to it is moved too.

A call or a system call is better left where it is. Its probes then follow the instruction before it.

A jump in a tight loop would cost the program in every round, so it goes elsewhere if it can. If not, the
stub gets a copy of the whole loop, which then runs there with no instruction added.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple, cast

from hwmon.kernel.moved import Effect, Moved
from hwmon.triggers.patch.planning.arrivals import Arrivals
from hwmon.triggers.patch.planning.listing import Listing, is_filler
from hwmon.triggers.patch.planning.pieces import CannotPatchError
from hwmon.triggers.patch.stubs.model import Window
from hwmon.triggers.patch.stubs.x86_64 import JUMP_SIZE, SHORT_JUMP_SIZE

if TYPE_CHECKING:
    from hwmon.symbols.decoding.x86_64 import X86Instruction

_PAGE = 4096
_SHORT_REACH = 128
# Moving this many more instructions is cheaper than a jump back to the program and another to a stub.
_NEARBY = 4
_LONGEST_LEAD = 16
_DEEPEST = 4
# What a choice costs when the program runs, in moved instructions.
_JUMP_COST, _CALL_COST = 6, 40
# The kernel, or a handler of the program's, knows these by their address. endbr64 marks a branch target.
_FIXED = {"syscall", "sysenter", "int", "int1", "xbegin", "xend", "xabort", "endbr64"}
_FIXED |= {"retf", "iret", "iretd", "iretq"}


class _Choice(NamedTuple):
    """Move the instructions from `first` to `last`, and write at `address`."""

    cost: int
    first: int
    last: int
    address: int


class _Blocks:
    """What may be done with each instruction, by its index. Only those near a point are ever asked about."""

    def __init__(self, listing: Listing, keep: frozenset[int]) -> None:
        self.listing = listing
        self.arrivals = Arrivals(listing, keep)
        self.steps = self.arrivals.steps
        self._bounds = self.arrivals.steps.bounds
        self._count = len(listing.steps)
        self._described: dict[int, Moved | None] = {}
        self._continuing: dict[int, bool] = {}

    def moved(self, index: int) -> Moved | None:
        """None for an instruction that must stay where it is."""
        if index not in self._described:
            step = cast("X86Instruction", self.steps[index])
            can_move = index < self._count and not self.arrivals.is_split(step)
            is_fixed = step.effect is Effect.TRAP or step.mnemonic in _FIXED
            code = self.listing.bytes_at(step.address, step.end)
            self._described[index] = step.as_moved(code) if can_move and not is_fixed else None
        return self._described[index]

    def is_label(self, index: int) -> bool:
        address = self._bounds[index]
        return address in self.listing.branches_to or self.arrivals.is_entered(address)

    def only_follows(self, index: int) -> bool:
        """Whether the only way to the instruction is from the one before, which can be moved."""
        if not 0 < index < self._count:
            return False
        earlier = self.steps[index - 1]
        if not earlier.falls_through or earlier.effect is Effect.CALL or not self.moved(index - 1):
            return False
        return not self.is_label(index)

    def continues(self, index: int) -> bool:
        """Whether the instruction is in one block with the one before."""
        if index not in self._continuing:
            self._continuing[index] = self.only_follows(index) and self.moved(index) is not None
        return self._continuing[index]

    def can_copy(self, index: int) -> bool:
        """A debug register or a trap at the original would not see the copy run."""
        return bool(self.moved(index)) and not self.arrivals.is_watched(self.steps[index].address)

    def can_stay(self, index: int) -> bool:
        """Whether its probes can follow the instruction before. Those of a jump need its operand."""
        return self.steps[index].effect is not Effect.JUMP and self.only_follows(index)

    def is_dead(self, index: int) -> bool:
        """Whether it is padding that nothing runs."""
        while index and is_filler(self.steps[index]):
            if self.is_label(index) or self.arrivals.is_split(self.steps[index]):
                break
            index -= 1
            if self.steps[index].effect in (Effect.JUMP, Effect.RETURN):
                return True
        return False

    def last_under(self, first: int, end: int) -> int | None:
        """The last instruction to move so that all bytes up to `end` are free, if the block has the room."""
        last = first
        while self._bounds[last + 1] < end and self.continues(last + 1):
            last += 1
        index = last
        while self._bounds[index + 1] < end:
            index += 1
            if index == len(self.steps) or not self.is_dead(index):
                return None
        return last

    def leading_to(self, index: int) -> Iterator[int]:
        """The instruction, and those before it in its block."""
        for first in range(index, index - _LONGEST_LEAD, -1):
            yield first
            if not self.continues(first):
                return

    def predecessors(self, index: int) -> list[int] | None:
        """All that leads to the first instruction of a block, if that is known and can be moved."""
        address = self.steps[index].address
        if self.arrivals.is_entered(address):
            return None
        found = [self.listing.index[source] for source in self.listing.branches_to.get(address, ())]
        earlier = self.steps[index - 1]
        if earlier.effect not in (Effect.JUMP, Effect.RETURN) and not self.is_dead(index - 1):
            if earlier.effect is Effect.CALL:
                return None
            found.append(index - 1)
        return sorted(found) if found and all(map(self.moved, found)) else None


class _Planner:
    def __init__(self, blocks: _Blocks, points: set[int]) -> None:
        self._blocks = blocks
        self._steps = blocks.steps
        self._points = points
        self._bounds = blocks.steps.bounds
        self._loops = [loop for loop in blocks.listing.tight_loops if not any(at in loop for at in points)]
        self._in_loops = set[int]().union(*self._loops)
        self._copies: set[int] = set()
        self._may_enter_loops = False
        self._moved: set[int] = set()
        self._written: set[int] = set()
        # For each instruction at which a jump is written, where the five-byte one is.
        self._jumps: dict[int, int] = {}

    def cover_simply(self, index: int) -> bool:
        """Take the instruction to a stub with a five-byte jump, or with none that is new.

        No call is moved, unless it is the instruction itself.
        """
        if index in self._moved:
            return True
        should_stay = self._steps[index].effect is Effect.CALL or not self._blocks.moved(index)
        if should_stay and self._blocks.can_stay(index) and self.cover_simply(index - 1):
            return True
        if not self._blocks.moved(index):
            return False
        if self._extend(index, _NEARBY):
            return True
        choice = self._place(index, JUMP_SIZE)
        if choice is None or (choice.cost >= _CALL_COST and choice.last != index):
            return self._extend(index, len(self._steps))
        self._write_jump(choice, JUMP_SIZE)
        return True

    def cover(self, index: int, depth: int = 0) -> bool:
        """Take the instruction to a stub in the cheapest way that works."""
        if not self._blocks.moved(index):
            return self._blocks.can_stay(index) and self.cover(index - 1, depth)
        if self.cover_simply(index) or self._jump_to_hole(index, _JUMP_COST):
            return True
        if self._move_predecessors(index, depth) or self._jump_to_hole(index, _CALL_COST):
            return True
        if choice := self._place(index, JUMP_SIZE):
            self._write_jump(choice, JUMP_SIZE)
            return True
        return self._jump_to_hole(index, 3 * _CALL_COST)

    def cover_through_loops(self, index: int) -> bool:
        self._may_enter_loops = True
        try:
            return self.cover(index)
        finally:
            self._may_enter_loops = False

    def copy_entered_loops(self) -> None:
        """Copy the rest of each tight loop of which a part is moved.

        It comes last, since nothing may rely on these instructions' being moved.
        """
        for loop in self._loops:
            if not self._moved.isdisjoint(loop) and all(map(self._blocks.can_copy, loop)):
                self._copies.update(index for index in loop if index not in self._moved)
        self._moved |= self._copies

    def _may_move(self, first: int, last: int) -> bool:
        return self._may_enter_loops or self._in_loops.isdisjoint(range(first, last + 1))

    def _extend(self, index: int, limit: int) -> bool:
        """Let a window that ends earlier in the block reach this far."""
        if self._moved.isdisjoint(range(max(index - limit, 0), index)):
            return False
        for first in range(index, index - limit, -1):
            if not (self._blocks.continues(first) and self._may_move(first, first)):
                break
            if first - 1 in self._moved:
                self._moved.update(range(first, index + 1))
                return True
        return False

    def _is_free(self, address: int, size: int) -> bool:
        is_on_one_page = address % _PAGE + size <= _PAGE
        return is_on_one_page and self._written.isdisjoint(range(address, address + size))

    def _cost(self, first: int, last: int) -> int:
        added = [index for index in range(first, last + 1) if index not in self._moved]
        return len(added) + (_CALL_COST if added and self._steps[added[-1]].effect is Effect.CALL else 0)

    def _places(self, index: int, size: int) -> Iterator[_Choice]:
        for first in self._blocks.leading_to(index):
            address = self._bounds[first]
            last = self._blocks.last_under(first, address + size) if self._is_free(address, size) else None
            if last is not None and self._may_move(first, max(last, index)):
                last = max(last, index)
                yield _Choice(self._cost(first, last), first, last, address)
                if last == index:
                    return

    def _place(self, index: int, size: int) -> _Choice | None:
        """The cheapest place for a jump that takes the instruction to a stub."""
        return min(self._places(index, size), key=lambda choice: choice.cost, default=None)

    def _write_jump(self, choice: _Choice, size: int) -> None:
        self._jumps[choice.first] = choice.address
        self._take(choice, size)

    def _take(self, choice: _Choice, size: int) -> None:
        self._moved.update(range(choice.first, choice.last + 1))
        self._written.update(range(choice.address, choice.address + size))

    def _save(self) -> tuple[set[int], set[int], dict[int, int]]:
        return set(self._moved), set(self._written), dict(self._jumps)

    def _jump_to_hole(self, index: int, budget: int) -> bool:
        if not (short := self._place(index, SHORT_JUMP_SIZE)):
            return False
        saved = self._save()
        self._take(short, SHORT_JUMP_SIZE)
        hole = min(self._holes(short), default=None)
        if hole is None or short.cost + hole.cost >= budget:
            self._moved, self._written, self._jumps = saved
            return False
        if hole.first <= hole.last and hole.first not in self._jumps:
            self._write_jump(hole._replace(address=self._steps[hole.first].address), JUMP_SIZE)
        self._take(hole, JUMP_SIZE)
        self._jumps[short.first] = hole.address
        return True

    def _holes(self, short: _Choice) -> Iterator[_Choice]:
        """All that one jump relies on is on one page, in case the program drops or replaces another."""
        origin = short.address + SHORT_JUMP_SIZE
        page = short.address - short.address % _PAGE
        reach = range(max(origin - _SHORT_REACH, page), min(origin + _SHORT_REACH, page + _PAGE))
        earliest = max(reach.start - 4 * JUMP_SIZE, page)
        for index in range(self._blocks.listing.first_from(earliest), len(self._steps)):
            if self._bounds[index] >= reach.stop:
                return
            if hole := self._hole_from(index, reach):
                yield hole

    def _hole_from(self, index: int, reach: range) -> _Choice | None:
        """Find a hole in the padding at an instruction, or behind a jump that is or could be there."""
        start = self._bounds[index]
        if self._blocks.is_dead(index):
            address = self._first_free(start, reach)
            fits = address is not None and self._is_padding(index, address + JUMP_SIZE)
            return _Choice(0, index, index - 1, address) if address and fits else None
        has_jump = self._jumps.get(index) == start
        if not has_jump and not (self._blocks.moved(index) and self._is_free(start, JUMP_SIZE)):
            return None
        address = self._first_free(start + JUMP_SIZE, reach)
        if address is None or (last := self._blocks.last_under(index, address + JUMP_SIZE)) is None:
            return None
        if not self._may_move(index, last):
            return None
        return _Choice(self._cost(index, last) + (0 if has_jump else _JUMP_COST), index, last, address)

    def _first_free(self, earliest: int, reach: range) -> int | None:
        places = range(max(earliest, reach.start), min(earliest + 3 * JUMP_SIZE, reach.stop))
        return next((address for address in places if self._is_free(address, JUMP_SIZE)), None)

    def _is_padding(self, index: int, end: int) -> bool:
        while index < len(self._steps) and self._blocks.is_dead(index):
            if self._steps[index].end >= end:
                return True
            index += 1
        return False

    def _move_predecessors(self, index: int, depth: int) -> bool:
        *_, first = self._blocks.leading_to(index)
        if depth == _DEEPEST or not (predecessors := self._blocks.predecessors(first)):
            return False
        if not self._may_move(first, index):
            return False
        saved = self._save()
        self._moved.update(range(first, index + 1))
        if all(self.cover(predecessor, depth + 1) for predecessor in predecessors):
            return True
        self._moved, self._written, self._jumps = saved
        return False

    def windows(self) -> Iterator[Window]:
        runs: list[list[int]] = []
        for index in sorted(self._moved):
            if index in self._jumps or index - 1 not in self._moved or not self._blocks.continues(index):
                runs.append([])
            runs[-1].append(index)
        staying = self._points - self._moved
        return (self._window(run, run[-1] + 1 in staying) for run in runs)

    def _window(self, run: list[int], is_before_point: bool) -> Window:
        listing = self._blocks.listing
        jump_at = self._jumps.get(run[0])
        start = self._bounds[run[0]]
        end = self._bounds[run[-1] + 1]
        hole_code = b""
        steps = ((self._blocks.moved(index), index in self._copies) for index in run)
        moved = [step._replace(is_copy=True) if is_copy else step for step, is_copy in steps if step]
        if is_before_point:
            moved.append(Moved(end, b""))
        if jump_at == start:
            end = max(end, start + JUMP_SIZE)
        elif jump_at is not None:
            end = max(end, start + SHORT_JUMP_SIZE)
            hole_code = listing.bytes_at(jump_at, jump_at + JUMP_SIZE)
        code = listing.bytes_at(start, end)
        return Window(start, end, code, tuple(moved), listing.piece.start, jump_at, hole_code)


def plan(listing: Listing, points: frozenset[int], keep: frozenset[int]) -> tuple[Window, ...]:
    blocks = _Blocks(listing, keep)
    indexes = sorted(listing.index[point] for point in points)
    planner = _Planner(blocks, set(indexes))
    # The simple cases go first, so that no hole takes the padding that one of them needs.
    for index in [index for index in indexes if not planner.cover_simply(index)]:
        if planner.cover(index) or planner.cover_through_loops(index):
            continue
        step = listing.steps[index]
        if not blocks.moved(index):
            raise CannotPatchError(f"its {step.mnemonic} instruction at {step.address:#x} cannot be moved")
        raise CannotPatchError(f"no jump fits at its {_role(listing, index)} at {step.address:#x}")
    planner.copy_entered_loops()
    return tuple(planner.windows())


def _role(listing: Listing, index: int) -> str:
    if index == 0 or (index == 1 and listing.steps[0].mnemonic == "endbr64"):
        return "entry"
    return {Effect.RETURN: "return", Effect.JUMP: "jump"}.get(listing.steps[index].effect, "instruction")
