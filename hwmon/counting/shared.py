"""Counting that starts and stops with more than one thread's position."""

from collections import Counter, defaultdict

from hwmon.counting.counter_set import CounterSet
from hwmon.counting.reading import Reading
from hwmon.counting.run_context import RunContext
from hwmon.counting.tally import Tally
from hwmon.counting.thread_table import ThreadRow


class SharedCounters:
    """The counters of a CPU or socket. They count for a region while any thread is in it."""

    def __init__(self, run: RunContext) -> None:
        self.tallies: defaultdict[str | None, Tally] = defaultdict(lambda: Tally({}))
        self.counters = CounterSet(((group.attrs, -1, group.cpu) for group in run.counters.shared), run.gate)
        self._inside: Counter[str | None] = Counter()

    def entered(self, region: str | None) -> None:
        self._inside[region] += 1
        if self._inside[region] == 1:
            self.tallies[region].opened = self.counters.read()

    def left(self, region: str | None) -> None:
        self._inside[region] -= 1
        if not self._inside[region]:
            self.tallies[region].stop(self.counters.read())


class RowGroup:
    """The rows that count together: one thread's or, under process scope, those of a whole process."""

    def __init__(self, shared: SharedCounters, is_process: bool) -> None:
        self.counts_threads = is_process
        """It opens and stops the threads' tallies itself."""
        self.rows: set[ThreadRow] = set()
        self._shared = shared
        self._inside: Counter[str] = Counter()

    def join(self, row: ThreadRow) -> None:
        self.rows.add(row)
        for region in +self._inside:
            self._begin(row, region)

    def entered(self, region: str) -> None:
        self._inside[region] += 1
        if self._inside[region] == 1:
            self._shared.entered(region)
            for row in self.rows:
                self._begin(row, region)

    def left(self, region: str) -> None:
        self._inside[region] -= 1
        if not self._inside[region]:
            for row in self.rows:
                if row.sampler:
                    row.sampler.nest(-1)
                if row.counters and self.counts_threads:
                    row.tallies[region].stop(self._moved(row, row.counters.read()))
            self._shared.left(region)

    def _begin(self, row: ThreadRow, region: str) -> None:
        if row.counters and self.counts_threads:
            row.tallies[region].opened = self._moved(row, row.counters.read())
        if row.sampler:
            row.sampler.nest(1)

    def _moved(self, row: ThreadRow, reading: Reading) -> Reading:
        row.tallies.off_cpu.moves.append((reading.time, tuple(+self._inside)))
        return reading
