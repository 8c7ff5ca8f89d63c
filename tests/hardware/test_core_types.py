"""The probes' sum over core types, with real counters."""

import pytest

from tests.events import machines, moving_model
from tests.support import calling, total

CALLS = 3000


def test_instructions_are_those_of_one_core_type(measure, build, scratch):
    machines.write_tree(machines.LAPTOP, scratch / "laptop")
    change = calling(moving_model.pretend_with_real_counters, scratch / "laptop", machines.BIG_CORE.type)
    arguments = "-f", "outer,inner", "--engine", "patch", build("hardware/nested.c", "-O2"), CALLS
    plain, hybrid = measure(*arguments), measure(*arguments, change=change)
    for expected, region in zip(plain.report["regions"], hybrid.report["regions"], strict=True):
        calls, instructions, _ = total(expected, "instructions")
        assert total(region, "instructions") == (calls, pytest.approx(instructions, rel=0.01), "counted")
