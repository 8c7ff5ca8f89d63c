"""Inlined copies that are too brief to time, and too mixed with their caller's code to count."""

import re
from collections.abc import Set

from hwmon.kernel.moved import Effect
from hwmon.symbols.binary import Binary
from hwmon.symbols.code.graph import Graph, graph_of, reach
from hwmon.symbols.code.instructions import read_body
from hwmon.symbols.code.optimisation import is_optimised
from hwmon.symbols.code.references import callee_of
from hwmon.symbols.dwarf.entries import Entry
from hwmon.symbols.elf.symbol_table import Symbol
from hwmon.symbols.inlining.edges import InlinedCopy

# Calls that a computation makes only when it has failed. That of sqrt is there to set errno.
_ONLY_ON_ERROR = re.compile(
    r"sqrt[fl]?|abort|_?exit|__assert_fail|__stack_chk_fail|_ZSt\d+__(throw_|glibcxx_assert_fail).*"
)
_FEW_ROUNDS = 8


def is_brief(binary: Binary, host: Symbol, copy: Entry) -> bool:
    """Whether an optimised copy has no call and no loop.

    Inside a loop of the caller's, it may have loops of a few rounds, which -O3 would have unrolled.
    """
    if not read_body(binary, host).is_complete or not is_optimised(binary, host):
        return False
    graph = graph_of(binary, host)
    inlined = InlinedCopy(graph, copy.ranges(), None)
    if not all(_ONLY_ON_ERROR.fullmatch(callee_of(binary, graph.steps[call])) for call in inlined.calls):
        return False
    tests = [address for address in inlined.loops if graph.steps[address].effect is Effect.BRANCH]
    few = {test for test in tests if _ends_after_few_rounds(graph, test, inlined.loops)}
    if any(graph.steps[at].effect is Effect.BRANCH for at in graph.in_loops(inlined.loops - few)):
        return False
    exits = {after for test in few for after in graph.after(test)} - inlined.loops
    return not few or few <= reach(exits, graph.after).keys()


def _ends_after_few_rounds(graph: Graph, test: int, loop: Set[int]) -> bool:
    """As in `add rax, 8; cmp rax, 64; jne`. A wrong guess costs a region, and makes no figure wrong."""
    before = [graph.steps[address] for address in graph.predecessors[test]]
    if graph.steps[test].mnemonic not in ("jne", "b.ne") or [step.mnemonic for step in before] != ["cmp"]:
        return False
    if not (limit := before[0].register_and_constant):
        return False
    sums = (graph.steps[address] for address in loop if graph.steps[address].mnemonic == "add")
    strides = filter(None, (step.register_and_constant for step in sums))
    counter, end = limit
    return any(register == counter and 0 < end <= _FEW_ROUNDS * stride for register, stride in strides)
