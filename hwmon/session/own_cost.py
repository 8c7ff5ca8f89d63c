"""Estimate what hwmon added to each region, and to the busiest thread."""

import contextlib
import functools
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from hwmon.counting.tally import Tallies
from hwmon.counting.thread_table import ThreadRow
from hwmon.events.scheduling.counter_plan import CounterPlan
from hwmon.result import Region, Result, Status
from hwmon.session import stop_probe
from hwmon.triggers.engine_names import TRAP_ENGINE

if TYPE_CHECKING:
    from hwmon.triggers.backend import EngineCost

_WORTH_A_PROBE = 200
"""Fewer stops than this get the usual prices below, since a probe would cost more than they did."""
_USUAL_STOP_NS, _USUAL_TRAP_NS = 25_000, 50_000
_WAITING_SHARE = 0.75
"""Of a stop that was not measured more closely, the part that the thread spends off the CPU."""
_LOOP_FACTOR = 2
"""Getting round the tracer's loop takes about as long again as the bare stop that the probe sees."""
_ENOUGH_TIMED = 32
_HIT_ERROR, _HOLD_ERROR = 0.05, 0.005
"""The shares of the hits' cost, and of the time that a thread was held, below which a remainder is noise."""
_CPU_DOUBT, _WAIT_DOUBT = 0.3, 1.0
"""How much more than estimated hwmon may have added: on a CPU, and in waits."""


class _Added(NamedTuple):
    """What hwmon added to a thread, in nanoseconds. `held` is a part of `waiting`."""

    on_cpu: float
    waiting: float
    held: float

    @property
    def total(self) -> float:
        return self.on_cpu + self.waiting


