"""Disarm the regions whose hits slow a thread by more than --slowdown-limit.

Each thread has an allowance. It starts at FREE_NS, grows by the limit's share of the thread's own time, and
pays for the hits. When it is spent, the regions that cost most are disarmed in every process of the run.
"""

import contextlib
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple, Protocol

from hwmon.counting.run_context import RunContext
from hwmon.counting.tally import Tallies
from hwmon.kernel.ptrace import Point
from hwmon.phrases import listed
from hwmon.plan import FREE_NS, NO_LIMIT
from hwmon.triggers.found_region import FoundRegion

# As measured in a virtual machine. A trial run would tell better, but would keep the target waiting.
_RECORD_NS = 5_000
_STOP_ON_CPU_NS = 10_000
_USUAL_WAIT_NS = 25_000
_ENOUGH_TIMED = 32
_SAVING_NS = 2_000_000_000
"""A thread saves up its allowance for no longer than this."""
_FREE_FOR_ENDED_THREADS = 10 * FREE_NS
_COARSER = 8
"""A region that has cost so many times less than the costliest is judged again once that is gone."""
_SHORTEST_PAUSE = 0.005
_PAUSE_FOR_A_THREAD = 0.000_05


class RecentHits:
    """A thread's hits that are not paid for yet.

    By point, it has those that have stopped a thread, and those that the kernel has recorded in a ring.
    """

    def __init__(self, tallies: Tallies | None) -> None:
        self.stops: Counter[Point] = Counter()
        self.records: Counter[Point] = Counter()
        self.stalled_ns = 0
        """Time that earns no allowance: the thread's waits for a CPU, and hwmon's reading of the records.

        The thread may have been paused for that reading.
        """
        self._tallies = tallies

    def take_costs(self) -> list[tuple[Point, float]]:
        """What the hits since the last call have added to the thread, in nanoseconds."""
        if not (self.stops or self.records):
            return []
        tallies = self._tallies
        wait = float(_USUAL_WAIT_NS)
        if tallies is not None and tallies.timed_stops >= _ENOUGH_TIMED:
            wait = tallies.timed_ns / tallies.timed_stops
        costs = [(point, hits * (_STOP_ON_CPU_NS + wait)) for point, hits in self.stops.items()]
        costs += ((point, hits * _RECORD_NS) for point, hits in self.records.items())
        self.stops.clear()
        self.records.clear()
        return costs


class LimitedThread(Protocol):
    """What the limit needs of a thread, which may be running when it is called."""

    recent_hits: RecentHits

    def update_recent_hits(self) -> None: ...
    def regions_at(self, point: Point) -> Collection[str]: ...
    def armed_regions(self) -> Collection[str]: ...
    def drop_disarmed(self) -> None: ...


class _Allowance:
    """What hwmon may still add, in nanoseconds. It grows by `share` of the time that is not hwmon's."""

    def __init__(self, share: float, free_ns: float, most_ns: float) -> None:
        self.free_ns = free_ns
        self.left_ns = free_ns
        self._share = share
        self._most_ns = most_ns
        self._updated = time.monotonic_ns()

    def pay(self, cost_ns: float, stalled_ns: int = 0) -> float:
        """Returns what has been earned since the last time."""
        now = time.monotonic_ns()
        elapsed = now - self._updated
        self._updated = now
        cost_ns = min(cost_ns, elapsed)
        earned = self._share * max(elapsed - cost_ns - stalled_ns, 0)
        self.left_ns = min(self.left_ns + earned, self._most_ns) - cost_ns
        return earned


class _Allowances(NamedTuple):
    """The hooks go only with the last region, so a few of their hits must not be enough for that."""

    regions: _Allowance
    hooks: _Allowance


