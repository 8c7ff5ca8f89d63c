"""A file's compilation units and their trees of debug entries, decoded only along the paths asked for."""

import struct
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Container, Iterator, Sequence
from functools import cached_property, lru_cache, wraps
from typing import Any, TypeVar

from hwmon.symbols.dwarf import encoding
from hwmon.symbols.dwarf.encoding import Abbreviation, Abbreviations, At, Form, read_ranges, read_rnglist
from hwmon.symbols.dwarf.sections import DebugSections
from hwmon.symbols.elf.reader import CorruptError, ElfFile, records, string_at
from hwmon.symbols.slow_work import SlowWork

_ADDRESS_AND_SIZE = struct.Struct("<QQ")
_TYPE_UNITS = (2, 6)
_SPLIT_UNITS = (4, 5)
_MAX_ORIGINS = 8
_MAX_PADDING = 8
# A pass over this much takes about 20 ms.
_MAX_CHECKED_SIZE = 128 << 10

T = TypeVar("T")


@lru_cache(maxsize=16)
def _unit_bytes(unit: "Unit") -> bytes:
    return unit.info.read("info", unit.offset, unit.size)


class Unit:
    """`offset` is its place in .debug_info. Positions inside it count from there."""

    def __init__(self, info: "DebugInfo", offset: int) -> None:
        self.info, self.offset = info, offset
        self._is_checked = False
        self.derived: dict[object, Any] = {}
        header = info.read("info", offset, 40)
        self.offset_size, start = (8, 12) if header.startswith(b"\xff" * 4) else (4, 4)
        self.size = start + encoding.read_uint(header, start - self.offset_size, self.offset_size)
        self.version = encoding.read_uint(header, start, 2)
        if not 2 <= self.version <= 5:
            raise CorruptError("a unit has an unknown DWARF version")
        self.abbreviations_at = encoding.read_uint(
            header, start + (4 if self.version == 5 else 2), self.offset_size
        )
        self._root_at = start + self.offset_size + (4 if self.version == 5 else 3)
        self._type = encoding.read_uint(header, start + 2, 1) if self.version == 5 else None
        if self._type in _TYPE_UNITS + _SPLIT_UNITS:
            self._root_at += 8 + (self.offset_size if self._type in _TYPE_UNITS else 0)

    @property
    def data(self) -> bytes:
        return _unit_bytes(self)

    @cached_property
    def sizes(self) -> dict[int, int]:
        return encoding.form_sizes(self.version, self.offset_size)

    @cached_property
    def abbreviations(self) -> Abbreviations:
        return Abbreviations(
            self.info.section("abbrev"), self.abbreviations_at, self.version, self.offset_size
        )

    @cached_property
    def root(self) -> "Entry":
        return Entry(self, self._root_at, None)

    @property
    def is_split(self) -> bool:
        """Its entries are in a .dwo file, which hwmon does not read."""
        if self.version == 5:
            return self._type in _SPLIT_UNITS
        return self.info.has_gnu_split_units and self.root.has(At.GNU_DWO_NAME)

    def check(self) -> None:
        """Raise on damage that a search for bytes would pass over. Of a large unit only the root is read."""
        if not self._is_checked:
            self._is_checked = True
            self.root.string(At.PRODUCER)
            if self.root.has_children and self.size <= _MAX_CHECKED_SIZE:
                self.scan(self.root.end, ())

    def layout_at(self, position: int) -> Abbreviation:
        """That of the entry which starts there, without the walk to it."""
        return self.abbreviations[encoding.read_uleb(self.data, position)[0]]

    def entry_at(self, position: int) -> "Entry | None":
        """The entry that starts exactly there, with its ancestors."""
        entry = self.root
        while entry.position < position:
            index = bisect_right(entry.child_positions, position) - 1
            if index < 0:
                return None
            entry = entry.child(entry.child_positions[index])
        return entry if entry.position == position else None

    def entries(self, tags: Container[int]) -> Iterator["Entry"]:
        """All entries with these tags, which takes a pass over the whole unit."""
        return (
            filter(None, map(self.entry_at, self.scan(self.root.end, tags)))
            if self.root.has_children
            else iter(())
        )

    def scan(self, position: int, tags: Container[int] | None = None) -> list[int]:
        """From a first child on: the positions of its siblings, or of all the unit's entries with `tags`."""
        data, abbreviations = self.data, self.abbreviations
        found, depth, size = [], 0, len(data)
        while depth >= 0 and position < size:
            start, code = position, data[position]
            position += 1
            if code == 0:
                depth -= 1
                continue
            if code >= 0x80:
                code, position = encoding.read_uleb(data, start)
            tag, has_children, _, steps, tail, ends_in_sibling, _ = abbreviations[code]
            if (depth == 0) if tags is None else (tag in tags):
                found.append(start)
            for fixed, form in steps:
                position = encoding.skip_variable(data, position + fixed, form)
            position += tail
            if ends_in_sibling and tags is None:
                position = max(position, int.from_bytes(data[position - 4 : position], "little"))
            else:
                depth += has_children
        if position > size:
            raise CorruptError("an entry runs past the end of its unit")
        if tags is not None and position < size - _MAX_PADDING:
            raise CorruptError("the entries of a unit end too soon")
        return found

    def indexed(self, section: str, base: int, index: int, size: int) -> int:
        """An item of one of the unit's DWARF 5 tables. `base` is the attribute that locates the table."""
        return encoding.read_uint(
            self.info.section(section), (self.root.number(base) or 0) + index * size, size
        )

    def address(self, index: int) -> int:
        return self.indexed("addr", At.ADDR_BASE, index, 8)


