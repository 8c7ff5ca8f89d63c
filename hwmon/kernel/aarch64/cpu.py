"""arm64: registers, calling convention and debug registers. x86_64/cpu.py explains the shared names."""

import contextlib
import errno
import struct
from collections.abc import Collection, Iterator

from hwmon.kernel import procfs
from hwmon.kernel.aarch64.displace import displace as displace
from hwmon.kernel.libc import retry
from hwmon.kernel.process import signal_bit
from hwmon.kernel.procfs import Memory
from hwmon.kernel.ptrace import TRAP_BRKPT, Point, SignalFrame, SystemCall, Tracee, Watchpoint

SYS_mmap = 222
SYS_mprotect = 226
SYS_munmap = 215
SYS_rt_sigaction = 134
SYS_madvise = 233
SYS_getpid = 172
SYS_getsockopt = 209
SYS_clone = 220
SYS_execve = 221
SYS_mlockall = 230
SYS_prctl = 167
SYS_setrlimit = 164
SYS_prlimit64 = 261
SYS_pkey_mprotect = 288
SYS_rt_sigqueueinfo = 138
SYS_rt_tgsigqueueinfo = 240
SYS_sched_setattr = 274
SYS_seccomp = 277
SYS_close = 57
SYS_exit = 93
SYS_restart_syscall = 128
SYS_rt_sigprocmask = 135
SYS_rt_sigreturn = 139
SYS_socket = 198
SYS_connect = 203
SYS_sendto = 206
SYS_recvmsg = 212
SYS_close_range = 436
AUDIT_ARCH = 0xC00000B7
WAITS = {
    4: "io_getevents",
    22: "epoll_pwait",
    63: "read",
    64: "write",
    65: "readv",
    66: "writev",
    137: "rt_sigtimedwait",
    192: "semtimedop",
    202: "accept",
    203: "connect",
    206: "sendto",
    207: "recvfrom",
    211: "sendmsg",
    212: "recvmsg",
    242: "accept4",
    243: "recvmmsg",
    269: "sendmmsg",
    426: "io_uring_enter",
    441: "epoll_pwait2",
}
SLEEPS = {98: "futex", 101: "nanosleep", 115: "clock_nanosleep"}
_EINTR = (1 << 64) - errno.EINTR
_SIGNAL_SETS = ("SigPnd", "ShdPnd", "SigBlk", "SigCgt")

PC = 32
SP = 31
RESULT = 0
ARGUMENTS = (0, 1, 2)
SYSCALL_ARGUMENTS = (0, 1, 2, 3, 4, 5)
SYSCALL_NUMBER = 8
SYSCALL_IN_PROGRESS = SYSCALL_NUMBER
RESULT_AT_SYSCALL = RESULT
FRAME_POINTER = 29
GOROUTINE = 28
_LINK = 30

DWARF_SP, DWARF_FRAME_POINTER, DWARF_RETURN, DWARF_PC = 31, 29, 30, 32
UNWIND_REGISTERS = (1 << 33) - 1
DWARF_IN_SAMPLE = tuple(range(33))
SIGNAL_RETURN = struct.pack("II", 0xD2801168, 0xD4000001)
SIGNAL_CONTEXT = {register: 312 + 8 * register for register in range(33)}

VECTOR_REGISTER_SETS = (0x405, 2)  # NT_ARM_SVE, else NT_PRFPREG
SYSCALL = struct.pack("I", 0xD4000001)
TRAP = struct.pack("I", 0xD4200000)
TRAP_CODE = TRAP_BRKPT
TRAP_ADVANCE = 0
RETURN_POP = 0
BRANCH_REACH = 120 << 20
STEPS_OVER_BREAKPOINTS = False
PERF_REG_SP = 31
SAMPLED_REGISTERS = 1 << _LINK | 1 << PERF_REG_SP
PERF_BREAKPOINT_LENGTH = 4
JMP_BUF_SP = 13
CLOCK_CAN_BE_FORBIDDEN = False
CLOCK_IN_VDSO = "__kernel_clock_gettime"
ALLOW_READING = "set kernel.perf_user_access to 1 with sysctl"
_SIGNAL_FRAME_MARK = struct.pack("II", 0x46508001, 528)
"""The head of the fpsimd_context that follows a sigcontext's registers."""
_SIGNAL_FRAME = struct.Struct("Q384xQQ16x")  # From uc_sigmask, by sp and pc, to the mark.
_PC_BEFORE_MARK = 24

