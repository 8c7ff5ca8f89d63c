"""The levels, and the long names of options that other tests give by their letters."""

import json

import pytest

from tests.support import run_hwmon, total, values


@pytest.fixture
def levels(build):
    """Arguments that count 100 page faults at user level and 30 at kernel level."""
    if run_hwmon("-k", "-e", "page-faults", "true").status:
        pytest.skip("this user may not count at kernel level")
    return ["-f", "work", build("cli/levels.c")]


@pytest.mark.parametrize(
    ("options", "faults"),
    [
        ("", 100),
        ("-u", 100),
        ("-k", 30),
        ("-uk", 130),
        ("--user-level", 100),
        ("--kernel-level", 30),
        ("--priv-levels=uk", 130),
    ],
)
def test_levels(measure, levels, options, faults):
    assert total(measure(*options.split(), "-e", "page-faults", *levels).region) == (1, faults, "counted")


def test_each_set_has_its_own_level(measure, levels):
    region = measure("-e", "page-faults", "-e", "minor-faults", "--priv-levels", "k,u", *levels).region
    assert (values(region), values(region, "minor-faults")) == ([30], [100])


def test_long_names_of_a_run(workers, scratch):
    options = "--function=work", "--events=page-faults", "--repeat=2", f"--outfile={scratch}/a.json"
    run = run_hwmon(*options, workers[-1])
    (region,) = json.loads((scratch / "a.json").read_text())["regions"]
    assert (run.stdout, values(region)) == ("done\n" * 2, [100, 200, 300, 400])


def test_long_names_of_an_attach(measure, start, build):
    target = start(build("workers.c"), "threads", "wait")
    run = measure("--attach-task", target.pid, "--session-timeout", 0.2)
    assert (run.status, run.report["pid"], run.report["exit"]) == (0, target.pid, None)
    assert run.report["elapsed_ns"] >= 200_000_000


@pytest.mark.parametrize(
    ("option", "answer"),
    [
        ("--long-show-events=^task-clock$", "unit       ns"),
        ("--event-info=task-clock", "unit       ns"),
        ("--info", "perf_event_paranoid"),
    ],
)
def test_long_names_of_the_listings(option, answer):
    assert answer in run_hwmon(option).stdout
