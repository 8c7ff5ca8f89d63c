"""A thread that goes on from a stop takes signals that the kernel has woken another thread for."""

import sys

import pytest

ROUNDS = 30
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
    assert rounds(stops, cause, wait) == "0 wrong\n"


@pytest.mark.parametrize("cause", ["handled", "handled-child"])
@pytest.mark.parametrize("stops", ["ptrace", "software"])
def test_handler_runs_in_the_kernels_first_choice(rounds, stops, cause):
    assert rounds(stops, cause, "epoll") == "0 wrong\n"


LOOKS_TOO_EARLY = """
import sys
from hwmon import cli
from hwmon.session.traced import signal_routing
signal_routing._blocks = lambda task, number: False
sys.exit(cli.main())
"""


def test_signal_outlives_the_thread_that_it_was_handed_to(measure, build):
    program = build("safety/ending_forker.c")
    run = measure(program, command=[sys.executable, "-c", LOOKS_TOO_EARLY])
    assert run[:2] == (0, "handled, with status 7\n")
