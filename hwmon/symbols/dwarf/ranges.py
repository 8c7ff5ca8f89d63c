"""Lists of address ranges."""

import struct
from collections.abc import Callable, Iterator

from hwmon.symbols.dwarf.encoding import read_uint, read_uleb
from hwmon.symbols.elf.reader import CorruptError, record_at

_PAIR = struct.Struct("<QQ")
_NEW_BASE = (1 << 64) - 1
_END, _BASE_INDEX, _INDEX_INDEX, _INDEX_LENGTH, _OFFSETS, _BASE, _START_END, _START_LENGTH = range(8)
# The operands of each kind of item: an address, an index of one, or a number.
_OPERANDS = ("", "i", "ii", "in", "nn", "a", "aa", "an")


def read_ranges(section: bytes, position: int, base: int) -> Iterator[range]:
    """A list in .debug_ranges, up to DWARF 4."""
    while (pair := record_at(_PAIR, section, position)) != (0, 0):
        if pair[0] == _NEW_BASE:
            base = pair[1]
        else:
            yield range(base + pair[0], base + pair[1])
        position += 16


def read_rnglist(section: bytes, position: int, base: int, address: Callable[[int], int]) -> Iterator[range]:
    """A list in .debug_rnglists. `address` looks an index up in .debug_addr."""
    while (kind := read_uint(section, position, 1)) != _END:
        if kind >= len(_OPERANDS):
            raise CorruptError("a list of ranges has an unknown kind of item")
        position += 1
        values = []
        for operand in _OPERANDS[kind]:
            if operand == "a":
                value, position = read_uint(section, position, 8), position + 8
            else:
                value, position = read_uleb(section, position)
            values.append(address(value) if operand == "i" else value)
        if kind in (_BASE, _BASE_INDEX):
            base = values[0]
        elif kind == _OFFSETS:
            yield range(base + values[0], base + values[1])
        else:
            yield range(values[0], values[1] if kind in (_START_END, _INDEX_INDEX) else sum(values))
