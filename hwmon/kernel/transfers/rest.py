"""Whether a call that returned a part would have gone on, and which calls then make the rest.

A call that has moved nothing yet fails otherwise than one in its middle: it raises SIGPIPE on a socket,
takes the socket's error, and begins again after a handler with SA_RESTART. So the rest first waits in ppoll
until it can move something. Under a seccomp filter only the program's own call is safe to make. The rest
then does without that wait, where no error can get lost.

A call can also be short for a reason of its own just as a stop comes. If that reason is an error or the end
of a file, the rest meets it again and adds nothing.
"""

import errno
import select
import struct
from collections.abc import Sequence
from typing import NamedTuple

from hwmon.kernel import procfs
from hwmon.kernel.arch import continuation
from hwmon.kernel.libc import PAGE_SIZE
from hwmon.kernel.ptrace import SystemCall, Tracee
from hwmon.kernel.transfers import descriptors
from hwmon.kernel.transfers.descriptors import SO_RCVTIMEO, SO_SNDTIMEO, SOL_SOCKET, FileKind

MSG_DONTROUTE, MSG_TRUNC, MSG_EOR, MSG_WAITALL, MSG_CONFIRM = 0x4, 0x20, 0x80, 0x100, 0x800
MSG_NOSIGNAL, MSG_MORE, MSG_CMSG_CLOEXEC = 0x4000, 0x8000, 0x40000000
SCM_RIGHTS, GRND_RANDOM, UIO_MAXIOV = 1, 2, 1024
_ERESTARTSYS = 512
_MOST_BYTES = (1 << 31) - PAGE_SIZE
"""MAX_RW_COUNT: no call moves more."""
_LOW_HALF = (1 << 32) - 1
_IOVEC = struct.Struct("QQ")
_MSGHDR = struct.Struct("16xQQQQ8x")  # msg_iov, msg_iovlen, msg_control and msg_controllen
_CMSGHDR = struct.Struct("Qii")
_MMSGHDR_BYTES = 64
DATA_BYTES = _IOVEC.size + 2 * _MSGHDR.size
"""The most that a rest needs in memory."""

_NUMBERS = {name: number for number, name in continuation.TRANSFERS.items()}
_STREAMS = (FileKind.UNIX_STREAM, FileKind.TCP)
_SOCKETS = (*_STREAMS, FileKind.DATAGRAMS)
# Any other flag makes the call return early, or gives it an effect that must not happen twice.
_SEND_FLAGS = MSG_DONTROUTE | MSG_EOR | MSG_WAITALL | MSG_CONFIRM | MSG_NOSIGNAL | MSG_MORE
_RECEIVE_FLAGS = MSG_TRUNC | MSG_WAITALL | MSG_NOSIGNAL | MSG_CMSG_CLOEXEC


class _Shape(NamedTuple):
    """The files on which a call goes on to its end, and which arguments hold its length and its flags."""

    sends: bool
    kinds: tuple[FileKind, ...]
    length: int | None
    flags: int | None = None


_SHAPES = {
    "write": _Shape(True, (FileKind.PIPE, FileKind.TERMINAL, *_STREAMS), 2),
    "writev": _Shape(True, (FileKind.PIPE, FileKind.TERMINAL, *_STREAMS), None),
    "sendto": _Shape(True, _STREAMS, 2, 3),
    "sendmsg": _Shape(True, _STREAMS, None, 2),
    "sendmmsg": _Shape(True, (FileKind.DATAGRAMS,), 2, 3),
    "sendfile": _Shape(True, (FileKind.REGULAR, *_STREAMS), 3),
    "read": _Shape(False, (FileKind.ENDLESS,), 2),
    "pread64": _Shape(False, (FileKind.ENDLESS,), 2),
    "readv": _Shape(False, (FileKind.ENDLESS,), None),
    "getrandom": _Shape(False, (FileKind.ENDLESS,), 1),
    "recvfrom": _Shape(False, _STREAMS, 2, 3),
    "recvmsg": _Shape(False, _STREAMS, None, 2),
    "recvmmsg": _Shape(False, (FileKind.DATAGRAMS,), 2, 3),
}


class Readiness(NamedTuple):
    """What ppoll waits for. With one of `give_up_on`, the call returns what it has moved so far."""

    events: int
    give_up_on: int


