"""Place groups on threads, CPUs and sockets, and record which word holds which counter."""

from collections.abc import Sequence

from hwmon.events.definition import CORE, Counter, Wanted
from hwmon.events.scheduling.counter_plan import CounterPlan, Part, Recipe, SharedGroup, SharedRecipes, Slot
from hwmon.kernel import sysfs
from hwmon.kernel.perf import GROUP_HEADER_WORDS, Attr
from hwmon.result import Event, Note

Group = tuple[Counter, ...]


class _Words:
    """Hands out positions in the joined readings of a list of groups."""

    def __init__(self) -> None:
        self._size = 0

    def place(self, events: Sequence[Wanted], groups: Sequence[Group]) -> list[Recipe]:
        starts: dict[str, int] = {}
        indexes: dict[Counter, int] = {}
        for group in groups:
            starts[group[0].pmu] = self._size
            self._size += GROUP_HEADER_WORDS
            indexes.update({counter: self._size + at for at, counter in enumerate(group)})
            self._size += len(group)
        recipes = (Recipe(event, _parts(event, starts, indexes)) for event in events)
        return [recipe for recipe in recipes if recipe.parts]


def _parts(event: Wanted, starts: dict[str, int], indexes: dict[Counter, int]) -> tuple[Part, ...]:
    by_pmu: dict[str, list[tuple[int, int]]] = {}
    for counter, factor in event.definition.terms:
        if counter in indexes:
            by_pmu.setdefault(counter.pmu, []).append((indexes[counter], factor))
    if event.definition.cpumask:
        return tuple(Part(tuple(terms), (starts[pmu],)) for pmu, terms in by_pmu.items())
    lacking = event.definition.family == CORE and event.definition.every_core
    if not by_pmu and not lacking:
        return ()
    blind = tuple(start for pmu, start in starts.items() if lacking and pmu not in by_pmu)
    return (Part(tuple(term for terms in by_pmu.values() for term in terms), tuple(starts.values()), blind),)


def _attrs(group: Group) -> tuple[Attr, ...]:
    return tuple(counter.attr for counter in group)


def _places(slot: Slot, cpus: Sequence[int]) -> list[tuple[str, int, list[Group]]]:
    """The scope, the CPU and the groups of each place where a slot is opened for all tasks."""
    definition = slot.events[0].definition
    if definition.cpumask:
        masks = sorted({cpu for group in slot.groups for cpu in group[0].cpumask})
        return [(definition.scope, cpu, [g for g in slot.groups if cpu in g[0].cpumask]) for cpu in masks]
    return [("cpu", cpu, [g for g in slot.groups if not g[0].cpus or cpu in g[0].cpus]) for cpu in cpus]


def _event(wanted: Wanted, system_wide: bool) -> Event:
    scope = wanted.definition.scope
    scope = "cpu" if system_wide and scope == "thread" else scope
    return Event(wanted.name, wanted.definition.unit, scope, None if wanted.levels == "u" else wanted.levels)


def lay_out(
    wanted: Sequence[Wanted],
    slots: Sequence[Slot],
    cpus: tuple[int, ...] | None,
    notes: Sequence[Note],
    to_sample: tuple[Wanted, ...],
) -> CounterPlan:
    """The plan of a run that counts `slots`, on each thread or else on each of `cpus`."""
    groups: list[tuple[Attr, ...]] = []
    recipes: list[Recipe] = []
    shared: list[SharedGroup] = []
    rows: dict[tuple[str, int], tuple[int, list[Recipe]]] = {}
    thread_words, shared_words = _Words(), _Words()
    for slot in slots:
        if cpus is None and not slot.events[0].definition.cpumask:
            groups += map(_attrs, slot.groups)
            recipes += thread_words.place(slot.events, slot.groups)
            continue
        for scope, cpu, local in _places(slot, cpus or ()):
            number = sysfs.socket_of(cpu) if scope == "socket" else cpu
            shared += (SharedGroup(scope, number, cpu, _attrs(group)) for group in local)
            rows.setdefault((scope, number), (cpu, []))[1].extend(shared_words.place(slot.events, local))

    positions = {event.name: position for position, event in enumerate(wanted)}

    def as_typed(found: list[Recipe]) -> tuple[Recipe, ...]:
        return tuple(sorted(found, key=lambda recipe: positions[recipe.event.name]))

    return CounterPlan(
        events=tuple(_event(event, cpus is not None) for event in wanted),
        groups=tuple(groups),
        shared=tuple(shared),
        notes=tuple(notes),
        recipes=as_typed(recipes),
        rows=tuple(
            SharedRecipes(*key, cpu, as_typed(found)) for key, (cpu, found) in sorted(rows.items()) if found
        ),
        slots=tuple(slots),
        to_sample=to_sample,
        cpus=cpus,
    )
