"""The symbols and debug entries that may have a name.

A search of a file's bytes for one name is several hundred times quicker than reading every name in it. So
the first names are searched for, and any more are looked up in an index of all.
"""

from collections.abc import Callable, Iterable
from typing import TypeVar

from hwmon.symbols.binary import Binary, per_binary
from hwmon.symbols.dwarf.entries import DebugInfo, Entry
from hwmon.symbols.dwarf.functions import definitions, name_of
from hwmon.symbols.dwarf.search import all_copies
from hwmon.symbols.elf.symbol_table import Symbol
from hwmon.symbols.inlining.copies import find_copies, find_definitions, matching_copies
from hwmon.symbols.names.pattern import NamePattern
from hwmon.symbols.names.source_names import SourceName, split_go_name, without_arguments

MOST_SEARCHES = 200

T = TypeVar("T")


def functions_for(binary: Binary, pattern: NamePattern, *, own_only: bool = False) -> list[Symbol]:
    """At least those that match, and the bodies of those."""
    if _is_searched_for(binary, pattern):
        symbols = binary.symbols(pattern.words(binary.is_go), own_only=own_only)
        return [symbol for symbol in symbols if symbol.is_code]
    return _look_up(
        _functions_by_name(binary, own_only and len(binary.tables) > len(binary.own_tables)), pattern
    )


def copies_of(binary: Binary, info: DebugInfo, pattern: NamePattern) -> list[Entry]:
    if _is_searched_for(binary, pattern):
        return find_copies(info, pattern)
    return matching_copies(_look_up(_copies_by_name(binary, info), pattern), pattern)


def definitions_of(binary: Binary, info: DebugInfo, pattern: NamePattern) -> list[Entry]:
    if _is_searched_for(binary, pattern):
        return find_definitions(info, pattern)
    found = _look_up(_definitions_by_name(binary, info), pattern)
    return [entry for entry in found if pattern.matches(name_of(entry))]


def _is_searched_for(binary: Binary, pattern: NamePattern) -> bool:
    searched = _searched(binary)
    if len(searched) < MOST_SEARCHES:
        searched.add(pattern.text)
    return pattern.is_glob or pattern.text in searched


@per_binary
def _searched(binary: Binary) -> set[str]:
    return set()


def _key(own_name: str) -> str:
    return without_arguments(own_name).replace(" ", "").lower()


def _look_up(index: dict[str, list[T]], pattern: NamePattern) -> list[T]:
    keys = dict.fromkeys(
        map(_key, (*pattern.own_names, split_go_name(pattern.text).scopes[-1], pattern.text))
    )
    return list(dict.fromkeys(found for key in keys for found in index.get(key, ())))


def _index(things: Iterable[T], names_of: Callable[[T], Iterable[str]]) -> dict[str, list[T]]:
    index: dict[str, list[T]] = {}
    for thing in things:
        for key in set(map(_key, names_of(thing))):
            index.setdefault(key, []).append(thing)
    return index


def _own_names(name: SourceName) -> tuple[str, ...]:
    """In Rust, the body of an async fn is named like a closure inside it."""
    return name.scopes[-2:] if name.scopes and name.scopes[-1].startswith("{") else name.scopes[-1:]


@per_binary
def _functions_by_name(binary: Binary, own_only: bool) -> dict[str, list[Symbol]]:
    functions = [symbol for symbol in binary.symbols([""], own_only=own_only) if symbol.is_code]
    return _index(
        binary.work.each(f"Reading the names in {binary.name}", functions),
        lambda symbol: (symbol.name, *_own_names(binary.source_name(symbol))),
    )


@per_binary
def _copies_by_name(binary: Binary, info: DebugInfo) -> dict[str, list[Entry]]:
    return _index(all_copies(info), lambda copy: name_of(copy).scopes[-1:])


@per_binary
def _definitions_by_name(binary: Binary, info: DebugInfo) -> dict[str, list[Entry]]:
    entries = (entry for unit in info.with_progress(info.units) for entry in definitions(unit))
    return _index(entries, lambda entry: name_of(entry).scopes[-1:])
