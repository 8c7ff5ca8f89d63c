"""x86-64: registers, calling convention and debug registers."""

import errno
import struct
from collections.abc import Collection, Iterator

from hwmon.kernel import ptrace
from hwmon.kernel.procfs import Memory
from hwmon.kernel.ptrace import Point, SignalFrame, SystemCall, Tracee, Watchpoint

SYS_close = 3
SYS_mmap = 9
SYS_mprotect = 10
SYS_munmap = 11
SYS_rt_sigaction = 13
SYS_rt_sigprocmask = 14
SYS_madvise = 28
SYS_getpid = 39
SYS_socket = 41
SYS_connect = 42
SYS_sendto = 44
SYS_recvmsg = 47
SYS_getsockopt = 55
SYS_clone = 56
SYS_execve = 59
SYS_exit = 60
SYS_mlockall = 151
SYS_prctl = 157
SYS_arch_prctl = 158
SYS_setrlimit = 160
SYS_prlimit64 = 302
SYS_pkey_mprotect = 329
SYS_rt_sigqueueinfo = 129
SYS_rt_tgsigqueueinfo = 297
SYS_restart_syscall = 219
SYS_sched_setattr = 314
SYS_seccomp = 317
SYS_close_range = 436
AUDIT_ARCH = 0xC000003E
"""How a seccomp filter knows this architecture's calls."""
_SYS_CLOSE = (3, 6)  # 64-bit and 32-bit
_ERESTARTNOHAND = 514
# The calls that can have a timeout, and that the kernel does not restart then.
WAITS = {
    0: "read",
    1: "write",
    19: "readv",
    20: "writev",
    42: "connect",
    43: "accept",
    44: "sendto",
    45: "recvfrom",
    46: "sendmsg",
    47: "recvmsg",
    128: "rt_sigtimedwait",
    208: "io_getevents",
    220: "semtimedop",
    232: "epoll_wait",
    281: "epoll_pwait",
    288: "accept4",
    299: "recvmmsg",
    307: "sendmmsg",
    426: "io_uring_enter",
    441: "epoll_pwait2",
}
SLEEPS = {7: "poll", 35: "nanosleep", 202: "futex", 230: "clock_nanosleep"}
"""The calls that the kernel goes on with through restart_syscall, and that we can have it repeat instead."""

# Word offsets in user_regs_struct.
PC = 16
SP = 19
RESULT = 10
ARGUMENTS = (14, 13, 12)
SYSCALL_ARGUMENTS = (14, 13, 12, 7, 9, 8)
SYSCALL_NUMBER = RESULT
SYSCALL_IN_PROGRESS = 15
RESULT_AT_SYSCALL = SYSCALL_IN_PROGRESS
FS_BASE, GS_BASE = 21, 22
FRAME_POINTER = 4
GOROUTINE = 1
"""The register in which Go keeps the running goroutine."""
_CODE_SEGMENT, _64_BIT_CODE = 17, 0x33

DWARF_SP, DWARF_FRAME_POINTER, DWARF_RETURN, DWARF_PC = 7, 6, 16, 16
UNWIND_REGISTERS = 0xFF01FF
"""perf's mask of the general registers and the program counter."""
DWARF_IN_SAMPLE = (0, 3, 2, 1, 4, 5, 6, 7, 9, 10, 11, 12, 13, 14, 15, 16, 8)
"""For each DWARF register, its position among those."""
SIGNAL_RETURN = bytes.fromhex("48c7c00f000000 0f05")
"""The code that a signal handler returns to."""
SIGNAL_CONTEXT = {r: 40 + 8 * at for at, r in enumerate((*range(8, 16), 5, 4, 6, 3, 1, 0, 2, 7, 16))}
"""For each DWARF register, where that code's stack holds the value from before the signal."""

