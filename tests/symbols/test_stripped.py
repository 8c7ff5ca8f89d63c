"""Stripped binaries, and the files that hold their symbols."""

import lzma
import os
import shutil
import subprocess

import pytest
from elftools.elf.elffile import ELFFile

from tests.support import calls_and_value, need, need_program, run_hwmon, total

WHOLE = (2, 64, "counted")


def objcopy(*arguments):
    subprocess.run([need_program("objcopy"), *arguments], check=True)


@pytest.fixture(params=["-Wl,--build-id", "-Wl,--build-id=none"])
def split(request, build, scratch):
    """The unstripped program, its stripped copy and its debug file."""
    program = build("symbols/lines.c", "-g", request.param)
    objcopy("--only-keep-debug", "--compress-debug-sections", program, scratch / "lines.debug")
    objcopy("--strip-all", program, scratch / "lines")
    return program, scratch / "lines", scratch / "lines.debug"


def test_debug_link(measure, split):
    _, stripped, debug = split
    objcopy(f"--add-gnu-debuglink={debug}", stripped)
    assert total(measure("-e", "page-faults", "-f", "work", stripped).region) == WHOLE


def test_debug_link_to_another_build_is_not_used(build, measure, split):
    _, stripped, debug = split
    objcopy(f"--add-gnu-debuglink={debug}", stripped)
    shutil.copy(build("symbols/lines.c", "-g", "-O0"), debug)
    run = measure("-f", "program:work", stripped)
    assert run.status == 125
    assert f"{debug} is from another build" in run.stderr


def zero_the_symbols(program, debug):
    with debug.open("r+b") as file:
        table = ELFFile(file).get_section_by_name(".symtab")
        file.seek(table["sh_offset"])
        file.write(bytes(table["sh_size"]))


