"""What the listings share. They are JSON or plain lines, since they are long and get piped."""

import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence

from hwmon.options.parser import Request
from hwmon.report.json_format import SCHEMA, to_json
from hwmon.report.style import printable

_WIDTH = 100
_WIDEST_COLUMN = 44


def as_asked(request: Request, data: dict[str, object], lines: Iterable[str]) -> str:
    if request.style.format == "json":
        return to_json({"schema": SCHEMA, **data})
    return "".join(printable(line) + "\n" for line in lines)


def compile_pattern(pattern: str) -> re.Pattern[str] | None:
    return re.compile(pattern, re.IGNORECASE) if pattern else None


def aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [min(max(map(len, column)), _WIDEST_COLUMN) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()


def wrapped(label: str, text: str) -> list[str]:
    return textwrap.wrap(
        printable(" ".join(text.split())),
        _WIDTH,
        initial_indent=label,
        subsequent_indent=" " * len(label),
        break_long_words=False,
        break_on_hyphens=False,
    )
