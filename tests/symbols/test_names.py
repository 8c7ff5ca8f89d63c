"""Parsing locations and symbols."""

import random

import pytest

from hwmon.errors import UsageError
from hwmon.symbols.dwarf.encoding import encode_number, read_uleb
from hwmon.symbols.names.location import Location, parse_location
from hwmon.symbols.names.pattern import NamePattern
from hwmon.symbols.names.source_names import origin_of


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        (" work ", {"name": "work"}),
        ("add", {"name": "add"}),
        ("ns::f(char *, int[2])", {"name": "ns::f(char *, int[2])"}),
        ("A::operator*", {"name": "A::operator*"}),
        ("A::operator[]", {"name": "A::operator[]"}),
        ("main.(*T).Run", {"name": "main.(*T).Run"}),
        ("f[abi:cxx11]", {"name": "f[abi:cxx11]"}),
        ("solve_*", {"name": "solve_*", "is_glob": True}),
        ("libm:ns::c[ao]s", {"object": "libm", "name": "ns::c[ao]s", "is_glob": True}),
        ("libstdc++.so.6:f@@V2", {"object": "libstdc++.so.6", "name": "f", "version": "V2"}),
        ("0X1139", {"address": 0x1139}),
        ("00000000000011a9", {"address": 0x11A9}),
        ("libfoo.so:1139", {"object": "libfoo.so", "address": 0x1139}),
        ("a.out:1139", {"object": "a.out", "address": 0x1139}),
        ("./src/a.F90 : 12", {"file": "src/a.F90", "line": 12}),
        ("libfoo.so:a.c:12", {"object": "libfoo.so", "file": "a.c", "line": 12}),
    ],
)
def test_location(text, fields):
    assert parse_location(text) == Location(text.strip(), **fields)


@pytest.mark.parametrize(
    "text", ["", " ", "f@", "libm:", ":f", "a.c:0", "a.c:f", "0xZ", "f(int", "f\x1b[m", "1" * 17, "f" * 5000]
)
def test_bad_location(text):
    with pytest.raises(UsageError):
        parse_location(text)


@pytest.mark.parametrize(
    ("symbol", "dialect", "name", "kind"),
    [
        ("f.isra.0.constprop.1", "c", "f", "clone"),
        ("f.lto_priv.0", "c", "f", "clone"),
        ("f.llvm.123456", "c", "f", "clone"),
        ("f.part.0.cold", "c", "f", "piece"),
        ("f.resolver", "c", "f", "piece"),
        ("f._omp_fn.2", "c", "f", "openmp"),
        ("f._omp_fn.2.cold", "c", "f", "piece"),
        ("f.omp_outlined.1", "c", "f", "openmp"),
        ("L_producto_21__par_loop0_2_0", "c", "producto", "openmp"),
        ("L__Z1fi_7__par_region0", "c", "f", "openmp"),
        ("f_", "c", "f_", "function"),
        ("solve_._omp_fn.0", "fortran", "solve", "openmp"),
        ("__m_MOD_solve", "fortran", "m::solve", "function"),
        ("m_mp_solve_", "fortran", "m::solve", "function"),
        ("_QMmPsolve", "fortran", "m::solve", "function"),
        ("_ZN1A1fB5cxx11Ev", "c", "A::f", "function"),
        ("_ZThn8_N1A1fEv", "c", "A::f", "piece"),
        ("_ZlsIiERSoS0_R1AIT_E", "c", "operator<<", "function"),
        ("_ZN1AltERKS_", "c", "A::operator<", "function"),
        ("_ZltIiEbRK1AIT_ES4_", "c", "operator<", "function"),
        ("_ZN1AcviEv", "c", "A::operator int", "function"),
        ("_Z1fIiEPKcT_", "c", "f", "function"),
        ("_ZN4demo4work17h0123456789abcdefE.llvm.7", "c", "demo::work", "clone"),
        ("_RNvCs1234_4demo4work", "c", "demo::work", "function"),
        ("_ZNSaIiEC2Ev", "c", "std::allocator::allocator", "function"),
        ("_ZN1AIiE1fEPNS0_1BE", "c", "A::f", "function"),
        ("_ZN1AcvPvEv", "c", "A::operator void*", "function"),
        ("_ZZ4worklENKUliE_clEi", "c", "work::'lambda'::operator()", "function"),
        ("_Zbroken", "c", "_Zbroken", "function"),
        ("net/http.(*Server).Serve", "go", "net/http.Server.Serve", "function"),
    ],
)
def test_symbol_is_found_under_the_name_that_it_is_given(symbol, dialect, name, kind):
    origin = origin_of(symbol, dialect)
    assert (origin.name.plain, origin.kind) == (name, kind)
    for shown in (origin.name.plain, origin.name.full):
        pattern = NamePattern(parse_location(shown))
        assert pattern.matches(origin.name)
        assert any(word in symbol for word in pattern.words(dialect == "go"))


@pytest.mark.parametrize(
    ("text", "symbol"),
    [
        ("dot(const std::vector<double> &)", "_Z3dotRKSt6vectorIdSaIdEE"),
        ("f(std::vector<std::vector<int>>)", "_Z1fSt6vectorIS_IiSaIiEESaIS1_EE"),
        ("f(std::map<int, int>)", "_Z1fSt3mapIiiSt4lessIiESaISt4pairIKiiEEE"),
        ("crate::work", "_ZN4demo4work17h0123456789abcdefE"),
        ("<Grid as Solver>::run", "_ZN4demo4Grid3run17h0123456789abcdefE"),
    ],
)
def test_name_as_the_source_spells_it(text, symbol):
    assert NamePattern(parse_location(text)).matches(origin_of(symbol).name)


@pytest.mark.parametrize("text", ["or", "Work", "x::work", "::work", "work(long)", "work<int>"])
def test_other_names_do_not_match(text):
    assert not NamePattern(parse_location(text)).matches(origin_of("_ZN3geo4workEi").name)


def test_any_text_is_a_location_or_a_usage_error():
    generator = random.Random(1)
    pieces = [*":@*?[]()<>., /\\_é", "::", "0x", "12", "f", "a.c", "operator", "_Z", "_R", "_MOD_", "libm"]
    symbols = {"_ZN3geo1fEi": "c", "main.f": "go", "f_": "fortran"}
    accepted = matched = 0
    for _ in range(5000):
        text = "".join(generator.choices(pieces, k=generator.randint(1, 7)))
        assert origin_of(text).kind in ("function", "clone", "openmp", "piece")
        try:
            location = parse_location(text)
        except UsageError:
            continue
        accepted += 1
        assert parse_location(f" {location.text} ") == location
        assert [bool(location.name), location.address is not None, bool(location.file)].count(True) == 1
        pattern = NamePattern(location)
        for symbol, dialect in symbols.items():
            if pattern.matches(origin_of(symbol, dialect).name):
                matched += 1
                # A search reads only the symbols that hold one of these words.
                assert any(word in symbol for word in pattern.words(dialect == "go")), (text, symbol)
    assert accepted > 1000 and matched > 100


def test_numbers_survive_encoding():
    generator = random.Random(2)
    for value in (generator.getrandbits(generator.randint(1, 64)) for _ in range(1000)):
        encoded = encode_number(value, None)
        assert read_uleb(b"?" + encoded + b"\xff", 1) == (value, 1 + len(encoded))
