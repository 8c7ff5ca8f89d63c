"""The pointers in a file's data, as the loader will leave them."""

import struct
from functools import cached_property

from hwmon.symbols import scanner
from hwmon.symbols.binary import Binary, per_binary
from hwmon.symbols.elf.reader import PT_LOAD, records
from hwmon.symbols.elf.symbol_table import Symbol, SymbolTable

_RELOCATION = struct.Struct("<QIIq")
_SHT_RELA, _SHF_ALLOC, _SHF_CODE = 4, 2, 4
_DT_TEXTREL, _DT_FLAGS, _DF_TEXTREL = 22, 30, 4
_NO_POINTERS = (".dynstr", ".eh_frame", ".gnu.", ".hash", ".note", ".gcc_except_table")
# The program does not jump through these.
_FOR_THE_LOADER = (".rela", ".relr", ".dyn")


class Pointers:
    def __init__(self, binary: Binary) -> None:
        self._elf = elf = binary.elf
        loaded = [section for section in elf.sections.values() if section.flags & _SHF_ALLOC]
        self.code_spans = sorted((s.address, s.address + s.size) for s in loaded if s.flags & _SHF_CODE)
        self.code = range(self.code_spans[0][0], self.code_spans[-1][1]) if self.code_spans else range(0)
        self._binary = binary

    @property
    def _symbols(self) -> SymbolTable | None:
        return self._binary.own_tables[0] if ".dynsym" in self._elf.sections else None

    @cached_property
    def _relocations(self) -> dict[int, tuple[int, int]]:
        return {
            slot: (symbol, addend)
            for section in self._elf.sections.values()
            if section.flags & _SHF_ALLOC and section.type == _SHT_RELA
            for slot, _, symbol, addend in records(_RELOCATION, self._elf.stored(section))
        }

    @cached_property
    def _words(self) -> dict[str, scanner.PairIndex]:
        """For each section outside the code, its aligned words that seem to point into that."""
        words = {}
        for name, section in self._elf.sections.items():
            if section.flags & (_SHF_ALLOC | _SHF_CODE) == _SHF_ALLOC and not name.startswith(_NO_POINTERS):
                span = section.address + -section.address % 8, section.address + section.size
                found = scanner.scan(self._elf, "scan_words", [span], self.code, origin=section.address)
                words[name] = found[scanner.Kind.NUMBER_IN_CODE]
        return words

    def is_in_data(self, function: int) -> bool:
        """Whether a table of pointers, a relocation or the dynamic symbol table holds the address."""
        return any(words.has(function) for words in self._words.values())

    def is_code(self, address: int) -> bool:
        """By sections, since constants may share the code's segment."""
        return address in self.code and any(start <= address < end for start, end in self.code_spans)

    def is_constant(self, address: int) -> bool:
        return any(s.type == PT_LOAD and s.holds(address) and not s.is_writable for s in self._elf.segments)

    def symbol_at(self, slot: int) -> Symbol | None:
        """The symbol whose address the loader puts there."""
        index, _ = self._relocations.get(slot, (0, 0))
        return self._symbols.entry(index) if index and self._symbols else None

    @cached_property
    def to_code(self) -> dict[int, int]:
        """Each aligned word of data that seems to point into the code, by its address."""
        low, high = self.code.start, self.code.stop
        data = (words for name, words in self._words.items() if not name.startswith(_FOR_THE_LOADER))
        found = {slot: target for words in data for target, slot in words.between(low, high + 1)}
        used = {index for index, _ in self._relocations.values()}
        addresses = {index: self._symbols.address_of(index) for index in used} if self._symbols else {}
        for slot, (index, addend) in self._relocations.items():
            target = addend + addresses.get(index, 0)
            if low <= target <= high:
                found[slot] = target
            else:
                found.pop(slot, None)
        return found

    @cached_property
    def by_target(self) -> list[tuple[int, int]]:
        """`to_code`, as sorted pairs of the code's address and the word's."""
        return sorted((target, slot) for slot, target in self.to_code.items())

    @cached_property
    def in_code(self) -> list[int]:
        """Where the loader changes the code itself."""
        tags = self._elf.dynamic
        if _DT_TEXTREL not in tags and not tags.get(_DT_FLAGS, 0) & _DF_TEXTREL:
            return []
        return sorted(slot for slot in self._relocations if slot in self.code)


@per_binary
def pointers_of(binary: Binary) -> Pointers:
    return Pointers(binary)
