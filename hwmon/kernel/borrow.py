"""Make a stopped task run calls for us, and put it back as it was. Only the editor uses this."""

import contextlib
import os
import signal
from collections.abc import Iterator

from hwmon.kernel import procfs, ptrace
from hwmon.kernel.arch import arch
from hwmon.kernel.libc import insist
from hwmon.kernel.process import signal_bit
from hwmon.kernel.ptrace import NT_PRSTATUS, PTRACE_CONT, PTRACE_SYSCALL, StopKind, Tracee

_ALL_BITS = (1 << 64) - 1
# The kernel resets the handler of a fault that is blocked.
_FAULTS = (signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGTRAP, signal.SIGSYS)
_ALL_BUT_FAULTS = _ALL_BITS - sum(map(signal_bit, _FAULTS))
RED_ZONE = 128
SCRATCH = 128


class DeclinedError(Exception):
    """A change that is not known to be safe, or that did not work. The message says why."""


def sandbox_objection(tracee: Tracee, launched: bool) -> str | None:
    """A seccomp filter may kill for a call of ours, and cannot be read.

    A command that hwmon launched has inherited hwmon's filters, and filters can only be added. So it has
    no other if it has as many. In an attached process, an equal number proves nothing.
    """
    theirs, ours = tracee.status(), procfs.own_status()
    if not theirs:
        return "its sandbox cannot be examined"
    if theirs.get("Seccomp", "0") == "0":
        return None
    fields = ("Seccomp", "Seccomp_filters")
    if launched and all(field in ours and theirs[field] == ours[field] for field in fields):
        return None
    return "it runs in a seccomp sandbox, which might kill it for a system call of hwmon's"


def _vector_registers(tracee: Tracee) -> tuple[int, bytearray]:
    best, basic = arch.VECTOR_REGISTER_SETS
    try:
        return best, insist(tracee.register_set, best)
    except OSError:
        return basic, tracee.register_set(basic)


def load_syscall(tracee: Tracee, instruction: int, number: int, arguments: tuple[int, ...]) -> None:
    registers = tracee.registers()
    arch.leave_syscall(registers)
    registers[arch.PC], registers[arch.SYSCALL_NUMBER] = instruction, number
    for register, argument in zip(arch.SYSCALL_ARGUMENTS, arguments, strict=False):
        registers[register] = argument & _ALL_BITS
    tracee.store_registers()


class Borrowed:
    """A task that is running our calls. `scratch` is 128 free bytes of its stack."""

    def __init__(self, tracee: Tracee, instruction: int) -> None:
        self._tracee, self.instruction = tracee, instruction
        self.scratch = tracee.registers()[arch.SP] - RED_ZONE - SCRATCH & ~15
        self.owes_stop = False
        self.is_running = False

    def syscall(self, number: int, *arguments: int) -> int:
        """Errors come back negative, as the kernel gives them."""
        load_syscall(self._tracee, self.instruction, number, arguments)
        self._run_to_syscall()
        result = self._run_to_syscall()[arch.RESULT]
        return result - (result >> 63 << 64)

    def call(self, function: int, *arguments: int) -> int:
        """With up to three arguments."""
        self._enter(function, arguments)
        return self.finish_call()

    def start_call(self, function: int, *arguments: int) -> None:
        """For a function that blocks in a clone. The task is running that clone when this returns."""
        self._enter(function, arguments)
        while not self._has_returned():
            if self._run_to_syscall()[arch.SYSCALL_IN_PROGRESS] == arch.SYS_clone:
                insist(self._tracee.request, PTRACE_SYSCALL)
                self.is_running = True
                return

    def finish_call(self) -> int:
        """The function returns to a system-call instruction, which stops it without a signal."""
        while self.is_running or not self._has_returned():
            self._run_to_syscall()
        result = self._tracee.registers()[arch.RESULT_AT_SYSCALL]
        arch.replace_syscall(self._tracee, arch.SYS_getpid)
        self._run_to_syscall()
        return result

    def _enter(self, function: int, arguments: tuple[int, ...]) -> None:
        registers = self._tracee.registers()
        arch.leave_syscall(registers)
        registers[arch.PC], registers[arch.SP] = function, self.scratch - arch.RETURN_POP
        for register, argument in zip(arch.ARGUMENTS[: len(arguments)], arguments, strict=True):
            registers[register] = argument & _ALL_BITS
        arch.set_link_register(registers, self.instruction)
        self._tracee.poke(self.scratch - 8, self.instruction.to_bytes(8, "little"))
        self._tracee.store_registers()

    def _has_returned(self) -> bool:
        return self._tracee.last_registers[arch.PC] == self.instruction + len(arch.SYSCALL)

    def _next_stop(self, deliver: int) -> ptrace.Stop:
        was_running, self.is_running = self.is_running, False
        if was_running:
            return self._tracee.wait_for_stop()
        return self._tracee.run_to_stop(PTRACE_SYSCALL, deliver)

    def _run_to_syscall(self) -> memoryview:
        tracee, deliver = self._tracee, 0
        while (stop := self._next_stop(deliver)).kind is not StopKind.SYSCALL:
            if stop is ptrace.OVERDUE:
                raise DeclinedError("the call did not return")
            if stop.signal in _FAULTS and insist(tracee.signal_cause)[0] > 0:
                raise DeclinedError("the call crashed")
            self.owes_stop |= stop.signal == signal.SIGSTOP
            if deliver := 0 if stop.signal == signal.SIGSTOP else stop.signal:
                # The kernel queues a blocked signal again, as it was sent.
                insist(tracee.set_signal_mask, insist(tracee.signal_mask) | signal_bit(deliver))
        return self._tracee.registers()


@contextlib.contextmanager
def borrow(tracee: Tracee, instruction: int, launched: bool) -> Iterator[Borrowed]:
    if objection := sandbox_objection(tracee, launched):
        raise DeclinedError(objection)
    saved = [(NT_PRSTATUS, tracee.register_set(NT_PRSTATUS)), _vector_registers(tracee)]
    mask = tracee.signal_mask()
    borrowed = Borrowed(tracee, instruction)
    tracee.set_signal_mask(mask | _ALL_BUT_FAULTS)
    try:
        yield borrowed
    except ProcessLookupError:
        saved = []  # It is exiting, and that stop is not ours to resume.
        raise
    finally:
        if saved:
            if borrowed.is_running:
                borrowed.finish_call()
            # Only from this kind of stop does the kernel restart the call that the task was in.
            insist(tracee.interrupt)
            tracee.run_to_stop(PTRACE_CONT)
            for kind, data in saved:
                insist(tracee.store_register_set, kind, data)
            insist(tracee.registers)  # So that `last_registers` are its own again.
            insist(tracee.set_signal_mask, mask)
            insist(tracee.interrupt)  # A job-control stop that began meanwhile is then reported.
            if borrowed.owes_stop:
                insist(os.kill, tracee.tid, signal.SIGSTOP)