def per_unit(function: Callable[[Unit], T]) -> Callable[[Unit], T]:
    """Keep the result with the unit, so that a pass over it is made once however often it is needed."""

    @wraps(function)
    def cached(unit: Unit) -> Any:
        if function not in unit.derived:
            unit.derived[function] = function(unit)
        return unit.derived[function]

    return cached


class Entry:
    """A debugging information entry."""

    def __init__(self, unit: Unit, position: int, parent: "Entry | None") -> None:
        self.unit, self.position, self.parent = unit, position, parent
        self._children: dict[int, Entry] = {}
        self._values: dict[int, tuple[int, bytes]] = {}
        data = unit.data
        code, position = encoding.read_uleb(data, position)
        abbreviation = unit.abbreviations[code]
        self.tag, self.has_children = abbreviation.tag, abbreviation.has_children
        for attribute, form, constant in abbreviation.fields:
            size = unit.sizes.get(form)
            end = encoding.skip_variable(data, position, form) if size is None else position + size
            implied = 1 if form == Form.FLAG_PRESENT else constant
            self._values[attribute] = form, data[position:end] or implied.to_bytes(20, "little")
            position = end
        if position > len(data):
            raise CorruptError("an entry runs past the end of its unit")
        self.end = position

    @cached_property
    def child_positions(self) -> list[int]:
        return self.unit.scan(self.end) if self.has_children else []

    def child(self, position: int) -> "Entry":
        if position not in self._children:
            self._children[position] = Entry(self.unit, position, self)
        return self._children[position]

    def children(self) -> Iterator["Entry"]:
        return map(self.child, self.child_positions)

    def ancestors(self) -> Iterator["Entry"]:
        """Innermost first."""
        entry = self
        while entry.parent:
            entry = entry.parent
            yield entry

    def has(self, attribute: int) -> bool:
        return attribute in self._values

    def encoded(self, attribute: int) -> tuple[int, bytes]:
        """An attribute's form and bytes."""
        return self._values[attribute]

    def number(self, attribute: int) -> int | None:
        if attribute not in self._values:
            return None
        form, raw = self._values[attribute]
        return int.from_bytes(raw, "little") if form in self.unit.sizes else encoding.read_uleb(raw, 0)[0]

    def string(self, attribute: int) -> str:
        """Empty if it is missing."""
        form, raw = self._values.get(attribute, (0, b""))
        if form == Form.STRING:
            return string_at(raw, 0)
        offset = self.number(attribute) or 0
        if form == Form.STRP_ALT and (supplement := self.unit.info.supplement):
            return string_at(supplement.section("str"), offset)
        if form in encoding.STRING_INDEX_FORMS:
            offset = self.unit.indexed("str_offsets", At.STR_OFFSETS_BASE, offset, self.unit.offset_size)
        elif form not in (Form.STRP, Form.LINE_STRP):
            return ""
        return string_at(self.unit.info.section("line_str" if form == Form.LINE_STRP else "str"), offset)

    def reference(self, attribute: int) -> "Entry | None":
        if (offset := self.number(attribute)) is None:
            return None
        form = self._values[attribute][0]
        if form == Form.REF_ALT and (supplement := self.unit.info.supplement):
            return supplement.entry_at(offset)
        if form == Form.REF_ADDR:
            return self.unit.info.entry_at(offset)
        return self.unit.entry_at(offset) if form in encoding.LOCAL_REFERENCE_FORMS else None

    def address(self, attribute: int, base: int = 0) -> int | None:
        """An address, which a constant gives as a distance from `base`."""
        if (value := self.number(attribute)) is None:
            return None
        form = self._values[attribute][0]
        if form in encoding.ADDRESS_INDEX_FORMS:
            return self.unit.address(value)
        return value if form == Form.ADDR else base + value

    def ranges(self) -> list[range]:
        """The code that the entry covers. A linker moves code that it discards to address 0.

        A copy that was left without instructions has one empty range.
        """
        unit, offset = self.unit, self.number(At.RANGES)
        if offset is None:
            low = self.address(At.LOW_PC)
            return [range(low, self.address(At.HIGH_PC, low) or low)] if low else []
        base = unit.root.address(At.LOW_PC) or 0
        if unit.version < 5:
            spans = read_ranges(unit.info.section("ranges"), offset, base)
        else:
            if self._values[At.RANGES][0] == Form.RNGLISTX:
                offset = unit.indexed("rnglists", At.RNGLISTS_BASE, offset, unit.offset_size)
                offset += unit.root.number(At.RNGLISTS_BASE) or 0
            spans = read_rnglist(unit.info.section("rnglists"), offset, base, unit.address)
        return [span for span in spans if span.start and span]

    @cached_property
    def lineage(self) -> list["Entry"]:
        """This entry and those that it is an instance or a definition of, ending with the declaration."""
        chain = [self]
        while len(chain) < _MAX_ORIGINS and (
            origin := chain[-1].reference(At.ABSTRACT_ORIGIN) or chain[-1].reference(At.SPECIFICATION)
        ):
            chain.append(origin)
        return chain

    def holder_of(self, attribute: int) -> "Entry":
        """The first entry of the lineage that has the attribute, or else this one."""
        return next((entry for entry in self.lineage if entry.has(attribute)), self)


