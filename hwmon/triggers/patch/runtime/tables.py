"""What hwmon tells the runtime: its probes, its jumps, and where tail calls have led."""

import copy
import itertools
import struct
from collections.abc import Callable, Iterable
from typing import NamedTuple

from hwmon.kernel.built.runtime_types import C, CProbe
from hwmon.kernel.editor import DeclinedError
from hwmon.triggers.patch.runtime.layout import pack, place_in_tables

Write = Callable[[int, bytes], None]
"""Writes at an offset of the runtime's block."""

_JUMP = struct.Struct("QQB7s8s")
_WORD = struct.Struct("Q")
_MOST_SINGLE_WRITES = 32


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
        duplicate = copy.copy(self)
        duplicate.numbers = dict(self.numbers)
        return duplicate

    def number(self, probe: Probe) -> int:
        if len(self.numbers) >= C.MOST_PROBES and probe not in self.numbers:
            raise DeclinedError(f"hwmon has room for {C.MOST_PROBES:,} probes")
        return self.numbers.setdefault(probe, len(self.numbers))

    def write_new(self, write: Write) -> None:
        if new := list(itertools.islice(reversed(self.numbers), len(self.numbers) - self._written)):
            data = b"".join(pack(CProbe, **probe._asdict()) for probe in reversed(new))
            write(place_in_tables("probes", self._written), data)
            self._written += len(new)


class TargetTable:
    """Where tail calls have led, and whether the returns of that code have probes. See `find_target`."""

    def __init__(self) -> None:
        self._slots: dict[int, int] = {}
        self._unwritten: frozenset[int] | None = None
        """The slots that the process has yet to get, or None if that is the whole table."""

    def copy(self) -> "TargetTable":
        duplicate = copy.copy(self)
        duplicate._slots = dict(self._slots)
        return duplicate

    @property
    def has_news(self) -> bool:
        return self._unwritten is None or bool(self._unwritten)

    def clear(self) -> None:
        """The runtime asks again about those that it still needs."""
        self._slots = {}
        self._unwritten = None

    def put(self, target: int, is_watched: bool) -> None:
        if len(self._slots) >= C.TARGET_SLOTS // 2:
            self.clear()
        slot = _first_slot(target, C.TARGET_SLOTS)
        while self._slots.get(slot, target) & ~C.UNWATCHED_TARGET != target:
            slot = (slot + 1) % C.TARGET_SLOTS
        self._slots[slot] = target if is_watched else target | C.UNWATCHED_TARGET
        if self._unwritten is not None:
            self._unwritten = self._unwritten | {slot} if len(self._unwritten) < _MOST_SINGLE_WRITES else None

    def write_new(self, write: Write) -> None:
        """Write the slots that have changed. Every thread must be stopped."""
        if self._unwritten is None:
            table = memoryview(bytearray(_WORD.size * C.TARGET_SLOTS)).cast("Q")
            for slot, value in self._slots.items():
                table[slot] = value
            write(place_in_tables("targets"), table.tobytes())
        for slot in self._unwritten or ():
            write(place_in_tables("targets", slot), _WORD.pack(self._slots[slot]))
        self._unwritten = frozenset()


def record_jumps(write: Write, recorded: int, jumps: Iterable[WrittenJump]) -> int:
    """Record jumps before they are written, for a later hwmon that finds them.

    Returns how many there are now.
    """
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
    whole_entries = data[: len(data) // _JUMP.size * _JUMP.size]
    return [
        WrittenJump(address, original[:size], written[: len(original[:size])], resumes_at)
        for address, resumes_at, size, original, written in _JUMP.iter_unpack(whole_entries)
    ]
