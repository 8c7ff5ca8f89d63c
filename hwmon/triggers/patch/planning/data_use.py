"""Whether a program reads its own code, and so would see the jumps or copy them to where they are wrong.

This follows an address from where the code takes it, through registers and stack slots, within one function.
"""

from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile

from hwmon.kernel.moved import Effect
from hwmon.symbols.binary import Binary
from hwmon.symbols.cache.remembered import remembered
from hwmon.symbols.code.instructions import decode, disassemble, steps_from
from hwmon.symbols.code.mentions import mentions_of
from hwmon.symbols.code.pointers import pointers_of
from hwmon.symbols.decoding.model import (
    FRAME_POINTERS,
    STACK_POINTERS,
    Constant,
    Instruction,
    MemoryOperand,
    registers_of,
)
from hwmon.symbols.elf.reader import EM_X86_64
from hwmon.triggers.patch.planning.callees import callee_names
from hwmon.triggers.patch.planning.listing import instruction_at, is_filler, listing_of
from hwmon.triggers.patch.planning.pieces import (
    CannotPatchError,
    Piece,
    declines_damage,
    is_plt,
    layout_of,
    pairs_between,
)

_LONGEST_TRAIL = 400
_LEAST_ALIGNMENT = 8
_LONGEST_OPENING = 8  # of an x86-64 instruction, before its 32-bit field
_X86_ARGUMENTS, _ARM_ARGUMENTS = ("rdi", "rsi", "rdx"), ("x0", "x1", "x2")
_CLOBBERED = {"rax", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", *(f"x{n}" for n in range(19))}
# The functions that read or remap memory, with the arguments that say which.
_READERS = {
    **dict.fromkeys(("memcpy", "memmove", "mempcpy", "memcmp", "bcmp", "bcopy"), (0, 1)),
    **dict.fromkeys(("write", "pwrite", "pwrite64", "send", "crc32", "adler32"), (1,)),
    **dict.fromkeys(("fwrite", "memchr", "memmem", "mremap", "madvise", "mprotect", "munmap"), (0,)),
}
_COPIES = ("mov", "lea", "add", "sub", "csel", "ldr", "ldur")
_ARM_STORES = ("str", "stur")
_TESTS = ("test", "tbz", "tbnz")
_ODD_WAYS = {"je": "onward", "tbz": "onward", "jne": "taken", "tbnz": "taken"}
_PAGE, _LARGEST_PAGE = 1 << 12, 1 << 30

Holder = str | MemoryOperand
"""A register, or a stack slot."""
Holders = frozenset[Holder]
"""Those that hold the address."""


@declines_damage
@remembered
def is_read_as_data(binary: Binary, piece: Piece) -> bool:
    """Whether the program seems to read the piece's bytes.

    To take a function's address, to store it and to call it are all fine.
    """
    if is_plt(binary, piece):
        return False
    mentions = mentions_of(binary)
    immediate = 4 if binary.elf.machine == EM_X86_64 else 0
    for _, place in mentions.loaded.between(piece.start - immediate, piece.end):
        if _reads(binary, place, piece):
            return True
    takers = mentions.computed_between(*piece)
    for _, slot in pairs_between(pointers_of(binary).by_target, *piece):
        takers += mentions.loaded.between(slot, slot + 1)
    return any(_takes_and_reads(binary, place, address) for address, place in takers)


def _reads(binary: Binary, place: int, piece: Piece) -> bool:
    if not (step := instruction_at(binary, place)):
        return False
    if binary.elf.machine != EM_X86_64:
        return step.mnemonic.startswith("ld")
    operand = step.relative
    return operand is not None and piece.start <= operand < piece.end and step.mnemonic != "lea"


def _takes_and_reads(binary: Binary, place: int, address: int) -> bool:
    """Decoding the whole function is slow, so first each instruction that may hold the field is tried."""
    if binary.elf.machine != EM_X86_64:
        return any(_leads_to_read(binary, step) for step in disassemble(binary, place, 4))
    code = binary.elf.loaded(place - _LONGEST_OPENING, 2 * _LONGEST_OPENING)
    guesses = (
        step
        for size in _opening_sizes(code[:_LONGEST_OPENING])
        for step in decode(EM_X86_64, code[_LONGEST_OPENING - size :], place - size, most=1)
        if step.end >= place + 4 and step.target is None and step.names_address(address)
    )
    if not any(_starts_read(binary, guess, address) for guess in guesses):
        return False
    step = instruction_at(binary, place)
    return step is not None and step.names_address(address) and _starts_read(binary, step, address)


def _opening_sizes(before: bytes) -> Sequence[int]:
    """How far before its 32-bit field an instruction may start. The common forms leave little doubt."""
    if len(before) == _LONGEST_OPENING:
        prefix, opcode, last = before[-3:]
        if prefix in (0x48, 0x4C) and opcode in (0x8B, 0x8D) and last & 0xC7 == 5:  # mov or lea, from rip
            return (3,)
        if last & 0xF8 == 0xB8 and prefix != 0xC7 and opcode != 0x24:  # a number, moved to a register
            return (1, 2) if opcode == 0x41 else (1,)
        if prefix in (0x48, 0x49) and opcode == 0x81 and last >= 0xF8:  # a number, compared with a register
            return (3,)
        if (
            before[-4] in (0x48, 0x49)
            and prefix in (0x81, 0xC7)
            and opcode & 0xC0 == 0x40
            and opcode & 7 != 4
        ):
            return (4,)  # a number, stored in a structure or compared with its field
    return range(1, _LONGEST_OPENING + 1)


def _starts_read(binary: Binary, step: Instruction, address: int) -> bool:
    memory = step.memory
    if memory and memory.displacement == address and step.relative is None and step.mnemonic != "lea":
        return True
    if step.mnemonic == "and" and step.relative is not None:  # masks a pointer as it loads it
        return True
    return step.mnemonic in _COPIES and _leads_to_read(binary, step)


def _leads_to_read(binary: Binary, taker: Instruction) -> bool:
    holder = taker.written or (_stack_slot(taker.memory) if taker.stores else None)
    piece = layout_of(binary).find(taker.address)
    if holder is None or piece is None:
        return False
    paths: list[tuple[int, Holders]] = [(taker.end, frozenset([holder]))]
    seen: set[tuple[int, Holders]] = set()
    while paths and len(seen) < _LONGEST_TRAIL:
        start, holders = paths.pop()
        has_tested_lowest_bit = False
        for step in steps_from(binary, start, piece.end):
            if not holders or (step.address, holders) in seen:
                break
            seen.add((step.address, holders))
            if step.effect is Effect.PLAIN and holders.isdisjoint(step.named):
                continue
            if _is_read(binary, step, holders, piece):
                return True
            holders = _after(step, holders)
            # C++ reads through a pointer to a member function only if an odd word marks it as virtual.
            has_tested_lowest_bit |= step.mnemonic in _TESTS and _tests_lowest_bit(step, holders)
            if step.effect is Effect.PLAIN:
                continue
            odd_way = _ODD_WAYS.get(step.mnemonic) if has_tested_lowest_bit else None
            has_tested_lowest_bit &= not step.is_branch
            is_local = step.is_branch and step.target is not None and piece.start <= step.target < piece.end
            if is_local and step.target and odd_way != "taken":
                paths.append((step.target, holders))
            if not step.falls_through or odd_way == "onward" or _never_returns(binary, piece, step):
                break
    return False


def _never_returns(binary: Binary, piece: Piece, call: Instruction) -> bool:
    """Compilers align a label that follows a call only if it heads a loop, or if nothing runs into it."""
    if call.effect is not Effect.CALL or binary.elf.machine != EM_X86_64:
        return False
    padding = list(takewhile(is_filler, steps_from(binary, call.end, piece.end)))
    if not padding or padding[0].size == 1 or padding[-1].end % _LEAST_ALIGNMENT:
        return False
    with suppress(CannotPatchError):
        branches = listing_of(binary, piece).branches_to.get(padding[-1].end)
        return branches is not None and max(branches) < call.address
    return False


def _tests_lowest_bit(step: Instruction, holders: Holders) -> bool:
    """On arm64 the mark is in the word beside the address."""
    tested, bit = step.operands[:2]
    if step.mnemonic == "test":
        return bit == Constant(1) and not holders.isdisjoint(registers_of(tested))
    return bit == Constant(0)


def _stack_slot(memory: MemoryOperand | None) -> MemoryOperand | None:
    is_slot = memory and memory.base in (*STACK_POINTERS, *FRAME_POINTERS) and not memory.indexed_by
    return memory if is_slot else None


def _rounds_down_to_a_page(step: Instruction, holders: Holders) -> bool:
    *others, mask = step.operands
    if not isinstance(mask, Constant) or holders.isdisjoint(registers_of(others[-1])):
        return False
    # In 16 or 32 bits, the mask comes as a positive number.
    cleared = {-mask.value, (1 << 32) - mask.value, (1 << 16) - mask.value}
    return any(_PAGE <= size <= _LARGEST_PAGE and size % _PAGE == 0 for size in cleared)


def _is_read(binary: Binary, step: Instruction, holders: Holders, piece: Piece) -> bool:
    if step.effect in (Effect.CALL, Effect.JUMP):
        arguments = _X86_ARGUMENTS if binary.elf.machine == EM_X86_64 else _ARM_ARGUMENTS
        if holders.isdisjoint(arguments) or (step.target and piece.start < step.target < piece.end):
            return False
        names = (name.removeprefix("__").removesuffix("_chk") for name in callee_names(binary, step))
        return any(arguments[number] in holders for name in names for number in _READERS.get(name, ()))
    if step.effect is not Effect.PLAIN:
        return False
    if step.mnemonic == "and" and _rounds_down_to_a_page(step, holders):
        return True
    memory = step.memory
    if not memory or step.mnemonic == "lea" or step.mnemonic.startswith(("prefetch", "prfm")):
        return False
    return not holders.isdisjoint(memory.registers)


def _after(step: Instruction, holders: Holders) -> Holders:
    if step.effect is not Effect.PLAIN:
        return holders - _CLOBBERED if step.effect is Effect.CALL else holders
    if step.mnemonic == "ldp":
        return holders - set(step.registers[:2])
    is_store = step.stores and step.mnemonic in ("mov", *_ARM_STORES)
    target = _stack_slot(step.memory) if is_store else step.written
    if target is None:
        return holders
    is_choice = step.mnemonic.startswith("cmov")
    if not (is_store or is_choice or step.mnemonic in _COPIES):
        return holders - {target}
    operands = step.operands[:1] if step.mnemonic in _ARM_STORES else step.operands[1:]
    is_load = not is_store and step.memory and step.mnemonic != "lea"
    sources: list[Holder | None] = [_stack_slot(step.memory)] if is_load else [*registers_of(*operands)]
    if is_choice or (step.mnemonic in ("add", "sub") and len(operands) == 1):
        sources.append(target)
    # The difference of two addresses is a size.
    if step.mnemonic == "sub" and not holders.isdisjoint(registers_of(operands[-1])):
        sources = []
    return holders - {target} if holders.isdisjoint(sources) else holders | {target}
