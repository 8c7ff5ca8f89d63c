"""A program that uses the GS base itself keeps it, and the data behind it."""

import signal

import pytest

from tests.support import need
from tests.unnoticed.checks import FAULTS, ask, assert_right_or_marked

pytestmark = [pytest.mark.hardware("x86-64"), pytest.mark.hardware("patching")]

CALLS = 2000
"""For each request."""


@pytest.fixture(params=["arch_prctl", "syscall", "wrgsbase"])
def way(request, start, program):
    """A way of setting the base that works on this machine."""
    trial = start(program("own_gs_base.c"))
    trial.tell(request.param)
    need(trial.finish().status != -signal.SIGILL, "a program may not use wrgsbase here")
    return request.param


def test_base_that_was_set_before_the_attach(start, attach, program, way):
    target = start(program("own_gs_base.c"))
    assert ask(target, way) == "right"
    hwmon = attach(target, *FAULTS, "-f", "work")
    assert ask(target, "call") == "right"
    run = hwmon.end()
    assert ask(target, "call") == "right"
    assert_right_or_marked(run.region, CALLS)


def test_base_that_is_set_under_a_launch(measure, program, way):
    run = measure(*FAULTS, "-f", "work", program("own_gs_base.c"), input=f"call\n{way}\ncall")
    assert run[:2] == (0, "ready\n" + "right\n" * 3)
    assert_right_or_marked(run.region, 2 * CALLS)


def test_base_that_is_set_under_an_attach_outlasts_hwmon(start, attach, program, way):
    target = start(program("own_gs_base.c"))
    hwmon = attach(target, *FAULTS, "-f", "work")
    assert [ask(target, request) for request in ("call", way, "call")] == ["right"] * 3
    run = hwmon.end()
    assert ask(target, "call") == "right"
    assert_right_or_marked(run.region, 2 * CALLS)