class DebugInfo(DebugSections):
    """`supplement` holds the names and entries that dwz moved into a file for a whole package."""

    def __init__(self, elf: ElfFile, name: str, work: SlowWork, supplement: ElfFile | None) -> None:
        self.supplement: DebugInfo | None = DebugInfo(supplement, name, work, None) if supplement else None
        super().__init__(elf)
        self._name = name
        self._work = work

    @cached_property
    def units(self) -> list[Unit]:
        units, offset, size = [], 0, self._window("info")[2]
        while offset < size:
            units.append(Unit(self, offset))
            offset += units[-1].size
        if offset > size:
            raise CorruptError("a unit runs past the end of .debug_info")
        return units

    def with_progress(self, units: Sequence[Unit]) -> Iterator[Unit]:
        return self._work.each(f"Reading the debug information of {self._name}", units)

    @cached_property
    def has_gnu_split_units(self) -> bool:
        """False rules split DWARF 4 out, without a look into each unit."""
        return encoding.encode_number(At.GNU_DWO_NAME, None) in self.section("abbrev")

    @cached_property
    def split_units(self) -> list[Unit]:
        return [unit for unit in self.units if unit.is_split]

    def unit_holding(self, offset: int) -> Unit:
        if offset >= self._window("info")[2]:
            raise CorruptError("it refers to an entry beyond the end of .debug_info")
        return self.units[bisect_right(self.units, offset, key=lambda unit: unit.offset) - 1]

    def entry_at(self, offset: int) -> Entry | None:
        unit = self.unit_holding(offset)
        return unit.entry_at(offset - unit.offset)

    def unit_of_code(self, address: int) -> Unit | None:
        """The unit that describes the code at `address`, unless that is left to another file."""
        spans = self._code_spans
        index = bisect_right(spans, address, key=lambda span: span[0]) - 1
        if index < 0 or address >= spans[index][1]:
            return None
        unit = self.unit_holding(spans[index][2])
        unit.check()
        return None if unit.is_split else unit

    def units_with_code_at(self, address: int) -> list[Unit]:
        """Where a linker has merged sections, a unit for each may begin a span at the same address."""
        spans = self._code_spans
        starting = spans[bisect_left(spans, (address,)) : bisect_left(spans, (address + 1,))]
        units = [self.unit_of_code(address), *(self.unit_holding(span[2]) for span in starting)]
        return list(dict.fromkeys(filter(None, units)))

    @cached_property
    def _code_spans(self) -> list[tuple[int, int, int]]:
        """(start, end, unit offset), from .debug_aranges, which clang does not write, or else the units."""
        table, position, spans = self.section("aranges"), 0, []
        while position < len(table) and (length := encoding.read_uint(table, position, 4)) != 0xFFFFFFFF:
            unit_offset, end = encoding.read_uint(table, position + 6, 4), position + 4 + length
            pairs = records(_ADDRESS_AND_SIZE, table[position + 16 : end])
            spans += [(start, start + size, unit_offset) for start, size in pairs if start and size]
            position = end
        indexed = {span[2] for span in spans}
        for unit in self.with_progress([unit for unit in self.units if unit.offset not in indexed]):
            spans += [(span.start, span.stop, unit.offset) for span in unit.root.ranges()]
        return sorted(spans)
