"""Finding a function's inlined copies without decoding the entries around them.

A name has an offset in .debug_str, an entry with that name holds the offset, and a copy holds the
offset of that entry. Each step is a search for bytes. It may also find chance matches, so what
comes out is checked against the tree, which is then read only in the units that have a copy.
"""

import re
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator
from functools import lru_cache

from hwmon.symbols.dwarf import encoding
from hwmon.symbols.dwarf.encoding import At, Form, Tag
from hwmon.symbols.dwarf.entries import DebugInfo, Entry, Unit
from hwmon.symbols.elf.reader import find_all

# With more byte strings than this, one pass of a regular expression is quicker than a search for each.
_FEW = 6
# A declaration, its abstract definition, a clone of that, and a copy.
_MAX_STEPS = 4
_ORIGINS = (At.ABSTRACT_ORIGIN, At.SPECIFICATION)
_CROSS_UNIT_ORIGIN = re.compile(b"[%c%c]%c" % (*_ORIGINS, Form.REF_ADDR))

Needles = Callable[[int], Collection[bytes]]
"""The ways in which a wanted value begins, when it is written in a given form."""


FindNames = Callable[[bytes], Collection[int]]
"""Where a table of strings has the wanted names."""


def all_copies(info: DebugInfo) -> Iterator[Entry]:
    for unit in info.with_progress(info.units):
        yield from unit.entries({Tag.INLINED})


def copies_named(
    info: DebugInfo, find_names: FindNames, prefixes: Collection[bytes], attribute: int = At.NAME
) -> Iterator[Entry]:
    """At least the copies whose name is where `find_names` finds it in .debug_str, or has a prefix."""
    names = {Form.STRP: find_names(info.section("str"))}
    shared: set[int] = set()
    if info.supplement:
        names[Form.STRP_ALT] = find_names(info.supplement.section("str"))
        shared = _shared_functions(info.supplement, names[Form.STRP_ALT], prefixes)
    if not prefixes and not any(names.values()):
        return
    slots = _string_slots(info, names[Form.STRP])
    crossing = _crossing_units(info)
    named: list[int] = []
    for unit in info.with_progress(info.units):
        functions = _functions_named(unit, names, slots, prefixes, attribute)
        if shared:
            for position, tag in _holders(unit, _ORIGINS, _references(unit, (), shared)):
                if tag == Tag.SUBPROGRAM:
                    functions.append(unit.offset + position)
                else:
                    yield from _copy_at(unit, position)
        if crossing:
            named += functions
        elif functions:
            yield from _copies_of(info, functions, set())
    yield from _copies_of(info, named, crossing)


def definitions_named(info: DebugInfo, find_names: FindNames, prefixes: Collection[bytes]) -> Iterator[Entry]:
    """As `copies_named`, for functions that stand by themselves: with code, or left without any."""
    names = {Form.STRP: find_names(info.section("str"))}
    if not prefixes and not names[Form.STRP]:
        return
    slots = _string_slots(info, names[Form.STRP])
    named = [
        offset
        for unit in info.with_progress(info.units)
        for offset in _functions_named(unit, names, slots, prefixes, At.NAME, origins_only=False)
    ]
    derived = _derived(info, named, _crossing_units(info))
    for offset in [*named, *(unit.offset + position for unit, position, _ in derived)]:
        unit = info.unit_holding(offset)
        layout = unit.layout_at(offset - unit.offset)
        is_definition = layout.tag == Tag.SUBPROGRAM and At.DECLARATION not in layout.places
        if is_definition and (entry := info.entry_at(offset)):
            yield entry


def instances_of(function: Entry) -> Iterator[Entry]:
    """The clones, inlined copies and other entries that have this one as their origin."""
    info = function.unit.info
    for unit, position, _ in _derived(
        info, [function.unit.offset + function.position], _crossing_units(info)
    ):
        if (entry := unit.entry_at(position)) and function in entry.lineage:
            yield entry


def _shared_functions(
    supplement: DebugInfo, offsets: Collection[int], prefixes: Collection[bytes]
) -> set[int]:
    """A supplement has no code, only declarations and abstract definitions."""
    names = {Form.STRP: offsets}
    named = [at for unit in supplement.units for at in _functions_named(unit, names, [], prefixes)]
    derived = _derived(supplement, named, _crossing_units(supplement))
    return {*named, *(unit.offset + position for unit, position, _ in derived)}


def _string_slots(info: DebugInfo, offsets: Collection[int]) -> list[int]:
    """Where .debug_str_offsets holds one of the offsets."""
    return sorted(
        _find_any(info.section("str_offsets"), [encoding.encode_number(offset, 4) for offset in offsets])
    )


@lru_cache(maxsize=16)
def _crossing_units(info: DebugInfo) -> set[Unit]:
    """The units whose copies may have their origin in another, as after link-time optimisation."""
    starts = sorted({0, *(unit.abbreviations_at for unit in info.units)})
    hits = (hit.start() for hit in _CROSS_UNIT_ORIGIN.finditer(info.section("abbrev")))
    tables = {starts[bisect_left(starts, hit) - 1] for hit in hits}
    return {unit for unit in info.units if unit.abbreviations_at in tables}


