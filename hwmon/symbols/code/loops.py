"""Which code may run over and over: the loops in a cache line, and what a function calls from its own."""

from collections.abc import Container, Iterator
from typing import NamedTuple

from hwmon.kernel.moved import Effect
from hwmon.symbols.binary import Binary, per_binary
from hwmon.symbols.code.graph import graph_of, reach
from hwmon.symbols.code.instructions import read_body
from hwmon.symbols.decoding.model import FRAME_POINTERS, STACK_POINTERS, Instruction, registers_of
from hwmon.symbols.elf.symbol_table import Symbol

CACHE_LINE = 64
_MOST_CALLEE_BYTES = 4096
"""No more of the callees' code is read than this, since the target stands still meanwhile."""


class Neighbour(NamedTuple):
    """A function with code in a cache line. It `has_loop` if some of that code lies on a cycle."""

    function: Symbol
    has_loop: bool


class Callees(NamedTuple):
    """The addresses of functions that a function calls or jumps to, at any depth.

    They `are_all` if no other code can run before it returns. The `repeated` ones are called from a loop.
    """

    reached: frozenset[int]
    repeated: frozenset[int]
    are_all: bool


def neighbours(binary: Binary, address: int, watched: Container[int]) -> Iterator[Neighbour]:
    """The functions with code in the address's cache line.

    A cycle does not count as a loop if it passes the address, or calls a function that is `watched`.
    """
    start = address - address % CACHE_LINE
    line = range(start, start + CACHE_LINE)
    for function in _functions_in(binary, line):
        graph = graph_of(binary, function)
        stops = {at for at, step in graph.steps.items() if step.target is not None and step.target in watched}
        stops.add(address)
        # A cycle that touches the line either branches in it, or runs through its last instruction.
        inside = [at for at in graph.within(range(start - 15, line.stop)) if graph.steps[at].end > start]
        ends = {at for at in inside if graph.steps[at].is_branch}.union(inside[-1:]) - stops
        yield Neighbour(function, any(at in reach(graph.after(at), graph.after, stops) for at in ends))


@per_binary
def callees(binary: Binary, function: Symbol) -> Callees:
    calls: dict[int, set[int]] = {}
    in_loops: set[int] = set()
    are_all = True
    room = _MOST_CALLEE_BYTES
    queue = [function]
    for caller in queue:
        graph = graph_of(binary, caller)
        looping = graph.in_loops(graph.steps)
        if not read_body(binary, caller).is_complete or any(map(_may_go_anywhere, graph.steps.values())):
            are_all = False
        calls[caller.address] = set()
        for step in graph.steps.values():
            if step.target is None or (step.is_branch and step.target in graph.steps):
                continue
            callee = binary.function_at(step.target)
            if not callee or callee.address != step.target:
                are_all = False
                continue
            calls[caller.address].add(callee.address)
            if step.address in looping:
                in_loops.add(callee.address)
            if callee not in queue and callee.size <= room:
                room -= callee.size
                queue.append(callee)

    def called_by(address: int) -> set[int]:
        return calls.get(address, set())

    reached = frozenset(reach(calls[function.address], called_by))
    in_loops.update(caller for caller in calls if caller in reach(calls[caller], called_by))  # Recursion.
    return Callees(reached, frozenset(reach(in_loops, called_by)), are_all and reached <= calls.keys())


def _may_go_anywhere(step: Instruction) -> bool:
    """An indirect call or jump, or a change to another stack, from which a return may lead anywhere."""
    if step.effect in (Effect.CALL, Effect.JUMP):
        return step.target is None
    if step.mnemonic == "xchg":
        return "rsp" in step.registers
    if step.written not in STACK_POINTERS or step.mnemonic in ("add", "sub", "and"):
        return False
    return set(registers_of(*step.operands[1:])).isdisjoint(FRAME_POINTERS)


def _functions_in(binary: Binary, line: range) -> Iterator[Symbol]:
    address = line.start
    while address < line.stop:
        function = binary.function_at(address)
        if function and function.size:
            yield function
        address = max(address + 1, function.address + function.size if function else 0)
