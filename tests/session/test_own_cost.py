"""The estimate of hwmon's own cost. Prices are fixed here; `make bench` holds real ones against a clock."""

import pytest

from hwmon.analysis.merging.ranks import merge_ranks
from hwmon.analysis.merging.runs import average_runs
from hwmon.counting.reading import Reading
from hwmon.counting.stop_timer import StopTimer
from hwmon.counting.tally import Tallies
from hwmon.counting.thread_table import ThreadRow
from hwmon.events.planning import plan_counters
from hwmon.kernel import perf, procfs
from hwmon.plan import EventRequest
from hwmon.result import Status
from hwmon.session import engine_probe, stop_probe
from hwmon.session.own_cost import OwnCost
from hwmon.session.sampling.taking import sample_cost
from hwmon.triggers.backend import EngineCost
from tests.report.samples import FAULTS, region, result, thread
from tests.report.test_table import table

MS = 1_000_000
PRICES = {
    "patch": EngineCost({FAULTS: 0}, 40),
    "ring": EngineCost({FAULTS: 0}, 5_000),
    "ptrace": EngineCost({FAULTS: 2}, 50_000, 40_000),
    "software": EngineCost({FAULTS: 3}, 100_000, 80_000),
}


def row(life_ms, cpu_ms, pid=1, began_ms=0, held_ms=0, **hits):
    made = ThreadRow(pid, pid, 0, "", "", Tallies({}))
    made.began, made.ended, made.cpu_ns = began_ms * MS, (began_ms + life_ms) * MS, cpu_ms * MS
    made.tallies.hits.update(hits)
    made.tallies.held_ns = held_ms * MS
    return made


@pytest.fixture
def estimate(monkeypatch):
    monkeypatch.setattr(engine_probe, "engine_cost", lambda engine, _: PRICES[engine])
    monkeypatch.setattr(stop_probe, "stop_ns", lambda: 5_000)
    (counters,) = plan_counters(EventRequest((FAULTS,)))

    def estimate(*rows, of=None, sampled=None):
        return OwnCost(counters, rows, sampled or {}).add_to(of or result())

    return estimate


def test_everything_that_the_busiest_thread_paid_is_held_against_its_time_alone(estimate):
    busiest = row(1200, 1100, held_ms=10, ring=10_000, ptrace=1000)
    busiest.tallies.stops, busiest.tallies.trap_stops = 1500, 500
    found = estimate(row(1200, 300, pid=2, ptrace=20_000), busiest, sampled={1: 30 * MS})
    assert found.added_ns == (10 + 50 + 50 + 50 + 10 + 30) * MS
    assert (found.slowdown_percent, found.slowdown_status) == (20, "approximate")


def test_timed_waits_replace_the_probes(estimate):
    queueing = row(1410, 1010, ptrace=1000)
    queueing.tallies.timed_ns, queueing.tallies.timed_stops = 200 * MS, 500
    assert estimate(queueing).slowdown_percent == 41


def test_a_busy_machine_stretches_the_cost_as_it_does_the_program(estimate):
    shared = row(2200, 1100, ring=20_000)
    shared.queued_ns = 1100 * MS
    assert estimate(shared).slowdown_percent == 10


def test_a_shell_is_as_late_as_the_children_that_it_waits_for(estimate):
    children = [row(9, 4, pid=2 + n, began_ms=1 + 10 * n, held_ms=5) for n in range(99)]
    waiting = estimate(row(1000, 100), *children)
    assert (waiting.added_ns, waiting.slowdown_status) == (495 * MS, "not-counted")
    assert estimate(row(1000, 1000), *children).added_ns == 0


@pytest.mark.parametrize("life_ms", [80, 100, 110])
def test_a_run_that_is_all_hwmon_gets_no_percentage(estimate, life_ms):
    found = estimate(row(life_ms, life_ms, ring=20_000))
    assert (found.slowdown_percent, found.slowdown_status) == (None, "not-counted")
    assert found.added_ns == min(100, life_ms) * MS
    assert "cannot be known" in table(found, width=200) and "%" not in table(found)


