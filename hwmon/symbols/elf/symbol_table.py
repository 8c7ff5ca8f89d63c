"""Symbol tables, searched in bulk: a name is found in the string table first, as bytes."""

import struct
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from hwmon.symbols import scanner
from hwmon.symbols.elf.reader import CorruptError, ElfFile, find_all, record_at, string_at

STT_OBJECT, STT_FUNC, STT_TLS, STT_GNU_IFUNC = 1, 2, 6, 10
_CODE_TYPES = (STT_FUNC, STT_GNU_IFUNC)
_SYMBOL = struct.Struct("<IBxHQQ")
_VERSION = struct.Struct("<H")
_VERSION_DEFINITION = struct.Struct("<4xH6xII")
_VERSION_NAME = struct.Struct("<I")
_ADDRESS_FIELD = 8
_VERSION_HIDDEN = 0x8000
# Indexing a table costs about as much as searching it this many times.
_SEARCHES_PER_SORT = 8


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
        self._searches_left = _SEARCHES_PER_SORT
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
            self._by_word[word] = list(self._symbols(sorted(self._indexes_containing(word.encode()))))
        return self._by_word[word]

    def _indexes_containing(self, word: bytes) -> Iterator[int]:
        strings, end = self.strings, 0
        while (hit := strings.find(word, end)) >= 0:
            start, end = strings.rfind(0, 0, hit) + 1, strings.find(0, hit) + 1 or len(strings)
            # Linkers store a name as the tail of a longer one, so it may start anywhere before the word.
            yield from self._by_name_start.places(start, strings.rfind(word, hit, end) + 1)

    @property
    def _name_starts(self) -> memoryview:
        return memoryview(self._entries).cast("I")[:: _SYMBOL.size // 4]

    @cached_property
    def _by_name_start(self) -> scanner.PairIndex:
        return scanner.PairIndex(scanner.numbered(self._name_starts))

    @cached_property
    def _by_stem(self) -> scanner.PairIndex:
        return scanner.PairIndex(scanner.hash_stems(scanner.numbered(self._name_starts), self.strings))

    def with_stem(self, name: str) -> list[Symbol]:
        """Those that have the same name up to any dot, as a function's clones and parts do."""
        key = scanner.stem_hash(name.encode())
        stem = name.partition(".")[0]
        found = self._symbols(self._by_stem.places(key, key + 1))
        return [symbol for symbol in found if symbol.name.partition(".")[0] == stem]

    def named(self, name: str) -> list[Symbol]:
        return [symbol for symbol in self.with_stem(name) if symbol.name == name]

    def _starting_at(self, address: int) -> Iterator[Symbol]:
        hits = find_all(self._entries, address.to_bytes(8, "little"))
        return self._symbols(hit // _SYMBOL.size for hit in hits if hit % _SYMBOL.size == _ADDRESS_FIELD)

    def functions_before(self, address: int) -> list[Symbol]:
        """The functions that start closest before `address`, or at it."""
        if self._searches_left and 0 <= address < 1 << 64:
            self._searches_left -= 1
            if functions := [symbol for symbol in self._starting_at(address) if symbol.is_code]:
                return functions
        starts, indexes = self._by_address
        end = bisect_right(starts, address)
        return list(self._symbols(indexes[bisect_left(starts, starts[end - 1]) : end])) if end else []

    def functions_between(self, low: int, high: int) -> Iterator[Symbol]:
        starts, indexes = self._by_address
        return self._symbols(indexes[bisect_left(starts, low) : bisect_right(starts, high)])

    def variables_at(self, address: int) -> Iterator[Symbol]:
        """Those that hold the address."""
        holders = (index for start, size, index in self._variables if 0 <= address - start < size)
        return self._symbols(holders)

    @cached_property
    def _variables(self) -> list[tuple[int, int, int]]:
        entries = enumerate(_SYMBOL.iter_unpack(self._entries))
        return [
            (start, size, index) for index, (_, kind, _, start, size) in entries if kind & 15 == STT_OBJECT
        ]

    def extents(self) -> list[tuple[int, int, bool]]:
        """The address and size of every symbol that has an address, and whether it is a function."""
        return [
            (address, size, kind & 15 in _CODE_TYPES)
            for _, kind, section, address, size in _SYMBOL.iter_unpack(self._entries)
            if section and kind & 15 != STT_TLS
        ]

    def address_of(self, index: int) -> int:
        """As `entry`, without the work on its name."""
        _, _, section, address, _ = record_at(_SYMBOL, self._entries, index * _SYMBOL.size)
        return int(address) if section else 0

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
