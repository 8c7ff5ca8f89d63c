"""Which groups to open for one run, and how their readings become counts."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from hwmon.errors import CannotMeasureError
from hwmon.events import probing, ratios
from hwmon.events.definition import CORE, SOFTWARE, Counter, Definition, Filtering, Wanted
from hwmon.kernel import perf
from hwmon.kernel.perf import Attr
from hwmon.result import NOT_COUNTED, ZERO, Count, Event, Note, Shared, Status, add_counts

_ENABLED, _RUNNING = 1, 2

HYBRID_SLACK = 0.001
"""The groups of two core types are started and read one after the other, so their times differ a little."""

_CYCLES = re.compile("cyc|clk|slots|stall|topdown", re.IGNORECASE)
_STOP_TRACEPOINTS = ("sched:", "signal:", "context_tracking:", "exceptions:", "ipi:", "rcu:")

# For about 1,000 samples a second. Those of counters are prime, so as not to beat with a loop.
_CLOCK_PERIOD = 1_000_000
_PERIODS = {"cycles": 2_000_003, "ref-cycles": 2_000_003, "instructions": 2_000_003, "branches": 400_009}
_HARDWARE_PERIOD = 10_007
_SOFTWARE_PERIOD = 1


class SharedGroup(NamedTuple):
    """A group to open on `cpu` for all tasks. It reports in the row (`scope`, `id`)."""

    scope: str
    id: int
    cpu: int
    attrs: tuple[Attr, ...]


def _measures_time(definition: Definition) -> bool:
    return definition.unit == "ns" or (definition.family == CORE and bool(_CYCLES.search(definition.name)))


class Part(NamedTuple):
    """Words to add up with their factors, and where the groups that time them start.

    There are several `groups` on a hybrid CPU, where a thread is on one core type at a time.
    `blind` holds those of core types that lack the event.
    """

    terms: tuple[tuple[int, int], ...]
    groups: tuple[int, ...]
    blind: tuple[int, ...] = ()

    def read(self, words: Sequence[int]) -> Count:
        value = 0
        for index, factor in self.terms:
            value += words[index] * factor
        if len(self.groups) == 1:
            enabled, running = words[self.groups[0] + _ENABLED], words[self.groups[0] + _RUNNING]
        else:
            enabled = min(words[start + _ENABLED] for start in self.groups)
            running = sum(words[start + _RUNNING] for start in self.groups)
            if running >= enabled * (1 - HYBRID_SLACK):
                enabled = running
        if running >= enabled:
            count = Count(value) if value else ZERO
        elif running <= 0:
            return NOT_COUNTED
        else:
            count = Count(value * enabled // running, Status.SCALED, running / enabled)
        if self.blind and (unseen := sum(words[start + _RUNNING] for start in self.blind)):
            return NOT_COUNTED if unseen >= running else count.at_best(Status.PARTIAL)
        return count


class Recipe(NamedTuple):
    """How to get one event from the words. It has a part for each box of a socket's PMU."""

    event: Wanted
    parts: tuple[Part, ...]

    def read(self, words: Sequence[int]) -> Count:
        if len(self.parts) == 1:
            count = self.parts[0].read(words)
        else:
            count = add_counts(part.read(words) for part in self.parts)
        value = count.value
        if value is None:
            return count
        if value < 0:
            count = count._replace(value=0).at_best(Status.APPROXIMATE)
        elif self.event.definition.scale != 1:
            count = count._replace(value=value * self.event.definition.scale)
        return count.at_best(Status.PARTIAL) if self.event.lacks_kernel else count

    def read_all(self, rows: Sequence[Sequence[int]]) -> list[Count]:
        """As `read` for each. Most events are one word as it stands, and a tree has thousands of rows."""
        (terms, groups, blind), *other_parts = self.parts
        is_adjusted = self.event.lacks_kernel or self.event.definition.scale != 1
        if other_parts or blind or is_adjusted or len(groups) > 1 or [by for _, by in terms] != [1]:
            return list(map(self.read, rows))
        at = terms[0][0]
        enabled = groups[0] + _ENABLED
        running = groups[0] + _RUNNING
        counts = []
        for words in rows:
            value = words[at]
            if words[running] < words[enabled] or value < 0:
                counts.append(self.read(words))
            else:
                counts.append(Count(value) if value else ZERO)
        return counts


class SharedRecipes(NamedTuple):
    scope: str
    id: int
    cpu: int
    recipes: tuple[Recipe, ...]


