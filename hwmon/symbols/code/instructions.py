"""A function's instructions, and how it ends."""

import importlib
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import islice
from typing import NamedTuple, cast

from hwmon.kernel.libc import MACHINE
from hwmon.kernel.moved import Effect
from hwmon.symbols.binary import Binary, per_binary
from hwmon.symbols.decoding.model import Decoder, Instruction
from hwmon.symbols.elf.reader import EM_AARCH64, EM_X86_64, UnreadableError
from hwmon.symbols.elf.symbol_table import Symbol
from hwmon.symbols.sites import Flow

MAX_FUNCTION_SIZE = 4 << 20
_AT_A_TIME = 128
_DECODERS = {EM_X86_64: "hwmon.symbols.decoding.x86_64", EM_AARCH64: "hwmon.symbols.decoding.aarch64"}


class Body(NamedTuple):
    """A function's instructions by address, with those of its cold pieces."""

    entry: int
    instructions: dict[int, Instruction]
    is_complete: bool

    @property
    def callees(self) -> set[int]:
        """The addresses outside the function that it calls or jumps to directly."""
        steps = self.instructions
        return {step.target for step in steps.values() if step.target and step.target not in steps}


@cache
def decoder_for(machine: int) -> Decoder:
    """Each takes tens of milliseconds to load, and a run needs one at most."""
    if machine not in _DECODERS:
        raise UnreadableError("holds code for a machine other than x86-64 and arm64")
    return cast(Decoder, importlib.import_module(_DECODERS[machine]))


def load_own_decoder() -> None:
    """Ahead of time, where a stopped thread or many guardians would otherwise wait for that."""
    decoder_for(EM_X86_64 if MACHINE == "x86_64" else EM_AARCH64)


def decode(machine: int, code: bytes, start: int, most: int = 0) -> list[Instruction]:
    """Stops at the first bytes that it cannot decode."""
    return list(islice(decoder_for(machine).decode(code, start), most or None))


def steps_from(binary: Binary, address: int, end: int) -> Iterator[Instruction]:
    """One after another, for a caller that may soon have seen enough."""
    decode_next = decoder_for(binary.elf.machine).decode
    while address < end:
        step = None
        for step in decode_next(binary.elf.loaded(address, min(_AT_A_TIME, end - address)), address):
            yield step
        if step is None:
            return
        address = step.end


@per_binary
def bounds_of(binary: Binary, start: int, size: int) -> Sequence[int]:
    """As `Decoder.bounds`, for a function."""
    return decoder_for(binary.elf.machine).bounds(
        binary.elf.loaded(start, min(size, MAX_FUNCTION_SIZE)), start
    )


def instruction_over(binary: Binary, start: int, size: int, place: int) -> Instruction | None:
    """The instruction of a function that `place` is part of. None if decoding does not get that far."""
    bounds = bounds_of(binary, start, size)
    if not 0 < (after := bisect_right(bounds, place)) < len(bounds):
        return None
    return disassemble(binary, bounds[after - 1], bounds[after] - bounds[after - 1])[0]


def disassemble(binary: Binary, start: int, size: int) -> list[Instruction]:
    return decode(binary.elf.machine, binary.elf.loaded(start, min(size, MAX_FUNCTION_SIZE)), start)


@lru_cache(maxsize=64)
def read_body(binary: Binary, function: Symbol) -> Body:
    instructions: dict[int, Instruction] = {}
    pieces, is_complete = [function], True
    for piece in pieces:
        decoded = disassemble(binary, piece.address, piece.size)
        is_complete &= bool(decoded) and decoded[-1].end == piece.address + piece.size
        instructions.update((instruction.address, instruction) for instruction in decoded)
        if not binary.has_cold_pieces:
            continue
        for step in decoded:
            if step.is_branch and step.target is not None and step.target not in instructions:
                other = binary.function_at(step.target)
                if other and other not in pieces and ".cold" in other.name:
                    pieces.append(other)
    return Body(function.address, instructions, is_complete)


def flow_from(binary: Binary, entry: int) -> Flow:
    """How the function that is entered at `entry` ends, in the file's addresses."""
    function = binary.function_at(entry)
    if function is None:
        return Flow((), jumps_away=True, reenters=False)
    body = read_body(binary, function)
    steps = body.instructions.values()
    # Only a call that never returns may be a function's last instruction.
    runs_off = any(
        step.effect in (Effect.PLAIN, Effect.BRANCH) and step.end not in body.instructions for step in steps
    )
    targets = {step.target for step in steps if step.is_branch}
    return Flow(
        returns=tuple(step.address for step in steps if step.effect is Effect.RETURN),
        jumps_away=not body.is_complete or runs_off or not targets <= body.instructions.keys(),
        reenters=entry in targets,
    )
