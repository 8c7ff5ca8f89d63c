"""Undo what a breakpoint does to the program's own SIGTRAP.

If the signal is blocked or ignored at a hit, the kernel unblocks it and resets its handler before the
tracer hears of it (force_sig_info_to_task). So hwmon has to know beforehand how things stood.
"""

import contextlib
import signal
import struct

from hwmon.kernel.arch import arch
from hwmon.kernel.editor import Borrowed, DeclinedError, Editor
from hwmon.kernel.process import signal_bit
from hwmon.kernel.ptrace import Tracee

SA_RESETHAND = 0x80000000
_TRAP = signal_bit(signal.SIGTRAP)
_COMPARABLE = (1 << 31) - 1 - signal_bit(signal.SIGKILL) - signal_bit(signal.SIGSTOP)
# Hardly any program blocks these unless it blocks everything.
_SIGN_OF_ALL = signal_bit(signal.SIGILL) | signal_bit(signal.SIGABRT)


def _read_action(task: Borrowed, memory: Editor) -> tuple[int, ...]:
    """The handler and the flags. The whole action is left in the task's scratch space."""
    task.syscall(arch.SYS_rt_sigaction, signal.SIGTRAP, 0, task.scratch, 8)
    return struct.unpack("QQ", memory.read(task.scratch, 16))


class Action:
    """What a process wants done with SIGTRAP: a handler's address, SIG_IGN or SIG_DFL."""

    def __init__(self, handler: int) -> None:
        self.handler = handler
        self.delivered = False

    @classmethod
    def of(cls, tracee: Tracee, memory: Editor, can_borrow: bool) -> "Action":
        if can_borrow and tracee.signal_set("SigCgt") & _TRAP:
            with contextlib.suppress(DeclinedError), memory.borrow(tracee) as task:
                return cls(_read_action(task, memory)[0])
        return cls(signal.SIG_IGN if tracee.signal_set("SigIgn") & _TRAP else signal.SIG_DFL)


class TrapSignal:
    """One thread's view. `mask` is the last signal mask that it is known to have set."""

    __slots__ = ("_handled_signal", "_mask", "_next_mask", "action", "next_handler")

    def __init__(self, action: Action, mask: int) -> None:
        self.action = action
        self._mask = mask
        self._handled_signal = False
        # What the thread is about to set. A step past the hook must still find things as they were.
        self._next_mask: int | None = None
        self.next_handler: int | None = None

    def for_child(self, same_process: bool) -> "TrapSignal":
        return TrapSignal(self.action if same_process else Action(self.action.handler), self._mask)

    def delivering(self, number: int) -> None:
        self._handled_signal = True
        self.action.delivered |= number == signal.SIGTRAP

    def setting_action(self, memory: Editor, number: int, action: int) -> None:
        """The thread is about to call sigaction."""
        if number & 0xFFFFFFFF == signal.SIGTRAP and action:
            self.next_handler = memory.word(action)

    def setting_mask(self, tracee: Tracee, memory: Editor, how: int, signals: int) -> None:
        """The thread is about to call sigprocmask."""
        if signals:
            old, given = tracee.signal_mask(), memory.word(signals)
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
            self.action.handler, self.action.delivered = self.next_handler, False
        self._next_mask = self.next_handler = None

    def repair(self, tracee: Tracee, memory: Editor) -> None:
        """Call it at each of our traps."""
        mask = tracee.signal_mask()
        if (mask ^ self._mask) & _COMPARABLE & ~_TRAP:  # Set behind our back, as on entering a handler.
            blocked = mask & _SIGN_OF_ALL == _SIGN_OF_ALL
        else:
            blocked = bool(self._mask & _TRAP)
        may_be_reset = self.action.handler and (blocked or self._handled_signal)
        if self.action.handler == signal.SIG_IGN:
            self._restore_handler(tracee, memory)
        elif may_be_reset and not tracee.signal_set("SigCgt") & _TRAP:
            blocked |= self._restore_handler(tracee, memory)
        if blocked:
            tracee.set_signal_mask(mask | _TRAP)

    def _restore_handler(self, tracee: Tracee, memory: Editor) -> bool:
        """The reset leaves the rest of the action as it was."""
        with contextlib.suppress(DeclinedError), memory.borrow(tracee) as task:
            if _read_action(task, memory)[1] & SA_RESETHAND and self.action.delivered:
                self.action.handler = signal.SIG_DFL  # The program asked for that reset.
                return False
            memory.write_own(task.scratch, struct.pack("Q", self.action.handler))
            task.syscall(arch.SYS_rt_sigaction, signal.SIGTRAP, task.scratch, 0, 8)
        return True
