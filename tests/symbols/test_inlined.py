"""Inlined copies, clones and folded code, through the command line."""

import mmap

import pytest

from tests.support import calls_and_value, need_program, total

BUILDS = [("gcc", "-O0"), ("gcc", "-O2"), ("gcc", "-O3"), ("clang", "-O2")]
SHAPES = {
    "loop_copy": 1 + 2 + 3 + 4,
    "twice_copy": 5 + 6,
    "search_copy": 4 + 3,
    "switch_copy": 1 + 2 + 3 + 4 + 5 + 6,
    "unrolled_copy": 3 * 5,
    "threaded_copy": 7 + 4,
    "hot_copy": 20,  # 20 million rounds: a stop in its loop would pass the deadline
}


@pytest.mark.parametrize(("compiler", "level"), BUILDS)
def test_copy_is_counted_without_its_callers_work(build, measure, compiler, level):
    functions = [argument for name in SHAPES for argument in ("-f", name)]
    run = measure("-e", "page-faults", *functions, build("symbols/shapes.c", "-g", level, compiler=compiler))
    assert {region["name"]: total(region)[1] for region in run.report["regions"]} == SHAPES


@pytest.mark.parametrize("level", ["-O1", "-O2", "-O3", "-Os"])
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_loop_nest_is_one_call_and_not_one_for_each_round(build, measure, compiler, level):
    names = ["multiply", "accumulate", "transpose", "stencil", "sort", "triangle"]
    program = build("symbols/kernels.c", "-g", level, compiler=compiler)
    run = measure("-e", "page-faults", *(f"-f{name}" for name in names), program)
    pages = -(-64 * 64 * 8 // mmap.PAGESIZE)
    assert [region["name"] for region in run.report["regions"]] == names
    assert {total(region)[:2] for region in run.report["regions"]} <= {(1, pages), (None, pages)}


@pytest.mark.parametrize(("level", "calls", "status"), [("-O0", 4, "counted"), ("-O2", None, "approximate")])
def test_edges_are_certain_only_in_unoptimised_code(build, measure, level, calls, status):
    run = measure("-e", "page-faults", "-f", "loop_copy", build("symbols/shapes.c", "-g", level))
    assert total(run.region) == (calls, 10, status)


def test_copy_that_ends_in_a_jump_is_partial(build, measure):
    run = measure("-e", "page-faults", "-f", "tail_copy", build("symbols/shapes.c", "-g", "-O2"))
    assert total(run.region) == (None, 1, "partial")
    assert "ends_in_copy" in run.note("inlined-not-covered")


def test_copy_that_is_only_a_jump_does_not_count_what_follows(build, measure):
    run = measure("-e", "page-faults", "-f", "jump_copy", build("symbols/shapes.c", "-g", "-O2"))
    assert (run.status, total(run.region)[1]) == (125, None)
    assert "is_only_a_jump" in run.note("inlined-not-covered")


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_inlined_twice_and_called_through_a_pointer(build, measure, compiler):
    run = measure(
        "-e", "page-faults", "-f", "work", build("symbols/pointer.c", "-O2", "-g", compiler=compiler)
    )
    assert calls_and_value(run, 3) == (3, 60)
    assert "first" in run.note("inlined") and "second" in run.note("inlined")


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_the_same_without_debug_information_is_partial(build, measure, compiler):
    run = measure("-e", "page-faults", "-f", "work", build("symbols/pointer.c", "-O2", compiler=compiler))
    assert total(run.region) == (1, 30, "partial")
    assert "first, second" in run.note("inlined-not-covered")
    assert "-g" in run.note("inlined-not-covered")


@pytest.mark.parametrize("compiler", ["g++", "clang"])
def test_static_variable_gives_an_inlined_copy_away(build, measure, compiler):
    def run(linkage):
        program = build("symbols/both_ways.c", "-O2", f"-DLINKAGE={linkage}", compiler=compiler)
        return measure("-e", "page-faults", "-f", "remembers", "-f", "lends", program)

    inlined, kept = run(""), run("KEEP")
    assert total(inlined.report["regions"][0]) == (1, 10, "partial")
    assert "inlined into other_host" in inlined.note("inlined-not-covered")
    assert total(kept.report["regions"][0]) == (2, 30, "counted")
    assert total(kept.report["regions"][1])[2] == "counted"


@pytest.mark.parametrize(("linkage", "calls"), [("", 1), ("KEEP", 2)])
def test_function_with_the_same_code_is_named(build, measure, linkage, calls):
    run = measure("-f", "work", build("symbols/both_ways.c", "-O2", f"-DLINKAGE={linkage}"))
    assert total(run.region)[0] == calls
    assert ("There may be one in host" in run.note("no-debug-info")) == (calls == 1)


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_lambdas_go_by_their_function(build, measure, compiler):
    program = build("symbols/lambdas.cpp", "-O2", "-g", compiler=compiler)
    run = measure("-e", "page-faults", "-f", "main::*", program)
    assert sorted(total(region)[1] for region in run.report["regions"]) == [10, 20 + 30]
    (called,) = (r for r in run.report["regions"] if {"function", "clone"} & {s["kind"] for s in r["sites"]})
    assert total(called)[:2] in [(2, 20 + 30), (None, 20 + 30)]


def test_noinline_function_without_debug_information_stays_counted(build, measure):
    run = measure("-e", "page-faults", "-f", "other", build("symbols/matrix.c", "-O2", "-DLINKAGE=static"))
    assert total(run.region) == (5, 7 + 3 * 5 + 9, "counted")
    assert "-g" in run.note("no-debug-info")


@pytest.mark.parametrize("level", ["-O1", "-O2", "-O3"])
def test_noinline_functions_that_look_alike_stay_counted(build, measure, level):
    names = ["early_return", "unrolled", "ends_in_copy", "back_to_back", "between_loops", "with_switch"]
    run = measure("-e", "page-faults", *(f"-f{name}" for name in names), build("symbols/shapes.c", level))
    assert [total(region)[2] for region in run.report["regions"]] == ["counted"] * len(names)


def test_start_of_a_thread_is_not_taken_for_inlined(build, measure):
    run = measure("-e", "page-faults", "-f", "worker", build("symbols/thread_start.c", "-O2"))
    assert total(run.region)[::2] == (2, "counted")


def test_unused_copy_of_an_inlined_function_is_explained(build, measure):
    run = measure("-f", "work", build("symbols/matrix.c", "-O3", "-DLINKAGE="))
    assert run.status == 125
    assert "inlined every call" in run.note("trigger-never-fired")


def test_clone_is_found_and_its_cold_piece_is_no_entry(build, measure):
    program = build("symbols/clones.c", "-O2", "-g")
    run = measure("-e", "page-faults", "-f", "cloned", program)
    assert total(run.region) == (2, 30, "counted")
    (site,) = run.region["sites"]
    assert site["kind"] == "clone"
    assert site["symbol"] in run.note("function-found")


def test_inlined_head_and_its_part_are_one_call(build, measure):
    run = measure("-e", "page-faults", "-f", "split", build("symbols/clones.c", "-O2", "-g"))
    assert "split.part.0" in [site["symbol"] for site in run.region["sites"]]
    assert total(run.region)[:2] == (3, 11)


def test_part_without_its_heads_is_partial(build, measure):
    run = measure("-e", "page-faults", "-f", "split", build("symbols/clones.c", "-O2"))
    assert total(run.region)[::2] == (2, "partial")
    assert "calls_split" in run.note("inlined-not-covered")


@pytest.mark.hardware("x86-64")  # The test's target_clones are those of x86-64.
def test_target_clones(build, measure):
    run = measure("-e", "page-faults", "-f", "versions", build("symbols/clones.c", "-O2", "-g"))
    assert total(run.region) == (1, 8, "counted")
    assert {site["symbol"] for site in run.region["sites"]} == {"versions.avx2", "versions.default"}


def test_folded_functions_are_not_passed_off_as_one(build, measure):
    need_program("ld.lld")
    program = build("symbols/clones.c", "-O2", "-ffunction-sections", "-fuse-ld=lld", "-Wl,--icf=all")
    run = measure("-e", "page-faults", "-f", "twin_a", program)
    assert total(run.region) == (2, 7, "approximate")
    assert "twin_b" in run.note("shared-code")
