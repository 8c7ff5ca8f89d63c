"""x86-64: how a borrowed task puts itself back if its tracer is killed.

rt_sigreturn would be shorter, but it makes the kernel forget how much is left of an interrupted sleep.
"""

import errno
import struct
from collections.abc import Sequence

from hwmon.kernel import built
from hwmon.kernel.ptrace import Tracee
from hwmon.kernel.x86_64 import cpu

ROUTINE, _SYMBOLS = built.load("recovery", "x86_64")
_KEPT = _SYMBOLS["kept_bytes"]
"""Bytes below the task's stack pointer that the block leaves free: the red zone and the scratch space."""
_RBX, _FLAGS = 5, 18
_DIRECTION_FLAG = 1 << 10
# Each result that makes the kernel repeat the call, and ERESTART_RESTARTBLOCK, which makes it go on with it.
_REPEAT, _GO_ON = (512, 513, 514), 516

SYSCALL_AT = _SYMBOLS["system_call"]
"""Where in the routine our system calls are made. The recovery follows."""
SYSCALLS_KEEP_VECTORS = True
OTHER_CALLS: tuple[str, ...] = ()
"""The system calls of the routine, beside getpid and rt_sigprocmask."""


def block(_tracee: Tracee, registers: Sequence[int], mask: int) -> tuple[int, bytes] | None:
    """What the routine needs to restore these, and where on the stack that goes."""
    words, pc = list(registers[:15]), registers[cpu.PC]
    call, error = registers[cpu.SYSCALL_IN_PROGRESS], (1 << 64) - registers[cpu.RESULT]
    if call < 1 << 31 and (error in (*_REPEAT, _GO_ON) or (error == errno.EINTR and call in cpu.WAITS)):
        words[cpu.RESULT] = cpu.SYS_restart_syscall if error == _GO_ON else call
        pc -= len(cpu.SYSCALL)
    data = struct.pack("18Q", mask, *words, registers[_FLAGS], pc)
    return registers[cpu.SP] - _KEPT - len(data), data


def point_at_block(registers: memoryview, address: int) -> None:
    """Functions keep rbx, so it still leads to the block when they return."""
    registers[_RBX], registers[cpu.SP] = address, address & ~15


def prepare_to_jump(registers: memoryview) -> None:
    """Clear what the interrupted code may have set, and no function expects."""
    registers[_FLAGS] &= ~_DIRECTION_FLAG


def forgets_sleep(_tracee: Tracee, _registers: Sequence[int]) -> bool:
    """Whether a borrow would make an interrupted sleep begin again. Here the registers hold all of it."""
    return False


def has_shadow_stack(status: dict[str, str]) -> bool:
    """It would kill the task for a return that no call has matched."""
    return "shstk" in status.get("x86_Thread_features", "")


def vectors_before_detour(_tracee: Tracee, _instruction: bytes) -> tuple[int, bytearray] | None:
    """What to put back after the task has run that instruction and then entered a system call."""
    return None
