"""Stubs for arm64.

No register is free to reach memory of hwmon's, so a stub takes 32 bytes of the program's stack: for x16,
x30, the destination of an indirect jump, and the x17 that the runtime saves. The call of the runtime is
followed by two no-ops for each probe, which hold its number.
The stubs' pages must not be guarded (PROT_BTI).
"""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from struct import pack, unpack

from hwmon.kernel.aarch64 import cpu
from hwmon.kernel.aarch64.displace import LINK, SlotWriter, rewrite, signed_field
from hwmon.kernel.moved import OutOfReachError
from hwmon.triggers.patch.stubs.model import (
    Detour,
    Shortcuts,
    Steps,
    Stubs,
    Window,
    way_out,
    with_steps,
)

PROBE_FAULT = "one of its stacks has no room for the 32 bytes that a probe needs"
_SAVE = 0xA9BE7BF0  # stp x16, x30, [sp, #-32]!
_RESTORE = 0xA8C27BF0  # ldp x16, x30, [sp], #32
_STORE_TARGET = 0xF9000BE0  # str x0, [sp, #16]
_NUMBER_LOW, _NUMBER_HIGH = 0x5280001F, 0x72A0001F  # movz wzr, #0; movk wzr, #0, lsl #16
_LOAD_ENTRY = 0x5800001E  # ldr x30, .
_CALL_ENTRY = 0xD63F03C0  # blr x30
_NO_OP = 0xD503201F
_B, _BR, _ADRP, _ADD = 0x14000000, 0xD61F0000, 0x90000000, 0x91000000


def _field(distance: int, width: int) -> int:
    if not -(1 << width - 1) <= distance < 1 << width - 1:
        raise OutOfReachError(f"a distance of {distance:#x} does not fit in {width} bits")
    return distance & (1 << width) - 1


