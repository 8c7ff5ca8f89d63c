"""The kernel's record of each time that a thread leaves a CPU or gets one."""

import mmap
import struct

from hwmon.kernel import libc, ring
from hwmon.kernel.arch import arch

_RECORD = struct.Struct("2Q")
"""A header and a time."""
# Bits of a header.
LEFT = ring.PERF_RECORD_MISC_SWITCH_OUT << 32
PREEMPTED = ring.PERF_RECORD_MISC_SWITCH_OUT_PREEMPT << 32
_SIZE = libc.PAGE_SIZE


class SwitchRecords:
    """A second view of a ring of one page, whose oldest records the kernel overwrites.

    The ring belongs to the tracer or to the probes, so this costs the thread nothing. It outlasts `event`.
    """

    def __init__(self, event: int) -> None:
        self._address = libc.syscall(arch.SYS_mmap, 0, 2 * _SIZE, mmap.PROT_READ, mmap.MAP_SHARED, event, 0)
        self._head = libc.view(self._address + ring.DATA_HEAD_OFFSET, 8).cast("Q")
        self._data = libc.view(self._address + _SIZE, _SIZE)
        self._position = self._head[0]

    def has_news(self) -> bool:
        return self._head[0] != self._position

    def latest(self) -> tuple[int, int]:
        """The latest record's header and time, which are 0 before the first."""
        header, when = _RECORD.unpack_from(self._data, (self._head[0] - _RECORD.size) % _SIZE)
        return header, when

    def take(self) -> tuple[list[int], float]:
        """The header and time of each new record in turn, and the share of the new records that they are."""
        first = self._position
        head = self._head[0]
        with ring.barrier:
            page = bytes(self._data)
        with ring.barrier:  # The record after the latest may be half written.
            oldest = max(first, self._head[0] + _RECORD.size - _SIZE)
        self._position = head
        start = oldest % _SIZE
        length = max(head - oldest, 0)
        words = memoryview(page + page)[start : start + length].cast("Q").tolist()
        return words, length / max(head - first, 1)

    def close(self) -> None:
        self._head.release()
        self._data.release()
        libc.syscall(arch.SYS_munmap, self._address, 2 * _SIZE)
