"""Machine code of x86-64 and arm64, reduced to how control flows through it."""

import re
from enum import Enum, auto
from functools import cache, lru_cache
from typing import Any, NamedTuple

from hwmon.symbols.binary import Binary
from hwmon.symbols.code.vector_encoding import vector_instruction
from hwmon.symbols.elf.reader import EM_AARCH64, EM_X86_64, UnreadableError
from hwmon.symbols.elf.symbol_table import Symbol
from hwmon.symbols.sites import Flow

MAX_FUNCTION_SIZE = 4 << 20
_LONGEST_INSTRUCTION = 15
_TARGET = re.compile(r"(?:^|#)(0x[0-9a-f]+|\d+)$")


class Effect(Enum):
    PLAIN = auto()
    PADDING = auto()
    CALL = auto()
    BRANCH = auto()
    JUMP = auto()
    RETURN = auto()
    TRAP = auto()


_ENDINGS = (Effect.JUMP, Effect.RETURN, Effect.TRAP)
_MAY_HAVE_TARGET = (Effect.CALL, Effect.BRANCH, Effect.JUMP)
_X86_EFFECTS = {
    "callq?": Effect.CALL,
    "jmpq?": Effect.JUMP,
    r"j\w+|loop\w*": Effect.BRANCH,
    "ret[qf]?": Effect.RETURN,
    "ud2|hlt|int3": Effect.TRAP,
    "nop": Effect.PADDING,
}
_ARM_EFFECTS = {
    "bl|blr(a[ab]z?)?": Effect.CALL,
    "b|br(a[ab]z?)?": Effect.JUMP,
    r"bc?\.\w+|[ct]bn?z": Effect.BRANCH,
    "ret(a[ab])?": Effect.RETURN,
    "brk|udf|hlt": Effect.TRAP,
    "nop": Effect.PADDING,
}


class Instruction(NamedTuple):
    """`target` is where a direct call, branch or jump goes."""

    address: int
    size: int
    mnemonic: str
    operands: str
    effect: Effect
    target: int | None

    @property
    def end(self) -> int:
        return self.address + self.size

    @property
    def falls_through(self) -> bool:
        return self.effect not in _ENDINGS

    @property
    def is_branch(self) -> bool:
        return self.effect in (Effect.JUMP, Effect.BRANCH)


class Body(NamedTuple):
    """A function's instructions by address, with those of its cold pieces."""

    entry: int
    instructions: dict[int, Instruction]
    is_complete: bool


@cache
def _disassembler(machine: int) -> Any:
    import capstone

    if machine == EM_X86_64:
        return capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)
    if machine == EM_AARCH64:
        decoder = capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)
        decoder.skipdata = True  # all instructions have four bytes, so an unknown one can be passed
        return decoder
    raise UnreadableError("holds code for a machine other than x86-64 and arm64")


class _Effects(dict[str, Effect]):
    """By mnemonic."""

    def __init__(self, forms: dict[str, Effect]) -> None:
        self._forms = forms

    def __missing__(self, mnemonic: str) -> Effect:
        operation = mnemonic.rpartition(" ")[2]  # without prefixes such as bnd, notrack and repz
        found = (effect for form, effect in self._forms.items() if re.fullmatch(form, operation))
        return self.setdefault(mnemonic, next(found, Effect.PLAIN))


_EFFECTS = {EM_X86_64: _Effects(_X86_EFFECTS), EM_AARCH64: _Effects(_ARM_EFFECTS)}


def disassemble(binary: Binary, start: int, size: int) -> list[Instruction]:
    """Stops at the first bytes that it cannot decode."""
    return decode(binary.elf.machine, binary.elf.loaded(start, min(size, MAX_FUNCTION_SIZE)), start)


def decode(machine: int, code: bytes, start: int, most: int = 0) -> list[Instruction]:
    instructions = _decode_known(machine, code, start, most)
    while machine == EM_X86_64 and not (most and len(instructions) >= most):
        at = instructions[-1].end - start if instructions else 0
        if not (vector := vector_instruction(code[at : at + _LONGEST_INSTRUCTION])):
            break
        distance = vector.distance
        operands = "" if distance is None else f"[rip {'-' if distance < 0 else '+'} {abs(distance):#x}]"
        instructions.append(Instruction(start + at, vector.size, "(vector)", operands, Effect.PLAIN, None))
        if len(instructions) != most:
            at += vector.size
            instructions += _decode_known(machine, code[at:], start + at, most and most - len(instructions))
    return instructions


def _decode_known(machine: int, code: bytes, start: int, most: int) -> list[Instruction]:
    if not code:
        return []
    decoder, effects, instructions = _disassembler(machine), _EFFECTS[machine], []
    # This loop is half of the time that it takes to patch a function, so it skips the class's constructor.
    new = tuple.__new__
    for address, length, mnemonic, operands in decoder.disasm_lite(code, start, most):
        effect = effects[mnemonic]
        direct = _TARGET.search(operands) if effect in _MAY_HAVE_TARGET else None
        target = int(direct[1], 0) if direct else None
        instructions.append(new(Instruction, (address, length, mnemonic, operands, effect, target)))
    return instructions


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