def _branch(source: int, target: int) -> int:
    return _B | _field((target - source) // 4, 26)


class _StubSlot(SlotWriter):
    """All the stubs, one after the other. They are near the program, so addresses take fewer words."""

    def __init__(self, address: int) -> None:
        super().__init__(address)
        self.piece = 0
        self.stubs = Stubs(b"", [], {}, {}, {}, {})
        # The index of each branch, the piece that it is from, and the address that it is to.
        self.branches: list[tuple[int, int, int]] = []

    @property
    def here(self) -> int:
        return self.address + 4 * len(self.words)

    def jump(self, target: int) -> None:
        self.branches.append((len(self.words), self.piece, target))
        self.words.append(_B)

    def set(self, register: int, value: int) -> None:
        if register == 31:  # the zero register, which an add would take for sp
            return
        pages = _field((value >> 12) - (self.here >> 12), 21)
        self.words.append(_ADRP | (pages & 3) << 29 | pages >> 2 << 5 | register)
        if value & 0xFFF:
            self.words.append(_ADD | (value & 0xFFF) << 10 | register << 5 | register)

    def call_register(self, register: int, returns_to: int) -> None:
        """The call of a TLS descriptor must keep x16. From a page without a guard, any register will do."""
        if register == LINK:
            super().call_register(register, returns_to)
        else:
            self.set(LINK, returns_to)
            self.words.append(_BR | register << 5)

    def call_probes(self, word: int, numbers: Sequence[int], with_target: bool, slot: int) -> None:
        self.words.append(_SAVE)
        if with_target:
            self.words.append(_STORE_TARGET | word >> 5 & 31)
        self.words += _LOAD_ENTRY | _field((slot - self.here) // 4, 19) << 5, _CALL_ENTRY
        for number in numbers:
            self.words += _NUMBER_LOW | (number & 0xFFFF) << 5, _NUMBER_HIGH | number >> 16 << 5
        self.words.append(_RESTORE)

    def steps_after(self, word: int, address: int, leads_to_a_stub: bool) -> Steps:
        """The branch to the next stub is that one's way in."""
        trial = _StubSlot(address)
        is_rewritten = rewrite(word, address, trial)
        is_conditional = len(trial.branches) > 1
        if _goes_to_a_register(word):
            return Steps(others=max(len(trial.words) - 1, 0))
        if word & 0x7C000000 == _B:  # or bl
            return Steps(others=len(trial.words) - 1)
        others = len(trial.words) - 2 if is_rewritten and not is_conditional else 0
        return Steps(branches=not leads_to_a_stub, others=max(others, 0))

    def add_window(
        self,
        window: Window,
        probes: Mapping[int, Sequence[int]],
        target_probes: Collection[int],
        bias: int,
        slot: int,
    ) -> None:
        address = window.start + bias
        word = int.from_bytes(window.code, "little")
        self.piece = window.piece
        self.stubs.before[address] = self.here
        if numbers := probes.get(window.start):
            with_target = window.start in target_probes
            before = Steps(branches=1, others=with_target)
            after = self.steps_after(word, address, window.start + 4 in probes)
            self.call_probes(word, [with_steps(numbers[0], before, after), *numbers[1:]], with_target, slot)
        self.stubs.after[address] = self.here
        self.stubs.origins[self.here] = address
        if not rewrite(word, address, self):
            self.words.append(word)
            if not _goes_to_a_register(word):
                self.jump(address + 4)
        elif word & 0x3F000000 == 0x18000000 and word >> 30 != 3:  # a literal load, now before the jump back
            self.stubs.origins[self.here - 8] = address


def _goes_to_a_register(word: int) -> bool:
    """br, ret and their kin, which do not go on."""
    return word & 0xFE000000 == 0xD6000000


def assemble(
    windows: Iterable[Window],
    probes: Mapping[int, Sequence[int]],
    target_probes: Collection[int],
    bias: int,
    at: int,
    slot: int,
    with_shortcuts: Shortcuts | None = None,
) -> Stubs:
    """As for x86-64, but with no shortcuts. `slot` must be within 1 MB of all of the code."""
    writer = _StubSlot(at)
    pieces = {}
    stubs = writer.stubs
    for window in sorted(windows, key=lambda window: window.start):
        address = window.start + bias
        pieces[address] = window.piece
        stubs.jumps.append((address, window.code, pack("<I", _branch(address, writer.here))))
        writer.add_window(window, probes, target_probes, bias, slot)
    for index, piece, target in writer.branches:
        # A branch to another piece goes to the program's code, since that piece's patch may change.
        place = stubs.before[target] if pieces.get(target) == piece else target
        writer.words[index] = _branch(at + 4 * index, place)
    return stubs._replace(code=pack(f"<{len(writer.words)}I", *writer.words))


OWN_STEPS_OF_EMPTY_FUNCTION = Steps(others=1)


def empty_function(slot: int) -> bytes:
    words = {0: _NO_OP, 4: 0xD65F03C0}  # ret
    windows = [Window(at, at + 4, pack("<I", word), (), 0, at) for at, word in words.items()]
    return assemble(windows, {0: [1], 4: [0]}, (), slot, slot + 8, slot).code


def disarm(code: bytes) -> bytes:
    """A moved call is never a `blr`, and its bytes cannot straddle two instructions before a number."""
    return re.sub(
        re.escape(pack("<I", _CALL_ENTRY)) + rb"(?=...\x52)", pack("<I", _NO_OP), code, flags=re.DOTALL
    )


def is_probe_start(code: bytes) -> bool:
    return code.startswith(pack("<I", _SAVE))


def is_past_the_gate(code_before: bytes) -> bool:
    """The runtime itself closes and opens the gate."""
    return False


def with_probes_alone(window: Window) -> Window:
    """The instruction becomes a branch to its own place. The probe of a jump then gets x0 for its target."""
    return window._replace(code=pack("<I", _B))


def assemble_detour(
    window: Window,
    probes: Mapping[int, Sequence[int]],
    target_probes: Collection[int],
    bias: int,
    at: int,
    slot: int,
    signal_mask: int,
    with_shortcuts: Shortcuts | None = None,
) -> Detour:
    """Each exit has its own way out, which is followed by the instruction that leaves."""
    writer = _StubSlot(at)
    writer.add_window(window, probes, target_probes, bias, slot)
    targets: dict[int, int | None] = {index: target for index, _, target in writer.branches}
    if _goes_to_a_register(writer.words[-1]):
        targets[len(writer.words) - 1] = None
    code, stop = way_out("aarch64", signal_mask)
    exits = {}
    for index, target in targets.items():
        start = writer.here
        leaving = writer.words[index]
        writer.words[index] = _branch(at + 4 * index, start)
        writer.words += unpack(f"<{len(code) // 4}I", code)
        exits[start + stop] = writer.here
        writer.words.append(leaving if target is None else _branch(writer.here, target))
    return Detour(pack(f"<{len(writer.words)}I", *writer.words), writer.stubs.origins, exits)


def end_detour(registers: memoryview, read: Callable[[int, int], bytes], exit_instruction: int) -> None:
    for register, value in zip((0, 8), unpack("<QQ", read(registers[cpu.SP], 16)), strict=True):
        registers[register] = value
    registers[cpu.SP] += 16
    (word,) = unpack("<I", read(exit_instruction, 4))
    if not _goes_to_a_register(word):
        registers[cpu.PC] = exit_instruction + 4 * signed_field(word, 0, 26)
        return
    register = word >> 5 & 31  # retaa and retab name none, and return to a signed x30.
    registers[cpu.PC] = registers[min(register, LINK)] & (1 << 48) - 1
