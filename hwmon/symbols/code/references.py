"""Which code calls a function or takes its address."""

from collections.abc import Iterator
from typing import NamedTuple

from hwmon.symbols.binary import Binary, per_binary
from hwmon.symbols.code.instructions import Body, disassemble, read_body
from hwmon.symbols.code.mentions import mentions_of
from hwmon.symbols.code.pointers import pointers_of
from hwmon.symbols.decoding.model import Constant, Instruction, Register
from hwmon.symbols.elf.reader import EM_X86_64, ET_EXEC
from hwmon.symbols.elf.symbol_table import Symbol

LOWEST_ADDRESS = 0x10000
"""In code that is not position-independent, a smaller number is no address."""
_PLT_ENTRY = 16


class Reference(NamedTuple):
    function: Symbol
    instruction: Instruction

    @property
    def is_call(self) -> bool:
        """A tail call is one too."""
        return self.instruction.target is not None


def addresses_used(binary: Binary, body: Body) -> Iterator[tuple[Instruction, int]]:
    """The addresses that a function's instructions call, jump to or compute."""
    pages: dict[str | None, int] = {}
    is_x86, is_fixed = binary.elf.machine == EM_X86_64, binary.elf.type == ET_EXEC
    for step in body.instructions.values():
        if step.target is not None:
            yield step, step.target
        elif (relative := step.relative) is not None:
            if step.mnemonic == "adrp":
                pages[step.written] = relative
            elif is_x86 or step.mnemonic == "adr":
                yield step, relative
        elif is_x86:
            match step.operands if is_fixed and step.size > 4 else ():
                case *_, Constant(number) if number >= LOWEST_ADDRESS:
                    yield step, number
        elif step.mnemonic == "add" and pages:
            match step.operands:
                case _, Register(base), Constant(low_bits) if base in pages:
                    yield step, pages[base] + low_bits


def callee_of(binary: Binary, call: Instruction) -> str:
    """The symbol that a call leads to, through the PLT or the GOT if need be. Empty if it is not known."""
    if call.target is not None and (names := binary.names_at(call.target)):
        return names[0].name
    steps = [call] if call.target is None else disassemble(binary, call.target, _PLT_ENTRY)
    body = Body(call.address, {step.address: step for step in steps}, is_complete=True)
    slots = (pointers_of(binary).symbol_at(address) for _, address in addresses_used(binary, body))
    return next((symbol.name for symbol in slots if symbol), "")


def references_to(binary: Binary, target: int) -> Iterator[Reference]:
    """The mentions give the likely functions, and disassembly settles it."""
    seen = set()
    for place in mentions_of(binary).places_of(target):
        function = binary.function_at(place)
        if function and function not in seen:
            seen.add(function)
            yield from (Reference(function, step) for step in _uses_in(binary, function).get(target, ()))


@per_binary
def _uses_in(binary: Binary, function: Symbol) -> dict[int, list[Instruction]]:
    """Kept, since one function may refer to thousands of those that are counted."""
    uses: dict[int, list[Instruction]] = {}
    for step, address in addresses_used(binary, read_body(binary, function)):
        if not function.address < address < function.address + function.size:
            uses.setdefault(address, []).append(step)
    return uses
