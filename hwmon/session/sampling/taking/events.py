"""The events that take samples and report on tasks, and their rings.

Rings belong to CPUs and not to threads, so a thousand threads lock no more memory than one.
"""

import os
import struct
import time
from collections.abc import Callable, Collection, Mapping
from operator import itemgetter
from typing import NamedTuple

from hwmon.errors import CannotMeasureError
from hwmon.kernel import perf, ring, sysfs
from hwmon.kernel.arch import arch
from hwmon.kernel.sandbox import namespaces

_WITH_TID_AND_TIME = perf.PERF_SAMPLE_TID | perf.PERF_SAMPLE_TIME
_ABOUT_TASKS = perf.ATTR_TASK | perf.ATTR_COMM | perf.ATTR_MMAP | perf.ATTR_MMAP2 | perf.ATTR_SAMPLE_ID_ALL
_LARGEST_RING = 8 << 20
_LARGEST_WITHOUT_STACKS = 1 << 20
_LARGEST_FOR_NEWS = 512 << 10
_SPARE_RING = 16 << 10
_FOR_SAMPLES = 0.9
"""The share of the memory that may be locked. A ring's size is rounded down to a power of two."""
_FOR_NEWS = 0.04
_MOST_STACK = 63 << 10
_LEAST_STACK = 512
_SAMPLES_IN_A_RING = 8
_EVENTS_IN_A_BURST = 4096
"""Page faults can come quicker than samples are unwound, so a ring should hold those of 16 MB."""
_SAMPLE_HEAD = 128 + 8 * len(arch.DWARF_IN_SAMPLE)
_LARGEST_NEWS = 512
_HEADER = struct.Struct("IHH")
_TID_AND_TIME = struct.Struct("4xIQ")
_SWITCH = struct.Struct("IH6xIQ")

Record = tuple[int, int, int, int, memoryview | None]
"""A record's time, type, flags, thread and body. A switch has no body."""


class CpuRings(NamedTuple):
    """News of tasks has a ring of its own, so that a burst of samples cannot make it get lost."""

    samples: ring.Ring
    news: ring.Ring


class Rings:
    """The CPUs that the target is `allowed` on share the memory. Any other has small rings.

    `attrs` has the sampling event for each CPU. The kernel tells of a loss only with its next record, which
    may never come, so a ring that is found full counts as one.
    """

    def __init__(self, allowed: Collection[int], attr: perf.Attr, with_stacks: bool) -> None:
        cpus = sysfs.online_cpus()
        spare = (len(cpus) - len(allowed)) * 3 * _SPARE_RING
        each = max(ring.lockable_bytes() - spare, 0) / len(allowed)
        largest = _LARGEST_RING if with_stacks else _LARGEST_WITHOUT_STACKS
        largest *= 4 if has_frame_chain(attr, with_stacks) else 1
        samples = min(int(_FOR_SAMPLES * each), largest)
        news = min(max(int(_FOR_NEWS * each), 4 * _SPARE_RING), _LARGEST_FOR_NEWS)
        try:  # The small ones first, since another profiler of this user may have taken much.
            for_news = {c: ring.largest_ring(0, c, 0, news if c in allowed else _SPARE_RING) for c in cpus}
            self.of_cpu = {
                cpu: CpuRings(ring.largest_ring(0, cpu, 0, samples if cpu in allowed else _SPARE_RING), ours)
                for cpu, ours in sorted(for_news.items(), key=lambda item: item[0] in allowed)
            }
        except perf.OpenError:
            raise
        except OSError:
            raise CannotMeasureError(
                "there is no locked memory left for the buffers of samples. Raise `ulimit -l`, or end this "
                "user's other profilers."
            ) from None
        self.attrs = {
            cpu: _for_ring(attr, each.samples.size, with_stacks) for cpu, each in self.of_cpu.items()
        }
        self.has_lost_samples = False
        self.has_lost_news = False
        self._offset = namespaces.own_clock_offset()

    def now(self) -> int:
        """The present time, on the clock of the records."""
        return time.monotonic_ns() - self._offset

    def read(self, hear: Callable[[list[Record], int], None]) -> None:
        """Give `hear` the records in order, and the time up to which they are complete.

        A later record may have a cause in a ring that has just been passed, so it stays for the next time.
        """
        now = self.now()
        records = list[Record]()
        used = []
        for cpu, (samples, news) in self.of_cpu.items():
            if waiting := samples.waiting():
                self.has_lost_samples |= (
                    waiting > samples.size - self.attrs[cpu].sample_stack_user - 2 * _SAMPLE_HEAD
                )
                used.append((samples, _add_samples(samples, waiting, now, records)))
            if waiting := news.waiting():
                self.has_lost_news |= waiting > news.size - _LARGEST_NEWS
                used.append((news, _add_news(news.peek(0, waiting), now, records)))
        records.sort(key=itemgetter(0))
        hear(records, now)
        for each, length in used:
            each.consume(length)


