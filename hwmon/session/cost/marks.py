"""Mark the times and cycle counts of which hwmon may account for more than a twentieth."""

import re
from collections.abc import Mapping

from hwmon.events.definition import CORE, Wanted
from hwmon.events.scheduling.counter_plan import CounterPlan
from hwmon.kernel import libc, perf
from hwmon.result import Count, SlowCall, Status, Total, worst
from hwmon.session.cost.prices import CPU_MARGIN, Added
from hwmon.session.cost.shares import Share

TOLERATED = 0.05
_APPROXIMATE = Status.APPROXIMATE
_COUNTED = Status.COUNTED
"""Python 3.11 is slow to look a member up in its enum."""

_CYCLES_IN_A_NAME = re.compile(r"cyc|clk|clock|slots|stall|topdown", re.IGNORECASE)
_GENERIC_CYCLES = {0, 6, 7, 8, 9}
"""Of PERF_TYPE_HARDWARE: the CPU's cycles, the bus's, the two kinds of stalled ones, and the reference's."""
_RAW_CYCLES = {"x86_64": {0x3C, 0x13C, 0x76}, "aarch64": {0x11}}


def status_of(ours: float, whole: float) -> Status:
    return _APPROXIMATE if ours > TOLERATED * whole else _COUNTED


class Marker:
    def __init__(self, counters: CounterPlan) -> None:
        self._clocks = {event.name for event in counters.events if event.unit == "ns"}
        wanted = (recipe.event for recipe in counters.recipes)
        self._cycles = {event.name for event in wanted if _counts_cycles(event)}
        self._timed = self._clocks | self._cycles
        self.has_marked = False

    def counts(
        self, counts: Mapping[str, Count], share: Share, per_hit: Mapping[str, float], cpu_ns: tuple[int, int]
    ) -> Mapping[str, Count]:
        """`per_hit` is what a hit adds to each event. `cpu_ns` is the time of the whole, and of the self."""
        marked = dict(counts)
        for event in self._timed:
            if (count := counts.get(event)) is None or count.value is None:
                continue
            status = worst(count.status, self._status(event, count.value, share.whole, per_hit, cpu_ns[0]))
            self_status = count.self_status
            if count.self is not None:
                own = self._status(event, count.self, share.own, per_hit, cpu_ns[1])
                self_status = worst(self_status or count.status, own)
            marked[event] = Count(
                count.value, status, count.coverage, count.per_call, count.spread, count.self, self_status
            )
        return marked

    def _status(
        self, event: str, value: float, cost: Added, per_hit: Mapping[str, float], time_ns: int
    ) -> Status:
        if event in self._clocks:
            found = status_of(cost.most_on_cpu, value)
        else:  # Cycles at user level can be a small part of the time, and the probes a large one of them.
            probes = CPU_MARGIN * cost.hits * per_hit.get(event, 0)
            found = worst(status_of(cost.most_on_cpu, time_ns), status_of(probes, value))
        self.has_marked |= found is _APPROXIMATE
        return found

    def slowest_calls(self, total: Total) -> tuple[SlowCall, ...]:
        """The total's slowest calls, with each count marked approximate where the total's is."""
        marked = {e for e, count in total.counts.items() if e in self._timed and count.status is _APPROXIMATE}
        if not marked:
            return total.slowest_calls
        return tuple(
            call._replace(
                counts={e: c.at_best(_APPROXIMATE) if e in marked else c for e, c in call.counts.items()}
            )
            for call in total.slowest_calls
        )


def _counts_cycles(event: Wanted) -> bool:
    definition = event.definition
    if definition.family != CORE:
        return False
    is_named_so = _CYCLES_IN_A_NAME.search(f"{definition.name} {definition.mapping}")
    return bool(is_named_so) or any(_is_code_of_cycles(counter.attr) for counter in definition.counters)


def _is_code_of_cycles(attr: perf.Attr) -> bool:
    if attr.type == perf.PERF_TYPE_HARDWARE:  # On a hybrid CPU, the upper half names the PMU.
        return attr.config & 0xFFFF_FFFF in _GENERIC_CYCLES
    return attr.type != perf.PERF_TYPE_HW_CACHE and attr.config in _RAW_CYCLES[libc.MACHINE]
