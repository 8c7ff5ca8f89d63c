"""-l, -L, -i and --check-events-only."""

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from hwmon.commands.listing import aligned, as_asked, compile_pattern, wrapped
from hwmon.errors import UsageError
from hwmon.events import expansion, selection, simulated, syntax
from hwmon.events.definition import Definition, UnavailableError, encoding
from hwmon.events.planning import plan_counters
from hwmon.events.scheduling.counter_plan import CounterPlan, Slot
from hwmon.events.sources import catalog, datafiles, native, presets
from hwmon.options.parser import Request
from hwmon.plan import EventRequest
from hwmon.report.destination import say
from hwmon.result import Note


class EventInfo(NamedTuple):
    """`available` means that `-e name` opens for this user; if not, `reason` says why."""

    name: str
    source: str
    scope: str
    available: bool
    reason: str | None
    description: str
    unit: str | None
    mapping: str


class GroupInfo(NamedTuple):
    """Events that are counted together, in the `run`th run of the command. `cpus` is empty for threads."""

    run: int
    scope: str
    cpus: tuple[int, ...]
    events: tuple[str, ...]
    encodings: tuple[str, ...]
    multiplexed: bool


class PlanInfo(NamedTuple):
    groups: tuple[GroupInfo, ...]
    notes: tuple[Note, ...]


def _encodings(definition: Definition) -> str:
    terms = (
        (f"{factor}*" if factor != 1 else "") + encoding(c.attr) for c, factor in definition.terms if factor
    )
    return " + ".join(terms).replace("+ -1*", "- ")


class _Examiner:
    """Tries events the way that -e would."""

    def __init__(self, request: EventRequest) -> None:
        self._tables = request.tables
        self._levels = syntax.parse_levels(request.levels[0]) or "u"
        cpus = selection.counted_cpus(request)
        self._cpu = cpus[0] if cpus else None
        self._tracepoint_verdict: list[str | None] = []

    def _obstacle(self, definition: Definition, levels: str | None) -> str | None:
        try:
            selection.prove(
                syntax.Typed(definition.name, definition.name, levels), definition, self._levels, self._cpu
            )
        except UnavailableError as error:
            return error.cause
        return None

    def _verdict(self, definition: Definition, levels: str | None) -> str | None:
        # Closing a tracepoint takes the kernel tens of milliseconds, and all but ftrace's own obey one rule.
        if definition.source != "tracepoint" or definition.name.startswith("ftrace:"):
            return self._obstacle(definition, levels)
        if not self._tracepoint_verdict:
            self._tracepoint_verdict.append(self._obstacle(definition, levels))
        return self._tracepoint_verdict[0]

    def event(self, typed: syntax.Typed, source: str) -> EventInfo:
        """Raises UsageError for an unknown name."""
        try:
            definition = expansion.define(typed.base, self._tables)
        except UnavailableError as error:
            return _unavailable(typed, source, error.cause)
        reason = self._verdict(definition, typed.levels)
        scope = "cpu" if self._cpu is not None and not definition.cpumask else definition.scope
        codes = _encodings(definition)
        mapping = f"{definition.mapping} = {codes}" if definition.mapping else codes
        return EventInfo(
            typed.name,
            definition.source,
            scope,
            not reason,
            reason,
            definition.description,
            definition.unit,
            mapping,
        )

    def named_set(self, name: str) -> EventInfo:
        try:
            variant, opened = expansion.choose_variant(name)
        except UnavailableError as error:
            description = datafiles.named_sets()[name][0].description
            return EventInfo(name, "set", "thread", False, error.cause, description, None, "")
        formulas = "".join(f"; {metric} = {text}" for metric, text in variant.metrics.items())
        mapping = f"{', '.join(opened)}{formulas} (source: {variant.source})"
        scope = next(iter(opened.values())).scope
        return EventInfo(name, "set", scope, True, None, variant.description, None, mapping)


