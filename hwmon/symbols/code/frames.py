"""What .eh_frame says of each function: its extent, how deep its frame is, and where exceptions land."""

import re
import struct
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from hwmon.symbols.binary import Binary, per_binary
from hwmon.symbols.dwarf.encoding import read_uleb
from hwmon.symbols.elf.reader import PT_GNU_EH_FRAME, CorruptError, ElfFile, record_at

_HEAD = struct.Struct("<II")
_OMITTED, _RELATIVE, _ULEB, _SLEB = 0xFF, 0x10, 1, 9
_USUAL_ENCODING, _USUAL_EXTENT = 0x1B, struct.Struct("<ii")
_USUAL_HANDLERS = struct.Struct("<17xi")  # after the head, the extent and the length of what follows
_ULEB_NUMBER = re.compile(rb"[\x80-\xff]*[\0-\x7f]")
_NUMBERS = {
    encoding: struct.Struct("<" + letter)
    for encoding, letter in {0: "Q", 2: "H", 3: "I", 4: "Q", 10: "h", 11: "i", 12: "q"}.items()
}
_ADVANCES = {0x02: 1, 0x03: 2, 0x04: 4}
# For the instructions that leave the frame's top alone: how many numbers follow, and whether a block does.
_SKIPPED = {0x00: 0, 0x05: 2, 0x06: 1, 0x07: 1, 0x08: 1, 0x09: 2, 0x11: 2, 0x14: 2, 0x15: 2}
_SKIPPED |= {0x10: 1, 0x16: 1, 0x2D: 0, 0x2E: 1, 0x2F: 2}
_WITH_BLOCK = (0x10, 0x16)

FrameTop = tuple[int, int] | None
"""The caller's stack pointer, as a DWARF register and an offset from it. None if it is not that simple."""


class _Cursor:
    """Reads bytes that are loaded at `address`."""

    def __init__(self, data: bytes, address: int, position: int = 0) -> None:
        self.data, self.address, self.position = data, address, position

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
        start, value = self.position, self.unsigned()
        bits = 7 * (self.position - start)
        return value - (value >> bits - 1 << bits)

    def number(self, encoding: int) -> int:
        if layout := _NUMBERS.get(encoding & 15):
            value: int = layout.unpack(self.take(layout.size))[0]
            return value
        if encoding & 15 not in (_ULEB, _SLEB):
            raise CorruptError("an unwind table has a number of an unknown kind")
        return self.unsigned() if encoding & 15 == _ULEB else self.signed()

    def pointer(self, encoding: int) -> int:
        here, value = self.address + self.position, self.number(encoding)
        return (value + here) % (1 << 64) if value and encoding & 0x70 == _RELATIVE else value

    def extent(self, encoding: int) -> tuple[int, int]:
        """A start and a size."""
        if encoding != _USUAL_ENCODING:
            return self.pointer(encoding), self.number(encoding)
        here = self.address + self.position
        distance, size = _USUAL_EXTENT.unpack(self.take(_USUAL_EXTENT.size))
        return (here + distance) % (1 << 64) if distance else 0, size


class _Common(NamedTuple):
    """A CIE, which many functions share."""

    code_unit: int
    data_unit: int
    augmentation: bytes
    address_encoding: int
    handlers_encoding: int
    program: bytes


def _has_handlers(common: _Common) -> bool:
    return common.handlers_encoding != _OMITTED


class FrameEntry(NamedTuple):
    """An FDE. `rest` is where its part after the extent lies in the section."""

    start: int
    end: int
    common: _Common
    rest: int
    rest_end: int

    @property
    def is_signal_frame(self) -> bool:
        return b"S" in self.common.augmentation


