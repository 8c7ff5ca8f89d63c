"""arm64: how a borrowed task puts itself back. x86_64/recovery.py explains the shared names.

No jump leaves every register as it was, so this takes a signal frame and rt_sigreturn.
"""

import contextlib
import struct
from collections.abc import Sequence

from hwmon.kernel import built
from hwmon.kernel.aarch64 import cpu
from hwmon.kernel.libc import retry
from hwmon.kernel.ptrace import Tracee

SYS_futex = 98
SYS_nanosleep = 101
SYS_clock_nanosleep = 115
NT_PRFPREG = 2
NT_ARM_SVE = 0x405
_TIMER_ABSTIME, _FUTEX_COMMAND, _FUTEX_WAIT = 1, 0x7F, 0
_KEPT = 272
_PSTATE, _BRANCH_TYPE = 33, 3 << 10
_FPSIMD_MAGIC, _SVE_MAGIC, _SVE_IS_LIVE = 0x46508001, 0x53564501, 1
_ROOM_FOR_CONTEXTS = 4096
_NO_STACK_MODE = 0x7FFF
"""As ss_flags it is invalid, so rt_sigreturn leaves the alternate signal stack as it is."""
# An rt_sigframe up to its contexts. Ours is its first word, ss_flags, uc_sigmask and the registers.
_FRAME = struct.Struct("Q144xI12xQ136x34Q8x")

ROUTINE, _SYMBOLS = built.load("recovery", "aarch64")
SYSCALL_AT = _SYMBOLS["system_call"]
OTHER_CALLS = ("restart_syscall", "rt_sigreturn")
SYSCALLS_KEEP_VECTORS = False
"""A system call drops the upper parts of the SVE registers."""


def block(tracee: Tracee, registers: Sequence[int], mask: int) -> tuple[int, bytes] | None:
    """None if the vector registers are too long for a plain frame."""
    vectors = tracee.register_set(NT_PRFPREG, 528)
    contexts = struct.pack("II", _FPSIMD_MAGIC, 528) + vectors[512:520] + vectors[:512]
    contexts += _sve_context(tracee) + bytes(16)
    if len(contexts) > _ROOM_FOR_CONTEXTS:
        return None
    words = list(registers[:34])
    in_sleep = registers[cpu.SYSCALL_IN_PROGRESS] == cpu.SYS_restart_syscall and _is_at_syscall(
        tracee, registers
    )
    if in_sleep:
        words[cpu.PC] += len(cpu.SYSCALL)
    data = _FRAME.pack(in_sleep, _NO_STACK_MODE, mask, *words) + contexts
    return registers[cpu.SP] - _KEPT - len(data) & ~15, data


def point_at_block(registers: memoryview, address: int) -> None:
    registers[cpu.SP] = address


def prepare_to_jump(registers: memoryview) -> None:
    """Just after an indirect branch, the CPU would require a landing pad."""
    registers[_PSTATE] &= ~_BRANCH_TYPE


def forgets_sleep(tracee: Tracee, registers: Sequence[int]) -> bool:
    """do_signal changes the call to restart_syscall only after the stop, and only if pc has not moved."""
    call, second = registers[cpu.SYSCALL_NUMBER], registers[1]
    is_relative_sleep = (
        call == SYS_nanosleep
        or (call == SYS_clock_nanosleep and not second & _TIMER_ABSTIME)
        or (call == SYS_futex and second & _FUTEX_COMMAND == _FUTEX_WAIT and registers[3] != 0)
    )
    return is_relative_sleep and _is_at_syscall(tracee, registers)


def has_shadow_stack(_status: dict[str, str]) -> bool:
    return False


def _is_at_syscall(tracee: Tracee, registers: Sequence[int]) -> bool:
    with contextlib.suppress(OSError):
        return retry(tracee.peek, registers[cpu.PC]).startswith(cpu.SYSCALL)
    return False


def _sve_context(tracee: Tracee) -> bytes:
    """Empty unless the task has live SVE registers. A frame lays them out as ptrace does."""
    try:
        state = tracee.register_set(NT_ARM_SVE)
    except OSError:
        return b""
    length, flags = struct.unpack_from("8xH2xH", state)
    if not flags & _SVE_IS_LIVE:
        return b""
    size = 32 * length + 17 * length // 8
    padding = -size % 16
    head = struct.pack("IIH6x", _SVE_MAGIC, 16 + size + padding, length)
    return head + state[16 : 16 + size] + bytes(padding)


def vectors_before_detour(tracee: Tracee, instruction: bytes) -> tuple[int, bytearray] | None:
    """Raises NotImplementedError if the instruction's own result would be lost with the SVE registers."""
    group = int.from_bytes(instruction, "little") >> 25 & 15
    is_sve, is_vector = group == 0b0010, group & 0b0110 == 0b0110
    is_live = bool(_sve_context(tracee))
    if is_sve or (is_vector and is_live):
        raise NotImplementedError
    return (NT_ARM_SVE, tracee.register_set(NT_ARM_SVE)) if is_live else None
