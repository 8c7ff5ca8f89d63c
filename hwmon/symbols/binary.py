"""One program or library, with the symbols and debug information that belong to it."""

import os
import struct
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property, wraps
from typing import Any, TypeVar, cast

from hwmon.symbols.cache.directory import CacheDirectory
from hwmon.symbols.cache.facts import Facts
from hwmon.symbols.dwarf.entries import DebugInfo
from hwmon.symbols.elf.compression import debug_section, unpack_xz
from hwmon.symbols.elf.debug_files import (
    DebugFile,
    DebugSearch,
    find_debug_file,
    find_supplement,
    supplement_id,
)
from hwmon.symbols.elf.debuginfod import Debuginfod
from hwmon.symbols.elf.reader import DAMAGE, PT_GNU_EH_FRAME, Contents, ElfFile, describe_damage, record_at
from hwmon.symbols.elf.symbol_table import STT_GNU_IFUNC, Symbol, SymbolTable
from hwmon.symbols.names.location import Location
from hwmon.symbols.names.source_names import Origin, SourceName, kind_of, origin_of
from hwmon.symbols.slow_work import SlowWork

_OPENMP_MARKS = ("._omp_", ".omp_", "__par_", ".DIR.OMP")
_FORTRAN_MARKS = (b"_gfortran_", b"_MOD_", b"MAIN__", b".f90\0", b".F90\0", b".f\0")
# Version 1, with a table of 32-bit offsets from the header: the only kind that linkers write.
_FRAME_INDEX_FORMAT = b"\x01\x1b\x03\x3b"
_FRAME_EXTENT = struct.Struct("<iI")
_MISSING = object()
_FROM_THE_DEBUG_FILE = ("debug_search", "debug_info", "tables", "has_cold_pieces", "openmp_bodies", "facts")
"""The cached properties that a download makes stale."""

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Binary:
    """Everything is read when first needed. Addresses are the file's own, as nm prints them."""

    def __init__(
        self,
        elf: ElfFile,
        path: str,
        root: str,
        symbol_files: Sequence[DebugFile],
        work: SlowWork,
        debuginfod: Debuginfod,
        cache: CacheDirectory | None,
    ) -> None:
        self.elf = elf
        self.path = path
        self.name = os.path.basename(path)
        self.work = work
        self._cache = cache
        self.damage = ""
        self.debug_damage = ""
        # The results of lookups, kept for every process that maps this file.
        self.findings: dict[Location, list[Any]] = {}
        self.own_names: dict[Location, set[SourceName]] = {}
        self.derived: dict[tuple[Any, ...], Any] = {}
        self._root = root
        self._symbol_files = symbol_files
        self._debuginfod = debuginfod
        self.why_not_fetched = ""

    def fetch_debug_file(self) -> None:
        """Download it if it is not on this machine. Nothing else does, since that may take long."""
        if not self.debug_search.found and self.elf.build_id:
            self.why_not_fetched = self._fetch(self.elf.build_id, self.name)
            if not self.why_not_fetched:
                for name in _FROM_THE_DEBUG_FILE:
                    vars(self).pop(name, None)
                self.derived.clear()
        if (found := self.debug_search.found) and (common := supplement_id(found.elf)):
            try:
                find_supplement(found, self._root)
            except DAMAGE:
                self._fetch(common, f"{self.name}'s package")

    def _fetch(self, build_id: str, name: str) -> str:
        with self.work.unwatched():  # A download shows its own progress.
            return self._debuginfod.fetch(build_id, name)

    @cached_property
    def facts(self) -> Facts | None:
        """What earlier runs have learnt. Asking for it reads the whole file once."""
        if not self._cache:
            return None
        self.work.doing(f"Reading {self.name}")
        files = [self.elf]
        with suppress(*DAMAGE, OSError):
            if found := self.debug_search.found:
                files += filter(None, (found.elf, find_supplement(found, self._root)))
            return Facts(self._cache, [file.contents for file in dict.fromkeys(files)])
        return None

    @property
    def facts_in_use(self) -> Facts | None:
        return vars(self).get("facts")

    @cached_property
    def debug_search(self) -> DebugSearch:
        if ".symtab" in self.elf.sections and debug_section(self.elf, "info"):
            return DebugSearch(DebugFile(self.path, self.elf))
        return find_debug_file(self.elf, self.path, self._root, self._symbol_files)

    @cached_property
    def debug_info(self) -> DebugInfo | None:
        """Go's is left alone: its figures are never exact, and its inlined copies are many."""
        found = self.debug_search.found
        if found is None:
            self.debug_damage = self.debug_search.damage
        if found is None or not debug_section(found.elf, "info") or self.is_go:
            return None
        try:
            return DebugInfo(found.elf, self.name, self.work, find_supplement(found, self._root))
        except DAMAGE as error:
            self.debug_damage = describe_damage(f"The debug information in {found.path}", error)
            return None

    def give_up_debug_info(self, error: Exception) -> bool:
        """Go on without it after an error. False if it was not in use, and so cannot be the cause."""
        found = self.debug_search.found
        if found is None or self.debug_info is None:
            return False
        self.debug_info = None
        self.debug_damage = describe_damage(f"The debug information in {found.path}", error)
        return True

    def record_damage(self, error: Exception) -> None:
        self.damage, self.debug_damage = describe_damage(self.path, error), ""

    def has_debug_info(self, address: int) -> bool:
        return self.debug_info is not None and self.debug_info.unit_of_code(address) is not None

    @property
    def how_to_see_inlining(self) -> str:
        if self.debug_info and self.debug_info.split_units:
            return "Rebuild with -g and without -gsplit-dwarf (in Rust, with -C split-debuginfo=off)."
        return "Rebuild with -g, which does not slow the program down, or mark the function noinline."

    @cached_property
    def own_tables(self) -> list[SymbolTable]:
        return [SymbolTable(self.elf, name) for name in (".dynsym", ".symtab") if name in self.elf.sections]

    @cached_property
    def tables(self) -> list[SymbolTable]:
        """The file's own tables and, if it is stripped, that of its debug file or MiniDebugInfo."""
        if ".symtab" in self.elf.sections:
            return self.own_tables
        if self.debug_search.found:
            other = self.debug_search.found.elf
        elif packed := self.elf.stored(self.elf.sections.get(".gnu_debugdata")):
            other = ElfFile(Contents(unpack_xz(packed)))
        else:
            return self.own_tables
        return self.own_tables + ([SymbolTable(other, ".symtab")] if ".symtab" in other.sections else [])

    @property
    def is_stripped(self) -> bool:
        return ".symtab" not in self.elf.sections and len(self.tables) == len(self.own_tables)

    @cached_property
    def has_cold_pieces(self) -> bool:
        return any(b".cold" in table.strings for table in self.tables)

    @cached_property
    def is_go(self) -> bool:
        return ".go.buildinfo" in self.elf.sections

    @property
    def is_fortran(self) -> bool:
        return self._dialect == "fortran"

    @cached_property
    def is_rust(self) -> bool:
        return b"rustc version" in self._tools

    @property
    def is_from_gold(self) -> bool:
        return ".note.gnu.gold-version" in self.elf.sections

    @property
    def linker_can_fold(self) -> bool:
        """GNU ld has no --icf."""
        return self.is_from_gold or b"LLD" in self._tools or b"mold" in self._tools

    @cached_property
    def _tools(self) -> bytes:
        """Compilers and linkers sign here."""
        return self.elf.stored(self.elf.sections.get(".comment"))

    @cached_property
    def _dialect(self) -> str:
        if self.is_go:
            return "go"
        is_fortran = any(mark in table.strings for table in self.own_tables for mark in _FORTRAN_MARKS)
        return "fortran" if is_fortran else "c"

    def origin(self, symbol: Symbol) -> Origin:
        return origin_of(symbol.name, "c" if symbol.name.startswith("_Z") else self._dialect)

    def kind(self, symbol: Symbol) -> str:
        return "ifunc" if symbol.type == STT_GNU_IFUNC else self.origin(symbol).kind

    def source_name(self, symbol: Symbol) -> SourceName:
        return self.origin(symbol).name or SourceName((symbol.name,))

    def symbols(self, words: Iterable[str], *, own_only: bool = False) -> list[Symbol]:
        """The symbols with one of `words` in their name, each once."""
        found: dict[tuple[str, int, str], Symbol] = {}
        versioned = set()
        for word in words:
            for table in self.own_tables if own_only else self.tables:
                for symbol in table.containing(word):
                    if symbol.version:
                        versioned.add(symbol[:2])
                    elif symbol[:2] in versioned:  # .symtab repeats .dynsym, often without the version
                        continue
                    found.setdefault((symbol.name, symbol.address, symbol.version), symbol)
        return list(found.values())

    def functions(self, words: Iterable[str]) -> list[Symbol]:
        return [symbol for symbol in self.symbols(words) if symbol.is_code]

    def functions_with_stem(self, name: str) -> list[Symbol]:
        """Those that have the same symbol up to any dot, each once."""
        found = (symbol for table in self.tables for symbol in table.with_stem(name) if symbol.is_code)
        return list({(symbol.name, symbol.address): symbol for symbol in found}.values())

    @cached_property
    def openmp_bodies(self) -> dict[int, Symbol]:
        """The functions that the compiler made of OpenMP constructs, by their addresses."""
        return {
            symbol.address: symbol for symbol in self.functions(_OPENMP_MARKS) if self.is_openmp_body(symbol)
        }

    def is_openmp_body(self, symbol: Symbol) -> bool:
        """So are the helpers that clang puts between a body and the bodies inside it."""
        is_helper = "_debug__" in symbol.name and any(mark in symbol.name for mark in _OPENMP_MARKS)
        return is_helper or kind_of(symbol.name) == "openmp"

    def names_at(self, address: int) -> list[Symbol]:
        """The symbols of the function that holds `address`, the most public name first."""
        holders = [
            symbol
            for table in self.tables
            for symbol in table.functions_before(address)
            if address < symbol.address + max(symbol.size, 1)
        ]
        return sorted(
            holders,
            key=lambda s: (
                -s.address,
                not s.is_default,
                s.name.startswith("_"),
                not s.is_global,
                len(s.name),
            ),
        )

    def variable_at(self, address: int) -> Symbol | None:
        """The smallest that holds `address`."""
        holders = (symbol for table in self.tables for symbol in table.variables_at(address))
        return min(holders, key=lambda symbol: (symbol.size, symbol.name.startswith("_")), default=None)

    def function_at(self, address: int) -> Symbol | None:
        """The function that holds `address`. It has no name if only the unwind table knows it."""
        named = next(iter(self.names_at(address)), None)
        if named and named.size:
            return named
        unwound = self._unwind_entry(address)
        if named and unwound and unwound.address == named.address:
            return named._replace(size=unwound.size)
        return named or unwound

    def unwind_entry(self, address: int) -> tuple[int, int] | None:
        """Where the function that holds `address` starts, and where its entry in .eh_frame is."""
        base, starts, entries = self._frame_index
        if function := self._unwind_entry(address):
            return function.address, base + entries[bisect_right(starts, address - base) - 1]
        return None

    @property
    def has_unwind_index(self) -> bool:
        return bool(self._frame_index[1])

    @cached_property
    def _frame_index(self) -> tuple[int, Sequence[int], Sequence[int]]:
        for segment in self.elf.segments:
            if segment.type == PT_GNU_EH_FRAME:
                index = self.elf.loaded(segment.address, segment.file_size)
                if index.startswith(_FRAME_INDEX_FORMAT):
                    pairs = memoryview(index[12 : 12 + (len(index) - 12) // 8 * 8]).cast("i")
                    return segment.address, pairs[::2], pairs[1::2]
        return 0, (), ()

    def _unwind_entry(self, address: int) -> Symbol | None:
        base, starts, entries = self._frame_index
        index = bisect_right(starts, address - base) - 1
        if index < 0:
            return None
        start, field = base + starts[index], base + entries[index] + 8
        distance, size = record_at(_FRAME_EXTENT, self.elf.loaded(field, 8))
        return Symbol("", start, size) if field + distance == start and address < start + size else None


def per_binary(function: _Function) -> _Function:
    """Keep the results of `function(binary, ...)` for as long as the binary is kept."""

    @wraps(function)
    def cached(binary: Binary, *arguments: Any) -> Any:
        key = (function, *arguments)
        if (result := binary.derived.get(key, _MISSING)) is _MISSING:
            result = binary.derived[key] = function(binary, *arguments)
        return result

    return cast(_Function, cached)
