"""Code that a signal has interrupted, and that will go on when a handler returns or a scheduler resumes it.

Its address is in a signal frame, which may be on any fiber's stack. If a jump is to cover that address, the
frame is changed so that it goes on in the stub.
"""

import contextlib
import re
from collections.abc import Collection, Iterator, Mapping

from hwmon.kernel import procfs
from hwmon.kernel.arch import arch
from hwmon.kernel.libc import PAGE_SIZE
from hwmon.kernel.ptrace import SignalFrame, Tracee
from hwmon.triggers import library_functions
from hwmon.triggers.address_space import AddressSpace

_MOST_ADDRESSES = 1 << 16
_QUICK_TO_SEARCH_KIB = 32 << 10
_LARGEST_MAPPING = 16 << 30
_PIECE = 4 << 20


class ParkedCode:
    """`interrupted_at` has each address where a handler may return to, or is None if those are unknown."""

    def __init__(self, space: AddressSpace, interrupted_at: set[int] | None) -> None:
        self._space = space
        self.interrupted_at = interrupted_at

    def note(self, address: int) -> None:
        """A signal is being delivered to a thread that stands there."""
        if self.interrupted_at is not None:
            self.interrupted_at.add(address)
            if len(self.interrupted_at) > _MOST_ADDRESSES:
                self.interrupted_at = None

    def redirect(self, stopped: Collection[Tracee], moves: Mapping[int, int]) -> None:
        if not moves or (self.interrupted_at is not None and self.interrupted_at.isdisjoint(moves)):
            return
        frames = signal_frames(self._space, stopped)
        for frame in frames:
            if frame.pc in moves:
                self._space.memory.redirect_signal_frame(frame, moves[frame.pc])
        self.interrupted_at = {frame.pc for frame in frames}


def signal_frames(space: AddressSpace, stopped: Collection[Tracee]) -> set[SignalFrame]:
    """The signal frames in the process's memory. Some may be left over from handlers that have returned.

    The heap is searched too, unless that would hold up a large program that shows no sign of fibers.
    """
    frames: set[SignalFrame] = set()
    mappings: list[procfs.Mapping] = []
    tid = 0
    for thread in stopped:
        with contextlib.suppress(ProcessLookupError):
            sp = thread.registers()[arch.SP]
            tid = thread.tid
            mappings = mappings or procfs.mappings(tid)
            frames.update(space.memory.signal_frames(tid, sp, mappings))
    status = procfs.status(tid)
    is_small = int(status.get("RssAnon", "0").split()[0]) <= _QUICK_TO_SEARCH_KIB
    has_handlers = int(status.get("SigCgt", "0"), 16) != 0
    if has_handlers and (is_small or library_functions.STACK_SWITCH.are_used(space.image)):
        for part in _written_memory(tid, mappings):
            for start in part[::_PIECE]:
                size = min(_PIECE + PAGE_SIZE, part.stop - start)
                frames.update(arch.signal_frames(space.memory.read(start, size), start))
    return frames


def _written_memory(tid: int, mappings: list[procfs.Mapping]) -> Iterator[range]:
    """The private pages that the program has used.

    Reading any other would take its fault away from the program.
    """
    for mapping in mappings:
        is_private_data = mapping.permissions.startswith("rw") and mapping.permissions.endswith("p")
        if is_private_data and mapping.end - mapping.start < _LARGEST_MAPPING:
            for run in re.finditer(rb"[^\0]+", procfs.pages_in_use(tid, mapping)):
                yield range(mapping.start + run.start() * PAGE_SIZE, mapping.start + run.end() * PAGE_SIZE)