NT_ARM_TLS = 0x401
NT_ARM_HW_BREAK = 0x402
NT_ARM_HW_WATCH = 0x403
NT_ARM_SYSTEM_CALL = 0x404
_SLOT = struct.Struct("QI4x")
_ENABLED_AT_USER_LEVEL = 0b101
_ACCESS_BITS = {"r": 1, "w": 2, "rw": 3}


def return_address(registers: memoryview, _memory: Memory) -> int:
    return registers[_LINK]


def may_be_code(address: int) -> bool:
    return 0 < address < 1 << 48 and address % 4 == 0


def link_register(registers: memoryview) -> int:
    return registers[_LINK]


def set_link_register(registers: memoryview, address: int) -> None:
    registers[_LINK] = address


def thread_pointer(tracee: Tracee) -> int:
    return int.from_bytes(tracee.register_set(NT_ARM_TLS, 8), "little")


def frame_is_intact(_memory: Memory, _entry_sp: int, _returns_to: int) -> bool:
    """A function saves its return address where it likes, so there is nothing to compare."""
    return True


def pointer_guard(tracee: Tracee, memory: Memory) -> int:
    """glibc's key is the second word of the kernel's random bytes."""
    return memory.word(procfs.auxiliary_vector(tracee.tid).get(procfs.AT_RANDOM, 0) + 8)


def unmangle_pointer(mangled: int, guard: int) -> int:
    return mangled ^ guard


def signal_frames(stack: bytes, address: int) -> Iterator[SignalFrame]:
    mark = _SIGNAL_FRAME.size - 1
    while (mark := stack.find(_SIGNAL_FRAME_MARK, mark + 1)) >= 0:
        if (address + mark) % 16 == 0:
            mask, sp, pc = _SIGNAL_FRAME.unpack_from(stack, mark - _SIGNAL_FRAME.size)
            yield SignalFrame(address + mark - _PC_BEFORE_MARK, pc, sp, mask)


def leave_syscall(_registers: memoryview) -> None:
    """do_signal has settled the restart before any stop."""


def replace_syscall(tracee: Tracee, number: int) -> None:
    tracee.store_register_set(NT_ARM_SYSTEM_CALL, struct.pack("i", number))


def interrupt(tracee: Tracee) -> None:
    """EINTR will overwrite the first argument of a blocked call, so note the call first."""
    with contextlib.suppress(OSError):  # A task that an earlier interrupt has stopped shows no call.
        tracee.blocked_call = procfs.system_call(tracee.tid) or tracee.blocked_call
    tracee.interrupt()


def interrupted_call(tracee: Tracee, signal: int) -> SystemCall | None:
    """None if a signal handler is to run: a restart would hide it from a program that waits for it."""
    noted, tracee.blocked_call = tracee.blocked_call, []
    registers = tracee.registers()
    if registers[RESULT] != _EINTR:
        return None
    number, _, *others, sp, pc = (registers[at] for at in (SYSCALL_NUMBER, *SYSCALL_ARGUMENTS, SP, PC))
    if _handler_will_run(tracee, signal):
        tracee.handler_ends_call_at = sp, pc
        return None
    # On its return from that handler the task looks the same, but the first argument is lost.
    after_handler, tracee.handler_ends_call_at = tracee.handler_ends_call_at == (sp, pc), None
    expected = [number, *others, sp, pc]
    if noted[:1] + noted[2:] != expected and not after_handler and number in WAITS:
        noted = recall_arguments(tracee, number, pc)  # A signal woke it, or it began after the note.
    if number == SYS_close or noted[:1] + noted[2:] != expected:
        return None
    return SystemCall(number, tuple(noted[1:7]), sp, pc)


def interrupted_sleep(tracee: Tracee, signal: int) -> SystemCall | None:
    """do_signal has put the task back at its call, and makes that restart_syscall unless the pc has moved.

    So the call can be repeated only from the instruction before it, if that may run again.
    """
    registers = tracee.registers()
    number, pc = registers[SYSCALL_NUMBER], registers[PC]
    if number not in SLEEPS:
        return None
    try:
        before, instruction = struct.unpack("I4s", tracee.read(pc - 4, 8))
    except OSError:
        return None
    if instruction != SYSCALL or not _changes_nothing(before, registers) or _handler_will_run(tracee, signal):
        return None
    return SystemCall(number, tuple(registers[at] for at in SYSCALL_ARGUMENTS), registers[SP], pc + 4)


