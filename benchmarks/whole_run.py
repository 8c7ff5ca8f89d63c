"""What hwmon costs without a trigger."""

import os
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import HWMON, build, cost, in_turns, ratio
from benchmarks.triggers import EVENTS, SOURCE, microseconds_per_call

FILES = 300
PERF_STAT = ["perf", "stat", *EVENTS, "-o", os.devnull]
COUNTING = [*HWMON, *EVENTS, "-o", os.devnull]
HEADERS = "#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n"
FUNCTION = """
int sum_{0}(char **words, int n) {{
    int sum = {0};
    while (n--) sum += printf("%zu", strlen(words[n]) * {0});
    return sum;
}}
"""


def seconds(command: list) -> float:
    return cost(command).seconds


def compare_start() -> None:
    commands = {name: [*HWMON, "--format", name, "true"] for name in ("json", "table")}
    times = in_turns(seconds, {"python": [sys.executable, "-c", "pass"], **commands}, 40)
    for name in commands:
        ours, bare = times[name], times["python"]
        print(f"hwmon --format {name} true: {ours * 1000:.0f} ms, {ours / bare:.1f} times python -c pass")


def compare_cpu_bound(directory: Path) -> None:
    loop = [build(SOURCE, directory / "calls"), 1, 50_000_000]
    commands = {"alone": loop, "hwmon": [*COUNTING, *loop], "perf stat": [*PERF_STAT, *loop]}
    times = in_turns(microseconds_per_call, commands, 400, list)
    for name in ("hwmon", "perf stat"):
        print(f"CPU-bound loop under {name}: {ratio(times[name], times['alone'])} times alone (goal 1.01)")


def compare_make(directory: Path, functions: int) -> None:
    """The tracer's cost is for each process, so its share depends on how long a file takes to compile."""
    for number in range(FILES):
        (directory / f"unit{number}.c").write_text(HEADERS + "".join(map(FUNCTION.format, range(functions))))
    (directory / "Makefile").write_text("CFLAGS = -O2\nall: $(patsubst %.c,%.o,$(wildcard unit*.c))\n")
    make = ["make", "-j2", "-B", "-C", directory]
    commands = {
        "perf stat": [*PERF_STAT, *make],
        "hwmon": [*COUNTING, *make],
        "hwmon --aggregate-results": [*COUNTING, "--aggregate-results", *make],
    }
    times = in_turns(seconds, commands, 9, list)
    theirs = times.pop("perf stat")
    print(f"make -j2, {FILES} files of {functions} functions, {min(theirs):.1f} s at best under perf stat:")
    for name, ours in times.items():
        print(f"  under {name}: {ratio(ours, theirs)} times that (goal 1.05)")


def main() -> None:
    compare_start()
    with tempfile.TemporaryDirectory(prefix="hwmon-bench-") as name:
        compare_cpu_bound(Path(name))
        for functions in (1, 20):
            compare_make(Path(name), functions)
