"""--simulate on real programs, under the real Valgrind."""

import json
import os
import shutil
import signal

import pytest

from hwmon.events.definition import missing_counters
from tests.support import HWMON, need_program, run_hwmon, total, values, wait_until

STORES, MISSES = "L1-dcache-stores", "L1-dcache-load-misses"
PASSIVE = {"env": os.environ | {"OMP_WAIT_POLICY": "passive"}}


def thousands(region):
    return [value // 1000 for value in values(region, STORES)]


def by_name(run):
    return {region["name"]: region for region in run.report["regions"]}


def test_each_thread_misses_once_for_each_line(simulate, lines, ordinary_user):
    events = f"{MISSES}, papi_l1_dcm,PAPI_L3_TCM,branch,"
    run = simulate("-f", "walk", "-e", events, lines, 200_000, **ordinary_user)
    assert run.status == 0
    for event in (MISSES, "papi_l1_dcm", "PAPI_L3_TCM", "branches"):
        assert values(run.region, event) == pytest.approx([200_000] * 2, rel=0.001)
        assert total(run.region, event)[::2] == (2, "simulated")
    main, *workers = run.region["threads"]
    assert (main["calls"], main["tid"], main["comm"]) == (0, run.report["pid"], "lines")
    assert len({row["tid"] for row in workers} - {main["tid"]}) == 2
    assert run.region["total"]["metrics"]["branch-miss-percent"] < 0.1
    assert run.report["simulator"]["caches"]["l1d"] == {"size": 32768, "ways": 8, "line": 64}


def test_a_gate_sees_half_a_percent(simulate, lines, scratch):
    baseline = scratch / "baseline.json"
    arguments = "-f", "walk", "-e", "instructions"
    baseline.write_text(json.dumps(simulate(*arguments, lines, 200_000).report))
    gate = *arguments, "--baseline", baseline, "--fail-above", "instructions=0.1"
    same = simulate(*gate, "-r", 2, lines, 200_000)
    assert same.status == 0 and same.report["baseline"]["changes"][0]["verdict"] == "same"
    assert same.report["baseline"]["notes"] == []
    assert simulate(*gate, lines, 201_000).status == 123


def test_the_caches_are_the_users_and_a_comparison_says_so(simulate, measure, lines, scratch):
    wide = simulate("--cache-model", "L1D = 64k:4:128,", "-f", "walk", "-e", MISSES, lines, 20_000).report
    assert values(wide["regions"][0], MISSES) == pytest.approx([10_000] * 2, abs=2)
    (scratch / "wide.json").write_text(json.dumps(wide))
    (scratch / "real.json").write_text(json.dumps(measure("-e", "page-faults", "true").report))
    wide["simulator"]["caches"]["l1d"]["ways"], wide["pid"] = 8, 1
    (scratch / "other.json").write_text(json.dumps(wide))
    for other, code in (("real.json", "simulated-and-real"), ("other.json", "simulators-differ")):
        compared = measure("--report", scratch / "wide.json", "--baseline", scratch / other)
        assert code in {note["code"] for note in compared.report["baseline"]["notes"]}
        assert code in measure("--report", scratch / "wide.json", scratch / other).codes
    assert "callgrind-" in run_hwmon("--report", scratch / "wide.json").stdout


def test_forks_execs_and_threads_in_turn_each_count_once(simulate, shapes):
    run = simulate("-f", "work", "-e", STORES, shapes, "family")
    assert [row["comm"] for row in run.region["threads"]] == [
        *("shapes", "w200", "shapes", "w4", "w10", "w20", "w30")
    ]
    # The child's exec discards the counts of its other thread.
    assert thousands(run.region) == [100, 200, 3, 10, 20, 30]
    assert total(run.region, STORES)[2] == "partial" and "(w4)" in run.note("counts-lost")


def test_whole_threads_behind_a_shell(simulate, shapes):
    run = simulate("-e", STORES, "sh", "-c", f"{shapes} threads; exit 3")
    assert run.status == 3 and total(run.region, STORES)[2] == "simulated"
    assert [row["comm"] for row in run.region["threads"]] == ["sh", "shapes", "w10", "w20", "w30"]
    assert thousands(run.region)[2:] == [10, 20, 30]


def test_a_child_that_ends_after_the_command_where_perf_events_are_forbidden(simulate, shapes, build):
    forbid = build("session/forbid.c", "-DFORBIDDEN=SYS_perf_event_open")
    run = simulate("-f", "work", "-e", STORES, shapes, "orphan", command=[forbid, *HWMON])
    assert thousands(run.region) == [2] and total(run.region, STORES)[2] == "simulated"


def test_a_child_that_copied_its_parents_counts_has_none(simulate, shapes):
    run = simulate("-f", "work", "-e", STORES, shapes, "raw-fork")
    assert thousands(run.region) == [100] and total(run.region, STORES)[2] == "partial"


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_recursion_and_openmp_bodies_count_once(simulate, build, compiler):
    program = build("simulated/shapes.c", "-gdwarf-4", "-fopenmp", compiler=compiler)
    regions = by_name(simulate("-f", "p?ng,parallel", "-e", STORES, program, "nested", **PASSIVE))
    assert [(thousands(regions[name]), regions[name]["total"]["calls"]) for name in ("ping", "pong")] == [
        ([5], 1),
        ([4], 1),
    ]
    assert thousands(regions["parallel"]) == pytest.approx([200, 200], rel=0.1)  # With the runtime's own.
    assert total(regions["parallel"], STORES)[::2] == (4, "simulated")


def test_what_callgrind_cannot_see_is_never_a_figure(simulate, shapes):
    run = simulate("-f", "store,handler,switches,strlen", "-e", STORES, shapes, "hidden")
    assert run.status == 125
    assert [total(region, STORES) for region in run.report["regions"]] == [(None, None, "not-counted")] * 4
    for cause in ("store is inlined", "as a signal handler", "switches stacks", "strlen is an IFUNC"):
        assert cause in run.note("not-simulated")


def test_a_function_that_is_missing_or_idle(simulate, shapes):
    run = simulate("-f", "wrok,unused", "-e", "instructions", shapes, "none")
    assert run.status == 125
    assert "Did you mean work" in (notes := run.note("trigger-never-fired")) and "unused never fired" in notes


@pytest.mark.hardware("x86-64")  # The instruction is x86's.
def test_an_unknown_instruction_is_named(simulate, shapes, scratch):
    run = simulate("-f", "work", "-e", STORES, shapes, "avx512", cwd=scratch)
    assert run.status == 128 + signal.SIGILL and "main" in run.note("unknown-instruction")
    assert total(run.region, STORES)[2] == "partial"


@pytest.mark.parametrize("number", [None, signal.SIGTERM, signal.SIGKILL])
def test_the_command_ends_as_it_would_however_hwmon_ends(valgrind, launch, shapes, scratch, number):
    (temporary := scratch / "100%p").mkdir()
    hwmon = launch("--simulate", shapes, "wait", env=os.environ | {"TMPDIR": str(temporary)})
    hwmon.expect("ready")
    if number:
        hwmon.process.send_signal(number)
        hwmon.process.wait()
    hwmon.tell()
    run = hwmon.finish()
    assert (run.stdout, run.stderr) == ("done\n", "")
    assert run.status == {None: 7, signal.SIGTERM: 143, signal.SIGKILL: -9}[number]
    if number == signal.SIGTERM:
        assert total(run.region, "instructions")[1:] == (None, "not-counted")
    wait_until(lambda: not any(temporary.iterdir()), "the directory is removed")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("-p 1", 2, "cannot attach"),
        ("-t 1 true", 2, "--session-timeout cannot go with --simulate"),
        ("-e cycles,page-faults true", 125, "no model of time"),
        ("-e PAPI_L2_TCM true", 125, "two levels"),
        ("-e instructions:k true", 125, "only user code"),
        ("-e instrucions true", 2, "knows no event"),
        ("--metric a=cycles true", 2, "cycles"),
        ("-f lines.c:9 true", 2, "whole functions"),
        ("--cache-model l1d=48K true", 2, "power of two"),
        ("no-such-command", 127, "command not found"),
    ],
)
def test_refusals(simulate, arguments, status, message):
    run = simulate(*arguments.split())
    assert (run.status, run.report) == (status, None) and message in run.stderr


