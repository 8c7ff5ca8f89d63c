"""Take page faults with and without a counter, to learn what counting one of the kernel's events costs."""

import contextlib
import mmap
import os
import time

from hwmon.kernel import libc, perf

_PAGES = 128
_ROUNDS = 10
_PAGE_FAULTS = perf.DUMMY._replace(config=perf.PERF_COUNT_SW_PAGE_FAULTS)


def added_ns(is_patched: bool) -> float:
    """For a patched thread, the kernel also writes a record of each event. Raises OSError."""
    alone = _fault_ns()
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(os.close, perf.open_event(_PAGE_FAULTS, 0))
        if is_patched:
            cleanup.callback(os.close, twin := perf.open_event(_PAGE_FAULTS.recording_each(), 0))
            cleanup.enter_context(mmap.mmap(twin, 2 * libc.PAGE_SIZE, prot=mmap.PROT_READ))
        return max(_fault_ns() - alone, 0)


def _fault_ns() -> float:
    times = []
    for _ in range(_ROUNDS):
        with mmap.mmap(-1, _PAGES * libc.PAGE_SIZE, mmap.MAP_PRIVATE) as fresh:
            began = time.monotonic_ns()
            fresh[:: libc.PAGE_SIZE]
            times.append(time.monotonic_ns() - began)
    return min(times) / _PAGES
