"""The names of the function that a call leads to, through the PLT and the GOT if need be."""

from hwmon.symbols.binary import Binary, per_binary
from hwmon.symbols.code.instructions import disassemble
from hwmon.symbols.code.pointers import pointers_of
from hwmon.symbols.decoding.model import Instruction, MemoryOperand, Register
from hwmon.symbols.elf.reader import EM_X86_64
from hwmon.triggers.patch.planning.pieces import is_plt, layout_of

_ARM_LOOK_BACK = 64


def callee_names(binary: Binary, call: Instruction) -> list[str]:
    if call.target is not None:
        return _names_at(binary, call.target)
    pointers = pointers_of(binary)
    slot = call.relative if binary.elf.machine == EM_X86_64 else _arm_slot(binary, call)
    if slot is None:
        return []
    if symbol := pointers.symbol_at(slot):
        return [symbol.name]
    return [symbol.name for symbol in binary.names_at(pointers.to_code.get(slot, 0))]


@per_binary
def _names_at(binary: Binary, address: int) -> list[str]:
    piece = layout_of(binary).find(address)
    if piece is None or not is_plt(binary, piece):
        return [symbol.name for symbol in binary.names_at(address) if symbol.address == address]
    jump = next((step for step in disassemble(binary, address, piece.end - address) if step.is_branch), None)
    return callee_names(binary, jump) if jump and jump.target is None else []


def _arm_slot(binary: Binary, call: Instruction) -> int | None:
    """The word that an adrp and a load, shortly before, took the destination from."""
    register = next(iter(call.registers), "")
    offset = None
    for step in reversed(disassemble(binary, call.address - _ARM_LOOK_BACK, _ARM_LOOK_BACK)):
        if step.written != register:
            continue
        if offset is not None:
            return (step.relative or 0) + offset if step.mnemonic == "adrp" else None
        match step.operands:
            case _, Register(source) if step.mnemonic == "mov":
                register = source
            case _, MemoryOperand(base, "", _, displacement):
                register = base
                offset = displacement
            case _:
                break
    return None
