"""Where control can arrive in an x86-64 piece, other than from the instruction before."""

import re
from collections.abc import Iterator

from hwmon.kernel.moved import Effect
from hwmon.symbols.binary import Binary, per_binary
from hwmon.symbols.code.frames import frame_table
from hwmon.symbols.code.mentions import mentions_of
from hwmon.symbols.code.pointers import pointers_of
from hwmon.symbols.decoding.model import Instruction
from hwmon.symbols.elf.reader import find_all
from hwmon.triggers.patch.planning.indirect import indirect_jumps
from hwmon.triggers.patch.planning.listing import Listing, instruction_at
from hwmon.triggers.patch.planning.pieces import between, layout_of, pairs_between

_SHORT_BRANCH = re.compile(rb"[\x70-\x7f\xe0-\xe3\xeb](?=(.))", re.DOTALL)


@per_binary
def _static_probes(binary: Binary) -> list[int]:
    """Where debuggers and tracers put their traps (USDT), which must not land in the middle of a jump."""
    notes = binary.elf.stored(binary.elf.sections.get(".note.stapsdt"))
    return sorted(int.from_bytes(notes[at + 8 : at + 16], "little") for at in find_all(notes, b"stapsdt\0"))


class Arrivals:
    """`steps` are the piece's instructions, and then its padding."""

    def __init__(self, listing: Listing, keep: frozenset[int]) -> None:
        self._listing = listing
        self._binary = binary = listing.binary
        self.steps = listing.with_padding()
        start, piece_end = listing.piece
        end = listing.padding[-1].end if listing.padding else piece_end
        mentions = mentions_of(binary)
        frames = frame_table(binary)
        indirect = indirect_jumps(binary, listing.piece)
        self._unbounded_tops = {frames.top_at(jump) for jump in indirect.unbounded}

        calls = (step.target for step in listing.transfers if step.effect is Effect.CALL)
        certain = {start, *keep, *listing.landing_pads, *between(frames.foreign_pads, start, end)}
        certain.update(target for target in calls if target is not None)
        self._branched_to = certain | listing.branches_to.keys()
        self._watched = {*keep, *between(_static_probes(binary), start, end)}
        # These include guesses at what is a pointer, so only those to an instruction's start count.
        self._entered = {
            *certain,
            *indirect.cases,
            *between(layout_of(binary).symbols, start, end),
            *self._watched,
            *between(mentions.cases, start, end),
            *(target for target, _ in pairs_between(pointers_of(binary).by_target, start, end)),
        }
        # Most of these are parts of other instructions, which is settled only where it matters.
        self._far_branches: dict[int, list[int]] = {}
        for target, place in mentions.branches_between(start + 1, end):
            if not start <= place < piece_end:
                self._far_branches.setdefault(target, []).append(place)
        self._any_branch_targets = self._branched_to.union(self._far_branches)
        self._suspects = {target: list(places) for target, places in self._far_branches.items()}
        for target, place in (
            *mentions.computed_between(start, end),
            *mentions.loaded.between(piece_end, end),
            *self._short_branches(start, end),
        ):
            self._suspects.setdefault(target, []).append(place)

    def is_split(self, step: Instruction) -> bool:
        """Whether something jumps into the middle of the instruction, as old code does to skip a lock."""
        inside = range(step.address + 1, step.address + step.size)
        if self._any_branch_targets.isdisjoint(inside):
            return False
        return any(
            target in self._branched_to or any(self._refers(at, target) for at in self._far_branches[target])
            for target in self._any_branch_targets.intersection(inside)
        )

    def is_watched(self, address: int) -> bool:
        """Whether hwmon or a tracer may need a thread to come to this very address."""
        return address in self._watched

    def is_entered(self, address: int) -> bool:
        """Whether something other than a direct branch of the piece's own may lead to an instruction."""
        if address in self._entered:
            return True
        if self._unbounded_tops and self._listing.holds(address):
            # A jump does not change the frame, so it cannot land in a prologue or an epilogue.
            top = frame_table(self._binary).top_at(address)
            if top is None or not self._unbounded_tops.isdisjoint((top, None)):
                return True
        return address in self._suspects and any(self._refers(at, address) for at in self._suspects[address])

    def _short_branches(self, start: int, end: int) -> Iterator[tuple[int, int]]:
        """The target and the place of what looks like a neighbour's short branch."""
        code = self._listing.code
        base = self._listing.code_start
        for low, high in ((0, start - base), (end - base, len(code))):
            for branch in _SHORT_BRANCH.finditer(code, low, high):
                place = base + branch.start()
                if start < (target := place + 2 + (branch[1][0] ^ 0x80) - 0x80) < end:
                    yield target, place

    def _refers(self, place: int, target: int) -> bool:
        """Whether the bytes at `place` are part of an instruction that names `target`. In doubt, they are."""
        step = instruction_at(self._binary, place)
        return step is None or step.names_address(target)
