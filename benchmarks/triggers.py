"""What a trigger adds to each call of a hot function. The program times its own loop."""

import json
import math
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from benchmarks.timing import GDB, HWMON, ROOT, build, cost, in_turns

SOURCE = ROOT / "benchmarks" / "programs" / "calls.c"
EVENTS = ["-e", "task-clock,page-faults"]
ROUNDS = 5
# bpftrace wants tracefs, which a private mount gives it without changing the machine.
WITH_TRACEFS = ["unshare", "-m", "sh", "-c", 'mount -t tracefs none /sys/kernel/tracing; exec "$@"', "sh"]


def microseconds_per_call(command: list) -> float:
    output = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    found = re.search(r"per call: ([\d.]+)", output.stdout)
    return float(found[1]) / 1000 if found else float("nan")


def under_hwmon(engine: str, program: Path, threads: int, calls: int, report: object = os.devnull) -> list:
    return [*HWMON, *EVENTS, "-o", report, "-f", "hot", "--engine", engine, program, str(threads), str(calls)]


def contenders(directory: Path, program: Path) -> dict:
    probes = (
        f"uprobe:{program}:hot {{ @start[tid] = nsecs }} "
        f"uretprobe:{program}:hot {{ @total[tid] = sum(nsecs - @start[tid]) }}"
    )
    stop_at_each = ["-ex", "starti", "-ex", "hbreak hot", "-ex", "ignore 1 1000000000", "-ex", "continue"]
    commands = {
        "alone": [program, 1, 10_000_000],
        "hwmon patch": under_hwmon("patch", program, 1, 10_000_000),
        "hwmon ring": under_hwmon("ring", program, 1, 100_000),
        "hwmon ptrace": under_hwmon("ptrace", program, 1, 20_000),
        "hwmon software": under_hwmon("software", program, 1, 20_000),
        "gdb hbreak, entry only": [*GDB, *stop_at_each, "--args", program, 1, 10_000],
        "bpftrace": [*WITH_TRACEFS, "bpftrace", "-e", probes, "-c", f"{program} 1 100000"],
        "uftrace -P": ["uftrace", "record", "-d", directory / "trace", "-P", "hot", program, 1, 1_000_000],
    }
    if Path("/usr/include/papi.h").exists():
        commands["PAPI in the source"] = [build(SOURCE, directory / "papi", "-DPAPI", "-lpapi"), 1, 100_000]
    return {name: command for name, command in commands.items() if shutil.which(command[0])}


def compare_per_call(directory: Path, program: Path) -> None:
    times = in_turns(microseconds_per_call, contenders(directory, program), ROUNDS)
    alone = times.pop("alone")
    added = {name: time - alone for name, time in times.items() if not math.isnan(time)}
    for name in times.keys() - added.keys():
        print(f"{name:24} does not work on this machine")
    for name, time in added.items():
        print(f"{name:24} adds {time:8.3f} µs a call, {time / added['hwmon ring']:7.3f} times the ring")
    for ours, theirs, goal in (
        ("hwmon patch", "uftrace -P", 0.6),
        ("hwmon ring", "bpftrace", 2),
        ("hwmon ptrace", "gdb hbreak, entry only", 0.45),
    ):
        print(f"{ours} / {theirs}: {added[ours] / added.get(theirs, float('nan')):.2f} (goal {goal})")


def compare_threads(program: Path) -> None:
    commands = {threads: under_hwmon("ring", program, threads, 100_000) for threads in (1, 2)}
    times = in_turns(microseconds_per_call, commands, ROUNDS)
    print(f"ring, two threads at once: each call takes {times[2] / times[1]:.2f} times as long as with one")


def compare_two_threads_with_uftrace(directory: Path, program: Path) -> None:
    commands = {
        "alone": [program, 2, 10_000_000],
        "patch": under_hwmon("patch", program, 2, 10_000_000),
        "uftrace": ["uftrace", "record", "-d", directory / "trace", "-P", "hot", program, 2, 1_000_000],
    }
    if shutil.which("uftrace"):
        alone, ours, theirs = in_turns(microseconds_per_call, commands, ROUNDS).values()
        print(f"hwmon patch / uftrace -P, two threads: {(ours - alone) / (theirs - alone):.2f} (goal 0.6)")


def run_long(directory: Path, program: Path) -> None:
    report = directory / "long.json"
    for calls in (1_000_000, 10_000_000):
        memory = cost(under_hwmon("ring", program, 1, calls, report)).megabytes
        total = json.loads(report.read_text())["regions"][0]["total"]
        status = total["counts"]["task-clock"]["status"]
        print(f"ring, {calls:,} calls: {total['calls']:,} {status}, in {memory:.0f} MB (goal 100 MB)")


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="hwmon-bench-") as name:
        directory = Path(name)
        program = build(SOURCE, directory / "calls")
        compare_per_call(directory, program)
        compare_two_threads_with_uftrace(directory, program)
        compare_threads(program)
        run_long(directory, program)
