"""Whether a function was optimised. Any sign of it is enough: a doubt must not pass for an exact figure."""

from hwmon.kernel.moved import Effect
from hwmon.symbols.binary import Binary, per_binary
from hwmon.symbols.code.instructions import Body, read_body
from hwmon.symbols.decoding.model import STACK_POINTERS, Instruction
from hwmon.symbols.dwarf.functions import was_optimised
from hwmon.symbols.elf.reader import EM_X86_64
from hwmon.symbols.elf.symbol_table import Symbol

_UNOPTIMISED_SHARE = 0.2
_SAVED_REGISTERS = {"rbx", "r12", "r13", "r14", "r15", *(f"x{number}" for number in range(19, 29))}


@per_binary
def is_optimised(binary: Binary, function: Symbol) -> bool:
    """The code has a say even with debug information, as a pragma or an attribute can override the flags."""
    body = read_body(binary, function)
    steps = body.instructions.values()
    if not _lives_in_frame(body) or any(map(_counts_in_register, steps)):
        return True
    if unit := binary.debug_info and binary.debug_info.unit_of_code(function.address):
        return was_optimised(unit)
    return binary.elf.machine == EM_X86_64 and any(map(_aligns_loop, steps))


def _lives_in_frame(body: Body) -> bool:
    """Without optimisation every variable does. So do many in optimised code that is short of registers."""
    steps = body.instructions.values()
    return sum(map(_uses_frame_slot, steps)) >= len(steps) * _UNOPTIMISED_SHARE


def _uses_frame_slot(step: Instruction) -> bool:
    if not (memory := step.memory) or step.mnemonic in ("stp", "ldp"):
        return False
    if memory.base == "rbp":  # Optimised code keeps any pointer in it.
        return memory.displacement < 0 and not memory.indexed_by
    return memory.base in (*STACK_POINTERS, "x29")


def _counts_in_register(step: Instruction) -> bool:
    if step.mnemonic in ("inc", "dec"):
        return step.written in _SAVED_REGISTERS
    counted = step.register_and_constant if step.mnemonic in ("add", "sub", "subs") else None
    return counted is not None and counted[0] in _SAVED_REGISTERS


def _aligns_loop(step: Instruction) -> bool:
    """Unoptimised code has only the one-byte nop."""
    return step.effect is Effect.PADDING and step.size > 1
