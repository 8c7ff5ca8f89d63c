"""Keep the deadline of a wait that only a tracer makes the kernel interrupt.

A stop of ours, or a signal that the program ignores, ends calls such as epoll_wait with EINTR. We restart
them, which begins their timeout again, and so we end them ourselves when the first timeout is up.
A call that has moved some bytes returns their number instead, and kernel/transfers/ finishes it.

The kernel goes on with a sleep or a poll by itself, through restart_syscall. Where a sandbox may kill for
that call, these are begun again like the others.
"""

import contextlib
import errno
import math
import os
import struct
import time
from typing import NamedTuple

from hwmon.kernel import editor, perf, procfs, ring
from hwmon.kernel.arch import arch, continuation
from hwmon.kernel.poller import Poller
from hwmon.kernel.ptrace import SLEEP_GOES_ON, SystemCall, Tracee
from hwmon.kernel.sandbox import filters, namespaces
from hwmon.kernel.sandbox.calls import Call
from hwmon.kernel.transfers import short_call
from hwmon.kernel.transfers.descriptors import SO_RCVTIMEO
from hwmon.kernel.transfers.rest import MSG_WAITALL
from hwmon.session.traced import wait_timeouts
from hwmon.session.traced.task_records import SmallRings

_GOING_ON = (Call("restart_syscall"),)
_ALL_OR_NOTHING = ("epoll_wait", "epoll_pwait", "epoll_pwait2", "rt_sigtimedwait", "semtimedop")
_FLAGS_ARGUMENT = {"recvfrom": 3, "recvmsg": 2}

_SWITCHES = perf.DUMMY.with_flags(perf.ATTR_CONTEXT_SWITCH).timestamped()
_SWITCH = struct.Struct("4xH2xQ")
_SWITCHES_READ = 16
_BRIEF_LIFE = 0.01
"""Seconds. A thread's switches are recorded from this age on, which spares the many that end sooner."""
_WAKING_NS = 200_000
_PROCESSOR_FIELD = 36


class _Wait(NamedTuple):
    call: SystemCall
    deadline: float
    result: int


