"""What the engines share that stop a thread at each point, for the tracer to read its counters."""

import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Set
from typing import NamedTuple

from hwmon.counting.caveats import Caveat
from hwmon.counting.reading import Reading
from hwmon.counting.stop_timer import StopTimer
from hwmon.kernel.arch import arch
from hwmon.kernel.ptrace import Point, Watchpoint
from hwmon.triggers.breakpoints.engines.protocol import CannotWatchError, CountedThread, Watch
from hwmon.triggers.breakpoints.space import TrappedSpace
from hwmon.triggers.rules import Rule


def check_registers(space: TrappedSpace, thread: CountedThread, breakpoints: int) -> None:
    registers = thread.debug_registers
    watches = space.rules.most_needed[1]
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

    A debug register that may slow a loop is the exception: it is disarmed as soon as it is not wanted.
    """

    engine: str

    def __init__(self, space: TrappedSpace, thread: CountedThread) -> None:
        self._space = space
        self._thread = thread
        self._rules = space.rules
        self._armed: set[Point] = set()
        self._stale: set[Point] = set()
        self._postponed: _Hit | None = None
        self._must_disarm_at_once = False
        self._timer = StopTimer(thread.tracee.tid, thread.regions.tallies)

    def start(self) -> Watch:
        space = self._space
        thread = self._thread
        thread.regions.can_ignore_entries = self._can_ignore_entries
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
        hit = self._postponed
        self._postponed = None
        if hit:
            self._take(hit, is_stopped=False)

    def after_resume(self) -> None:
        self.drain()

    def rearm(self) -> None:
        self.drain()
        self._update()
        self._change((), ())

    def drop_disarmed(self) -> None:
        """A debug register can be changed only at a stop, and so stays until its next hit."""
        self.drain()
        self._thread.regions.disarm(self._space.limit.disarmed, self._thread.counters.read())
        self._update(is_stopped=False)

    def before_signal(self) -> None:
        self.drain()
        self._thread.regions.watch_entries()
        self._update()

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
            self._thread.regions.can_ignore_entries = lambda _: False
            self._thread.regions.watch_entries()
            if not after_exec:  # That clears the registers.
                armed = self._armed
                self._armed = set()
                self._change((), armed)

    def _hit(self, point: Point) -> bool:
        """Take the hit that has stopped the thread. False if no region needed it."""
        thread = self._thread
        regions = self._thread.regions
        registers = thread.tracee.last_registers
        sp = registers[arch.SP]
        thread.recent_hits.stops[point] += 1
        if thread.handled_hit == (registers[arch.PC], sp):
            thread.handled_hit = None
            return True
        self.drain()
        is_entry = point in self._rules.by_point
        returns_to = arch.return_address(registers, self._space.memory) if is_entry else 0
        if is_entry and returns_to not in self._armed:
            self._learn_return_address(point, returns_to)
        reading = thread.counters.read()
        self._timer.hit(reading)
        hit = _Hit(point, sp, returns_to, reading, registers[arch.GOROUTINE])
        if not self._must_disarm_at_once and regions.is_routine(point, sp, returns_to, self._armed):
            self._postponed = hit
            return True
        return self._take(hit)

    def _learn_return_address(self, entry: Point, returns_to: int) -> None:
        """Decode the caller's loops.

        That comes before the reading, so that the call's time does not hold that of decoding its caller.
        """
        space = self._space
        regions = self._thread.regions
        if callees := [rule.name for rule, start in self._rules.by_point[entry] if start.exits is None]:
            space.owners[returns_to].update(callees)
            if entry in self._in_registers and not space.slow_loops.has_read(returns_to):
                began = time.monotonic_ns()
                space.slow_loops.neighbours(returns_to)
                held_ns = time.monotonic_ns() - began
                regions.held_ns += held_ns
                regions.tallies.held_ns += held_ns

    def _can_ignore_entries(self, rule: Rule) -> bool:
        return False

    def _take(self, hit: _Hit, is_stopped: bool = True) -> bool:
        regions = self._thread.regions
        regions.count_hit(self.engine)
        mattered = regions.leave(hit.point, hit.sp, hit.reading)
        if hit.point in self._rules.by_point:
            mattered |= regions.enter(*hit)
        self._update(drop_stale=not mattered, is_stopped=is_stopped)
        return mattered

    def _update(self, drop_stale: bool = False, is_stopped: bool = True) -> None:
        regions = self._thread.regions
        added = []
        # A new set, since one that once held every entry takes as long to go through when it is nearly empty.
        changed = regions.changed
        regions.changed = set()
        for point in changed:
            if point in regions.wanted:
                self._stale.discard(point)
                if point not in self._armed:
                    added.append(point)
            elif point in self._armed:
                self._stale.add(point)
        removed: set[Point] = set()
        if (drop_stale and is_stopped) or (added and self._needs_room_for(added)):
            removed = self._stale
            self._stale = set()
        elif is_stopped and self._must_disarm_at_once:
            removed = set(filter(self._may_slow, self._stale & self._in_registers))
            self._stale -= removed
        if added or removed:
            self._armed -= removed
            self._armed.update(added)
            self._change(added, removed)
            self._must_disarm_at_once = any(map(self._may_slow, self._in_registers))
        if self._in_registers:
            self._mark_slowed_calls()

    def _may_slow(self, point: Point) -> bool:
        starts = self._rules.by_point.get(point, ())
        is_ignored_in_calls = any(self._can_ignore_entries(rule) for rule, _ in starts)
        return is_ignored_in_calls or self._space.slow_loops.is_beside_a_loop(point)

    def _mark_slowed_calls(self) -> None:
        """Inside a call, only its code runs until the next hit. That slows all the regions around it too."""
        slows = self._space.slow_loops.slows
        stack = self._thread.regions.stack
        running = stack[-1:] if stack and stack[-1].returns_to else stack
        if any(slows(f.rule, point, point == f.returns_to) for f in running for point in self._in_registers):
            for frame in stack:
                if frame.tally:
                    frame.tally.mark(Caveat.LOOP_SLOWED)

    @property
    @abstractmethod
    def _in_registers(self) -> Set[Point]:
        """Those of the armed points that take a debug register."""

    @abstractmethod
    def _needs_room_for(self, added: Collection[Point]) -> bool: ...

    @abstractmethod
    def _change(self, added: Collection[Point], removed: Collection[Point]) -> None:
        """`_armed` is up to date already."""
