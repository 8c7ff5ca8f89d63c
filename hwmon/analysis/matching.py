"""Finding the same region, row, event and note in several results."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from hwmon.result import Event, Note, Region, Result, Shared, Spread, Thread, Total

Item = TypeVar("Item")
Key = TypeVar("Key")
AnyRow = Thread | Shared | Total


def same_regions(results: Sequence[Result]) -> list[list[Region | None]]:
    """For each region, its version in each result. Regions match by name, since a glob can add some."""
    by_key = [regions_by_key(result) for result in results]
    return [[regions.get(key) for regions in by_key] for key in all_keys(by_key)]


def regions_by_key(result: Result) -> dict[tuple[str | None, int], Region]:
    """Keyed by name and occurrence, in case -f and a pfmon trigger name the same function."""
    return _by_occurrence((region.name, region) for region in result.regions)


def threads_by_key(region: Region) -> dict[tuple[int | None, int], Thread]:
    """Keyed by rank and by the order of creation within it, since ids differ from run to run."""
    return _by_occurrence((thread.rank, thread) for thread in region.threads)


def _by_occurrence(pairs: Iterable[tuple[Key, Item]]) -> dict[tuple[Key, int], Item]:
    items: dict[tuple[Key, int], Item] = {}
    seen: dict[Key, int] = {}
    for key, item in pairs:
        seen[key] = seen.get(key, 0) + 1
        items[key, seen[key]] = item
    return items


def never_ran(row: AnyRow) -> bool:
    """Whether the row has no counts because it never entered the region."""
    if isinstance(row, Shared):
        return False
    return row.calls == 0 and all(count.value is None for count in row.counts.values())


def has_failed(result: Result) -> bool:
    """Whether the target or the load command failed, so that less work may have been done."""
    return any(result.exit or ()) or bool(result.load and any(result.load.exit or ()))


def is_unused_match(region: Region) -> bool:
    """Whether a glob matched it and it never ran. A glob may have thousands of those."""
    return not region.is_named and never_ran(region.total)


def present(items: Iterable[Item | None]) -> list[Item]:
    return [item for item in items if item is not None]


def all_keys(mappings: Iterable[Iterable[Item]]) -> list[Item]:
    return list(dict.fromkeys(key for mapping in mappings for key in mapping))


def all_events(results: Sequence[Result]) -> tuple[Event, ...]:
    return tuple({event.name: event for result in results for event in result.events}.values())


def common_notes(results: Sequence[Result], labels: Sequence[str]) -> list[Note]:
    """Each kind of note once for each region, naming the results that had it unless all did."""
    kinds: dict[tuple[str, str | None], dict[int, list[Note]]] = {}
    for index, result in enumerate(results):
        for note in result.notes:
            kinds.setdefault((note.code, note.region), {}).setdefault(index, []).append(note)
    notes = []
    for by_result in kinds.values():
        prefix = say_where([labels[index] for index in by_result], len(results))
        notes += [note._replace(message=prefix + note.message) for note in by_result[min(by_result)]]
    return notes


def simulation_difference(results: Sequence[Result]) -> Note | None:
    """Why these results' counts are not of one kind."""
    simulators = present(result.simulator for result in results)
    if 0 < len(simulators) < len(results):
        message = "Simulated and real counts are mixed here, and differ even for the same work."
        return Note("simulated-and-real", f"{message} Give --simulate to every run, or to none.")
    if any(each.caches != simulators[0].caches for each in simulators):
        return Note(
            "simulators-differ", "The simulated caches differ. Give every run the same --cache-model."
        )
    if len(names := dict.fromkeys(each.name for each in simulators)) > 1:
        message = f"The counts are from {' and '.join(names)}, whose models may differ."
        return Note("simulators-differ", f"{message} Use one version of Valgrind.")
    return None


def say_where(labels: Sequence[str], results: int) -> str:
    """The start of a note that only the labelled ones of so many results had."""
    if len(labels) == results:
        return ""
    return f"In {', '.join(labels[:5])}{', ...' if len(labels) > 5 else ''}: "


def mean(values: Sequence[float]) -> float:
    total = sum(values)
    return total // len(values) if total % len(values) == 0 else total / len(values)


def mean_of_each(mappings: Sequence[Mapping[str, float]]) -> dict[str, float]:
    return {key: mean([each[key] for each in mappings if key in each]) for key in all_keys(mappings)}


def spread_of_one(value: float) -> Spread:
    return Spread(1, value, 0, value, value)


def spread_of(values: Sequence[float]) -> Spread | None:
    if len(values) < 2:
        return None
    centre = mean(values)
    variance = sum((value - centre) ** 2 for value in values) / (len(values) - 1)
    return Spread(len(values), centre, math.sqrt(variance), min(values), max(values))
