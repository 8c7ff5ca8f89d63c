"""x86-64, through iced."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import compress, takewhile
from operator import attrgetter
from typing import Any, NamedTuple

import iced_x86
from iced_x86 import Mnemonic, OpAccess, OpKind, RflagsBits

from hwmon.kernel.moved import Effect, Moved
from hwmon.kernel.x86_64.displace import describe
from hwmon.symbols.decoding.model import Constant, Instruction, MemoryOperand, Operand, Register, named_by


def _names(constants: object) -> dict[Any, str]:
    return {number: name.lower() for name, number in vars(constants).items() if name.isupper()}


_MNEMONICS = _names(Mnemonic)
_OWN_NAMES = _names(iced_x86.Register)
_REGISTERS = {number: _OWN_NAMES[iced_x86.RegisterExt.full_register(number)] for number in _OWN_NAMES}
_REGISTERS[iced_x86.Register.NONE] = ""
_REGISTER_OPERANDS = {number: Register(name) for number, name in _REGISTERS.items()}

_EFFECTS = {number: Effect.BRANCH for number, name in _MNEMONICS.items() if name.startswith(("j", "loop"))}
_EFFECTS |= {Mnemonic.XBEGIN: Effect.BRANCH, Mnemonic.JMP: Effect.JUMP, Mnemonic.CALL: Effect.CALL}
_EFFECTS |= {Mnemonic.RET: Effect.RETURN, Mnemonic.RETF: Effect.RETURN, Mnemonic.NOP: Effect.PADDING}
_EFFECTS |= dict.fromkeys(
    (Mnemonic.UD0, Mnemonic.UD1, Mnemonic.UD2, Mnemonic.HLT, Mnemonic.INT3), Effect.TRAP
)
_PLAIN = {number: name for number, name in _MNEMONICS.items() if number not in _EFFECTS}
del _PLAIN[Mnemonic.INVALID]

_CONSTANTS = {kind for kind, name in _names(OpKind).items() if name.startswith("immediate")}
_DISTANCES = (OpKind.NEAR_BRANCH16, OpKind.NEAR_BRANCH32, OpKind.NEAR_BRANCH64)
_OF_STRINGS = {OpKind.MEMORY_SEG_RSI: "rsi", OpKind.MEMORY_SEG_RDI: "rdi", OpKind.MEMORY_ESRDI: "rdi"}
_WRITES = (OpAccess.WRITE, OpAccess.COND_WRITE, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE)
_ARITHMETIC_FLAGS = (
    RflagsBits.OF | RflagsBits.SF | RflagsBits.ZF | RflagsBits.AF | RflagsBits.CF | RflagsBits.PF
)
# A shift leaves them alone if its count is 0.
_MAY_KEEP_FLAGS = ("shl", "sal", "shr", "sar", "shld", "shrd", "syscall")
_SIGN = 1 << 63

_END, _MNEMONIC = attrgetter("next_ip"), attrgetter("mnemonic")
_accesses = iced_x86.InstructionInfoFactory().info


def _signed(number: int) -> int:
    return (number ^ _SIGN) - _SIGN


def _operand(raw: Any, position: int) -> Operand:
    kind = raw.op_kind(position)
    if kind == OpKind.REGISTER:
        return _REGISTER_OPERANDS[raw.op_register(position)]
    if kind == OpKind.MEMORY:
        base, index = _REGISTERS[raw.memory_base], _REGISTERS[raw.memory_index]
        return MemoryOperand(base, index, raw.memory_index_scale, _signed(raw.memory_displacement))
    if kind in _CONSTANTS:
        return Constant(_signed(raw.immediate(position)))
    if kind in _DISTANCES:
        return Constant(raw.near_branch_target)
    return MemoryOperand(_OF_STRINGS.get(kind, ""))


class _Fields(NamedTuple):
    operands: tuple[Operand, ...]
    memory: MemoryOperand | None
    written: str | None
    stores: bool
    named: frozenset[str | MemoryOperand]


@lru_cache(maxsize=1 << 14)
def _fields(raw: Any) -> _Fields:
    """Most instructions recur, and iced compares them without their addresses."""
    operands = tuple([_operand(raw, position) for position in range(raw.op_count)])
    memory = next((operand for operand in operands if isinstance(operand, MemoryOperand)), None)
    named = named_by(operands, memory)
    if not operands or _accesses(raw).op0_access not in _WRITES:
        return _Fields(operands, memory, None, False, named)
    written = operands[0].name if isinstance(operands[0], Register) else None
    return _Fields(operands, memory, written, written is None, named)


class X86Instruction(Instruction):
    __slots__ = ()

    @property
    def operands(self) -> tuple[Operand, ...]:
        return _fields(self.raw).operands

    @property
    def memory(self) -> MemoryOperand | None:
        return _fields(self.raw).memory

    @property
    def relative(self) -> int | None:
        return self.raw.ip_rel_memory_address if self.raw.is_ip_rel_memory_operand else None

    @property
    def written(self) -> str | None:
        return _fields(self.raw).written

    @property
    def stores(self) -> bool:
        return _fields(self.raw).stores

    @property
    def named(self) -> frozenset[str | MemoryOperand]:
        return _fields(self.raw).named

    def as_moved(self, code: bytes) -> Moved | None:
        """`code` is its bytes. None if it cannot be rewritten. Most need no second decoding."""
        is_copied = self.effect is Effect.PLAIN and not self.raw.is_ip_rel_memory_operand
        return Moved(self.address, code) if is_copied else describe(code, self.address)

    @property
    def reads_flags(self) -> bool:
        """A system call only keeps them for its return."""
        return bool(self.raw.rflags_read & _ARITHMETIC_FLAGS) and self.mnemonic != "syscall"

    @property
    def overwrites_flags(self) -> bool:
        """All of the arithmetic ones, whatever its operands hold."""
        if self.mnemonic in _MAY_KEEP_FLAGS or self.raw.is_string_instruction:
            return False
        return bool(self.raw.rflags_modified & _ARITHMETIC_FLAGS == _ARITHMETIC_FLAGS)


def decode(code: bytes, start: int) -> Iterator[X86Instruction]:
    return _wrapped(iced_x86.Decoder(64, code, ip=start % (1 << 64)))


def bounds(code: bytes, start: int) -> Sequence[int]:
    return array("Q", [start, *map(_END, takewhile(bool, iced_x86.Decoder(64, code, ip=start)))])


def outline(code: bytes, start: int) -> tuple[Sequence[int], list[X86Instruction]]:
    raws = list(takewhile(bool, iced_x86.Decoder(64, code, ip=start)))
    special = compress(raws, map(_EFFECTS.__contains__, map(_MNEMONIC, raws)))
    return array("Q", [start, *map(_END, raws)]), list(_wrapped(special))


def _wrapped(raws: Iterable[Any]) -> Iterator[X86Instruction]:
    # This loop sees millions of instructions, so it skips the constructor.
    new, plain = tuple.__new__, Effect.PLAIN
    for raw in raws:
        mnemonic = raw.mnemonic
        if mnemonic in _PLAIN:
            yield new(X86Instruction, (raw.ip, raw.len, _PLAIN[mnemonic], plain, None, raw))
        elif mnemonic in _EFFECTS:
            target = raw.near_branch_target if raw.op0_kind in _DISTANCES else None
            yield new(
                X86Instruction, (raw.ip, raw.len, _MNEMONICS[mnemonic], _EFFECTS[mnemonic], target, raw)
            )
        else:
            return
