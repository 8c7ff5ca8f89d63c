"""What .eh_frame says of each function: its extent, how deep its frame is, and where exceptions land."""

import re
import struct
from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from hwmon.symbols.binary import Binary, per_binary
from hwmon.symbols.dwarf.encoding import read_uleb
from hwmon.symbols.elf.reader import PT_GNU_EH_FRAME, CorruptError, ElfFile, record_at
from hwmon.symbols.unwinding.entries import (
    HEAD,
    OMITTED,
    ULEB,
    USUAL_ENCODING,
    USUAL_EXTENT,
    CommonEntry,
    FrameCursor,
    read_common,
    read_program,
)
from hwmon.symbols.unwinding.rules import RuleTable

_USUAL_HANDLERS = struct.Struct("<17xi")  # after the head, the extent and the length of what follows
_ULEB_NUMBER = re.compile(rb"[\x80-\xff]*[\0-\x7f]")

FrameTop = tuple[int, int] | None
"""The caller's stack pointer, as a DWARF register and an offset from it. None if it is not that simple."""


def _has_handlers(common: CommonEntry) -> bool:
    return common.handlers_encoding != OMITTED


class FrameEntry(NamedTuple):
    """An FDE. `rest` is where its part after the extent lies in the section."""

    start: int
    end: int
    common: CommonEntry
    rest: int
    rest_end: int

    @property
    def is_signal_frame(self) -> bool:
        return b"S" in self.common.augmentation


class FrameTable:
    def __init__(self, elf: ElfFile) -> None:
        self._elf = elf
        self._address, self._data = _find_section(elf)
        self._commons: dict[int, CommonEntry] = {}
        self._found = sorted(self._read_entries())
        """The start, end and place of each entry. A large file has 300,000, so the rest waits."""
        self._rules: dict[int, RuleTable] = {}

    @property
    def extents(self) -> Iterator[tuple[int, int]]:
        return ((start, end) for start, end, _ in self._found)

    def _read_entries(self) -> Iterator[tuple[int, int, int]]:
        data = self._data
        commons = self._commons
        position = 0
        usual: set[int] = set()
        while position + HEAD.size <= len(data):
            length, back = HEAD.unpack_from(data, position)
            if not length:
                return
            body, end = position + HEAD.size, position + 4 + length
            if not back:
                commons[position] = read_common(FrameCursor(data, self._address, body), end)
                if commons[position].address_encoding == USUAL_ENCODING:
                    usual.add(position)
            elif position + 4 - back in usual and body + USUAL_EXTENT.size <= len(data):
                distance, size = USUAL_EXTENT.unpack_from(data, body)
                if distance and size:
                    yield (start := self._address + body + distance), start + size, position
            elif (entry := self._entry_at(position)).end != entry.start:
                yield entry.start, entry.end, position
            position = end

    def _entry_at(self, position: int) -> FrameEntry:
        length, back = HEAD.unpack_from(self._data, position)
        if not (common := self._commons.get(position + 4 - back)):
            raise CorruptError("an entry of the unwind table has no header")
        cursor = FrameCursor(self._data, self._address, position + HEAD.size)
        start, size = cursor.extent(common.address_encoding)
        return FrameEntry(start, start + size, common, cursor.position, position + 4 + length)

    def overlapping(self, start: int, end: int) -> list[FrameEntry]:
        first = max(bisect_left(self._found, (start + 1,)) - 1, 0)
        last = bisect_left(self._found, (end,))
        return [self._entry_at(position) for _, stop, position in self._found[first:last] if stop > start]

    def top_at(self, address: int) -> FrameTop:
        top = rules.at(address).top if (rules := self.rules_of(address)) else None
        return top if isinstance(top, tuple) else None

    def rules_of(self, address: int) -> RuleTable | None:
        """Those of the entry that holds the address."""
        for entry in self.overlapping(address, address + 1):
            if entry.start not in self._rules:
                cursor = FrameCursor(self._data, self._address, entry.rest)
                program = read_program(cursor, entry.common, entry.rest_end)
                self._rules[entry.start] = RuleTable(entry.start, entry.common, program)
            return self._rules[entry.start]
        return None

    def landing_pads(self, entry: FrameEntry) -> set[int]:
        """Where the unwinder resumes for the calls of this entry, by its LSDA."""
        if not (address := self._handlers_address(entry)):
            return set()
        cursor = FrameCursor(self._elf.loaded(address, 32), address)
        encoding = cursor.byte()
        has_base = encoding != OMITTED
        base = cursor.pointer(encoding) if has_base else entry.start
        if cursor.byte() != OMITTED:
            cursor.unsigned()  # where the types are
        encoding, size = cursor.byte(), cursor.unsigned()
        if encoding == ULEB and not has_base:  # As nearly always. Each call has four numbers.
            numbers = _ULEB_NUMBER.findall(self._elf.loaded(address + cursor.position, size))
            return {base + pad for number in set(numbers[2::4]) if (pad := read_uleb(number, 0)[0])}
        # The margin lets a read that runs into the next table's header end.
        cursor = FrameCursor(self._elf.loaded(address + cursor.position, size) + bytes(32), 0)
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
        tables = self._elf.stored(section)
        first = section.address if section else 0
        pads: set[int] = set()
        for _, _, position in self._found:
            # Nearly all say at once that they name none, which is quickest to see in the usual encoding.
            common = self._commons[position + 4 - HEAD.unpack_from(self._data, position)[1]]
            if not _has_handlers(common):
                continue
            if common.address_encoding == common.handlers_encoding == USUAL_ENCODING:
                (distance,) = record_at(_USUAL_HANDLERS, self._data, position)
                offset = self._address + position + _USUAL_HANDLERS.size - 4 + distance - first
                if not distance or (0 <= offset < len(tables) and tables[offset] == OMITTED):
                    continue
            address = self._handlers_address(entry := self._entry_at(position))
            if address and self._elf.loaded(address, 1) != bytes([OMITTED]):
                pads |= self.landing_pads(entry)
        return sorted(pads)

    def _handlers_address(self, entry: FrameEntry) -> int:
        if not _has_handlers(entry.common):
            return 0
        cursor = FrameCursor(self._data, self._address, entry.rest)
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
            address = FrameCursor(index, segment.address, 4).pointer(encoding)
            return address, elf.loaded(address, elf.contents.size)
    return 0, b""
