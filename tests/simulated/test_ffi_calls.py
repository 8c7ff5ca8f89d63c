"""--simulate on functions that libffi calls, which callgrind does not see as calls."""

import os
import shutil

import pytest

from tests.support import total, values

PASSIVE = {"env": os.environ | {"OMP_WAIT_POLICY": "passive"}}
FUNCTIONS = ("leaf", "calls_inner", "recurses")


@pytest.fixture
def library(build):
    return build("simulated/foreign.c", "-O2", "-shared", "-fPIC", "-fno-semantic-interposition")


@pytest.fixture
def costs(simulate, build):
    def costs(names, *arguments):
        driver = build("simulated/foreign.c", "-O2", "-DDRIVER", "-Wl,--no-as-needed", "-lffi")
        run = simulate("-e", "instructions", "-f", ",".join(names), driver, *arguments, **PASSIVE)
        return {region["name"]: total(region, "instructions") for region in run.report["regions"]}, run

    return costs


def test_they_cost_what_they_cost_when_called_directly(costs, library):
    names, calls = (*FUNCTIONS, "inner", "unused"), [word for name in FUNCTIONS for word in (library, name)]
    direct, _ = costs(names, "direct", *calls)
    assert [direct[name][0] for name in names] == [3, 3, 3, 3, 0]
    through_libffi, run = costs(names, "ffi", *calls)
    assert through_libffi == direct and "includes-libffi" not in run.codes


def test_a_note_says_what_a_tail_call_adds(costs, library):
    names = "tail_calls", "inner", "main"
    direct, _ = costs(names, "direct", library, "tail_calls")
    found, run = costs(names, "ffi", library, "tail_calls")
    assert all(0 <= found[name][1] - direct[name][1] < 3 * 50 for name in names[:2])
    noted = [note["region"] for note in run.report["notes"] if note["code"] == "includes-libffi"]
    assert noted == [name for name in names[:2] if found[name] != direct[name]]


def test_openmp_workers_count(costs, build):
    library = build("simulated/foreign.c", "-O1", "-shared", "-fPIC", "-fopenmp")
    found, run = costs(["parallel"], "ffi", library, "parallel")
    assert found["parallel"][::2] == (6, "simulated") and values(run.region, "instructions")[1] > 3 * 500


def test_lines_that_could_be_another_librarys_are_left_out(costs, library, scratch):
    twin = shutil.copy(library, scratch / "libtwin.so")
    found, run = costs(["libtwin.so:leaf"], "ffi", library, "leaf", twin, "unused")
    assert list(found.values()) == [(None, None, "not-counted")] and "libffi" in run.note("not-simulated")


def test_a_call_that_never_ends_is_not_said_never_to_have_run(costs, library):
    found, run = costs(["exits"], "ffi", library, "exits")
    assert found == {"exits": (None, None, "not-counted")} and "libffi" in run.note("not-simulated")
