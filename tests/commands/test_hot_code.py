"""--top and --smpl-per-line: from no name to a function, and from a function to its lines."""

import os
import shutil

import pytest

from tests.support import PROGRAMS, run_hwmon, total

SOURCE = "cli/hot_lines.c"
PER_LINE = ("--smpl-per-line", "-e", "page-faults", "--long-smpl-periods", "1")


def test_top_counts_the_hottest_functions_in_a_second_run(measure, build):
    run = measure("--top", "2", "-e", "page-faults", build(SOURCE, "-O1", "-g"))
    assert (run.status, run.stdout) == (0, "done\n" * 2)
    assert [(region["name"], total(region)[:2]) for region in run.report["regions"]] == [
        ("host", (1, 300)),
        ("second", (1, 200)),
    ]


def test_top_does_not_repeat_a_command_that_failed(measure, build):
    run = measure("--top", "2", build(SOURCE, "-O1", "-g"), "3")
    assert (run.status, run.stdout) == (3, "done\n") and "runs-cut-short" in run.codes


def test_top_without_samples_says_so(measure):
    run = measure("--top", "2", "-e", "alignment-faults", "true")
    assert run.status == 125 and "no-hot-function" in run.codes


@pytest.mark.parametrize("arguments", ["--top 0 true", "--top 3 --system-wide"])
def test_top_is_refused_where_it_cannot_work(arguments):
    run = run_hwmon(*arguments.split())
    assert run.status == 2 and "--top" in run.stderr


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_lines_stand_under_the_inlined_function(measure, build, compiler):
    run = measure(*PER_LINE, build(SOURCE, "-O1", "-g", compiler=compiler))
    spots = run.report["profile"]["hotspots"][:2]
    assert [(s["function"], s["inlined_into"], s["line"], s["samples"]) for s in spots] == [
        ("first", "host", 9, 300),
        ("second", None, 15, 200),
    ]
    assert spots[0]["file"].endswith(SOURCE) and spots[0]["text"].endswith("pages[4096 * i] = 1;")


def test_the_table_shows_the_text(build):
    text = run_hwmon(*PER_LINE, build(SOURCE, "-O1", "-g")).stderr
    assert "first · inlined into host\n  hot_lines.c:9  for (int i = 0; i < 300; i++)" in text


def test_a_source_that_became_a_fifo_is_not_opened(measure, build, scratch):
    source = shutil.copy(PROGRAMS / SOURCE, scratch / "moved.c")
    program = build(source, "-O1", "-g")
    os.remove(source)
    os.mkfifo(source)
    run = measure(*PER_LINE, program)
    assert run.report["profile"]["hotspots"][0]["text"] is None and "source-missing" in run.codes


def test_code_without_line_numbers_keeps_its_functions(measure, build):
    run = measure(*PER_LINE, build(SOURCE, "-O1"))
    spot = run.report["profile"]["hotspots"][0]
    assert (spot["function"], spot["line"], spot["samples"]) == ("host", None, 300)
    assert "-g" in run.note("no-line-numbers")
