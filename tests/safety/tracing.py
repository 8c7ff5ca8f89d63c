"""For tests that are themselves the tracer of a target."""

import os
import signal
import sys
import time
import traceback

from hwmon.kernel import ptrace
from hwmon.kernel.arch import arch
from hwmon.kernel.ptrace import StopKind, StopQueue, Tracee
from tests.support import DEADLINE


def in_a_tracer(work, *arguments):
    """Runs `work` in a process of its own. True if that was killed."""
    if not (pid := os.fork()):
        try:
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
            work(*arguments)
            os._exit(0)
        finally:
            traceback.print_exc()
            sys.stderr.flush()
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert status in (0, -signal.SIGKILL)
    return status != 0


def next_stop():
    return ptrace.collect(time.monotonic() + DEADLINE)


def stop(target):
    """As hwmon does: a wait that the stop has ended is set to begin again."""
    tracee = Tracee(target.pid, StopQueue())
    tracee.seize(stop_at_exit=False)
    arch.interrupt(tracee)
    assert next_stop()[1].kind is StopKind.PAUSED
    if call := arch.interrupted_call(tracee, 0):
        arch.restart_call(tracee, call)
    return tracee
