"""Which code calls a function or takes its address."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from hwmon.symbols.binary import Binary
from hwmon.symbols.code.instructions import Body, Instruction, disassemble, read_body
from hwmon.symbols.code.pointers import pointers_of
from hwmon.symbols.elf.reader import EM_X86_64, ET_EXEC, PT_LOAD, find_all
from hwmon.symbols.elf.symbol_table import Symbol

_WINDOW = 1 << 16
_X86_RELATIVE = re.compile(r"\[rip ([+-]) (\w+)\]")
_X86_ABSOLUTE = re.compile(r"(?:^|, )(0x[0-9a-f]{5,})$")
_ARM_OPERANDS = re.compile(r"(x\d+), (?:(x\d+), )?#(\w+)$")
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
    pages: dict[str, int] = {}
    for step in body.instructions.values():
        if step.target is not None:
            yield step, step.target
        elif binary.elf.machine == EM_X86_64:
            if relative := _X86_RELATIVE.search(step.operands):
                yield step, step.end + int(relative[1] + relative[2], 0)
            elif binary.elf.type == ET_EXEC and (absolute := _X86_ABSOLUTE.search(step.operands)):
                yield step, int(absolute[1], 16)
        elif step.mnemonic in ("adr", "adrp", "add") and (operands := _ARM_OPERANDS.match(step.operands)):
            if step.mnemonic == "adrp":
                pages[operands[1]] = int(operands[3], 0)
            elif step.mnemonic == "adr" or operands[2] in pages:
                yield step, pages.get(operands[2], 0) + int(operands[3], 0)


def callee_of(binary: Binary, call: Instruction) -> str:
    """The symbol that a call leads to, through the PLT or the GOT if need be. Empty if it is not known."""
    if call.target is not None and (names := binary.names_at(call.target)):
        return names[0].name
    steps = [call] if call.target is None else disassemble(binary, call.target, _PLT_ENTRY)
    body = Body(call.address, {step.address: step for step in steps}, is_complete=True)
    slots = (pointers_of(binary).symbol_at(address) for _, address in addresses_used(binary, body))
    return next((symbol.name for symbol in slots if symbol), "")


def references_to(binary: Binary, target: int) -> Iterator[Reference]:
    """A search for bytes finds the likely functions, and disassembly settles it."""
    suspects = _x86_suspects if binary.elf.machine == EM_X86_64 else _arm_suspects
    seen = set()
    for segment in binary.elf.segments:
        end = segment.address + segment.file_size if segment.is_code else 0
        for start in range(segment.address, end, _WINDOW):
            for position in suspects(binary.elf.loaded(start, _WINDOW + 3), start, target):
                function = binary.function_at(start + position)
                if function and function not in seen:
                    seen.add(function)
                    used = addresses_used(binary, read_body(binary, function))
                    yield from (Reference(function, step) for step, address in used if address == target)


def _x86_suspects(code: bytes, start: int, target: int) -> Iterator[int]:
    """Where 32 bits hold the target or the distance to it, whose upper half barely varies in a window."""
    farthest = target - start - 4
    for upper in {(farthest >> 16) & 0xFFFF, ((farthest - len(code)) >> 16) & 0xFFFF}:
        for hit in find_all(code, upper.to_bytes(2, "little")):
            if (
                hit >= 2
                and int.from_bytes(code[hit - 2 : hit + 2], "little", signed=True) == farthest - hit + 2
            ):
                yield hit - 2
    yield from find_all(code, (target & 0xFFFFFFFF).to_bytes(4, "little"))


def _arm_suspects(code: bytes, start: int, target: int) -> Iterator[int]:
    """Where a b or bl goes to the target, an adr gives it, or an add supplies its low 12 bits."""
    add = 0x244000 | target & 0xFFF
    for index, word in enumerate(memoryview(code[: len(code) // 4 * 4]).cast("I")):
        distance = (target - start) // 4 - index
        if (
            word >> 10 == add
            or word & 0x7FFFFFFF == 0x14000000 | distance & 0x3FFFFFF
            or word >> 5 == 0x800000 | distance & 0x7FFFF
        ):
            yield 4 * index


def is_in_data(binary: Binary, target: int) -> bool:
    """Whether a table of pointers, a relocation or the dynamic symbol table holds the address."""
    elf, needle = binary.elf, target.to_bytes(8, "little")
    loaded = (segment for segment in elf.segments if segment.type == PT_LOAD)
    return any(needle in elf.loaded(segment.address, segment.file_size) for segment in loaded)
