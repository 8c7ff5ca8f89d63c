"""Join the times at which one thread was off the CPU to the regions that it was in.

The kernel's records give each such time exactly, and whether the thread was preempted. The engine gives the
thread's moves between regions, the tracer its stops, and a look at a sleeping thread the place of that sleep.
"""

import contextlib
import time
from bisect import bisect_right
from collections.abc import Callable, Hashable, Iterable, Sequence
from operator import itemgetter
from typing import NamedTuple

from hwmon.counting.call_tree import RegionPath
from hwmon.counting.gate import Gate
from hwmon.counting.off_cpu.switches import LEFT, PREEMPTED, SwitchRecords
from hwmon.counting.off_cpu.waking import WakingTimes
from hwmon.counting.reading import Readings
from hwmon.kernel.sandbox import namespaces

RUNNABLE, WAKING, HELD, UNSEEN = "runnable", "waking", "hwmon", "unseen"
"""The causes that are no place. WAKING is an estimate of RUNNABLE, and UNSEEN a sleep that no look found."""
_LATELY_NS = 1_000_000_000
_PIECES_KEPT, _MOVES_KEPT, _MOST_TRACED = 2048, 256, 200_000
_SHORTEST_SWITCH_NS = 1000
_TIME = itemgetter(0)

Move = tuple[int, RegionPath]
"""From that time on the gate's clock, the thread was in those regions."""


class OffCpuPiece(NamedTuple):
    """Time off the CPU in one path, for one cause. It may add up several `times`, from `start` on.

    `size` is the number of binary digits in the length of each whole sleep.
    """

    start: int
    path: RegionPath
    cause: Hashable
    size: int
    ns: int
    times: int = 1


class _Absence(NamedTuple):
    start: int
    end: int
    cause: Hashable


