"""What a breakpoint engine is. An `Engine` lives for an address space, and gives each thread a `Watch`.

It delivers hits to `ThreadRegions.enter` and `leave`, or whole batches of calls to `add_whole_calls`.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection
from functools import cached_property

from hwmon.counting.counter_set import CounterSet
from hwmon.counting.run_context import RunContext
from hwmon.kernel.arch import arch
from hwmon.kernel.ptrace import Point, Tracee
from hwmon.triggers.breakpoints.regions import ThreadRegions
from hwmon.triggers.breakpoints.slowdown_limit import RecentHits
from hwmon.triggers.breakpoints.space import TrappedSpace

Place = tuple[int, int]
"""An address and a stack pointer."""


class CannotWatchError(Exception):
    """An engine declines a thread. The message is the reason."""


class CountedThread:
    """What an engine gets of a thread. It outlasts a change of engine."""

    def __init__(
        self, tracee: Tracee, regions: ThreadRegions, counters: CounterSet, recent_hits: RecentHits
    ) -> None:
        self.tracee = tracee
        self.regions = regions
        self.counters = counters
        self.recent_hits = recent_hits
        self.handled_hit: Place | None = None
        """A hit that has been taken and will come again, as after a signal."""

    @cached_property
    def debug_registers(self) -> arch.DebugRegisters:
        return arch.DebugRegisters(self.tracee)


class Watch:
    """One thread under an engine. This one watches nothing; an engine overrides what concerns it."""

    ends_calls_at_returns = False
    """It sees a call end at a return instruction, and not back in the caller."""
    perf_breakpoints: Collection[Point] = ()

    def drain(self) -> None:
        """Deliver what has been gathered. The thread may be running."""

    def drain_before_reading(self) -> None:
        """The thread is stopped, and its open calls may next be ended by a reading of its counters."""
        self.drain()

    def pause_if_filling_up(self) -> None:
        """Called while hwmon is too busy to drain."""

    def after_resume(self) -> None:
        """The thread runs again after a stop."""

    def rearm(self) -> None:
        """The regions' state was changed from outside, with the thread stopped."""

    def update_recent_hits(self) -> None:
        """Fill in the recent hits, if the engine does not see each as it happens.

        The thread may be running.
        """

    def drop_disarmed(self) -> None:
        """End the regions that the slowdown limit has just disarmed. The thread may be running."""

    def before_signal(self) -> None:
        """The thread is stopped, and may run a handler next."""

    def may_stop_at(self, pc: int) -> bool:
        """Whether a debug register can be what has stopped the thread there."""
        return False

    def on_breakpoint(self, address: int) -> bool:
        """A debug register has stopped the thread. True if it must step, and then gets `rearm`."""
        return False

    def on_trap(self, address: int) -> bool:
        """A trap instruction has stopped the thread. False if the engine uses none."""
        return False

    def expect_again(self, place: Place) -> None:
        """The thread will run this instruction again, and a breakpoint there has fired for it already."""

    def close(self, after_exec: bool = False) -> None:
        """Deliver the rest, and leave nothing armed. The thread may be gone."""


class Engine(ABC):
    topic: str
    """What the machine must offer, as -I calls it."""
    uses_debug_registers = True
    pins_counters = False

    def __init__(self, space: TrappedSpace) -> None:
        self.space = space

    @staticmethod
    def objection(run: RunContext) -> str | None:
        """Why no thread of this run can use the engine, if that is so."""
        return None

    @abstractmethod
    def watch(self, thread: CountedThread) -> Watch:
        """Arm a stopped thread. Raises CannotWatchError or OSError, with nothing armed."""
