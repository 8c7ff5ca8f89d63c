"""Where a piece's indirect jumps can lead."""

from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from hwmon.kernel.moved import Effect
from hwmon.symbols.binary import Binary, per_binary
from hwmon.symbols.code.frames import frame_table
from hwmon.symbols.code.mentions import mentions_of
from hwmon.symbols.code.pointers import pointers_of
from hwmon.symbols.decoding.model import STACK_POINTERS, Constant, Instruction, MemoryOperand, Register
from hwmon.triggers.patch.planning.listing import Listing, listing_of
from hwmon.triggers.patch.planning.pieces import Piece, is_plt, layout_of

_LOOK_BACK = 24
_X86_STACK, _X86_FRAME, _ARM_STACK, _ARM_FRAME = 7, 6, 31, 29
_ARITHMETIC = ("add", "sub", "lea", "inc", "dec")


class IndirectJumps(NamedTuple):
    """
    - `leaving`: those that may be tail calls.
    - `unbounded`: those that may land on an instruction that no table or pointer names.
    - `cases`: where the piece's tables lead, and the labels whose address it takes.
    """

    leaving: tuple[int, ...] = ()
    unbounded: tuple[int, ...] = ()
    cases: frozenset[int] = frozenset()


@per_binary
def indirect_jumps(binary: Binary, piece: Piece) -> IndirectJumps:
    listing = listing_of(binary, piece)
    jumps = [step for step in listing.transfers if step.effect is Effect.JUMP and step.target is None]
    if not jumps or is_plt(binary, piece):
        return IndirectJumps(leaving=tuple(jump.address for jump in jumps))
    if not listing.is_x86:
        others = [jump for jump in jumps if not _is_arm_switch(listing, jump)]
        return IndirectJumps(leaving=tuple(jump.address for jump in others if _may_leave(listing, jump)))
    tables = _Tables(listing)
    others = [jump for jump in jumps if not tables.is_switch(jump)]
    # The address of one label is all that it takes to compute those of the others.
    has_label = any(listing.holds(address) for _, address in listing.addresses_taken)
    cases = {case for cases in tables.cases.values() for case in cases}
    if others:
        labels = (address for step, address in listing.addresses_taken if step.mnemonic in ("lea", "mov"))
        cases.update(address for address in labels if _is_inside_frame(listing, address))
    return IndirectJumps(
        leaving=tuple(jump.address for jump in others if _may_leave(listing, jump)),
        unbounded=tuple(jump.address for jump in others if has_label or _is_computed(listing, jump)),
        cases=frozenset(cases),
    )


def _leading_up_to(listing: Listing, step: Instruction) -> Iterator[Instruction]:
    """The instructions that fall through to `step`, nearest first, back to the last call."""
    index = listing.index[step.address]
    for earlier in reversed(listing.steps[max(index - _LOOK_BACK, 0) : index]):
        if not earlier.falls_through or earlier.effect is Effect.CALL:
            return
        yield earlier


def _definition(listing: Listing, step: Instruction, register: str) -> Instruction | None:
    """What last set a register before `step`, past any copies between registers."""
    for earlier in _leading_up_to(listing, step):
        if earlier.written == register:
            source = earlier.operands[-1]
            if earlier.mnemonic != "mov" or not isinstance(source, Register):
                return earlier
            register = source.name
    return None


def _source(listing: Listing, jump: Instruction) -> Instruction | None:
    """The instruction that loads or computes the destination, which may be the jump itself."""
    operand = jump.operands[0]
    return _definition(listing, jump, operand.name) if isinstance(operand, Register) else jump


def _is_computed(listing: Listing, jump: Instruction) -> bool:
    source = _source(listing, jump)
    return source is not None and source.mnemonic in _ARITHMETIC and source.relative is None


def _is_arm_switch(listing: Listing, jump: Instruction) -> bool:
    """A label of the piece plus a scaled offset, which the assembler can only compute within a section."""
    source = _source(listing, jump)
    match source.operands if source and source.mnemonic == "add" else ():
        case _, Register(label), Register(_, 2) if source:
            base = _definition(listing, source, label)
            return base is not None and base.mnemonic == "adr" and listing.holds(base.relative or 0)
    return False


