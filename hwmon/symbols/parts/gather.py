"""From the symbols and debug entries that go by one name to its sites and notes."""

import re

from hwmon.result import Status
from hwmon.symbols.binary import Binary
from hwmon.symbols.dwarf import functions
from hwmon.symbols.dwarf.encoding import Tag
from hwmon.symbols.dwarf.entries import Entry
from hwmon.symbols.dwarf.search import instances_of
from hwmon.symbols.elf.symbol_table import STT_GNU_IFUNC, Symbol
from hwmon.symbols.folding.note import note_folded, note_shared_code
from hwmon.symbols.folding.thunks import survivors_behind
from hwmon.symbols.folding.vanished import survivors_of
from hwmon.symbols.inlining.copies import add_copies, copies_with_code, host_of
from hwmon.symbols.inlining.unseen_copies import check_for_hidden_copies
from hwmon.symbols.names.source_names import SourceName
from hwmon.symbols.parts.async_bodies import check_for_hidden_body, is_async_fn, only_stores
from hwmon.symbols.parts.notes import Versions, note_go, note_other_versions, note_unread_debug_info
from hwmon.symbols.parts.openmp import add_bodies
from hwmon.symbols.sites import FoundCode


class Parts:
    """The code that goes by one name. `survivors` are the functions that it was folded into."""

    def __init__(self) -> None:
        self.symbols: list[Symbol] = []
        self.async_bodies: list[Symbol] = []
        self.copies: list[Entry] = []
        self.declared_names: list[SourceName] = []
        self.survivors: list[SourceName] = []

    @property
    def has_code(self) -> bool:
        return bool(self.symbols or self.async_bodies or self.copies)


def add_definition(binary: Binary, parts: Parts, definition: Entry) -> None:
    """Add a function whose symbol has another name, as with bind(c), or is gone since it was folded."""
    parts.declared_names.append(functions.name_of(definition))
    entries = [definition]
    for survivor in survivors_of(binary, definition):
        parts.survivors.append(functions.name_of(survivor))
        entries += [survivor, *instances_of(survivor)]
    parts.copies += copies_with_code(entry for entry in entries if entry.tag == Tag.INLINED)
    for start in (span.start for entry in entries if entry.tag != Tag.INLINED for span in entry.ranges()):
        symbol = binary.function_at(start)
        if not symbol or not symbol.name or symbol.address != start or binary.kind(symbol) == "piece":
            continue
        if any(known.address == start for known in parts.symbols):
            continue
        if len(set(map(functions.name_of, functions.functions_starting_at(definition.unit.info, start)))) > 1:
            parts.survivors.append(binary.source_name(symbol))
        if parts.survivors or functions.name_of(definition).language == "fortran":
            parts.symbols.append(symbol)


def _add_survivors(binary: Binary, parts: Parts) -> None:
    """Calls of a function that is only a thunk go past it, so count them wherever they arrive."""
    own = set(map(binary.source_name, parts.symbols))
    symbols = binary.work.each(f"Looking for folded functions in {binary.name}", parts.symbols)
    for survivor in dict.fromkeys([s for symbol in symbols for s in survivors_behind(binary, symbol)]):
        name = binary.source_name(survivor)
        if name in own:
            continue
        parts.survivors.append(name)
        relatives = binary.functions_with_stem(survivor.name)
        parts.symbols += [s for s in relatives if binary.source_name(s) == name and binary.kind(s) != "piece"]
        entry = binary.debug_info and functions.function_starting_at(binary.debug_info, survivor.address)
        # A function with inlined copies of its own was inlined before it was folded.
        if entry and not parts.copies:
            instances = instances_of(functions.abstract_origin(entry))
            parts.copies += copies_with_code(copy for copy in instances if copy.tag == Tag.INLINED)


def _leave_out_creation(binary: Binary, parts: Parts) -> None:
    """Count only the polls of an `async fn`. What creates its future is often merged with another's."""
    inlined_bodies = list(filter(functions.is_async_body, parts.copies))
    if is_async_fn(binary, parts.async_bodies, inlined_bodies):
        bodies = [*map(binary.source_name, parts.async_bodies), *map(functions.name_of, inlined_bodies)]
        owners = {body.scopes[:-1] for body in bodies}
        parts.symbols = [s for s in parts.symbols if binary.source_name(s).scopes not in owners]
        parts.copies = [copy for copy in parts.copies if functions.name_of(copy).scopes not in owners]
    elif parts.async_bodies:
        parts.symbols = [symbol for symbol in parts.symbols if not only_stores(binary, symbol)]


def gather(finding: FoundCode, parts: Parts, versions: Versions) -> FoundCode:
    binary = finding.binary
    _leave_out_creation(binary, parts)
    _add_survivors(binary, parts)
    symbols, copies = parts.symbols, parts.copies
    # With target_clones the clones are the function, and callers may bypass the resolver.
    if any(binary.origin(symbol).kind == "clone" for symbol in symbols):
        symbols = [symbol for symbol in symbols if symbol.type != STT_GNU_IFUNC]
    for symbol in symbols:
        finding.add(symbol.address, symbol.name, binary.kind(symbol))
    for body in parts.async_bodies:
        finding.add(body.address, body.name, "coroutine")
    symbols = symbols + parts.async_bodies
    names = [*map(binary.source_name, symbols), *map(functions.name_of, copies), *parts.declared_names]
    finding.labels = [_label(binary, symbol) for symbol in symbols] + [
        functions.name_of(copy).full for copy in copies
    ]
    add_bodies(finding, names, filter(None, (host_of(binary, copy) for copy in copies)))
    note_unread_debug_info(finding)
    if not binary.is_go and finding.status is not Status.PARTIAL:
        check_for_hidden_copies(finding)
        check_for_hidden_body(finding, symbols)
    add_copies(finding, copies)
    if parts.survivors:
        note_folded(finding, parts.survivors)
    else:
        note_shared_code(finding, symbols, copies, set(names))
    note_other_versions(finding, symbols, versions)
    note_go(finding)
    return finding


def _label(binary: Binary, symbol: Symbol) -> str:
    """A symbol as the user can read it: demangled, with any clone's suffix after it."""
    name = binary.source_name(symbol)
    if name.language not in ("c++", "rust"):
        return symbol.name
    is_part = binary.kind(symbol) in ("clone", "openmp", "coroutine")
    suffix = re.search(r"(\.\w+)+$", symbol.name) if is_part else None
    return f"{name.full} [{suffix[0]}]" if suffix else name.full
