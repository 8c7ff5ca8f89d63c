"""Running into a limit gives one line that names it."""

import errno
import os
import subprocess
import sys

import pytest

from hwmon.errors import CannotMeasureError
from hwmon.limits import explain_exhaustion
from tests.support import DEADLINE, need_program, run_hwmon

MEGABYTE = 1_000_000
# For each limit: values from where bash can just run to where hwmon works, and what the line must hold.
SWEEPS = {
    "nofile": (range(5, 60), lambda value: f" {value} "),
    "as": (range(8 * MEGABYTE, 100 * MEGABYTE, 2 * MEGABYTE), lambda value: f" {value // 1024} KiB"),
    "data": (range(2 * MEGABYTE, 70 * MEGABYTE, 2 * MEGABYTE), lambda value: f" {value // 1024} KiB"),
}
BROKEN_REPORT = """
import sys
from hwmon import cli
from hwmon.report.reporter import Reporter
def fail(*_): raise {error}
Reporter.report = fail
sys.exit(cli.main())
"""
FILL_MEMORY = """
import sys
from hwmon import cli, limits, start
kept, sizes = [None] * 1_000_000, [1 << 16, 1 << 12, *range(512, 1, -8)]
places = iter(list(range(len(kept) // 2)))
def unfinished():
    try: yield
    finally: bytes(1 << 16)
def fill(_):
    for _ in unfinished():
        for size in sizes:
            try:
                for place in places: kept[place] = bytes(size)
            except MemoryError: pass
        raise MemoryError
cli.parse = fill
explain = limits.memory_limit
limits.memory_limit = lambda: bytes(1 << 16) and explain()  # More than what unwinding frees by chance.
sys.exit(start.main())
"""


def sweep(installed, limit, *arguments):
    """Raise the limit until hwmon works. Each failure must name it; returns how many lines they took."""
    values, mention = SWEEPS[limit]
    lengths = set()
    for value in values:
        run = run_hwmon(*arguments, command=[need_program("prlimit"), f"--{limit}={value}", installed])
        if run.status == 0:
            return lengths
        assert run.status == 125 and mention(value) in " ".join(run.stderr.split()), (value, run.stderr)
        lengths.add(run.stderr.count("\n"))
    raise AssertionError("hwmon never worked")


@pytest.mark.parametrize("limit", SWEEPS)
def test_loading_and_reporting(installed, workers, scratch, limit):
    run_hwmon("-o", scratch / "saved.json", *workers)
    assert sweep(installed, limit, "-o", scratch / "table", "--report", scratch / "saved.json") == {1}


@pytest.mark.parametrize(
    ("limit", "words"), [("--nofile=7", "the limit is 7 "), ("--as=32000000", "is 31250 KiB")]
)
def test_measuring_under_a_tight_limit(installed, workers, limit, words):
    run = run_hwmon(*workers, command=[need_program("prlimit"), limit, installed])
    assert (run.status, run.stderr.count("\n")) == (125, 1) and words in run.stderr


@pytest.mark.stress
@pytest.mark.parametrize("limit", SWEEPS)
def test_measuring_under_each_limit(installed, build, limit):
    assert min(sweep(installed, limit, "-f", "main", build("session/identity.c"))) == 1


def test_no_room_for_a_process(ordinary_user):
    change = "import resource; resource.setrlimit(resource.RLIMIT_NPROC, (1, 1))"
    run = run_hwmon("true", change=change, **ordinary_user)
    assert (run.status, run.stderr.count("\n")) == (125, 1) and "the limit is 1 processes" in run.stderr


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (OSError(errno.ENFILE, ""), "fs.file-max"),
        (OSError(errno.ENOMEM, ""), "out of memory"),
        (ImportError("x.so: failed to map segment from shared object"), "out of memory"),
        (OSError("x.so: cannot open shared object file: Too many open files"), "ulimit -n"),
        (RuntimeError("can't start new thread"), "cannot start a thread"),
    ],
)
def test_errors_that_are_limits(error, words):
    assert words in str(explain_exhaustion(error))
    wrapped = ValueError()
    wrapped.__cause__ = error
    assert isinstance(explain_exhaustion(wrapped), CannotMeasureError)


def test_errors_that_are_not():
    reading, writing = os.pipe2(os.O_NONBLOCK)
    with open(reading), open(writing, "w"), pytest.raises(BlockingIOError) as not_ready:
        os.read(reading, 1)
    for error in (not_ready.value, ImportError("No module named 'x'"), OSError(errno.EIO, ""), KeyError()):
        assert explain_exhaustion(error) is None


@pytest.mark.parametrize(
    ("error", "words"), [("MemoryError", "out of memory"), ("KeyError", "a bug in hwmon")]
)
@pytest.mark.parametrize(("own", "status"), [(0, 125), (3, 3)])
def test_the_commands_failure_comes_before_hwmons(error, words, own, status):
    command = [sys.executable, "-c", BROKEN_REPORT.format(error=error), "sh", "-c", f"exit {own}"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=DEADLINE)
    assert done.returncode == status and words in done.stderr


def test_no_memory_is_left_for_the_message(scratch):
    script = scratch / "fill.py"
    script.write_text(FILL_MEMORY)
    command = [need_program("prlimit"), f"--data={60 * MEGABYTE}", sys.executable, script]
    done = subprocess.run(command, capture_output=True, text=True, timeout=DEADLINE)
    assert (done.returncode, done.stderr.count("\n")) == (125, 1) and "ulimit -d" in done.stderr


@pytest.mark.parametrize("error", ["SystemError", "Exception('Out of memory (CS_ERR_MEM)')"])
@pytest.mark.parametrize(
    ("limit", "words"), [("1000000000", "out of memory"), ("unlimited", "a bug in hwmon")]
)
def test_shortage_of_memory_in_disguise(error, limit, words):
    command = [
        need_program("prlimit"),
        f"--as={limit}",
        sys.executable,
        "-c",
        BROKEN_REPORT.format(error=error),
        "true",
    ]
    assert words in subprocess.run(command, capture_output=True, text=True).stderr
