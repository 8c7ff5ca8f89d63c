"""The caches that --simulate models, and the text of --cache-model."""

import re

from hwmon.result import Cache

DEFAULT_CACHES = {"l1i": Cache(32 << 10, 8, 64), "l1d": Cache(32 << 10, 8, 64), "ll": Cache(8 << 20, 16, 64)}
"""Fixed, so that a baseline holds on any machine. Valgrind by itself would copy the host's."""

_ENTRY = re.compile(r"(l1i|l1d|ll)=(\d{1,12})(?:([kmg])i?)?b?(?::(\d{1,6}))?(?::(\d{1,6}))?")
_SHIFTS = {None: 0, "k": 10, "m": 20, "g": 30}
_LINES = (32, 64, 128, 256)
_LARGEST = 1 << 30


def parse_caches(text: str) -> dict[str, Cache]:
    """The caches that the text names. Raises ValueError."""
    caches = {}
    for entry in "".join(text.lower().split()).strip(",").split(","):
        if not (match := _ENTRY.fullmatch(entry)):
            raise ValueError("expected l1i, l1d or ll, then =SIZE[:WAYS[:LINE]], such as l1d=48K:12,ll=32M")
        name, size, unit, ways, line = match.groups()
        usual = DEFAULT_CACHES[name]
        caches[name] = Cache(int(size) << _SHIFTS[unit], int(ways or usual.ways), int(line or usual.line))
        _check(name, caches[name])
    return caches


def _check(name: str, cache: Cache) -> None:
    if cache.line not in _LINES:
        raise ValueError(f"a line of {name} must have {', '.join(map(str, _LINES))} bytes")
    if not (cache.ways and cache.line < cache.size <= _LARGEST):
        raise ValueError(f"{name} needs at least one way, and a size from two lines to 1G")
    sets, rest = divmod(cache.size, cache.ways * cache.line)
    if rest or sets.bit_count() != 1:
        raise ValueError(
            f"Valgrind needs a power of two for the sets of {name}, which is its size over {cache.ways} ways "
            f"of {cache.line} bytes. Change the size or the ways, as in 48K:12"
        )
