"""One thread's part of the runtime: the events that it reads, and the sums that it keeps."""

import contextlib
import itertools
import mmap
import os
import struct
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from hwmon.kernel import libc, perf
from hwmon.kernel.built.runtime_types import (
    C,
    CBucket,
    CEarlierCalls,
    CInnerRegion,
    CMailbox,
    CNode,
    CRecord,
    CShortcutTotals,
    CSlot,
    CSlowCall,
    CStretch,
    CThread,
    CTimings,
)
from hwmon.kernel.ring import DATA_HEAD_OFFSET
from hwmon.kernel.sandbox import namespaces
from hwmon.triggers.patch.runtime import events
from hwmon.triggers.patch.runtime.agreement import Agreement
from hwmon.triggers.patch.runtime.gates import ProbeMemory
from hwmon.triggers.patch.runtime.layout import Structure, pack, size_of, slot_offset
from hwmon.triggers.patch.runtime.mapper import Mapper, MapRequest
from hwmon.triggers.patch.runtime.shared_memory import SharedMemory, new_file

_RING_SIZE = 2 * libc.PAGE_SIZE
_SMALLEST = 2 << 20
_FOR_EACH_REGION = 64 << 10
_LARGEST = 128 << 20
_STACK_SIZE = 64 << 10
_STATE_SIZE = size_of(CThread) + -size_of(CThread) % 4096
"""It is touched beforehand. The runtime sees to the rest."""
# What is read by the thousand is unpacked, which is several times as quick as a view of each structure.
_NODE_START = "4I6q"
_HISTOGRAM = struct.Struct(f"2Q{C.OCTAVES}I")
_SLOW_CALL = struct.Struct(f"{size_of(CSlowCall) // 8}Q")
_INNER_REGION = struct.Struct(f"{size_of(CInnerRegion) // 8}Q")
_VISIT = struct.Struct("2I2Q")
_STRETCHES_AT = size_of(CThread) - C.STRETCH_SLOTS * size_of(CStretch)
_OCTAVE_SIZE = C.BUCKETS_PER_OCTAVE * size_of(CBucket)
_COUNT_WORDS = tuple(range(0, 2 * C.BUCKETS_PER_OCTAVE, 2))
"""A bucket is two words: its number of calls, and the cost of one of them."""


class Distribution(NamedTuple):
    """`calls` gives, for a cost, the number of calls that had it or one less than 1% away."""

    calls: dict[int, int]
    lowest: int
    highest: int


