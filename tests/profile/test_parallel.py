"""OpenMP workers stand under the path that started their region, and waiting in a runtime is waiting."""

import json
import os
import subprocess

import pytest

from hwmon.session.sampling.taking.teams import Teams
from hwmon.symbols.unwinding.places import CodePlace
from tests.commands.test_mpi import LAUNCH_OPTIONS
from tests.profile.support import about, milliseconds
from tests.support import DEADLINE, HWMON, need_program, run_hwmon


@pytest.mark.parametrize("policy", ["active", "passive"])
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_workers_and_barriers(measure, build, ordinary_user, compiler, policy):
    program = build("profile/teams.c", "-O2", "-fopenmp", compiler=compiler)
    environment = ordinary_user.get("env", os.environ) | {"OMP_WAIT_POLICY": policy, "KMP_USE_YIELD": "0"}
    run = measure("--profile", program, **ordinary_user | {"env": environment})
    assert milliseconds(run, "main", "first", "kernel", "burn") == about(400)
    assert milliseconds(run, "main", "second", "kernel", "burn") == about(200, 0.3)
    assert milliseconds(run, "main", "worker_is_late", "uneven", "burn") == about(200)
    barrier = "worker_is_late", "uneven", "[OpenMP barrier]"
    assert milliseconds(run, *barrier, field="cpu") == 0
    assert sum(milliseconds(run, *barrier, field=field) for field in ("condition", "runnable")) > 150
    assert milliseconds(run, "[OpenMP workers between regions]", field="wall_ns") > 200
    assert milliseconds(run, "main", "alone", field="cpu") == about(300)


def test_an_earlier_sample_does_not_undo_a_look_at_the_starter():
    """The starter then sleeps in its barrier for as long as the worker runs, and is not looked at again."""
    main, body = CodePlace("/program", 1), CodePlace("/program", 2)
    runtime, thread_start = CodePlace("/libgomp.so.1", 1), CodePlace("/libc.so.6", 1)
    teams = Teams()
    teams.placed(1, (runtime, main), when=20)
    teams.placed(1, (main,), when=10)
    assert teams.placed(2, (body, runtime, thread_start), when=30) == (body, runtime, main)
    teams.placed(1, (main,), when=40)
    assert teams.placed(2, (runtime, thread_start), when=50) == (runtime, thread_start)


@pytest.mark.integration
@pytest.mark.parametrize("mpi", LAUNCH_OPTIONS)
def test_ranks_merge_and_wait_under_the_programs_call(build, scratch, mpi):
    program = build("profile/ranks.c", "-O2", compiler=f"mpicc.{mpi}")
    launcher = [need_program(f"mpirun.{mpi}"), *LAUNCH_OPTIONS[mpi], "-n", "2"]
    command = [*launcher, *HWMON, "--profile", "-o", "r%r.json", program]
    subprocess.run(command, cwd=scratch, check=True, timeout=DEADLINE)
    files = scratch / "r0.json", scratch / "r1.json"
    run = run_hwmon("--format=json", "--report", *files)
    run = run._replace(report=json.loads(run.stdout))
    assert milliseconds(run, "main", "solve", field="cpu") == about(500)
    waited = [
        milliseconds(run, "exchange", "MPI_Allreduce", field=f) for f in ("cpu", "condition", "runnable")
    ]
    assert waited[0] == 0 and sum(waited) > 150
    assert {thread["rank"] for thread in run.report["profile"]["threads"]} == {0, 1}
    assert "MPI_Allreduce" in (text := run_hwmon("--report", *files).stdout) and "rank 1" in text
