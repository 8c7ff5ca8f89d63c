"""The built runtime, and the structures and numbers of source/layout.h."""

from typing import Any

from hwmon.kernel.libc import MACHINE
from hwmon.kernel.runtime import _built, _layout

ffi: Any = _layout.ffi
C: Any = ffi.dlopen(None)
"""The header's numbers, as attributes."""

LAYOUT: int = _built.LAYOUT
SYMBOLS: dict[str, int] = _built.MACHINES[MACHINE][0]
CODE = bytes.fromhex(_built.MACHINES[MACHINE][1])


def pack(structure: str, **fields: object) -> bytes:
    return bytes(ffi.buffer(ffi.new(f"struct {structure} *", fields)))


def place_in_tables(*field: str | int) -> int:
    """How far a field of `struct tables`, or an element of one, is from the start of the block."""
    return int(C.TABLES_AT + ffi.offsetof("struct tables", *field))
