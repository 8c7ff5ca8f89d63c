"""Programs that copy, map again, move or drop their own code."""

import subprocess

import pytest

from tests.support import total


@pytest.fixture
def program(build):
    return build("safety/own_code.c")


@pytest.fixture(params=["ring", "ptrace", "software"])
def engine(request):
    return request.param


def test_the_patch_engine_declines_code_that_the_program_reads(measure, program):
    run = measure("-f", "work", "--engine", "patch", program, "copy")
    assert (run.status, run.stdout) == (125, "") and "read or copy the code" in run.stderr


def alone(program, way):
    return subprocess.check_output([program, way], text=True)


@pytest.mark.parametrize("way", ["beside-data", "twice-early"])
def test_code_that_is_mapped_twice_before_the_attach(start, attach, program, engine, way):
    target = start(program, "wait", way)
    hwmon = attach(target, "-f", "work", "--engine", engine)
    target.tell()
    assert target.finish()[:2] == (0, alone(program, way))
    assert total(hwmon.finish().region)[::2] == (10, "counted")


@pytest.mark.parametrize("way", ["twice", "briefly", "move"])
def test_code_that_appears_elsewhere_is_marked(measure, program, engine, way):
    run = measure("-f", "work", "--engine", engine, program, way)
    assert (run.status, run.stdout) == (0, alone(program, way))
    assert total(run.region)[::2] == (1, "partial") and "Attach with -p" in run.note("not-watched")


def test_a_copy_runs_and_is_not_the_function(measure, program, engine):
    run = measure("-f", "work", "--engine", engine, program, "copy")
    assert (run.status, run.stdout, total(run.region)[::2]) == (0, alone(program, "copy"), (1, "counted"))


def test_dropped_code(measure, program, engine):
    run = measure("-f", "work", "--engine", engine, program, "drop")
    assert run.stdout == alone(program, "drop")
    assert total(run.region)[::2] == ((1, "partial") if engine == "software" else (10, "counted"))


def test_code_that_moves_onto_other_pages_at_the_same_address(measure, program, engine):
    run = measure("-f", "work", "--engine", engine, program, "huge")
    assert (run.stdout, total(run.region)[::2]) == (alone(program, "huge"), (10, "counted"))
