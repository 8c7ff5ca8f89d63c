"""More events than counters. Every event counts instructions, so each estimate has a known right answer."""

import pytest

from tests.hardware.oracle import assert_close, inside, instruction_events, whole

ROUNDS = 2_000_000
"""The kernel gives a group a turn of some milliseconds, and an estimate needs many."""


@pytest.fixture
def too_many(counters):
    return instruction_events(2 * counters)


def assert_estimates(run, known, events):
    assert_close(run, known, events, "scaled", 0.1)
    assert all(0 < run.region["total"]["counts"][event]["coverage"] < 1 for event in events)
    assert {"multiplexed", "scaled"} <= run.codes


def test_events_that_fit_are_not_estimated(measure, loops, counters):
    events = instruction_events(counters)
    run = measure("-f", "work", "-e", ",".join(events), loops, ROUNDS // 10)
    assert_close(run, inside(ROUNDS // 10), events, "counted", 0.01)


def test_whole_run(measure, loops, too_many):
    assert_estimates(measure("-e", ",".join(too_many), loops, ROUNDS), whole(ROUNDS), too_many)


@pytest.mark.parametrize("engine", ["auto", "software"])
def test_function(measure, loops, too_many, engine):
    run = measure("-f", "work", "-e", ",".join(too_many), "--engine", engine, loops, ROUNDS)
    assert_estimates(run, inside(ROUNDS), too_many)
    assert (run.region["engine"], run.region["total"]["calls"]) == (engine.replace("auto", "ptrace"), 20)


def test_the_ring_declines_groups_that_take_turns(measure, loops, too_many):
    run = measure("-f", "work", "-e", ",".join(too_many), "--engine", "ring", loops, 1)
    assert (run.status, run.report) == (125, None)
    assert "--engine auto" in run.stderr


def test_event_that_never_had_a_turn_is_not_counted(measure, loops, counters):
    run = measure("-f", "blink", "-e", ",".join(instruction_events(4 * counters)), loops, 1)
    counts = run.region["threads"][0]["counts"].values()
    missed = [count for count in counts if not count["coverage"]]
    assert 0 < len(missed) < len(counts)
    assert {(count["value"], count["status"]) for count in missed} == {(None, "not-counted")}
    # A turn that begins while the thread is in the kernel, on its way to a stop, counts nothing.
    assert all(count["value"] > 0 or count["status"] == "scaled" for count in counts if count["coverage"])
    assert "never-scheduled" in run.codes


@pytest.mark.parametrize(
    ("region", "known"), [((), whole), (("-f", "work"), inside)], ids=["whole", "function"]
)
def test_exact_estimates_nothing(measure, loops, too_many, region, known):
    run = measure("--exact", *region, "-e", ",".join(too_many), loops, ROUNDS // 10)
    assert_close(run, known(ROUNDS // 10), too_many, "counted", 0.01)
    assert "several-runs" in run.codes


def test_group_that_cannot_fit_is_refused_before_the_start(measure, too_many):
    run = measure("-e", f"{{{','.join(too_many)}}}", "echo", "ran")
    assert (run.status, run.stdout) == (125, "")
    assert "braces" in run.stderr
