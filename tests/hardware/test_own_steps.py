"""The probes' own instructions are in no count."""

import pytest

from tests.support import total

CALLS = 30_000


@pytest.mark.parametrize("limit", ["none", "0"])
def test_caller_has_the_instructions_that_it_has_alone(measure, build, limit):
    program, options = build("hardware/nested.c", "-O2"), ("-e", "instructions", "-f", "outer")
    alone = total(measure(*options, "--engine", "ptrace", program, CALLS).region, "instructions")[1]
    inside = "-f", "inner", "-f", "passing", "--slowdown-limit", limit
    outer, inner, _ = measure(*options, *inside, "--engine", "patch", program, CALLS).report["regions"]
    print(f"alone {alone}, with probes {total(outer, 'instructions')}, inner {total(inner, 'instructions')}")
    assert total(outer, "instructions")[1:] == (pytest.approx(alone, rel=0.01), "counted")
    assert inner["total"]["calls"] == 2 * CALLS
    if limit == "none":
        assert 2 <= total(inner, "instructions")[1] / (2 * CALLS) <= 8
