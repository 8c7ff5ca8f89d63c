"""One thread's part of the runtime: the events that it reads, and the sums that it keeps."""

import contextlib
import itertools
import mmap
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from hwmon.kernel import libc, perf
from hwmon.kernel.ring import DATA_HEAD_OFFSET
from hwmon.kernel.runtime import events
from hwmon.kernel.runtime.layout import C, ffi
from hwmon.kernel.runtime.mapper import Mapper, MapRequest
from hwmon.kernel.runtime.shared_memory import SharedMemory, new_file

_RING_SIZE = 2 * libc.PAGE_SIZE
_SMALLEST, _FOR_EACH_REGION, _LARGEST = 2 << 20, 64 << 10, 128 << 20
_TOUCHED = 20480
"""This holds all of `struct thread` but the postponed hits. The runtime sees to the rest."""
_OCTAVE = f"uint64_t[{2 * C.BUCKETS_PER_OCTAVE}]"


class Distribution(NamedTuple):
    """`calls` gives, for a cost, the number of calls that had it or one less than 1% away."""

    calls: dict[int, int]
    lowest: int
    highest: int


class ThreadMemory:
    """The thread must be stopped, and `group` its own. Hardware counters are shared with that group.

    Call `match_kernel` last thing before the thread runs. `mapped` collects what the process has been given.
    """

    def __init__(
        self,
        mapper: Mapper,
        mapped: list[range],
        tid: int,
        group: perf.Group,
        columns: events.Columns,
        regions: int,
        streams: bool = False,
    ) -> None:
        self._group, self._columns = group, columns
        self._rings: dict[int, SharedMemory] = {}
        self._offsets = [0] * columns.width
        for_sums = min(_SMALLEST + regions * _FOR_EACH_REGION, _LARGEST)
        self._call_size = 8 * (C.STREAMED_COST + columns.width)
        size = for_sums + (C.STREAM_SLOTS * self._call_size if streams else 0)

        def share(request: MapRequest) -> int:
            mapped.append(mapper.map(request))
            return mapped[-1].start

        with contextlib.ExitStack() as on_failure, contextlib.ExitStack() as descriptors:

            def opened(fd: int) -> int:
                descriptors.callback(os.close, fd)
                return fd

            self._memory = SharedMemory(fd := opened(new_file(size)), size)
            self._switches = -1
            on_failure.callback(self.close)
            self.address = share(MapRequest(fd, size, _TOUCHED, is_writable=True))
            self.state = state = self._memory.at(0, "struct thread")
            state.width, state.page_size, state.size = columns.width, libc.PAGE_SIZE, for_sums
            state.stream, state.is_streaming = for_sums, streams
            state.used = -(-ffi.sizeof("struct thread") // _TOUCHED) * _TOUCHED
            state.postponed_touched, state.phase_sp = _TOUCHED, (1 << 64) - 1
            self._switches = perf.open_event(events.SWITCHES, tid)
            state.switches = share(MapRequest(self._switches, _RING_SIZE, _RING_SIZE))
            for number, member in enumerate(columns.members):
                counter, attr = state.counters[number], columns.attrs[member]
                counter.is_hardware = events.is_hardware(attr)
                if counter.is_hardware:
                    counter.page = share(MapRequest(group.fds[member], libc.PAGE_SIZE, libc.PAGE_SIZE))
                else:
                    fd = opened(perf.open_event(events.counting_in_a_ring(attr), tid))
                    counter.page = share(MapRequest(fd, _RING_SIZE, _RING_SIZE))
                    self._rings[C.FIRST_COUNTER + number] = SharedMemory(fd, _RING_SIZE, mmap.PROT_READ)
            on_failure.pop_all()

    def match_kernel(self, mailbox: Any) -> None:
        """Make the runtime's readings those of the group, so that another engine's can be carried on."""
        kernel = self._columns.from_words(0, self._group.read())
        time_enabled = memoryview(os.read(self._switches, 24)).cast("Q")[1]
        self._close_switches()
        self._offsets[C.ON_CPU] = time_enabled - kernel[C.ON_CPU]
        for column in self._rings:
            self._offsets[column] = self._ring_count(column) - kernel[column]
        self.state.bias[0 : len(kernel)] = [offset % (1 << 64) for offset in self._offsets]
        self.state.clock.base_ticks, self.state.clock.base_wall = mailbox.first_ticks, mailbox.first_wall

    def left_out(self) -> list[int]:
        """How far the runtime's readings are behind the kernel's, since they leave its own work out."""
        return [
            (bias - offset) % (1 << 64) for bias, offset in zip(self.state.bias, self._offsets, strict=False)
        ]

    def agrees_with_kernel(self) -> bool:
        """With the thread stopped. No ring has missed an event, and no reading was ahead of the truth."""
        kernel = self._columns.from_words(0, self._group.read())
        kernel[C.ON_CPU] += kernel[C.ON_CPU] // 100 + 1_000_000  # The two clocks are not the same.
        rings = all(self._ring_count(at) - self._offsets[at] == kernel[at] for at in self._rings)
        return rings and all(self.state.latest[at] <= kernel[at] for at in range(C.ON_CPU, len(kernel)))

    def records(self) -> Iterator[tuple[int, Any]]:
        return self._chain(self.state.last_record, "struct record", "previous")

    def open_records(self) -> Iterator[tuple[int, Any]]:
        """Innermost first."""
        return itertools.islice(self._chain(self.state.top, "struct record", "below"), C.MOST_REGIONS)

    def nodes(self) -> list[tuple[int, Any]]:
        """Each after its parent."""
        return list(self._chain(self.state.last_node, "struct node", "previous"))[::-1]

    def take_visits(self) -> Iterator[Any]:
        state = self.state
        if (written := state.visits_written) != state.visits_read:
            visits = self._memory.at(state.visits, f"struct visit[{C.VISIT_SLOTS}]")
            yield from (
                visits[at % C.VISIT_SLOTS] for at in range(state.visits_read, written)[: C.VISIT_SLOTS]
            )
            state.visits_read = written

    def costs_of_calls(self, record: Any, column: int) -> list[Distribution]:
        places = [record.histograms[column]]
        if column == C.ON_CPU:
            places += (timings.unbroken for timings in record.timings)
        zeros = [Distribution({0: record.zeros[column]}, 0, 0)] if record.zeros[column] else []
        return [*filter(None, map(self._histogram_at, places)), *zeros]

    def wall_times(self, timings: Any) -> list[Distribution]:
        return list(filter(None, map(self._histogram_at, (timings.histogram, timings.unbroken))))

    def slow_calls(self, timings: Any) -> list[Any]:
        if not timings.slowest:
            return []
        kept = self._memory.at(timings.slowest, f"struct slow_call[{C.SLOWEST_KEPT}]")
        return [call for call in kept if call.start]

    def take_stream(self) -> list[int]:
        """The words of the calls that have ended since the last time."""
        state, size = self.state, self._call_size
        ring = ffi.buffer(self._memory.at(state.stream, f"char[{C.STREAM_SLOTS * size}]"))
        first = state.calls_read % C.STREAM_SLOTS
        calls = min(max(state.calls_written - state.calls_read, 0), C.STREAM_SLOTS)
        data = (
            ring[first * size : (first + calls) * size]
            + ring[: max(first + calls - C.STREAM_SLOTS, 0) * size]
        )
        state.calls_read += calls
        return memoryview(data).cast("Q").tolist()

    def _histogram_at(self, place: int) -> Distribution | None:
        if not place:
            return None
        histogram = self._memory.at(place, "struct histogram")
        calls: dict[int, int] = {}
        for offset in filter(None, histogram.octaves):
            words = memoryview(ffi.buffer(self._memory.at(offset, _OCTAVE))).cast("Q")
            counts, costs = words[::2].tolist(), words[1::2].tolist()
            calls.update(itertools.compress(zip(costs, counts, strict=True), counts))
        return Distribution(calls, histogram.lowest, histogram.highest) if calls else None

    def close(self) -> None:
        self.state = None
        self._close_switches()
        for memory in (self._memory, *self._rings.values()):
            memory.close()

    def _close_switches(self) -> None:
        """The process's mapping keeps an event alive."""
        fd, self._switches = self._switches, -1
        if fd >= 0:
            os.close(fd)

    def _ring_count(self, column: int) -> int:
        return int(self._rings[column].at(DATA_HEAD_OFFSET, "uint64_t")) // int(C.EVENT_SIZE)

    def _chain(self, offset: int, c_type: str, link: str) -> Iterator[tuple[int, Any]]:
        for _ in range(self._memory.size // ffi.sizeof(c_type)):  # The target could have made a loop.
            if not offset:
                return
            yield offset, (item := self._memory.at(offset, c_type))
            offset = getattr(item, link)
