"""Folded functions that have lost their symbol, and are left only in the debug information.

gold drops the symbol of a static function, and points its entry at the survivor's code. gcc drops it
when it goes on to clone or inline the survivor. It keeps an entry without code, which does not say
what it was folded into: that is taken to be a function of the same file with the same types.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

from hwmon.symbols.binary import Binary, per_binary
from hwmon.symbols.dwarf import functions
from hwmon.symbols.dwarf.encoding import Abbreviation, At, Tag
from hwmon.symbols.dwarf.entries import Entry, Unit, per_unit
from hwmon.symbols.dwarf.functions import gcc_may_have_folded
from hwmon.symbols.dwarf.search import instances_of
from hwmon.symbols.elf.symbol_table import Symbol
from hwmon.symbols.names.source_names import SourceName, without_arguments

_SIGNS_OF_LIFE = (At.DECLARATION, At.LOW_PC, At.RANGES, At.INLINE, At.ABSTRACT_ORIGIN, At.ARTIFICIAL)
_CLONE_SUFFIX = re.compile(r"\.(isra|constprop|part)\.")


def names_folded_into(binary: Binary, symbol: Symbol) -> Iterator[SourceName]:
    if binary.debug_info is None:
        return
    if binary.is_from_gold:
        entries = functions.functions_starting_at(binary.debug_info, symbol.address)
        names = {functions.name_of(entry) for entry in entries}
        # A template or an inline function has an entry in each unit that uses it.
        if len(names) > 1:
            yield from sorted(names)
    if _is_clone(symbol) and (entry := functions.function_starting_at(binary.debug_info, symbol.address)):
        yield from names_folded_by_gcc(binary, entry)


def names_folded_by_gcc(binary: Binary, instance: Entry) -> Iterator[SourceName]:
    """`instance` is a clone or an inlined copy of the survivor."""
    survivor = functions.abstract_origin(instance)
    bare = _bare_by_signature(survivor.unit)
    for other in bare.get(_signature(survivor), ()) if bare else ():
        if survivor in survivors_of(binary, other):
            yield functions.name_of(other)


@per_binary
def survivors_of(binary: Binary, function: Entry) -> list[Entry]:
    """What gcc may have folded the function into. Empty if it has code or a symbol after all."""
    unit = function.unit
    if function not in _without_code(unit) or _symbols_of(binary, function) or _has_instances(function):
        return []
    alike = {
        other: _symbols_of(binary, other)
        for other in functions.definitions(unit)
        if not other.has(At.ABSTRACT_ORIGIN)
        and functions.declared_at(other)[:2] == functions.declared_at(function)[:2]
        and _signature(other) == _signature(function)
    }
    cloned = [other for other, symbols in alike.items() if any(map(_is_clone, symbols))]
    # With link-time optimisation the unit has no code, and a function that was inlined to nothing looks
    # like one that was folded. So only the best likeness counts.
    if not unit.root.ranges():
        return [other for other in cloned if _variables(other) == _variables(function)]
    inlined = [other for other, symbols in alike.items() if not symbols and _has_instances(other)]
    # The optimiser sees through variables, so those of twins may differ.
    return [other for other in cloned + inlined if _variables(other) == _variables(function)] or cloned


def _is_clone(symbol: Symbol) -> bool:
    return _CLONE_SUFFIX.search(symbol.name) is not None


def _has_instances(function: Entry) -> bool:
    return any(instance.ranges() for instance in instances_of(function))


def _symbols_of(binary: Binary, function: Entry) -> list[Symbol]:
    """By its own name alone: debug information and symbols spell scopes and types differently."""
    name = without_arguments(functions.name_of(function).scopes[-1])
    linkage_name = function.holder_of(At.LINKAGE_NAME).string(At.LINKAGE_NAME)
    if linkage_name:
        return binary.functions_with_stem(linkage_name)
    if functions.name_of(function).language == "c" and (symbols := binary.functions_with_stem(name)):
        return symbols
    symbols = binary.functions([name if name.isidentifier() else "_Z"])
    return [s for s in symbols if without_arguments(binary.source_name(s).scopes[-1]) == name]


@per_unit
def _without_code(unit: Unit) -> list[Entry]:
    def is_bare(layout: Abbreviation) -> bool:
        return layout.tag == Tag.SUBPROGRAM and layout.places.keys().isdisjoint(_SIGNS_OF_LIFE)

    if not gcc_may_have_folded(unit) or not any(map(is_bare, unit.abbreviations.complete().values())):
        return []
    positions = (at for at in unit.scan(unit.root.end, {Tag.SUBPROGRAM}) if is_bare(unit.layout_at(at)))
    return list(filter(None, map(unit.entry_at, positions)))


@per_unit
def _bare_by_signature(unit: Unit) -> dict[tuple[str, ...], list[Entry]]:
    bare: dict[tuple[str, ...], list[Entry]] = {}
    for function in _without_code(unit):
        bare.setdefault(_signature(function), []).append(function)
    return bare


@lru_cache(maxsize=1 << 16)
def _signature(function: Entry) -> tuple[str, ...]:
    parameters = (child for child in function.children() if child.tag == Tag.PARAMETER)
    return tuple(functions.plain_type(entry.holder_of(At.TYPE)) for entry in (function, *parameters))


def _variables(function: Entry) -> list[str]:
    blocks, types = [function], []
    for block in blocks:
        blocks += [child for child in block.children() if child.tag == Tag.BLOCK]
        types += [functions.plain_type(child) for child in block.children() if child.tag == Tag.VARIABLE]
    return sorted(types)
