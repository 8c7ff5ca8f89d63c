"""Each request that hwmon makes at a hit fails in turn, where the hit has changed the program's SIGTRAP."""

import os
import sys
from pathlib import Path

import pytest

from tests.support import Background, wait_until_untraced

REQUESTS = 48
"""More than a hit takes, with the handler's repair."""
STRIDE = int(os.environ.get("HWMON_FAULT_STRIDE", "8"))

pytestmark = [
    pytest.mark.stress,
    pytest.mark.timeout(0),
    pytest.mark.parametrize("engine", ["ptrace", "software"]),
]


@pytest.fixture
def fail_at(started, engine):
    def fail_at(hit, request, *target):
        script = Path(__file__).with_name("failing_hit.py")
        options = "-o", os.devnull, "-f", "work", "--engine", engine
        started.append(Background(sys.executable, script, hit, request, *options, *target))
        run = started[-1].finish(may_crash=True)
        assert "injected" in run.stderr, run
        return run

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
        run = fail_at(1, request, build(command[0]), *command[1:])
        assert run.stdout.endswith("right\n"), (request, run)


@pytest.mark.parametrize(
    "command",
    [["safety/everything.c", "wait"], ["triggers/sigtrap_mask.c", "nonstop", "crowd-first"]],
    ids=["blocked", "raising"],
)
def test_attached(fail_at, start, build, engine, command):
    target = start(build(command[0]), *command[1:])
    for request in requests(engine):
        hwmon = fail_at(3, request, "-p", target.pid, "-t", 0.3)
        wait_until_untraced(target.pid)
        assert target.process.poll() is None, (request, hwmon, target.finish())
    target.tell()
    assert target.finish()[:2] == (0, "right\n")
