"""Where the engines report each call of one thread."""

import bisect
import heapq
from collections import defaultdict
from collections.abc import Iterator
from operator import sub
from typing import TYPE_CHECKING

from hwmon.counting.calls.times import CUT_SHORT, FRAGMENT, CallTimes, TimedCall
from hwmon.counting.gate import Gate
from hwmon.counting.nesting import Inside
from hwmon.counting.reading import Reading, Readings
from hwmon.result import SLOWEST_KEPT, InnerRegion

if TYPE_CHECKING:
    from hwmon.counting.calls.trace import Track

_HOLDS_KEPT = 256


class CallLog:
    """A fragment is a thread's share of a call that it did not make, as in an OpenMP body or after a fork."""

    __slots__ = ("_holds", "_holds_by_end", "gate", "times", "track")

    def __init__(self) -> None:
        self.times: defaultdict[tuple[str, bool], CallTimes] = defaultdict(CallTimes)
        """By region, and by whether they are of fragments."""
        self.track: Track | None = None
        self.gate: Gate | None = None
        """Set if counting may be switched off."""
        self._holds: list[tuple[int, int]] = []
        self._holds_by_end: list[tuple[int, int]] = []
        """The end and the start of each, sorted when they are first asked for."""

    def add(
        self,
        region: str,
        start: Reading,
        end: Reading,
        is_fragment: bool,
        has_returned: bool,
        inside: Inside | None = None,
    ) -> None:
        is_whole = has_returned and not (self.gate and self.gate.was_off(start.time, end.time))
        began = self.gate.real_time(start.time) if self.gate else start.time
        wall_ns = end.time - start.time
        words = tuple(map(sub, end.words, start.words)) if start.words else ()
        if is_whole:
            times = self.times[region, is_fragment]
            times.histogram.add_one(wall_ns)
            if wall_ns > times.slow_above:
                inner = tuple([InnerRegion(name, *sums) for name, sums in inside.items()]) if inside else ()
                times.add_slow([TimedCall(wall_ns, began, words, inside=inner)])
        if self.track:
            kind = (FRAGMENT if is_fragment else 0) | (0 if is_whole else CUT_SHORT)
            ended = self.gate.real_time(end.time) if self.gate else end.time
            self.track.call(region, kind, began, ended - began, words)

    def add_many(self, region: str, starts: Readings, ends: Readings, is_fragment: bool) -> None:
        """Add a batch of calls that all returned, and during which counting was on."""

        def cost(at: int) -> tuple[int, ...]:
            return tuple([end[at] - start[at] for start, end in zip(starts.words, ends.words, strict=True)])

        times = self.times[region, is_fragment]
        walls = list(map(sub, ends.times, starts.times))
        times.histogram.add(walls)
        if max(walls) > (floor := times.slow_above):
            above = ((wall_ns, at) for at, wall_ns in enumerate(walls) if wall_ns > floor)
            slow = (at for _, at in heapq.nlargest(SLOWEST_KEPT, above))  # At first, that is every call.
            times.add_slow(TimedCall(walls[at], starts.times[at], cost(at)) for at in slow)
        if self.track and self.track.is_open:
            for at, wall_ns in enumerate(walls):
                self.track.call(region, FRAGMENT if is_fragment else 0, starts.times[at], wall_ns, cost(at))

    def edges(self) -> Iterator[int]:
        """The starts and ends of the slowest calls."""
        for times in self.times.values():
            for call in times.slowest:
                yield from (call.start, call.start + call.wall_ns)

    def add_hold(self, end: int, duration: int) -> None:
        """hwmon kept the thread stopped. The longest holds are kept, since they can pass for slow calls."""
        push = heapq.heappush if len(self._holds) < _HOLDS_KEPT else heapq.heappushpop
        push(self._holds, (duration, end))
        self._holds_by_end.clear()

    def held_during(self, call: TimedCall) -> int:
        if not self._holds_by_end:
            self._holds_by_end = sorted((end, end - duration) for duration, end in self._holds)
        began = call.start
        ended = call.start + call.wall_ns
        held_ns = 0
        for end, start in self._holds_by_end[bisect.bisect_left(self._holds_by_end, (began,)) :]:
            if start < ended:
                held_ns += max(min(end, ended) - max(start, began), 0)
        return min(max(held_ns, call.waiting.own_work_ns), call.wall_ns)
