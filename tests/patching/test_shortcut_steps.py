"""On every way through a shortcut, what it adds to the thread's totals is what it has run."""

import pytest

from hwmon.kernel.built.runtime_types import C
from hwmon.kernel.moved import Effect
from hwmon.symbols.code.instructions import decode
from hwmon.symbols.elf.reader import EM_X86_64
from hwmon.triggers.patch.stubs import shortcuts
from hwmon.triggers.patch.stubs.model import Shortcut, Steps

PROBE_SIZE = 100
AROUND = Steps(branches=2, others=1)
KINDS = [(kind, False) for kind in (C.PROBE_CALL, C.PROBE_RETURN, C.PROBE_COPY, C.PROBE_LEAVE)]
KINDS += [(C.PROBE_CALL, True), (C.PROBE_RETURN, True)]


def ways_through(steps, address=0, so_far=()):
    """Each with the address at which it leaves."""
    if not (step := steps.get(address)):
        yield so_far, address
        return
    if step.effect is not Effect.JUMP:
        yield from ways_through(steps, step.end, (*so_far, step))
    if step.target is not None:
        yield from ways_through(steps, step.target, (*so_far, step))


@pytest.mark.parametrize(("kind", "is_simple"), KINDS)
def test_totals_are_the_steps_taken(kind, is_simple):
    shortcut = Shortcut(kind, region=5, counts_steps=True, is_simple=is_simple)
    code = shortcuts.assemble(shortcut, AROUND, PROBE_SIZE)
    ways = list(ways_through({step.address: step for step in decode(EM_X86_64, code, 0)}))
    assert {end for _, end in ways} == {len(code), len(code) + PROBE_SIZE}
    for way in (way for way, end in ways if end != len(code)):
        added = [step.operands[-1].value for step in way[-3:-1]]
        branches = sum(step.target is not None for step in way)
        assert added == [len(way) + sum(AROUND), branches + AROUND.branches]
    to_the_probe = {len(way) for way, end in ways if end == len(code)}
    assert {2, 2 + 2 * shortcuts.further_comparisons(shortcut)} <= to_the_probe