class OwnCost:
    """After the run. `sampled_ns` has what sampling added to each thread, by its id."""

    def __init__(
        self, counters: CounterPlan, rows: Sequence[ThreadRow], sampled_ns: Mapping[int, float]
    ) -> None:
        self._counters, self._rows, self._sampled_ns = counters, rows, sampled_ns
        self._cost = functools.cache(self._probe)
        self._now = time.monotonic_ns()
        traps = sum(row.tallies.trap_stops for row in rows)
        self._probes_traps = traps >= _WORTH_A_PROBE
        self._stop_ns: float = _USUAL_STOP_NS
        if sum(row.tallies.stops for row in rows) - traps >= _WORTH_A_PROBE:
            with contextlib.suppress(OSError):
                self._stop_ns = _LOOP_FACTOR * stop_probe.stop_ns()

    def add_to(self, result: Result) -> Result:
        regions = tuple(self._region(r) if r.engine and r.total.calls else r for r in result.regions)
        result = result._replace(regions=regions)
        if not self._rows:  # Nothing stopped the threads, but a CPU's samples interrupt whichever is on it.
            added = max(self._sampled_ns.values(), default=0)
            alone = max(result.elapsed_ns - added, _HIT_ERROR * added)
            return _with_slowdown(result, added, alone, result.elapsed_ns - (1 + _CPU_DOUBT) * added)
        costs = {row: self._added_to(row) for row in self._rows}
        busiest = max(self._rows, key=lambda row: (row.cpu_ns, costs[row].total))
        own = costs[busiest]
        life = (busiest.ended or self._now) - busiest.began
        share, others = self._waited_for(busiest, life - busiest.cpu_ns - own.waiting, costs)
        added = own.total + share * sum(other.total for other in others)
        held = own.held + share * sum(other.held for other in others)
        noise = _HIT_ERROR * (added - held) + _HOLD_ERROR * held
        alone = max(life - added, busiest.cpu_ns - own.on_cpu, noise)
        doubtful_waits = added - own.on_cpu - own.held
        least = max(life - added - _WAIT_DOUBT * doubtful_waits, busiest.cpu_ns - own.on_cpu)
        return _with_slowdown(result, added, alone, least - _CPU_DOUBT * own.on_cpu)

    def _waited_for(
        self, row: ThreadRow, idle_ns: float, costs: Mapping[ThreadRow, _Added]
    ) -> tuple[float, list[_Added]]:
        """A shell or a main thread is as late as the tasks that it starts and waits for.

        Returns what was added to those, and the share of their work that fits into its idle time.
        """
        started = [
            other
            for other in self._rows
            if row.began < other.began
            and 0 < other.ended < (row.ended or self._now)
            and (other.pid != row.pid or row.tid == row.pid)
        ]
        work = sum(other.cpu_ns + costs[other].waiting for other in started)
        return min(max(idle_ns, 0) / work, 1) if work else 0, [costs[other] for other in started]

    def _added_to(self, row: ThreadRow) -> _Added:
        tallies = row.tallies
        on_cpu, waiting = self._price(
            tallies, tallies.hits, tallies.trap_stops, tallies.stops - tallies.trap_stops
        )
        on_cpu += self._sampled_ns.get(row.tid, 0)
        # On a busy machine, time on a CPU is paid for with a wait for it. Timed waits have that already.
        queued = max(row.queued_ns - tallies.timed_ns, 0) * min(on_cpu / max(row.cpu_ns, 1), 1)
        return _Added(on_cpu, waiting + queued + tallies.held_ns, tallies.held_ns)

    def _price(
        self, thread: Tallies, hits: Mapping[str, int], traps: int, stops: int = 0
    ) -> tuple[float, float]:
        """The time on a CPU, and off it, of so many of a thread's hits, hooks and bare stops."""
        prices = [(n, self._hit_ns(engine)) for engine, n in hits.items() if n]
        prices.append((traps, self._hit_ns(TRAP_ENGINE) if self._probes_traps else _split(_USUAL_TRAP_NS)))
        prices.append((stops, _split(self._stop_ns)))
        on_cpu = waiting = 0.0
        for number, (whole, wait) in prices:
            on_cpu += number * (whole - wait)
            is_timed = wait and thread.timed_stops >= _ENOUGH_TIMED
            waiting += number * (thread.timed_ns / thread.timed_stops if is_timed else wait)
        return on_cpu, waiting

    def _hit_ns(self, engine: str) -> tuple[float, float]:
        """Where no probe can run, the usual price is nearer the truth than nothing."""
        cost = self._cost(engine)
        return (cost.ns_per_hit, cost.wait_ns) if cost else _split(_USUAL_TRAP_NS)

    def _region(self, region: Region) -> Region:
        hits, own_ns = Counter[str](), 0.0
        for row in self._rows:
            if tally := row.tallies.get(region.name):
                hits.update(tally.hits)
                hits[TRAP_ENGINE] += tally.inner_stops
                own_ns += sum(self._price(row.tallies, tally.hits, tally.inner_stops)) + tally.held_ns
        overhead = self._overhead(region.engine or "")
        own_cost = {
            event: sum(n * self._overhead(engine).get(event, 0) for engine, n in hits.items() if n)
            for event in overhead
        }
        # A call that mostly sleeps can still owe most of its time on a CPU to hwmon.
        times = [(own_ns, region.total.wall_ns)]
        for event in (event.name for event in self._counters.events if event.unit == "ns"):
            if event in own_cost and (value := region.total.counts[event].value):
                times.append((own_cost[event], round(value)))
        return region._replace(
            overhead=overhead,
            own_cost=own_cost,
            overhead_ns=round(own_ns),
            mostly_overhead=any(0 < whole < 2 * ours for ours, whole in times),
        )

    def _overhead(self, engine: str) -> Mapping[str, float]:
        return cost.overhead if (cost := self._cost(engine)) else {}

    def _probe(self, engine: str) -> "EngineCost | None":
        from hwmon.session import engine_probe

        return engine_probe.try_engine_cost(engine, self._counters)


def _split(stop_ns: float) -> tuple[float, float]:
    return stop_ns, _WAITING_SHARE * stop_ns


def _with_slowdown(result: Result, added: float, alone: float, least_alone: float) -> Result:
    """The time alone is a remainder. If it could be less than half as long, the figure is only a floor."""
    return result._replace(
        slowdown_percent=float(f"{100 * added / max(alone, 1):.3g}"),
        slowdown_status=Status.PARTIAL if added and 2 * least_alone < alone else Status.APPROXIMATE,
        added_ns=round(added),
    )
