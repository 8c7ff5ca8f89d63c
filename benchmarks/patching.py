"""The patch engine on whole programs: an OpenMP solver, LAMMPS, redis and python3. Each times itself."""

import json
import os
import re
import shutil
import socket
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.timing import HWMON, ROOT, build, ratio
from benchmarks.workloads import melt

PROGRAMS = ROOT / "benchmarks" / "programs"
ROUNDS = 7
SOLVER_REGIONS = ("solve", "sweep", "relax_block", "relax_row", "stencil")
MELT = melt(steps=500)
LAMMPS_CLASSES = (
    "PairLJCut",
    "Verlet",
    "Neighbor",
    "CommBrick",
    "FixNVE",
    "Modify",
    "NBinStandard",
    "Domain",
)


def output_of(command: list, **options) -> str:
    return subprocess.run(
        list(map(str, command)), capture_output=True, text=True, check=True, **options
    ).stdout


def figure(pattern: str, text: str) -> float:
    return float(re.search(pattern, text)[1])


def beside_alone(command: list, options: list, pattern: str, report: Path, **settings) -> str:
    alone, measured = [], []
    for _ in range(ROUNDS):
        alone.append(figure(pattern, output_of(command, **settings)))
        measured.append(figure(pattern, output_of([*HWMON, "-o", report, *options, *command], **settings)))
    return ratio(measured, alone)


def describe(report: Path) -> str:
    regions = json.loads(report.read_text())["regions"]
    patched = sum(region["engine"] == "patch" for region in regions)
    ran, calls = (
        sum(bool(r["total"]["calls"]) for r in regions),
        sum(r["total"]["calls"] or 0 for r in regions),
    )
    return f"{len(regions)} regions, {patched} patched, {ran} ran, {calls:,} calls"


def solver(directory: Path) -> None:
    program, report = (
        build(PROGRAMS / "solver.c", directory / "solver", "-g", "-fopenmp"),
        directory / "s.json",
    )
    settings = {"env": {**os.environ, "OMP_NUM_THREADS": "2"}}
    width = 1000
    for _ in range(3):  # Until a call of the smallest region takes a microsecond.
        width = min(
            4000, round(width / figure(r"stencil: (\S+)", output_of([program, width, 2000], **settings)))
        )
    options = [word for name in SOLVER_REGIONS for word in ("-f", name)]
    slowdown = beside_alone([program, width, 10_000], options, r"took: (\S+)", report, **settings)
    print(f"solver under auto: {slowdown} times its own time (goal 1.25); {describe(report)}")


def lammps(directory: Path) -> None:
    (directory / "melt").write_text(MELT)
    command, report = ["lmp", "-in", directory / "melt", "-log", "none"], directory / "l.json"
    options = [word for name in LAMMPS_CLASSES for word in ("-f", f"LAMMPS_NS::{name}::*")]
    slowdown = beside_alone(command, options, r"Loop time of (\S+)", report)
    print(f"LAMMPS under auto: {slowdown} times its own loop time; {describe(report)}")


def redis(directory: Path) -> None:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    report, requests = directory / "r.json", 300_000
    command = ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", directory]

    def per_second() -> float:
        load = output_of(["redis-benchmark", "-p", port, "-t", "get", "-n", requests, "--csv"])
        return figure(r'"GET","([\d.]+)"', load)

    def own_count() -> float:
        return figure(
            r"cmdstat_get:calls=(\d+)", output_of(["redis-cli", "-p", port, "info", "commandstats"])
        )

    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            next(line for line in server.stdout if "Ready to accept" in line)
            alone, measured, agreed = [], [], 0
            for _ in range(ROUNDS):
                alone.append(per_second())
                before = own_count()
                with attached(server.pid, "-o", report, "-f", "getCommand") as hwmon:
                    measured.append(per_second())
                    hwmon.terminate()
                agreed += (
                    json.loads(report.read_text())["regions"][0]["total"]["calls"] == own_count() - before
                )
        finally:
            server.terminate()
    print(f"redis under auto: {ratio(measured, alone)} times its own throughput (goal 0.9)")
    print(f"  the calls equal its own count in {agreed} of {ROUNDS} rounds")


def attached(pid: int, *options: object) -> subprocess.Popen:
    hwmon = subprocess.Popen(
        [*HWMON, "-v", "-p", str(pid), *map(str, options)], stderr=subprocess.PIPE, text=True
    )
    next(line for line in hwmon.stderr if "attached to" in line)
    return hwmon


def thousand_functions(directory: Path) -> None:
    python, report = "/usr/bin/python3", directory / "p.json"
    listing = output_of(["nm", "--dynamic", "--defined-only", os.path.realpath(python)])
    names = [line.split()[2] for line in listing.splitlines() if line.split()[1] == "T"][:1000]
    options = ["-o", report, "--engine", "patch", *(word for name in names for word in ("-f", name))]
    waits, stalls = [], []
    for _ in range(ROUNDS):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([python, PROGRAMS / "stalls.py"], **pipes) as target:
            target.stdout.readline()
            began = time.monotonic()
            with attached(target.pid, *options) as hwmon:
                waits.append(time.monotonic() - began)
                hwmon.terminate()
                hwmon.communicate()
            stalls.append(float(target.communicate("")[0]))
    print(f"python3: {describe(report)}")
    print(f"  from the command to counting: {statistics.median(waits):.2f} s (goal 2)")
    print(f"  longest standstill: {statistics.median(stalls):.0f} ms, at worst {max(stalls):.0f} (goal 100)")


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="hwmon-bench-") as name:
        for part, program in (
            (solver, "gcc"),
            (lammps, "lmp"),
            (redis, "redis-server"),
            (thousand_functions, "nm"),
        ):
            if shutil.which(program):
                part(Path(name))
            else:
                print(f"{part.__name__}: {program} is not installed")
