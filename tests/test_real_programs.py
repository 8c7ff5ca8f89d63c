"""Programs as the distribution ships them."""

import os
import random
import re
import subprocess
import sys

import pytest

from hwmon.analysis.balance import EFFICIENCIES
from hwmon.analysis.findings.imbalance import imbalance
from hwmon.report.saved import load_labelled
from tests.support import HWMON, need, need_program, read_report, total, values

THREADS = """
import threading
kept = []  # Whether freed memory is used again would depend on when a thread ends.
def fill(): kept.append(bytes([1]) * 3_000_000); print(len(kept))
for thread in [threading.Thread(target=fill) for _ in range(3)]: thread.start(); thread.join()
"""


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    directory = tmp_path_factory.mktemp("real")
    generator = random.Random(1)
    (directory / "words").write_text("\n".join(str(generator.randrange(5000)) for _ in range(200_000)))
    for number in range(6):
        (directory / f"unit{number}.c").write_text(
            f"#include <stdio.h>\nint f{number}(void) {{ return 1; }}\n"
        )
    (directory / "Makefile").write_text("all: $(patsubst %.c,%.o,$(wildcard *.c))\n\t@ls *.o\n")
    return directory


COMMANDS = {
    # One block for each worker. With more, the page faults depend on which worker gets which.
    "xz": ["xz", "-T2", "-1", "--block-size=512K", "-c", "words"],
    "python3": [sys.executable, "-c", THREADS],
    "make": ["make", "-j2", "-B", "-s"],
    "pipeline": ["sh", "-c", "sort -n --parallel=1 words | uniq -c | sort -rn | head -3"],
}


def output_of(*command, cwd):
    environment = {**os.environ, "MAKEFLAGS": "", "MAKELEVEL": ""}
    return subprocess.run(command, cwd=cwd, env=environment, capture_output=True, check=True).stdout


@pytest.mark.parametrize("name", COMMANDS)
def test_same_output_and_page_faults_as_perf_stat(work, name):
    command, perf = COMMANDS[name], need_program("perf")
    need_program(command[0])
    alone = output_of(*command, cwd=work)
    theirs, ours = [], []
    for _ in range(3):  # A page that has left the page cache adds faults to one run, so compare the least.
        output_of(perf, "stat", "-x,", "-e", "page-faults:u", "-o", "perf.csv", *command, cwd=work)
        theirs.append(int((work / "perf.csv").read_text().split("\n")[-2].split(",")[0]))
        assert output_of(*HWMON, "-e", "page-faults", "-o", "report.json", *command, cwd=work) == alone
        (region,) = read_report(work / "report.json")["regions"]
        calls, faults, status = total(region)
        assert (calls, status) == (None, "counted")
        assert len(region["threads"]) >= 2
        ours.append(faults)
    assert min(ours) == pytest.approx(min(theirs), rel=0.02)


def test_function_of_a_library_in_xz(work):
    command = [need_program("xz"), *COMMANDS["xz"][1:]]
    options = "-f", "lzma_code", "-e", "page-faults", "-o", "report.json"
    assert output_of(*HWMON, *options, *command, cwd=work) == output_of(*command, cwd=work)
    (own,) = read_report(work / "report.json")["regions"]
    assert "liblzma" in own["sites"][0]["object"] and total(own)[0] > 1
    output_of(*HWMON, *options, "--trigger-scope", "process", *command, cwd=work)
    (with_pool,) = read_report(work / "report.json")["regions"]
    # xz starts its second worker only if the first is still busy, which depends on the machine's load.
    assert len(values(own)) == 1 and len(values(with_pool)) == len(with_pool["threads"]) >= 2


# The first rank's half of the box is full of atoms, and the second's is nearly empty.
UNEVEN_LAMMPS = """
processors 2 1 1
lattice fcc 0.8442
region box block 0 20 0 10 0 10
create_box 1 box
region filled block 0 13 0 10 0 10
create_atoms 1 region filled
mass 1 1.0
velocity all create 0.5 87287 loop geom
pair_style lj/cut 3.5
pair_coeff 1 1 1.0 1.0 3.5
neigh_modify every 20 delay 0 check no
fix 1 all nve
run 100
"""
MPIRUN = "mpirun.openmpi --allow-run-as-root --oversubscribe --mca btl self,vader --mca pml ob1 -n 2"
LAMMPS_FUNCTIONS = ("Verlet::run", "PairLJCut::compute", "Neighbor::build", "CommBrick::reverse_comm")


