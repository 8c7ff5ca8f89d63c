"""Decode an x86-64 instruction for the relocator, and displace one into the slot of a trap."""

import iced_x86
from iced_x86 import FlowControl

from hwmon.kernel.moved import Effect, Moved, OutOfReachError
from hwmon.kernel.x86_64.relocator import JUMP, PREFIXES, Relocator

_EFFECTS = {
    FlowControl.CONDITIONAL_BRANCH: Effect.BRANCH,
    FlowControl.UNCONDITIONAL_BRANCH: Effect.JUMP,
    FlowControl.INDIRECT_BRANCH: Effect.JUMP,
    FlowControl.INDIRECT_CALL: Effect.CALL,
    FlowControl.RETURN: Effect.RETURN,
}


def describe(code: bytes, address: int) -> Moved | None:
    """The instruction that `code` begins with. None if it cannot be rewritten."""
    decoder = iced_x86.Decoder(64, code, ip=address)
    found = decoder.decode()
    if not found or found.mnemonic == iced_x86.Mnemonic.XBEGIN or found.memory_base == iced_x86.Register.EIP:
        return None
    code, flow = code[: found.len], found.flow_control
    if flow in (FlowControl.INDIRECT_BRANCH, FlowControl.INDIRECT_CALL) and not _can_push_operand(code):
        return None
    # To iced, a system call is a call too.
    effect = Effect.CALL if found.is_call_near else _EFFECTS.get(flow, Effect.PLAIN)
    if found.op0_kind == iced_x86.OpKind.NEAR_BRANCH64:
        return Moved(address, code, effect, found.near_branch_target)
    if found.is_ip_rel_memory_operand:
        return Moved(address, code, effect, None, decoder.get_constant_offsets(found).displacement_offset)
    return Moved(address, code, effect)


def _can_push_operand(code: bytes) -> bool:
    """Whether an indirect jump or call is of the usual kind: near, of 64 bits, and not to %rsp itself."""
    rest = code.lstrip(PREFIXES)
    prefixes = code[: -len(rest)]
    if rest[0] != 0xFF or rest[1] >> 3 & 7 not in (2, 4) or 0x66 in prefixes or 0x67 in prefixes:
        return False
    return rest[1] & 0xC7 != 0xC4 or _extends_base(prefixes)


def _extends_base(prefixes: bytes) -> bool:
    """REX.B, which makes r12 of rsp."""
    return bool(prefixes) and prefixes[-1] & 0xF1 == 0x41


def displace(code: bytes, address: int, slot: int) -> tuple[bytes, int] | None:
    """Code for `slot`, and the length of the plain copy that it starts with (0 if it has none)."""
    if not (step := describe(code, address)):
        return None
    writer = Relocator(slot)
    try:
        writer.move(step)
        writer.branch(JUMP, address + len(step.code))
    except OutOfReachError:
        return None
    is_plain = step.target is None and step.effect is not Effect.CALL
    return bytes(writer.code), len(step.code) if is_plain else 0
