"""Stubs for x86-64.

At the runtime's entry 8(%rsp) is the probe's number, 16(%rsp) the destination of an indirect jump, and
%rsp + 152 the program's stack pointer. Nothing here changes a register or a flag, or the red zone.
"""

import struct
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import zip_longest

from hwmon.kernel.jumps.stubs import Moved, OutOfReachError, Stubs, Transfer, Window

JUMP_SIZE, SHORT_JUMP_SIZE = 5, 2
_RED_ZONE = 128
_INT32 = struct.Struct("<i")
_PREFIXES = bytes([0x26, 0x2E, 0x36, 0x3E, 0x64, 0x65, 0x66, 0x67, 0xF2, 0xF3, *range(0x40, 0x50)])
_BRANCH_HINTS = b"\x2e\x3e\xf2"  # with notrack and bnd, which mean nothing to a push

_JUMP, _SHORT_JUMP, _PUSH_NUMBER = b"\xe9", b"\xeb", b"\x68"
_CALL_THROUGH, _PUSH_FROM = b"\xff\x15", b"\xff\x35"  # each takes a distance from rip
_SKIP_RED_ZONE = b"\x48\x8d\x64\x24\x80"  # lea -128(%rsp), %rsp
_SKIP_RED_ZONE_AND_TARGET = b"\x48\x8d\xa4\x24" + _INT32.pack(-136)  # lea -136(%rsp), %rsp
_DROP_NUMBER = b"\x48\x8d\x64\x24\x08"  # lea 8(%rsp), %rsp
_DROP_ALL = b"\x48\x8d\xa4\x24" + _INT32.pack(144)  # lea 144(%rsp), %rsp
_POP_BELOW = b"\x8f\x44\x24\xf0"  # pop -16(%rsp)
_JUMP_BELOW = b"\xff\x64\x24\xf8"  # jmp *-8(%rsp)


def can_push_operand(code: bytes) -> bool:
    """Whether an indirect jump or call is of the usual kind: near, of 64 bits, and not to %rsp itself."""
    rest = code.lstrip(_PREFIXES)
    prefixes = code[: -len(rest)]
    if rest[0] != 0xFF or rest[1] >> 3 & 7 not in (2, 4) or 0x66 in prefixes or 0x67 in prefixes:
        return False
    return rest[1] & 0xC7 != 0xC4 or _extends_base(prefixes)


def _extends_base(prefixes: bytes) -> bool:
    """REX.B, which makes r12 of rsp."""
    return bool(prefixes) and prefixes[-1] & 0xF1 == 0x41


def _distance(target: int, following: int) -> bytes:
    if not -(1 << 31) <= target - following < 1 << 31:
        raise OutOfReachError(f"{target:#x} is more than 2 GB from {following:#x}")
    return _INT32.pack(target - following)


