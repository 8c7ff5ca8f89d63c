"""How hwmon's own work grows with the functions and the libraries."""

import shutil

import pytest

from hwmon.triggers.patch.patcher import Patcher
from hwmon.triggers.program import Program
from tests.patching.counted_work import lines_run

GLOB = "--engine", "patch", "-e", "page-faults", "-f", "program:fn*"


@pytest.fixture
def libraries(build, scratch):
    library = build("triggers/plugin.c", "-shared", "-fPIC", "-DNAME=aaa")
    return [shutil.copy(library, scratch / f"lib{number}.so") for number in range(3)]


def calls(run):
    return [region["total"]["calls"] for region in run.report["regions"]]


def test_a_library_costs_one_question_however_many_the_regions(measure, scratch, many, libraries):
    def lines(count):
        run, events = lines_run(measure, scratch, Program._on_load_event, *GLOB, many(count), *libraries)
        assert calls(run) == [10] * (count + 1)
        return events

    few, more = lines(10), lines(1000)
    # Two are the loader's start and end. Older releases of glibc tell of a library before they map it.
    assert len(more) - 2 in (len(libraries), len(libraries) + 1)
    assert more[-1] < few[-1] + 500


def test_a_tail_call_costs_the_same_however_many_the_regions(measure, scratch, many):
    (few,), (more,) = (
        lines_run(measure, scratch, Patcher.cover_target, *GLOB, many(n))[1] for n in (10, 1000)
    )
    assert more < few + 500


@pytest.mark.stress
def test_a_glob_holds_20000_functions(measure, many):
    assert calls(measure(*GLOB, many(20000))) == [10] * 20001
