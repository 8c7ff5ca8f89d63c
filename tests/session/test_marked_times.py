"""A time is approximate wherever hwmon may account for over 5% of it, and only there."""

import csv
import io
import json

import pytest

from hwmon.analysis.findings.choice import choose_findings
from hwmon.counting.reading import Reading
from hwmon.counting.tally import Tallies
from hwmon.counting.thread_table import ThreadRow
from hwmon.events.definition import CORE, Counter, Definition, Wanted
from hwmon.events.planning import plan_counters
from hwmon.events.scheduling.counter_plan import Recipe
from hwmon.kernel import perf
from hwmon.plan import EventRequest
from hwmon.report.saved import load_labelled
from hwmon.result import Count
from hwmon.session import engine_probe
from hwmon.session.cost.marks import Marker
from hwmon.session.cost.prices import Added, Prices
from hwmon.session.cost.shares import Share, ThreadShares
from hwmon.triggers.backend import EngineCost
from tests.support import PATCH_ENGINE, run_hwmon

EVENTS = "-e", "task-clock,page-faults"
NESTED = "-f", "top", "-f", "coarse", "-f", "loop", "-f", "tiny"
MANY = 300_000


@pytest.fixture
def grains(build):
    return build("session/grains.c", "-O2", "-g", "-pthread", "-Wl,-z,now")


def regions_of(report):
    return {region["name"]: region for region in report["regions"]}


def statuses(row):
    count = row["counts"]["task-clock"]
    return count["status"], count["self_status"]


def saved(run, scratch):
    path = scratch / "saved.json"
    path.write_text(json.dumps(run.report))
    return path


@pytest.mark.parametrize("engine", ["ptrace", "software", PATCH_ENGINE])
def test_threads_totals_nodes_and_selves_are_marked_by_what_is_inside_them(measure, grains, engine):
    names = NESTED[-4:] if engine == "ptrace" else NESTED  # The debug registers hold no more.
    run = measure(*names, *EVENTS, "--engine", engine, grains, "top", MANY if engine == "patch" else 1500)
    expected = {
        "top": ("approximate", "counted"),
        "coarse": ("counted", "counted"),
        "loop": ("approximate", "approximate"),
        "tiny": ("approximate", "approximate"),
    }
    nodes = {node["path"][-1]: node for node in run.report["tree"]}
    for name, region in regions_of(run.report).items():
        for row in (region["total"], *region["threads"], nodes[name]):
            assert statuses(row) == expected[name], name
            assert row["counts"]["page-faults"]["status"] == "counted"
        assert region["calls_status"] == "counted"
    assert (
        nodes["tiny"]["wall_status"]
        == regions_of(run.report)["tiny"]["total"]["wall_status"]
        == "approximate"
    )
    assert "times-approximate" in run.codes


def test_a_coarse_function_is_exact_under_every_engine(measure, grains, engine):
    run = measure("-f", "coarse", *EVENTS, "--engine", engine, grains, "top")
    assert run.region["total"]["counts"]["task-clock"]["status"] == "counted"
    assert "times-approximate" not in run.codes


@pytest.mark.hardware("patching")
def test_the_marks_reach_every_format_and_a_gate_still_judges(measure, grains, scratch):
    run = measure(*NESTED, *EVENTS, grains, "top", 10 * MANY)
    assert (run.report["slowdown_percent"], run.report["slowdown_status"]) == (None, "not-counted")
    path = saved(run, scratch)
    rows = csv.DictReader(io.StringIO(run_hwmon("--report", path, "--format", "csv").stdout))
    tiny = {row["event"]: (row["status"], row["wall_status"]) for row in rows if row["region"] == "tiny"}
    assert tiny == {"task-clock": ("approximate", "approximate"), "page-faults": ("counted", "approximate")}
    table = run_hwmon("--report", path).stdout
    assert next(line for line in table.splitlines() if "└ ! tiny" in line or "└ tiny" in line).count("~") >= 4
    assert "cannot" in table and "slowed" not in table and "hot lines" not in table
    gate = run_hwmon("--report", path, "--baseline", path, "--fail-above", "task-clock=5,wall=5")
    assert gate.status == 0


@pytest.mark.hardware("patching")
def test_an_interval_is_marked_as_the_run_so_far(grains):
    run = run_hwmon(
        "-f", "tiny", *EVENTS, "--print-interval", "20", "--format", "json", "-o", "-", grains, "top", MANY
    )
    totals = [json.loads(line)["regions"][0]["total"] for line in run.stdout.splitlines()]
    assert {total["counts"]["task-clock"]["status"] for total in totals if total["calls"]} == {"approximate"}


SLOW_LOOK = """
import time
from hwmon.triggers.patch.runtime.thread_memory import ThreadMemory
open_records = ThreadMemory.open_records
def slowly(memory):
    found = list(open_records(memory))
    time.sleep(0.0005)
    return found
ThreadMemory.open_records = slowly
"""


@pytest.mark.hardware("patching")
def test_self_of_an_open_call_holds_while_calls_inside_it_come_and_go(grains):
    options = "-f", "loop", "-f", "tiny", *EVENTS, "--print-interval", "50", "--format", "json", "-o", "-"
    run = run_hwmon(*options, grains, "top", 40 * MANY, change=SLOW_LOOK)
    loops = [regions_of(json.loads(line))["loop"]["total"] for line in run.stdout.splitlines()]
    clocks = [total["counts"]["task-clock"] for total in loops]
    shares = [clock["self"] / clock["value"] for clock in clocks if clock["value"] and "self" in clock]
    # The probes are about half inside `tiny`. A look that hwmon was held up in can be off.
    assert len(shares) > 4 and sum(0.1 < share < 0.9 for share in shares) > 0.7 * len(shares), shares


