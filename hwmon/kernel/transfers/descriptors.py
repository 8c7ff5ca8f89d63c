"""What is behind a descriptor of the target's, as far as it decides when a transfer returns."""

import contextlib
import os
import re
import select
import stat
import struct
from collections.abc import Iterator
from enum import Enum, auto

from hwmon.kernel import libc, procfs
from hwmon.kernel.arch import arch
from hwmon.kernel.process import open_process

SYS_pidfd_getfd = 438
SOL_SOCKET, SO_TYPE, SO_ERROR, SO_RCVTIMEO, SO_SNDTIMEO, SO_PROTOCOL, SO_DOMAIN = 1, 3, 4, 20, 21, 38, 39
AF_UNIX, AF_INET, AF_INET6 = 1, 2, 10
SOCK_STREAM, SOCK_DGRAM, SOCK_SEQPACKET = 1, 2, 5
IPPROTO_TCP, IPPROTO_MPTCP = 6, 262
_MEMORY_MAJOR, _ENDLESS_MINORS = 1, (5, 7, 8, 9)  # zero, full, random and urandom
_TERMINAL_MAJORS = (4, 5, *range(136, 144))
_FLAGS = re.compile(rb"^flags:\t(\d+)", re.MULTILINE)


class FileKind(Enum):
    PIPE = auto()
    TERMINAL = auto()
    UNIX_STREAM = auto()
    TCP = auto()
    DATAGRAMS = auto()
    ENDLESS = auto()  # /dev/zero and its like, which never wait.
    REGULAR = auto()


def blocking_kind(tid: int, descriptor: int) -> FileKind | None:
    """None if the file is of another kind, or its calls return rather than wait."""
    file = os.stat(f"/proc/{tid}/fd/{descriptor}")
    major = os.major(file.st_rdev) if stat.S_ISCHR(file.st_mode) else None
    if stat.S_ISREG(file.st_mode):
        return FileKind.REGULAR
    if major == _MEMORY_MAJOR and os.minor(file.st_rdev) in _ENDLESS_MINORS:
        return FileKind.ENDLESS
    flags = _FLAGS.search(procfs.read(f"/proc/{tid}/fdinfo/{descriptor}"))
    # With O_DIRECT a pipe keeps the bounds of each write.
    if not flags or int(flags[1], 8) & (os.O_NONBLOCK | os.O_DIRECT):
        return None
    if stat.S_ISFIFO(file.st_mode):
        return FileKind.PIPE
    if major in _TERMINAL_MAJORS:
        return FileKind.TERMINAL
    if stat.S_ISSOCK(file.st_mode):
        with copy_of(tid, descriptor) as socket:
            # A thread may have descriptors of its own, and the copy is of the leader's.
            return _socket_kind(socket) if os.path.samestat(os.fstat(socket), file) else None
    return None


def socket_timeout(tid: int, descriptor: int, option: int) -> float:
    """The socket's SO_RCVTIMEO or SO_SNDTIMEO in seconds, or 0 if it has none."""
    with copy_of(tid, descriptor) as socket:
        seconds, microseconds = _option(socket, option, "qq")
    return seconds + microseconds / 1e6


def take_socket_error(tid: int, descriptor: int) -> int:
    with copy_of(tid, descriptor) as socket:
        return _option(socket, SO_ERROR, "i")[0]


def has_hung_up(tid: int, descriptor: int) -> bool:
    with copy_of(tid, descriptor) as socket:
        poll = select.poll()
        poll.register(socket, 0)
        return bool(poll.poll(0))


def _socket_kind(socket: int) -> FileKind | None:
    style, family, protocol = (_option(socket, name, "i")[0] for name in (SO_TYPE, SO_DOMAIN, SO_PROTOCOL))
    if style == SOCK_DGRAM or (style, family) == (SOCK_SEQPACKET, AF_UNIX):
        return FileKind.DATAGRAMS
    if (style, family) == (SOCK_STREAM, AF_UNIX):
        return FileKind.UNIX_STREAM
    if style == SOCK_STREAM and family in (AF_INET, AF_INET6) and protocol in (IPPROTO_TCP, IPPROTO_MPTCP):
        return FileKind.TCP
    return None


def _option(socket: int, name: int, layout: str) -> tuple[int, ...]:
    value = bytearray(struct.calcsize(layout))
    libc.syscall(
        arch.SYS_getsockopt, socket, SOL_SOCKET, name, value, bytearray(struct.pack("i", len(value)))
    )
    return struct.unpack(layout, value)


@contextlib.contextmanager
def copy_of(tid: int, descriptor: int) -> Iterator[int]:
    with contextlib.ExitStack() as opened:
        process = open_process(procfs.lineage(tid).pid or tid)
        opened.callback(os.close, process)
        copy = libc.syscall(SYS_pidfd_getfd, process, descriptor, 0)
        opened.callback(os.close, copy)
        yield copy
