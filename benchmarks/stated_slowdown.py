"""The slowdown that hwmon states, against the one that each program's own timer shows.

A stated one must be within a factor of two. hwmon may decline to state one, and that is counted too.
"""

import json
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.timing import HWMON, ROOT, build

ROUNDS = 5
NOISE_PERCENT = 2
"""No timer tells slowdowns apart that are both below this."""
TIMER = re.compile(r"(?:seconds|Loop time of|Run Time: real) ([\d.]+)")

MELT = """units lj
lattice fcc 0.8442
region box block 0 3 0 3 0 3
create_box 1 box
create_atoms 1 box
mass 1 1.0
velocity all create 3.0 1
pair_style lj/cut 1.2
pair_coeff 1 1 1.0 1.0
fix 1 all nve
run 60000
"""
QUERY = """.timer on
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 600000)
SELECT count(DISTINCT printf('%d:%f', i * 7919 % 100003, i / 3.0)) FROM n;
"""
PYTHON = """import time, zlib
start = time.perf_counter()
for n in range(8000): zlib.compress(repr([k * n % 101 for k in range(300)]).encode())
print("seconds", time.perf_counter() - start)
"""
PERL = """use Time::HiRes "time"; my ($start, $text) = (time, "some words " x 60);
for (1 .. 40000) { my @words = sort split " ", $text } print "seconds ", time - $start;
"""


class Case(NamedTuple):
    kind: str
    options: str
    command: list
    stdin: str = ""


def cases(bound: Path) -> list[Case]:
    def own(kind: str, options: str, arguments: str) -> Case:
        return Case(kind, options, [bound, *arguments.split()])

    lammps = "-f PairLJCut::compute -f FixNVE::*_integrate -f CommBrick::*_comm -f Neighbor::decide"
    return [
        own("arithmetic", "-f compute", "compute 500000 1500"),
        own("arithmetic", "--engine ring -f compute", "compute 50000 15000"),
        own("arithmetic", "--engine ptrace -f compute", "compute 10000 80000"),
        own("memory: a stream", "-f stream", "stream 50000 20000"),
        own("memory: a stream", "--engine ring -f stream", "stream 30000 20000"),
        own("memory: overlapping misses", "-f gather", "gather 100000 1000"),
        own("memory: overlapping misses", "--engine ring -f gather", "gather 20000 4000"),
        own("memory: one miss a call", "-f gather", "gather 5000000 1"),
        own("memory: one miss a call", "-f gath*", "gather 50000000 1"),
        own("memory: dependent misses", "-f chase", "chase 200000 16"),
        own("memory: dependent misses", "-f chase", "chase 1000000 4"),
        own("one mutex, 4 threads", "-f locked", "locked 100000 1500 4"),
        own("one mutex, 4 threads", "--engine ring -f locked", "locked 5000 40000 4"),
        own("barriers, 2 threads", "-f compute", "in_step 4000 1500 2"),
        Case("LAMMPS", lammps, ["lmp", "-log", "none"], MELT),
        Case("LAMMPS", "--engine software -f Neighbor::build", ["lmp", "-log", "none"], MELT),
        Case("SQLite", "-f sqlite3_str_vappendf", ["sqlite3"], QUERY),
        Case("SQLite", "-f sqlite3Btree*", ["sqlite3"], QUERY),
        Case("CPython", "-f deflate", ["/usr/bin/python3", "-c", PYTHON]),
        Case("CPython", "--engine software -f deflate", ["/usr/bin/python3", "-c", PYTHON]),
        Case("Perl", "-f Perl_pp_split -f Perl_pp_sort", ["perl", "-e", PERL]),
        Case("Perl", "--engine ptrace -f Perl_pp_sort", ["perl", "-e", PERL]),
    ]


def timed(prefix: list, case: Case) -> tuple[float, float]:
    """Seconds by the program's own timer, and for the whole command."""
    start = time.perf_counter()
    run = subprocess.run([*prefix, *case.command], input=case.stdin, capture_output=True, text=True)
    if run.returncode or not (found := TIMER.search(run.stdout)):
        raise SystemExit(f"{case.kind} failed: {run.stderr or run.stdout}")
    return float(found[1]), time.perf_counter() - start


def compare(case: Case, report: Path) -> tuple[float, float | None]:
    """The true and the stated percentage. Both are of the program's whole time alone, with its start-up."""
    alone, under, stated = [], [], []
    for _ in range(ROUNDS):
        alone.append(timed([], case))
        under.append(timed([*HWMON, "-o", report, *case.options.split()], case)[0])
        stated.append(json.loads(report.read_text())["slowdown_percent"])
    own_timer, whole = min(alone)  # The least disturbed of each.
    known = [percent for percent in stated if percent is not None]
    return 100 * (min(under) - own_timer) / whole, statistics.median(known) if known else None


def main() -> None:
    verdicts = []
    with tempfile.TemporaryDirectory() as name:
        bound = build(ROOT / "benchmarks/programs/bound.c", Path(name, "bound"), "-g")
        print(f"{'':66}{'true, %':>9}{'stated, %':>11}{'ratio':>8}")
        for case in cases(bound):
            if not shutil.which(case.command[0]):
                print(f"{case.kind}: {case.command[0]} is not installed")
                continue
            true, stated = compare(case, Path(name, "report.json"))
            figures, verdict = f"{'none':>11}", "not stated"
            if stated is not None:
                ratio = max(stated, NOISE_PERCENT) / max(true, NOISE_PERCENT)
                figures, verdict = f"{stated:11.1f}{ratio:8.2f}", "right" if 0.5 <= ratio <= 2 else "WRONG"
            verdicts.append(verdict)
            print(f"{case.kind:29}{case.options[:35]:37}{true:9.1f}{figures:19}  {verdict}", flush=True)
    right, wrong, unstated = map(verdicts.count, ("right", "WRONG", "not stated"))
    print(f"{right} within a factor of two, {wrong} not, {unstated} not stated")
