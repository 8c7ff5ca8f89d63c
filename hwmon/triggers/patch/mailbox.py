"""When to look for a thread's question. To wake us would take a system call, which a sandbox may forbid."""

import time
from collections.abc import Callable

from hwmon.kernel.poller import Poller

# Seconds between looks. One question is soon followed by others, so they grow with the silence.
_SOONEST = 0.001
_LATEST = 0.02
_SHARE_OF_SILENCE = 0.02
_EAGER_FOR = 0.003
"""For so many seconds after an answer we only nap between looks, as epoll waits for whole milliseconds."""
_NAP = 0.000_03


class MailboxTimer:
    """`look` returns whether there was a question."""

    def __init__(self, poller: Poller, look: Callable[[], bool]) -> None:
        self._poller = poller
        self._look = look
        self._asked_at = 0.0
        self._eager_until = 0.0
        self._turn = 0
        self._is_stopped = False

    def expect_questions(self) -> None:
        self._asked_at = time.monotonic()
        self._eager_until = self._asked_at + _EAGER_FOR
        self._book()

    def stop(self) -> None:
        self._is_stopped = True

    def _interval(self) -> float:
        now = time.monotonic()
        if now < self._eager_until:
            return 0
        return min(max(_SOONEST, (now - self._asked_at) * _SHARE_OF_SILENCE), _LATEST)

    def _book(self) -> None:
        self._turn += 1
        turn = self._turn
        self._poller.after(self._interval(), lambda: self._on_time(turn))

    def _on_time(self, turn: int) -> None:
        if turn != self._turn or self._is_stopped:
            return
        if time.monotonic() < self._eager_until:
            time.sleep(_NAP)
        if self._look():
            self._asked_at = time.monotonic()
            self._eager_until = 0  # The thread's stop will wake us.
        self._book()
