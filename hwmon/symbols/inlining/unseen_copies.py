"""Signs that a function without debug information was also inlined, where hwmon cannot see it."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache

from hwmon.phrases import listed
from hwmon.result import Status
from hwmon.symbols.binary import Binary
from hwmon.symbols.code.instructions import Effect, read_body
from hwmon.symbols.code.optimisation import is_optimised
from hwmon.symbols.code.references import Reference, addresses_used, references_to
from hwmon.symbols.elf.symbol_table import STT_OBJECT, Symbol
from hwmon.symbols.sites import FoundCode

# A compiler inlines within a source file, whose functions the linker keeps together.
_NEIGHBOURHOOD = 16 << 10
_THIRD_ARGUMENT = ("rdx", "edx", "x2")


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
    elif optimised := [function for function in functions if is_optimised(binary, function)]:
        _note_lookalikes(finding, optimised[0])


def _note_lookalikes(finding: FoundCode, function: Symbol) -> None:
    binary = finding.binary
    remedy = binary.how_to_see_inlining
    hosts = {host: binary.source_name(host).plain for host in _lookalikes(finding, function)}
    if hosts and not _is_entered_directly(finding):
        finding.note(
            "inlined-not-covered",
            f"Nothing calls {finding.name} directly, and the same code is in {listed(hosts.values())}, so it "
            f"seems to be inlined there. Only calls through a pointer are counted. {remedy}",
            Status.PARTIAL,
        )
        return
    # A noinline function that shares a macro or a helper with another looks the same, so the status stays.
    suspects = listed(name for host, name in hosts.items() if holds_exactly(binary, host, function))
    hint = f" There may be one in {suspects}, where the same code stands." if suspects else ""
    finding.note(
        "no-debug-info",
        f"{binary.name} is optimised and has no debug information for this code, so any call that "
        f"the compiler inlined is left out.{hint} A function with the same code may also have been "
        f"folded into this one unseen. {remedy}",
    )


def _callers_of_parts(finding: FoundCode, functions: list[Symbol]) -> Iterator[str]:
    """Only its own code uses a function's bodies, .part and statics: any other user has a copy."""
    binary = finding.binary
    own = {binary.source_name(function).plain for function in functions}
    for function in functions:
        users = list(_users_of_statics(binary, function))
        is_body = finding.sites[function.address].kind == "openmp" or binary.kind(function) == "coroutine"
        is_part = is_body or ".part." in function.name
        if is_part and not finding.name.endswith(function.name):  # else the part itself was asked for
            users += (use.function for use in references_to(binary, function.address))
        for name in filter(None, (binary.origin(user).name for user in users)):
            # A lambda is named after the function that it is in.
            if not any(f"{name.plain}::".startswith(f"{plain}::") for plain in own):
                yield name.plain


def _users_of_statics(binary: Binary, function: Symbol) -> Iterator[Symbol]:
    """C++ and clang name a static variable after its function."""
    symbol = function.name.partition(".")[0]
    if not symbol or binary.elf.is_library or not variables(binary, function):
        return
    prefix = f"_ZZ{symbol[2:]}E" if symbol.startswith("_Z") else f"{symbol}."
    statics = (s for s in binary.symbols([prefix]) if s.type == STT_OBJECT and s.name.startswith(prefix))
    for user, _ in (use for static in statics for use in references_to(binary, static.address)):
        # An optimiser also hands the address to a callee, as an argument, or to a caller, as a result.
        called = callees(binary, user)
        if callees(binary, function) <= called and function.address not in called:
            yield user


def _is_entered_directly(finding: FoundCode) -> bool:
    uses = (use for site in finding.sites for use in references_to(finding.binary, site))
    return any(use.is_call or _starts_thread(finding.binary, use) for use in uses)


def _starts_thread(binary: Binary, use: Reference) -> bool:
    """Whether the address becomes a third argument, in a program that has pthread_create."""
    register = use.instruction.operands.partition(",")[0]
    moves = {step.operands for step in read_body(binary, use.function).instructions.values()}
    is_third = any(register == third or f"{third}, {register}" in moves for third in _THIRD_ARGUMENT)
    return is_third and b"pthread_create" in binary.own_tables[-1].strings


def _lookalikes(finding: FoundCode, function: Symbol) -> Iterator[Symbol]:
    binary = finding.binary
    if function.name == "main" or (function.is_global and binary.elf.is_library):
        return iter(())
    nearby = binary.own_tables[-1].functions_between(
        function.address - _NEIGHBOURHOOD, function.address + _NEIGHBOURHOOD
    )
    others = (other for other in nearby if other.address not in finding.sites and binary.origin(other).name)
    return (other for other in others if may_hold(binary, other, function))


_MIN_OPERATIONS = 3
_MIN_LIKENESS = 0.75
_MIN_EXACT_OPERATIONS = 5
# What inlining adds or removes freely: moves between registers, tests, and the stack frame.
_INCIDENTAL = re.compile(
    r"(push|pop|test|cmp|lea|xor|endbr|bti|pac|aut|adr)\w* .*|mov\w* [^\[]*|.*\b(r?sp|x29)\b.*"
)


@lru_cache(maxsize=1024)
def _operations(binary: Binary, function: Symbol) -> list[str]:
    return [
        f"call {step.target}" if step.effect is Effect.CALL else step.mnemonic
        for step in read_body(binary, function).instructions.values()
        if step.effect is Effect.CALL
        or (step.effect is Effect.PLAIN and not _INCIDENTAL.fullmatch(f"{step.mnemonic} {step.operands}"))
    ]


def callees(binary: Binary, function: Symbol) -> set[int]:
    steps = read_body(binary, function).instructions
    return {step.target for step in steps.values() if step.target and step.target not in steps}


def variables(binary: Binary, function: Symbol) -> set[int]:
    used = (address for _, address in addresses_used(binary, read_body(binary, function)))
    writable = [segment for segment in binary.elf.segments if segment.is_writable]
    return {address for address in used if any(segment.holds(address) for segment in writable)}


def may_hold(binary: Binary, host: Symbol, function: Symbol) -> bool:
    """Whether `host` makes the function's calls and, somewhere, does most of the rest."""
    wanted = Counter(_operations(binary, function))
    if wanted.total() < _MIN_OPERATIONS or host.size <= function.size // 2:
        return False
    present = Counter(_operations(binary, host))
    calls = {operation for operation in wanted if operation.startswith("call")}
    return calls <= present.keys() and (wanted & present).total() >= _MIN_LIKENESS * wanted.total()


def holds_exactly(binary: Binary, host: Symbol, function: Symbol) -> bool:
    """Whether `host` does all that the function does, in one piece and to the same variables, and more."""
    wanted, present = sorted(_operations(binary, function)), _operations(binary, host)
    pieces = (present[start : start + len(wanted)] for start in range(len(present)))
    return (
        _MIN_EXACT_OPERATIONS <= len(wanted) < len(present)
        and callees(binary, function) <= callees(binary, host)
        and variables(binary, function) <= variables(binary, host)
        and wanted in map(sorted, pieces)
    )
