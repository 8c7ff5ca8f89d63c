"""Helpers for tests that run the real command on real programs."""

import contextlib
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

from tests.forking.client import ForkedHwmon, ForkServer

ROOT = Path(__file__).resolve().parent.parent
PROGRAMS = ROOT / "tests" / "programs"
HWMON = [sys.executable, "-m", "hwmon"]
DEADLINE = float(os.environ.get("HWMON_TEST_DEADLINE", "60"))
FORK_SERVERS = {"own": ForkServer()}
"""The fixture `ordinary_user` adds that user's."""
PATCH_ENGINE = pytest.param("patch", marks=pytest.mark.hardware("patching"))
each_way_of_counting = pytest.mark.parametrize("engine", ["ring", "software", PATCH_ENGINE])
"""For what becomes of the hits. `ptrace` differs from `software` only in how it catches one."""
_PIPES = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)


def need(capable, reason):
    """Skip for want of a program, a permission or a feature of the kernel. See skipping.py for CI."""
    if not capable:
        pytest.skip(reason)


def as_stress(*cases):
    """Further cases of a parameter, which `make test` leaves to `make test-stress`."""
    return [pytest.param(case, marks=pytest.mark.stress) for case in cases]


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
    """Its notes are printed, since they explain most failures."""
    report = json.loads(path.read_text()) if path.exists() else None
    for note in (report or {}).get("notes", ()):
        print(note)
    return report


def start_program(*command, **options):
    return subprocess.Popen(list(map(str, command)), bufsize=0, **_PIPES | options)


def start_hwmon(*arguments, command=None, change="", may_fork=True, **options):
    """Returns a Popen or its like, with pipes. `change` is Python that runs in hwmon before it begins.

    hwmon is a fork of a server, unless the test forbids that, gives a `command` that starts it, or gives
    options that a fork cannot imitate.
    """
    arguments, options = list(map(str, arguments)), _PIPES | options
    server = FORK_SERVERS["ordinary" if "user" in options else "own"]
    if may_fork and command is None and server.can_imitate(options):
        return ForkedHwmon(server, arguments, change, options)
    assert not (command and change)
    command = command or [server.python, "-c", f"{change}\nimport hwmon.__main__"]
    return start_program(*command, *arguments, **options)


def calling(function, *arguments):
    """A `change` that calls a module's function. The arguments are numbers, texts or paths."""
    literals = [str(each) if isinstance(each, Path) else each for each in arguments]
    return f"from {function.__module__} import {function.__name__} as change; change(*{literals!r})"


def run_hwmon(*arguments, input=None, may_crash=False, **options):
    """Run hwmon with its arguments as they are; the report stays where they put it."""
    with Background(start_hwmon(*arguments, **options)) as hwmon:
        if input is not None:
            hwmon.tell(input)
        return hwmon.finish(may_crash)


def values(region, event="page-faults"):
    """The counts of the threads that have one, in the order of the rows."""
    counts = (thread["counts"][event]["value"] for thread in region["threads"])
    return [value for value in counts if value is not None]


def total(region, event="page-faults"):
    """The total as (calls, value, status)."""
    count = region["total"]["counts"][event]
    return region["total"]["calls"], count["value"], count["status"]


def calls_and_value(run, true_calls):
    """Of the only region. An inlined function may have no calls, if a note says so, but no wrong ones."""
    calls, value, _ = total(run.region)
    return true_calls if calls is None and "inlined-calls-unknown" in run.codes else calls, value


def status_field(pid, field):
    """A line of /proc/PID/status, or None if the process is gone."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return re.search(rf"^{field}:\s*(\S*)", Path(f"/proc/{pid}/status").read_text(), re.M)[1]
    return None


class Background:
    """A process that a test talks to through pipes."""

    def __init__(self, process):
        self.process, self.pid = process, process.pid

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self.process:
            self.process.kill()

    def expect(self, text, stream="stdout"):
        """Read up to the first line that holds `text`, and return that line."""
        return self.lines_up_to(text, stream)[-1].strip()

    def lines_up_to(self, text, stream):
        pipe, seen = getattr(self.process, stream), []
        waiting = select.poll()  # select() takes no descriptor above 1,023.
        waiting.register(pipe, select.POLLIN)
        while waiting.poll(1000 * DEADLINE) and (line := pipe.readline().decode()):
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

    def __init__(self, report, *arguments, **options):
        super().__init__(start_hwmon("-o", report, *arguments, **options))
        self._report = report

    def finish(self, may_crash=False):
        return super().finish(may_crash)._replace(report=read_report(self._report))

    def end(self, number=signal.SIGINT):
        self.process.send_signal(number)
        return self.finish()


def stat_fields(pid):
    """Those of /proc/PID/stat from the state on."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def wait_until_it_has_run(pid, seconds=0.02):
    """On a busy machine, a process may get no CPU at all between two steps of a test."""

    def cpu_time():
        return sum(map(int, stat_fields(pid)[11:13])) / os.sysconf("SC_CLK_TCK")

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
