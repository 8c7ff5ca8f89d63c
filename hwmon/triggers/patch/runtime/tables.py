"""What hwmon tells the runtime: its probes, its jumps, and where tail calls have led."""

import copy
import struct
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from hwmon.kernel.built.runtime_types import C, CProbe
from hwmon.kernel.editor import DeclinedError
from hwmon.triggers.patch.runtime.layout import pack, place_in_tables

Write = Callable[[int, bytes], None]
"""Writes at an offset of the runtime's block."""

_JUMP = struct.Struct("QQB7s8s")
_WORD = struct.Struct("Q")


class Probe(NamedTuple):
    """As `struct probe`, which says what the fields mean."""

    kind: int
    flags: int = 0
    body_argument: int = 0
    key_argument: int = 0
    system_call: int = 0
    region: int = 0
    numbering: int = 0
    entry: int = 0
    function_size: int = 0
    function: int = 0
    first_call: int = 0
    end_call: int = 0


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
            data = b"".join(pack(CProbe, **probe._asdict()) for probe in new)
            write(place_in_tables("probes", self._written), data)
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