def _is_inside_frame(listing: Listing, address: int) -> bool:
    """Whether the unwind table says that a frame has been set up there."""
    top = frame_table(listing.binary).top_at(address)
    stack, frame, empty = (_X86_STACK, _X86_FRAME, 8) if listing.is_x86 else (_ARM_STACK, _ARM_FRAME, 0)
    return top is not None and (top[0] == frame or (top[0] == stack and top[1] > empty))


def _may_leave(listing: Listing, jump: Instruction) -> bool:
    """Whether the frame may be gone. Some compilers describe no epilogues, so the code has a say too."""
    if not _is_inside_frame(listing, jump.address):
        return True
    return any(map(_releases_stack, _leading_up_to(listing, jump)))


def _releases_stack(step: Instruction) -> bool:
    if step.mnemonic.startswith("ld"):  # As in `ldp x29, x30, [sp], #16`.
        return step.memory == MemoryOperand("sp") and isinstance(step.operands[-1], Constant)
    if step.mnemonic in ("add", "lea", "mov"):
        return step.written in STACK_POINTERS
    return step.mnemonic in ("pop", "leave")


class _Tables:
    """The jump tables that an x86-64 piece refers to. `cases` has where each leads, by its address."""

    def __init__(self, listing: Listing) -> None:
        self._listing = listing
        self._mentions = mentions_of(listing.binary)
        self._pointers = pointers_of(listing.binary)
        self.cases: dict[int, list[int]] = {}
        self._holders: set[str | None] = set()
        self._relative: set[int] = set()
        for step, address in listing.addresses_taken:
            if address in self._pointers.code:
                continue
            if cases := self._read_absolute(address):
                self.cases[address] = cases
            elif cases := self._read_relative(address):
                self.cases[address] = cases
                self._relative.add(step.address)
                self._holders.add(step.written)

    def _read_relative(self, table: int) -> list[int]:
        listing = self._listing
        room = self._mentions.room_at(table)
        cases = self._mentions.relative_table(table, room)
        if len(cases) == room // 4:
            # What seems to follow may be a pointer to just before an array, and so into this table.
            known = {*cases, listing.piece.end}
            for case in self._mentions.relative_table(table, room + 1024)[len(cases) :]:
                if case not in listing.index and case not in known:
                    break
                cases.append(case)
        return cases if self._is_own(cases) else []

    def _read_absolute(self, table: int) -> list[int]:
        to_code = self._pointers.to_code
        slots = range(table, table + self._mentions.room_at(table), 8)
        cases = [to_code[slot] for slot in takewhile(to_code.__contains__, slots)]
        return cases if self._is_own(cases) else []

    def _is_own(self, cases: list[int]) -> bool:
        """Not a table of functions, nor numbers that happen to look like a table."""
        start, end = self._listing.piece
        if any(case in self._listing.index for case in cases if start < case < end):
            return True
        # A cold part's switch may lead only to the function's other part.
        piece = layout_of(self._listing.binary).find(min(cases)) if len(cases) > 3 else None
        return piece is not None and min(cases) < max(cases) < piece.end

    def is_switch(self, jump: Instruction) -> bool:
        """Whether the jump goes through one of the tables, which the program cannot change."""
        source = _source(self._listing, jump)
        if source is None:
            return False
        if (memory := source.memory) and not memory.base and memory.indexed_by and memory.scale == 8:
            table = memory.displacement
            is_load = source is jump or source.mnemonic == "mov"
            return is_load and table in self.cases and self._pointers.is_constant(table)
        if source.mnemonic not in ("add", "lea"):
            return False
        terms = [name for name in source.registers if name != "rip"][-2:]
        return len(terms) == 2 and any(self._holds_table(source, register) for register in terms)

    def _holds_table(self, step: Instruction, register: str) -> bool:
        """Before a loop, the address may be put in a register far from the switch."""
        definition = _definition(self._listing, step, register)
        return definition.address in self._relative if definition else register in self._holders
