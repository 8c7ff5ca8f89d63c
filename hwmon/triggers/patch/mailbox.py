"""When to look for a thread's question. To wake us would take a system call, which a sandbox may forbid."""

import time
from collections.abc import Callable

from hwmon.kernel.poller import Poller

_SOONEST, _LATEST, _SHARE_OF_SILENCE = 0.001, 0.02, 0.02
"""Seconds between looks. One question is soon followed by others, so they grow with the silence."""
_EAGER_FOR, _NAP = 0.003, 0.000_03
"""For so many seconds after an answer we only nap between looks, as epoll waits for whole milliseconds."""


class MailboxTimer:
    """`look` returns whether there was a question."""

    def __init__(self, poller: Poller, look: Callable[[], bool]) -> None:
        self._poller, self._look = poller, look
        self._asked_at = self._eager_until = 0.0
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
        self._turn = turn = self._turn + 1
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
