"""Make hwmon run on a described machine.

Each hardware counter is backed by a real software event, so threads, regions and permissions are the
real kernel's. A core event counts `weight(config)` per page fault, and a shared one that much a
million times between two readings. The model adds what a PMU would: a limit on groups, the watchdog, turns
and core types. It acts on the readings in a ring's samples as it does on those of read().
"""

import errno
import os
import struct
from collections import Counter
from typing import NamedTuple

from hwmon.kernel import perf, ring, sysfs
from tests.events.machines import MACHINES, Pmu

CYCLES, INSTRUCTIONS, SLOTS = 0, 1, 0x400
SLOT_SHARES = range(0x8000, 0x8800, 0x100)
LEVELS = perf.USER_ONLY | perf.ATTR_EXCLUDE_USER
CPU_CLOCK = 0
PAGE_FAULTS = 2
NODE_CACHE = 6
SAMPLE_HEAD = 16  # An address and a time come before a sample's reading.
GENERIC = (perf.PERF_TYPE_HARDWARE, perf.PERF_TYPE_HW_CACHE)


def weight(config):
    """Cycles count 200 and instructions 400; any other event, its low byte plus its unit mask."""
    config &= 0xFFFFFFFF
    return {CYCLES: 200, INSTRUCTIONS: 400}.get(config) or (config & 0xFF) + (config >> 8 & 0xFF)


class Member(NamedTuple):
    attr: perf.Attr
    pmu: Pmu | None


