"""hwmon.run, hwmon.attach and hwmon.watch."""

import io
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import hwmon
from hwmon.report.records import WALL_PARTS
from tests.support import (
    FORK_SERVERS,
    ROOT,
    Background,
    start_program,
    status_field,
    total,
    wait_until,
    wait_until_it_has_run,
)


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


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"profile": True, "functions": "main"}, "profile cannot go with functions"),
        ({"simulate": True, "timeout": 1}, "simulate cannot go with"),
        ({"simulate": True, "functions": "main", "engine": "ring"}, "simulate cannot go with"),
        ({"simulate": True, "events": "page-faults"}, "cannot simulate page-faults"),
    ],
)
def test_what_would_be_ignored_is_refused(scratch, arguments, cause):
    (scratch / "output").write_text("kept")
    with pytest.raises(hwmon.HwmonError, match=cause):
        hwmon.run(["true"], stdout=scratch / "output", **arguments)
    assert (scratch / "output").read_text() == "kept"


def test_simulate(valgrind, build, measure):
    result = hwmon.run([build("workers.c")], events="instructions", functions="work", simulate=True)
    count = result.regions[0].total.counts["instructions"]
    by_command = measure("--simulate", "-e", "instructions", "-f", "work", build("workers.c"))
    assert (count.status, count.value) == ("simulated", total(by_command.region, "instructions")[1])
    assert {row["wall_ns"] for row in result.records()} == {None}


def test_a_simulated_profile_has_records_of_functions(valgrind, build):
    result = hwmon.run([build("workers.c")], events="instructions", simulate=True, profile=True)
    rows = {row["function"]: row for row in result.records("profile")}
    assert rows["worker"]["instructions"] > rows["worker"]["instructions_self"] > 0


def test_profile(build):
    result = hwmon.run([build(ROOT / "examples" / "matmul.c", "-O2", "-g", "-fopenmp"), "600"], profile=True)
    rows = result.records("profile")
    assert "multiply" in result.profile.suggested and "main;multiply" in "\n".join(
        row["path"] for row in rows
    )
    assert all(sum(row[part] for part in WALL_PARTS) == row["wall_ns"] for row in rows)


def test_a_profile_of_a_running_process_ends_by_itself(start, build):
    target = start(build("triggers/hot.c"), 2, 0)
    result = hwmon.attach(target.pid, profile=True)
    assert result.exit is None and result.elapsed_ns >= 3e9 and result.profile.tree


def test_watch_takes_a_profile(start, build):
    target = start(build("triggers/hot.c"), 2, 0)
    with hwmon.watch(target.pid, profile=True) as watching:
        wait_until_it_has_run(target.pid, 0.2)
    assert "mix" in {row["function"] for row in watching.result.records("profile")}


def test_an_ordinary_user_watches_their_own_process(ordinary_user, build):
    """Where Yama is at 1, as in the emulator, the guardian needs an invitation for that."""
    script = (
        "import ctypes, os, sys, hwmon\n"
        "library = ctypes.CDLL(sys.argv[1]); library.fill(1)\n"
        "with hwmon.watch(os.getpid(), functions='fill', events='page-faults') as watching:\n"
        "    library.fill(70)\n"
        "print(watching.result.regions[0].total.counts['page-faults'].value)"
    )
    python = FORK_SERVERS["ordinary" if ordinary_user else "own"].python
    library = build("api/fill.c", "-O2", "-shared", "-fPIC")
    with Background(start_program(python, "-c", script, library, **ordinary_user)) as host:
        assert host.finish()[:2] == (0, "70\n")
