"""x86-64: how a thread gets into the routine that finishes its call, and back out."""

from collections.abc import Callable

from hwmon.kernel import built
from hwmon.kernel.ptrace import SystemCall, Tracee
from hwmon.kernel.x86_64 import cpu

ROUTINE, LABELS = built.load("continuation", "x86_64")
SYS_ppoll = 271
TRANSFERS = {
    0: "read",
    1: "write",
    17: "pread64",
    19: "readv",
    20: "writev",
    40: "sendfile",
    44: "sendto",
    45: "recvfrom",
    46: "sendmsg",
    47: "recvmsg",
    299: "recvmmsg",
    307: "sendmmsg",
    318: "getrandom",
}
"""The calls that return a part of what they would have, if a signal is pending."""
KEPT_REGISTER = 18
"""The one that the routine changes beside those of a system call, and puts back. Here it is the flags."""
FIXED_BYTES = len(ROUTINE)
"""So much of the routine is the same in every process."""
_RCX = 11


def returned_call(tracee: Tracee, registers: memoryview) -> SystemCall | None:
    """The call that a stopped thread has just made, by the number in its registers."""
    pc = registers[cpu.PC]
    if not cpu.is_64_bit(tracee) or tracee.read(pc - len(cpu.SYSCALL), len(cpu.SYSCALL)) != cpu.SYSCALL:
        return None  # The numbers of int 0x80 mean other calls.
    arguments = tuple(registers[at] for at in cpu.SYSCALL_ARGUMENTS)
    return SystemCall(registers[cpu.SYSCALL_IN_PROGRESS], arguments, registers[cpu.SP], pc)


def settle(tracee: Tracee, _call: SystemCall) -> None:
    """The call's result is final, whatever stops follow before the thread runs."""
    cpu.leave_syscall(tracee.registers())
    tracee.store_registers()


def is_syscall_exit(_registers: memoryview) -> bool:
    """At a system call's stop with a positive result. At an entry, the result is -ENOSYS."""
    return True


def with_exit(code: bytes, _address: int, pc: int) -> tuple[bytes, int] | None:
    """The routine at `address`, changed so that it can return to `pc`, and where it jumps for that."""
    return code, pc


def leave(_read: Callable[[int, int], bytes], registers: memoryview, offset: int) -> bool:
    """For a thread at `offset` in the routine. If that is past its last use of the frame, finish for it."""
    if offset < LABELS["leaving"]:
        return False
    if offset == LABELS["leaving"]:
        registers[cpu.SP] += LABELS["frame_bytes"] - 8
    registers[cpu.PC] = registers[_RCX]
    return True


def prepare_to_return(_registers: memoryview) -> None:
    pass