class Rest(NamedTuple):
    """One call, or two if the cut is inside one of several buffers: the end of that one, then the others.

    The second is made if the first returns `first_length`, with `second` as its second and third arguments.
    `data` is what the arguments point at.
    """

    number: int
    arguments: tuple[int, ...]
    first_length: int = 0
    second: tuple[int, int] | None = None
    data: bytes = b""
    readiness: Readiness | None = None
    timeout: float = 0
    progress_renews_timeout: bool = False


def may_be_short(number: int, arguments: Sequence[int], result: int) -> bool:
    """Whether the registers alone allow that the call moved only a part. The first argument is not used."""
    if not (name := continuation.TRANSFERS.get(number)) or not 0 < result < _MOST_BYTES:
        return False
    length = _SHAPES[name].length
    return length is None or result < arguments[length]


def plan(tracee: Tracee, call: SystemCall, moved: int, data_at: int, is_sandboxed: bool) -> Rest | None:
    """None if `moved` is the right result, or the rest cannot be made safely."""
    tid = tracee.tid
    name = continuation.TRANSFERS[call.number]
    descriptor = call.arguments[0] & _LOW_HALF
    shape = _SHAPES[name]
    if not _flags_let_it_wait(name, call.arguments):
        return None
    kind = FileKind.ENDLESS if name == "getrandom" else descriptors.blocking_kind(tid, descriptor)
    if kind not in shape.kinds or (name == "sendfile" and not _sendfile_goes_on(tid, call, kind)):
        return None
    if name == "recvmmsg" and not _clear_interruption(tid, descriptor):
        return None
    arguments = list(call.arguments)
    if is_sandboxed:
        if not _can_do_without_waiting(tid, descriptor, kind, shape.sends):
            return None
    elif kind in _STREAMS and shape.sends:
        name, arguments = _without_sigpipe(name, arguments)
    if shape.length is None:
        rest = _rest_of_buffers(tracee, call, kind, moved, Rest(_NUMBERS[name], tuple(arguments)), data_at)
    else:
        rest = _rest_of_one(name, arguments, shape.length, moved)
    if rest and kind in _SOCKETS:
        timeout = descriptors.socket_timeout(tid, descriptor, SO_SNDTIMEO if shape.sends else SO_RCVTIMEO)
        # unix_stream_sendmsg times each piece anew, as the calls for several messages time each message.
        is_renewed = kind is FileKind.DATAGRAMS or (kind is FileKind.UNIX_STREAM and shape.sends)
        rest = rest._replace(timeout=timeout, progress_renews_timeout=is_renewed)
    return rest if is_sandboxed or not rest else rest._replace(readiness=_readiness(kind, shape.sends))


def _flags_let_it_wait(name: str, arguments: Sequence[int]) -> bool:
    shape = _SHAPES[name]
    if name == "getrandom":
        return not arguments[2] & GRND_RANDOM
    if shape.flags is None:
        return True
    flags = arguments[shape.flags] & _LOW_HALF
    if flags & ~(_SEND_FLAGS if shape.sends else _RECEIVE_FLAGS):
        return False
    return shape.sends or name == "recvmmsg" or bool(flags & MSG_WAITALL)


def _sendfile_goes_on(tid: int, call: SystemCall, target: FileKind) -> bool:
    """A write that begins at the limit of a file's size raises SIGXFSZ, and one that reaches it does not."""
    if target is FileKind.REGULAR and procfs.soft_limit(tid, "file size"):
        return False
    return descriptors.blocking_kind(tid, call.arguments[1] & _LOW_HALF) is FileKind.REGULAR


def _clear_interruption(tid: int, descriptor: int) -> bool:
    """Most kernels' do_recvmmsg leaves an interruption as the socket's error, which fails the next call."""
    return descriptors.take_socket_error(tid, descriptor) in (0, _ERESTARTSYS, errno.EINTR)


def _can_do_without_waiting(tid: int, descriptor: int, kind: FileKind, sends: bool) -> bool:
    """Streams of AF_UNIX take their error in the middle of a call too, and so does sendmmsg."""
    if kind is FileKind.UNIX_STREAM and sends:
        return not descriptors.has_hung_up(tid, descriptor)
    return kind is not FileKind.TCP and (sends or kind is not FileKind.DATAGRAMS)


