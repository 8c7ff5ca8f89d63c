"""Globs under the default slowdown limit, by the programs' own timers, and what a call costs."""

import json
import os
import re
import shutil
import statistics
import tempfile
from pathlib import Path

from benchmarks.patching import MELT, PROGRAMS, describe, figure, output_of
from benchmarks.timing import HWMON, build, ratio

ROUNDS = 5
LAMMPS_ROUNDS = 3
SOLVER_ROUNDS = 31
"""The time of two threads depends much on where a host puts their CPUs."""


def compare(title: str, command: list, glob: str, report: Path, pattern: str, rounds: int = ROUNDS) -> None:
    alone, measured, errors = [], [], {}
    environment = {**os.environ, "OMP_NUM_THREADS": "2" if title == "solver" else "1"}
    for _ in range(rounds):
        own = output_of(command, env=environment)
        alone.append(figure(pattern, own))
        output = output_of([*HWMON, "-o", report, "-f", glob, *command], env=environment)
        measured.append(figure(pattern, output))
        regions = json.loads(report.read_text())["regions"]
        totals = {region["name"].partition("(")[0]: region["total"] for region in regions}
        for name, seconds in re.findall(r"timer (\w+): (\S+)", own):
            if totals[name]["wall_status"] == "counted":
                errors.setdefault(name, []).append(totals[name]["wall_ns"] / 1e9 / float(seconds))
    throttled = sum(region["throttled"] for region in regions)
    print(f"{title}: {ratio(measured, alone)} times its own time (goal 1.15)")
    print(f"  {describe(report)}, {throttled} throttled")
    for name, ratios in errors.items():
        print(f"  {name}, not marked: {statistics.median(ratios):.3f} times its own timer alone (goal 1.05)")


def call_costs(directory: Path) -> None:
    program, report = build(PROGRAMS / "calls.c", directory / "calls", "-g"), directory / "calls.json"

    def added(calls: int, *options: str) -> float:
        hwmon = [*HWMON, "-o", report, *options]
        alone, measured = (output_of([*tool, program, 1, calls]) for tool in ([], hwmon))
        return figure(r"per call: (\S+)", measured) - figure(r"per call: (\S+)", alone)

    timed, counted = [], []
    for _ in range(ROUNDS):
        timed.append(added(5_000_000, "-f", "hot"))
        counted.append(added(200_000_000, "-f", "program:ho*"))
    print(
        f"a timed call adds {statistics.median(timed):.1f} ns, a counted one {statistics.median(counted):.1f}"
    )
    print(f"  which is {ratio(counted, timed)} times as much (goal 0.1)")


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="hwmon-bench-") as name:
        directory = Path(name)
        report, took = directory / "report.json", r"took: (\S+)"
        call_costs(directory)
        shock = directory / "shock"
        output_of(["g++", "-O2", "-g", PROGRAMS / "shock.cpp", "-o", shock])
        compare("shock", [shock], "program:*", report, took)
        lookups = build(PROGRAMS / "lookups.c", directory / "lookups", "-g")
        compare("lookups", [lookups], "program:*", report, took)
        solver = build(PROGRAMS / "solver.c", directory / "solver", "-g", "-fopenmp")
        compare("solver", [solver, 1000, 15_000], "program:*", report, took, SOLVER_ROUNDS)
        if shutil.which("lmp"):
            (directory / "melt").write_text(MELT)
            command = ["lmp", "-in", directory / "melt", "-log", "none"]
            compare("LAMMPS", command, "liblammps:*", report, r"Loop time of (\S+)", LAMMPS_ROUNDS)
