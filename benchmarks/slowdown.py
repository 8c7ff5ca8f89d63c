"""hwmon's estimate of its own cost, against the clock of a program that times itself."""

import json
import subprocess
import tempfile
from pathlib import Path

from benchmarks.timing import HWMON, ROOT, build
from hwmon.triggers.engine_names import ENGINES

ROUNDS = 3
WITH_A_TRIGGER = (
    "calls 1 1500 100000",
    "calls 1 4000 15000",
    "calls 1 4000 3000",
    "calls 2 2000 30000",
    "jumps 1 2000 30000",
    "naps 1 1000 30000",
    "forks 1 50 0",
)
CASES = [
    ("", "forks 1 200 0"),
    ("", "signals 1 5000 20000"),
    ("-e task-clock --long-smpl-periods 50000", "calls 1 5000 40000"),
    ("-e page-faults --long-smpl-periods 1", "faults 1 50000 0"),
    *((f"--engine {engine} -f work", way) for engine in ENGINES for way in WITH_A_TRIGGER),
]


def nanoseconds(command: list) -> float:
    return float(subprocess.run(command, capture_output=True, check=True).stdout)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        program = build(ROOT / "benchmarks/programs/paced.c", Path(name, "paced"), "-g")
        report = Path(name, "report.json")
        print(f"{'':62}{'added, ms':>20}{'slowdown, %':>20}\n{'':62}" + f"{'timed':>10}{'estimate':>10}" * 2)
        for options, way in CASES:
            command, alone, runs = [program, *way.split()], [], []
            for _ in range(ROUNDS):
                alone.append(nanoseconds(command))
                under = nanoseconds([*HWMON, "-o", report, *options.split(), *command])
                runs.append((under, json.loads(report.read_text())))
            under, result = min(runs, key=lambda run: run[0])  # The least disturbed of each.
            added, percent = under - min(alone), result["slowdown_percent"]
            estimate = result["added_ns"] - result["setup_ns"]
            print(
                f"{options:41}{way:21}{added / 1e6:10.0f}{estimate / 1e6:10.0f}"
                f"{100 * added / min(alone):10.0f}{'unknown' if percent is None else round(percent):>10}",
                flush=True,
            )
