"""A function's inlined copies, from its debug information to sites."""

from collections.abc import Iterable, Iterator

from hwmon.kernel.moved import Effect
from hwmon.phrases import listed
from hwmon.result import Status, worst
from hwmon.symbols.binary import Binary
from hwmon.symbols.code.graph import Graph, graph_of
from hwmon.symbols.code.instructions import read_body
from hwmon.symbols.code.optimisation import is_optimised
from hwmon.symbols.dwarf.encoding import Tag
from hwmon.symbols.dwarf.entries import DebugInfo, Entry, Unit, per_unit
from hwmon.symbols.dwarf.functions import function_starting_at, is_async_body, is_library_wrapper, name_of
from hwmon.symbols.dwarf.search import FindNames, all_copies, copies_named, definitions_named
from hwmon.symbols.elf.reader import find_all, string_at
from hwmon.symbols.elf.symbol_table import Symbol
from hwmon.symbols.inlining.edges import InlinedCopy, declared_entry, is_certain, stretches_of
from hwmon.symbols.names.pattern import NamePattern
from hwmon.symbols.names.source_names import SourceName, normal_forms
from hwmon.symbols.parts.openmp import runtime_calls
from hwmon.symbols.sites import CopyCode, FoundCode

_MAX_COPIES = 1000
# gcc writes a name up to this long into the entry itself, and longer ones into .debug_str.
SHORT_NAME = 3
_REMEDY = "Mark it noinline, or build with -fno-inline, for exact figures."
# #[inline(never)] on an async fn does not reach its body.
_ASYNC_REMEDY = "For exact figures, await it as a Pin<Box<dyn Future>> that has passed through black_box."


def _function_around(copy: Entry) -> Entry:
    return next((outer for outer in copy.ancestors() if outer.tag == Tag.SUBPROGRAM), copy)


def copies_with_code(copies: Iterable[Entry]) -> Iterator[Entry]:
    """Each once. Where the linker kept one instance of a function, every unit may still describe its own."""
    seen = set()
    for copy in copies:
        if copy.ranges() and _function_around(copy).ranges() and not is_library_wrapper(copy):
            key = (*copy.ranges(), name_of(copy))
            if key not in seen:
                seen.add(key)
                yield copy


def find_copies(info: DebugInfo, pattern: NamePattern) -> list[Entry]:
    candidates = (
        _glob_candidates(info, pattern)
        if pattern.is_glob
        else copies_named(info, *_names(info, pattern.own_names))
    )
    return matching_copies(candidates, pattern)


def copies_called(info: DebugInfo, own_names: Iterable[str]) -> Iterator[Entry]:
    """At least the copies of functions with one of these names, in any scope."""
    return copies_with_code(copies_named(info, *_names(info, own_names)))


def matching_copies(candidates: Iterable[Entry], pattern: NamePattern) -> list[Entry]:
    named = ((copy, name_of(copy)) for copy in copies_with_code(candidates))
    return [copy for copy, name in named if pattern.matches(name) and not is_generated(name)]


def is_generated(name: SourceName) -> bool:
    """clang inlines an OpenMP body into a wrapper, but it is part of the function around it."""
    return not name.plain or name.plain.startswith(".omp")


def find_definitions(info: DebugInfo, pattern: NamePattern) -> list[Entry]:
    """The functions of that name, whatever their symbols are called. A glob goes by symbols alone."""
    candidates = () if pattern.is_glob else definitions_named(info, *_names(info, pattern.own_names))
    return [entry for entry in candidates if pattern.matches(name_of(entry))]


def _names(info: DebugInfo, own_names: Iterable[str]) -> tuple[FindNames, list[bytes]]:
    """How to find the names in a table of strings, and how they begin in an entry."""
    names = [form.encode() for name in own_names for form in normal_forms(name)]
    # Some options keep longer names in the entry too. Distributions, which compress, do not use them.
    short = [name + b"\0" for name in names if len(name) <= SHORT_NAME or not info.is_compressed]
    return lambda strings: {at for name in names for at in _places(strings, name)}, short


