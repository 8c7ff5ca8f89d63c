"""Forks plan many new functions beside the guardian. Whatever becomes of them, the figures are the same."""

import os
import signal
from collections import Counter

import pytest

from hwmon.kernel import procfs
from tests.support import calling, wait_until

FUNCTIONS = 1000
pytestmark = pytest.mark.hardware("patching")


def watch_planning(log, cpus, fate):
    """`log` gets the ID of the process that plans each piece. `fate` is that of the helpers."""
    from hwmon.symbols.cache.helpers import SharedWork
    from hwmon.triggers.patch.planning import windows

    check, guardian = windows.check_hazards, []

    def logged(listing):
        guardian[:] = guardian or [os.getpid()]
        with open(log, "a") as file:
            print(os.getpid(), file=file)
        if os.getpid() != guardian[0] and fate == "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        if os.getpid() != guardian[0] and fate == "stuck":
            signal.pause()
        check(listing)

    def refuse(*_):
        raise BlockingIOError

    windows.check_hazards, os.sched_getaffinity = logged, lambda _: set(range(cpus))
    if fate == "refused":
        SharedWork._start_helper = refuse


@pytest.fixture
def plan(launch, scratch, many):
    def plan(cpus=3, fate=""):
        (scratch / "log").write_text("")
        return launch(
            *("--engine", "patch", "-e", "page-faults", "-f", "program:fn*", many(FUNCTIONS)),
            change=calling(watch_planning, scratch / "log", cpus, fate),
            env={**os.environ, "HWMON_CACHE_DIR": str(scratch / "cache")},
        )

    return plan


def planners(scratch):
    """How many pieces each process has planned, the guardian first."""
    return Counter(map(int, (scratch / "log").read_text().split()))


def assert_exact(run):
    assert run.status == 0, run.stderr
    assert [region["total"]["calls"] for region in run.report["regions"]] == [10] * (FUNCTIONS + 1)


@pytest.mark.parametrize(("cpus", "processes"), [(1, 1), (3, 3), (64, 4)])
def test_each_function_is_planned_once_and_remembered(plan, scratch, cpus, processes):
    assert_exact(plan(cpus).finish())
    shares = planners(scratch)
    assert len(shares) == processes and min(shares.values()) > 200
    assert FUNCTIONS < shares.total() < FUNCTIONS + 50
    assert_exact(plan(cpus).finish())
    assert not planners(scratch)


@pytest.mark.parametrize("fate", ["killed", "refused"])
def test_the_guardian_does_what_a_helper_does_not(plan, scratch, fate):
    assert_exact(plan(fate=fate).finish())
    own, *of_helpers = planners(scratch).values()
    assert own > FUNCTIONS and of_helpers == ([1, 1] if fate == "killed" else [])


@pytest.mark.parametrize("victim", ["hwmon", "guardian"])
def test_no_helper_outlives_the_run(plan, scratch, victim):
    hwmon = plan(fate="stuck")
    wait_until(lambda: len(planners(scratch)) == 3, "the helpers have begun")
    guardian, *helpers = planners(scratch)
    if victim == "hwmon":
        assert "set-up-cut-short" in hwmon.end(signal.SIGTERM).codes
    else:
        os.kill(guardian, signal.SIGKILL)
    wait_until(lambda: all(map(procfs.is_dead, helpers)), "the helpers have ended")