def _functions_named(
    unit: Unit,
    names: dict[int, Collection[int]],
    slots: list[int],
    prefixes: Collection[bytes],
    attribute: int = At.NAME,
    *,
    origins_only: bool = True,
) -> list[int]:
    """`names` are offsets in string tables, by the form that refers to each table."""
    base = unit.root.number(At.STR_OFFSETS_BASE) if slots else None
    indexes: list[int] = []
    if base is not None:
        table, width = unit.info.section("str_offsets"), unit.offset_size
        end = base - 4 + encoding.read_uint(table, base - 4 - width, width)
        indexes = [
            (slot - base) // width for slot in slots[bisect_left(slots, base) : bisect_left(slots, end)]
        ]

    def needles(form: int) -> Collection[bytes]:
        if form == Form.STRING:
            return prefixes
        numbers = indexes if form in encoding.STRING_INDEX_FORMS else names.get(form, ())
        return [encoding.encode_number(number, unit.sizes.get(form)) for number in numbers]

    # A one-letter name is everywhere, but a longer one rules most units out before anything is decoded.
    hits = (next(_find_any(unit.data, needles(form)), None) for form in (*names, Form.STRING))
    if not indexes and not any(hits):
        return []
    holders = _holders(unit, (attribute,), needles, origins_only=origins_only)
    return [unit.offset + position for position, _ in holders]


def _copies_of(info: DebugInfo, functions: list[int], crossing: set[Unit]) -> Iterator[Entry]:
    for unit, position, tag in _derived(info, functions, crossing):
        if tag == Tag.INLINED:
            yield from _copy_at(unit, position)


def _copy_at(unit: Unit, position: int) -> Iterator[Entry]:
    if (copy := unit.entry_at(position)) and copy.tag == Tag.INLINED:
        yield copy


def _derived(info: DebugInfo, functions: list[int], crossing: set[Unit]) -> Iterator[tuple[Unit, int, int]]:
    """The unit, position and tag of what seems to have one of the functions as its origin, at any remove."""
    seen = set(functions)
    for _ in range(_MAX_STEPS):
        origins, functions = functions, []
        units = {*map(info.unit_holding, origins), *crossing} if origins else set()
        for unit in info.with_progress(sorted(units, key=lambda unit: unit.offset)):
            for position, tag in _holders(unit, _ORIGINS, _references(unit, origins)):
                if unit.offset + position in seen:
                    continue
                seen.add(unit.offset + position)
                if tag == Tag.SUBPROGRAM:
                    functions.append(unit.offset + position)
                yield unit, position, tag


def _references(unit: Unit, targets: Collection[int], shared: Collection[int] = ()) -> Needles:
    local = [target - unit.offset for target in targets if 0 <= target - unit.offset < unit.size]
    distant = {Form.REF_ADDR: targets, Form.REF_ALT: shared}

    def needles(form: int) -> Collection[bytes]:
        numbers = local if form in encoding.LOCAL_REFERENCE_FORMS else distant.get(form, ())
        return [encoding.encode_number(number, unit.sizes.get(form)) for number in numbers]

    return needles


def _holders(
    unit: Unit, attributes: Collection[int], needles: Needles, *, origins_only: bool = True
) -> Iterator[tuple[int, int]]:
    """The position and tag of each function or copy that seems to hold a wanted value."""
    layouts: dict[int, dict[int | None, dict[bytes, int]]] = {}
    for code, abbreviation in unit.abbreviations.complete().items():
        if abbreviation.tag not in (Tag.SUBPROGRAM, Tag.INLINED):
            continue
        for attribute in abbreviation.places.keys() & attributes:
            form, distance = abbreviation.places[attribute]
            # clang puts a function's code before its name. Such an entry is never the origin of a copy.
            has_code = abbreviation.tag == Tag.SUBPROGRAM and At.LOW_PC in abbreviation.places
            if origins_only and has_code and distance is None:
                continue
            start = encoding.encode_number(code, None)
            distance = None if distance is None else distance + len(start)
            layouts.setdefault(form, {}).setdefault(distance, {})[start] = abbreviation.tag
    data = unit.data
    for form, by_distance in layouts.items():
        wanted = tuple(filter(None, needles(form)))
        if wanted and None in by_distance:
            yield from _decode_holders(unit, attributes, form, wanted)
            continue
        for hit in _find_any(data, wanted):
            for distance, tags in by_distance.items():
                position = hit - (distance or 0)
                if position < 0:
                    continue
                for length in (1, 2):
                    if tag := tags.get(data[position : position + length]):
                        yield position, tag


def _find_any(data: bytes, needles: Collection[bytes]) -> Iterator[int]:
    if len(needles) <= _FEW:
        return (hit for needle in needles for hit in find_all(data, needle))
    wanted, lengths = set(needles), set(map(len, needles))
    # One pass for places whose every byte is that of some needle, and then a look at each.
    first, *rest = (b"[%s]" % re.escape(bytes(sorted(set(column)))) for column in zip(*needles, strict=False))
    hits = (hit.start() for hit in re.finditer(b"%s(?=%s)" % (first, b"".join(rest)), data))
    return (hit for hit in hits if any(data[hit : hit + length] in wanted for length in lengths))


def _decode_holders(
    unit: Unit, attributes: Collection[int], form: int, wanted: tuple[bytes, ...]
) -> Iterator[tuple[int, int]]:
    for entry in unit.entries({Tag.SUBPROGRAM, Tag.INLINED}):
        for actual_form, value in map(entry.encoded, filter(entry.has, attributes)):
            if actual_form == form and value.startswith(wanted):
                yield entry.position, entry.tag
