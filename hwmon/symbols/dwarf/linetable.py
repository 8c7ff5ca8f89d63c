"""A unit's line table, through pyelftools. Import this module only when a line is asked for."""

import io
import os
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

from elftools.common.utils import struct_parse
from elftools.dwarf.lineprogram import LineProgram
from elftools.dwarf.structs import DWARFStructs

from hwmon.symbols.dwarf.encoding import At, encode_number, read_uint
from hwmon.symbols.dwarf.entries import DebugInfo, Unit
from hwmon.symbols.elf.reader import UnreadableError, find_all, string_at
from hwmon.symbols.slow_work import CutShortError

_DAMAGED = "has a corrupt line table"


class LineRow(NamedTuple):
    """The first instruction of a statement."""

    address: int
    file: int
    line: int


class Place(NamedTuple):
    """In the source. `file` is a number in one unit's table."""

    file: int
    line: int
    column: int


@contextmanager
def _decoding() -> Iterator[None]:
    """For calls of pyelftools alone, which checks nothing and so raises any kind of error on bad input."""
    try:
        yield
    except (MemoryError, OSError, CutShortError):
        raise
    except Exception as error:
        raise UnreadableError(_DAMAGED) from error


def units_mentioning(info: DebugInfo, base_name: str) -> list[Unit]:
    """At least the units whose line table names such a file, found without decoding any."""
    name, strings = os.fsencode(base_name) + b"\0", info.section("line_str")
    needles = [name]
    for hit in find_all(strings, name):
        starts = range(strings.rfind(0, 0, hit) + 1, hit + 1)
        needles += [
            encode_number(at, 4)
            for at in starts
            if at in (starts[0], hit) or b"/" in strings[at - 1 : at + 1]
        ]
    found = []
    for unit in info.with_progress(info.units):
        if (offset := unit.root.number(At.STMT_LIST)) is not None:
            start = info.read("line", offset, 24)
            version_at = 4 if unit.offset_size == 4 else 12
            length_at = version_at + (4 if read_uint(start, version_at, 2) >= 5 else 2)
            header = info.read("line", offset, 24 + read_uint(start, length_at, unit.offset_size))
            if any(needle in header for needle in needles):
                found.append(unit)
    return found


class LineTable:
    def __init__(self, unit: Unit) -> None:
        self._unit = unit
        offset, start = unit.root.number(At.STMT_LIST) or 0, 4 if unit.offset_size == 4 else 12
        length = read_uint(unit.info.read("line", offset, start), start - unit.offset_size, unit.offset_size)
        stream = io.BytesIO(unit.info.read("line", offset, start + length))
        structs = DWARFStructs(True, 8 * unit.offset_size, 8, unit.version)
        with _decoding():
            self._header = struct_parse(structs.Dwarf_lineprog_header, stream)
        self._program = LineProgram(self._header, stream, structs, stream.tell(), start + length)

    @cached_property
    def files(self) -> dict[int, str]:
        """Paths by the number that rows and entries use."""
        header, home = self._header, self._unit.root.string(At.COMP_DIR)
        if header.version >= 5:
            directories = [self._text(entry.get("DW_LNCT_path")) for entry in header.directories]
            names = [(e.get("DW_LNCT_directory_index", 0), e.get("DW_LNCT_path")) for e in header.file_names]
        else:
            directories = ["", *map(self._text, header.include_directory)]
            names = [(entry.dir_index, entry.name) for entry in header.file_entry]
        if not all(directory in range(len(directories)) for directory, _ in names):
            raise UnreadableError(_DAMAGED)
        return {
            number: os.path.normpath(os.path.join(home, directories[directory], self._text(name)))
            for number, (directory, name) in enumerate(names, start=0 if header.version >= 5 else 1)
        }

    def _text(self, value: Any) -> str:
        if isinstance(value, int):
            return string_at(self._unit.info.section("line_str"), value)
        return os.fsdecode(value) if isinstance(value, bytes) else ""

    @cached_property
    def rows(self) -> list[LineRow]:
        return [LineRow(row.address, row.file, row.line) for row, _ in self._states if row.is_stmt]

    def row_at(self, address: int) -> LineRow | None:
        """The row that holds any instruction, not only a statement's first."""
        row = self._state_at(address)
        return LineRow(row.address, row.file, row.line) if row else None

    def place_at(self, address: int) -> Place | None:
        row = self._state_at(address)
        return Place(row.file, row.line, row.column) if row else None

    def statements_in(self, span: range) -> list[Place]:
        """In the order of the table, which at one address is that of the source."""
        first, end = (
            bisect_left(self.statements, at, key=lambda each: each[0]) for at in (span.start, span.stop)
        )
        return [place for _, place in self.statements[first:end]]

    @cached_property
    def statements(self) -> list[tuple[int, Place]]:
        """Each with its address, also those that have no code."""
        found = (
            (row.address, Place(row.file, row.line, row.column)) for row, _ in self._states if row.is_stmt
        )
        return sorted(found, key=lambda each: each[0])

    def _state_at(self, address: int) -> Any:
        index = bisect_right(self._spans, address, key=lambda span: span[0].address) - 1
        if index < 0:
            return None
        row, end = self._spans[index]
        return row if address < end and row.line else None

    @cached_property
    def _spans(self) -> list[tuple[Any, int]]:
        """The rows that cover some code, by address."""
        spans = [(row, end) for row, end in self._states if row.address < end]
        return sorted(spans, key=lambda span: span[0].address)

    @cached_property
    def _states(self) -> list[tuple[Any, int]]:
        """Each row, with the address of the next."""
        with _decoding():
            entries = self._program.get_entries()
        states, start = [], None
        for state, following in pairwise(entry.state for entry in entries if entry.state):
            start = state.address if start is None else start
            if state.end_sequence:
                start = None
            elif start:  # A sequence at 0 is code that the linker discarded.
                states.append((state, following.address))
        return states


@lru_cache(maxsize=16)
def line_table(unit: Unit) -> LineTable:
    return LineTable(unit)