@pytest.mark.hardware("patching")
def test_a_call_that_never_returns_pays_for_the_probes_inside_it(measure, grains):
    run = measure("-f", "leaves", "-f", "tiny", *EVENTS, grains, "leaves", MANY)
    assert statuses(regions_of(run.report)["leaves"]["total"]) == ("approximate", "approximate")


@pytest.mark.hardware("patching")
def test_counting_many_page_faults_is_hwmons_cost_too(measure, grains):
    run = measure("-f", "faults", "-f", "coarse", *EVENTS, grains, "faults", 20_000)
    regions = regions_of(run.report)
    assert regions["faults"]["total"]["counts"]["page-faults"]["status"] == "counted"
    assert statuses(regions["faults"]["total"]) == ("approximate", "approximate")
    assert statuses(regions["coarse"]["total"]) == ("counted", "counted")
    run = measure("-f", "faults", "-e", "task-clock", grains, "faults", 20_000)
    assert run.region["total"]["counts"]["task-clock"]["status"] == "counted"


def test_a_wait_for_a_thread_that_hwmon_slows_is_marked(measure, grains):
    run = measure("-f", "joins", "-f", "tiny", *EVENTS, "--engine", "software", grains, "joins", 3000)
    joins = regions_of(run.report)["joins"]
    assert joins["total"]["wall_status"] == "approximate"
    assert joins["most_overhead_ns"] > joins["total"]["wall_ns"] / 2


SLOW_LOOK_UP = """
import time
from hwmon.triggers.finder import Finder
rules = Finder.rules
Finder.rules = lambda *arguments: time.sleep(0.1) or rules(*arguments)
"""


@pytest.mark.parametrize("engine", ["software", PATCH_ENGINE])
def test_set_up_inside_a_call_is_shown_apart(measure, grains, scratch, engine):
    run = measure("-f", "loads", "-f", "cbr[t]*", "--engine", engine, grains, "loads", change=SLOW_LOOK_UP)
    total = regions_of(run.report)["loads"]["total"]
    assert 100_000_000 <= total["held_ns"] <= total["wall_ns"] and total["wall_status"] == "approximate"
    assert 200_000_000 <= run.report["setup_ns"] <= run.report["added_ns"]
    assert "held by hwmon" in run_hwmon("--report", saved(run, scratch)).stdout


def test_a_wait_for_a_lock_comes_first_and_is_not_hwmons(measure, grains, scratch):
    run = measure("-f", "contends", "-f", "pthread_mutex_lock", *EVENTS, grains, "contends")
    assert not any(region["mostly_overhead"] for region in run.report["regions"])
    first, rest = choose_findings(*load_labelled([saved(run, scratch)]))
    assert first[0].region == "contends" and "waiting for the lock mutex" in first[0].message
    assert "hottest" not in {finding.code for finding in (*first, *rest)}


@pytest.mark.parametrize(
    ("name", "attr", "is_marked"),
    [
        ("cycles", perf.Attr(perf.PERF_TYPE_HARDWARE, 0), True),
        ("PAPI_TOT_CYC", perf.Attr(perf.PERF_TYPE_RAW, 0x1234), True),
        ("renamed", perf.Attr(perf.PERF_TYPE_HARDWARE, 8 << 32 | 9), True),
        ("instructions", perf.Attr(perf.PERF_TYPE_HARDWARE, 1), False),
        ("L1-dcache-loads", perf.Attr(perf.PERF_TYPE_HW_CACHE, 0), False),
    ],
)
def test_of_the_cpus_events_only_cycles_are_marked(name, attr, is_marked):
    (counters,) = plan_counters(EventRequest(("page-faults",)))
    event = Wanted(name, Definition(name, "", ((Counter(attr, CORE), 1),)))
    marker = Marker(counters._replace(recipes=(Recipe(event, ()),)))

    def status(cost, per_hit):
        return marker.counts({name: Count(3000)}, Share(cost), {name: per_hit}, (1000, 1000))[name].status

    assert status(Added(on_cpu=10, hits=1), 30) == "counted"
    for dear in (status(Added(on_cpu=100, hits=1), 30), status(Added(on_cpu=10, hits=1), 300)):
        assert dear == ("approximate" if is_marked else "counted")


def test_a_cost_that_the_tree_does_not_explain_may_be_in_any_node_that_has_room(monkeypatch):
    monkeypatch.setattr(engine_probe, "engine_cost", lambda *_: EngineCost({}, 40))
    row = ThreadRow(1, 1, 0, "", "", Tallies({}))
    for path in (("a",), ("b",), ("c",), ("a", "shared"), ("b", "shared"), ("c", "shared")):
        row.tallies.tree.add(path, 1, Reading(1, (1, 1, 1, 0)))
        row.tallies[path[-1]].calls += 1
    # Below a and b, `shared` recurses for 1,000 and 100 hits. Below c it does not.
    for name, hits in (("a", 1003), ("b", 103), ("c", 3), ("shared", 1103)):
        row.tallies[name].hits["patch"] = hits
    row.tallies.hits["patch"] = 1112
    prices = Prices(*plan_counters(EventRequest(("page-faults",))), [row], ended=True)
    thread = ThreadShares(row, prices, 0, ())
    regions = thread.share_out()
    assert [thread.nodes[caller, "shared"].share.whole.hits for caller in "abc"] == [1001, 101, 1]
    assert [regions[caller].own.hits for caller in "abc"] == [2, 2, 2]
