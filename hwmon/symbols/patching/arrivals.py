"""Where control can arrive in an x86-64 piece, other than from the instruction before."""

import re
from bisect import bisect_right

from hwmon.symbols.code.frames import frame_table
from hwmon.symbols.code.instructions import Effect, Instruction
from hwmon.symbols.code.pointers import pointers_of
from hwmon.symbols.patching.indirect import indirect_jumps
from hwmon.symbols.patching.listing import Listing, listing_of
from hwmon.symbols.patching.mentions import mentions_of
from hwmon.symbols.patching.pieces import CannotPatchError, between, layout_of, pairs_between

_SHORT_BRANCH = re.compile(rb"[\x70-\x7f\xe0-\xe3\xeb](?=(.))", re.DOTALL)
_SHORT_REACH = 130


class Arrivals:
    """
    - `steps`: the piece's instructions, and then its padding.
    - `split`: the instructions that something jumps into the middle of, as old code does to skip a lock.
    """

    def __init__(self, listing: Listing, keep: frozenset[int]) -> None:
        self._listing = listing
        self.steps = listing.steps + listing.padding
        self.index = listing.index | {s.address: n for n, s in enumerate(listing.padding, len(listing.steps))}
        binary, start, end = listing.binary, listing.piece.start, self.steps[-1].end
        mentions, frames = mentions_of(binary), frame_table(binary)
        indirect = indirect_jumps(binary, listing.piece)
        calls = (step.target for step in listing.transfers if step.effect is Effect.CALL)
        certain = {start, *keep, *listing.landing_pads, *between(frames.foreign_pads, start, end)}
        certain.update(target for target in calls if target is not None)
        # These come from guesses at what is a pointer, so only those to an instruction's start count.
        self._entered = {
            *certain,
            *indirect.cases,
            *between(layout_of(binary).symbols, start, end),
            *between(mentions.cases, start, end),
            *(target for target, _ in pairs_between(pointers_of(binary).by_target, start, end)),
            *(target for target, _ in pairs_between(mentions.computed, start, end)),
        }
        for target, field in pairs_between(mentions.branches, start + 1, end):
            if listing.holds(field):
                continue
            if target in self.index:
                self._entered.add(target)
            elif self._is_branch(field, target):
                certain.add(target)
        self._short_branches = self._find_short_branches(start, end)
        self._unbounded_tops = {frames.top_at(jump) for jump in indirect.unbounded}
        self.split: set[int] = set()
        for target in (*certain, *listing.branches_to):
            if start < target < end and target not in self.index:
                self.split.add(self._holder(self.steps, target).address)

    def is_entered(self, address: int) -> bool:
        """Whether something other than a direct branch of the piece's own may lead to an instruction."""
        if address in self._entered:
            return True
        if self._unbounded_tops and self._listing.holds(address):
            # A jump does not change the frame, so it cannot land in a prologue or an epilogue.
            top = frame_table(self._listing.binary).top_at(address)
            if top is None or not self._unbounded_tops.isdisjoint((top, None)):
                return True
        return any(self._is_branch(source, address) for source in self._short_branches.get(address, ()))

    def _find_short_branches(self, start: int, end: int) -> dict[int, list[int]]:
        """What looks like a neighbour's short branch. Most are not, which is settled only if it matters."""
        found: dict[int, list[int]] = {}
        low = max(start - _SHORT_REACH, pointers_of(self._listing.binary).code.start)
        for at, size in ((low, start - low), (end, _SHORT_REACH)):
            for branch in _SHORT_BRANCH.finditer(self._listing.binary.elf.loaded(at, size)):
                source = at + branch.start()
                found.setdefault(source + 2 + (branch[1][0] ^ 0x80) - 0x80, []).append(source)
        return found

    def _is_branch(self, place: int, target: int) -> bool:
        """Whether the bytes at `place` are part of a branch to `target`. In doubt, they are."""
        binary = self._listing.binary
        if not (piece := layout_of(binary).find(place)):
            return True
        try:
            return self._holder(listing_of(binary, piece).steps, place).target == target
        except CannotPatchError:
            return True

    @staticmethod
    def _holder(steps: list[Instruction], address: int) -> Instruction:
        return steps[bisect_right(steps, address, key=lambda step: step.address) - 1]
