"""Stubs for x86-64.

Before an instruction that has probes, a stub changes no register, no flag and nothing on the stack:

    if the thread's gate was open, and is now closed by us:
        gate.sp = %rsp;  %rsp = gate.stack;  call gate.entry
        a no-op for each probe, which holds its number
        %rsp = gate.sp;  open the gate

The gate is found through the thread's GS base. Closing it overwrites the carry flag, so that step is there
twice, once for each value of the flag. Both ways are equally long, for the counts of instructions.
A probe may have a shortcut before it, which shortcuts.py explains.
"""

import functools
import struct
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import zip_longest

from hwmon.kernel.built.runtime_types import C, CGate
from hwmon.kernel.moved import Effect, Moved
from hwmon.kernel.x86_64 import cpu
from hwmon.kernel.x86_64.relocator import BRANCH_HINTS, JUMP, PREFIXES, SHORT_JUMP, Relocator, distance
from hwmon.triggers.patch.runtime.layout import offset_of
from hwmon.triggers.patch.stubs import shortcuts
from hwmon.triggers.patch.stubs.model import (
    NO_STEPS,
    Detour,
    Shortcut,
    Shortcuts,
    Steps,
    Stubs,
    Window,
    way_out,
    with_steps,
)

JUMP_SIZE, SHORT_JUMP_SIZE = 5, 2
PROBE_FAULT = "it has set the GS register, which the probes need"
_NO_PIECE = -1
_WAY_OUT = -1
_INT32 = struct.Struct("<i")
_IF_CARRY, _IF_NO_CARRY = b"\x72", b"\x0f\x83"
_CLEAR_CARRY, _SET_CARRY = b"\xf8", b"\xf9"
_NO_OP_WITH_NUMBER = b"\x0f\x1f\x80"  # nopl NUMBER(%rax)
_KEPT_REGISTERS = (cpu.RESULT, 11, 6, 14, 13, 12, 7)
"""In user_regs_struct: rax, rcx, r11, rdi, rsi, rdx and r10, which `way_out` keeps in the gate."""


def _on_gate(opcode: bytes, register: int, field: str, offset: int = 0) -> bytes:
    """An instruction with a field of the gate for its memory operand."""
    return shortcuts.on_gate(opcode, register, offset_of(CGate, field) + offset)


def _load(register: int, field: str) -> bytes:
    return _on_gate(b"\x48\x8b", register, field)


def _store(register: int, field: str) -> bytes:
    return _on_gate(b"\x48\x89", register, field)


def _set(field: str, offset: int, value: int) -> bytes:
    return _on_gate(b"\xc7", 0, field, offset) + struct.pack("<I", value)


_RAX, _RSP = 0, 4
_CLOSE_GATE = b"\xf0" + _on_gate(b"\x0f\xba", 6, "is_open") + b"\0"  # lock btrl $0
_FIND_GATE_CLOSED = _CLEAR_CARRY + SHORT_JUMP + bytes([len(_CLOSE_GATE) - 3]) + _CLOSE_GATE[3:]
_CALL_RUNTIME = _store(_RSP, "sp") + _load(_RSP, "stack") + _on_gate(b"\xff", 2, "entry")
_COME_BACK = _load(_RSP, "sp") + _set("is_open", 0, 1)
_ONE_PROBE_SIZE = 2 * len(_CLOSE_GATE) + 22 + len(_CALL_RUNTIME) + 7 + len(_COME_BACK)
"""The bytes that `call_probes` writes for one number and no target."""


@functools.cache
def _way_through_gate(inside: int) -> bytes:
    """It closes the gate, or skips the `inside` bytes that follow if the gate was closed already."""
    with_carry = _CLOSE_GATE + _IF_CARRY + b"\x06" + _SET_CARRY + JUMP + _INT32.pack(3 + inside)
    with_carry += _SET_CARRY + SHORT_JUMP + b"\0"
    without = _CLOSE_GATE + _IF_NO_CARRY + _INT32.pack(3 + len(with_carry) + inside)
    without += _CLEAR_CARRY + SHORT_JUMP + bytes([len(with_carry)])
    return _IF_CARRY + bytes([len(without)]) + without + with_carry


_GATE_SIZE = len(_way_through_gate(0))


