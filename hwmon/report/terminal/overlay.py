"""Text that comes and goes on a terminal which the target may be writing to as well.

The cursor is always put back where it was, and nothing before it is erased, so the target's output survives.
"""

import os

from hwmon.report.destination import Destination
from hwmon.report.style import printable

_SAVE, _RESTORE, _LINE_DOWN = "\x1b7", "\x1b8", "\x1bD"
# From one column further right: erasing from the top left corner makes tmux keep the frame as history.
_ERASE_BELOW = f"\x1b[K{_SAVE}\x1b[C\x1b[J{_RESTORE}"
_WRAP_OFF, _WRAP_ON = "\x1b[?7l", "\x1b[?7h"


class Overlay:
    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        self._visible = False

    def size(self) -> os.terminal_size | None:
        """None unless this is a terminal that can be redrawn."""
        return None if os.environ.get("TERM") == "dumb" else self._destination.terminal_size()

    def show_frame(self, text: str) -> None:
        """Replace the lines below the cursor."""
        if size := self.size():
            lines = text.rstrip("\n").split("\n")[: max(size.lines - 1, 1)]
            make_room = f"{_LINE_DOWN * len(lines)}\x1b[{len(lines)}A"
            self._draw(make_room, "".join(f"\r\n{line}" for line in lines))

    def show_status(self, text: str) -> None:
        """Write at the right margin of the cursor's line, out of the way of the target's output."""
        if size := self.size():
            text = printable(text)[: size.columns - 1]
            self._draw("", f"\x1b[{size.columns - len(text)}G{text}")

    def clear(self) -> None:
        if self._visible:
            self._destination.write(_ERASE_BELOW)
            self._visible = False

    def _draw(self, before: str, text: str) -> None:
        self._destination.write(f"{_ERASE_BELOW}{before}{_SAVE}{_WRAP_OFF}{text}{_WRAP_ON}{_RESTORE}")
        self._visible = True
