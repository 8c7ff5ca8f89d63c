"""Run a function's call-frame instructions (DWARF 5, section 6.4), to learn where its caller's state is."""

from bisect import bisect_right
from collections.abc import Mapping
from enum import Enum, auto
from typing import NamedTuple

from hwmon.symbols.unwinding.entries import CommonEntry, FrameCursor

_ADVANCE, _OFFSET, _RESTORE = 1, 2, 3
"""In an instruction's two upper bits."""
_ADVANCES = {0x02: 1, 0x03: 2, 0x04: 4}
_NOTHING, _TOGGLE_SIGNING, _ARGUMENT_SIZE = 0x00, 0x2D, 0x2E
_RESTORE_EXTENDED, _SAME_VALUE, _REMEMBER, _RECALL = 0x06, 0x08, 0x0A, 0x0B
_ABOUT_THE_TOP = (0x0C, 0x0D, 0x0E, 0x0F, 0x12, 0x13)
_ABOUT_A_REGISTER = (0x05, 0x07, 0x09, 0x10, 0x11, 0x14, 0x15, 0x16, 0x2F)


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
            elif code >> 6 == _RESTORE or code in (_RESTORE_EXTENDED, _SAME_VALUE):
                register = code & 63 if code >> 6 else cursor.unsigned()
                saved = {other: where for other, where in saved.items() if other != register}
                if register in initial and code != _SAME_VALUE:
                    saved[register] = initial[register]
            elif code in _ABOUT_A_REGISTER:
                register = cursor.unsigned()
                saved = {**saved, register: _define_register(code, cursor, data_unit)}
            elif code == _REMEMBER:
                remembered.append((top, saved))
            elif code == _RECALL and remembered:
                top, saved = remembered.pop()
            elif code == _ARGUMENT_SIZE:
                cursor.unsigned()
            elif code not in (_NOTHING, _TOGGLE_SIGNING):
                top = None
                break
        rows.append((top, saved))


def _define_top(code: int, cursor: FrameCursor, top: Top, data_unit: int) -> Top:
    if code == 0x0F:
        return cursor.take(cursor.unsigned())
    if code in (0x0C, 0x12):  # a register and an offset
        return cursor.unsigned(), cursor.unsigned() if code == 0x0C else cursor.signed() * data_unit
    if code == 0x0D:
        register = cursor.unsigned()
        return (register, top[1]) if isinstance(top, tuple) else None
    offset = cursor.unsigned() if code == 0x0E else cursor.signed() * data_unit
    return (top[0], offset) if isinstance(top, tuple) else None


def _define_register(code: int, cursor: FrameCursor, data_unit: int) -> int | Elsewhere:
    match code:
        case 0x05:
            return cursor.unsigned() * data_unit
        case 0x11:
            return cursor.signed() * data_unit
        case 0x2F:
            return -cursor.unsigned() * data_unit
        case 0x09:
            return Elsewhere(Kept.IN_REGISTER, cursor.unsigned())
        case 0x14 | 0x15:
            units = cursor.unsigned() if code == 0x14 else cursor.signed()
            return Elsewhere(Kept.AS_OFFSET_FROM_TOP, units * data_unit)
        case 0x10 | 0x16:
            kind = Kept.AT_EXPRESSION if code == 0x10 else Kept.AS_EXPRESSION
            return Elsewhere(kind, expression=cursor.take(cursor.unsigned()))
    return Elsewhere(Kept.NOWHERE)
