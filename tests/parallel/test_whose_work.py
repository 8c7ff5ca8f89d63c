"""OpenMP code belongs to the function that started it, in every thread that runs it."""

import functools
import os
import resource
from pathlib import Path

import pytest

from tests.support import need, total, values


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
    assert total(run.region)[2] == "partial" and "workers-unwatched" in run.codes


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_breakpoints_mark_only_what_may_hand_out_other_functions_work(measure, build, compiler):
    program = build("parallel/callee.c", "-g", "-O2", "-fopenmp", compiler=compiler)
    run = faults(measure, "-f", "take", "-f", "loop", "-f", "middle", "--engine", "software", program, "loop")
    statuses = {region["name"]: total(region)[2] for region in run.report["regions"]}
    assert statuses == {"take": "counted", "loop": "counted", "middle": "partial"}


def test_breakpoints_lose_nothing_while_there_are_no_workers(measure, program):
    alone = os.environ | {"OMP_THREAD_LIMIT": "1"}
    run = measure("-e", "page-faults", "-f", "outer", "--engine", "software", program, "loop", env=alone)
    _, touched, status = total(run.region)
    assert 1000 <= touched <= 1004 and status == "counted"


@pytest.mark.parametrize(("compiler", "ways"), [("gcc", 6), ("clang", 3)])
def test_teams_target_tasks_and_old_forms(measure, build, compiler, ways):
    # libomp 14 aborts, also without hwmon, if an ordinary worker steals a task from its hidden helpers.
    environment = {**os.environ, "LIBOMP_USE_HIDDEN_HELPER_TASK": "0"}
    program = build("parallel/handing_out.c", "-O2", "-fopenmp", compiler=compiler)
    run = measure("-e", "page-faults", "-f", "program:by_*", "-f", "take", program, env=environment)
    taken = {
        node["path"][0]: node["counts"]["page-faults"] for node in run.report["tree"] if node["path"][1:]
    }
    assert len(taken) == ways and "take" not in taken
    for way, count in taken.items():
        assert 1000 <= count["value"] <= 1004 and count["status"] == "counted", way


@pytest.mark.parametrize("arguments", [(), ("early",)], ids=["inside", "beforehand"])
@pytest.mark.parametrize("engine", ["auto", "patch"])
def test_workers_without_locked_memory(measure, build, ordinary_user, engine, arguments):
    """A new user has all of the kernel's allowance, which is too little for so many."""
    need(ordinary_user, "only root can become another user")
    allowance = int(Path("/proc/sys/kernel/perf_event_mlock_kb").read_text()) * os.cpu_count()
    need(allowance < 4096, "with so many CPUs, a user has enough without a limit of its own")
    options = ordinary_user | {"user": (1 << 25) + 4 * os.getpid() + 2 * len(arguments) + (engine == "auto")}
    command = ("-f", "solve", "--engine", engine, build("parallel/crowd.c", "-fopenmp"), *arguments)
    options["preexec_fn"] = functools.partial(resource.setrlimit, resource.RLIMIT_MEMLOCK, (0, 0))
    run = measure("-e", "page-faults", *command, **options)
    assert total(run.region)[2] == "partial"
    assert any("`ulimit -l`" in note["message"] for note in run.report["notes"])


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
