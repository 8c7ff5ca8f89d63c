"""A piece's instructions, for a piece that is plain code from start to end."""

from functools import cached_property, lru_cache

from hwmon.symbols.binary import Binary
from hwmon.symbols.code.frames import frame_table
from hwmon.symbols.code.instructions import MAX_FUNCTION_SIZE, decode
from hwmon.symbols.code.references import LOWEST_ADDRESS
from hwmon.symbols.decoding.model import Effect, Instruction
from hwmon.symbols.elf.reader import EM_X86_64, ET_EXEC
from hwmon.triggers.patch.planning.pieces import CannotPatchError, Piece, layout_of

LONGEST_PADDING = 64
_MARGIN = 130


class Listing:
    """`index` gives the place in `steps` of the instruction at an address."""

    def __init__(self, binary: Binary, piece: Piece) -> None:
        self.binary, self.piece = binary, piece
        self.is_x86 = binary.elf.machine == EM_X86_64
        if piece.end - piece.start > MAX_FUNCTION_SIZE:
            raise CannotPatchError(f"it has more than {MAX_FUNCTION_SIZE >> 20} MB of code")
        segments = (segment.address for segment in binary.elf.segments if segment.holds(piece.start))
        # The code around the piece comes along, as far as a short branch reaches.
        self.code_start = max(piece.start - _MARGIN, next(segments, piece.start))
        self.code = binary.elf.loaded(
            self.code_start, piece.end + LONGEST_PADDING + _MARGIN - self.code_start
        )
        self.steps = decode(binary.elf.machine, self.bytes_at(*piece), piece.start)
        decoded_to = self.steps[-1].end if self.steps else piece.start
        if decoded_to != piece.end:
            raise CannotPatchError(f"hwmon cannot decode its instruction at {decoded_to:#x}")
        self.index = {step.address: index for index, step in enumerate(self.steps)}
        plain = Effect.PLAIN
        self.transfers = [step for step in self.steps if step.effect is not plain]

    def holds(self, address: int) -> bool:
        return self.piece.start <= address < self.piece.end

    def step_over(self, address: int) -> Instruction:
        """The instruction that an address of the piece is part of."""
        start = next(at for at in range(address, self.piece.start - 1, -1) if at in self.index)
        return self.steps[self.index[start]]

    def bytes_at(self, start: int, end: int) -> bytes:
        return self.code[start - self.code_start : end - self.code_start]

    @cached_property
    def branches_to(self) -> dict[int, list[int]]:
        """For each target of the piece's direct jumps and branches, where they are."""
        sources: dict[int, list[int]] = {}
        for step in self.transfers:
            if step.target is not None and step.effect is not Effect.CALL:
                sources.setdefault(step.target, []).append(step.address)
        return sources

    @cached_property
    def tight_loops(self) -> list[range]:
        """The indexes of each loop that can run straight from its top to its last branch, without a call."""
        loops, straight_from = [], self.piece.start
        for step in self.transfers:
            if step.is_branch and step.target in self.index and straight_from <= step.target <= step.address:
                loops.append(range(self.index[step.target], self.index[step.address] + 1))
            if step.effect is Effect.CALL or not step.falls_through:
                straight_from = step.end
        return loops

    @cached_property
    def padding(self) -> list[Instruction]:
        """What fills the gap up to the next function's alignment."""
        end = self.piece.end
        size = min(layout_of(self.binary).next_start(end) - end, -end % LONGEST_PADDING)
        steps = decode(self.binary.elf.machine, self.bytes_at(end, end + size), end)
        count = next((n for n, step in enumerate(steps) if not is_filler(step)), len(steps))
        return steps[:count]

    @cached_property
    def landing_pads(self) -> set[int]:
        frames = frame_table(self.binary)
        return {pad for entry in frames.overlapping(*self.piece) for pad in frames.landing_pads(entry)}

    @cached_property
    def addresses_taken(self) -> list[tuple[Instruction, int]]:
        """The addresses that x86-64 instructions compute, or hold as numbers."""
        taken = [(step, step.relative) for step in self.steps if step.mnemonic == "lea"]
        if self.binary.elf.type == ET_EXEC:
            long_enough = (step for step in self.steps if step.size > 4 and step.target is None)
            taken += ((step, n) for step in long_enough for n in step.numbers if n >= LOWEST_ADDRESS)
        return [(step, address) for step, address in taken if address is not None]


def is_filler(step: Instruction) -> bool:
    return step.effect is Effect.PADDING or step.mnemonic == "int3"


@lru_cache(maxsize=4096)
def listing_of(binary: Binary, piece: Piece) -> Listing:
    return Listing(binary, piece)


def instruction_at(binary: Binary, place: int) -> Instruction | None:
    """The instruction that `place` is part of. None if it is in no code that can be decoded."""
    if not (piece := layout_of(binary).find(place)):
        return None
    try:
        return listing_of(binary, piece).step_over(place)
    except CannotPatchError:
        return None
