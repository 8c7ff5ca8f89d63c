"""A truncated or corrupt file gives one clear line, and never another exception."""

import errno
import os
import random
import struct
import subprocess

import pytest

from hwmon.errors import CannotMeasureError
from hwmon.symbols.dwarf import encoding
from hwmon.symbols.elf.reader import DAMAGE, ElfFile, FileContents
from hwmon.symbols.elf.traits import program_traits
from hwmon.symbols.names.location import parse_location
from hwmon.symbols.process.loading import Loaded
from hwmon.symbols.search.all_functions import list_functions
from hwmon.symbols.search.in_process import find_code, variables_of
from hwmon.symbols.search.why_missing import why_missing, why_unreached
from tests.support import as_stress, calls_and_value, need_program, run_hwmon, total

LOCATIONS = list(map(parse_location, ["work", "tou*", "pointer.c:7", "0x1200", "pointer", "first", "second"]))


def sections(program):
    return ElfFile(FileContents(str(program))).sections


def patched(program, directory, offset, data):
    image = bytearray(program.read_bytes())
    image[offset : offset + len(data)] = data
    path = directory / program.name
    path.write_bytes(image)
    path.chmod(0o755)
    return path


def try_everything(path, files):
    """Returns whether the listing was refused."""
    program_traits(path)
    try:
        objects = [Loaded(files.open(path, path), 0, True)]
    except DAMAGE:
        objects = []
    for location in LOCATIONS:
        for loaded in objects:
            variables_of(loaded, location)
        explain = (
            why_unreached(objects, location)
            if find_code(objects, location)
            else why_missing(objects, [], location)
        )
        assert explain.endswith((".", "?"))
    try:
        list_functions(path, None, files)
    except CannotMeasureError as error:
        assert "\n" not in str(error)
        return True
    return False


@pytest.mark.parametrize(
    ("source", "compiler", "flags"),
    [
        ("pointer.c", "gcc", "-g"),
        ("pointer.c", "gcc", "-gdwarf-4 -gz"),
        ("pointer.c", "clang", "-g"),
        ("twins.c", "g++", "-g -DLINKAGE=static -DDROP_RESULTS -fuse-ld=gold"),
    ],
)
@pytest.mark.parametrize("attempts", [30, *as_stress(150)])
def test_random_damage(build, files, scratch, source, compiler, flags, attempts):
    program = build(f"symbols/{source}", "-O2", *flags.split(), compiler=compiler)
    original, generator, refused = program.read_bytes(), random.Random(3), 0
    spans = [
        (0, 800),
        (len(original) - 2400, 2400),
        *((s.offset, s.size) for s in sections(program).values() if s.size),
    ]
    for attempt in range(attempts):
        image = bytearray(original)
        start, size = generator.choice(spans)
        for _ in range(generator.choice([1, 4, 30])):
            image[start + generator.randrange(size)] = generator.choice(
                [0, 0x80, 0xFF, generator.randrange(256)]
            )
        path = scratch / str(attempt)
        path.write_bytes(image[: generator.randrange(len(image))] if attempt % 15 == 0 else image)
        refused += try_everything(str(path), files)
    assert attempts // 15 <= refused < attempts


def test_corrupt_dwarf_leaves_the_symbols_usable(build, measure, scratch):
    program = build("symbols/lines.c", "-g")
    damaged = patched(program, scratch, sections(program)[".debug_info"].offset + 4, b"\xee" * 64)
    run = measure("-e", "page-faults", "-f", "work", damaged)
    assert total(run.region) == (2, 64, "partial")
    assert "corrupt" in run.note("unreadable-debug-info")


@pytest.mark.parametrize("filler", [b"\0", b"\xff"])
@pytest.mark.parametrize(
    ("name", "kept"), [(".debug_info", 100), (".debug_abbrev", 0), (".debug_abbrev", 50)]
)
def test_overwritten_dwarf_is_partial(build, measure, scratch, name, kept, filler):
    program = build("symbols/lines.c", "-g")
    section = sections(program)[name]
    damaged = patched(program, scratch, section.offset + kept, filler * (section.size - kept))
    assert total(measure("-e", "page-faults", "-f", "work", damaged).region) == (2, 64, "partial")