class Waits:
    """The waits of one traced thread.

    While `current` is set, the thread must be resumed to stop at system calls.
    """

    def __init__(
        self,
        tracee: Tracee,
        rings: SmallRings,
        poller: Poller,
        asleep: tuple[float, int] | None,
        launched: bool,
    ) -> None:
        """`asleep` is from `asleep_since`, before the attach."""
        self.current: _Wait | None = None
        self.was_followed = False
        """Whether `follow_to_its_end` has ever found it in a wait."""
        self._tracee = tracee
        self._rings = rings
        self._poller = poller
        self._switches: ring.Ring | None = None
        self._recorded_from = 0.0
        self._asleep = asleep
        self._launched = launched
        self._in_call = False
        self._closed = False
        self._slept_at: float | None = None
        """When a call that may have been cut short began to wait.

        It is kept from its exit to the next stop.
        """
        poller.after(_BRIEF_LIFE, self._record_switches)

    def after_stop(self, signal: int, leaving: bool) -> None:
        """At a stop that may have interrupted a call. `signal` is the one that is to be delivered."""
        tracee = self._tracee
        slept_at = self._slept_at
        self._slept_at = None
        if short := editor.keep_call_whole(tracee):
            short.slept_at = lambda: slept_at or self._began()
            short.end_for(signal)
        if call := arch.interrupted_call(tracee, signal) or self._sleep_to_repeat(signal):
            self._restart_or_end(call)
        # An earlier stop may have restarted it, and the thread not have run since.
        if leaving and (wait := self.current) and wait.deadline < math.inf and self._is_at(wait.call):
            with contextlib.suppress(OSError):
                wait_timeouts.shorten(tracee, wait.call, wait.deadline)

    def at_system_call(self) -> None:
        """The stop at the entry of a call, or at its exit."""
        registers = self._tracee.registers()
        if short_call.may_have_returned_a_part(registers) and continuation.is_syscall_exit(registers):
            self._slept_at = self._began()
            self.current = None
            arch.interrupt(self._tracee)  # This stop has taken the place of any that cut the call short.
            return
        is_eintr = registers[arch.RESULT] == -errno.EINTR % (1 << 64)
        is_sleep = registers[arch.RESULT] == SLEEP_GOES_ON and self._may_die_for_going_on()
        if not (wait := self.current):
            if is_sleep or (is_eintr and registers[arch.SYSCALL_IN_PROGRESS] in arch.WAITS):
                arch.interrupt(self._tracee)
            return
        place = registers[arch.SYSCALL_IN_PROGRESS], registers[arch.SP], registers[arch.PC]
        self._in_call = not self._in_call
        is_cut_short = not self._in_call and (is_eintr or is_sleep)
        if place != (wait.call.number, wait.call.sp, wait.call.pc) or not (self._in_call or is_cut_short):
            self.current = None
        elif is_cut_short or wait.deadline <= time.monotonic():
            arch.interrupt(self._tracee)  # Only that kind of stop can restart or end the call.

    def follow_to_its_end(self) -> bool:
        """Have the running thread stop when its wait ends. False if it is in none, or will stop already."""
        if self.current:
            return False
        try:
            if not _is_in_restartable_wait(self._tracee.tid):
                return False
        except OSError:
            return False
        self.was_followed = True
        arch.interrupt(self._tracee)
        return True

    def switch_event(self) -> int | None:
        """The descriptor of the event that records the thread's switches, from now on at the latest."""
        self._record_switches()
        return self._switches.fd if self._switches else None

    def close(self) -> None:
        self._closed = True
        self.current = None
        switches = self._switches
        self._switches = None
        if switches:
            self._rings.close(switches)

    def _is_at(self, call: SystemCall) -> bool:
        registers = self._tracee.registers()
        return registers[arch.SP] == call.sp and 0 <= call.pc - registers[arch.PC] <= 2 * len(arch.SYSCALL)

    def _restart_or_end(self, call: SystemCall) -> None:
        if not (self.current and self.current.call == call):
            self.current = None
            with contextlib.suppress(OSError):  # Late is better than an EINTR that it does not expect.
                self.current = self._time(call)
        self._asleep = None
        self._in_call = False
        if (wait := self.current) and wait.deadline <= time.monotonic():
            self.current = None
            arch.end_call(self._tracee, call, wait.result)
        else:
            arch.restart_call(self._tracee, call)

    def _sleep_to_repeat(self, signal: int) -> SystemCall | None:
        call = arch.interrupted_sleep(self._tracee, signal)
        return call if call and self._may_die_for_going_on() else None

    def _may_die_for_going_on(self) -> bool:
        try:
            return bool(filters.objection(self._tracee, self._launched, _GOING_ON))
        except ProcessLookupError:
            raise
        except OSError:  # We are out of descriptors.
            return False

    def _record_switches(self) -> None:
        if not (self._closed or self._recorded_from):
            self._switches = self._rings.open(self._tracee.tid, _SWITCHES, overwrite=True)
            self._recorded_from = time.monotonic()

    def _time(self, call: SystemCall) -> _Wait | None:
        seconds, result = wait_timeouts.timeout(self._tracee, call)
        if seconds <= 0:
            return _Wait(call, math.inf, 0) if self.was_followed and call.number in arch.WAITS else None
        left = wait_timeouts.time_left(self._tracee, call)
        wait = _Wait(call, self._began() + seconds if left is None else time.monotonic() + left, result)
        self._poller.after(wait.deadline - time.monotonic(), lambda: self._time_is_up(wait))
        return wait

    def _time_is_up(self, wait: _Wait) -> None:
        if self.current is wait:
            arch.interrupt(self._tracee)

    def _began(self) -> float:
        """When the wait began, or else a later time: it must not end early."""
        if self._asleep and self._asleep[1] + 1 == _times_asleep(self._tracee.tid):
            return self._asleep[0]
        if not self._switches:
            return time.monotonic()
        # From the latest: it stopped for us, had run briefly since it woke, and had gone to sleep.
        records = list(_SWITCH.iter_unpack(self._switches.latest(_SWITCHES_READ * _SWITCH.size)))
        awake = 0
        are_all = self._switches.waiting() <= _SWITCHES_READ * _SWITCH.size
        while len(records) > 1 and awake <= _WAKING_NS:
            awake += records.pop()[1] - records.pop()[1]
            if awake > _WAKING_NS or not (records or are_all):
                break
            if not records:
                return self._recorded_from
            if not records[-1][0] & ring.PERF_RECORD_MISC_SWITCH_OUT_PREEMPT:
                return float((records[-1][1] + namespaces.own_clock_offset()) / 1e9)
        return time.monotonic()


def asleep_since(tid: int) -> tuple[float, int] | None:
    """For a thread that is not traced yet and is in a wait: since when, and how often it has slept."""
    call = procfs.system_call(tid)
    if not (call and call[0] in wait_timeouts.NAMES):
        return None
    if call[0] in arch.SLEEPS and procfs.status(tid).get("Seccomp") == "0":  # The kernel keeps its deadline.
        return None
    theirs = procfs.scheduling(tid)
    fields = procfs.stat(tid)
    allowed = os.sched_getaffinity(0)
    if not fields or theirs.get("nr_voluntary_switches") != str(_times_asleep(tid)):
        return None
    # The scheduler's clock differs from one CPU to the next.
    with contextlib.suppress(OSError):
        os.sched_setaffinity(0, [int(fields[_PROCESSOR_FIELD])])
        try:
            os.sched_yield()
            ours = procfs.scheduling(os.getpid())
        finally:
            os.sched_setaffinity(0, allowed)
        asleep_ms = float(ours.get("se.exec_start", 0)) - float(theirs["se.exec_start"])
        return time.monotonic() - max(asleep_ms, 0) / 1000, int(theirs["nr_voluntary_switches"])
    return None


def _is_in_restartable_wait(tid: int) -> bool:
    """Whether it is in a wait that a signal would end with EINTR, and that a stop cannot leave half done."""
    number, *arguments = procfs.system_call(tid) or [-1]
    name = arch.WAITS.get(number)
    if name not in wait_timeouts.RECEIVING or name == "recvmmsg":
        return name in _ALL_OR_NOTHING
    if name in _FLAGS_ARGUMENT and arguments[_FLAGS_ARGUMENT[name]] & MSG_WAITALL:
        return False
    return wait_timeouts.socket_timeout(tid, arguments[0], SO_RCVTIMEO) > 0


def _times_asleep(tid: int) -> int:
    return int(procfs.status(tid).get("voluntary_ctxt_switches", -1))
