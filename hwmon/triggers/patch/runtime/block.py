"""The runtime in one process: its code, its tables and its mailbox."""

import contextlib
import os
import struct
from collections.abc import Callable, Iterator

from hwmon.kernel import libc
from hwmon.kernel.arch import arch
from hwmon.kernel.built.runtime_types import C, CGate, CMailbox
from hwmon.kernel.editor import DeclinedError, Editor
from hwmon.kernel.ptrace import Tracee
from hwmon.kernel.sandbox import namespaces
from hwmon.kernel.sandbox.calls import UNMAP
from hwmon.triggers.patch.runtime import system_calls
from hwmon.triggers.patch.runtime.gates import MachineGates
from hwmon.triggers.patch.runtime.layout import (
    CODE,
    LAYOUT,
    SYMBOLS,
    offset_of,
    place_in_private,
    place_in_tables,
    size_of,
)
from hwmon.triggers.patch.runtime.listeners import Listeners
from hwmon.triggers.patch.runtime.mapper import Mapper, MapRequest, thread_mapper
from hwmon.triggers.patch.runtime.shared_memory import SharedMemory, new_file, sign_of_life
from hwmon.triggers.patch.runtime.tables import TargetTable
from hwmon.triggers.patch.runtime.thread_memory import ThreadMemory

_PRIVATE_SIZE = C.GUARDIAN_AT - C.PRIVATE_AT


def first_contents(size: int, clock_gettime: int, pointer_guard: int = 0) -> dict[int, bytes]:
    """The layout comes first: it is the mark by which a later hwmon finds the block."""
    return {place_in_tables("layout"): struct.pack("4Q", LAYOUT, clock_gettime, pointer_guard, size), 0: CODE}


def share_mailbox(mapper: Mapper, block: range) -> SharedMemory:
    """A forked child keeps the sign of life, by which a later hwmon finds the block."""
    page = libc.PAGE_SIZE
    size = len(block) - C.MAILBOX_AT
    mapper.map(
        MapRequest(sign_of_life().fd, page, page, address=block.start + C.GUARDIAN_AT, is_inherited=True)
    )
    with open(new_file(size), "rb", buffering=0) as file:
        used = offset_of(CMailbox, "is_confused")
        at = block.start + C.MAILBOX_AT
        mapper.map(MapRequest(file.fileno(), size, used, is_writable=True, address=at, is_inherited=True))
        return SharedMemory(file.fileno(), size)


def install(editor: Editor, tracee: Tracee, clock_gettime: int, size: int) -> range:
    """Returns the block. It does nothing until a `Runtime` is started in it."""
    with editor.borrow(tracee) as task:
        start = _checked(task.syscall(system_calls.MAP_BLOCK, size))
        for call in (system_calls.MAP_PRIVATE_PART, system_calls.WIPE_ON_FORK):
            _checked(task.syscall(call, start + C.PRIVATE_AT, _PRIVATE_SIZE))
    block = range(start, start + size)
    editor.adopt_area(block)
    for offset, data in first_contents(size, clock_gettime, arch.pointer_guard(tracee, editor)).items():
        editor.write_own(start + offset, data)
    TargetTable().write_new(lambda offset, data: editor.write_own(start + offset, data))
    return block


def _checked(result: int) -> int:
    if result < 0:
        raise DeclinedError(f"it has no memory for hwmon's code ({os.strerror(-result)})")
    return result


class Runtime:
    """A started runtime. `install` has made its block, in this process or in one that it was forked from."""

    def __init__(
        self, editor: Editor, block: range, tracee: Tracee, stop_threads: Callable[[], object]
    ) -> None:
        self._editor = editor
        self.block = block
        self.entry = block.start + SYMBOLS["probe_entry"]
        self.thread_areas: set[range] = set()
        self.unused: list[range] = []
        """Mappings of threads that have ended. The next mapper takes them away."""
        self.gates = MachineGates(editor, block.start)
        self._listeners = Listeners(editor, block.start, stop_threads)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self._listeners.close)
            with self.mapper(tracee) as mapper:
                self._mailbox = share_mailbox(mapper, block)
            self._start_clock(tracee)
            on_failure.pop_all()
        self.switch(True)

    @property
    def mailbox(self) -> CMailbox:
        return self._mailbox.at(0, CMailbox)

    def give_slots(self, thread: Tracee, memory: ThreadMemory) -> None:
        """Tell the thread where its slots are, if the block has any for its gate."""
        gate = self.gates.address_of(thread)
        column = gate - self.block.start - C.GATES_AT
        if len(self.block) == C.BLOCK_SIZE_WITH_SLOTS and column < C.GATES_WITH_SLOTS * size_of(CGate):
            memory.state.gate = gate
            memory.state.slots = self.block.start + C.SLOTS_AT + column
            memory.slots = self._mailbox, C.SLOTS_AT - C.MAILBOX_AT + column

    def write(self, offset: int, data: bytes) -> None:
        self._editor.write_own(self.block.start + offset, data)

    def switch(self, on: bool) -> None:
        self.write(C.PRIVATE_AT, bytes([on]))

    @contextlib.contextmanager
    def mapper(self, tracee: Tracee) -> Iterator[Mapper]:
        with (
            self._listeners.within_reach_of(tracee) as listener,
            thread_mapper(self._editor, tracee, listener, self.block.start) as mapper,
        ):
            while self.unused:
                area = self.unused.pop()
                self.thread_areas.discard(area)
                mapper.unmap(area)
            yield mapper

    def close(self) -> None:
        self._listeners.close()
        self._mailbox.close()

    def _start_clock(self, tracee: Tracee) -> None:
        offset = namespaces.clock_offset(tracee.tid) or 0
        self.write(place_in_private("clock_offset"), struct.pack("q", offset))
        with self._editor.borrow(tracee) as task:
            task.require(*system_calls.OF_START_CLOCK)
            if not task.call(self.block.start + SYMBOLS["start_clock"]):
                raise DeclinedError("it has forbidden itself to read the CPU's clock")


def unmap(editor: Editor, tracee: Tracee, areas: list[range], block: range) -> None:
    """Unmap memory of ours that no thread is in, or can come back to.

    The block goes last, since a later hwmon finds the rest through it if this one is killed.
    """
    editor.forget_area(block)
    with editor.borrow(tracee) as task:
        for area in filter(None, (*areas, block)):
            task.syscall(UNMAP, area.start, len(area))
