"""A file's debug information: its sections and its compilation units."""

import struct
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from time import monotonic

from hwmon.symbols.compression import debug_section, is_packed, unpack_section
from hwmon.symbols.dwarf.encoding import At, encode_number, read_uint
from hwmon.symbols.dwarf.unit import Entry, Unit
from hwmon.symbols.elf import Contents, CorruptError, ElfFile, records

Progress = Callable[[str, float | None], None]

_PATIENCE_SECONDS = 1.0
_UPDATE_SECONDS = 0.1
_ADDRESS_AND_SIZE = struct.Struct("<QQ")


class DebugInfo:
    """`supplement` holds the names and entries that dwz moved into a file for a whole package."""

    def __init__(self, elf: ElfFile, name: str, progress: Progress, supplement: ElfFile | None) -> None:
        self.supplement: DebugInfo | None = (
            DebugInfo(supplement, name, progress, None) if supplement else None
        )
        self._elf = elf
        self._name = name
        self._progress = progress
        self._sections: dict[str, bytes] = {}
        self._windows: dict[str, tuple[Contents, int, int]] = {}

    def section(self, name: str) -> bytes:
        """All of a section, such as str for .debug_str. Empty if it is missing."""
        if name not in self._sections:
            self._sections[name] = unpack_section(self._elf, debug_section(self._elf, name))
        return self._sections[name]

    @property
    def is_compressed(self) -> bool:
        section = debug_section(self._elf, "info")
        return section is not None and is_packed(self._elf, section)

    def read(self, name: str, offset: int, size: int) -> bytes:
        """Part of a section that is too large to keep in memory, cut short at its end."""
        contents, start, length = self._window(name)
        return contents.read(start + offset, min(size, length - offset))

    def _window(self, name: str) -> tuple[Contents, int, int]:
        if name not in self._windows:
            section = debug_section(self._elf, name)
            if section and not is_packed(self._elf, section):
                self._windows[name] = self._elf.contents, section.offset, section.size
            else:
                self._windows[name] = Contents(self.section(name)), 0, len(self.section(name))
        return self._windows[name]

    @cached_property
    def units(self) -> list[Unit]:
        units, offset, size = [], 0, self._window("info")[2]
        while offset < size:
            units.append(Unit(self, offset))
            offset += units[-1].size
        if offset > size:
            raise CorruptError("a unit runs past the end of .debug_info")
        return units

    def with_progress(self, units: Sequence[Unit]) -> Iterator[Unit]:
        """Yield the units, and tell the user if that takes long."""
        deadline, is_shown = monotonic() + _PATIENCE_SECONDS, False
        try:
            for done, unit in enumerate(units):
                if monotonic() > deadline:
                    deadline, is_shown = monotonic() + _UPDATE_SECONDS, True
                    self._progress(f"Reading the debug information of {self._name}", done / len(units))
                yield unit
        finally:
            if is_shown:
                self._progress("", None)

    @cached_property
    def has_gnu_split_units(self) -> bool:
        """False rules split DWARF 4 out, without a look into each unit."""
        return encode_number(At.GNU_DWO_NAME, None) in self.section("abbrev")

    @cached_property
    def split_units(self) -> list[Unit]:
        return [unit for unit in self.units if unit.is_split]

    def unit_holding(self, offset: int) -> Unit:
        if offset >= self._window("info")[2]:
            raise CorruptError("it refers to an entry beyond the end of .debug_info")
        return self.units[bisect_right(self.units, offset, key=lambda unit: unit.offset) - 1]

    def entry_at(self, offset: int) -> Entry | None:
        unit = self.unit_holding(offset)
        return unit.entry_at(offset - unit.offset)

    def unit_of_code(self, address: int) -> Unit | None:
        """The unit that describes the code at `address`, unless that is left to another file."""
        spans = self._code_spans
        index = bisect_right(spans, address, key=lambda span: span[0]) - 1
        if index < 0 or address >= spans[index][1]:
            return None
        unit = self.unit_holding(spans[index][2])
        unit.check()
        return None if unit.is_split else unit

    def units_with_code_at(self, address: int) -> list[Unit]:
        """Where a linker has merged sections, a unit for each may begin a span at the same address."""
        spans = self._code_spans
        starting = spans[bisect_left(spans, (address,)) : bisect_left(spans, (address + 1,))]
        units = [self.unit_of_code(address), *(self.unit_holding(span[2]) for span in starting)]
        return list(dict.fromkeys(filter(None, units)))

    @cached_property
    def _code_spans(self) -> list[tuple[int, int, int]]:
        """(start, end, unit offset), from .debug_aranges, which clang does not write, or else the units."""
        table, position, spans = self.section("aranges"), 0, []
        while position < len(table) and (length := read_uint(table, position, 4)) != 0xFFFFFFFF:
            unit_offset, end = read_uint(table, position + 6, 4), position + 4 + length
            pairs = records(_ADDRESS_AND_SIZE, table[position + 16 : end])
            spans += [(start, start + size, unit_offset) for start, size in pairs if start and size]
            position = end
        indexed = {span[2] for span in spans}
        for unit in self.with_progress([unit for unit in self.units if unit.offset not in indexed]):
            spans += [(span.start, span.stop, unit.offset) for span in unit.root.ranges()]
        return sorted(spans)
