"""Where to write the jumps of a piece, if it is one that may be changed at all."""

from hwmon.symbols.binary import Binary
from hwmon.symbols.cache.remembered import remembered
from hwmon.triggers.patch.planning import arm_windows, x86_windows
from hwmon.triggers.patch.planning.hazards import check_hazards
from hwmon.triggers.patch.planning.listing import LONGEST_PADDING, listing_of
from hwmon.triggers.patch.planning.pieces import CannotPatchError, Piece, declines_damage
from hwmon.triggers.patch.stubs.model import Window


@declines_damage
def plan_windows(
    binary: Binary, piece: Piece, points: frozenset[int], keep: frozenset[int] = frozenset()
) -> tuple[Window, ...]:
    """Windows that take every execution of each point through a stub.

    A thread can still resume at each address in `keep`. While any thread may be in the stubs of an earlier
    plan, that must include the ends of its windows, where those stubs jump back to.
    """
    nearby = frozenset(address for address in keep if piece.start < address < piece.end + LONGEST_PADDING)
    outcome = _plan_or_reason(binary, piece, points, nearby) if points else ()
    if isinstance(outcome, str):
        raise CannotPatchError(outcome)
    return outcome


@remembered
def _plan_or_reason(
    binary: Binary, piece: Piece, points: frozenset[int], keep: frozenset[int]
) -> tuple[Window, ...] | str:
    """A failure is kept too, since an attach asks again while the program stands still."""
    try:
        return _plan(binary, piece, points, keep)
    except CannotPatchError as error:
        return str(error)


def _plan(binary: Binary, piece: Piece, points: frozenset[int], keep: frozenset[int]) -> tuple[Window, ...]:
    listing = listing_of(binary, piece)
    check_hazards(listing)
    if strays := points - listing.index.keys():
        raise CannotPatchError(f"none of its instructions starts at {min(strays):#x}")
    return x86_windows.plan(listing, points, keep) if listing.is_x86 else arm_windows.plan(listing, points)
