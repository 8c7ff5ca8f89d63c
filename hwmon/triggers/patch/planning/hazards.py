"""Code that must stay as it is, even where jumps would fit."""

from hwmon.kernel.moved import Effect
from hwmon.symbols.binary import Binary, per_binary
from hwmon.symbols.code.mentions import mentions_of
from hwmon.symbols.code.pointers import pointers_of
from hwmon.symbols.decoding.model import Register
from hwmon.symbols.elf.reader import EM_X86_64
from hwmon.triggers.patch.planning.data_use import is_read_as_data
from hwmon.triggers.patch.planning.listing import Listing
from hwmon.triggers.patch.planning.pieces import CannotPatchError, between, layout_of

GO_OBJECTION = "Go's runtime ends a program that it finds in code that it does not know"
# Unwinders and debuggers know the way back from a signal handler by these very bytes.
_X86_SIGRETURN, _ARM_SIGRETURN = bytes.fromhex("48c7c00f0000000f05"), bytes.fromhex("681180d2010000d4")
# The kernel demands these before the abort handler of a restartable sequence.
_X86_RSEQ, _ARM_RSEQ = bytes.fromhex("53300553"), bytes.fromhex("00bc28d4")
_LOCK = b"\xf0"


def check_hazards(listing: Listing) -> None:
    binary = listing.binary
    piece = listing.piece
    if binary.is_go:
        raise CannotPatchError(GO_OBJECTION)
    is_signal_frame = any(entry.is_signal_frame for entry in listing.frame_entries)
    if is_signal_frame or (_X86_SIGRETURN if listing.is_x86 else _ARM_SIGRETURN) in listing.bytes_at(*piece):
        raise CannotPatchError("it is the way back from signal handlers")
    if between(_restartable_sequences(binary), *piece):
        raise CannotPatchError("it has a restartable sequence, which the kernel knows by its address")
    if between(pointers_of(binary).in_code, piece.start - 7, piece.end):
        raise CannotPatchError("the loader changes its code (text relocations)")
    if data := _signs_of_data(listing):
        raise CannotPatchError(f"it seems to have data among its instructions at {min(data):#x}")
    if is_read_as_data(binary, piece):
        raise CannotPatchError(f"the program seems to read or copy the code at {piece.start:#x}")


def _signs_of_data(listing: Listing) -> list[int]:
    piece = listing.piece
    signs = list(between(layout_of(listing.binary).data_symbols, piece.start + 1, piece.end))
    # Decoding that passes through data is out of step with the code after it.
    signs += [
        target
        for target in listing.branches_to
        if listing.holds(target) and target not in listing.index
        if listing.bytes_at(listing.step_over(target).address, target) != _LOCK
    ]
    return signs + _unused_labels(listing) if listing.is_x86 else signs


def _unused_labels(listing: Listing) -> list[int]:
    """Places whose address the piece takes, though nothing runs into them, nor could jump there."""
    mentions = mentions_of(listing.binary)
    (start, end) = listing.piece
    if not any(listing.holds(place) for _, place in mentions.computed_between(start + 1, end)):
        return []
    inside = {at for _, at in listing.addresses_taken if at in listing.index and at != start}
    if not inside or any(step.effect is Effect.JUMP and step.target is None for step in listing.transfers):
        return []
    # __builtin_setjmp saves a label with the stack pointer, for another function to jump to.
    copies = {step.operands for step in listing.steps if step.mnemonic == "mov"}
    if any(source == Register("rsp") and target != Register("rbp") for target, source in copies):
        return []
    return [address for address in inside - listing.branches_to.keys() if not _is_run_into(listing, address)]


def _is_run_into(listing: Listing, address: int) -> bool:
    earlier = reversed(listing.steps[: listing.index[address]])
    return next((step.falls_through for step in earlier if step.effect is not Effect.PADDING), True)


@per_binary
def _restartable_sequences(binary: Binary) -> list[int]:
    """Where they start. A descriptor has that, then the length, then the abort handler."""
    pointers = pointers_of(binary)
    elf = binary.elf
    to_code = pointers.to_code
    section = elf.sections.get("__rseq_cs")
    signature = _X86_RSEQ if elf.machine == EM_X86_64 else _ARM_RSEQ
    listed = range(section.address, section.address + section.size) if section else range(0)
    return sorted(
        start
        for slot, start in to_code.items()
        if slot % 32 == 8 and slot + 16 in to_code and slot + 8 not in to_code
        if slot in listed or elf.loaded(to_code[slot + 16] - 4, 4) == signature
    )