def _unavailable(typed: syntax.Typed, source: str, reason: str) -> EventInfo:
    description = presets.DESCRIPTIONS.get(typed.base.upper(), "")
    return EventInfo(typed.name, source, "thread", False, reason, description, None, "")


def list_events(request: EventRequest, pattern: re.Pattern[str] | None) -> list[EventInfo]:
    examiner = _Examiner(request)
    unit_masks = native.descriptions()
    found = [
        examiner.named_set(name) for name in datafiles.named_sets() if not pattern or pattern.search(name)
    ]
    for name, source in catalog.names(request.tables).items():
        if not pattern or pattern.search(name):
            typed = syntax.parse_name(name)
            try:
                info = examiner.event(typed, source)
            except UsageError as error:  # Such as a sysfs event that needs a parameter.
                info = _unavailable(typed, source, str(error))
            found.append(info._replace(description=unit_masks.get(name, info.description)))
    return found


def list_simulated(pattern: re.Pattern[str] | None) -> list[EventInfo]:
    mappings = {name: ", ".join(members) for name, members in simulated.SETS.items()}
    mappings |= {name: f"callgrind's {' + '.join(parts.split())}" for name, parts in simulated.EVENTS.items()}
    return [
        EventInfo(name, "simulated", "thread", True, None, presets.DESCRIPTIONS.get(name, ""), None, mapping)
        for name, mapping in mappings.items()
        if not pattern or pattern.search(name)
    ]


def describe_event(request: EventRequest, name: str) -> list[EventInfo]:
    """The event or, for a named set, the set and then its members. Raises UsageError."""
    examiner = _Examiner(request)
    found = []
    for typed in (typed for group in syntax.parse_set(name) for typed in group):
        set_name = typed.base.lower()
        if set_name not in datafiles.named_sets():
            found.append(
                examiner.event(typed, "papi" if typed.base.upper() in presets.DESCRIPTIONS else "unknown")
            )
            continue
        found.append(examiner.named_set(set_name))
        if found[-1].available:
            members = expansion.choose_variant(set_name)[0].names()
            found += (
                examiner.event(syntax.parse_name(member).at(typed.levels), "papi") for member in members
            )
    return found


def _group(run: int, plan: CounterPlan, slot: Slot) -> GroupInfo:
    names = {event.name: event for event in slot.events}
    events = [names[event.name] for event in plan.events if event.name in names]
    scope = next(event.scope for event in plan.events if event.name in names)
    return GroupInfo(
        run=run,
        scope=scope,
        cpus=events[0].definition.cpumask or plan.cpus or (),
        events=tuple(event.name for event in events),
        encodings=tuple(_encodings(event.definition) for event in events),
        multiplexed=slot.multiplexed,
    )


def describe_plans(plans: Sequence[CounterPlan]) -> PlanInfo:
    groups = (_group(run, plan, slot) for run, plan in enumerate(plans, 1) for slot in plan.slots)
    return PlanInfo(tuple(groups), tuple(dict.fromkeys(note for plan in plans for note in plan.notes)))


def render(request: Request) -> str:
    if request.action == "--check-events-only":
        plan = describe_plans(plan_counters(request.plan.events, request.plan.counts_parts))
        return as_asked(request, plan._asdict(), _counter_plan(plan))
    (subject,) = request.subjects
    if request.action == "--event-info":
        events = describe_event(request.plan.events, subject)
    elif request.plan.simulate:
        events = list_simulated(compile_pattern(subject))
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
        facts = [f"run {group.run}", f"per {group.scope}"] if several_runs else [f"per {group.scope}"]
        facts += [f"on CPU {','.join(map(str, group.cpus))}"] if group.cpus else []
        facts += ["takes turns, so it is estimated" if group.multiplexed else "counted all the time"]
        yield f"group {number}: {', '.join(facts)}"
        yield from aligned([("", *pair) for pair in zip_longest(group.events, group.encodings, fillvalue="")])
    for note in plan.notes:
        yield from wrapped("note: ", note.message)
