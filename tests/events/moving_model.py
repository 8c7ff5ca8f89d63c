"""Hybrid CPUs on which a thread really is on one core type at a time."""

import os
import struct

from hwmon.kernel import perf, ring, sysfs
from hwmon.kernel.built.runtime_types import C
from hwmon.triggers.patch.runtime import events
from tests.events.machines import MACHINES

_TIME_IN_A_SAMPLE = struct.Struct("8xQ")


class MovingModel:
    """Each core type is one of this machine's CPUs, and its events count the page faults there.

    The kernel gives the groups their times, and fires only the breakpoints of the present CPU. Probes cannot
    read such an event as they would a CPU's counter, so they follow it through a ring.
    """

    def __init__(self, machine):
        cpus = sorted(os.sched_getaffinity(0))
        self.cpu_of_type = {pmu.type: cpu for pmu, cpu in zip(machine.pmus.values(), cpus, strict=False)}
        self.places = {}  # An event's descriptor -> its task and CPU.
        self.rings = {}  # A ring's descriptor -> the rings that stand for it, by CPU.
        self.real = perf.open_event, perf.share_ring, ring.Ring.take, ring.Ring.close

    def open_event(self, attr, tid, cpu=-1, leader=-1):
        core_type = attr.config >> 32 if attr.type == perf.PERF_TYPE_HARDWARE else attr.type
        if core_type in self.cpu_of_type:
            cpu = -1 if attr.sample_period else self.cpu_of_type[core_type]
            attr = attr._replace(
                type=perf.PERF_TYPE_SOFTWARE, config=perf.PERF_COUNT_SW_PAGE_FAULTS, config1=0
            )
        if leader != -1:
            cpu = self.places[leader][1]
        fd = self.real[0](attr, tid, cpu, leader)
        self.places[fd] = tid, cpu
        return fd

    def share_ring(self, fd, owner):
        """An event that is bound to a CPU can write only to a ring of that CPU."""
        tid, cpu = self.places[fd]
        by_cpu = self.rings.setdefault(owner, {})
        if cpu not in by_cpu:
            by_cpu[cpu] = ring.Ring(tid, cpu, 256 << 10, 256 << 10)
        self.real[1](fd, by_cpu[cpu].fd)

    def take(self, source):
        if source.fd not in self.rings:
            return self.real[2](source)
        records = []
        # The thread may write to an emptied ring and move on. Only a round that finds nothing leaves no gap.
        while data := b"".join(map(self.real[2], self.rings[source.fd].values())):
            records += ring.records(data)
        records.sort(key=lambda record: _TIME_IN_A_SAMPLE.unpack_from(record[2]))
        return b"".join(
            struct.pack("IHH", kind, flags, 8 + len(body)) + body for kind, flags, body in records
        )

    def close(self, source):
        for part in (*self.rings.pop(source.fd, {}).values(), source):
            self.real[3](part)

    def install(self):
        perf.open_event, perf.share_ring = self.open_event, self.share_ring
        ring.Ring.take = lambda source: self.take(source)
        ring.Ring.close = lambda source: self.close(source)
        events.counter_kind = lambda _attr: C.COUNTS_IN_A_RING


def pretend(name, tree):
    sysfs.ROOT = tree
    MovingModel(MACHINES[name]).install()


def pretend_with_real_counters(tree, idle_type):
    """The laptop. Both core types have this machine's counters, and those of `idle_type` never start."""
    sysfs.ROOT, open_event, switch, idle = tree, perf.open_event, perf.switch, set()

    def open_for_this_cpu(attr, tid, cpu=-1, leader=-1):
        is_idle = attr.type == perf.PERF_TYPE_HARDWARE and attr.config >> 32 == idle_type
        if attr.type == perf.PERF_TYPE_HARDWARE:
            flags = attr.flags & ~(perf.ATTR_ENABLE_ON_EXEC * is_idle)
            attr = attr._replace(config=attr.config & 0xFFFFFFFF, flags=flags)
        fd = open_event(attr, tid, cpu, leader)
        # hwmon tries each group in itself, and then runs its probes there with both types.
        (idle.add if is_idle and attr.flags & perf.ATTR_PINNED else idle.discard)(fd)
        return fd

    perf.open_event = open_for_this_cpu
    perf.switch = lambda fd, on: switch(fd, on and fd not in idle)
