"""No loop runs in the cache line of an armed debug register, or its time is marked."""

import pytest

from tests.support import total

EVENTS = "-e", "task-clock,page-faults"
SHOW_REGISTERS = """
import sys
from hwmon.kernel.arch import arch
arm = arch.DebugRegisters.arm
def show(registers, points):
    print("armed", len(points), file=sys.stderr, flush=True)
    arm(registers, points)
arch.DebugRegisters.arm = show
"""


@pytest.fixture
def program(build):
    return build("triggers/cache_lines.c", "-Os", "-fno-toplevel-reorder")


def statuses(row):
    return tuple(row["counts"][event]["status"] for event in ("task-clock", "page-faults"))


def slowed(run):
    """Such brief calls may be marked for the cost of their hits too, so the note is what tells."""
    return {line.partition(",")[0] for line in run.note("loop-slowed").splitlines()}


@pytest.mark.parametrize(
    ("function", "engines"),
    [
        ("leaf", {"ring"}),
        ("calls_anything", {"ring", "ptrace"}),
        ("calls_neighbour", {"ring", "ptrace"}),
        ("repeats_neighbour", {"ring", "ptrace"}),
        ("far_from_both_ends", set()),
        ("ignores_neighbour", set()),
    ],
)
@pytest.mark.parametrize("engine", ["ring", "ptrace", "software"])
def test_which_regions_are_slowed(measure, program, function, engines, engine):
    run = measure("-f", function, *EVENTS, "--engine", engine, program)
    assert slowed(run) == ({function} if engine in engines else set())
    assert total(run.region)[::2] == (5, "counted")


def test_only_times_are_marked_in_every_row_and_node(measure, program):
    run = measure("-f", "until_a_tick", "-f", "main", *EVENTS, "--engine", "ring", program)
    assert slowed(run) == {"until_a_tick", "main"}
    assert "--engine patch" in run.note("loop-slowed")
    rows = [row for region in run.report["regions"] for row in (region["total"], *region["threads"])]
    assert {statuses(row) for row in (*rows, *run.report["tree"])} == {("approximate", "counted")}


def test_entry_is_disarmed_during_a_call_that_cannot_come_back_to_it(measure, program):
    def armed_in_first_call(function):
        run = measure("-f", function, *EVENTS, "--engine", "ptrace", program, change=SHOW_REGISTERS)
        return [line for line in run.stderr.splitlines() if line.startswith("armed")][1]

    assert (armed_in_first_call("leaf"), armed_in_first_call("calls_anything")) == ("armed 1", "armed 2")


def test_entry_is_armed_again_for_a_signal_handler(measure, program):
    run = measure("-f", "until_a_tick", *EVENTS, "--engine", "ptrace", program)
    assert (slowed(run), total(run.region)[::2]) == ({"until_a_tick"}, (3, "counted"))


def test_return_address_is_disarmed_before_the_callers_loop(measure, program):
    run = measure("-f", "caller", "-f", "far_from_both_ends", *EVENTS, "--engine", "ptrace", program)
    assert not slowed(run)
    assert [total(region)[0] for region in run.report["regions"]] == [5, 5]


def test_stop_of_a_span(measure, program):
    span = "--trigger-code-start", "leaf", "--trigger-code-stop", "ignores_neighbour"
    run = measure(*span, *EVENTS, program)
    assert (run.region["engine"], slowed(run)) == ("ptrace", {"leaf..ignores_neighbour"})


@pytest.mark.parametrize(("function", "engine"), [("leaf", "ptrace"), ("far_from_both_ends", "ring")])
def test_auto_takes_the_engine_that_leaves_the_loop_alone(measure, program, function, engine):
    run = measure("--trigger-code-start", function, "--trigger-code-stop", function, *EVENTS, program)
    assert (run.region["engine"], slowed(run)) == (engine, set())


def test_attached_process_keeps_the_ring(start, attach, program):
    target = start(program, "wait")
    hwmon = attach(target, "--trigger-code-start", "leaf", "--trigger-code-stop", "leaf", *EVENTS)
    target.tell()
    run = hwmon.finish()
    assert (run.region["engine"], slowed(run)) == ("ring", {"leaf"})


@pytest.mark.parametrize("engine", ["ring", "ptrace"])
def test_loop_outside_any_region_gets_a_note(measure, program, engine):
    def note(function):
        return measure("-f", function, *EVENTS, "--engine", engine, program).note("loop-beside-breakpoint")

    assert "A loop in unrelated " in note("ignores_neighbour")
    assert not note("leaf")
