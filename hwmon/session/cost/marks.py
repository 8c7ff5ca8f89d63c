"""Mark the times and cycle counts of which hwmon may account for more than a twentieth."""

import re
from collections.abc import Mapping

from hwmon.events.definition import CORE, Wanted
from hwmon.events.scheduling.counter_plan import CounterPlan
from hwmon.kernel import libc, perf
from hwmon.result import Count, Status, worst
from hwmon.session.cost.prices import CPU_MARGIN, Added
from hwmon.session.cost.shares import Share

TOLERATED = 0.05

_CYCLES_IN_A_NAME = re.compile(r"cyc|clk|clock|slots|stall|topdown", re.IGNORECASE)
_GENERIC_CYCLES = {0, 6, 7, 8, 9}
"""Of PERF_TYPE_HARDWARE: the CPU's cycles, the bus's, the two kinds of stalled ones, and the reference's."""
_RAW_CYCLES = {"x86_64": {0x3C, 0x13C, 0x76}, "aarch64": {0x11}}


def status_of(ours: float, whole: float) -> Status:
    return Status.APPROXIMATE if ours > TOLERATED * whole else Status.COUNTED


class Marker:
    def __init__(self, counters: CounterPlan) -> None:
        self._clocks = {event.name for event in counters.events if event.unit == "ns"}
        wanted = (recipe.event for recipe in counters.recipes)
        self._cycles = {event.name for event in wanted if _counts_cycles(event)}
        self.has_marked = False

    def counts(
        self, counts: Mapping[str, Count], share: Share, per_hit: Mapping[str, float], cpu_ns: tuple[int, int]
    ) -> Mapping[str, Count]:
        """`per_hit` is what a hit adds to each event. `cpu_ns` is the time of the whole, and of the self."""

        def status(event: str, value: float, cost: Added, time_ns: int) -> Status:
            if event in self._clocks:
                found = status_of(cost.most_on_cpu, value)
            else:  # Cycles at user level can be a small part of the time, and the probes a large one of them.
                probes = CPU_MARGIN * cost.hits * per_hit.get(event, 0)
                found = worst(status_of(cost.most_on_cpu, time_ns), status_of(probes, value))
            self.has_marked |= found is Status.APPROXIMATE
            return found

        marked = dict(counts)
        for event in (self._clocks | self._cycles) & counts.keys():
            count = counts[event]
            if count.value is None:
                continue
            if count.self is not None:
                own = status(event, count.self, share.own, cpu_ns[1])
                count = count._replace(self_status=worst(count.self_status or count.status, own))
            marked[event] = count.at_best(status(event, count.value or 0, share.whole, cpu_ns[0]))
        return marked

    def like(self, total: Mapping[str, Count], counts: Mapping[str, Count]) -> dict[str, Count]:
        """The counts of a single call, marked where those of all calls are."""
        timed = (self._clocks | self._cycles) & total.keys()
        marked = {event for event in timed if total[event].status is Status.APPROXIMATE}
        return {e: count.at_best(Status.APPROXIMATE) if e in marked else count for e, count in counts.items()}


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
