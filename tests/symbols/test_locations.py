"""C++ names, globs, lines, addresses, versions and real libraries, through the command line."""

import subprocess
import sys

import pytest

from tests.support import PROGRAMS, need_program, total

CPP_NAMES = {
    "work": 1 + 2 + 4 + 64 + 128,
    "geo::work": 1 + 2 + 4,
    "geo::work(int)": 1,
    "work( const char*,double )": 2,
    "geo::work(const std::string&)": 4,
    "_ZN3geo4workEi": 1,
    "scale": 8 + 16,
    "geo::scale<double>": 16,
    "Grid::Grid": 32,
    "Grid::work(void)": 64,
    "Grid::work() const": 128,
    "Grid::operator()": 256,
    "geo::Grid::operator*=": 512,
    "hidden": 3,
    "tiny": 5 + 6,
    "tiny(const double *)": 6,
}


def line_of(mark, source="lines.c"):
    lines = (PROGRAMS / "symbols" / source).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if f"/* {mark} */" in line)


def nm(program):
    output = subprocess.check_output([need_program("nm"), "--defined-only", program], text=True)
    return {name: address for address, _, name in map(str.split, output.splitlines())}


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_cpp_names(build, totals, compiler):
    found = totals(CPP_NAMES, build("symbols/overloads.cpp", "-g", compiler=compiler))
    assert {name: figures[1] for name, figures in found.items()} == CPP_NAMES


def test_overloads_are_listed(build, measure):
    note = measure("-f", "scale", build("symbols/overloads.cpp", "-g")).note("function-found")
    assert "geo::scale<int>(int)" in note and "geo::scale<double>(double)" in note


def test_wrong_signature_lists_the_right_ones(build, measure):
    run = measure("-f", "program:geo::work(float)", build("symbols/overloads.cpp", "-g"))
    assert run.status == 125
    assert "geo::work(int)" in run.stderr


def test_glob_gives_a_region_for_each_function(build, measure):
    run = measure("-e", "page-faults", "-f", "twin_*", build("symbols/clones.c", "-O2", "-g"))
    assert {r["name"]: total(r)[1] for r in run.report["regions"]} == {"twin_a": 3, "twin_b": 4}


def test_glob_finds_functions_that_are_only_inlined(build, measure):
    run = measure("-e", "page-faults", "-f", "t[wh]*_copy", build("symbols/shapes.c", "-g", "-O2"))
    assert {r["name"]: total(r)[1] for r in run.report["regions"]} == {"twice_copy": 11, "threaded_copy": 11}


@pytest.mark.parametrize(
    ("compiler", "flags", "status"),
    [
        ("gcc", "-O0 -g", "counted"),
        ("gcc", "-O2 -gdwarf-4", "approximate"),
        ("clang", "-O0 -g", "counted"),
        ("clang", "-O2 -g", "approximate"),
    ],
)
def test_loop_between_two_lines(build, measure, compiler, flags, status):
    run = measure(
        "-epage-faults",
        f"--trigger-code-start=lines.c:{line_of('START')}",
        f"--trigger-code-stop=symbols/lines.c:{line_of('STOP')}",
        "--trigger-code-repeat",
        build("symbols/lines.c", *flags.split(), compiler=compiler),
    )
    assert total(run.region) == (2, 50, status)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_line_that_only_calls_an_inlined_function(build, measure, compiler):
    run = measure(
        "-epage-faults",
        f"--trigger-code-start=lines.c:{line_of('CALL')}",
        f"--trigger-code-stop=lines.c:{line_of('STOP')}",
        build("symbols/lines.c", "-O2", "-g", compiler=compiler),
    )
    assert total(run.region)[:2] == (1, 3 + 25)
    assert "line-moved" not in run.codes


