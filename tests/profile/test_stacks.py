"""Stacks are unwound to their root, whatever the compiler has done, or say that they are cut short."""

from pathlib import Path

import pytest

from tests.profile.support import about, folded, milliseconds, nodes

PAGES = {
    ("main", "left", "fill"): 10,
    ("main", "right", "fill"): 30,
    ("main", "with_alloca", "fill"): 11,
    ("main", "realigned", "fill"): 12,
    ("compare", "fill"): 15,
    ("in_thread", "fill"): 16,
}
BUILDS = {
    "gcc": ("gcc", "-O2"),
    "frame-pointers": ("gcc", "-O2", "-fno-omit-frame-pointer"),
    "clang": ("clang", "-O2"),
    "static": ("gcc", "-O2", "-static"),
    "debug-frame": ("gcc", "-O2", "-g", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables"),
}


@pytest.fixture
def faults(measure, scratch):
    def faults(program, **options):
        run = measure("-e", "page-faults", "--smpl-outfile", scratch / "stacks", program, **options)
        return run, folded(scratch / "stacks")

    return faults


def ending_in(stacks, *last):
    return {stack: samples for stack, samples in stacks.items() if stack[-len(last) :] == last}


@pytest.mark.parametrize("kind", BUILDS)
def test_each_fault_has_its_callers(faults, build, kind):
    compiler, *flags = BUILDS[kind]
    _, stacks = faults(build("profile/stacks.c", *flags, compiler=compiler))
    for last, pages in PAGES.items():
        ((stack, samples),) = ending_in(stacks, *last).items()
        assert (samples, stack[0] == "[cut short]") == (pages, False), stack


def test_an_ordinary_users_small_copies_tell_a_leafs_callers(faults, build, ordinary_user):
    _, stacks = faults(build("profile/stacks.c", "-O2", "-fno-omit-frame-pointer"), **ordinary_user)
    assert [sum(ending_in(stacks, "main", name, "fill").values()) for name in ("left", "right")] == [10, 30]


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_inlined_functions_are_frames(faults, build, compiler):
    _, stacks = faults(build("profile/stacks.c", "-O2", "-g", compiler=compiler))
    assert list(ending_in(stacks, "main", "host", "inlined", "fill").values()) == [13]


def test_frame_pointers_lead_on_where_a_faults_copy_ends(faults, build):
    _, stacks = faults(build("profile/deep_faults.c", "-O1", "-fno-omit-frame-pointer"))
    ((stack, samples),) = ending_in(stacks, "descend", "fill").items()
    assert samples >= 20 and stack.count("descend") == 41 and "main" in stack


def test_a_stripped_program_keeps_its_shape(faults, build):
    run, stacks = faults(build("profile/stacks.c", "-O2", "-s"))
    in_sort = [stack for stack, samples in stacks.items() if samples == 15 and "qsort" in "".join(stack)]
    assert in_sort[0][:2] == ("[unknown in stacks]", "__libc_start_main")
    assert "--symbol-file" in run.note("unnamed-samples")


@pytest.mark.parametrize(
    ("shape", "through"),
    [
        ("deep", "descend"),
        ("untouched", "untouched"),
        ("signal", "signalled"),
        ("another-stack", "signalled"),
    ],
)
def test_stacks_beyond_the_copy_and_through_signals(measure, build, ordinary_user, shape, through):
    run = measure("--profile", build("profile/shapes.c", "-O2"), shape, **ordinary_user)
    burning = max(nodes(run, "burn"), key=lambda node: node["cpu_ns"])
    assert burning["path"][0] == "_start" and {"main", through} <= set(burning["path"])
    assert burning["cpu_ns"] / 1e6 == about(300)
    assert burning["path"].count("descend") == (201 if shape == "deep" else 0)


def test_a_signal_frame_of_musl(measure, build):
    run = measure("--profile", build("profile/shapes.c", "-O2", "-static", compiler="musl-gcc"), "signal")
    burning = max(nodes(run, "handler", "burn"), key=lambda node: node["cpu_ns"])
    assert "__restore_sigs" in burning["path"] or "raise" in burning["path"]


def test_a_stack_that_is_cut_short_says_so(measure, build):
    run = measure("--profile", build("profile/shapes.c", "-O2"), "without-rules")
    assert milliseconds(run, "[cut short]", "without_rules", "burn") == about(300)
    assert run.report["profile"]["cut_short_percent"] > 90 and "stacks-cut-short" in run.codes


@pytest.mark.parametrize("pause", [(), ("pause",)], ids=str)
def test_generated_code_never_takes_the_name_of_its_successor(measure, build, pause):
    run = measure("-e", "page-faults", "--smpl-per-function", build("profile/reused.c"), *pause)
    Path(f"/tmp/perf-{run.report['pid']}.map").unlink()
    found = {s["function"]: s["samples"] for s in run.report["profile"]["hotspots"] if s["object"] == "[jit]"}
    assert sum(found.values()) == 400 and set(found) <= {"first", "second", "first or second"}
    assert found.get("first", 0) <= 100
    # A file's time may lag by a tick, so only a pause tells the two apart.
    assert found.get("second", 0) <= 300 or not pause
