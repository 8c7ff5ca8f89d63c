"""Keep every thread of an address space out of its code, while that changes."""

import contextlib
import time
from collections.abc import Collection

from hwmon.kernel import procfs
from hwmon.kernel.arch import arch
from hwmon.kernel.editor import DeclinedError
from hwmon.kernel.libc import retry
from hwmon.kernel.ptrace import Tracee

_PATIENCE = 10.0
_QUICK_STOP = 0.002
"""After so many seconds, a thread that has not stopped may be asleep in the kernel, as in vfork."""
_LOOK_AGAIN = 0.000_05


def stop_all(threads: Collection[Tracee]) -> list[Tracee]:
    """Stop the threads, and return those that are stopped.

    The others are in the kernel, and will stop before they leave it.

    The stops stay in the kernel's queue, and the tracer handles them later like any others.
    """
    running = [thread for thread in threads if not thread.is_stopped()]
    for thread in running:
        retry(arch.interrupt, thread)
    began = time.monotonic()
    asleep = set[Tracee]()
    while running := [thread for thread in running if thread not in asleep and not thread.is_stopped()]:
        waited = time.monotonic() - began
        if waited > _PATIENCE:
            raise DeclinedError("one of its threads does not stop")
        if waited > _QUICK_STOP:
            asleep.update(thread for thread in running if _is_asleep(thread))
        with contextlib.suppress(OSError):
            time.sleep(_LOOK_AGAIN)
    return [thread for thread in threads if thread not in asleep or thread.is_stopped()]


def _is_asleep(thread: Tracee) -> bool:
    with contextlib.suppress(OSError):
        return procfs.stat(thread.tid)[:1] not in ([b"R"], [b"t"])
    return False