def efficiencies(mean_work, most_work, runtime):
    return [mean_work / most_work, most_work / runtime, mean_work / runtime]


def efficiencies_by_lammps(output):
    """From its table of the ranks' least, mean and most time in each section. Comm has the waiting."""
    rows = re.findall(r"^(?:Pair|Neigh|Modify) *\| *\S+ *\| *(\S+) *\| *(\S+)", output, re.MULTILINE)
    mean, most = (sum(map(float, column)) for column in zip(*rows, strict=True))
    return efficiencies(mean, most, float(re.search(r"Loop time of (\S+)", output)[1]))


@pytest.mark.parametrize("place", ["inside", "outside"])
def test_lammps_with_uneven_ranks(tmp_path, place):
    launcher, lammps = MPIRUN.split(), [need_program("lmp"), "-in", "in.uneven", "-log", "none"]
    need_program(launcher[0])
    (tmp_path / "in.uneven").write_text(UNEVEN_LAMMPS)
    hwmon = [*HWMON, *(f"-fLAMMPS_NS::{name}" for name in LAMMPS_FUNCTIONS), "-o", "r%r.json"]
    command = [*launcher, *hwmon] if place == "inside" else [*hwmon, *launcher]
    theirs = efficiencies_by_lammps(output_of(*command, *lammps, cwd=tmp_path).decode())
    (job,) = load_labelled(sorted(map(str, tmp_path.glob("r*.json"))))

    (finding,) = (each for each in imbalance(job) if each.code == "work-imbalance")
    assert finding.region == "LAMMPS_NS::PairLJCut::compute"
    assert "the others wait for rank 0" in finding.message
    assert "In LAMMPS_NS::Verlet::run, parallel efficiency is" in finding.message
    pair = next(node for node in job.tree if node.path == (job.regions[0].name, finding.region))
    assert pair.busiest.rank == 0 and pair.metrics["work-imbalance"] > 1.3 and pair.active_ns

    # LAMMPS takes a rank's time without a CPU for work, so a busy machine sets the two load balances apart.
    ranks = [thread for thread in job.regions[0].threads if thread.calls]
    not_waiting = [rank.wall_ns - rank.wait_ns for rank in ranks]
    off_cpu = max(time / rank.work_ns - 1 for time, rank in zip(not_waiting, ranks, strict=True))
    ours = [job.regions[0].total.metrics[name] for name in EFFICIENCIES]
    assert ours == pytest.approx(theirs, rel=0.05 + max(off_cpu, 0))
    assert ours[1] == pytest.approx(theirs[1], abs=0.1)
    by_its_rule = efficiencies(sum(not_waiting) / 2, max(not_waiting), job.regions[0].active_ns)
    assert by_its_rule == pytest.approx(theirs, abs=0.1)


@pytest.mark.stress
@pytest.mark.timeout(600)
@pytest.mark.parametrize("trigger", [[], ["-f", "PyThread_start_new_thread"]], ids=["plain", "triggered"])
def test_cpythons_own_tests_of_threads_and_signals(tmp_path, trigger):
    """A quick part of them; HWMON_TEST_ALL_OF_CPYTHON runs both modules whole."""
    check = subprocess.run([sys.executable, "-c", "import test.test_signal"], capture_output=True)
    need(check.returncode == 0, "this Python comes without its test suite")
    some = ["-m", "*fork*", "-m", "WakeupSignalTests", "-m", "RaiseSignalTest"]
    chosen = [] if os.environ.get("HWMON_TEST_ALL_OF_CPYTHON") else some
    command = [sys.executable, "-m", "test", "-v", *chosen, "test_threading", "test_signal"]

    def outcomes(*wrapper):
        lines = subprocess.run([*wrapper, *command], cwd=tmp_path, capture_output=True, text=True).stdout
        return [
            line.split(" in ")[0]
            for line in lines.splitlines()
            if line.startswith(("Ran ", "OK", "FAIL", "ERROR"))
        ]

    alone = outcomes()
    assert outcomes(*HWMON, "-o", "report.json", *trigger) == alone
    assert sum(line.startswith("Ran ") for line in alone) == 2
    assert total(read_report(tmp_path / "report.json")["regions"][0])[1] > 0
