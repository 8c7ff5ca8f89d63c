"""Stubs for arm64.

At the runtime's entry w16 is the probe's number, [sp] and [sp, #8] are the program's x16 and x30,
[sp, #16] is the destination of an indirect jump, and sp + 32 is the program's stack pointer.
The stubs' pages must not be guarded (PROT_BTI).
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from struct import pack

from hwmon.kernel.aarch64.displace import LINK, SlotWriter, rewrite
from hwmon.kernel.jumps.stubs import OutOfReachError, Stubs, Window

_SAVE = 0xA9BE7BF0  # stp x16, x30, [sp, #-32]!
_RESTORE = 0xA8C27BF0  # ldp x16, x30, [sp], #32
_STORE_TARGET = 0xF9000BE0  # str x0, [sp, #16]
_NUMBER_LOW, _NUMBER_HIGH = 0x52800010, 0x72A00010  # movz w16, #0; movk w16, #0, lsl #16
_LOAD_ENTRY = 0x5800001E  # ldr x30, .
_CALL_ENTRY = 0xD63F03C0  # blr x30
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
        for number in numbers:
            self.words.append(_NUMBER_LOW | (number & 0xFFFF) << 5)
            if number >> 16:
                self.words.append(_NUMBER_HIGH | number >> 16 << 5)
            self.words += _LOAD_ENTRY | _field((slot - self.here) // 4, 19) << 5, _CALL_ENTRY
        self.words.append(_RESTORE)


def assemble(
    windows: Iterable[Window],
    probes: Mapping[int, Sequence[int]],
    target_probes: Collection[int],
    bias: int,
    at: int,
    slot: int,
) -> Stubs:
    """As for x86-64. `slot` must be within 1 MB of all of the code."""
    writer, stubs, pieces = _StubSlot(at), Stubs(b"", [], {}, {}, {}, {}, {}), {}
    for window in sorted(windows, key=lambda window: window.start):
        address, word = window.start + bias, int.from_bytes(window.code, "little")
        pieces[address] = writer.piece = window.piece
        stubs.before[address] = writer.here
        stubs.jumps.append((address, window.code, pack("<I", _branch(address, writer.here))))
        if numbers := probes.get(window.start):
            writer.call_probes(word, numbers, window.start in target_probes, slot)
        stubs.after[address] = writer.here
        stubs.origins[writer.here] = address
        if not rewrite(word, address, writer):
            writer.words.append(word)
            if word & 0xFE000000 != 0xD6000000:  # br and ret do not go on
                writer.jump(address + 4)
        elif word & 0x3F000000 == 0x18000000 and word >> 30 != 3:  # a literal load, now before the jump back
            stubs.origins[writer.here - 8] = address
    for index, piece, target in writer.branches:
        # A branch to another piece goes to the program's code, since that piece's patch may change.
        place = stubs.before[target] if pieces.get(target) == piece else target
        writer.words[index] = _branch(at + 4 * index, place)
    return stubs._replace(code=pack(f"<{len(writer.words)}I", *writer.words))
