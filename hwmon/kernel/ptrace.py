"""ptrace(2): a seized task, and its stops as types."""

import contextlib
import functools
import itertools
import os
import signal
import struct
import time
import weakref
from collections import deque
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple, Protocol

from hwmon.kernel import procfs
from hwmon.kernel.libc import address_of, ffi, last_error, lib, retry

PTRACE_PEEKTEXT = 1
PTRACE_PEEKUSER = 3
PTRACE_POKETEXT = 4
PTRACE_POKEUSER = 6
PTRACE_CONT = 7
PTRACE_SINGLESTEP = 9
PTRACE_DETACH = 17
PTRACE_SYSCALL = 24
PTRACE_SYSEMU = 31
PTRACE_SETOPTIONS = 0x4200
PTRACE_GETEVENTMSG = 0x4201
PTRACE_GETSIGINFO = 0x4202
PTRACE_SETSIGINFO = 0x4203
PTRACE_GETREGSET = 0x4204
PTRACE_SETREGSET = 0x4205
PTRACE_SEIZE = 0x4206
PTRACE_INTERRUPT = 0x4207
PTRACE_LISTEN = 0x4208
PTRACE_PEEKSIGINFO = 0x4209
PTRACE_GETSIGMASK = 0x420A
PTRACE_SETSIGMASK = 0x420B
PTRACE_GET_RSEQ_CONFIGURATION = 0x420F

PTRACE_EVENT_FORK = 1
PTRACE_EVENT_VFORK = 2
PTRACE_EVENT_CLONE = 3
PTRACE_EVENT_EXEC = 4
PTRACE_EVENT_EXIT = 6
PTRACE_EVENT_STOP = 128
PTRACE_O_TRACESYSGOOD = 1

NT_PRSTATUS = 1
TRAP_BRKPT = 1
TRAP_TRACE = 2
TRAP_HWBKPT = 4
SI_KERNEL = 0x80
WALL = 0x40000000
SLEEP_GOES_ON = (1 << 64) - 516
"""ERESTART_RESTARTBLOCK: the result of a call that the kernel will finish through restart_syscall."""
UNKNOWN_THREAD = 0
"""Stands for one in another PID namespace, which has ended before we had learnt its id."""
_RESUMING = (PTRACE_CONT, PTRACE_SYSCALL, PTRACE_SYSEMU, PTRACE_SINGLESTEP, PTRACE_DETACH)
_POLL_SECONDS = 0.005
_SIGNAL_CAUSE = struct.Struct("8xi4xQ")
_LONGEST_CALL = 2.0
_ALL_BITS = (1 << 64) - 1


class StopKind(Enum):
    """Why a task stopped."""

    SIGNAL = auto()  # A signal is about to be delivered; the tracer passes it on or drops it.
    JOB_CONTROL = auto()
    PAUSED = auto()  # We interrupted it, it is new, or a job-control stop has ended.
    SPAWNED = auto()
    VFORKED = auto()
    EXECUTED = auto()
    SYSCALL = auto()
    EXITING = auto()
    GONE = auto()


class Stop(NamedTuple):
    kind: StopKind
    signal: int
    status: int


OVERDUE = Stop(StopKind.PAUSED, 0, 0)
"""We had to interrupt a task that we were waiting for."""


class SystemCall(NamedTuple):
    number: int
    arguments: tuple[int, ...]
    sp: int
    pc: int


class SignalFrame(NamedTuple):
    """What a signal handler's return will restore. `place` is the address of the saved `pc`."""

    place: int
    pc: int
    sp: int
    mask: int


class Watchpoint(NamedTuple):
    """A watchpoint: 1, 2, 4 or 8 aligned bytes, and the access ("r", "w" or "rw") that fires it."""

    address: int
    length: int
    access: str


Point = int | Watchpoint
"""A place where a task can be stopped: a code address or a watchpoint."""

_EVENTS = {
    PTRACE_EVENT_FORK: StopKind.SPAWNED,
    PTRACE_EVENT_CLONE: StopKind.SPAWNED,
    PTRACE_EVENT_VFORK: StopKind.VFORKED,
    PTRACE_EVENT_EXEC: StopKind.EXECUTED,
    PTRACE_EVENT_EXIT: StopKind.EXITING,
}
# The option that asks for event N is bit N.
_OPTIONS = PTRACE_O_TRACESYSGOOD | sum(1 << event for event in _EVENTS)


