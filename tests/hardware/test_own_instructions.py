"""What a breakpoint adds to the instructions of a call, as docs/architecture.md states it."""

import os

import pytest

from tests.support import total

_FOR_AN_INTERRUPT = {"x86_64": 1, "aarch64": 0}


@pytest.mark.parametrize(("breakpoints", "known"), [("ring", 1), ("ptrace", 2), ("software", 3)])
def test_function_of_two_instructions(measure, build, breakpoints, known):
    program = build("triggers/too_hot.c", "-O2", "-fcf-protection=none")
    run = measure("-f", "brief", "-e", "instructions:u", "--engine", breakpoints, program, "few")
    assert total(run.region, "instructions:u")[::2] == (200, "counted")
    median = run.region["total"]["counts"]["instructions:u"]["per_call"]["median"]
    for_the_trap = breakpoints == "software"  # Whether it counts depends on the CPU.
    assert known <= median <= known + for_the_trap + _FOR_AN_INTERRUPT[os.uname().machine]
