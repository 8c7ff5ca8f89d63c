"""What a thread's hits and stops have cost it, by the prices of brief trial runs."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from hwmon.counting.thread_table import ThreadRow
from hwmon.events.scheduling.counter_plan import CounterPlan
from hwmon.kernel import perf
from hwmon.session import stop_probe
from hwmon.session.cost import fault_trial
from hwmon.triggers.engine_names import PATCH_ENGINE, TRAP_ENGINE

if TYPE_CHECKING:
    from hwmon.triggers.backend import EngineCost

CPU_MARGIN = 1.5
"""How many times its price hwmon may cost on a CPU. A trial run has the caches to itself."""
WAIT_MARGIN = 2
"""The same for the time off the CPU."""

_OVERLAP_NS = 200
_OVERLAP_IN_MEMORY_NS = 1000
_FITS_IN_CACHES = 16 << 20
_USUAL_LOSS_NS = 50
_WORTH_A_PROBE = 200
"""Fewer stops than this get the usual prices below, since a probe would cost more than they did."""
_USUAL_STOP_NS = 25_000
_USUAL_TRAP_NS = 50_000
_WORTH_A_FAULT_TRIAL = 1000
_USUAL_EVENT_NS = {False: 130, True: 700}
"""What the kernel takes to count one event, by whether the thread is patched."""
_WAITING_SHARE = 0.75
"""Of a stop that was not measured more closely, the part that the thread spends off the CPU."""
_LOOP_FACTOR = 2
"""Getting round the tracer's loop takes about as long again as the bare stop that the probe sees."""
_ENOUGH_TIMED = 32


class Added:
    """What hwmon added, in nanoseconds, and the number of `hits` that are in it.

    `on_cpu` and `waiting` are estimates, and `held` was timed. `doubt` is further time on a CPU that may be
    hwmon's doing, or may not. It is never changed. A named tuple would take twice as long to make and read.
    """

    __slots__ = ("doubt", "held", "hits", "on_cpu", "waiting")

    def __init__(
        self, on_cpu: float = 0, waiting: float = 0, held: float = 0, doubt: float = 0, hits: float = 0
    ) -> None:
        self.on_cpu = on_cpu
        self.waiting = waiting
        self.held = held
        self.doubt = doubt
        self.hits = hits

    @property
    def likely(self) -> float:
        return self.on_cpu + self.waiting + self.held

    @property
    def most_on_cpu(self) -> float:
        return CPU_MARGIN * self.on_cpu + self.doubt

    @property
    def most(self) -> float:
        return self.most_on_cpu + WAIT_MARGIN * self.waiting + self.held

    def without_setup(self, setup_ns: int) -> "Added":
        return self.less(Added(held=setup_ns))

    # These run a dozen times for each node of the tree, so they spell the fields out.

    def plus(self, other: "Added") -> "Added":
        if self is FREE or other is FREE:
            return other if self is FREE else self
        return Added(
            self.on_cpu + other.on_cpu,
            self.waiting + other.waiting,
            self.held + other.held,
            self.doubt + other.doubt,
            self.hits + other.hits,
        )

    def less(self, other: "Added") -> "Added":
        """No part goes below 0."""
        if other is FREE:
            return self
        return Added(
            self.on_cpu - other.on_cpu if self.on_cpu > other.on_cpu else 0,
            self.waiting - other.waiting if self.waiting > other.waiting else 0,
            self.held - other.held if self.held > other.held else 0,
            self.doubt - other.doubt if self.doubt > other.doubt else 0,
            self.hits - other.hits if self.hits > other.hits else 0,
        )

    def at_most(self, other: "Added") -> "Added":
        return Added(
            self.on_cpu if self.on_cpu < other.on_cpu else other.on_cpu,
            self.waiting if self.waiting < other.waiting else other.waiting,
            self.held if self.held < other.held else other.held,
            self.doubt if self.doubt < other.doubt else other.doubt,
            self.hits if self.hits < other.hits else other.hits,
        )

    def times(self, factor: float) -> "Added":
        return Added(
            factor * self.on_cpu,
            factor * self.waiting,
            factor * self.held,
            factor * self.doubt,
            factor * self.hits,
        )


FREE = Added()


