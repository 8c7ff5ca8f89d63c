"""What an engine is. An `Engine` lives for an address space, and gives each thread a `Watch`.

An engine may deliver hits, to `ThreadRegions.enter` and `leave`. Or it keeps sums itself, and delivers them
to `ThreadRegions.add_whole_calls` and `Tally.add_totals` when it is drained or closed.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import NamedTuple

from hwmon.counting.counter_set import CounterSet
from hwmon.counting.reading import Reading
from hwmon.counting.run_context import RunContext
from hwmon.events.scheduling.counter_plan import CounterPlan
from hwmon.kernel.arch import arch
from hwmon.kernel.ptrace import Point, Tracee
from hwmon.triggers.regions import ThreadRegions
from hwmon.triggers.rules import RuleSet
from hwmon.triggers.target.address_space import AddressSpace

Place = tuple[int, int]
"""An address and a stack pointer."""


class EngineCost(NamedTuple):
    """`overhead` is what falls inside a region, for each event and call.

    `ns_per_hit` is the wall time that one entry or one exit adds to the thread: half of what a call adds.
    `wait_ns` is the part of that for which the thread is stopped.
    """

    overhead: Mapping[str, float]
    ns_per_hit: float
    wait_ns: float = 0


class CannotWatchError(Exception):
    """An engine declines a thread. The message is the reason."""


class CountedThread:
    """What an engine gets of a thread. It outlasts a change of engine."""

    def __init__(self, tracee: Tracee, regions: ThreadRegions, counters: CounterSet) -> None:
        self.tracee, self.regions, self.counters = tracee, regions, counters
        self.rules: RuleSet
        """Those of its address space that a breakpoint engine is to watch."""
        self.handled_hit: Place | None = None
        """One that will come again, as after a signal."""
        self.before_borrowing: Reading | None = None
        """Taken before it runs hwmon's calls for a change of engine, if it has calls open."""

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

    def pause_if_filling_up(self) -> None:
        """Called while hwmon is too busy to drain."""

    def after_resume(self) -> None:
        """The thread runs again after a stop."""

    def rearm(self) -> None:
        """The regions' state was changed from outside, with the thread stopped."""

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

    def __init__(self, space: AddressSpace) -> None:
        self.space = space

    @staticmethod
    def objection(run: RunContext) -> str | None:
        """Why no thread of this run can use the engine, if that is so."""
        return None

    @staticmethod
    def own_cost(counters: CounterPlan) -> EngineCost | None:
        """For an engine that can measure itself. With None, it is tried on a traced child."""
        return None

    @abstractmethod
    def watch(self, thread: CountedThread) -> Watch:
        """Arm a stopped thread for its rules. Raises CannotWatchError or OSError, with nothing armed."""

    def close(self) -> None:  # noqa: B027
        """The last thread has left the address space."""
