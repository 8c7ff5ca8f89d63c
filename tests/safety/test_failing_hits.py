"""Each request that hwmon makes at a hit fails in turn, where the hit has changed the program's SIGTRAP."""

import os
import signal

import pytest

from tests.safety.failing_hit import fail_request
from tests.support import calling, wait_until_untraced

REQUESTS = 48
"""More than a hit takes, with the handler's repair."""
STRIDE = int(os.environ.get("HWMON_FAULT_STRIDE", "8"))

pytestmark = [
    pytest.mark.stress,
    pytest.mark.timeout(0),
    pytest.mark.parametrize("engine", ["ptrace", "software"]),
]


@pytest.fixture
def fail_at(launch, engine):
    def fail_at(stop, request, *target):
        hwmon = launch("-f", "work", "--engine", engine, *target, change=calling(fail_request, stop, request))
        hwmon.expect("injected", "stderr")
        return hwmon

    return fail_at


def requests(engine):
    """The engines take different ones."""
    return range(STRIDE if engine == "ptrace" else (STRIDE + 1) // 2, REQUESTS + 1, STRIDE)


@pytest.mark.parametrize(
    "command",
    [["safety/everything.c"], ["triggers/sigtrap_mask.c", "keeps-one-pending"]],
    ids=["blocked", "pending"],
)
def test_launched(fail_at, build, engine, command):
    for request in requests(engine):
        run = fail_at("hit", request, build(command[0]), *command[1:]).finish(may_crash=True)
        assert run.stdout.endswith("right\n"), (request, run)


def test_attached(fail_at, start, build, engine):
    target = start(build("safety/everything.c"), "wait")
    for request in requests(engine):
        hwmon = fail_at("hit", request, "-p", target.pid)
        hwmon.process.send_signal(signal.SIGINT)  # It gets over some failures.
        run = hwmon.finish(may_crash=True)
        wait_until_untraced(target.pid)
        assert target.process.poll() is None, (request, run, target.finish())
    target.tell()
    assert target.finish()[:2] == (0, "right\n")


def test_no_thread_is_let_go_while_anothers_hit_has_reset_the_handler(fail_at, build):
    run = fail_at("signal", 1, build("triggers/sigtrap_mask.c"), "raises", "crowd").finish(may_crash=True)
    assert run.stdout == "right\n", run
