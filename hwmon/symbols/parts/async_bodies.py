"""The body of a Rust `async fn`, which the compiler moves into a future and names like a closure."""

import re
import struct
from collections.abc import Iterable, Iterator
from functools import lru_cache

from hwmon.kernel.moved import Effect
from hwmon.result import Status
from hwmon.symbols.binary import Binary
from hwmon.symbols.code.instructions import read_body
from hwmon.symbols.code.optimisation import is_optimised
from hwmon.symbols.code.references import addresses_used
from hwmon.symbols.dwarf.encoding import At
from hwmon.symbols.dwarf.entries import DebugInfo, Entry
from hwmon.symbols.dwarf.functions import function_starting_at, is_async_body, name_of, own_name
from hwmon.symbols.dwarf.search import copies_named
from hwmon.symbols.elf.reader import find_all, records, string_at
from hwmon.symbols.elf.symbol_table import Symbol
from hwmon.symbols.inlining.copies import copies_with_code
from hwmon.symbols.names.pattern import NamePattern
from hwmon.symbols.names.source_names import SourceName, origin_of
from hwmon.symbols.sites import FoundCode

# What a future does when it is polled after its end: it calls this, or before Rust 1.78 panics with that.
_PANIC, _PANIC_MESSAGE = "panic_const_async_fn_resumed", b"`async fn` resumed"
_RELOCATION = struct.Struct("<Q8xq")
_MOVE = re.compile(r"v?(mov|xor|zeroupper)\w*|lea|push|pop|(ld|st)u?[rp][bh]?")


def _owner(closure: SourceName | None) -> SourceName | None:
    """The function in which a closure, or a body that is named like one, was written."""
    if closure and closure.language == "rust" and closure.scopes[-1].startswith(("{{closure", "{closure")):
        return closure._replace(scopes=closure.scopes[:-1])
    return None


def async_function_of(binary: Binary, symbol: Symbol) -> SourceName | None:
    """None unless the symbol is the body of an `async fn` or of an `async` block."""
    owner = _owner(binary.origin(symbol).name)
    return owner if owner and _is_async(binary, symbol) else None


def _is_async(binary: Binary, closure: Symbol) -> bool:
    if binary.debug_info and (entry := function_starting_at(binary.debug_info, closure.address)):
        return is_async_body(entry)
    used = {address for _, address in addresses_used(binary, read_body(binary, closure))}
    return not used.isdisjoint(_ways_to_panic(binary)) or any(
        binary.elf.loaded(address, len(_PANIC_MESSAGE)) == _PANIC_MESSAGE for address in used
    )


@lru_cache(maxsize=16)
def _ways_to_panic(binary: Binary) -> set[int]:
    """The addresses of the function, and of the slots of the GOT through which it is called."""
    elf, panics = binary.elf, {symbol.address for symbol in binary.functions([_PANIC])}
    relocations = records(_RELOCATION, elf.stored(elf.sections.get(".rela.dyn")))
    slots = {slot for slot, target in relocations if target in panics}
    if got := elf.sections.get(".got"):
        for panic in panics:
            slots.update(got.address + at for at in find_all(elf.stored(got), panic.to_bytes(8, "little")))
    return panics | slots


def find_async_bodies(
    binary: Binary, pattern: NamePattern, candidates: Iterable[Symbol]
) -> Iterator[tuple[SourceName, Symbol]]:
    """The candidates that are bodies of a matching async fn, each after the name of that function."""
    for symbol in candidates:
        name, kind = binary.origin(symbol)
        owner = _owner(name)
        if owner and kind != "piece" and pattern.matches(owner) and _is_async(binary, symbol):
            yield owner, symbol


@lru_cache(maxsize=256)
def _has_async_bodies(info: DebugInfo) -> bool:
    return b"{async_" in info.section("str")


def find_async_copies(info: DebugInfo, pattern: NamePattern) -> Iterator[tuple[SourceName, Entry]]:
    """Inlined bodies. All have the same name, so they are found by their linkage names."""

    def is_wanted(name: SourceName | None) -> bool:
        owner = _owner(name)
        return owner is not None and pattern.matches(owner)

    def find_names(strings: bytes) -> set[int]:
        words = (word.encode() or b"_" for word in pattern.words(in_go=False))
        starts = {strings.rfind(0, 0, hit) + 1 for word in words for hit in find_all(strings, word)}
        mangled = (start for start in starts if strings.startswith((b"_ZN", b"_RNC"), start))
        return {start for start in mangled if is_wanted(origin_of(string_at(strings, start)).name)}

    if _has_async_bodies(info):
        for copy in copies_with_code(copies_named(info, find_names, (), At.LINKAGE_NAME)):
            owner = _owner(name_of(copy))
            if owner and is_async_body(copy) and pattern.matches(owner):
                yield owner, copy


def is_async_fn(binary: Binary, bodies: list[Symbol], inlined_bodies: list[Entry]) -> bool:
    """Whether debug information says that the bodies are those of an `async fn`, and not of blocks."""
    info = binary.debug_info
    entries = [function_starting_at(info, body.address) for body in bodies] if info else []
    return any(own_name(entry).startswith("{async_fn") for entry in filter(None, [*entries, *inlined_bodies]))


def check_for_hidden_body(finding: FoundCode, symbols: list[Symbol]) -> None:
    """Without debug information, a body that was inlined where it is awaited leaves no trace."""
    binary = finding.binary
    if any(
        binary.source_name(symbol).language == "rust"
        and not binary.has_debug_info(symbol.address)
        and only_stores(binary, symbol)
        and is_optimised(binary, symbol)
        for symbol in symbols
    ):
        finding.note(
            "inlined-not-covered",
            f"{finding.name} only stores its arguments. If it is async, its body was inlined where it is "
            "awaited, and is left out. Rebuild with -g.",
            Status.PARTIAL,
        )


def only_stores(binary: Binary, function: Symbol) -> bool:
    """That is all that an `async fn` does when it is called: it puts the arguments into the future."""
    steps = read_body(binary, function).instructions.values()
    return all(step.effect is Effect.RETURN or _MOVE.fullmatch(step.mnemonic) for step in steps)
