"""The code of one process, as the kernel's records tell it. They hold even if it has ended since."""

import contextlib
import os
import struct
import time
from bisect import bisect_left
from collections.abc import Iterable, Sequence

from hwmon.kernel import procfs
from hwmon.kernel.procfs import Mapping
from hwmon.result import GENERATED, UNKNOWN
from hwmon.symbols.binary import Binary
from hwmon.symbols.process.file_cache import VDSO, SymbolFiles
from hwmon.symbols.process.loading import Loaded, load, read_program
from hwmon.symbols.process.perf_map import PerfMap
from hwmon.symbols.unwinding.places import CodePlace, place_in

_NO_FILE = ("//anon", "/dev/zero", "/anon_hugepage", "/SYSV")
_MAPPING = struct.Struct("8xQQQ8xQ16x")


class UnnamedCode(CodePlace):
    """Generated code that its map does not name yet. A JVM writes the map only at its exit."""

    __slots__ = ("perf_map",)

    def __init__(self, address: int, perf_map: PerfMap) -> None:
        super().__init__(UNKNOWN, address)
        self.perf_map = perf_map


class ProcessCode:
    """`tid` is one of its threads that has lived lately. `known` has the places in files, by address."""

    def __init__(
        self,
        tid: int,
        files: SymbolFiles,
        mappings: Iterable[Mapping] = (),
        memory: procfs.Memory | None = None,
    ) -> None:
        """With the `memory` of its tracer, it takes no descriptor, and must not be closed."""
        self.tid = tid
        self._files = files
        self.known: dict[int, CodePlace] = {}
        self._stack_time = 0
        self._mappings = list(mappings)
        self._loaded: dict[Mapping, Loaded | str] = {}
        self._generated: dict[tuple[int, str | None], CodePlace] = {}
        self._perf_map: PerfMap | None = None
        self._map_read_at = 0
        self._memory = memory

    @property
    def mappings(self) -> Sequence[Mapping]:
        return self._mappings

    def begin_walk(self, tid: int, stack_time: int) -> None:
        """Say whose stack is walked next, and when it was taken. Generated code is named as of that time."""
        self.tid = tid
        self._stack_time = stack_time

    def forked(self, tid: int) -> "ProcessCode":
        child = ProcessCode(tid, self._files, self._mappings)
        child._loaded = dict(self._loaded)
        return child

    def add(self, new: Mapping) -> None:
        """Add a mapping in place of those that it overlaps.

        A program that moves its own code onto huge pages keeps the mapping of its file, and so its names.
        """
        first = bisect_left(self._mappings, new.start + 1, key=lambda mapping: mapping.end)
        last = bisect_left(self._mappings, new.end, key=lambda mapping: mapping.start)
        old = self._mappings[first:last]
        if files := list(filter(_is_file, old)):
            if not _is_file(new) and files[0].path == read_program(self.tid):
                return
            self.known.clear()
        kept = [m._replace(end=new.start) for m in old[:1] if m.start < new.start] + [new]
        kept += [m._replace(start=new.end, offset=m.offset_of(new.end)) for m in old[-1:] if m.end > new.end]
        self._mappings[first:last] = kept
        for mapping in files:
            self._loaded.pop(mapping, None)

    def read_maps(self) -> None:
        """Ask /proc, for a process that was there before its records began, or that has lost some."""
        for mapping in procfs.code_mappings(self.tid):
            if procfs.mapping_at(self._mappings, mapping.start) != mapping:
                self.add(mapping)

    def is_code(self, address: int) -> bool:
        return procfs.mapping_at(self._mappings, address) is not None

    def find(self, address: int) -> CodePlace | None:
        if not (mapping := procfs.mapping_at(self._mappings, address)):
            return None
        if _is_file(mapping) and isinstance(loaded := self._load(mapping), Loaded):
            place = self.known[address] = place_in(loaded.binary, loaded.in_file(address))
            return place
        return self._generated_at(address)

    def data_at(self, address: int) -> tuple[Binary | None, int]:
        """The file whose variables are there, and the address as it has it. Its data follows its code."""
        before = (each for each in reversed(self._mappings) if each.start <= address and _is_file(each))
        if (mapping := next(before, None)) and isinstance(loaded := self._load(mapping), Loaded):
            in_file = loaded.in_file(address)
            if any(segment.holds(in_file) for segment in loaded.binary.elf.segments):
                return loaded.binary, in_file
        return None, 0

    def _load(self, mapping: Mapping) -> Loaded | str:
        if mapping not in self._loaded:
            self._loaded[mapping] = load(
                self.tid, mapping, mapping.path == read_program(self.tid), self._files
            )
        return self._loaded[mapping]

    def _generated_at(self, address: int) -> CodePlace:
        self._perf_map = self._perf_map or PerfMap(self.tid)
        if self._map_read_at < self._stack_time:
            self._map_read_at = time.monotonic_ns()
            self._perf_map.refresh()
        name = self._perf_map.name_at(address, self._stack_time)
        if not (place := self._generated.get((address, name))):
            place = CodePlace(GENERATED, address, name) if name else UnnamedCode(address, self._perf_map)
            self._generated[address, name] = place
        return place

    def read(self, address: int, size: int) -> bytes:
        """Read the memory of the running process. Empty if it has ended, or may not be read."""
        with contextlib.suppress(OSError):
            self._memory = self._memory or procfs.Memory(self.tid)
            return self._memory.read(address, size)
        return b""

    def close(self) -> None:
        if self._memory:
            self._memory.close()


def _is_file(mapping: Mapping) -> bool:
    return (mapping.path.startswith("/") and not mapping.path.startswith(_NO_FILE)) or mapping.path == VDSO


def mapping_in(body: memoryview) -> Mapping:
    """The mapping that the body of a PERF_RECORD_MMAP2 describes."""
    start, size, offset, inode = _MAPPING.unpack_from(body)
    path = os.fsdecode(bytes(body[_MAPPING.size :]).partition(b"\0")[0]).removesuffix(procfs.DELETED)
    return Mapping(start, start + size, "r-xp", offset, inode, path)