USELESS = {
    "is empty": lambda program, debug: os.truncate(debug, 0),
    "is truncated": lambda program, debug: os.truncate(debug, debug.stat().st_size // 2),
    "is not an ELF file": lambda program, debug: debug.write_text("404 Not Found"),
    "has no symbol table": lambda program, debug: objcopy("--strip-all", debug),
    "has no function in its symbol table": zero_the_symbols,
}


@pytest.mark.parametrize("fault", USELESS)
def test_a_useless_debug_file_is_passed_over_or_named(measure, split, scratch, fault):
    program, stripped, debug = split
    USELESS[fault](program, debug)
    objcopy(f"--add-gnu-debuglink={debug}", stripped)
    refused = measure("-f", "program:work", stripped)
    assert refused.status == 125 and f"{debug} {fault}" in refused.stderr
    (scratch / ".debug").mkdir()
    shutil.copy(program, scratch / ".debug" / debug.name)
    assert total(measure("-e", "page-faults", "-f", "program:work", stripped).region) == WHOLE


@pytest.mark.parametrize("strip", ["--strip-all", "--strip-debug"])
def test_a_file_with_only_symbols_does_not_hide_one_with_debug_information(measure, split, scratch, strip):
    program, stripped, debug = split
    objcopy(strip, program, stripped)
    objcopy("--strip-debug", debug)
    objcopy(f"--add-gnu-debuglink={debug}", stripped)
    assert total(measure("-e", "page-faults", "-f", "work", stripped).region)[:2] == WHOLE[:2]
    (scratch / ".debug").mkdir()
    shutil.copy(program, scratch / ".debug" / debug.name)
    inlined = [measure("-e", "page-faults", "-f", "touch", each).region for each in (program, stripped)]
    assert total(inlined[0]) == total(inlined[1]) and total(inlined[1])[1] > 0


@pytest.mark.parametrize("method", ["zlib", "zlib-gnu", "zstd"])
def test_compressed_debug_information(build, measure, scratch, method):
    need(method in subprocess.check_output(["objcopy", "--help"], text=True), f"objcopy lacks {method}")
    plain, packed = build("symbols/lines.c", "-g"), scratch / "lines"
    objcopy(f"--compress-debug-sections={method}", plain, packed)
    assert packed.stat().st_size < plain.stat().st_size
    regions = [measure("-e", "page-faults", "-f", "touch", program).region for program in (plain, packed)]
    assert total(regions[0]) == total(regions[1]) and total(regions[1])[1] > 0

    with packed.open("rb") as file:
        section = next(s for s in ELFFile(file).iter_sections() if s.name.endswith("debug_info"))
    damaged = bytearray(packed.read_bytes())
    damaged[section["sh_offset"] + 24 : section["sh_offset"] + 64] = b"\xff" * 40
    packed.write_bytes(damaged)
    run = measure("-e", "page-faults", "-f", "work", packed)
    assert total(run.region)[:2] == WHOLE[:2] and "unreadable-debug-info" in run.codes


def test_mini_debug_info(measure, split, scratch):
    _, stripped, debug = split
    objcopy("--strip-debug", debug)
    (scratch / "mini.xz").write_bytes(lzma.compress(debug.read_bytes()))
    objcopy("--add-section", f".gnu_debugdata={scratch / 'mini.xz'}", stripped)
    assert total(measure("-e", "page-faults", "-f", "work", stripped).region) == WHOLE


def test_symbol_file(measure, split):
    program, stripped, _ = split
    run = measure("-e", "page-faults", "--symbol-file", program, "-f", "work", stripped)
    assert total(run.region) == WHOLE


def test_symbol_file_of_another_build_is_not_used(build, measure, split):
    other = build("symbols/lines.c", "-g", "-O0")
    run = measure("--symbol-file", other, "-f", "program:work", split[1])
    assert run.status == 125
    assert f"{other} is from another build" in run.stderr


def test_symbol_file_without_symbols_is_refused(measure, split):
    run = measure("--symbol-file", split[1], "-f", "work", split[1])
    assert (run.status, run.stdout) == (2, "")
    assert "no symbol table" in run.stderr


def test_with_nothing_the_refusal_says_where_it_looked(build, measure):
    run = measure("-f", "program:work", build("symbols/lines.c", "-s", "-Wl,--build-id=0xabcdef12"))
    assert run.status == 125
    assert "stripped" in run.stderr
    assert "/usr/lib/debug/.build-id/ab/cdef12.debug" in run.stderr


@pytest.fixture(params=["pointer.c", "lambdas.cpp"])
def packaged(request, build, scratch):
    """A program whose names dwz has moved to a common file, as in Debian's packages; and a name in it."""
    for copy in ("one", "two"):
        shutil.copy(build(f"symbols/{request.param}", "-O2", "-g"), scratch / copy)
    subprocess.run([need_program("dwz"), "-m", "common.debug", "one", "two"], cwd=scratch, check=True)
    return scratch / "one", "work" if request.param == "pointer.c" else "operator()"


def test_names_that_dwz_moved_are_followed(measure, packaged):
    program, name = packaged
    assert calls_and_value(measure("-e", "page-faults", "-f", name, program), 3) == (3, 60)


def test_missing_dwz_file_is_named(measure, packaged, scratch):
    program, name = packaged
    (scratch / "common.debug").unlink()
    assert "common.debug, which is missing" in measure("-f", name, program).note("unreadable-debug-info")


def test_empty_dwz_file_is_named(measure, packaged, scratch):
    program, name = packaged
    os.truncate(scratch / "common.debug", 0)
    assert "common.debug is empty" in measure("-f", name, program).note("unreadable-debug-info")


def test_dwz_changes_no_name(build, packaged):
    program, name = packaged
    original = build("symbols/pointer.c" if name == "work" else "symbols/lambdas.cpp", "-O2", "-g")
    assert run_hwmon("--print-syms", program).stdout == run_hwmon("--print-syms", original).stdout != ""
