"""Finding a location in one binary. Addresses are the file's own."""

import re
from collections.abc import Callable
from typing import TypeVar

from hwmon.symbols.binary import Binary
from hwmon.symbols.caveats import (
    Versions,
    note_go,
    note_other_versions,
    note_shared_code,
    note_unread_debug_info,
)
from hwmon.symbols.code import read_body
from hwmon.symbols.copies import add_copies, copies_of_lambda, find_copies, host_of
from hwmon.symbols.dwarf.functions import function_starting_at, name_of
from hwmon.symbols.dwarf.unit import Entry
from hwmon.symbols.elf import DAMAGE
from hwmon.symbols.evidence import check_for_hidden_copies
from hwmon.symbols.finding import Finding
from hwmon.symbols.location import Location
from hwmon.symbols.names import SourceName
from hwmon.symbols.openmp import add_bodies
from hwmon.symbols.pattern import NamePattern
from hwmon.symbols.table import STT_GNU_IFUNC, Symbol

T = TypeVar("T")


def despite_bad_debug_info(binary: Binary, work: Callable[[], T]) -> T:
    """Do the work; if it fails, do it again with the symbols alone."""
    try:
        return work()
    except DAMAGE as error:
        if not binary.give_up_debug_info(error):
            raise
    return work()


def find_in(binary: Binary, location: Location) -> list[Finding]:
    """One finding, or one for each function that a glob matches."""
    if location.address is not None:
        return list(filter(None, [_find_address(binary, location.text, location.address)]))
    if location.file:
        from hwmon.symbols.lines import find_line

        return list(filter(None, [despite_bad_debug_info(binary, lambda: find_line(binary, location))]))
    return despite_bad_debug_info(binary, lambda: _find_functions(binary, location))


def matching_symbols(binary: Binary, location: Location, *, own_only: bool = False) -> list[Symbol]:
    """The symbols that the name stands for, in the version asked for or else the default one."""
    pattern = NamePattern(location)
    candidates = [
        symbol
        for symbol in binary.symbols(pattern.words(binary.is_go), own_only=own_only)
        if symbol.is_code and (symbol.version == location.version if location.version else symbol.is_default)
    ]
    matches = []
    for symbol in candidates:
        name, kind = binary.origin(symbol)
        if kind != "piece" and (symbol.name == location.name or (name and pattern.matches(name))):
            matches.append(symbol)
    if matches or location.is_glob or not binary.elf.is_library:
        return matches
    # BLAS libraries spell dgemm as dgemm_ for Fortran, and as scipy_dgemm_64_ in NumPy's wheels.
    routine = location.name.lower()
    spelling = re.compile(rf"(scipy_)?{re.escape(routine)}(_|_?64_)|scipy_{re.escape(routine)}")
    decorated = candidates if routine == location.name else binary.symbols([routine], own_only=own_only)
    return [
        symbol
        for symbol in decorated
        if symbol.is_code and symbol.is_global and spelling.fullmatch(symbol.name)
    ]


def _find_address(binary: Binary, text: str, address: int) -> Finding | None:
    """None unless an instruction starts there: a trap in the middle of one would harm the target."""
    function = binary.function_at(address) if binary.elf.is_code(address) else None
    if function is None:
        return None
    finding, inside = Finding(binary, text), address - function.address
    if not inside and binary.origin(function).kind != "piece":
        finding.add(address, function.name or text, "function")
    elif address in read_body(binary, function).instructions:
        finding.add(address, f"{function.name}+{inside:#x}" if function.name else text, "address")
    else:
        return None
    note_go(finding)
    return finding


def _fortran_program(binary: Binary, pattern: NamePattern) -> list[Symbol]:
    """A main program's symbol is MAIN__, and only debug information has its name."""
    if binary.elf.is_library or not binary.debug_info:
        return []
    parts = [symbol for symbol in binary.functions(["MAIN__"]) if binary.kind(symbol) != "piece"]
    entries = (function_starting_at(binary.debug_info, part.address) for part in parts)
    return parts if any(entry and pattern.matches(name_of(entry)) for entry in entries) else []


def _find_functions(binary: Binary, location: Location) -> list[Finding]:
    pattern = NamePattern(location)
    symbols = matching_symbols(binary, location) or _fortran_program(binary, pattern)
    copies = find_copies(binary.debug_info, pattern) if binary.debug_info and not location.version else []
    if any(pattern.has_signature_of(binary.source_name(symbol)) for symbol in symbols):
        symbols = [symbol for symbol in symbols if pattern.has_signature_of(binary.source_name(symbol))]
        copies = [copy for copy in copies if pattern.has_signature_of(name_of(copy))]
    regions: dict[str, tuple[list[Symbol], list[Entry]]] = {}

    def region_of(name: SourceName) -> tuple[list[Symbol], list[Entry]]:
        return regions.setdefault(name.plain if location.is_glob else location.text, ([], []))

    for symbol in symbols:
        region_of(binary.source_name(symbol))[0].append(symbol)
    for copy in copies:
        region_of(name_of(copy))[1].append(copy)
    versions: Versions = {}
    for symbol in binary.symbols(pattern.words(binary.is_go), own_only=True):
        if symbol.version:
            versions.setdefault(symbol.name, []).append(symbol)
    return [_gather(Finding(binary, name), *parts, versions) for name, parts in regions.items()]


def _gather(finding: Finding, symbols: list[Symbol], copies: list[Entry], versions: Versions) -> Finding:
    binary = finding.binary
    # With target_clones the clones are the function, and callers may bypass the resolver.
    if any(binary.origin(symbol).kind == "clone" for symbol in symbols):
        symbols = [symbol for symbol in symbols if symbol.type != STT_GNU_IFUNC]
    for symbol in symbols:
        finding.add(symbol.address, symbol.name, binary.kind(symbol))
        if binary.debug_info and "'lambda" in "".join(binary.source_name(symbol).scopes[-2:-1]):
            copies = list(dict.fromkeys([*copies, *copies_of_lambda(binary.debug_info, symbol)]))
    names = [*map(binary.source_name, symbols), *map(name_of, copies)]
    finding.labels = [_label(binary, symbol) for symbol in symbols] + [name_of(copy).full for copy in copies]
    add_bodies(finding, names, filter(None, (host_of(binary, copy) for copy in copies)))
    note_unread_debug_info(finding)
    if not binary.is_go:
        check_for_hidden_copies(finding)
    add_copies(finding, copies)
    note_shared_code(finding, symbols, names)
    note_other_versions(finding, symbols, versions)
    note_go(finding)
    return finding


def _label(binary: Binary, symbol: Symbol) -> str:
    """A symbol as the user can read it: demangled, with any clone's suffix after it."""
    name = binary.source_name(symbol)
    if name.language not in ("c++", "rust"):
        return symbol.name
    suffix = re.search(r"(\.\w+)+$", symbol.name) if binary.kind(symbol) in ("clone", "openmp") else None
    return f"{name.full} [{suffix[0]}]" if suffix else name.full
