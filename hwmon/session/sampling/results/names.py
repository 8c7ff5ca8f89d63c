"""The functions at each place of a stack."""

import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from hwmon.result import GENERATED, KERNEL, UNKNOWN, label_of
from hwmon.session.sampling.libraries import is_c_library, is_openmp_runtime
from hwmon.session.sampling.taking.process_code import UnnamedCode
from hwmon.symbols.binary import Binary, per_binary
from hwmon.symbols.elf.reader import DAMAGE
from hwmon.symbols.elf.symbol_table import Symbol
from hwmon.symbols.names.short_names import short_names
from hwmon.symbols.names.source_names import SourceName
from hwmon.symbols.process.kernel_names import KernelNames
from hwmon.symbols.search.function_of_symbol import source_function
from hwmon.symbols.search.line_of_address import inlined_at
from hwmon.symbols.unwinding.places import CodePlace

_STUB_SECTIONS = (".plt", ".plt.sec", ".plt.got")
_SECONDS_FOR_INLINING = 3.0


class PlaceName(NamedTuple):
    """A place's function, which is UNKNOWN if it has no name, and those inlined there, outermost first.

    `symbol` and `source` are set for a function of a file.
    """

    function: str
    object: str
    inlined: tuple[str, ...] = ()
    symbol: Symbol | None = None
    source: SourceName | None = None

    @property
    def label(self) -> str:
        return label_of(self.function, self.object)


class PlaceNames:
    """Names are given to many places at once, since a short name must differ from all the others."""

    def __init__(self) -> None:
        self.of: dict[CodePlace, PlaceName] = {}
        self.lacks_inlining = False
        """Set if the debug information was too large to be read for every place."""
        self._symbols: dict[tuple[Binary, int], Symbol] = {}

    def add(self, weights: Mapping[CodePlace, float], with_inlining: bool = False) -> None:
        places = [place for place in weights if place not in self.of]
        symbols = {place: symbol for place in places if (symbol := self._symbol(place))}
        sources = {place: _source(place.binary, symbol) for place, symbol in symbols.items() if place.binary}
        inlined = (
            self._inlined(sorted(symbols, key=weights.__getitem__, reverse=True)) if with_inlining else {}
        )
        short = short_names([*sources.values(), *(name for names in inlined.values() for name in names)])
        for place in places:
            if source := sources.get(place):
                inside = tuple(short[name] for name in inlined.get(place, ()))
                self.of[place] = PlaceName(short[source], place.object, inside, symbols[place], source)
            else:
                self.of[place] = self._without_symbol(place)

    def _symbol(self, place: CodePlace) -> Symbol | None:
        if not (binary := place.binary):
            return None
        known = self._symbols.get((binary, place.function))
        if known and 0 <= place.address - known.address < known.size:
            return known
        with suppress(*DAMAGE):
            if symbols := binary.names_at(place.address):
                self._symbols[binary, place.function] = symbols[0]
                return symbols[0]
        return None

    def _inlined(self, heaviest_first: Iterable[CodePlace]) -> dict[CodePlace, list[SourceName]]:
        """What is inlined inside the C library or an OpenMP runtime would tell their users nothing."""
        deadline = time.thread_time() + _SECONDS_FOR_INLINING
        found = {}
        for place in heaviest_first:
            if place.binary and not (is_c_library(place.object) or is_openmp_runtime(place.object)):
                may_read = time.thread_time() < deadline
                names = inlined_at(place.binary, place.address, may_read)
                self.lacks_inlining |= names is None
                found[place] = names or []
        return found

    def _without_symbol(self, place: CodePlace) -> PlaceName:
        if isinstance(place, UnnamedCode) and (name := place.perf_map.name_at(place.address)):
            return PlaceName(name, GENERATED)
        if place.object == KERNEL and place.address:
            return PlaceName(self._kernel.name_at(place.address) or KERNEL, KERNEL)
        if place.binary and _is_stub(place.binary, place.address):
            return PlaceName("[PLT]", place.object)
        return PlaceName(place.name or UNKNOWN, place.object)

    @cached_property
    def _kernel(self) -> KernelNames:
        return KernelNames()


def find_late_names(places: Iterable[CodePlace], may_download: bool) -> None:
    """Read perf maps again, and fetch missing debug files.

    Call it once the run is over, when a JVM has written its map and a download holds up nothing.
    """
    unnamed: set[Binary] = set()
    maps = set()
    for place in places:
        if isinstance(place, UnnamedCode):
            maps.add(place.perf_map)
        elif may_download and place.binary and place.binary not in unnamed:
            with suppress(*DAMAGE):
                if place.binary.is_stripped and not place.binary.names_at(place.address):
                    unnamed.add(place.binary)
                    place.binary.fetch_debug_file()
    for perf_map in maps:
        perf_map.refresh()


@per_binary
def _source(binary: Binary, symbol: Symbol) -> SourceName:
    with suppress(*DAMAGE):
        if source := source_function(binary, symbol):
            return source
    return SourceName((symbol.name,))


def _is_stub(binary: Binary, address: int) -> bool:
    sections = filter(None, map(binary.elf.sections.get, _STUB_SECTIONS))
    return any(0 <= address - section.address < section.size for section in sections)
