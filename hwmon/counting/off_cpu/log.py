"""Join the times at which one thread was off the CPU to the regions that it was in.

The kernel's records give each such time exactly, and whether the thread was preempted. The engine gives the
thread's moves between regions, the tracer its stops, and a look at a sleeping thread the place of that sleep.
"""

import contextlib
import time
from bisect import bisect_right
from collections.abc import Callable, Hashable, Sequence
from operator import itemgetter

from hwmon.counting.call_tree import RegionPath
from hwmon.counting.gate import Gate
from hwmon.counting.off_cpu.pieces import HELD, RUNNABLE, UNSEEN, WAKING, Move, OffCpuPieces, Stretch
from hwmon.counting.off_cpu.switches import LEFT, PREEMPTED, SwitchRecords
from hwmon.counting.off_cpu.waking import WakingTimes
from hwmon.counting.reading import Readings
from hwmon.kernel.sandbox import namespaces

_LATELY_NS = 1_000_000_000
_MOVES_KEPT = 256
_SHORTEST_SWITCH_NS = 1000
_FIRST = itemgetter(0)
_SECOND = itemgetter(1)

_Absence = tuple[int, int, Hashable]
"""The start, end and cause of one time off the CPU."""


class OffCpuLog:
    """`lost_ns` is the time of which the records were overwritten before they were read."""

    __slots__ = (
        "_cause", "_checked_at", "_clock_offset", "_left_at", "_records", "_seen", "_slept_at", "_stops",
        "_waking", "close_looks", "gate", "is_following", "lost_ns", "moves", "pieces", "was_followed",
    )  # fmt: skip

    def __init__(self) -> None:
        self.moves: list[Move] = []
        """When the thread went from region to region, on the gate's clock."""
        self.pieces = OffCpuPieces()
        self.gate: Gate | None = None
        self.is_following = False
        self.was_followed = False
        self.lost_ns = 0
        self._slept_at = 0
        self._checked_at = 0
        self._stops: list[tuple[int, int]] = []
        self._left_at = 0
        """As far as the records have been read: since when the thread is off the CPU, or else 0."""
        self._cause: Hashable = UNSEEN
        self._seen: dict[int, Hashable] = {}
        """The places of the latest sleeps that were looked at, by their starts."""
        self.close_looks = 0
        """How often it has been watched without a pause, for its brief sleeps."""

    def follow(self, tid: int, event: int) -> None:
        """Begin to read the thread's switches from a perf event that records them.

        The thread must be stopped.
        """
        self.stop_following(lambda: None)
        with contextlib.suppress(OSError):  # Its time off the CPU then has no cause.
            self._records = SwitchRecords(event)
            self._waking = WakingTimes(tid)
            self._clock_offset = namespaces.own_clock_offset()
            self._checked_at = time.monotonic_ns()
            self.is_following = True
            self.was_followed = True

    def stop_following(self, take_moves: Callable[[], None]) -> None:
        if self.is_following:
            try:
                self.cut(take_moves)
            finally:
                self.is_following = False
                self._left_at = 0
                self._records.close()

    def add_stop(self, began: int) -> None:
        """hwmon has had the thread stopped from then until now."""
        if self.is_following:
            self._stops.append((began, time.monotonic_ns()))

    def add_whole_calls(self, path: RegionPath, starts: Readings, ends: Readings) -> None:
        """Add the moves of a batch of calls. Those that never left the CPU need none."""
        columns = starts.times, ends.times, starts.words[1], ends.words[1]
        for start, end, cpu_before, cpu_after in zip(*columns, strict=True):
            if end - start > cpu_after - cpu_before + _SHORTEST_SWITCH_NS:
                self.moves += (start, path), (end, ())

    def has_slept_lately(self, now: int) -> bool:
        """Whether the thread has slept inside a region in the last second."""
        return now < self._slept_at + _LATELY_NS

    @property
    def sleep(self) -> Hashable:
        """Where it slept at the last update, or UNSEEN if no look has told.

        None unless it slept in a region.
        """
        is_inside = self._left_at and self.moves and self.moves[-1][1]
        return self._cause if is_inside and self._cause is not RUNNABLE else None

    @property
    def is_preempted(self) -> bool:
        """Whether it was waiting for a CPU at the last update."""
        return bool(self._left_at) and self._cause is RUNNABLE

    def unseen_sleep(self) -> int:
        """Since when it sleeps at this instant. 0 if it does not, or if that sleep has been looked at."""
        header, when = self._records.latest() if self.is_following else (0, 0)
        since = when + self._clock_offset if header & (LEFT | PREEMPTED) == LEFT else 0
        return 0 if since in self._seen else since

    def is_inside_since(self, when: int, take_moves: Callable[[], None]) -> bool:
        """Whether it has been in any region from then on."""
        take_moves()
        first = max(bisect_right(self._real_moves(), when, key=_FIRST) - 1, 0)
        return any(map(_SECOND, self.moves[first:]))

    def saw(self, since: int, place: Hashable) -> None:
        """A look has found the place of the sleep that began at `since`."""
        self._seen[since] = place
        self._slept_at = time.monotonic_ns()
        if self._left_at >= since:
            self._cause = place

    def update(self, take_moves: Callable[[], None], now: int) -> None:
        """Take in the switches since the last update. The thread may be running."""
        if self.is_following and self._records.has_news():
            self._read(take_moves, now)
        elif not self._left_at:
            del self.moves[:-1]
        elif len(self.moves) > _MOVES_KEPT:  # Under process scope, other threads move it while it sleeps.
            self.cut(take_moves)
        self._checked_at = now

    def cut(self, take_moves: Callable[[], None], is_counted: bool = True) -> None:
        """Take all the time up to now, also that of a sleep which goes on."""
        kept = self.pieces
        now = time.monotonic_ns()
        self.pieces = kept if is_counted else OffCpuPieces()
        self._read(take_moves, now)
        if 0 < self._left_at < now:
            cause = HELD if self._was_stopped(self._left_at, now) else self._cause
            size = (now - self._left_at).bit_length()
            self.pieces.add([(self._left_at, now, cause, size)], self._real_moves())
            self._left_at = now
            self._forget_before(now)
        self.pieces = kept

    def _read(self, take_moves: Callable[[], None], now: int) -> None:
        """The records come first, so that the moves reach at least as far."""
        words, known_share = self._records.take()
        take_moves()
        if self.has_slept_lately(now) or any(map(_SECOND, self.moves)):
            stretches = self._stretches(self._absences(words, known_share), known_share)
            if self.pieces.add(stretches, self._real_moves()):
                self._slept_at = now
        elif words:  # A server may switch all the time, and never in a region.
            self._waking.skip()
            self._absences(words[-2:], 1)
        if words:
            latest = words[-1] + self._clock_offset
            self._forget_before(latest)
            self._seen = {since: place for since, place in self._seen.items() if since >= latest}

    def _absences(self, words: list[int], known_share: float) -> list[_Absence]:
        """The times off the CPU that end in these records. One that goes on is remembered for the next."""
        found: list[_Absence] = []
        offset = self._clock_offset
        left_at = self._left_at
        cause = self._cause
        if known_share < 1 and words:
            if 0 < left_at < self._checked_at:
                found.append((left_at, self._checked_at, cause))
            self.lost_ns += max(words[1] + offset - self._checked_at, 0)
            left_at = 0
        for header, when in zip(words[::2], words[1::2], strict=True):
            if header & LEFT:
                left_at = when + offset
                cause = RUNNABLE if header & PREEMPTED else self._seen.get(left_at, UNSEEN)
            elif left_at:
                found.append((left_at, when + offset, cause))
                left_at = 0
        self._left_at = left_at
        self._cause = cause
        return found

    def _stretches(self, absences: list[_Absence], known_share: float) -> list[Stretch]:
        """Give each time off the CPU its cause.

        A sleep has two stretches: until it is woken, and until it has a CPU.
        """
        sleeps = [end - start for start, end, cause in absences if cause is not RUNNABLE]
        preempted_ns = sum([end - start for start, end, cause in absences if cause is RUNNABLE])
        parts, is_exact = self._waking.after(sleeps, preempted_ns, known_share)
        waking_ns = iter(parts)
        waking = RUNNABLE if is_exact else WAKING
        stretches: list[Stretch] = []
        for start, end, cause in absences:
            woken = start if cause is RUNNABLE else end - next(waking_ns)
            if self._stops and self._was_stopped(start, end):
                stretches.append((start, end, HELD, 0))
            elif cause is RUNNABLE:
                stretches.append((start, end, RUNNABLE, 0))
            else:
                stretches += (start, woken, cause, (end - start).bit_length()), (woken, end, waking, 0)
        return stretches

    def _was_stopped(self, start: int, end: int) -> bool:
        """Whether a stop of ours falls in that time.

        If so, all of it is hwmon's, from the trap or signal to the thread's next instruction.
        """
        following = bisect_right(self._stops, start, key=_SECOND)
        return following < len(self._stops) and self._stops[following][0] <= end

    def _real_moves(self) -> Sequence[Move]:
        if not (gate := self.gate):
            return self.moves
        return [(gate.real_time(when), path) for when, path in self.moves]

    def _forget_before(self, when: int) -> None:
        del self.moves[: max(bisect_right(self._real_moves(), when, key=_FIRST) - 1, 0)]
        del self._stops[: bisect_right(self._stops, when, key=_SECOND)]
