"""`auto` moves to the patch engine in mid-run, and no call or page fault is lost or doubled."""

import pytest

from tests.support import total

# On a busy machine, calls may never be frequent by the wall clock.
IMPATIENT = """
from hwmon.triggers.engines import frequency
frequency._SHARE = 0
"""
FAULTS_AND_CALLS = {"work": 2, "through": 1, "recursive": 1, "copied": 1}
"""In each turn of the program's loop."""


@pytest.fixture
def moved(build, launch):
    """Returns the run, and the turns that the program made."""

    def moved(*arguments):
        program = build("patching/busy.c", "-O2", "-g")
        hwmon = launch("--verbose", "-e", "page-faults", *arguments, program, change=IMPATIENT)
        hwmon.expect("too frequent for breakpoints", "stderr")
        hwmon.tell()
        run = hwmon.finish()
        assert run.status == 0
        return run, int(run.stdout.split()[1])

    return moved


@pytest.mark.parametrize("function", FAULTS_AND_CALLS)
def test_each_kind_of_call_is_carried_on(moved, function):
    run, turns = moved("-f", function)
    expected = turns * FAULTS_AND_CALLS[function]
    status = "approximate" if function == "copied" else "counted"
    assert total(run.region) == (expected, expected, status), run.report["notes"]
    assert "patch" in run.region["engine"]


def test_outer_call_stays_open(moved):
    run, turns = moved("-f", "outer,work")
    outer, work = map(total, run.report["regions"])
    assert (outer, work) == ((3, 4 * turns, "counted"), (2 * turns, 2 * turns, "counted"))


def test_call_limits_keep_their_numbers(moved):
    run, turns = moved("-f", "recursive", "--skip-calls", 7, "--max-calls", 10**9)
    assert total(run.region) == (turns - 21, turns - 21, "counted")


@pytest.mark.hardware("x86-64")  # On arm64 a jump fits everywhere.
def test_site_that_cannot_be_patched_falls_back_alone(build, measure):
    functions, program = "cramped,work,through,recursive", build("patching/busy.c", "-O2", "-g")
    run = measure("-e", "page-faults", "-f", functions, program, input="\n")
    cramped, *others = run.report["regions"]
    turns = int(run.stdout.split()[1])
    assert total(cramped) == (3, 0, "counted") and "cramped" in run.note("not-patched")
    assert cramped["engine"] != "patch" and {region["engine"] for region in others} == {"patch"}
    assert [total(region) for region in others] == [(n * turns, n * turns, "counted") for n in (2, 1, 1)]
