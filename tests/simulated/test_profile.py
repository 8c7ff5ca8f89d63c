"""--simulate with --profile, --smpl-per-function and --smpl-per-line."""

import json
import os
import re
import shlex
import subprocess

import pytest

from tests.support import ROOT, need_program, run_hwmon, total

STORES, MISSES = "L1-dcache-stores", "L1-dcache-load-misses"
PASSIVE = {"env": os.environ | {"OMP_WAIT_POLICY": "passive"}}


@pytest.fixture
def costs(build):
    return build("simulated/costs.c", "-g")


def functions(run):
    return {row["function"]: row for row in run.report["profile"]["functions"]}


def thousands(run, *names):
    """Stores in each function's own code, and with its callees."""
    rows = [functions(run)[name] for name in names]
    return [(row["self_counts"][STORES] // 1000, row["counts"][STORES] // 1000) for row in rows]


def assert_sums_are_exact(run):
    profile = run.report["profile"]
    for event in run.region["total"]["counts"]:
        whole = total(run.region, event)[1]
        assert sum(row["self_counts"][event] for row in profile["functions"]) == whole
        assert all(row["self_counts"][event] <= row["counts"][event] <= whole for row in profile["functions"])
    whole = total(run.region, profile["event"])[1]
    assert sum(thread["samples"] for thread in profile["threads"]) == profile["samples"] == whole


def test_own_counts_and_those_with_callees(simulate, costs, ordinary_user):
    run = simulate("--profile", "-e", f"{STORES},{MISSES},instructions", costs, **ordinary_user)
    assert thousands(run, "large", "small", "wrapper", "handler") == [
        (900, 900),
        (300, 300),
        (0, 1200),
        (7, 9),
    ]
    assert thousands(run, "up", "down", "leaf") == [(5, 15), (0, 12), (12, 12)]
    assert functions(run)["strides"]["self_counts"][MISSES] == pytest.approx(100_000, abs=3)
    assert_sums_are_exact(run)
    profile = run.report["profile"]
    assert (profile["event"], profile["period"], profile["tree"]) == (STORES, 1, [])
    assert profile["suggested"] == ["large", "small"]
    assert profile["suggested_percent"] == pytest.approx(100 * 1_200_000 / profile["samples"])


def test_callgrind_annotate_agrees(simulate, costs, scratch):
    need_program("callgrind_annotate")
    ours = functions(simulate("--profile", "-e", "instructions", costs))
    dump = scratch / "dump"
    subprocess.run(["valgrind", "-q", "--tool=callgrind", f"--callgrind-out-file={dump}", costs], check=True)
    for inclusive, field, names in (
        ("no", "self_counts", ("large", "small", "wrapper", "leaf", "strides", "handler")),
        ("yes", "counts", ("wrapper", "up", "down", "strides")),
    ):
        command = ["callgrind_annotate", "--auto=no", "--threshold=100", f"--inclusive={inclusive}", dump]
        text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        theirs = {
            name: int(n.replace(",", "")) for n, name in re.findall(r"([\d,]+) \(.*costs.c:(\w+) \[", text)
        }
        assert [ours[name][field]["instructions"] for name in names] == [theirs[name] for name in names]


def test_the_line_with_the_misses_is_shown_though_others_have_more_instructions(simulate, costs):
    profile = simulate("--smpl-per-line", "--smpl-show-top", 2, costs).report["profile"]
    source = (ROOT / "tests/programs/simulated/costs.c").read_text().split("\n")
    stores, misses = profile["hotspots"]
    assert (stores["function"], stores["inlined_into"], misses["function"]) == ("store", "large", "strides")
    for spot, mark in ((stores, "/* stores */"), (misses, "/* misses */")):
        assert spot["text"] == source[spot["line"] - 1].strip() and spot["text"].endswith(mark)
        assert spot["samples"] == spot["counts"]["instructions"]
    assert misses["counts"][MISSES] == pytest.approx(100_000, abs=2)


def test_all_lines_add_up_to_the_total(simulate, costs):
    profile = simulate("--smpl-per-line", "--smpl-show-top", 100_000, "-e", STORES, costs).report["profile"]
    assert sum(spot["samples"] for spot in profile["hotspots"]) == profile["samples"] > 1_200_000


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_openmp_workers_count_for_the_functions_above_them_as_with_f(simulate, build, compiler):
    program = build("simulated/shapes.c", "-gdwarf-4", "-fopenmp", compiler=compiler)
    run = simulate("--profile", "-e", STORES, program, "nested", **PASSIVE)
    found = [with_callees for _, with_callees in thousands(run, "parallel", "elsewhere", "main")]
    assert found == pytest.approx([400, 2000, 2405], rel=0.1)  # With the runtime's own.
    assert thousands(run, "work") == [(2405, 2405)]
    assert not [name for name in functions(run) if "omp_fn" in name or "omp_outlined" in name]
    assert [thread["hotspots"][0]["samples"] // 1000 for thread in run.report["profile"]["threads"]] == [
        *(1205, 1200)
    ]
    assert_sums_are_exact(run)


def test_forks_and_execs_count_once(simulate, shapes):
    run = simulate("--profile", "-e", STORES, shapes, "family")
    assert thousands(run, "work") == [(363, 363)] and "counts-lost" in run.codes
    assert_sums_are_exact(run)


def test_a_switch_of_stacks_is_admitted(simulate, shapes):
    run = simulate("--profile", "-e", STORES, shapes, "hidden")
    assert "switches" in run.note("callees-left-out")
    assert_sums_are_exact(run)


def test_instances_are_apart_and_overloads_together(simulate, build):
    program = build("simulated/kernels.cpp")
    run = simulate("--profile", "-e", STORES, program)
    first, second = run.report["profile"]["hotspots"][:2]
    assert "heavy" in first["function"] and "light" in second["function"]
    assert thousands(run, first["function"], second["function"], "fill") == [(900, 900), (300, 300), (9, 9)]


@pytest.mark.parametrize("flags", [(), ("-s",)])
def test_the_command_of_the_report_counts_what_it_promises(simulate, build, scratch, flags):
    program = build("simulated/kernels.cpp", *flags)
    run = simulate("--profile", "-e", STORES, program, "a b")
    profile = run.report["profile"]
    assert (profile["unnamed_percent"] > 90) == ("unnamed-samples" in run.codes) == bool(flags)
    (scratch / "saved.json").write_text(json.dumps(run.report))
    text = run_hwmon("--report", scratch / "saved.json").stdout
    command = re.search(r"^hwmon (--simulate .*)", text.replace("\\\n", ""), re.MULTILINE)[1]
    again = simulate(*shlex.split(command)[1:]).report
    assert again["command"] == run.report["command"]
    counts = [total(region, STORES)[1] for region in again["regions"]]
    assert [count // 1000 for count in counts] == [900, 300]
    assert 100 * sum(counts) / profile["samples"] == pytest.approx(profile["suggested_percent"], abs=0.1)


@pytest.mark.parametrize("options", ["--profile", "--smpl-per-line", "--profile --smpl-per-line"])
def test_the_report_fits_a_screen(valgrind, costs, options):
    run = run_hwmon("--simulate", *options.split(), costs, env=os.environ | {"COLUMNS": "80"})
    lines = (run.stdout + run.stderr).splitlines()
    assert len(lines) <= 45
    assert any(re.search(r"(strides|costs.c).* 100,00\d\b", line) for line in lines)


def test_code_without_lines_keeps_its_functions(simulate, build):
    run = simulate("--smpl-per-line", build("simulated/costs.c", "-g0"))
    assert run.report["profile"]["hotspots"][0]["function"] == "large" and "no-line-numbers" in run.codes


def test_a_function_is_refused(valgrind, costs):
    run = run_hwmon("--simulate", "--smpl-per-function", "-f", "large", costs)
    assert run.status == 2 and "cannot go with -f" in run.stderr
