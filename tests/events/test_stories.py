"""Four requests that failed under pfmon and PAPI, on models of those machines."""

import pytest

from tests.events.reading import counts, entered, worked
from tests.support import run_hwmon

CORE2_EVENTS = "PAPI_TOT_INS,PAPI_FP_INS,PAPI_TOT_CYC,PAPI_L1_TCM,PAPI_L2_TCM,PAPI_L2_TCH"
# The model's weight of each counter is its event code plus its unit mask.
CORE2_WEIGHTS = {
    "PAPI_TOT_INS": 400,
    "PAPI_TOT_CYC": 200,
    "PAPI_FP_INS": (0xC1 + 0xFE) + (0xCA + 0x0F),
    "PAPI_L1_TCM": (0x45 + 0x0F) + 0x81,
    "PAPI_L2_TCM": 0x24 + 0x70,
    "PAPI_L2_TCH": (0x2E + 0x7F) - (0x24 + 0x70),
}
L3_EVENTS = ["L3_CACHE_MISSES", "L3_EVICTIONS", "L3_FILLS_CAUSED_BY_L2_EVICTIONS"]


def test_shanghai_l3_misses_belong_to_the_sockets(measure_work, whole_cpus):
    run = measure_work("shanghai", "-e", "PAPI_L3_TCM")
    assert run.status == 0, run.stderr
    assert run.report["events"] == [{"name": "PAPI_L3_TCM", "unit": None, "scope": "socket"}]
    assert not any("PAPI_L3_TCM" in thread["counts"] for thread in run.region["threads"])
    sockets = run.region["shared"]
    assert [(row["scope"], row["id"], row["cpu"]) for row in sockets] == [("socket", 0, 0), ("socket", 1, 4)]
    values = [value for value, _ in counts(sockets, "PAPI_L3_TCM")]
    assert all(values)
    assert counts([run.region["total"]], "PAPI_L3_TCM") == [(sum(values), "counted")]
    assert "For each thread, count PAPI_L2_TCM" in run.note("shared-counter")


def test_shanghai_l3_misses_are_explained_to_an_ordinary_user(measure_work, restricted_user):
    run = measure_work("shanghai", "-e", "PAPI_L3_TCM", user=restricted_user)
    assert (run.status, run.report) == (125, None)
    for part in ("whole socket", "perf_event_paranoid is 2", "perf_event_paranoid=0", "count PAPI_L2_TCM"):
        assert part in run.stderr


def test_three_cache_levels_for_each_thread(measure_work):
    run = measure_work("server", "-e", "PAPI_L1_TCM", "-e", "PAPI_L2_TCM", "-e", "PAPI_L3_TCM")
    threads = entered(run.region)
    assert counts(threads, "PAPI_L1_TCM") == worked((0x51 + 0x01) + (0x24 + 0xE4))
    assert counts(threads, "PAPI_L2_TCM") == worked(2)
    assert counts(threads, "PAPI_L3_TCM") == worked(3)


def test_three_cache_levels_where_l3_is_shared(measure_work, whole_cpus):
    run = measure_work("shanghai", "-e", "PAPI_L1_TCM,PAPI_L2_TCM,PAPI_L3_TCM")
    assert counts(entered(run.region), "PAPI_L1_TCM") == worked(0x41 + 0x81)
    assert counts(entered(run.region), "PAPI_L2_TCM") == worked(0x7E + 0x03)
    assert [list(row["counts"]) for row in run.region["shared"]] == [["PAPI_L3_TCM"]] * 2
    assert "multiplexed" not in run.codes


def test_core2_names_every_missing_preset_before_the_start(launch_on, workers, scratch):
    events = f"{CORE2_EVENTS},PAPI_INT_INS,PAPI_L3_TCM"
    run = run_hwmon("-e", events, workers, scratch / "log", **launch_on("core2"))
    assert run.status == 125
    assert not (scratch / "log").exists()
    message = " ".join(run.stderr.split())
    assert "cannot count PAPI_INT_INS" in message
    assert "The nearest that work: PAPI_TOT_INS" in message
    assert "cannot count PAPI_L3_TCM" in message


def test_core2_estimates_what_does_not_fit(measure_work):
    run = measure_work("core2", "-e", f"{CORE2_EVENTS},page-faults")
    threads = entered(run.region)
    for event, weight in CORE2_WEIGHTS.items():
        found = [thread["counts"][event] for thread in threads]
        assert [count["value"] for count in found] == pytest.approx([1000 * weight, 2000 * weight], rel=0.001)
        assert [(count["status"], round(count["coverage"], 2)) for count in found] == [("scaled", 0.33)] * 2
    assert counts(threads, "page-faults") == worked(1)
    assert threads[0]["metrics"]["ipc"] == pytest.approx(2, rel=0.001)
    assert "--exact" in run.note("scaled")


def test_core2_exact_runs_once_for_each_group(measure, launch_on, workers, scratch):
    arguments = ("--exact", "-f", "work", "-e", CORE2_EVENTS, workers, scratch / "log")
    run = measure(*arguments, **launch_on("core2"))
    assert (scratch / "log").read_text() == "ran\n" * 3
    for event, weight in CORE2_WEIGHTS.items():
        assert counts(entered(run.region), event) == worked(weight)
    assert "scaled" not in run.codes


def test_barcelona_l3_events_count_once_per_socket(measure_work, whole_cpus, ask, launch_on):
    listed = {event["name"]: event for event in ask("-l^L3_", **launch_on("barcelona"))}
    assert [(listed[name]["available"], listed[name]["scope"]) for name in L3_EVENTS] == [
        (True, "socket")
    ] * 3
    run = measure_work("barcelona", "-e", ",".join(L3_EVENTS))
    assert [(row["id"], list(row["counts"])) for row in run.region["shared"]] == [
        (0, L3_EVENTS),
        (1, L3_EVENTS),
    ]
    assert {count["status"] for count in run.region["total"]["counts"].values()} == {"counted"}


def test_barcelona_l3_events_are_not_offered_to_an_ordinary_user(ask, launch_on, restricted_user):
    listed = {event["name"]: event for event in ask("-L", **launch_on("barcelona", restricted_user))}
    for name in L3_EVENTS:
        assert not listed[name]["available"]
        assert "perf_event_paranoid is 2" in listed[name]["reason"]
    assert listed["DATA_CACHE_MISSES"]["available"]