def with_calls(made, name, calls, cpu_ms, path=None):
    """As the engines leave a region that has nothing inside it."""
    spent, tally = Reading(int(cpu_ms * MS), (1, int(cpu_ms * MS), int(cpu_ms * MS), 0)), made.tallies[name]
    tally.calls += calls
    tally.add_totals(spent)
    tally.hits["patch"] += calls
    made.tallies.hits["patch"] += 2 * calls
    made.tallies.tree.add(path or (name,), calls, spent)
    return made


@pytest.mark.parametrize(
    ("call_ns", "megabytes", "is_stated"),
    [(150, 1, False), (3000, 1, True), (3000, 500, False), (20_000, 500, True)],
)
def test_calls_that_may_have_overlapped_their_cache_misses_get_no_percentage(
    estimate, call_ns, megabytes, is_stated
):
    only = with_calls(row(1000, 1000), "look_up", 900 * MS // call_ns, 900)
    only.peak_bytes = megabytes << 20
    assert (estimate(only).slowdown_percent is not None) == is_stated


def test_the_least_that_was_added_has_only_the_probes_price_and_fits_into_the_threads_life(estimate):
    calls = 1_000_000
    priced = 2 * calls * PRICES["patch"].ns_per_hit
    assert estimate(with_calls(row(500, 500), "tiny", calls, 100)).added_ns == priced
    assert priced > 50 * MS == estimate(with_calls(row(50, 50), "tiny", calls, 20)).added_ns


def test_many_calls_that_are_only_counted_take_the_percentage_away(estimate):
    for calls, is_stated in ((100_000, True), (10_000_000, False)):
        only = row(1000, 1000, patch=calls // 8)
        only.tallies["tiny"].untimed_calls = calls
        assert (estimate(only).slowdown_percent is not None) == is_stated


def test_a_few_brief_calls_do_not_take_the_percentage_away(estimate):
    assert estimate(with_calls(row(1000, 1000), "look_up", 1000, 0.1)).slowdown_percent < 1


def test_threads_that_take_turns_are_slowed_by_each_others_hits(estimate):
    rows = [row(1100, 275, ring=5000) for _ in range(4)]
    assert estimate(*rows).slowdown_percent == 10
    for each in rows:
        each.switches = 60_000
    assert estimate(*rows).slowdown_percent is None


def test_the_set_up_is_apart_from_the_slowdown_also_of_a_later_thread(estimate):
    main, worker = row(1400, 1, held_ms=300), row(1100, 1100, began_ms=300, ring=20_000)
    main.tallies.setup_ns = 300 * MS
    found = estimate(main, worker)
    assert (found.added_ns, found.setup_ns, found.slowdown_percent) == (400 * MS, 300 * MS, 10)
    assert "set-up took 300 ms. Apart from that, it slowed the busiest thread by about 10% (100 ms)" in table(
        found, width=200
    )


@pytest.mark.parametrize(("wall_ms", "is_marked"), [(15, True), (25, False)])
def test_a_region_pays_for_the_hits_of_each_engine_and_is_never_capped(estimate, wall_ms, is_marked):
    only = row(100, 100)
    only.tallies["work"].hits.update(ring=1000, ptrace=100)
    found = estimate(only, of=result(region([thread(1, 1)._replace(wall_ns=wall_ms * MS)])))
    (work,) = found.regions
    assert (work.overhead, work.own_cost, work.overhead_ns) == ({FAULTS: 2}, {FAULTS: 200}, 10 * MS)
    assert work.mostly_overhead == ("mostly hwmon's own cost" in table(found)) == is_marked


def test_a_threads_own_sleeps_are_not_timed_as_hwmons(monkeypatch):
    tallies, time, switches = Tallies({}), 0, 0
    monkeypatch.setattr(procfs, "context_switches", lambda _: switches)
    timer = StopTimer(1, tallies)
    for hit in range(1, 641):
        sleeps = hit % 16 == 0
        time += 7 + 30 + sleeps * MS
        switches += 1 + sleeps
        timer.hit(Reading(time, (1, 7 * hit)))
    assert (tallies.timed_stops, tallies.timed_ns) == (9 * 60, 9 * 60 * 30)


def test_runs_are_averaged_and_the_latest_rank_stands_for_a_job():
    both = [
        result(region([1]), rank=n, slowdown_percent=percent, added_ns=ns, slowdown_status=Status.APPROXIMATE)
        for n, (percent, ns) in enumerate([(30, 2 * MS), (10, 4 * MS)])
    ]
    assert "by about 20% (3.00 ms)" in table(average_runs(both))
    assert "by about 10% (4.00 ms)" in table(merge_ranks(both))
    both[0] = both[0]._replace(slowdown_percent=None, slowdown_status=Status.NOT_COUNTED)
    for combined in (average_runs(both), merge_ranks(both)):
        assert (combined.slowdown_percent, combined.slowdown_status) == (None, "not-counted")


# So dear that no time which the run really takes adds a hit's worth, however busy the machine.
HIT_NS = 10**12
FIXED_PRICE = f"""
from hwmon.session import engine_probe
from hwmon.triggers.backend import EngineCost
engine_probe.engine_cost = lambda *_: EngineCost({{"task-clock": {HIT_NS}}}, {HIT_NS})
"""
INNER_PROBES = 2 * (2**13 - 1) - 1
"""recurse_widely() passes this many entries and returns after its first entry."""


@pytest.mark.parametrize(
    ("way", "engine", "least", "most"),
    [
        ("recurse_widely", "ring", INNER_PROBES, INNER_PROBES),
        # An inner probe takes no reading, and so costs half.
        ("recurse_widely", "patch", INNER_PROBES // 2, INNER_PROBES // 2 + 1),
        ("recurse_widely", "auto", INNER_PROBES // 2, INNER_PROBES + 1),  # It may change engines on the way.
        # These soon stop watching the entry.
        *(("recurse_widely", name, 50, 200) for name in ("ptrace", "software")),
        *(("jump_often", name, 2001, 2001) for name in ("ring", "ptrace", "software", "patch")),
        ("jump_often", "auto", 2000, 2002),
    ],
)
def test_every_hit_inside_a_real_call_is_paid_for(measure, build, way, engine, least, most):
    arguments = "-f", way, "-e", "task-clock", "--engine", engine, build("triggers/exits.c", "-O2"), way
    run = measure(*arguments, change=FIXED_PRICE)
    assert run.region["total"]["calls"] == 1
    assert least <= run.region["overhead_ns"] // HIT_NS <= most
    # At this price the hits are the thread's whole life.
    assert run.region["total"]["wall_ns"] <= run.report["added_ns"] < HIT_NS
    assert run.region["mostly_overhead"] and "nearly all, of task-clock" in run.note("trigger-overhead")


def test_a_run_without_stops_costs_nothing_and_one_with_a_tracer_does(measure, build):
    assert measure("--aggregate-results", build("workers.c")).report["slowdown_percent"] == 0
    assert measure(build("workers.c")).report["added_ns"] > 0


def test_a_samples_price_is_measured(monkeypatch):
    monkeypatch.setattr(sample_cost, "_USUAL_NS", -1)
    clock = perf.Attr(perf.PERF_TYPE_SOFTWARE, 0, sample_type=perf.PERF_SAMPLE_IP)
    assert sample_cost.sample_ns(clock) > 0


def test_the_stop_probe_leaves_no_child():
    def children():
        return procfs.read("/proc/thread-self/children")

    before = children()
    assert stop_probe.stop_ns() > 0 and children() == before
