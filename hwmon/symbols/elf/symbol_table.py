"""Symbol tables, searched in bulk: a name is found in the string table first, as bytes."""

import struct
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import compress, count
from typing import NamedTuple

from hwmon.symbols.elf.reader import CorruptError, ElfFile, find_all, record_at, string_at

STT_OBJECT, STT_FUNC, STT_TLS, STT_GNU_IFUNC = 1, 2, 6, 10
_CODE_TYPES = (STT_FUNC, STT_GNU_IFUNC)
_SYMBOL = struct.Struct("<IBxHQQ")
_VERSION = struct.Struct("<H")
_VERSION_DEFINITION = struct.Struct("<4xH6xII")
_VERSION_NAME = struct.Struct("<I")
_ADDRESS_FIELD, _SIZE_FIELD = 8, 16
_VERSION_HIDDEN = 0x8000
# Indexing a table costs about as much as searching it this many times.
_SEARCHES_PER_SORT = 32


class Symbol(NamedTuple):
    """`is_default` is false for NAME@VERSION, which only programs linked long ago call."""

    name: str
    address: int
    size: int
    type: int = STT_FUNC
    is_global: bool = False
    version: str = ""
    is_default: bool = True

    @property
    def is_code(self) -> bool:
        return self.type in _CODE_TYPES

    @property
    def is_data(self) -> bool:
        return self.type in (STT_OBJECT, STT_TLS)

    @property
    def versioned_name(self) -> str:
        return f"{self.name}{'@@' if self.is_default else '@'}{self.version}" if self.version else self.name


