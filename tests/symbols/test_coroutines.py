"""The body of a C++ coroutine or of a Rust `async fn` belongs to the function that it was written in."""

import pytest

from tests.support import run_hwmon, total

CPP_PAGES = {
    "plain(long)": 20,
    "plain(int)": 40,
    "geo::Grid::member": 60,
    "generic<int>": 80,
    "generic<long>": 100,
}
MANGLINGS = [(), ("-Csymbol-mangling-version=v0",)]


def coroutines(build, compiler, *flags):
    return build("symbols/coroutines.cpp", "-std=c++20", *flags, compiler=compiler)


@pytest.mark.parametrize("flags", ["-O0", "-O0 -g", "-O2", "-O2 -g"])
@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_cpp_body_is_counted(build, totals, compiler, flags):
    found = totals([*CPP_PAGES, "with_lambda::*"], coroutines(build, compiler, *flags.split()))
    (lambda_name,) = (name for name in found if name.endswith("operator()"))
    expected = {**CPP_PAGES, lambda_name: 120}
    # One call creates it, three resume it, and one destroys it.
    assert {name: found[name][:2] for name in expected} == {name: (5, expected[name]) for name in expected}
    assert {found[name][2] for name in CPP_PAGES} == {"counted"}


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_cpp_body_whose_creation_was_inlined(build, measure, compiler):
    blind = measure("-e", "page-faults", "-f", "small", coroutines(build, compiler, "-O2"))
    assert total(blind.region) == (4, 140, "partial")
    assert "-g" in blind.note("inlined-not-covered")
    seeing = measure("-e", "page-faults", "-f", "small", coroutines(build, compiler, "-O2", "-g"))
    assert total(seeing.region)[1:] == (140, "approximate")
    assert {site["kind"] for site in seeing.region["sites"]} == {"inline", "coroutine"}


@pytest.mark.parametrize("debug", ["-Cdebuginfo=0", "-Cdebuginfo=2"])
@pytest.mark.parametrize("level", ["-Copt-level=0", "-Copt-level=2"])
@pytest.mark.parametrize("mangling", MANGLINGS)
def test_rust_body_is_counted(build, totals, mangling, level, debug):
    program = build("symbols/futures.rs", level, debug, *mangling)
    found = totals(["plain", "Grid::method", "makes_closure", "small", "awaited"], program)
    # Each poll is a call.
    assert found["plain"][:2] == (3, 20)
    assert found["Grid::method"][:2] == (3, 60)
    assert found["small"][:2] == (3, 40)
    assert found["makes_closure"] == (1, 1, "counted")
    if level.endswith("0"):
        assert found["awaited"][:2] == (3, 80)
        assert {figures[2] for figures in found.values()} == {"counted"}
    elif debug.endswith("2"):
        assert found["awaited"] in [(3, 80, "approximate"), (None, 80, "approximate")]
        # small follows the advice for that case.
        assert {found[name][2] for name in ("plain", "Grid::method", "small")} == {"counted"}
    else:
        assert found["awaited"][2] == "partial"


def test_rust_body_is_listed_under_its_function(build):
    listing = run_hwmon(
        "--print-syms=futures::plain$", build("symbols/futures.rs", "-Copt-level=0", "-Cdebuginfo=0")
    )
    assert "coroutine" in listing.stdout
