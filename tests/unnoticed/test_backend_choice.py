"""`auto` gives a process one backend, chosen from what is to be counted."""

import pytest

from tests.support import run_hwmon, total
from tests.unnoticed.checks import FAULTS

pytestmark = pytest.mark.hardware("patching")

HARDWARE_BREAKPOINTS = {"ring", "ptrace"}
BREAKPOINTS = {*HARDWARE_BREAKPOINTS, "software"}
CODE_TRIGGER = "--trigger-code-start=work --trigger-code-stop=work"
DATA_TRIGGER = "--trigger-data-start=begun --trigger-data-stop=ended"


@pytest.mark.parametrize(
    ("options", "engines"),
    [
        pytest.param("-f work", {"patch"}, id="function"),
        pytest.param(CODE_TRIGGER, HARDWARE_BREAKPOINTS, id="code-once"),
        pytest.param(f"{CODE_TRIGGER} --trigger-code-repeat", {"patch"}, id="code-repeated"),
        pytest.param(DATA_TRIGGER, HARDWARE_BREAKPOINTS, id="data-once"),
        pytest.param(f"{DATA_TRIGGER} --trigger-data-repeat", HARDWARE_BREAKPOINTS, id="data-repeated"),
    ],
)
def test_engine_for_one_call(measure, program, options, engines):
    run = measure(*FAULTS, *options.split(), program("one_call.c"))
    assert (run.status, *total(run.region)) == (0, 1, 10, "counted")
    assert run.region["engine"] in engines


def test_start_without_a_stop_takes_a_hardware_breakpoint(measure, program):
    run = measure(*FAULTS, "--trigger-code-start=work", program("one_call.c"))
    assert run.status == 0 and total(run.region)[1] >= 10
    assert run.region["engine"] in HARDWARE_BREAKPOINTS


@pytest.fixture
def globbed(measure, program):
    """The run, and its regions by name."""
    run = measure(*FAULTS, "-f", "step_*", program("unpatchable.c"), 100)
    return run, {region["name"]: region for region in run.report["regions"]}


def test_glob_shows_a_function_that_cannot_be_patched_as_not_counted(globbed):
    run, regions = globbed
    assert total(regions["step_unpatchable"]) == (None, None, "not-counted")
    assert regions["step_unpatchable"]["calls_status"] == "not-counted"
    assert {thread["calls"] for thread in regions["step_unpatchable"]["threads"]} <= {None}
    assert any(
        "step_unpatchable" in note["message"] and "patch" in note["code"] for note in run.report["notes"]
    )
    assert run.status == 0 and "trigger-never-fired" not in run.codes


def test_glob_patches_the_others_and_leaves_the_cost_with_the_caller(globbed):
    _, regions = globbed
    outer, plain = regions["step_outer"], regions["step_plain"]
    assert (total(outer), total(plain)) == ((100, 300, "counted"), (100, 100, "counted"))
    assert outer["total"]["counts"]["page-faults"]["self"] == 200
    assert outer["engine"] == plain["engine"] == "patch"


def test_table_does_not_say_that_such_a_function_never_ran(program):
    run = run_hwmon(*FAULTS, "--verbose", "-f", "step_*", program("unpatchable.c"), 100)
    assert "step_unpatchable: not counted." in run.stderr and "never ran" not in run.stderr


def test_named_function_that_cannot_be_patched_gives_the_process_breakpoints(measure, program):
    run = measure(*FAULTS, "-f", "step_unpatchable,step_plain", program("unpatchable.c"), 3000)
    assert [total(region) for region in run.report["regions"]] == [(3000, 3000, "counted")] * 2
    assert {region["engine"] for region in run.report["regions"]} <= BREAKPOINTS


def test_frequent_function_that_cannot_be_patched_loses_no_call(measure, program):
    """A call would be lost only at a bad moment, so this tries again."""
    for _ in range(3):
        run = measure(*FAULTS, "-f", "step_unpatchable", program("unpatchable.c"), 3000)
        assert (run.status, *total(run.region)) == (0, 3000, 3000, "counted")
        assert "exit-unseen" not in run.codes
