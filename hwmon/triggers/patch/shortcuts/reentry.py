"""Whether a function may enter its own region again before it returns."""

from collections.abc import Sequence

from hwmon.kernel.moved import Effect
from hwmon.symbols.binary import Binary
from hwmon.symbols.cache.remembered import remembered
from hwmon.triggers.patch import planning
from hwmon.triggers.patch.planning import CannotPatchError, Piece
from hwmon.triggers.patch.planning.listing import listing_of
from hwmon.triggers.patch.planning.pieces import between

_MOST_PIECES = 8


def may_reenter(binary: Binary, first: Piece, start: int, points: Sequence[int]) -> bool:
    """`start` is the function's address, and `points` are all of the region's in this file, sorted."""
    pieces = _all_that_it_runs(binary, first, start)
    return not pieces or any(point != start for piece in pieces for point in between(points, *piece))


@remembered
def _all_that_it_runs(binary: Binary, first: Piece, start: int) -> list[Piece]:
    """Empty if those are many or unknown, or lead back to the start."""
    entries = {start, planning.entry_point(binary, start)}
    pieces = [first]
    try:
        for piece in pieces:
            listing = listing_of(binary, piece)
            exits = planning.exits_of(binary, piece)
            calls = [step.target for step in listing.transfers if step.effect is Effect.CALL]
            if exits.jumps or None in calls:
                return []
            reached = {*filter(None, calls), *exits.leads_to}
            if entries & (reached | listing.branches_to.keys()):
                return []
            pieces += {planning.piece_at(binary, address) for address in reached}.difference(pieces)
            if len(pieces) > _MOST_PIECES or any(planning.is_plt(binary, each) for each in pieces):
                return []
    except CannotPatchError:
        return []
    return pieces
