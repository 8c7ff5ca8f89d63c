"""The software engine: code points are trap instructions, which all threads of a process share.

Data takes a debug register. So does code that cannot have a trap, such as a JIT's, while one is free.
"""

from collections.abc import Collection, Set

from hwmon.kernel.ptrace import Point, Watchpoint
from hwmon.phrases import listed
from hwmon.triggers.breakpoints.engines.protocol import CannotWatchError, CountedThread, Engine, Watch
from hwmon.triggers.breakpoints.engines.stopping import StoppingWatch, check_registers


class SoftwareEngine(Engine):
    topic = "trap instructions"
    uses_debug_registers = False

    def watch(self, thread: CountedThread) -> Watch:
        if self.space.no_traps:
            raise CannotWatchError(self.space.no_traps)
        check_registers(self.space, thread, breakpoints=0)
        return _TrapWatch(self.space, thread).start()


class _TrapWatch(StoppingWatch):
    engine = "software"
    _untrapped: frozenset[Point] = frozenset()

    @property
    def _in_registers(self) -> Set[Point]:
        return self._untrapped

    def on_trap(self, address: int) -> bool:
        if not self._hit(address):  # An idle thread may be the one that keeps the trap there.
            for holder in list(self._space.traps.holders.get(address, ())):
                if isinstance(holder, _TrapWatch) and address in holder._stale:
                    holder._release(address)
        return True

    def drop_disarmed(self) -> None:
        super().drop_disarmed()
        for point in self._stale - self._untrapped:
            if isinstance(point, int):
                self._release(point)

    def _release(self, address: int) -> None:
        """Give up a trap that this thread no longer wants. The thread may be running."""
        self._armed.discard(address)
        self._stale.discard(address)
        self._space.traps.release(address, self)

    def _needs_room_for(self, added: Collection[Point]) -> bool:
        return bool(self._in_registers)

    def _change(self, added: Collection[Point], removed: Collection[Point]) -> None:
        traps = self._space.traps
        registers = self._thread.debug_registers
        for point in removed:
            if isinstance(point, int):
                traps.release(point, self)
        self._untrapped = self._untrapped.difference(removed) | {
            p for p in added if isinstance(p, Watchpoint)
        }
        watchpoints = [point for point in self._in_registers if isinstance(point, Watchpoint)]
        addresses = (point for point in added if isinstance(point, int))
        for address, reason in traps.hold(self._thread.tracee.tid, addresses, self).items():
            if registers.fits(len(self._in_registers) - len(watchpoints) + 1, watchpoints):
                self._untrapped |= {address}
            else:
                self._cannot_watch(address, reason)
        registers.arm(self._in_registers)

    def _cannot_watch(self, address: int, reason: str) -> None:
        if regions := self._space.regions_starting_at([address]):
            self._space.context.refuse(
                f"hwmon cannot put a trap instruction into {listed(sorted(regions))}: {reason}. "
                "Name fewer functions, so that the debug registers suffice.",
                regions,
            )
        self._thread.regions.abandon_calls_ending_at(address, self._thread.counters.read())


ENGINE = SoftwareEngine
