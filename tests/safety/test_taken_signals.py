"""A thread that goes on from a stop takes signals that the kernel has woken another thread for."""

import pytest

from tests.support import run_hwmon

ROUNDS = 30
ALL_RIGHT = "0 wrong, 0 in another thread\n"
STOPS = {
    "ptrace": (["-f", "work", "--engine", "ptrace"], "calls"),
    "software": (["-f", "work", "--engine", "software"], "calls"),
    "new-threads": ([], "threads"),
}


@pytest.fixture
def rounds(measure, build):
    def rounds(stops, cause, wait):
        options, busy_with = STOPS[stops]
        run = measure(*options, build("safety/taken_signals.c"), busy_with, cause, wait, ROUNDS)
        assert run.status == 0, run.stderr
        return run.stdout

    return rounds


@pytest.mark.parametrize(
    ("stops", "cause", "wait"),
    [
        ("ptrace", "child", "epoll"),
        ("ptrace", "child", "socket"),
        ("software", "child", "sigtimedwait"),
        ("new-threads", "child", "epoll"),
        ("ptrace", "ignored", "epoll"),
        ("software", "ignored", "endless"),
    ],
)
def test_wait_outlasts_an_ignored_signal(rounds, stops, cause, wait):
    assert rounds(stops, cause, wait) == ALL_RIGHT


@pytest.mark.parametrize("cause", ["handled", "handled-child"])
@pytest.mark.parametrize("stops", ["ptrace", "software"])
def test_handler_runs_in_the_kernels_first_choice(rounds, stops, cause):
    assert rounds(stops, cause, "epoll") == ALL_RIGHT


LOOKS_TOO_EARLY = """
from hwmon.session.traced import signal_routing
signal_routing._blocks = lambda task, number: False
"""


def test_signal_outlives_the_thread_that_it_was_handed_to(measure, build):
    program = build("safety/ending_forker.c")
    run = measure(program, change=LOOKS_TOO_EARLY)
    assert run[:2] == (0, "handled, with status 7\n")


FAILS_AFTER_HANDING_OVER = """
from hwmon.session.traced import signal_routing
hand_over = signal_routing._send_marked
def hand_over_and_fail(task, *others):
    hand_over(task, *others)
    if not task.deliver:
        raise KeyError
signal_routing._send_marked = hand_over_and_fail
"""


def test_signal_keeps_its_code_when_hwmon_fails(build):
    options, busy_with = STOPS["ptrace"]
    target = build("safety/taken_signals.c"), busy_with, "handled-child", "epoll", str(10 * ROUNDS)
    run = run_hwmon(*options, *target, change=FAILS_AFTER_HANDING_OVER, may_crash=True)
    # While hwmon lets go, a signal may go to another thread (docs/safety.md).
    assert "KeyError" in run.stderr and run.stdout.startswith("0 wrong,")
