"""Pieces of messages."""

import math
from collections.abc import Iterable

_MOST_NAMES = 8


def listed(names: Iterable[str], most: int = _MOST_NAMES) -> str:
    """Each name once, and not too many."""
    unique = list(dict.fromkeys(names))
    more = f" and {len(unique) - most} more" if len(unique) > most else ""
    return ", ".join(unique[:most]) + more


def plural(number: int, noun: str, ending: str = "s") -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}{ending}"


def decimal_places(value: float) -> int:
    """As many as give three significant digits."""
    return max(0, 2 - math.floor(math.log10(abs(value)))) if value else 0


def duration(nanoseconds: float) -> str:
    for unit, size in (("s", 1e9), ("ms", 1e6), ("µs", 1e3)):
        if nanoseconds >= size:
            return f"{nanoseconds / size:.{decimal_places(nanoseconds / size)}f} {unit}"
    return f"{nanoseconds:.0f} ns"