VECTOR_REGISTER_SETS = (0x202, 2)  # NT_X86_XSTATE, else NT_PRFPREG
SYSCALL = b"\x0f\x05"
TRAP = b"\xcc"
TRAP_CODE = ptrace.SI_KERNEL
TRAP_ADVANCE = 1
"""How far past a trap instruction the program counter is reported."""
RETURN_POP = 8
"""How far a return moves the stack pointer."""
BRANCH_REACH = 1 << 30
STEPS_OVER_BREAKPOINTS = True
"""The kernel sets the resume flag, so a task gets past a breakpoint by itself."""
PERF_REG_SP = 7
SAMPLED_REGISTERS = 1 << PERF_REG_SP
"""With the stack pointer goes the link register, where there is one."""
PERF_BREAKPOINT_LENGTH = 8
JMP_BUF_SP = 6
CLOCK_CAN_BE_FORBIDDEN = True
CLOCK_IN_VDSO = "__vdso_clock_gettime"
ALLOW_READING = "write 1 to /sys/bus/event_source/devices/cpu/rdpmc"
"""How to let programs read their own CPU counters."""
_SIGNAL_FRAME_MARK = struct.pack("4H", _64_BIT_CODE, 0, 0, 0x2B)
"""cs, gs, fs and ss in a sigcontext."""
_SIGNAL_FRAME = struct.Struct("QQ120xQ")  # From rsp and rip to uc_sigmask.
_MARK_IN_FRAME = 24

DEBUG_REGISTERS_OFFSET = 848
_SLOTS = 4
_STATUS, _CONTROL = 6, 7
_LENGTH_BITS = {1: 0, 2: 1, 4: 3, 8: 2}


def return_address(registers: memoryview, memory: Memory) -> int:
    """Valid at a function's first instruction."""
    return memory.word(registers[SP])


def may_be_code(address: int) -> bool:
    return 0 < address < (1 << 47) - 4096


def link_register(_registers: memoryview) -> int:
    """There is none: the return address is always on the stack."""
    return 0


def set_link_register(_registers: memoryview, _address: int) -> None:
    pass


def thread_pointer(tracee: Tracee) -> int:
    return tracee.request(ptrace.PTRACE_PEEKUSER, 8 * FS_BASE)


def frame_is_intact(memory: Memory, entry_sp: int, returns_to: int) -> bool:
    """Whether the stack still holds the return address of a call that entered at `entry_sp`."""
    return memory.word(entry_sp) == returns_to


def pointer_guard(tracee: Tracee, memory: Memory) -> int:
    """The key of glibc's PTR_MANGLE. It is in the thread's control block."""
    return memory.word(thread_pointer(tracee) + 0x30)


def unmangle_pointer(mangled: int, guard: int) -> int:
    return (mangled >> 17 | mangled << 47) % (1 << 64) ^ guard


def signal_frames(stack: bytes, address: int) -> Iterator[SignalFrame]:
    """In the memory at `address`. Some may be left over from handlers that have returned."""
    mark = _MARK_IN_FRAME - 1
    while (mark := stack.find(_SIGNAL_FRAME_MARK, mark + 1)) >= 0:
        if mark % 8 == 0 and (start := mark - _MARK_IN_FRAME) + _SIGNAL_FRAME.size <= len(stack):
            sp, pc, mask = _SIGNAL_FRAME.unpack_from(stack, start)
            yield SignalFrame(address + start + 8, pc, sp, mask)


def is_64_bit(tracee: Tracee) -> bool:
    return tracee.request(ptrace.PTRACE_PEEKUSER, 8 * _CODE_SEGMENT) == _64_BIT_CODE


def leave_syscall(registers: memoryview) -> None:
    """Keep the kernel from restarting the call that the task was stopped in."""
    registers[SYSCALL_IN_PROGRESS] = (1 << 64) - 1


def replace_syscall(tracee: Tracee, number: int) -> None:
    tracee.request(ptrace.PTRACE_POKEUSER, 8 * SYSCALL_IN_PROGRESS, number % (1 << 64))


def interrupt(tracee: Tracee) -> None:
    tracee.interrupt()


def interrupted_call(tracee: Tracee, _signal: int) -> SystemCall | None:
    """The call to which a stop has given EINTR, as it does to epoll_wait and its like."""
    if tracee.request(ptrace.PTRACE_PEEKUSER, 8 * RESULT) != -errno.EINTR:
        return None
    number = tracee.request(ptrace.PTRACE_PEEKUSER, 8 * SYSCALL_IN_PROGRESS)
    if number < 0 or number in _SYS_CLOSE:
        return None
    if not is_64_bit(tracee):
        return SystemCall(-1, (), 0, 0)
    registers = tracee.registers()
    return SystemCall(number, tuple(registers[at] for at in SYSCALL_ARGUMENTS), registers[SP], registers[PC])


