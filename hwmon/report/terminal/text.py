"""One line of text in several colours, measured in the cells of a terminal."""

import functools
import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator

from hwmon.report.view.page import Styled

_SGR_CODES = {
    "title": "1",
    "heading": "1;36",
    "strong": "1",
    "faint": "2",
    "summary": "3",
    "doubtful": "33",
    "bar": "36",
    "good": "32",
    "bad": "31",
    "failure": "1;31",
}
_WORD = re.compile(r" *[^ ]+ *")


def cell_len(text: str) -> int:
    """Of printable text."""
    return len(text) if text.isascii() else sum(map(_cells_of_letter, text))


@functools.cache
def _cells_of_letter(letter: str) -> int:
    """An accent takes none, nor does the vowel or the end of a Korean syllable that is spelled in parts."""
    if unicodedata.category(letter).startswith("M") or "\u1160" <= letter <= "\u11ff":
        return 0
    return 2 if unicodedata.east_asian_width(letter) in ("W", "F") else 1


class Text:
    """The libraries that have such a class take longer to load than a short run takes."""

    __slots__ = ("cells", "parts", "plain")

    def __init__(self, parts: Iterable[Styled]) -> None:
        self.parts = [part for part in parts if part.text]
        self.plain = "".join([part.text for part in self.parts])
        self.cells = cell_len(self.plain)

    def shown(self, colour: bool) -> str:
        if not colour:
            return self.plain
        return "".join(
            f"\x1b[{_SGR_CODES[role]}m{text}\x1b[0m" if role else text for text, role in self.parts
        )

    def between(self, start: int, end: int) -> "Text":
        """By the positions of letters."""
        parts, at = [], 0
        for text, role in self.parts:
            parts.append(Styled(text[max(start - at, 0) : max(end - at, 0)], role))
            at += len(text)
        return Text(parts)

    def rstrip(self) -> "Text":
        return self.between(0, len(self.plain.rstrip())) if self.plain.endswith(" ") else self

    def cut_at_end(self, width: int) -> "Text":
        if self.cells <= width:
            return self
        letters = sum(end < width for end in itertools.accumulate(map(_cells_of_letter, self.plain)))
        kept, role = self.between(0, letters), self.between(letters, letters + 1).parts[0].role
        # Half of a wide letter becomes a space.
        return Text([*kept.parts, Styled("…".rjust(width - kept.cells), role)])

    def cut_in_middle(self, width: int) -> "Text":
        """The branches of a tree are at the start, and a C++ name says most at its end."""
        letters = len(self.plain)
        if self.cells <= width or self.cells != letters:  # With wide letters, a position is not a cell.
            return self.cut_at_end(width)
        branches = letters - len(self.plain.lstrip(" │├└!"))
        head = min(branches + (width - branches) // 4, width - 2)
        tail = self.between(letters - (width - head - 1), letters)
        return Text([*self.between(0, head).parts, Styled("…"), *tail.parts])

    def wrapped(self, width: int) -> Iterator["Text"]:
        """Between words only. If a word is wider than `width`, every line may be as wide as that."""
        width = max(width, *map(cell_len, self.plain.split(" ")))
        start = used = 0
        for word in _WORD.finditer(self.plain):
            if used and used + cell_len(word[0].rstrip()) > width:
                yield self.between(start, word.start())
                start, used = word.start(), 0
            used += cell_len(word[0])
        yield self.between(start, len(self.plain))
