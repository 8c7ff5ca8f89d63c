"""Perfetto's own trace processor finds in a trace what the result of the same run says."""

import json
import os
import shutil
from collections import Counter

import pytest

from tests.report.trace_processor import TraceProcessor
from tests.support import each_way_of_counting, run_hwmon

pytestmark = pytest.mark.integration

SLICES = """
    create perfetto view thread_slices as
    select slice.*, pid, tid, thread.name as thread
    from slice
    join thread_track on thread_track.id = slice.track_id
    join thread using (utid)
    join process using (upid)
"""
IS_CALL = "category in ('call', 'fragment', 'cut-short')"
STEPS = ("serve", "rest", "listen_in", "ask", "await_turn", "look_up", "rebuild")


@pytest.fixture
def trace(scratch):
    return scratch / "trace.json"


@pytest.fixture
def perfetto():
    with TraceProcessor() as processor:
        yield processor


def load_whole(perfetto, path):
    """Perfetto must take every slice of the file, without a complaint."""
    perfetto.load(path)
    assert perfetto.complaints() == {}
    perfetto.rows(SLICES)
    written = sum(event["ph"] == "X" for event in json.loads(path.read_text())["traceEvents"])
    assert perfetto.rows("select count(*) from thread_slices") == [(written,)]


def traced_rows(perfetto):
    """The calls, wall time and page faults of each region in each thread."""
    return sorted(
        perfetto.rows(f"""
            select name, pid, tid, count(*), sum(dur), sum(extract_arg(arg_set_id, 'args.page-faults'))
            from thread_slices where {IS_CALL} group by name, pid, tid
        """)
    )


def reported_rows(*reports):
    return sorted(
        (region["name"], row["pid"], row["tid"], row["calls"], row["wall_ns"], faults(row))
        for report in reports
        for region in report["regions"]
        for row in region["threads"]
        if row["calls"]
    )


def faults(row):
    return row["counts"]["page-faults"]["value"]


@pytest.fixture
def causes(build):
    """Arguments for two threads that sleep for every cause, in nested regions."""
    return [*(f"-f{name}" for name in STEPS), "-e", "page-faults", build("waiting/causes.c"), 3, 20_000]


@each_way_of_counting
def test_each_thread_has_its_calls_times_and_counts(measure, workers, engine, trace, perfetto):
    run = measure("--engine", engine, "--trace", trace, *workers)
    load_whole(perfetto, trace)
    assert traced_rows(perfetto) == reported_rows(run.report)
    assert sorted(row[-1] for row in traced_rows(perfetto)) == [100, 200, 300, 400]
    assert perfetto.rows(f"select count(distinct track_id) from thread_slices where {IS_CALL}") == [(4,)]


@pytest.mark.parametrize(
    "engine", ["software", pytest.param("patch", marks=pytest.mark.hardware("patching"))]
)
def test_slices_nest_as_the_call_tree_does(measure, causes, engine, trace, perfetto):
    run = measure("--engine", engine, "--trace", trace, *causes)
    load_whole(perfetto, trace)
    assert traced_rows(perfetto) == reported_rows(run.report)
    nodes = perfetto.rows(f"""
        with recursive paths(id, path, dur) as (
            select id, name, dur from slice where parent_id is null and {IS_CALL}
            union all
            select slice.id, path || ';' || name, slice.dur
            from slice join paths on parent_id = paths.id where {IS_CALL}
        )
        select path, count(*), sum(dur) from paths group by path
    """)
    tree = [(";".join(node["path"]), node["calls"], node["wall_ns"]) for node in run.report["tree"]]
    assert sorted(nodes) == sorted(tree) and len(tree) == len(STEPS)


@pytest.mark.hardware("patching")
def test_a_sleep_lies_under_the_call_that_slept(measure, causes, trace, perfetto):
    run = measure("--trace", trace, *causes)
    load_whole(perfetto, trace)
    off_cpu = perfetto.rows("""
        select call.name, extract_arg(sleep.arg_set_id, 'args.reason') as reason, sum(sleep.dur)
        from thread_slices as sleep join slice as call on call.id = sleep.parent_id
        where sleep.category = 'off-cpu' group by 1, 2
    """)
    asleep = {(name, reason): ns for name, reason, ns in off_cpu}
    regions = {region["name"]: region["total"] for region in run.report["regions"]}
    for name, reason in (("rest", "sleep"), ("listen_in", "poll"), ("rebuild", "sleep")):
        total = regions[name]
        in_trace = sum(ns for (call, _), ns in asleep.items() if call == name)
        assert 0 < asleep[name, reason] <= in_trace <= total["wall_ns"]
        assert in_trace == pytest.approx(total["wall_ns"] - total["wall_split"]["cpu"], rel=0.1)


@pytest.mark.hardware("patching")
def test_openmp_workers_have_their_shares_and_waits(measure, build, trace, perfetto):
    program = build("triggers/two_loops.c", "-fopenmp", "-DHOW=__attribute__((noinline))")
    passive = {**os.environ, "OMP_WAIT_POLICY": "passive"}
    run = measure("--trace", trace, "-f", "solve", "-e", "page-faults", program, env=passive)
    load_whole(perfetto, trace)
    assert traced_rows(perfetto) == reported_rows(run.report)
    waited = dict(
        perfetto.rows("select tid, sum(dur) from thread_slices where category = 'wait' group by tid")
    )
    assert waited and waited == {
        row["tid"]: row["wait_ns"] for row in run.region["threads"] if row["wait_ns"]
    }


