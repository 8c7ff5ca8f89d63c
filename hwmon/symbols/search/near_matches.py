"""The functions that the user may have meant by a name which is not there.

There are two ways to be near. A name with one *typo* has two neighbouring letters swapped, one letter too few
or too many, or letters in the wrong case. Those are all found, in a file of any size. A name that is only
*alike* shares most of its letters, and in a large file must also share its start or its end.
"""

import re
import string
from collections.abc import Iterator, Sequence
from contextlib import suppress
from difflib import SequenceMatcher

from hwmon.symbols.binary import Binary, per_binary
from hwmon.symbols.dwarf.entries import DebugInfo
from hwmon.symbols.dwarf.functions import name_of
from hwmon.symbols.elf.reader import DAMAGE
from hwmon.symbols.elf.symbol_table import Symbol
from hwmon.symbols.inlining.copies import SHORT_NAME, copies_called
from hwmon.symbols.names.location import Location
from hwmon.symbols.names.pattern import pattern_of
from hwmon.symbols.names.source_names import SourceName, without_arguments

_SHOWN = 3
_MAX_COMPARED = 3000
_LETTERS = string.ascii_lowercase + string.digits + "_"
_FEW_LETTERS = 3
_TYPO_SCORE = 0.9
# Among the many names of the libraries, something is always a little alike.
_PROGRAM_FLOOR, _LIBRARY_FLOOR = 0.75, 0.87
# How many times as long a name may be that holds all of the typed one.
_LONGEST_RELATIVE = {_PROGRAM_FLOOR: 3, _LIBRARY_FLOOR: 1.5}
_PROGRAM_BONUS = 0.1
_NEARLY_AS_CLOSE = 0.09


def near_matches(scope: Sequence[Binary], location: Location) -> list[str]:
    """The best first. The first binary of `scope` is the likeliest."""
    pattern = pattern_of(location)
    typed = re.sub(r"[*?]", "", pattern.own_names[0])
    scores: dict[str, float] = {}
    for binary in scope:
        is_likeliest = binary is scope[0]
        for label, name, score in _near_in(binary, typed, is_likeliest):
            score += _scope_likeness(pattern.outer_scopes, name) + (_PROGRAM_BONUS if is_likeliest else 0)
            scores.setdefault(label, score)
    least = max(scores.values(), default=0) - _NEARLY_AS_CLOSE
    near = [label for label in sorted(scores, key=lambda label: -scores[label]) if scores[label] >= least]
    if len(near) > _SHOWN:  # As for a method of many classes. Any three of those would be a guess.
        depth = len(pattern.outer_scopes) + 1
        near = list(dict.fromkeys("::".join(label.split("::")[-depth:]) for label in near))
    return near[:_SHOWN]


@per_binary
def _near_in(binary: Binary, typed: str, is_likeliest: bool) -> list[tuple[str, SourceName, float]]:
    """For each function that is near: what to type for it, its name, and how alike its own name is."""
    corrections = _corrections(typed.lower())
    if (
        not is_likeliest and len(typed) <= _FEW_LETTERS
    ):  # Some library has any three letters, give or take one.
        corrections = {word for word in corrections if len(word) == len(typed)}
    names: dict[str, SourceName] = {}
    for symbol in [*_symbols_called(binary, corrections, is_likeliest), *_alike(binary, typed, is_likeliest)]:
        name, kind = binary.origin(symbol)
        if name and kind != "piece":
            names.setdefault(name.plain if symbol.is_default else symbol.versioned_name, name)
    has_correction = any(_own_name(name) in corrections for name in names.values())
    with suppress(*DAMAGE):
        if is_likeliest and not has_correction and binary.debug_info:
            names |= {name.plain: name for name in _inlined_called(binary.debug_info, typed, corrections)}
    floor = _PROGRAM_FLOOR if is_likeliest else _LIBRARY_FLOOR
    scores = {own: _likeness(typed.lower(), own, floor) for own in set(map(_own_name, names.values()))}
    scores |= {own: max(scores[own], _TYPO_SCORE) for own in corrections & scores.keys()}
    return [
        (label, name, score) for label, name in names.items() if (score := scores[_own_name(name)]) >= floor
    ]


