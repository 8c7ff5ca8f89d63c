"""Counters that a Python program starts and stops around its own code."""

import os
import threading
from collections.abc import Sequence
from itertools import chain
from typing import Self

from hwmon.counting.reading import Reading
from hwmon.errors import UsageError
from hwmon.events.diagnosis import false_zeros
from hwmon.events.diagnosis.count_notes import notes_about_counts
from hwmon.events.diagnosis.open_errors import explain_open_error
from hwmon.events.planning import plan_counters
from hwmon.kernel import perf
from hwmon.plan import EventRequest
from hwmon.result import NOT_COUNTED, Count, Note, add_counts

_MAX_TID = 2**31 - 1


class Counters:
    """Count `events` in one thread: the one that creates the object, or the thread `tid`.

    `events` is a string as for -e, or a sequence of names. `tid` is a thread's `native_id`.
    Any thread may call the methods. A `with` block starts on entry, and on exit stops and frees
    the counters; the counts stay readable, and a later start adds to them.
    """

    def __init__(self, events: str | Sequence[str], tid: int | None = None) -> None:
        self._groups: list[perf.Group] = []
        if tid is not None and not 0 < tid <= _MAX_TID:
            raise UsageError(f"{tid} is not a thread id; pass a thread's `native_id`, not its `ident`")
        self._tid = tid or threading.get_native_id()
        (self._plan,) = plan_counters(
            EventRequest((events if isinstance(events, str) else ",".join(events),)), in_parts=True
        )
        self._pid = os.getpid()
        self._lock = threading.RLock()
        self._started = False
        self._alive: set[str] = set()  # The events that have counted something, so that their 0 is true.
        self._totals: dict[str, Count] = {}
        # A count is the groups' reading plus this offset, so that a reset loses nothing in between.
        self._offset = Reading(
            0, (0,) * sum(perf.GROUP_HEADER_WORDS + len(attrs) for attrs, _, _ in self._places())
        )
        self._open()

    def _places(self) -> list[tuple[Sequence[perf.Attr], int, int]]:
        own = [(attrs, self._tid, -1) for attrs in self._plan.groups]
        return [*own, *((group.attrs, -1, group.cpu) for group in self._plan.shared)]

    def _open(self) -> None:
        try:
            for attrs, tid, cpu in self._places():
                self._groups.append(perf.Group(attrs, tid, cpu))
        except perf.OpenError as error:
            self._release()
            raise explain_open_error(error) from None
        self.stop()  # Page in the code that will run while the counters are on.

    def _release(self) -> None:
        while self._groups:
            self._groups.pop().close()

    def _reading(self) -> Reading:
        words = tuple(chain.from_iterable(group.read() for group in self._groups))
        return self._offset.plus(Reading(0, words)) if words else self._offset

    def _counts(self, reading: Reading) -> dict[str, Count]:
        if not self._started:
            return {event.name: NOT_COUNTED for event in self._plan.events}
        counts = self._plan.thread_counts(reading.words)
        rows = self._plan.shared_counts(reading.words[self._plan.thread_words :])
        totals = {
            name: counts.get(name) or add_counts(row.counts[name] for row in rows if name in row.counts)
            for name, *_ in self._plan.events
        }
        self._alive.update(name for name, count in totals.items() if count.value)
        return false_zeros.mark(totals, self._doubted(totals))

    def _doubted(self, counts: dict[str, Count]) -> list[str]:
        return [name for name in false_zeros.suspects(self._plan, counts) if name not in self._alive]

    def _take(self) -> dict[str, Count]:
        """The counts so far, which then start again from zero."""
        reading = self._reading()
        self._offset = self._offset.since(reading)
        return self._counts(reading)

    def start(self) -> None:
        """Count from here, adding to what was counted before."""
        with self._lock:
            if not self._groups:
                self._open()
            self._started = True
            # The thread's own groups come first: on last, and off first.
            for group in reversed(self._groups):
                group.switch(True)

    def stop(self) -> None:
        # A forked child shares the descriptors, and leaving its copy of a `with` block must not stop ours.
        if os.getpid() != self._pid:
            return
        with self._lock:
            for group in self._groups:
                group.switch(False)

    def read(self) -> dict[str, Count]:
        """The counts since the last reset, running or not. Before the first start they are not-counted."""
        with self._lock:
            return self._counts(self._reading())

    def accumulate(self, totals: dict[str, Count] | None = None) -> dict[str, Count]:
        """Move the counts into `totals`, or else into this object's own totals, and return those."""
        with self._lock:
            sums = self._totals if totals is None else totals
            counts = self._take()
            if not self._started:
                return counts | sums
            for name, count in counts.items():
                sums[name] = add_counts([sums[name], count]) if name in sums else count
            return dict(sums)

    def reset(self) -> None:
        """Set the counts and this object's totals to zero. Running counters run on."""
        with self._lock:
            self._take()
            self._totals.clear()

    def close(self) -> None:
        """Stop, and free the counters. The counts stay readable."""
        with self._lock:
            self.stop()
            self._offset = self._reading()
            self._release()

    @property
    def notes(self) -> tuple[Note, ...]:
        """Why a count is not exact, or covers more than this thread at user level."""
        if not self._started:
            return self._plan.notes
        counts = self.read()
        zeros = false_zeros.explain(self._doubted(counts))
        return self._plan.notes + notes_about_counts(self._plan, [counts]) + zeros

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        self._release()
