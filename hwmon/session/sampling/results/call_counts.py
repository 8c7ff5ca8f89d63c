"""Estimate from samples how often a function was called.

Samples do not show single calls. But code outside a function's loops runs once in each call, and so does
what that code calls, outside its own loops. If 10 ms fell in 10 ns of such code, there were a million calls.
"""

from collections.abc import Container, Mapping
from contextlib import suppress
from typing import NamedTuple

from hwmon.symbols.binary import Binary, per_binary
from hwmon.symbols.code.graph import Graph
from hwmon.symbols.code.instructions import read_body
from hwmon.symbols.elf.reader import DAMAGE
from hwmon.symbols.elf.symbol_table import Symbol
from hwmon.symbols.unwinding.places import CodePlace, Stack

_NS_PER_INSTRUCTION = 0.3
_LEAST_NS = 5
_MOST_NS_IN_A_FUNCTION = 100
_LARGEST_READ = 4096
"""A function with more bytes is taken for one loop."""


class _OnceCode(NamedTuple):
    """A function's instructions outside its loops, and how long they may take."""

    addresses: Container[int]
    ns: float


def estimate_calls(own_places: Container[CodePlace], running: Mapping[Stack, float]) -> float:
    """`running` has the time on a CPU of each stack."""
    calls = 0.0
    for stack, ns in running.items():
        innermost = next((at for at, place in enumerate(stack) if place in own_places), None)
        if innermost is not None and (once_ns := _once_ns(stack[: innermost + 1])):
            calls += ns / max(once_ns, _LEAST_NS)
    return calls


def _once_ns(places: Stack) -> float:
    """How long the code outside loops takes in these functions. 0 if a place is in a loop, or unreadable."""
    total = 0.0
    for place in reversed(places):
        once = place.binary and _once_code_at(place.binary, place.address)
        if not once or place.address not in once.addresses:
            return 0
        total += once.ns
    return total


@per_binary
def _once_code_at(binary: Binary, address: int) -> _OnceCode | None:
    with suppress(*DAMAGE):
        if (function := binary.function_at(address)) and function.size <= _LARGEST_READ:
            return _once_code(binary, function)
    return None


@per_binary
def _once_code(binary: Binary, function: Symbol) -> _OnceCode:
    graph = Graph(read_body(binary, function))
    once = graph.steps.keys() - graph.in_loops(graph.steps)
    # A caller's address is the last byte of its call.
    addresses = once | {graph.steps[address].end - 1 for address in once}
    return _OnceCode(addresses, min(_NS_PER_INSTRUCTION * len(once), _MOST_NS_IN_A_FUNCTION))