def _readiness(kind: FileKind, sends: bool) -> Readiness | None:
    if kind in (FileKind.ENDLESS, FileKind.REGULAR):
        return None
    if sends:  # A pipe does raise SIGPIPE in the middle of a write.
        return Readiness(select.POLLOUT, select.POLLERR | select.POLLHUP if kind in _STREAMS else 0)
    return Readiness(select.POLLIN, 0 if kind is FileKind.UNIX_STREAM else select.POLLERR)


def _without_sigpipe(name: str, arguments: list[int]) -> tuple[str, list[int]]:
    """ppoll does not show every shutdown. A sendmsg gets its header later."""
    if name == "write":
        return "sendto", [*arguments[:3], MSG_NOSIGNAL, 0, 0]
    if name == "writev":
        return "sendmsg", [arguments[0], 0, MSG_NOSIGNAL, 0, 0, 0]
    if flags := _SHAPES[name].flags:
        arguments[flags] |= MSG_NOSIGNAL
    return name, arguments


def _rest_of_one(name: str, arguments: list[int], length: int, moved: int) -> Rest | None:
    """For a call whose argument at `length` counts bytes or messages."""
    whole = min(arguments[length], _MOST_BYTES)
    unit = 1
    if name in ("sendmmsg", "recvmmsg"):
        whole, unit = arguments[length] & _LOW_HALF, _MMSGHDR_BYTES
    if name == "sendmmsg":
        whole = min(whole, UIO_MAXIOV)
    if name == "recvfrom":  # The sender's address is there already, and its length has replaced the room's.
        arguments[4:] = 0, 0
    if name != "sendfile":  # There the kernel has moved the offset.
        arguments[length - 1] += moved * unit
    arguments[length] = max(whole - moved, 0)
    return Rest(_NUMBERS[name], tuple(arguments)) if arguments[length] else None


def _rest_of_buffers(
    tracee: Tracee, call: SystemCall, kind: FileKind, moved: int, rest: Rest, data_at: int
) -> Rest | None:
    """The program's list of buffers may be long, and is not ours to change. So the second call reuses it."""
    table, count = call.arguments[1:3]
    if (name := continuation.TRANSFERS[call.number]) in ("sendmsg", "recvmsg"):
        table, count, control, control_length = _MSGHDR.unpack(tracee.read(call.arguments[1], _MSGHDR.size))
        # The kernel has overwritten how much room a receiver has for control messages.
        if name == "recvmsg" and control:
            return None
        if name == "sendmsg" and control_length and not _has_sent_all(tracee, kind, control, control_length):
            return None
    if count > UIO_MAXIOV:
        return None
    buffers = list(_IOVEC.iter_unpack(tracee.read(table, count * _IOVEC.size)))
    if not moved < sum(length for _, length in buffers) <= _MOST_BYTES:
        return None
    cut = 0
    while moved >= buffers[cut][1]:
        moved -= buffers[cut][1]
        cut += 1
    start, length = buffers[cut]
    data = _IOVEC.pack(start + moved, length - moved)
    first, second = (data_at, 1), (table + (cut + 1) * _IOVEC.size, count - cut - 1)
    if continuation.TRANSFERS[rest.number] in ("sendmsg", "recvmsg"):
        data += _MSGHDR.pack(*first, 0, 0) + _MSGHDR.pack(*second, 0, 0)
        headers, flags = data_at + _IOVEC.size, rest.arguments[2]
        first, second = (headers, flags), (headers + _MSGHDR.size, flags)
    has_more = any(length for _, length in buffers[cut + 1 :])
    arguments = (rest.arguments[0], *first, *rest.arguments[3:])
    return Rest(rest.number, arguments, length - moved, second if has_more else None, data)


def _has_sent_all(tracee: Tracee, kind: FileKind, control: int, length: int) -> bool:
    """Descriptors go with the first byte. Any other control message concerns all bytes."""
    if kind is not FileKind.UNIX_STREAM or length < _CMSGHDR.size:
        return False
    first_length, *first_type = _CMSGHDR.unpack(tracee.read(control, _CMSGHDR.size))
    return first_type == [SOL_SOCKET, SCM_RIGHTS] and length - first_length < _CMSGHDR.size
