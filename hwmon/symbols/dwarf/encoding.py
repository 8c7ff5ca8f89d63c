"""DWARF's constants, numbers, abbreviation tables and lists of address ranges."""

import struct
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from typing import NamedTuple

from hwmon.symbols.elf.reader import CorruptError, UnreadableError, record_at


class Tag:
    CLASS = 0x02
    PARAMETER = 0x05
    BLOCK = 0x0B
    POINTER = 0x0F
    REFERENCE = 0x10
    STRUCTURE = 0x13
    TYPEDEF = 0x16
    UNION = 0x17
    INLINED = 0x1D
    MODULE = 0x1E
    CONST = 0x26
    SUBPROGRAM = 0x2E
    VARIABLE = 0x34
    VOLATILE = 0x35
    RESTRICT = 0x37
    NAMESPACE = 0x39
    RVALUE_REFERENCE = 0x42


class At:
    SIBLING = 0x01
    LOCATION = 0x02
    NAME = 0x03
    STMT_LIST = 0x10
    LOW_PC = 0x11
    HIGH_PC = 0x12
    LANGUAGE = 0x13
    COMP_DIR = 0x1B
    INLINE = 0x20
    PRODUCER = 0x25
    ABSTRACT_ORIGIN = 0x31
    ARTIFICIAL = 0x34
    DECL_COLUMN = 0x39
    DECL_FILE = 0x3A
    DECL_LINE = 0x3B
    DECLARATION = 0x3C
    SPECIFICATION = 0x47
    TYPE = 0x49
    ENTRY_PC = 0x52
    RANGES = 0x55
    CALL_COLUMN = 0x57
    CALL_FILE = 0x58
    CALL_LINE = 0x59
    LINKAGE_NAME = 0x6E
    STR_OFFSETS_BASE = 0x72
    ADDR_BASE = 0x73
    RNGLISTS_BASE = 0x74
    DWO_NAME = 0x76
    CALL_ALL_CALLS = 0x7A
    MIPS_LINKAGE_NAME = 0x2007
    GNU_ALL_CALL_SITES = 0x2117
    GNU_DWO_NAME = 0x2130


class Form:
    ADDR = 0x01
    STRING = 0x08
    STRP = 0x0E
    REF_ADDR = 0x10
    REF4 = 0x13
    FLAG_PRESENT = 0x19
    LINE_STRP = 0x1F
    IMPLICIT_CONST = 0x21
    RNGLISTX = 0x23
    REF_ALT = 0x1F20
    STRP_ALT = 0x1F21


STRING_INDEX_FORMS = (0x1A, 0x25, 0x26, 0x27, 0x28)
ADDRESS_INDEX_FORMS = (0x1B, 0x29, 0x2A, 0x2B, 0x2C)
LOCAL_REFERENCE_FORMS = (0x11, 0x12, 0x13, 0x14, 0x15)
LOCATION_LIST_FORMS = (0x06, 0x17, 0x22)
_OFFSET_FORMS = (0x0E, 0x10, 0x17, 0x1D, 0x1F, 0x1F20, 0x1F21)
_LEB_FORMS = (0x0D, 0x0F, 0x15, 0x1A, 0x1B, 0x22, 0x23, 0x1F01, 0x1F02)
_BLOCK_LENGTH_SIZES = {0x0A: 1, 0x03: 2, 0x04: 4}
_LEB_BLOCK_FORMS = (0x09, 0x18)
_FORMS_BY_SIZE = {
    0: (0x19, 0x21),
    1: (0x0B, 0x0C, 0x11, 0x25, 0x29),
    2: (0x05, 0x12, 0x26, 0x2A),
    3: (0x27, 0x2B),
    4: (0x06, 0x13, 0x1C, 0x28, 0x2C),
    8: (0x01, 0x07, 0x14, 0x20, 0x24),
    16: (0x1E,),
}
_MAX_LEB_BYTES = 20
_NO_MORE_FIELDS = b"\0\0"


@cache
def form_sizes(version: int, offset_size: int) -> dict[int, int]:
    """The size of each form that has a fixed one."""
    sizes = {form: size for size, forms in _FORMS_BY_SIZE.items() for form in forms}
    sizes.update(dict.fromkeys(_OFFSET_FORMS, offset_size))
    if version == 2:
        sizes[Form.REF_ADDR] = 8
    return sizes


def read_uint(data: bytes, position: int, size: int) -> int:
    if position + size > len(data):
        raise CorruptError("a number lies beyond the end of its section")
    return int.from_bytes(data[position : position + size], "little")


