"""The ptrace and software engines: the thread stops at each point, and the tracer reads its counters."""

from collections.abc import Callable

from hwmon.kernel.arch import arch
from hwmon.kernel.ptrace import Point, Tracee, Watch
from hwmon.triggers.rules import RuleSet
from hwmon.triggers.traps import Traps


def objection(rules: RuleSet, registers: arch.DebugRegisters, use_traps: bool) -> str | None:
    breakpoints, watches = rules.most_needed
    if registers.fits(0 if use_traps else breakpoints, watches):
        return None
    if not registers.fits(0, watches):
        return f"{len(watches)} watchpoints at once are more than this CPU's debug registers hold"
    return f"it takes {breakpoints + len(watches)} debug registers, and this CPU has {registers.capacity()}"


class PtraceEngine:
    """Every point is in a debug register.

    A point that is no longer wanted stays armed until it is hit in vain, since changing a register costs
    as much as a stop, and a hot function mostly returns to the same place.
    """

    def __init__(self, registers: arch.DebugRegisters) -> None:
        self.armed: frozenset[Point] = frozenset()
        self._registers = registers

    def arm_also(self, wanted: frozenset[Point]) -> None:
        both = wanted | self.armed
        watches = [point for point in both if isinstance(point, Watch)]
        self.arm(wanted if watches or not self._registers.fits(len(both), ()) else both)

    def arm(self, wanted: frozenset[Point]) -> None:
        self._registers.arm(wanted)
        self.armed = wanted

    def hit_in_vain(self, point: Point, wanted: frozenset[Point]) -> None:
        self.arm(wanted)


class SoftwareEngine(PtraceEngine):
    """Code points are trap instructions, which all threads of the process share.

    One that cannot be, such as a return into a JIT's code, takes a debug register while there is one.
    """

    def __init__(
        self,
        tracee: Tracee,
        registers: arch.DebugRegisters,
        traps: Traps,
        wanted: Callable[[], frozenset[Point]],
        cannot_watch: Callable[[int, str], None],
    ) -> None:
        super().__init__(registers)
        self._tracee, self._traps, self._wanted, self._cannot_watch = tracee, traps, wanted, cannot_watch
        self._untrapped: set[int] = set()

    def arm_also(self, wanted: frozenset[Point]) -> None:
        watches = any(isinstance(point, Watch) for point in wanted | self.armed)
        self.arm(wanted if watches else wanted | (self.armed - self._untrapped))

    def arm(self, wanted: frozenset[Point]) -> None:
        for point in self.armed - wanted:
            if isinstance(point, int):
                self._traps.release(point, self)
        watches = [point for point in wanted if isinstance(point, Watch)]
        new = (point for point in wanted - self.armed if isinstance(point, int))
        self._untrapped &= wanted
        self.armed = wanted
        for address, reason in self._traps.hold(self._tracee.tid, new, self).items():
            if self._registers.fits(len(self._untrapped) + 1, watches):
                self._untrapped.add(address)
            else:
                self._cannot_watch(address, reason)
        self._registers.arm([*self._untrapped, *watches])

    def hit_in_vain(self, point: Point, wanted: frozenset[Point]) -> None:
        """An idle thread may be the one that keeps the trap there."""
        self.arm(wanted)
        if isinstance(point, int):
            for holder in list(self._traps.holders.get(point, ())):
                if isinstance(holder, SoftwareEngine) and point not in holder._wanted():
                    holder.armed -= {point}
                    self._traps.release(point, holder)
