"""From one typed name to its events: itself, the members of a named set, or the matches of a glob."""

import fnmatch

from hwmon.errors import HwmonError
from hwmon.events import probing, syntax
from hwmon.events.definition import Definition, Filtering, UnavailableError, missing_counters
from hwmon.events.diagnosis import open_errors, suggestions
from hwmon.events.sources import catalog, datafiles, tracepoints
from hwmon.events.syntax import Groups
from hwmon.kernel import perf, sysfs


def define(name: str, tables: str | None) -> Definition:
    if definition := catalog.lookup(name, tables):
        return definition
    raise suggestions.not_found(name, tables)


def _try(name: str) -> Definition | UnavailableError | None:
    """The event if it opens, the refusal if it does not, and None if this machine lacks it."""
    try:
        definition = catalog.lookup(name)
    except HwmonError:
        return None
    if definition is None:
        return None
    try:
        probing.check_opens(
            definition.with_flags(
                perf.USER_ONLY if definition.filtering == Filtering.BY_LEVEL else 0
            ).counters
        )
    except perf.OpenError as error:
        return UnavailableError(name, open_errors.event_cause(error, definition))
    return definition


def choose_variant(name: str) -> tuple[datafiles.SetVariant, dict[str, Definition]]:
    """The variant of a named set that works here, with its events that open."""
    refusal = None
    for variant in datafiles.named_sets()[name]:
        outcomes = {member: _try(member) for member in variant.names()}
        opened = {member: found for member, found in outcomes.items() if isinstance(found, Definition)}
        required = variant._replace(optional="").names()
        if opened.keys() >= set(required) and (len(opened) > len(required) or not variant.optional):
            return variant, opened
        refusal = refusal or next((o for o in outcomes.values() if isinstance(o, UnavailableError)), None)
    if not sysfs.core_pmus():
        raise UnavailableError(name, missing_counters())
    if refusal:
        raise UnavailableError(name, f"it needs {refusal.name}, but {refusal.cause}")
    raise UnavailableError(
        name,
        f"hwmon knows no formula for it on this machine ({sysfs.cpu_name()}). "
        "Name the events yourself, and give the formula with --metric",
    )


def expand(typed: syntax.Typed, tables: str | None) -> Groups:
    """The events in their groups. A modifier passes on to each of them."""
    name = typed.base.lower()
    if name in datafiles.named_sets():
        variant, opened = choose_variant(name)
        groups = syntax.parse_set(f"{variant.events},{variant.optional}")
        return [
            [(member.at(typed.levels), opened[member.name]) for member in group]
            for group in groups
            if group[0].name in opened
        ]
    if ":" in name and ("*" in name or "?" in name):
        if not tracepoints.are_readable():
            raise UnavailableError(typed.base, tracepoints.UNREADABLE)
        if matches := [one for one in tracepoints.names() if fnmatch.fnmatchcase(one.lower(), name)]:
            return [[(syntax.Typed(one, one, None).at(typed.levels), define(one, None))] for one in matches]
    return [[(typed, define(typed.base, tables))]]
