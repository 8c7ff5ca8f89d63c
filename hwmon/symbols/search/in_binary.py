"""Finding a location in one binary. Addresses are the file's own."""

import os
from collections.abc import Callable
from typing import TypeVar

from hwmon.result import Note
from hwmon.symbols.binary import Binary
from hwmon.symbols.cache.remembered import remembered
from hwmon.symbols.code.instructions import read_body
from hwmon.symbols.dwarf.functions import function_starting_at, name_of
from hwmon.symbols.elf.reader import DAMAGE
from hwmon.symbols.elf.symbol_table import Symbol
from hwmon.symbols.inlining.copies import copies_of_lambda, find_copies, find_definitions
from hwmon.symbols.names.location import Location
from hwmon.symbols.names.pattern import NamePattern, pattern_of
from hwmon.symbols.names.source_names import SourceName
from hwmon.symbols.parts.async_bodies import find_async_bodies, find_async_copies
from hwmon.symbols.parts.gather import Parts, add_definition, gather
from hwmon.symbols.parts.narrowing import narrow
from hwmon.symbols.parts.notes import Versions, note_go
from hwmon.symbols.sites import FoundCode

_MANY = 1000

T = TypeVar("T")


def despite_bad_debug_info(binary: Binary, work: Callable[[], T]) -> T:
    """Do the work; if it fails, do it again with the symbols alone."""
    try:
        return work()
    except DAMAGE as error:
        if not binary.give_up_debug_info(error):
            raise
    return work()


def find_in(binary: Binary, location: Location) -> list[FoundCode]:
    """One finding, or one for each function that a glob matches."""
    if location.address is not None:
        return list(filter(None, [_find_address(binary, location.text, location.address)]))
    binary.work.doing(f"Looking for {location.text} in {binary.name}")
    if not (binary.debug_info or (location.name and _has_candidates(binary, location))):
        return []  # Most libraries end here, before the cache has to read them.
    if location.name and not location.is_glob and (count := _count_instances(binary, location)) >= _MANY:
        message = (
            f"{location.text} matches {count:,} functions in {binary.name}, and setting them all up takes a "
            "while. To count fewer, add its scope, template arguments or parameters."
        )
        binary.work.tell(Note("many-instances", message))
    return _find(binary, location, binary.path, location.file and os.path.abspath(location.file))


def _has_candidates(binary: Binary, location: Location) -> bool:
    return bool(binary.symbols({*pattern_of(location).words(binary.is_go), location.name.lower()}))


@remembered
def _count_instances(binary: Binary, location: Location) -> int:
    return len({symbol.address for symbol in matching_symbols(binary, location)})


@remembered
def _find(binary: Binary, location: Location, *_paths: str) -> list[FoundCode]:
    """The findings hold the binary's path, and a source file is named from the working directory."""
    if location.file:
        from hwmon.symbols.search.source_lines import find_line

        return list(filter(None, [despite_bad_debug_info(binary, lambda: find_line(binary, location))]))
    return despite_bad_debug_info(binary, lambda: _find_functions(binary, location))


def matching_symbols(binary: Binary, location: Location, *, own_only: bool = False) -> list[Symbol]:
    """The symbols that the name stands for, in the version asked for or else the default one."""
    pattern = pattern_of(location)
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
    endings = ("_", "64_", "_64_")
    spellings = {
        f"scipy_{routine}",
        *(f"{start}{routine}{end}" for start in ("", "scipy_") for end in endings),
    }
    decorated = candidates if routine == location.name else binary.symbols([routine], own_only=own_only)
    return [
        symbol for symbol in decorated if symbol.is_code and symbol.is_global and symbol.name in spellings
    ]


def _find_address(binary: Binary, text: str, address: int) -> FoundCode | None:
    """None unless an instruction starts there: a trap in the middle of one would harm the target."""
    function = binary.function_at(address) if binary.elf.is_code(address) else None
    if function is None:
        return None
    finding, inside = FoundCode(binary, text), address - function.address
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


def _find_functions(binary: Binary, location: Location) -> list[FoundCode]:
    pattern, info = pattern_of(location), None if location.version else binary.debug_info
    symbols = matching_symbols(binary, location) or _fortran_program(binary, pattern)
    copies = find_copies(info, pattern) if info else []
    if any(pattern.has_signature_of(binary.source_name(symbol)) for symbol in symbols):
        symbols = [symbol for symbol in symbols if pattern.has_signature_of(binary.source_name(symbol))]
        copies = [copy for copy in copies if pattern.has_signature_of(name_of(copy))]
    regions: dict[str, Parts] = {}

    def region_of(name: SourceName) -> Parts:
        return regions.setdefault(name.plain if location.is_glob else location.text, Parts())

    # A glob may match a body under its own name too.
    bodies = {body: name for name, body in find_async_bodies(binary, pattern)}
    owners = {body: name for name, body in find_async_copies(info, pattern)} if info else {}
    for symbol in symbols:
        if info and "'lambda" in "".join(binary.source_name(symbol).scopes[-2:-1]):
            owners |= dict.fromkeys(copies_of_lambda(info, symbol), binary.source_name(symbol))
        if symbol not in bodies:
            region_of(binary.source_name(symbol)).symbols.append(symbol)
    for body, name in bodies.items():
        region_of(name).async_bodies.append(body)
    for copy in dict.fromkeys([*copies, *owners]):
        region_of(owners.get(copy) or name_of(copy)).copies.append(copy)
    if info and (binary.is_fortran or not regions):
        for definition in find_definitions(info, pattern):
            add_definition(binary, region_of(name_of(definition)), definition)
    versions: Versions = {}
    for symbol in binary.symbols(pattern.words(binary.is_go), own_only=True):
        if symbol.version:
            versions.setdefault(symbol.name, []).append(symbol)
    findings = {FoundCode(binary, name): parts for name, parts in regions.items() if parts.has_code}
    for finding, parts in binary.work.each(
        f"Examining the functions of {binary.name}", list(findings.items())
    ):
        narrow(finding, parts, location)
        if parts.has_code:
            gather(finding, parts, versions)
    return list(findings)
