"""Work and waiting. The programs work for a fixed time on a CPU, so the machine's load does not matter."""

import os

import pytest

from tests.support import each_way_of_counting, total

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


ACTIVE = {**os.environ, "OMP_WAIT_POLICY": "active"}


@pytest.mark.parametrize(
    ("compiler", "flags", "variables"),
    [
        ("gcc", (), {}),
        ("gcc", ("-static",), {}),
        ("clang", (), {}),
        ("clang", ("-DHINT",), {}),
        ("clang", (), {"KMP_LOCK_KIND": "tas"}),
    ],
    ids=["gcc", "static", "clang", "hinted-lock", "other-locks"],
)
def test_each_way_of_waiting(measure, build, compiler, flags, variables):
    program = build("parallel/waits.c", "-O2", "-fopenmp", *flags, compiler=compiler)
    run = measure("-f", "program:in_*", "-f", "burn", program, env=ACTIVE | variables)
    ways = [region for region in run.report["regions"] if region["name"] != "burn"]
    burnt = {node["path"][0]: node for node in run.report["tree"] if node["path"][1:] == ["burn"]}
    assert run.status == 0, run.stderr
    assert len(ways) == {"gcc": 12, "clang": 10}[compiler] + ("-DHINT" in flags)
    assert burnt.keys() == {way["name"] for way in ways}
    for way in ways:
        waiter, worker = sorted((t for t in way["threads"] if t["calls"]), key=lambda t: t["work_ns"])[-2:]
        assert waiter["work_ns"] < 10 * MS and worker["work_ns"] > 38 * MS, way["name"]


@pytest.mark.hardware("x86-64")  # On arm64, libgomp's locks make a call, and so are timed whole.
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_taking_a_free_lock_is_no_wait(measure, build, compiler):
    """A lock that was timed would show as one."""
    program = build("parallel/waits.c", "-O2", "-fopenmp", compiler=compiler)
    assert measure("-f", "free_locks", program).region["total"]["wait_ns"] == 0


def test_what_cannot_be_followed_marks_only_its_callers(measure, build):
    library = build("parallel/newer_runtime.c", "-DRUNTIME", "-shared", "-fPIC")
    run = measure("-f", "program:calls_*", "-e", "page-faults", build("parallel/newer_runtime.c", library))
    found = {r["name"]: (total(r)[2], r["total"]["work_ns"] is not None) for r in run.report["regions"]}
    assert found == {
        "calls_known": ("counted", True),
        "calls_new_mpi": ("counted", False),
        "calls_new_openmp": ("partial", False),
        "calls_unpatchable": ("counted", os.uname().machine != "x86_64"),
    }
    assert "cannot follow PMPI_" in run.note("waits-unwatched")
