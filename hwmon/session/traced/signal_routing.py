"""Hand a process's signal to the thread that would have had it without our stops.

The kernel prefers the main thread, or for SIGCHLD the one that forked. But it passes over a stopped thread,
and a thread that we resume takes whatever is pending. A main thread in `pause` would then sleep on.
"""

import contextlib
import signal
import struct

from hwmon.kernel import libc, ptrace
from hwmon.kernel.arch import arch
from hwmon.kernel.libc import retry
from hwmon.kernel.process import signal_bit
from hwmon.kernel.sandbox import namespaces
from hwmon.session.traced.tasks import Process, Task

SI_USER, SI_QUEUE, SI_SIGIO, SI_TKILL = 0, -1, -5, -6
_FIRST_REAL_TIME = 32

_FOR_ONE_THREAD = {
    *(signal.SIGILL, signal.SIGTRAP, signal.SIGBUS, signal.SIGFPE, signal.SIGSEGV, signal.SIGSYS),
    *(signal.SIGPIPE, signal.SIGXFSZ, signal.SIGPROF, signal.SIGVTALRM, signal.SIGXCPU),
}
_JOB_CONTROL = {signal.SIGCONT, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}
"""To send one of these again would discard others."""
_FROM_TERMINAL_OR_ALARM = {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGWINCH, signal.SIGALRM}
_IGNORED_BY_DEFAULT = sum(map(signal_bit, (signal.SIGCHLD, signal.SIGCONT, signal.SIGURG, signal.SIGWINCH)))

_HEAD = struct.Struct("iii")
"""si_signo, si_errno and si_code."""
_SENDER = struct.Struct("16xi")
_MARK = 0x68770000
"""Only a negative code can be sent to another process. So the true number and code travel in si_errno."""
_LOWEST_CODE = -64
_CARRIERS = (signal.SIGURG, signal.SIGWINCH)


def route(task: Task) -> None:
    """Choose who gets the signal that the task is stopped with.

    `task.deliver` becomes 0 if another thread is to get that.
    """
    process = task.process
    number = task.deliver
    if restore_code(task):
        return
    is_expected = number == signal.SIGCHLD and process.wait_guard.claim_sigchld()
    if len(process.tasks) > 1 and number not in _FOR_ONE_THREAD and process.has_stopped_lately():
        with contextlib.suppress(OSError):  # The other thread has ended, say. This one keeps the signal.
            _choose_thread(task, is_expected)


def put_back(task: Task, own_mask: int) -> None:
    """Queue again a signal that the task is stopped with and cannot take yet.

    It will be the next that this thread gets.

    The kernel queues a blocked signal again by itself, which holds even if we are killed. But one for the
    process could then go to another thread, and a real-time one would come after the others of its number.
    """
    tracee = task.tracee
    number = task.deliver
    info = task.tracee.signal_info()
    is_real_time = number >= _FIRST_REAL_TIME
    carrier = _carrier(task) if is_real_time else number
    is_for_thread = _HEAD.unpack_from(info)[2] == SI_TKILL or len(task.process.tasks) == 1
    is_first = not (is_real_time and (carrier != number or tracee.signal_set("ShdPnd") & signal_bit(number)))
    if not (is_for_thread and is_first) and number not in _JOB_CONTROL:
        with contextlib.suppress(PermissionError, BlockingIOError):
            _send_marked(task, task, info, carrier)
            if carrier != number and own_mask & signal_bit(carrier):
                task.blocked_carrier = carrier, own_mask
    if task.deliver and not (mask := tracee.signal_mask()) & signal_bit(number):
        tracee.set_signal_mask(mask | signal_bit(number))
        tracee.pause_again(number)
        task.deliver = 0
        retry(tracee.set_signal_mask, mask)


def let_carrier_through(task: Task) -> None:
    """Unblock the carrier once the thread has its own mask back.

    `restore_code` blocks it again as it arrives.
    """
    if task.blocked_carrier and task.tracee.signal_mask() == task.blocked_carrier[1]:
        carrier, own_mask = task.blocked_carrier
        task.tracee.set_signal_mask(own_mask & ~signal_bit(carrier))


def _carrier(task: Task) -> int:
    """The number under which to send a real-time signal.

    To get ahead of others that wait for the thread, it travels as a lower signal that is ignored.
    """
    pending, caught = task.tracee.signal_sets("SigPnd", "SigCgt")
    unused = (number for number in _CARRIERS if not (pending | caught) & signal_bit(number))
    return next(unused, task.deliver) if pending & signal_bit(task.deliver) else task.deliver


