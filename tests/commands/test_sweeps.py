"""--sweep, --label, limits on more than totals, and large merges, through the command line."""

import csv
import json
import os
import re

import pytest

from hwmon.errors import UsageError
from hwmon.options.parser import parse
from hwmon.report import saved
from tests.report.samples import region, render_json, result, thread
from tests.support import run_hwmon, total


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


@pytest.fixture
def swept(workers):
    """Arguments that count 10 times $OMP_NUM_THREADS page faults."""
    return [*workers[:-1], "sh", "-c", f'exec {workers[-1]} "$OMP_NUM_THREADS"']


def test_a_sweep_is_saved_shown_and_compared_by_label(swept, scratch):
    file, environment = scratch / "sweep.json", os.environ | {"OMP_NUM_THREADS": "7", "KMP_X": "a=b"}
    run = run_hwmon("-r", 2, "--sweep", " OMP_NUM_THREADS = 20, 10,", "-o", file, *swept, env=environment)
    results = lines(file.read_text())
    assert [(each["label"], each["runs"], total(each["regions"][0])[1]) for each in results] == [
        ("OMP_NUM_THREADS=20", 2, 200),
        ("OMP_NUM_THREADS=10", 2, 100),
    ]
    assert run.status == 0 and results[0]["environment"].items() >= {
        ("OMP_NUM_THREADS", "20"),
        ("KMP_X", "a=b"),
    }
    table = run_hwmon("--report", file).stdout
    assert re.search(r"speed-up +efficiency(.*\n){2}(! )?OMP_NUM_THREADS=10 .* ~?1\.00 +~?100% ", table)
    rows = csv.DictReader(run_hwmon("--report", file, "--format=csv").stdout.splitlines())
    assert {row["label"] for row in rows} == {each["label"] for each in results}
    gate = "--baseline", file, "--fail-above", "page-faults=0"
    assert run_hwmon("--sweep", "OMP_NUM_THREADS=10,20", *gate, *swept).status == 0
    refused = run_hwmon("--sweep", "OMP_NUM_THREADS=10,30", *gate, *swept)
    assert (refused.status, refused.stdout, "not OMP_NUM_THREADS=30" in refused.stderr) == (2, "", True)


def test_a_sweep_ends_at_a_failure(scratch):
    run = run_hwmon("--sweep", "CODE=0,3,00", "-o", scratch / "out.json", "sh", "-c", "exit $CODE")
    first, failed = lines((scratch / "out.json").read_text())
    assert (run.status, first["exit"]["code"]) == (3, 0) and "CODE=00" in failed["notes"][-1]["message"]


def test_labels_stand_side_by_side_and_equal_ones_are_ranks(scratch):
    for number, label in enumerate(("old\x1b[2J", "new", "new", None)):
        (scratch / f"{number}.json").write_text(render_json(result(region([10 + number]), label=label)))
    files = sorted(scratch.iterdir())
    shown = lines(run_hwmon("--format=json", "--report", *files).stdout)
    assert [total(each["regions"][0])[1] for each in shown] == [10, 23, 13]
    table = run_hwmon("--report", *files).stdout
    assert "\x1b" not in table and "3.json" in table
    assert run_hwmon("--label", "all", "--report", *files).status == 2


def test_twice_as_costly_and_half_as_often_fails_the_limit_per_call(build, scratch):
    options = "-e", "task-clock", "-f", "work", build("cli/handler.c")
    run_hwmon("-o", scratch / "old.json", *options, 20, 10)
    run = run_hwmon(
        "--baseline", scratch / "old.json", "--fail-above", "task-clock/call=10", *options, 10, 20
    )
    assert run.status == 123 and "task-clock/call in work rose by" in run.stderr


def test_a_formula_is_worked_out_for_the_baseline_too(workers, scratch):
    run_hwmon("-o", scratch / "old.json", *workers)
    gate = "--baseline", scratch / "old.json", "--metric", "kib=4*page-faults", "--fail-above", "kib=5"
    assert run_hwmon(*gate, *workers, 110).status == 123


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("task-clock/call=1,page-faults / CALL=1, wall=1%", ["task-clock/call", "page-faults/CALL", "wall"]),
        ("cpu/event=1,umask=2//call=1,cpu/event=3/=1", ["cpu/event=1,umask=2//call", "cpu/event=3/"]),
        ("a/invocation=1,b/invocation=1,", ["a/invocation", "b/invocation"]),
    ],
)
def test_limits_as_typed(text, names):
    assert parse(["--baseline", "x", "--fail-above", text, "true"]).limits == tuple((n, 1) for n in names)


def test_a_comma_inside_a_value():
    assert parse(["--sweep", r"S=static,dynamic\,4", "true"]).sweep == ("S", ("static", "dynamic,4"))


@pytest.mark.parametrize(
    "options",
    [
        "--sweep 1,2",
        "--sweep N=",
        "--sweep N=1,1",
        "--sweep N=1 --sweep M=2",
        "--sweep N=1 --label a",
        "--ignore-noise",
    ],
)
def test_refusals(options):
    with pytest.raises(UsageError, match=options.split()[0]):
        parse([*options.split(), "true"])


def job(rank, wall=100):
    rows = [thread(tid, 10 * rank + tid, work_ns=7 * rank + tid, wait_ns=1) for tid in (1, 2, 3)]
    return render_json(result(region([*rows, thread(4, None)], active_ns=wall), rank=rank))


def test_a_large_merge_loses_only_its_threads(scratch, monkeypatch):
    path = scratch / "job.json"
    path.write_text("".join(map(job, range(6))))
    (whole,) = saved.load_labelled([str(path)])
    monkeypatch.setattr(saved, "MOST_THREAD_ROWS", 10)
    (brief,) = saved.load_labelled([str(path)])
    (expected,), (found,) = whole.regions, brief.regions
    assert (len(expected.threads), found.threads, brief.notes[-1].code) == (24, (), "threads-left-out")
    assert (found.total.counts, len(found.ranks)) == (expected.total.counts, 6)
    assert (
        found.total.metrics == pytest.approx(expected.total.metrics)
        and "work-imbalance" in found.total.metrics
    )
    path.write_text(path.read_text().replace('"work_ns": 36', '"work_ns": "36"'))
    with pytest.raises(UsageError, match="should be a number"):
        saved.load_labelled([str(path)])


def test_a_repeated_job_knows_its_noise(scratch):
    path = scratch / "job.json"
    path.write_text("".join(job(rank, wall + rank) for wall in (90, 100, 110) for rank in range(2)))
    (merged,) = saved.load_labelled([str(path)])
    assert merged.regions[0].total.spreads["wall"] == (3, 101, 10, 91, 111)
