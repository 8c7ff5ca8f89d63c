"""Names and addresses in a running process."""

import copy
from collections.abc import Collection, Hashable, Iterable, Iterator
from contextlib import suppress

from hwmon.kernel import procfs
from hwmon.kernel.editor import CONTEXT, FileCode
from hwmon.kernel.procfs import Mapping
from hwmon.result import UNKNOWN
from hwmon.symbols.binary import Binary, per_binary
from hwmon.symbols.code.instructions import flow_from, read_body
from hwmon.symbols.elf.reader import DAMAGE
from hwmon.symbols.elf.symbol_table import STT_FUNC, Symbol
from hwmon.symbols.names.location import Location
from hwmon.symbols.parts.async_bodies import async_function_of
from hwmon.symbols.parts.openmp import function_of
from hwmon.symbols.process.file_cache import SymbolFiles
from hwmon.symbols.process.loading import Loaded, is_whole, load, read_mappings, read_program
from hwmon.symbols.search import in_process
from hwmon.symbols.search.in_binary import despite_bad_debug_info
from hwmon.symbols.search.why_missing import why_missing, why_unreached
from hwmon.symbols.sites import CodeSite, Flow, Match, Variable

_ENTRY_FIELD = 24
_RUNTIME_SIGNS = ("__libc_start_main", "_dl_debug_state", "_Unwind_ForcedUnwind")


@per_binary
def _uses(binary: Binary, is_program: bool, names: tuple[str, ...]) -> bool:
    with suppress(*DAMAGE):
        tables = binary.own_tables[:1]
        is_runtime = not is_program and any(table.named(name) for table in tables for name in _RUNTIME_SIGNS)
        return not is_runtime and any(
            name.encode() + b"\0" in table.strings for table in tables for name in names
        )
    return False


@per_binary
def _functions_named(binary: Binary, names: frozenset[str]) -> list[Symbol]:
    with suppress(*DAMAGE):
        found = (
            symbol for table in binary.own_tables for name in sorted(names) for symbol in table.named(name)
        )
        return [symbol for symbol in found if symbol.type == STT_FUNC]
    return []