class SymbolTable:
    """The symbols that one .symtab or .dynsym defines."""

    def __init__(self, elf: ElfFile, section_name: str) -> None:
        section = elf.sections[section_name]
        self._elf = elf
        self._entries = elf.stored(section)
        self.strings = elf.stored(elf.section_at(section.link))
        self._versions = elf.stored(elf.sections.get(".gnu.version")) if section_name == ".dynsym" else b""
        self._by_word: dict[str, list[Symbol]] = {}
        self._by_name: dict[str, list[Symbol]] = {}
        self._by_size: dict[int, list[Symbol]] = {}
        self._searches_left = self._name_searches_left = _SEARCHES_PER_SORT
        if len(self._entries) % _SYMBOL.size:
            raise CorruptError("a symbol table ends in the middle of an entry")

    def __len__(self) -> int:
        return len(self._entries) // _SYMBOL.size

    @property
    def has_functions(self) -> bool:
        return any(symbol.is_code and symbol.name for symbol in self._symbols(range(len(self))))

    def containing(self, word: str) -> list[Symbol]:
        """The symbols with `word` in their name."""
        if not word:
            return list(self._symbols(range(len(self))))
        if word not in self._by_word:
            # Linkers store a name as the tail of a longer one, so it may start anywhere before the word.
            starts: set[int] = set()
            for hit in find_all(self.strings, word.encode()):
                starts.update(range(self.strings.rfind(0, 0, hit) + 1, hit + 1))
            self._by_word[word] = list(self._symbols(self._named_from(starts))) if starts else []
        return self._by_word[word]

    def _named_from(self, starts: set[int]) -> Iterable[int]:
        """The indexes of the symbols whose names start at these places of the string table."""
        if self._name_searches_left:
            self._name_searches_left -= 1
            return compress(count(), map(starts.__contains__, self._name_starts))
        return sorted(index for start in starts for index in self._by_name_start.get(start, ()))

    @property
    def _name_starts(self) -> memoryview:
        return memoryview(self._entries).cast("I")[:: _SYMBOL.size // 4]

    @cached_property
    def _by_name_start(self) -> dict[int, list[int]]:
        indexes: dict[int, list[int]] = {}
        for index, start in enumerate(self._name_starts):
            indexes.setdefault(start, []).append(index)
        return indexes

    def named(self, name: str) -> list[Symbol]:
        if name not in self._by_name:
            offsets = find_all(self.strings, name.encode() + b"\0")
            self._by_name[name] = [s for at in offsets for s in self._with_field(0, at.to_bytes(4, "little"))]
        return self._by_name[name]

    def functions_of_size(self, size: int) -> list[Symbol]:
        if size not in self._by_size:
            sized = self._with_field(_SIZE_FIELD, size.to_bytes(8, "little"))
            self._by_size[size] = [symbol for symbol in sized if symbol.is_code]
        return self._by_size[size]

    def _with_field(self, position: int, value: bytes) -> Iterator[Symbol]:
        hits = find_all(self._entries, value)
        return self._symbols(hit // _SYMBOL.size for hit in hits if hit % _SYMBOL.size == position)

    def functions_before(self, address: int) -> list[Symbol]:
        """The functions that start closest before `address`, or at it."""
        if self._searches_left and 0 <= address < 1 << 64:
            self._searches_left -= 1
            there = self._with_field(_ADDRESS_FIELD, address.to_bytes(8, "little"))
            if functions := [symbol for symbol in there if symbol.is_code]:
                return functions
        starts, indexes = self._by_address
        end = bisect_right(starts, address)
        return list(self._symbols(indexes[bisect_left(starts, starts[end - 1]) : end])) if end else []

    def functions_between(self, low: int, high: int) -> Iterator[Symbol]:
        starts, indexes = self._by_address
        return self._symbols(indexes[bisect_left(starts, low) : bisect_right(starts, high)])

    def extents(self) -> list[tuple[int, int, bool]]:
        """The address and size of every symbol that has an address, and whether it is a function."""
        return [
            (address, size, kind & 15 in _CODE_TYPES)
            for _, kind, section, address, size in _SYMBOL.iter_unpack(self._entries)
            if section and kind & 15 != STT_TLS
        ]

    def entry(self, index: int) -> Symbol:
        """What a relocation refers to. The address is 0 if another file defines it."""
        name_offset, kind, section, address, size = record_at(_SYMBOL, self._entries, index * _SYMBOL.size)
        return Symbol(string_at(self.strings, name_offset), address if section else 0, size, kind & 15)

    @cached_property
    def _by_address(self) -> tuple[list[int], list[int]]:
        addresses = memoryview(self._entries).cast("Q")[1::3].tolist()
        kinds = self._entries[4 :: _SYMBOL.size]
        indexes = [index for index, kind in enumerate(kinds) if kind & 15 in _CODE_TYPES and addresses[index]]
        indexes.sort(key=addresses.__getitem__)
        return [addresses[index] for index in indexes], indexes

    def _symbols(self, indexes: Iterable[int]) -> Iterator[Symbol]:
        for index in indexes:
            name_offset, kind, section, address, size = _SYMBOL.unpack_from(
                self._entries, index * _SYMBOL.size
            )
            if not section:
                continue
            name, at, version = string_at(self.strings, name_offset).partition("@")
            is_default = not at or version.startswith("@")
            if self._versions:
                (number,) = record_at(_VERSION, self._versions, 2 * index)
                version = self._version_names.get(number & ~_VERSION_HIDDEN, "")
                is_default = not number & _VERSION_HIDDEN
            yield Symbol(name, address, size, kind & 15, kind >> 4 != 0, version.lstrip("@"), is_default)

    @cached_property
    def _version_names(self) -> dict[int, str]:
        definitions = self._elf.stored(self._elf.sections.get(".gnu.version_d"))
        names, position = {}, 0
        while position < len(definitions):
            number, name_at, step = record_at(_VERSION_DEFINITION, definitions, position)
            if number > 1:  # 1 is the file's own name
                (name_offset,) = record_at(_VERSION_NAME, definitions, position + name_at)
                names[number] = string_at(self.strings, name_offset)
            position += step or len(definitions)
        return names
