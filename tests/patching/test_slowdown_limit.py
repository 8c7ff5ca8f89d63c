"""Past the slowdown limit, brief functions are only counted. And a reading waits for the work before it."""

import os
import signal
import subprocess

import pytest

from tests.support import status_field, total, wait_until_it_has_run, wait_until_untraced

CALLS = 3_000_000
THREADS, PAGES = 2, 200


@pytest.fixture
def brief(build):
    return build("limit/brief.cpp", "-O2", "-g", "-Wl,-z,now")


def regions_of(run):
    return {region["name"]: region for region in run.report["regions"]}


@pytest.mark.parametrize(
    ("mode", "calls"),
    [
        ("leaf", {"brief_leaf": 1}),
        ("signals", {"brief_leaf": 1}),
        ("exec", {"brief_leaf": 1}),
        ("tail", {"brief_tail": 1, "brief_leaf": 1}),
        ("recursive", {"brief_recursive": 1}),
        ("others", {"brief_mutual": 1, "brief_pointed": 1, "brief_outer": 1, "brief_leaf": 1}),
        ("throwing", {"brief_throwing": 1}),
        ("inlined", {"brief_leaf": 2}),
        ("flags", {"brief_flags": 1}),
    ],
)
def test_calls_stay_exact(measure, brief, mode, calls):
    run = measure("-e", "page-faults", "-f", "caller", "-f", "program:brief_*", brief, mode, CALLS)
    assert run.stdout == subprocess.check_output([brief, mode, str(CALLS)], text=True)
    regions = regions_of(run)
    for name, each_round in calls.items():
        region = regions[name]
        assert (region["throttled"], region["calls_status"]) == (True, "counted")
        assert [row["calls"] for row in region["threads"] if row["calls"]] == [each_round * CALLS] * THREADS
        assert region["total"]["invocations"] == each_round * CALLS * THREADS
        assert total(region)[2] == "partial"
        assert name in run.note("throttled")
    assert (regions["caller"]["throttled"], total(regions["caller"])[0]) == (False, THREADS)


AS_IF_INSTRUCTIONS_WERE_COUNTED = """
from hwmon.triggers.patch.runtime import events
events.counts_steps = lambda _: True
"""


@pytest.mark.parametrize("mode", ["others", "recursive", "inlined"])
def test_shortcuts_that_add_up_their_steps_count_the_same(measure, brief, mode):
    arguments = "-e", "page-faults", "-f", "program:brief_*", brief, mode, CALLS // 2
    runs = measure(*arguments), measure(*arguments, change=AS_IF_INSTRUCTIONS_WERE_COUNTED)
    plain, adding = ({name: total(region)[0] for name, region in regions_of(run).items()} for run in runs)
    assert adding == plain and runs[1].stdout == runs[0].stdout and "throttled" in runs[1].codes


def test_cost_shows_in_the_caller(measure, brief):
    options = "-e", "page-faults", "-f", "caller", "-f", "program:brief_fau*"
    timed = measure(*options, "--slowdown-limit", "none", brief, "faulting", CALLS)
    limited = measure(*options, brief, "faulting", CALLS)
    assert not regions_of(timed)["brief_faulting"]["throttled"]
    assert total(regions_of(timed)["brief_faulting"])[1:] == (
        pytest.approx(PAGES * THREADS, abs=4),
        "counted",
    )
    faults = regions_of(limited)["caller"]["total"]["counts"]["page-faults"]
    assert (faults["value"], faults["status"]) == (pytest.approx(PAGES * THREADS, abs=6), "counted")
    assert faults["self"] == faults["value"]
    assert [node["path"] for node in limited.report["tree"]] == [["caller"]]
    assert "--slowdown-limit none" in limited.note("throttled")


@pytest.mark.parametrize(
    ("options", "calls", "is_throttled"),
    [
        (("-f", "brief_leaf"), CALLS, False),
        (("-f", "brief_le*", "--engine", "patch"), CALLS, False),
        (("-f", "brief_le*"), 20_000, False),
        (("-f", "brief_leaf", "--slowdown-limit", " 25 % "), CALLS, True),
        (("-f", "brief_le*", "--slowdown-limit", "0"), CALLS, True),
    ],
)
def test_where_the_limit_applies(measure, brief, options, calls, is_throttled):
    region = measure(*options, brief, "leaf", calls).region
    assert (region["throttled"], total(region)[0]) == (is_throttled, THREADS * calls)


def test_first_thread_has_room_for_the_tree_of_a_glob(measure, build):
    globs = "-f", "program:left_*", "-f", "program:right_*"
    run = measure("-e", "page-faults", *globs, "--slowdown-limit", "none", build("limit/paths.c", "-O2"))
    assert len(run.report["tree"]) == 2**14 - 2
    assert all(region["total"]["wall_per_call"] for region in run.report["regions"])


def test_trace_says_why_it_lacks_throttled_calls(measure, brief, scratch):
    run = measure("--trace", scratch / "trace.json", "-f", "brief_le*", brief, "leaf", CALLS)
    assert run.note("trace-incomplete").startswith("The trace has only the first calls of brief_leaf")


def test_limits_on_calls_still_hold(measure, brief):
    region = measure(
        "-f", "brief_le*", "--skip-calls", 5, "--max-calls", CALLS - 100, brief, "leaf", CALLS
    ).region
    assert (region["throttled"], total(region)[0]) == (True, THREADS * (CALLS - 100))


def test_attaching_leaving_and_dying_while_calls_are_only_counted(start, attach, brief):
    target = start(brief, "serving", 10_000)
    pid = target.pid
    for is_killed in (False, True, False):
        hwmon = attach(target, "-f", "brief_leaf", "-f", "brief_recursive")
        wait_until_it_has_run(pid, 0.5)
        if is_killed:
            os.kill(int(status_field(pid, "TracerPid")), signal.SIGKILL)
            hwmon.process.wait()
        else:
            assert all(region["throttled"] for region in hwmon.end().report["regions"])
        wait_until_untraced(pid)
    target.tell()
    assert target.finish().status == 0


def test_function_that_waits_for_memory_gets_that_time(measure, build):
    regions = regions_of(measure("-f", "search", "-f", "find", build("limit/misses.c", "-O2")))
    # Without the fence it has about a fifth. The rest is the probes' own, and less where memory is slower.
    assert total(regions["find"], "task-clock")[1] > 0.6 * total(regions["search"], "task-clock")[1]
