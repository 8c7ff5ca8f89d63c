"""On a hybrid CPU, `patch` and `ring` follow a thread from one core type to another."""

import json
import os
import subprocess
from statistics import median

import pytest

from hwmon.events.diagnosis import open_errors
from tests.events import machines, moving_model
from tests.support import ROOT, calling, need, total

CALLS, PAGES = 40, 10
COUNTING_FAULTS = ("cycles", "instructions", "page-faults")


@pytest.fixture
def count_moves(measure, build, scratch):
    cpus = sorted(os.sched_getaffinity(0))[:2]
    need(len(cpus) == 2, "the model takes a CPU for each core type")

    def count_moves(when, *options, machine="laptop", user=None, also=""):
        described = machines.MACHINES[machine]
        types = zip(described.pmus.items(), cpus, strict=True)
        pmus = {name: pmu._replace(cpus=str(cpu)) for (name, pmu), cpu in types}
        machines.write_tree(described._replace(pmus=pmus), scratch / "tree")
        change = calling(moving_model.pretend, machine, scratch / "tree")
        pinned = f"import os; os.sched_setaffinity(0, {cpus}); {change}; {also}"
        run = measure("-f", "work", *options, build("events/moves.c"), when, change=pinned, **user or {})
        assert run.status == 0, run.stderr
        return run

    return count_moves


def assert_exact(run, engine):
    assert run.region["engine"] == engine
    for event in COUNTING_FAULTS:
        calls, value, status = total(run.region, event)
        is_a_time = event == "cycles" and status == "approximate"  # hwmon's cost may be a large part of it.
        assert (calls, value) == (CALLS, CALLS * PAGES) and (status == "counted" or is_a_time)
        each = run.region["total"]["counts"][event]["per_call"]
        assert (each["min"], each["max"]) == (PAGES, PAGES)
    # The two clocks are read one after the other, so an interrupt between them can stretch a single call.
    slowest = run.region["total"]["slowest_calls"]
    assert 0 < median(call["counts"]["task-clock"]["value"] / call["wall_ns"] for call in slowest) <= 1.02


@pytest.mark.parametrize("machine", ["laptop", "big-little"])
@pytest.mark.parametrize("when", ["never", "between", "inside"])
def test_default_events_are_patched(count_moves, ordinary_user, machine, when):
    run = count_moves(when, machine=machine, user=ordinary_user)
    assert_exact(run, "patch")
    assert run.codes.isdisjoint({"not-patched", "readings-differ"})


def test_trace_has_each_calls_counts(count_moves, scratch):
    assert_exact(count_moves("inside", "--trace", scratch / "trace.json"), "patch")
    events = json.loads((scratch / "trace.json").read_text())["traceEvents"]
    assert [event["args"]["instructions"] for event in events if event.get("name") == "work"] == [
        PAGES
    ] * CALLS


@pytest.mark.parametrize("when", ["never", "between", "inside"])
def test_ring_is_exact_for_a_user_who_may_count_at_kernel_level(count_moves, when):
    need(open_errors.has_perfmon(), "this user may not count at kernel level")
    assert_exact(count_moves(when, "--engine", "ring"), "ring")


@pytest.mark.parametrize("when", ["never", "between"])
def test_ring_is_exact_for_any_user_if_each_call_stays_on_one_type(count_moves, restricted_user, when):
    assert_exact(count_moves(when, "--engine", "ring", user=restricted_user), "ring")


def test_ring_marks_the_moves_that_it_cannot_follow(count_moves, restricted_user):
    run = count_moves("inside", "--engine", "ring", user=restricted_user)
    assert "core-type-changed" in run.codes and total(run.region)[0] == CALLS
    assert {total(run.region, event)[2] for event in COUNTING_FAULTS} == {"approximate"}


def test_auto_takes_no_ring_that_could_miss_a_move(count_moves, restricted_user):
    unpatched = "import hwmon.triggers.choice as choice; choice.may_patch = lambda _run: False"
    run = count_moves("inside", user=restricted_user, also=unpatched)
    assert (run.region["engine"], *total(run.region)) == ("ptrace", CALLS, CALLS * PAGES, "counted")


def test_event_of_one_core_type_is_left_to_breakpoints(count_moves):
    run = count_moves("inside", "-e", "cpu_atom/event=0x3c/,instructions")
    assert run.region["engine"] == "ptrace" and "differ from one core type" in run.note("not-patched")


@pytest.mark.parametrize(
    ("counters", "is_readable"), [((0, 5, 2), True), ((1 << 30, 1, 3), True), ((7, 1, 1), False)], ids=str
)
def test_probe_reads_a_counter_whenever_the_thread_moves(build, counters, is_readable):
    """The program aborts if a core is asked for a counter that it lacks."""
    program = build("patching/core_types.c", "-I", ROOT / "hwmon/triggers/patch/runtime/source")
    tried, wrong, unreadable = map(int, subprocess.check_output([program, *map(str, counters)]).split())
    assert tried > 1000 and wrong == 0 and (unreadable == 0) == is_readable
