"""Hand a process's signal to the thread that would have had it without our stops.

The kernel prefers the main thread, or for SIGCHLD the one that forked. But it passes over a stopped thread,
and a thread that we resume takes whatever is pending. A main thread in `pause` would then sleep on.
"""

import contextlib
import signal
import struct

from hwmon.kernel import libc, ptrace
from hwmon.kernel.arch import arch
from hwmon.kernel.libc import insist
from hwmon.kernel.process import signal_bit
from hwmon.session.traced.tasks import Process, Task

SI_USER, SI_QUEUE, SI_TKILL = 0, -1, -6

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
"""Only a negative code can be sent to another process, so the true one travels in si_errno, plus this."""


def route(task: Task) -> None:
    """At its stop for a signal. `task.deliver` becomes 0 if another thread is to get that."""
    process, number = task.process, task.deliver
    if restore_code(task):
        return
    is_expected = number == signal.SIGCHLD and process.wait_guard.claim_sigchld()
    if len(process.tasks) > 1 and number not in _FOR_ONE_THREAD and process.has_stopped_lately():
        with contextlib.suppress(OSError):  # The other thread has ended, say. This one keeps the signal.
            _choose_thread(task, is_expected)


def before_child_ends(parent: Process, child: int) -> None:
    """Its SIGCHLD is the one ignored signal that we can see coming."""
    forker = parent.thread(parent.forked_by.get(child, parent.pid))
    if not forker or len(parent.tasks) == 1:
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
        insist(libc.syscall, arch.SYS_rt_sigqueueinfo, task.process.pid, number, info)


def is_about_to_get_one(task: Task) -> bool:
    """If we let go of it now, a signal that we have handed over would arrive with the wrong si_code."""
    return any(not task.tracee.signal_mask() & signal_bit(number) for number, _ in _pending_from_us(task))


def restore_code(task: Task) -> bool:
    """At its stop for a signal. Whether that is one that we have handed over."""
    if not (task.process.has_handed_signals and _is_handed_over(info := insist(task.tracee.signal_info))):
        return False
    number, marked, _ = _HEAD.unpack_from(info)
    _HEAD.pack_into(info, 0, number, 0, marked - _MARK)
    insist(task.tracee.set_signal_info, info)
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
        if receiver and receiver is not task and not (task.leaving or receiver.leaving):
            _hand_over(task, receiver, code, info)
    elif not is_expected and (ignored | _IGNORED_BY_DEFAULT) & signal_bit(number):
        task.process.wait_guard.expect_more_signals()


def _preferred_thread(task: Task, code: int, info: bytearray) -> int | None:
    process, number = task.process, task.deliver
    if number == signal.SIGCHLD and code > 0:
        return process.forked_by.get(_SENDER.unpack_from(info)[0])
    is_for_process = code == SI_USER or (code == ptrace.SI_KERNEL and number in _FROM_TERMINAL_OR_ALARM)
    return process.pid if is_for_process and number not in _JOB_CONTROL else None


def _hand_over(task: Task, receiver: Task, code: int, info: bytearray) -> None:
    number = task.deliver
    if _blocks(receiver, number):
        return
    _HEAD.pack_into(info, 0, number, _MARK + code, SI_QUEUE)
    task.process.has_handed_signals = True
    libc.syscall(arch.SYS_rt_tgsigqueueinfo, task.process.pid, receiver.tracee.tid, number, info)
    task.deliver = 0


def _blocks(task: Task, number: int) -> bool:
    return bool(task.tracee.signal_set("SigBlk") & signal_bit(number))


def _is_handed_over(info: bytearray) -> bool:
    _, marked, code = _HEAD.unpack_from(info)
    return bool(code == SI_QUEUE and _MARK <= marked <= _MARK + ptrace.SI_KERNEL)
