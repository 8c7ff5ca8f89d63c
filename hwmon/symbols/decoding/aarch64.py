"""arm64, through capstone. An instruction's `raw` is its word."""

import re
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from typing import Any

import capstone
from capstone import arm64

from hwmon.kernel.aarch64.displace import signed_field
from hwmon.kernel.moved import Effect
from hwmon.symbols.decoding.model import Constant, Instruction, MemoryOperand, Operand, Register

_EFFECTS = {
    "bl|blr(a[ab]z?)?": Effect.CALL,
    "b|br(a[ab]z?)?": Effect.JUMP,
    r"bc?\.\w+|[ct]bn?z": Effect.BRANCH,
    "ret(a[ab])?": Effect.RETURN,
    "brk|udf|hlt": Effect.TRAP,
    "nop": Effect.PADDING,
}
# Where a branch has its distance, in words: the lowest bit and the width. All others have it as b.cond does.
_DISTANCE_FIELDS = {"b": (0, 26), "bl": (0, 26), "tbz": (5, 14), "tbnz": (5, 14)}
_ONLY_READS = re.compile(r"f?c?cm[pn]e?|tst|st(?!l?x)\w*|[ct]bn?z|bl?r\w*|ret\w*")
_REGISTERS = {f"w{number}": f"x{number}" for number in range(31)} | {"fp": "x29", "lr": "x30", "wsp": "sp"}

_quick = capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)
_quick.skipdata = True  # All instructions have four bytes, so an unknown one can be passed.
_detailed = capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)
_detailed.detail = True


@cache
def _effect(mnemonic: str) -> Effect:
    return next((effect for form, effect in _EFFECTS.items() if re.fullmatch(form, mnemonic)), Effect.PLAIN)


@cache
def _register(number: int) -> str:
    name: str = _detailed.reg_name(number) if number else ""
    return _REGISTERS.get(name, name)


def _operand(found: Any) -> Operand:
    shift = found.shift.value if found.shift.type == arm64.ARM64_SFT_LSL else 0
    if found.type == arm64.ARM64_OP_REG:
        return Register(_register(found.reg), shift)
    if found.type == arm64.ARM64_OP_MEM:
        return MemoryOperand(
            _register(found.mem.base), _register(found.mem.index), 1 << shift, found.mem.disp
        )
    return Constant(found.imm << shift)


@lru_cache(maxsize=1 << 16)
def _operands(word: int) -> tuple[Operand, ...]:
    """As they would be at address 0. capstone is slow to give these, but words recur."""
    decoded = next(_detailed.disasm(word.to_bytes(4, "little"), 0), None)
    kinds = arm64.ARM64_OP_REG, arm64.ARM64_OP_MEM, arm64.ARM64_OP_IMM
    return tuple(_operand(found) for found in decoded.operands if found.type in kinds) if decoded else ()


class ArmInstruction(Instruction):
    __slots__ = ()

    @property
    def operands(self) -> tuple[Operand, ...]:
        address = self.relative if self.target is None else self.target
        return _operands(self.raw) if address is None else (*_operands(self.raw)[:-1], Constant(address))

    @property
    def memory(self) -> MemoryOperand | None:
        is_load_or_store = self.raw & 0x0A000000 == 0x08000000 or self.mnemonic.startswith(("ld", "st"))
        operands = _operands(self.raw) if is_load_or_store else ()
        return next((operand for operand in operands if isinstance(operand, MemoryOperand)), None)

    @property
    def relative(self) -> int | None:
        word: int = self.raw
        if word & 0x3B000000 == 0x18000000:  # a load of a literal
            return self.address + 4 * signed_field(word, 5, 19)
        if word & 0x1F000000 != 0x10000000:
            return None
        distance = signed_field(word, 5, 19) << 2 | word >> 29 & 3
        return (self.address & ~0xFFF) + (distance << 12) if word >> 31 else self.address + distance

    @property
    def written(self) -> str | None:
        first = next(iter(_operands(self.raw)), None)
        return (
            first.name if isinstance(first, Register) and not _ONLY_READS.fullmatch(self.mnemonic) else None
        )

    @property
    def stores(self) -> bool:
        return self.mnemonic.startswith("st")


def decode(code: bytes, start: int) -> Iterator[ArmInstruction]:
    words = memoryview(code)[: len(code) // 4 * 4].cast("I")
    for word, (address, _, mnemonic, _) in zip(words, _quick.disasm_lite(code, start), strict=False):
        effect = _effect(mnemonic)
        target = None
        if effect is Effect.BRANCH or mnemonic in _DISTANCE_FIELDS:
            target = address + 4 * signed_field(word, *_DISTANCE_FIELDS.get(mnemonic, (5, 19)))
        yield ArmInstruction(address, 4, mnemonic, effect, target, word)


def bounds(code: bytes, start: int) -> Sequence[int]:
    return range(start, start + len(code) + 1, 4)


def outline(code: bytes, start: int) -> tuple[Sequence[int], list[ArmInstruction]]:
    return bounds(code, start), [step for step in decode(code, start) if step.effect is not Effect.PLAIN]
