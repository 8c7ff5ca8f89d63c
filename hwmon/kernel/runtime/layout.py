"""The built runtime, and the structures and numbers of source/layout.h."""

from typing import Any

from hwmon.kernel import built
from hwmon.kernel.built import _index
from hwmon.kernel.libc import MACHINE
from hwmon.kernel.runtime import _layout

ffi: Any = _layout.ffi
C: Any = ffi.dlopen(None)
"""The header's numbers, as attributes."""

LAYOUT = _index.LAYOUT
CODE, SYMBOLS = built.load("runtime", MACHINE)


def pack(structure: str, **fields: object) -> bytes:
    return bytes(ffi.buffer(ffi.new(f"struct {structure} *", fields)))


def place_in_tables(*field: str | int) -> int:
    """How far a field of `struct tables`, or an element of one, is from the start of the block."""
    return int(C.TABLES_AT + ffi.offsetof("struct tables", *field))
