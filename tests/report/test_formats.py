"""pfmon lines, CSV and JSON."""

import csv
import json
from collections import Counter

from hwmon.analysis.baseline import compare
from hwmon.report.csv_format import render as render_csv
from hwmon.report.pfmon_format import render as render_pfmon
from hwmon.report.records import WALL_PARTS
from hwmon.report.style import Style
from hwmon.result import NOT_COUNTED, Count, Hotspot, Note, Profile, Status
from tests.report.samples import FAULTS, parallel, region, render_json, result, socket, thread
from tests.support import run_hwmon

MIXED = result(region([None, thread(101, 1234, command="./prog"), NOT_COUNTED], shared=[socket(1, 9)]))


def pfmon(outcome, **style):
    return [
        " ".join(line.split()) for line in render_pfmon(outcome, Style(numbers="plain", **style)).splitlines()
    ]


def records(outcome, comparison=None, **style):
    return list(csv.DictReader(render_csv(outcome, Style(header=True, **style), comparison).splitlines()))


def test_pfmon_lines():
    assert pfmon(MIXED) == [
        "never-ran page-faults worker (100,100,99)",
        "1234 page-faults ./prog (100,101,99)",
        "not-counted page-faults worker (100,102,99)",
        "SOCKET1 9 l3-misses",
    ]
    assert pfmon(MIXED, totals_only=True) == ["1234 page-faults", "9 l3-misses"]


def test_pfmon_extras_are_comments():
    profile = Profile("cpu-clock", 1, 4, 0, (Hotspot("f", "prog", 1),), ())
    outcome = result(region([1], "a"), region([2], "b"), profile=profile, elapsed_ns=3_661_500_000_000)
    lines = pfmon(outcome, header=True, show_time=True)
    assert {"# host: node1", "# region: b", "# 1 25.00% f <prog>", "# real 1h01m01.500s"} < set(lines)
    assert [line[0] for line in lines if line[0] != "#"] == ["1", "2"]


def test_csv_has_a_row_for_each_thread_and_event_and_no_total():
    assert [(r["row"], r["tid"], r["id"], r["value"], r["status"]) for r in records(MIXED)] == [
        ("thread", "100", "", "", "not-counted"),
        ("thread", "101", "", "1234", "counted"),
        ("thread", "102", "", "", "not-counted"),
        ("socket", "", "1", "9", "counted"),
    ]


def test_csv_carries_a_baseline_on_the_total():
    now = result(region([100, 50]))
    *threads, total = records(now, compare(now, result(region([100]))))
    assert [row["baseline"] for row in threads] == ["", ""]
    assert [total[name] for name in ("row", "value", "baseline", "change_percent")] == [
        "total",
        "150",
        "100",
        "50.0",
    ]


def test_csv_text_is_never_a_formula():
    names = ["=1+1", "+a", "-a", "@a", " =a", "\t=a", 'a,"b"\n']
    outcome = result(region([thread(1, -5, comm=name) for name in names]))
    assert [row["comm"] for row in records(outcome)] == [
        "'=1+1",
        "'+a",
        "'-a",
        "'@a",
        "' =a",
        r"'\t=a",
        r'a,"b"\n',
    ]
    assert records(outcome)[0]["value"] == "-5"


def test_json_has_the_fields_of_schema_1():
    outcome = result(region([thread(411, Count(512, Status.SCALED, 0.5), metrics={"odd": float("inf")})]))
    document = json.loads(render_json(outcome._replace(profile=Profile("e", 1, 1, 0, (), (), {"a;b": 1}))))
    assert document["schema"] == 1
    assert document["exit"] == {"code": 0, "signal": None}
    assert document["events"] == [{"name": FAULTS, "unit": None, "scope": "thread"}]
    assert "stacks" not in document["profile"]
    (only,) = document["regions"]
    assert only["sites"] == [{"symbol": "work", "object": "/usr/bin/prog", "kind": "function"}]
    assert only["threads"][0]["counts"] == {FAULTS: {"value": 512, "status": "scaled", "coverage": 0.5}}
    assert only["threads"][0]["metrics"] == {}


def test_csv_has_the_work_the_waiting_and_the_self(build):
    functions = "-f", "worker", "-f", "work", "--engine", "software"
    run = run_hwmon("--format=csv", "-o", "/dev/stderr", "-e", FAULTS, *functions, build("workers.c"))
    rows = list(csv.DictReader(line for line in run.stderr.splitlines() if not line.startswith("hwmon:")))
    outer, inner = (
        [row for row in rows if row["region"] == name and row["value"]] for name in ("worker", "work")
    )
    assert [int(row["value"]) - int(row["self"]) for row in outer] == [100, 200, 300, 400]
    for row in inner:
        assert sum(int(row[part]) for part in WALL_PARTS) == int(row["wall_ns"])


def test_csv_work_and_waiting():
    assert [(row["work_ns"], row["wait_ns"]) for row in records(result(parallel([3, 1])))] == [
        ("3000000", "0"),
        ("1000000", "2000000"),
    ]


def test_csv_gives_a_globs_unused_function_one_row_for_each_event(build):
    library = build("api/fill.c", "-O2", "-shared", "-fPIC")
    options = (
        "--format=csv",
        "-o",
        "/dev/stderr",
        "-e",
        "page-faults,task-clock",
        "-f",
        "unuse*",
        "-f",
        "fill",
    )
    run = run_hwmon(*options, "env", f"LD_PRELOAD={library}", build("workers.c"))
    rows = list(csv.DictReader(line for line in run.stderr.splitlines() if not line.startswith("hwmon:")))
    assert Counter((row["region"], row["row"]) for row in rows) == {
        ("unused", "total"): 2,
        ("fill", "thread"): 10,
    }
    assert {(row["calls"], row["value"], row["status"]) for row in rows} == {("0", "", "not-counted")}


def test_a_globs_many_notes_do_not_flood_stderr(tmp_path):
    notes = tuple(Note("odd", f"f{number} is odd.") for number in range(50))
    (tmp_path / "saved").write_text(render_json(result(region([1]), notes=notes)))
    report = "--format=csv", "--report", tmp_path / "saved"
    *first, last = run_hwmon(*report).stderr.splitlines()
    assert len(first) == 3 and "adds 47 more notes" in last
    assert len(run_hwmon("-v", *report).stderr.splitlines()) == 50