class Model:
    def __init__(self, machine):
        self.machine = machine
        self.groups = {}  # Leader's descriptor -> (where it counts, members).
        self.readings = Counter()  # Leader's descriptor -> how often it was read.
        self.leaders = {}  # Member's descriptor -> its leader's.
        self.sampled = {}  # Ring's descriptor -> the leader of the group that writes to it.
        self.real = perf.open_event, perf.Group.read, perf.Group.close, perf.share_ring, ring.Ring.take

    def pmu_of(self, attr):
        number = (attr.config >> 32 or perf.PERF_TYPE_RAW) if attr.type in GENERIC else attr.type
        if number == perf.PERF_TYPE_RAW and self.machine.vendor == "arm":
            return next(iter(self.machine.pmus.values()))
        return next((pmu for pmu in self.machine.pmus.values() if pmu.type == number), None)

    def is_shared(self, member):
        northbridge = self.machine.family == 16 and member.attr.config & 0xE0 == 0xE0
        return bool(member.pmu.cpumask) or (member.attr.type == perf.PERF_TYPE_RAW and northbridge)

    @staticmethod
    def is_one_core_type(member):
        return bool(member.pmu) and member.pmu.time < 1

    @staticmethod
    def demand(members):
        """The general counters that these events take."""
        hardware = [member for member in members if member.pmu]
        on_fixed = {
            (attr.type, attr.config)
            for attr, pmu in hardware
            if pmu.fixed
            and (
                (attr.type == perf.PERF_TYPE_HARDWARE and attr.config & 0xFF in (CYCLES, INSTRUCTIONS))
                or (attr.type == perf.PERF_TYPE_RAW and attr.config in (SLOTS, *SLOT_SHARES))
            )
        }
        return len(hardware) - len(on_fixed)

    def objection(self, member, cpu, siblings):
        attr, pmu = member
        group = [*siblings, member]
        if attr.type == perf.PERF_TYPE_HW_CACHE and attr.config & 0xFF == NODE_CACHE and pmu.type != 4:
            return errno.ENOENT
        if self.machine.vendor == "arm" and attr.type in GENERIC and attr.config >> 32:
            return errno.ENOENT  # As in Linux 6.1.
        if self.machine.name == "M1" and not attr.flags & perf.ATTR_EXCLUDE_GUEST:
            return errno.EOPNOTSUPP
        if pmu.cpumask and (cpu not in sysfs.parse_ranges(pmu.cpumask) or attr.flags & LEVELS):
            return errno.EINVAL
        if attr.type == perf.PERF_TYPE_RAW and attr.config in SLOT_SHARES and group[0].attr.config != SLOTS:
            return errno.EINVAL
        if any(other.pmu not in (None, pmu) for other in siblings) or self.demand(group) > pmu.counters:
            return errno.EINVAL
        return None

    def open_event(self, attr, tid, cpu=-1, leader=-1):
        member = Member(attr, self.pmu_of(attr))
        siblings = self.groups[leader][1] if leader in self.groups else []
        backing = attr
        if attr.type == perf.PERF_TYPE_BREAKPOINT and any(self.is_one_core_type(other) for other in siblings):
            # Here a thread is on every type at once. moving_model.py has breakpoints that fire on one.
            raise perf.OpenError(OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)), attr, tid, cpu)
        if member.pmu:
            if code := self.objection(member, cpu, siblings):
                raise perf.OpenError(OSError(code, os.strerror(code)), attr, tid, cpu)
            assert tid == -1 or not self.is_shared(member), "a northbridge event was opened on a thread"
            config = CPU_CLOCK if self.is_shared(member) or attr.config in self.machine.timed else PAGE_FAULTS
            backing = attr._replace(type=perf.PERF_TYPE_SOFTWARE, config=config, config1=0)
        try:
            fd = self.real[0](backing, tid, cpu if cpu < 0 else cpu % os.cpu_count(), leader)
        except perf.OpenError as error:
            raise perf.OpenError(error, attr, tid, cpu) from None
        siblings.append(member)
        self.leaders[fd] = leader
        self.sampled.pop(fd, None)
        if leader == -1:
            self.groups[fd] = (tid, cpu), siblings
        return fd

    def share(self, place, members):
        """The part of its time for which a group has its counters."""
        pmu = next((member.pmu for member in members if member.pmu), None)
        if pmu is None:
            return 1
        free = pmu.counters - (self.machine.watchdog and not pmu.cpumask)
        if self.demand(members) > free:
            return 0
        rivals = [group for at, group in self.groups.values() if at == place and group[0].pmu == pmu]
        turns = 1 if self.demand([member for group in rivals for member in group]) <= free else len(rivals)
        return (1 if place[0] == -1 else pmu.time) / turns

    def weight(self, member):
        if not member.pmu:
            return 1
        return 0 if member.attr.config in self.machine.dead else weight(member.attr.config)

    def as_counted(self, leader, reading):
        size, enabled, running, *values = reading
        place, members = self.groups[leader]
        share = self.share(place, members)
        self.readings[leader] += 1
        for number, member in enumerate(members[: len(values)]):
            if member.pmu and self.is_shared(member):  # A real clock would differ from one group to the next.
                values[number] = 1_000_000 * self.readings[leader]
        weights = map(self.weight, members)
        counts = (round(value * factor * share) for value, factor in zip(values, weights, strict=False))
        return size, enabled, round(running * share), *counts

    def share_ring(self, fd, owner):
        self.real[3](fd, owner)
        self.sampled[owner] = self.leaders[fd]

    def take(self, source):
        data = self.real[4](source)
        if self.sampled.get(source.fd) not in self.groups:
            return data
        leader, changed, at = self.sampled[source.fd], bytearray(data), 0
        hardware = max((n for n, member in enumerate(self.groups[leader][1], 1) if member.pmu), default=0)
        layout = struct.Struct(f"{perf.GROUP_HEADER_WORDS + hardware}Q")
        for kind, _, body in ring.records(data):
            at += 8
            if kind == ring.PERF_RECORD_SAMPLE:
                reading = layout.unpack_from(body, SAMPLE_HEAD)
                layout.pack_into(changed, at + SAMPLE_HEAD, *self.as_counted(leader, reading))
            at += len(body)
        return bytes(changed)

    def close(self, group):
        if group.fds:
            self.groups.pop(group.leader, None)
        self.real[2](group)

    def install(self):
        perf.open_event = self.open_event
        perf.Group.read = lambda group: self.as_counted(group.leader, self.real[1](group))
        perf.share_ring = self.share_ring
        ring.Ring.take = lambda source: self.take(source)
        perf.Group.close = lambda group: self.close(group)


def pretend(name, tree):
    """Read /sys and /proc in `tree`. Without a name, events are opened on the real kernel."""
    sysfs.ROOT = tree
    if name:
        os.environ["LIBPFM_FORCE_PMU"] = MACHINES[name].libpfm
        Model(MACHINES[name]).install()
