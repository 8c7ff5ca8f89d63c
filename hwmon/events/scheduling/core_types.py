"""A thread's groups, for the engines that read them all at one instant."""

import itertools
from typing import NamedTuple

from hwmon.errors import Objection
from hwmon.events.definition import CORE, SOFTWARE
from hwmon.events.scheduling.counter_plan import CounterPlan
from hwmon.kernel.perf import GROUP_HEADER_WORDS, Attr


class ThreadGroups(NamedTuple):
    """One group; or on a hybrid CPU one for each core type, and perhaps one for the kernel's events.

    `core_types` has the positions of the former. They count the same events in the same order, and just
    one of them runs at a time.
    """

    attrs: tuple[tuple[Attr, ...], ...]
    core_types: range = range(0)

    @classmethod
    def of(cls, plan: CounterPlan) -> "ThreadGroups":
        """The groups of a plan against which there is no `objection`."""
        for first, slot in enumerate(plan.slots):
            if len(slot.groups) > 1:
                return cls(plan.groups, range(first, first + len(slot.groups)))
        return cls(plan.groups)

    @property
    def starts(self) -> list[int]:
        """Where each group's words start in a reading, and then where the last group's end."""
        return [0, *itertools.accumulate(GROUP_HEADER_WORDS + len(group) for group in self.attrs)]


def objection(plan: CounterPlan) -> Objection | None:
    if len(plan.groups) == 1:
        return None
    families = [slot.events[0].definition.family for slot in plan.slots]
    groups = ThreadGroups.of(plan)
    if not groups.core_types or [family for family in families if family != SOFTWARE] != [CORE]:
        return Objection("the events need more than one group of counters", "Count fewer events at once.")
    if not _are_alike(plan, groups):
        return Objection(
            "the events differ from one core type to another", "Use generic events, such as cycles."
        )
    return None


def _are_alike(plan: CounterPlan, groups: ThreadGroups) -> bool:
    starts = groups.starts
    spans = [range(starts[at], starts[at + 1]) for at in groups.core_types]
    for _, parts in plan.recipes:
        terms = [term for part in parts for term in part.terms]
        shapes = {frozenset((word - span.start, by) for word, by in terms if word in span) for span in spans}
        if len(shapes) > 1:
            return False
    return len(set(map(len, spans))) == 1
