"""Signs that a function without debug information was also inlined, where hwmon cannot see it."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate, islice

from hwmon.phrases import listed
from hwmon.result import Status
from hwmon.symbols.binary import Binary, per_binary
from hwmon.symbols.code.instructions import read_body
from hwmon.symbols.code.optimisation import is_optimised
from hwmon.symbols.code.references import Reference, references_to
from hwmon.symbols.decoding.model import Register
from hwmon.symbols.elf.symbol_table import STT_OBJECT, Symbol
from hwmon.symbols.inlining.likeness import callees, holds_exactly, possible_hosts, variables
from hwmon.symbols.sites import FoundCode

_THIRD_ARGUMENT = ("rdx", "x2")
_MOST_HOSTS = 3


def check_for_hidden_copies(finding: FoundCode) -> None:
    """A distribution's stripped library is taken as it is: its user cannot rebuild it."""
    binary = finding.binary
    if ".symtab" not in binary.elf.sections:
        return
    blind = [site for site in finding.sites.values() if not binary.has_debug_info(site.address)]
    functions = list(
        filter(None, (binary.function_at(site.address) for site in blind if site.kind != "ifunc"))
    )
    if callers := list(_callers_of_parts(finding, functions)):
        finding.note(
            "inlined-not-covered",
            f"{finding.name} is inlined into {listed(callers)}. Without debug information, only "
            f"{listed((site.symbol for site in blind), 2)} can be counted, not the inlined code. "
            f"{binary.how_to_see_inlining}",
            Status.PARTIAL,
        )
    elif optimised := next((function for function in functions if is_optimised(binary, function)), None):
        _note_lookalikes(finding, optimised)


def _note_lookalikes(finding: FoundCode, function: Symbol) -> None:
    binary = finding.binary
    remedy = binary.how_to_see_inlining

    def names(hosts: Iterator[Symbol]) -> str:
        return listed(binary.source_name(host).plain for host in islice(hosts, _MOST_HOSTS))

    if (hosts := names(_lookalikes(finding, function))) and not _is_entered_directly(finding):
        finding.note(
            "inlined-not-covered",
            f"Nothing calls {finding.name} directly, and the same code is in {hosts}, so it "
            f"seems to be inlined there. Only calls through a pointer are counted. {remedy}",
            Status.PARTIAL,
        )
        return
    # A noinline function that shares a macro or a helper with another looks the same, so the status stays.
    suspects = names(
        h for h in _lookalikes(finding, function, exactly=True) if holds_exactly(binary, h, function)
    )
    hint = f" There may be one in {suspects}, where the same code stands." if suspects else ""
    finding.note(
        "no-debug-info",
        f"{binary.name} seems optimised and has no debug information for this code, so any call that "
        f"the compiler inlined is left out.{hint} A function with the same code may also have been "
        f"folded into this one unseen. {remedy}",
    )


def _callers_of_parts(finding: FoundCode, functions: list[Symbol]) -> Iterator[str]:
    """Only its own code uses a function's bodies, .part and statics: any other user has a copy."""
    binary = finding.binary
    own = {binary.source_name(function).plain for function in functions}
    for function in binary.work.each(f"Looking for inlined copies in {binary.name}", functions):
        users = list(_users_of_statics(binary, function))
        is_body = finding.sites[function.address].kind == "openmp" or binary.kind(function) == "coroutine"
        is_part = is_body or ".part." in function.name
        if is_part and not finding.name.endswith(function.name):  # else the part itself was asked for
            users += (use.function for use in references_to(binary, function.address))
        for name in filter(None, (binary.origin(user).name for user in users)):
            # A lambda is named after the function that it is in.
            if own.isdisjoint(accumulate(name.plain.split("::"), "{}::{}".format)):
                yield name.plain


def _users_of_statics(binary: Binary, function: Symbol) -> Iterator[Symbol]:
    """C++ and clang name a static variable after its function."""
    symbol = function.name.partition(".")[0]
    prefix = f"_ZZ{symbol[2:]}E" if symbol.startswith("_Z") else f"{symbol}."
    all_statics = _statics(binary) if symbol and not binary.elf.is_library else []
    statics = all_statics[
        bisect_left(all_statics, (prefix,)) : bisect_left(all_statics, (f"{prefix}\U0010ffff",))
    ]
    if not statics or not variables(binary, function):
        return
    for user, _ in (use for static in statics for use in references_to(binary, static.address)):
        # An optimiser also hands the address to a callee, as an argument, or to a caller, as a result.
        called = callees(binary, user)
        if callees(binary, function) <= called and function.address not in called:
            yield user


@per_binary
def _statics(binary: Binary) -> list[Symbol]:
    """Sorted by name."""
    return sorted(symbol for symbol in binary.symbols(["_ZZ", "."]) if symbol.type == STT_OBJECT)


def _is_entered_directly(finding: FoundCode) -> bool:
    uses = (use for site in finding.sites for use in references_to(finding.binary, site))
    return any(use.is_call or _starts_thread(finding.binary, use) for use in uses)


def _starts_thread(binary: Binary, use: Reference) -> bool:
    """Whether the address becomes a third argument, in a program that has pthread_create."""
    register = use.instruction.written
    if not register or not _can_start_threads(binary):
        return False
    return register in _THIRD_ARGUMENT or register in _copied_to_third_argument(binary, use.function)


@per_binary
def _can_start_threads(binary: Binary) -> bool:
    return b"pthread_create" in binary.own_tables[-1].strings


@per_binary
def _copied_to_third_argument(binary: Binary, function: Symbol) -> set[str]:
    sources = set()
    for step in read_body(binary, function).instructions.values():
        match step.operands if step.written in _THIRD_ARGUMENT else ():
            case _, Register(source):
                sources.add(source)
    return sources


def _lookalikes(finding: FoundCode, function: Symbol, exactly: bool = False) -> Iterator[Symbol]:
    binary = finding.binary
    if function.name == "main" or (function.is_global and binary.elf.is_library):
        return iter(())
    hosts = possible_hosts(binary, function, exactly)
    return (host for host in hosts if host.address not in finding.sites and binary.origin(host).name)