def test_programs_that_valgrind_would_fail_in(simulate, build, scratch):
    shutil.copy(build("symbols/sleeper.go"), scratch / "go")
    (scratch / "script").write_text("#!/no/such/shell\n")
    for name, mode in (("script", 0o755), ("setuid", 0o4755)):
        (scratch / name).touch()
        (scratch / name).chmod(mode)
    for name, status, cause in (("go", 125, "GODEBUG"), ("script", 127, "#!"), ("setuid", 125, "plain copy")):
        run = simulate(scratch / name)
        assert run.status == status and cause in run.stderr


def test_a_program_that_is_deleted_may_have_held_the_function(simulate, scratch):
    shutil.copy(need_program("rm"), scratch / "rm")
    run = simulate("-f", "work", "-e", STORES, scratch / "rm", scratch / "rm")
    assert total(run.region, STORES) == (None, None, "not-counted")
    assert "could not be read" in run.note("not-simulated")


def test_a_missing_counter_offers_the_simulation():
    assert "--simulate" in missing_counters()


def test_a_missing_valgrind_gets_its_install_command(measure, scratch):
    run = measure("--simulate", "/bin/true", env=os.environ | {"PATH": str(scratch)})
    assert run.status == 125 and "apt-get install valgrind" in run.stderr


def test_every_listed_event_can_be_simulated(simulate):
    names = [line.split()[0] for line in run_hwmon("--simulate", "-l").stdout.splitlines()]
    counts = simulate("-e", ",".join(names), need_program("true")).region["total"]["counts"]
    assert counts.keys() == set(names) - {"cache", "branch"}
    assert all(count["value"] > 0 for count in counts.values())
