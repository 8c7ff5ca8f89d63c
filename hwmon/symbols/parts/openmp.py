"""OpenMP bodies whose symbol does not name their function.

clang calls them .omp_outlined..N, and icc names them after the function that they were inlined
into. The function takes a body's address to hand it to the runtime, and the body's line tells
whose source it comes from.
"""

from collections.abc import Collection, Iterable, Iterator

from hwmon.kernel.moved import Effect
from hwmon.phrases import listed
from hwmon.symbols.binary import Binary, per_binary
from hwmon.symbols.code.instructions import read_body
from hwmon.symbols.code.mentions import mentions_of
from hwmon.symbols.code.references import addresses_used, references_to
from hwmon.symbols.decoding.model import Instruction
from hwmon.symbols.dwarf.functions import enclosing_functions, function_starting_at
from hwmon.symbols.elf.symbol_table import Symbol
from hwmon.symbols.names.source_names import SourceName
from hwmon.symbols.sites import FoundCode

_MAX_NESTING = 8
_FIRST_ARGUMENT = ("rdi", "x0")


def _tells_its_function(binary: Binary, body: Symbol) -> bool:
    return binary.origin(body).name is not None and not body.name.startswith("L_")


def _source_functions(binary: Binary, body: Symbol) -> list[SourceName]:
    """The functions that a body may have been written in. Empty if nothing tells."""
    name = binary.origin(body).name
    if not _tells_its_function(binary, body) and binary.debug_info:
        entry = function_starting_at(binary.debug_info, body.address)
        if entry and (enclosing := enclosing_functions(entry)):
            return enclosing
    return [name] if name else []


@per_binary
def _users_of_bodies(binary: Binary) -> set[str]:
    """The symbols of the functions that seem to refer to one, up to any dot: that may be in a cold piece."""
    places = (place for body in binary.openmp_bodies for place in mentions_of(binary).places_of(body))
    return {user.name.partition(".")[0] for user in map(binary.function_at, places) if user}


def _bodies_used(binary: Binary, function: Symbol) -> Iterator[Symbol]:
    if function.name.partition(".")[0] not in _users_of_bodies(binary):
        return iter(())
    used = {address for _, address in addresses_used(binary, read_body(binary, function))}
    return (binary.openmp_bodies[address] for address in sorted(used) if address in binary.openmp_bodies)


def add_bodies(finding: FoundCode, names: Collection[SourceName], hosts: Iterable[Symbol]) -> None:
    """Add the bodies that the function starts, from its own sites or from the hosts of its copies."""
    binary = finding.binary
    if not binary.openmp_bodies:
        return
    own = filter(None, map(binary.function_at, finding.sites))
    users = [(function, True) for function in own] + [(host, False) for host in set(hosts)]
    plain_names, seen, others = {name.plain for name in names}, set(finding.sites), []
    for function, is_own in users:
        for body in _bodies_used(binary, function):
            owners = [owner.plain for owner in _source_functions(binary, body)]
            belongs = not plain_names.isdisjoint(owners) if owners else is_own
            if belongs and body.address not in seen:
                seen.add(body.address)
                users.append((body, True))
                if binary.origin(body).kind == "openmp":
                    finding.add(body.address, body.name, "openmp")
                    finding.labels.append(body.name)
            elif is_own and not belongs:
                others += owners
    if others and plain_names:
        finding.note(
            "openmp-in-callee",
            f"{finding.name} runs the OpenMP loops of {listed(others)}, whose workers never enter "
            f"{finding.name}. Use -f {others[0]}, or --trigger-scope process, to count them.",
        )


def runtime_calls(finding: FoundCode, host: Symbol) -> Iterator[int]:
    """The calls in `host` that start the function's bodies, which gcc does not credit to the copy."""
    bodies = {site.address for site in finding.of_kind("openmp")}
    if not bodies:
        return
    body = read_body(finding.binary, host)
    for first, address in addresses_used(finding.binary, body):
        if address in bodies and first.written in _FIRST_ARGUMENT:
            step: Instruction | None = first
            while step and step.effect in (Effect.PLAIN, Effect.PADDING):
                step = body.instructions.get(step.end)
            if step and step.effect is Effect.CALL:
                yield step.address


def function_of(binary: Binary, symbol: Symbol) -> SourceName | None:
    """The source function of any symbol, under which -f would count it."""
    for _ in range(_MAX_NESTING):
        if not binary.is_openmp_body(symbol):
            return binary.origin(symbol).name
        if owners := _source_functions(binary, symbol):
            return owners[0]
        users = (reference.function for reference in references_to(binary, symbol.address))
        symbol = next((user for user in users if user.address != symbol.address), symbol)
    return None