class _Writer(Relocator):
    def __init__(self, bias: int, at: int, with_shortcuts: Shortcuts | None) -> None:
        super().__init__(at, bias)
        self.shortcuts = with_shortcuts or {}
        self.stubs = Stubs(b"", [], {}, {}, {}, {})
        self.piece = _NO_PIECE
        """The piece of the window which is being written."""
        # Where each branch ends in the code, the piece that it is from, and the file address that it is to.
        self.branches: list[tuple[int, int, int]] = []

    def branch(self, operation: bytes, target: int, is_call: bool = False) -> None:
        """Its distance is filled in at the end, since the target may have moved too."""
        self.code += operation + bytes(4)
        self.branches.append((len(self.code), _NO_PIECE if is_call else self.piece, target))

    def add_probes(
        self, step: Moved, numbers: Sequence[int], with_target: bool, before: Steps, after: Steps
    ) -> None:
        """They share a call of the runtime, except those that have a shortcut."""
        groups: list[tuple[Shortcut | None, list[int]]] = []
        for number in numbers:
            shortcut = self.shortcuts.get((step.address, number))
            if shortcut or not groups or groups[-1][0]:
                groups.append((shortcut, []))
            groups[-1][1].append(number)
        for position, (shortcut, (first, *others)) in enumerate(groups):
            own_before = before if position == 0 else NO_STEPS
            own_after = after if position == len(groups) - 1 else NO_STEPS
            if shortcut:
                self.code += shortcuts.assemble(shortcut, own_before.plus(*own_after), _ONE_PROBE_SIZE)
                own_before = own_before.plus(*shortcuts.NOT_TAKEN)
            elif with_target:
                own_before = own_before.plus(others=4)
            start = len(self.code)
            marked = with_steps(first, own_before, own_after, shortcuts.further_comparisons(shortcut))
            self.call_probes(step, [marked, *others], with_target and not shortcut)
            assert not shortcut or len(self.code) - start == _ONE_PROBE_SIZE

    def call_probes(self, step: Moved, numbers: Sequence[int], with_target: bool) -> None:
        self.code += bytes(_GATE_SIZE)
        inside = len(self.code)
        if with_target:
            self.store_operand(step, "target")
        self.code += _CALL_RUNTIME
        for number in numbers:
            self.code += _NO_OP_WITH_NUMBER + _INT32.pack(number)
        self.code += _COME_BACK
        self.code[inside - _GATE_SIZE : inside] = _way_through_gate(len(self.code) - inside)

    def store_operand(self, step: Moved, field: str) -> None:
        """Put the destination of an indirect jump into the gate."""
        rest = step.code.lstrip(PREFIXES)
        prefixes = step.code[: -len(rest)].translate(None, BRANCH_HINTS)
        has_rex = bool(prefixes) and prefixes[-1] >> 4 == 4
        rex = 0x48 | (prefixes[-1] & 3 if has_rex else 0)
        self.code += _store(_RAX, "kept_registers")
        self.stubs.origins[self.here] = step.address + self.bias
        self.with_operand(step, (prefixes[:-1] if has_rex else prefixes) + bytes([rex, 0x8B, rest[1] & 0xC7]))
        self.code += _store(_RAX, field) + _load(_RAX, "kept_registers")

    def move(self, step: Moved) -> None:
        self.stubs.origins[self.at + len(self.code)] = step.address + self.bias
        super().move(step)

    def add_window(
        self,
        window: Window,
        probes: Mapping[int, Sequence[int]],
        target_probes: Collection[int],
        has_next: bool = False,
    ) -> int | None:
        """Returns the file address that its last instruction runs on into, if it does."""
        self.piece = window.piece
        last = window.moved[-1]
        probed = [step for step in window.moved if probes.get(step.address)]
        runs_on = last.effect in (Effect.PLAIN, Effect.BRANCH)
        jumps_in = 0 if window.jump_at is None else 1 if window.jump_at == window.start else 2
        way_in = Steps(jumps_in)
        way_back = Steps(runs_on and not has_next, last.effect is Effect.CALL)
        for step in window.moved:
            address = step.address + self.bias
            self.stubs.before[address] = self.stubs.after[address] = self.at + len(self.code)
            if numbers := probes.get(step.address):
                before = way_in if step is probed[0] else NO_STEPS
                after = way_back if step is probed[-1] else NO_STEPS
                self.add_probes(step, numbers, step.address in target_probes, before, after)
                self.stubs.after[address] = self.here
            self.move(step)
        return last.address + len(last.code) if runs_on else None

    def link(self, windows: Sequence[Window]) -> None:
        """A branch to another piece goes to the program's code, since that piece's patch may change."""
        pieces = {window.start: window.piece for window in windows}
        for end, piece, target in self.branches:
            address = target + self.bias
            place = self.stubs.before[address] if pieces.get(target) == piece else address
            self.code[end - 4 : end] = distance(place, self.at + end)

    def add_jumps(self, windows: Sequence[Window]) -> None:
        """Long jumps come first, as they free the holes. A hole is filled before anything leads to it."""
        short_jumps = []
        for window in windows:
            if window.jump_at is None:
                continue
            start = window.start + self.bias
            jump_at = window.jump_at + self.bias
            jump = JUMP + distance(self.stubs.before[start], jump_at + JUMP_SIZE)
            if jump_at == start:
                self.stubs.jumps.append((start, window.code[:JUMP_SIZE], jump))
            else:
                short = SHORT_JUMP + struct.pack("b", jump_at - start - SHORT_JUMP_SIZE)
                short_jumps.append((jump_at, window.hole_code, jump))
                short_jumps.append((start, window.code[:SHORT_JUMP_SIZE], short))
                self.stubs.holes[jump_at] = start
        self.stubs.jumps.extend(short_jumps)