def before_child_ends(parent: Process, child: int) -> None:
    """Its SIGCHLD is the one ignored signal that we can see coming."""
    if len(parent.tasks) == 1:
        return
    forker = parent.thread(parent.forked_by.get(namespaces.id_seen_by(parent.pid, child), parent.pid))
    if not forker:
        return
    with contextlib.suppress(OSError):
        sets = forker.tracee.signal_sets("SigCgt", "SigIgn", "SigBlk")
        if any(signals & signal_bit(signal.SIGCHLD) for signals in sets):
            return
    parent.wait_guard.expect_sigchld()
    parent.guard_waits()


def before_thread_ends(task: Task) -> None:
    """A signal that was handed to it just too late would end with it, so any thread may have that."""
    for number, info in _pending_from_us(task):
        retry(libc.syscall, arch.SYS_rt_sigqueueinfo, task.process.pid, number, info)


def is_about_to_get_one(task: Task) -> bool:
    """If we let go of it now, a signal that we have handed over would arrive with the wrong si_code."""
    return any(not task.tracee.signal_mask() & signal_bit(number) for number, _ in _pending_from_us(task))


def restore_code(task: Task) -> bool:
    """If the task is stopped with a signal that we sent on, restore its number and code, and return True."""
    if not (task.process.has_handed_signals and _is_handed_over(info := retry(task.tracee.signal_info))):
        return False
    if task.blocked_carrier and task.blocked_carrier[0] == task.deliver:
        retry(task.tracee.set_signal_mask, retry(task.tracee.signal_mask) | signal_bit(task.deliver))
        task.blocked_carrier = None
    number, code = divmod(_HEAD.unpack_from(info)[1] - _MARK, 256)
    _HEAD.pack_into(info, 0, number, 0, code + _LOWEST_CODE)
    task.deliver = number
    retry(task.tracee.set_signal_info, info)
    return True


def _pending_from_us(task: Task) -> list[tuple[int, bytearray]]:
    pending = task.tracee.pending_signals() if task.process.has_handed_signals else ()
    return [(_HEAD.unpack_from(info)[0], info) for info in pending if _is_handed_over(info)]


def _choose_thread(task: Task, is_expected: bool) -> None:
    info = task.tracee.signal_info()
    number, _, code = _HEAD.unpack_from(info)
    if code == SI_TKILL:
        return
    caught, ignored = task.tracee.signal_sets("SigCgt", "SigIgn")
    if caught & signal_bit(number):
        receiver = task.process.thread(_preferred_thread(task, code, info))
        if (
            receiver
            and receiver is not task
            and not (task.leaving or receiver.leaving or _blocks(receiver, number))
        ):
            _send_marked(task, receiver, info, number)
    elif not is_expected and (ignored | _IGNORED_BY_DEFAULT) & signal_bit(number):
        task.process.wait_guard.expect_more_signals()


def _preferred_thread(task: Task, code: int, info: bytearray) -> int | None:
    process = task.process
    number = task.deliver
    if number == signal.SIGCHLD and code > 0:
        return process.forked_by.get(_SENDER.unpack_from(info)[0])
    is_for_process = code == SI_USER or (code == ptrace.SI_KERNEL and number in _FROM_TERMINAL_OR_ALARM)
    return process.pid if is_for_process and number not in _JOB_CONTROL else None


def _send_marked(task: Task, receiver: Task, info: bytearray, carrier: int) -> None:
    number, _, code = _HEAD.unpack_from(info)
    marked = _MARK + 256 * number + code - _LOWEST_CODE
    _HEAD.pack_into(info, 0, carrier, marked, _code_on_the_way(task, code))
    task.process.has_handed_signals = True
    libc.syscall(arch.SYS_rt_tgsigqueueinfo, task.process.pid, receiver.tracee.tid, carrier, info)
    task.deliver = 0


def _code_on_the_way(task: Task, code: int) -> int:
    """send_signal_locked rewrites the sender's ids for a namespace, unless the code is one with none."""
    if not all(namespaces.is_ours(task.tracee.tid, kind) for kind in ("pid", "user")):
        return SI_SIGIO
    return code if code < 0 and code != SI_TKILL else SI_QUEUE


def _blocks(task: Task, number: int) -> bool:
    return bool(task.tracee.signal_set("SigBlk") & signal_bit(number))


def _is_handed_over(info: bytearray) -> bool:
    _, marked, code = _HEAD.unpack_from(info)
    return bool(code < 0 and marked >> 16 == _MARK >> 16)
