"""Hear of births, names and exits without a tracer, through a ring for each CPU."""

import struct
import time
from collections.abc import Callable, Iterable

from hwmon.kernel import perf, ring
from hwmon.kernel.poller import Poller
from hwmon.kernel.ring import RingBudget
from hwmon.kernel.sandbox import namespaces

_TASK_EVENTS = perf.DUMMY.with_flags(perf.ATTR_INHERIT | perf.ATTR_TASK | perf.ATTR_COMM).timestamped()
_LARGEST_RING = 1 << 20
_TIME_SIZE = 8


class TaskEvents:
    """`hear` gets each record's type, body and time, in order. `missed` is set if any was lost."""

    def __init__(self, cpus: Iterable[int], poller: Poller, hear: Callable[[int, bytes, int], None]) -> None:
        budget = RingBudget()
        self._rings = {cpu: budget.open(0, cpu, 0, _LARGEST_RING, wake_at=1) for cpu in cpus}
        self.rings = {cpu: each.fd for cpu, each in self._rings.items()}
        self.missed = False
        self._poller = poller
        self._hear = hear
        self._early: list[tuple[int, int, bytes]] = []
        for fd in self.rings.values():
            poller.watch(fd, self.read, edge=True)

    def subscribe(self, tid: int) -> None:
        for cpu, fd in self.rings.items():
            perf.share_ring(perf.open_event(_TASK_EVENTS, tid, cpu), fd)

    def read(self) -> None:
        # A record from after this instant may have a cause in a ring that we have just passed.
        now = time.monotonic_ns() - namespaces.own_clock_offset()
        records = self._early + [
            (int.from_bytes(body[-_TIME_SIZE:], "little"), kind, body[:-_TIME_SIZE])
            for each in self._rings.values()
            for kind, _, body in ring.records(each.take())
        ]
        self._early = [record for record in records if record[0] > now]
        if self._early:
            self._poller.after(0.001, self.read)
        for when, kind, body in sorted(record for record in records if record[0] <= now):
            self.missed |= kind == ring.PERF_RECORD_LOST
            try:
                self._hear(kind, body, when)
            except struct.error:  # A task that exits writes to every CPU's ring, without a lock.
                self.missed = True
