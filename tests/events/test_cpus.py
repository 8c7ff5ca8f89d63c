"""What is particular to one CPU or kernel, on models. A counter's weight is its code plus its unit mask."""

import json
import subprocess
import sys

import pytest

from tests.events.machines import write_files
from tests.events.reading import counts, entered, worked
from tests.support import run_hwmon

SLOTS, RETIRING, FRONTEND, BACKEND = (f"type=4,config={code:#x}" for code in (0x1A4, 0x2C2, 0x19C, 0x2A4))


@pytest.fixture
def planned(ask, launch_on):
    """Each event's encoding, without the types."""

    def planned(machine, *arguments):
        groups = ask("--check-events-only", *arguments, **launch_on(machine))["groups"]
        return {e: text for g in groups for e, text in zip(g["events"], g["encodings"], strict=True)}

    return planned


def refusal(run, status=125):
    assert run.status == status, run.stderr
    return " ".join(run.stderr.split())


@pytest.mark.parametrize("engine", ["auto", "ptrace", "software"])
def test_the_models_count_alike_on_each_engine(measure_work, engine):
    region = measure_work("server", "--engine", engine, "-e", "instructions,page-faults,r40").region
    assert (region["engine"] in ("ptrace", "software")) == (engine != "auto")
    for event, weight in [("instructions", 400), ("page-faults", 1), ("r40", 0x40)]:
        assert counts(entered(region), event) == worked(weight)


@pytest.mark.parametrize("part", [("-f", "work"), ("--print-interval", "100")])
def test_topdown_of_a_part_takes_general_counters(planned, part):
    assert planned("server", *part, "-e", "topdown") == {
        "topdown-retiring": RETIRING,
        "topdown-bad-spec": f"{SLOTS} - {RETIRING} - {FRONTEND} - {BACKEND}",
        "topdown-fe-bound": FRONTEND,
        "topdown-be-bound": BACKEND,
    }


def test_topdown_of_a_whole_run_keeps_the_register(planned):
    assert planned("server", "-e", "topdown")["topdown-retiring"] == "type=4,config=0x8000"


def test_topdown_of_a_part_keeps_the_efficiency_cores_events(planned):
    found = planned("laptop", "-f", "work", "-e", "topdown")
    assert found["topdown-be-bound"] == f"type=10,config=0x74 + {BACKEND}"


def test_a_share_without_a_general_counter_is_refused_for_a_function(measure_work):
    assert "whole run" in refusal(measure_work("server", "-e", "topdown-mem-bound"))


@pytest.mark.parametrize(("machine", "boxes"), [("granite-rapids", (20, 21)), ("sierra-forest", (20,))])
def test_memory_adds_both_schedulers(planned, ask, launch_on, whole_cpus, machine, boxes):
    assert planned(machine, "-e", "memory") == {
        f"uncore_imc/cas_count_{name}/": " + ".join(
            f"type={box},config=0x{mask}0{event}" for box in boxes for event in (5, 6)
        )
        for name, mask in (("read", "cf"), ("write", "f0"))
    }
    assert ask("-i", "CAS_COUNT_READ", **launch_on(machine))[0]["unit"] == "MiB"


@pytest.mark.parametrize("machine", ["cloud", "graviton-cloud"])
def test_a_zero_under_a_hypervisor_is_a_lower_bound(measure_work, machine):
    run = measure_work(machine, "-e", "instructions,cache-misses,major-faults")
    threads = entered(run.region)
    assert counts([*threads, run.region["total"]], "cache-misses") == [(0, "partial")] * 3
    assert counts(threads, "instructions") == worked(400)
    assert counts(threads, "major-faults") == worked(0)
    assert run.note("zero-in-vm").startswith("cache-misses: read exactly 0")


def test_a_zero_under_a_hypervisor_passes_no_limit(measure, launch_on, scratch):
    options, saved = launch_on("cloud"), scratch / "before.json"
    assert run_hwmon("-o", saved, "-e", "cache-misses", "true", **options).status == 0
    limit = ("--baseline", saved, "--fail-above", "cache-misses=1")
    assert measure(*limit, "-e", "cache-misses", "true", **options).status == 125


def test_a_zero_on_bare_metal_is_exact(measure_work):
    run = measure_work("faulty", "-e", "branches")
    assert counts(entered(run.region), "branches") == worked(0)
    assert "zero-in-vm" not in run.codes


