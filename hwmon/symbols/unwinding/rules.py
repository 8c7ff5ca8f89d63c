"""Run a function's call-frame instructions (DWARF 5, section 6.4), to learn where its caller's state is."""

from bisect import bisect_right
from collections.abc import Mapping
from enum import Enum, auto
from typing import NamedTuple

from hwmon.symbols.unwinding.entries import CommonEntry, FrameCursor


class _Cfa:
    """The instructions, under the standard's names less DW_CFA_. Its CFA is called the top here."""

    NOP = 0x00
    OFFSET_EXTENDED = 0x05
    RESTORE_EXTENDED = 0x06
    UNDEFINED = 0x07
    SAME_VALUE = 0x08
    REGISTER = 0x09
    REMEMBER_STATE = 0x0A
    RESTORE_STATE = 0x0B
    DEF_CFA = 0x0C
    DEF_CFA_REGISTER = 0x0D
    DEF_CFA_OFFSET = 0x0E
    DEF_CFA_EXPRESSION = 0x0F
    EXPRESSION = 0x10
    OFFSET_EXTENDED_SF = 0x11
    DEF_CFA_SF = 0x12
    DEF_CFA_OFFSET_SF = 0x13
    VAL_OFFSET = 0x14
    VAL_OFFSET_SF = 0x15
    VAL_EXPRESSION = 0x16
    NEGATE_RA_STATE = 0x2D
    ARGS_SIZE = 0x2E
    NEGATIVE_OFFSET_EXTENDED = 0x2F


_ADVANCE, _OFFSET, _RESTORE = 1, 2, 3
"""In an instruction's two upper bits."""
_ADVANCES = {0x02: 1, 0x03: 2, 0x04: 4}
_ABOUT_THE_TOP = (
    _Cfa.DEF_CFA,
    _Cfa.DEF_CFA_REGISTER,
    _Cfa.DEF_CFA_OFFSET,
    _Cfa.DEF_CFA_EXPRESSION,
    _Cfa.DEF_CFA_SF,
    _Cfa.DEF_CFA_OFFSET_SF,
)
_ABOUT_A_REGISTER = (
    _Cfa.OFFSET_EXTENDED,
    _Cfa.UNDEFINED,
    _Cfa.REGISTER,
    _Cfa.EXPRESSION,
    _Cfa.OFFSET_EXTENDED_SF,
    _Cfa.VAL_OFFSET,
    _Cfa.VAL_OFFSET_SF,
    _Cfa.VAL_EXPRESSION,
    _Cfa.NEGATIVE_OFFSET_EXTENDED,
)


class Kept(Enum):
    """Where a register is, if not simply on the stack."""

    NOWHERE = auto()
    IN_REGISTER = auto()
    AS_OFFSET_FROM_TOP = auto()
    AT_EXPRESSION = auto()
    AS_EXPRESSION = auto()


class Elsewhere(NamedTuple):
    kind: Kept
    number: int = 0
    expression: bytes = b""


Top = tuple[int, int] | bytes | None
"""The caller's stack pointer: a DWARF register and an offset from it, or an expression. None if unknown."""
Saved = Mapping[int, int | Elsewhere]
"""By DWARF register. A number is an offset from the top. A register that is left out has not changed."""


class FrameRule(NamedTuple):
    """After a signal frame comes the instruction that was interrupted, and not a return address."""

    top: Top
    saved: Saved
    return_register: int
    is_signal_frame: bool = False


