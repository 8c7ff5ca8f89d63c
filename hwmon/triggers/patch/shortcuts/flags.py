"""Whether x86-64 code has any use for the arithmetic flags as they stand before an instruction."""

from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, cast

from hwmon.kernel.moved import Effect
from hwmon.symbols.binary import Binary, per_binary
from hwmon.symbols.cache.remembered import remembered
from hwmon.symbols.code.instructions import steps_from
from hwmon.symbols.code.mentions import mentions_of
from hwmon.symbols.elf.reader import EM_X86_64
from hwmon.triggers.patch.planning.pieces import Piece

if TYPE_CHECKING:
    from hwmon.symbols.decoding.x86_64 import X86Instruction

_AT_A_TIME = 8
_LONGEST_INSTRUCTION = 15
_MOST_STRETCHES = 64
_CALLERS_EXAMINED = 32
_MANGLED = ("_Z", "_R")


@remembered
def are_unused(binary: Binary, piece: Piece, address: int) -> bool:
    if binary.elf.machine != EM_X86_64:
        return False
    ending = _first_use(binary, address)
    return ending is None or (ending is Effect.RETURN and _callers_ignore_them(binary, piece))


def _next_steps(binary: Binary, address: int) -> "Iterator[X86Instruction]":
    steps = steps_from(binary, address, address + _AT_A_TIME * _LONGEST_INSTRUCTION)
    return cast("Iterator[X86Instruction]", islice(steps, _AT_A_TIME))


def _first_use(binary: Binary, address: int) -> Effect | None:
    """None if the flags are overwritten first, RETURN if they reach the caller, BRANCH if they may be read.

    The calling convention passes no flags through a pointer or the PLT.
    """
    is_in_a_callee = False
    for _ in range(_MOST_STRETCHES):
        for step in _next_steps(binary, address):
            address = step.end
            if step.effect is Effect.BRANCH or step.reads_flags:
                return Effect.BRANCH
            if step.overwrites_flags or step.effect is Effect.TRAP:
                return None
            if step.effect is Effect.RETURN:
                return Effect.BRANCH if is_in_a_callee else Effect.RETURN
            if step.effect in (Effect.CALL, Effect.JUMP):
                if step.target is None:
                    return None if step.effect is Effect.CALL or step.relative is not None else Effect.BRANCH
                is_in_a_callee |= step.effect is Effect.CALL
                address = step.target
                break
    return Effect.BRANCH


@per_binary
def _callers_ignore_them(binary: Binary, piece: Piece) -> bool:
    """No compiler keeps flags across a call, but hand-written code may return a result in them."""
    if any(symbol.name.startswith(_MANGLED) for symbol in binary.names_at(piece.start)):
        return True
    calls = mentions_of(binary).calls.between(piece.start, piece.end, _CALLERS_EXAMINED)
    return not any(_is_read_next(binary, place + 4) for _, place in calls)


def _is_read_next(binary: Binary, address: int) -> bool:
    """A caller that goes on to another call, or returns, has no use for them."""
    for step in _next_steps(binary, address):
        if step.effect is Effect.BRANCH or step.reads_flags:
            return True
        if step.overwrites_flags or step.effect in (Effect.CALL, Effect.RETURN):
            return False
        if step.effect is Effect.JUMP:
            break
    return _first_use(binary, address) is Effect.BRANCH
