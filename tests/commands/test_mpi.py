"""hwmon inside the ranks of a job: real Open MPI and MPICH, and the variables of other launchers."""

import json
import os
import re
import shlex
import subprocess
from typing import NamedTuple

import pytest

from hwmon.errors import UsageError
from hwmon.plan import EventRequest, Plan
from hwmon.session.measure import refuse_mpi_program
from tests.support import DEADLINE, HWMON, ROOT, need_program, read_report, run_hwmon, total

# Debian installs both implementations side by side, under these suffixes.
LAUNCH_OPTIONS = {
    "openmpi": [
        "--allow-run-as-root",
        "--oversubscribe",
        "--mca",
        "btl",
        "self,vader",
        "--mca",
        "pml",
        "ob1",
    ],
    "mpich": [],
}
SLURM_BATCH = "SLURM_PROCID=0 SLURM_NTASKS=4"
SLURM_STEP = "SLURM_NTASKS=4 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS"
# The variables, the rank, and whether the job may have other ranks.
JOBS = {
    "none": ("", None, False),
    "open-mpi-alone": ("OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=1 PMIX_RANK=0", 0, False),
    "open-mpi-in-batch": (f"OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=4 {SLURM_BATCH}", 3, True),
    "intel-mpi-in-step": (f"PMI_RANK=0 PMI_SIZE=2 SLURM_PROCID=0 {SLURM_STEP}=1", 0, True),
    "intel-mpi-alone": (f"PMI_RANK=0 PMI_SIZE=1 {SLURM_BATCH}", 0, False),
    "hydra-port": ("PMI_ID=2", 2, True),
    "slurm-batch": (SLURM_BATCH, None, False),
    "slurm-salloc": ("SLURM_PROCID=0 SLURM_STEP_ID=4294967290 SLURM_STEP_NUM_TASKS=1", None, False),
    "slurm-first": (f"SLURM_PROCID=0 {SLURM_STEP}=4", 0, True),
    "slurm-later": (f"SLURM_PROCID=2 {SLURM_STEP}=4", 2, True),
    "slurm-alone": (f"SLURM_PROCID=0 {SLURM_STEP}=1", 0, False),
    "slurm-pmix-alone": (f"PMIX_RANK=0 SLURM_PROCID=0 {SLURM_STEP}=1", 0, False),
    "flux": ("FLUX_TASK_RANK=1 FLUX_JOB_SIZE=2", 1, True),
    "flux-alone": ("FLUX_TASK_RANK=0 FLUX_JOB_SIZE=1", 0, False),
    "pals-one-per-host": ("PALS_RANKID=0 PALS_LOCAL_SIZE=1", 0, True),
    "garbled": ("PMI_RANK=x PMI_SIZE=2", None, False),
}


def with_variables(text):
    return os.environ | dict(word.split("=") for word in text.split())


def as_rank(number):
    return with_variables(f"PMI_RANK={number} PMI_SIZE=2")


class Job(NamedTuple):
    launcher: list
    program: str
    directory: str

    def run(self, *command):
        words = [*self.launcher, "-n", "2", *map(str, command)]
        options = {"cwd": self.directory, "stdin": subprocess.DEVNULL, "timeout": DEADLINE}
        return subprocess.run(words, capture_output=True, text=True, **options)


@pytest.fixture(params=LAUNCH_OPTIONS)
def mpi(request):
    """The implementation's name."""
    need_program(f"mpirun.{request.param}")
    return request.param


@pytest.fixture
def job(mpi, build, scratch):
    launcher = [f"mpirun.{mpi}", *LAUNCH_OPTIONS[mpi]]
    return Job(launcher, build("mpi/last_word.c", compiler=f"mpicc.{mpi}"), scratch)


def report_of(*files):
    run = run_hwmon("--format=json", "--report", *files)
    return run._replace(report=json.loads(run.stdout))


def test_function_that_only_one_rank_calls(job, scratch):
    with_own_pid = "sh", "-c", 'exec "$@" $$', "sh"
    done = job.run(*with_own_pid, *HWMON, "-f", "conclude", "-o", "r%r.json", job.program)
    assert (done.returncode, done.stdout) == (0, "concluded\n")
    merged = report_of(scratch / "r0.json", scratch / "r1.json")
    assert (merged.status, total(merged.region)[0]) == (0, 1)
    assert merged.note("trigger-never-fired").startswith("In rank 1: conclude never fired.")


