"""How long a thread really waits at the hits of an engine that stops it."""

import contextlib

from hwmon.counting.reading import Reading
from hwmon.counting.tally import Tallies
from hwmon.kernel import procfs

_WINDOW = 64


class StopTimer:
    """The wait depends on the load and on how many threads queue for hwmon, which a probe cannot show.

    Between two hits, time off the CPU is hwmon's doing unless the thread slept or was preempted. The kernel
    says how often that happened in a window of hits, and so many of the longest waits are left out.
    """

    def __init__(self, tid: int, tallies: Tallies) -> None:
        self._tid = tid
        self._tallies = tallies
        self._waits: list[tuple[int, int]] = []
        """Nanoseconds, and the number of stops that they are for."""
        self._time = 0
        self._off_cpu = 0
        self._stops = 0
        self._own_switches: int | None = None
        self._hits = 0

    def hit(self, reading: Reading) -> None:
        """With the thread stopped."""
        tallies = self._tallies
        self._hits += 1
        off_cpu = reading.time - reading.cpu_time - tallies.held_ns
        stops = self._hits + tallies.stops
        if reading.words and reading.time != self._time:  # The clock stands still while counting is off.
            self._waits.append((max(off_cpu - self._off_cpu, 0), stops - self._stops))
        self._time = reading.time
        self._off_cpu = off_cpu
        self._stops = stops
        if not self._hits % _WINDOW:
            self._end_window()

    def _end_window(self) -> None:
        waits = sorted(self._waits)
        self._waits = []
        before = self._own_switches
        switches = None
        with contextlib.suppress(OSError):  # An estimate is not worth failing for.
            switches = procfs.context_switches(self._tid)
        self._own_switches = None if switches is None else switches - self._stops
        if before is not None and self._own_switches is not None:
            for nanoseconds, stops in waits[: max(len(waits) - max(self._own_switches - before, 0), 0)]:
                self._tallies.timed_ns += nanoseconds
                self._tallies.timed_stops += stops
