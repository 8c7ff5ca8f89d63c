"""On x86-64, what a stub does by itself for a region that is only counted. limit.h is the other end.

A shortcut stands before a probe. It changes the flags, and no register. Unless the thread has slots and the
region's slot is in use, it goes on to the probe. The slot holds the stack pointer of the call that is open:

    entry:   if idle, note %rsp and count a call. If a call is open further up the stack, do nothing.
    return:  if %rsp is the one noted, the slot is idle again. The probe runs only if a visit may end here.

An inlined copy's exit need not have the stack pointer of its entry, so its slot has a bit set instead.
A function that cannot recurse notes nothing, and its slot stays idle.

Each way through also adds its own instructions and branches to the thread's totals. Unless those are counted,
the totals only price the shortcuts, and an entry adds the branches for its exit too. Every instruction here
matters: it takes the place of one with which the CPU could have begun the program's next cache miss.
"""

import functools
import struct

from hwmon.kernel.built.runtime_types import C, CGate, CShortcutTotals, CSlot
from hwmon.triggers.patch.runtime.layout import offset_of, slot_offset
from hwmon.triggers.patch.stubs.model import Shortcut, Steps

_INT32 = struct.Struct("<i")
_RSP = 4
_ADD, _OR, _COMPARE = 0, 1, 7
_TOTALS = C.SLOTS_AT - C.GATES_AT
"""From a gate to its thread's totals, which the slots follow."""
_ANY_SLOT = 0x7A7B7C00
"""It stands for a region's slot, and its bytes are in no other instruction."""
_CALLS = offset_of(CSlot, "calls")
_ALWAYS, _BELOW, _NOT_BELOW, _EQUAL, _NOT_EQUAL = b"\xe9", b"\x0f\x82", b"\x0f\x83", b"\x0f\x84", b"\x0f\x85"
_PROBE, _DONE, _NESTED = range(3)


def on_gate(opcode: bytes, register: int, offset: int) -> bytes:
    """An instruction whose memory operand is so far from the thread's gate."""
    return b"\x65" + opcode + bytes([register << 3 | 4]) + _operand(offset)


def _operand(offset: int) -> bytes:
    return b"\x25" + _INT32.pack(offset - C.GS_ABOVE_GATE)  # no base and no index


_IN_ANY_SLOT = [(_operand(_ANY_SLOT + offset), offset) for offset in (0, _CALLS)]


def _compare_sp(offset: int) -> bytes:
    return on_gate(b"\x48\x3b", _RSP, offset)


def _with_byte(operation: int, offset: int, value: int) -> bytes:
    """An _ADD, _OR or _COMPARE of the word at that offset from the gate, and a one-byte constant."""
    return on_gate(b"\x48\x83", operation, offset) + bytes([value])


FIRST_CHECK = _compare_sp(offset_of(CGate, "stack_high"))
FAILED_CHECK = b"\x48\x39\xe4\x66\x0f\x1f\x44\x00\x00"  # cmp %rsp, %rsp; nopw
NOT_TAKEN = Steps(branches=1, others=1)
"""The steps that a shortcut adds in a thread without slots."""


class _ShortcutWriter:
    def __init__(self, around: Steps, is_entry: bool, counts_steps: bool) -> None:
        self.code = bytearray()
        self.steps = around
        self._is_entry = is_entry
        self._counts_steps = counts_steps
        self._totals = _TOTALS + offset_of(CShortcutTotals, "entries" if is_entry else "exits")
        self.labels: dict[int, int] = {}
        self._branches: list[tuple[int, int]] = []

    def add(self, *instructions: bytes) -> None:
        self.code += b"".join(instructions)
        self.steps = self.steps.plus(others=len(instructions))

    def branch(self, condition: bytes, label: int) -> None:
        self.code += condition + bytes(4)
        self.steps = self.steps.plus(branches=1)
        self._branches.append((len(self.code), label))

    def check(self, comparison: bytes, condition: bytes, label: int) -> None:
        self.add(comparison)
        self.branch(condition, label)

    def finish(self) -> None:
        branches, others = self.steps.plus(branches=1, others=2)
        if self._counts_steps:
            self.add(
                _with_byte(_ADD, self._totals, branches + others),
                _with_byte(_ADD, self._totals + 8, branches),
            )
        elif self._is_entry:
            self.add(_with_byte(_ADD, self._totals + 8, 2 * branches))
        self.branch(_ALWAYS, _DONE)

    def finish_return(self) -> None:
        """It must be the last of the code, or be followed by a jump to the probe."""
        comparison = _compare_sp(offset_of(CGate, "returns_matter_from"))
        if self._counts_steps:
            self.check(comparison, _NOT_BELOW, _PROBE)
            self.finish()
        else:
            self.check(comparison, _BELOW, _DONE)

    def linked(self, probe_size: int) -> bytes:
        self.labels |= {_PROBE: len(self.code), _DONE: len(self.code) + probe_size}
        for end, label in self._branches:
            self.code[end - 4 : end] = _INT32.pack(self.labels[label] - end)
        return bytes(self.code)


