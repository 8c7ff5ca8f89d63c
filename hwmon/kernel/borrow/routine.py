"""A place in the target for the routine that puts a borrowed task back if hwmon is killed.

Mapping memory for it would itself take a borrowed task. So it goes into the last bytes of a page of
code, where these lie beyond the end of the vDSO or of a file's segment.
"""

import contextlib
import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple

from hwmon.kernel import procfs
from hwmon.kernel.arch import recovery
from hwmon.kernel.libc import PAGE_SIZE, retry

PT_LOAD = 1
_ELF_64 = b"\x7fELF\x02"
_HEADER = struct.Struct("32xQQ6xHHHH2x")
_SEGMENT = struct.Struct("I4xQQ16xQ8x")
_SIZE = len(recovery.ROUTINE)


class Slack(NamedTuple):
    """Unused bytes at `address`, for as long as the ELF header at `base` is still `header`."""

    address: int
    base: int
    header: bytes


class Routine:
    """It is in the target only while some task is borrowed."""

    def __init__(self, memory: procfs.Memory, write: Callable[[int, bytes], bool]) -> None:
        self._memory, self._write = memory, write
        self._slack: Slack | None = None
        self._has_looked = False
        self._users = 0
        self._covered = b""

    def find_room(self, tid: int) -> Slack | None:
        """This needs a descriptor only the first time, and after the place was unmapped."""
        slack = self._slack
        if not self._has_looked or (slack and self._read(slack.base, _HEADER.size) != slack.header):
            mappings = procfs.mappings(tid)
            self._slack = next(slacks(self._read, mappings, recovery.ROUTINE, _SIZE), None)
            self._has_looked = bool(mappings)
        return self._slack

    @contextlib.contextmanager
    def installed(self, tid: int) -> Iterator[int | None]:
        """Gives its address, or None if there is no room."""
        if not (slack := self.find_room(tid)):
            yield None
            return
        if not self._users:
            # If it is there already, a task that a killed hwmon left behind may be in it, and it stays.
            self._covered = self._read(slack.address, _SIZE)
            if len(self._covered) != _SIZE or not self._write(slack.address, recovery.ROUTINE):
                yield None
                return
        self._users += 1
        try:
            yield slack.address
        finally:
            self._users -= 1
            if not self._users and self._read(slack.address, _SIZE) == recovery.ROUTINE:
                self._write(slack.address, self._covered)

    def _read(self, address: int, size: int) -> bytes:
        return retry(self._memory.read, address, size)


def slacks(
    read: Callable[[int, int], bytes], mappings: list[procfs.Mapping], code: bytes, from_end: int
) -> Iterator[Slack]:
    """The places for `code` that lie `from_end` bytes before the end of a mapping.

    The vDSO first. Then files from the lowest, which is the program and cannot be unloaded.
    """
    base, candidates = None, []
    for mapping in mappings:
        if mapping.offset == 0:
            base = mapping
        is_image = mapping.inode or mapping.path == "[vdso]"
        if base and is_image and mapping.permissions == "r-xp" and base.path == mapping.path:
            candidates.append((base.start, mapping))
    for start, mapping in sorted(candidates, key=lambda candidate: candidate[1].path != "[vdso]"):
        slack = Slack(mapping.end - from_end, start, read(start, _HEADER.size))
        if slack.header.startswith(_ELF_64) and _is_unused(read, mapping, slack, code):
            yield slack


def _is_unused(read: Callable[[int, int], bytes], mapping: procfs.Mapping, slack: Slack, code: bytes) -> bool:
    address, base, header = slack
    segments_at, sections_at, segment_size, segments, section_size, sections = _HEADER.unpack(header)
    table = read(base + segments_at, segments * _SEGMENT.size)
    if segment_size != _SEGMENT.size or len(table) != segments * _SEGMENT.size:
        return False
    loads = [segment[1:] for segment in _SEGMENT.iter_unpack(table) if segment[0] == PT_LOAD]
    if not loads or loads[0][0] >= PAGE_SIZE:
        return False
    bias = base + loads[0][0] - loads[0][1]
    spans = [range(bias + start, bias + start + size) for _, start, size in loads]
    if any(span.start < mapping.end and address < span.stop for span in spans):
        return False
    if mapping.inode:
        return any(mapping.end - PAGE_SIZE < span.stop <= address for span in spans)
    # The vDSO is mapped whole, and debuggers read its section headers, which come last.
    is_empty = read(address, len(code)) in (bytes(len(code)), code)
    return is_empty and base + sections_at + sections * section_size <= address
