"""Counters that a thread's descendants inherit, so that the kernel sums a whole family for us."""

import os
import struct
from collections.abc import Mapping, Sequence

from hwmon.counting.gate import Gate
from hwmon.counting.reading import Reading
from hwmon.kernel import perf

VALUE = struct.Struct("4Q")
"""An event's value, time enabled, time running and id."""


class InheritedCounters:
    """Each event is read by itself: a group read fails while a descendant is being born or dying.

    `rings` maps CPUs to rings, where the kernel then reports each descendant's counts at its exit. That
    takes a copy of the events for each CPU, since it lets no other inherited event write records.
    """

    def __init__(
        self,
        groups: Sequence[Sequence[perf.Attr]],
        tid: int,
        gate: Gate,
        from_exec: bool,
        rings: Mapping[int, int],
    ) -> None:
        self._gate = gate
        self._fds: dict[int, int] = {}
        self._leaders: list[int] = []
        cpus = rings or {-1: -1}
        try:
            self._ids = [
                [self._open(attrs, tid, cpu, ring, from_exec and gate.on) for cpu, ring in cpus.items()]
                for attrs in groups
            ]
        except OSError:
            for fd in self._fds.values():
                os.close(fd)
            raise
        self.events = self._fds.keys()
        self._began = gate.now()
        gate.members.add(self)
        if gate.on and not from_exec:
            self.switch(True)

    def switch(self, on: bool) -> None:
        for leader in self._leaders:
            perf.switch(leader, on)

    def so_far(self) -> Reading:
        values = {event: VALUE.unpack(os.read(fd, VALUE.size)) for event, fd in self._fds.items()}
        return self.as_reading(self._gate.now() - self._began, values)

    def as_reading(self, time: int, values: Mapping[int, Sequence[int]]) -> Reading:
        words: list[int] = []
        for copies in self._ids:
            # Each copy is enabled all the time and runs on its CPU only. They do not start at one instant.
            running = sum(values[ids[0]][2] for ids in copies)
            enabled = max(running, min(values[ids[0]][1] for ids in copies))
            counts = [sum(values[event][0] for event in same) for same in zip(*copies, strict=True)]
            words += len(counts), enabled, running, *counts
        return Reading(time, tuple(words))

    def _open(self, attrs: Sequence[perf.Attr], tid: int, cpu: int, ring: int, from_exec: bool) -> list[int]:
        ids = []
        leader = -1
        for attr in attrs:
            member = attr._replace(read_format=perf.TIMES | perf.PERF_FORMAT_ID).with_flags(perf.ATTR_INHERIT)
            if ring >= 0:
                member = member.with_flags(perf.ATTR_INHERIT_STAT).timestamped()
            if leader < 0:
                member = member.with_flags(perf.ATTR_DISABLED | perf.ATTR_ENABLE_ON_EXEC * from_exec)
            fd = perf.open_event(member, tid, cpu, leader)
            ids.append(perf.event_id(fd))
            self._fds[ids[-1]] = fd
            if leader < 0:
                self._leaders.append(leader := fd)
            if ring >= 0:
                perf.share_ring(fd, ring)
        return ids