class Prices:
    """Until the run has `ended`, no child is started for a trial, since the target would wait meanwhile."""

    def __init__(self, counters: CounterPlan, rows: Sequence[ThreadRow], ended: bool) -> None:
        self._counters = counters
        self._ended = ended
        self._engines: dict[str, EngineCost | None] = {}
        self._event_ns: dict[bool, float] = {}
        attrs = [attr for group in counters.groups for attr in (None,) * perf.GROUP_HEADER_WORDS + group]
        self._event_words = [at for at, attr in enumerate(attrs) if attr and attr.is_counted_by_the_kernel]
        self._tries_faults = sum(self._events_in(row.words) for row in rows) >= _WORTH_A_FAULT_TRIAL
        traps = sum(row.tallies.trap_stops for row in rows)
        self._probes_traps = traps >= _WORTH_A_PROBE
        self._stop_ns: float = _USUAL_STOP_NS
        if ended and sum(row.tallies.stops for row in rows) - traps >= _WORTH_A_PROBE:
            with contextlib.suppress(OSError):
                self._stop_ns = _LOOP_FACTOR * stop_probe.stop_ns()

    def of(self, row: ThreadRow, hits: Mapping[str, float], traps: float = 0, stops: float = 0) -> Added:
        """Price so many of a thread's `hits` by engine, stops at hooks (`traps`), and bare `stops`."""
        thread = row.tallies
        prices = [(n, self._hit_ns(engine)) for engine, n in hits.items() if n]
        if traps:
            prices.append(
                (traps, self._hit_ns(TRAP_ENGINE) if self._probes_traps else _split(_USUAL_TRAP_NS))
            )
        prices.append((stops, _split(self._stop_ns)))
        on_cpu = 0.0
        waiting = 0.0
        for number, (whole, wait) in prices:
            on_cpu += number * (whole - wait)
            is_timed = wait and thread.timed_stops >= _ENOUGH_TIMED
            waiting += number * (thread.timed_ns / thread.timed_stops if is_timed else wait)
        return Added(on_cpu, waiting + queued_for(row, on_cpu), hits=sum(hits.values()))

    def of_events(self, row: ThreadRow, words: Sequence[int]) -> Added:
        """The kernel's work in counting the page faults, and its other events, that are in a reading."""
        if not (row.tallies.hits and (events := self._events_in(words))):
            return FREE
        is_patched = PATCH_ENGINE in row.tallies.hits
        if is_patched not in self._event_ns:
            self._event_ns[is_patched] = _USUAL_EVENT_NS[is_patched]
            if self._tries_faults:
                with contextlib.suppress(OSError):
                    self._event_ns[is_patched] = fault_trial.added_ns(is_patched)
        on_cpu = events * self._event_ns[is_patched]
        return Added(on_cpu, queued_for(row, on_cpu))

    def _events_in(self, words: Sequence[int]) -> int:
        return sum(map(words.__getitem__, self._event_words)) if words else 0

    def counted_per_hit(self, engine: str) -> Mapping[str, float]:
        """What one hit adds to each event. It is also what a call of an empty function counts."""
        return cost.overhead if (cost := self._engine_cost(engine)) else {}

    def _hit_ns(self, engine: str) -> tuple[float, float]:
        """A hit's time, and the part of it off the CPU. Where no trial can run, it has the usual price."""
        cost = self._engine_cost(engine)
        return (cost.ns_per_hit, cost.wait_ns) if cost else _split(_USUAL_TRAP_NS)

    def _engine_cost(self, engine: str) -> "EngineCost | None":
        if engine not in self._engines and (self._ended or engine == PATCH_ENGINE):
            from hwmon.session import engine_probe

            self._engines[engine] = engine_probe.try_engine_cost(engine, self._counters)
        return self._engines.get(engine)


def overlap_ns(row: ThreadRow) -> int:
    """What one reading may cost beyond its own time.

    It waits for the program's loads, so cache misses before and after it no longer overlap. That costs a
    memory latency, or several where a process is large enough to have chains of misses, as in a search.
    """
    return _OVERLAP_IN_MEMORY_NS if row.peak_bytes > _FITS_IN_CACHES else _OVERLAP_NS


def usual_loss_ns(row: ThreadRow) -> int:
    """What timed calls add to real code beyond their price in a trial, which has no work to hold up."""
    return _USUAL_LOSS_NS * sum(tally.calls for tally in row.tallies.values())


def queued_for(row: ThreadRow, on_cpu_ns: float) -> float:
    """On a busy machine, time on a CPU is paid for with a wait for it. Timed waits have that already."""
    return max(row.queued_ns - row.tallies.timed_ns, 0) * min(on_cpu_ns / max(row.cpu_ns, 1), 1)


def _split(stop_ns: float) -> tuple[float, float]:
    return stop_ns, _WAITING_SHARE * stop_ns
