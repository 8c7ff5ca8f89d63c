"""The memory that holds stubs, near the code that jumps to them.

It is never unmapped altogether: a program may have saved one of our jumps, and put it back after we have
left. So what is left is a few pages of stubs that call nothing, and a later hwmon adds its own to those.
"""

import struct
from collections.abc import Iterator, Sequence

from hwmon.kernel import procfs
from hwmon.kernel.editor import AREA_SIZE, Editor
from hwmon.kernel.libc import PAGE_SIZE
from hwmon.triggers.patch.stubs import machine

SIZE = 8 * AREA_SIZE
"""An arm64 stub loads the runtime's entry from the first word, which can be at most 1 MB away."""
DETOURS_AT = 6 * AREA_SIZE
"""The stubs end before this."""
_HEADER = struct.Struct("Q8sQQ")
"""The runtime's entry, our mark, how many bytes are in use, and how many are mapped."""
STUBS_AT = _HEADER.size
_MARK = b"hwmstubs"
_LARGEST_MAPPING = 64 << 20


def write_header(memory: Editor, area: int, entry: int, free: int, size: int = SIZE) -> None:
    memory.write_own(area, _HEADER.pack(entry, _MARK, free - area, size))


def find(memory: Editor, mappings: Sequence[procfs.Mapping]) -> Iterator[tuple[range, int]]:
    """The areas that an earlier hwmon has left, each with the start of its free part."""
    for mapping in mappings:
        if mapping.path or mapping.permissions != "r-xp" or mapping.end - mapping.start > _LARGEST_MAPPING:
            continue
        for area in range(mapping.start + -mapping.start % AREA_SIZE, mapping.end, AREA_SIZE):
            _, mark, used, size = _HEADER.unpack(memory.read(area, _HEADER.size).ljust(_HEADER.size))
            if mark == _MARK and used <= size <= mapping.end - area:
                yield range(area, area + size), area + used


def disarm(memory: Editor, area: int, free: int) -> None:
    """Rewrite an area's stubs to need neither the runtime nor a gate. Every thread must be stopped."""
    code = memory.read(area, free - area)
    if (disarmed := machine.disarm(code)) != code:
        memory.write_own(area, disarmed)


def give_up_rest(memory: Editor, area: int, free: int) -> range:
    """Returns the part that can now be unmapped."""
    end = free + -free % PAGE_SIZE
    write_header(memory, area, 0, free, end - area)
    return range(end, area + SIZE)
