"""Wherever a thread stands in an arm64 stub, its detour does the moved instruction once.

No test can stop a thread at each of those places, so these follow the code word by word, on any machine.
"""

import struct

import pytest

from hwmon.kernel.aarch64.displace import signed_field
from hwmon.kernel.moved import Moved
from hwmon.triggers.patch import code
from hwmon.triggers.patch.coverage import PiecePlan, Placed
from hwmon.triggers.patch.stubs import aarch64
from hwmon.triggers.patch.stubs.model import Window, way_out

OWN, AREA, STUB, DETOUR = 0x401230, 0x500000, 0x500020, 0x560000
INSTRUCTIONS = {
    "add x0, x0, #1": 0x91000400,
    "ret": 0xD65F03C0,
    "br x1": 0xD61F0020,
    "blr x1": 0xD63F0020,
    "blr x30": 0xD63F03C0,
    "b .+64": 0x14000010,
    "bl .+64": 0x94000010,
    "cbz x0, .+64": 0xB4000200,
    "adr x0, .+64": 0x10000200,
    "ldr x0, .+64": 0x58000200,
}


def still_to_do(machine_code, start, pc):
    """The words that run from `pc` on, and then where it ends. No conditional branch is taken."""
    leaving, done = way_out("aarch64", 0)[0], []
    while 0 <= pc - start < len(machine_code):
        (word,) = struct.unpack_from("<I", machine_code, pc - start)
        if machine_code.startswith(leaving, pc - start):
            pc += len(leaving)
        elif word >> 26 == 0b000101:  # b
            pc += 4 * signed_field(word, 0, 26)
        elif word & 0xFFBFFC1F == 0xD61F0000 or word == INSTRUCTIONS["ret"]:  # br, ret
            return [*done, word]
        else:
            # The operand may differ: adrp, a literal load, and the no-op with the stub's count of steps.
            may_differ = word & 0x9F000000 == 0x90000000 or word >> 24 in (0x58, 0x72)
            done.append(word & 0x9F00001F if may_differ else word)
            pc += 4
    return [*done, pc]


@pytest.mark.parametrize("is_restored", [False, True])
@pytest.mark.parametrize("instruction", INSTRUCTIONS)
def test_detour_from_every_place(monkeypatch, instruction, is_restored):
    monkeypatch.setattr(code, "machine", aarch64)
    word = struct.pack("<I", INSTRUCTIONS[instruction])
    window = Window(OWN, OWN + 4, word, (Moved(OWN, word),), OWN, OWN)
    plan = PiecePlan(frozenset({Placed(OWN, (0,), 1)}), windows=(window,))
    stubs = aarch64.assemble([window], {OWN: [1]}, (), 0, STUB, AREA)
    patch = code.Patch(plan, 0, AREA, STUB, stubs, (), {}, set())
    for place in range(STUB, STUB + len(stubs.code), 4):
        expected = still_to_do(stubs.code, STUB, place)
        if is_restored and place <= stubs.after[OWN]:
            expected = [*expected[: (stubs.after[OWN] - place) // 4], OWN]
        detour = patch.detour(patch.window_to_finish(place, is_restored), DETOUR, 0)
        assert still_to_do(detour.code, DETOUR, place - STUB + DETOUR) == expected
