"""The length of x86-64 vector instructions that capstone does not know, such as AVX-512's for half floats.

None of them is a branch, so their length and any operand relative to rip are all that hwmon needs.
"""

from typing import NamedTuple

_EVEX, _VEX = 0x62, 0xC4
# For each prefix: its length, the bits of its second byte that number the opcode map, and the vector maps.
_PREFIXES = {_EVEX: (4, 0x07, (1, 2, 3, 5, 6)), _VEX: (3, 0x1F, (2, 3))}
_MAP_WITH_IMMEDIATES = 3
_IMMEDIATES_IN_MAP_1 = (0x70, 0x71, 0x72, 0x73, 0xC2, 0xC4, 0xC5, 0xC6)
_REGISTER, _HAS_INDEX_BYTE, _NO_BASE = 3, 4, 5


class VectorInstruction(NamedTuple):
    """`distance` is that of an operand from the instruction's end."""

    size: int
    distance: int | None


def vector_instruction(code: bytes) -> VectorInstruction | None:
    """The one that `code` begins with, if it does."""
    if not code or code[0] not in _PREFIXES:
        return None
    prefix_size, map_bits, vector_maps = _PREFIXES[code[0]]
    if len(code) < prefix_size + 2 or (opcode_map := code[1] & map_bits) not in vector_maps:
        return None
    opcode, modrm = code[prefix_size : prefix_size + 2]
    mode, base, size = modrm >> 6, modrm & 7, prefix_size + 2
    distance = None
    if (mode, base) == (0, _NO_BASE):
        distance = int.from_bytes(code[size : size + 4], "little", signed=True)
    if mode != _REGISTER and base == _HAS_INDEX_BYTE:
        base, size = int.from_bytes(code[size : size + 1]) & 7, size + 1
    size += (4 if base == _NO_BASE else 0, 1, 4, 0)[mode]
    if opcode_map == _MAP_WITH_IMMEDIATES or (opcode_map == 1 and opcode in _IMMEDIATES_IN_MAP_1):
        size += 1
    return VectorInstruction(size, distance) if size <= len(code) else None
