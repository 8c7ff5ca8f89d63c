"""No signal handler, unwinder or user-level scheduler sees a probe, and signals arrive as they were sent."""

import pytest

from tests.support import total
from tests.unnoticed.checks import FAULTS, ask, assert_patched, assert_right_or_marked

pytestmark = pytest.mark.hardware("patching")

FIBERS = 8
at_each_level = pytest.mark.parametrize("level", ["-O0", "-O2"])


def numbers(run):
    assert run.status == 0, run
    return [int(word) for word in run.stdout.removeprefix("ready").split()]


@at_each_level
def test_preempted_fibers(measure, program, level):
    run = measure(*FAULTS, "-f", "work", program("preempted.c", level), input="run\nrun")
    assert_right_or_marked(run.region, numbers(run)[-1])
    assert run.region["engine"] == "patch"


@at_each_level
def test_fibers_that_were_parked_in_the_first_bytes_before_the_attach(start, attach, program, level):
    target = start(program("preempted.c", level), "park")
    before = int(target.expect(""))
    hwmon = attach(target, *FAULTS, "-f", "work")
    target.tell("run")
    calls = numbers(target.finish())[-1] - before
    # Each fiber may have been in a call already.
    assert_right_or_marked(hwmon.finish().region, *range(calls - FIBERS, calls + 1))


@at_each_level
def test_fibers_that_were_parked_under_hwmon_resume_after_it_has_left(start, attach, program, level):
    target = start(program("preempted.c", level))
    assert target.expect("") == "0"
    hwmon = attach(target, *FAULTS, "-f", "work")
    calls = int(ask(target, "run"))
    run = hwmon.end()
    target.tell("run")
    assert numbers(target.finish())[-1] > calls
    # Each fiber may be in a call still.
    assert_right_or_marked(run.region, *range(calls, calls + FIBERS + 1))
    assert run.region["engine"] == "patch"


@pytest.mark.parametrize("function", ["work", "cbrt"])
def test_thread_that_is_cancelled_at_any_instruction_runs_its_destructors(measure, program, function):
    run = measure(*FAULTS, "-f", function, program("cancelled.cpp"))
    assert run[:2] == (0, "40 destroyed\n")
    assert total(run.region)[0] >= 40 * 500 and run.region["engine"] == "patch"


def test_profiler_in_the_program_sees_only_the_programs_code(measure, program):
    run = measure(*FAULTS, "-f", "work", program("profiled.c"))
    in_unknown_code, cut_backtraces, calls = numbers(run)
    assert (in_unknown_code, cut_backtraces) == (0, 0)
    assert_patched(run.region, calls)


def test_handler_that_calls_the_counted_functions(measure, program):
    run = measure(*FAULTS, "-f", "work,touching", program("handler_calls.c", "-rdynamic"))
    by_loop, by_handler = numbers(run)
    work, touching = run.report["regions"]
    assert by_handler > 0 and total(touching) == (200, 200, "counted")
    assert_patched(work, by_loop + by_handler)


def test_handler_that_leaves_by_siglongjmp(measure, program):
    run = measure(*FAULTS, "-f", "work,touching", program("handler_jumps.c"))
    at_least, at_most = numbers(run)
    work, touching = run.report["regions"]
    assert at_least <= total(work)[0] <= at_most and total(touching) == (10, 10, "counted")
    assert (work["calls_status"], work["engine"]) == ("counted", "patch")


@pytest.mark.parametrize("addressee", ["thread", "process", "thread that-blocks-others"])
def test_queued_signals_keep_their_order_and_information(measure, program, addressee):
    run = measure(*FAULTS, "-f", "work", program("queued_signals.c"), *addressee.split())
    (calls,) = numbers(run)
    assert_patched(run.region, calls)


def test_signals_for_a_process_with_several_threads_arrive_once(measure, program):
    run = measure(*FAULTS, "-f", "work", program("process_signals.c"))
    (calls,) = numbers(run)
    assert_patched(run.region, calls)
