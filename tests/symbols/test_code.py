"""Reading machine code of both architectures, checked against objdump. Nothing is run."""

import platform
import re
import subprocess

import pytest

from hwmon.symbols.code.instructions import flow_from, read_body
from hwmon.symbols.code.optimisation import is_optimised
from hwmon.symbols.code.references import references_to
from hwmon.symbols.names.location import parse_location
from hwmon.symbols.search.in_binary import find_in
from tests.support import need_program


@pytest.fixture(params=sorted({platform.machine(), "aarch64"}))
def prefix(request):
    return "" if request.param == platform.machine() else f"{request.param}-linux-gnu-"


@pytest.fixture
def load(build, files, prefix):
    def load(source, *flags):
        path = str(build(f"symbols/{source}", *flags, compiler=f"{prefix}gcc"))
        binary = files.open(path, path)
        return binary, {symbol.name: symbol for symbol in binary.functions([""])}

    return load


def test_returns_are_those_that_objdump_shows(load, prefix):
    binary, functions = load("shapes.c", "-O2")
    for name in ("callee", "between_loops", "hot", "early_return"):
        command = [need_program(f"{prefix}objdump"), f"--disassemble={name}", binary.path]
        expected = re.findall(r"(?m)^ *(\w+):.*\tret\b", subprocess.check_output(command, text=True))
        assert flow_from(binary, functions[name].address).returns == tuple(int(a, 16) for a in expected) != ()


def test_tail_calls_and_switches_jump_away(load):
    binary, functions = load("shapes.c", "-O2")
    jumps = {name: flow_from(binary, functions[name].address).jumps_away for name in functions}
    assert (jumps["callee"], jumps["hot"], jumps["ends_in_copy"]) == (False, False, True)


def test_cold_piece_is_part_of_the_function(load):
    binary, functions = load("clones.c", "-O2", "-freorder-blocks-and-partition")
    cold = next(name for name in functions if name.startswith("cloned") and name.endswith(".cold"))
    function = functions[cold.removesuffix(".cold")]
    assert functions[cold].address in read_body(binary, function).instructions
    assert not flow_from(binary, function.address).jumps_away


def test_stripped_function_has_its_extent_from_the_unwind_table(load):
    (binary, functions), (stripped, _) = load("shapes.c", "-O2"), load("shapes.c", "-O2", "-s")
    address = functions["callee"].address
    assert flow_from(stripped, address) == flow_from(binary, address)


@pytest.mark.parametrize("flags", [(), ("-no-pie", "-fno-pie")])
def test_references(load, flags):
    binary, functions = load("icc_body.c", "-O2", *flags)
    users = {name: list(references_to(binary, functions[name].address)) for name in functions}
    assert [(r.function.name, r.is_call) for r in users["L_main_21__par_loop0_2_0"]] == [("main", False)]
    assert [(r.function.name, r.is_call) for r in users["warm_up"]] == [("main", True)]


@pytest.mark.parametrize(("level", "expected"), [("-O0", False), ("-O1", True), ("-O2", True)])
def test_optimised_code_is_recognised(load, level, expected):
    binary, functions = load("shapes.c", level, "-fno-omit-frame-pointer")
    for name in ("callee", "between_loops", "threaded", "early_return"):
        assert is_optimised(binary, functions[name]) is expected


@pytest.mark.parametrize("debug", ["-g", "-g0"])
@pytest.mark.parametrize("level", ["-O0", "-O1", "-O2", "-Os"])
@pytest.mark.parametrize("compiler", ["gcc", "g++", "clang", "gfortran", "aarch64-linux-gnu-gcc"])
def test_functions_without_variables_are_judged_rightly(build, files, compiler, level, debug):
    source = "symbols/no_variables.f90" if compiler == "gfortran" else "symbols/no_variables.c"
    path = str(build(source, level, debug, "-fno-omit-frame-pointer", compiler=compiler))
    binary = files.open(path, path)
    functions = binary.functions(["job", "only_calls", "answer"])
    assert [is_optimised(binary, function) for function in functions] == [level != "-O0"] * 3


@pytest.mark.parametrize("debug", ["-g", "-g0"])
def test_an_attribute_optimises_a_function_in_an_unoptimised_file(load, debug):
    binary, functions = load("no_variables.c", "-O0", debug, "-fno-omit-frame-pointer")
    assert is_optimised(binary, functions["tuned"]) and not is_optimised(binary, functions["job"])


def test_edges_of_a_copy_enclose_its_calls_only(load):
    binary, functions = load("shapes.c", "-O2", "-g")
    (finding,) = find_in(binary, parse_location("unrolled_copy"))
    steps = read_body(binary, functions["unrolled"]).instructions
    calls = [address for address, step in steps.items() if step.target == functions["callee"].address]
    inside = [call for call in calls if any(s.address <= call < max(s.exits) for s in finding.sites.values())]
    assert inside == calls[::2]
