"""A probe that is first on a page of the stack neither adds a page fault nor takes one away."""

import pytest

from tests.support import total

STEP = 128


@pytest.fixture
def stacks(build):
    return build("patching/stacks.c", "-O2", "-g", "-Wl,-z,now")


def faults_of_workers(run):
    assert run.status == 0
    workers = (
        [thread for thread in region["threads"] if thread["calls"] == 3] for region in run.report["regions"]
    )
    return [[thread["counts"]["page-faults"] for thread in threads] for threads in workers]


@pytest.mark.parametrize(
    "functions",
    [
        "writes_nothing",
        "writes_a_little",
        "writes_pages",
        "formats",
        "calls_another,writes_nothing",
        "writes_and_calls,writes_a_little",
    ],
)
def test_faults_are_those_of_breakpoints_at_every_height(measure, stacks, functions):
    arguments = "-e", "page-faults", "-f", functions, stacks, functions.split(",")[0], STEP
    patched, unpatched = (
        [[(count["value"], count["status"]) for count in region] for region in faults_of_workers(run)]
        for run in (measure("--engine", "patch", *arguments), measure("--engine", "ring", *arguments))
    )
    assert patched == unpatched and len(patched[0]) == 4096 // STEP - 1
    assert any(faults for faults, _ in patched[-1]) != functions.endswith("writes_nothing")


def test_stack_of_a_fiber_that_is_gone_is_not_read(measure, stacks):
    run = measure(
        "--engine", "patch", "-e", "page-faults", "-f", "writes_nothing", stacks, "writes_nothing", "fiber"
    )
    assert run.status == 0 and total(run.region)[::2] == (4, "counted")