@functools.cache
def decode(status: int) -> Stop:
    if not os.WIFSTOPPED(status):
        return Stop(StopKind.GONE, 0, status)
    number, event = os.WSTOPSIG(status), status >> 16
    if event == PTRACE_EVENT_STOP:
        return Stop(StopKind.PAUSED if number == signal.SIGTRAP else StopKind.JOB_CONTROL, 0, status)
    if event:
        return Stop(_EVENTS[event], 0, status)
    if number == signal.SIGTRAP | 0x80:
        return Stop(StopKind.SYSCALL, 0, status)
    return Stop(StopKind.SIGNAL, number, status)


class StopQueue:
    """The stops of all of this process's children and tracees."""

    def __init__(self) -> None:
        self.postponed: deque[tuple[int, Stop]] = deque()
        """Those that were collected while waiting for another task. They are handled first."""

    def next(self, deadline: float = 0) -> tuple[int, Stop] | None:
        return self.postponed.popleft() if self.postponed else collect(deadline)


def collect(deadline: float = 0) -> tuple[int, Stop] | None:
    """The next stop from the kernel, if one comes before the deadline."""
    while not (found := retry(_collect_now)) and time.monotonic() < deadline:
        with contextlib.suppress(OSError):
            signal.sigtimedwait([signal.SIGCHLD], _POLL_SECONDS)
    return found


def is_our_tracee(tid: int) -> bool:
    """It can also be a child. Unlike a look at /proc, this needs no descriptor."""
    with contextlib.suppress(ChildProcessError):
        retry(os.waitid, os.P_PID, tid, os.WEXITED | os.WNOHANG | os.WNOWAIT | WALL)
        return True
    return False


def _collect_now() -> tuple[int, Stop] | None:
    return signal_keeper.collect() if signal_keeper.is_on else _take_stop(-1)


def _take_stop(wanted: int) -> tuple[int, Stop] | None:
    try:
        tid, status = os.waitpid(wanted, WALL | os.WNOHANG)
    except ChildProcessError:
        return None
    return (tid, decode(status)) if tid else None


class SignalKeeper:
    """Leaves each stop for a signal in the kernel, so that the signal arrives even if we are killed.

    A wait that takes such a stop clears its signal (wait_task_stopped), and only resuming puts it back.
    A tracer that causes SIGTRAPs of its own clears `keeps_traps`.
    """

    def __init__(self) -> None:
        self.is_on = False
        self.keeps_traps = True
        self.tracees: weakref.WeakSet[Tracee] = weakref.WeakSet()
        self.kept: set[int] = set()

    def collect(self) -> tuple[int, Stop] | None:
        found = self._look(os.P_ALL, 0)
        if found and self._is_kept(found):  # It hides the stops of those that come after it.
            each = (self._look(os.P_PID, tracee.tid) for tracee in list(self.tracees))
            found = next((other for other in each if other and not self._is_kept(other)), None)
        if not found:
            return None
        if self._is_signal(found):
            self.kept.add(found.si_pid)
            return found.si_pid, decode(found.si_status << 8 | 0x7F)
        self.kept.discard(found.si_pid)
        return _take_stop(found.si_pid)

    def _is_kept(self, found: os.waitid_result) -> bool:
        return found.si_pid in self.kept and self._is_signal(found)

    def _is_signal(self, found: os.waitid_result) -> bool:
        is_signal = found.si_code == os.CLD_TRAPPED and found.si_status < signal.NSIG
        return is_signal and (self.keeps_traps or found.si_status != signal.SIGTRAP)

    @staticmethod
    def _look(kind: int, tid: int) -> os.waitid_result | None:
        with contextlib.suppress(ChildProcessError):
            return os.waitid(kind, tid, os.WEXITED | os.WNOHANG | os.WNOWAIT | WALL)
        return None


signal_keeper = SignalKeeper()


class RestOfCall(Protocol):
    """Code of ours that a task goes through when it runs on, and that it is never seen in at a stop."""

    def take(self, deliver: int, is_leaving: bool) -> bool:
        """The task is about to be resumed or detached. True if it is now in that code."""

    def undo(self, registers: memoryview) -> None:
        """These have just been read. If they are in that code, take the task out of it."""


