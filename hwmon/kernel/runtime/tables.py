"""What hwmon tells the runtime: its probes, its threads, and the code that tail calls have led to."""

import copy
import struct
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple

from hwmon.kernel.editor import DeclinedError
from hwmon.kernel.runtime.layout import C, ffi, place_in_tables

Write = Callable[[int, bytes], None]
"""Writes at an offset of the runtime's block."""

_PROBE, _JUMP, _WORD = struct.Struct("HHIIIQQ"), struct.Struct("QQB7s8s"), struct.Struct("Q")
_PAIR = struct.Struct("QQ")


class Probe(NamedTuple):
    """As `struct probe`."""

    kind: int
    flags: int = 0
    region: int = 0
    numbering: int = 0
    start: int = 0
    low: int = 0
    high: int = 0


class WrittenJump(NamedTuple):
    """A thread in its stub comes back to the program's code at `resumes_at`."""

    address: int
    original: bytes
    written: bytes
    resumes_at: int


def _first_slot(key: int, slots: int) -> int:
    return (key * 0x9E3779B97F4A7C15 % (1 << 64) >> 40) % slots


class ProbeTable:
    """Probes keep their numbers for good, since a thread may be in an old stub."""

    def __init__(self) -> None:
        self.numbers = {Probe(C.PROBE_RETURN): 0}
        self._written = 0

    def copy(self) -> "ProbeTable":
        twin = copy.copy(self)
        twin.numbers = dict(self.numbers)
        return twin

    def number(self, probe: Probe) -> int:
        if len(self.numbers) >= C.MOST_PROBES and probe not in self.numbers:
            raise DeclinedError(f"hwmon has room for {C.MOST_PROBES:,} probes")
        return self.numbers.setdefault(probe, len(self.numbers))

    def write_new(self, write: Write) -> None:
        if new := list(self.numbers)[self._written :]:
            write(place_in_tables("probes", self._written), b"".join(_PROBE.pack(*probe) for probe in new))
            self._written += len(new)


def write_targets(write: Write, targets: Mapping[int, bool]) -> None:
    """With every thread stopped. The value says whether the returns of that code have probes."""
    slots = memoryview(bytearray(8 * C.TARGET_SLOTS)).cast("Q")
    for target, is_watched in list(targets.items())[-C.TARGET_SLOTS // 2 :]:  # Others are asked again.
        slot = _first_slot(target, len(slots))
        while slots[slot]:
            slot = (slot + 1) % len(slots)
        slots[slot] = target if is_watched else target | C.UNWATCHED_TARGET
    write(place_in_tables("targets"), slots.tobytes())


def record_jumps(write: Write, recorded: int, jumps: Iterable[WrittenJump]) -> int:
    """Before they are written, for a later hwmon that finds them. Returns how many there are now."""
    entries = [_JUMP.pack(j.address, j.resumes_at, len(j.original), j.original, j.written) for j in jumps]
    if recorded + len(entries) > C.MOST_JUMPS:
        raise DeclinedError(f"hwmon has room for {C.MOST_JUMPS:,} jumps")
    if entries:
        write(place_in_tables("jumps", recorded), b"".join(entries))
        write(place_in_tables("jump_count"), _WORD.pack(recorded + len(entries)))
    return recorded + len(entries)


def recorded_jumps(read: Callable[[int, int], bytes]) -> list[WrittenJump]:
    count = min(int.from_bytes(read(place_in_tables("jump_count"), 8), "little"), C.MOST_JUMPS)
    data = read(place_in_tables("jumps"), count * _JUMP.size)
    return [
        WrittenJump(address, original[:size], written[: len(original[:size])], resumes_at)
        for address, resumes_at, size, original, written in _JUMP.iter_unpack(
            data[: len(data) // _JUMP.size * _JUMP.size]
        )
    ]


def record_areas(write: Write, pid: int, areas: Collection[range]) -> None:
    """For a later hwmon to unmap."""
    bounds = [bound for area in list(areas)[: C.MOST_AREAS] for bound in (area.start, area.stop)]
    write(place_in_tables("pid"), struct.pack(f"{2 + len(bounds)}Q", pid, len(bounds) // 2, *bounds))


def recorded_areas(read: Callable[[int, int], bytes]) -> tuple[int, list[range]]:
    pid, count = _PAIR.unpack(read(place_in_tables("pid"), _PAIR.size).ljust(_PAIR.size, b"\0"))
    data = read(place_in_tables("areas"), min(count, C.MOST_AREAS) * _PAIR.size)
    return pid, [range(*bounds) for bounds in _PAIR.iter_unpack(data[: len(data) // _PAIR.size * _PAIR.size])]


def latest_maps(read: Callable[[int, int], bytes]) -> list[range]:
    """Those that the mapper has noted itself. Some may be gone."""
    start, end = (ffi.offsetof("struct private", field) for field in ("latest_maps", "mapper_stack"))
    data = read(C.PRIVATE_AT + start, end - start).ljust(end - start, b"\0")
    return [range(*bounds) for bounds in _PAIR.iter_unpack(data)]


class ThreadSlots:
    """From a thread pointer to the thread's memory. The threads read it while we change it."""

    def __init__(self, write: Write) -> None:
        self._write = write
        self._keys: dict[int, int] = {}
        self._reusable: set[int] = set()
        write(place_in_tables("threads"), bytes(ffi.sizeof("struct thread_slot") * C.THREAD_SLOTS))

    def bind(self, pointer: int, memory: int) -> None:
        """With 0, the thread's probes do nothing."""
        slot = self._slot_for(key := pointer | 1)
        self._write(place_in_tables("threads", slot, "thread"), _WORD.pack(memory))
        if self._keys.get(slot) != key:
            self._write(place_in_tables("threads", slot, "key"), _WORD.pack(key))
        self._keys[slot] = key
        self._reusable.discard(slot)

    def release(self, pointer: int) -> None:
        self.bind(pointer, 0)
        self._reusable.add(self._slot_for(pointer | 1))

    def _slot_for(self, key: int) -> int:
        """One slot always stays empty, to end the runtime's search."""
        slot, reusable = _first_slot(key, C.THREAD_SLOTS), None
        while slot in self._keys:
            if self._keys[slot] == key:
                return slot
            if reusable is None and slot in self._reusable:
                reusable = slot
            slot = (slot + 1) % C.THREAD_SLOTS
        if reusable is None and len(self._keys) >= C.THREAD_SLOTS - 1:
            raise DeclinedError(f"hwmon has room for {C.THREAD_SLOTS:,} threads")
        return slot if reusable is None else reusable
