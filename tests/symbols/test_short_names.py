"""Short names of template instances and lambdas, and -f with them."""

import random
import time

import pytest

from hwmon.options import values
from hwmon.symbols.dwarf.functions import name_of
from hwmon.symbols.dwarf.search import all_copies
from hwmon.symbols.names.location import parse_location
from hwmon.symbols.names.pattern import NamePattern
from hwmon.symbols.names.short_names import selector_of, short_names
from hwmon.symbols.names.source_names import SourceName, origin_of, split_name, split_rust_name

STRING = "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char>>"
RANGE = "Kokkos::RangePolicy<Kokkos::OpenMP, Kokkos::Schedule<Kokkos::Static>, Kokkos::IndexType<long>>"
MATRIX = "Eigen::Matrix<double, -1, -1, 0, -1, -1>"


def cpp(text):
    return split_name(text)._replace(language="c++")


def shown(*texts):
    names = list(map(cpp, texts))
    return list(map(short_names(names).get, names))


def selected(text, names):
    """Those that -f TEXT counts."""
    assert values.names(text) == (text,)
    location = parse_location(text)
    assert not location.is_glob
    return list(filter(NamePattern(location).matches, names))


def assignment(operation):
    expression = f"Eigen::CwiseBinaryOp<Eigen::internal::{operation}<double, double>, {MATRIX}, {MATRIX}>"
    kernel = f"Eigen::internal::kernel<Eigen::internal::evaluator<{MATRIX}>, evaluator<{expression}>>"
    return f"Eigen::internal::dense_assignment_loop<{kernel}, 3, 0>::run()"


@pytest.mark.parametrize(
    ("full", "short"),
    [
        ("geo::Grid::relax(int) const", "geo::Grid::relax"),
        ("Grid::operator<(Grid const&)", "Grid::operator<"),
        ("void for_each<heavy()::'lambda'(long)>(long, heavy()::'lambda'(long))", "for_each<heavy::lambda>"),
        ("void for_each<heavy(int) const::$_1>(long)", "for_each<heavy::lambda#2>"),
        ("for_each<heavy()::<lambda(long int)> >()", "for_each<heavy::lambda>"),
        ("for_each<(lambda at a.cpp:9:29)>()", "for_each<lambda_at_9_29>"),
        ("heavy()::'lambda'(long)::operator()(long) const", "heavy::lambda"),
        ("heavy()::'lambda0'(long)::operator()(long) const", "heavy::lambda#2"),
        ("heavy::'lambda_12'::operator()(long)", "heavy::lambda_at_12"),
        ("$_4::operator()(long) const", "lambda#5"),
        ("auto f()::'lambda'(auto)::operator()<int>(auto) const", "f::lambda<int>"),
        ("g<f()::'lambda'()::operator()() const::'lambda0'(int)>()", "g<f::lambda::lambda#2>"),
        ("f()::'lambda'(int)& std::forward<f()::'lambda'(int)&>(int)", "std::forward<f::lambda&>"),
        ("decltype(fp + 1) ns::next<int>(int)", "ns::next<int>"),
        ("std::vector<double, std::allocator<double>>::push_back(double)", "std::vector<double>::push_back"),
        (
            f"std::map<{STRING}, int, std::less<{STRING}>, "
            f"std::allocator<std::pair<{STRING} const, int>>>::operator[](int)",
            "std::map<std::string, int>::operator[]",
        ),
        (
            "std::set<int, std::less<void>, std::allocator<int>>::find()",
            "std::set<int, std::less<void>>::find",
        ),
        ("f<const char*, long unsigned int>()", "f<char const*, unsigned long>"),
        ("bool operator< <(anonymous namespace)::A>(int)", "operator<<A>"),
        (
            f"Kokkos::Impl::ParallelFor<main::'lambda0'(int), {RANGE}, Kokkos::OpenMP>::execute() const",
            "Kokkos::Impl::ParallelFor<main::lambda#2, RangePolicy<...>, OpenMP>::execute",
        ),
        (
            f"Kokkos::Impl::ParallelFor<app::Axpy<{MATRIX}>, {RANGE}, Kokkos::OpenMP>::execute() const",
            "Kokkos::Impl::ParallelFor<Axpy<...>, RangePolicy<...>, OpenMP>::execute",
        ),
        (
            "void std::__introsort_loop<__gnu_cxx::__normal_iterator<int*, std::vector<int>>, long, "
            "__gnu_cxx::__ops::_Iter_comp_iter<app::Mesh<3>::order(int)::'lambda'(int, int)>>(int)",
            "std::__introsort_loop<...order::lambda...>",
        ),
        (
            f"Loop<add()::'lambda'(int), {'long, ' * 12}add()::'lambda'(long)>::run()",
            "Loop<add::lambda...>::run",
        ),
    ],
)
def test_short_name_and_that_f_accepts_it(full, short):
    name = cpp(full)
    assert shown(full) == [short]
    assert selected(short, [name]) == selected(selector_of(name), [name]) == [name]


