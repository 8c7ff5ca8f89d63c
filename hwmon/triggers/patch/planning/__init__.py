"""Where jumps can be written in a file's code, so that chosen instructions run in stubs.

All addresses are the file's own, and all results are kept with the Binary, most also on disk.

- `pieces` cuts the code up, and `listing` decodes one piece.
- `exits` finds the ways out, with `indirect` for jump tables. `arrivals` finds the ways in.
- `hazards` and `data_use` decline code that must not change.
- `windows` chooses the places, through the module of the architecture.
"""

from hwmon.triggers.patch.planning.data_use import is_read_as_data
from hwmon.triggers.patch.planning.exits import Exits, entry_point, exits_of, exits_onward, loops_to_entry
from hwmon.triggers.patch.planning.pieces import CannotPatchError, Piece, is_plt, lazy_resolver_slot, piece_at
from hwmon.triggers.patch.planning.windows import plan_windows

__all__ = [
    "CannotPatchError",
    "Exits",
    "Piece",
    "entry_point",
    "exits_of",
    "exits_onward",
    "is_plt",
    "is_read_as_data",
    "lazy_resolver_slot",
    "loops_to_entry",
    "piece_at",
    "plan_windows",
]
