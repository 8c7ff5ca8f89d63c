"""Finding and planning take steps in proportion to the functions asked for. Calls are counted, not timed."""

import subprocess
import sys

import pytest

from hwmon.symbols.names.location import parse_location
from hwmon.symbols.process.file_cache import SymbolFiles
from hwmon.symbols.search import candidates
from hwmon.symbols.search.in_binary import find_in
from hwmon.triggers.patch import planning

INSTANCES = """
#include <utility>
volatile int x;
template <int I> __attribute__((noinline)) void kernel() {
#pragma omp parallel
  x = I;
}
template <int... I> void all(std::integer_sequence<int, I...>) { (kernel<I>(), ...); }
int main() { all(std::make_integer_sequence<int, COUNT>{}); }
"""


def functions(count, addend=None):
    """With an addend they are all twins."""
    numbers = range(count)
    return (
        "volatile long sum;\n"
        + "".join(f"void fn{n}(void) {{ sum += {addend or 200 + n}; }}\n" for n in numbers)
        + f"void (*volatile table[])(void) = {{{', '.join(f'fn{n}' for n in numbers)}}};\n"
        + "int main(void) { table[0](); }\n"
    )


def opened(scratch, source, *command):
    program = str(scratch / f"program{len(source)}{hash(source)}")
    subprocess.run([*command, "-", "-o", program], input=source, text=True, check=True)
    return SymbolFiles().open(program, program)


def work_for(binary, names):
    """The sites, the calls of Python's and of C's, and the bytes read."""
    calls, sizes, read = 0, [], binary.elf.contents.read
    binary.elf.contents.read = lambda offset, size: (sizes.append(size), read(offset, size))[1]

    def count(*_):
        nonlocal calls
        calls += 1

    sys.setprofile(count)
    try:
        sites = [
            at for name in names for found in find_in(binary, parse_location(name)) for at in found.sites
        ]
        for address in sites:
            piece = planning.piece_at(binary, address)
            planning.exits_of(binary, piece)
            planning.is_read_as_data(binary, piece)
    finally:
        sys.setprofile(None)
    return len(sites), calls, sum(sizes)


def assert_linear(small, large):
    growth = large[0] / small[0]
    assert growth == 4
    assert large[1] < 1.1 * growth * small[1] and large[2] < 1.1 * growth * small[2]


@pytest.mark.parametrize("addend", [None, 7])
@pytest.mark.parametrize("flags", [(), ("-g",)])
def test_a_glob(scratch, flags, addend):
    programs = (
        opened(scratch, functions(count, addend), "gcc", "-O1", *flags, "-xc") for count in (100, 400)
    )
    assert_linear(*(work_for(binary, ["fn*"]) for binary in programs))


@pytest.mark.parametrize("compiler", [("g++",), ("clang++", "-g")])
def test_a_name_with_many_instances(scratch, compiler):
    command = *compiler, "-std=c++17", "-O1", "-fopenmp", "-xc++"
    programs = (opened(scratch, INSTANCES.replace("COUNT", str(count)), *command) for count in (40, 160))
    assert_linear(*(work_for(binary, ["kernel"]) for binary in programs))


@pytest.mark.parametrize(
    ("source", "flags"),
    [
        ("symbols/shapes.c", ("-O2", "-g")),
        ("symbols/shapes.c", ("-O2",)),
        ("symbols/overloads.cpp", ("-O2", "-g")),
    ],
)
def test_the_index_of_all_names_finds_what_a_search_does(build, monkeypatch, source, flags):
    path = str(build(source, *flags))

    def sites(name):
        findings = find_in(SymbolFiles().open(path, path), parse_location(name))
        return sorted((address, site.kind) for each in findings for address, site in each.sites.items())

    everything = find_in(SymbolFiles().open(path, path), parse_location("*"))
    names = [each.name for each in everything if not each.name.startswith(("std::", "_"))][:25]
    searched = list(map(sites, names))
    monkeypatch.setattr(candidates, "MOST_SEARCHES", 0)
    assert sum(map(bool, searched)) > 5 and list(map(sites, names)) == searched
