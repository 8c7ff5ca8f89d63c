"""Calls about processes that Python's os module lacks."""

import contextlib
import fcntl
import functools
import os
import signal
import struct
from collections.abc import Iterator, Sequence

from hwmon.kernel import procfs
from hwmon.kernel.libc import MACHINE, checked, ffi, last_error, lib, syscall, view

PR_SET_PDEATHSIG, PR_SET_NAME, MFD_CLOEXEC = 1, 15, 1
PR_SET_PTRACER = 0x59616D61
SYS_pidfd_open, SYS_memfd_create = 434, 319 if MACHINE == "x86_64" else 279
_ARG_START, _ARG_END = 45, 46  # In /proc/PID/stat, counted from the state.
_PIDFD_GET_INFO = 0xC040FF0B
_PIDFD_INFO_EXIT = 8
_PIDFD_INFO = struct.Struct("Q52xi")


def signal_bit(number: int) -> int:
    return 1 << (number - 1)


IGNORED_BY_DEFAULT = sum(map(signal_bit, (signal.SIGCHLD, signal.SIGCONT, signal.SIGURG, signal.SIGWINCH)))
_ENDING = sum(map(signal_bit, (signal.SIGINT, signal.SIGTERM, signal.SIGKILL)))


def is_told_to_end(pid: int) -> bool:
    """Whether SIGINT, SIGTERM or SIGKILL is pending, and the process neither blocks nor ignores it."""
    status = procfs.status(pid)
    pending, blocked, ignored = (int(status.get(field, "0"), 16) for field in ("ShdPnd", "SigBlk", "SigIgn"))
    return bool(pending & ~blocked & ~ignored & _ENDING)


def execute(arguments: Sequence[bytes], environment: Sequence[bytes]) -> OSError:
    """execvpe(3), which runs a script without #! and takes the environment as raw as it came."""
    argv, envp = ([ffi.new("char[]", word) for word in words] for words in (arguments, environment))
    lib.execvpe(argv[0], [*argv, ffi.NULL], [*envp, ffi.NULL])
    return last_error()


def call(address: int, argument: int) -> int:
    """Call machine code in this process."""
    return int(ffi.cast("unsigned long (*)(long)", address)(argument))


def own_clock_gettime() -> int:
    return int(ffi.cast("unsigned long", lib.clock_gettime))


def memory_file() -> int:
    """This and `open_process` are missing from a Python that was built with an old C library."""
    return syscall(SYS_memfd_create, bytearray(b"hwmon\0"), MFD_CLOEXEC)


def open_process(pid: int) -> int:
    return syscall(SYS_pidfd_open, pid, 0)


def set_name(name: str) -> None:
    """Replace this process's name, and its whole command line. Python has its own copy of the arguments."""
    checked(lib.prctl(PR_SET_NAME, name.encode(), 0, 0, 0))
    if fields := procfs.read("/proc/self/stat").rpartition(b")")[2].split():
        start, end = int(fields[_ARG_START]), int(fields[_ARG_END])
        size = end - start
        # If the last byte is not NUL, the kernel shows no more than the first string (get_mm_cmdline).
        view(start, size)[:] = (name.encode()[: size - 1] + b"\0").ljust(size, b" ")


@contextlib.contextmanager
def traceable_by_descendants() -> Iterator[None]:
    """At Yama's ptrace_scope 1, the default of Ubuntu, a child may not trace its parent unless invited."""
    invite = functools.partial(lib.prctl, PR_SET_PTRACER)
    invite(ffi.cast("void *", os.getpid()), 0, 0, 0)  # Without Yama it fails, and is not needed.
    try:
        yield
    finally:
        invite(ffi.NULL, 0, 0, 0)


def end_with(parent: int) -> None:
    """Have this child killed when its parent ends."""
    checked(lib.prctl(PR_SET_PDEATHSIG, ffi.cast("void *", signal.SIGKILL), 0, 0, 0))
    if os.getppid() != parent:
        os._exit(0)


def child_signals() -> int:
    """A descriptor that is readable while SIGCHLD, which must be blocked, is pending."""
    mask = signal_bit(signal.SIGCHLD).to_bytes(128, "little")
    return checked(lib.signalfd(-1, mask, os.O_CLOEXEC | os.O_NONBLOCK))


def exit_status(pid: int, pidfd: int | None) -> int | None:
    """The wait status of a dead process that is not our child, if the kernel still has it."""
    fields = procfs.stat(pid)
    if fields and fields[0] == b"Z":
        return int(fields[49])
    if pidfd is None:
        return None
    try:  # Once it is reaped, only Linux 6.15 and later remember.
        answer = fcntl.ioctl(pidfd, _PIDFD_GET_INFO, _PIDFD_INFO.pack(_PIDFD_INFO_EXIT, 0))
    except OSError:
        return None
    known, status = _PIDFD_INFO.unpack(answer)
    return int(status) if known & _PIDFD_INFO_EXIT else None
