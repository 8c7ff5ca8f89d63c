"""The ptrace engine: every point is in a debug register, which stops the thread."""

from collections.abc import Collection, Set

from hwmon.kernel.ptrace import Point, Watchpoint
from hwmon.triggers.breakpoints.engines.protocol import CannotWatchError, CountedThread, Engine, Place, Watch
from hwmon.triggers.breakpoints.engines.stopping import StoppingWatch, check_registers
from hwmon.triggers.rules import Rule


class PtraceEngine(Engine):
    topic = "debug registers"

    def watch(self, thread: CountedThread) -> Watch:
        if self.space.no_stops:
            raise CannotWatchError(self.space.no_stops)
        breakpoints = self.space.rules.most_needed[0]
        check_registers(self.space, thread, breakpoints)
        thread.debug_registers.reserve(breakpoints)
        self.space.note_loops_outside(
            p for name in self.space.armed_rules for p in self.space.rules.entries[name]
        )
        return _RegisterWatch(self.space, thread).start()


class _RegisterWatch(StoppingWatch):
    engine = "ptrace"

    @property
    def _in_registers(self) -> Set[Point]:
        return self._armed

    def expect_again(self, place: Place) -> None:
        if place[0] in self._armed:
            self._thread.handled_hit = place

    def _can_ignore_entries(self, rule: Rule) -> bool:
        return self._space.slow_loops.is_better_unwatched(rule)

    def _needs_room_for(self, added: Collection[Point]) -> bool:
        both = self._armed.union(added)
        has_watchpoint = any(isinstance(point, Watchpoint) for point in both)
        return has_watchpoint or not self._thread.debug_registers.fits(len(both), ())

    def _change(self, added: Collection[Point], removed: Collection[Point]) -> None:
        self._thread.debug_registers.arm(self._armed)


ENGINE = PtraceEngine
