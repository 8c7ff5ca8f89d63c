"""Why the counters themselves have left a count inexact."""

from collections.abc import Iterable, Mapping

from hwmon.events.scheduling.counter_plan import CounterPlan
from hwmon.phrases import listed
from hwmon.result import Count, Note, Status


def notes_about_counts(plan: CounterPlan, rows: Iterable[Mapping[str, Count]]) -> tuple[Note, ...]:
    events = {event.name: event for slot in plan.slots for event in slot.events}
    doubtful = [
        (n, c) for row in rows for n, c in row.items() if c.status is not Status.COUNTED and n in events
    ]
    if not doubtful:
        return ()
    recipes = [*plan.recipes, *(recipe for row in plan.rows for recipe in row.recipes)]
    blind = {event.name for event, parts in recipes if parts[0].blind}  # Some core type lacks these.
    if any(slot.multiplexed for slot in plan.slots):
        remedy = "Ask for fewer events, or use --exact."
    else:
        remedy = "Another region, another profiler or the NMI watchdog held the counters; see `hwmon -I`."
    missing = (Status.PARTIAL, Status.NOT_COUNTED)
    notes = []
    if scaled := [(name, count) for name, count in doubtful if 0 < count.coverage < 1]:
        least = min(count.coverage for _, count in scaled)
        notes.append(
            Note(
                "scaled",
                f"{listed(name for name, _ in scaled)}: estimated from part of the time, as little as "
                f"{least:.1%}, which is sound only for steady work. {remedy}",
            )
        )
    if names := listed(name for name, count in doubtful if count.value is None and name not in blind):
        notes.append(
            Note(
                "never-scheduled",
                f"{names}: never got a counter in some rows, so not counted there. {remedy}",
            )
        )
    if names := listed(name for name, count in doubtful if name in blind and count.status in missing):
        notes.append(
            Note(
                "core-type",
                f"{names}: one core type lacks the event, so the time spent there is missing. "
                "Bind the program to the other type with --pin-command and --cpu-list; "
                "`hwmon -I` lists the CPUs.",
            )
        )
    differences = {
        name for name, event in events.items() if any(factor < 0 for _, factor in event.definition.terms)
    }
    if names := listed(
        name for name, count in doubtful if name in differences and count[:2] == (0, Status.APPROXIMATE)
    ):
        notes.append(
            Note(
                "negative-difference",
                f"{names}: a difference of counters came out below zero, and is shown as 0. "
                "`hwmon -i EVENT` names the counters, which can be counted by themselves.",
            )
        )
    return tuple(notes)
