"""Name sampled addresses: at once where that is cheap, and otherwise when the run is over."""

from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from hwmon.result import GENERATED, KERNEL, UNKNOWN
from hwmon.symbols.binary import Binary
from hwmon.symbols.elf.reader import DAMAGE
from hwmon.symbols.process.file_cache import SymbolFiles
from hwmon.symbols.process.image import ProcessImage
from hwmon.symbols.process.kernel_names import KernelNames
from hwmon.symbols.process.loading import Loaded
from hwmon.symbols.process.perf_map import PerfMap

KERNEL_HALF = 1 << 63

Place = tuple[str, str, int]
"""A function, its object, and an address in that."""


class _InFile(NamedTuple):
    image: ProcessImage
    loaded: Loaded


class Unnamed(NamedTuple):
    """An address whose name must wait. `source` is None for the kernel's.

    Reading the kernel's names or downloading a debug file would hold up the target, and a JVM writes its
    map only at its exit.
    """

    source: PerfMap | _InFile | None
    address: int


class SampleNames:
    """Without `with_addresses`, the places of one function are all alike."""

    def __init__(self, files: SymbolFiles, with_addresses: bool) -> None:
        self._files, self._with_addresses = files, with_addresses
        self._images: dict[int, ProcessImage] = {}
        self._maps: dict[int, PerfMap] = {}
        self._fresh_maps: set[PerfMap] = set()
        self._settled: dict[Unnamed, Place] = {}
        self.binaries: dict[str, Binary] = {}
        """The files in which samples fell, by path."""

    def look_at(self, pid: int, tid: int) -> None:
        """Before naming a batch of that process's samples."""
        if pid in self._images:
            self._images[pid].refresh(tid)
        else:
            self._images[pid] = ProcessImage(tid, self._files)
        self._fresh_maps.clear()

    def executed(self, pid: int) -> None:
        self._images[pid] = ProcessImage(pid, self._files)
        self._maps.pop(pid, None)

    def knows(self, pid: int) -> bool:
        return pid in self._images

    def place(self, pid: int, tid: int, address: int) -> Place | Unnamed:
        if address >= KERNEL_HALF:
            return Unnamed(None, address)
        image = self._images[pid]
        if (loaded := image.holder(address)) is None:
            if pid not in self._maps:
                self._maps[pid] = PerfMap(tid)
            return self._generated(self._maps[pid], address) or Unnamed(self._maps[pid], address)
        function, path, in_file = image.describe(address)
        self.binaries[path] = loaded.binary
        if function == UNKNOWN and self._files.debuginfod.has_servers:
            return Unnamed(_InFile(image, loaded), address)
        return self._place(function, path, in_file)

    def finish(self) -> None:
        """The target has ended or been let go, so nothing waits for `settled`."""
        self._files.debuginfod.paused = False
        self._fresh_maps.clear()

    def settled(self, place: Place | Unnamed) -> Place:
        if not isinstance(place, Unnamed):
            return place
        if place not in self._settled:
            self._settled[place] = self._settle(*place)
        return self._settled[place]

    def _settle(self, source: PerfMap | _InFile | None, address: int) -> Place:
        if isinstance(source, PerfMap):
            return self._generated(source, address) or self._place(UNKNOWN, UNKNOWN, address)
        if source:
            with suppress(*DAMAGE):
                if source.loaded.binary.is_stripped:
                    source.loaded.binary.fetch_debug_file()
            return self._place(*source.image.describe_in(source.loaded, address))
        name = self._kernel.name_at(address)
        return self._place(name, KERNEL, address) if name else (KERNEL, KERNEL, 0)

    def _generated(self, perf_map: PerfMap, address: int) -> Place | None:
        if perf_map not in self._fresh_maps:
            self._fresh_maps.add(perf_map)
            perf_map.refresh()
        name = perf_map.name_at(address)
        return self._place(name, GENERATED, address) if name else None

    def _place(self, function: str, path: str, address: int) -> Place:
        return function, path, address if self._with_addresses else 0

    @cached_property
    def _kernel(self) -> KernelNames:
        return KernelNames()
