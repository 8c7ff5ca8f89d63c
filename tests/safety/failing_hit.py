"""hwmon, with one ptrace request failing: failing_hit.py HIT REQUEST [ARGUMENT]...

Both numbers count from 1. Hits count only if they have reset the SIGTRAP handler, and requests count from
that hit's stop. It says "injected" on stderr.
"""

import errno
import os
import signal
import sys

from hwmon import cli
from hwmon.kernel.process import signal_bit
from hwmon.kernel.ptrace import Tracee
from hwmon.triggers.thread import WatchedThread

hits_left, requests_left = int(sys.argv.pop(1)), int(sys.argv.pop(1))
claim_trap, request = WatchedThread.claim_trap, Tracee.request


def count_hit(thread):
    global hits_left
    if thread.trap_signal.action.handler and not thread.tracee.signal_set("SigCgt") & signal_bit(
        signal.SIGTRAP
    ):
        hits_left -= 1
    return claim_trap(thread)


def fail_in_turn(*arguments):
    global requests_left
    if hits_left <= 0:
        requests_left -= 1
        if not requests_left:
            os.write(2, b"injected\n")
            raise OSError(errno.ENOMEM, os.strerror(errno.ENOMEM))
    return request(*arguments)


WatchedThread.claim_trap, Tracee.request = count_hit, fail_in_turn
sys.exit(cli.main())
