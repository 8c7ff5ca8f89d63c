"""--exclude and --no-inlined, and names that are one region."""

import pytest

import hwmon
from tests.support import need_program, total

PARTS = {"part_one", "part_two", "part_inlined", "part_hot"}


@pytest.fixture
def program(build):
    return build("symbols/narrowed.c", "-O2", "-g")


def names(run):
    assert run.status == 0, run.stderr
    return {region["name"] for region in run.report["regions"]}


@pytest.mark.parametrize(
    ("options", "left_out"),
    [
        ([], set()),
        (["--exclude", "*_two", "--exclude", "part_inlined"], {"part_two", "part_inlined"}),
        (["--exclude", " part_one, program:*hot,"], {"part_one", "part_hot"}),
        (["--no-inlined"], {"part_inlined"}),
        (["--exclude", "part_t*", "-f", "part_two"], set()),
        (["--no-inlined", "-f", "part_inlined"], set()),
    ],
)
def test_what_a_glob_leaves_out(measure, program, options, left_out):
    run = measure("-f", "part_*", *options, program)
    assert names(run) == PARTS - left_out
    assert "exclude-unmatched" not in run.codes


@pytest.mark.parametrize("text", ["prat_*", "libc:part_*", "barrier"])
def test_exclusion_that_matches_nothing_is_named(measure, program, text):
    run = measure("-f", "part_*", "--exclude", text, "--exclude", "part_one", program)
    assert names(run) == PARTS - {"part_one"}
    (note,) = run.note("exclude-unmatched").splitlines()
    assert text in note


@pytest.mark.parametrize(
    ("glob", "option"), [("part_*", "--exclude=p*"), ("part_i*", "--no-inlined")], ids=["exclude", "inlined"]
)
def test_glob_of_which_nothing_is_left(measure, program, glob, option):
    refusal, run = (measure("-f", text, option, program) for text in (f"program:{glob}", glob))
    cause = f"{option.partition('=')[0]} leaves out"
    assert (refusal.status, refusal.report) == (125, None) and cause in refusal.stderr
    assert run.status == 125 and cause in run.note("trigger-never-fired")


def test_one_overload_is_left_out(build, measure):
    program = build("symbols/overloads.cpp", "-g")
    whole, rest = (
        measure("-e", "page-faults", "-f", "geo::scal*", *options, program)
        for options in ([], ["--exclude", "scale<int>"])
    )
    excluded = measure("-e", "page-faults", "-f", "scale<int>", program)
    assert 0 < total(rest.region)[1] == total(whole.region)[1] - total(excluded.region)[1]


def test_no_inlined_keeps_the_copies_of_a_function_that_has_code(build, measure):
    program = build("symbols/pointer.c", "-O2", "-g")
    run = measure("-e", "page-faults", "-f", "program:wor*", "--no-inlined", program)
    assert total(run.region)[:2] == (3, 60)


def test_top_passes_over_what_is_excluded(measure, program):
    run = measure("--top", "1", "--exclude", "program:part_*", program, "long")
    assert names(run) == {"warm"} and "exclude-unmatched" not in run.codes
    run = measure("--top", "1", "--exclude", "*", program, "long")
    assert run.status == 125 and "--exclude leaves out" in run.note("no-hot-function")


@pytest.mark.parametrize(
    ("given", "name"),
    [
        (["program:barr*"], "barrier"),
        (["barrier__", "barrier"], "barrier__"),
        (["program:barr*", "barrier_"], "barrier_"),
        (["program:barrier", "barrier"], "program:barrier"),
    ],
)
def test_aliases_are_one_region(measure, program, given, name):
    run = measure("-e", "page-faults", "-f", ",".join(given), program)
    assert names(run) == {name} and total(run.region)[:2] == (3, 12)
    assert run.note("aliases").startswith(f"{name} is the same code as barrier")


def test_function_is_excluded_under_all_its_names(measure, program):
    assert names(measure("-f", "program:[bw]a[r]*", "--exclude", "barrier_", program)) == {"warm", "warm_up"}


@pytest.mark.integration
def test_simulation_selects_in_the_same_way(measure, program):
    need_program("valgrind")
    options = ("--exclude", "*_two,nothing", "--no-inlined", "-f", "part_*,program:barr*,barrier_")
    run = measure("--simulate", *options, program)
    assert names(run) == {"part_one", "part_hot", "barrier_"}
    assert "nothing" in run.note("exclude-unmatched")
    run = measure("--simulate", "-f", "part_*", "--exclude", "*", program)
    assert run.status == 125 and "--exclude leaves out" in run.note("trigger-never-fired")


@pytest.mark.parametrize("limit", [None, 10, 2.5, "5%", " None ", "none"])
def test_python_takes_exclusions_and_a_limit(program, limit):
    result = hwmon.run([program], functions="part_*", exclude=["*_two", "part_i*"], slowdown_limit=limit)
    assert {region.name for region in result.regions} == {"part_one", "part_hot"}


@pytest.mark.parametrize("call", [hwmon.run, hwmon.attach, hwmon.watch])
@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"slowdown_limit": -1}, "slowdown_limit"),
        ({"slowdown_limit": True}, "slowdown_limit"),
        ({"slowdown_limit": float("nan")}, "slowdown_limit"),
        ({"functions": "work", "exclude": "work"}, "without a glob"),
        ({"functions": "w*", "exclude": "work.c:3"}, "none of those"),
    ],
)
def test_python_refuses_before_it_looks_at_the_target(call, arguments, words):
    with pytest.raises(hwmon.HwmonError, match=words):
        call(["true"] if call is hwmon.run else [], **arguments)
