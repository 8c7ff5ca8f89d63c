"""Ctrl-C ends the job at any moment, without a traceback. Each test signals a process group of its own."""

import os
import random
import signal
import subprocess
import sys
import time

import pytest

from tests.support import (
    Background,
    as_stress,
    need,
    start_program,
    wait_until_untraced,
)

FOREVER = "sleep", 1000
CTRL_C = "import os, signal\nctrl_c = lambda: os.killpg(0, signal.SIGINT)\n"


def before(module, function, action="ctrl_c()"):
    """A `change` that acts just before each call of the function."""
    return (
        f"{CTRL_C}import {module} as module\noriginal = module.{function}\n"
        f"module.{function} = lambda *given, **named: ({action}, original(*given, **named))[1]"
    )


@pytest.fixture
def job(launch):
    """As `launch`, in a session of its own. What the test leaves running in there is killed."""
    leaders = []

    def job(*arguments, **options):
        leaders.append(launch(*arguments, start_new_session=True, **options))
        return leaders[-1]

    yield job
    for leader in leaders:
        if leader.process.returncode is None:  # Until it is reaped, the group's id cannot be another's.
            os.killpg(leader.pid, signal.SIGKILL)


@pytest.fixture(scope="session")
def launcher(installed):
    asked = subprocess.run(["/usr/bin/env", "--block-signal=INT", "true"], capture_output=True)
    need(asked.returncode == 0, "this env cannot block a signal while Python starts")
    return [installed]


def signal_after(hwmon, seconds, number=signal.SIGINT):
    """Returns the status as a shell gives it. The pipes end only when the whole job has."""
    time.sleep(seconds)
    os.killpg(hwmon.pid, number)
    run = Background.finish(hwmon)  # Without the report, of which a sweep writes several.
    assert "KeyboardInterrupt" not in run.stderr and "Fatal" not in run.stderr, (seconds, run.stderr)
    return 128 - run.status if run.status < 0 else run.status


def moments(rounds, seed):
    """From 1 ms to 0.3 s, and denser at the start, where the steps are shorter."""
    chance = random.Random(seed)
    return [0.001 * 300 ** ((step + chance.random()) / rounds) for step in range(rounds)]


LAUNCHES = {
    "traced": FOREVER,
    "triggered": ("-f", "malloc", *FOREVER),
    "untraced": ("--aggregate-results", *FOREVER),
    "repeated": ("-r", 100_000, "true"),
    "swept": ("--sweep", "A=" + ",".join(map(str, range(5000))), "true"),
}


@pytest.mark.parametrize("rounds", [8, *as_stress(200)])
@pytest.mark.parametrize("way", LAUNCHES)
def test_at_any_moment(job, launcher, way, rounds):
    for seconds in moments(rounds, way):
        assert signal_after(job(*LAUNCHES[way], command=launcher), seconds) == 130, seconds


@pytest.mark.parametrize("rounds", [4, *as_stress(100)])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_other_signals_at_any_moment(job, launcher, number, rounds):
    for seconds in moments(rounds, number):
        hwmon = job(*LAUNCHES["triggered"], command=launcher)
        assert signal_after(hwmon, seconds, number) == 128 + number, seconds


@pytest.mark.parametrize("rounds", [4, *as_stress(100)])
@pytest.mark.parametrize(("load", "statuses"), [((), {0, 130}), (FOREVER, {130})], ids=["alone", "load"])
def test_attaching_at_any_moment(job, launcher, start, build, load, statuses, rounds):
    target = start(build("triggers/hot.c"), 1, 0)
    for seconds in moments(rounds, len(load)):
        assert signal_after(job("-p", target.pid, *load, command=launcher), seconds) in statuses, seconds
    wait_until_untraced(target.pid)
    target.tell()
    assert target.finish()[:2] == (0, "right\n")


def test_while_python_starts(job, launcher, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(f"{CTRL_C}ctrl_c()")
    run = job(*FOREVER, command=launcher, env=os.environ | {"PYTHONPATH": str(tmp_path)}).finish()
    assert (run.status, run.stderr) == (130, "")


BEFORE_THE_COMMAND = {
    "front": ("hwmon.session.guardian.front", "Front.run"),
    "guardian's fork": ("hwmon.session.guardian.main", "Job"),
    "guardian": ("hwmon.session.run", "Run._set_up"),
    "command's fork": ("hwmon.session.launch", "Child.release"),
}


@pytest.mark.parametrize("mode", [[], ["--aggregate-results"], ["-f", "malloc"]], ids=str)
@pytest.mark.parametrize("moment", BEFORE_THE_COMMAND)
def test_before_the_command_it_never_runs(job, moment, mode):
    run = job(*mode, "echo", "ran", change=before(*BEFORE_THE_COMMAND[moment])).finish()
    assert (run.status, run.stdout) == (130, "")


def test_before_the_load_it_never_runs(job, start, build):
    target = start(build("triggers/hot.c"), 1, 0)
    change = before("hwmon.session.launch", "Child.__init__")
    run = job("-p", target.pid, "echo", "ran", change=change).finish()
    assert (run.status, run.stdout) == (130, "")


@pytest.mark.parametrize("setting", ["signal.signal(2, signal.SIG_IGN)", "signal.pthread_sigmask(0, [2])"])
def test_a_command_that_is_shielded_from_it_runs(job, setting):
    change = f"{before(*BEFORE_THE_COMMAND['guardian'])}\n{setting}"
    assert job("echo", "ran", change=change).finish()[:2] == (0, "ran\n")


@pytest.mark.parametrize("series", [("-r", 3), ("--sweep", "A=1,2,3"), ("--top", 1)], ids=str)
def test_between_two_runs(job, series):
    change = before("hwmon.session.measure", "add_advice")
    run = job(*series, "echo", "ran", change=change).finish()
    assert (run.status, run.stdout) == (130, "ran\n") and "runs-cut-short" in run.codes


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_while_the_report_is_written_no_draft_is_left(job, scratch, number):
    run = job("true", change=before("os", "replace", f"os.killpg(0, {number:d})")).finish()
    assert (run.status, run.stderr, os.listdir(scratch)) == (128 + number, "", [])


MISHAPS = {
    "in a destructor": "type('Dying', (), {'__del__': lambda _: ctrl_c()})() and 0",
    "as another error": "type('A', (), {'a': type('B', (), {'__set_name__': lambda *_: ctrl_c()})()})",
    "dropped": "exec('try: ctrl_c()\\nexcept BaseException: pass')",
}


@pytest.mark.parametrize("mishap", MISHAPS)
def test_where_python_loses_the_exception(job, mishap):
    run = job("echo", "ran", change=before("hwmon.cli", "parse", MISHAPS[mishap])).finish()
    assert run[:3] == (130, "", "")


def test_in_the_python_api_only_the_host_hears_of_it(tmp_path):
    """The guardian is a new interpreter there, and the signal comes while that starts."""
    (tmp_path / "sitecustomize.py").write_text(f"{CTRL_C}if os.getpid() != os.getpgrp(): ctrl_c()")
    host = "import hwmon\ntry: hwmon.run(['echo', 'ran'])\nexcept KeyboardInterrupt: print('interrupted')"
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    with Background(start_program(sys.executable, "-c", host, env=environment, process_group=0)) as running:
        assert running.finish()[:3] == (0, "interrupted\n", "")
