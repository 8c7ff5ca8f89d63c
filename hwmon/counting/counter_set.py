"""Open counters that are read as one."""

from collections.abc import Iterable, Sequence

from hwmon.counting.gate import Gate
from hwmon.counting.reading import Reading
from hwmon.kernel import perf


class CounterSet:
    """Several groups, each given as its events, task and CPU. It counts whenever the gate is on."""

    __slots__ = ("_clock", "_gate", "groups")

    def __init__(
        self,
        groups: Iterable[tuple[Sequence[perf.Attr], int, int]],
        gate: Gate,
        from_exec: bool = False,
        pinned: bool = False,
    ) -> None:
        self.groups: list[perf.Group] = []
        self._gate = gate
        self._clock = gate.now
        flags = perf.ATTR_PINNED * pinned | perf.ATTR_ENABLE_ON_EXEC * (from_exec and gate.on)
        try:
            for attrs, tid, cpu in groups:
                self.groups.append(perf.Group([attr.monotonic() for attr in attrs], tid, cpu, flags))
        except OSError:
            self.close()
            raise
        gate.members.add(self)
        if gate.on and not from_exec:
            self.switch(True)

    def switch(self, on: bool) -> None:
        for group in self.groups:
            group.switch(on)

    def read(self) -> Reading:
        time = self._clock()
        words = self.groups[0].read() if self.groups else ()
        for group in self.groups[1:]:
            words += group.read()
        return Reading(time, words)

    def close(self) -> None:
        self._gate.members.discard(self)
        for group in self.groups:
            group.close()
