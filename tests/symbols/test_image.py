"""ProcessImage on running programs, without a tracer."""

import ctypes
import os
import re
import shutil
import subprocess

import pytest

from hwmon.symbols.elf.traits import Traits, program_traits
from hwmon.symbols.names.location import parse_location
from hwmon.symbols.process.image import ProcessImage
from hwmon.symbols.search.all_functions import list_functions
from tests.support import PROGRAMS, need_program


def only_site(image, text):
    (match,) = image.find_code(parse_location(text))
    (site,) = match.sites
    return site


def loader_address(name):
    return ctypes.cast(getattr(ctypes.CDLL(None), name), ctypes.c_void_p).value


@pytest.fixture
def own_image(files):
    return ProcessImage(os.getpid(), files)


@pytest.mark.parametrize("text", ["getppid", "libc:getppid", "libc.so.6:getppid", " libc : getppid "])
def test_address_is_the_one_that_the_loader_gives(own_image, text):
    assert only_site(own_image, text).address == loader_address("getppid")


def test_prefix_names_whole_words_only(own_image):
    assert own_image.find_code(parse_location("lib:getppid")) == []
    assert "lib is not among" in own_image.why_missing(parse_location("lib:getppid"))


def test_implementation_of_an_ifunc(own_image):
    resolver = only_site(own_image, "libc:memmove")  # the interpreter may have inlined a wrapper
    site = own_image.site_at(loader_address("memmove"), resolver)
    assert (resolver.kind, site.kind, site.object) == ("ifunc", "ifunc", resolver.object)
    assert site.address == loader_address("memmove") != resolver.address
    assert own_image.flow(site).returns


def test_hooks_are_found_in_the_loader_too(own_image):
    found = own_image.addresses_of({"_dl_debug_state", "getppid", "getpp"})
    assert sorted(found.values()) == ["_dl_debug_state", "getppid"]
    assert found[loader_address("getppid")] == "getppid"


def test_vdso_is_searched_only_when_named(own_image):
    (match, *_) = own_image.find_code(parse_location("vdso:*clock_gettime"))
    assert own_image.describe(match.sites[0].address)[1] == "[vdso]"
    assert only_site(own_image, "clock_gettime").object != "[vdso]"


def test_replaced_program_is_read_as_it_is_mapped(build, start, files, scratch):
    program = shutil.copy(build("symbols/lines.c"), scratch)
    process, before = start(program)
    os.replace(shutil.copy(build("symbols/lines.c", "-O0"), scratch / "new"), program)
    assert only_site(ProcessImage(process.pid, files), "work") == only_site(before, "work")


def test_deleted_library_is_read_or_explained(build, start, files, versioned, scratch):
    library = shutil.copy(versioned[1], scratch)
    process, before = start(build("symbols/uses_versions.c", library))
    os.remove(library)
    after = ProcessImage(process.pid, files)
    links = f"/proc/{process.pid}/map_files"
    if any(os.path.exists(f"{links}/{name}") for name in os.listdir(links)):
        assert only_site(after, "f") == only_site(before, "f")
    else:
        assert "deleted or replaced" in after.why_missing(parse_location("f"))


def test_library_in_another_mount_namespace(build, start, versioned, scratch):
    isolate = [need_program("unshare"), "--map-root-user", "--mount"]
    if subprocess.run([*isolate, "mount", "-t", "tmpfs", "none", scratch], capture_output=True).returncode:
        pytest.skip("this user may not create a mount namespace")
    program = build("symbols/uses_versions.c", shutil.copy(versioned[1], scratch))
    shutil.copy(build("symbols/lines.c"), scratch / "versioned")
    script = 'mount -t tmpfs none "$1" && cp "$2" "$1" && exec "$3" "$4"'
    _, image = start(*isolate, "sh", "-c", script, "sh", scratch, versioned[1], program)
    assert only_site(image, "f").object == str(scratch / "versioned")


def test_image_outlives_its_process(build, start):
    process, image = start(build("symbols/lines.c"))
    site = only_site(image, "work")
    assert not image.refresh(process.pid)
    process.communicate(b"\n")
    assert not image.refresh(process.pid)
    assert image.copy().describe(site.address + 4)[:2] == ("work", image.program)
    assert image.describe(8) == ("[unknown]", "[unknown]", 8)


def test_variable_by_name_and_by_address(build, start):
    process, image = start(build("symbols/lines.c"))
    (variable,) = image.find_variable(parse_location("counter"))
    with open(f"/proc/{process.pid}/mem", "rb", buffering=0) as memory:
        assert os.pread(memory.fileno(), variable.size, variable.address) == (1).to_bytes(8, "little")
    code = only_site(image, "work").address
    in_file = variable.address - code + image.describe(code)[2]
    assert image.find_variable(parse_location(hex(in_file))) == [variable]