def test_ranks_that_work_unevenly_before_an_allreduce(job, build, scratch):
    """Both ranks spend step() on a CPU, but only work() is work."""
    compiler = job.launcher[0].replace("mpirun", "mpicc")
    program = build("parallel/uneven.c", "-DMPI", compiler=compiler)
    assert job.run(*HWMON, "-f", "step", "-f", "work", "-o", "r%r.json", program).returncode == 0
    step, work = (r["total"] for r in report_of(scratch / "r0.json", scratch / "r1.json").report["regions"])
    assert step["metrics"]["work-imbalance"] == pytest.approx(work["metrics"]["work-imbalance"], rel=0.15)
    assert step["wait_ns"] > work["wait_ns"] == 0 and work["work_ns"] > 95_000_000


@pytest.mark.parametrize(("second", "stays_patched"), [("work", True), ("munmap", False)])
def test_library_that_rewrites_the_mapping_functions(job, scratch, second, stays_patched):
    """MPICH's UCX always does, and Open MPI for a network such as ofi. Only a region there is in its way."""
    launcher = [word.replace("self,vader", "self,vader,ofi") for word in job.launcher]
    regions = "-f", "main", "-f", second
    done = job._replace(launcher=launcher).run(*HWMON, *regions, "-o", "r%r.json", job.program)
    assert done.returncode == 0, done.stderr
    main = read_report(scratch / "r0.json")["regions"][0]
    statuses = {count["status"] for count in main["total"]["counts"].values()}
    assert (main["engine"] == "patch" and "partial" not in statuses) == stays_patched


def test_function_that_no_rank_calls(job, scratch):
    done = job.run(*HWMON, "-f", "work", "-f", "unused", "-o", "job.json", job.program)
    assert done.returncode == 0 and "job.1.json" in done.stderr
    saved = run_hwmon("-o", scratch / "merged.json", "--report", scratch / "job.json", scratch / "job.1.json")
    assert saved.status == 125 and "none of the 2 ranks" in saved.stderr
    assert report_of(scratch / "merged.json").status == 125


def test_repeating_inside_a_rank_is_refused_and_the_advice_works(job, scratch):
    done = job.run(*HWMON, "-r", 2, job.program)
    assert done.returncode == 2 and "MPI_Init once" in done.stderr and "--append -o job.json" in done.stderr
    for _ in range(2):
        assert job.run(*HWMON, "--append", "-o", "job.json", "-f", "work", job.program).returncode == 0
    assert total(report_of(scratch / "job.json").region) == (2, 300, "counted")


def test_exact_inside_a_rank_has_its_own_advice(job, monkeypatch):
    monkeypatch.setenv("PMI_RANK", "0")
    with pytest.raises(UsageError, match="Leave out --exact"):
        refuse_mpi_program(Plan(command=(str(job.program),), events=EventRequest(exact=True)))


def test_repeating_a_wrapped_mpi_program_is_explained(job):
    done = job.run(*HWMON, "-r", 2, "env", job.program)
    assert done.returncode != 0 and "MPI_Init once" in done.stderr


def test_serial_program_is_repeated_in_each_rank(job, workers, scratch):
    assert job.run(*HWMON, "-r", 2, "-o", "%r.json", *workers).returncode == 0
    assert [read_report(scratch / f"{rank}.json")["runs"] for rank in range(2)] == [2, 2]


def test_serial_program_is_repeated_under_srun(measure, workers):
    run = measure("-r", 3, *workers, env=with_variables(JOBS["slurm-first"][0]))
    assert (run.status, run.report["runs"], run.stderr) == (0, 3, "")


@pytest.mark.parametrize(("variables", "rank", "several"), JOBS.values(), ids=JOBS)
def test_launchers(build, variables, rank, several):
    arguments = "--format=json", "-o", "-", "--no-cmd-output", "-f", "never", build("triggers/calls.c")
    run = run_hwmon(*arguments, env=with_variables(variables))
    assert json.loads(run.stdout)["machine"]["rank"] == rank
    assert run.status == (0 if several else 125) and "never never fired" in run.stderr


def test_rank_whose_trigger_never_fired_keeps_a_failure(build):
    assert run_hwmon("-f", "abort", build("cli/workers.c"), 1, 7, env=as_rank(1)).status == 7


def test_name_that_no_rank_finds(workers, scratch):
    for rank in range(2):  # Behind a wrapper, hwmon cannot know at the start that the name is missing.
        run = run_hwmon("-o", scratch / "%r.json", "-f", "gone", "env", workers[-1], env=as_rank(rank))
        assert run.status == 0
    assert report_of(*scratch.iterdir()).status == 125


def test_ranks_that_each_miss_another_trigger(build, scratch):
    for rank in range(2):
        arguments = "-o", scratch / "%r.json", "-f", "even", "-f", "odd", build("mpi/by_rank.c")
        assert run_hwmon(*arguments, env=as_rank(rank)).status == 0
    merged = report_of(*scratch.iterdir())
    notes = [line.partition(" never")[0] for line in merged.note("trigger-never-fired").splitlines()]
    assert (merged.status, notes) == (0, ["In rank 0: odd", "In rank 1: even"])
    assert report_of(scratch / "1.json").status == 0


