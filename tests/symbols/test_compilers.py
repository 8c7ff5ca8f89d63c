"""A function named as in its source gives the exact count, or a note that explains the difference."""

import pytest

from tests.support import as_stress, calls_and_value, total, values

LEVELS = ["-O0", "-O2", "-O2 -flto"]
C_COMPILERS = ["gcc", "clang", *as_stress("g++")]


def check(run, calls, pages, *, must_be_exact):
    if run.status == 125:
        assert not must_be_exact, run.stderr
        assert "-g" in "".join(note["message"] for note in run.report["notes"])
        return
    assert run.status == 0, run.stderr
    status = total(run.region)[2]
    if must_be_exact or status == "counted":
        assert calls_and_value(run, calls) == (calls, pages)
    assert status == "counted" or run.codes & {"inlined", "inlined-not-covered"}


def linker(compiler, level):
    return ["-fuse-ld=lld"] if compiler == "clang" and "lto" in level else []


@pytest.mark.parametrize("linkage", ["static", ""])
@pytest.mark.parametrize("debug", ["-g", "-g0"])
@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("compiler", C_COMPILERS)
def test_c_and_cpp(build, measure, compiler, level, debug, linkage):
    flags = [*level.split(), debug, f"-DLINKAGE={linkage}", *linker(compiler, level)]
    run = measure("-e", "page-faults", "-f", "work", build("symbols/matrix.c", *flags, compiler=compiler))
    check(run, 5, 120, must_be_exact=debug == "-g" or level == "-O0")


@pytest.mark.parametrize(("name", "calls", "pages"), [("WORK", 5, 120), ("Solve", 1, 40)])
@pytest.mark.parametrize("debug", ["-g", "-g0"])
@pytest.mark.parametrize("level", LEVELS)
def test_fortran(build, measure, level, debug, name, calls, pages):
    program = build("symbols/matrix.f90", *level.split(), debug)
    run = measure("-e", "page-faults", "-f", name, program)
    check(run, calls, pages, must_be_exact=debug == "-g" or level == "-O0")


@pytest.mark.parametrize(
    ("name", "symbol"), [("sOLVE", "solve_"), ("Grid::Work", "__grid_MOD_work"), ("work", "__grid_MOD_work")]
)
def test_fortran_match_is_shown(build, measure, name, symbol):
    run = measure("-f", name, build("symbols/matrix.f90", "-O0", "-g0"))
    assert [site["symbol"] for site in run.region["sites"]] == [symbol]
    assert symbol in run.note("function-found")


def test_fortran_main_program_goes_by_its_name(build, measure):
    run = measure("-f", "Matrix", build("symbols/matrix.f90", "-O0", "-g"))
    assert [site["symbol"] for site in run.region["sites"]] == ["MAIN__"]


@pytest.mark.parametrize("debug", ["-Cdebuginfo=2", "-Cdebuginfo=0"])
@pytest.mark.parametrize("level", ["-Copt-level=0", "-Copt-level=2", *as_stress("-Copt-level=2 -Clto")])
def test_rust(build, measure, level, debug):
    run = measure("-e", "page-faults", "-f", "work", build("symbols/matrix.rs", *level.split(), debug))
    check(run, 5, 120, must_be_exact=debug.endswith("2") or level.endswith("0"))


@pytest.mark.parametrize("mangling", [(), ("-Csymbol-mangling-version=v0",)])
def test_rust_method_in_both_manglings(build, measure, mangling):
    program = build("symbols/matrix.rs", "-Copt-level=2", "-Cdebuginfo=2", *mangling)
    run = measure("-e", "page-faults", "-f", "Grid::relax", program)
    assert total(run.region) == (1, 40, "counted")
    assert "matrix::Grid::relax" in run.note("function-found")


@pytest.mark.parametrize(
    "flags", ["-gdwarf-2", "-gdwarf-4", "-g -gdwarf64", "-g -gz", "-g1", "-g -static-pie"]
)
def test_kinds_of_debug_information(build, measure, flags):
    program = build("symbols/matrix.c", "-O2", "-DLINKAGE=static", *flags.split())
    assert calls_and_value(measure("-e", "page-faults", "-f", "work", program), 5) == (5, 120)


@pytest.mark.parametrize(
    "flags", ["-no-pie", "-static", "-static-pie", "-fuse-ld=lld", "-fuse-ld=lld -no-pie"]
)
def test_linkers(build, measure, flags):
    program = build("symbols/matrix.c", "-O0", "-DLINKAGE=static", *flags.split())
    assert total(measure("-e", "page-faults", "-f", "work", program).region) == (5, 120, "counted")


def producto(build, compiler, *flags):
    return build("symbols/producto.c", "-O3", "-fopenmp", *flags, compiler=compiler)


def assert_shares(region):
    """The first thread also pays for whatever the runtime does to start the loop."""
    first, *workers = sorted(values(region))
    assert workers == [200, 300, 400]
    assert 100 <= first <= 105


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_inlined_openmp_function_gives_each_worker_its_share(build, measure, compiler):
    run = measure("-e", "page-faults", "-f", "producto", producto(build, compiler, "-g", "-DLINKAGE=static"))
    assert_shares(run.region)
    assert {site["kind"] for site in run.region["sites"]} == {"inline", "openmp"}
    assert total(run.region)[0] == 4


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_openmp_body_is_found_without_debug_information(build, measure, compiler):
    run = measure("-e", "page-faults", "-f", "producto", producto(build, compiler, "-DLINKAGE=KEEP"))
    assert_shares(run.region)
    assert total(run.region)[2] == "counted"


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_openmp_body_alone_is_partial(build, measure, compiler):
    run = measure("-e", "page-faults", "-f", "producto", producto(build, compiler, "-DLINKAGE="))
    assert_shares(run.region)
    assert total(run.region)[2] == "partial"
    assert "inlined into main" in run.note("inlined-not-covered")


def test_nameless_openmp_body_is_offered_and_works(build, measure):
    program = producto(build, "clang", "-DLINKAGE=static")
    refusal = measure("-f", "program:producto", program)
    assert refusal.status == 125
    last_body = refusal.stderr.split()[-1].removesuffix(".")
    assert last_body.startswith(".omp_outlined.")
    assert_shares(measure("-e", "page-faults", "-f", last_body, program).region)


def test_caller_of_an_openmp_loop_is_told_where_the_workers_are(build, measure):
    run = measure("-f", "main", "--engine", "ptrace", producto(build, "gcc", "-g", "-DLINKAGE=static"))
    assert "-f producto" in run.note("openmp-in-callee")


def test_body_named_after_the_caller_belongs_to_its_source_function(build, measure):
    run = measure("-e", "page-faults", "-f", "producto", build("symbols/icc_body.c", "-g"))
    assert run.region["threads"][1]["counts"]["page-faults"]["value"] == 12