@pytest.mark.parametrize(
    ("text", "flags", "words"),
    [
        ("wrok", "-g", "Did you mean work"),
        ("WORK", "-g", "Did you mean work"),
        ("getpagesiz", "-g", "getpagesize"),
        ("touch", "-g0", "Rebuild with -g"),
        ("touch", "-g -gsplit-dwarf", "without -gsplit-dwarf"),
        ("counter", "-g", "is a variable"),
        ("own_counter", "-g", "thread-local"),
        ("libnone:work", "-g", "libnone is not among"),
        ("0x10000000", "-g", "no code at that address"),
        ("lines.c:9", "-g0", "no line numbers"),
        ("lines.c:900", "-g", "the nearest"),
        ("ines.c:9", "-g", "No code comes from ines.c"),
        ("getppid@NONE", "-g", "getppid@@GLIBC"),
    ],
)
def test_why_missing(build, start, text, flags, words):
    _, image = start(build("symbols/lines.c", *flags.split()))
    assert image.find_code(parse_location(text)) == []
    assert words in image.why_missing(parse_location(text))


@pytest.mark.parametrize("debug", ["-g", "-g0"])
@pytest.mark.parametrize("compiler", ["gcc", "g++", "clang"])
@pytest.mark.parametrize("size", ["-DSMALL", "-DLARGE"])
def test_every_kind_of_typo_gets_its_name(build, start, compiler, debug, size):
    _, image = start(build("symbols/typos.c", "-O2", debug, size, compiler=compiler))
    typos = {
        "job": ["jbo", "ojb", "jb", "ob", "jo", "jjob", "joob", "jobb", "JOB", "Jbo"],
        "Step": ["step", "Setp", "tsep", "Stp", "Steep", "STEP"],
        "padding_of_the_row": ["padding_fo_the_row", "padding_of_therow", "PADDING_OF_THE_ROW"],
        "getpid": ["gtepid", "GetPid"],
    }
    if debug == "-g":  # These are inlined everywhere, and have no symbol.
        typos |= {"mix": ["mxi", "mi", "miix", "MIX"], "mixTwice": ["mixtwice", "mixTwcie", "mxTwice"]}
    for name, texts in typos.items():
        for text in texts:
            assert re.search(rf"Did you mean {name}[,?]", image.why_missing(parse_location(text))), text


@pytest.mark.parametrize(
    ("text", "meant"),
    [("Grid::rnu", "Grid::run"), ("Gird::run", "Grid::run"), ("mesh::RUN", "Mesh::run"), ("rnu", "run")],
)
def test_a_typo_in_a_method_of_many_classes(build, start, text, meant):
    _, image = start(build("symbols/typos.c", "-O2", compiler="g++"))
    assert f"Did you mean {meant}?" in image.why_missing(parse_location(text))


def test_middle_of_an_instruction_is_refused(build, start):
    _, image = start(build("symbols/lines.c", "-O0"))
    inside = parse_location(hex(image.describe(only_site(image, "work").address)[2] + 2))
    assert image.find_code(inside) == []
    assert "No instruction" in image.why_missing(inside)


def test_line_without_code_moves_to_the_next(build, start):
    _, image = start(build("symbols/lines.c", "-g", "-O0"))
    assert only_site(image, "lines.c:9") == only_site(image, "lines.c:10")
    assert image.find_code(parse_location("lines.c:9"))[0].notes[0].code == "line-moved"


def test_listing_has_clones_bodies_and_copies(build, files):
    def kinds(program, pattern):
        functions = list_functions(str(program), re.compile(pattern), files)
        return {f.name: sorted((site.kind, site.caller or "") for site in f.sites) for f in functions}

    assert kinds(build("symbols/clones.c", "-O2", "-g"), "^(cloned|split)$") == {
        "cloned": [("clone", "")],
        "split": [("clone", ""), ("inline", "calls_split"), ("inline", "jumps_to_split")],
    }
    openmp = build("symbols/producto.c", "-O3", "-fopenmp", "-g", "-DLINKAGE=static", compiler="clang")
    assert kinds(openmp, "prod") == {"producto": [("inline", "main"), ("openmp", "")]}


def test_traits(build):
    assert program_traits(str(build("symbols/lines.c"))) == Traits(64, False, False)
    assert program_traits(str(build("symbols/lines.c", "-fsanitize=address"))) == Traits(64, False, True)
    assert program_traits(need_program("strace")) == Traits(64, True, False)
    for path in (PROGRAMS / "pages.h", PROGRAMS, PROGRAMS / "missing"):
        assert program_traits(str(path)) == Traits(0, False, False)


def test_opening_a_pipe_does_not_hang(scratch):
    os.mkfifo(scratch / "pipe")
    assert not program_traits(str(scratch / "pipe")).bits
