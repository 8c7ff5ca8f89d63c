"""From a request to the counters that each run opens."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from hwmon.events import selection, syntax
from hwmon.events.diagnosis import plan_notes
from hwmon.events.scheduling import layout, packing
from hwmon.events.scheduling.counter_plan import CounterPlan
from hwmon.events.sources import generic
from hwmon.plan import EventRequest

if TYPE_CHECKING:
    from hwmon.events.formula import Formula


def formulas(names: Sequence[str], request: EventRequest) -> "list[Formula]":
    """Those of the named sets that these events can feed, then the user's. Raises UsageError."""
    in_sets = not all(generic.find(syntax.parse_name(name).base) for name in names)
    if not (in_sets or request.metrics):
        return []
    from hwmon.events import formula

    return [
        *(formula.of_named_sets(names) if in_sets else ()),
        *formula.parse_options(request.metrics, names),
    ]


def plan_counters(request: EventRequest, in_parts: bool = False) -> tuple[CounterPlan, ...]:
    """One plan or, with `request.exact`, one for each run of the command.

    `in_parts` says that counts will be differences between readings, as for a trigger or an interval.
    Raises UsageError for an unknown event or a bad formula, and CannotMeasureError for an event
    that cannot be counted here. It asks the kernel what fits, on the calling thread.
    """
    if request.tables is not None:
        from hwmon.events.sources import tables

        tables.names(request.tables)  # Refuse a wrong directory now, not when a name first needs it.
    cpus = selection.counted_cpus(request)
    wanted = selection.select(request, cpus[0] if cpus else None, in_parts)
    needed = formulas([event.name for event in wanted], request)
    runs = packing.schedule(wanted, [formula.inputs for formula in needed], request.exact)
    remarks = plan_notes.about_plan(request, wanted, runs)
    # Among the default events, the software clock stands in for cycles that cannot be sampled.
    to_sample = (
        wanted[0],
        *(event for event in wanted[1:] if event.name == "task-clock" and not request.sets),
    )
    return tuple(layout.lay_out(wanted, slots, cpus, remarks, to_sample) for slots in runs)
