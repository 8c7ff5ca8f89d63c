"""A program that rewrites its own code works as it does alone, and its calls are right or marked."""

import subprocess
from pathlib import Path

import pytest

from tests.support import need, need_program
from tests.unnoticed.checks import FAULTS, ask, assert_right_or_marked, run_alone

pytestmark = pytest.mark.hardware("patching")

CALLS = 10_000
"""For each request."""


@pytest.fixture
def rewrites_itself(program):
    return program("rewrites_itself.c", "-fcf-protection=none")  # Or an endbr64 may come before the sled.


def answers(target, *requests):
    return [ask(target, request) for request in requests]


def test_sled_that_is_rewritten(measure, rewrites_itself):
    run = measure(*FAULTS, "-f", "with_sled", rewrites_itself, input="call\nsled\ncall")
    assert (run.status, run.stdout.split()) == (0, ["ready", "real", "done", "real"])
    assert_right_or_marked(run.region, 2 * CALLS)


def test_entry_that_is_mocked_and_restored(measure, rewrites_itself):
    run = measure(*FAULTS, "-f", "work", rewrites_itself, input="call\nmock\ncall\nrestore\ncall")
    assert (run.status, run.stdout.split()) == (0, ["ready", "real", "done", "mocked", "done", "real"])
    # A mocked call reaches the function's address, but none of its code. Either way of counting it is right.
    assert_right_or_marked(run.region, 2 * CALLS, 3 * CALLS)


def test_mock_that_was_there_before_the_attach_is_restored(start, attach, rewrites_itself):
    target = start(rewrites_itself)
    assert ask(target, "mock") == "done"
    hwmon = attach(target, *FAULTS, "-f", "work")
    assert answers(target, "call", "restore", "call") == ["mocked", "done", "real"]
    run = hwmon.end()
    assert ask(target, "call") == "real"
    assert_right_or_marked(run.region, CALLS, 2 * CALLS)


def test_bytes_that_were_saved_under_hwmon_are_put_back_after_it_has_left(start, attach, rewrites_itself):
    target = start(rewrites_itself)
    hwmon = attach(target, *FAULTS, "-f", "work")
    assert answers(target, "call", "mock") == ["real", "done"]
    run = hwmon.end()
    assert answers(target, "call", "restore", "call") == ["mocked", "done", "real"]
    assert_right_or_marked(run.region, CALLS)
    assert run.region["engine"] == "patch"


@pytest.mark.parametrize("function", ["work", "with_sled"])
def test_saved_bytes_outlast_a_later_hwmon_too(start, attach, rewrites_itself, function):
    """The later one must neither unmap the code that the saved jump leads to, nor put other code there."""
    target = start(rewrites_itself)
    first = attach(target, *FAULTS, "-f", "work")
    assert answers(target, "call", "mock") == ["real", "done"]
    assert first.end().region["engine"] == "patch"
    second = attach(target, *FAULTS, "-f", function)
    assert answers(target, "restore", "call") == ["done", "real"]
    run = second.end()
    assert ask(target, "call") == "real"
    assert_right_or_marked(run.region, CALLS)


def test_xray_patches_and_unpatches(measure, program):
    clang = need_program("clang++")
    runtimes = subprocess.run([clang, "--print-runtime-dir"], capture_output=True, text=True).stdout.strip()
    need(any(Path(runtimes).glob("libclang_rt.xray*")), "clang's XRay runtime is not installed")
    xray = program("xray.cpp", "-fxray-instrument", compiler="clang++")
    expected = 0, "30000 calls, 10000 entries, 10000 exits\n"
    assert run_alone(xray)[:2] == expected
    run = measure(*FAULTS, "-f", "work", xray)
    assert run[:2] == expected
    assert_right_or_marked(run.region, 3 * CALLS)
