"""The built runtime, and the structures and numbers of source/layout.h."""

import functools
from typing import Any, TypeVar, cast

from hwmon.kernel import built
from hwmon.kernel.built import _index, _layout
from hwmon.kernel.built.c_types import CStructure
from hwmon.kernel.built.runtime_types import C, CPrivate, CSlot, CTables
from hwmon.kernel.libc import MACHINE

Structure = TypeVar("Structure", bound=CStructure)

LAYOUT = _index.LAYOUT
CODE, SYMBOLS = built.load("runtime", MACHINE)
_ffi: Any = _layout.ffi


def size_of(structure: type[CStructure]) -> int:
    return _size_of(structure.c_name)


def offset_of(structure: type[CStructure], *field: str | int) -> int:
    return int(_ffi.offsetof(structure.c_name, *field))


def place_in_tables(*field: str | int) -> int:
    """How far a field of `struct tables`, or an element of one, is from the start of the block."""
    return C.TABLES_AT + offset_of(CTables, *field)


def place_in_private(field: str) -> int:
    return C.PRIVATE_AT + offset_of(CPrivate, field)


def slot_offset(region: int) -> int:
    """How far a region's slot is from the thread's first one."""
    row, column = divmod(C.FIRST_SLOT + region, C.SLOTS_IN_A_ROW)
    return row * C.SLOT_ROW_SIZE + column * size_of(CSlot)


def pack(structure: type[CStructure], **fields: object) -> bytes:
    return bytes(_ffi.buffer(_ffi.new(_pointer_to(structure.c_name), fields)))


def view(address: int, structure: type[Structure]) -> Structure:
    """The structure at an address of hwmon's own memory, without a copy."""
    return cast(Structure, _ffi.cast(_pointer_to(structure.c_name), address)[0])


@functools.cache
def _size_of(c_name: str) -> int:
    return int(_ffi.sizeof(c_name))


@functools.cache
def _pointer_to(c_name: str) -> Any:
    return _ffi.typeof(f"{c_name} *")
