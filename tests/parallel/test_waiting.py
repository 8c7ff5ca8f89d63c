"""Work and waiting. The programs work for a fixed time on a CPU, so the machine's load does not matter."""

import os

import pytest

MS = 1_000_000


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize(
    ("policy", "way"), [("active", "closing"), ("passive", "closing"), ("active", "barrier")]
)
def test_two_threads(measure, build, compiler, policy, way):
    program = build("parallel/uneven.c", "-O2", "-fopenmp", compiler=compiler)
    region = measure("-f", "step", program, way, env={**os.environ, "OMP_WAIT_POLICY": policy}).region
    slow, quick = (thread for thread in region["threads"] if thread["calls"])
    assert slow["work_ns"] == pytest.approx(100 * MS, rel=0.25)
    assert quick["work_ns"] == pytest.approx(20 * MS, rel=0.25)
    assert quick["wait_ns"] > 0 and region["total"]["wait_ns"] == slow["wait_ns"] + quick["wait_ns"]


def test_a_program_without_openmp_only_works(measure, build, engine):
    region = measure("-f", "work", "--engine", engine, "-e", "task-clock", build("workers.c")).region
    assert region["total"]["wait_ns"] == 0
    assert region["total"]["work_ns"] == pytest.approx(
        region["total"]["counts"]["task-clock"]["value"], rel=0.05
    )
