"""A displaced arm64 instruction does what it did in its place."""

import struct

import capstone
import pytest

from hwmon.kernel.aarch64.displace import displace

ADDRESS, SLOT = 0x1234_5678_9ABC, 0x1234_5670_0000
NEXT = f"b #{ADDRESS + 4:#x}"


def words(*instructions):
    return struct.pack(f"{len(instructions)}I", *instructions)


def listing(code, address):
    """As capstone reads it, with each movz and its movk folded into one `set`."""
    lines = []
    for _, _, name, operands in capstone.Cs(capstone.CS_ARCH_ARM64, 0).disasm_lite(code, address):
        register, value, *shift = [*operands.replace("lsl", "").replace("#", "").split(", "), ""]
        if name == "movk":
            lines[-1][2] |= int(value, 0) << int(shift[0])
        elif name in ("mov", "movz") and "#" in operands:
            lines.append(["set", register, int(value, 0)])
        else:
            lines.append([f"{name} {operands}".strip()])
    return [line[0] if len(line) == 1 else f"set {line[1]} {line[2]:#x}" for line in lines]


def taken(offset):
    return f"b #{ADDRESS + offset:#x}"


REWRITTEN = {
    "b": (0x17FFFFFE, [taken(-8)]),
    "bl": (0x94000010, [f"set x30 {ADDRESS + 4:#x}", taken(64)]),
    "blr x30": (0xD63F03C0, ["mov x16, x30", f"set x30 {ADDRESS + 4:#x}", "br x16"]),
    "b.ne": (0x54FFFFC1, [f"b.ne #{SLOT + 8:#x}", NEXT, taken(-8)]),
    "cbnz": (0x35000203, [f"cbnz w3, #{SLOT + 8:#x}", NEXT, taken(64)]),
    "tbz": (0xB647FFC5, [f"tbz x5, #0x28, #{SLOT + 8:#x}", NEXT, taken(-8)]),
    "adr": (0x70FFFFE2, [f"set x2 {ADDRESS - 1:#x}", NEXT]),
    "adrp": (0xF0FFFFE2, [f"set x2 {(ADDRESS & ~0xFFF) - 0x1000:#x}", NEXT]),
    "ldr w": (0x18000047, [f"set x7 {ADDRESS + 8:#x}", "ldr w7, [x7]", NEXT]),
    "ldr x": (0x58FFFFC7, [f"set x7 {ADDRESS - 8:#x}", "ldr x7, [x7]", NEXT]),
    "ldrsw": (0x98000047, [f"set x7 {ADDRESS + 8:#x}", "ldrsw x7, [x7]", NEXT]),
    "prfm": (0xD8000040, [NEXT]),
}
COPIED = {"stp": 0xA9BF7BFD, "paciasp": 0xD503233F, "bti": 0xD503245F, "ldxr": 0xC85F7C20, "stlr": 0xC89FFC20}
IMMOVABLE = {"ldr d0": 0x5C000040, "blraaz": 0xD63F083F, "blraa": 0xD73F0822, "stxr": 0xC8027C20}


def assert_is(name, word):
    assert listing(words(word), ADDRESS)[0].startswith(name)


@pytest.mark.parametrize("name", REWRITTEN)
def test_instruction_that_depends_on_its_address(name):
    word, expected = REWRITTEN[name]
    assert_is(name, word)
    code, copied = displace(words(word), ADDRESS, SLOT)
    assert (listing(code, SLOT), copied) == (expected, 0)


@pytest.mark.parametrize("name", COPIED)
def test_any_other_is_copied(name):
    assert_is(name, COPIED[name])
    code, copied = displace(words(COPIED[name]), ADDRESS, SLOT)
    assert (code[:copied], listing(code[copied:], SLOT + copied)) == (words(COPIED[name]), [NEXT])


@pytest.mark.parametrize("name", IMMOVABLE)
def test_instruction_that_cannot_move(name):
    assert_is(name, IMMOVABLE[name])
    assert displace(words(IMMOVABLE[name]), ADDRESS, SLOT) is None


def test_target_beyond_the_reach_of_the_slot():
    farthest_forward = 0x15FFFFFF
    assert displace(words(farthest_forward), ADDRESS, ADDRESS + 64) is not None
    assert displace(words(farthest_forward), ADDRESS, SLOT) is None


@pytest.mark.hardware("arm64")
def test_displaced_calls_return_to_the_program(measure, build):
    run = measure("-f", "via_*", "--engine", "software", build("hardware/displaced.c"))
    assert (run.status, run.stdout) == (0, "7" * 12)
    assert [region["total"]["calls"] for region in run.report["regions"]] == [2] * 6
