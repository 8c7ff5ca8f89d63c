"""From FILE:LINE to the addresses where execution of that line begins."""

import os
from collections.abc import Iterator

from hwmon.result import Status
from hwmon.symbols.binary import Binary
from hwmon.symbols.code.graph import graph_of, reach
from hwmon.symbols.code.instructions import read_body
from hwmon.symbols.code.optimisation import is_optimised
from hwmon.symbols.dwarf.encoding import At, Tag
from hwmon.symbols.dwarf.entries import DebugInfo, Entry, Unit
from hwmon.symbols.dwarf.functions import declared_at, definitions, is_outermost
from hwmon.symbols.dwarf.linetable import line_table, units_mentioning
from hwmon.symbols.elf.symbol_table import Symbol
from hwmon.symbols.folding.note import note_shared_code
from hwmon.symbols.inlining.copies import beginning, copies_with_code
from hwmon.symbols.inlining.edges import declared_entry
from hwmon.symbols.names.location import Location
from hwmon.symbols.parts.notes import note_unread_debug_info
from hwmon.symbols.sites import FoundCode

# A comment or a pragma stands for the statement after it, if that is near.
_MAX_LINES_AHEAD = 10


def _is_file(path: str, typed: str) -> bool:
    return f"/{path}".endswith(f"/{typed}") or path == os.path.abspath(typed)


def rows_of_file(info: DebugInfo, typed: str) -> Iterator[tuple[Unit, int, int]]:
    """The unit, line and address of each statement in a source file."""
    for unit in info.with_progress(units_mentioning(info, os.path.basename(typed))):
        table = line_table(unit)
        numbers = {number for number, path in table.files.items() if _is_file(path, typed)}
        if not numbers:
            continue
        rows = [(row.line, row.address) for row in table.rows if row.file in numbers and row.line]
        # To LLVM, a line that only calls an inlined function has no instructions of its own.
        known = {line for line, _ in rows}
        for copy in copies_with_code(unit.entries({Tag.INLINED})):
            line = copy.number(At.CALL_LINE)
            if line and line not in known and copy.number(At.CALL_FILE) in numbers:
                rows.append((line, beginning(copy)))
        yield from ((unit, line, address) for line, address in rows)


def find_line(binary: Binary, location: Location) -> FoundCode | None:
    if not binary.debug_info:
        return None
    rows = [
        (unit, line, address)
        for unit, line, address in rows_of_file(binary.debug_info, location.file)
        if 0 <= line - location.line <= _MAX_LINES_AHEAD and binary.elf.is_code(address)
    ]
    if not rows:
        return None
    line = min(row[1] for row in rows)
    units = {unit for unit, number, _ in rows if number == line}
    if line != location.line and any(_function_begins(unit, location, line) for unit in units):
        return None
    by_function: dict[tuple[Unit, Symbol], set[int]] = {}
    for unit, _, address in (row for row in rows if row[1] == line):
        if function := _hot_part(binary, unit, address):
            by_function.setdefault((unit, function), set()).add(address)
    finding, label = FoundCode(binary, location.text), f"{location.file}:{line}"
    for (unit, function), addresses in by_function.items():
        status = Status.APPROXIMATE if is_optimised(binary, function) else Status.COUNTED
        for group in _by_copy(unit, addresses, location.file, line):
            for address in _beginnings(binary, function, group):
                finding.add(address, label, "line", status=status)
    functions = [function for _, function in by_function]
    note_shared_code(finding, functions, (), set(map(binary.source_name, functions)))
    if any(unit.is_split for unit in units):
        note_unread_debug_info(finding)
    if line != location.line:
        finding.note(
            "line-moved", f"{location.text} has no code, so the next line with code is used: {label}."
        )
    if any(site.status is Status.APPROXIMATE for site in finding.sites.values()):
        finding.note(
            "optimised-line",
            f"{label} is in optimised code, where instructions move from one line to another. For exact "
            "edges, put the lines into a noinline function and use -f.",
        )
    return finding if finding.sites else None


def _function_begins(unit: Unit, location: Location, last: int) -> bool:
    """Whether one begins after the line and up to `last`: a closing brace must not stand for the next one."""
    lines = (_first_line(function, location.file) for function in definitions(unit) if is_outermost(function))
    return any(line is not None and location.line < line <= last for line in lines)


def _first_line(function: Entry, file: str) -> int | None:
    """None if the function is in another file."""
    unit, number, line = declared_at(function)
    return line if number is not None and _is_file(line_table(unit).files.get(number, ""), file) else None


def _hot_part(binary: Binary, unit: Unit, address: int) -> Symbol | None:
    function = binary.function_at(address)
    if function and ".cold" in function.name:
        for spans in (entry.ranges() for entry in definitions(unit)):
            if any(address in span for span in spans):
                return binary.function_at(spans[0].start)
    return function


def _by_copy(unit: Unit, addresses: set[int], file: str, line: int) -> list[set[int]]:
    """Split one function's addresses by the inlined copy, of the line's own function, that they are in."""
    if len(addresses) == 1:
        return [addresses]
    groups: dict[Entry | None, set[int]] = {}
    copies = [
        copy
        for copy in unit.entries({Tag.INLINED})
        if any(_holds(copy, address) for address in addresses) and _may_have_line(copy, file, line)
    ]
    for address in addresses:
        innermost = next((copy for copy in reversed(copies) if _holds(copy, address)), None)
        groups.setdefault(innermost, set()).add(address)
    return list(groups.values())


def _holds(copy: Entry, address: int) -> bool:
    spans = copy.ranges()
    return bool(spans) and (address == declared_entry(copy) or any(address in span for span in spans))


def _may_have_line(copy: Entry, file: str, line: int) -> bool:
    """False for a function that the line only calls."""
    start = _first_line(copy, file)
    return start is not None and start <= line and copy.number(At.CALL_LINE) != line


def _beginnings(binary: Binary, function: Symbol, addresses: set[int]) -> list[int]:
    """Those that can be reached without passing another. That leaves out a loop's latch."""
    graph = graph_of(binary, function)
    first = addresses.intersection(reach([graph.entry], graph.after, addresses)) if graph.steps else set()
    if first or not read_body(binary, function).is_complete:
        return sorted(first) or [min(addresses)]
    return sorted(addresses & graph.steps.keys())[:1]  # in an exception handler
