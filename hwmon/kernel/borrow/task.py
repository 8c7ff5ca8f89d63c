"""A task that runs our calls.

From the first change to the last, the task is on its way into a routine that restores its mask and its
registers from a block on its stack. We stop it short of that, and restore them ourselves. So whenever
hwmon is killed, the task finishes the call that it is in and goes back to its own work.
"""

import contextlib
import os
import signal
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from hwmon.errors import Objection
from hwmon.kernel import ptrace
from hwmon.kernel.arch import arch, recovery
from hwmon.kernel.libc import retry
from hwmon.kernel.process import signal_bit
from hwmon.kernel.ptrace import NT_PRSTATUS, PTRACE_SYSCALL, StopKind, Tracee
from hwmon.kernel.sandbox import filters
from hwmon.kernel.sandbox.calls import BLOCK_SIGNALS, Call

_ALL_BITS = (1 << 64) - 1
# The kernel resets the handler of a fault that is blocked.
_FAULTS = (signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGTRAP, signal.SIGSYS)
_ALL_BUT_FAULTS = _ALL_BITS - sum(map(signal_bit, _FAULTS))
RED_ZONE = 128
SCRATCH = 128
_FRAMES_OF_A_CALL = 512
_INSIDE_A_CALL = (ptrace.PTRACE_EVENT_EXEC, ptrace.PTRACE_EVENT_FORK, ptrace.PTRACE_EVENT_CLONE)
_WOULD_NOT_SURVIVE = "a call of hwmon's in it could not be made safe against hwmon's being killed"
_RSEQ_SECTION = struct.Struct("8xQQQ")
GETPID = Call("getpid")
CALLS_OF_ANY_BORROW = (GETPID, BLOCK_SIGNALS, *map(Call, recovery.OTHER_CALLS))
"""The system calls that the recovery routine makes, whatever the task is borrowed for."""


class DeclinedError(Exception):
    """A change that is not known to be safe, or that did not work. The message says why."""

    def __init__(self, reason: str, remedy: str = "") -> None:
        super().__init__(reason)
        self.objection = Objection(reason, remedy)


class Host(NamedTuple):
    """What a borrowed task's address space provides.

    `routine` is the address of the recovery routine, if there is room for it. Otherwise our calls are made
    at `find_instruction()`, unless they `must_survive_us`.
    """

    launched: bool
    find_instruction: Callable[[], int]
    read: Callable[[int, int], bytes] = lambda _address, _size: b""
    write: Callable[[int, bytes], bool] = lambda _address, _data: False
    routine: int | None = None
    must_survive_us: bool = False


def _vector_registers(tracee: Tracee) -> tuple[int, bytearray]:
    best, basic = arch.VECTOR_REGISTER_SETS
    try:
        return best, retry(tracee.register_set, best)
    except OSError:
        return basic, tracee.register_set(basic)


def load_syscall(tracee: Tracee, instruction: int, number: int, arguments: tuple[int, ...]) -> None:
    _set_syscall(_registers_at(tracee, instruction), number, arguments)
    tracee.store_registers()


def _registers_at(tracee: Tracee, pc: int) -> memoryview:
    registers = tracee.registers()
    arch.leave_syscall(registers)
    recovery.prepare_to_jump(registers)
    registers[arch.PC] = pc
    return registers


def _set_syscall(registers: memoryview, number: int, arguments: Sequence[int]) -> None:
    registers[arch.SYSCALL_NUMBER] = number
    for register, argument in zip(arch.SYSCALL_ARGUMENTS, arguments, strict=False):
        registers[register] = argument & _ALL_BITS


def _abort_rseq(tracee: Tracee, host: Host, registers: memoryview) -> None:
    """The kernel restarts a restartable sequence after a stop, but not if the task has run elsewhere."""
    if not (area := tracee.rseq_area()):
        return
    section = int.from_bytes(host.read(area + 8, 8), "little")
    if section and len(fields := host.read(section, _RSEQ_SECTION.size)) == _RSEQ_SECTION.size:
        start, length, abort = _RSEQ_SECTION.unpack(fields)
        if start <= registers[arch.PC] < start + length:
            registers[arch.PC] = abort


def overflows_goroutine(read: Callable[[int, int], bytes], registers: Sequence[int], lowest: int) -> bool:
    """Go's stacks are small and lie side by side. A goroutine's record begins with the bounds of its own."""
    bounds = read(registers[arch.GOROUTINE], 16)
    if len(bounds) < 16:
        return False
    low, high = struct.unpack("QQ", bounds)
    return bool(lowest < low <= registers[arch.SP] < high)