def _places(strings: bytes, name: bytes) -> Iterator[int]:
    """Where a string table has the name, alone or with template arguments."""
    # GNU ld stores a name as the tail of a longer one, but then not by itself as well.
    yield from [at + 1 for at in find_all(strings, b"\0%s\0" % name)] or find_all(strings, name + b"\0")
    yield from find_all(strings, name + b"<")
    yield from find_all(strings, name + b" <")
    if strings.startswith(name + b"\0"):
        yield 0


def _glob_candidates(info: DebugInfo, pattern: NamePattern) -> Iterable[Entry]:
    word = pattern.last_word
    may_be_short = len(word) <= SHORT_NAME
    if not word or (may_be_short and not pattern.text.rpartition("::")[2].startswith(word)):
        return all_copies(info)

    def find_names(strings: bytes) -> set[int]:
        spellings = {*normal_forms(word), word.lower()}
        hits = (hit for spelling in spellings for hit in find_all(strings, spelling.encode()))
        starts = (start for hit in hits for start in range(strings.rfind(0, 0, hit) + 1, hit + 1))
        return {start for start in starts if pattern.may_be_own_name(string_at(strings, start))}

    return copies_named(info, find_names, [word.encode()] if may_be_short else [])


def copies_of_lambda(info: DebugInfo, symbol: Symbol) -> Iterator[Entry]:
    """gcc numbers a lambda in its symbol but not in debug information, so its name cannot find them."""
    if function := function_starting_at(info, symbol.address):
        yield from copies_with_code(_copies_by_declaration(function.unit).get(function.lineage[-1], ()))


@per_unit
def _copies_by_declaration(unit: Unit) -> dict[Entry, list[Entry]]:
    copies: dict[Entry, list[Entry]] = {}
    for copy in unit.entries({Tag.INLINED}):
        copies.setdefault(copy.lineage[-1], []).append(copy)
    return copies


def host_of(binary: Binary, copy: Entry) -> Symbol | None:
    """The function that holds a copy: its hot part, even if the copy lies in a cold piece."""
    return binary.function_at(_function_around(copy).ranges()[0].start)


def caller_of(copy: Entry) -> str:
    callers = (outer for outer in copy.ancestors() if outer.tag in (Tag.SUBPROGRAM, Tag.INLINED))
    return name_of(next(callers, copy)).plain or "an unnamed function"


def beginning(copy: Entry) -> int:
    return declared_entry(copy) or copy.ranges()[0].start


def add_copies(finding: FoundCode, copies: list[Entry]) -> None:
    """Add the copies that are not already inside one of the function's sites."""
    binary, called, all_of_them = finding.binary, set(finding.sites), set(copies)
    remedy = _remedy(copies)
    covered: list[Entry] = []
    uncovered: dict[str, list[str]] = {}
    hosts = {copy: host_of(binary, copy) for copy in copies if all_of_them.isdisjoint(copy.ancestors())}
    for copy, host in hosts.items():
        if host and host.address in called:
            continue
        if len(covered) == _MAX_COPIES:
            finding.has_calls = False
            obstacle = f"only {_MAX_COPIES} copies are covered"
        elif host is None or not read_body(binary, host).is_complete:
            finding.has_calls = False
            obstacle = "the caller's code cannot be decoded"
        else:
            forks = [call for call in runtime_calls(finding, host) if _last_begun(hosts, host, call) is copy]
            obstacle = _add_copy(finding, copy, host, forks)
            covered.append(copy)
        if obstacle:
            uncovered.setdefault(obstacle, []).append(caller_of(copy))
    if finding.of_kind("inline"):
        is_unsure = any(site.status is not Status.COUNTED for site in finding.of_kind("inline"))
        caveat = f"Where such a copy begins and ends is approximate. {remedy}"
        finding.note(
            "inlined",
            f"{finding.name} is inlined into {listed(map(caller_of, covered))}, where it is counted. "
            f"{caveat if is_unsure else ''}".rstrip(),
        )
    for obstacle, callers in uncovered.items():
        finding.note(
            "inlined-not-covered",
            f"Part of {finding.name} is missing where it is inlined into {listed(callers)}: "
            f"{obstacle}. {remedy}",
            Status.PARTIAL,
        )


