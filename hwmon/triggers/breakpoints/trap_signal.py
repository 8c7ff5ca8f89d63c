"""Undo what a breakpoint does to the program's own SIGTRAP.

If the signal is blocked or ignored at a hit, the kernel unblocks it and resets its handler before the
tracer hears of it (force_sig_info_to_task). So hwmon has to know beforehand how things stood.

That is only a guess, since a handler's start and return change the mask unseen. But where the process has
a handler, the reset is evidence: if there was none, SIGTRAP was not blocked, and if there was one, it was
blocked in one of the threads that have a hit waiting.
"""

import contextlib
import errno
import signal
import struct

from hwmon.kernel import ptrace
from hwmon.kernel.arch import arch
from hwmon.kernel.editor import Borrowed, DeclinedError, Editor
from hwmon.kernel.libc import retry
from hwmon.kernel.process import signal_bit
from hwmon.kernel.ptrace import Tracee
from hwmon.kernel.sandbox.calls import ANY, Call

_GET_ACTION = Call("rt_sigaction", (signal.SIGTRAP, 0, ANY, 8))
_SET_ACTION = Call("rt_sigaction", (signal.SIGTRAP, ANY, 0, 8))
SA_RESETHAND = 0x80000000
_TRAP = signal_bit(signal.SIGTRAP)
_COMPARABLE = (1 << 31) - 1 - signal_bit(signal.SIGKILL) - signal_bit(signal.SIGSTOP)
# Hardly any program blocks these unless it blocks everything.
_SIGN_OF_ALL = signal_bit(signal.SIGILL) | signal_bit(signal.SIGABRT)
_HIT_CODES = (ptrace.TRAP_BRKPT, ptrace.TRAP_TRACE, ptrace.TRAP_HWBKPT, ptrace.SI_KERNEL)


def _mask_at_waiting_hit(tracee: Tracee) -> int | None:
    """None unless the thread is stopped at a hit, or on its way to that stop."""
    with contextlib.suppress(OSError):  # If we had no descriptor for its status, it has not run since.
        # In this order, since it may go from the one to the other meanwhile.
        pending, mask = retry(tracee.signal_sets, "SigPnd", "SigBlk")
        if pending & ~mask & _TRAP or retry(tracee.signal_cause)[0] in _HIT_CODES:
            return mask
    return None


def _is_stopped_with_sent_signal(tracee: Tracee) -> bool:
    with contextlib.suppress(ProcessLookupError):
        return retry(tracee.signal_cause)[0] <= 0
    return False


def _will_return_to_unblocked(tracee: Tracee, memory: Editor) -> bool:
    """Whether the thread is in a handler that began while SIGTRAP was not blocked."""
    try:
        frames = retry(memory.signal_frames, tracee.tid, tracee.registers()[arch.SP])
    except OSError as error:
        if error.errno not in (errno.EMFILE, errno.ENFILE):
            raise
        return True  # Of the two mistakes, this one cannot kill it.
    return any(not frame.mask & _TRAP for frame in frames)


def _read_action(task: Borrowed, memory: Editor) -> tuple[int, ...]:
    """The handler and the flags. The whole action is left in the task's scratch space."""
    task.syscall(_GET_ACTION, task.scratch)
    return struct.unpack("QQ", memory.read(task.scratch, 16))


class Action:
    """What a process wants done with SIGTRAP: a handler's address, SIG_IGN or SIG_DFL."""

    def __init__(self, handler: int) -> None:
        self.handler = handler
        self.delivered = False
        self.threads: dict[Tracee, TrapSignal] = {}
        self.was_reset = False
        self.is_contested = False
        """The program has set it while other threads ran, which may hide a reset or look like one."""

    @classmethod
    def of(cls, tracee: Tracee, memory: Editor, can_borrow: bool) -> "Action":
        if can_borrow and tracee.signal_set("SigCgt") & _TRAP:
            with contextlib.suppress(DeclinedError), memory.borrow(tracee) as task:
                return cls(_read_action(task, memory)[0])
        return cls(signal.SIG_IGN if tracee.signal_set("SigIgn") & _TRAP else signal.SIG_DFL)


