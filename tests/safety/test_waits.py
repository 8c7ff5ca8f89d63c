"""A wait that only the tracer interrupts ends when it would have."""

import os
import signal
import time
from pathlib import Path

import pytest

from tests.support import run_hwmon, status_field, wait_until

CALLS = pytest.mark.parametrize("call", ["epoll", "signal", "socket"])
LENGTH = 3000
"""In ms. A wait that began again at its middle would take half as long again."""


def begin_wait(process):
    process.tell()
    pid = int(process.expect("waiting").split()[1])
    began = time.monotonic()
    wait_until(lambda: status_field(pid, "State") == "S", "it waits")
    return pid, began


def pass_part_of_it(began, part):
    wait_until(lambda: time.monotonic() > began + part * LENGTH / 1000, "part of the wait is over")


def assert_on_time(output, slack=2):
    timed_out, milliseconds = map(int, output.split())
    assert timed_out and LENGTH - slack <= milliseconds < 1.4 * LENGTH


@CALLS
@pytest.mark.parametrize("parts", [[0.5], [0.2, 0.4, 0.5, 0.55]], ids=["once", "often"])
def test_ignored_signals(launch, build, call, parts):
    hwmon = launch(build("safety/waits.c"), call, LENGTH)
    hwmon.expect("ready")
    pid, began = begin_wait(hwmon)
    for part in parts:
        pass_part_of_it(began, part)
        os.kill(pid, signal.SIGWINCH)
    assert_on_time(hwmon.finish().stdout)


@CALLS
def test_attaching_in_the_middle(start, attach, build, call):
    if "se.exec_start" not in Path("/proc/self/sched").read_text():
        pytest.skip("this kernel does not say when a thread last ran")
    target = start(build("safety/waits.c"), call, LENGTH)
    pass_part_of_it(begin_wait(target)[1], 0.5)
    attach(target, "-f", "work")
    assert_on_time(target.finish().stdout, slack=4)


@pytest.mark.parametrize("call", ["epoll", "signal"])
def test_leaving_in_the_middle(start, attach, build, call):
    target = start(build("safety/waits.c"), call, LENGTH)
    hwmon = attach(target, "-f", "work")
    pass_part_of_it(begin_wait(target)[1], 0.5)
    hwmon.end()
    assert_on_time(target.finish().stdout)


NEVER_RUNS = """
import hwmon.kernel.ptrace
resume = hwmon.kernel.ptrace.Tracee.resume
def stop_again(tracee, *arguments, **options):
    if tracee.tid == {}:
        tracee.interrupt()
    resume(tracee, *arguments, **options)
hwmon.kernel.ptrace.Tracee.resume = stop_again
"""


def test_leaving_before_the_thread_has_run_again(start, build):
    """As on a busy machine after a brief visit, such as that of -I: it is still where it was restarted."""
    target = start(build("safety/waits.c"), "epoll", LENGTH)
    pass_part_of_it(begin_wait(target)[1], 0.5)
    options = "-p", target.pid, "-t", 0.01, "-f", "work", "--engine", "ring"
    assert "still running" in run_hwmon(*options, change=NEVER_RUNS.format(target.pid)).stderr
    assert_on_time(target.finish().stdout)
