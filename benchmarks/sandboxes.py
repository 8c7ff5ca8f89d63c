"""redis in namespaces of its own and under a seccomp filter, with `-f getCommand`, beside bpftrace."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.timing import HWMON, ROOT, build, ratio

ROUNDS = 9
LOADS = {"one at a time": ["-n", "150000"], "16 at a time": ["-n", "2000000", "-P", "16"]}
NAMESPACES = [
    "unshare",
    "--pid",
    "--net",
    "--mount-proc",
    "--time",
    "--user",
    "--map-root-user",
    "--kill-child",
]
FILTERS = ["deny-write-execute", "system-service"]
NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}


class Case(NamedTuple):
    name: str
    has_namespaces: bool
    has_filters: bool
    user: dict


CASES = (
    Case("root, namespaces", True, False, {}),
    Case("root, filter", False, True, {}),
    Case("root, both", True, True, {}),
    Case("ordinary user, filter", False, True, NOBODY),
)


@contextlib.contextmanager
def serving(case: Case, directory: Path) -> Iterator[int]:
    """The server has one CPU and its client another, which makes the rounds steadier."""
    redis = ["redis-server", "--port", "0", "--unixsocket", "socket", "--save", ""]
    command = [
        *("taskset", "-c", str(min(os.sched_getaffinity(0)))),
        *(NAMESPACES if case.has_namespaces else ()),
        *((directory / "confine", *FILTERS) if case.has_filters else ()),
        *redis,
    ]
    with subprocess.Popen(command, cwd=directory, stdout=subprocess.PIPE, text=True, **case.user) as server:
        try:
            next(line for line in server.stdout if "accept connections" in line)
            yield int(Path(f"/proc/{server.pid}/task/{server.pid}/children").read_text() or server.pid)
        finally:
            server.kill()


def compare(case: Case, directory: Path, pid: int, options: list[str]) -> str:
    def run(*command: object) -> tuple[float, float]:
        """Requests a second, and the whole command's seconds."""
        began = time.perf_counter()
        words = list(map(str, command))
        output = subprocess.check_output(
            words, cwd=directory, stderr=subprocess.STDOUT, text=True, **case.user
        )
        return float(re.search(r'"GET","([\d.]+)"', output)[1]), time.perf_counter() - began

    def own_count() -> int:
        info = subprocess.check_output(
            ["redis-cli", "-s", directory / "socket", "info", "commandstats"], text=True
        )
        return int(re.search(r"cmdstat_get:calls=(\d+)", info)[1])

    client = shutil.which("taskset"), "-c", max(os.sched_getaffinity(0)), "redis-benchmark"
    load = [*client, "-s", "socket", "-t", "get", "--csv", *options]
    probe = f"uprobe:/proc/{pid}/exe:getCommand {{ @ = count(); }}"
    alone, ours, peer, agreed, outcomes = [], [], [], 0, set()
    for _ in range(ROUNDS):
        alone.append(run(*load))
        before, report = own_count(), directory / "report.json"
        ours.append(run(*HWMON, "-o", report, "-p", pid, "-f", "getCommand", *load))
        (region,) = json.loads(report.read_text())["regions"]
        report.unlink()
        agreed += region["total"]["calls"] == own_count() - before
        outcomes.add(
            f"{region['engine']}, calls {region['calls_status']}{', throttled' * region['throttled']}"
        )
        if shutil.which("bpftrace") and not case.user:
            peer.append(run("bpftrace", "-q", "-e", probe, "-c", " ".join(map(str, load))))
    (rates, seconds), (our_rates, our_seconds) = zip(*alone, strict=True), zip(*ours, strict=True)
    lines = [
        f"throughput {ratio(our_rates, rates)}, time of the whole command {ratio(our_seconds, seconds)}",
        f"{' or '.join(sorted(outcomes))}; the calls equal its own count in {agreed} of {ROUNDS} rounds",
    ]
    if peer:
        lines.append(f"bpftrace, which only counts: {ratio([rate for rate, _ in peer], rates)}")
    return "\n    ".join(lines)


def main() -> None:
    if os.geteuid() != 0 or not shutil.which("redis-server"):
        print("skipped: this part takes root and redis")
        return
    for case in CASES:
        with tempfile.TemporaryDirectory() as name:
            (directory := Path(name)).chmod(0o777)
            programs = ROOT / "tests/programs"
            build(programs / "sandboxes/confine.c", directory / "confine", f"-I{programs}")
            with serving(case, directory) as pid:
                for load, options in LOADS.items():
                    print(f"{case.name}, {load}:\n    {compare(case, directory, pid, options)}", flush=True)
