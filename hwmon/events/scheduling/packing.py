"""Share out events among as few groups as the counters allow, and the groups among runs."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import combinations, zip_longest

from hwmon.events import probing, ratios
from hwmon.events.definition import CORE, SOFTWARE, Counter, UnavailableError, Wanted, is_hybrid
from hwmon.events.diagnosis import open_errors
from hwmon.events.scheduling.counter_plan import Slot
from hwmon.events.sources import generic
from hwmon.kernel import perf

Events = tuple[Wanted, ...]


def _counters(events: Iterable[Wanted]) -> list[Counter]:
    return [counter for event in events for counter in event.definition.counters]


def _fits(events: Events) -> bool:
    return probing.fit_together(_counters(events))


def _partition(events: Iterable[Wanted], key: Callable[[Wanted], Hashable]) -> list[Events]:
    parts: dict[Hashable, list[Wanted]] = {}
    for event in events:
        parts.setdefault(key(event), []).append(event)
    return [tuple(part) for part in parts.values()]


def _inseparable(events: Events) -> list[Events]:
    """Each group in braces, and each other event by itself."""
    units = _partition(events, lambda event: event.name if event.braces is None else event.braces)
    for unit in units:
        if len(unit) > 1 and not _fits(unit):
            cause = open_errors.too_big_a_group("Remove the braces, and the events take turns")
            raise UnavailableError(f"{{{','.join(event.name for event in unit)}}}", cause)
    return units


def _bundles(events: Events, pairs: Sequence[tuple[str, str]]) -> Iterator[Events]:
    """The largest pieces that are worth keeping whole: a set, else the events of a ratio."""
    for one_set in _partition(events, lambda event: event.set):
        if len(one_set) > 1 and _fits(one_set):
            yield one_set
            continue
        units = _inseparable(one_set)
        for pair in pairs:
            linked = [unit for unit in units if any(event.name in pair for event in unit)]
            if len(linked) == 2 and _fits(linked[0] + linked[1]):
                units[units.index(linked[0])] = linked[0] + linked[1]
                units.remove(linked[1])
        yield from units


def _pack(events: Events, formulas: Sequence[Sequence[str]]) -> list[Events]:
    """First fit, largest first, for the events of one family."""
    if events[0].definition.family == SOFTWARE or _fits(events):
        return [events]
    pairs = [pair for names in formulas for pair in combinations(names, 2)]
    pairs += [(r.numerator, r.denominator) for r in ratios.find([event.name for event in events])]
    bins: list[Events] = []
    for bundle in sorted(_bundles(events, pairs), key=len, reverse=True):
        room = next((at for at, taken in enumerate(bins) if _fits(taken + bundle)), None)
        if room is None:
            bins.append(bundle)
        else:
            bins[room] += bundle
    return bins


def _slot(events: Events, multiplexed: bool) -> Slot:
    counters = _counters(events)
    if events[0].definition.family == CORE and is_hybrid():
        # A group on each core type tells time spent on another type from time spent waiting for a turn.
        timers = generic.hardware("instructions").with_flags(perf.USER_ONLY).counters
        present = {counter.pmu for counter in counters}
        counters += [timer for timer in timers if timer.pmu not in present]
    return Slot(events, tuple(probing.kernel_groups(counters)), multiplexed)


def _fold_software(slots: list[Slot]) -> list[Slot]:
    """Move the software events into the CPU's group, to save a read, if that group always runs."""
    families = {slot.events[0].definition.family: slot for slot in slots}
    core, software = families.get(CORE), families.get(SOFTWARE)
    if not core or not software or core.multiplexed or is_hybrid():
        return slots
    events = tuple(event._replace(definition=event.definition.on_pmu(CORE)) for event in software.events)
    group = core.groups[0] + tuple(dict.fromkeys(_counters(events)))
    if not probing.runs(group):
        return slots
    others = [slot for slot in slots if slot is not core and slot is not software]
    return [Slot(core.events + events, (group,)), *others]


def schedule(wanted: Sequence[Wanted], formulas: Sequence[Sequence[str]], exact: bool) -> list[list[Slot]]:
    """The slots of each run. `formulas` holds the event names that each metric combines."""
    families = _partition(wanted, lambda event: event.definition.family)
    bins = [_pack(family, formulas) for family in families]

    # Old AMD northbridge events are shared, yet take their counters from a core.
    on_core = [packed for packed in bins if packed[0][0].definition.counters[0].pmu == CORE]
    if len(on_core) > 1 and not _fits(tuple(event for packed in on_core for one in packed for event in one)):
        rivals = [one for packed in on_core for one in packed]
        bins = [rivals, *(packed for packed in bins if packed not in on_core)]

    if exact:
        runs = [[_slot(events, False) for events in run if events] for run in zip_longest(*bins)]
    else:
        runs = [[_slot(events, len(packed) > 1) for packed in bins for events in packed]]
    return [_fold_software(run) for run in runs]
