"""What the engines share that stop a thread at each point, for the tracer to read its counters."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import NamedTuple

from hwmon.counting.reading import Reading
from hwmon.counting.stop_timer import StopTimer
from hwmon.kernel.arch import arch
from hwmon.kernel.ptrace import Point, Watchpoint
from hwmon.triggers.breakpoints.engines.protocol import CannotWatchError, CountedThread, Watch
from hwmon.triggers.breakpoints.space import TrappedSpace


def check_registers(space: TrappedSpace, thread: CountedThread, breakpoints: int) -> None:
    registers, watches = thread.debug_registers, space.rules.most_needed[1]
    if not registers.fits(0, watches):
        raise CannotWatchError(
            f"{len(watches)} watchpoints at once are more than this CPU's debug registers hold"
        )
    if not registers.fits(breakpoints, watches):
        needed = breakpoints + len(watches)
        raise CannotWatchError(f"it takes {needed} debug registers, and this CPU has {registers.capacity()}")


class _Hit(NamedTuple):
    point: Point
    sp: int
    returns_to: int
    reading: Reading
    goroutine: int


class StoppingWatch(Watch, ABC):
    """A point that is no longer wanted stays armed until it is hit in vain.

    Arming costs as much as a stop, and a hot function mostly returns to the same place. A hit that needs
    nothing armed is taken in only once the thread runs again, so that it need not wait for that.
    """

    engine: str

    def __init__(self, space: TrappedSpace, thread: CountedThread) -> None:
        self._space, self._thread, self._rules = space, thread, space.rules
        self._armed: set[Point] = set()
        self._stale: set[Point] = set()
        self._postponed: _Hit | None = None
        self._timer = StopTimer(thread.tracee.tid, thread.regions.tallies)

    def start(self) -> Watch:
        space, thread = self._space, self._thread
        try:
            thread.regions.adopt(self._rules, space.leaders, False, thread.counters.read())
            space.stops_at_points = True
            thread.regions.changed.update(thread.regions.wanted)
            self._update()
        except OSError:
            self.close()
            raise
        return self

    def drain(self) -> None:
        hit, self._postponed = self._postponed, None
        if hit:
            self._take(hit)

    def after_resume(self) -> None:
        self.drain()

    def rearm(self) -> None:
        self.drain()
        self._update()
        self._change((), ())

    def may_stop_at(self, pc: int) -> bool:
        return pc in self._armed or any(isinstance(point, Watchpoint) for point in self._armed)

    def on_breakpoint(self, address: int) -> bool:
        registers = self._thread.debug_registers
        for point in registers.fired(self._thread.tracee.last_registers[arch.PC], address):
            self._hit(point)
        if not arch.STEPS_OVER_BREAKPOINTS:  # It would fire again at once.
            registers.arm(())
        return not arch.STEPS_OVER_BREAKPOINTS

    def close(self, after_exec: bool = False) -> None:
        try:
            self.drain()
        finally:
            if not after_exec:  # That clears the registers.
                armed, self._armed = self._armed, set()
                self._change((), armed)

    def _hit(self, point: Point) -> bool:
        """False if it was in vain."""
        thread, regions = self._thread, self._thread.regions
        registers = thread.tracee.last_registers
        sp = registers[arch.SP]
        if thread.handled_hit == (registers[arch.PC], sp):
            thread.handled_hit = None
            return True
        self.drain()
        reading = thread.counters.read()
        self._timer.hit(reading)
        is_entry = point in self._rules.by_point
        returns_to = arch.return_address(registers, self._space.memory) if is_entry else 0
        hit = _Hit(point, sp, returns_to, reading, registers[arch.GOROUTINE])
        if regions.is_routine(point, sp, returns_to, self._armed):
            self._postponed = hit
            return True
        return self._take(hit)

    def _take(self, hit: _Hit) -> bool:
        regions = self._thread.regions
        regions.count_hit(self.engine)
        mattered = regions.leave(hit.point, hit.sp, hit.reading)
        if hit.point in self._rules.by_point:
            mattered |= regions.enter(*hit)
        self._update(drop_stale=not mattered)
        return mattered

    def _update(self, drop_stale: bool = False) -> None:
        regions, added = self._thread.regions, []
        while regions.changed:
            if (point := regions.changed.pop()) in regions.wanted:
                self._stale.discard(point)
                if point not in self._armed:
                    added.append(point)
            elif point in self._armed:
                self._stale.add(point)
        removed: set[Point] = set()
        if drop_stale or (added and self._needs_room_for(added)):
            removed, self._stale = self._stale, set()
        if added or removed:
            self._armed -= removed
            self._armed.update(added)
            self._change(added, removed)

    @abstractmethod
    def _needs_room_for(self, added: Collection[Point]) -> bool: ...

    @abstractmethod
    def _change(self, added: Collection[Point], removed: Collection[Point]) -> None:
        """`_armed` is up to date already."""