def _remedy(copies: list[Entry]) -> str:
    return _ASYNC_REMEDY if any(map(is_async_body, copies)) else _REMEDY


def _last_begun(hosts: dict[Entry, Symbol | None], host: Symbol, address: int) -> Entry:
    """Of a function's copies, the one that begins closest before an address, or else the first."""
    starts = {copy: beginning(copy) for copy in hosts if hosts[copy] == host}
    return min(starts, key=lambda copy: (starts[copy] > address, abs(starts[copy] - address)))


def _add_copy(finding: FoundCode, copy: Entry, host: Symbol, forks: list[int]) -> str:
    """Returns what kept part of the copy from being covered, if anything."""
    binary = finding.binary
    graph = graph_of(finding.binary, host)
    ranges = copy.ranges() + [range(call, call + 1) for call in forks]
    inlined = InlinedCopy(graph, ranges, declared_entry(copy))
    cover = inlined.cover()
    # No work of the caller's is moved past a parallel region, so what lies between two is the copy's.
    if len(cover.entries) > 1 and finding.of_kind("openmp"):
        ranges += [range(address, address + 1) for address in inlined.gaps_within_a_call(cover.entries)]
        inlined = InlinedCopy(graph, ranges, declared_entry(copy))
        cover = inlined.cover()
    if cover.is_whole and not cover.entries:
        finding.has_calls = False
        finding.status = worst(finding.status, Status.APPROXIMATE)
    onward, is_left = _ends_of_own_parts(finding, graph, cover.code)
    code = CopyCode(
        binary,
        host,
        copy,
        own=frozenset(inlined.own),
        core=frozenset(inlined.loops | inlined.calls),
        work=frozenset(inlined.work),
        code=cover.code,
        entries=frozenset(cover.entries),
        onward=onward,
    )
    stretches = stretches_of(graph, code, code.code, code.entries, code.work)
    # An optimiser can merge two copies into code that its debug information credits to neither.
    is_plain = len(stretches) == 1 and not is_optimised(binary, host)
    obstacle = "" if cover.is_whole else "its code is too scattered"
    finding.has_calls &= cover.is_whole
    for stretch in stretches:
        if stretch.tail_jumps or is_left:
            obstacle = "it ends by jumping to another function, which is left out"
        if stretch.entry in stretch.exits or stretch.entry in finding.sites:
            finding.has_calls = False  # The copy is that one jump or return, or was merged with another.
        else:
            status = Status.COUNTED if is_plain and is_certain(graph, code, stretch) else Status.APPROXIMATE
            label = f"{name_of(copy).plain} in {caller_of(copy)}"
            finding.add(stretch.entry, label, "inline", stretch.exits, status, code)
    return obstacle


def _ends_of_own_parts(
    finding: FoundCode, graph: Graph, code: Iterable[int]
) -> tuple[frozenset[tuple[int, int]], bool]:
    """Each jump to the function's own .part, with each end of that; and whether one is a further jump."""
    pairs = set()
    is_left = False
    for step in (graph.steps[address] for address in code):
        if not (step.is_branch and step.target and step.target not in graph.steps):
            continue
        if step.target in finding.sites and (part := finding.binary.function_at(step.target)):
            steps = read_body(finding.binary, part).instructions
            jumps = {at for at, each in steps.items() if each.is_branch and each.target not in steps}
            returns = {at for at, each in steps.items() if each.effect is Effect.RETURN}
            pairs |= {(step.address, end) for end in jumps | returns}
            is_left |= bool(jumps)
    return frozenset(pairs), is_left
