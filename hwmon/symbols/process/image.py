"""Names and addresses in a running process."""

import copy
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from contextlib import suppress
from typing import Any, TypeVar

from hwmon.kernel import procfs
from hwmon.kernel.editor import CONTEXT, FileCode
from hwmon.kernel.procfs import Mapping
from hwmon.result import UNKNOWN
from hwmon.symbols.binary import Binary, per_binary
from hwmon.symbols.code.instructions import flow_from, read_body
from hwmon.symbols.elf.reader import DAMAGE
from hwmon.symbols.elf.symbol_table import STT_FUNC, Symbol
from hwmon.symbols.names.location import Location
from hwmon.symbols.process.file_cache import SymbolFiles
from hwmon.symbols.process.loading import Loaded, code_of_files, is_whole, load, read_program
from hwmon.symbols.search import in_process
from hwmon.symbols.search.function_of_symbol import source_function
from hwmon.symbols.search.why_missing import why_missing, why_unreached
from hwmon.symbols.sites import CodeSite, Flow, Match, Variable

_Question = TypeVar("_Question", bound=Hashable)
_Answer = TypeVar("_Answer")

_ENTRY_FIELD = 24
_RUNTIME_SIGNS = ("__libc_start_main", "_dl_debug_state", "_Unwind_ForcedUnwind")


@per_binary
def _is_runtime(binary: Binary) -> bool:
    return any(table.named(name) for table in binary.own_tables[:1] for name in _RUNTIME_SIGNS)


@per_binary
def _mentions(binary: Binary, names: tuple[str, ...]) -> bool:
    return any(name.encode() + b"\0" in table.strings for table in binary.own_tables[:1] for name in names)


def _uses(loaded: Loaded, names: tuple[str, ...]) -> bool:
    with suppress(*DAMAGE):
        return _mentions(loaded.binary, names) and (loaded.is_program or not _is_runtime(loaded.binary))
    return False


@per_binary
def _functions_named(binary: Binary, names: frozenset[str]) -> list[Symbol]:
    with suppress(*DAMAGE):
        found = (
            symbol for table in binary.own_tables for name in sorted(names) for symbol in table.named(name)
        )
        return [symbol for symbol in found if symbol.type == STT_FUNC]
    return []


def _addresses_of(loaded: Loaded, names: frozenset[str]) -> dict[int, str]:
    return {loaded.in_process(each.address): each.name for each in _functions_named(loaded.binary, names)}


@per_binary
def _entry_point(binary: Binary) -> int:
    return int.from_bytes(binary.elf.contents.read(_ENTRY_FIELD, 8), "little")


