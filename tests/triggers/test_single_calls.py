"""Each call's wall time, the slowest calls, invocations, and the trace."""

import json
import mmap
import os
import random
import shutil
import time
from collections import Counter

import pytest

from hwmon.report.trace_tracks import FIRST_SPARE_ID, arranged
from tests.support import each_way_of_counting, run_hwmon

SLEEP_NS = 50_000_000


@pytest.fixture
def handler(build):
    return ["-f", "handle", "-e", "page-faults", build("triggers/handler.c")]


def timed(total):
    return sum(bucket["calls"] for bucket in total["wall_histogram"])


def slices(path):
    """Those of calls and waits, after a check of what the Trace Event Format asks of each event."""
    events = json.loads(path.read_text())["traceEvents"]
    named = {(event["pid"], event["tid"]) for event in events if event["name"] == "thread_name"}
    found = [event for event in events if event["ph"] == "X"]
    assert {event["ph"] for event in events} <= {"X", "M", "i"}
    assert all(e["ts"] >= 0 and e["dur"] >= 0 and (e["pid"], e["tid"]) in named for e in found)
    assert_nested(found)
    return [event for event in found if event["cat"] != "off-cpu"]


def bounds(event):
    return (start := round(event["ts"] * 1000)), start + round(event["dur"] * 1000)


def assert_nested(events):
    """Perfetto takes slices by their start, and drops one that outlasts the slice in which it begins."""
    open_ends = {}
    for event in sorted(events, key=lambda event: event["ts"]):
        start, end = bounds(event)
        track = event["pid"], event["tid"]
        open_ends[track] = [other for other in open_ends.get(track, []) if other > start] + [end]
        assert end == min(open_ends[track]), event


@each_way_of_counting
def test_a_rare_slow_call_shows_in_the_tail_and_the_trace(measure, handler, engine, scratch):
    began = time.time()
    run = measure("--engine", engine, "--trace", scratch / "trace.json", *handler, 600, 200, "stay")
    total, (thread,) = run.region["total"], run.region["threads"]
    wall = total["wall_per_call"]
    assert (total["calls"], total["invocations"], timed(total)) == (601, 601, 600)
    assert wall["min"] <= wall["median"] < SLEEP_NS / 2 and SLEEP_NS * 0.99 <= wall["p999"] <= wall["max"]
    slowest = total["slowest_calls"]
    assert len(slowest) == 10 and slowest[0]["wall_ns"] == wall["max"]
    sleepers = [call for call in slowest if call["counts"]["page-faults"]["value"] >= 7]
    assert [call["tid"] for call in sleepers] == [thread["tid"]] * 3
    for call in sleepers:
        assert began < call["unix_time"] < time.time() and 0 < call["start_ns"] < run.report["elapsed_ns"]
    calls = slices(scratch / "trace.json")
    assert Counter(call["cat"] for call in calls) == {"call": 600, "cut-short": 1}
    assert sum(call["args"]["page-faults"] for call in calls) == total["counts"]["page-faults"]["value"]
    assert sum(round(call["dur"] * 1000) for call in calls) == total["wall_ns"]
    assert "trace-incomplete" not in run.codes


def test_process_scope_times_the_caller(measure, handler):
    total = measure("--trigger-scope", "process", *handler, 4, 4).region["total"]
    assert timed(total) == 4 and total["wall_per_call"]["max"] >= SLEEP_NS
    assert total["slowest_calls"][0]["counts"] == {}


def test_workers_make_no_invocations(measure, build, engine):
    program = build("triggers/two_loops.c", "-fopenmp", "-DHOW=__attribute__((noinline))")
    name = "solve._omp_fn.0" if engine in ("ring", "ptrace") else "solve"  # The debug registers are few.
    run = measure("--engine", engine, "-f", name, program, env={**os.environ, "OMP_WAIT_POLICY": "passive"})
    total = run.region["total"]
    assert (total["calls"], total["invocations"], timed(total)) == (25 if name == "solve" else 15, 5, 5)
    assert {call["tid"] for call in total["slowest_calls"]} == {run.report["pid"]}


def test_the_trace_has_each_threads_waits(measure, build, scratch):
    program = build("triggers/two_loops.c", "-fopenmp", "-DHOW=__attribute__((noinline))")
    passive = {**os.environ, "OMP_WAIT_POLICY": "passive"}
    run = measure("--engine", "patch", "--trace", scratch / "t.json", "-f", "solve", program, env=passive)
    events, waited = slices(scratch / "t.json"), Counter()
    for event in events:
        waited[event["tid"]] += round(event["dur"] * 1000) if event["cat"] == "wait" else 0
    assert waited == {thread["tid"]: thread["wait_ns"] for thread in run.region["threads"]} and waited.total()
    assert Counter(e["cat"] for e in events if e["name"] == "solve") == {"call": 5, "fragment": 20}