@pytest.mark.parametrize(
    ("rank", "options", "name"),
    [
        (0, ["-o", "out.json"], "out.json"),
        (1, ["-o", "out.json"], "out.1.json"),
        (1, ["-o", "./out"], "out.1"),
        (1, ["-o", "%%r.csv"], "%r.1.csv"),
        (1, ["-o", "%r.json"], "1.json"),
        (1, ["-o", "%h.json"], f"{os.uname().nodename}.json"),
        (1, ["--append", "-o", "out.json"], "out.json"),
        (1, ["--smpl-outfile", "stacks.txt"], "stacks.1.txt"),
    ],
)
def test_later_ranks_do_not_overwrite_the_first_ones_file(scratch, rank, options, name):
    run = run_hwmon(*options, "true", env=as_rank(rank), cwd=scratch)
    assert [path.name for path in scratch.iterdir()] == [name]
    assert ("Rank 1 writes" in run.stderr) == (".1" in name)


def test_ranks_share_a_device():
    run = run_hwmon("-o", os.devnull, "true", env=as_rank(1))
    assert (run.status, run.stderr) == (0, "")


def test_the_manuals_recipe(mpi, scratch):
    launcher = f"mpirun.{mpi}"
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / "parallel.md").read_text(), re.DOTALL)
    (recipe,) = (block for block in blocks if launcher in block)
    recipe = recipe.replace(launcher, shlex.join([launcher, *LAUNCH_OPTIONS[mpi]]))
    recipe = recipe.replace("hwmon", shlex.join(HWMON)).replace("examples/", f"{ROOT}/examples/")
    options = {"cwd": scratch, "stdin": subprocess.DEVNULL, "timeout": DEADLINE, "check": True}
    table = subprocess.run(["sh", "-ec", recipe], capture_output=True, text=True, **options).stdout
    assert re.search(r"work +waiting", table)
    region = report_of(*scratch.glob("rank*.json")).region
    assert [(row["rank"], row["total"]["calls"]) for row in region["ranks"]] == [(0, 20), (1, 20)]
    assert region["total"]["metrics"]["work-imbalance"] > 1.2


@pytest.mark.parametrize(("source", "wrapper", "ways"), [("waits.c", "mpicc", 6), ("waits.f90", "mpif90", 3)])
def test_each_way_of_waiting(job, mpi, build, source, wrapper, ways):
    program = build(f"mpi/{source}", "-g", "-fno-inline", compiler=f"{wrapper}.{mpi}")
    overlapping = ("-f", "overlapping") if source == "waits.c" else ()
    done = job.run(*HWMON, "-o", "rank%r.json", "-f", "program:in_*", *overlapping, program)
    assert done.returncode == 0, done.stderr
    totals = {r["name"]: r["total"] for r in read_report(job.directory / "rank1.json")["regions"]}
    if overlapping:
        assert totals.pop("overlapping")["work_ns"] > 30_000_000
    assert len(totals) == ways
    for name, found in totals.items():
        assert found["work_ns"] < 10_000_000 and found["wait_ns"] > 0, name


def test_outside_the_launcher_each_process_has_its_rank(job, build, measure):
    program = build("parallel/uneven.c", "-DMPI", compiler=job.launcher[0].replace("mpirun", "mpicc"))
    run = measure("-r", 2, "-f", "step", "-f", "work", *job.launcher, "-n", 2, program)
    step, work = run.report["regions"]
    assert {t["rank"]: t["work_ns"] > 50_000_000 for t in work["threads"] if t["calls"]} == {
        0: False,
        1: True,
    }
    assert step["threads"][0]["rank"] is None  # The launcher's.
    assert {call["rank"] for call in work["total"]["slowest_calls"]} <= {0, 1}
    assert [node["busiest"]["rank"] for node in run.report["tree"]] == [1, 1]
    assert work["total"]["metrics"]["load-balance"] == pytest.approx(5 / 8, abs=0.1)


@pytest.mark.parametrize(("own", "rank"), [("", 3), ("PMI_RANK=3 PMI_SIZE=4", None), (SLURM_BATCH, 3)])
def test_a_rank_that_is_hwmons_own_is_not_the_threads(workers, own, rank):
    *options, program = "--format=json", "-o", "-", "--no-cmd-output", *workers
    run = run_hwmon(*options, "env", "PMI_RANK=3", "PMI_SIZE=4", program, env=with_variables(own))
    (region,) = json.loads(run.stdout)["regions"]
    assert {thread["rank"] for thread in region["threads"] if thread["calls"]} == {rank}
