"""What the user should know about the chosen events."""

from collections.abc import Iterator, Sequence

from hwmon.events.definition import CORE, Filtering, Wanted, missing_counters
from hwmon.events.diagnosis.open_errors import per_thread_advice
from hwmon.events.scheduling.counter_plan import Slot
from hwmon.events.sources.generic import DEFAULT_HARDWARE
from hwmon.kernel import sysfs
from hwmon.phrases import listed
from hwmon.plan import EventRequest
from hwmon.result import Note


def _about_levels(wanted: Sequence[Wanted]) -> Iterator[Note]:
    if names := listed(event.name for event in wanted if event.lacks_kernel):
        yield Note(
            "user-level-only",
            f"{names}: the kernel's share is missing, because perf_event_paranoid is "
            f"{sysfs.setting('perf_event_paranoid')}. To count both levels, run as root or after "
            "`sudo sysctl kernel.perf_event_paranoid=1`.",
        )
    widened = [event for event in wanted if event.widened and not event.definition.cpumask]
    if names := listed(event.name for event in widened if event.definition.filtering == Filtering.IN_KERNEL):
        yield Note(
            "kernel-event",
            f"{names}: counted at kernel level, where it happens; user level could read a false 0.",
        )
    if names := listed(event.name for event in widened if event.definition.filtering == Filtering.UNFILTERED):
        yield Note("all-levels", f"{names}: covers user and kernel level, which its PMU cannot tell apart.")


def _about_sharing(wanted: Sequence[Wanted]) -> Iterator[Note]:
    if shared := [event for event in wanted if event.definition.cpumask]:
        message = (
            f"{listed(event.name for event in shared)}: the counter belongs to a socket or a shared cache, "
            "so it is read once there, includes other programs, and is credited to no thread. "
        )
        yield Note("shared-counter", (message + per_thread_advice(e.definition for e in shared)).strip())


def _about_multiplexing(slots: Sequence[Slot], asked_ms: float | None) -> Iterator[Note]:
    yield Note(
        "multiplexed",
        f"The events need more counters than are free, so {len(slots)} groups take turns and their counts "
        "are estimates. --exact reruns the command for each group; --check-events-only shows the groups.",
    )
    if asked_ms is None:
        return
    name = slots[0].groups[0][0].pmu
    pmu = sysfs.core_pmus()[0] if name == CORE else sysfs.pmu(name)
    in_force = pmu.read("perf_event_mux_interval_ms")
    if in_force and int(in_force) != asked_ms:
        yield Note(
            "switch-timeout",
            f"Groups take turns every {in_force} ms, not {asked_ms:g}: the interval is a setting of the "
            f"whole machine, which hwmon leaves alone. To change it: `echo {max(1, round(asked_ms))} | "
            f"sudo tee /{sysfs.PMUS}/{pmu.name}/perf_event_mux_interval_ms`.",
        )


def about_plan(request: EventRequest, wanted: Sequence[Wanted], runs: Sequence[Sequence[Slot]]) -> list[Note]:
    notes = []
    names = {event.name for event in wanted}
    if not request.sets and (dropped := " and ".join(name for name in DEFAULT_HARDWARE if name not in names)):
        cause = "this CPU's counters refuse them; see `hwmon -I`" if sysfs.core_pmus() else missing_counters()
        notes.append(Note("no-cpu-counters", f"Left out {dropped}: {cause}."))
    notes += _about_levels(wanted)
    notes += _about_sharing(wanted)
    if multiplexed := [slot for slot in runs[0] if slot.multiplexed]:
        notes += _about_multiplexing(multiplexed, request.switch_ms)
    if len(runs) > 1:
        message = (
            f"The events need {len(runs)} runs of the command. Counts from different runs compare well "
            "only if it does the same work each time."
        )
        notes.append(Note("several-runs", message))
    return notes