def test_counters_in_python_doubt_a_zero_too(launch_on):
    code = f"""
import hwmon, mmap
{launch_on("cloud")["change"]}
with hwmon.Counters("instructions,cache-misses") as counters:
    mmap.mmap(-1, 1)[0] = 1
counters.reset()
print(*(count.status for count in counters.read().values()), *(note.code for note in counters.notes))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "counted partial zero-in-vm\n"


@pytest.mark.parametrize(
    ("machine", "event", "terms"),
    [
        ("zen1", "PAPI_FP_OPS", "0xff03"),
        ("zen2", "PAPI_FP_OPS", "0xff03"),
        ("trento", "PAPI_FP_OPS", "0xff03"),
        ("skylake", "PAPI_FP_OPS", "0x3c7 + 2*0x4c7 + 4*0x18c7 + 8*0x20c7"),
        ("server", "PAPI_FP_OPS", "0x3c7 + 2*0x4c7 + 4*0x18c7 + 8*0x60c7 + 16*0x80c7"),
        ("server", "PAPI_L2_TCA", "0xff24"),
        ("sierra-forest", "PAPI_DP_OPS", "0x1c8"),
        ("arrow-lake", "PAPI_L1_DCM", "0x151"),
        ("arrow-lake", "L1D.REPLACEMENT", "0x551"),
        ("arrow-lake", "PAPI_DP_OPS", "0x1c7 + 2*0x4c7 + 4*0x10c7"),
        ("graviton2", "PAPI_LST_INS", "0x70 + 0x71"),
        ("graviton3", "PAPI_TLB_DM", "0x2d"),
        ("graviton3", "PAPI_FP_OPS", "2*0x80c0 + 0x80c1"),
        ("grace", "PAPI_FP_OPS", "0x80c0 + 0x80c1"),
        ("a64fx", "PAPI_DP_OPS", "4*0x80c6 + 0x80c7"),
        ("a64fx", "PAPI_L2_TCM", "0x17 - 0x325 - 0x326"),
    ],
)
def test_formulas(planned, machine, event, terms):
    found = planned(machine, "-e", event)[event]
    assert found.replace("type=4,config=", "").replace("type=8,config=", "") == terms


@pytest.mark.parametrize("machine", ["zen2", "sierra-forest", "arrow-lake", "graviton3", "grace", "a64fx"])
def test_flops_and_caches_have_their_metrics(measure_work, machine):
    metrics = measure_work(machine, "--exact", "-e", "flops,cache").region["total"]["metrics"]
    assert metrics["gflops"] > 0 and "l2-mpki" in metrics


@pytest.mark.parametrize(("machine", "name"), [("trento", "topdown"), ("graviton3-short-vectors", "flops")])
def test_a_formula_of_another_cpu_is_not_used(launch_on, machine, name):
    assert "knows no formula" in refusal(run_hwmon("-e", name, "true", **launch_on(machine)))


@pytest.mark.parametrize(("machine", "in_front", "behind"), [("graviton3", 4, 0), ("grace", 1, 3)])
def test_neoverse_topdown(planned, measure_work, machine, in_front, behind):
    assert planned(machine, "-e", "topdown")["frontend-slots"].endswith(f"{8 * in_front}*type=8,config=0x10")
    run = measure_work(machine, "-e", "topdown")
    metrics, slots = run.region["total"]["metrics"], 8 * 200
    assert metrics["retiring-percent"] == pytest.approx(100 * 0x3A / 0x3B * (1 - 0x3F / slots))
    assert metrics["backend-bound-percent"] == pytest.approx(100 * max(0, 0x3D - 8 * behind * 0x10) / slots)
    assert "multiplexed" not in run.codes


def test_a64fx_topdown_is_in_cycles(measure_work):
    metrics = measure_work("a64fx", "-e", "topdown").region["total"]["metrics"]
    assert (metrics["frontend-stall-percent"], metrics["backend-stall-percent"]) == (0x23 / 2, 0x24 / 2)


@pytest.mark.parametrize(("machine", "weight"), [("big-little", 0x08), ("apple", 0x8C)])
def test_generic_events_on_two_arm_core_types(measure_work, machine, weight):
    run = measure_work(machine)
    assert counts(entered(run.region), "instructions") == worked(weight)
    assert "no-cpu-counters" not in run.codes


@pytest.fixture
def intels_tables(scratch):
    """In the layout of Intel's perfmon repository."""
    rows = ["Family-model,Version,Filename,EventType,Core Type,Native Model ID,Core Role Name"]
    files = {}
    for name, role, code in [("big", "Core", "0x11"), ("small", "Atom", "0x22")]:
        rows.append(f"GenuineIntel-6-9A,V1,/ADL/events/{name}_core.json,hybridcore,0x40,0x1,{role}")
        files[f"ADL/events/{name}_core.json"] = json.dumps(
            {"Events": [{"EventName": "A.B", "EventCode": code}]}
        )
    write_files(scratch, files | {"mapfile.csv": "\n".join(rows)})
    return scratch


@pytest.mark.parametrize("directory", ["", "ADL/events"])
def test_intels_tables_give_each_core_type_its_own_code(planned, intels_tables, directory):
    found = planned("laptop", "--event-tables", intels_tables / directory, "-e", "A.B")
    assert found == {"A.B": "type=4,config=0x11 + type=10,config=0x22"}


def test_tables_that_name_no_core_type_are_refused_on_a_hybrid_cpu(launch_on, intels_tables):
    (intels_tables / "mapfile.csv").unlink()
    run = run_hwmon("--event-tables", intels_tables / "ADL/events", "true", **launch_on("laptop"))
    assert "which core type" in refusal(run, 2)


def test_a_core_type_without_cpus_is_left_out(measure_work, intels_tables):
    run = measure_work("laptop-without-e-cores", "--event-tables", intels_tables, "-e", "A.B")
    assert counts(entered(run.region), "A.B") == worked(0x11)
    assert "all-levels" not in run.codes


def test_self_test_fails_on_a_dead_counter_and_on_one_that_counts_time(measure, launch_on):
    options, events = launch_on("faulty"), ("-e", "instructions,branches,page-faults,PAPI_L1_LDM")
    run = measure("--self-test", *events, **options)
    assert (run.status, run.report["passed"]) == (125, False)
    assert [event["verdict"] for event in run.report["events"]] == [
        "disagrees",
        "dead",
        "agrees",
        "unavailable",
    ]
    text = " ".join(run_hwmon("--self-test", "-e", "branches", **options).stdout.split())
    assert text.startswith("dead branches read 0 in rotate_bits on the")
    assert "should read 990,000 to 1,010,000" in text and "do not trust branches" in text