def further_comparisons(shortcut: Shortcut | None) -> int:
    """How many comparisons follow the first, on the way to the probe of a region that is still timed."""
    if not shortcut:
        return 0
    return 1 if shortcut.is_simple else 2


def assemble(shortcut: Shortcut, around: Steps, probe_size: int) -> bytes:
    """`around` are the stub's other steps that the program would not have taken."""
    kind, region, counts_steps, is_simple = shortcut
    code = _with_any_slot(kind, counts_steps, is_simple, around, probe_size)
    slot = _TOTALS + slot_offset(region)
    for any_operand, offset in _IN_ANY_SLOT:
        code = code.replace(any_operand, _operand(slot + offset))
    return code


@functools.cache
def _with_any_slot(kind: int, counts_steps: bool, is_simple: bool, around: Steps, probe_size: int) -> bytes:
    writer = _ShortcutWriter(around, kind in (C.PROBE_CALL, C.PROBE_COPY), counts_steps)
    writer.check(FIRST_CHECK, _NOT_BELOW, _PROBE)
    if is_simple:
        _write_simple(writer, kind, _ANY_SLOT)
    else:
        _write_with_nesting(writer, kind, _ANY_SLOT)
    return writer.linked(probe_size)


def _count_a_call(slot: int) -> bytes:
    return _with_byte(_ADD, slot + _CALLS, 1)


def _write_simple(writer: _ShortcutWriter, kind: int, slot: int) -> None:
    if kind == C.PROBE_RETURN:
        writer.finish_return()
    else:
        writer.check(_with_byte(_COMPARE, slot, C.SLOT_IDLE), _NOT_EQUAL, _PROBE)
        writer.add(_count_a_call(slot))
        writer.finish()


def _write_with_nesting(writer: _ShortcutWriter, kind: int, slot: int) -> None:
    is_entry = kind in (C.PROBE_CALL, C.PROBE_COPY)
    if kind == C.PROBE_RETURN:
        writer.check(_compare_sp(slot), _NOT_EQUAL, _NESTED)
    else:
        writer.check(_compare_sp(_TOTALS + offset_of(CShortcutTotals, "stack_low")), _BELOW, _PROBE)
        writer.check(_with_byte(_COMPARE, slot, C.SLOT_IDLE), _BELOW, _PROBE)
        if is_entry:
            writer.branch(_NOT_EQUAL, _NESTED)
        else:
            writer.check(on_gate(b"\xf6", 0, slot) + bytes([C.SLOT_IN_A_COPY]), _EQUAL, _NESTED)  # testb
    steps_so_far = writer.steps

    if is_entry:
        writer.add(on_gate(b"\x48\x89", _RSP, slot), _count_a_call(slot))
    else:
        writer.add(on_gate(b"\x48\xc7", 0, slot) + _INT32.pack(C.SLOT_IDLE))
    if kind == C.PROBE_COPY:
        writer.add(_with_byte(_OR, slot, C.SLOT_IN_A_COPY))
    if kind == C.PROBE_RETURN:
        writer.finish_return()
        writer.branch(_ALWAYS, _PROBE)
    else:
        writer.finish()

    writer.labels[_NESTED] = len(writer.code)
    writer.steps = steps_so_far
    if kind == C.PROBE_CALL:
        writer.check(_compare_sp(slot), _NOT_BELOW, _PROBE)
    if kind == C.PROBE_RETURN:
        writer.finish_return()
    else:
        writer.finish()
