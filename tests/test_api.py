"""hwmon.run and hwmon.attach."""

import io
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import hwmon
from tests.support import status_field, wait_until


def pages(result):
    (region,) = result.regions
    return [thread.counts["page-faults"].value for thread in region.threads]


def test_run(build):
    result = hwmon.run([build("workers.c")], events=["page-faults"], functions="work")
    assert (result.exit.code, pages(result)) == (0, [None, 100, 200, 300, 400])
    assert result.regions[0].total.counts["page-faults"].status is hwmon.Status.COUNTED


def test_many_at_once_from_threads(build):
    with ThreadPoolExecutor() as pool:
        results = pool.map(lambda program: hwmon.run([program], functions=["work"]), [build("workers.c")] * 3)
    assert [pages(result) for result in results] == [[None, 100, 200, 300, 400]] * 3


def test_attach(start, build):
    target = start(build("workers.c"), "threads", "wait")
    with ThreadPoolExecutor() as pool:
        attached = pool.submit(hwmon.attach, target.pid, events="page-faults", functions="work")
        wait_until(lambda: status_field(target.pid, "TracerPid") != "0", "hwmon has attached")
        target.tell()
    assert pages(attached.result()) == [None, 100, 200, 300, 400]


def test_attach_with_a_timeout(start, build):
    target = start(build("triggers/hot.c"), 2, 0)
    result = hwmon.attach(target.pid, functions=["mix"], events="task-clock", timeout=0.2)
    assert result.exit is None and result.elapsed_ns >= 200_000_000
    assert [site.symbol for site in result.regions[0].sites] == ["mix"]
    target.tell()
    assert target.finish()[:2] == (0, "right\n")


def test_environment(monkeypatch):
    monkeypatch.setenv("STATUS", "4")
    assert hwmon.run(["sh", "-c", "exit $STATUS"]).exit.code == 4
    assert hwmon.run(["sh", "-c", "exit $STATUS"], env={"STATUS": "5"}).exit.code == 5


def test_hosts_signals_and_children_are_left_alone():
    def settings():
        handlers = [signal.getsignal(number) for number in signal.valid_signals()]
        return handlers, signal.pthread_sigmask(signal.SIG_BLOCK, []), os.listdir("/proc/self/fd")

    with subprocess.Popen(["sh", "-c", "exit 9"]) as other:
        before = settings()
        hwmon.run(["true"])
        assert settings() == before
    assert other.returncode == 9


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ({"command": "true"}, 2),
        ({"command": ["true"], "events": "no-such-event"}, 2),
        ({"command": ["true"], "engine": "steam"}, 2),
        ({"command": ["true"], "timeout": -1}, 2),
        ({"command": ["no-such-command"]}, 127),
    ],
)
def test_refusals_are_one_kind_of_error(arguments, status):
    with pytest.raises(hwmon.HwmonError) as caught:
        hwmon.run(**arguments)
    assert caught.value.status == status


def test_public_names():
    assert all(hasattr(hwmon, name) for name in hwmon.__all__)
    assert not hasattr(hwmon, "nothing")


def test_cwd_streams_and_repeat(scratch):
    (scratch / "say").write_text("#!/bin/sh\npwd -P; echo trouble >&2\n")
    (scratch / "say").chmod(0o755)
    with open(scratch / "errors", "w") as errors:
        errors.write("before\n")
        result = hwmon.run(["./say"], cwd=scratch, stdout=scratch / "output", stderr=errors, repeat=2)
    assert (scratch / "output").read_text() == f"{scratch.resolve()}\n" * 2
    assert (scratch / "errors").read_text() == "before\ntrouble\ntrouble\n"
    assert result.runs == result.regions[0].total.counts["task-clock"].spread.n == 2


def test_subprocess_constants(capfd):
    command = ["sh", "-c", "echo out; echo trouble >&2"]
    hwmon.run(command, stdout=subprocess.DEVNULL)
    assert capfd.readouterr() == ("", "trouble\n")
    hwmon.run(command, stderr=subprocess.STDOUT)
    assert capfd.readouterr() == ("out\ntrouble\n", "")


@pytest.mark.parametrize(
    "mistake",
    [
        {"events": "no-such-event"},
        {"cwd": "/no/such/place"},
        {"repeat": 0},
        {"stderr": subprocess.PIPE},
        {"stderr": io.StringIO()},
    ],
)
def test_a_mistake_spares_the_output_file(scratch, mistake):
    (scratch / "output").write_text("kept")
    with pytest.raises(hwmon.HwmonError) as caught:
        hwmon.run(["true"], stdout=scratch / "output", **mistake)
    assert (caught.value.status, (scratch / "output").read_text()) == (2, "kept")