class ThreadMemory:
    """The thread must be stopped, and `groups` its own. Hardware counters are shared with those.

    Call `match_kernel` last thing before the thread runs. `mapped` collects what the process is given.
    That is one range: the state and sums, the stream, the stack, the events, and a last page of ours.
    By that a later hwmon tells our events from the program's.
    """

    def __init__(
        self,
        mapper: Mapper,
        mapped: list[range],
        tid: int,
        groups: Sequence[perf.Group],
        columns: events.Columns,
        regions: int,
        streams: bool = False,
    ) -> None:
        self._groups = groups
        self._columns = columns
        self._rings: dict[int, SharedMemory] = {}
        self._stretches_read = 0
        self._offsets = [0] * columns.width
        self.slots: tuple[SharedMemory, int] | None = None
        """Where we see the thread's first slot, if it may have any."""
        for_sums = min(_SMALLEST + regions * _FOR_EACH_REGION, _LARGEST)
        self._call_size = 8 * (C.STREAMED_COST + columns.width)
        stack_top = for_sums + (C.STREAM_SLOTS * self._call_size if streams else 0) + _STACK_SIZE
        counters = sum(len(member.counters) for member in columns.members)
        size = stack_top + (1 + counters) * _RING_SIZE + libc.PAGE_SIZE
        places = iter(range(stack_top, size, _RING_SIZE))

        def share(event: int, length: int) -> int:
            return mapper.map(MapRequest(event, length, length, address=address + next(places))).start

        with contextlib.ExitStack() as on_failure, contextlib.ExitStack() as descriptors:

            def opened(fd: int) -> int:
                descriptors.callback(os.close, fd)
                return fd

            fd = opened(new_file(size))
            self._memory = SharedMemory(fd, size)
            self._switches = -1
            on_failure.callback(self.close)
            mapped.append(mapper.map(MapRequest(fd, size, _STATE_SIZE, stack_top - 8, is_writable=True)))
            address = mapped[-1].start
            stack = range(address + stack_top - _STACK_SIZE, address + stack_top)
            self.in_process = ProbeMemory(address, stack)
            state = self.state
            state.width = columns.width
            state.page_size = libc.PAGE_SIZE
            state.used = _STATE_SIZE
            state.size = for_sums
            state.stream = for_sums
            state.is_streaming = streams
            state.counts_steps = events.counts_steps(columns.groups.attrs)
            state.phase_sp = (1 << 64) - 1
            self._switches = perf.open_event(events.SWITCHES, tid)
            state.switches = share(self._switches, _RING_SIZE)
            for number, member in enumerate(columns.members):
                counter = state.counters[number]
                counter.kind = events.counter_kind(member.attr)
                if counter.kind != C.COUNTS_IN_A_RING:
                    counter.core_types = len(member.counters)
                    for core_type, (group, at) in enumerate(member.counters):
                        counter.pages[core_type] = share(groups[group].fds[at], libc.PAGE_SIZE)
                else:
                    fd = opened(perf.open_event(member.attr.recording_each(), tid))
                    counter.pages[0] = share(fd, _RING_SIZE)
                    self._rings[C.FIRST_COUNTER + number] = SharedMemory(fd, _RING_SIZE, mmap.PROT_READ)
            on_failure.pop_all()

    @property
    def switch_event(self) -> int:
        """The descriptor of the event that records the thread's switches, until `match_kernel`."""
        return self._switches

    @property
    def state(self) -> CThread:
        return self._memory.at(0, CThread)

    def write_history(self, earlier_calls: Mapping[int, int], open_calls: Sequence[bytes]) -> None:
        """For the thread's first probe: how many calls each region has had, and a `struct hit` for each."""
        state = self.state
        earlier = b"".join(pack(CEarlierCalls, region=key, calls=n) for key, n in earlier_calls.items())
        history = earlier + b"".join(open_calls)
        self._memory.bytes_at(state.used, len(history))[:] = history
        state.earlier_calls = state.used
        state.earlier_count = len(earlier_calls)
        state.open_calls = state.used + len(earlier)
        state.open_count = len(open_calls)
        state.used += len(history)
        state.has_history = bool(history)

    def match_kernel(self, mailbox: CMailbox) -> None:
        """Make the runtime's readings those of the groups, so that hwmon can open and close calls too."""
        kernel = self.read_kernel()
        self._agreement = Agreement(self.read_kernel, [counter.kind for counter in self.state.counters])
        time_enabled = memoryview(os.read(self._switches, 24)).cast("Q")[1]
        self._close_switches()
        self._offsets[C.ON_CPU] = time_enabled - kernel[C.ON_CPU] + namespaces.own_clock_offset()
        for column in self._rings:
            self._offsets[column] = self._ring_count(column) - kernel[column]
        self.state.bias[0 : len(kernel)] = [offset % (1 << 64) for offset in self._offsets]
        self.state.clock.base_ticks = mailbox.first_ticks
        self.state.clock.base_wall = mailbox.first_wall

    def left_out(self) -> list[int]:
        """How far the runtime's readings are behind the kernel's, since they leave its own work out."""
        behind = [
            (bias - offset) % (1 << 64) for bias, offset in zip(self.state.bias, self._offsets, strict=False)
        ]
        if totals := self._in_slots(0, CShortcutTotals):  # It has yet to hear of the latest shortcuts.
            entries = totals.entries
            exits = totals.exits
            steps = {
                C.COUNTS_INSTRUCTIONS: entries.instructions + exits.instructions,
                C.COUNTS_BRANCHES: entries.branches + exits.branches,
            }
            columns = range(C.FIRST_COUNTER, len(behind))
            for column, counter in zip(columns, self.state.counters, strict=False):
                behind[column] += steps.get(counter.kind, 0) - counter.in_shortcuts
        return behind

    def hits(self) -> int:
        """The runtime's count of hits, with the shortcuts that it has yet to hear of."""
        state = self.state
        if not (totals := self._in_slots(0, CShortcutTotals)):
            return state.hits
        all_hits = (totals.entries.branches + totals.exits.branches) // C.BRANCHES_IN_A_HIT
        return state.hits + max(all_hits - state.shortcut_hits, 0)

    def untimed_calls(self, record: CRecord) -> int:
        slot = self._in_slots(slot_offset(record.region), CSlot) if record.region < C.MOST_SLOTS else None
        return record.untimed_calls + (slot.calls if slot else 0)

    def _in_slots(self, offset: int, structure: type[Structure]) -> Structure | None:
        if not (self.slots and self.state.has_slots):
            return None
        memory, first_slot = self.slots
        return memory.at(first_slot + offset, structure)

    def read_kernel(self) -> list[int]:
        """Read the thread's counters through the kernel, into the runtime's columns."""
        words = [word for group in self._groups for word in group.read()]
        return self._columns.from_words(time.monotonic_ns(), words)

    def follow_kernel(self) -> None:
        """Call it now and then while the thread runs. It takes the counts that `agrees_with_kernel` needs."""
        self._agreement.follow(self.state.latest[C.WALL])

    def agrees_with_kernel(self) -> bool:
        """Whether no ring has missed an event, and the latest reading can be true.

        The thread must be stopped.
        """
        kernel = self.read_kernel()
        rings = all(self._ring_count(at) - self._offsets[at] == kernel[at] for at in self._rings)
        return rings and self._agreement.holds(list(self.state.latest), self.left_out())

    def records(self) -> Iterator[tuple[int, CRecord]]:
        return self._chain(self.state.last_record, CRecord, "previous")

    def open_records(self) -> Iterator[tuple[int, CRecord]]:
        """The offset and record of each region that the thread is in, innermost first."""
        return itertools.islice(self._chain(self.state.top, CRecord, "below"), C.MOST_REGIONS)

    def nodes(self) -> list[tuple[int, int, list[int]]]:
        """The offset and region of each node, and then its numbers, as in the structure.

        Parents come first.
        """
        nodes = []
        offset = self.state.last_node
        unpack = struct.Struct(f"{_NODE_START}{self._columns.width}q").unpack_from
        memory = self._memory.bytes_at(0, self._memory.size)
        for _ in range(self._memory.size // size_of(CNode)):  # The target could have made a loop.
            if not offset:
                break
            _, region, _, previous, *sums = unpack(memory, offset)
            nodes.append((offset, region, sums))
            offset = previous
        return nodes[::-1]

    def node_at(self, offset: int) -> CNode:
        return self._memory.at(offset, CNode)

    def take_stretches(self) -> tuple[list[int], int]:
        """The node and the end of each new stretch in turn, and the node that the thread has been in since.

        If some have been overwritten, the first one here has no node.
        """
        state = self.state
        innermost = 0 if state.own_work_depth else state.innermost
        present = self._memory.at(innermost, CRecord).node if innermost else 0
        read = self._stretches_read
        written = state.stretches_written
        first = max(read, written - C.STRETCH_SLOTS)
        self._stretches_read = written
        data = self._unread(_STRETCHES_AT, C.STRETCH_SLOTS, size_of(CStretch), range(first, written))
        words = memoryview(data).cast("Q").tolist()
        if first > read:
            words[0] = 0
        return words, present

    def take_visits(self) -> Iterator[tuple[int, int, int, int]]:
        """The region, node, start and end of each visit that has been listed since the last time."""
        state = self.state
        read = state.visits_read
        written = state.visits_written
        data = self._unread(state.visits, C.VISIT_SLOTS, _VISIT.size, range(read, written))
        state.visits_read = written
        return _VISIT.iter_unpack(data)

    def costs_of_calls(self, record: CRecord, column: int) -> list[Distribution]:
        """For the time on a CPU, the `unbroken` calls of its timings are left out."""
        zeros = Distribution({0: record.zeros[column]}, 0, 0) if record.zeros[column] else None
        return list(filter(None, (self.histogram_at(record.histograms[column]), zeros)))

    def slow_calls(self, timings: CTimings) -> list[tuple[int, ...]]:
        """The words of each `struct slow_call` that the timings have room for.

        They are 0 while it is free.
        """
        if not timings.slowest:
            return []
        data = self._memory.bytes_at(timings.slowest, C.SLOWEST_KEPT * _SLOW_CALL.size)
        return list(_SLOW_CALL.iter_unpack(data))

    def inner_regions(self, timings: CTimings, place: int, count: int) -> Iterator[tuple[int, int, int]]:
        """The number, calls and wall time of each region inside the slow call at that place."""
        offset = timings.inner_regions + place * C.INNER_KEPT * _INNER_REGION.size
        return _INNER_REGION.iter_unpack(self._memory.bytes_at(offset, count * _INNER_REGION.size))

    def take_stream(self) -> list[int]:
        """The words of the calls that have ended since the last time."""
        state = self.state
        size = self._call_size
        data = self._unread(state.stream, C.STREAM_SLOTS, size, range(state.calls_read, state.calls_written))
        state.calls_read += len(data) // size
        return memoryview(data).cast("Q").tolist()

    def histogram_at(self, place: int) -> Distribution | None:
        if not place:
            return None
        lowest, highest, *octaves = _HISTOGRAM.unpack(self._memory.bytes_at(place, _HISTOGRAM.size))
        calls: dict[int, int] = {}
        for offset in filter(None, octaves):
            words = self._memory.bytes_at(offset, _OCTAVE_SIZE).cast("Q")
            for at in itertools.compress(_COUNT_WORDS, words[::2].tolist()):
                calls[words[at + 1]] = words[at]
        return Distribution(calls, lowest, highest) if calls else None

    def close(self) -> None:
        self._close_switches()
        for memory in (self._memory, *self._rings.values()):
            memory.close()

    def _close_switches(self) -> None:
        """The process's mapping keeps an event alive."""
        fd = self._switches
        self._switches = -1
        if fd >= 0:
            os.close(fd)

    def _unread(self, offset: int, slots: int, size: int, numbers: range) -> bytes:
        """A copy of these items of a ring, once round at most."""
        if not (count := len(numbers[:slots])):
            return b""
        ring = self._memory.bytes_at(offset, slots * size)
        first = numbers.start % slots
        wrapped = max(first + count - slots, 0)
        return b"".join((ring[first * size : (first + count) * size], ring[: wrapped * size]))

    def _ring_count(self, column: int) -> int:
        return self._rings[column].bytes_at(DATA_HEAD_OFFSET, 8).cast("Q")[0] // C.EVENT_SIZE

    def _chain(self, offset: int, structure: type[Structure], link: str) -> Iterator[tuple[int, Structure]]:
        for _ in range(self._memory.size // size_of(structure)):  # The target could have made a loop.
            if not offset:
                return
            yield offset, (item := self._memory.at(offset, structure))
            offset = getattr(item, link)
