"""When to look for a thread's question. To wake us would take a system call, which a sandbox may forbid."""

import time
from collections.abc import Callable

from hwmon.kernel.poller import Poller

_SOONEST, _LATEST, _SHARE_OF_SILENCE = 0.001, 0.02, 0.02
"""Seconds between looks. One question is soon followed by others, so they grow with the silence."""


class MailboxTimer:
    """`look` returns whether there was a question."""

    def __init__(self, poller: Poller, look: Callable[[], bool]) -> None:
        self._poller, self._look = poller, look
        self._asked_at, self._turn = 0.0, 0
        self._is_stopped = False

    def expect_questions(self) -> None:
        interval, self._asked_at = self._interval(), time.monotonic()
        if interval > _SOONEST:
            self._book()

    def stop(self) -> None:
        self._is_stopped = True

    def _interval(self) -> float:
        return min(max(_SOONEST, (time.monotonic() - self._asked_at) * _SHARE_OF_SILENCE), _LATEST)

    def _book(self) -> None:
        self._turn = turn = self._turn + 1
        self._poller.after(self._interval(), lambda: self._on_time(turn))

    def _on_time(self, turn: int) -> None:
        if turn == self._turn and not self._is_stopped:
            if self._look():
                self._asked_at = time.monotonic()
            self._book()
