"""Whether a function may enter its own region again before it returns."""

from collections.abc import Set

from hwmon.symbols.binary import Binary
from hwmon.symbols.code.instructions import Effect
from hwmon.triggers.patch import planning
from hwmon.triggers.patch.planning import CannotPatchError, Piece
from hwmon.triggers.patch.planning.listing import listing_of

_MOST_PIECES = 8


def may_reenter(binary: Binary, first: Piece, start: int, points: Set[int]) -> bool:
    """`start` is the function's address, and `points` are all of the region's in this file."""
    entries, pieces = {start, planning.entry_point(binary, start)}, [first]
    try:
        for piece in pieces:
            listing, exits = listing_of(binary, piece), planning.exits_of(binary, piece)
            calls = [step.target for step in listing.transfers if step.effect is Effect.CALL]
            if exits.jumps or None in calls or any(listing.holds(point) for point in points - {start}):
                return True
            reached = {*filter(None, calls), *exits.leads_to}
            if entries & (reached | listing.branches_to.keys()):
                return True
            pieces += {planning.piece_at(binary, address) for address in reached}.difference(pieces)
            if len(pieces) > _MOST_PIECES or any(planning.is_plt(binary, each) for each in pieces):
                return True
    except CannotPatchError:
        return True
    return False
