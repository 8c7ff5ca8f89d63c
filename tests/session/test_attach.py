"""Attaching, with a tracer and without."""

import os
import resource
import signal
import subprocess

import pytest

from hwmon.kernel import procfs
from hwmon.session.traced import seize
from tests.support import HWMON, run_hwmon, status_field, total, wait_until

TRIGGER_OR_NOT = pytest.mark.parametrize("trigger", [[], ["-f", "work"]], ids=["untraced", "traced"])


def by_name(region):
    return {thread["comm"]: thread["counts"]["page-faults"] for thread in region["threads"]}


@pytest.mark.parametrize("tasks", ["threads", "forks"])
def test_without_a_trigger_there_is_no_tracer_and_later_tasks_have_rows(start, attach, build, tasks):
    target = start(build("workers.c"), tasks, "wait")
    hwmon = attach(target)
    assert status_field(target.pid, "TracerPid") == "0"
    target.tell()
    run = hwmon.finish()
    rows = by_name(run.region)
    assert run.status == 0 and len(rows) == 5
    for number in (1, 2, 3, 4):
        count = rows[f"worker-{number}"]
        assert count["value"] is None or count["value"] - 100 * (number + 1) < 80
        if count["status"] == "counted":
            assert count["value"] > 100 * (number + 1)
        else:  # This kernel does not report the counts of a thread that exits, so its start is missing.
            assert "late-threads" in run.codes
    assert 1400 < total(run.region)[1] < 1700 and total(run.region)[2] == "counted"


def test_late_thread_that_still_runs_is_partial_and_the_total_is_not(start, attach, build):
    target = start(build("session/lifecycle.c"), "late-thread")
    hwmon = attach(target)
    target.tell()
    target.expect("ready")
    run = hwmon.end()
    assert [thread["counts"]["page-faults"]["status"] for thread in run.region["threads"]] == [
        "counted",
        "partial",
    ]
    assert total(run.region)[1] >= 10 and total(run.region)[2] == "counted"
    assert "--follow-pthread" in run.note("late-threads")


def test_too_many_threads_for_exit_reports_still_gives_rows_and_a_true_total(start, attach, build):
    target = start(build("session/lifecycle.c"), "late-thread")
    few = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40))}
    hwmon = attach(
        target, "-e", "page-faults,minor-faults,major-faults,task-clock,cpu-clock,alignment-faults", **few
    )
    target.tell()
    target.expect("ready")
    hwmon.expect("created", "stderr")
    run = hwmon.end()
    assert len(run.region["threads"]) == 2 and "late-threads" in run.codes
    assert total(run.region)[1] >= 10 and total(run.region)[2] == "counted"


def test_follow_pthread_makes_a_late_thread_exact(start, attach, build):
    target = start(build("session/lifecycle.c"), "late-thread")
    hwmon = attach(target, "--follow-pthread")
    target.tell()
    target.expect("ready")
    late = hwmon.end().region["threads"][1]["counts"]["page-faults"]
    assert late["status"] == "counted" and late["value"] >= 10


@TRIGGER_OR_NOT
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, "timeout"])
def test_each_ending_gives_a_report_and_a_blocked_target_runs_on(start, attach, build, trigger, ending):
    target = start(build("session/signals.c"))
    if ending == "timeout":
        run = attach(target, "-t", 0.2, *trigger).finish()
    else:
        hwmon = attach(target, *trigger)
        target.process.send_signal(signal.SIGUSR1)
        target.expect("signal")
        run = hwmon.end(ending)
    assert (run.status, run.report["exit"], len(run.region["threads"])) == (0, None, 2)
    assert status_field(target.pid, "TracerPid") == "0"
    target.tell()
    assert target.finish()[:2] == (0, "done\n")


@TRIGGER_OR_NOT
def test_target_whose_leader_has_exited(start, attach, build, trigger):
    target = start(build("session/lifecycle.c"), "leader-exits", "wait")
    hwmon = attach(target, *trigger)
    target.tell()
    run = hwmon.finish()
    assert (run.status, run.report["exit"]["code"], target.finish().status) == (0, 6, 6)
    assert run.report["command"][1:] == ["leader-exits", "wait"]
    assert total(run.region)[1] >= 10


def attach_repeatedly(watch_briefly, target, pid, trigger, pages=10, rounds=6, may_mark=()):
    """Only without a tracer may a thread slip past, and then the total must say so."""
    runs = [watch_briefly(pid, *trigger, seconds=0.05) for _ in range(rounds)]
    for run in runs:
        assert (run.status, run.stderr) == (0, "")
        calls, value, status = total(run.region)
        if "born-while-attaching" in run.codes:
            assert not trigger and status in ("partial", "not-counted")
        elif marks := [mark for code, mark in may_mark if code in run.codes]:
            assert (value >= 10, status) == (True, marks[0]), run.report["notes"]
            continue
        else:
            assert (value >= 10, status) == (True, "counted"), run.report["notes"]
        if trigger:
            assert run.region["total"]["counts"]["page-faults"]["per_call"]["median"] == pages and calls
    target.tell()
    assert target.finish().status == 0
    return runs