@pytest.mark.parametrize(
    ("name", "short"),
    [
        (
            split_rust_name("demo::for_each::<demo::heavy::{closure#0}>"),
            "demo::for_each<demo::heavy::{closure#0}>",
        ),
        (split_rust_name("demo::heavy::{closure#1}"), "demo::heavy::{closure#1}"),
        (split_rust_name("<alloc::vec::Vec<f64, alloc::alloc::Global>>::push"), "alloc::vec::Vec<f64>::push"),
        (split_rust_name("demo::sum::<&[u8; 4], fn(u8) -> u8>"), "demo::sum<&[u8; 4], fn(u8) -> u8>"),
        (origin_of("main.(*Grid).Relax.func1", "go").name, "main.Grid.Relax.func1"),
        (origin_of("__grid_MOD_solve", "fortran").name, "grid::solve"),
    ],
)
def test_other_languages(name, short):
    assert short_names([name]) == {name: short}
    assert selector_of(name) == short and selected(short, [name]) == [name]


def test_overloads_and_spellings_share_a_name():
    assert shown("f(int)", "f(long)", "g<int>(int)", "g<int>(long)") == ["f", "f", "g<int>", "g<int>"]
    assert len(set(shown("g<f()::'lambda'(long const&)>()", "g<f()::<lambda(const long int&)> >()"))) == 1


def test_only_names_that_collide_grow():
    lambdas = [f"f()::'lambda'({kind})::operator()({kind}) const" for kind in ("int", "long")]
    assert shown(*lambdas, "g<f()::'lambda'(int)>()") == ["f::lambda(int)", "f::lambda(long)", "g<f::lambda>"]
    assert shown(lambdas[0], "f::lambda(int)") == ["f::lambda(int)", "f::lambda"]
    assert shown(assignment("scalar_sum_op")) == shown(assignment("scalar_product_op"))
    assert shown(assignment("scalar_sum_op"), assignment("scalar_product_op")) == [
        "Eigen::internal::dense_assignment_loop<...scalar_sum_op...>::run",
        "Eigen::internal::dense_assignment_loop<...scalar_product_op...>::run",
    ]


def test_an_unnumbered_lambda_is_not_taken_for_the_first_if_there_is_a_second():
    texts = ["g<f()::'lambda'(long)>()", "g<f()::'lambda0'(long)>()", "g<f()::<lambda(long int)> >()"]
    names = list(map(cpp, texts))
    assert shown(*texts) == ["g<f::lambda>", "g<f::lambda#2>", "g<f::lambda#?>"]
    assert [selector_of(name, names) for name in names] == shown(*texts)
    assert selected("g<f::lambda#?>", names) == names[2:]


@pytest.mark.parametrize(
    ("text", "other"),
    [
        ("f<...main::lambda...>", "f<int, main::'lambda0'(int)>()"),
        ("f<std::pair<int, long>>", "f<std::pair<long, int>>()"),
        ("f<char const*>", "f<char* const>()"),
        ("f<Grid>", "f<geo::Grid>()"),
        ("lambda", "main::'lambda'()::operator()() const"),
        ("main::lambda", "main::'lambda0'()::operator()() const"),
    ],
)
def test_other_instances_are_not_selected(text, other):
    assert selected(text, [cpp(other)]) == []


def random_type(generator, depth):
    """Types that differ here differ in C++ too."""
    if depth == 0 or generator.random() < 0.2:
        lambdas = [
            f"{f}::'lambda{n}'({p})" for f in ("run()", "run(int)") for n in ("", "0") for p in ("", "int")
        ]
        return generator.choice(
            ["int", "char const*", "a::Grid", "b::Grid", "Grid", "3", "int [2]", *lambdas]
        )
    template = generator.choice(
        ["std::tuple", "a::Box", "b::Box", "library::details::an_expression_template"]
    )
    return (
        f"{template}<{', '.join(random_type(generator, depth - 1) for _ in range(generator.randint(1, 3)))}>"
    )


