"""Turn a request's names into events that are proven to open for this user."""

import errno
from collections.abc import Iterable, Iterator

from hwmon.errors import CannotMeasureError, UsageError
from hwmon.events import probing, syntax, topdown
from hwmon.events.definition import Definition, Filtering, UnavailableError, Wanted
from hwmon.events.diagnosis import open_errors
from hwmon.events.sources import generic
from hwmon.events.syntax import Group, Groups
from hwmon.kernel import perf, sysfs
from hwmon.phrases import listed
from hwmon.plan import EventRequest

MAX_EVENTS = 1000
"""The kernel refuses a group whose reading exceeds 16 KiB; this leaves room for two such copies."""

_EXCLUDE = {"u": perf.USER_ONLY, "k": perf.ATTR_EXCLUDE_USER | perf.ATTR_EXCLUDE_HV, "uk": 0}
_DENIED = (errno.EACCES, errno.EPERM)


def counted_cpus(request: EventRequest) -> tuple[int, ...] | None:
    if request.cpus is None:
        return None
    online = sysfs.online_cpus()
    if offline := sorted(set(request.cpus) - set(online)):
        raise UsageError(f"CPU {offline[0]} is not online; the online CPUs are {sysfs.format_ranges(online)}")
    return tuple(sorted(set(request.cpus))) or online


def _open_at(name: str, definition: Definition, levels: str, cpu: int | None) -> Wanted:
    """The event at these levels, or as near as is honest. Raises perf.OpenError."""
    if definition.filtering in (Filtering.IN_KERNEL, Filtering.UNFILTERED):
        probing.check_opens(definition.counters, cpu)
        natural = ("k", "uk") if definition.filtering == Filtering.IN_KERNEL else ("uk",)
        return Wanted(name, definition, widened=levels not in natural)
    filtered = definition.with_flags(_EXCLUDE[levels])
    try:
        probing.check_opens(filtered.counters, cpu)
    except perf.OpenError as error:
        if levels == "uk" and error.errno in _DENIED:
            return _open_at(name, definition, "u", cpu)._replace(
                lacks_kernel=definition.filtering != Filtering.CLOCK
            )
        rest = tuple(term for term in definition.terms if term[0].attr.config != error.attr.config)
        if rest and definition.source == "cache" and error.errno not in _DENIED:
            # A hybrid CPU may have a generic cache event on one core type only.
            return _open_at(name, definition._replace(terms=rest), levels, cpu)
        raise
    return Wanted(name, filtered, levels=levels if definition.filtering == Filtering.BY_LEVEL else None)


def prove(typed: syntax.Typed, definition: Definition, levels: str, cpu: int | None) -> Wanted:
    """The event as it will be opened. Raises UnavailableError."""
    try:
        event = _open_at(typed.name, definition, definition.levels or typed.levels or levels, cpu)
    except perf.OpenError as error:
        raise UnavailableError(typed.name, open_errors.event_cause(error, definition)) from None
    # A derived event needs its counters at once, while a single counter can wait for its turn.
    if not all(
        len(group) == 1 or probing.runs(group) for group in probing.kernel_groups(event.definition.counters)
    ):
        raise UnavailableError(
            typed.name, open_errors.too_big_a_group("Count its parts, which `hwmon -i` shows")
        )
    return event


def _defaults(levels: str, cpu: int | None) -> Iterator[Wanted]:
    for name in generic.DEFAULT_HARDWARE:
        try:
            yield _open_at(name, generic.hardware(name), levels, cpu)
        except perf.OpenError:
            continue  # The plan's notes say so. A lack of permission shows in the software events.
    for name in generic.DEFAULT_SOFTWARE:
        yield prove(syntax.parse_name(name), generic.software(name), levels, cpu)


def _levels_of_sets(request: EventRequest) -> list[str]:
    levels = [syntax.parse_levels(text) or "" for text in request.levels]
    sets = max(1, len(request.sets))
    if not all(levels) or len(levels) not in (1, sets):
        raise UsageError(
            f"cannot apply the levels {','.join(request.levels)!r} to {sets} event set(s); "
            "give u, k or uk, once for all sets or once for each -e"
        )
    return levels * (sets // len(levels))


def _expand(typed: syntax.Typed, tables: str | None) -> Groups:
    if definition := generic.find(typed.base):
        return [[(typed, definition)]]
    from hwmon.events import expansion

    return expansion.expand(typed, tables)


def _look_up(request: EventRequest, refused: list[UnavailableError]) -> list[tuple[int, Group]]:
    """Each group with the number of its set. A typo is raised at once, before anything is opened."""
    parsed = [(number, group) for number, text in enumerate(request.sets) for group in syntax.parse_set(text)]
    _check_size(typed for _, group in parsed for typed in group)
    groups = []
    for number, group in parsed:
        found: Groups = []
        for typed in group:
            try:
                found += _expand(typed, request.tables)
            except UnavailableError as error:
                refused.append(error)
        if len(group) > 1:
            found = [[member for members in found for member in members]]
        groups += [(number, members) for members in found]
    _check_size(typed for _, members in groups for typed, _ in members)
    return groups


def _check_size(events: Iterable[syntax.Typed]) -> None:
    if len(set(events)) > MAX_EVENTS:
        raise UsageError(f"more than {MAX_EVENTS} events; split them over several runs")


def _one_refusal(refused: Iterable[UnavailableError]) -> CannotMeasureError:
    """Name every event that fails, so that the user need not find them one run at a time."""
    names_by_cause: dict[str, list[str]] = {}
    for error in refused:
        names_by_cause.setdefault(error.cause, []).append(error.name)
    merged = (UnavailableError(listed(names), cause) for cause, names in names_by_cause.items())
    return CannotMeasureError(" Also, ".join(map(str, merged)))


def select(request: EventRequest, cpu: int | None, in_parts: bool = False) -> list[Wanted]:
    """Every event once, in the order typed. With `cpu`, they are proven there and not on a thread."""
    levels = _levels_of_sets(request)
    if not request.sets:
        return list(_defaults(levels[0], cpu))
    refused: list[UnavailableError] = []
    wanted: dict[str, Wanted] = {}
    for position, (number, members) in enumerate(_look_up(request, refused)):
        braces = position if len(members) > 1 else None
        for typed, definition in members:
            earlier = wanted.get(typed.name)
            if earlier is None:
                try:
                    if in_parts:
                        definition = topdown.on_general_counters(definition)
                    wanted[typed.name] = prove(typed, definition, levels[number], cpu)._replace(
                        set=number, braces=braces
                    )
                except UnavailableError as error:
                    refused.append(error)
            elif (
                levels[earlier.set] != levels[number]
                and not typed.levels
                and definition.filtering == Filtering.BY_LEVEL
            ):
                raise UsageError(
                    f"{typed.name} is in two sets with different levels, but a name is counted once; "
                    f"write {typed.name}:{levels[earlier.set]} and {typed.name}:{levels[number]}"
                )
            elif braces is not None and earlier.braces is None:
                wanted[typed.name] = earlier._replace(set=number, braces=braces)
    if refused:
        raise _one_refusal(refused)
    return list(wanted.values())
