"""An inlined function's calls are right or absent, and the tree has only paths that the source has.

The truth comes from another build of each program, which records its own call graph.
"""

import os
import re
import subprocess
from collections import Counter

import pytest

from tests.support import PATCH_ENGINE, as_stress, run_hwmon, total

ALL = ("-f", "program:*")
PASSIVE = os.environ | {"OMP_WAIT_POLICY": "passive", "OMP_NUM_THREADS": "2"}


class Source:
    def __init__(self, recorder):
        self.calls, self.edges = Counter(), set()
        for line in subprocess.check_output([recorder], text=True).splitlines():
            caller, callee, calls = line.split()
            self.calls[callee] += int(calls)
            self.edges.add((caller, callee))

    def callers(self, name, among):
        """The nearest of those functions, or "-" for none."""
        direct = {caller for caller, callee in self.edges if callee == name}
        passed = direct - among - {"-"}
        return (direct - passed).union(*(self.callers(caller, among) for caller in passed))

    def check(self, run):
        """Returns the functions that have a number of calls."""
        assert run.status == 0, run.stderr
        regions = {own_name(region["name"]): region for region in run.report["regions"]}
        regions = {name: region for name, region in regions.items() if name in self.calls}
        given = {name: region["total"]["invocations"] for name, region in regions.items()}
        given = {name: calls for name, calls in given.items() if calls is not None}
        assert given == {name: self.calls[name] for name in given}
        watched = {name for name, region in regions.items() if region["engine"]}
        for node in run.report["tree"]:
            path = ["-", *(name for name in map(own_name, node["path"]) if name in regions)]
            assert len(path) == 1 or path[-2] in self.callers(path[-1], watched), node["path"]
        return set(given)


def own_name(name):
    return name.removeprefix("Mesh::")


@pytest.fixture
def check(build, measure):
    """check(source, compiler, level, *options) gives the run, and the functions that have calls."""

    def check(source, compiler, level, *options):
        program = build(f"symbols/{source}", level, "-g", "-fopenmp", compiler=compiler)
        run = measure("-e", "page-faults", "--slowdown-limit", "none", *options, program, env=PASSIVE)
        return run, Source(build(f"symbols/{source}", "-DRECORD")).check(run)

    return check


def region(run, name):
    (found,) = (each for each in run.report["regions"] if each["name"] == name)
    return found


@pytest.mark.hardware("patching")
@pytest.mark.parametrize("level", ["-O2", "-O3", *as_stress("-O1", "-Os")])
@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_mesh_code_under_a_glob(check, compiler, level):
    run, with_calls = check("hydro.cpp", compiler, level, *ALL)
    assert with_calls >= {"main", "accelerate", "move_nodes", "kinematics", "update_pressure"}
    deepest = ["leapfrog", "advance_elements", "apply_materials", "equation_of_state", "update_energy"]
    assert any(node["path"][-6:] == [*deepest, "update_pressure"] for node in run.report["tree"])
    names = {each["name"] for each in run.report["regions"]}
    assert not names & {"Mesh::x", "Mesh::energy", "magnitude"}
    assert level in ("-O1", "-Os") or not names & {"triple_product", "root", "spread_stress", "longest_edge"}
    assert not [name for name in names if name.startswith(".omp")]
    (note,) = run.note("inlined-left-out").splitlines()
    assert "Mesh::energy" in note and "-f" in note


@pytest.mark.hardware("patching")
@pytest.mark.parametrize("level", ["-O1", "-O2", "-O3", "-Os"])
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_calls_that_the_optimiser_rearranges(check, compiler, level):
    assert check("rearranged.c", compiler, level, *ALL)[1] >= {"outer", "inner", "before", "after", "work"}


@pytest.mark.hardware("patching")
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_unoptimised_copies_all_have_their_calls(check, compiler):
    run, with_calls = check("rearranged.c", compiler, "-O0", *ALL)
    assert with_calls >= {"vectorised", "row", "guarded", "advance"}
    assert not run.codes & {"inlined-left-out", "inlined-calls-unknown"}


@pytest.mark.parametrize("engine", ["software", PATCH_ENGINE])
@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_copies_nest_in_whatever_order_they_are_named(check, engine, compiler):
    names = ["update_pressure", "update_energy", "advance_nodes", "node_forces", "leapfrog"]
    options = ("--engine", engine, "--no-follow", "-f", ",".join(names))
    run, _ = check("hydro.cpp", compiler, "-O2", *options)
    assert any(node["path"][-2:] == ["advance_nodes", "node_forces"] for node in run.report["tree"])


@pytest.mark.hardware("patching")
@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_accessors_are_measured_when_they_are_named(check, compiler):
    names = "Mesh::x,Mesh::volume,gather_corners,element_volume,triple_product,kinematics,longest_edge"
    run, _ = check("hydro.cpp", compiler, "-O2", "-f", names)
    assert region(run, "triple_product")["total"]["wall_ns"] > 0
    assert "inlined-left-out" not in run.codes


def test_loop_of_the_caller_is_not_taken_for_the_copys(check):
    assert check("rearranged.c", "gcc", "-O3", "-f", "plain")[1] == {"plain"}


def test_without_calls_there_is_no_figure_for_one_call(check):
    run, _ = check("rearranged.c", "gcc", "-O2", "-f", "row", "-f", "triangle")
    row = region(run, "row")
    assert total(row) == (None, 0, "approximate") and row["total"]["wall_ns"] > 0
    assert [thread["calls"] for thread in row["threads"]] == [None]
    assert not any(row["total"].get(field) for field in ("wall_per_call", "wall_histogram", "slowest_calls"))
    assert not row["total"]["counts"]["page-faults"].get("per_call")
    assert not [name for name in row["total"]["metrics"] if name.endswith(("/call", "/invocation"))]
    nodes = {tuple(node["path"]): (node["calls"], node["calls_status"]) for node in run.report["tree"]}
    assert nodes == {("triangle",): (1, "counted"), ("triangle", "row"): (0, "not-counted")}
    assert "row" in run.note("inlined-calls-unknown") and "noinline" in run.note("inlined-calls-unknown")


def test_unknown_calls_are_not_zero_where_the_copy_was_never_entered(build, measure):
    program = build("symbols/rearranged.c", "-O2", "-g", "-fopenmp", compiler="gcc")
    run = measure("-e", "page-faults", "-f", "row,triangle", program, "return-at-once")
    totals = [region(run, name)["total"] for name in ("row", "triangle")]
    assert [(each["calls"], each["invocations"]) for each in totals] == [(None, None), (0, 0)]


def test_table_shows_no_number_for_unknown_calls(build):
    program = build("symbols/rearranged.c", "-O2", "-g", "-fopenmp", compiler="gcc")
    table = run_hwmon("-e", "page-faults", "-f", "row,triangle", program).stderr
    assert re.search(r"└ (! )?row +~[\d.]+ [nµm]?s", table), table


@pytest.mark.hardware("patching")
def test_function_whose_brief_copies_are_left_out_has_no_calls(build, measure):
    run = measure("-f", "program:t*", build("symbols/narrowed.c", "-O2", "-g"))
    assert total(region(run, "tiny"))[::2] == (None, "partial")
    assert "tiny" in run.note("inlined-left-out")


def test_copy_that_calls_its_own_host_has_no_calls(build, measure):
    run = measure("-f", "visit", build("symbols/narrowed.c", "-O2", "-g"))
    assert total(run.region)[0] is None and "inlined-calls-unknown" in run.codes