class Borrowed:
    """A task that is running our calls. `scratch` is 128 free bytes of its stack."""

    def __init__(self, tracee: Tracee, host: Host) -> None:
        """This changes nothing that the task could notice."""
        self._tracee = tracee
        self._host = host
        self.require(*CALLS_OF_ANY_BORROW)
        if host.must_survive_us and not host.routine:
            raise DeclinedError(_WOULD_NOT_SURVIVE)
        self.is_running = self._is_at_entry = self._owes_stop = False
        self._deliver = 0
        """A signal that it has stopped with, which goes back into its queue."""
        is_paused = self._leave_kernel()
        self._registers = tracee.register_set(NT_PRSTATUS, 512)
        self._vectors = None if recovery.SYSCALLS_KEEP_VECTORS else _vector_registers(tracee)
        self._mask = tracee.signal_mask()
        registers = memoryview(self._registers).cast("Q")
        if is_paused:
            _abort_rseq(tracee, host, registers)
        self.scratch: int = registers[arch.SP] - RED_ZONE - SCRATCH & ~15
        self._overwritten: dict[int, bytes] = {}
        self._block = None if recovery.has_shadow_stack(tracee.status()) else self._write_block(registers)
        if self._block and host.routine:
            self._returns_to, self._instruction = host.routine, host.routine + recovery.SYSCALL_AT
        elif host.must_survive_us:
            raise DeclinedError(_WOULD_NOT_SURVIVE)
        else:
            self._returns_to = self._instruction = host.find_instruction()

    def take(self) -> None:
        """Registers before the mask: a task that is left with ours also gets its own mask back."""
        if self._block:
            self._registers_at(self._instruction + len(arch.SYSCALL))
            self._tracee.store_registers()
        self._tracee.set_signal_mask(self._mask | _ALL_BUT_FAULTS)

    def give_back(self) -> None:
        """The mask before the registers, for the same reason."""
        tracee = self._tracee
        if self.is_running:
            with contextlib.suppress(DeclinedError):
                self.finish_call()
        # Only from this kind of stop does the kernel restart the call that the task was in.
        tracee.pause_again(self._signal_to_queue())
        retry(tracee.set_signal_mask, self._mask)
        if self._vectors:
            retry(tracee.store_register_set, *self._vectors)
        retry(tracee.store_register_set, NT_PRSTATUS, self._registers)
        for address, data in self._overwritten.items():
            self._host.write(address, data)
        retry(tracee.registers)  # So that `last_registers` are its own again.
        retry(tracee.interrupt)  # A job-control stop that began meanwhile is then reported.
        if self._owes_stop:
            retry(os.kill, tracee.tid, signal.SIGSTOP)

    def require(self, *calls: Call) -> None:
        """Raises DeclinedError unless the task's seccomp filters allow all of these calls."""
        if objection := filters.objection(self._tracee, self._host.launched, calls):
            raise DeclinedError(*objection)

    def syscall(self, call: Call, *unknown: int) -> int:
        """`unknown` are the arguments that `call` leaves open. Errors come back negative."""
        self.require(call)
        _set_syscall(self._registers_at(self._instruction), call.number, call.filled_with(unknown))
        self._tracee.store_registers()
        self._run_to_syscall()
        result = self._run_to_syscall()[arch.RESULT]
        return result - (result >> 63 << 64)

    def call(self, function: int, *arguments: int) -> int:
        """With up to three arguments."""
        self._enter(function, arguments)
        return self.finish_call()

    def start_call(self, function: int, *arguments: int) -> None:
        """For a function that blocks in a clone. Unless it returns first, the task is left running that."""
        self._enter(function, arguments)
        while not self._has_returned():
            call = self._run_to_syscall()[arch.SYSCALL_IN_PROGRESS]
            if call == arch.SYS_clone and not self._has_returned():
                retry(self._tracee.request, PTRACE_SYSCALL)
                self.is_running = True
                return

    def call_until(self, number: int, function: int) -> int | None:
        """Leaves the function about to make that system call, and returns the call's first argument."""
        self._enter(function, ())
        while not self._has_returned():
            registers = self._run_to_syscall()
            if self._is_at_entry and registers[arch.SYSCALL_IN_PROGRESS] == number:
                return registers[arch.ARGUMENTS[0]]
        return None

    def finish_call(self) -> int:
        """The function returns to a system call, which stops it without a signal."""
        while not self._has_returned():
            self._run_to_syscall()
        if self._block:
            return self._tracee.last_registers[arch.ARGUMENTS[0]]
        arch.replace_syscall(self._tracee, arch.SYS_getpid)
        return self._tracee.last_registers[arch.RESULT_AT_SYSCALL]

    def _leave_kernel(self) -> bool:
        """Bring it to where its registers say all about it. False if it has stopped with a signal."""
        tracee = self._tracee
        if not (event := tracee.stop_event()):
            return False
        if event in _INSIDE_A_CALL:
            tracee.pause_again()
        elif event != ptrace.PTRACE_EVENT_STOP:
            raise DeclinedError("the thread is in the middle of a system call")
        elif recovery.forgets_sleep(tracee, tracee.registers()):
            # Let it go back into its sleep, for the kernel to put restart_syscall in the registers.
            stop = tracee.run_to_stop(PTRACE_SYSCALL)
            while stop.kind not in (StopKind.SYSCALL, StopKind.SIGNAL):
                stop = tracee.run_to_stop(PTRACE_SYSCALL)
            self._note_signal(stop.signal)
            if stop.kind is StopKind.SYSCALL:
                tracee.pause_again()
        return True

    def _keep_stack(self, address: int, size: int) -> None:
        """Save these bytes, to be put back: a fiber's stack may be tiny, with other data right below."""
        if address not in self._overwritten:
            self._overwritten[address] = self._host.read(address, size)

    def _write_block(self, registers: memoryview) -> int | None:
        if self._host.routine and (block := recovery.block(self._tracee, registers, self._mask)):
            address, data = block
            has_room = not overflows_goroutine(self._host.read, registers, address)
            if has_room:
                self._keep_stack(address, len(data))
            if has_room and self._host.write(address, data):
                return address
        return None

    def _registers_at(self, pc: int) -> memoryview:
        if self._is_at_entry:
            self._run_to_syscall()
        registers = _registers_at(self._tracee, pc)
        if self._block:
            recovery.point_at_block(registers, self._block)
        return registers

    def _enter(self, function: int, arguments: tuple[int, ...]) -> None:
        self._vectors = self._vectors or _vector_registers(self._tracee)
        registers = self._registers_at(function)
        top = (self._block or self.scratch) & ~15
        self._keep_stack(top - _FRAMES_OF_A_CALL, _FRAMES_OF_A_CALL)
        registers[arch.SP] = top - arch.RETURN_POP
        for register, argument in zip(arch.ARGUMENTS[: len(arguments)], arguments, strict=True):
            registers[register] = argument & _ALL_BITS
        arch.set_link_register(registers, self._returns_to)
        if arch.RETURN_POP and not self._host.write(registers[arch.SP], struct.pack("Q", self._returns_to)):
            raise DeclinedError("its stack has no room for a call")
        self._tracee.store_registers()

    def _has_returned(self) -> bool:
        pc = self._tracee.last_registers[arch.PC]
        return self._is_at_entry and pc == self._instruction + len(arch.SYSCALL)

    def _run_to_syscall(self) -> memoryview:
        """To the entry of one, or to its exit."""
        tracee = self._tracee
        while (stop := self._next_stop()).kind is not StopKind.SYSCALL:
            if stop is ptrace.OVERDUE:
                raise DeclinedError("the call did not return")
            if stop.signal in _FAULTS and retry(tracee.signal_cause)[0] > 0:
                raise DeclinedError("the call crashed")
            self._note_signal(stop.signal)
        self._is_at_entry = not self._is_at_entry
        return tracee.registers()

    def _next_stop(self) -> ptrace.Stop:
        if self.is_running:
            self.is_running = False
            return self._tracee.wait_for_syscall_exit()
        return self._tracee.run_to_stop(PTRACE_SYSCALL, self._signal_to_queue())

    def _note_signal(self, number: int) -> None:
        if number == signal.SIGSTOP:
            self._owes_stop = True
        else:
            self._deliver = number

    def _signal_to_queue(self) -> int:
        """The kernel queues a blocked signal again, as it was sent."""
        tracee, number = self._tracee, self._deliver
        if number:
            retry(tracee.set_signal_mask, retry(tracee.signal_mask) | signal_bit(number))
        self._deliver = 0
        return number


@contextlib.contextmanager
def borrow(tracee: Tracee, host: Host) -> Iterator[Borrowed]:
    borrowed, is_alive = Borrowed(tracee, host), True
    try:
        borrowed.take()
        yield borrowed
    except ProcessLookupError:
        is_alive = False  # It is exiting, and that stop is not ours to resume.
        raise
    finally:
        if is_alive:
            borrowed.give_back()
