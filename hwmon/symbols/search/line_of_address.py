"""From an address to its source line, and to the inlined function that the line belongs to."""

import os
from bisect import bisect_right
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from hwmon.symbols.binary import Binary
from hwmon.symbols.dwarf.encoding import Tag
from hwmon.symbols.dwarf.entries import Entry, Unit, per_unit
from hwmon.symbols.dwarf.functions import definitions, name_of
from hwmon.symbols.dwarf.linetable import line_table
from hwmon.symbols.elf.reader import DAMAGE
from hwmon.symbols.names.source_names import SourceName, origin_of

_LARGEST_SOURCE = 1 << 24
_LONGEST_TEXT = 200


class SourceLine(NamedTuple):
    """`inlined` names the innermost function, if that was inlined."""

    file: str
    line: int
    inlined: str | None


def line_of(binary: Binary, address: int) -> SourceLine | None:
    with suppress(*DAMAGE):
        unit = binary.debug_info.unit_of_code(address) if binary.debug_info else None
        if unit and (row := line_table(unit).row_at(address)) and row.file in line_table(unit).files:
            inlined = _inlined_names(unit, address)
            return SourceLine(
                line_table(unit).files[row.file], row.line, inlined[-1].plain if inlined else None
            )
    return None


def inlined_at(binary: Binary, address: int, may_read: bool = True) -> list[SourceName] | None:
    """The functions that are inlined at an address, outermost first.

    Without `may_read`, it is None if finding them would take a first pass over their unit.
    """
    with suppress(*DAMAGE):
        if binary.debug_info and (unit := binary.debug_info.unit_of_code(address)):
            return _inlined_names(unit, address) if may_read or unit.derived else None
    return []


@per_unit
def _code_of_functions(unit: Unit) -> list[tuple[range, Entry]]:
    """Each range of the unit's code with its function, sorted by address."""
    found = [(span, function) for function in definitions(unit) for span in function.ranges()]
    return sorted(found, key=lambda item: item[0].start)


@lru_cache(maxsize=4096)
def _code_inside(scope: Entry) -> list[tuple[range, Entry]]:
    """The blocks and inlined copies directly below."""
    return [(span, c) for c in scope.children() if c.tag != Tag.SUBPROGRAM for span in c.ranges()]


def _inlined_names(unit: Unit, address: int) -> list[SourceName]:
    names: list[SourceName] = []
    code = _code_of_functions(unit)
    code = code[: bisect_right(code, address, key=lambda item: item[0].start)][-1:]
    while scope := next((entry for span, entry in code if address in span), None):
        if scope.tag == Tag.INLINED:
            name = name_of(scope)
            # clang inlines an OpenMP body into a wrapper, but it is part of the function around it.
            is_body = "omp_outlined" in name.plain or origin_of(name.plain).kind == "openmp"
            names = [] if is_body else [*names, name]
        code = _code_inside(scope)
    return names


@lru_cache(maxsize=16)
def _lines_in(file: str) -> list[bytes]:
    """The name comes from the target, and could be that of a FIFO or a device."""
    with suppress(OSError, ValueError):
        if os.path.isfile(file) and 0 < os.path.getsize(file) < _LARGEST_SOURCE:
            with open(file, "rb") as source:
                return source.read().split(b"\n")
    return []


def text_of(file: str, line: int) -> str | None:
    lines = _lines_in(file)
    if not 0 < line <= len(lines):
        return None
    return lines[line - 1].decode(errors="replace").strip().replace("\t", " ")[:_LONGEST_TEXT]


def is_newer(file: str, than: str) -> bool:
    try:
        return os.path.getmtime(file) > os.path.getmtime(than)
    except (OSError, ValueError):
        return False
