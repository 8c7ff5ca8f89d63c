"""Have the scheduler run hwmon as soon as it wakes.

From Linux 6.6 a thread that runs may finish its turn first. On a busy machine hwmon would then get to look at
it only once it had gone to sleep. From 6.12, asking for short turns restores the earlier behaviour.
"""

import contextlib
import functools
import os
import struct

from hwmon.kernel import libc, procfs
from hwmon.kernel.sandbox import own_filters
from hwmon.kernel.sandbox.calls import Call

_SETTING = Call("sched_setattr")
_SCHED_ATTR = struct.Struct("I12xi4xQ16x")
"""Its size, the nice value and the length of a turn."""
_SHORTEST_TURN_NS = 100_000


@functools.cache
def ask_for_short_turns() -> None:
    is_filtered = procfs.own_status().get("Seccomp", "0") != "0"
    if os.sched_getscheduler(0) == os.SCHED_OTHER and (not is_filtered or own_filters.survives((_SETTING,))):
        nice = int(procfs.stat(os.getpid())[procfs.STAT_NICE])
        with contextlib.suppress(OSError):
            libc.syscall(
                _SETTING.number, 0, bytearray(_SCHED_ATTR.pack(_SCHED_ATTR.size, nice, _SHORTEST_TURN_NS)), 0
            )
