"""Groups, hybrid CPUs, shared counters and named sets, on models of other machines."""

import pytest

from tests.events.reading import counts, entered, worked
from tests.support import run_hwmon


@pytest.fixture
def groups_on(ask, launch_on):
    def groups_on(machine, *arguments):
        plan = ask("--check-events-only", *arguments, **launch_on(machine))
        return sorted((group["run"], group["events"], group["multiplexed"]) for group in plan["groups"])

    return groups_on


def test_default_events_share_one_group(groups_on):
    assert groups_on("server") == [(1, ["cycles", "instructions", "task-clock", "page-faults"], False)]


def test_sets_that_fit_together_are_all_counted_all_the_time(groups_on):
    assert groups_on("barcelona", "-er40,r41", "-er80,r81") == [(1, ["r40", "r41", "r80", "r81"], False)]


def test_a_set_stays_whole_when_sets_take_turns(groups_on):
    found = groups_on("barcelona", "-er40,r41,r42", "-er80,r81,r82")
    assert found == [(1, ["r40", "r41", "r42"], True), (1, ["r80", "r81", "r82"], True)]


@pytest.mark.parametrize(
    ("arguments", "pair"),
    [
        (["-e", "branches,r40,r41,branch-misses"], ["branches", "branch-misses"]),
        (["-e", "r40,r41,r42,r43", "--metric", "x=r43/r40"], ["r40", "r43"]),
        (["-e", "r40,{r41,r42},r43"], ["r41", "r42"]),
    ],
)
def test_events_that_belong_together_share_a_group(groups_on, arguments, pair):
    assert (1, pair, True) in groups_on("core2", *arguments)


def test_braces_that_cannot_fit_are_refused(launch_on):
    run = run_hwmon("-e", "{r40,r41,r42}", "true", **launch_on("core2"))
    assert run.status == 125
    assert "Remove the braces" in run.stderr


def test_a_full_group_is_split_when_the_watchdog_holds_a_counter(measure_work):
    run = measure_work("barcelona-watchdog", "-e", "r40,r41,r42,r44")
    for event in ("r40", "r44"):
        weight = int(event[1:], 16)
        values, statuses = zip(*counts(entered(run.region), event), strict=True)
        assert values == pytest.approx((1000 * weight, 2000 * weight), rel=0.001)
        assert statuses == ("scaled", "scaled")


def test_northbridge_events_take_turns_with_the_core_that_reads_them(groups_on, whole_cpus):
    events = ("-e", "r40,r41,r42,L3_CACHE_MISSES,L3_EVICTIONS")
    core, northbridge = ["r40", "r41", "r42"], ["L3_CACHE_MISSES", "L3_EVICTIONS"]
    assert groups_on("barcelona", *events) == [(1, northbridge, True), (1, core, True)]
    assert groups_on("barcelona", "--exact", *events) == [(1, core, False), (2, northbridge, False)]


@pytest.mark.parametrize(
    ("events", "asked", "noted"), [("r40,r41,r42", 9, True), ("r40,r41,r42", 4, False), ("r40", 9, False)]
)
def test_switch_timeout_says_when_it_cannot_apply(ask, launch_on, events, asked, noted):
    plan = ask("--check-events-only", "-e", events, f"--switch-timeout={asked}", **launch_on("core2"))
    messages = [note["message"] for note in plan["notes"] if note["code"] == "switch-timeout"]
    assert ["every 4 ms" in text and "cpu/perf_event_mux_interval_ms" in text for text in messages] == [
        True
    ] * noted


def test_hybrid_core_types_add_up_without_scaling(measure_work):
    run = measure_work("laptop", "-e", "instructions,cpu_atom/instructions/,cpu_core/r40/,page-faults")
    threads = entered(run.region)
    assert counts(threads, "instructions") == worked(400)
    assert counts(threads, "cpu_atom/instructions/") == worked(100)
    assert counts(threads, "cpu_core/r40/") == worked(0x30)
    assert counts(threads, "page-faults") == worked(1)
    assert not run.codes & {"scaled", "multiplexed", "core-type"}


@pytest.mark.parametrize(("event", "weight"), [("PAPI_L1_DCM", 0x52), ("node-loads", 6)])
def test_an_event_that_one_core_type_lacks_is_partial(measure_work, event, weight):
    run = measure_work("laptop", "-e", event)
    assert counts(entered(run.region), event) == worked(weight * 0.75, "partial")
    assert event in run.note("core-type")


def test_hybrid_system_wide_opens_each_cpu_with_its_own_type(measure, launch_on, whole_cpus):
    run = measure("--system-wide", "-e", "instructions,cpu_atom/cycles/", "true", **launch_on("laptop"))
    rows = [(row["id"], len(row["counts"])) for row in run.region["shared"]]
    assert rows == [(cpu, 1 if cpu < 4 else 2) for cpu in range(8)]


def test_hybrid_system_wide_total_is_partial_where_a_core_type_lacks_the_event(
    measure, launch_on, whole_cpus
):
    run = measure("--system-wide", "-e", "PAPI_L1_DCM", "true", **launch_on("laptop"))
    statuses = [status for _, status in counts([*run.region["shared"], run.region["total"]], "PAPI_L1_DCM")]
    assert statuses == ["counted"] * 4 + ["not-counted"] * 4 + ["partial"]
    assert run.codes & {"core-type", "never-scheduled"} == {"core-type"}


