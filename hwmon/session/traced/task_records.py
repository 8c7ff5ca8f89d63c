"""What the kernel records of a traced thread, and ptrace does not tell: all its children, and new code."""

import os
import resource
import struct
from collections.abc import Callable

from hwmon.kernel import perf, procfs, ring
from hwmon.kernel.libc import PAGE_SIZE
from hwmon.kernel.poller import Poller

_FORK = struct.Struct("8xI")
_MAPPING = struct.Struct("8xQQQ8xQ16x")
_MOST_RINGS = 1024
_KERNEL_WORKER = 0x10 | 0x4000  # PF_IO_WORKER and PF_USER_WORKER: they run no code of the program's.
_FLAGS_FIELD = 6


class SmallRings:
    """One-page rings for hwmon's own needs. The counters and the engines have first call on the limits."""

    def __init__(self) -> None:
        self._left = min(_MOST_RINGS, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 8)
        if os.geteuid() != 0 and (locked := resource.getrlimit(resource.RLIMIT_MEMLOCK)[0]) >= 0:
            self._left = min(self._left, (locked + (1 << 20)) // 4 // (2 * PAGE_SIZE))

    def open(self, tid: int, owner: perf.Attr, overwrite: bool = False) -> ring.Ring | None:
        if self._left <= 0:
            return None
        try:
            opened = ring.Ring(tid, -1, PAGE_SIZE, PAGE_SIZE if overwrite else 1, owner, overwrite)
        except OSError:
            return None
        self._left -= 1
        return opened

    def close(self, opened: ring.Ring) -> None:
        self._left += 1
        opened.close()


class TaskRecords:
    """`born` gets the id of each task that the thread starts, and `mapped` each file's code that it maps."""

    def __init__(
        self,
        tid: int,
        rings: SmallRings,
        poller: Poller,
        born: Callable[[int], None],
        mapped: Callable[[procfs.Mapping], None] | None,
    ) -> None:
        flags = perf.ATTR_TASK | (perf.ATTR_MMAP | perf.ATTR_MMAP2 | perf.ATTR_COMM if mapped else 0)
        self._rings = rings
        self._poller = poller
        self._born = born
        self._mapped = mapped
        self._in_exec = False
        self._ring = rings.open(tid, perf.DUMMY.with_flags(flags))
        if self._ring:
            poller.watch(self._ring.fd, self.read, edge=True)

    def read(self) -> None:
        if not self._ring:
            return
        for kind, flags, body in ring.records(self._ring.take()):
            if kind == ring.PERF_RECORD_FORK:
                self._born(_FORK.unpack_from(body)[0])
            elif kind == ring.PERF_RECORD_COMM and flags & ring.PERF_RECORD_MISC_COMM_EXEC:
                self._in_exec = True
            elif kind == ring.PERF_RECORD_MMAP2 and self._mapped and not self._in_exec:
                start, length, offset, inode = _MAPPING.unpack_from(body)
                path = os.fsdecode(body[_MAPPING.size :].partition(b"\0")[0]).removesuffix(procfs.DELETED)
                if inode:
                    self._mapped(procfs.Mapping(start, start + length, "r-xp", offset, inode, path))

    def executed(self) -> None:
        """What the exec itself has mapped is no news to either program."""
        self.read()
        self._in_exec = False

    def close(self) -> None:
        self.read()
        opened = self._ring
        self._ring = None
        if opened:
            self._poller.forget(opened.fd)
            self._rings.close(opened)


def is_kernel_worker(tid: int) -> bool:
    fields = procfs.stat(tid)
    return bool(fields and int(fields[_FLAGS_FIELD]) & _KERNEL_WORKER)