@pytest.mark.parametrize("engine", ["patch", "software"])
def test_a_span_that_crosses_calls_has_a_track_of_its_own(measure, build, engine, scratch):
    span = "--trigger-code-start", "first", "--trigger-code-stop", "second", "--trigger-code-repeat"
    trace, program = scratch / "t.json", build("triggers/crossing.c")
    run = measure("--engine", engine, "--trace", trace, "-f", "before", *span, program)
    tracks = Counter((event["name"], event["tid"]) for event in slices(trace))
    assert tracks == {("before", run.report["pid"]): 50, ("first..second", FIRST_SPARE_ID): 50}
    assert f"crossing {run.report['pid']}, overlapping" in trace.read_text()
    shutil.copy(trace, scratch / "u.json")
    run_hwmon("--trace", scratch / "job.json", "--report", trace, scratch / "u.json")
    assert list(Counter(event["tid"] for event in slices(scratch / "job.json")).values()) == [50] * 4


def test_any_slices_are_arranged_to_nest():
    chance = random.Random(1)
    line = ',{"ph":"X","pid":1,"tid":%d,"ts":%.3f,"dur":%.3f,"name":"%d"}\n'
    given = [
        (chance.choice([1, 2]), chance.randrange(900) / 1000, chance.randrange(30) / 1000, n)
        for n in range(999)
    ]
    text = "".join(line % each for each in given).encode() + b',{"ph":"X","pid":1,"tid":1,"ts":0.000,"du'
    with mmap.mmap(-1, len(text)) as spool:
        spool[:] = text
        events = [json.loads(each[1:]) for each in arranged(spool)]
    threads = {1: 1, 2: 2} | {
        e["tid"]: int(e["args"]["name"].split()[1][:-1]) for e in events if e["ph"] == "M"
    }
    found = [event for event in events if event["ph"] == "X"]
    assert sorted((threads[e["tid"]], e["ts"], e["dur"], int(e["name"])) for e in found) == sorted(given)
    assert_nested(found)


def test_runs_pool_their_calls(measure, handler):
    total = measure("-r", 2, *handler, 4, 4).region["total"]
    assert (total["invocations"], timed(total)) == (4, 8)
    assert Counter(call["run"] for call in total["slowest_calls"]) == {1: 4, 2: 4}


def test_ranks_merge_their_calls_and_traces(handler, scratch):
    for rank, every in enumerate((1000, 100)):
        job = {**os.environ, "OMPI_COMM_WORLD_RANK": str(rank), "OMPI_COMM_WORLD_SIZE": "2"}
        run_hwmon("-o", scratch / "r.json", "--trace", scratch / "t.json", *handler, 100, every, env=job)
    merged = run_hwmon("--report", scratch / "r.json", scratch / "r.1.json", "--format", "json")
    total = json.loads(merged.stdout)["regions"][0]["total"]
    assert timed(total) == 200 and total["wall_per_call"]["p999"] > SLEEP_NS * 0.95
    assert [c["rank"] for c in total["slowest_calls"] if c["counts"]["page-faults"]["value"] >= 7] == [1]
    (scratch / "other-host.json").write_bytes((scratch / "t.json").read_bytes())
    parts = [scratch / name for name in ("t.json", "t.1.json", "other-host.json")]
    assert run_hwmon("--trace", scratch / "job.json", "--report", *parts).status == 0
    calls = slices(scratch / "job.json")
    assert list(Counter(call["pid"] for call in calls).values()) == [100, 100, 100]
    assert calls[100]["ts"] > calls[99]["ts"]
    whole = (scratch / "job.json").read_bytes()
    parts[1].write_bytes(parts[1].read_bytes()[:-40])
    for bad, cause in ((parts[1], "cut short"), (scratch / "r.json", "not a trace")):
        refused = run_hwmon("--trace", scratch / "job.json", "--report", parts[0], bad)
        assert refused.status and cause in refused.stderr and (scratch / "job.json").read_bytes() == whole


def test_a_trace_stops_at_its_limit_and_says_what_it_lacks(measure, handler, scratch):
    path = scratch / "trace.json"
    run = measure("--engine", "patch", "--trace", path, "--trace-limit", 1, *handler, 500_000, 10**9)
    assert timed(run.region["total"]) == 500_000 and path.stat().st_size < 1_010_000
    assert f"lacks {500_000 - len(slices(path)):,} of 500,000 calls" in run.note("trace-incomplete")


def test_an_old_trace_survives_a_refusal(handler, scratch):
    path = scratch / "trace.json"
    path.write_text("old")
    assert run_hwmon("--trace", path, "-e", "no-such-event", *handler, 1, 2).status
    assert path.read_text() == "old" and os.listdir(scratch) == ["trace.json"]


def test_the_table_shows_a_tail(handler):
    table = run_hwmon(*handler, 100, 100).stderr
    assert "wall time per call: min" in table and "slowest calls" in table