def read_uleb(data: bytes, position: int) -> tuple[int, int]:
    """An unsigned LEB128 number, and the position after it."""
    if position < len(data) and data[position] < 0x80:
        return data[position], position + 1
    value = 0
    for length, byte in enumerate(data[position : position + _MAX_LEB_BYTES]):
        value |= (byte & 0x7F) << 7 * length
        if byte < 0x80:
            return value, position + length + 1
    raise CorruptError("a number does not end")


def encode_number(value: int, size: int | None) -> bytes:
    """`value` in `size` bytes, or as LEB128 without one. Empty if it does not fit."""
    if size is not None:
        return value.to_bytes(size, "little") if value < 1 << 8 * size else b""
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + encode_number(value >> 7, None)


def skip_variable(data: bytes, position: int, form: int) -> int:
    """The position after a value whose form has no fixed size."""
    if form in _LEB_BLOCK_FORMS:
        length, position = read_uleb(data, position)
        return position + length
    if form == Form.STRING:
        if (end := data.find(0, position)) < 0:
            raise CorruptError("a name does not end")
        return end + 1
    if form in _LEB_FORMS:
        return read_uleb(data, position)[1]
    if form not in _BLOCK_LENGTH_SIZES:
        raise UnreadableError(f"is corrupt, or uses a form ({form:#x}) that hwmon does not know")
    size = _BLOCK_LENGTH_SIZES[form]
    return position + size + read_uint(data, position, size)


class Abbreviation(NamedTuple):
    """The layout of a kind of entry. `fields` holds (attribute, form, implicit constant).

    To pass an entry: for each of `steps`, skip so many bytes and then a value of that form;
    then skip `tail` bytes. With `ends_in_sibling`, the last four tell where its children end.
    `places` gives an attribute's form and, if it is fixed, its distance from the first one.
    """

    tag: int
    has_children: int
    fields: tuple[tuple[int, int, int], ...]
    steps: tuple[tuple[int, int], ...]
    tail: int
    ends_in_sibling: bool
    places: dict[int, tuple[int, int | None]]


def _end_of_fields(section: bytes, position: int) -> int:
    """After a tag and a flag come pairs of attribute and form. One form has a constant too."""
    position = read_uleb(section, position)[1] + 1
    while not section.startswith(_NO_MORE_FIELDS, position):
        form, position = read_uleb(section, read_uleb(section, position)[1])
        if form == Form.IMPLICIT_CONST:
            position = read_uleb(section, position)[1]
    return position


@lru_cache(maxsize=8192)
def _decode_abbreviation(data: bytes, version: int, offset_size: int) -> Abbreviation:
    """Units repeat each other's abbreviations, under other codes."""
    sizes = form_sizes(version, offset_size)
    tag, position = read_uleb(data, 0)
    has_children, position = data[position] & 1, position + 1
    fields, places, fixed = [], {}, 0
    steps: list[tuple[int, int]] = []
    while position < len(data):
        attribute, position = read_uleb(data, position)
        form, position = read_uleb(data, position)
        constant, position = read_uleb(data, position) if form == Form.IMPLICIT_CONST else (0, position)
        fields.append((attribute, form, constant))
        places[attribute] = form, None if steps else fixed
        if form in sizes:
            fixed += sizes[form]
        else:
            steps.append((fixed, form))
            fixed = 0
    ends_in_sibling = fields[-1:] == [(At.SIBLING, Form.REF4, 0)]
    return Abbreviation(tag, has_children, tuple(fields), tuple(steps), fixed, ends_in_sibling, places)


class Abbreviations(dict[int, Abbreviation]):
    """One table by code, decoded only as far as it is used."""

    def __init__(self, section: bytes, offset: int, version: int, offset_size: int) -> None:
        super().__init__()
        self._section, self._position, self._format = section, offset, (version, offset_size)

    def __missing__(self, code: int) -> Abbreviation:
        while code not in self:
            if not self._read_next():
                raise CorruptError("an entry has no abbreviation")
        return self[code]

    def complete(self) -> "Abbreviations":
        while self._read_next():
            pass
        return self

    def _read_next(self) -> bool:
        code, start = read_uleb(self._section, self._position)
        if code == 0:
            return False
        end = _end_of_fields(self._section, start)
        self[code] = _decode_abbreviation(self._section[start:end], *self._format)
        self._position = end + len(_NO_MORE_FIELDS)
        return True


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
