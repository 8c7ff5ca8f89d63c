"""The text of -e: names between commas, {groups}, pmu/terms/ and level modifiers."""

from collections.abc import Iterable
from typing import NamedTuple

from hwmon.errors import UsageError
from hwmon.events.definition import Definition

MAX_NAME_LENGTH = 500


class Typed(NamedTuple):
    """`name` is the event's key in the report; `base` is the same without its `levels` modifier."""

    name: str
    base: str
    levels: str | None

    def at(self, levels: str | None) -> "Typed":
        """With the modifier of its group or set, unless it has its own."""
        return Typed(f"{self.name}:{levels}", self.base, levels) if levels and not self.levels else self


def parse_levels(text: str) -> str | None:
    """One of "u", "k" and "uk", if `text` is a level modifier."""
    letters = set(text.strip().lower())
    return "".join(sorted(letters, reverse=True)) if letters and letters <= {"u", "k"} else None


def parse_name(name: str) -> Typed:
    if len(name) > MAX_NAME_LENGTH:
        raise UsageError(f"event {name[:40]!r}... is longer than {MAX_NAME_LENGTH} characters")
    base, letters = name, ""
    while True:
        cut = max(base.rfind(":"), base.rfind("/"))
        if cut <= 0 or not parse_levels(base[cut + 1 :]):
            return Typed(name, base, parse_levels(letters))
        letters += base[cut + 1 :].strip()
        base = base[: cut + (base[cut] == "/")].rstrip()


def _split(text: str) -> list[str]:
    """Split at the commas that are neither in braces nor between a PMU's slashes."""
    parts, start, in_braces, in_slashes = [], 0, False, False
    for at, character in enumerate(text):
        if character == "/":
            in_slashes = not in_slashes
        elif character in "{}":
            if in_braces == (character == "{"):
                raise UsageError(f"misplaced {character!r} in events {text!r}; write a group as {{a,b}}")
            in_braces = not in_braces
        elif character == "," and not in_braces and not in_slashes:
            parts.append(text[start:at])
            start = at + 1
    if in_braces or in_slashes:
        missing, form = ("}", "{a,b}") if in_braces else ("/", "pmu/event=0x3c/")
        raise UsageError(f"missing {missing!r} in events {text!r}; the form is {form}")
    return [part.strip() for part in [*parts, text[start:]] if part.strip()]


def _parse_group(text: str) -> list[Typed]:
    inside, _, suffix = text.removeprefix("{").partition("}")
    levels = parse_levels(suffix.strip().removeprefix(":"))
    if not text.startswith("{") or (suffix and not levels):
        raise UsageError(f"cannot read the group {text!r}; write it as {{a,b}} or {{a,b}}:u")
    return [parse_name(name).at(levels) for name in _split(inside)]


def parse_set(text: str) -> list[list[Typed]]:
    """The events of one -e. Each inner list is a group in braces, or one event by itself."""
    if not text.replace("\t", "").replace("\n", "").isprintable():
        raise UsageError(f"events {text[:80]!r} hold a control character; `hwmon -l` lists the names")
    groups = [_parse_group(part) if "{" in part else [parse_name(part)] for part in _split(text)]
    if not any(groups):
        raise UsageError(f"no event in {text!r}; `hwmon -l` lists them")
    return [group for group in groups if group]


def fold(name: str) -> str:
    """One spelling for the forms of a native name: libpfm4 writes EVENT:MASK and perf event.mask."""
    return name.lower().replace(":", ".")


def by_levels(names: Iterable[str]) -> dict[str | None, dict[str, str]]:
    """For each modifier, the names that carry it, under their folded bases."""
    found: dict[str | None, dict[str, str]] = {}
    for name, base, levels in map(parse_name, names):
        found.setdefault(levels, {}).setdefault(fold(base), name)
    return found


Group = list[tuple[Typed, Definition]]
Groups = list[Group]
