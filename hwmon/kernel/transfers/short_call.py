"""A call that has returned a part at a stop, and that its thread finishes when it goes on.

The kernel ends a write or a receive that has moved something as soon as a signal is pending. A tracer's
interrupt counts as one, and so does a signal that the program ignores. There is no restarting such a call,
so the thread makes the rest of it in a routine of ours, which returns the sum.

The thread is in that routine only while it runs. Whenever it is stopped, its registers show the program's
own call with the sum so far, to hwmon and to any signal handler.
"""

import contextlib
import os
import time
from collections.abc import Callable

from hwmon.kernel import procfs
from hwmon.kernel.arch import arch, continuation
from hwmon.kernel.borrow.task import overflows_goroutine
from hwmon.kernel.process import IGNORED_BY_DEFAULT, signal_bit
from hwmon.kernel.ptrace import SystemCall, Tracee
from hwmon.kernel.sandbox import filters
from hwmon.kernel.transfers import frame, placement, rest

_Write = Callable[[int, bytes], None]


class ShortCall:
    """A call that has moved `moved` bytes or messages so far. The tracee holds it as its `rest_of_call`."""

    def __init__(self, tracee: Tracee, write: _Write, call: SystemCall, moved: int) -> None:
        self.slept_at: Callable[[], float] = time.monotonic
        """When the stopped thread last went to sleep, or else a later time."""
        self._tracee = tracee
        self._write = write
        self._call = call
        self._moved = moved
        self._is_taken = False
        # These are kept between stops. If each took long, a fast timer would leave the thread no time to run.
        self._plan: rest.Rest | None = None
        self._routines: dict[int, tuple[int, int] | None] = {}
        """The routine and its exit, by return address."""
        self._ignored = 0
        """The signal of the present stop, if that is known to be ignored."""
        self._deadline: float | None = None
        self._progress_renews_timeout = False

    def undo(self, registers: memoryview) -> None:
        if not self._is_taken:
            return
        self._is_taken = False
        try:
            routine = placement.routine_around(self._tracee, registers)
            progress = frame.take_out(self._tracee, registers, routine) if routine else None
        except OSError:  # It has stopped being dumpable, say. The routine does not need us.
            self._tracee.rest_of_call = None
            self._tracee.registers()
            return
        if not progress:
            self._tracee.rest_of_call = None
        elif progress.is_over:
            self._settle()
        elif progress.moved > self._moved:
            self._moved = progress.moved
            self._plan = None
            if self._progress_renews_timeout:
                self._deadline = None

    def take(self, deliver: int, is_leaving: bool) -> bool:
        if not self.is_current():
            return False
        if deliver == self._ignored:
            deliver = 0
        self._ignored = 0
        try:
            # Once we have left, no stop will tell us of the signals that are pending now.
            if not _notices_a_signal(self._tracee, deliver, or_pending=is_leaving):
                self._is_taken = self._send_into_routine()
        except ProcessLookupError:
            raise
        except (OSError, MemoryError):  # The call returns its part, as it would for a signal.
            pass
        if not self._is_taken:
            self._settle()
        return self._is_taken

    def is_current(self) -> bool:
        """Whether the stopped thread is still at this call's return. Patching may have moved its code."""
        registers = self._tracee.registers()
        if (registers[arch.SP], registers[arch.RESULT]) != (self._call.sp, self._moved):
            self._tracee.rest_of_call = None
        return self._tracee.rest_of_call is self

    def end_for(self, signal: int) -> None:
        """If the program gets this signal without hwmon too, the part is the right result."""
        if _notices_a_signal(self._tracee, signal, or_pending=False):
            self._settle()
        else:
            self._ignored = signal

    def _settle(self) -> None:
        self._tracee.rest_of_call = None
        continuation.settle(self._tracee, self._call)

    def _send_into_routine(self) -> bool:
        tracee = self._tracee
        call = self._call
        address = self._call.sp - frame.FRAME_BYTES
        if not rest.may_be_short(call.number, call.arguments, self._moved):
            return False
        # A plan without a wait holds only for the file's state when it was made.
        if not (self._plan and self._plan.readiness):
            self._plan = rest.plan(tracee, call, self._moved, address + frame.DATA_AT, _is_sandboxed(tracee))
        if not (plan := self._plan):
            return False
        seconds = self._time_left(plan)
        if seconds == 0 and not plan.readiness:
            return False
        registers = tracee.registers()
        if (pc := registers[arch.PC]) not in self._routines:
            mappings = procfs.mappings(tracee.tid)
            if not _has_room(tracee, mappings, registers, address):
                return False
            self._routines[pc] = placement.place(tracee, mappings, pc, self._write)
        if not (placed := self._routines[pc]):
            return False
        routine, leave_by = placed
        self._write(address, frame.contents(registers, call, plan, leave_by, seconds))
        frame.enter(tracee, routine, plan)
        return True

    def _time_left(self, plan: rest.Rest) -> float | None:
        if not plan.timeout:
            return None
        self._deadline = self._deadline or self.slept_at() + plan.timeout
        self._progress_renews_timeout = plan.progress_renews_timeout
        return max(self._deadline - time.monotonic(), 0)


def find(tracee: Tracee, write: _Write) -> ShortCall | None:
    """At a stop for a signal or an interrupt. What is found becomes the thread's `rest_of_call`."""
    registers = tracee.registers()
    if isinstance(known := tracee.rest_of_call, ShortCall) and known.is_current():
        return known
    call = None
    if routine := placement.routine_around(tracee, registers):  # An earlier hwmon has left it there.
        progress = frame.take_out(tracee, registers, routine)
        if progress and progress.is_over:
            continuation.settle(tracee, progress.call)
        elif progress:
            call = progress.call
    elif may_have_returned_a_part(registers):
        call = continuation.returned_call(tracee, registers)
    found = ShortCall(tracee, write, call, registers[arch.RESULT]) if call else None
    tracee.rest_of_call = found
    return found


def may_have_returned_a_part(registers: memoryview) -> bool:
    arguments = [registers[at] for at in arch.SYSCALL_ARGUMENTS]
    return rest.may_be_short(registers[arch.SYSCALL_IN_PROGRESS], arguments, registers[arch.RESULT])


def _notices_a_signal(tracee: Tracee, deliver: int, or_pending: bool) -> bool:
    if not (deliver or or_pending):
        return False
    own, shared, blocked, ignored, caught = tracee.signal_sets(
        "SigPnd", "ShdPnd", "SigBlk", "SigIgn", "SigCgt"
    )
    arriving = (signal_bit(deliver) if deliver else 0) | ((own | shared) & ~blocked if or_pending else 0)
    return bool(arriving & ~(ignored | IGNORED_BY_DEFAULT & ~caught))


def _is_sandboxed(tracee: Tracee) -> bool:
    if not filters.has_its_own(tracee, launched=False):
        return False
    ancestor = tracee.tid
    while ancestor not in (0, os.getpid()):
        ancestor = procfs.lineage(ancestor).ppid
    return filters.has_its_own(tracee, launched=ancestor != 0)


def _has_room(tracee: Tracee, mappings: list[procfs.Mapping], registers: memoryview, address: int) -> bool:
    """A tracer's write would go through a guard page. The main stack grows for it."""
    stack = procfs.mapping_at(mappings, registers[arch.SP])
    if not stack or stack.permissions[1] != "w" or (address < stack.start and stack.path != "[stack]"):
        return False

    def read(start: int, size: int) -> bytes:
        with contextlib.suppress(OSError):
            return tracee.read(start, size) if procfs.mapping_at(mappings, start) else b""
        return b""

    return not overflows_goroutine(read, registers, address)
