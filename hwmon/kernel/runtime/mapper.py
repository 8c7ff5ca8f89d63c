"""Map our memory and events into a process. source/mapper.h is the other end."""

import contextlib
import errno
import mmap
import os
import socket
import struct
import time
from collections.abc import Iterator
from typing import NamedTuple, Protocol

from hwmon.kernel import libc
from hwmon.kernel.arch import arch
from hwmon.kernel.editor import Borrowed, DeclinedError, Editor
from hwmon.kernel.ptrace import Tracee
from hwmon.kernel.runtime.layout import SYMBOLS, pack, place_in_tables

MAP_FIXED = 0x10
MADV_DONTFORK, MADV_DONTDUMP = 10, 16
_PATIENCE, _LOOK_AGAIN = 5.0, 0.02
_RESULT, _CREDENTIALS = struct.Struct("q"), struct.Struct("i8x")


class MapRequest(NamedTuple):
    """`touch` bytes get their page faults at once, so that the program's threads do not."""

    fd: int
    length: int
    touch: int
    is_writable: bool = False
    address: int = 0
    is_inherited: bool = False

    @property
    def protection(self) -> int:
        return mmap.PROT_READ | (mmap.PROT_WRITE if self.is_writable else 0)

    @property
    def flags(self) -> int:
        return mmap.MAP_SHARED | (MAP_FIXED if self.address else 0)


class Mapper(Protocol):
    def map(self, request: MapRequest) -> range: ...
    def unmap(self, area: range) -> None: ...


class OwnMapper:
    """For a runtime in hwmon's own process."""

    def map(self, request: MapRequest) -> range:
        address = libc.syscall(
            arch.SYS_mmap, request.address, request.length, request.protection, request.flags, request.fd, 0
        )
        return range(address, address + request.length)

    def unmap(self, area: range) -> None:
        libc.syscall(arch.SYS_munmap, area.start, len(area))


class _ThreadMapper:
    def __init__(self, connection: socket.socket, secret: int) -> None:
        self._connection, self._secret = connection, secret

    def map(self, request: MapRequest) -> range:
        address = self._ask(
            [request.fd],
            address=request.address,
            length=request.length,
            protection=request.protection,
            flags=request.flags,
            advice=[MADV_DONTDUMP, 0 if request.is_inherited else MADV_DONTFORK],
            touch=request.touch,
        )
        return range(address, address + request.length)

    def unmap(self, area: range) -> None:
        self._ask([], address=area.start, length=len(area))

    def _ask(self, fds: list[int], **fields: object) -> int:
        message = pack("map_request", secret=self._secret, **fields)
        rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", fd)) for fd in fds]
        self._connection.sendmsg([message], rights, socket.MSG_NOSIGNAL)
        if len(answer := self._connection.recv(_RESULT.size)) != _RESULT.size:
            raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE))
        if (result := int(_RESULT.unpack(answer)[0])) < 0:
            raise OSError(-result, os.strerror(-result))
        return result


@contextlib.contextmanager
def thread_mapper(editor: Editor, tracee: Tracee, task: Borrowed, block: int) -> Iterator[Mapper]:
    """The borrowed task starts a mapper, and waits for its end.

    Anyone may connect to the socket, or take its name if we die, so each side checks the other.
    """
    pid = int(tracee.status().get("Tgid", 0))
    name, secret = b"\0hwmon-" + os.urandom(12).hex()[:23].encode(), os.urandom(8)
    editor.write_own(block + place_in_tables("secret"), secret + struct.pack("H", socket.AF_UNIX) + name)
    has_started = False
    try:
        # However this ends, the closing of the sockets ends the mapper.
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
            listener.bind(name)
            listener.listen()
            task.start_call(block + SYMBOLS["run_mapper"])
            has_started = True
            with _accept(listener, tracee, pid) as connection:
                yield _ThreadMapper(connection, int.from_bytes(secret, "little"))
    finally:
        if has_started and 0 < (mapper := task.finish_call()) < 1 << 31:
            tracee.started_for_us.add(mapper)
            _wait_until_gone(mapper)


def _accept(listener: socket.socket, tracee: Tracee, pid: int) -> socket.socket:
    """The task stops again if its mapper has failed."""
    listener.settimeout(_LOOK_AGAIN)
    deadline = time.monotonic() + _PATIENCE
    while time.monotonic() < deadline:
        try:
            connection, _ = listener.accept()
        except TimeoutError:
            if tracee.is_stopped():
                break
            continue
        with contextlib.ExitStack() as stranger:
            stranger.enter_context(connection)
            peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
            if _CREDENTIALS.unpack(peer) == (pid,):
                stranger.pop_all()
                return connection
    raise DeclinedError("it could not start a thread for hwmon, or that could not reach hwmon's socket")


def _wait_until_gone(tid: int) -> None:
    """Some calls, such as unshare, fail in a process that has a second thread."""
    deadline = time.monotonic() + _PATIENCE
    while os.path.exists(f"/proc/{tid}") and time.monotonic() < deadline:
        os.sched_yield()