def assemble(
    windows: Iterable[Window],
    probes: Mapping[int, Sequence[int]],
    target_probes: Collection[int],
    bias: int,
    at: int,
    slot: int,
    with_shortcuts: Shortcuts | None = None,
) -> Stubs:
    """Stubs to be written at `at`. Only arm64 needs `slot`, a word that holds the runtime's entry.

    `probes` has the numbers to call before the instruction at a file address. Those of the indirect jumps
    in `target_probes` also get the destination. `bias` turns a file address into the process's.
    """
    ordered = sorted(windows, key=lambda window: window.start)
    writer = _Writer(bias, at, with_shortcuts)
    for window, next_window in zip_longest(ordered, ordered[1:]):
        end = window.moved[-1].address + len(window.moved[-1].code)
        is_next = bool(next_window and (next_window.piece, next_window.start) == (window.piece, end))
        following = writer.add_window(window, probes, target_probes, is_next)
        if following is not None and not is_next:
            writer.branch(JUMP, following)
    writer.link(ordered)
    writer.add_jumps(ordered)
    return Stubs(bytes(writer.code), *writer.stubs[1:])


OWN_STEPS_OF_EMPTY_FUNCTION = Steps(others=1)
"""What stays in the count of one of its calls."""


def empty_function(slot: int) -> bytes:
    """A function for trial runs, to stand right after `slot`.

    It has probe 1 at its entry, and probe 0 at its return.
    """
    steps = Moved(0, b"\x90"), Moved(1, b"\xc3", Effect.RETURN)
    return assemble([Window(0, 2, b"", steps, 0, None)], {0: [1], 1: [0]}, (), slot, slot + 8, slot).code


def disarm(code: bytes) -> bytes:
    """The same stubs, which no longer look for a gate and so call no probe."""
    return code.replace(_CLOSE_GATE, _FIND_GATE_CLOSED).replace(shortcuts.FIRST_CHECK, shortcuts.FAILED_CHECK)


def is_probe_start(code: bytes) -> bool:
    """Whether this is the first instruction of a stub that can fault for hwmon's own reasons."""
    return code.startswith((_CLOSE_GATE, _FIND_GATE_CLOSED, shortcuts.FIRST_CHECK))


def is_past_the_gate(code_before: bytes) -> bool:
    """Whether a thread that stands at the end of this part of the stubs may still use its gate."""
    closed_at = max(code_before.rfind(_CLOSE_GATE), code_before.rfind(shortcuts.FIRST_CHECK))
    return closed_at >= 0 and _COME_BACK not in code_before[closed_at:]


def with_probes_alone(window: Window) -> Window:
    """For a detour once the code is restored. Here the window's instructions may as well run too."""
    return window


class _DetourWriter(_Writer):
    """Each exit puts its destination into the gate, and goes to the one way out."""

    def move(self, step: Moved) -> None:
        if step.effect is Effect.RETURN:
            rest = step.code.lstrip(PREFIXES)
            self.stubs.origins[self.here] = step.address + self.bias
            self.code += _on_gate(b"\x8f", 0, "resume")  # pop
            self.code += b"\x48\x8d\xa4\x24" + rest[1:].ljust(4, b"\0")  # lea POPPED_TOO(%rsp), %rsp
            self.branch(JUMP, _WAY_OUT)
        elif step.effect is Effect.JUMP and step.target is None:
            self.store_operand(step, "resume")
            self.branch(JUMP, _WAY_OUT)
        else:
            super().move(step)

    def jump_below(self) -> None:
        self.code += _store(_RAX, "kept_registers") + b"\x48\x8b\x44\x24\xf8"  # mov -8(%rsp), %rax
        self.code += _store(_RAX, "resume") + _load(_RAX, "kept_registers")
        self.branch(JUMP, _WAY_OUT)


def assemble_detour(
    window: Window,
    probes: Mapping[int, Sequence[int]],
    target_probes: Collection[int],
    bias: int,
    at: int,
    slot: int,
    signal_mask: int,
    with_shortcuts: Shortcuts | None = None,
) -> Detour:
    writer = _DetourWriter(bias, at, with_shortcuts)
    if (following := writer.add_window(window, probes, target_probes)) is not None:
        writer.branch(JUMP, following)
    way_out_at = writer.here
    code, stop = way_out("x86_64", signal_mask)
    writer.code += code + _on_gate(b"\xff", 4, "resume")  # jmp
    for end, _, target in writer.branches:
        writer.code[end - 4 : end] = distance(way_out_at if target == _WAY_OUT else writer.here, at + end)
        if target != _WAY_OUT:
            high, low = divmod(target + bias, 1 << 32)
            writer.relative(_set("resume", 0, low) + _set("resume", 4, high) + JUMP, way_out_at)
    return Detour(bytes(writer.code), writer.stubs.origins, {way_out_at + stop: 0})


def end_detour(registers: memoryview, read: Callable[[int, int], bytes], exit_instruction: int) -> None:
    """For a thread that has stopped in the way out: make these the program's registers."""
    gate = registers[cpu.GS_BASE] - C.GS_ABOVE_GATE
    words = memoryview(read(gate + offset_of(CGate, "resume"), 8 + 8 * len(_KEPT_REGISTERS))).cast("Q")
    for register, value in zip((cpu.PC, *_KEPT_REGISTERS), words, strict=True):
        registers[register] = value
    cpu.leave_syscall(registers)
