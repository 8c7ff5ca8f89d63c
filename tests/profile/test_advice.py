"""What a profile suggests, what --top takes from it, and how both are shown."""

import json
import re
import shlex
import shutil
import time

import pytest

from tests.profile.support import about, milliseconds
from tests.support import run_hwmon

NAMELESS_MS = 340
"""The CPU time of the function without a name in nameless.c."""


def names(run):
    return [region["name"] for region in run.report["regions"]]


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_instances_have_rows_and_regions_of_their_own(measure, build, compiler):
    program = build("profile/instances.cpp", "-O2", "-g", compiler=compiler)
    heavy, light = measure("--smpl-per-function", program).report["profile"]["hotspots"][:2]
    assert heavy["function"].startswith("repeat<heavy::") and light["function"].startswith("repeat<light::")
    run = measure("--top", 2, program)
    times = {
        region["name"]: region["total"]["counts"]["task-clock"]["value"] for region in run.report["regions"]
    }
    assert times == {heavy["function"]: about(300e6), light["function"]: about(100e6)}


def test_the_suggested_command_counts_what_it_says(build, scratch):
    text = run_hwmon("--profile", build("profile/instances.cpp", "-O2")).stderr
    _, *words = shlex.split(text.partition("exactly, by thread:\n")[2].replace("\\\n", ""))
    report = json.loads(run_hwmon("--format=json", *words).stderr)
    assert [region["total"]["calls"] for region in report["regions"]] == [1, 1]


def test_a_tiny_function_is_passed_over_for_its_caller(measure, build):
    run = measure("--top", 2, build("profile/shapes.c", "-O2"), "tiny")
    assert names(run)[0] == "coarse" and "tiny" not in names(run)
    assert int(re.search(r"with (\d+)% of the time", run.note("top-chosen"))[1]) > 85


def test_shares_are_of_the_whole_process(measure, build):
    program = build("profile/nameless.c", "-O2", "-rdynamic", "-s")
    run = measure("--profile", program)
    assert run.report["profile"]["unnamed_percent"] == about(85) and "--symbol-file" in run.note(
        "unnamed-samples"
    )
    top = run_hwmon("--top", 2, program)
    # That share is of the first run's wall time, and any wait for a CPU may have fallen in the two functions.
    wall_ms = float(top.stdout.split()[0])
    covered = int(re.search(r"with (\d+)% of the time", top.stderr)[1]) / 100
    assert (1 - covered) * wall_ms > 0.8 * NAMELESS_MS
    assert "minor itself" not in top.stderr
    text = run_hwmon("-f", "minor", "-f", "other", "-f", "printf", "-f", "puts", "-f", "exit", program).stderr
    assert float(re.search(r"^minor .* ([\d.]+)% ", text, re.MULTILINE)[1]) == about(10, 0.3)


@pytest.mark.parametrize("option", [("--profile",), ("--top", 3)], ids=str)
def test_a_running_process_needs_no_time(measure, start, build, option):
    target, began = start(build("profile/pool.c", "-O2"), 2, 1, 0), time.monotonic()
    run = measure(*option, "-p", target.pid)
    assert run.status == 0 and run.report["elapsed_ns"] >= 3e9 and time.monotonic() - began < 60
    # The thread's own loop has begun already, and would never fire.
    assert (run.report["profile"] or {"suggested": names(run)})["suggested"] == ["hot"]


def test_each_interval_has_its_hot_functions(start, launch, build, scratch):
    target = start(build("profile/pool.c", "-O2"), 0, 1, 0)
    text = run_hwmon("--profile", "--print-interval", 300, "-t", 1, "-p", target.pid).stderr
    intervals = text.partition("Where the time went")[0]
    samples = list(map(int, re.findall(r"^hot +pool +(\d+)", intervals, re.MULTILINE)))
    assert len(samples) >= 2 and max(samples) < 0.8 * sum(samples)


def test_runs_add_up_and_a_saved_profile_reads_the_same(measure, build, scratch):
    run = measure("--profile", "-r", 2, build("profile/instances.cpp", "-O2"))
    assert milliseconds(run, "main", "heavy") == about(600)
    again = run_hwmon("--format=json", "--report", scratch / "report0.json")
    assert json.loads(again.stdout)["profile"] == run.report["profile"]
    assert "all threads of 2 runs" in run_hwmon("--report", scratch / "report0.json").stdout


def test_a_programs_name_stays_text(build, scratch):
    program = shutil.copy(build("profile/instances.cpp", "-O2", "-s"), scratch / "a\x1b[2J $(b)")
    text = run_hwmon("--profile", program).stderr
    assert "Where the time went" in text and "\x1b" not in text


@pytest.mark.parametrize("other", ["-f main", "--top 3", "--system-wide"])
def test_what_cannot_go_with_a_profile_is_refused(other):
    run = run_hwmon("--profile", *other.split(), "true")
    assert run.status == 2 and "--profile cannot go with" in run.stderr