class Slot(NamedTuple):
    """Events that are counted at the same time, and their kernel groups: one for each PMU."""

    events: tuple[Wanted, ...]
    groups: tuple[tuple[Counter, ...], ...]
    multiplexed: bool = False


def _default_period(definition: Definition) -> int:
    if definition.filtering == Filtering.CLOCK:
        return _CLOCK_PERIOD
    return (
        _PERIODS.get(ratios.role(definition.name), _HARDWARE_PERIOD)
        if definition.family == CORE
        else _SOFTWARE_PERIOD
    )


def _sampling_obstacle(definition: Definition, period: int) -> str | None:
    if definition.cpumask:
        return "it belongs to no thread"
    (counter, factor), *others = definition.terms
    if others or factor != 1:
        return "it is made of several counters on this machine"
    try:
        probing.check_opens([counter._replace(attr=counter.attr._replace(sample_period=period))])
    except perf.OpenError as error:
        return f"its counter raises no interrupts here ({error.strerror})"
    return None


class CounterPlan(NamedTuple):
    """`events` holds the whole request, while the counts hold only what this run measures."""

    events: tuple[Event, ...]
    groups: tuple[tuple[Attr, ...], ...]
    shared: tuple[SharedGroup, ...]
    notes: tuple[Note, ...]
    recipes: tuple[Recipe, ...]
    rows: tuple[SharedRecipes, ...]
    slots: tuple[Slot, ...]
    to_sample: tuple[Wanted, ...]
    cpus: tuple[int, ...] | None

    def thread_counts(self, words: Sequence[int]) -> dict[str, Count]:
        """`words` joins the readings of `groups`, or is a sum of differences between such readings."""
        return {recipe.event.name: recipe.read(words) for recipe in self.recipes}

    def counts_of_each(self, rows: Sequence[Sequence[int]]) -> list[dict[str, Count]]:
        """The `thread_counts` of each row, worked out one event at a time, which is quicker."""
        all_counts: list[dict[str, Count]] = [{} for _ in rows]
        for recipe in self.recipes:
            name = recipe.event.name
            for counts, count in zip(all_counts, recipe.read_all(rows), strict=True):
                counts[name] = count
        return all_counts

    @property
    def thread_words(self) -> int:
        return sum(perf.GROUP_HEADER_WORDS + len(group) for group in self.groups)

    def shared_counts(self, words: Sequence[int]) -> tuple[Shared, ...]:
        """The same for the groups of `shared`."""
        return tuple(
            Shared(scope, number, cpu, {recipe.event.name: recipe.read(words) for recipe in recipes})
            for scope, number, cpu, recipes in self.rows
        )

    def terms(self) -> dict[str, tuple[tuple[int, int], ...]]:
        """The indexes into `words`, and their factors, of each thread event that needs no scaling."""
        multiplexed = {event.name for slot in self.slots if slot.multiplexed for event in slot.events}
        return {
            event.name: part.terms
            for event, (part,) in self.recipes
            if event.name not in multiplexed and event.definition.scale == 1
        }

    def with_doubtful_times(self, counts: Mapping[str, Count]) -> dict[str, Count]:
        """The counts, with those that depend on how fast the code ran marked as approximate."""
        times = {event.name for event, _ in self.recipes if _measures_time(event.definition)}
        return {e: count.at_best(Status.APPROXIMATE) if e in times else count for e, count in counts.items()}

    def counts_stops(self) -> tuple[str, ...]:
        """The events that a ptrace stop adds to."""
        return tuple(
            name
            for (name, definition, *_), _ in self.recipes
            if definition.filtering == Filtering.IN_KERNEL
            and (definition.source == "software" or definition.name.startswith(_STOP_TRACEPOINTS))
        )

    def fits_twice(self) -> bool:
        """Whether one thread can hold two copies of `groups` without multiplexing."""
        slots = [slot for slot in self.slots if not slot.events[0].definition.cpumask]
        return not any(slot.multiplexed for slot in slots) and all(
            group[0].pmu == SOFTWARE or probing.runs(group * 2) for slot in slots for group in slot.groups
        )

    def sampled(self) -> tuple[str, Attr, int]:
        """The name, settings and default period of the event to sample."""
        for name, definition, *_ in self.to_sample:
            period = _default_period(definition)
            if not (obstacle := _sampling_obstacle(definition, period)):
                return name, definition.counters[0].attr, period
        raise CannotMeasureError(
            f"cannot sample {name}: {obstacle}. Put another event first, such as task-clock."
        )