@pytest.mark.parametrize("seed", range(3))
def test_instances_stay_distinct_and_each_can_be_selected(seed):
    generator = random.Random(seed)
    forms = ["f<{}>()", "ns::f<{}>()", "A<{}>::operator[](int)", "A<{}>::g()::'lambda'()::operator()() const"]
    texts = {
        generator.choice(forms).format(random_type(generator, generator.randint(0, 4))) for _ in range(150)
    }
    names = sorted(map(cpp, texts))
    short = short_names(names)
    assert len(set(short.values())) == len(names) > 100
    assert max(map(len, short.values())) <= 110
    assert short_names(reversed(names)) == short
    for name in names[::3]:
        assert selected(short[name], [name]) == [name]
        assert selected(selector_of(name, names), names) == [name]


def test_garbage_has_a_name():
    generator = random.Random(1)
    pieces = [
        *"<<>>(),:*&[]{}#@ é\n",
        "::",
        "operator",
        "operator()",
        "'lambda'",
        "<lambda(",
        "$_1",
        "const ",
    ]
    pieces += ["std::allocator<f>", "f", "...", "lambda", "f" * 50, "\udc80"]

    def text():
        return "".join(generator.choices(pieces, k=generator.randint(0, 12)))

    names = [SourceName((text(), text()), text(), "c++") for _ in range(1500)]
    names += [cpp(text()) for _ in range(1500)] + [SourceName(())]
    assert short_names(names).keys() == set(names)
    assert all(isinstance(selector_of(name), str) for name in names)


@pytest.mark.parametrize(
    "piece",
    [
        "a<",
        "(",
        ">",
        "a::",
        " ",
        "a",
        "a<b>::lambda::",
        "<lambda(",
        "(lambda at ",
        "const ",
        "$_1",
        "'lambda'()::",
    ],
)
@pytest.mark.parametrize("start", ["f<", "operator<", "f<std::allocator<"])
def test_huge_names_take_linear_time(start, piece):
    """Quadratic time would be minutes."""
    repeats = 60_000 // len(piece)
    ends = ("", ">", "b" + ">" * (repeats + 1), "c" + ">" * (repeats + 1))
    names = [SourceName((start + piece * repeats + end,), "()", "c++") for end in ends]
    began = time.process_time()
    short = short_names(names)
    selector_of(names[-1])
    assert time.process_time() - began < 3
    assert short[names[-1]] != short[names[-2]]


def pages_by_selector(totals, program, names):
    selectors = sorted(set(map(selector_of, names)))
    return {selector: figures[1] for selector, figures in totals(selectors, program).items()}


@pytest.mark.parametrize("flags", ["-O2", "-O2 -g", "-O0 -g"])
@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_a_selector_counts_its_instance_alone(build, files, totals, compiler, flags):
    program = build("symbols/instances.cpp", "-std=c++17", *flags.split(), compiler=compiler)
    binary = files.open(str(program), str(program))
    names = [
        binary.source_name(s) for s in binary.functions(["for_each", "4Grid", "evaluate", "heavy", "light"])
    ]
    pages = pages_by_selector(
        totals, program, [name for name in names if name.plain not in ("heavy", "light")]
    )
    light = "light::lambda" if "light::lambda" in pages else "light::lambda#3"
    assert sorted(pages.pop(name) for name in list(pages) if "evaluate<" in name) == [61, 71]
    assert pages == {
        "heavy::lambda": 11,
        "heavy::lambda#2": 21,
        light: 31,
        "for_each<heavy::lambda>": 11,
        "for_each<heavy::lambda#2>": 21,
        f"for_each<{light}>": 31,
        "Grid<std::pair<int, long>, char*>::operator[]": 41,
        "Grid<std::pair<long, int>, char*>::operator[]": 51,
    }


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_a_selector_counts_the_inlined_copies_of_its_instance(build, files, totals, compiler):
    program = build("symbols/instances.cpp", "-std=c++17", "-O2", "-g", compiler=compiler)
    binary = files.open(str(program), str(program))
    inlined = list(map(name_of, all_copies(binary.debug_info)))
    instances = [name for name in inlined if name.plain == "within"]
    instances += map(binary.source_name, binary.functions(["within"]))
    assert sorted(pages_by_selector(totals, program, instances).values()) == [81, 91, 101, 2 * 201]
    lambdas = [name for name in inlined if name.scopes[0] in ("first", "second", "mixed")]
    assert sorted(pages_by_selector(totals, program, lambdas).values()) == [81, 91, 101, 2 * 201]
