"""Sampling finds the function to trigger on."""

import os
import subprocess

import pytest

from tests.support import need_program, wait_until_it_has_run


def shares(profile):
    return {spot["function"]: 100 * spot["samples"] / profile["samples"] for spot in profile["hotspots"]}


@pytest.fixture
def program(build):
    return build("session/shares.c", "-fno-omit-frame-pointer", "-O0")


def test_shares_per_thread(measure, program, ordinary_user):
    profile = measure("--smpl-per-function", program, **ordinary_user).report["profile"]
    busy = max(profile["threads"], key=lambda thread: thread["samples"])
    assert profile["lost"] == 0 and busy["tid"] != busy["pid"]
    for found in (shares(profile), shares(busy)):
        assert (found["seventy"], found["thirty"]) == (pytest.approx(70, abs=5), pytest.approx(30, abs=5))


def test_shares_match_perf_record(measure, program, scratch):
    perf, data = need_program("perf"), scratch / "perf.data"
    subprocess.run([perf, "record", "-qN", "-e", "task-clock:u", "-o", data, program], check=True)
    theirs = subprocess.check_output([perf, "script", "-i", data, "-F", "ip,sym"], text=True).splitlines()
    ours = shares(measure("-e", "task-clock", "--smpl-per-function", program).report["profile"])
    for function in ("seventy", "thirty"):
        share = 100 * sum(line.endswith(function) for line in theirs) / len(theirs)
        assert ours[function] == pytest.approx(share, abs=5)


def test_only_inside_a_region(measure, program):
    found = shares(measure("--smpl-per-function", "-f", "thirty", program).report["profile"])
    assert found["thirty"] > 90 and "seventy" not in found


@pytest.mark.parametrize("option", ["--long-smpl-periods", "--short-smpl-periods"])
def test_period_and_top(measure, build, option):
    """A thread counts towards its next sample on each CPU apart, so the numbers are exact only on one."""
    options = "-e", "page-faults", option, 10, "--smpl-show-top", 1, "-f", "work"
    on_one_cpu = "--cpu-list", min(os.sched_getaffinity(0)), "--pin-command"
    profile = measure(*options, *on_one_cpu, build("workers.c")).report["profile"]
    assert (profile["event"], profile["period"], shares(profile)) == ("page-faults", 10, {"work": 100})
    assert sorted(thread["samples"] for thread in profile["threads"]) == [10, 20, 30, 40]


def test_resolve_addresses_gives_them_as_nm_does(measure, program):
    symbols = subprocess.check_output([need_program("nm"), "-S", program], text=True).split()
    start, size = (int(word, 16) for word in symbols[symbols.index("seventy") - 3 :][:2])
    top = measure("--resolve-addresses", program).report["profile"]["hotspots"][0]
    assert top["function"] == "seventy" and start <= top["address"] < start + size


def test_folded_stacks(measure, program, scratch):
    run = measure("--smpl-outfile", scratch / "stacks", program)
    stacks = dict(line.rsplit(" ", 1) for line in (scratch / "stacks").read_text().splitlines())
    assert sum(map(int, stacks.values())) == run.report["profile"]["samples"]
    top = max(stacks, key=lambda stack: int(stacks[stack]))
    assert top.startswith("shares;") and top.endswith(";rounds;seventy")


def test_attached(start, attach, build):
    target = start(build("triggers/hot.c"), 1, 0)
    hwmon = attach(target, "--smpl-per-function")
    wait_until_it_has_run(target.pid, seconds=0.3)
    profile = hwmon.end().report["profile"]
    assert set(shares(profile)) == {"mix", "run"}


def test_no_samples_is_explained(measure):
    assert "no-samples" in measure("--long-smpl-periods", 10**12, "true").codes


def test_time_in_the_kernel_is_pointed_out(measure):
    dd = "dd", "if=/dev/urandom", "of=/dev/null", "bs=1M", "count=100"
    assert "-uk" in measure("-e", "task-clock", "--smpl-per-function", *dd).note("samples-incomplete")


def test_stripped_hot_code_is_pointed_out(measure, build):
    run = measure("--smpl-per-function", build("session/shares.c", "-s"))
    assert "--symbol-file" in run.note("unnamed-samples")