class FrameTable:
    def __init__(self, elf: ElfFile) -> None:
        self._elf = elf
        self._address, self._data = _find_section(elf)
        self._commons: dict[int, _Common] = {}
        self._found = sorted(self._read_entries())
        """The start, end and place of each entry. A large file has 300,000, so the rest waits."""
        self._rows: dict[int, tuple[list[int], list[FrameTop]]] = {}

    @property
    def extents(self) -> Iterator[tuple[int, int]]:
        return ((start, end) for start, end, _ in self._found)

    def _read_entries(self) -> Iterator[tuple[int, int, int]]:
        data, commons, position = self._data, self._commons, 0
        usual: set[int] = set()
        while position + _HEAD.size <= len(data):
            length, back = _HEAD.unpack_from(data, position)
            if not length:
                return
            body, end = position + _HEAD.size, position + 4 + length
            if not back:
                commons[position] = _read_common(_Cursor(data, self._address, body), end)
                if commons[position].address_encoding == _USUAL_ENCODING:
                    usual.add(position)
            elif position + 4 - back in usual and body + _USUAL_EXTENT.size <= len(data):
                distance, size = _USUAL_EXTENT.unpack_from(data, body)
                if distance and size:
                    yield (start := self._address + body + distance), start + size, position
            elif (entry := self._entry_at(position)).end != entry.start:
                yield entry.start, entry.end, position
            position = end

    def _entry_at(self, position: int) -> FrameEntry:
        length, back = _HEAD.unpack_from(self._data, position)
        if not (common := self._commons.get(position + 4 - back)):
            raise CorruptError("an entry of the unwind table has no header")
        cursor = _Cursor(self._data, self._address, position + _HEAD.size)
        start, size = cursor.extent(common.address_encoding)
        return FrameEntry(start, start + size, common, cursor.position, position + 4 + length)

    def overlapping(self, start: int, end: int) -> list[FrameEntry]:
        first, last = max(bisect_left(self._found, (start + 1,)) - 1, 0), bisect_left(self._found, (end,))
        return [self._entry_at(position) for _, stop, position in self._found[first:last] if stop > start]

    def top_at(self, address: int) -> FrameTop:
        for entry in self.overlapping(address, address + 1):
            if entry.start not in self._rows:
                cursor = _Cursor(self._data, self._address, entry.rest)
                if entry.common.augmentation.startswith(b"z"):
                    cursor.take(cursor.unsigned())
                self._rows[entry.start] = _run(entry, self._data[cursor.position : entry.rest_end])
            starts, tops = self._rows[entry.start]
            return tops[bisect_right(starts, address) - 1]
        return None

    def landing_pads(self, entry: FrameEntry) -> set[int]:
        """Where the unwinder resumes for the calls of this entry, by its LSDA."""
        if not (address := self._handlers_address(entry)):
            return set()
        cursor = _Cursor(self._elf.loaded(address, 32), address)
        encoding = cursor.byte()
        has_base = encoding != _OMITTED
        base = cursor.pointer(encoding) if has_base else entry.start
        if cursor.byte() != _OMITTED:
            cursor.unsigned()  # where the types are
        encoding, size = cursor.byte(), cursor.unsigned()
        if encoding == _ULEB and not has_base:  # As nearly always. Each call has four numbers.
            numbers = _ULEB_NUMBER.findall(self._elf.loaded(address + cursor.position, size))
            return {base + pad for number in set(numbers[2::4]) if (pad := read_uleb(number, 0)[0])}
        # The margin lets a read that runs into the next table's header end.
        cursor = _Cursor(self._elf.loaded(address + cursor.position, size) + bytes(32), 0)
        pads, covered = set(), 0
        while cursor.position < size:
            start, length, pad = (cursor.number(encoding) for _ in range(3))
            cursor.unsigned()  # the action
            # With a function in several sections, clang gives each table the length of all that follow.
            if has_base and not covered <= start <= start + length <= entry.end - entry.start:
                break
            covered = start + length
            if pad:
                pads.add(base + pad)
        return pads

    @cached_property
    def foreign_pads(self) -> list[int]:
        """The landing pads of the functions that name a base for them, which may be in another entry."""
        section = self._elf.sections.get(".gcc_except_table")
        tables, first = self._elf.stored(section), section.address if section else 0
        pads: set[int] = set()
        for _, _, position in self._found:
            # Nearly all say at once that they name none, which is quickest to see in the usual encoding.
            common = self._commons[position + 4 - _HEAD.unpack_from(self._data, position)[1]]
            if not _has_handlers(common):
                continue
            if common.address_encoding == common.handlers_encoding == _USUAL_ENCODING:
                (distance,) = record_at(_USUAL_HANDLERS, self._data, position)
                offset = self._address + position + _USUAL_HANDLERS.size - 4 + distance - first
                if not distance or (0 <= offset < len(tables) and tables[offset] == _OMITTED):
                    continue
            address = self._handlers_address(entry := self._entry_at(position))
            if address and self._elf.loaded(address, 1) != bytes([_OMITTED]):
                pads |= self.landing_pads(entry)
        return sorted(pads)

    def _handlers_address(self, entry: FrameEntry) -> int:
        if not _has_handlers(entry.common):
            return 0
        cursor = _Cursor(self._data, self._address, entry.rest)
        return cursor.pointer(entry.common.handlers_encoding) if cursor.unsigned() else 0


