"""Make one ptrace request of hwmon's fail."""

import errno
import os
import signal
import time

from hwmon.kernel.process import signal_bit
from hwmon.kernel.ptrace import Tracee
from hwmon.triggers.breakpoints.thread import BreakpointThread

requests_left, is_counting = 0, False
claim_signal, before_signal = BreakpointThread.claim_signal, BreakpointThread.before_signal
request, detach = Tracee.request, Tracee.detach


def count_from_hit(thread, number):
    global is_counting
    if number == signal.SIGTRAP and thread.trap_signal.action.handler:
        is_counting |= not thread.tracee.signal_set("SigCgt") & signal_bit(signal.SIGTRAP)
    return claim_signal(thread, number)


def count_from_signal(*arguments):
    global is_counting
    is_counting = True
    return before_signal(*arguments)


def fail_in_turn(*arguments):
    global requests_left
    if is_counting:
        requests_left -= 1
        if not requests_left:
            os.write(2, b"injected\n")
            raise OSError(errno.ENOMEM, os.strerror(errno.ENOMEM))
    return request(*arguments)


def detach_slowly(*arguments):
    """As on a busy machine, where the other threads run for long meanwhile."""
    delay = 0.03 if requests_left <= 0 else 0
    time.sleep(delay)
    detach(*arguments)
    time.sleep(delay)


def fail_request(stop, number):
    """Requests count from `stop` on, and the failure says "injected" on stderr.

    `stop` is "hit", for the first hit that finds the SIGTRAP handler reset, or "signal", for the first signal
    of the program's own.
    """
    global requests_left
    requests_left = number
    if stop == "hit":
        BreakpointThread.claim_signal = count_from_hit
    else:
        BreakpointThread.before_signal = count_from_signal
    Tracee.request, Tracee.detach = fail_in_turn, detach_slowly
