"""The perf events of the ring engine in one thread, and the readings that their samples hold."""

import errno
import itertools
import os
from collections.abc import Sequence

from hwmon.events.scheduling.core_types import ThreadGroups
from hwmon.events.scheduling.counter_plan import HYBRID_SLACK
from hwmon.kernel import perf
from hwmon.kernel.arch import arch
from hwmon.kernel.perf import GROUP_HEADER_WORDS, TIME_ENABLED_WORD, TIME_RUNNING_WORD

_READING = perf.PERF_SAMPLE_IP | perf.PERF_SAMPLE_TIME | perf.PERF_SAMPLE_READ
_PLACE = perf.PERF_SAMPLE_REGS_USER
# A sample's words: header, address, time, the group's reading, each breakpoint's count, and a trailer.
ADDRESS, TIME, WORDS = 1, 2, 3
if arch.RETURN_POP:  # Register ABI, stack pointer, stack size, the word on top of the stack, and size again.
    _PLACE |= perf.PERF_SAMPLE_STACK_USER
    SP, RETURNS_TO, TRAILER = -4, -2, 5
else:  # Register ABI, link register and stack pointer.
    SP, RETURNS_TO, TRAILER = -1, -2, 3
_EACH_TIME = perf.Attr(
    perf.PERF_TYPE_SOFTWARE,
    sample_period=1,
    sample_type=_READING,
    read_format=perf.TIMES | perf.PERF_FORMAT_GROUP,
).monotonic()
_LONGEST_READING = 4096
_BRIEFEST_VISIT_NS = 1000
"""The least time that is taken for a visit to a core of another type."""


class RingEvents:
    """Breakpoints in a thread's only group. Closing them leaves no trace in the thread."""

    has_gaps = False
    """Whether a reading can lack a part of what has been counted."""

    def __init__(self, tid: int, groups: Sequence[perf.Group]) -> None:
        self._tid = tid
        self._groups = groups
        self._fds: list[int] = []
        self._breakpoints: dict[int, list[int]] = {}
        """By address, one for each group. They are the groups' last members."""
        self.reading_end = WORDS + GROUP_HEADER_WORDS + len(groups[0].fds)

    def open(self, addresses: Sequence[int], ring: int) -> None:
        for address in addresses:
            attr = self._breakpoint(address)
            self._breakpoints[address] = [self._join(group, attr, ring) for group in self._groups]

    def switch_off(self, address: int) -> None:
        """To close it would change the layout of the others' samples."""
        for fd in self._breakpoints[address]:
            perf.switch(fd, False)

    def hits(self) -> tuple[list[int], bool] | None:
        """Each breakpoint's own count, and whether all were always armed. None if the counters were taken."""
        readings = [memoryview(os.read(group.leader, _LONGEST_READING)).cast("Q") for group in self._groups]
        if not all(readings):
            return None
        counts = (words[len(words) - len(self._breakpoints) :] for words in readings)
        running = sum(words[TIME_RUNNING_WORD] for words in readings)
        return list(map(sum, zip(*counts, strict=True))), running >= self._least_running(readings)

    def words_of(self, sample: list[int]) -> tuple[int, ...] | None:
        """The sample's counts, as the thread's counters would have given them.

        None if the sample is of no hit.
        """
        return tuple(sample[WORDS : self.reading_end])

    def take_gap(self) -> bool:
        """Whether the latest two readings may differ by more or less than what was counted between them."""
        return False

    def close(self) -> None:
        while self._fds:
            os.close(self._fds.pop())

    def _least_running(self, readings: Sequence[memoryview]) -> float:
        return readings[0][TIME_ENABLED_WORD]

    def _breakpoint(self, address: int) -> perf.Attr:
        return _EACH_TIME._replace(
            type=perf.PERF_TYPE_BREAKPOINT,
            sample_type=_READING | _PLACE,
            bp_type=perf.HW_BREAKPOINT_X,
            config1=address,
            config2=arch.PERF_BREAKPOINT_LENGTH,
            sample_regs_user=arch.SAMPLED_REGISTERS,
            sample_stack_user=arch.RETURN_POP,
        ).with_flags(perf.USER_ONLY)

    def _join(self, group: perf.Group, attr: perf.Attr, ring: int | None = None) -> int:
        self._fds.append(perf.open_event(attr, self._tid, -1, group.leader))
        if ring is not None:
            perf.share_ring(self._fds[-1], ring)
        return self._fds[-1]


