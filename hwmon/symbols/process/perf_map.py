"""Names of generated code, from the /tmp/perf-PID.map that node, a JVM or Python writes for profilers."""

import math
import os
import re
import stat
import time
from bisect import bisect_left, bisect_right
from typing import NamedTuple

from hwmon.kernel import procfs

_ENTRY = re.compile(rb"^(?:0x)?([0-9a-fA-F]{1,16}) +(?:0x)?([0-9a-fA-F]{1,16}) +(\S.*?)\r?$", re.MULTILINE)
_CHUNK = 1 << 20
_TAIL = 256
_CLOCK_SLACK = 2.0
"""Seconds by which a file's time may seem to lie before that of the process that wrote it."""


class _Range(NamedTuple):
    end: int
    name: str
    replaced: str
    written: int


class CodeRanges:
    """Runtimes reuse memory, so a new range replaces all those that it overlaps.

    The lines have no times. A sample from before the latest write may be of either code, and gets both names.
    """

    def __init__(self) -> None:
        self._starts: list[int] = []
        self._ranges: list[_Range] = []

    def add_lines(self, text: bytes, written: int = 0) -> None:
        """Each is START SIZE NAME, with hexadecimal numbers. Any other line is passed over."""
        for start_digits, size_digits, name in _ENTRY.findall(text):
            start, size = int(start_digits, 16), int(size_digits, 16)
            if not size:
                continue
            first, last = bisect_left(self._starts, start), bisect_left(self._starts, start + size)
            if first and self._ranges[first - 1].end > start:
                first -= 1
            replaced = self._ranges[first].name if first < last else ""
            self._starts[first:last] = [start]
            self._ranges[first:last] = [
                _Range(start + size, name.decode(errors="replace"), replaced, written)
            ]

    def name_at(self, address: int, when: float = math.inf) -> str | None:
        index = bisect_right(self._starts, address) - 1
        if index < 0 or address >= (found := self._ranges[index]).end:
            return None
        is_sure = when >= found.written or found.replaced in ("", found.name)
        return found.name if is_sure else f"{found.replaced} or {found.name}"


class PerfMap:
    """The map of the process that thread `tid` belongs to. It can still be read once that has ended."""

    def __init__(self, tid: int) -> None:
        status, fields = procfs.status(tid), procfs.stat(procfs.lineage(tid).pid)
        own_pid = (status.get("NStgid") or status.get("Tgid") or "0").split()[-1]  # As it is in a container.
        self._name = f"perf-{own_pid}.map"
        self._owners = {0, *procfs.ids(tid, "Uid")}
        self._born = _wall_time(int(fields[procfs.STAT_START_TIME])) if fields else time.time()
        self._directory = _temporary_directory(tid)
        self._ranges = CodeRanges()
        self._offset, self._tail = 0, b""

    def name_at(self, address: int, when: float = math.inf) -> str | None:
        """`when` is on the monotonic clock, in ns."""
        return self._ranges.name_at(address, when)

    def refresh(self) -> None:
        """Take in the lines that are new."""
        if self._directory is None:
            return
        try:
            fd = os.open(f"{self._directory}/{self._name}", os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        except OSError:
            return
        try:
            if self._is_its_own(os.fstat(fd)):
                self._read(fd)
        finally:
            os.close(fd)

    def _is_its_own(self, file: os.stat_result) -> bool:
        """Anyone can write in /tmp, and the maps of earlier processes with this PID stay there."""
        is_recent = file.st_mtime > self._born - _CLOCK_SLACK
        return stat.S_ISREG(file.st_mode) and file.st_uid in self._owners and is_recent

    def _read(self, fd: int) -> None:
        if os.pread(fd, len(self._tail), self._offset - len(self._tail)) != self._tail:
            self._ranges, self._offset, self._tail = CodeRanges(), 0, b""  # A JVM writes it all anew.
        while True:
            chunk = os.pread(fd, _CHUNK, self._offset)
            if not (lines := chunk[: chunk.rfind(b"\n") + 1]):
                return
            age = time.time_ns() - os.fstat(fd).st_mtime_ns
            self._ranges.add_lines(lines, time.monotonic_ns() - age)
            self._offset, self._tail = self._offset + len(lines), lines[-_TAIL:]


def _wall_time(ticks_since_boot: int) -> float:
    age = time.clock_gettime(time.CLOCK_BOOTTIME) - ticks_since_boot / os.sysconf("SC_CLK_TCK")
    return time.time() - age


_containers: dict[tuple[int, int], str] = {}


def _temporary_directory(tid: int) -> str | None:
    """A path to the process's /tmp that outlasts the process. For a container's, that takes a descriptor."""
    inside = f"/proc/{tid}/root/tmp"
    try:
        theirs = os.stat(inside)
        if os.path.isdir("/tmp") and os.path.samestat(theirs, os.stat("/tmp")):
            return "/tmp"
        if (key := (theirs.st_dev, theirs.st_ino)) not in _containers:
            _containers[key] = f"/proc/self/fd/{os.open(inside, os.O_PATH)}"
        return _containers[key]
    except OSError:
        return None