@pytest.mark.parametrize(("machine", "event"), [("server", "cycles"), ("laptop", "task-clock")])
def test_default_sampling_takes_cycles_or_else_the_clock(measure, launch_on, machine, event):
    run = measure("--smpl-show-top=3", "true", **launch_on(machine))
    assert run.report["profile"]["event"] == event


def test_memory_controllers_that_each_serve_one_socket(measure_work, whole_cpus):
    rows = measure_work("epyc", "-e", "memory").region["shared"]
    assert [(row["scope"], row["id"], row["cpu"]) for row in rows] == [("socket", 0, 0), ("socket", 1, 4)]
    assert all(row["metrics"]["write-gb-per-second"] > 0 for row in rows)


def test_memory_set_sums_the_controllers_of_each_socket(measure_work, whole_cpus):
    run = measure_work("server", "-e", "memory,power/energy-pkg/")
    assert [event["unit"] for event in run.report["events"]] == ["MiB", "MiB", "Joules"]
    # Two controllers, each with a 64-byte line per count, against the model's weight of 2 for energy.
    for row in run.region["shared"]:
        (read, _), (joules, _) = (
            counts([row], name)[0] for name in ("uncore_imc/cas_count_read/", "power/energy-pkg/")
        )
        ticks = joules * 2**32 / 2
        assert read * 2**20 / ticks == pytest.approx(2 * 64 * (0x05 + 0xCF))
        assert row["metrics"]["read-gb-per-second"] == pytest.approx(read * 2**20 / run.region["active_ns"])
    assert len(run.region["shared"]) == 2


def test_each_l3_cache_of_a_socket_has_its_own_row(measure_work, whole_cpus):
    run = measure_work("epyc", "-e", "instructions,PAPI_L3_TCM,PAPI_L3_TCA")
    assert [(row["scope"], row["id"]) for row in run.region["shared"]] == [
        ("cpu", cpu) for cpu in (0, 2, 4, 6)
    ]
    assert "l3-miss-percent" in run.region["total"]["metrics"]
    assert "l3-mpki" not in run.region["total"]["metrics"]


def test_flops_set_weighs_each_vector_width(measure_work):
    thread = entered(measure_work("server", "-e", "flops").region)[0]
    double = sum(lanes * (0xC7 + mask) for lanes, mask in [(1, 0x01), (2, 0x04), (4, 0x10), (8, 0x40)])
    assert thread["counts"]["PAPI_DP_OPS"]["value"] == 1000 * double
    assert thread["metrics"]["dp-gflops"] == pytest.approx(1000 * double / thread["wall_ns"])


@pytest.mark.parametrize("machine", ["server", "laptop"])
def test_intel_topdown_shares_add_up(measure_work, machine):
    metrics = measure_work(machine, "-e", "topdown").region["total"]["metrics"]
    shares = [value for name, value in metrics.items() if name.endswith("-percent")]
    assert (len(shares), sum(shares)) == (4, pytest.approx(100))


def test_zen4_topdown_has_six_slots_a_cycle(measure_work):
    metrics = measure_work("epyc", "-e", "topdown:u").region["total"]["metrics"]
    assert metrics["retiring-percent:u"] == pytest.approx(100 * 0xC1 / (6 * 200))


@pytest.mark.parametrize("name", ["topdown", "flops", "memory"])
def test_a_set_without_a_known_formula_is_refused(launch_on, name):
    run = run_hwmon("-e", name, "true", **launch_on("core2"))
    assert run.status == 125
    assert "knows no formula" in run.stderr


def test_cache_set_picks_what_the_cpu_has(measure_work):
    run = measure_work("core2", "-e", "cache")
    assert [event["name"] for event in run.report["events"]][-2:] == ["PAPI_L2_TCA", "PAPI_L2_TCM"]
    assert run.region["total"]["metrics"]["l2-miss-percent"] == pytest.approx(100 * 0x94 / 0xAD, rel=0.001)


@pytest.mark.parametrize(
    ("machine", "expected"),
    [("barcelona", "4 "), ("barcelona-watchdog", "3 "), ("laptop", "6 on cpu_atom, 8 on cpu_core")],
)
def test_doctor_counts_the_free_counters(ask, launch_on, machine, expected):
    findings = {finding["topic"]: finding["value"] for finding in ask("-I", **launch_on(machine))}
    assert findings["CPU counters"].startswith(expected)


@pytest.mark.parametrize("machine", ["barcelona", "core2", "server", "laptop"])
def test_whatever_is_listed_as_available_can_be_planned(ask, launch_on, machine):
    names = [event["name"] for event in ask("-l", **launch_on(machine)) if event["available"]]
    assert len(names) > 50
    for start in range(0, len(names), 100):
        plan = ask("--check-events-only", "-e", ",".join(names[start : start + 100]), **launch_on(machine))
        planned = {event for group in plan["groups"] for event in group["events"]}
        assert set(names[start : start + 100]) - planned <= {"cache", "branch", "memory", "flops", "topdown"}
