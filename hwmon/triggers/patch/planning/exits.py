"""Where a function is entered, and the ways out of a piece."""

from typing import NamedTuple

from hwmon.kernel.moved import Effect
from hwmon.symbols.binary import Binary, per_binary
from hwmon.symbols.cache.remembered import remembered
from hwmon.symbols.decoding.model import MemoryOperand
from hwmon.symbols.elf.reader import EM_X86_64
from hwmon.triggers.patch.planning.indirect import indirect_jumps
from hwmon.triggers.patch.planning.listing import Listing, listing_of
from hwmon.triggers.patch.planning.pieces import CannotPatchError, Piece, declines_damage, layout_of, piece_at

ENDBR64 = bytes.fromhex("f30f1efa")
# bti, bti c, bti j, bti jc, paciasp and pacibsp
ARM_LANDINGS = frozenset(
    word.to_bytes(4, "little")
    for word in (0xD503241F, 0xD503245F, 0xD503249F, 0xD50324DF, 0xD503233F, 0xD503237F)
)


class Exits(NamedTuple):
    """
    - `returns`: the return instructions.
    - `jumps`: the indirect jumps that may leave the piece with its frame gone.
    - `leads_to`: the addresses in other pieces that it goes on to, other than by a call.
    """

    returns: tuple[int, ...]
    jumps: tuple[int, ...]
    leads_to: tuple[int, ...]


def entry_point(binary: Binary, address: int) -> int:
    """Where a function's entry probe goes, which is past any instruction that marks a branch target.

    After paciasp, x30 carries a signature.
    """
    first = binary.elf.loaded(address, 4)
    is_landing = first == ENDBR64 if binary.elf.machine == EM_X86_64 else first in ARM_LANDINGS
    return address + 4 if is_landing else address


@declines_damage
@remembered
def loops_to_entry(binary: Binary, piece: Piece, start: int) -> bool:
    """Whether one of the piece's own branches goes to the function that starts there."""
    return not listing_of(binary, piece).branches_to.keys().isdisjoint((start, entry_point(binary, start)))


@declines_damage
def exits_of(binary: Binary, piece: Piece) -> Exits:
    if isinstance(outcome := _exits_or_reason(binary, piece), str):
        raise CannotPatchError(outcome)
    return outcome


@per_binary
def exits_onward(binary: Binary, first: Piece) -> dict[Piece, Exits]:
    """The exits of a piece, and then of each that its direct jumps lead to."""
    found: dict[Piece, Exits] = {}
    waiting = [first]
    for piece in waiting:
        if piece not in found:
            found[piece] = exits_of(binary, piece)
            reached = 0
            for address in found[piece].leads_to:  # In order, and most are in one cold part.
                if address >= reached:
                    waiting.append(piece_at(binary, address))
                    reached = waiting[-1].end
    return found


@remembered
def _exits_or_reason(binary: Binary, piece: Piece) -> Exits | str:
    try:
        return _exits(binary, piece)
    except CannotPatchError as error:
        return str(error)


def _exits(binary: Binary, piece: Piece) -> Exits:
    listing = listing_of(binary, piece)
    layout = layout_of(binary)
    _check_calls(listing)
    indirect = indirect_jumps(binary, piece)
    # A case that cannot happen may point just past the function.
    cases = {case for case in indirect.cases if case != piece.end and layout.find(case)}
    targets = {*listing.branches_to, *listing.landing_pads, *cases}
    if _runs_off_the_end(listing):
        targets.add(piece.end)
    if piece.end in targets and listing.padding:
        targets.remove(piece.end)
        targets.add(listing.padding[-1].end)
    return Exits(
        returns=tuple(step.address for step in listing.transfers if step.effect is Effect.RETURN),
        jumps=indirect.leaving,
        # Linkers turn a jump to a weak function that is missing into one to address 0.
        leads_to=tuple(sorted(target for target in targets if target and not listing.holds(target))),
    )


def _runs_off_the_end(listing: Listing) -> bool:
    """Only a call that never returns may be a function's last instruction."""
    for step in reversed(listing.steps):
        if step.effect is not Effect.PADDING:
            return step.falls_through and step.effect is not Effect.CALL
        if step.address in listing.branches_to:
            break
    return True


def _check_calls(listing: Listing) -> None:
    """A retpoline calls a label of its own, replaces the return address, and so jumps by returning."""
    for step in listing.transfers:
        if (
            step.effect is Effect.CALL
            and step.target
            and listing.holds(step.target)
            and step.target in listing.index
        ):
            first = listing.steps[listing.index[step.target]]
            if first.mnemonic == "mov" and first.operands[0] == MemoryOperand("rsp"):
                raise CannotPatchError(f"it jumps through a retpoline at {step.address:#x}")
