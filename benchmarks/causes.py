"""What explaining wall time costs, beside the last commit that did not. Each program times itself."""

import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import workloads
from benchmarks.timing import ROOT, build, ratio

BEFORE = os.environ.get("BEFORE", "a1e21ae")
ROUNDS = int(os.environ.get("ROUNDS", "15"))
PROGRAMS = ROOT / "benchmarks" / "programs"


def hwmon_of(revision: str | None, directory: Path) -> list[str]:
    """A copy of that commit's, or of the working tree's, which an ordinary user can run."""
    copy = directory / (revision or "now")
    if revision:
        copy.mkdir()
        archive = subprocess.run(
            ["git", "archive", revision, "hwmon"], cwd=ROOT, check=True, capture_output=True
        )
        subprocess.run(["tar", "x"], input=archive.stdout, cwd=copy, check=True)
    else:
        shutil.copytree(ROOT / "hwmon", copy / "hwmon")
    subprocess.run([sys.executable, "-m", "compileall", "-q", copy], check=True)
    return ["env", f"PYTHONPATH={copy}", sys.executable, "-m", "hwmon", "-o", os.devnull]


def rounds_of(commands: dict[str, list], pattern: str, directory: Path) -> tuple[dict, dict]:
    """For each command, the figure that it prints in each round, and the seconds that it took."""
    figures, seconds = ({name: [] for name in commands} for _ in range(2))
    for _ in range(ROUNDS):
        for name, command in commands.items():
            began = time.perf_counter()
            output = subprocess.check_output(command, cwd=directory, text=True, **workloads.NOBODY)
            seconds[name].append(time.perf_counter() - began)
            figures[name].append(float(re.findall(pattern, output)[-1]))
    return figures, seconds


def timed_call(title: str, arguments: list, hwmons: dict, directory: Path, goal: str = "") -> None:
    commands = {name: [*hwmon, *arguments] for name, hwmon in hwmons.items()}
    figures, seconds = rounds_of(commands, r"per call: ([\d.]+)", directory)
    print(
        f"{title}: {statistics.median(figures['now']):,.1f} ns, {ratio(figures['now'], figures['before'])} "
        f"times as long as before{goal}; the whole command {ratio(seconds['now'], seconds['before'])}"
    )


def redis(hwmons: dict, directory: Path) -> None:
    with workloads.WORKLOADS["redis"][1](directory) as workload:
        load = ["get" if word == "get,set" else word for word in workload.command]
        attached = {
            name: [*hwmon, "-f", "getCommand", "-p", workload.pids()] for name, hwmon in hwmons.items()
        }
        commands = {"alone": load, **{name: [*hwmon, *load] for name, hwmon in attached.items()}}
        rates, _ = rounds_of(commands, r"([\d.]+) requests per second", directory)
    for name in hwmons:
        share = ratio(rates[name], rates["alone"])
        print(f"redis under -f getCommand, {name}: {share} of its throughput (goal 0.9)")


def main() -> None:
    if os.geteuid() != 0:
        print("skipped: this part takes root, to become an ordinary user")
        return
    with tempfile.TemporaryDirectory() as name:
        (directory := Path(name)).chmod(0o777)
        hwmons = {"before": hwmon_of(BEFORE, directory), "now": hwmon_of(None, directory)}
        calls, waits = (build(PROGRAMS / f"{stem}.c", directory / stem) for stem in ("calls", "waits"))
        goal = " (goal 1.1)"
        timed_call("a timed call", ["-f", "hot", calls, "1", "5000000"], hwmons, directory, goal)
        nested = ["-f", "outer", "-f", "middle", "-f", "inner", waits, "nested"]
        timed_call("three, each inside the last", nested, hwmons, directory, goal)
        timed_call("one that waits for a pipe", ["-f", "exchange", waits, "pipe"], hwmons, directory)
        timed_call("one that waits for a lock", ["-f", "update", waits, "lock"], hwmons, directory)
        timed_call("one call in all", ["-f", "hot", calls, "1", "1"], hwmons, directory)
        if shutil.which("redis-server"):
            redis(hwmons, directory)
