"""What can be triggered on in a file, under source names. The file is not run."""

import os
import re
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from hwmon.errors import CannotMeasureError
from hwmon.symbols.binary import Binary
from hwmon.symbols.dwarf.functions import name_of
from hwmon.symbols.dwarf.search import all_copies
from hwmon.symbols.elf.reader import DAMAGE, describe_damage, reading_a_file
from hwmon.symbols.inlining.copies import beginning, caller_of, copies_with_code, host_of, is_generated
from hwmon.symbols.parts.async_bodies import async_function_of
from hwmon.symbols.parts.openmp import function_of
from hwmon.symbols.process.file_cache import SymbolFiles
from hwmon.symbols.search.why_missing import why_stripped


class ListedSite(NamedTuple):
    """`address` is as nm prints it. `caller` is the function that an inlined copy is in."""

    symbol: str
    kind: str
    address: int
    caller: str | None


class Listed(NamedTuple):
    name: str
    sites: tuple[ListedSite, ...]


def list_functions(program: str, pattern: re.Pattern[str] | None, files: SymbolFiles) -> list[Listed]:
    """The functions whose source name, or one of whose symbols, holds the pattern."""
    functions: dict[str, dict[int, ListedSite]] = {}
    try:
        with reading_a_file():
            binary = files.open(program, os.path.realpath(program))
        binary.fetch_debug_file()
        for name, site in chain(_called(binary), _inlined(binary)):
            functions.setdefault(name, {}).setdefault(site.address, site)
        if not functions and binary.is_stripped:
            raise CannotMeasureError(why_stripped(binary))
    except DAMAGE as error:
        raise CannotMeasureError(
            f"{describe_damage(program, error)}; give an intact program or library"
        ) from error
    return [
        Listed(name, tuple(sites[address] for address in sorted(sites)))
        for name, sites in sorted(functions.items())
        if pattern is None or pattern.search(name) or any(pattern.search(s.symbol) for s in sites.values())
    ]


def _called(binary: Binary) -> Iterator[tuple[str, ListedSite]]:
    for symbol in binary.functions([""]):
        kind = binary.kind(symbol)
        if kind != "piece" and symbol.name:
            if source := async_function_of(binary, symbol):
                kind = "coroutine"
            else:
                source = function_of(binary, symbol)
            name = source.full if source and symbol.is_default else symbol.versioned_name
            yield name, ListedSite(symbol.name, kind, symbol.address, None)


def _inlined(binary: Binary) -> Iterator[tuple[str, ListedSite]]:
    if not binary.debug_info:
        return
    for copy in copies_with_code(all_copies(binary.debug_info)):
        name, host = name_of(copy), host_of(binary, copy)
        if not is_generated(name) and not (host and binary.origin(host).name == name):
            yield name.full, ListedSite(name.plain, "inline", beginning(copy), caller_of(copy))
