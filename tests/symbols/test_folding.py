"""Functions that were folded into one are marked under either name, and the note's remedy parts them."""

import pytest

from tests.support import need_program, total

STATIC = "-DLINKAGE=static __attribute__((noinline))"
GLOBAL = "-DLINKAGE=__attribute__((noinline))"
TOGETHER = {"first": (3, 50, "approximate"), "second": (3, 50, "approximate")}
APART = {"first": (1, 10, "counted"), "second": (2, 40, "counted")}
BY_GCC = {
    "alias": [STATIC],
    "vanished": [STATIC, "-DDROP_RESULTS"],
    "vanished-lto": [STATIC, "-DDROP_RESULTS", "-flto"],
    "thunk": ["-DLINKAGE="],
}


def icf(linker):
    need_program(f"ld.{linker}")
    return "-ffunction-sections", f"-fuse-ld={linker}", "-Wl,--icf=all"


@pytest.mark.parametrize("compiler", ["gcc", "g++"])
@pytest.mark.parametrize("way", BY_GCC)
def test_folded_by_gcc(build, totals, compiler, way):
    flags = ["-O2", "-g", *BY_GCC[way]]
    assert totals(APART, build("symbols/twins.c", *flags, compiler=compiler)) == TOGETHER
    assert totals(APART, build("symbols/twins.c", *flags, "-fno-ipa-icf", compiler=compiler)) == APART


@pytest.mark.parametrize(("level", "pages"), [("-O2", [50, 50]), ("-O3", [10, 40])])
def test_thunk_that_holds_a_copy_of_the_survivor(build, measure, level, pages):
    """At -O3 the calls are inlined before the functions are folded."""
    program = build("symbols/twins.c", "-g", "-DLINKAGE=", "-DSMALL", level)
    run = measure("-e", "page-faults", "-f", "first", "-f", "second", program)
    assert [total(region)[1:] for region in run.report["regions"]] == [(n, "approximate") for n in pages]
    assert len(run.note("shared-code").splitlines()) == 2


def test_note_names_the_twin_and_the_remedy(build, measure):
    run = measure("-f", "second", "-f", "other", build("symbols/twins.c", "-O2", "-g", *BY_GCC["vanished"]))
    (note,) = run.note("shared-code").splitlines()
    assert note.startswith("second shares its code with first,") and "-fno-ipa-icf" in note


@pytest.mark.parametrize("way", ["alias", "thunk"])
def test_folded_by_gcc_without_debug_information(build, measure, way):
    for name in APART:
        run = measure("-e", "page-faults", "-f", name, build("symbols/twins.c", "-O2", *BY_GCC[way]))
        assert total(run.region)[:2] == (3, 50) and total(run.region)[2] != "counted"
        assert "shared-code" in run.codes


@pytest.mark.parametrize("debug", ["-g", "-g0"])
def test_twins_that_were_not_folded_are_exact(build, totals, debug):
    assert totals(APART, build("symbols/twins.c", "-O2", debug, GLOBAL)) == APART


@pytest.mark.parametrize("debug", ["-g", "-g0"])
def test_merged_by_llvm(build, totals, debug):
    flags = ["-O2", debug, GLOBAL]
    merged = build("symbols/twins.c", *flags, "-Xclang", "-fmerge-functions", compiler="clang")
    assert totals(APART, merged) == TOGETHER
    assert totals(APART, build("symbols/twins.c", *flags, compiler="clang")) == APART


@pytest.mark.parametrize("linkage", [STATIC, GLOBAL])
@pytest.mark.parametrize("compiler", ["gcc", "clang", "g++"])
@pytest.mark.parametrize("linker", ["lld", "gold"])
def test_folded_by_the_linker(build, totals, linker, compiler, linkage):
    program = build("symbols/twins.c", "-g", linkage, *icf(linker), compiler=compiler)
    assert totals(APART, program) == TOGETHER


@pytest.mark.parametrize("debug", ["-g", "-s"])
@pytest.mark.parametrize("linker", ["lld", "gold"])
def test_folded_in_a_library(build, totals, linker, debug):
    library = build("symbols/twins.c", "-shared", "-fPIC", "-DLIBRARY", debug, GLOBAL, *icf(linker))
    found = totals(APART, build("symbols/uses_twins.c", library))
    assert {name: found[name][::2] for name in found} == dict.fromkeys(APART, (3, "approximate"))


def test_folded_fortran_routines(build, totals):
    program = build("symbols/routines.f90", "-O0", *icf("lld"))
    assert [figures[::2] for figures in totals(["step", "step_twin"], program).values()] == [
        (3, "approximate")
    ] * 2


def test_merged_by_rustc(build, measure, totals):
    run = measure(
        "-e",
        "page-faults",
        "-f",
        "twin_b",
        build("symbols/futures.rs", "-Copt-level=2", "-Cdebuginfo=2", "-Clink-dead-code"),
    )
    assert total(run.region) == (2, 9, "approximate")
    assert "-C opt-level=1" in run.note("shared-code")
    apart = totals(["twin_a", "twin_b"], build("symbols/futures.rs", "-Copt-level=1", "-Cdebuginfo=2"))
    assert apart == {"twin_a": (1, 3, "counted"), "twin_b": (1, 6, "counted")}


@pytest.mark.parametrize("flags", ["-g", "-g0", "-g -fuse-ld=lld"])
def test_wrapper_and_deliberate_alias_are_not_taken_for_folding(build, totals, flags):
    library = build("symbols/wrapper.c", "-O2", "-shared", "-fPIC", *flags.split())
    found = totals(["work", "wrapper"], build("symbols/uses_twins.c", library))
    assert {name: found[name][::2] for name in found} == {"work": (2, "counted"), "wrapper": (1, "counted")}