def _add_samples(samples: ring.Ring, waiting: int, now: int, records: list[Record]) -> int:
    """Returns how many bytes they take. Most of a sample is never looked at, so they are not copied."""
    at = 0
    while at < waiting:
        size = _HEADER.unpack(samples.peek(at, _HEADER.size))[2]
        if (record := _record(samples.peek(at, size)))[0] > now:
            break
        records.append(record)
        at += size
    return at


def _add_news(data: memoryview, now: int, records: list[Record]) -> int:
    """A server makes 100,000 switches in a second, so a run of those is read in one go."""
    at = 0
    kinds = data.cast("I")
    while at < len(data):
        if kinds[at // 4] == ring.PERF_RECORD_SWITCH:
            for kind, flags, tid, when in _SWITCH.iter_unpack(
                data[at : len(data) - (len(data) - at) % _SWITCH.size]
            ):
                if kind != ring.PERF_RECORD_SWITCH:
                    break
                if when > now:
                    return at
                records.append((when, kind, flags, tid, None))
                at += _SWITCH.size
            continue
        size = _HEADER.unpack_from(data, at)[2]
        if (record := _record(data[at : at + size]))[0] > now:
            break
        if record[1] != ring.PERF_RECORD_LOST:
            records.append(record)
        at += size
    return at


def _record(data: memoryview) -> Record:
    kind, flags, size = _HEADER.unpack_from(data)
    ids = _HEADER.size + 8 if kind == ring.PERF_RECORD_SAMPLE else size - _TID_AND_TIME.size
    tid, when = _TID_AND_TIME.unpack_from(data, ids)
    return when, kind, flags, tid, data[_HEADER.size :]


def has_frame_chain(attr: perf.Attr, with_stacks: bool) -> bool:
    """Whether the kernel is asked to follow the frame pointers too, since the copies may be small."""
    return with_stacks and attr.is_counted_by_the_kernel


def _for_ring(attr: perf.Attr, ring_size: int, with_stacks: bool) -> perf.Attr:
    """A sample takes the full size of its copy in the ring, so a small ring gets less of each stack."""
    attr = attr._replace(sample_type=perf.PERF_SAMPLE_IP | _WITH_TID_AND_TIME)
    if has_frame_chain(attr, with_stacks):
        attr = attr._replace(sample_type=attr.sample_type | perf.PERF_SAMPLE_CALLCHAIN)
        attr = attr.with_flags(perf.ATTR_EXCLUDE_CALLCHAIN_KERNEL)
    if with_stacks:
        burst = _EVENTS_IN_A_BURST // attr.sample_period if attr.is_counted_by_the_kernel else 0
        room = ring_size // max(burst, _SAMPLES_IN_A_RING) - _SAMPLE_HEAD
        attr = attr._replace(
            sample_type=attr.sample_type | perf.PERF_SAMPLE_REGS_USER | perf.PERF_SAMPLE_STACK_USER,
            sample_regs_user=arch.UNWIND_REGISTERS,
            sample_stack_user=min(max(room, _LEAST_STACK), _MOST_STACK) // 8 * 8,
        )
    return attr.with_flags(perf.ATTR_DISABLED | perf.ATTR_SAMPLE_ID_ALL).monotonic()


def news_attr(with_switches: bool) -> perf.Attr:
    flags = _ABOUT_TASKS | perf.ATTR_DISABLED | perf.ATTR_CONTEXT_SWITCH * with_switches
    return perf.DUMMY._replace(sample_type=_WITH_TID_AND_TIME).with_flags(flags).monotonic()


class EventOnCpus:
    """One event of a task, or of all tasks, with a copy for each CPU. It begins switched off."""

    def __init__(self, tid: int, copies: Mapping[int, tuple[perf.Attr, ring.Ring]], flags: int) -> None:
        self._fds: list[int] = []
        try:
            for cpu, (attr, its_ring) in copies.items():
                self._fds.append(perf.open_event(attr.with_flags(flags), tid, cpu))
                perf.share_ring(self._fds[-1], its_ring.fd)
        except OSError:
            self.close()
            raise

    def switch(self, on: bool) -> None:
        for fd in self._fds:
            perf.switch(fd, on)

    def close(self) -> None:
        while self._fds:
            os.close(self._fds.pop())
