"""Undo what an earlier hwmon left when it was killed. It does no harm, but is in the way of any engine."""

import contextlib
from collections.abc import Collection, Sequence

from hwmon.kernel import procfs
from hwmon.kernel.arch import arch
from hwmon.kernel.built.runtime_types import C
from hwmon.kernel.editor import DeclinedError
from hwmon.kernel.ptrace import Tracee
from hwmon.triggers import standstill
from hwmon.triggers.address_space import AddressSpace
from hwmon.triggers.patch import code, parked
from hwmon.triggers.patch.runtime import block, tables
from hwmon.triggers.patch.runtime.gates import MachineGates
from hwmon.triggers.patch.runtime.layout import LAYOUT, place_in_tables
from hwmon.triggers.patch.runtime.shared_memory import FILE_NAME
from hwmon.triggers.patch.stubs import areas, machine

_BLOCK_SIZES = (C.BLOCK_SIZE, C.BLOCK_SIZE_WITH_SLOTS)


def remove(space: AddressSpace, tid: int, borrowable: Tracee | None) -> set[int]:
    """Returns the addresses at which a thread may yet come back from an old stub."""
    mappings = procfs.mappings(tid)
    resumes_at = set()
    for start in _blocks(space, mappings):
        size = space.memory.word(start + place_in_tables("block_size"))
        if size in _BLOCK_SIZES:
            resumes_at |= _remove_one(space, range(start, start + size), mappings, borrowable)
    return resumes_at


def are_present(space: AddressSpace, tid: int) -> bool:
    return bool(_blocks(space, procfs.mappings(tid)))


def _blocks(space: AddressSpace, mappings: Sequence[procfs.Mapping]) -> set[int]:
    """A block's code is followed by its private part, unless hwmon was killed before it got so far."""
    unnamed = [mapping for mapping in mappings if not mapping.path and mapping.permissions == "r-xp"]
    starts = (
        mapping.end - size
        for mapping in unnamed
        for size in (C.PRIVATE_AT, *_BLOCK_SIZES)
        if mapping.end - size >= mapping.start
    )
    return {start for start in starts if space.memory.word(start + place_in_tables("layout")) == LAYOUT}


def _remove_one(
    space: AddressSpace, old_block: range, mappings: Sequence[procfs.Mapping], borrowable: Tracee | None
) -> set[int]:
    memory = space.memory
    stopped = standstill.stop_all(space.threads)

    def read(offset: int, size: int) -> bytes:
        return memory.read(old_block.start + offset, size)

    ever_written = tables.recorded_jumps(read)
    jumps = [j for j in ever_written if memory.read(j.address, len(j.written)) == j.written]
    holes = _out_of_holes(jumps)
    code.move_threads(stopped, holes)
    parked.ParkedCode(space, None).redirect(stopped, holes)
    code.undo(memory, jumps)

    shared = _thread_areas(mappings, old_block)
    stub_areas = dict(areas.find(memory, mappings))
    places = _places(space, stopped)
    in_stubs = [(area, pc) for area in stub_areas for pc, _ in places if pc in area]
    is_in_a_probe = any(pc in old_block or any(sp in area for area in shared) for pc, sp in places) or any(
        pc - area.start >= areas.DETOURS_AT
        or machine.is_past_the_gate(memory.read(area.start, pc - area.start))
        for area, pc in in_stubs
    )
    if borrowable and len(stopped) == len(space.threads) and not is_in_a_probe:
        with contextlib.suppress(DeclinedError):
            unused = _retire_stubs(space, stopped, old_block, stub_areas)
            block.unmap(memory, borrowable, [*shared, *unused], old_block)
    return {jump.resumes_at for jump in ever_written} if in_stubs or is_in_a_probe else set()


def _thread_areas(mappings: Sequence[procfs.Mapping], old_block: range) -> list[range]:
    """Each begins and ends with a mapping of one file, and has the thread's events in between."""
    ours = [mapping for mapping in mappings if mapping.path == FILE_NAME and mapping.start not in old_block]
    ends = {mapping.inode: mapping.end for mapping in ours}
    return [range(mapping.start, ends[mapping.inode]) for mapping in ours if not mapping.offset]


def _retire_stubs(
    space: AddressSpace, stopped: Collection[Tracee], old_block: range, stub_areas: dict[range, int]
) -> list[range]:
    """Returns what they no longer need."""
    unused = []
    for area, free in stub_areas.items():
        space.memory.adopt_area(area)
        areas.disarm(space.memory, area.start, free)
        if len(area) == areas.SIZE:
            unused.append(areas.give_up_rest(space.memory, area.start, free))
        space.memory.forget_area(area)
    for thread in stopped:
        with contextlib.suppress(ProcessLookupError):
            MachineGates.forget_block(thread, old_block.start)
    return unused


def _places(space: AddressSpace, stopped: Collection[Tracee]) -> list[tuple[int, int]]:
    """The address and stack pointer of each thread, and of all code that a signal has interrupted."""
    places = [(frame.pc, frame.sp) for frame in parked.signal_frames(space, stopped)]
    for thread in stopped:
        with contextlib.suppress(ProcessLookupError):
            registers = thread.registers()
            places.append((registers[arch.PC], registers[arch.SP]))
    return places


def _out_of_holes(jumps: Sequence[tables.WrittenJump]) -> dict[int, int]:
    """On x86-64, a short jump leads to a hole, where a long one stands."""
    short = (jump for jump in jumps if len(jump.written) == 2)
    return {jump.address + 2 + int.from_bytes(jump.written[1:], signed=True): jump.address for jump in short}