class Tracee:
    """A seized task. Any call raises ProcessLookupError if the task was killed meanwhile."""

    def __init__(self, tid: int, stops: StopQueue) -> None:
        self.tid, self._stops = tid, stops
        if signal_keeper.is_on:
            signal_keeper.tracees.add(self)
        self._answer, registers = bytearray(128), bytearray(512)
        self._answer_at, self._answer_words = address_of(self._answer), memoryview(self._answer).cast("Q")
        self._register_vector = memoryview(vector := bytearray(16)).cast("Q")
        self._register_vector[0], self._vector_at = address_of(registers), address_of(vector)
        self.last_registers = memoryview(registers).cast("Q")
        """What `registers` gave last."""
        self._stops_at_exit = False
        self._status_file: procfs.StatusFile | None = None
        self.started_for_us: set[int] = set()
        """The brief threads that it has started in a call of ours."""
        self.filters: tuple[bytes, ...] = ()
        """Those of its seccomp filters that are known."""
        self.rest_of_call: RestOfCall | None = None
        # For architectures that forget which system call a task was in.
        self.blocked_call: list[int] = []
        self.handler_ends_call_at: tuple[int, int] | None = None
        self.settled_call: SystemCall | None = None

    def request(self, request: int, address: int = 0, data: int = 0) -> int:
        result: int = lib.ptrace(request, self.tid, address, data)
        # A peek may well read -1, and the C library then clears errno.
        if result == -1 and (ffi.errno or request not in (PTRACE_PEEKTEXT, PTRACE_PEEKUSER)):
            raise last_error()
        if signal_keeper.kept and request in _RESUMING:
            signal_keeper.kept.discard(self.tid)
        return result

    def status(self) -> dict[str, str]:
        return self._status_file.read() if self._status_file else procfs.status(self.tid)

    def signal_set(self, field: str) -> int:
        """One of SigPnd, SigBlk, SigIgn and SigCgt. Signal N is bit N - 1."""
        return self.signal_sets(field)[0]

    def signal_sets(self, *fields: str) -> list[int]:
        """Several, at one instant."""
        status = self._status_file.pick(fields) if self._status_file else self.status()
        return [int(status.get(field, "0"), 16) for field in fields]

    def keep_status_open(self) -> None:
        self._status_file = self._status_file or procfs.StatusFile(self.tid)

    def close_status(self) -> None:
        opened, self._status_file = self._status_file, None
        if opened:
            opened.close()

    def peek(self, address: int) -> bytes:
        return (self.request(PTRACE_PEEKTEXT, address) & _ALL_BITS).to_bytes(8, "little")

    def read(self, address: int, size: int) -> bytes:
        """For a few words. This takes no descriptor, and raises OSError where nothing is mapped."""
        skipped = address % 8
        words = b"".join(retry(self.peek, at) for at in range(address - skipped, address + size, 8))
        return words[skipped : skipped + size]

    def poke(self, address: int, word: bytes) -> None:
        self.request(PTRACE_POKETEXT, address, int.from_bytes(word, "little"))

    def seize(self, stop_at_exit: bool = True) -> None:
        self.request(PTRACE_SEIZE, 0, _OPTIONS if stop_at_exit else _OPTIONS & ~(1 << PTRACE_EVENT_EXIT))

    def stop_at_exit(self) -> None:
        """For a task that was seized without that, or born to one that was. It must be stopped."""
        if not self._stops_at_exit:
            self.request(PTRACE_SETOPTIONS, 0, _OPTIONS)
            self._stops_at_exit = True

    def is_stopped(self) -> bool:
        try:
            retry(self.event_message)
        except ProcessLookupError:
            return False
        return True

    def resume(self, deliver: int = 0, to_system_call: bool = False) -> None:
        if self.rest_of_call and self.rest_of_call.take(deliver, is_leaving=False):
            to_system_call = False  # From such a stop it could not be taken out again.
        self.request(PTRACE_SYSCALL if to_system_call else PTRACE_CONT, 0, deliver)

    def resume_to_skipped_call(self, deliver: int = 0) -> None:
        """It stops at its next system call, which is not made, and which no seccomp filter sees."""
        self.request(PTRACE_SYSEMU, 0, deliver)

    def step(self, deliver: int = 0) -> None:
        if self.rest_of_call:
            self.registers()
            self.rest_of_call = None
        self.request(PTRACE_SINGLESTEP, 0, deliver)

    def stay_stopped(self) -> None:
        """Leave it in its job-control stop, until SIGCONT."""
        self.request(PTRACE_LISTEN)

    def interrupt(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            self.request(PTRACE_INTERRUPT)

    def detach(self, deliver: int = 0) -> None:
        if self.rest_of_call:
            self.rest_of_call.take(deliver, is_leaving=True)
        self.request(PTRACE_DETACH, 0, deliver)

    def run_to_stop(self, request: int, deliver: int = 0) -> Stop:
        """Resume it and wait for it alone. It is stopped or gone when this ends, in any way."""
        retry(self.request, request, 0, deliver)
        return self._wait_for_stop()

    def _wait_for_stop(self) -> Stop:
        deadline, overdue = time.monotonic() + _LONGEST_CALL, False
        # waitpid(tid) could hang: a killed leader is not reported until its threads are reaped.
        while True:
            if not (found := collect(deadline)):
                retry(self.request, PTRACE_INTERRUPT)
                deadline, overdue = time.monotonic() + _LONGEST_CALL, True
                continue
            tid, stop = found
            if tid == self.tid and stop.kind not in (StopKind.EXITING, StopKind.GONE, StopKind.EXECUTED):
                return OVERDUE if overdue and stop.kind is StopKind.PAUSED else stop
            self._stops.postponed.append(found)
            if tid == self.tid:
                raise ProcessLookupError

    def wait_for_syscall_exit(self) -> Stop:
        """For a task that was left running in a system call, while we may have waited for others."""
        for found in self._stops.postponed:
            tid, stop = found
            if tid == self.tid and stop.kind is StopKind.SYSCALL:
                self._stops.postponed.remove(found)
                return stop
            if tid == self.tid and stop.kind in (StopKind.EXITING, StopKind.GONE):
                raise ProcessLookupError
        return self._wait_for_stop()

    def pause_again(self, deliver: int = 0) -> Stop:
        """Take it to a stop like that of an interrupt, before it runs another instruction of its own."""
        retry(self.interrupt)
        return self.run_to_stop(PTRACE_CONT, deliver)

    def stop_event(self) -> int:
        """The PTRACE_EVENT that it is stopped at, or 0."""
        return max(retry(self.signal_cause)[0], 0) >> 8

    def rseq_area(self) -> int:
        """Where its restartable sequences are registered. 0 if nowhere, and before Linux 5.13."""
        try:
            self.request(PTRACE_GET_RSEQ_CONFIGURATION, 24, self._answer_at)
        except OSError:
            return 0
        return self._answer_words[0]

    def pending_signals(self) -> Iterator[bytearray]:
        """The siginfo of each that waits for this very thread."""
        for position in itertools.count():
            which = bytearray(struct.pack("QIi", position, 0, 1))
            if not self.request(PTRACE_PEEKSIGINFO, address_of(which), self._answer_at):
                break
            yield self._answer.copy()

    def has_pending(self, number: int) -> bool:
        """Whether this signal waits for this very thread, and is not blocked."""
        for info in self.pending_signals():
            if int.from_bytes(info[:4], "little") == number:
                return not self.signal_mask() & 1 << number - 1
        return False

    def event_message(self) -> int:
        self.request(PTRACE_GETEVENTMSG, 0, self._answer_at)
        return self._answer_words[0]

    def signal_cause(self) -> tuple[int, ...]:
        """si_code and si_addr."""
        self.request(PTRACE_GETSIGINFO, 0, self._answer_at)
        return _SIGNAL_CAUSE.unpack_from(self._answer)

    def signal_info(self) -> bytearray:
        self.request(PTRACE_GETSIGINFO, 0, self._answer_at)
        return self._answer.copy()

    def set_signal_info(self, info: bytearray) -> None:
        self.request(PTRACE_SETSIGINFO, 0, address_of(info))

    def signal_mask(self) -> int:
        self.request(PTRACE_GETSIGMASK, 8, self._answer_at)
        return self._answer_words[0]

    def set_signal_mask(self, mask: int) -> None:
        self._answer_words[0] = mask
        self.request(PTRACE_SETSIGMASK, 8, self._answer_at)

    def registers(self) -> memoryview:
        """The general registers, as words. The view is overwritten by the next call."""
        self._register_vector[1] = self.last_registers.nbytes
        self.request(PTRACE_GETREGSET, NT_PRSTATUS, self._vector_at)
        if self.rest_of_call:
            self.rest_of_call.undo(self.last_registers)
        return self.last_registers

    def store_registers(self) -> None:
        """Write back the view that `registers` just gave."""
        self.request(PTRACE_SETREGSET, NT_PRSTATUS, self._vector_at)

    def register_set(self, kind: int, largest: int = 16384) -> bytearray:
        data = bytearray(largest)
        return data[: self._transfer(PTRACE_GETREGSET, kind, data)]

    def store_register_set(self, kind: int, data: bytes | bytearray) -> None:
        self._transfer(PTRACE_SETREGSET, kind, bytearray(data))

    def _transfer(self, request: int, kind: int, data: bytearray) -> int:
        self._answer_words[0], self._answer_words[1] = address_of(data), len(data)
        self.request(request, kind, self._answer_at)
        return self._answer_words[1]
