"""Rewrite one x86-64 instruction to run at another address and then go on where it would have."""

import struct

import capstone
from capstone import x86

_disassembler = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)
_disassembler.detail = True
_MODRM_OPERATION = 0b00111000
_PUSH = 6 << 3


def _jump(target: int) -> bytes:
    return b"\xff\x25\0\0\0\0" + struct.pack("Q", target)  # jmp [rip]


def _call_pushed_target(returns_to: int) -> bytes:
    """push [rsp]; overwrite the first copy with the return address, in halves; ret."""
    low, high = struct.pack("I", returns_to & 0xFFFFFFFF), struct.pack("I", returns_to >> 32)
    return b"\xff\x34\x24" + b"\xc7\x44\x24\x08" + low + b"\xc7\x44\x24\x0c" + high + b"\xc3"


def _displace_branch(instruction: capstone.CsInsn, following: int) -> bytes | None:
    target = instruction.operands[0].imm
    if instruction.id == x86.X86_INS_JMP:
        return _jump(target)
    if instruction.id == x86.X86_INS_CALL:
        return b"\xff\x35\x0e\0\0\0" + _jump(target) + struct.pack("Q", following)  # push [rip + 14]
    if instruction.id == x86.X86_INS_XBEGIN:
        return None
    first, second = instruction.opcode[:2]
    short_form = bytes([second - 0x10]) if first == 0x0F else bytes(instruction.bytes[:-1])
    not_taken = _jump(following)
    return short_form + bytes([len(not_taken)]) + not_taken + _jump(target)


def displace(code: bytes, address: int, slot: int) -> tuple[bytes, int] | None:
    """Code for `slot`, and the length of the plain copy that it starts with (0 if it has none)."""
    instruction = next(_disassembler.disasm(code, address, 1), None)
    if instruction is None:
        return None
    following = address + instruction.size
    if instruction.group(capstone.CS_GRP_BRANCH_RELATIVE):
        branch = _displace_branch(instruction, following)
        return (branch, 0) if branch else None
    copy = bytearray(instruction.bytes)
    if any(o.type == x86.X86_OP_MEM and o.mem.base == x86.X86_REG_RIP for o in instruction.operands):
        at = instruction.modrm_offset + 1
        distance = struct.unpack_from("i", copy, at)[0] + address - slot
        if abs(distance) >= 1 << 31:
            return None
        struct.pack_into("i", copy, at, distance)
    if instruction.id == x86.X86_INS_CALL:
        copy[instruction.modrm_offset] = copy[instruction.modrm_offset] & ~_MODRM_OPERATION | _PUSH
        return bytes(copy) + _call_pushed_target(following), 0
    return bytes(copy) + _jump(following), instruction.size
