"""Find the rules for an address, reading no more of a large file than that function's entry."""

from bisect import bisect_right
from contextlib import suppress
from functools import lru_cache

from hwmon.symbols.binary import Binary, per_binary
from hwmon.symbols.code.frames import frame_table
from hwmon.symbols.elf.compression import debug_section, unpack_section
from hwmon.symbols.elf.reader import DAMAGE, record_at
from hwmon.symbols.unwinding.entries import HEAD, CommonEntry, FrameCursor, read_common, read_program
from hwmon.symbols.unwinding.rules import RuleTable

_IS_COMMON = 0xFFFFFFFF
"""What .debug_frame has where a function's entry names its common one."""


def rules_for(binary: Binary, address: int) -> RuleTable | None:
    with suppress(*DAMAGE):
        if found := binary.unwind_entry(address):
            return _indexed_rules(binary, found[1])
        if not binary.has_unwind_index and (rules := frame_table(binary).rules_of(address)):
            return rules
        return _debug_frames(binary).rules_of(address)
    return None


def _record(binary: Binary, address: int) -> tuple[FrameCursor, int]:
    """A cursor after the head of a record of .eh_frame, and the distance back to its common entry."""
    length, back = record_at(HEAD, binary.elf.loaded(address, HEAD.size))
    return FrameCursor(binary.elf.loaded(address, 4 + length), address, HEAD.size), back


@per_binary
def _common_at(binary: Binary, address: int) -> CommonEntry:
    cursor, _ = _record(binary, address)
    return read_common(cursor, len(cursor.data))


@lru_cache(maxsize=4096)
def _indexed_rules(binary: Binary, entry: int) -> RuleTable:
    cursor, back = _record(binary, entry)
    common = _common_at(binary, entry + 4 - back)
    start, _ = cursor.extent(common.address_encoding)
    return RuleTable(start, common, read_program(cursor, common, len(cursor.data)))


class _DebugFrames:
    """.debug_frame, where Go has its tables, as does C that is built without asynchronous ones."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._entries: list[tuple[int, int, int]] = []
        position = 0
        while position + HEAD.size <= len(data):
            length, common_at = HEAD.unpack_from(data, position)
            if length and common_at != _IS_COMMON:
                start, size = FrameCursor(data, 0, position + HEAD.size).extent(0)
                self._entries.append((start, start + size, position))
            position += 4 + length
        self._entries.sort()

    def rules_of(self, address: int) -> RuleTable | None:
        index = bisect_right(self._entries, address, key=lambda entry: entry[0]) - 1
        if index < 0 or address >= self._entries[index][1]:
            return None
        start, _, position = self._entries[index]
        length, common_at = HEAD.unpack_from(self._data, position)
        common_end = common_at + 4 + record_at(HEAD, self._data, common_at)[0]
        common = read_common(FrameCursor(self._data, 0, common_at + HEAD.size), common_end)
        cursor = FrameCursor(self._data, 0, position + HEAD.size)
        cursor.extent(0)
        return RuleTable(start, common, read_program(cursor, common, position + 4 + length))


@per_binary
def _debug_frames(binary: Binary) -> _DebugFrames:
    with suppress(*DAMAGE):
        found = binary.debug_search.found
        for elf in (binary.elf, *([found.elf] if found else [])):
            if section := debug_section(elf, "frame"):
                return _DebugFrames(unpack_section(elf, section))
    return _DebugFrames(b"")