class ProcessImage:
    """The ELF objects that one process has mapped. `pid` may be any of its threads."""

    def __init__(self, pid: int, files: SymbolFiles) -> None:
        self.program = ""
        self.objects: frozenset[str] = frozenset()
        self._files = files
        self._mapped: dict[Mapping, Loaded | str] = {}
        self._mappings: list[Mapping] = []
        self._whole: frozenset[Loaded] = frozenset()
        self._names: dict[tuple[str, Symbol], str] = {}
        self.refresh(pid)

    def refresh(self, pid: int) -> bool:
        """Read the maps again, and tell whether they changed. A process that is gone keeps its objects."""
        program, mappings = read_program(pid), read_mappings(pid)
        if program == self.program and not any(mapping.path == program for mapping in mappings):
            # It has moved its code onto huge pages, at the same addresses.
            own = [mapping for mapping in self._mappings if mapping.path == program]
            mappings = sorted(own + [m for m in mappings if not procfs.mapping_at(own, m.start)])
        if not program or not mappings or mappings == self._mappings:
            return False
        self._mapped = {
            mapping: self._mapped.get(mapping) or load(pid, mapping, mapping.path == program, self._files)
            for mapping in mappings
        }
        everything = procfs.mappings(pid)
        self._whole = frozenset(
            loaded
            for mapping, loaded in self._mapped.items()
            if isinstance(loaded, Loaded)
            and (loaded in self._whole or is_whole(loaded, mapping.inode, everything))
        )
        self._mappings = mappings
        self.program = program
        self.objects = frozenset(mapping.path for mapping in mappings)
        return True

    @property
    def mappings(self) -> Collection[Mapping]:
        return self._mappings

    @property
    def searched_mappings(self) -> Hashable:
        """Equal for two images in which every search has the same answer."""
        return tuple(self._mapped.items()), self._whole

    def copy(self) -> "ProcessImage":
        """The image of a forked child."""
        return copy.copy(self)

    def with_mappings(self, pid: int, more: Iterable[Mapping]) -> "ProcessImage":
        """For searching: as if these, which may be gone by now, were there too."""
        image = self.copy()
        image._mapped = self._mapped | {mapping: load(pid, mapping, False, self._files) for mapping in more}
        return image

    def find_code(self, location: Location) -> list[Match]:
        """One match over all objects, or one for each function that a glob matches. None if absent."""
        searched = self._loaded
        matches = in_process.find_code(searched, location)
        if (
            {entry for entry in self._mapped.values() if isinstance(entry, Loaded)}
            == self._whole
            == set(searched)
        ):
            return matches
        return [
            match._replace(
                sites=tuple(place for site in match.sites for place in self._places(site, searched))
            )
            for match in matches
        ]

    def _places(self, site: CodeSite, searched: Iterable[Loaded]) -> Iterator[CodeSite]:
        """The site wherever that part of its file is mapped, which may be nowhere."""
        # Files without a name, such as memfds, may share their path.
        for first in searched:
            in_file = first.in_file(site.address)
            if first.binary.path == site.object and first.binary.elf.is_code(in_file):
                shifts = {
                    loaded.bias - first.bias
                    for mapping, loaded in self._mapped.items()
                    if isinstance(loaded, Loaded) and loaded.binary is first.binary
                    if loaded in self._whole or mapping.start <= loaded.in_process(in_file) < mapping.end
                }
                yield from map(site.moved, sorted(shifts))

    def file_code(self, address: int) -> FileCode | None:
        mapping, loaded = procfs.mapping_at(self._mappings, address), self.holder(address)
        if not (mapping and loaded and loaded.binary.elf.is_code(loaded.in_file(address))):
            return None
        with suppress(*DAMAGE):
            code = loaded.binary.elf.loaded(loaded.in_file(address), min(CONTEXT, mapping.end - address))
            return FileCode(mapping.inode, mapping.offset_of(address), code) if code else None
        return None

    def was_put_there_by_a_loader(self, site: CodeSite) -> bool:
        return self.holder(site.address) in self._whole

    def is_whole(self, loaded: Loaded) -> bool:
        return loaded in self._whole or loaded.is_program

    @property
    def is_go(self) -> bool:
        with suppress(*DAMAGE):
            return any(loaded.binary.is_go for loaded in self._loaded)
        return False

    def is_entry_point(self, site: CodeSite) -> bool:
        """The kernel jumps there, so there is nothing to return to."""
        loaded = self.holder(site.address)
        if not (loaded and loaded.is_program):
            return False
        entry = int.from_bytes(loaded.binary.elf.contents.read(_ENTRY_FIELD, 8), "little")
        return loaded.in_process(entry) == site.address

    def is_inside(self, site: CodeSite, address: int) -> bool:
        """Whether the address is in the function that starts at the site, or in a cold piece of it."""
        if loaded := self.holder(site.address):
            with suppress(*DAMAGE):
                function = loaded.binary.function_at(loaded.in_file(site.address))
                piece = loaded.binary.function_at(loaded.in_file(address))
                return bool(
                    function and piece and piece.address in read_body(loaded.binary, function).instructions
                )
        return False

    def uses(self, names: Iterable[str]) -> bool:
        """Whether the program or a library, other than the C library, loader and unwinder, names any."""
        names = tuple(names)
        return any(_uses(loaded.binary, loaded.is_program, names) for loaded in self._loaded)

    def find_variable(self, location: Location) -> list[Variable]:
        return in_process.find_variable(self._loaded, location)

    def why_missing(self, location: Location) -> str:
        unreadable = [entry for entry in self._mapped.values() if isinstance(entry, str)]
        return why_missing(self._loaded, unreadable, location)

    def why_unreached(self, location: Location) -> str:
        return why_unreached(self._loaded, location)

    def addresses_of(self, names: Collection[str]) -> dict[int, str]:
        """Where the functions with exactly these symbols are, in any object."""
        wanted = frozenset(names)
        return {
            loaded.in_process(symbol.address): symbol.name
            for loaded in self._loaded
            for symbol in _functions_named(loaded.binary, wanted)
        }

    def site_at(self, address: int, chosen_by: CodeSite) -> CodeSite:
        """The implementation that an IFUNC resolver returned."""
        site = chosen_by._replace(address=address)
        if loaded := self.holder(address):
            with suppress(*DAMAGE):
                names = [symbol.name for symbol in loaded.binary.names_at(loaded.in_file(address))]
                related = [name for name in names if chosen_by.symbol in name]
                return site._replace(symbol=(*related, *names, site.symbol)[0], object=loaded.binary.path)
        return site

    def flow(self, site: CodeSite) -> Flow:
        if loaded := self.holder(site.address):
            with suppress(*DAMAGE):
                flow = flow_from(loaded.binary, loaded.in_file(site.address))
                return flow._replace(returns=tuple(map(loaded.in_process, flow.returns)))
        return Flow((), jumps_away=True, reenters=False)

    def describe(self, address: int) -> tuple[str, str, int]:
        """The function at an address, as -f accepts it; its object; and the address as nm prints it."""
        loaded = self.holder(address)
        return self.describe_in(loaded, address) if loaded else (UNKNOWN, UNKNOWN, address)

    def describe_in(self, loaded: Loaded, address: int) -> tuple[str, str, int]:
        """As `describe`, for an object that may have been unmapped since."""
        binary, in_file, name = loaded.binary, loaded.in_file(address), UNKNOWN
        with suppress(*DAMAGE):
            if symbols := binary.names_at(in_file):
                name = self._function_name(binary, symbols[0])
        return name, binary.path, in_file

    def _function_name(self, binary: Binary, symbol: Symbol) -> str:
        if (key := (binary.path, symbol)) not in self._names:
            source = despite_bad_debug_info(
                binary, lambda: async_function_of(binary, symbol) or function_of(binary, symbol)
            )
            self._names[key] = source.plain if source else symbol.name
        return self._names[key]

    @property
    def _loaded(self) -> list[Loaded]:
        """Each readable file once, the program first. Of several mappings, it is the loader's."""
        readable = [entry for entry in self._mapped.values() if isinstance(entry, Loaded)]
        by_file: dict[Binary, Loaded] = {}
        for loaded in sorted(readable, key=lambda loaded: (not loaded.is_program, loaded not in self._whole)):
            by_file.setdefault(loaded.binary, loaded)
        return list(by_file.values())

    def holder(self, address: int) -> Loaded | None:
        mapping = procfs.mapping_at(self._mappings, address)
        entry = self._mapped[mapping] if mapping else None
        return entry if isinstance(entry, Loaded) else None