class SlowdownLimit:
    def __init__(self, run: RunContext, found: Mapping[str, FoundRegion]) -> None:
        self._run = run
        self._found = found
        self.disarmed: frozenset[str] = frozenset()
        self._share = run.plan.slowdown_limit(is_named=False) / 100
        self._threads: dict[LimitedThread, _Allowances] = {}
        self._for_new_threads = _Allowance(self._share, _FREE_FOR_ENDED_THREADS, _FREE_FOR_ENDED_THREADS)
        """What ended threads have used of their free time comes out of this."""
        self._too_costly: set[str] = set()
        self._fresh_start_ns = FREE_NS / 2
        """Lets the remaining regions show their cost without the disarmed ones. It halves each time."""
        self._is_look_booked = False

    def add(self, thread: LimitedThread) -> None:
        """Call it whenever the thread takes new rules. It gets its allowances only once."""
        if thread not in self._threads and any(map(self._applies_to, thread.armed_regions())):
            self._for_new_threads.pay(0)
            free_ns = min(max(self._for_new_threads.left_ns, 0), FREE_NS)
            most_ns = FREE_NS + self._share * _SAVING_NS
            self._threads[thread] = _Allowances(
                _Allowance(self._share, free_ns, most_ns), _Allowance(self._share, FREE_NS, most_ns)
            )
            self._book_look()

    def remove(self, thread: LimitedThread) -> None:
        """Nothing is disarmed before the next look, since the run may be over."""
        if allowances := self._threads.pop(thread, None):
            self._charge(thread, allowances)
            self._for_new_threads.left_ns -= max(allowances.regions.free_ns - allowances.regions.left_ns, 0)

    def _applies_to(self, region: str) -> bool:
        has_limit = self._run.plan.slowdown_limit(self._found[region].is_named) != NO_LIMIT
        return has_limit and region not in self.disarmed

    def _book_look(self) -> None:
        if self._threads and not self._is_look_booked:
            self._is_look_booked = True
            self._run.poller.after(max(_SHORTEST_PAUSE, _PAUSE_FOR_A_THREAD * len(self._threads)), self._look)

    def _look(self) -> None:
        self._is_look_booked = False
        for thread, allowances in self._threads.items():
            thread.update_recent_hits()
            self._charge(thread, allowances)
        if regions := self._too_costly - self.disarmed:
            self._disarm(regions)
        self._book_look()

    def _charge(self, thread: LimitedThread, allowances: _Allowances) -> None:
        recent = thread.recent_hits
        costs = defaultdict[str, float](float)
        hooks_ns = 0.0
        stalled_ns = recent.stalled_ns
        recent.stalled_ns = 0
        for point, cost in recent.take_costs():
            if not (regions := thread.regions_at(point)):
                hooks_ns += cost
            for region in filter(self._applies_to, regions):
                costs[region] += cost / len(regions)
        if costs:
            earned = allowances.regions.pay(sum(costs.values()), stalled_ns)
            if allowances.regions.left_ns < 0:
                self._too_costly.update(_costliest(costs, earned))
        if hooks_ns:
            allowances.hooks.pay(hooks_ns)
            if allowances.hooks.left_ns < 0 and all(map(self._applies_to, thread.armed_regions())):
                self._too_costly.update(thread.armed_regions())

    def _disarm(self, regions: set[str]) -> None:
        self._run.log.story(f"the slowdown limit disarms {listed(sorted(regions))}")
        self.disarmed |= regions
        for region in regions:
            self._found[region].is_unwatched = True
        for allowance in (self._for_new_threads, *(each.regions for each in self._threads.values())):
            allowance.left_ns = max(allowance.left_ns, self._fresh_start_ns)
        self._fresh_start_ns /= 2
        for thread in list(self._threads):
            with contextlib.suppress(ProcessLookupError):
                thread.drop_disarmed()
            if not any(map(self._applies_to, thread.armed_regions())):
                del self._threads[thread]


def _costliest(costs: Mapping[str, float], allowed_ns: float) -> Iterator[str]:
    """As few regions as bring the cost down to what is allowed."""
    remaining = sum(costs.values())
    highest = max(costs.values())
    for region, cost in sorted(costs.items(), key=lambda item: -item[1]):
        if remaining <= allowed_ns or cost * _COARSER < highest:
            return
        yield region
        remaining -= cost
