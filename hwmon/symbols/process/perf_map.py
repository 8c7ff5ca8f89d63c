"""Names of generated code, from the /tmp/perf-PID.map that node, a JVM or Python writes for profilers."""

import os
import re
import stat
import time
from bisect import bisect_left, bisect_right

from hwmon.kernel import procfs

_ENTRY = re.compile(rb"^(?:0x)?([0-9a-fA-F]{1,16}) +(?:0x)?([0-9a-fA-F]{1,16}) +(\S.*?)\r?$", re.MULTILINE)
_CHUNK = 1 << 20
_TAIL = 256
_CLOCK_SLACK = 2.0
"""Seconds by which a file's time may seem to lie before that of the process that wrote it."""


class CodeRanges:
    """Runtimes reuse memory, so a new range replaces all those that it overlaps."""

    def __init__(self) -> None:
        self._starts: list[int] = []
        self._ranges: list[tuple[int, str]] = []

    def add_lines(self, text: bytes) -> None:
        """Each is START SIZE NAME, with hexadecimal numbers. Any other line is passed over."""
        for start_digits, size_digits, name in _ENTRY.findall(text):
            start, size = int(start_digits, 16), int(size_digits, 16)
            if not size:
                continue
            first, last = bisect_left(self._starts, start), bisect_left(self._starts, start + size)
            if first and self._ranges[first - 1][0] > start:
                first -= 1
            self._starts[first:last] = [start]
            self._ranges[first:last] = [(start + size, name.decode(errors="replace"))]

    def name_at(self, address: int) -> str | None:
        index = bisect_right(self._starts, address) - 1
        return self._ranges[index][1] if index >= 0 and address < self._ranges[index][0] else None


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

    def name_at(self, address: int) -> str | None:
        return self._ranges.name_at(address)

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
            self._ranges.add_lines(lines)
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
