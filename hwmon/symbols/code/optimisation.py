"""Whether a function was optimised. Any sign of it is enough: a doubt must not pass for an exact figure."""

import re

from hwmon.symbols.binary import Binary, per_binary
from hwmon.symbols.code.instructions import Body, Effect, Instruction, read_body
from hwmon.symbols.dwarf.functions import was_optimised
from hwmon.symbols.elf.reader import EM_X86_64
from hwmon.symbols.elf.symbol_table import Symbol

_UNOPTIMISED_SHARE = 0.2
_FRAME_SLOT = re.compile(r"\[(rbp -|rsp\b|sp\b|x29\b)")
_SAVED_REGISTER_AND_CONSTANT = re.compile(r"([er]bx|r1[2-5]d?|[wx](19|2[0-8]))(, \1)?(, #?-?\d\w*)?")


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
    in_frame = [s for s in steps if _FRAME_SLOT.search(s.operands) and s.mnemonic not in ("stp", "ldp")]
    return len(in_frame) >= len(steps) * _UNOPTIMISED_SHARE


def _counts_in_register(step: Instruction) -> bool:
    is_count = step.mnemonic in ("add", "sub", "subs", "inc", "dec")
    return is_count and _SAVED_REGISTER_AND_CONSTANT.fullmatch(step.operands) is not None


def _aligns_loop(step: Instruction) -> bool:
    """Unoptimised code has only the one-byte nop."""
    return step.effect is Effect.PADDING and step.size > 1
