"""A piece's instructions, for a piece that is plain code from start to end."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import takewhile
from typing import Any, overload

from hwmon.kernel.moved import Effect
from hwmon.symbols.binary import Binary
from hwmon.symbols.code.frames import FrameEntry, frame_table
from hwmon.symbols.code.instructions import MAX_FUNCTION_SIZE, bounds_of, decoder_for, instruction_over
from hwmon.symbols.code.references import LOWEST_ADDRESS
from hwmon.symbols.decoding.model import Decoder, Instruction
from hwmon.symbols.elf.reader import EM_X86_64, ET_EXEC
from hwmon.triggers.patch.planning.pieces import CannotPatchError, Piece, layout_of

LONGEST_PADDING = 64
_MARGIN = 130
_AT_A_TIME = 6
_RUNNING_ON = (Effect.BRANCH, Effect.PADDING)


class LazySteps(Sequence[Instruction]):
    """Instructions that are decoded when asked for, since most are far from any probe.

    `bounds` has the address of each, and then the end of the last.
    """

    def __init__(self, decoder: Decoder, code: bytes, bounds: Sequence[int]) -> None:
        self._decoder = decoder
        self._code = code
        self.bounds = bounds
        self._decoded: list[Instruction | None] = [None] * (len(bounds) - 1)

    def __len__(self) -> int:
        return len(self._decoded)

    def __iter__(self) -> Iterator[Instruction]:
        return iter(self._decode(0, len(self)))

    @overload
    def __getitem__(self, index: int) -> Instruction: ...
    @overload
    def __getitem__(self, index: slice) -> list[Instruction]: ...
    def __getitem__(self, index: int | slice) -> Instruction | list[Instruction]:
        if isinstance(index, slice):
            return self._decode(*index.indices(len(self))[:2])
        if not (step := self._decoded[index]):
            count = len(self._decoded)
            first = index % count // _AT_A_TIME * _AT_A_TIME
            stop = min(first + _AT_A_TIME, count)
            self._decoded[first:stop] = steps = self._decode(first, stop)
            return steps[index % count - first]
        return step

    def _decode(self, first: int, stop: int) -> list[Instruction]:
        bounds = self.bounds
        code = self._code[bounds[first] - bounds[0] : bounds[stop] - bounds[0]]
        return list(self._decoder.decode(code, bounds[first]))


class _Positions(Mapping[int, int]):
    """From the address at which an instruction starts to its index."""

    def __init__(self, bounds: Sequence[int]) -> None:
        self._bounds = bounds

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def __iter__(self) -> Iterator[int]:
        return iter(self._bounds[:-1])

    def __contains__(self, address: Any) -> bool:
        index = bisect_left(self._bounds, address)
        return index < len(self._bounds) - 1 and bool(self._bounds[index] == address)

    def __getitem__(self, address: int) -> int:
        if address not in self:
            raise KeyError(address)
        return bisect_left(self._bounds, address)


class Listing:
    """`index` gives the place in `steps` of the instruction at an address. `transfers` are not plain."""

    def __init__(self, binary: Binary, piece: Piece) -> None:
        self.binary = binary
        self.piece = piece
        self.is_x86 = binary.elf.machine == EM_X86_64
        if piece.end - piece.start > MAX_FUNCTION_SIZE:
            raise CannotPatchError(f"it has more than {MAX_FUNCTION_SIZE >> 20} MB of code")
        segments = (segment.address for segment in binary.elf.segments if segment.holds(piece.start))
        # The code around the piece comes along, as far as a short branch reaches.
        self.code_start = max(piece.start - _MARGIN, next(segments, piece.start))
        self.code = binary.elf.loaded(
            self.code_start, piece.end + LONGEST_PADDING + _MARGIN - self.code_start
        )
        self._decoder = decoder_for(binary.elf.machine)
        code = self.bytes_at(*piece)
        self._bounds, self.transfers = self._decoder.outline(code, piece.start)
        if self._bounds[-1] != piece.end:
            raise CannotPatchError(f"hwmon cannot decode its instruction at {self._bounds[-1]:#x}")
        self.steps = LazySteps(self._decoder, code, self._bounds)
        self.index: Mapping[int, int] = _Positions(self._bounds)

    def with_padding(self) -> LazySteps:
        if not self.padding:
            return self.steps
        bounds = [*self._bounds, *(step.end for step in self.padding)]
        return LazySteps(self._decoder, self.bytes_at(bounds[0], bounds[-1]), bounds)

    def holds(self, address: int) -> bool:
        return self.piece.start <= address < self.piece.end

    def first_from(self, address: int) -> int:
        """The index of the first instruction that starts at the address or later."""
        return bisect_left(self._bounds, address)

    def step_over(self, address: int) -> Instruction:
        """The instruction that an address of the piece is part of."""
        return self.steps[bisect_right(self._bounds, address) - 1]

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
        loops = []
        straight_from = self.piece.start
        for step in self.transfers:
            address, size, _, effect, target, _ = step
            is_back = target is not None and straight_from <= target <= address
            if is_back and target and step.is_branch and target in self.index:
                loops.append(range(self.index[target], self.index[address] + 1))
            if effect not in _RUNNING_ON:
                straight_from = address + size
        return loops

    @cached_property
    def padding(self) -> list[Instruction]:
        """What fills the gap up to the next function's alignment."""
        end = self.piece.end
        size = min(layout_of(self.binary).next_start(end) - end, -end % LONGEST_PADDING)
        return list(takewhile(is_filler, self._decoder.decode(self.bytes_at(end, end + size), end)))

    @cached_property
    def frame_entries(self) -> list[FrameEntry]:
        return frame_table(self.binary).overlapping(*self.piece)

    @cached_property
    def landing_pads(self) -> set[int]:
        frames = frame_table(self.binary)
        return {pad for entry in self.frame_entries for pad in frames.landing_pads(entry)}

    @cached_property
    def addresses_taken(self) -> list[tuple[Instruction, int]]:
        """The addresses that x86-64 instructions compute, or hold as numbers."""
        steps = list(self.steps)
        taken = [(step, step.relative) for step in steps if step.mnemonic == "lea"]
        if self.binary.elf.type == ET_EXEC:
            long_enough = (step for step in steps if step.size > 4 and step.target is None)
            taken += ((step, n) for step in long_enough for n in step.numbers if n >= LOWEST_ADDRESS)
        return [(step, address) for step, address in taken if address is not None]


def is_filler(step: Instruction) -> bool:
    return step.effect is Effect.PADDING or step.mnemonic == "int3"


@lru_cache(maxsize=1 << 14)
def listing_of(binary: Binary, piece: Piece) -> Listing:
    return Listing(binary, piece)


def instruction_at(binary: Binary, place: int) -> Instruction | None:
    """The instruction that `place` is part of. None if it is in no code that can be decoded."""
    if not (piece := layout_of(binary).find(place)):
        return None
    size = piece.end - piece.start
    is_plain_code = bounds_of(binary, piece.start, size)[-1] == piece.end
    return instruction_over(binary, piece.start, size, place) if is_plain_code else None
