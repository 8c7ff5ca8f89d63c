"""Undo what an earlier hwmon left when it was killed. It does no harm, but is in the way of any engine."""

import contextlib
from collections.abc import Sequence

from hwmon.kernel import procfs
from hwmon.kernel.editor import DeclinedError
from hwmon.kernel.ptrace import Tracee
from hwmon.kernel.runtime import block, tables
from hwmon.kernel.runtime.layout import LAYOUT, SYMBOLS, C, place_in_tables
from hwmon.kernel.runtime.shared_memory import FILE_NAME
from hwmon.triggers.patching import code, standstill
from hwmon.triggers.target.address_space import AddressSpace

_SHARED = (FILE_NAME, "anon_inode:[perf_event]")


def remove(space: AddressSpace, tid: int, borrowable: Tracee | None) -> set[int]:
    """Returns the addresses at which a thread may yet come back from an old stub."""
    mappings, resumes_at = procfs.mappings(tid), set()
    for start in _blocks(space, mappings):
        resumes_at |= _remove_one(space, start, mappings, borrowable)
    return resumes_at


def _blocks(space: AddressSpace, mappings: Sequence[procfs.Mapping]) -> set[int]:
    """A block's code is followed by its private part, unless hwmon was killed before it got so far."""
    unnamed = [mapping for mapping in mappings if not mapping.path and mapping.permissions == "r-xp"]
    starts = (
        mapping.end - size
        for mapping in unnamed
        for size in (C.PRIVATE_AT, C.BLOCK_SIZE)
        if mapping.end - size >= mapping.start
    )
    return {start for start in starts if space.memory.word(start + place_in_tables("layout")) == LAYOUT}


def _remove_one(
    space: AddressSpace, start: int, mappings: Sequence[procfs.Mapping], borrowable: Tracee | None
) -> set[int]:
    memory, stopped = space.memory, standstill.stop_all(space.threads)

    def read(offset: int, size: int) -> bytes:
        return memory.read(start + offset, size)

    ever_written = tables.recorded_jumps(read)
    jumps = [j for j in ever_written if memory.read(j.address, len(j.written)) == j.written]
    standstill.move_threads(space, stopped, _out_of_holes(jumps))
    code.undo(memory, jumps)
    shared = {range(m.start, m.end) for m in mappings if m.path in _SHARED}
    pid, recorded = tables.recorded_areas(read)
    stubs = [area for area in recorded if memory.word(area.start) == start + SYMBOLS["probe_entry"]]
    ours = [range(start, start + C.BLOCK_SIZE), *stubs]
    is_in_use = len(stopped) < len(space.threads) or any(
        standstill.may_run(space, thread, ours, mappings) for thread in stopped
    )
    if is_in_use or not borrowable:
        return {jump.resumes_at for jump in ever_written}
    if pid == procfs.lineage(borrowable.tid).pid:  # A forked child has none of them.
        ours += shared.intersection(recorded)
    latest = shared.intersection(tables.latest_maps(read))
    ours += [area for area in latest if not any(area.start in other for other in ours)]
    with contextlib.suppress(DeclinedError):
        block.unmap(memory, borrowable, ours)
    return set()


def _out_of_holes(jumps: Sequence[tables.WrittenJump]) -> dict[int, int]:
    """On x86-64, a short jump leads to a hole, where a long one stands."""
    short = (jump for jump in jumps if len(jump.written) == 2)
    return {jump.address + 2 + int.from_bytes(jump.written[1:], signed=True): jump.address for jump in short}
