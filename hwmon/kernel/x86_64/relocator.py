"""Rewrite x86-64 instructions to run at another address: in a stub, or in the slot of a trap."""

import struct

from hwmon.kernel.moved import Effect, Moved, OutOfReachError

PREFIXES = bytes([0x26, 0x2E, 0x36, 0x3E, 0x64, 0x65, 0x66, 0x67, 0xF2, 0xF3, *range(0x40, 0x50)])
BRANCH_HINTS = b"\x2e\x3e\xf2"  # with notrack and bnd, which mean nothing to a push
JUMP, SHORT_JUMP = b"\xe9", b"\xeb"

_INT32 = struct.Struct("<i")
_PUSH_FROM = b"\xff\x35"  # with a distance from rip
_POP_BELOW = b"\x8f\x44\x24\xf0"  # pop -16(%rsp)
_JUMP_BELOW = b"\xff\x64\x24\xf8"  # jmp *-8(%rsp)


def distance(target: int, following: int) -> bytes:
    if not -(1 << 31) <= target - following < 1 << 31:
        raise OutOfReachError(f"{target:#x} is more than 2 GB from {following:#x}")
    return _INT32.pack(target - following)


class Relocator:
    """Writes code that is to stand at `at`. `bias` turns the addresses in a `Moved` into the process's."""

    def __init__(self, at: int, bias: int = 0) -> None:
        self.at = at
        self.bias = bias
        self.code = bytearray()

    @property
    def here(self) -> int:
        return self.at + len(self.code)

    def relative(self, operation: bytes, target: int, rest: bytes = b"") -> None:
        following = self.here + len(operation) + 4 + len(rest)
        self.code += operation + distance(target, following) + rest

    def branch(self, operation: bytes, target: int, is_call: bool = False) -> None:
        """Every direct transfer ends here."""
        self.relative(operation, target + self.bias)

    def move(self, step: Moved) -> None:
        if step.effect is Effect.CALL:
            self._move_call(step)
        elif step.distance_at:
            rest = step.code[step.distance_at + 4 :]
            self.relative(step.code[: step.distance_at], self._operand_address(step), rest)
        elif step.target is None:
            self.code += step.code
        elif step.effect is Effect.JUMP:
            self.branch(JUMP, step.target)
        else:
            self._move_branch(step.code, step.target)

    def with_operand(self, step: Moved, operation: bytes) -> None:
        """Another instruction, with the operand of an indirect jump or call."""
        if step.distance_at:
            self.relative(operation, self._operand_address(step))
        else:
            self.code += operation + step.code.lstrip(PREFIXES)[2:]

    def jump_below(self) -> None:
        """To the address just below the stack pointer."""
        self.code += _JUMP_BELOW

    def _operand_address(self, step: Moved) -> int:
        held: int = _INT32.unpack_from(step.code, step.distance_at)[0]
        return step.address + self.bias + len(step.code) + held

    def _move_branch(self, code: bytes, target: int) -> None:
        first, second = code.lstrip(PREFIXES)[:2]
        if first >> 4 == 0xE:  # jrcxz and loop have no long form, so they branch to a jump
            self.branch(code[:-1] + b"\x02" + SHORT_JUMP + b"\x05" + JUMP, target)
        else:
            condition = (second if first == 0x0F else first) & 15
            self.branch(bytes([0x0F, 0x80 | condition]), target)

    def _move_call(self, step: Moved) -> None:
        """The callee returns to the program's own code, where unwinders know their way."""
        if step.target is None:
            # The operand is read first, as the call does: it may fault, or lie where the push goes.
            self._push_operand(step)
            self.code += _POP_BELOW + _PUSH_FROM + bytes(4)
            pushed = len(self.code)
            self.jump_below()
        else:
            self.code += _PUSH_FROM + bytes(4)
            pushed = len(self.code)
            self.branch(JUMP, step.target, is_call=True)
        self.code[pushed - 4 : pushed] = _INT32.pack(len(self.code) - pushed)
        self.code += struct.pack("<Q", step.address + self.bias + len(step.code))

    def _push_operand(self, step: Moved) -> None:
        rest = step.code.lstrip(PREFIXES)
        prefixes = step.code[: -len(rest)].translate(None, BRANCH_HINTS)
        self.with_operand(step, prefixes + bytes([0xFF, rest[1] & 0xC7 | 6 << 3]))
