"""Time off the CPU has a path and a reason, and the target is not stopped for that."""

import os

import pytest

from tests.profile.support import about, milliseconds, nodes
from tests.support import run_hwmon, stat_fields, status_field, wait_until, wait_until_it_has_run

CAUSES = {
    "for_timer": "sleep",
    "for_mutex": "lock",
    "for_rwlock": "lock",
    "for_pipe": "io",
    "for_thread": "condition",
    "for_semaphore": "lock",
    "for_signalling": "condition",
    "for_event": "poll",
    "for_nothing": "sleep",
    "for_child": "condition",
    "many_naps": "sleep",
}


@pytest.mark.parametrize("flags", ["-O2", "-O0"])
def test_each_sleep_has_its_path_and_reason(measure, build, ordinary_user, flags):
    """Without optimisation, frames go by a register that the kernel does not tell of a sleeper."""
    run = measure("--profile", build("profile/sleeps.c", flags), **ordinary_user)
    own_times = {name: float(ms) for name, ms in map(str.split, run.stdout.splitlines())}
    for function, cause in CAUSES.items():
        waited = sum(milliseconds(run, "main", function, field=field) for field in (cause, "runnable"))
        assert waited == about(own_times[function], 0.25), function
        assert milliseconds(run, "main", function, field=cause) > 50, function


def test_all_of_each_threads_life_is_accounted_for(measure, build):
    run = measure("--profile", build("profile/sleeps.c", "-O2"))
    profile = run.report["profile"]
    first = next(thread for thread in profile["threads"] if thread["tid"] == run.report["pid"])
    assert first["wall_ns"] == about(run.report["elapsed_ns"], 0.1)
    roots = [node for node in profile["tree"] if len(node["path"]) == 1]
    assert sum(node["wall_ns"] for node in roots) == about(
        sum(t["wall_ns"] for t in profile["threads"]), 1e-6
    )
    seen = {()}
    for node in profile["tree"]:
        assert tuple(node["path"][:-1]) in seen and node["wall_ns"] == sum(node["wall_split"].values())
        seen.add(tuple(node["path"]))


def test_threads_that_share_a_cpu_are_ready_and_not_asleep(measure, build):
    cpu = min(os.sched_getaffinity(0))
    run = measure("--profile", "--cpu-list", cpu, "--pin-command", build("profile/pool.c", "-O2"), 0, 3, 30)
    (hot,) = nodes(run, "busy", "hot")
    assert hot["cpu_ns"] / 1e6 == about(450) and hot["wall_split"]["runnable"] > 1.5 * hot["cpu_ns"]
    assert hot["wall_split"]["cpu"] + hot["wall_split"]["runnable"] == about(hot["wall_ns"], 0.02)


def test_sleepers_are_not_woken_or_traced(start, attach, build):
    target = start(build("profile/pool.c", "-O2"), 1, 1, 0)
    sleeper = sorted(map(int, os.listdir(f"/proc/{target.pid}/task")))[1]
    wait_until(lambda: stat_fields(sleeper)[0] == "S", "the thread to sleep")
    before = status_field(sleeper, "voluntary_ctxt_switches")
    hwmon = attach(target, "--profile", "-t", 60)
    wait_until_it_has_run(target.pid, seconds=0.3)
    assert int(status_field(sleeper, "TracerPid")) == 0
    run = hwmon.end()
    assert status_field(sleeper, "voluntary_ctxt_switches") == before
    assert milliseconds(run, "idle", field="sleep") > 200


@pytest.mark.parametrize("how", ["launched", "attached"])
def test_an_ordinary_user_samples_a_thousand_threads(measure, start, build, ordinary_user, how):
    command = build("profile/pool.c", "-O2"), 1000, 1
    target = (
        (*command, 100) if how == "launched" else ("-t", 1, "-p", start(*command, 0, **ordinary_user).pid)
    )
    run = measure("--profile", *target, **ordinary_user)
    profile = run.report["profile"]
    idle = [thread for thread in profile["threads"] if thread.get("idle_in", [""])[-2:] == ["idle", "pause"]]
    assert len(profile["threads"]) == 1002 and len(idle) > 950
    assert profile["hotspots"][0]["function"] in ("hot", "[kernel]") and "hot" in profile["suggested"]
    assert not {"records-lost", "thread-not-counted"} & set(run.codes)


@pytest.mark.parametrize("how", ["launched", "attached"])
def test_so_do_the_other_options(measure, start, build, ordinary_user, how):
    command = build("profile/pool.c", "-O2"), 200, 1
    target = (
        (*command, 60) if how == "launched" else ("-t", 0.5, "-p", start(*command, 0, **ordinary_user).pid)
    )
    run = measure("--smpl-per-function", *target, **ordinary_user)
    assert run.report["profile"]["hotspots"][0]["function"] == "hot" and "thread-not-counted" not in run.codes


def test_an_idle_pool_takes_one_line(build):
    text = run_hwmon("--profile", build("profile/pool.c", "-O2"), 40, 1, 100).stderr
    paths, _, rest = text.partition("\nthread ")
    assert "40 in pause from idle" in rest and "pause" not in paths and "busy › hot" in paths  # noqa: RUF001
    assert text.count("\n") <= 45


def test_an_ordinary_user_is_told_which_call_the_kernels_time_is_for(measure, build, ordinary_user):
    run = measure("--profile", build("profile/shapes.c", "-O2"), "system-calls", **ordinary_user)
    assert milliseconds(run, "system_calls") == about(2000, 0.1)
    assert milliseconds(run, "in_kernel") > 0.5 * milliseconds(run, "system_calls")
    assert milliseconds(run, "[kernel]") > 0.2 * milliseconds(run, "system_calls")


def test_only_the_time_after_a_delay_is_in_the_profile(measure, build):
    run = measure("--profile", "--trigger-start-delay", "0.6", build("profile/sleeps.c", "-O2"))
    assert not nodes(run, "for_timer") and milliseconds(run, "many_naps", field="wall_ns") > 250


def test_processes_that_end_before_their_first_sample_are_owned_up_to(measure):
    run = measure("--profile", "--long-smpl-periods", 10**8, "sh", "-c", "for i in $(seq 200); do ls; done")
    assert "[not sampled]" in run.note("samples-incomplete") and len(run.report["profile"]["threads"]) > 200


def test_no_slowdown_is_stated_for_very_brief_turns(measure, build):
    report = measure("--profile", build("profile/shapes.c", "-O2"), "brief-turns").report
    assert (report["slowdown_percent"], report["slowdown_status"]) == (None, "not-counted")
    assert report["added_ns"] > 1e6
