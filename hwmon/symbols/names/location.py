"""The places that a user can name: functions, globs, addresses and source lines."""

import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from hwmon.errors import UsageError

_MAX_LENGTH = 4096
_OBJECT = re.compile(r"([^:(<\[]*[^:(<\[\s])\s*:(?!:)(.*)", re.DOTALL)
_LINE = re.compile(r"([^:]+\.(?!so\b|out\b|exe\b)[A-Za-z][\w+]*)\s*:\s*([0-9]+)")
_SOURCE_FILE = re.compile(r".*\.(c|cc|cpp|cxx|h|hpp|f|f90|rs|go)", re.IGNORECASE)
_ADDRESS = re.compile(r"0x[0-9a-f]+|[0-9][0-9a-f]*", re.IGNORECASE)
# In a signature, a template argument or an operator's name, * and [] are part of the name.
_LITERAL = re.compile(r"\boperator\b\s*(\*=?|->\*|\[\]|\w.*)|[(<].*[)>]|\.\w+\[.*\]|\[\w+\](?=::)")
_WILDCARD = re.compile(r"[*?]|\[[!\w-]+\]")


class Location(NamedTuple):
    """Exactly one of `name`, `address` and `file` is set.

    A glob of -f leaves out what its `exclusions` match; with `no_inlined`, functions that are only inlined;
    and with `no_brief`, inlined copies that are too brief to measure.
    """

    text: str
    object: str | None = None
    name: str = ""
    version: str | None = None
    is_glob: bool = False
    address: int | None = None
    file: str = ""
    line: int = 0
    exclusions: tuple["Location", ...] = ()
    no_inlined: bool = False
    no_brief: bool = False

    def names_program(self, path: str) -> bool:
        """Whether the OBJECT part stands for the executable at `path`."""
        return self.object == "program" or self.names_file(path)

    def names_file(self, path: str) -> bool:
        """Whether the OBJECT part is this path, its base name, or a prefix such as libm of libm.so.6."""
        if self.object is None:
            return False
        if "/" in self.object:
            return os.path.realpath(self.object) == os.path.realpath(path)
        return (
            re.match(rf"{re.escape(self.object)}($|\.|-\d)", os.path.basename(path).strip("[]")) is not None
        )


def parse_location(text: str) -> Location:
    text = text.strip()
    if len(text) > _MAX_LENGTH:
        raise UsageError(f"a location may have at most {_MAX_LENGTH} characters; use a shorter name")
    if not text.isprintable():
        raise UsageError(f"the location {text!r} holds a control character; type the name without it")
    location, rest = Location(text), text
    if not _LINE.fullmatch(text) and (parts := _OBJECT.fullmatch(text)):
        location, rest = Location(text, parts[1]), parts[2].strip()
        if _SOURCE_FILE.fullmatch(parts[1]):
            raise UsageError(f"in '{text}', a source file needs a line number, as in {parts[1]}:42")
    if line := _LINE.fullmatch(rest):
        if int(line[2]) == 0:
            raise UsageError(f"'{text}' names line 0, but lines are numbered from 1")
        return location._replace(file=os.path.normpath(line[1]), line=int(line[2]))
    if _ADDRESS.fullmatch(rest):
        if int(rest, 16) >= 1 << 64:
            raise UsageError(f"the address {rest} has more than 64 bits; give it as nm prints it")
        return location._replace(address=int(rest, 16))
    return _with_name(location, rest)


def parse_exclusions(texts: Iterable[str]) -> tuple[Location, ...]:
    exclusions = tuple(map(parse_location, texts))
    for exclusion in exclusions:
        if not exclusion.name or exclusion.version:
            raise UsageError(
                f"--exclude takes NAME, GLOB or OBJECT:GLOB, and '{exclusion.text}' is none of those"
            )
    return exclusions


def _with_name(location: Location, text: str) -> Location:
    name, at, version = (part.strip() for part in text.partition("@"))
    version = version.lstrip("@")
    if not name or (at and not version) or re.match(r"[0-9]|:(?!:)", name) or name.endswith(":"):
        raise UsageError(
            f"'{location.text}' is not a location; give NAME, NAME@VERSION, OBJECT:NAME, FILE:LINE "
            "or an address such as 0x1139"
        )
    if name.count("(") != name.count(")"):
        raise UsageError(f"'{location.text}' has unbalanced parentheses; quote the whole signature")
    is_glob = _WILDCARD.search(_LITERAL.sub("", name)) is not None
    return location._replace(name=name, version=version or None, is_glob=is_glob)