class RuleTable:
    """One function's rules. From an instruction that is not known here, the top is unknown."""

    def __init__(self, start: int, common: CommonEntry, program: bytes) -> None:
        self.start = start
        self._common = common
        self._starts = [start]
        self._rows: list[tuple[Top, Saved]] = [(None, {})]
        self._run(common.program, {})
        self._run(program, self._rows[-1][1])

    def at(self, address: int) -> FrameRule:
        top, saved = self._rows[bisect_right(self._starts, address) - 1]
        return FrameRule(top, saved, self._common.return_register, b"S" in self._common.augmentation)

    def _run(self, program: bytes, initial: Saved) -> None:
        starts = self._starts
        rows = self._rows
        data_unit = self._common.data_unit
        cursor = FrameCursor(program, 0)
        remembered = []
        top, saved = rows.pop()
        while cursor.position < len(program):
            code = program[cursor.position]
            cursor.position += 1
            if code >> 6 == _ADVANCE or code in _ADVANCES:
                units = code & 63 if code >> 6 else int.from_bytes(cursor.take(_ADVANCES[code]), "little")
                rows.append((top, saved))
                starts.append(starts[-1] + units * self._common.code_unit)
            elif code in _ABOUT_THE_TOP:
                top = _define_top(code, cursor, top, data_unit)
            elif code >> 6 == _OFFSET:
                saved = {**saved, code & 63: cursor.unsigned() * data_unit}
            elif code >> 6 == _RESTORE or code in (_Cfa.RESTORE_EXTENDED, _Cfa.SAME_VALUE):
                register = code & 63 if code >> 6 else cursor.unsigned()
                saved = {other: where for other, where in saved.items() if other != register}
                if register in initial and code != _Cfa.SAME_VALUE:
                    saved[register] = initial[register]
            elif code in _ABOUT_A_REGISTER:
                register = cursor.unsigned()
                saved = {**saved, register: _define_register(code, cursor, data_unit)}
            elif code == _Cfa.REMEMBER_STATE:
                remembered.append((top, saved))
            elif code == _Cfa.RESTORE_STATE and remembered:
                top, saved = remembered.pop()
            elif code == _Cfa.ARGS_SIZE:
                cursor.unsigned()
            elif code not in (_Cfa.NOP, _Cfa.NEGATE_RA_STATE):
                top = None
                break
        rows.append((top, saved))


def _define_top(code: int, cursor: FrameCursor, top: Top, data_unit: int) -> Top:
    if code == _Cfa.DEF_CFA_EXPRESSION:
        return cursor.take(cursor.unsigned())
    if code in (_Cfa.DEF_CFA, _Cfa.DEF_CFA_SF):
        return cursor.unsigned(), cursor.unsigned() if code == _Cfa.DEF_CFA else cursor.signed() * data_unit
    if code == _Cfa.DEF_CFA_REGISTER:
        register = cursor.unsigned()
        return (register, top[1]) if isinstance(top, tuple) else None
    offset = cursor.unsigned() if code == _Cfa.DEF_CFA_OFFSET else cursor.signed() * data_unit
    return (top[0], offset) if isinstance(top, tuple) else None


def _define_register(code: int, cursor: FrameCursor, data_unit: int) -> int | Elsewhere:
    match code:
        case _Cfa.OFFSET_EXTENDED:
            return cursor.unsigned() * data_unit
        case _Cfa.OFFSET_EXTENDED_SF:
            return cursor.signed() * data_unit
        case _Cfa.NEGATIVE_OFFSET_EXTENDED:
            return -cursor.unsigned() * data_unit
        case _Cfa.REGISTER:
            return Elsewhere(Kept.IN_REGISTER, cursor.unsigned())
        case _Cfa.VAL_OFFSET | _Cfa.VAL_OFFSET_SF:
            units = cursor.unsigned() if code == _Cfa.VAL_OFFSET else cursor.signed()
            return Elsewhere(Kept.AS_OFFSET_FROM_TOP, units * data_unit)
        case _Cfa.EXPRESSION | _Cfa.VAL_EXPRESSION:
            kind = Kept.AT_EXPRESSION if code == _Cfa.EXPRESSION else Kept.AS_EXPRESSION
            return Elsewhere(kind, expression=cursor.take(cursor.unsigned()))
    return Elsewhere(Kept.NOWHERE)
