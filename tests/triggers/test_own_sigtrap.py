"""A program's own use of SIGTRAP is as it would be without breakpoints."""

import subprocess

import pytest

from tests.support import total

WAYS = ["handles", "ignores", "blocks-it", "blocks-all", "blocks-all-but-it"]


@pytest.mark.parametrize("way", WAYS)
def test_launched(measure, build, engine, way):
    program = build("triggers/own_sigtrap.c")
    alone = subprocess.check_output([program, way], text=True)
    run = measure("-f", "work", "--engine", engine, program, way)
    assert (run.status, run.stdout) == (0, alone)
    assert total(run.region)[0] == int(alone.split()[-1])


@pytest.mark.parametrize("way", ["ignores", "blocks-it"])
def test_attached(start, attach, build, engine, way):
    program = build("triggers/own_sigtrap.c")
    alone = subprocess.check_output([program, way], text=True)
    target = start(program, way, "wait")
    hwmon = attach(target, "-f", "work", "--engine", engine)
    target.tell()
    assert target.finish()[:2] == (0, alone)
    assert total(hwmon.finish().region)[0] == int(alone.split()[-1])


def test_sigtrap_is_handled_while_another_threads_hits_reset_the_handler(measure, build, engine):
    run = measure("-f", "work", "--engine", engine, build("triggers/own_sigtrap.c"), "blocks-all-meanwhile")
    assert (run.status, run.stdout) == (0, "handled 100\n")
