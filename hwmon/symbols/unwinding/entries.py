"""The records of .eh_frame and .debug_frame."""

import struct
from typing import NamedTuple

from hwmon.symbols.dwarf.encoding import read_uleb
from hwmon.symbols.elf.reader import CorruptError

HEAD = struct.Struct("<II")
"""A record's length, and where its common entry is."""
OMITTED, _RELATIVE, ULEB, _SLEB = 0xFF, 0x10, 1, 9
USUAL_ENCODING, USUAL_EXTENT = 0x1B, struct.Struct("<ii")
_NUMBERS = {
    encoding: struct.Struct("<" + letter)
    for encoding, letter in {0: "Q", 2: "H", 3: "I", 4: "Q", 10: "h", 11: "i", 12: "q"}.items()
}


class FrameCursor:
    """Reads bytes that are loaded at `address`."""

    def __init__(self, data: bytes, address: int, position: int = 0) -> None:
        self.data = data
        self.address = address
        self.position = position

    def take(self, size: int) -> bytes:
        self.position += size
        if self.position > len(self.data):
            raise CorruptError("an unwind table ends in the middle of an entry")
        return self.data[self.position - size : self.position]

    def byte(self) -> int:
        return self.take(1)[0]

    def unsigned(self) -> int:
        value, self.position = read_uleb(self.data, self.position)
        return value

    def signed(self) -> int:
        start = self.position
        value = self.unsigned()
        bits = 7 * (self.position - start)
        return value - (value >> bits - 1 << bits)

    def number(self, encoding: int) -> int:
        if layout := _NUMBERS.get(encoding & 15):
            value: int = layout.unpack(self.take(layout.size))[0]
            return value
        if encoding & 15 not in (ULEB, _SLEB):
            raise CorruptError("an unwind table has a number of an unknown kind")
        return self.unsigned() if encoding & 15 == ULEB else self.signed()

    def pointer(self, encoding: int) -> int:
        here = self.address + self.position
        value = self.number(encoding)
        return (value + here) % (1 << 64) if value and encoding & 0x70 == _RELATIVE else value

    def extent(self, encoding: int) -> tuple[int, int]:
        """A start and a size."""
        if encoding != USUAL_ENCODING:
            return self.pointer(encoding), self.number(encoding)
        here = self.address + self.position
        distance, size = USUAL_EXTENT.unpack(self.take(USUAL_EXTENT.size))
        return (here + distance) % (1 << 64) if distance else 0, size


class CommonEntry(NamedTuple):
    """A CIE, which many functions share."""

    code_unit: int
    data_unit: int
    return_register: int
    augmentation: bytes
    address_encoding: int
    handlers_encoding: int
    program: bytes


def read_common(cursor: FrameCursor, end: int) -> CommonEntry:
    version = cursor.byte()
    augmentation = bytes(iter(cursor.byte, 0))
    if version >= 4:
        cursor.take(2)  # the sizes of an address and of a segment
    code_unit = cursor.unsigned()
    data_unit = cursor.signed()
    return_register = cursor.byte() if version == 1 else cursor.unsigned()
    encodings = {"R": 0, "L": OMITTED}
    if augmentation.startswith(b"z"):
        fields = FrameCursor(cursor.take(cursor.unsigned()), 0)
        for letter in augmentation.decode("latin-1"):
            if letter == "P":
                fields.number(fields.byte())
            elif letter in encodings:
                encodings[letter] = fields.byte()
    program = cursor.data[cursor.position : end]
    return CommonEntry(
        code_unit, data_unit, return_register, augmentation, encodings["R"], encodings["L"], program
    )


def read_program(cursor: FrameCursor, common: CommonEntry, end: int) -> bytes:
    """The instructions of a function's entry. The cursor stands after its extent."""
    if common.augmentation.startswith(b"z"):
        cursor.take(cursor.unsigned())
    return cursor.data[cursor.position : end]
