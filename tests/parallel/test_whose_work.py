"""OpenMP code belongs to the function that started it, in every thread that runs it."""

import pytest

from tests.support import total, values


@pytest.fixture(params=["gcc", "clang"])
def program(build, request):
    return build("parallel/callee.c", "-O2", "-fopenmp", compiler=request.param)


def faults(measure, *arguments):
    return measure("-e", "page-faults", *arguments)


def test_loop_in_a_callee(measure, program):
    run = faults(measure, "-f", "outer", program, "loop")
    assert (values(run.region), total(run.region)) == ([250] * 4, (4, 1000, "counted"))
    assert run.region["total"]["invocations"] == 1 and "openmp-in-callee" not in run.codes


def test_attached(start, attach, program):
    target = start(program, "wait", "loop")
    hwmon = attach(target, "-f", "outer", "-e", "page-faults")
    target.tell()
    assert values(hwmon.finish().region) == [250] * 4


def test_fortran(measure, build):
    run = faults(measure, "-f", "outer", build("parallel/callee.f90", "-O1", "-fopenmp", "-fno-inline"))
    assert (values(run.region), total(run.region)[2]) == ([250] * 4, "counted")


def test_workers_have_the_starters_path_in_the_tree(measure, program):
    run = faults(measure, "-f", "outer", "-f", "other", "-f", "take", program, "loop")
    nodes = {tuple(node["path"]): node["counts"]["page-faults"]["value"] for node in run.report["tree"]}
    assert nodes["outer", "take"] == 1000 and nodes["other", "take"] == 5 * 280 and ("take",) not in nodes


@pytest.mark.parametrize("way", ["nested", "tasks"])
def test_nested_teams_and_tasks(measure, program, way):
    """The runtime makes threads and tasks meanwhile, so only what take() touches is known exactly."""
    run = faults(measure, "-f", "outer", "-f", "take", program, way)
    nodes = {tuple(node["path"]): node["counts"]["page-faults"] for node in run.report["tree"]}
    assert nodes["outer",]["status"] == "counted"
    assert 1000 <= nodes["outer", "take"]["value"] <= 1004


def test_tasks_that_cannot_be_told_apart_are_marked(measure, program):
    run = faults(measure, "-f", "outer", "-f", "other", program, "mixed")
    assert {total(region)[2] for region in run.report["regions"]} == {"approximate"}
    assert "workers-confused" in run.codes


def test_call_limits_go_by_the_programs_calls(measure, program):
    run = faults(measure, "-f", "middle", "--skip-calls", 4, "--max-calls", 1, program, "loop")
    assert values(run.region) == [250] * 4


def test_an_engine_that_cannot_follow_workers_says_so(measure, program):
    run = faults(measure, "-f", "outer", "--engine", "ptrace", program, "loop")
    assert "--engine auto" in run.note("workers-not-followed") and run.region["total"]["work_ns"] is None


SHORT_SIGHTED = """
from hwmon.symbols.inlining import edges
edges._MAX_GAP = 2
"""


@pytest.mark.parametrize("change", ["", SHORT_SIGHTED], ids=["as-is", "in-pieces"])
def test_inlined_function_with_two_loops_is_one_call(measure, build, change):
    """In a large function, much of the code between the loops is credited to no copy."""
    run = measure("-f", "forces", build("parallel/inlined.cpp", "-g", "-O3", "-fopenmp"), change=change)
    assert run.region["total"]["invocations"] == 20
    assert [thread["calls"] for thread in run.region["threads"]] == [20, 40]
