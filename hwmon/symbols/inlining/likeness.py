"""Whether one function's code seems to stand inside another's, judged without debug information."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import NamedTuple

from hwmon.kernel.moved import Effect
from hwmon.symbols.binary import Binary, per_binary
from hwmon.symbols.code.instructions import read_body
from hwmon.symbols.code.references import addresses_used
from hwmon.symbols.decoding.model import STACK_POINTERS, Instruction
from hwmon.symbols.elf.symbol_table import Symbol

# A compiler inlines within a source file, whose functions the linker keeps together.
_NEIGHBOURHOOD = 16 << 10
_MOST_NEIGHBOURS = 256
"""On either side."""
_MIN_OPERATIONS = 3
_MIN_LIKENESS = 0.75
_MIN_EXACT_OPERATIONS = 5
# What inlining adds or removes freely: tests, and also moves between registers and the stack frame.
_INCIDENTAL = ("push", "pop", "test", "cmp", "lea", "xor", "endbr", "bti", "pac", "aut", "adr")
_FRAME_REGISTERS = frozenset((*STACK_POINTERS, "x29"))

Operation = str | int | None
"""A mnemonic, or the target of a call."""


class _Summary(NamedTuple):
    """A function's operations. `bits` has one for the first mov, another for the second, and so on."""

    total: int
    calls: frozenset[Operation]
    bits: int


def possible_hosts(binary: Binary, function: Symbol, exactly: bool) -> Iterator[Symbol]:
    """The neighbours that make the function's calls and, somewhere, do most of the rest. Nearest first.

    With `exactly`, they do all of the rest, and more.
    """
    wanted = _summary(binary, function)
    if wanted.total < (_MIN_EXACT_OPERATIONS if exactly else _MIN_OPERATIONS):
        return
    least = wanted.total * (1 if exactly else _MIN_LIKENESS)
    for host in _neighbours(binary, function):
        if host.size > function.size // 2 and wanted.calls <= (present := _summary(binary, host)).calls:
            shared = (wanted.bits & present.bits).bit_count() + len(wanted.calls)
            if shared >= least and (present.total > wanted.total or not exactly):
                yield host


def holds_exactly(binary: Binary, host: Symbol, function: Symbol) -> bool:
    """Whether `host` does all that the function does, in one piece and to the same variables."""
    wanted = Counter(_operations(binary, function))
    present = _operations(binary, host)
    size = wanted.total()
    if not callees(binary, function) <= callees(binary, host):
        return False
    if not variables(binary, function) <= variables(binary, host):
        return False
    # A window slides over the host, and `wanted` becomes what it lacks.
    lacking = size
    for position, operation in enumerate(present):
        lacking -= wanted[operation] > 0
        wanted[operation] -= 1
        if position >= size:
            wanted[present[position - size]] += 1
            lacking += wanted[present[position - size]] > 0
        if not lacking:
            return True
    return False


@lru_cache(maxsize=1024)
def callees(binary: Binary, function: Symbol) -> set[int]:
    return read_body(binary, function).callees


@lru_cache(maxsize=1024)
def variables(binary: Binary, function: Symbol) -> set[int]:
    used = (address for _, address in addresses_used(binary, read_body(binary, function)))
    writable = [segment for segment in binary.elf.segments if segment.is_writable]
    return {address for address in used if any(segment.holds(address) for segment in writable)}


def _neighbours(binary: Binary, function: Symbol) -> Iterator[Symbol]:
    near = _functions_around(binary, function.address // _NEIGHBOURHOOD)
    own = function.address
    middle = bisect_left(near, own, key=lambda other: other.address)
    for step in range(min(_MOST_NEIGHBOURS, len(near))):
        for index in (middle + step, middle - step - 1):
            if 0 <= index < len(near) and 0 < abs(near[index].address - own) <= _NEIGHBOURHOOD:
                yield near[index]


@per_binary
def _functions_around(binary: Binary, block: int) -> list[Symbol]:
    start = block * _NEIGHBOURHOOD
    return list(binary.own_tables[-1].functions_between(start - _NEIGHBOURHOOD, start + 2 * _NEIGHBOURHOOD))


def _is_essential(step: Instruction) -> bool:
    if step.effect is not Effect.PLAIN or step.mnemonic.startswith(_INCIDENTAL):
        return False
    if step.mnemonic.startswith("mov") and not step.memory:
        return False
    return _FRAME_REGISTERS.isdisjoint(step.registers)


@per_binary
def _operations(binary: Binary, function: Symbol) -> list[Operation]:
    return [
        step.target if step.effect is Effect.CALL else step.mnemonic
        for step in read_body(binary, function).instructions.values()
        if step.effect is Effect.CALL or _is_essential(step)
    ]


@per_binary
def _summary(binary: Binary, function: Symbol) -> _Summary:
    """A call that is made again counts as an operation of its own, whatever it calls."""
    counts = Counter(_operations(binary, function))
    calls = frozenset(operation for operation in counts if not isinstance(operation, str))
    bits = _bits_of("call", sum(counts[call] - 1 for call in calls))
    for operation, count in counts.items():
        if isinstance(operation, str):
            bits |= _bits_of(operation, count)
    return _Summary(counts.total(), calls, bits)


_positions: dict[tuple[str, int], int] = {}


@cache
def _bits_of(mnemonic: str, count: int) -> int:
    return sum(1 << _positions.setdefault((mnemonic, nth), len(_positions)) for nth in range(count))