class _Writer:
    def __init__(self, bias: int, at: int, slot: int) -> None:
        self.bias, self.at, self.slot = bias, at, slot
        self.code = bytearray()
        self.stubs = Stubs(b"", [], {}, {}, {}, {}, {})
        # Where each branch ends in the code, the piece that it is from, and the file address that it is to.
        self.branches: list[tuple[int, int, int]] = []

    @property
    def here(self) -> int:
        return self.at + len(self.code)

    def relative(self, operation: bytes, target: int, rest: bytes = b"") -> None:
        following = self.here + len(operation) + 4 + len(rest)
        self.code += operation + _distance(target, following) + rest

    def branch(self, operation: bytes, piece: int, target: int) -> None:
        self.code += operation + bytes(4)
        self.branches.append((len(self.code), piece, target))

    def call_probes(self, step: Moved, numbers: Sequence[int], with_target: bool) -> None:
        if with_target:
            self.code += _SKIP_RED_ZONE
            self.stubs.target_loads[self.here] = step.address + self.bias
            self.push_operand(step, _RED_ZONE)
        else:
            self.code += _SKIP_RED_ZONE_AND_TARGET
        for index, number in enumerate(numbers):
            if index:
                self.code += _DROP_NUMBER
            self.relative(_PUSH_NUMBER + _INT32.pack(number) + _CALL_THROUGH, self.slot)
        self.code += _DROP_ALL

    def push_operand(self, step: Moved, lowered: int) -> None:
        """Push where an indirect jump or call goes, with the stack pointer `lowered` by so many bytes."""
        rest = step.code.lstrip(_PREFIXES)
        prefixes = step.code[: -len(rest)].translate(None, _BRANCH_HINTS)
        mode, base = rest[1] >> 6, rest[1] & 7
        push = prefixes + bytes([0xFF, mode << 6 | 6 << 3 | base])
        if step.distance_at:
            self.relative(push, self.operand_address(step))
        elif mode != 3 and base == 4 and rest[2] & 7 == 4 and not _extends_base(prefixes):
            offset = int.from_bytes(rest[3:], "little", signed=True) + lowered
            self.code += prefixes + b"\xff\xb4" + rest[2:3] + _INT32.pack(offset)
        else:
            self.code += push + rest[2:]

    def operand_address(self, step: Moved) -> int:
        distance: int = _INT32.unpack_from(step.code, step.distance_at)[0]
        return step.address + self.bias + len(step.code) + distance

    def move(self, step: Moved, piece: int) -> None:
        self.stubs.origins[self.here] = step.address + self.bias
        if step.transfer is Transfer.CALL:
            self.move_call(step)
        elif step.distance_at:
            rest = step.code[step.distance_at + 4 :]
            self.relative(step.code[: step.distance_at], self.operand_address(step), rest)
        elif step.target is None:
            self.code += step.code
        elif step.transfer is Transfer.JUMP:
            self.branch(_JUMP, piece, step.target)
        else:
            self.move_branch(step.code, piece, step.target)

    def move_branch(self, code: bytes, piece: int, target: int) -> None:
        first, second = code.lstrip(_PREFIXES)[:2]
        if first >> 4 == 0xE:  # jrcxz and loop have no long form, so they branch to a jump
            self.branch(code[:-1] + b"\x02" + _SHORT_JUMP + b"\x05" + _JUMP, piece, target)
        else:
            condition = (second if first == 0x0F else first) & 15
            self.branch(bytes([0x0F, 0x80 | condition]), piece, target)

    def move_call(self, step: Moved) -> None:
        """The callee returns to the program's own code, where unwinders know their way."""
        if step.target is None:
            # The operand is read first, as the call does: it may fault, or lie where the push goes.
            self.push_operand(step, 0)
            self.code += _POP_BELOW + _PUSH_FROM + _INT32.pack(len(_JUMP_BELOW)) + _JUMP_BELOW
        else:
            self.relative(_PUSH_FROM + _INT32.pack(JUMP_SIZE) + _JUMP, step.target + self.bias)
        self.code += struct.pack("<Q", step.address + self.bias + len(step.code))

    def link(self, windows: Sequence[Window]) -> None:
        """A branch to another piece goes to the program's code, since that piece's patch may change."""
        pieces = {window.start: window.piece for window in windows}
        for end, piece, target in self.branches:
            address = target + self.bias
            place = self.stubs.before[address] if pieces.get(target) == piece else address
            self.code[end - 4 : end] = _distance(place, self.at + end)

    def add_jumps(self, windows: Sequence[Window]) -> None:
        """Long jumps come first, as they free the holes. A hole is filled before anything leads to it."""
        short_jumps = []
        for window in windows:
            if window.jump_at is None:
                continue
            start, jump_at = window.start + self.bias, window.jump_at + self.bias
            jump = _JUMP + _distance(self.stubs.before[start], jump_at + JUMP_SIZE)
            if jump_at == start:
                self.stubs.jumps.append((start, window.code[:JUMP_SIZE], jump))
            else:
                short = _SHORT_JUMP + struct.pack("b", jump_at - start - SHORT_JUMP_SIZE)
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
) -> Stubs:
    """Stubs to be written at `at`, whose probes call the address that the word at `slot` holds.

    `probes` has the numbers to call before the instruction at a file address. Those of the indirect jumps
    in `target_probes` also get the destination. `bias` turns a file address into the process's.
    """
    ordered = sorted(windows, key=lambda window: window.start)
    writer = _Writer(bias, at, slot)
    for window, next_window in zip_longest(ordered, ordered[1:]):
        for step in window.moved:
            writer.stubs.before[step.address + bias] = writer.here
            if numbers := probes.get(step.address):
                writer.call_probes(step, numbers, step.address in target_probes)
            writer.stubs.after[step.address + bias] = writer.here
            writer.move(step, window.piece)
        last = window.moved[-1]
        following = last.address + len(last.code)
        is_next = next_window and (next_window.piece, next_window.start) == (window.piece, following)
        if last.transfer in (Transfer.NONE, Transfer.BRANCH) and not is_next:
            writer.branch(_JUMP, window.piece, following)
    writer.link(ordered)
    writer.add_jumps(ordered)
    return writer.stubs._replace(code=bytes(writer.code))
