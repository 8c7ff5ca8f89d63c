"""Split a command line as getopt_long does, and so as pfmon did.

click cannot: it has no unique prefixes, and takes the next word for a value that is optional.
"""

from collections.abc import Iterator, Sequence

from hwmon.errors import UsageError
from hwmon.options.declarations import OPTIONS, Option
from hwmon.options.retired import PERF_STAT, REASONS

Texts = dict[str, list[str]]
"""By each option's long name, its value each time that it was given. A flag's is empty."""

_BY_SPELLING = {spelling: option for option in OPTIONS.values() for spelling in option.spellings}
# No command follows these, so options may come after their arguments: --report *.json --format csv
_WITHOUT_COMMAND = {"--report", "--show-events", "--long-show-events"}
# The last value wins, except for these: whoever gives two means both, and would silently get one.
_ONLY_ONCE = ("LOCATION", "PATTERN", "NAME=A,B,C")


def split_arguments(arguments: Sequence[str]) -> tuple[Texts, tuple[str, ...]]:
    """The options, and the words that are none."""
    texts: Texts = {}
    rest: list[str] = []
    remaining = iter(arguments)
    for argument in remaining:
        if argument == "--":
            break
        if argument == "-" or not argument.startswith("-"):
            rest.append(argument)
            if _WITHOUT_COMMAND.isdisjoint(texts):
                break
            continue
        for option, attached in _split(argument):
            name = option.long
            given = texts.setdefault(option.long, [])
            given.append(_value(option, attached, remaining))
            if option.metavar in _ONLY_ONCE and given[0] != given[-1]:
                raise UsageError(
                    f"{name} takes one value. Give either {name}={given[0]} or {name}={given[-1]}."
                )
    return texts, (*rest, *remaining)


def _split(argument: str) -> Iterator[tuple[Option, str | None]]:
    """The options in one word, each with the value that is attached to it."""
    if argument.startswith("--"):
        spelling, equals, value = argument.partition("=")
        yield _find(spelling), value if equals else None
        return
    if len(argument) > 3 and "-" + argument in _BY_SPELLING:
        raise UsageError(f"{argument} needs two dashes: -{argument}.")
    for position, letter in enumerate(argument[1:], start=2):
        option = _find("-" + letter)
        if option.metavar:
            yield option, argument[position:].removeprefix("=") or None
            return
        yield option, None


def _find(spelling: str) -> Option:
    if spelling in _BY_SPELLING:
        return _BY_SPELLING[spelling]
    matches = {option.long: option for full, option in _BY_SPELLING.items() if full.startswith(spelling)}
    if len(matches) > 1:
        raise UsageError(f"{spelling} is ambiguous: it may be {', '.join(matches)}.")
    if matches:
        return matches.popitem()[1]
    for full, reason in REASONS.items():
        if full.startswith(spelling):
            raise UsageError(f"pfmon's {full} is not supported: {reason}.")
    if spelling in PERF_STAT:
        raise UsageError(f"{spelling} is perf stat's option. In hwmon, {PERF_STAT[spelling]}.")
    import difflib

    near = difflib.get_close_matches(spelling.lower(), _BY_SPELLING, n=2, cutoff=0.7)
    advice = f"Did you mean {' or '.join(near)}?" if near else "hwmon --help lists the options."
    raise UsageError(f"unknown option {spelling}. {advice}")


def _value(option: Option, value: str | None, remaining: Iterator[str]) -> str:
    if value is not None and not option.metavar:
        raise UsageError(f"{option.long} takes no value.")
    if value is None:
        value = "" if option.optional or not option.metavar else next(remaining, None)
    if value is None:
        raise UsageError(f"{option.long} needs a value: {option.long} {option.metavar}.")
    return value
