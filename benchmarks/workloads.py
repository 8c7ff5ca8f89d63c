"""Debian's programs, each with a few seconds of work, as an ordinary user."""

import contextlib
import functools
import os
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}
POSTGRES = "/usr/lib/postgresql/15/bin"
_MELT = """\
units lj
lattice fcc 0.8442
region box block 0 10 0 10 0 10
create_box 1 box
create_atoms 1 box
mass 1 1.0
velocity all create 3.0 87287 loop geom
pair_style lj/cut 2.5
pair_coeff 1 1 1.0 1.0 2.5
neigh_modify every 20 delay 0 check no
fix 1 all nve
run {steps}
"""
SCRIPT = """\
import json, re
def fib(n):
    return n if n < 2 else fib(n - 1) + fib(n - 2)
rows = [{"a": i, "b": str(i) * 5, "c": [1.5, None]} for i in range(20000)]
for _ in range(50):
    text = json.dumps(rows)
    json.loads(text), re.findall(r"\\d+5\\b", text), sorted(rows, key=lambda row: row["b"]), fib(23)
"""
SOURCE = """\
#include <bits/stdc++.h>
int main() { std::cout << std::regex_match("aab", std::regex("a+b")); }
"""


def melt(steps: int) -> str:
    """An input for LAMMPS, with 4,000 atoms."""
    return _MELT.format(steps=steps)


class Workload(NamedTuple):
    """For a server, `command` is its load, and `pids` gives the processes to attach to."""

    command: list[str]
    pids: Callable[[], str] | None = None


def _command(file: str, text: str, *command: str) -> Callable:
    @contextlib.contextmanager
    def prepare(directory: Path) -> Iterator[Workload]:
        (directory / file).write_text(text)
        yield Workload(["env", f"HOME={directory}", *command])

    return prepare


@contextlib.contextmanager
def _server(command: list[str], ready: str, directory: Path) -> Iterator[int]:
    """The server has one CPU and its client another, which makes the rounds steadier."""
    pinned = ["taskset", "-c", str(min(os.sched_getaffinity(0))), *command]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(pinned, cwd=directory, **output, **NOBODY) as server:
        try:
            next(line for line in server.stdout if ready in line)
            yield server.pid
        finally:
            server.terminate()


def _client(*command: str) -> list[str]:
    return ["taskset", "-c", str(max(os.sched_getaffinity(0))), *command]


@contextlib.contextmanager
def _redis(directory: Path) -> Iterator[Workload]:
    server = ["redis-server", "--port", "0", "--unixsocket", "socket", "--save", ""]
    with _server(server, "accept connections", directory) as pid:
        load = _client("redis-benchmark", "-s", "socket", "-t", "get,set", "-n", "300000", "-q")
        yield Workload(load, lambda: str(pid))


@contextlib.contextmanager
def _postgres(load: list[str], directory: Path) -> Iterator[Workload]:
    quietly = {"cwd": directory, "check": True, "capture_output": True, **NOBODY}
    subprocess.run([f"{POSTGRES}/initdb", "-N", "-U", "bench", "data"], **quietly)
    server = [f"{POSTGRES}/postgres", "-D", "data", "-k", str(directory), "-c", "listen_addresses="]
    bench = [f"{POSTGRES}/pgbench", "-h", str(directory), "-U", "bench", "postgres"]
    with _server(server, "ready to accept connections", directory) as pid:
        subprocess.run([*bench, "-i"], **quietly)
        yield Workload(_client(*bench, "-n", "-c", "4", *load), lambda: str(pid))


_LAMMPS = "lmp", "-in", "in.melt", "-log", "none", "-screen", "none"
_EVERY_CPU = "mpirun.openmpi", "--use-hwthread-cpus", "-n", str(len(os.sched_getaffinity(0)))
WORKLOADS = {
    "LAMMPS": ("lmp", _command("in.melt", melt(2000), *_LAMMPS)),
    "LAMMPS, a rank on every CPU": ("mpirun.openmpi", _command("in.melt", melt(2000), *_EVERY_CPU, *_LAMMPS)),
    "redis": ("redis-server", _redis),
    "postgres": (f"{POSTGRES}/postgres", functools.partial(_postgres, ["-t", "3000"])),
    "postgres, reads only": (f"{POSTGRES}/postgres", functools.partial(_postgres, ["-S", "-t", "25000"])),
    "python3": ("/usr/bin/python3", _command("work.py", SCRIPT, "/usr/bin/python3", "work.py")),
    "clang": ("clang++", _command("a.cpp", SOURCE, "clang++", "-O2", "-c", "a.cpp", "-o", "/dev/null")),
}
