"""Each thread's instructions, against a loop of known length."""

import subprocess

import pytest

from tests.hardware.oracle import assert_close, inside, whole
from tests.support import need_program, total

ROUNDS = 200_000


def assert_instructions(run, known):
    assert_close(run, known, ["instructions"], "counted", 0.01)


def test_function(measure, loops, engine):
    run = measure("-f", "work", "-e", "instructions", "--engine", engine, loops, ROUNDS)
    assert_instructions(run, inside(ROUNDS))
    assert (run.region["engine"], total(run.region, "instructions")[0]) == (engine, 20)


def test_function_in_an_attached_process(start, attach, loops, engine):
    target = start(loops, ROUNDS, "wait")
    hwmon = attach(target, "-f", "work", "-e", "instructions", "--engine", engine)
    target.tell()
    assert_instructions(hwmon.finish(), inside(ROUNDS))
    assert target.finish().status == 0


def test_whole_run(measure, loops):
    assert_instructions(measure("-e", "instructions", loops, ROUNDS), whole(ROUNDS))


def test_whole_run_of_an_attached_process(start, attach, loops):
    """Without a tracer, only the threads that exist at the attach are sure of a row."""
    target = start(loops, ROUNDS, "wait")
    hwmon = attach(target, "-e", "instructions")
    target.tell()
    known = sum(whole(ROUNDS).values())
    assert total(hwmon.finish().region, "instructions")[1:] == (pytest.approx(known, rel=0.01), "counted")


def test_ordinary_user_launches(measure, loops, ordinary_user):
    assert_instructions(measure("-f", "work", loops, ROUNDS, **ordinary_user), inside(ROUNDS))


def test_ordinary_user_attaches(start, attach, loops, ordinary_user):
    target = start(loops, ROUNDS, "wait", **ordinary_user)
    hwmon = attach(target, "-f", "work", "--engine", "ptrace", **ordinary_user)
    target.tell()
    assert_instructions(hwmon.finish(), inside(ROUNDS))


def test_default_events_give_ipc(measure, loops):
    run = measure("-f", "work", loops, ROUNDS)
    assert [event["name"] for event in run.report["events"]] == [
        "cycles",
        "instructions",
        "task-clock",
        "page-faults",
    ]
    assert "no-cpu-counters" not in run.codes
    assert_instructions(run, inside(ROUNDS))
    for row in (*run.region["threads"][1:], run.region["total"]):
        ipc = row["counts"]["instructions"]["value"] / row["counts"]["cycles"]["value"]
        assert row["metrics"]["ipc"] == pytest.approx(ipc, rel=0.001)
        assert 0.1 < ipc < 10


@pytest.mark.parametrize("rows", [(), ("--aggregate-results",)], ids=["traced", "untraced"])
def test_total_agrees_with_perf_stat(measure, loops, rows):
    command = [need_program("perf"), "stat", "-x,", "-e", "instructions:u", loops, str(ROUNDS)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    # A hybrid CPU has a line for each core type, scaled up to the whole run.
    fields = [line.split(",") for line in lines if line[:1].isdigit()]
    theirs = sum(int(value) * float(percent) / 100 for value, _, _, _, percent, *_ in fields)
    _, ours, status = total(measure("-e", "instructions", *rows, loops, ROUNDS).region, "instructions")
    print(f"hwmon {ours}, perf stat {theirs:.0f}")
    assert (ours, status) == (pytest.approx(theirs, rel=0.01), "counted")
