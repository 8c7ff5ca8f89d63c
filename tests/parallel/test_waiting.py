"""Work and waiting. The programs work for a fixed time on a CPU, so the machine's load does not matter."""

import os

import pytest

from tests.support import each_way_of_counting

MS = 1_000_000


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize(
    ("policy", "way"), [("active", "closing"), ("passive", "closing"), ("active", "barrier")]
)
def test_two_threads(measure, build, compiler, policy, way):
    program = build("parallel/uneven.c", "-O2", "-fopenmp", compiler=compiler)
    run = measure("-f", "step", "-f", "work", program, way, env={**os.environ, "OMP_WAIT_POLICY": policy})
    region, inner = run.report["regions"]
    slow, quick = region["threads"]
    # A hypervisor may take time that the program's own clock leaves out, so work() is the measure.
    for thread, working, least in zip((slow, quick), inner["threads"], (100 * MS, 20 * MS), strict=True):
        assert 0.95 * least < working["work_ns"] <= thread["work_ns"] < working["work_ns"] + 15 * MS
    assert quick["wait_ns"] > 0 and region["total"]["wait_ns"] == slow["wait_ns"] + quick["wait_ns"]


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("way", ["bodies", "tasks"])
def test_wall_time_is_the_starters_however_many_shares_the_workers_have(measure, build, compiler, way):
    program = build("parallel/brief.c", "-O2", "-fopenmp", compiler=compiler)
    run = measure("-f", "step", program, way, env={**os.environ, "OMP_WAIT_POLICY": "passive"})
    starter, worker = run.region["threads"]
    assert worker["calls"] >= 6000
    assert run.region["active_ns"] == starter["wall_ns"] and "active-time-estimated" not in run.codes


@each_way_of_counting
def test_a_program_without_openmp_only_works(measure, build, engine):
    region = measure("-f", "work", "--engine", engine, "-e", "task-clock", build("workers.c")).region
    assert region["total"]["wait_ns"] == 0
    assert region["total"]["work_ns"] == pytest.approx(
        region["total"]["counts"]["task-clock"]["value"], rel=0.05
    )
