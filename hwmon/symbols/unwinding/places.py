"""An instruction that a stack passes through, with the way to its caller."""

from contextlib import suppress

from hwmon.kernel.arch import arch
from hwmon.symbols.binary import Binary, per_binary
from hwmon.symbols.elf.reader import DAMAGE
from hwmon.symbols.unwinding.expressions import DEREFERENCE, FIRST_REGISTER
from hwmon.symbols.unwinding.lookup import rules_for
from hwmon.symbols.unwinding.rules import Elsewhere, FrameRule, Kept

BY_FRAME_POINTER = FrameRule(
    (arch.DWARF_FRAME_POINTER, 16), {arch.DWARF_FRAME_POINTER: -16, arch.DWARF_RETURN: -8}, arch.DWARF_RETURN
)
"""The guess for code that has no table."""


def _on_the_stack(offset: int) -> bytes:
    return bytes([FIRST_REGISTER + arch.DWARF_SP, offset & 127 | 128, offset >> 7])


_OUT_OF_A_SIGNAL = FrameRule(
    _on_the_stack(arch.SIGNAL_CONTEXT[arch.DWARF_SP]) + bytes([DEREFERENCE]),
    {r: Elsewhere(Kept.AT_EXPRESSION, expression=_on_the_stack(at)) for r, at in arch.SIGNAL_CONTEXT.items()},
    arch.DWARF_PC,
    is_signal_frame=True,
)
"""musl and the vDSO of arm64 have no table for the code that a handler returns to."""


_OUTERMOST = FrameRule(None, {arch.DWARF_RETURN: Elsewhere(Kept.NOWHERE)}, arch.DWARF_RETURN)
_GO_ROOTS = {
    f"runtime.{name}" for name in ("goexit", "mstart", "rt0_go", "mcall", "morestack", "systemstack")
}
"""A goroutine's stack begins with the first, and the scheduler's with the others. No table says so."""


class CodePlace:
    """`address` is in `binary`, where there is one, and `function` is where its unwind entry starts, or 0.

    `name` is for a place that no file names. Most frames have a constant `frame_size`, and their return
    address at `return_offset` from their top. For the others the size is 0, and the whole rule applies.
    """

    __slots__ = (
        "address", "binary", "follows_system_call", "frame_size", "function", "name", "object",
        "return_offset", "rule",
    )  # fmt: skip

    def __init__(self, object: str, address: int = 0, name: str = "") -> None:
        self.object = object
        self.address = address
        self.name = name
        self.binary: Binary | None = None
        self.rule = BY_FRAME_POINTER
        self.follows_system_call = False
        self.function = self.frame_size = self.return_offset = 0


Stack = tuple[CodePlace, ...]
"""Innermost first."""


@per_binary
def place_in(binary: Binary, address: int) -> CodePlace:
    """There is one for each address, so that processes which share a file also share their stacks."""
    place = CodePlace(binary.path, address)
    place.binary = binary
    size = len(arch.SIGNAL_RETURN)
    near = b""
    with suppress(*DAMAGE):  # A caller's address is one byte before the one that is returned to.
        near = binary.elf.loaded(address + 1 - size, 2 * size)
    place.follows_system_call = near[: size - 1].endswith(arch.SYSCALL)
    if arch.SIGNAL_RETURN in near:
        place.rule = _OUT_OF_A_SIGNAL
    elif binary.is_go and _is_root_in_go(binary, address):
        place.rule = _OUTERMOST
    elif rules := rules_for(binary, address):
        place.function = rules.start
        place.rule = rules.at(address)
        top, saved, return_register, is_signal_frame = place.rule
        match top, saved.get(return_register):
            case (arch.DWARF_SP, int(size)), int(offset) if size > 0 and not is_signal_frame:
                place.frame_size = size
                place.return_offset = offset
    return place


def _is_root_in_go(binary: Binary, address: int) -> bool:
    with suppress(*DAMAGE):
        return any(symbol.name.removesuffix(".abi0") in _GO_ROOTS for symbol in binary.names_at(address))
    return False
