"""Walk a stopped thread's stack, by the unwind tables that compilers write for exceptions."""

import io
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from elftools.dwarf.callframe import CallFrameInfo, RegisterRule
from elftools.dwarf.structs import DWARFStructs

from hwmon.kernel.arch import arch
from hwmon.symbols.binary import Binary
from hwmon.symbols.process.image import ProcessImage

_DEEPEST = 10_000
_ADDRESS_BITS = (1 << 48) - 1  # arm64 signs a return address in the bits above.


class StackFrame(NamedTuple):
    """`top` is the stack pointer that the caller has once this call has returned."""

    pc: int
    top: int
    returns_to: int


def frames(image: ProcessImage, registers: memoryview, word: Callable[[int], int]) -> Iterator[StackFrame]:
    """Innermost first, and as far as the tables lead. A frame that returns to 0 is the outermost."""
    pc = registers[arch.PC]
    known = {
        arch.DWARF_SP: registers[arch.SP],
        arch.DWARF_FRAME_POINTER: registers[arch.FRAME_POINTER],
        arch.DWARF_RETURN: arch.link_register(registers),
    }
    for _ in range(_DEEPEST):
        loaded = image.holder(pc)
        row = loaded and _row(loaded.binary, loaded.in_file(pc))
        if not row or row["cfa"].reg not in known:
            return
        top = known[row["cfa"].reg] + row["cfa"].offset
        for register in (arch.DWARF_FRAME_POINTER, arch.DWARF_RETURN):
            rule = row.get(register)
            if rule and rule.type == RegisterRule.OFFSET:
                known[register] = word(top + rule.arg)
            elif rule and rule.type == RegisterRule.UNDEFINED:
                known[register] = 0
            elif rule and rule.type != RegisterRule.SAME_VALUE:
                return
        known[arch.DWARF_SP] = top
        yield StackFrame(pc, top, returns_to := known[arch.DWARF_RETURN] & _ADDRESS_BITS)
        pc = returns_to - 1  # A call may be the last instruction of its function.


@lru_cache(maxsize=4096)
def _row(binary: Binary, address: int) -> dict[Any, Any] | None:
    """pyelftools would parse the whole section, so it gets one that holds only this function's entry."""
    if not (found := binary.unwind_entry(address)):
        return None
    start, entry_at = found

    def record(at: int) -> bytes:
        return binary.elf.loaded(at, 4 + int.from_bytes(binary.elf.loaded(at, 4), "little"))

    entry = record(entry_at)
    common = record(entry_at + 4 - int.from_bytes(entry[4:8], "little"))
    section = common + entry[:4] + (len(common) + 4).to_bytes(4, "little") + entry[8:]
    reader = CallFrameInfo(io.BytesIO(section), len(section), 0, DWARFStructs(True, 32, 8), for_eh_frame=True)
    try:
        function: Any = reader.get_entries()[-1]
        table = function.get_decoded().table
    except Exception:  # pyelftools raises many kinds on an instruction that it does not know
        return None
    return next((row for row in reversed(table) if row["pc"] - table[0]["pc"] <= address - start), None)
