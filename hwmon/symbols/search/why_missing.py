"""Why a location was not found, or was found but never reached: the cause and the next step."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from hwmon.phrases import listed
from hwmon.symbols.binary import Binary
from hwmon.symbols.code.optimisation import is_optimised
from hwmon.symbols.code.pointers import pointers_of
from hwmon.symbols.code.references import references_to
from hwmon.symbols.elf.reader import DAMAGE
from hwmon.symbols.elf.symbol_table import STT_TLS
from hwmon.symbols.names.location import Location
from hwmon.symbols.process.loading import Loaded
from hwmon.symbols.search.in_binary import matching_symbols
from hwmon.symbols.search.in_process import data_symbols, in_scope, search
from hwmon.symbols.search.interpreters import why_no_trigger
from hwmon.symbols.search.near_matches import near_matches
from hwmon.symbols.sites import FoundCode

_MAX_RELATIVES = 200


def why_missing(objects: Sequence[Loaded], unreadable: Sequence[str], location: Location) -> str:
    scope = [loaded.binary for loaded in in_scope(objects, location)]
    damage = [
        *unreadable,
        *(line for binary in scope for line in (binary.damage, binary.debug_damage) if line),
    ]
    if scope:
        where = scope[0].name + (" or its libraries" if len(scope) > 1 else "")
        sentences = [f"{location.text} is not in {where}."]
        if not damage:
            with suppress(*DAMAGE):
                sentences += _causes(scope, location)
    else:
        loaded_names = listed(loaded.binary.name for loaded in objects)
        sentences = [
            f"{location.object or 'The program'} is not among the objects that hwmon can "
            f"read: {loaded_names}."
        ]
    # A name in one library, or an address, is meant as machine code.
    is_native = location.address is not None or (scope and location.object is not None)
    if not is_native and (interpreted := why_no_trigger((o.binary for o in objects), location.text)):
        sentences.insert(1, interpreted)
    return " ".join(sentences + [f"{line}." for line in dict.fromkeys(damage)])


def _causes(scope: list[Binary], location: Location) -> Iterator[str]:
    if location.address is not None:
        yield _bad_address(scope[0], location.address)
    elif location.file:
        yield _bad_line(scope[0], location)
    elif other_meaning := next(_other_meanings(scope, location), None):
        yield other_meaning
    else:
        if near := near_matches(scope, location):
            yield f"Did you mean {', '.join(near)}?"
        yield from _what_hides_functions(scope[0])


def _bad_address(binary: Binary, address: int) -> str:
    if not binary.elf.is_code(address):
        return "It has no code at that address. Give the address as nm or objdump prints it for the file."
    return "No instruction of a known function starts at that address; objdump -d shows where they do."


def _bad_line(binary: Binary, location: Location) -> str:
    from hwmon.symbols.search.source_lines import rows_of_file

    if binary.debug_info is None:
        return (
            f"{binary.name} has no line numbers. Rebuild it with -g, or give its debug "
            "file with --symbol-file."
        )
    lines = [line for _, line, _ in rows_of_file(binary.debug_info, location.file)]
    if not lines:
        return f"No code comes from {location.file}. Check the name, and that the file was compiled with -g."
    nearest = min(lines, key=lambda line: abs(line - location.line))
    return f"That line has no code; the nearest that has is {nearest}. To count to a function's end, use -f."


def _other_meanings(scope: list[Binary], location: Location) -> Iterator[str]:
    """What the name is, if not a function with that version and signature."""
    bare = location._replace(
        name=re.sub(r"(?<!operator)[(<].*", "", location.name) or location.name, version=None
    )
    for binary in scope:
        for symbol in binary.symbols([location.name], own_only=True):
            if symbol.name == location.name and binary.origin(symbol).kind == "piece":
                yield f"It is a piece that is never called. Use {binary.source_name(symbol).plain}."
        if bare != location and (others := matching_symbols(binary, bare, own_only=True)):
            names = (s.versioned_name if location.version else binary.source_name(s).full for s in others)
            yield f"{binary.name} has {listed(names)}; use one of these, or {bare.name} alone."
    if location.is_glob:
        return
    for symbol in data_symbols(scope[0], location):
        if symbol.type == STT_TLS:
            yield "It is a thread-local variable, which has no single address. Name a function or a global."
        yield (
            "It is a variable, not a function. To start counting when it is used, give --trigger-data-start."
        )


def why_stripped(binary: Binary) -> str:
    directories: dict[str, list[str]] = {}
    for place in binary.debug_search.absent:
        directories.setdefault(os.path.basename(place), []).append(os.path.dirname(place))
    absent = (
        f"there is no {where[0]}/{name}" if len(where) == 1 else f"no {name} is in {', '.join(where)}"
        for name, where in directories.items()
    )
    causes = filter(None, [*binary.debug_search.rejected, *absent, binary.why_not_fetched])
    tried = "; ".join(causes) or "it has no build ID and no debug link"
    return (
        f"{binary.name} is stripped, so only its exported functions have names ({tried}). "
        "Install its debug package, or give an unstripped copy with --symbol-file."
    )


def _what_hides_functions(binary: Binary) -> Iterator[str]:
    mains = [s for s in binary.functions(["main"]) if binary.source_name(s).scopes[-1] == "main"]
    if binary.is_stripped:
        yield why_stripped(binary)
    elif binary.is_go:
        yield "If Go inlined it, mark it //go:noinline."
    elif binary.debug_info is None or (mains and not any(binary.has_debug_info(s.address) for s in mains)):
        yield (
            f"{binary.name} has no debug information, so a function that was inlined, folded or renamed "
            f"cannot be found. {binary.how_to_see_inlining}"
        )
        yield from _surviving_bodies(binary)
    else:
        yield f"--print-syms {binary.name} lists its functions."
    if binary.is_rust and not binary.is_stripped:
        yield "rustc drops a function that has the same code as another, unless built with -C opt-level=1."


def _surviving_bodies(binary: Binary) -> Iterator[str]:
    bodies = [body for body in binary.openmp_bodies.values() if binary.origin(body).kind == "openmp"]
    if bodies:
        yield (
            "If it holds an OpenMP loop, give -f the body of that loop instead: "
            f"{listed(b.name for b in bodies)}."
        )


def why_unreached(objects: Sequence[Loaded], location: Location) -> str:
    found = [pair for pair in search(objects, location)[0] if pair[1].sites or not pair[1].left_out]
    sentences: list[str] = []
    with suppress(*DAMAGE):
        for loaded, finding in found[:1]:
            sentences += _signs(finding) if location.name else ()
            program = objects[0]
            if location.name and location.object is None and program.is_program and loaded is not program:
                sentences += _not_in_program(program.binary, finding)
                sentences += _relatives_in_use(objects, finding, location)
                sentences += filter(None, [why_no_trigger([program.binary], location.text)])
    return " ".join(sentences) or (
        "No followed thread ran it. Check that this input reaches it, and that it does not run only in a "
        "thread or child that is not followed, or before hwmon attached."
    )


def _signs(finding: FoundCode) -> Iterator[str]:
    binary = finding.binary
    called = finding.of_kind("function", "clone")
    yield from (
        note.message for note in finding.notes if note.code in ("other-versions", "inlined-not-covered")
    )
    if not called or binary.is_stripped or binary.elf.is_library:
        return
    is_in_data = pointers_of(binary).is_in_data
    if any(is_in_data(site.address) or any(references_to(binary, site.address)) for site in called):
        return
    function = binary.function_at(called[0].address)
    may_be_optimised = function is None or is_optimised(binary, function)
    if function and may_be_optimised and not binary.has_debug_info(function.address):
        yield (
            f"Nothing in {binary.name} calls {finding.name} or takes its address, so the compiler has "
            f"probably inlined every call and kept an unused copy. {binary.how_to_see_inlining}"
        )
        yield from _surviving_bodies(binary)
    elif not finding.of_kind("inline"):
        other_cause = ", or its calls were optimised away" if may_be_optimised else ""
        yield f"Nothing in {binary.name} calls {finding.name}: it is unused{other_cause}."


def _not_in_program(program: Binary, finding: FoundCode) -> Iterator[str]:
    """A library's namesake can hide that the function which the user meant is missing."""
    sites = finding.sites.values()
    if any(site.symbol.encode() + b"\0" in table.strings for table in program.own_tables for site in sites):
        yield (
            f"{program.name} imports it from {finding.binary.name}, but no followed thread called it. If the "
            "compiler replaced the calls with code of its own, build with -fno-builtin."
        )
    else:
        yield (
            f"It is in {finding.binary.name}, where no followed thread called it, but not in {program.name}."
        )
        if not program.is_stripped and program.debug_info is None:
            yield from _what_hides_functions(program)


def _relatives_in_use(objects: Sequence[Loaded], finding: FoundCode, location: Location) -> Iterator[str]:
    """Libraries offer one routine under several names, and callers may use cblas_dgemm for dgemm."""
    library = finding.binary
    tables = [
        table for loaded in objects if loaded.binary is not library for table in loaded.binary.own_tables
    ]
    exported = (s for s in library.symbols([location.name], own_only=True) if s.is_code and s.is_global)
    names = sorted({symbol.name for symbol in exported if symbol.address not in finding.sites}, key=len)
    used = [
        name for name in names[:_MAX_RELATIVES] if any(f"\0{name}\0".encode() in t.strings for t in tables)
    ]
    if used:
        yield f"Its callers may use {listed(used)} instead."
