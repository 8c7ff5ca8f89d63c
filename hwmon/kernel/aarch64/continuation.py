"""arm64: into the routine that finishes a call, and back out. x86_64/continuation.py explains the names."""

import struct
from collections.abc import Callable

from hwmon.kernel import built
from hwmon.kernel.aarch64 import cpu, recovery
from hwmon.kernel.ptrace import NT_PRSTATUS, SystemCall, Tracee

ROUTINE, LABELS = built.load("continuation", "aarch64")
SYS_ppoll = 73
TRANSFERS = {
    63: "read",
    64: "write",
    65: "readv",
    66: "writev",
    67: "pread64",
    71: "sendfile",
    206: "sendto",
    207: "recvfrom",
    211: "sendmsg",
    212: "recvmsg",
    243: "recvmmsg",
    269: "sendmmsg",
    278: "getrandom",
}
KEPT_REGISTER = 17
FIXED_BYTES = LABELS["leaving"]
_EXIT_BYTES, _BRANCH_IN_EXIT = 16, 12
_BRANCH, _DISTANCE_BITS = 0x14000000, (1 << 26) - 1
_REGISTERS_BYTES = 34 * 8


def returned_call(tracee: Tracee, registers: memoryview) -> SystemCall | None:
    """The result has replaced the first argument, which the kernel keeps until the thread's next call."""
    number = registers[cpu.SYSCALL_NUMBER]
    sp = registers[cpu.SP]
    pc = registers[cpu.PC]
    if sp % 16 or len(tracee.register_set(NT_PRSTATUS, 512)) != _REGISTERS_BYTES:
        return None
    if not (recalled := cpu.recall_arguments(tracee, number, pc)):
        return None
    call = SystemCall(number, tuple(recalled[1:7]), sp, pc)
    # After a signal handler or a call of ours the thread looks the same, but that argument is another call's.
    if (settled := tracee.settled_call) and (settled.sp, settled.arguments[1:]) == (sp, call.arguments[1:]):
        return call if call.arguments[0] == settled.arguments[0] else None
    return call


def settle(tracee: Tracee, call: SystemCall) -> None:
    tracee.settled_call = call


def is_syscall_exit(registers: memoryview) -> bool:
    """report_syscall says which in x7."""
    return bool(registers[7])


def with_exit(code: bytes, address: int, pc: int) -> tuple[bytes, int] | None:
    """An exit is written once, since some thread may be on its way there. None if there is no free one."""
    for start in range(FIXED_BYTES, len(ROUTINE), _EXIT_BYTES):
        at = start + _BRANCH_IN_EXIT
        distance = pc - (address + at)
        if abs(distance) >= cpu.BRANCH_REACH:
            return None
        branch = struct.pack("I", _BRANCH | distance // 4 & _DISTANCE_BITS)
        if code[at : at + 4] in (branch, ROUTINE[at : at + 4]):
            return code[:at] + branch + code[at + 4 :], address + start
    return None


def leave(read: Callable[[int, int], bytes], registers: memoryview, offset: int) -> bool:
    if offset < FIXED_BYTES or (offset - FIXED_BYTES) % _EXIT_BYTES != _BRANCH_IN_EXIT:
        return False
    words = int.from_bytes(read(registers[cpu.PC], 4), "little") & _DISTANCE_BITS
    registers[cpu.PC] += 4 * (words - (words >> 25 << 26))
    return True


prepare_to_return = recovery.prepare_to_jump
