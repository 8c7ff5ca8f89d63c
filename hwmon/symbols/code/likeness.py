"""Whether one function holds the code of another, whatever the registers and the layout."""

import re
from collections import Counter
from functools import lru_cache

from hwmon.symbols.binary import Binary
from hwmon.symbols.code.instructions import Effect, read_body
from hwmon.symbols.code.references import addresses_used
from hwmon.symbols.elf.symbol_table import Symbol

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
