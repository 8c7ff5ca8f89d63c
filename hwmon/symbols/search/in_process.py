"""Finding a location among all the objects of a process."""

from collections.abc import Sequence
from contextlib import suppress

from hwmon.phrases import listed
from hwmon.result import Note, worst
from hwmon.symbols.binary import Binary
from hwmon.symbols.elf.reader import DAMAGE
from hwmon.symbols.elf.symbol_table import STT_OBJECT, Symbol
from hwmon.symbols.names.location import Location
from hwmon.symbols.names.pattern import pattern_of
from hwmon.symbols.names.source_names import SourceName
from hwmon.symbols.process.file_cache import VDSO
from hwmon.symbols.process.loading import Loaded
from hwmon.symbols.search.in_binary import find_in, matching_symbols
from hwmon.symbols.sites import FoundCode, Match, Variable


def in_scope(objects: Sequence[Loaded], location: Location) -> list[Loaded]:
    """The objects that a location may be in."""
    if location.object is not None:
        return [loaded for loaded in objects if _is_named(loaded, location)]
    if location.address is not None:
        return [loaded for loaded in objects if loaded.is_program]
    return [loaded for loaded in objects if loaded.binary.path != VDSO]


def _is_named(loaded: Loaded, location: Location) -> bool:
    if location.names_file(loaded.binary.path) or (loaded.is_program and location.object == "program"):
        return True
    with suppress(*DAMAGE):
        return location.names_file(loaded.binary.elf.soname)
    return False


def _with_exclusions_for(loaded: Loaded, location: Location) -> Location:
    """The location, without the exclusions that name another object."""
    kept = (each for each in location.exclusions if each.object is None or _is_named(loaded, each))
    return location._replace(exclusions=tuple(kept))


def _is_loader(binary: Binary) -> bool:
    return binary.name.startswith(("ld-linux", "ld-2."))


def findings(binary: Binary, location: Location) -> list[FoundCode]:
    """A file that cannot be read has none. Its damage is told when the name is found nowhere."""
    if location not in binary.findings:
        try:
            binary.fetch_debug_file()
            binary.findings[location] = find_in(binary, location)
        except DAMAGE as error:
            binary.findings[location] = []
            binary.record_damage(error)
    return binary.findings[location]


def _own_names(binary: Binary, location: Location) -> set[SourceName]:
    """The matching functions in the file itself: a cheap test that needs no debug file."""
    if location not in binary.own_names:
        binary.own_names[location] = set()
        with suppress(*DAMAGE):
            symbols = matching_symbols(binary, location, own_only=True) if location.name else []
            binary.own_names[location] = {binary.source_name(symbol) for symbol in symbols}
    return binary.own_names[location]


def is_searched_first(loaded: Loaded, location: Location) -> bool:
    """If `search` finds anything among such files, no other file can change its answer."""
    if not in_scope([loaded], location):
        return False
    return location.object is not None or loaded.is_program or bool(_own_names(loaded.binary, location))


def is_searched_last(loaded: Loaded, location: Location) -> bool:
    """Whether `search` finds anything in this file, once it has found nothing in the first ones."""
    if not in_scope([loaded], location) or _is_loader(loaded.binary):
        return False
    return bool(findings(loaded.binary, _with_exclusions_for(loaded, location)))


