"""-r, --exact, --report, --baseline and --fail-above, through the command line."""

import csv
import json
import os
import re

import pytest

from tests.support import run_hwmon, total, values


@pytest.fixture
def baseline(workers, scratch):
    run_hwmon("-o", scratch / "baseline.json", *workers)
    return scratch / "baseline.json"


def test_repeat_gives_mean_and_spread(measure, steps):
    run = measure("-r", 3, *steps, input="100 0 200 0 300 0\n")
    spread = run.region["total"]["counts"]["page-faults"]["spread"]
    assert (run.report["runs"], values(run.region)) == (3, [200])
    assert spread == {"n": 3, "mean": 200, "stddev": 100, "min": 100, "max": 300}


def test_exact_runs_once_when_everything_fits(measure, workers):
    run = measure("--exact", "-e", "minor-faults", *workers)
    assert (run.stdout, values(run.region, "minor-faults")) == ("done\n", [100, 200, 300, 400])


@pytest.mark.parametrize("format", ["table", "pfmon", "csv", "json"])
def test_a_saved_result_is_shown_in_any_format(baseline, format):
    run = run_hwmon("--report", baseline, "--format", format)
    assert run.status == 0
    assert {"100", "200", "300", "400"} <= set(re.findall(r"\d+", run.stdout))
    if format == "json":
        assert run.stdout == baseline.read_text()


def test_ranks_are_merged(workers, scratch):
    for rank in range(3):
        run_hwmon(
            "-o", scratch / "%r.json", *workers, 10 * (rank + 1), env=os.environ | {"PMI_RANK": str(rank)}
        )
    run = run_hwmon("--report", *scratch.iterdir(), "--format=json", "--metric", "half=page-faults/2")
    (region,) = json.loads(run.stdout)["regions"]
    assert (total(region), region["total"]["metrics"]["half"]) == ((12, 600, "counted"), 300)
    assert region["total"]["counts"]["page-faults"]["spread"]["stddev"] == 100
    assert [thread["rank"] for thread in region["threads"]] == [0] * 5 + [1] * 5 + [2] * 5


def test_the_change_is_in_every_format(workers, baseline):
    def output(format):
        return run_hwmon("-o-", "--format", format, "--baseline", baseline, *workers, 150).stdout[
            len("done\n") :
        ]

    (change,) = json.loads(output("json"))["baseline"]["changes"]
    assert [change[name] for name in ("before", "after", "percent", "verdict")] == [1000, 1500, 50, "higher"]
    assert list(csv.DictReader(output("csv").splitlines()))[-1]["change_percent"] == "50.0"
    assert re.search(r"1,000 +1,500 +\+50.0% +higher", output("table"))
    assert "1000 -> 1500 +50.00% higher" in output("pfmon")


@pytest.mark.parametrize(("arguments", "status"), [([102], 0), ([50], 0), ([103], 123), ([103, 9], 9)])
def test_the_gate(measure, workers, baseline, arguments, status):
    run = measure("--baseline", baseline, "--fail-above", "Page-Faults=2", *workers, *arguments)
    assert (run.status, "above the limit of 2%" in run.stderr) == (status, status != 0)


def test_a_baseline_at_other_levels_gets_a_warning(measure, workers, baseline):
    def codes(*levels):
        run = measure(*levels, "--baseline", baseline, *workers)
        return {note["code"] for note in run.report["baseline"]["notes"]}, run.report["events"][0]

    assert codes("-u") == (set(), {"name": "page-faults", "unit": None, "scope": "thread"})
    found, event = codes("-uk")
    if os.geteuid() != 0 and "levels" not in event:
        pytest.skip("this user may not count at kernel level")
    assert "levels-differ" in found and event["levels"] == "uk"


def test_the_gate_works_on_saved_results(workers, baseline, scratch):
    run_hwmon("-o", scratch / "new.json", *workers, 110)
    run = run_hwmon("--report", scratch / "new.json", "--baseline", baseline, "--fail-above", "page-faults=2")
    assert (run.status, "+10.0%" in run.stdout) == (123, True)


@pytest.mark.parametrize("options", [["-f", "work", "-e", "task-clock"], ["-e", "page-faults"]])
def test_a_gate_that_cannot_be_checked_does_not_pass(workers, baseline, options):
    run = run_hwmon("--baseline", baseline, "--fail-above", "page-faults=1000", *options, workers[-1])
    assert (run.status, "cannot be checked" in run.stderr) == (125, True)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:200], "cut short"),
        (lambda text: text.replace('"schema": 1', '"schema": 2'), "newer hwmon"),
        (lambda text: text.replace("page-faults", "other"), "the baseline has only other"),
    ],
)
def test_a_bad_baseline_is_refused_before_the_start(workers, baseline, damage, message):
    baseline.write_text(damage(baseline.read_text()))
    run = run_hwmon("--baseline", baseline, "--fail-above", "page-faults=2", *workers)
    assert (run.status, run.stdout, message in run.stderr) == (2, "", True)


def test_a_run_can_replace_its_own_baseline(workers, baseline):
    run_hwmon("--baseline", baseline, "-o", baseline, *workers, 200)
    assert json.loads(baseline.read_text())["baseline"]["changes"][0]["percent"] == 100