def interrupted_sleep(tracee: Tracee, _signal: int) -> SystemCall | None:
    """One of SLEEPS that is about to go on. `restart_call` has it begin again instead."""
    registers = tracee.registers()
    number, result = registers[SYSCALL_IN_PROGRESS], registers[RESULT]
    if result != ptrace.SLEEP_GOES_ON or number not in SLEEPS or not is_64_bit(tracee):
        return None
    return SystemCall(number, tuple(registers[at] for at in SYSCALL_ARGUMENTS), registers[SP], registers[PC])


def end_call(tracee: Tracee, _call: SystemCall, result: int) -> None:
    tracee.request(ptrace.PTRACE_POKEUSER, 8 * RESULT, result % (1 << 64))


def restart_call(tracee: Tracee, _call: SystemCall) -> None:
    """The kernel still returns EINTR if a signal handler is to run."""
    tracee.request(ptrace.PTRACE_POKEUSER, 8 * RESULT, (1 << 64) - _ERESTARTNOHAND)


def clear_debug_registers(tracee: Tracee) -> None:
    tracee.request(ptrace.PTRACE_POKEUSER, DEBUG_REGISTERS_OFFSET + 8 * _CONTROL, 0)


def displace(code: bytes, address: int, slot: int) -> tuple[bytes, int] | None:
    from hwmon.kernel.x86_64.displace import displace  # It loads the decoder.

    return displace(code, address, slot)


def _in_hardware(points: Collection[Point]) -> set[Point]:
    """No register fires on reads alone: a read is what fires "rw" and not "w"."""
    needed: set[Point] = set()
    for point in points:
        if isinstance(point, Watchpoint) and point.access == "r":
            needed |= {point._replace(access="rw"), point._replace(access="w")}
        else:
            needed.add(point)
    return needed


class X86Registers:
    """A task's four debug registers, shared by breakpoints and watchpoints."""

    def __init__(self, tracee: Tracee) -> None:
        self._tracee = tracee
        self._slots: list[Point | None] = [None] * _SLOTS
        self._control = 0
        self._watches: list[Watchpoint] = []

    def capacity(self) -> int:
        return _SLOTS

    def fits(self, breakpoints: int, watches: Collection[Watchpoint]) -> bool:
        return breakpoints + len(_in_hardware(watches)) <= _SLOTS

    def reserve(self, breakpoints: int) -> None:
        """Fails if perf events hold the registers. The first write to one claims it."""
        for slot in range(breakpoints):
            if self._slots[slot] is None:
                self._write(slot, 0)

    def arm(self, points: Collection[Point]) -> None:
        needed = _in_hardware(points)
        self._slots = [point if point in needed else None for point in self._slots]
        if self._watches:  # A slot's old length would reject a new address that is not aligned to it.
            self._write_control()
        for point in needed.difference(self._slots):
            slot = self._slots.index(None)
            self._write(slot, point.address if isinstance(point, Watchpoint) else point)
            self._slots[slot] = point
        self._write_control()
        self._watches = [point for point in points if isinstance(point, Watchpoint)]

    def fired(self, pc: int, _address: int) -> list[Point]:
        if not self._watches:
            return [pc] if pc in self._slots else []
        status = self._tracee.request(ptrace.PTRACE_PEEKUSER, DEBUG_REGISTERS_OFFSET + 8 * _STATUS)
        self._write(_STATUS, 0)
        hits = [point for slot, point in enumerate(self._slots) if point and status >> slot & 1]
        reads = [
            watch
            for watch in self._watches
            if watch._replace(access="rw") in hits and watch._replace(access="w") not in hits
        ]
        return [*hits, *(watch for watch in reads if watch.access == "r")]

    def _write_control(self) -> None:
        control = 0
        for slot, point in enumerate(self._slots):
            if point is not None:
                control |= 1 << 2 * slot
            if isinstance(point, Watchpoint):
                condition = (1 if point.access == "w" else 3) | _LENGTH_BITS[point.length] << 2
                control |= condition << 16 + 4 * slot
        if control != self._control:
            self._write(_CONTROL, control)
            self._control = control

    def _write(self, register: int, value: int) -> None:
        self._tracee.request(ptrace.PTRACE_POKEUSER, DEBUG_REGISTERS_OFFSET + 8 * register, value)


DebugRegisters = X86Registers