def search(objects: Sequence[Loaded], location: Location) -> tuple[list[tuple[Loaded, FoundCode]], list[str]]:
    """The findings, and the namesakes in libraries that were passed over.

    The program is always searched in full, and so is a library that has the very name. Members of
    a library's classes and namespaces, and then its debug information, come in only for want of
    that: `-f read` should not mean std::istream::read.
    """
    scope, pattern = in_scope(objects, location), pattern_of(location)

    def look(chosen: list[Loaded]) -> list[tuple[Loaded, FoundCode]]:
        return [
            (loaded, finding)
            for loaded in chosen
            for finding in findings(loaded.binary, _with_exclusions_for(loaded, location))
        ]

    if location.object is not None:
        return look(scope), []
    program = [loaded for loaded in scope if loaded.is_program]
    libraries = {loaded: _own_names(loaded.binary, location) for loaded in scope if not loaded.is_program}
    in_program = {name for loaded in program for name in _own_names(loaded.binary, location)}
    exact = [
        lib for lib, names in libraries.items() if names & in_program or any(map(pattern.is_whole, names))
    ]
    if found := look(program + [lib for lib in exact if not _is_loader(lib.binary)]):
        passed = [(lib, name) for lib, names in libraries.items() if lib not in exact for name in names]
        return found, sorted(f"{lib.binary.name}:{name.plain}" for lib, name in passed)
    found = look([lib for lib, names in libraries.items() if names])
    return found or look([lib for lib in libraries if not _is_loader(lib.binary)]), []


def find_code(objects: Sequence[Loaded], location: Location) -> list[Match]:
    found, passed_over = search(objects, location)
    regions: dict[str, list[tuple[Loaded, FoundCode]]] = {}
    for loaded, finding in found:
        regions.setdefault(finding.name, []).append((loaded, finding))
    return [_match(name, regions[name], location, passed_over) for name in sorted(regions)]


def _match(
    name: str, parts: list[tuple[Loaded, FoundCode]], location: Location, passed_over: list[str]
) -> Match:
    sites = [site.moved(loaded.bias) for loaded, finding in parts for site in finding.sites.values()]
    notes = [note for _, finding in parts for note in finding.notes]
    labels = [label for _, finding in parts for label in finding.labels]
    left_out = frozenset(reason for _, finding in parts for reason in finding.left_out)
    excluded_by = frozenset(text for _, finding in parts for text in finding.excluded_by)
    parts = [(loaded, finding) for loaded, finding in parts if finding.labels or not finding.left_out]
    if len(parts) > 1 and labels:
        places = "; ".join(f"{listed(finding.labels)} in {finding.binary.name}" for _, finding in parts)
        advice = f"All count. To choose, write {parts[0][1].binary.name}:{location.name}."
        notes.insert(0, Note("function-found", f"{name} was found as {places}. {advice}"))
    elif set(labels) - {name, location.name}:
        notes.insert(0, Note("function-found", f"{name} was found as {listed(labels)}."))
    if passed_over:
        message = f"{name} does not include {listed(passed_over)}. Give such a name to count it."
        notes.append(Note("other-functions", message))
    status = worst(*(finding.status for _, finding in parts))
    has_calls = all(finding.has_calls for _, finding in parts)
    return Match(name, tuple(sites), status, tuple(dict.fromkeys(notes)), left_out, excluded_by, has_calls)


def data_symbols(binary: Binary, location: Location) -> list[Symbol]:
    """The variables of that name, thread-local ones included."""
    pattern = pattern_of(location)
    return [
        symbol
        for symbol in binary.symbols(pattern.words(binary.is_go))
        if symbol.is_data and (symbol.name == location.name or pattern.matches(binary.source_name(symbol)))
    ]


def variables_of(loaded: Loaded, location: Location) -> list[Variable]:
    if location.file or not in_scope([loaded], location):
        return []
    with suppress(*DAMAGE):
        by_address = {symbol.address: symbol for symbol in _variables_in(loaded.binary, location)}
        return [
            Variable(loaded.in_process(symbol.address), symbol.size, symbol.name, loaded.binary.path)
            for symbol in by_address.values()
        ]
    return []


def _variables_in(binary: Binary, location: Location) -> list[Symbol]:
    if location.address is None:
        return [symbol for symbol in data_symbols(binary, location) if symbol.type == STT_OBJECT]
    if not any(segment.holds(location.address) for segment in binary.elf.segments):
        return []
    named = [s for s in binary.symbols([""]) if s.type == STT_OBJECT and s.address == location.address]
    return named[:1] or [Symbol(location.text, location.address, 0, STT_OBJECT)]