class ProcessImage:
    """The ELF objects that one process has mapped. `pid` may be any of its threads."""

    def __init__(self, pid: int, files: SymbolFiles) -> None:
        self.program = ""
        self.objects: frozenset[str] = frozenset()
        self.work = files.work
        self.facts_in_use = files.facts_in_use
        self._files = files
        self._mappings: list[Mapping] = []
        self._whole: frozenset[Loaded] = frozenset()
        self._names: dict[tuple[str, Symbol], str] = {}
        self._answers: dict[Hashable, tuple[frozenset[Loaded], dict[Loaded, Any]]] = {}
        """For each question, the objects that have been asked, and the answers that are not empty."""
        self._searches: dict[Location, tuple[tuple[Loaded, ...], list[Match]]] = {}
        """For each location, the files that were last searched, and what was found there."""
        self._set_mapped({})
        self.refresh(pid)

    def refresh(self, pid: int) -> bool:
        """Read the maps again, and tell whether they changed. A process that is gone keeps its objects."""
        program = read_program(pid)
        maps = procfs.Maps(pid)
        mappings = code_of_files(maps)
        if program == self.program and not any(mapping.path == program for mapping in mappings):
            # It has moved its code onto huge pages, at the same addresses.
            own = [mapping for mapping in self._mappings if mapping.path == program]
            mappings = sorted(own + [m for m in mappings if not procfs.mapping_at(own, m.start)])
        if not program or not mappings or mappings == self._mappings:
            return False
        self._set_mapped(
            {m: self._mapped.get(m) or load(pid, m, m.path == program, self._files) for m in mappings}, maps
        )
        self._mappings = mappings
        self.program = program
        self.objects = frozenset(mapping.path for mapping in mappings)
        return True

    def _set_mapped(self, mapped: dict[Mapping, Loaded | str], maps: procfs.Maps | None = None) -> None:
        """It replaces, and never changes, what a copy shares. Without `maps`, no new object is whole."""
        self._mapped = mapped
        self._readable: dict[Loaded, tuple[Mapping, ...]] = {}
        for mapping, entry in mapped.items():
            if isinstance(entry, Loaded):
                self._readable[entry] = (*self._readable.get(entry, ()), mapping)
        self._present = frozenset(self._readable)
        self._whole &= self._present
        if maps and (unsure := self._present - self._whole):
            everything = maps.everything()
            self._whole |= {new for new in unsure if is_whole(new, self._readable[new][0].inode, everything)}
        by_file: dict[Binary, Loaded] = {}
        for loaded in sorted(self._readable, key=lambda each: (not each.is_program, each not in self._whole)):
            by_file.setdefault(loaded.binary, loaded)
        self._loaded = list(by_file.values())
        """Each readable file once, the program first. Of several mappings, it is the loader's."""
        self._positions = {loaded: position for position, loaded in enumerate(self._loaded)}
        self._unusual = self._present - self._whole.intersection(self._positions)
        """The further mappings of a file, and those that no loader has made."""

    @property
    def mappings(self) -> Collection[Mapping]:
        return self._mappings

    def mappings_of(self, loaded: Loaded) -> tuple[Mapping, ...]:
        return self._readable.get(loaded, ())

    def copy(self) -> "ProcessImage":
        """The image of a forked child."""
        twin = copy.copy(self)
        twin.take_answers(self)
        return twin

    def take_answers(self, other: "ProcessImage") -> None:
        """Reuse what another image has found. That holds for the objects that the two have in common."""
        self._answers = dict(other._answers)
        self._searches = dict(other._searches)

    def with_mappings(self, pid: int, more: Iterable[Mapping]) -> "ProcessImage":
        """For searching: as if these, which may be gone by now, were there too."""
        image = self.copy()
        image._set_mapped(self._mapped | {each: load(pid, each, False, self._files) for each in more})
        return image

    def answers(
        self, ask: Callable[[Loaded, _Question], _Answer], question: _Question
    ) -> dict[Loaded, _Answer]:
        """What `ask` says of each object, in no order and without the empty answers.

        Each object is asked once, however many others come and go.
        """
        asked, known = self._answers.get((ask, question), (frozenset(), {}))
        if asked is not self._present:
            known = {loaded: answer for loaded, answer in known.items() if loaded in self._present}
            for loaded in self._present - asked:
                if answer := ask(loaded, question):
                    known[loaded] = answer
            self._answers[ask, question] = self._present, known
        return known

    def _in_order(self, objects: Iterable[Loaded]) -> tuple[Loaded, ...]:
        """Those that are in `_loaded`, in its order."""
        return tuple(sorted(filter(self._positions.__contains__, objects), key=self._positions.__getitem__))

    def find_code(self, location: Location) -> list[Match]:
        """One match over all objects, or one for each function that a glob matches. None if absent."""
        searched, matches = self._search(location)
        if not self._unusual_among(searched):
            return matches
        return [
            match._replace(
                sites=tuple(place for site in match.sites for place in self._places(site, searched))
            )
            for match in matches
        ]

    def sources_of(self, location: Location) -> Hashable:
        """Equal for two images in which `find_code` has the same answer."""
        searched, _ = self._search(location)
        return searched, self._unusual_among(searched)

    def _search(self, location: Location) -> tuple[tuple[Loaded, ...], list[Match]]:
        """The files that decide what the location means, and its matches there."""
        files = self._in_order(self.answers(in_process.is_searched_first, location))
        if location not in self._searches or self._searches[location][0] != files:
            self._searches[location] = files, in_process.find_code(files, location)
        if self._searches[location][1]:
            return self._searches[location]
        files = self._in_order(self.answers(in_process.is_searched_last, location))
        return files, in_process.find_code(files, location)

    def _unusual_among(self, searched: Iterable[Loaded]) -> frozenset[Hashable]:
        """Whatever `_places` goes by, beside the files themselves."""
        binaries = {loaded.binary for loaded in searched}
        return frozenset(
            (loaded, self._readable[loaded], loaded in self._whole)
            for loaded in self._unusual
            if loaded.binary in binaries
        )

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
        return loaded.in_process(_entry_point(loaded.binary)) == site.address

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
        return bool(self.answers(_uses, tuple(names)))

    def find_variable(self, location: Location) -> list[Variable]:
        """From the first object that has it, as the loader chooses: the program may hold a library's."""
        found = self.answers(in_process.variables_of, location)
        return next((found[loaded] for loaded in self._in_order(found)), [])

    def why_missing(self, location: Location) -> str:
        unreadable = [entry for entry in self._mapped.values() if isinstance(entry, str)]
        return why_missing(self._loaded, unreadable, location)

    def why_unreached(self, location: Location) -> str:
        return why_unreached(self._loaded, location)

    def addresses_of(self, names: Collection[str]) -> dict[int, str]:
        """Where the functions with exactly these symbols are, in any object."""
        found = self.answers(_addresses_of, frozenset(names))
        return {at: name for loaded in self._in_order(found) for at, name in found[loaded].items()}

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
        if not (loaded := self.holder(address)):
            return UNKNOWN, UNKNOWN, address
        binary, in_file, name = loaded.binary, loaded.in_file(address), UNKNOWN
        with suppress(*DAMAGE):
            if symbols := binary.names_at(in_file):
                name = self._function_name(binary, symbols[0])
        return name, binary.path, in_file

    def _function_name(self, binary: Binary, symbol: Symbol) -> str:
        if (key := (binary.path, symbol)) not in self._names:
            source = source_function(binary, symbol)
            self._names[key] = source.plain if source else symbol.name
        return self._names[key]

    def holder(self, address: int) -> Loaded | None:
        mapping = procfs.mapping_at(self._mappings, address)
        entry = self._mapped[mapping] if mapping else None
        return entry if isinstance(entry, Loaded) else None