def test_a_span_that_crosses_calls_is_kept_on_its_own_track(measure, build, trace, perfetto):
    span = "--trigger-code-start", "first", "--trigger-code-stop", "second", "--trigger-code-repeat"
    run = measure("--trace", trace, "-f", "before", *span, build("triggers/crossing.c"))
    load_whole(perfetto, trace)
    tracks = perfetto.rows(f"select name, thread, count(*) from thread_slices where {IS_CALL} group by 1, 2")
    overlapping = f"crossing {run.report['pid']}, overlapping"
    assert tracks == [("before", "crossing", 50), ("first..second", overlapping, 50)]


def test_merged_ranks_keep_their_names_and_figures(measure, causes, scratch, trace, perfetto):
    reports = []
    for rank in range(2):
        job = {**os.environ, "OMPI_COMM_WORLD_RANK": str(rank), "OMPI_COMM_WORLD_SIZE": "2"}
        run_hwmon("-o", scratch / "r%r.json", "--trace", scratch / "t%r.json", *causes, env=job)
        reports.append(json.loads((scratch / f"r{rank}.json").read_text()))
    assert run_hwmon("--trace", trace, "--report", scratch / "t0.json", scratch / "t1.json").status == 0
    load_whole(perfetto, trace)
    assert traced_rows(perfetto) == reported_rows(*reports)
    first, second = perfetto.rows("""
        select process.name, min(ts), max(ts + dur)
        from thread_slices join process using (pid) group by 1 order by 1
    """)
    assert (first[0], second[0]) == ("rank 0: causes", "rank 1: causes")
    assert first[2] < second[1]


def test_ranks_on_two_hosts_may_have_the_same_ids(measure, workers, scratch, trace, perfetto):
    measure("--trace", scratch / "one.json", *workers)
    shutil.copy(scratch / "one.json", scratch / "other.json")
    run_hwmon("--trace", trace, "--report", scratch / "one.json", scratch / "other.json")
    load_whole(perfetto, trace)
    rows = traced_rows(perfetto)
    assert list(Counter(pid for _, pid, *_ in rows).values()) == [4, 4]
    assert sorted(row[-1] for row in rows) == [100, 100, 200, 200, 300, 300, 400, 400]


@pytest.mark.parametrize("is_merged", [False, True])
def test_a_threads_name_stays_text(measure, build, scratch, trace, perfetto, is_merged):
    printable = ['"},{"ph":"X"', "<b>&'; --", '"pid":1,"tid":2', "größe 🧵"]
    names = [*printable, "a\udcffb", "a\\", "\\\\", '\\"\\', "\\u00f6", "\x1b[2J\n]}\n"]
    program = build("cli/named_threads.c")
    run = measure("--trace", trace, "-f", "work", "-e", "page-faults", program, *names)
    if is_merged:
        run_hwmon("--trace", trace, "--report", shutil.copy(trace, scratch / "rank.json"))
    load_whole(perfetto, trace)
    assert traced_rows(perfetto) == reported_rows(run.report)
    shown = perfetto.rows(f"select thread from thread_slices where {IS_CALL} order by ts")
    assert [name for (name,) in shown[: len(printable)]] == printable
    assert len(set(shown)) == len(names)
    # Perfetto shows a backslash or a control character as its escape, but the file has the true name.
    written = {event["args"].get("name") for event in json.loads(trace.read_text())["traceEvents"]}
    assert written >= {name.replace("\udcff", "\ufffd") for name in names}


def test_a_functions_name_need_not_be_ascii(measure, build, trace, perfetto):
    run = measure(
        "--trace",
        trace,
        "-f",
        "größe",
        "-e",
        "page-faults",
        build("cli/named_threads.c", "-Dwork=größe"),
        "one",
    )
    load_whole(perfetto, trace)
    assert traced_rows(perfetto) == reported_rows(run.report) and run.region["name"] == "größe"


@pytest.mark.hardware("patching")
def test_a_trace_that_was_cut_says_so_in_perfetto(measure, build, trace, perfetto):
    program = build("triggers/handler.c")
    run = measure("--trace", trace, "--trace-limit", 1, "-f", "handle", program, 50_000, 10**9)
    load_whole(perfetto, trace)
    marks = perfetto.rows(
        "select name, extract_arg(arg_set_id, 'args.note') from slice where name like 'hwmon%'"
    )
    assert marks == [("hwmon: this trace is incomplete", run.note("trace-incomplete"))]
    ((calls,),) = perfetto.rows(f"select count(*) from thread_slices where {IS_CALL}")
    assert f"lacks {50_000 - calls:,} of 50,000 calls" in marks[0][1]


def test_perfetto_does_complain_of_slices_that_cross(trace, perfetto):
    """So the silence that the other tests ask for means something."""
    crossing = [{"ph": "X", "pid": 1, "tid": 1, "ts": start, "dur": 10, "name": "f"} for start in (0, 5)]
    trace.write_text(json.dumps({"traceEvents": crossing}))
    perfetto.load(trace)
    assert perfetto.complaints()
