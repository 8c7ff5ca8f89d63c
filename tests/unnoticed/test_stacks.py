"""A probe leaves the program's stack alone."""

import pytest

from tests.support import stat_fields, total, wait_until
from tests.unnoticed.checks import FAULTS, IS_X86, assert_patched, run_alone

pytestmark = pytest.mark.hardware("patching")

# Depths below the stack pointer, in bytes. arm64 has no register through which to find another stack.
ALLOWED = set() if IS_X86 else set(range(1, 33))


def test_fiber_with_a_tiny_stack_spares_its_neighbour(measure, program):
    run = measure(*FAULTS, "-f", "work", program("tiny_fiber.c"), input="go")
    assert run[:2] == (0, "ready\n0 bytes overwritten\n")
    assert_patched(run.region, 20_000)


def test_attach_to_a_thread_on_a_tiny_stack_spares_its_neighbour(start, attach, program):
    target = start(program("tiny_fiber.c"))
    wait_until(lambda: stat_fields(target.pid)[0] == "S", "the fiber waits for its line")
    hwmon = attach(target, *FAULTS, "-f", "work")
    target.tell()
    assert target.finish()[:2] == (0, "0 bytes overwritten\n")
    assert_patched(hwmon.finish().region, 20_000)


def test_handler_on_a_full_signal_stack_spares_its_neighbour(measure, program):
    run = measure(*FAULTS, "-f", "work", program("full_signal_stack.c"))
    assert run[:2] == (0, "0 bytes overwritten\n")
    assert_patched(run.region, 20_000)


def test_call_just_above_a_guard_page(measure, program):
    run = measure(*FAULTS, "-f", "work", program("above_guard.c"))
    assert run[:2] == (0, "20000 calls\n")
    status = "counted" if IS_X86 else "approximate"  # There the probe is first on the page.
    assert (*total(run.region)[::2], run.region["engine"]) == (20_000, status, "patch")


def depths_written(run):
    assert run.status == 0
    return set(map(int, run.stdout.split()))


@pytest.mark.parametrize("function", ["leaf", "tail_call", "indirect_tail_call"])
def test_entry_and_return_write_nothing_below_the_stack_pointer(measure, program, function):
    command = program("below_stack_pointer.c"), function
    assert depths_written(run_alone(*command)) == set()
    run = measure(*FAULTS, "-f", function, *command)
    assert depths_written(run) <= ALLOWED
    assert_patched(run.region, 20_000)


def test_inlined_edge_writes_no_more(measure, program):
    command = program("below_stack_pointer.c"), "inlined"
    assert depths_written(run_alone(*command)) == set()
    run = measure(*FAULTS, "-f", "inlined", *command)
    assert depths_written(run) <= ALLOWED
    assert run.region["engine"] == "patch" and run.region["total"]["wall_ns"] > 0


@pytest.mark.parametrize("function", ["zeroes", "reads", "uses_no_stack"])
def test_page_faults_on_fresh_stack_are_those_of_breakpoints(measure, program, function):
    arguments = *FAULTS, "-f", function, program("fresh_stack.c"), function
    run, reference = measure(*arguments), measure("--engine", "ring", *arguments)
    calls, expected, status = total(reference.region)
    assert (run.status, calls, status) == (0, 255, "counted")
    assert expected == 0 if function == "uses_no_stack" else expected >= calls
    _, faults, status = total(run.region)
    if IS_X86 or status == "counted":
        assert (faults, status) == (expected, "counted")
    else:  # Only at the lowest height or two do a probe's 32 bytes reach a fresh page.
        assert status == "approximate" and abs(faults - expected) <= 2
    assert (total(run.region)[0], run.region["engine"]) == (255, "patch")
