"""The ring buffer into which the kernel writes a task's perf records."""

import _thread
import mmap
import os
import resource
import struct
import time
from collections import deque
from collections.abc import Iterator

from hwmon.kernel import libc, perf
from hwmon.kernel.arch import arch

PERF_RECORD_LOST = 2
PERF_RECORD_COMM = 3
PERF_RECORD_EXIT = 4
PERF_RECORD_THROTTLE = 5
PERF_RECORD_FORK = 7
PERF_RECORD_READ = 8
PERF_RECORD_SAMPLE = 9
PERF_RECORD_MMAP2 = 10
PERF_RECORD_SWITCH = 14
PERF_RECORD_MISC_COMM_EXEC = PERF_RECORD_MISC_SWITCH_OUT = 1 << 13
PERF_RECORD_MISC_SWITCH_OUT_PREEMPT = 1 << 14

DATA_HEAD_OFFSET = 1024
_HEAD, _TAIL = DATA_HEAD_OFFSET // 8, DATA_HEAD_OFFSET // 8 + 1
_HEADER = struct.Struct("IHH")
_FREE_PER_CPU = 516 << 10  # perf_event_mlock_kb, by default
_BUDGET = 64 << 20
_BURST = 32
_SIZE_IN_A_BURST = 256 << 10

# Taking a lock is the only memory barrier that Python has; arm64 needs one around the data.
barrier = _thread.allocate_lock()


def records(data: bytes) -> Iterator[tuple[int, int, bytes]]:
    """Each record's type, flags and body."""
    at = 0
    while at + _HEADER.size <= len(data):
        kind, flags, size = _HEADER.unpack_from(data, at)
        if size < _HEADER.size or at + size > len(data):
            return
        yield kind, flags, data[at + _HEADER.size : at + size]
        at += size


class Ring:
    """Owned by a dummy event, so that the events that write to it can come and go.

    `fd` becomes readable when `wake_at` bytes are waiting. With `overwrite`, the kernel replaces the oldest
    records and does not wait for a reader.
    """

    def __init__(
        self,
        tid: int,
        cpu: int,
        size: int,
        wake_at: int,
        owner: perf.Attr = perf.DUMMY,
        overwrite: bool = False,
    ) -> None:
        owner = owner._replace(wakeup_watermark=wake_at).with_flags(perf.ATTR_WATERMARK)
        self.fd = perf.open_event(owner.monotonic(), tid, cpu)
        self.size = size
        length = libc.PAGE_SIZE + size
        try:  # Python's mmap would cost a second descriptor.
            protection = mmap.PROT_READ if overwrite else mmap.PROT_READ | mmap.PROT_WRITE
            self._address = libc.syscall(arch.SYS_mmap, 0, length, protection, mmap.MAP_SHARED, self.fd, 0)
        except OSError:
            os.close(self.fd)
            raise
        memory = libc.view(self._address, length)
        self._control, self._data = memory[: libc.PAGE_SIZE].cast("Q"), memory[libc.PAGE_SIZE :]

    def waiting(self) -> int:
        return self._control[_HEAD] - self._control[_TAIL]

    def take(self) -> bytes:
        """All that is waiting."""
        tail, length = self._control[_TAIL], min(self.waiting(), self.size)
        data = self._copy(tail, length)
        with barrier:
            self._control[_TAIL] = tail + length
        return data

    def peek(self, offset: int, length: int) -> memoryview:
        """Some of what is waiting, without a copy unless it wraps round. It is valid until it is consumed."""
        start = (self._control[_TAIL] + offset) % self.size
        if start + length > self.size:
            return memoryview(self._copy(start, length))
        with barrier:
            return self._data[start : start + length]

    def consume(self, length: int) -> None:
        with barrier:
            self._control[_TAIL] += length

    def latest(self, length: int) -> bytes:
        """The last bytes that were written."""
        head = self._control[_HEAD]
        return self._copy(max(head - length, 0), min(head, length))

    def _copy(self, position: int, length: int) -> bytes:
        with barrier:
            start = position % self.size
            wrapped = max(0, start + length - self.size)
            return b"".join((self._data[start : start + length], self._data[:wrapped]))

    def close(self) -> None:
        self._control.release()
        self._data.release()
        libc.syscall(arch.SYS_munmap, self._address, libc.PAGE_SIZE + self.size)
        os.close(self.fd)


def lockable_bytes() -> int:
    """As much as hwmon's rings may take together."""
    limit, _ = resource.getrlimit(resource.RLIMIT_MEMLOCK)
    unlimited = os.geteuid() == 0 or limit == resource.RLIM_INFINITY
    return _BUDGET if unlimited else min(_BUDGET, limit + _FREE_PER_CPU * (os.cpu_count() or 1))


def largest_ring(tid: int, cpu: int, smallest: int, largest: int, wake_at: int | None = None) -> Ring:
    """Raises OSError if not even `smallest` bytes can be locked."""
    smallest = max(smallest, libc.PAGE_SIZE)
    size = max(smallest, 1 << max(largest, 1).bit_length() - 1)
    while True:
        try:
            return Ring(tid, cpu, size, wake_at or size // 8)
        except OSError as error:
            if isinstance(error, perf.OpenError) or size <= smallest:
                raise
            size //= 2


class RingBudget:
    """Shares out locked memory: large rings for the first threads, smaller ones as it runs low."""

    def __init__(self) -> None:
        self._free = lockable_bytes()
        self._recent: deque[float] = deque([0.0], _BURST)

    def open(self, tid: int, cpu: int, smallest: int, largest: int, wake_at: int | None = None) -> Ring:
        """Raises OSError if not even `smallest` bytes can be locked."""
        self._recent.append(time.monotonic())
        if self._recent[-1] - self._recent[0] < 1:  # Clearing megabytes for each brief thread is slow.
            largest = min(largest, _SIZE_IN_A_BURST)
        ring = largest_ring(tid, cpu, smallest, min(largest, self._free // 8), wake_at)
        self._free -= ring.size
        return ring

    def close(self, ring: Ring) -> None:
        ring.close()
        self._free += ring.size
