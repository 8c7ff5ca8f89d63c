"""Map our memory and events into a process. source/mapper.h is the other end."""

import contextlib
import errno
import mmap
import os
import select
import socket
import struct
import time
from collections.abc import Iterator
from typing import NamedTuple, Protocol

from hwmon.kernel import libc, procfs, ptrace
from hwmon.kernel.arch import arch
from hwmon.kernel.built.runtime_types import CMapRequest
from hwmon.kernel.editor import DeclinedError, Editor
from hwmon.kernel.ptrace import StopQueue, Tracee
from hwmon.kernel.sandbox import namespaces
from hwmon.triggers.patch.runtime.layout import SYMBOLS, pack, place_in_private, place_in_tables
from hwmon.triggers.patch.runtime.system_calls import MADV_DONTDUMP, MADV_DONTFORK, MAP_FIXED, OF_THE_MAPPER

_PATIENCE = 10.0
_LOOK_AGAIN = 0.005
_RESULT = struct.Struct("q")
_CREDENTIALS = struct.Struct("i8x")


class MapRequest(NamedTuple):
    """`touch` bytes, and the page at `also_touch`, get their faults now and not in the program's threads."""

    fd: int
    length: int
    touch: int
    also_touch: int = 0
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
    """Maps memory directly, for a runtime in hwmon's own process."""

    def map(self, request: MapRequest) -> range:
        address = libc.syscall(
            arch.SYS_mmap, request.address, request.length, request.protection, request.flags, request.fd, 0
        )
        return range(address, address + request.length)

    def unmap(self, area: range) -> None:
        libc.syscall(arch.SYS_munmap, area.start, len(area))


class _MapperThread:
    """We do not trace it. But in a process that is stopped, as by SIGSTOP, only a tracee can run."""

    def __init__(self, editor: Editor, starter: Tracee, pid: int, block: int) -> None:
        self._editor = editor
        self._starter = starter
        self._pid = pid
        self._id_at = block + place_in_private("mapper_id")
        self._found = 0
        editor.write_own(self._id_at, bytes(8))

    def wait_for(self, readable: socket.socket) -> bool:
        """False if the mapper has ended, or does not answer."""
        waiting = select.poll()
        deadline = time.monotonic() + _PATIENCE
        waiting.register(readable, select.POLLIN)
        while not waiting.poll(_LOOK_AGAIN * 1000):
            if self._starter.is_stopped() or time.monotonic() > deadline:
                return False
            self._keep_running()
        return True

    def wait_for_end(self) -> None:
        """Wait until it is gone altogether: some calls, such as unshare, fail beside a second thread."""
        began = time.monotonic()
        with contextlib.suppress(OSError):
            if not self.tid() and self._editor.word(self._id_at):
                self._starter.started_for_us.add(ptrace.UNKNOWN_THREAD)
            while (tid := self.tid()) and time.monotonic() < began + _PATIENCE:
                self._starter.started_for_us.add(tid)
                if not os.path.exists(f"/proc/{self._pid}/task/{tid}"):
                    return
                os.sched_yield()
                if time.monotonic() > began + _LOOK_AGAIN:
                    self._keep_running()

    def tid(self) -> int:
        """0 until it has started. In another PID namespace it must be asked for while it lives."""
        if not self._found and (inner_id := self._editor.word(self._id_at)):
            self._found = namespaces.find_thread(self._pid, inner_id)
        return self._found

    def _keep_running(self) -> None:
        if not (tid := self.tid()):
            return
        with contextlib.suppress(ProcessLookupError, PermissionError, ChildProcessError):
            mapper = Tracee(tid, StopQueue())
            if procfs.stat(tid)[:1] == [b"T"]:
                mapper.seize(stop_at_exit=False)
            if ptrace.is_our_tracee(tid):
                _, status = os.waitpid(tid, os.WNOHANG | ptrace.WALL)
                if os.WIFSTOPPED(status):
                    mapper.resume(ptrace.decode(status).signal)


class _ThreadMapper:
    def __init__(self, connection: socket.socket, thread: _MapperThread, secret: int) -> None:
        self._connection = connection
        self._thread = thread
        self._secret = secret

    def map(self, request: MapRequest) -> range:
        address = self._ask(
            [request.fd],
            address=request.address,
            length=request.length,
            protection=request.protection,
            flags=request.flags,
            advice=[MADV_DONTDUMP, 0 if request.is_inherited else MADV_DONTFORK],
            touch=request.touch,
            also_touch=request.also_touch,
        )
        return range(address, address + request.length)

    def unmap(self, area: range) -> None:
        self._ask([], address=area.start, length=len(area))

    def _ask(self, fds: list[int], **fields: object) -> int:
        message = pack(CMapRequest, secret=self._secret, **fields)
        rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", fd)) for fd in fds]
        self._connection.sendmsg([message], rights, socket.MSG_NOSIGNAL)
        answer = self._connection.recv(_RESULT.size) if self._thread.wait_for(self._connection) else b""
        if len(answer) != _RESULT.size:
            raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE))
        if (result := int(_RESULT.unpack(answer)[0])) < 0:
            raise OSError(-result, os.strerror(-result))
        return result


@contextlib.contextmanager
def thread_mapper(editor: Editor, tracee: Tracee, listener: socket.socket, block: int) -> Iterator[Mapper]:
    """The thread is borrowed to start a mapper, and waits for its end.

    Anyone may connect to the socket, or take its name if we die, so each side checks the other.
    """
    pid = int(tracee.status().get("Tgid", 0))
    secret = os.urandom(8)
    address = struct.pack("H", socket.AF_UNIX) + listener.getsockname()
    editor.write_own(block + place_in_tables("secret"), secret + address)
    thread = _MapperThread(editor, tracee, pid, block)
    with editor.borrow(tracee) as task:
        task.require(*OF_THE_MAPPER)
        task.start_call(block + SYMBOLS["run_mapper"])
        try:
            with _accept(listener, thread, pid) as connection:
                try:
                    thread.tid()  # While the open connection keeps it alive.
                    yield _ThreadMapper(connection, thread, int.from_bytes(secret, "little"))
                finally:
                    with contextlib.suppress(OSError):  # The program waits for this, or else for the close.
                        connection.shutdown(socket.SHUT_RDWR)
        except BaseException:
            listener.close()  # That ends a mapper which we have not accepted.
            raise
        finally:
            thread.wait_for_end()
            task.finish_call()


def _accept(listener: socket.socket, thread: _MapperThread, pid: int) -> socket.socket:
    while thread.wait_for(listener):
        connection, _ = listener.accept()
        with contextlib.ExitStack() as unless_ours:
            unless_ours.enter_context(connection)
            peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
            if _CREDENTIALS.unpack(peer) == (pid,):
                unless_ours.pop_all()
                return connection
    raise DeclinedError("it could not start a thread for hwmon, or that could not reach hwmon's socket")
