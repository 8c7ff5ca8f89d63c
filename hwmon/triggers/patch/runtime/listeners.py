"""The sockets at which hwmon waits for a mapper. Their abstract names hold in one network namespace only."""

import contextlib
import errno
import os
import socket
from collections.abc import Callable, Iterator

from hwmon.errors import Objection
from hwmon.kernel.arch import arch
from hwmon.kernel.editor import DeclinedError, Editor
from hwmon.kernel.ptrace import Tracee
from hwmon.kernel.sandbox import namespaces
from hwmon.kernel.transfers import descriptors
from hwmon.triggers.patch.runtime import system_calls
from hwmon.triggers.patch.runtime.layout import SYMBOLS

_OUT_OF_REACH = Objection(
    "hwmon cannot reach into its network namespace", "Give hwmon CAP_SYS_PTRACE, or run it in that namespace."
)


def objection(tid: int) -> Objection | None:
    """The kernel checks our right to take a descriptor before it looks for that."""
    if not namespaces.is_ours(tid, "net"):
        try:
            with descriptors.copy_of(tid, -1):
                pass
        except OSError as error:
            return None if error.errno == errno.EBADF else _OUT_OF_REACH
    return None


class Listeners:
    """The sockets for one address space.

    `stop_threads` keeps the program from seeing a descriptor of ours.
    """

    def __init__(self, editor: Editor, block: int, stop_threads: Callable[[], object]) -> None:
        self._editor = editor
        self._block = block
        self._stop_threads = stop_threads
        self._elsewhere: dict[str, socket.socket] = {}
        """By network namespace. These are kept, since each takes a stop of every thread."""

    @contextlib.contextmanager
    def within_reach_of(self, tracee: Tracee) -> Iterator[socket.socket]:
        """This may borrow the thread. At the end, no mapper that has connected is left waiting."""
        if namespaces.is_ours(tracee.tid, "net"):
            with _listening(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)) as listener:
                yield listener
            return
        namespace = namespaces.identity(tracee.tid, "net")
        with contextlib.ExitStack() as on_failure:
            kept = self._elsewhere.pop(namespace, None)
            listener = kept or _listening(self._socket_of(tracee))
            yield on_failure.enter_context(listener)
            on_failure.pop_all()
        self._elsewhere[namespace] = listener

    def close(self) -> None:
        while self._elsewhere:
            self._elsewhere.popitem()[1].close()

    def _socket_of(self, tracee: Tracee) -> socket.socket:
        """A socket stays in the namespace that it was made in, whoever holds it."""
        self._stop_threads()
        with self._editor.borrow(tracee) as task:
            task.require(*system_calls.OF_LEND_SOCKET)
            try:
                theirs = task.call_until(arch.SYS_close, self._block + SYMBOLS["lend_socket"])
                if theirs is None:
                    raise DeclinedError("it cannot open a socket", "Raise its limit on open files.")
                with descriptors.copy_of(tracee.tid, theirs) as copy:
                    # A thread may have descriptors of its own, and the copy is of the leader's.
                    if not os.path.samestat(os.fstat(copy), os.stat(f"/proc/{tracee.tid}/fd/{theirs}")):
                        raise DeclinedError(_OUT_OF_REACH.reason)
                    return socket.socket(fileno=os.dup(copy))
            except (PermissionError, ProcessLookupError):  # The second means that the leader has ended.
                raise DeclinedError(*_OUT_OF_REACH) from None
            finally:
                task.finish_call()


def _listening(listener: socket.socket) -> socket.socket:
    with contextlib.ExitStack() as on_failure:
        on_failure.enter_context(listener)
        listener.bind(b"\0hwmon-" + os.urandom(12).hex()[:23].encode())
        listener.listen()
        on_failure.pop_all()
    return listener
