"""Finding a location in one binary. Addresses are the file's own."""

import os
from collections.abc import Callable
from typing import TypeVar

from hwmon.result import Note
from hwmon.symbols.binary import Binary
from hwmon.symbols.cache.remembered import remembered
from hwmon.symbols.code.instructions import read_body
from hwmon.symbols.dwarf.entries import DebugInfo, Entry
from hwmon.symbols.dwarf.functions import function_starting_at, name_of
from hwmon.symbols.elf.reader import DAMAGE
from hwmon.symbols.elf.symbol_table import Symbol
from hwmon.symbols.inlining.copies import copies_of_lambda
from hwmon.symbols.names.location import Location
from hwmon.symbols.names.pattern import NamePattern, pattern_of
from hwmon.symbols.names.source_names import SourceName
from hwmon.symbols.names.spelling import has_unnumbered_lambda
from hwmon.symbols.parts.async_bodies import find_async_bodies, find_async_copies
from hwmon.symbols.parts.gather import Parts, add_definition, gather
from hwmon.symbols.parts.narrowing import narrow
from hwmon.symbols.parts.notes import Versions, note_go
from hwmon.symbols.search.candidates import copies_of, definitions_of, functions_for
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
    return bool(functions_for(binary, pattern_of(location)) or matching_symbols(binary, location))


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
        for symbol in functions_for(binary, pattern, own_only=own_only)
        if _is_in_version(symbol, location)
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
    spellings = [
        f"scipy_{routine}",
        *(f"{start}{routine}{end}" for start in ("", "scipy_") for end in endings),
    ]
    tables = binary.own_tables if own_only else binary.tables
    found = (symbol for table in tables for spelling in spellings for symbol in table.named(spelling))
    decorated = {(s.name, s.address): s for s in found if s.is_code and s.is_global}
    return [symbol for symbol in decorated.values() if _is_in_version(symbol, location)]


def _is_in_version(symbol: Symbol, location: Location) -> bool:
    return symbol.version == location.version if location.version else symbol.is_default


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


def _lambdas_by_line(binary: Binary, info: DebugInfo, pattern: NamePattern) -> list[Symbol]:
    """The symbols of a lambda that is named by its line, which only debug information has."""
    if "lambda_" not in pattern.text or not pattern.is_instance:
        return []
    starts = (span.start for entry in definitions_of(binary, info, pattern) for span in entry.ranges())
    symbols = (
        symbol for start in starts if (symbol := binary.function_at(start)) and symbol.address == start
    )
    return [symbol for symbol in dict.fromkeys(symbols) if binary.kind(symbol) != "piece"]


def _has_nameless_copies(name: SourceName, pattern: NamePattern) -> bool:
    """Whether gcc's debug information may spell the function so that the pattern does not match it."""
    return pattern.is_instance or "'lambda" in "".join(name.scopes[-2:-1])


def _without_other_lambdas(
    binary: Binary, info: DebugInfo, pattern: NamePattern, symbols: list[Symbol], copies: list[Entry]
) -> list[Entry]:
    """To gcc's debug information, f<main::lambda> and f<main::lambda#2> have one name. Symbols settle it."""
    unsure = {copy for copy in copies if has_unnumbered_lambda(name_of(copy))}
    if not unsure or not pattern.numbers_a_lambda:
        return copies
    if not symbols:
        # The instance is only inlined, so a copy of one that has a symbol is another's.
        names = {name_of(copy).plain for copy in unsure}
        others = (s for s in functions_for(binary, pattern) if binary.source_name(s).plain in names)
        unsure &= {copy for symbol in others for copy in copies_of_lambda(info, symbol)}
    return [copy for copy in copies if copy not in unsure]


def _find_functions(binary: Binary, location: Location) -> list[FoundCode]:
    pattern, info = pattern_of(location), None if location.version else binary.debug_info
    symbols = matching_symbols(binary, location) or _fortran_program(binary, pattern)
    copies: list[Entry] = []
    if info:
        copies = _without_other_lambdas(binary, info, pattern, symbols, copies_of(binary, info, pattern))
        symbols = symbols or _lambdas_by_line(binary, info, pattern)
    if any(pattern.has_signature_of(binary.source_name(symbol)) for symbol in symbols):
        symbols = [symbol for symbol in symbols if pattern.has_signature_of(binary.source_name(symbol))]
        copies = [copy for copy in copies if pattern.has_signature_of(name_of(copy))]
    regions: dict[str, Parts] = {}

    def region_of(name: SourceName) -> Parts:
        return regions.setdefault(name.plain if location.is_glob else location.text, Parts())

    # A glob may match a body under its own name too.
    bodies = {body: name for name, body in find_async_bodies(binary, pattern, functions_for(binary, pattern))}
    owners = {body: name for name, body in find_async_copies(info, pattern)} if info else {}
    for symbol in symbols:
        if info and _has_nameless_copies(binary.source_name(symbol), pattern):
            owners |= dict.fromkeys(copies_of_lambda(info, symbol), binary.source_name(symbol))
        if symbol not in bodies:
            region_of(binary.source_name(symbol)).symbols.append(symbol)
    for body, name in bodies.items():
        region_of(name).async_bodies.append(body)
    for copy in dict.fromkeys([*copies, *owners]):
        region_of(owners.get(copy) or name_of(copy)).copies.append(copy)
    if info and (binary.is_fortran or not regions):
        for definition in definitions_of(binary, info, pattern):
            add_definition(binary, region_of(name_of(definition)), definition)
    versions: Versions = {}
    for symbol in functions_for(binary, pattern, own_only=True):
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
