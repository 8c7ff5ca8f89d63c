"""Knowing when the function ends."""

import re

import pytest

from tests.support import each_way_of_counting, run_hwmon, total, values, wait_until_it_has_run

SLOW_TO_LEAVE = """
import time
from hwmon.triggers.breakpoints.backend import BreakpointBackend
from hwmon.triggers.patch.backend import PatchBackend
for backend in BreakpointBackend, PatchBackend:  # As if it had lost the CPU.
    backend.restore_code = lambda self, restore=backend.restore_code: (restore(self), time.sleep(0.05))
"""


@pytest.fixture
def ends(measure, build, engine):
    return lambda way: measure("-f", way, "--engine", engine, build("triggers/exits.c", "-O2"), way)


def test_recursion_is_one_call(ends):
    assert total(ends("recurse").region) == (1, 100, "counted")


def test_tail_call_includes_the_callee(ends, engine):
    run = ends("tail")
    if engine == "ring":
        assert (run.status, run.report) == (125, None)
        assert "tail call" in run.stderr
    else:
        assert total(run.region) == (1, 30, "counted")


def test_auto_leaves_the_ring_for_a_tail_call(measure, build):
    region = measure(
        "--trigger-code-start=tail", "--trigger-code-stop=tail", build("triggers/exits.c", "-O2"), "tail"
    ).region
    assert (region["engine"], total(region)) == ("ptrace", (1, 30, "counted"))


def test_longjmp_ends_the_call(ends):
    assert total(ends("jump").region) == (2, 20, "counted")


def test_longjmp_within_the_function_does_not(ends):
    assert total(ends("jump_within").region) == (1, 30, "counted")


def test_an_exit_that_cannot_be_seen_is_flagged_and_left_out(ends):
    run = ends("jump_unseen")
    assert total(run.region) == (2, 10, "partial")
    assert "exit-unseen" in run.codes


@pytest.mark.parametrize("engine", ["ptrace", "software"])
def test_reentry_that_may_be_a_tail_call_is_flagged(ends):
    run = ends("jump_itself")
    assert total(run.region)[2] == "approximate"
    assert "reentered" in run.codes


@pytest.mark.parametrize("linking", [(), ("-static",)])
def test_exception_ends_the_call_before_the_callers_destructors(measure, build, engine, linking):
    run = measure("-f", "work", "--engine", engine, build("triggers/throws.cpp", *linking))
    assert (run.status, total(run.region)) == (0, (2, 20, "counted"))


def test_thread_that_exits_inside(ends):
    run = ends("quit")
    assert total(run.region) == (1, 10, "counted")
    assert "ended-inside" in run.codes


def test_exec_inside(ends):
    run = ends("replace")
    calls, pages, status = total(run.region)
    assert (run.status, calls, status) == (0, 1, "counted")
    assert 10 <= pages < 20  # execl itself is not paged in.


def test_child_forked_inside_counts_until_it_returns(ends):
    run = ends("split")
    parent, child = values(run.region)
    assert parent < 50 and 300 <= child < 350  # Both copy the pages that they share.
    assert "forked-inside" in run.codes


@pytest.mark.parametrize("way", ["exit", "cancel"])
def test_thread_that_is_unwound_to_its_end(measure, build, engine, way):
    run = measure("-f", "work", "--engine", engine, build("triggers/thread_ends.c"), way)
    assert total(run.region) == (1, 10, "counted") and "ended-inside" in run.codes


@pytest.mark.parametrize("way", ["down", "up", "one"])
@each_way_of_counting
def test_yielding_inside_the_function_is_marked(measure, build, engine, way):
    run = measure("-f", "work", "--engine", engine, build("triggers/fibers.c"), way)
    assert total(run.region)[2] == run.region["calls_status"] == "partial" and "stack-switched" in run.codes


@pytest.mark.parametrize("way", ["down", "up"])
@each_way_of_counting
def test_fibers_are_noticed_without_a_hook(measure, build, engine, way):
    run = measure("-f", "work", "--engine", engine, build("triggers/fibers.c", "-DHIDDEN"), way)
    assert run.region["calls_status"] == "partial" and total(run.region)[2] != "counted"


@pytest.mark.parametrize("way", ["between", "recurse"])
def test_recursion_is_not_taken_for_a_switch_of_stacks(measure, build, engine, way):
    run = measure("-f", "work", "--engine", engine, build("triggers/fibers.c"), way)
    assert total(run.region) == (2, 20, "counted")


def test_the_remedy_for_fibers_works(measure, build):
    run = measure("-f", "main", build("triggers/fibers.c"), "down")
    assert total(run.region)[::2] == (1, "counted")


def test_goroutines_that_wait_inside_mark_the_calls(measure, build):
    program = build("triggers/goroutines.go")
    run = measure("-f", "main.waits", program)
    assert (run.status, run.region["calls_status"], total(run.region)[2]) == (0, "partial", "partial")
    assert re.search(r"^total +≥\d+ ", run_hwmon("-f", "main.waits", program).stderr, re.M)


@pytest.mark.parametrize(
    ("way", "engine", "expected"),
    [
        ("throw", "ring", (1, 0, "partial")),
        ("throw", "ptrace", (1, 10, "counted")),
        ("stay", "ring", (1, 10, "counted")),
    ],
)
def test_call_that_seems_open_at_the_end_of_an_attach(start, attach, build, way, engine, expected):
    target = start(build("triggers/open_at_the_end.cpp", "-Wl,-z,now"), way)
    hwmon = attach(target, "-f", "work", "--engine", engine)
    target.tell()
    target.expect("ready")
    run = hwmon.end()
    assert total(run.region) == expected
    assert ("--engine ptrace" in run.note("exit-unseen")) == (expected[2] == "partial")


def test_open_call_gets_nothing_that_runs_while_hwmon_leaves(start, attach, build, engine):
    target = start(build("triggers/mostly_inside.c"))
    for _ in range(3):
        options = "-f", "work", "-e", "page-faults", "--engine", engine
        hwmon = attach(target, *options, change=SLOW_TO_LEAVE)
        wait_until_it_has_run(target.pid)
        assert total(hwmon.end().region)[1] == 0


def test_child_forked_inside_an_attached_call(start, attach, build, engine):
    target = start(build("triggers/exits.c", "-O2"), "wait", "split")
    hwmon = attach(target, "-f", "split", "--engine", engine)
    target.tell()
    run = hwmon.finish()
    parent, child = values(run.region)
    assert parent < 50 and 300 <= child < 350 and total(run.region)[::2] == (2, "counted")


def test_entry_point_lasts_to_the_end(measure, build):
    run = measure("-f", "program:*", build("workers.c"))
    start = next(region for region in run.report["regions"] if region["name"] == "_start")
    assert (run.status, total(start)[::2]) == (0, (1, "counted"))
