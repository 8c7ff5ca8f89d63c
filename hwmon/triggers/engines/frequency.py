"""Notice when breakpoints cost a thread more than about 1% of its time."""

import time
from collections.abc import Callable

from hwmon.counting.tally import Tallies
from hwmon.kernel.poller import Poller
from hwmon.triggers.engines.protocol import CountedThread, Watch

_SHARE = 0.01
_ALLOWANCE = 0.01
"""Seconds of cost beyond that share. A brief burst of calls is not worth a change to the code."""
_RING_HIT, _STOP = 0.000_005, 0.000_05
"""Typical seconds. Measuring them here would take longer than many runs."""
_LOOK_AGAIN, _FOR_EACH_THREAD = 0.02, 0.000_2


def _cost(tallies: Tallies) -> float:
    in_rings = tallies.hits["ring"]
    return (
        in_rings * _RING_HIT
        + (tallies.hits.total() - in_rings - tallies.hits["patch"] + tallies.trap_stops) * _STOP
    )


class FrequencyMonitor:
    """It keeps one balance for the process, so that many brief threads add up like one long one."""

    def __init__(self, poller: Poller, too_frequent: Callable[[], None]) -> None:
        self._poller, self._too_frequent = poller, too_frequent
        self._threads: dict[CountedThread, tuple[Watch, float]] = {}
        self._excess = self._of_ended_threads = 0.0
        self._looked_at: float | None = None
        self._is_closed = False

    def follow(self, thread: CountedThread, watch: Watch) -> None:
        _, known = self._threads.get(thread, (None, _cost(thread.regions.tallies)))
        self._threads[thread] = watch, known
        if self._looked_at is None and thread.rules.rules:
            self._looked_at = time.monotonic()
            self._poller.after(_LOOK_AGAIN, self._look)

    def forget(self, thread: CountedThread) -> None:
        if followed := self._threads.pop(thread, None):
            self._of_ended_threads += _cost(thread.regions.tallies) - followed[1]

    def close(self) -> None:
        self._is_closed = True

    def _look(self) -> None:
        if self._is_closed or self._looked_at is None:
            return
        highest, self._of_ended_threads = self._of_ended_threads, 0.0
        for thread, (watch, known) in self._threads.items():
            watch.drain()
            self._threads[thread] = watch, (cost := _cost(thread.regions.tallies))
            highest = max(highest, cost - known)
        now = time.monotonic()
        self._excess = max(0.0, self._excess + highest - _SHARE * (now - self._looked_at))
        self._looked_at = now
        if self._excess > _ALLOWANCE:
            self._too_frequent()
        else:
            self._poller.after(max(_LOOK_AGAIN, _FOR_EACH_THREAD * len(self._threads)), self._look)
