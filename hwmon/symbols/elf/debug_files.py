"""Finding the file that holds a stripped binary's symbols, and checking that it is of the same build."""

import os
import zlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hwmon.symbols.elf import debuginfod
from hwmon.symbols.elf.compression import debug_section
from hwmon.symbols.elf.reader import (
    DAMAGE,
    CorruptError,
    ElfFile,
    FileContents,
    UnreadableError,
    describe_damage,
    string_at,
)
from hwmon.symbols.elf.symbol_table import SymbolTable

_DEBUG_DIRECTORY = "/usr/lib/debug"
_CHUNK = 1 << 20


class DebugFile(NamedTuple):
    path: str
    elf: ElfFile


class DebugSearch(NamedTuple):
    """`rejected` says what was wrong with each file that was there; `absent` are the other places.

    `damage` is about a file that was there and could not be read.
    """

    found: DebugFile | None
    rejected: tuple[str, ...] = ()
    absent: tuple[str, ...] = ()
    damage: str = ""


def same_build(elf: ElfFile, candidate: ElfFile) -> bool:
    if elf.build_id and candidate.build_id:
        return elf.build_id == candidate.build_id
    link = elf.stored(elf.sections.get(".gnu_debuglink"))
    if link and _checksum(candidate) == int.from_bytes(link[-4:], "little"):
        return True
    # What is left is an unstripped copy, which has the same code.
    text, other = elf.sections.get(".text"), candidate.sections.get(".text")
    if text is None or other is None or (text.address, text.size) != (other.address, other.size):
        return False
    return elf.stored(text) == candidate.stored(other)


def _checksum(elf: ElfFile) -> int:
    checksum, size = 0, elf.contents.size
    for offset in range(0, size, _CHUNK):
        checksum = zlib.crc32(elf.contents.read(offset, min(_CHUNK, size - offset)), checksum)
    return checksum


def _by_build_id(build_id: str) -> str:
    return f"{_DEBUG_DIRECTORY}/.build-id/{build_id[:2]}/{build_id[2:]}.debug"


def _reachable(place: str, root: str) -> str | None:
    return next((spot for spot in (root + place, place) if os.path.exists(spot)), None)


def _places(elf: ElfFile, path: str) -> Iterator[str]:
    """Where gdb looks, in its order."""
    if elf.build_id:
        yield _by_build_id(elf.build_id)
    if link := elf.stored(elf.sections.get(".gnu_debuglink")):
        directory, name = os.path.dirname(path), os.path.basename(string_at(link, 0))
        yield f"{directory}/{name}"
        yield f"{directory}/.debug/{name}"
        yield f"{_DEBUG_DIRECTORY}{directory}/{name}"
    if elf.build_id and (downloaded := debuginfod.cached(elf.build_id)):
        yield downloaded


def _why_useless(elf: ElfFile, candidate: ElfFile) -> str:
    """Empty if it has something that `elf` lacks. Raises DAMAGE."""
    if not candidate.sections:
        return "has no sections"
    if any(
        section.offset + section.size > candidate.contents.size for section in candidate.sections.values()
    ):
        raise CorruptError("a section lies beyond its end")
    if not same_build(elf, candidate):
        return "is from another build"
    if ".symtab" in elf.sections:
        return "" if _has_dwarf(candidate) else "has no debug information"
    if ".symtab" not in candidate.sections:
        return "has no symbol table"
    return "" if SymbolTable(candidate, ".symtab").has_functions else "has no function in its symbol table"


def _has_dwarf(elf: ElfFile) -> bool:
    section = debug_section(elf, "info")
    return section is not None and section.size > 0


def find_debug_file(elf: ElfFile, path: str, root: str, given: Sequence[DebugFile]) -> DebugSearch:
    """The first file with debug information, or else the first with symbols.

    `root` leads into the file system of the process, which may be a container's.
    """
    rejected, absent, damage = [], [], ""
    symbols_only = None
    opened = {file.path: file.elf for file in given}
    for place in dict.fromkeys([*opened, *_places(elf, path)]):
        reachable = place if place in opened else _reachable(place, root)
        if reachable is None or (place == path and place not in opened):
            absent.append(place)
            continue
        try:
            candidate = opened.get(place) or ElfFile(FileContents(reachable))
            if fault := _why_useless(elf, candidate):
                rejected.append(f"{place} {fault}")
            elif _has_dwarf(candidate):
                return DebugSearch(DebugFile(place, candidate))
            else:
                symbols_only = symbols_only or DebugFile(place, candidate)
        except DAMAGE as error:
            damage = describe_damage(place, error)
            rejected.append(damage)
    return DebugSearch(symbols_only, tuple(rejected), tuple(absent), damage)


def supplement_id(debug: ElfFile) -> str:
    return debug.stored(debug.sections.get(".gnu_debugaltlink")).partition(b"\0")[2].hex()


def find_supplement(debug: DebugFile, root: str) -> ElfFile | None:
    """The file into which dwz moved what a package's debug files have in common, if it did."""
    if ".debug_sup" in debug.elf.sections:
        raise UnreadableError("was split by dwz --dwarf-5, which hwmon cannot follow")
    name, _, build_id = debug.elf.stored(debug.elf.sections.get(".gnu_debugaltlink")).partition(b"\0")
    if not name:
        return None
    named = os.path.join(os.path.dirname(os.path.realpath(debug.path)), os.fsdecode(name))
    fault = f"needs {named}, which is missing or from another build"
    for place in (named, _by_build_id(build_id.hex()), debuginfod.cached(build_id.hex())):
        if place and (reachable := _reachable(place, root)):
            try:
                elf = ElfFile(FileContents(reachable))
                if elf.stored(elf.sections.get(".note.gnu.build-id")).endswith(build_id):
                    return elf
            except DAMAGE as error:
                fault = f"needs a common file, and {describe_damage(place, error)}"
    raise UnreadableError(fault)