def _own_name(name: SourceName) -> str:
    return without_arguments(name.scopes[-1]).lower()


def _corrections(typed: str) -> set[str]:
    """The name itself, and every name of which it is one typo."""
    splits = [(typed[:place], typed[place:]) for place in range(len(typed) + 1)]
    swapped = (start + rest[1] + rest[0] + rest[2:] for start, rest in splits if len(rest) > 1)
    shorter = (start + rest[1:] for start, rest in splits)
    longer = (start + letter + rest for start, rest in splits for letter in _LETTERS)
    return {typed, *swapped, *shorter, *longer} if len(typed) > 1 else set(typed)


def _symbols_called(binary: Binary, names: set[str], is_likeliest: bool) -> list[Symbol]:
    """At least the functions with one of these names, in any case. Only the string tables are read whole."""
    words = set()
    for table in binary.tables if is_likeliest else binary.own_tables:
        words |= _mangled(table.strings, names)
        # A clone's symbol goes on after a dot, and Fortran adds an underscore.
        for ending in _endings(table.strings.replace(b".", b"\0"), names | {f"{name}_" for name in names}):
            words |= {f"{ending}\0", f"{ending}."}
    return [symbol for symbol in binary.symbols(sorted(words), own_only=not is_likeliest) if symbol.is_code]


def _mangled(strings: bytes, names: set[str]) -> set[str]:
    """How the table spells these names after their length, as C++ and Rust have them: 3Job for job."""
    found: set[str] = set()
    for length in {len(name.encode()) for name in names}:
        words = set(re.findall(rb"(?s)%d(?=(\D.{%d}))" % (length, length - 1), strings))
        found.update(f"{length}{word}" for word in _among(words, names))
    return found


def _endings(strings: bytes, names: set[str]) -> set[str]:
    """How the table spells these names where a string ends. A linker may keep job only as part of a_job."""
    whole = strings.split(b"\0")
    lengths = {len(name.encode()) for name in names}
    return _among({text[-length:] for length in lengths for text in whole}, names)


def _among(words: set[bytes], names: set[str]) -> set[str]:
    return {text for word in words if (text := word.decode(errors="replace")).lower() in names}


def _inlined_called(info: DebugInfo, typed: str, names: set[str]) -> Iterator[SourceName]:
    """A function that is inlined everywhere has no symbol. Only debug information has its name."""
    spellings = _endings(info.section("str").replace(b"<", b"\0"), names)
    # gcc keeps short names out of that table.
    spellings |= {name for name in names | _corrections(typed) if len(name) <= SHORT_NAME}
    return map(name_of, copies_called(info, spellings))


def _alike(binary: Binary, typed: str, is_likeliest: bool) -> Iterator[Symbol]:
    """All functions of a small program; elsewhere, those that share the name's start or end."""
    third = max(3, len(typed) // 3)
    ends = {end for word in (typed, typed.lower()) for end in (word[:third], word[-third:])}
    is_small = is_likeliest and sum(map(len, binary.tables)) < 2 * _MAX_COMPARED
    for words in ([""],) if is_small else ({typed, typed.lower()}, ends):
        symbols = binary.symbols(words, own_only=not is_likeliest)
        yield from [symbol for symbol in symbols if symbol.is_code][: None if is_small else _MAX_COMPARED]


def _likeness(typed: str, name: str, floor: float) -> float:
    matcher = SequenceMatcher(None, name, typed)
    score = matcher.ratio() if matcher.real_quick_ratio() >= floor else 0
    is_large_part = (
        len(typed) > _FEW_LETTERS and typed in name and len(name) <= _LONGEST_RELATIVE[floor] * len(typed)
    )
    return max(score, floor + len(typed) / len(name) / 10) if is_large_part else score


def _scope_likeness(typed: Sequence[str], name: SourceName) -> float:
    """From 0 to 1: how alike the classes and namespaces are, as far as any were typed."""
    if not typed:
        return 0
    actual = map(without_arguments, name.scopes[:-1][-len(typed) :])
    return SequenceMatcher(None, "::".join(actual).lower(), "::".join(typed).lower()).ratio()
