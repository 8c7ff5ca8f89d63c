"""Where each system call that waits has its timeout."""

import errno
import os
import struct
import time

from hwmon.kernel import editor, procfs
from hwmon.kernel.arch import arch
from hwmon.kernel.ptrace import SystemCall, Tracee
from hwmon.kernel.transfers import descriptors
from hwmon.kernel.transfers.descriptors import SO_RCVTIMEO, SO_SNDTIMEO

_IORING_EXT_ARG = 8
_IORING_OTHER_CLOCKS = 32 | 64

# Which argument holds the timeout, and what the call returns when that is up.
_IN_MILLISECONDS = {"epoll_wait": (3, 0), "epoll_pwait": (3, 0), "poll": (2, 0)}
_IN_A_TIMESPEC = {
    "epoll_pwait2": (3, 0),
    "io_getevents": (4, 0),
    "rt_sigtimedwait": (2, -errno.EAGAIN),
    "semtimedop": (3, -errno.EAGAIN),
    "nanosleep": (0, 0),
    "clock_nanosleep": (2, 0),
    "futex": (3, -errno.ETIMEDOUT),
}
NAMES = arch.WAITS | arch.SLEEPS
_TIME_LEFT_ARGUMENT = {"nanosleep": 1, "clock_nanosleep": 3}
_WALL_CLOCKS = (0, 1, 7)  # Real, monotonic and boot time. Some Pythons have no name for the last.
_TIMER_ABSTIME = 1
_FUTEX_COMMAND = 0x7F
_FUTEX_WAIT = 0
RECEIVING = ("read", "readv", "accept", "accept4", "recvfrom", "recvmsg", "recvmmsg")


def timeout(tracee: Tracee, call: SystemCall) -> tuple[float, int]:
    """The call's timeout in seconds, or 0 if there is none, and the call's result when it is up."""
    name = NAMES.get(call.number)
    if name is None or not _counts_from_its_start(name, call.arguments):
        return 0, 0
    if name in _IN_MILLISECONDS:
        position, result = _IN_MILLISECONDS[name]
        return struct.unpack_from("i", call.arguments[position].to_bytes(8, "little"))[0] / 1000, result
    if name in _IN_A_TIMESPEC:
        position, result = _IN_A_TIMESPEC[name]
        return _timespec(tracee, call.arguments[position]), result
    if name == "io_uring_enter":
        if call.arguments[3] & (_IORING_EXT_ARG | _IORING_OTHER_CLOCKS) != _IORING_EXT_ARG:
            return 0, 0
        return _timespec(tracee, int.from_bytes(tracee.peek(call.arguments[4] + 16), "little")), -errno.ETIME
    option = SO_RCVTIMEO if name in RECEIVING else SO_SNDTIMEO
    seconds = socket_timeout(tracee.tid, call.arguments[0], option)
    return seconds, -errno.EINPROGRESS if name == "connect" else -errno.EAGAIN


def _counts_from_its_start(name: str, arguments: tuple[int, ...]) -> bool:
    """False if the timeout is a point in time, or is on a clock that we do not keep."""
    if name == "futex":
        return arguments[1] & _FUTEX_COMMAND == _FUTEX_WAIT
    if name == "clock_nanosleep":
        return arguments[0] & 0xFFFFFFFF in _WALL_CLOCKS and not arguments[1] & _TIMER_ABSTIME
    return True


def time_left(tracee: Tracee, call: SystemCall) -> float | None:
    """The seconds left of an interrupted sleep, if the kernel has written them down.

    It may have written them over the timeout itself.
    """
    position = _TIME_LEFT_ARGUMENT.get(NAMES[call.number])
    return _timespec(tracee, call.arguments[position]) if position and call.arguments[position] else None


def _timespec(tracee: Tracee, address: int) -> float:
    if not address:
        return 0
    seconds, nanoseconds = struct.unpack("qq", tracee.peek(address) + tracee.peek(address + 8))
    return float(seconds + nanoseconds / 1e9)


def socket_timeout(tid: int, first_argument: int, option: int) -> float:
    return descriptors.socket_timeout(tid, first_argument & 0x7FFFFFFF, option)


def shorten(tracee: Tracee, call: SystemCall, deadline: float) -> None:
    """Make a restarted wait end at its deadline by itself, since we will not be there to end it.

    The C library's functions do not reuse the argument.
    """
    name = NAMES[call.number]
    code = procfs.mapping_at(procfs.code_mappings(tracee.tid), call.pc)
    if not (code and os.path.basename(code.path).startswith(("libc.so", "libc-2.", "ld-musl"))):
        return
    left = max(deadline - time.monotonic(), 0)
    if name in _IN_MILLISECONDS:
        tracee.registers()[arch.SYSCALL_ARGUMENTS[_IN_MILLISECONDS[name][0]]] = int(1000 * left) + 1
        tracee.store_registers()
    elif name in _IN_A_TIMESPEC:
        timespec = struct.pack("qq", *divmod(int(left * 1e9), 10**9))
        editor.pass_below_stack(tracee, _IN_A_TIMESPEC[name][0], timespec)
