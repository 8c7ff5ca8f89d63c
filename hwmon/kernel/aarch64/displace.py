"""Rewrite one arm64 instruction to run at another address and then go on where it would have."""

import struct

LINK = 30
# Mask, value, and the width of the word offset at bit 5: b.cond; cbz and cbnz; tbz and tbnz.
_CONDITIONAL_BRANCHES = (
    (0xFF000000, 0x54000000, 19),
    (0x7E000000, 0x34000000, 19),
    (0x7E000000, 0x36000000, 14),
)
_LOADS_THROUGH_REGISTER = (0xB9400000, 0xF9400000, 0xB9800000)  # ldr w, ldr x, ldrsw


def signed_field(word: int, shift: int, width: int) -> int:
    field = word >> shift & (1 << width) - 1
    return field - (field >> width - 1 << width)


class SlotWriter:
    """Code that is being written for `address`."""

    def __init__(self, address: int) -> None:
        self.address = address
        self.words: list[int] = []

    def jump(self, target: int) -> None:
        distance = (target - self.address) // 4 - len(self.words)
        if abs(distance) >= 1 << 25:
            raise OverflowError
        self.words.append(0x14000000 | distance & 0x3FFFFFF)

    def set(self, register: int, value: int) -> None:
        """movz, then movk for each further 16 bits."""
        for part in range(4):
            operation = 0xF2800000 if part else 0xD2800000
            self.words.append(operation | part << 21 | (value >> 16 * part & 0xFFFF) << 5 | register)

    def call_register(self, register: int, returns_to: int) -> None:
        """Through x16, which any call may clobber, and which `bti c` accepts from a guarded page."""
        self.words.append(0xAA0003F0 | register << 16)
        self.set(LINK, returns_to)
        self.words.append(0xD61F0200)


def can_move(word: int) -> bool:
    # A vector literal load needs a spare register, an authenticated call would return to the slot,
    # and a stop before an exclusive store makes it fail for ever.
    return not (
        word & 0x3F000000 == 0x1C000000 or word & 0xFEFFF800 == 0xD63F0800 or word & 0x3FC00000 == 0x08000000
    )


def rewrite(word: int, address: int, slot: SlotWriter) -> bool:
    """Write what an instruction that depends on its address does. False for any other."""
    following, register = address + 4, word & 31
    for mask, value, width in _CONDITIONAL_BRANCHES:
        if word & mask == value:
            slot.words.append(word & ~((1 << width) - 1 << 5) | 2 << 5)
            slot.jump(following)
            slot.jump(address + 4 * signed_field(word, 5, width))
            return True
    if word & 0x7C000000 == 0x14000000:  # b, bl
        if word >> 31:
            slot.set(LINK, following)
        slot.jump(address + 4 * signed_field(word, 0, 26))
    elif word & 0xFFFFFC1F == 0xD63F0000:  # blr
        slot.call_register(word >> 5 & 31, following)
    elif word & 0x1F000000 == 0x10000000:  # adr, adrp
        offset = signed_field(word, 5, 19) << 2 | word >> 29 & 3
        slot.set(register, (address & ~0xFFF) + (offset << 12) if word >> 31 else address + offset)
        slot.jump(following)
    elif word & 0x3F000000 == 0x18000000:  # a literal load into a general register, or a prefetch
        if word >> 30 < len(_LOADS_THROUGH_REGISTER):
            slot.set(register, address + 4 * signed_field(word, 5, 19))
            slot.words.append(_LOADS_THROUGH_REGISTER[word >> 30] | register << 5 | register)
        slot.jump(following)
    else:
        return False
    return True


def displace(code: bytes, address: int, slot_address: int) -> tuple[bytes, int] | None:
    """Code for the slot, and the length of the plain copy that it starts with (0 if it has none)."""
    (word,) = struct.unpack_from("I", code)
    if not can_move(word):
        return None
    slot = SlotWriter(slot_address)
    try:
        if copied := not rewrite(word, address, slot):
            slot.words.append(word)
            slot.jump(address + 4)
    except OverflowError:
        return None
    return struct.pack(f"{len(slot.words)}I", *slot.words), 4 * copied
