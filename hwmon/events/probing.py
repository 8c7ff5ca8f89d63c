"""Ask the kernel what opens and what runs together, on the calling thread."""

import contextlib
import os
import time
from collections.abc import Iterable, Iterator, Sequence

from hwmon.events.definition import SOFTWARE, Counter
from hwmon.kernel import perf

PATIENCE_SECONDS = 0.025
"""A group that competes with another tool's gets its turn within two ticks, of 10 ms at most."""


def kernel_groups(counters: Iterable[Counter]) -> list[tuple[Counter, ...]]:
    """One group for each PMU, with each counter once."""
    by_pmu: dict[str, list[Counter]] = {}
    for counter in dict.fromkeys(counters):
        by_pmu.setdefault(counter.pmu, []).append(counter)
    return [tuple(sorted(group, key=lambda counter: not counter.leads)) for group in by_pmu.values()]


def _open(group: Sequence[Counter], cpu: int | None = None) -> perf.Group:
    attrs = [counter.attr for counter in group]
    cpus = max(counter.cpumask for counter in group)
    if not cpus and cpu is not None:
        cpus = group[0].cpus or (cpu,)
    if cpus:
        return perf.Group(attrs, -1, cpus[0])
    # Without the flag, Arm's validate_event() overlooks the disabled leader, and each misfit costs a wait.
    return perf.Group(attrs, 0, leader_flags=perf.ATTR_ENABLE_ON_EXEC)


def check_opens(counters: Iterable[Counter], cpu: int | None = None) -> None:
    """Raise perf.OpenError unless the counters open on this thread or, if given, on a whole CPU."""
    for group in kernel_groups(counters):
        _open(group, cpu).close()


@contextlib.contextmanager
def _running_on(cpus: Sequence[int]) -> Iterator[bool]:
    """Move this thread to one core type for a while. Gives false if it may not run there."""
    allowed = os.sched_getaffinity(0)
    if not allowed.intersection(cpus):
        yield not cpus
        return
    os.sched_setaffinity(0, allowed.intersection(cpus))
    try:
        yield True
    finally:
        os.sched_setaffinity(0, allowed)


def _gets_counters(opened: perf.Group) -> bool:
    opened.switch(True)
    deadline = time.thread_time() + PATIENCE_SECONDS
    while time.thread_time() < deadline:
        if opened.read()[perf.TIME_RUNNING_WORD]:
            return True
    return False


def runs(group: Sequence[Counter]) -> bool:
    """Whether the group really gets its counters.

    Opening is not proof: validate_group() in the kernel assumes an empty PMU, although the NMI
    watchdog or another tool may hold a counter for good.
    """
    try:
        with _open(group) as opened:
            if group[0].pmu == SOFTWARE:
                return True
            with _running_on(group[0].cpus) as reachable:
                return not reachable or _gets_counters(opened)
    except perf.OpenError:
        return False


def fit_together(counters: Iterable[Counter]) -> bool:
    return all(map(runs, kernel_groups(counters)))
