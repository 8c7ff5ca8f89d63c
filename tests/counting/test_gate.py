"""--dont-start, --control and --trigger-start-delay."""

import os

import pytest

from tests.support import total, values


@pytest.fixture
def fifos(scratch):
    paths = scratch / "control", scratch / "ack"
    for path in paths:
        os.mkfifo(path)
    return paths


@pytest.mark.parametrize("mode", [[], ["--aggregate-results"]])
def test_program_marks_its_own_region(measure, build, fifos, mode):
    run = measure(
        *mode, "--dont-start", "--control", "fifo:{},{}".format(*fifos), build("session/marked.c"), *fifos
    )
    assert (run.status, total(run.region)) == (0, (None, 80, "counted"))


def test_control_through_descriptors(measure, build, fifos):
    fds = [os.open(path, os.O_RDWR) for path in fifos]
    options = "--dont-start", "--control", "fd:{},{}".format(*fds)
    assert values(measure(*options, build("session/marked.c"), *fifos, pass_fds=fds).region) == [80]
    for fd in fds:
        os.close(fd)


def test_calls_made_while_counting_is_off_are_left_out(measure, build, fifos):
    options = "--dont-start", "--control", "fifo:{},{}".format(*fifos), "-f", "work"
    assert total(measure(*options, build("session/marked.c"), *fifos).region) == (2, 80, "counted")


@pytest.mark.parametrize(
    "options", [["--trigger-start-delay", 100], ["--trigger-start-delay", 100, "--aggregate-results"]]
)
def test_never_switched_on_is_not_zero(measure, options):
    run = measure(*options, "true")
    assert total(run.region) == (None, None, "not-counted") and "never-started" in run.codes


def test_delay_leaves_out_the_beginning(launch, build):
    hwmon = launch(
        "-v", "--trigger-start-delay", 1, "-f", "work", build("session/lifecycle.c"), "late-thread"
    )
    hwmon.expect("ready")
    hwmon.expect("switched on", "stderr")
    hwmon.tell("go\ngo")
    assert [thread["calls"] for thread in hwmon.finish().region["threads"]] == [0, 1]


@pytest.mark.parametrize("control", ["fifo:/no/such/fifo", "fd:999", "fd:x", "pipe:a", f"fifo:{__file__}"])
def test_bad_control_is_refused_before_the_start(measure, control):
    run = measure("--control", control, "echo", "ran")
    assert (run.status, run.stdout) == (2, "") and "--control" in run.stderr
