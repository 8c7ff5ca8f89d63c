"""Whole commands, set-up included: with an empty cache (cold), and with the one that they left (warm).

PyTorch is measured if TORCH_PYTHON names an interpreter that has it.
"""

import os
import shutil
import statistics
import subprocess
import tempfile
from pathlib import Path

from benchmarks.patching import MELT
from benchmarks.timing import HWMON, Cost, cost, in_turns, ratio

ROUNDS, LONG_ROUNDS = 9, 3
SIZES = 200, 2000, 20_000
PYTHON = "/usr/bin/python3"
TRAINING = """
import torch
from torch import nn
model = nn.Sequential(nn.Linear(256, 512), nn.GELU(), nn.LayerNorm(512), nn.Linear(512, 10))
optimiser = torch.optim.Adam(model.parameters())
inputs, labels = torch.randn(512, 256), torch.randint(10, (512,))
for _ in range(300):
    optimiser.zero_grad()
    nn.functional.cross_entropy(model(inputs), labels).backward()
    optimiser.step()
"""


def cold_and_warm(directory: Path, options: list, command: list, rounds: int, **others: list) -> dict:
    """The costs of each round, also of the command alone and of any `others`."""
    cache = directory / "cache"
    counting = [*HWMON, *options, *command]

    def measure(name_and_command: tuple) -> Cost:
        name, words = name_and_command
        if name == "cold":
            shutil.rmtree(cache, ignore_errors=True)
        return cost(words, cwd=directory, env={**os.environ, "HWMON_CACHE_DIR": str(cache)})

    commands = {"alone": command, "cold": counting, "warm": counting, **others}
    return in_turns(measure, {name: (name, words) for name, words in commands.items()}, rounds, list)


def seconds(costs: list) -> list:
    return [each.seconds for each in costs]


def typical(costs: list) -> Cost:
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def beside_uftrace(directory: Path, title: str, names: tuple, command: list, goals: tuple) -> None:
    ours, theirs = names
    uftrace = ["uftrace", "record", "-d", "trace", "-P", theirs, *command]
    costs = cold_and_warm(directory, ["-f", ours], command, ROUNDS, uftrace=uftrace)
    alone, traced = typical(costs["alone"]), typical(costs["uftrace"])
    print(f"{title}: {alone.seconds:.2f} s alone, {traced.seconds:.2f} s under uftrace")
    for name, goal in zip(("cold", "warm"), goals, strict=True):
        times = ratio(seconds(costs[name]), seconds(costs["uftrace"]))
        print(f"  {name}: {typical(costs[name]).seconds:.2f} s, {times} times uftrace's (goal {goal})")


def build_functions(directory: Path, count: int, flags: list) -> Path:
    numbers = range(1, count + 1)
    source = "volatile long sum;\n" + "".join(f"void fn{n}(void) {{ sum += {n}; }}\n" for n in numbers)
    source += f"void (*volatile table[])(void) = {{{', '.join(f'fn{n}' for n in numbers)}}};\n"
    source += f"int main(void) {{ for (int i = 0; i < 10 * {count}; i++) table[i % {count}](); }}\n"
    program = directory / "functions"
    subprocess.run(["gcc", *flags, "-xc", "-", "-o", program], input=source, text=True, check=True)
    return program


def growth(directory: Path, flags: list) -> None:
    before = None
    for count in SIZES:
        program = build_functions(directory, count, flags)
        costs = cold_and_warm(directory, ["-f", "program:fn*"], [program], LONG_ROUNDS)
        cold, warm = typical(costs["cold"]), typical(costs["warm"])
        grown = f", {cold.seconds / before.seconds:.1f} times a tenth as many (goal 11)" if before else ""
        print(
            f"{count:,} functions, {' '.join(flags)}: cold {cold.seconds:.2f} s and {cold.megabytes:.0f} MB"
            f"{grown}; warm {warm.seconds:.2f} s"
        )
        before = cold


def added_to(directory: Path, title: str, options: list, command: list) -> None:
    """--top runs the command twice. The memory is that of the largest process, which may be the program."""
    costs = cold_and_warm(directory, options, command, LONG_ROUNDS)
    alone, runs = typical(costs["alone"]), 2 if "--top" in options else 1
    print(f"{title} {' '.join(options)}: {alone.seconds:.2f} s and {alone.megabytes:.0f} MB alone")
    for name in ("cold", "warm"):
        ours = typical(costs[name])
        print(f"  {name}: adds {ours.seconds - runs * alone.seconds:.2f} s; at most {ours.megabytes:.0f} MB")


def large_programs(directory: Path) -> None:
    (directory / "unit.c").write_text("int square(int x) { return x * x; }\n")
    for title, name, command in (
        ("node", "program:uv_run", ["node", "-e", "0"]),
        ("node", "program:uv_*", ["node", "-e", "0"]),
        ("clang", "clang::ParseAST", ["clang", "-O2", "-c", "unit.c"]),
        ("clang", "libclang-cpp:clang::Sema::*", ["clang", "-O2", "-c", "unit.c"]),
        ("java", "libjvm:JVM_*", ["java", "-version"]),
    ):
        if shutil.which(command[0]):
            added_to(directory, title, ["-f", name], command)
    if python := os.environ.get("TORCH_PYTHON"):
        for options in (["--top", "6"], ["-f", "invoke_parallel"]):
            added_to(directory, "PyTorch", options, [python, "-c", TRAINING])


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="hwmon-bench-") as name:
        directory = Path(name)
        if shutil.which("uftrace"):
            beside_uftrace(directory, "All of python3", ("program:*", "."), [PYTHON, "-c", "pass"], (15, 5))
        if shutil.which("uftrace") and shutil.which("lmp"):
            (directory / "melt").write_text(MELT.replace("run 500", "run 100"))
            names = "PairLJCut::compute", "LAMMPS_NS::PairLJCut::compute@liblammps"
            beside_uftrace(
                directory, "One function of LAMMPS", names, ["lmp", "-in", "melt", "-log", "none"], (2, 1.25)
            )
        for flags in (["-O1"], ["-O1", "-g"]):
            growth(directory, flags)
        large_programs(directory)
