"""Where jumps can be written in a file's code, so that chosen instructions run in stubs.

All addresses are the file's own, and all results are kept with the Binary. Besides CannotPatchError, a
damaged file raises UnreadableError.
"""

from hwmon.symbols.patching.data_use import is_read_as_data
from hwmon.symbols.patching.exits import Exits, entry_point, exits_of
from hwmon.symbols.patching.pieces import CannotPatchError, Piece, is_plt, lazy_resolver_slot, piece_at
from hwmon.symbols.patching.windows import plan_windows

__all__ = [
    "CannotPatchError",
    "Exits",
    "Piece",
    "entry_point",
    "exits_of",
    "is_plt",
    "is_read_as_data",
    "lazy_resolver_slot",
    "piece_at",
    "plan_windows",
]
