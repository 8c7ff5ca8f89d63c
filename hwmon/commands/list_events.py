"""-l, -L, -i and --check-events-only."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from hwmon.commands.listing import aligned, as_asked, compile_pattern, wrapped
from hwmon.events.describe import EventInfo, PlanInfo, describe_event, describe_plans, list_events
from hwmon.events.planning import plan_counters
from hwmon.options.parser import Request
from hwmon.report.destination import say


def render(request: Request) -> str:
    if request.action == "--check-events-only":
        plan = describe_plans(plan_counters(request.plan.events))
        return as_asked(request, plan._asdict(), _counter_plan(plan))
    (subject,) = request.subjects
    if request.action == "--event-info":
        events = describe_event(request.plan.events, subject)
    else:
        events = list_events(request.plan.events, compile_pattern(subject))
    if request.action != "--show-events":
        return as_asked(request, {"events": events}, _event_details(events))
    available = [event for event in events if event.available]
    if not available and request.style.format != "json":
        say("no event that matches can be counted here. -L also lists the others, and says why.")
    lines = aligned([(event.name, event.scope, event.source) for event in available])
    return as_asked(request, {"events": available}, lines)


def _event_details(events: Sequence[EventInfo]) -> Iterator[str]:
    for event in events:
        yield event.name
        fields = {
            "available": "yes" if event.available else f"no: {event.reason}",
            "about": event.description,
            "source": event.source,
            "scope": event.scope,
            "unit": event.unit,
            "maps to": event.mapping,
        }
        for name, value in fields.items():
            if value:
                yield from wrapped(f"  {name:11}", value)


def _counter_plan(plan: PlanInfo) -> Iterator[str]:
    several_runs = len({group.run for group in plan.groups}) > 1
    for number, group in enumerate(plan.groups, start=1):
        facts = [f"run {group.run}"] * several_runs + [f"per {group.scope}"]
        facts += [f"on CPU {','.join(map(str, group.cpus))}"] if group.cpus else []
        facts += ["takes turns, so it is estimated" if group.multiplexed else "counted all the time"]
        yield f"group {number}: {', '.join(facts)}"
        yield from aligned([("", *pair) for pair in zip_longest(group.events, group.encodings, fillvalue="")])
    for note in plan.notes:
        yield from wrapped("note: ", note.message)
