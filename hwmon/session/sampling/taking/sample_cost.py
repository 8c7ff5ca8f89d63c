"""Sample ourselves for a few milliseconds, to learn what one sample costs a thread."""

import contextlib
import mmap
import os
import time
from collections.abc import Iterator
from itertools import pairwise

from hwmon.kernel import perf, ring
from hwmon.kernel.libc import PAGE_SIZE

_USUAL_NS = 5_000
_PERIOD_NS = 100_000
_PERIODS = 30
_PAGES = 128
_ROUNDS = 3
_SLEEPS = 15
_LEAST_SWITCH_NS = 500


def sample_ns(attr: perf.Attr) -> float:
    """A clock or a CPU's counter interrupts the thread. Any other event finds it in the kernel already."""
    in_kernel = attr.type in (perf.PERF_TYPE_TRACEPOINT, perf.PERF_TYPE_SOFTWARE) and not attr.is_clock
    like = perf.Attr(
        perf.PERF_TYPE_SOFTWARE,
        perf.PERF_COUNT_SW_PAGE_FAULTS if in_kernel else perf.PERF_COUNT_SW_CPU_CLOCK,
        1 if in_kernel else _PERIOD_NS,
        attr.sample_type,
        flags=perf.USER_ONLY,
        sample_regs_user=attr.sample_regs_user,
        sample_stack_user=attr.sample_stack_user,
    ).monotonic()
    try:
        return _added_to_a_fault(like) if in_kernel else _interruption(like)
    except OSError:
        return _USUAL_NS


def switch_ns(attr: perf.Attr) -> float:
    """What it adds to each of a thread's turns on a CPU to stop and start its timer, and to record both."""
    bare = []
    sampled = []
    with contextlib.suppress(OSError):
        for _ in range(_ROUNDS):
            bare += _sleep_costs()
            with _sampling(attr._replace(flags=perf.USER_ONLY | perf.ATTR_CONTEXT_SWITCH).monotonic()):
                sampled += _sleep_costs()
        return max(_median(sampled) - _median(bare), _LEAST_SWITCH_NS)
    return _USUAL_NS


def _sleep_costs() -> list[int]:
    times = [time.thread_time_ns()]
    for _ in range(_SLEEPS):
        time.sleep(1e-6)
        times.append(time.thread_time_ns())
    return [later - earlier for earlier, later in pairwise(times)]


def _interruption(attr: perf.Attr) -> float:
    """The median time of a sample's interrupt, which shows as a gap between two readings of the clock."""
    with _sampling(attr):
        times = [time.monotonic_ns()]
        end = time.thread_time_ns() + _PERIODS * _PERIOD_NS
        while time.thread_time_ns() < end:
            times += [time.monotonic_ns() for _ in range(500)]
    gaps = sorted((later - earlier for earlier, later in pairwise(times)), reverse=True)
    return gaps[_PERIODS // 2]


def _added_to_a_fault(attr: perf.Attr) -> float:
    bare = []
    sampled = []
    for _ in range(_ROUNDS):
        bare += _fault_times()
        with _sampling(attr):
            sampled += _fault_times()
    return max(_median(sampled) - _median(bare), 0)


def _median(times: list[int]) -> int:
    return sorted(times)[len(times) // 2]


def _fault_times() -> list[int]:
    times = []
    with mmap.mmap(-1, _PAGES * PAGE_SIZE, mmap.MAP_PRIVATE) as memory:
        for at in range(0, len(memory), PAGE_SIZE):
            began = time.monotonic_ns()
            memory[at] = 1
            times.append(time.monotonic_ns() - began)
    return times


@contextlib.contextmanager
def _sampling(attr: perf.Attr) -> Iterator[None]:
    size = max(PAGE_SIZE, 1 << attr.sample_stack_user.bit_length())
    with contextlib.closing(ring.Ring(0, -1, size, size, overwrite=True)) as records:
        fd = perf.open_event(attr, 0)
        try:
            perf.share_ring(fd, records.fd)
            yield
        finally:
            os.close(fd)