class OffCpuLog:
    """`lost_ns` is the time of which the records were overwritten before they were read."""

    __slots__ = (
        "_cause", "_checked_at", "_clock_offset", "_left_at", "_most_pieces", "_records", "_stops", "_waking",
        "gate", "is_following", "lost_ns", "moves", "pieces", "slept_at", "traced", "untraced",
        "was_followed",
    )  # fmt: skip

    def __init__(self) -> None:
        self.moves: list[Move] = []
        self.pieces: list[OffCpuPiece] = []
        self.traced: list[OffCpuPiece] | None = None
        """Each piece by itself, if there is a trace. `untraced` counts those that found no room."""
        self.gate: Gate | None = None
        self.is_following = self.was_followed = False
        self.lost_ns = self.untraced = 0
        self.slept_at = 0
        """When it last went to sleep in a region."""
        self._stops: list[tuple[int, int]] = []
        self._left_at, self._checked_at = 0, 0
        """The first is 0 while the thread is on a CPU."""
        self._cause: Hashable = UNSEEN
        self._most_pieces = _PIECES_KEPT

    def follow(self, tid: int, event: int) -> None:
        """With the thread stopped. The event records its switches."""
        self.stop_following(lambda: None)
        with contextlib.suppress(OSError):  # Its time off the CPU then has no cause.
            self._records, self._waking = SwitchRecords(event), WakingTimes(tid)
            self._clock_offset, self._checked_at = namespaces.own_clock_offset(), time.monotonic_ns()
            self.is_following = self.was_followed = True

    def stop_following(self, take_moves: Callable[[], None]) -> None:
        if self.is_following:
            try:
                self.cut(take_moves)
            finally:
                self.is_following, self._left_at = False, 0
                self._records.close()

    def add_stop(self, began: int) -> None:
        """hwmon has had the thread stopped from then until now."""
        if self.is_following:
            self._stops.append((began, time.monotonic_ns()))

    def add_whole_calls(self, path: RegionPath, starts: Readings, ends: Readings) -> None:
        """The moves of those that left the CPU."""
        for start, end, *on_cpu in zip(starts.times, ends.times, starts.words[1], ends.words[1], strict=True):
            if end - start - on_cpu[1] + on_cpu[0] > _SHORTEST_SWITCH_NS:
                self.moves += (start, path), (end, ())

    @property
    def sleep(self) -> Hashable:
        """As of the last update: the place of its sleep in a region, or UNSEEN. None if it is in no such."""
        is_inside = self._left_at and self.moves and self.moves[-1][1]
        return self._cause if is_inside and self._cause is not RUNNABLE else None

    def has_moved(self) -> bool:
        """Whether it has left a CPU or got one since the last update."""
        return self._records.has_news()

    def saw(self, place: Hashable, now: int) -> None:
        """It is where that sleep is."""
        self._cause, self.slept_at = place, now

    def update(self, take_moves: Callable[[], None], now: int) -> None:
        """The thread may be running."""
        if not self.is_following:
            del self.moves[:-1]
        elif self._records.has_news():
            self._read(take_moves, now)
        elif not self._left_at:
            del self.moves[:-1]
        elif len(self.moves) > _MOVES_KEPT:  # Under process scope, other threads move it while it sleeps.
            self.cut(take_moves)
        self._checked_at = now

    def cut(self, take_moves: Callable[[], None], is_counted: bool = True) -> None:
        """Take all the time up to now, also that of a sleep which goes on."""
        kept, now = len(self.pieces), time.monotonic_ns()
        self._read(take_moves, now)
        if 0 < self._left_at < now:
            (absence,) = self._with_stops([_Absence(self._left_at, now, self._cause)])
            self._add(self._real_moves(), *absence, (now - self._left_at).bit_length())
            self._left_at = now
            self._forget_moves_before(now)
        if not is_counted:
            del self.pieces[kept:]

    @property
    def is_crowded(self) -> bool:
        return len(self.pieces) > self._most_pieces

    def compact(self, edges: Iterable[int]) -> None:
        """Join the pieces that lie between the same edges: those of the calls that may need their own."""
        in_order, joined = sorted(edges), dict[tuple[int, RegionPath, Hashable, int], list[int]]()
        for start, path, cause, size, ns, times in self.pieces:
            sums = joined.setdefault((bisect_right(in_order, start), path, cause, size), [start, 0, 0])
            sums[1] += ns
            sums[2] += times
        self.pieces = [OffCpuPiece(start, *key[1:], ns, times) for key, (start, ns, times) in joined.items()]
        self._most_pieces = 2 * len(self.pieces) + max(_PIECES_KEPT, len(in_order))

    def _read(self, take_moves: Callable[[], None], now: int) -> None:
        """The records come first, so that the moves reach at least as far."""
        words, known_share = self._records.take()
        take_moves()
        if any(path for _, path in self.moves) or now < self.slept_at + _LATELY_NS:
            self._add_absences(self._absences(words, known_share), known_share)
        elif known_share < 1 or words:  # A server may switch all the time, and never in a region.
            self._waking.skip()
            self._left_at = 0
            self._absences(words[-2:], 1)
        if words:
            self._forget_moves_before(words[-1] + self._clock_offset)

    def _absences(self, words: memoryview, known_share: float) -> list[_Absence]:
        """Those that have ended."""
        found, offset = [], self._clock_offset
        if known_share < 1 and words:
            if 0 < self._left_at < self._checked_at:
                found.append(_Absence(self._left_at, self._checked_at, self._cause))
            self.lost_ns += max(words[1] + offset - self._checked_at, 0)
            self._left_at = 0
        left_at, cause = self._left_at, self._cause
        for header, when in zip(words[::2], words[1::2], strict=True):
            if header & LEFT:
                left_at, cause = when + offset, RUNNABLE if header & PREEMPTED else UNSEEN
            elif left_at:
                found.append(_Absence(left_at, when + offset, cause))
                left_at = 0
        self._left_at, self._cause = left_at, cause
        return found

    def _add_absences(self, absences: list[_Absence], known_share: float) -> None:
        sleeps = [end - start for start, end, cause in absences if cause is not RUNNABLE]
        preempted_ns = sum(end - start for start, end, _ in absences) - sum(sleeps)
        parts, is_exact = self._waking.after(sleeps, preempted_ns, known_share)
        waking, moves = iter(parts), self._real_moves()
        for (start, end, recorded), (_, _, cause) in zip(absences, self._with_stops(absences), strict=True):
            woken = end if recorded is RUNNABLE else end - next(waking)
            if cause is HELD or cause is RUNNABLE:
                self._add(moves, start, end, cause)
            elif self._add(moves, start, woken, cause, (end - start).bit_length()) or woken == start:
                self.slept_at = end
                self._add(moves, woken, end, RUNNABLE if is_exact else WAKING)

    def _with_stops(self, absences: list[_Absence]) -> list[_Absence]:
        """One that overlaps a stop is hwmon's, from the trap or signal to the thread's next instruction."""
        if not (stops := self._stops) or not absences:
            return absences
        marked, at = [], 0
        for absence in absences:
            while at < len(stops) and stops[at][1] < absence.start:
                at += 1
            is_held = at < len(stops) and stops[at][0] <= absence.end
            marked.append(_Absence(absence.start, absence.end, HELD) if is_held else absence)
        del stops[:at]
        return marked

    def _real_moves(self) -> Sequence[Move]:
        if not (gate := self.gate):
            return self.moves
        return [(gate.real_time(when), path) for when, path in self.moves]

    def _add(self, moves: Sequence[Move], start: int, end: int, cause: Hashable, size: int = 0) -> bool:
        """Returns whether any of that time was in a region."""
        following, before = bisect_right(moves, start, key=_TIME), len(self.pieces)
        while start < end:
            until = min(moves[following][0], end) if following < len(moves) else end
            if following and until > start and (path := moves[following - 1][1]):
                self.pieces.append(OffCpuPiece(start, path, cause, size, until - start))
            start, following = max(start, until), following + 1
        if self.traced is not None:
            if len(self.traced) < _MOST_TRACED:
                self.traced += self.pieces[before:]
            else:
                self.untraced += len(self.pieces) - before
        return len(self.pieces) > before

    def _forget_moves_before(self, when: int) -> None:
        """And the stops."""
        when = self._left_at or when
        del self.moves[: max(bisect_right(self._real_moves(), when, key=_TIME) - 1, 0)]
        del self._stops[: bisect_right(self._stops, when - 1, key=itemgetter(1))]