@pytest.mark.stress
@TRIGGER_OR_NOT
@pytest.mark.parametrize("life", ["churn", "relay"])
def test_every_attach_succeeds_while_threads_come_and_go(start, watch_briefly, build, trigger, life):
    target = start(build("session/lifecycle.c"), life)
    attach_repeatedly(watch_briefly, target, target.pid, trigger)


@pytest.mark.stress
@TRIGGER_OR_NOT
@pytest.mark.parametrize("caller", ["leader", "thread"])
def test_every_attach_succeeds_while_the_target_calls_exec(start, watch_briefly, build, trigger, caller):
    target = start(build("session/restless.c"), caller)
    # An exec ends the other threads wherever they are: also while they are set up, or in a probe.
    may_mark = ("not-watched", "partial"), ("ended-in-a-probe", "approximate")
    runs = attach_repeatedly(watch_briefly, target, target.pid, trigger, 1, rounds=15, may_mark=may_mark)
    assert not trigger or any(total(run.region)[2] == "counted" for run in runs)


PAUSING = """
import sys
from hwmon.session.untraced.follower import Untraced
reach = Untraced._reach
def reach_when_told(*arguments):
    print("threads listed", file=sys.stderr, flush=True)
    sys.stdin.readline()
    reach(*arguments)
Untraced._reach = reach_when_told
"""


def test_total_that_lacks_a_thread_born_while_attaching_says_so(start, launch, watch_briefly, build):
    target = start(build("session/lifecycle.c"), "late-thread")
    hwmon = launch("-p", target.pid, "-t", 0.1, "--aggregate-results", change=PAUSING)
    hwmon.expect("threads listed", "stderr")
    target.tell()
    target.expect("ready")
    hwmon.tell()
    run = hwmon.finish()
    assert total(run.region)[2] in ("partial", "not-counted")
    assert "--follow-pthread" in run.note("born-while-attaching")
    target = start(build("session/lifecycle.c"), "relay")
    run = watch_briefly(target.pid, "--aggregate-results", "--follow-pthread")
    assert total(run.region)[1] >= 10 and total(run.region)[2] == "counted"


@TRIGGER_OR_NOT
def test_thread_ids_that_have_wrapped_round(start, watch_briefly, build, trigger):
    highest_pid = build("session/highest_pid.c")
    if subprocess.run([highest_pid, "true"], capture_output=True).returncode:
        pytest.skip("this user may not choose a PID")
    target = start(highest_pid, build("session/lifecycle.c"), "churn")
    pid = int(target.expect("pid", "stderr").split()[1])
    for run in attach_repeatedly(watch_briefly, target, pid, trigger, rounds=3):
        assert run.region["threads"][0]["tid"] == pid


def test_stopped_target_stays_stopped(start, attach, build, engine):
    target = start(build("triggers/ifunc.c"), "wait")
    target.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: status_field(target.pid, "State") == "T", "it stops")
    target.tell()
    attach(target, "-f", "work", "--engine", engine, "-t", 0.1).finish()
    wait_until(lambda: status_field(target.pid, "State") == "T", "it is stopped again")
    hwmon = attach(target, "-f", "work", "--engine", engine)
    target.process.send_signal(signal.SIGCONT)
    assert total(hwmon.finish().region) == (3, 30, "counted")
    assert target.finish()[:2] == (0, "done\n")


@TRIGGER_OR_NOT
def test_no_such_process(trigger):
    with subprocess.Popen(["true"]) as gone:
        pass
    run = run_hwmon("-p", gone.pid, *trigger)
    assert run.status == 125 and f"no process {gone.pid}" in run.stderr


@TRIGGER_OR_NOT
def test_another_users_process(start, build, ordinary_user, trigger):
    if os.geteuid() != 0:
        pytest.skip("only root can start a process as another user")
    run = run_hwmon("-p", start(build("session/signals.c")).pid, *trigger, **ordinary_user)
    assert run.status == 125 and "another user (uid 0)" in run.stderr


def test_already_traced(start, attach, build):
    target = start(build("session/signals.c"))
    first = attach(target, "-f", "work")
    run = run_hwmon("-p", target.pid, "-f", "work")
    assert run.status == 125 and f"(PID {status_field(target.pid, 'TracerPid')})" in run.stderr
    first.end()


def test_seccomp_is_named_with_a_way_out_that_works(measure, build):
    command = [build("session/forbid.c", "-DFORBIDDEN=SYS_ptrace"), *HWMON]
    run = measure("echo", "ran", command=command)
    assert (run.status, run.stdout) == (125, "")
    assert "seccomp" in run.stderr and "--aggregate-results" in run.stderr
    assert measure("--aggregate-results", "echo", "ran", command=command)[:2] == (0, "ran\n")


@pytest.mark.parametrize(
    ("scope", "launched", "remedy"), [(1, False, "to 0"), (2, True, "to 1"), (3, True, "reboot")]
)
def test_yama_is_named_with_its_value(monkeypatch, scope, launched, remedy):
    monkeypatch.setattr(procfs, "yama_scope", lambda: scope)
    monkeypatch.setattr(procfs, "status", lambda _: {"Uid": "1000 1000 1000 1000"})
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    message = str(seize.explain_refusal(1234, launched))
    assert f"ptrace_scope is {scope}" in message and remedy in message
