"""Show the progress of set-up that takes long, and cut it short when hwmon is told to end.

A timer's signal does both, so no loop has to remember to. It may end `watched` code at any point. That code
must therefore only read and compute, and what it was building must not be used afterwards.
"""

import _signal  # type: ignore[import-not-found]  # `signal` takes 0.1 ms to name what was blocked.
import contextlib
import gc
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from hwmon.listener import Listener
from hwmon.result import Note

_TICK_SECONDS = 0.1
_SHOWN_AFTER_SECONDS = 1.0
# Briefer work is finished, since the program may well handle its signal and go on.
_CUT_AFTER_SECONDS = 0.2

T = TypeVar("T")


class CutShortError(Exception):
    """From then on, all work that may be cut raises it at once."""


class SlowWork:
    """Without a listener it does nothing. With one, it must be used in the main thread."""

    def __init__(self, listener: Listener | None = None) -> None:
        self.is_cut_short = False
        self.has_held_signal: Callable[[], bool] = lambda: False
        """Whether a signal waits for a program that waits for this work."""
        self._listener = listener
        self._text = ""
        self._fraction: float | None = None
        self._is_watching = self._may_be_cut = self._is_shown = False
        self._was_blocked = self._was_collecting = False
        self._began = self._started = self._ended = self._ticked = 0.0

    def doing(self, text: str, fraction: float | None = None) -> None:
        self._text = text
        self._fraction = fraction

    def each(self, text: str, items: Sequence[T]) -> Iterator[T]:
        for done, item in enumerate(items):
            self._text = text
            self._fraction = done / len(items)
            yield item

    def tell(self, note: Note) -> None:
        """Show the note at once, in the middle of the work."""
        if self._listener:
            with self.unwatched():
                self._listener.note(note)

    @contextlib.contextmanager
    def watched(self, text: str, may_be_cut: bool = True) -> Iterator[None]:
        """Raises CutShortError. Inside other watched work, it only changes the text."""
        self.doing(text)
        if self._is_watching or not self._listener:
            yield
            return
        self._may_be_cut = may_be_cut
        self._start()
        try:
            yield
        finally:
            self._stop()

    @contextlib.contextmanager
    def unwatched(self) -> Iterator[None]:
        """For a step inside watched work that must not be left half done."""
        was_watching = self._is_watching
        self._stop()
        yield
        if was_watching:
            self._start()

    def _start(self) -> None:
        if self.is_cut_short and self._may_be_cut:
            raise CutShortError
        # Stretches of work add up to one wait, less the pauses between them.
        self._began = min(self._began + 2 * (time.monotonic() - self._ended), time.monotonic())
        _signal.signal(_signal.SIGALRM, self._tick)
        self._was_blocked = _signal.SIGALRM in _signal.pthread_sigmask(_signal.SIG_UNBLOCK, [_signal.SIGALRM])
        self._started = time.monotonic()
        self._was_collecting = gc.isenabled()
        gc.disable()
        self._is_watching = True
        _signal.setitimer(_signal.ITIMER_REAL, _TICK_SECONDS, _TICK_SECONDS)
        if time.monotonic() - self._ticked > _TICK_SECONDS:  # Each stretch may be too brief for the timer.
            self._tick()

    def _stop(self) -> None:
        if not self._is_watching:
            return
        self._is_watching = False
        _signal.setitimer(_signal.ITIMER_REAL, 0)
        if self._was_blocked:
            _signal.pthread_sigmask(_signal.SIG_BLOCK, [_signal.SIGALRM])
        self._ended = time.monotonic()
        if self._ended - self._started > _TICK_SECONDS:
            gc.freeze()  # It has read much, which is kept. Looking there for garbage would only take time.
        if self._was_collecting:
            gc.enable()
        if self._is_shown and self._listener:
            self._is_shown = False
            self._listener.progress("", None)

    def _tick(self, *_: object) -> None:
        if not (self._is_watching and self._listener):
            return
        self._ticked = time.monotonic()
        taken = self._ticked - self._began
        is_due = self._may_be_cut and taken > _CUT_AFTER_SECONDS
        if is_due and (self._listener.wants_to_stop() or self.has_held_signal()):
            self.is_cut_short = True
            self._stop()
            raise CutShortError
        if taken > _SHOWN_AFTER_SECONDS:
            self._is_shown = True
            self._listener.progress(self._text, self._fraction)
