"""Under --simulate, OpenMP code belongs to the function that started it, in every thread that runs it."""

import json
import os

import pytest

from tests.support import PROGRAMS, total, values

# Not plain stores: LLVM's runtime spins on some at the end of a nested region, until a late worker comes.
MISSES = "L1-dcache-store-misses"
WAYS = "loop", "dynamic", "deep", "nested", "thread", "recursive", "league"
WAYS_IN_A_TEAM = "in-team-taskloop", "in-team-handed", "in-team-left"


@pytest.fixture(params=["gcc", "clang"])
def program(build, request):
    twin = PROGRAMS / "simulated/workers_twin.c"
    return lambda *flags: build("simulated/workers.c", twin, "-fopenmp", *flags, compiler=request.param)


@pytest.fixture
def outer(simulate):
    def outer(*arguments, threads=2, **options):
        environment = os.environ | {"OMP_WAIT_POLICY": "passive", "OMP_NUM_THREADS": str(threads)}
        return simulate("-f", "outer", "-e", MISSES, *arguments, env=environment, **options)

    return outer


def assert_whole(region):
    """The runtime has misses of its own, most of them when it starts threads."""
    _, misses, status = total(region, MISSES)
    assert 400_000 <= misses < 420_000 and status == "simulated"
    assert region["total"]["invocations"] == 1


@pytest.mark.parametrize("way", WAYS + WAYS_IN_A_TEAM)
def test_work_that_a_callee_starts(outer, program, way):
    run = outer(program("-gdwarf-4"), way)
    assert_whole(run.region)
    assert "openmp-in-callee" not in run.codes


@pytest.mark.parametrize("way", ["loop", "nested", "in-team-handed"])
def test_without_the_names_of_the_bodies(outer, program, way):
    assert_whole(outer(program("-s", "-rdynamic"), way).region)


def test_a_gate_sees_more_work_in_a_worker(outer, program, scratch):
    before = outer(program("-gdwarf-4"), "loop")
    assert values(before.region, MISSES) == pytest.approx([200_000] * 2, rel=0.02)
    (scratch / "before.json").write_text(json.dumps(before.report))
    gate = "--baseline", scratch / "before.json", "--fail-above", f"{MISSES}=5"
    assert [outer(*gate, program("-gdwarf-4"), "loop", scale).status for scale in (1, 2)] == [0, 123]


def test_a_body_that_is_also_started_outside_is_marked_if_a_worker_ran_it(outer, program):
    run = outer(program("-gdwarf-4"), "shared")
    assert total(run.region, MISSES)[1:] == (pytest.approx(200_000, rel=0.02), "partial")
    assert "also started outside" in run.note("not-simulated")
    assert_whole(outer(program("-gdwarf-4"), "shared", threads=1).region)


def test_a_body_that_cannot_be_found_is_marked(outer, program):
    blind = "from hwmon.session.simulated import workers\nworkers.addresses_used = lambda *_: ()"
    run = outer(program("-gdwarf-4"), "loop", change=blind)
    assert total(run.region, MISSES)[2] == "partial" and "workers-unwatched" in run.codes


def test_fortran(outer, build):
    run = outer(build("simulated/workers.f90", "-O1", "-fopenmp", "-fno-inline"))
    assert [thread["calls"] for thread in run.region["threads"]] == [1, 1]
    assert_whole(run.region)