@per_binary
def frame_table(binary: Binary) -> FrameTable:
    return FrameTable(binary.elf)


def _find_section(elf: ElfFile) -> tuple[int, bytes]:
    """A static program may have no index, and a stripped one no sections."""
    if section := elf.sections.get(".eh_frame"):
        return section.address, elf.stored(section)
    for segment in elf.segments:
        if segment.type == PT_GNU_EH_FRAME:
            index = elf.loaded(segment.address, 12)
            (encoding,) = record_at(struct.Struct("xB"), index)
            address = _Cursor(index, segment.address, 4).pointer(encoding)
            return address, elf.loaded(address, elf.contents.size)
    return 0, b""


def _read_common(cursor: _Cursor, end: int) -> _Common:
    version = cursor.byte()
    augmentation = bytes(iter(cursor.byte, 0))
    code_unit, data_unit = cursor.unsigned(), cursor.signed()
    _return_register = cursor.byte() if version == 1 else cursor.unsigned()
    encodings = {"R": 0, "L": _OMITTED}
    if augmentation.startswith(b"z"):
        fields = _Cursor(cursor.take(cursor.unsigned()), 0)
        for letter in augmentation.decode("latin-1"):
            if letter == "P":
                fields.number(fields.byte())
            elif letter in encodings:
                encodings[letter] = fields.byte()
    program = cursor.data[cursor.position : end]
    return _Common(code_unit, data_unit, augmentation, encodings["R"], encodings["L"], program)


def _run(entry: FrameEntry, program: bytes) -> tuple[list[int], list[FrameTop]]:
    """Where each row starts, and its frame's top. From an unknown instruction on, that is unknown."""
    cursor = _Cursor(entry.common.program + program, 0)
    starts, remembered = [entry.start], []
    tops: list[FrameTop] = [None]
    while cursor.position < len(cursor.data):
        code = cursor.byte()
        if code >> 6 == 1 or code in _ADVANCES:
            units = code & 63 if code >> 6 else int.from_bytes(cursor.take(_ADVANCES[code]), "little")
            starts.append(starts[-1] + units * entry.common.code_unit)
            tops.append(tops[-1])
        elif code >> 6 == 2:  # where a register is saved
            cursor.unsigned()
        elif code >> 6 == 3 or code in _SKIPPED:
            for _ in range(_SKIPPED.get(code, 0)):
                cursor.unsigned()
            if code in _WITH_BLOCK:
                cursor.take(cursor.unsigned())
        elif code == 0x0A:
            remembered.append(tops[-1])
        elif code == 0x0B and remembered:
            tops[-1] = remembered.pop()
        elif code in (0x0C, 0x0D, 0x0E, 0x0F, 0x12, 0x13):
            tops[-1] = _define_top(code, cursor, tops[-1], entry.common.data_unit)
        else:
            tops[-1] = None
            break
    return starts, tops


def _define_top(code: int, cursor: _Cursor, top: FrameTop, data_unit: int) -> FrameTop:
    if code == 0x0F:  # an expression
        cursor.take(cursor.unsigned())
        return None
    if code in (0x0C, 0x12):  # a register and an offset
        return cursor.unsigned(), cursor.unsigned() if code == 0x0C else cursor.signed() * data_unit
    if code == 0x0D:
        register = cursor.unsigned()
        return top and (register, top[1])
    offset = cursor.unsigned() if code == 0x0E else cursor.signed() * data_unit
    return top and (top[0], offset)
