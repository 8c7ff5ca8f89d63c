"""The scanner's machine code, against plain Python and against the decoders."""

import functools
import os
import platform
import random
import subprocess
from array import array

import pytest

from hwmon.symbols import scanner
from hwmon.symbols.code.instructions import disassemble
from hwmon.symbols.code.mentions import mentions_of
from hwmon.symbols.code.pointers import pointers_of
from hwmon.symbols.elf.reader import EM_X86_64
from tests.support import need, need_program

IS_ARM = platform.machine() == "aarch64"
ARM_LIBC = "/usr/lib/aarch64-linux-gnu/libc.so.6" if IS_ARM else "/usr/aarch64-linux-gnu/lib/libc.so.6"


@pytest.mark.parametrize("count", [0, 1, 5000])
def test_an_index_is_sorted_by_key_and_keeps_the_order_of_equals(count):
    chance = random.Random(count)
    keys = array("I", (chance.getrandbits(chance.choice((3, 12, 32))) for _ in range(count)))
    index = scanner.PairIndex(scanner.numbered(memoryview(keys)), lowest=100, origin=100)
    pairs = sorted((key + 100, place + 100) for place, key in enumerate(keys))
    assert index.between(0, 1 << 40) == pairs
    assert index.keys() == sorted({key for key, _ in pairs})
    for start in (chance.getrandbits(13) for _ in range(50)):
        assert list(index.places(start, start + 9)) == [at for key, at in pairs if start <= key < start + 9]
        assert index.has(start) == (start - 100 in keys)


@pytest.fixture(params=["/usr/bin/python3", "/bin/bash", ARM_LIBC])
def binary(request, files):
    need(os.path.exists(request.param), f"{request.param} is not installed")
    return files.open(request.param, request.param)


def test_no_long_reference_of_a_real_program_is_missed(binary):
    """Each function is decoded, also those that lie across the ends of the chunks that are scanned."""
    mentions, is_x86, checked = mentions_of(binary), binary.elf.machine == EM_X86_64, 0
    places_of = functools.cache(lambda address: set(mentions.places_of(address)))
    for function in binary.functions([""]):
        for step in disassemble(binary, function.address, function.size):
            is_long_branch = step.target and (step.size >= 5 if is_x86 else step.mnemonic in ("b", "bl"))
            address = (
                step.target if is_long_branch else step.relative if step.mnemonic in ("lea", "adr") else 0
            )
            if address:
                assert step.end - 4 in places_of(address), hex(step.address)
                checked += 1
    assert checked > 1000


def test_names_are_found_as_by_a_look_at_each(files):
    path = os.path.realpath(need_program("/usr/bin/python3"))
    (table,) = files.open(path, path).own_tables[:1]
    everything, chance = table.containing(""), random.Random(0)
    for symbol in chance.sample(everything, 100):
        start = chance.randrange(len(symbol.name))
        word = symbol.name[start : start + chance.randint(1, 9)]
        assert table.containing(word) == [each for each in everything if word in each.name]
        assert table.named(symbol.name) == [each for each in everything if each.name == symbol.name]


@pytest.mark.hardware("x86-64")
def test_pointers_that_lie_beyond_gigabytes_of_static_arrays(files, scratch):
    source = (
        "char field[5ul << 30]; void work(void) {} void (*table[99999])(void) = {work}; int main(void) {}"
    )
    command = ["gcc", "-mcmodel=medium", "-no-pie", "-fno-pie", "-xc", "-", "-o", scratch / "large"]
    subprocess.run(command, input=source, text=True, check=True)
    binary = files.open(str(scratch / "large"), "large")
    (work,), (table,) = (binary.tables[-1].named(name) for name in ("work", "table"))
    assert table.address > 1 << 32 and pointers_of(binary).to_code[table.address] == work.address
    assert pointers_of(binary).is_in_data(work.address)
