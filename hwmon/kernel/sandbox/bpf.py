"""Run a seccomp filter on a call of which only a part is known.

A filter is classic BPF, whose jumps all go forwards. Where a jump depends on something unknown, such as an
address, both ways are followed. The call is allowed only if every way ends in allowing it.
"""

import functools
import operator
import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple

from hwmon.kernel.arch import arch
from hwmon.kernel.sandbox.calls import Call

INSTRUCTION = struct.Struct("HBBI")
BPF_LD, BPF_LDX, BPF_ST, BPF_STX, BPF_ALU, BPF_JMP, BPF_RET, BPF_MISC = range(8)
BPF_IMM, BPF_ABS, BPF_MEM, BPF_LEN = 0x00, 0x20, 0x60, 0x80
BPF_X, BPF_A, BPF_JA, BPF_NEG, BPF_TXA = 0x08, 0x10, 0x00, 0x80, 0x80
BPF_MEMWORDS = 16
SECCOMP_RET_ACTION_FULL, SECCOMP_RET_LOG, SECCOMP_RET_ALLOW = 0xFFFF0000, 0x7FFC0000, 0x7FFF0000

_CLASS, _MODE, _OPERATION = 0x07, 0xE0, 0xF0
_WORD = 0xFFFFFFFF
_DATA_WORDS = 16
_MOST_STEPS = 50_000
"""Real filters take a few hundred. One that takes more is not known to allow the call."""
_ARITHMETIC: dict[int, Callable[[int, int], int]] = {
    0x00: operator.add,
    0x10: operator.sub,
    0x20: operator.mul,
    0x30: operator.floordiv,
    0x40: operator.or_,
    0x50: operator.and_,
    0x60: lambda value, bits: value << bits % 32,
    0x70: lambda value, bits: value >> bits % 32,
    0xA0: operator.xor,
}
_DIVIDE, _AND = 0x30, 0x50
_TESTS: dict[int, Callable[[int, int], int]] = {
    0x10: operator.eq,
    0x20: operator.gt,
    0x30: operator.ge,
    0x40: operator.and_,
}

Word = int | None
"""None if it is unknown."""


class _MayNotAllowError(Exception):
    """Some way through the filter does not end in allowing the call."""


class _Registers(NamedTuple):
    at: int = 0
    a: Word = 0
    x: Word = 0
    memory: tuple[Word, ...] = (None,) * BPF_MEMWORDS


@functools.lru_cache(maxsize=4096)
def allows(program: bytes, call: Call) -> bool:
    """Whether the kernel would make the call, whatever its unknown parts turn out to be."""
    instructions = list(INSTRUCTION.iter_unpack(program))
    data = _seccomp_data(call)
    waiting = [_Registers()]
    seen = set[_Registers]()
    try:
        while waiting and len(seen) < _MOST_STEPS:
            if (state := waiting.pop()) not in seen:
                seen.add(state)
                waiting += _step(state, instructions[state.at], data)
    except (_MayNotAllowError, LookupError):
        return False
    return not waiting


def _seccomp_data(call: Call) -> list[Word]:
    """The number, the architecture, and then both halves of the instruction's address and each argument."""
    words: list[Word] = [call.number, arch.AUDIT_ARCH, None, None]
    for argument in call.arguments:
        words += (None, None) if argument is None else (argument & _WORD, argument >> 32 & _WORD)
    return words + [None] * (_DATA_WORDS - len(words))


def _step(state: _Registers, instruction: tuple[int, ...], data: list[Word]) -> Iterator[_Registers]:
    code, if_true, if_false, constant = instruction
    kind, operation = code & _CLASS, code & _OPERATION
    operand = state.x if code & BPF_X else constant
    onward = state._replace(at=state.at + 1)
    if kind == BPF_LD:
        yield onward._replace(a=_load(code & _MODE, constant, state, data))
    elif kind == BPF_LDX:
        yield onward._replace(x=_load(code & _MODE, constant, state, data))
    elif kind in (BPF_ST, BPF_STX):
        memory = list(state.memory)
        memory[constant] = state.a if kind == BPF_ST else state.x
        yield onward._replace(memory=tuple(memory))
    elif kind == BPF_ALU:
        yield onward._replace(a=_calculate(operation, state.a, operand))
    elif kind == BPF_MISC:
        yield onward._replace(a=state.x) if code & BPF_TXA else onward._replace(x=state.a)
    elif kind == BPF_RET:
        verdict = state.a if code & BPF_A else constant
        if verdict is None or verdict & SECCOMP_RET_ACTION_FULL not in (SECCOMP_RET_ALLOW, SECCOMP_RET_LOG):
            raise _MayNotAllowError
    elif operation == BPF_JA:
        yield onward._replace(at=onward.at + constant)
    elif state.a is None or operand is None:
        yield onward._replace(at=onward.at + if_true)
        yield onward._replace(at=onward.at + if_false)
    else:
        yield onward._replace(at=onward.at + (if_true if _TESTS[operation](state.a, operand) else if_false))


def _load(mode: int, constant: int, state: _Registers, data: list[Word]) -> Word:
    if mode == BPF_ABS:
        return data[constant // 4]
    if mode == BPF_MEM:
        return state.memory[constant]
    return {BPF_IMM: constant, BPF_LEN: 4 * _DATA_WORDS}[mode]


def _calculate(operation: int, value: Word, operand: Word) -> Word:
    if operation == BPF_NEG:
        return None if value is None else -value & _WORD
    if operation == _DIVIDE and not operand:  # Dividing by 0 ends the filter with the verdict to kill.
        raise _MayNotAllowError
    if operation == _AND and 0 in (value, operand):  # libseccomp masks the half that it does not compare.
        return 0
    if value is None or operand is None:
        return None
    return _ARITHMETIC[operation](value, operand) & _WORD
