"""Trace a child that signals itself, to learn what a bare stop costs a thread."""

import contextlib
import os
import signal
import time
from itertools import pairwise

from hwmon.kernel import libc
from hwmon.kernel.ptrace import StopQueue, Tracee

_STOPS = 60


def stop_ns() -> float:
    """Raises OSError if the child cannot be traced."""
    waiting, go = os.pipe()
    pid = os.fork()
    if pid == 0:
        try:
            os.close(go)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGURG])
            if os.read(waiting, 1):
                for _ in range(_STOPS):
                    os.kill(os.getpid(), signal.SIGURG)
        finally:
            os._exit(0)
    tracee = Tracee(pid, StopQueue())
    times = []
    try:
        tracee.seize()
        os.write(go, b"!")
        for _ in range(_STOPS):
            if not os.WIFSTOPPED(os.waitpid(pid, 0)[1]):
                raise ProcessLookupError
            times.append(time.monotonic_ns())
            if len(times) < _STOPS:
                tracee.resume()
    finally:
        os.close(waiting)
        os.close(go)
        reap(tracee)
    return sorted(later - earlier for earlier, later in pairwise(times))[_STOPS // 2]


def reap(tracee: Tracee) -> None:
    """End a probe's child. It may be stopped at its exit, where a kill does nothing."""
    with contextlib.suppress(ProcessLookupError, ChildProcessError):
        libc.retry(os.waitid, os.P_PID, tracee.tid, os.WEXITED | os.WNOHANG | os.WNOWAIT)  # Still ours?
        libc.retry(os.kill, tracee.tid, signal.SIGKILL)
        with contextlib.suppress(ProcessLookupError):
            libc.retry(tracee.detach)
        while os.WIFSTOPPED(libc.retry(os.waitpid, tracee.tid, 0)[1]):
            libc.retry(tracee.detach)
