"""--profile as an ordinary user, on Debian's programs, beside `perf record --call-graph dwarf` as root."""

import json
import os
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.timing import HWMON, ratio
from benchmarks.workloads import NOBODY, WORKLOADS, Workload

ROUNDS = int(os.environ.get("ROUNDS", 9))
PERF_ROUNDS = 3
LARGEST, NOTABLE_PERCENT = 10, 5
RECORD = ["perf", "record", "-q", "-N", "-o", "perf.data", "--call-graph"]
REPORT = ["perf", "report", "-i", "perf.data", "--stdio", "--no-inline", "--children"]
_ROW = re.compile(r"^ *([\d.]+)% +[\d.]+% +\[\.\] (?!0x|0{8})(\S.*?)[ -]*$", re.MULTILINE)


def timed(command: list, directory: Path, **user: object) -> tuple[float, str]:
    began = time.perf_counter()
    options = {"cwd": directory, "stderr": subprocess.DEVNULL, "text": True, "errors": "replace"}
    output = subprocess.check_output(list(map(str, command)), **options, **user)
    return time.perf_counter() - began, output


def as_nobody() -> list[str]:
    return ["setpriv", f"--reuid={NOBODY['user']}", f"--regid={NOBODY['group']}", "--clear-groups"]


def our_shares(profile: dict) -> dict[str, float]:
    total = sum(node["cpu_ns"] for node in profile["tree"] if len(node["path"]) == 1)
    return {plain(each["function"]): 100 * each["cpu_ns"] / total for each in reversed(profile["functions"])}


def their_shares(work: Workload, directory: Path) -> dict[str, float]:
    """perf's usual 8 KB of each stack would cut most of clang's short, so this run copies all that it can."""
    target = ["-p", work.pids()] if work.pids else []
    timed(
        [*RECORD, "dwarf,65528", "-F", 997, "-m", "16M", *target, "--", *as_nobody(), *work.command],
        directory,
    )
    _, report = timed([*REPORT, "-g", "none", "--sort", "symbol", "--max-stack", 1000], directory)
    return {plain(name): float(share) for share, name in reversed(_ROW.findall(report))}


def plain(name: str) -> str:
    """The two tools spell a template's arguments, and the C library's aliases, differently."""
    return re.sub(r"^_*(GI_+)?(libc_)?|(_impl|@.*|\..*)$", "", name) if "<" not in name else ""


def agreement(ours: dict[str, float], theirs: dict[str, float]) -> str:
    largest = sorted(filter(None, theirs), key=theirs.get, reverse=True)
    lines = []
    for title, names in (
        (f"perf's {LARGEST} largest shares", largest[:LARGEST]),
        (f"all over {NOTABLE_PERCENT}%", [name for name in largest if theirs[name] > NOTABLE_PERCENT]),
    ):
        worst = max(names, key=lambda name: abs(ours.get(name, 0) - theirs[name]))
        figures = f"{ours.get(worst, 0):.1f}% against {theirs[worst]:.1f}%"
        lines.append(f"of {title} ({len(names)}), {worst} differs most: {figures}")
    return "\n    ".join(lines)


def compare(work: Workload, directory: Path) -> str:
    """A command's own seconds are those that it prints, or for a server, that its load takes."""
    target = ["-p", work.pids()] if work.pids else []
    command = ["bash", "-c", 'TIMEFORMAT="took %R"; { time "$@"; } 2>&1', "-", *work.command]
    alone, own, whole, stated, cut_short, profiles = [], [], [], [], [], []
    for _ in range(ROUNDS):
        alone.append(seconds_in(timed(command, directory, **NOBODY)[1]))
        words = [*HWMON, "--profile", "-o", "report.json", *target, *["--children"] * bool(target), *command]
        seconds, output = timed(words, directory, **NOBODY)
        own.append(seconds_in(output))
        whole.append(seconds)
        result = json.loads((directory / "report.json").read_text())
        profiles.append(result["profile"])
        stated.append(result["slowdown_percent"])
        cut_short.append(profiles[-1]["cut_short_percent"])
    target = ["-p", work.pids()] if work.pids else []
    recording, output = timed([*RECORD, "dwarf", *target, "--", *as_nobody(), *command], directory)
    reporting, _ = timed(REPORT, directory)
    claim = "unknown size" if None in stated else f"{statistics.median(stated):.1f}%"
    usual = statistics.median(alone)
    ours, theirs = (
        list(map(our_shares, profiles)),
        [their_shares(work, directory) for _ in range(PERF_ROUNDS)],
    )
    return "\n    ".join(
        [
            f"{usual:.1f} s alone; under hwmon {ratio(own, alone)} times as long, and under perf "
            f"{seconds_in(output) / usual:.3f}",
            f"hwmon states a slowdown of {claim}",
            f"answer after {statistics.median(whole):.1f} s, against perf's {recording + reporting:.1f} s",
            f"{100 - statistics.mean(cut_short):.2f}% of the stacks reach their root",
            agreement(medians(ours), medians(theirs)),
        ]
    )


def medians(rounds: list[dict[str, float]]) -> dict[str, float]:
    return {name: statistics.median(shares.get(name, 0) for shares in rounds) for name in rounds[0]}


def seconds_in(output: str) -> float:
    return float(re.findall(r"took ([\d.]+)", output)[-1])


def main() -> None:
    if os.geteuid() != 0 or not shutil.which("perf"):
        print("skipped: this part takes root and perf")
        return
    for name, (program, prepare) in WORKLOADS.items():
        if not shutil.which(program):
            print(f"{name}: skipped, since {program} is not installed")
        elif name.startswith(os.environ.get("ONLY", "")):
            with tempfile.TemporaryDirectory() as place:
                (directory := Path(place)).chmod(0o777)
                with prepare(directory) as work:
                    print(f"{name}:\n    {compare(work, directory)}", flush=True)