class HybridRingEvents(RingEvents):
    """A sample holds one group, so each core type's group gets the breakpoints and the kernel's events.

    A reading adds up the latest sample of each type. That is exact if there is also a sample each time
    that the thread leaves a CPU, which only a user who may count at kernel level can ask for.
    """

    def __init__(self, tid: int, groups: Sequence[perf.Group], layout: ThreadGroups) -> None:
        super().__init__(tid, [groups[at] for at in layout.core_types])
        self._layout = layout
        readings = [group.read() for group in groups]
        self._first_words = list(itertools.chain(*readings))
        self._own = len(self._groups[0].fds)
        others = (attrs for at, attrs in enumerate(layout.attrs) if at not in layout.core_types)
        self._copies = [attr.monotonic() for attrs in others for attr in attrs]
        """The kernel's events, of which each core type's group gets a copy."""
        self._latest = [
            [*readings[at][GROUP_HEADER_WORDS:], *[0] * len(self._copies)] for at in layout.core_types
        ]
        """For each type, the counts of its own events and of the copies."""
        self._sources: dict[int, tuple[int, bool]] = {}
        """By an event's id, its core type and whether it is a breakpoint."""
        self._last_seen = (-1, 0)
        """The core type of the latest sample, and the time that the thread had spent on others by then."""
        self._has_moved = False

    def open(self, addresses: Sequence[int], ring: int) -> None:
        at_switch = _with_id(_EACH_TIME._replace(config=perf.PERF_COUNT_SW_CONTEXT_SWITCHES))
        for core_type, group in enumerate(self._groups):
            for attr in self._copies:
                self._join(group, attr)
            try:
                self._sources[perf.event_id(self._join(group, at_switch, ring))] = core_type, False
            except perf.OpenError as error:
                if error.errno not in (errno.EACCES, errno.EPERM):
                    raise
                self.has_gaps = True
        super().open(addresses, ring)
        for fds in self._breakpoints.values():
            self._sources |= {perf.event_id(fd): (core_type, True) for core_type, fd in enumerate(fds)}

    def words_of(self, sample: list[int]) -> tuple[int, ...] | None:
        """The times in a sample are those of its own event, and so count from `open`."""
        core_type, is_hit = self._sources[sample[WORDS]]
        _, on_cpu, on_this_type, *counts = sample[WORDS + 1 :]
        self._latest[core_type] = counts[: self._own + len(self._copies)]
        last_type, last_away = self._last_seen
        self._last_seen = core_type, on_cpu - on_this_type
        self._has_moved = core_type != last_type or on_cpu - on_this_type > last_away + _BRIEFEST_VISIT_NS
        return self._words(on_cpu) if is_hit else None

    def take_gap(self) -> bool:
        has_moved = self._has_moved
        self._has_moved = True  # The next reading may be the kernel's.
        return self.has_gaps and has_moved

    def _words(self, on_cpu: int) -> tuple[int, ...]:
        """All of the time since `open` is given to the first core type."""
        words = self._first_words.copy()
        starts = self._layout.starts
        core_types = self._layout.core_types
        copies = map(sum, zip(*(counts[self._own :] for counts in self._latest), strict=True))
        for group, (start, end) in enumerate(itertools.pairwise(starts)):
            words[start + TIME_ENABLED_WORD] += on_cpu
            words[start + TIME_RUNNING_WORD] += 0 if group in core_types[1:] else on_cpu
            if group in core_types:
                words[start + GROUP_HEADER_WORDS : end] = self._latest[group - core_types.start][: self._own]
            else:
                for word in range(start + GROUP_HEADER_WORDS, end):
                    words[word] += next(copies)
        return tuple(words)

    def _least_running(self, readings: Sequence[memoryview]) -> float:
        return min(words[TIME_ENABLED_WORD] for words in readings) * (1 - HYBRID_SLACK)

    def _breakpoint(self, address: int) -> perf.Attr:
        return _with_id(super()._breakpoint(address))


def _with_id(attr: perf.Attr) -> perf.Attr:
    """Add the event's id to its samples. That comes between the time and the reading."""
    return attr._replace(sample_type=attr.sample_type | perf.PERF_SAMPLE_ID)