@pytest.mark.parametrize(
    ("compiler", "flags", "status"),
    [
        *((compiler, "-O0", "counted") for compiler in ("gcc", "clang")),
        *((compiler, "-O1 -gdwarf-4", "approximate") for compiler in ("gcc", "clang")),
        *((compiler, "-O3 -funroll-loops", "approximate") for compiler in ("gcc", "clang")),
        ("gcc", "-O2 -flto", "approximate"),
    ],
)
def test_optimised_line_is_recognised_however_it_uses_the_stack(build, measure, compiler, flags, status):
    start, stop = (f"spills.c:{line_of(mark, 'spills.c')}" for mark in ("START", "STOP"))
    program = build("symbols/spills.c", "-g", *flags.split(), compiler=compiler)
    run = measure("-e", "page-faults", "--trigger-code-start", start, "--trigger-code-stop", stop, program)
    assert total(run.region)[::2] == (1, status)
    assert ("optimised-line" in run.codes) == (status == "approximate")


@pytest.mark.parametrize("form", ["{:016x}", "{:#x}", "program:{:#x}"])
def test_address_as_nm_prints_it(build, measure, form):
    program = build("symbols/lines.c")
    run = measure("-e", "page-faults", "-f", form.format(int(nm(program)["work"], 16)), program)
    assert total(run.region) == (2, 64, "counted")
    assert run.region["sites"][0]["symbol"] == "work"


@pytest.mark.parametrize(("name", "pages"), [("f", 5), ("f@@V2", 5), ("f@V1", 3), ("versioned:f@V1", 3)])
def test_symbol_versions(measure, versioned, name, pages):
    run = measure("-e", "page-faults", "-f", name, versioned[0])
    assert total(run.region) == (2, pages, "counted")
    assert "f@@V2" in run.note("other-versions") and "f@V1" in run.note("other-versions")


def test_memmove_is_counted_at_its_implementation(build, measure):
    run = measure("-f", "memmove", build("symbols/moves.c", "-fno-builtin"))
    assert 1000 <= run.region["total"]["calls"] < 1100
    assert [site["kind"] for site in run.region["sites"]] == ["ifunc"]
    assert "memcpy" in run.note("shared-code")


def test_go_is_unharmed_and_labelled(build, measure):
    run = measure("-e", "page-faults", "-f", "main.work", build("symbols/sleeper.go"))
    assert (run.status, run.stdout) == (0, "500500\n")
    assert total(run.region)[2] != "counted"
    assert "unreliable" in run.note("go-function")


def test_function_of_a_python_extension_module(measure):
    run = measure("-f", "PyInit__cffi_backend", sys.executable, "-c", "import _cffi_backend")
    assert run.region["total"]["calls"] == 1
    assert "_cffi_backend" in run.region["sites"][0]["object"]


def test_blas_routine_called_from_numpy(measure):
    script = "import numpy; a = numpy.ones((64, 64)); b = a.copy(); [a @ b for _ in range(7)]"
    run = measure("-f", "cblas_dgemm", "-f", "dgemm", sys.executable, "-c", script)
    assert [region["total"]["calls"] for region in run.report["regions"]] == [7, 0]
    assert "cblas_dgemm" in run.note("trigger-never-fired")


def test_method_in_the_libraries_of_clang(measure, scratch):
    source = scratch / "three.c"
    source.write_text("int a(void) { return 1; } int b(void) { return 2; } int c(void) { return 3; }")
    run = measure("-f", "Sema::ActOnReturnStmt", need_program("clang"), "-fsyntax-only", source)
    assert run.region["total"]["calls"] == 3
    assert "clang::Sema::ActOnReturnStmt(" in run.note("function-found")


def test_line_without_code_does_not_move_into_the_next_function(build, measure):
    source = (PROGRAMS / "symbols/kernels.c").read_text().splitlines()
    blank = next(number for number, text in enumerate(source) if text.startswith("static void accumulate"))
    lines = "--trigger-code-start=multiply", f"--trigger-code-stop=program:kernels.c:{blank}"
    run = measure(*lines, build("symbols/kernels.c", "-O0", "-g"))
    assert run.status == 125
    assert "That line has no code" in run.stderr