class TrapSignal:
    """One thread's view. `mask` is the last signal mask that it is known to have set, outside a handler."""

    def __init__(self, action: Action, mask: int) -> None:
        self.action = action
        self._mask = mask
        self._handled_signal = False
        self._handled_trap = False
        # Its hit was waiting when we put the handler back, and it alone can have caused that reset.
        self._may_have_caused_reset = False
        self._caused_reset = False
        self._may_hide_hit = False
        """When we put the handler back, it was stopped with a signal that a hit may have let through."""
        self._may_inherit_reset = False
        self._saw_reset = False
        """Kept until a repair is complete, since putting the handler back destroys the evidence."""
        # What the thread is about to set. A step past the hook must still find things as they were.
        self._next_mask: int | None = None
        self.next_handler: int | None = None

    @classmethod
    def at_attach(cls, action: Action, tracee: Tracee, memory: Editor) -> "TrapSignal":
        """If a running handler is what blocks SIGTRAP, its frame has the mask that will come back."""
        view = cls(action, mask := tracee.signal_set("SigBlk"))
        if action.handler and mask & _TRAP:
            view._handled_signal = True
            view._handled_trap = True
            with contextlib.suppress(ProcessLookupError):
                for frame in memory.signal_frames(tracee.tid, tracee.registers()[arch.SP]):
                    if frame.mask | _TRAP == mask and not frame.mask & _TRAP:
                        view._mask = frame.mask
        return view

    def for_child(self, same_process: bool) -> "TrapSignal":
        if same_process:
            return TrapSignal(self.action, self._mask)
        child = TrapSignal(Action(self.action.handler), self._mask)
        action = self.action
        child.action.delivered = action.delivered
        if action.handler and len(action.threads) > 1:
            hits = (_mask_at_waiting_hit(tracee) is not None for tracee in action.threads)
            child._may_inherit_reset = action.was_reset or any(hits)
        return child

    def repair_inherited(self, tracee: Tracee, launched: bool) -> None:
        """At a child's first stop. The fork may have come between another thread's hit and its repair."""
        if self._may_inherit_reset:
            caught, ignored = tracee.signal_sets("SigCgt", "SigIgn")
            if not (caught | ignored) & _TRAP:
                with (
                    contextlib.suppress(PermissionError),
                    contextlib.closing(Editor(tracee.tid, launched)) as memory,
                ):
                    self._restore_handler(tracee, memory)
            self._may_inherit_reset = False

    def delivering(self, number: int) -> None:
        self._handled_signal = True
        self._may_hide_hit = False
        if number == signal.SIGTRAP:
            self.action.delivered = True
            self._handled_trap = True
            self._may_have_caused_reset = False
            self._caused_reset = False

    def setting_action(self, memory: Editor, number: int, action: int) -> None:
        """The thread is about to call sigaction."""
        if number & 0xFFFFFFFF == signal.SIGTRAP and action:
            self.next_handler = memory.word(action)
            self.action.is_contested |= len(self.action.threads) > 1

    def setting_mask(self, tracee: Tracee, memory: Editor, how: int, signals: int) -> None:
        """The thread is about to call sigprocmask."""
        if signals:
            old = tracee.signal_mask()
            given = memory.word(signals)
            if self._handled_trap and old & ~self._mask & _TRAP:
                return  # It is in the handler, whose return will undo this.
            outcomes = {
                signal.SIG_BLOCK: old | given,
                signal.SIG_UNBLOCK: old & ~given,
                signal.SIG_SETMASK: given,
            }
            self._next_mask = {int(key): mask for key, mask in outcomes.items()}.get(how & 0xFFFFFFFF, old)

    def passed_trap(self) -> None:
        if self._next_mask is not None:
            self._mask = self._next_mask
        if self.next_handler is not None:
            self.action.handler = self.next_handler
            self.action.delivered = False
        self._next_mask = None
        self.next_handler = None

    def was_forced(self, tracee: Tracee, memory: Editor, is_at_a_point: bool) -> bool:
        """At the stop for a SIGTRAP that was sent: whether it was blocked, and only a hit has let it through.

        The kernel queues no second SIGTRAP, so that is all we see of the hit. `is_at_a_point` says that
        the thread stands where a hit would leave it.
        """
        mask = tracee.signal_mask()
        if mask & _TRAP:
            return False
        if self.action.handler in (signal.SIG_DFL, signal.SIG_IGN):
            return is_at_a_point and self._seems_blocked(mask)
        if not (self._seems_blocked(mask) or is_at_a_point):
            return False
        if tracee.signal_set("SigCgt") & _TRAP and not (self._may_have_caused_reset or self._may_hide_hit):
            return False
        if self._seems_blocked(mask) or len(self.action.threads) == 1:
            return True
        # The reset may be another thread's doing.
        return self._may_be_in_handler(mask) and _will_return_to_unblocked(tracee, memory)

    def requeue(self, tracee: Tracee) -> None:
        """Make the signal that was forced through wait again."""
        retry(tracee.set_signal_mask, retry(tracee.signal_mask) | _TRAP)
        tracee.pause_again(signal.SIGTRAP)
        self._may_have_caused_reset = True
        self._may_hide_hit = False

    def repair(self, tracee: Tracee, memory: Editor) -> None:
        """Call it at each of our traps. It can be repeated after a failure."""
        mask = tracee.signal_mask()
        blocked = self._seems_blocked(mask)
        is_ignored = self.action.handler == signal.SIG_IGN
        if self.action.handler and not is_ignored and (blocked or self._handled_signal):
            self._saw_reset = self._saw_reset or not tracee.signal_set("SigCgt") & _TRAP
            if blocked and not (self._saw_reset or self._may_have_caused_reset or self.action.is_contested):
                blocked = False
                if not self._has_changed(mask):
                    self._mask = mask
        if blocked:
            tracee.set_signal_mask(mask | _TRAP)
        if is_ignored:
            self._restore_handler(tracee, memory)
        elif self._saw_reset and self._restore_handler(tracee, memory):
            self._find_cause_of_reset(mask)
        if self._caused_reset and not blocked:
            tracee.set_signal_mask(mask | _TRAP)
        self._saw_reset = False
        self._may_have_caused_reset = False
        self._caused_reset = False

    def _has_changed(self, mask: int) -> bool:
        """Whether it was set behind our back, as on entering a handler."""
        return bool((mask ^ self._mask) & _COMPARABLE & ~_TRAP)

    def _seems_blocked(self, mask: int) -> bool:
        return mask & _SIGN_OF_ALL == _SIGN_OF_ALL if self._has_changed(mask) else bool(self._mask & _TRAP)

    def _may_be_in_handler(self, mask: int) -> bool:
        return self._handled_trap or (self._handled_signal and self._has_changed(mask))

    def _find_cause_of_reset(self, own_mask: int) -> None:
        """After the handler is back, so that no hit that came before can be missed.

        In doubt, nobody is blamed. A handler's return mends a mask that we left open, but SIGTRAP
        that we block by mistake stays blocked.
        """
        suspects = {self: own_mask}
        for tracee, other in self.action.threads.items():
            if other is self:
                continue
            if (mask := _mask_at_waiting_hit(tracee)) is not None:
                suspects[other] = mask
                other._may_have_caused_reset = True
            elif _is_stopped_with_sent_signal(tracee):
                other._may_hide_hit = True
        if any(view._seems_blocked(mask) for view, mask in suspects.items()):
            return
        in_handler = [view for view, mask in suspects.items() if view._may_be_in_handler(mask)]
        if len(in_handler) == 1:
            in_handler[0]._caused_reset = True
        elif len(suspects) == 1 and not self.action.is_contested:
            self._caused_reset = True

    def _restore_handler(self, tracee: Tracee, memory: Editor) -> bool:
        """The reset leaves the rest of the action as it was."""
        with contextlib.suppress(DeclinedError), memory.borrow(tracee) as task:
            if _read_action(task, memory)[1] & SA_RESETHAND and self.action.delivered:
                self.action.handler = signal.SIG_DFL  # The program asked for that reset.
                return False
            self.action.was_reset = True
            memory.write_own(task.scratch, struct.pack("Q", self.action.handler))
            task.syscall(_SET_ACTION, task.scratch)
        return True
