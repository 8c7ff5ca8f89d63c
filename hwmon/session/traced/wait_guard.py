"""Keep a wait from ending with EINTR for a signal that another thread has taken.

Only a tracee is woken for a signal that it ignores. If it then stops with that signal, we restart its wait.
But a thread that we resume takes any signal that is pending for its process, and the woken thread returns
without a stop. So we follow waits to their end while other threads stop.
"""

import time
from collections.abc import Iterable

from hwmon.session.traced.restarted_waits import Waits

_TIME_BETWEEN_LOOKS = 20
"""The pause after a look, as a multiple of what that look has cost."""
_FOLLOWING_COST = 0.000_05
_NEXT_SIGNAL_WITHIN = 2.0
"""Seconds. One ignored signal is often the first of many, as from a timer or a window that is resized."""
_CHILD_ENDS_WITHIN = 1.0


class WaitGuard:
    """Decides when the waits of one process must be followed, and keeps the cost of that low."""

    def __init__(self) -> None:
        self.next_look = 0.0
        self._signals_until = 0.0
        self._child_ends_by = 0.0
        self._is_sigchld_due = False

    def look(self, running: Iterable[Waits]) -> None:
        """Follow the waits that these threads are in."""
        began = time.thread_time()
        followed = sum(waits.follow_to_its_end() for waits in running)
        cost = time.thread_time() - began + followed * _FOLLOWING_COST
        self.next_look = time.monotonic() + _TIME_BETWEEN_LOOKS * cost

    def expect_more_signals(self) -> None:
        self._signals_until = time.monotonic() + _NEXT_SIGNAL_WITHIN

    def expect_sigchld(self) -> None:
        self._is_sigchld_due = True
        self._child_ends_by = time.monotonic() + _CHILD_ENDS_WITHIN

    def claim_sigchld(self) -> bool:
        """Call it when a SIGCHLD has arrived. Returns whether that was expected."""
        self._is_sigchld_due = False
        return time.monotonic() < self._child_ends_by

    def expects_a_signal(self) -> bool:
        """Whether an ignored signal is likely soon.

        If so, a wait may begin and be woken between two looks.
        """
        now = time.monotonic()
        return now < self._signals_until or (self._is_sigchld_due and now < self._child_ends_by)
