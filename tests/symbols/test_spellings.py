"""Functions whose symbols do not spell the name in the source: Fortran's, and names that are not ASCII."""

import unicodedata

import pytest

from tests.support import PROGRAMS

FROM_SYMBOLS = {
    "helper": 4,
    "grid::helper": 4,
    "details::HELPER": 4,
    "__grid.details_MOD_helper": 4,
    "solve": 1,
    "inner": 3 + 1,
    "C_Side": 2,
}
FROM_DEBUG_INFORMATION = {"bound": 2, "Grid::Bound": 2, "host::inner": 3, "routines::inner": 1}
PAGES = {"größe": 5, "計算": 7, "गिनती": 9, "é": 11, "déjà_vu": 13}
FORMS = ["NFC", "NFD"]


@pytest.mark.parametrize("flags", ["-O0", "-O0 -g", "-O1 -g -fno-inline"])
def test_fortran_routines(build, totals, flags):
    expected = FROM_SYMBOLS | (FROM_DEBUG_INFORMATION if "-g" in flags else {})
    found = totals(expected, build("symbols/routines.f90", *flags.split()))
    assert {name: found[name][::2] for name in found} == {
        name: (expected[name], "counted") for name in expected
    }


def pages_by_name(totals, names, form, program):
    found = totals([unicodedata.normalize(form, name) for name in names], program)
    return {unicodedata.normalize("NFC", name): figures[1] for name, figures in found.items()}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("compiler", ["gcc", "clang", "g++", "clang++"])
def test_c_and_cpp(build, totals, compiler, form):
    program = build("symbols/accents.c", "-g", "-w", compiler=compiler)
    assert pages_by_name(totals, PAGES, form, program) == PAGES
    assert pages_by_name(totals, ["grö*", "déj*"], form, program) == {"größe": 5, "déjà_vu": 13}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("compiler", ["gcc", "g++"])
def test_source_with_decomposed_accents(build, totals, scratch, compiler, form):
    source = scratch / "decomposed.c"
    source.write_text(unicodedata.normalize("NFD", (PROGRAMS / "symbols/accents.c").read_text()))
    assert pages_by_name(totals, PAGES, form, build(source, "-g", "-w", compiler=compiler)) == PAGES


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("mangling", [(), ("-Csymbol-mangling-version=v0",)])
def test_rust(build, totals, mangling, form):
    program = build("symbols/futures.rs", "-Copt-level=2", "-Cdebuginfo=0", *mangling)
    assert pages_by_name(totals, ["größe", "計算"], form, program) == {"größe": 5, "計算": 7}
    assert pages_by_name(totals, ["grö*"], form, program) == {"futures::größe": 5}


def test_go(build, totals):
    for form in FORMS:
        names = [unicodedata.normalize(form, name) for name in ("main.größe", "main.(*Größe).計算")]
        assert [figures[0] for figures in totals(names, build("symbols/accents.go")).values()] == [1, 1]