def _changes_nothing(instruction: int, registers: memoryview) -> bool:
    """True for a `mov` of a small number or of a register, whose result is in place."""
    target, source = instruction & 31, instruction >> 16 & 31
    if instruction & 0x7FE00000 == 0x52800000:
        value = instruction >> 5 & 0xFFFF
    elif instruction & 0xFFE0FFE0 == 0xAA0003E0 and source != SP:
        value = registers[source]
    else:
        return False
    return registers[target] == value


def end_call(tracee: Tracee, call: SystemCall, result: int) -> None:
    registers = tracee.registers()
    registers[RESULT] = result % (1 << 64)
    registers[PC] = call.pc
    tracee.store_registers()


def restart_call(tracee: Tracee, call: SystemCall) -> None:
    registers = tracee.registers()
    is_back_already = registers[PC] != call.pc  # See `interrupted_sleep`.
    registers[RESULT] = call.arguments[0]
    registers[PC] = call.pc - len(SYSCALL) * (2 if is_back_already else 1)
    tracee.store_registers()


def recall_arguments(tracee: Tracee, number: int, pc: int) -> list[int]:
    """do_signal has forgotten the call's number, and /proc shows the arguments only with a number."""
    try:
        if not tracee.peek(pc - len(SYSCALL)).startswith(SYSCALL):
            return []
    except OSError:
        return []
    replace_syscall(tracee, number)
    try:
        return procfs.system_call(tracee.tid)
    finally:
        retry(replace_syscall, tracee, -1)


def _handler_will_run(tracee: Tracee, signal: int) -> bool:
    status = tracee.status()
    own, shared, blocked, caught = (int(status.get(field, "0"), 16) for field in _SIGNAL_SETS)
    arriving = signal_bit(signal) if signal else 0
    return bool(((own | shared) & ~blocked | arriving) & caught)


def clear_debug_registers(tracee: Tracee) -> None:
    for kind in (NT_ARM_HW_BREAK, NT_ARM_HW_WATCH):
        state = tracee.register_set(kind)
        slots = list(_SLOT.iter_unpack(state[8 : 8 + state[0] * _SLOT.size]))
        # Writing a slot claims it, so stop after the last that is in use.
        while slots and not slots[-1][1] & 1:
            slots.pop()
        if slots:
            disabled = b"".join(_SLOT.pack(address, control & ~1) for address, control in slots)
            tracee.store_register_set(kind, bytes(8) + disabled)


def _setting(point: Point) -> tuple[int, int]:
    """A slot's address and control word."""
    if isinstance(point, Watchpoint):
        selected = (1 << point.length) - 1
        return point.address, selected << 5 | _ACCESS_BITS[point.access] << 3 | _ENABLED_AT_USER_LEVEL
    return point, 0b1111 << 5 | _ENABLED_AT_USER_LEVEL


class _Bank:
    """The breakpoint or the watchpoint registers."""

    def __init__(self, tracee: Tracee, kind: int) -> None:
        self._tracee, self._kind = tracee, kind
        self.capacity = tracee.register_set(kind, 8)[0]
        self.points: list[Point] = []

    def arm(self, points: list[Point]) -> None:
        if points == self.points:
            return
        unused = [(address, control & ~1) for address, control in map(_setting, self.points[len(points) :])]
        slots = b"".join(_SLOT.pack(*setting) for setting in (*map(_setting, points), *unused))
        self._tracee.store_register_set(self._kind, bytes(8) + slots)
        self.points = points


class Arm64Registers:
    def __init__(self, tracee: Tracee) -> None:
        self._code = _Bank(tracee, NT_ARM_HW_BREAK)
        self._data = _Bank(tracee, NT_ARM_HW_WATCH)

    def capacity(self) -> int:
        return self._code.capacity

    def fits(self, breakpoints: int, watches: Collection[Watchpoint]) -> bool:
        return breakpoints <= self._code.capacity and len(watches) <= self._data.capacity

    def reserve(self, breakpoints: int) -> None:
        self._code.arm(list(range(0, 4 * breakpoints, 4)))
        self._code.arm([])

    def arm(self, points: Collection[Point]) -> None:
        self._code.arm([point for point in points if isinstance(point, int)])
        self._data.arm([point for point in points if isinstance(point, Watchpoint)])

    def fired(self, pc: int, address: int) -> list[Point]:
        if address == pc:
            return [pc] if pc in self._code.points else []
        # A wide access may report an address that is only near the watched bytes.
        watches = [point for point in self._data.points if isinstance(point, Watchpoint)]
        nearest = min((abs(watch.address - address) for watch in watches), default=0)
        return [watch for watch in watches if abs(watch.address - address) == nearest]


DebugRegisters = Arm64Registers
