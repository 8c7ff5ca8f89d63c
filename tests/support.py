"""Helpers for tests that run the real command on real programs."""

import contextlib
import functools
import json
import os
import re
import select
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import pytest

from hwmon.kernel import perf

ROOT = Path(__file__).resolve().parent.parent
PROGRAMS = ROOT / "tests" / "programs"
HWMON = [sys.executable, "-m", "hwmon"]
DEADLINE = float(os.environ.get("HWMON_TEST_DEADLINE", "60"))


def need(capable, reason):
    """Skip for want of something that can be installed. CI sets HWMON_NO_SKIP, and then it fails."""
    if not capable:
        (pytest.fail if os.environ.get("HWMON_NO_SKIP") else pytest.skip)(reason)


def why_no_cpu_counters():
    """Asks the kernel, so that a fault in hwmon's own probing cannot pass for absent hardware."""
    instructions = perf.Attr(perf.PERF_TYPE_HARDWARE, 1, flags=perf.USER_ONLY)
    try:
        perf.Group([instructions], 0).close()
    except perf.OpenError as error:
        return error.strerror
    return None


def need_program(name):
    path = shutil.which(name)
    need(path, f"{name} is not installed")
    return path


def wait_until(condition, what):
    """Poll until `condition` gives something true, and return that."""
    deadline = time.monotonic() + DEADLINE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.002)
    return value


class Run(NamedTuple):
    status: int
    stdout: str
    stderr: str
    report: dict | None

    @property
    def region(self):
        (only,) = self.report["regions"]
        return only

    @property
    def codes(self):
        return {note["code"] for note in self.report["notes"]}

    def note(self, code):
        return "\n".join(note["message"] for note in self.report["notes"] if note["code"] == code)


def read_report(path):
    return json.loads(path.read_text()) if path.exists() else None


def run_hwmon(*arguments, command=HWMON, **options):
    """Run hwmon with its arguments as they are; the report stays where they put it."""
    done = subprocess.run(
        [*command, *map(str, arguments)], capture_output=True, text=True, timeout=DEADLINE, **options
    )
    assert "Traceback" not in done.stderr, done.stderr
    return Run(done.returncode, done.stdout, done.stderr, None)


def without_command(options):
    """Of `ordinary_user`, what starts a target as that user."""
    return {name: value for name, value in options.items() if name != "command"}


def values(region, event="page-faults"):
    """The counts of the threads that have one, in the order of the rows."""
    counts = (thread["counts"][event]["value"] for thread in region["threads"])
    return [value for value in counts if value is not None]


def total(region, event="page-faults"):
    """The total as (calls, value, status)."""
    count = region["total"]["counts"][event]
    return region["total"]["calls"], count["value"], count["status"]


@functools.cache
def compile_program(directory, source, flags, compiler):
    need_program(compiler)
    output = directory / f"{len(list(directory.iterdir()))}" / source.stem
    output.parent.mkdir()
    subprocess.run([compiler, "-O1", "-pthread", f"-I{PROGRAMS}", source, "-o", output, *flags], check=True)
    return output


def build_go(source, output):
    """Build with Go's caches beside `output`, so that nothing is left in the home folder."""
    directory = output.parent
    caches = {"GOCACHE": str(directory / "cache"), "GOPATH": str(directory)}
    command = [need_program("go"), "build", "-o", output, PROGRAMS / source]
    subprocess.run(command, check=True, env={**os.environ, **caches, "CGO_ENABLED": "0"}, cwd=directory)


def status_field(pid, field):
    """A line of /proc/PID/status, or None if the process is gone."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return re.search(rf"^{field}:\s*(\S*)", Path(f"/proc/{pid}/status").read_text(), re.M)[1]
    return None


class Background:
    """A process that a test talks to through pipes."""

    def __init__(self, *command, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self.process = subprocess.Popen(list(map(str, command)), bufsize=0, **{**pipes, **options})
        self.pid = self.process.pid

    def expect(self, text, stream="stdout"):
        """Read up to the first line that holds `text`, and return that line."""
        return self.lines_up_to(text, stream)[-1].strip()

    def lines_up_to(self, text, stream):
        pipe, seen = getattr(self.process, stream), []
        while select.select([pipe], [], [], DEADLINE)[0] and (line := pipe.readline().decode()):
            seen.append(line)
            if text in line:
                return seen
        raise AssertionError(f"no {text!r} in {seen}")

    def tell(self, line="go"):
        self.process.stdin.write(f"{line}\n".encode())

    def finish(self, may_crash=False):
        stdout, stderr = self.process.communicate(timeout=DEADLINE)
        assert may_crash or b"Traceback" not in stderr, stderr.decode()
        return Run(self.process.returncode, stdout.decode(), stderr.decode(), None)


class Measuring(Background):
    """hwmon in the background, with a JSON report."""

    def __init__(self, report, *arguments, command=HWMON, **options):
        super().__init__(*command, "-o", report, *arguments, **options)
        self._report = report

    def finish(self):
        return super().finish()._replace(report=read_report(self._report))

    def end(self, number=signal.SIGINT):
        self.process.send_signal(number)
        return self.finish()


def wait_until_it_has_run(pid, seconds=0.02):
    """On a busy machine, a process may get no CPU at all between two steps of a test."""

    def cpu_time():
        user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    enough = cpu_time() + seconds
    wait_until(lambda: cpu_time() >= enough, "the target has had some CPU time")


def wait_until_untraced(pid):
    def tracers():
        return {status_field(tid, "TracerPid") for tid in os.listdir(f"/proc/{pid}/task")} - {None}

    wait_until(lambda: tracers() == {"0"}, "every thread is let go")


def file_code(pid, leave_out="\0"):
    """The code that the process has mapped from files, as it is in memory."""
    spans = (
        line.split() for line in Path(f"/proc/{pid}/maps").read_text().splitlines() if leave_out not in line
    )
    bounds = [
        [int(n, 16) for n in span[0].split("-")] for span in spans if "x" in span[1] and "/" in span[-1]
    ]
    with open(f"/proc/{pid}/mem", "rb") as memory:
        return [os.pread(memory.fileno(), end - start, start) for start, end in bounds]
