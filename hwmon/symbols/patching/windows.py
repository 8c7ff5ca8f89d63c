"""Where to write the jumps of a piece, if it is one that may be changed at all."""

from hwmon.kernel.jumps.stubs import Window
from hwmon.symbols.binary import Binary, per_binary
from hwmon.symbols.code.frames import frame_table
from hwmon.symbols.code.pointers import pointers_of
from hwmon.symbols.patching import arm_windows, x86_windows
from hwmon.symbols.patching.listing import Listing, listing_of
from hwmon.symbols.patching.pieces import CannotPatchError, Piece, between, layout_of

# Unwinders and debuggers know the way back from a signal handler by these very bytes.
_X86_SIGRETURN, _ARM_SIGRETURN = bytes.fromhex("48c7c00f0000000f05"), bytes.fromhex("681180d2010000d4")
# The kernel demands these before the abort handler of a restartable sequence.
_X86_RSEQ, _ARM_RSEQ = bytes.fromhex("53300553"), bytes.fromhex("00bc28d4")


def plan_windows(
    binary: Binary, piece: Piece, points: frozenset[int], keep: frozenset[int] = frozenset()
) -> tuple[Window, ...]:
    """Windows that take every execution of each point through a stub.

    A thread can still resume at each address in `keep`. Whether the program reads the code is not
    checked here: ask `is_read_as_data`.
    """
    nearby = frozenset(address for address in keep if piece.start < address < piece.end + 64)
    return _plan(binary, piece, points, nearby) if points else ()


@per_binary
def _plan(binary: Binary, piece: Piece, points: frozenset[int], keep: frozenset[int]) -> tuple[Window, ...]:
    listing = listing_of(binary, piece)
    _check(listing)
    if strays := points - listing.index.keys():
        raise CannotPatchError(f"none of its instructions starts at {min(strays):#x}")
    return x86_windows.plan(listing, points, keep) if listing.is_x86 else arm_windows.plan(listing, points)


def _check(listing: Listing) -> None:
    binary, piece = listing.binary, listing.piece
    code = listing.bytes_at(*piece)
    sigreturn, rseq = (_X86_SIGRETURN, _X86_RSEQ) if listing.is_x86 else (_ARM_SIGRETURN, _ARM_RSEQ)
    if binary.is_go:
        raise CannotPatchError("Go's runtime must know the address of every instruction that runs")
    if sigreturn in code or any(entry.is_signal_frame for entry in frame_table(binary).overlapping(*piece)):
        raise CannotPatchError("it is the way back from signal handlers")
    if rseq in code or between(_restartable_sequences(binary), *piece):
        raise CannotPatchError("it has a restartable sequence, which the kernel knows by its address")
    if between(pointers_of(binary).in_code, piece.start - 7, piece.end):
        raise CannotPatchError("the loader changes its code (text relocations)")
    if data := between(layout_of(binary).data_symbols, piece.start + 1, piece.end):
        raise CannotPatchError(f"it has data among its instructions at {data[0]:#x}")


@per_binary
def _restartable_sequences(binary: Binary) -> list[int]:
    """Where they start, by the section that librseq and tcmalloc describe them in."""
    if not (section := binary.elf.sections.get("__rseq_cs")):
        return []
    to_code = pointers_of(binary).to_code
    slots = range(section.address, section.address + section.size, 8)
    return sorted(to_code[slot] for slot in slots if slot in to_code)