def test_truncated_debug_file_makes_the_count_partial(build, measure, scratch):
    program, debug = scratch / "lines", scratch / "lines.debug"
    original = build("symbols/lines.c", "-g")
    subprocess.run([need_program("objcopy"), "--only-keep-debug", original, debug], check=True)
    subprocess.run(["objcopy", "-g", f"--add-gnu-debuglink={debug}", original, program], check=True)
    assert total(measure("-e", "page-faults", "-f", "work", program).region) == (2, 64, "counted")
    os.truncate(debug, 1000)
    run = measure("-e", "page-faults", "-f", "work", program)
    assert total(run.region) == (2, 64, "partial")
    assert "lines.debug is truncated" in run.note("unreadable-debug-info")


@pytest.mark.parametrize("version", ["-gdwarf-4", "-gdwarf-5"])
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_split_dwarf_is_partial_until_rebuilt(build, measure, compiler, version):
    flags = ["symbols/matrix.c", "-O2", "-DLINKAGE=", version]
    split = measure("-e", "page-faults", "-f", "work", build(*flags, "-gsplit-dwarf", compiler=compiler))
    assert "without -gsplit-dwarf" in split.note("unreadable-debug-info")
    split = measure("-e", "page-faults", "-f", "main", build(*flags, "-gsplit-dwarf", compiler=compiler))
    assert total(split.region)[2] == "partial"
    whole = measure("-e", "page-faults", "-f", "work", build(*flags, compiler=compiler))
    assert calls_and_value(whole, 5) == (5, 120) and "unreadable-debug-info" not in whole.codes


@pytest.mark.parametrize(("split", "status"), [("packed", "partial"), ("off", "counted")])
def test_split_dwarf_of_rust(build, totals, split, status):
    program = build("symbols/matrix.rs", "-Copt-level=2", "-Cdebuginfo=2", f"-Csplit-debuginfo={split}")
    assert totals(["Grid::relax"], program) == {"Grid::relax": (1, 40, status)}


@pytest.mark.parametrize("bug", [KeyError, IndexError, ValueError, ZeroDivisionError, struct.error])
def test_our_own_bug_is_not_blamed_on_the_file(build, files, monkeypatch, bug):
    def broken(*_):
        raise bug

    monkeypatch.setattr(encoding, "_decode_abbreviation", broken)
    path = str(build("symbols/lines.c", "-g"))
    with pytest.raises(bug):
        find_code([Loaded(files.open(path, path), 0, True)], parse_location("work"))
    with pytest.raises(bug):
        list_functions(path, None, files)


@pytest.mark.parametrize("call", ["open", "pread"])
@pytest.mark.parametrize("number", [errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EIO])
def test_running_out_is_not_blamed_on_the_file(build, files, monkeypatch, call, number):
    def fail(*_):
        raise OSError(number, os.strerror(number))

    path = str(build("symbols/lines.c", "-g"))
    expected = CannotMeasureError if number == errno.EIO else OSError
    with monkeypatch.context() as patch, pytest.raises(expected, match=os.strerror(number)):
        patch.setattr(os, call, fail)
        list_functions(path, None, files)


def test_section_that_claims_a_huge_size_is_refused(build, scratch):
    program = build("symbols/lines.c", "-g", "-gz")
    damaged = patched(
        program, scratch, sections(program)[".debug_info"].offset + 8, struct.pack("<Q", 1 << 40)
    )
    run = run_hwmon("--print-syms", damaged)
    assert run.status == 125
    assert "past the limit" in run.stderr


def test_truncated_program_is_one_line(build, scratch):
    path = scratch / "short"
    path.write_bytes(build("symbols/lines.c", "-g").read_bytes()[:-1000])
    path.chmod(0o755)
    for arguments in (["--print-syms"], ["-f", "program:work"]):
        run = run_hwmon(*arguments, path)
        assert run.status == 125
        assert len(run.stderr.splitlines()) == 1
        assert "truncated" in run.stderr
