"""All that the tracer calls to have regions counted.

An address space has one `Backend`, patch or breakpoints, and that has a `WatchedThread` for each thread.
A thread that is not counted is watched all the same, because it runs the same changed code.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from enum import Enum, auto
from typing import Generic, NamedTuple, TypeVar

from hwmon.counting.caveats import Caveat
from hwmon.counting.counter_set import CounterSet
from hwmon.counting.tally import Tallies
from hwmon.kernel import procfs
from hwmon.kernel.ptrace import Tracee
from hwmon.triggers.address_space import AddressSpace
from hwmon.triggers.breakpoints.regions import ThreadRegions
from hwmon.triggers.rules import RuleSet


class EngineCost(NamedTuple):
    """`overhead` is what falls inside a region, for each event and call.

    `ns_per_hit` is the wall time that one entry or one exit adds to the thread: half of what a call adds.
    `wait_ns` is the part of that for which the thread is stopped.
    """

    overhead: Mapping[str, float]
    ns_per_hit: float
    wait_ns: float = 0


class Counting(NamedTuple):
    """What a counted thread keeps across an exec, as a span that is open does."""

    regions: ThreadRegions
    counters: CounterSet

    @property
    def tallies(self) -> Tallies:
        return self.regions.tallies


class Loading(NamedTuple):
    """Where a thread must wait while `on_event` looks at what is loaded. That gets it and the address.

    Beside the loader's own hook, these are the program's `entry` until its libraries are in place, and the
    `resolvers` of IFUNCs that have not chosen their code yet.
    """

    on_event: Callable[[Tracee, int], None]
    entry: int | None = None
    resolvers: frozenset[int] = frozenset()
    is_name_missing: bool = False
    may_find_more: Callable[[], bool] = lambda: True
    """Whether a later library may hold more code of a region that has been found."""
    is_attached: bool = False


class Kin(Enum):
    """How a new task in the same address space stands to the one that made it."""

    THREAD = auto()
    VFORK_CHILD = auto()
    OTHER_PROCESS = auto()


class WatchedThread(ABC):
    """One thread under a backend. Unless a method says otherwise, the thread is stopped."""

    records_switches = False
    """Whether it gives the thread's log of time off the CPU a record of switches by itself."""

    def __init__(self, tracee: Tracee, counting: Counting | None) -> None:
        self.tracee = tracee
        self.counting = counting

    @abstractmethod
    def arm(self, can_borrow: bool) -> None:
        """Begin to count now, if that is possible at this stop. `resume` sees to it otherwise."""

    @abstractmethod
    def claim_signal(self, number: int) -> bool:
        """Whether hwmon has caused the signal. If so, the thread can go on without it.

        This can be repeated after a failure.
        """

    def handle_claimed_signal(self) -> None:  # noqa: B027
        """Take the hit that the signal stands for."""

    @abstractmethod
    def before_signal(self, number: int) -> bool:
        """Make the thread look to a handler as it would without hwmon.

        False if it must run on first. The tracer puts the signal back, and it stops with that again.
        """

    def pause(self) -> None:  # noqa: B027
        """Called at a stop that we asked for, or a thread's first. There it can be borrowed."""

    def claim_system_call(self) -> bool:
        """At a stop for a system call: whether that was hwmon's."""
        return False

    @abstractmethod
    def resume(self, deliver: int = 0, to_system_call: bool = False) -> None: ...

    def after_resume(self) -> None:  # noqa: B027
        """Do the work that the thread need not wait for. It is running again."""

    @abstractmethod
    def drain(self) -> None:
        """Bring the tallies up to date. The thread may be running."""

    def drain_for_snapshot(self) -> None:
        """As `drain`, but the ended and the open calls must be those of one instant."""
        self.drain()

    @abstractmethod
    def take_moves(self) -> None:
        """Bring the moves in its log of time off the CPU up to date. The thread may be running."""

    @abstractmethod
    def call_edges(self) -> Iterable[int]:
        """The starts and ends of the open or slow calls that its tallies lack. The thread may be running."""

    def pause_if_filling_up(self) -> None:  # noqa: B027
        """Called while hwmon is too busy to drain. The thread may be running."""

    @abstractmethod
    def charge_open_calls(self, held_ns: int) -> None:
        """hwmon has kept the thread stopped for so long, which is in their wall time."""

    def held_since(self, began: int) -> None:
        """Put the time from then until now down to hwmon, in the thread and in its open calls."""
        if self.counting:
            self.charge_open_calls(self.counting.tallies.end_hold(began))

    @property
    def has_trap_handler(self) -> bool:
        """Whether its process handles or ignores SIGTRAP, and a hit may undo that."""
        return False

    def repair_for_child(self, child: Tracee) -> Callable[[], None]:
        """Called with the thread stopped in a fork. Returns what the child needs at its first pause."""
        return lambda: None

    @abstractmethod
    def step_before_leaving(self, deliver: int, can_borrow: bool) -> bool:
        """True if the thread had to run on before it can be let go. It will stop again."""

    @abstractmethod
    def stop_counting(self, caveat: Caveat, after_exec: bool = False) -> None:
        """Disarm the thread and close its calls. It may be gone already."""

    def repair_after_claim(self) -> None:  # noqa: B027
        """After a failure, in place of `handle_claimed_signal`: only undo what the signal did."""

    def disarming_steps(self) -> list[Callable[[], None]]:
        """After a failure, what makes it safe to let go. Each is taken even if another fails."""
        return []


ThreadType = TypeVar("ThreadType", bound=WatchedThread, covariant=True)


class Backend(ABC, Generic[ThreadType]):
    def __init__(self, space: AddressSpace) -> None:
        self.space = space
        self.threads: dict[Tracee, ThreadType] = {}

    @abstractmethod
    def watch_threads(self, threads: Mapping[Tracee, Counting | None], idle: Tracee | None) -> None:
        """Take on the threads that are there at the start. `idle` is one that can be borrowed."""

    @abstractmethod
    def watch_child(self, parent: Tracee, child: Tracee, counting: Counting | None, kin: Kin) -> None:
        """Take on a new task in this address space. The parent is stopped in the call that made it."""

    @abstractmethod
    def fork(
        self, space: AddressSpace, parent: Tracee, child: Tracee, counting: Counting
    ) -> "Backend[ThreadType]":
        """Make the backend of the child's copy of the memory.

        It gets an `update` at the child's first pause.
        """

    @abstractmethod
    def clean_copy(self, child: Tracee, is_parent_known: bool) -> None:
        """Restore the code in a forked child that is let go. Without a known parent, it may be another's."""

    @abstractmethod
    def note_hidden_task(self, tid: int) -> None:
        """A task that we cannot trace is running this code, or a copy of it."""

    @abstractmethod
    def update(self, rules: RuleSet, loading: Loading, stopped: Tracee | None) -> None:
        """Take the present rules, at the start and after each change of libraries.

        `stopped` can be borrowed.
        """

    @property
    @abstractmethod
    def sees_loading(self) -> bool:
        """Whether it could put a hook where the last `update` asked for the program's libraries."""

    @property
    def is_giving_way(self) -> bool:
        """Whether it is taking its code out, for the other backend to take over."""
        return False

    @abstractmethod
    def check_code(self, present: list[procfs.Mapping]) -> None:
        """As its last thread ends, mark the regions whose traps or jumps the program has overwritten.

        `present` is empty if the memory has gone already.
        """

    def stop_threads_before_leaving(self) -> None:
        """Stop any threads that must not run on without the traps.

        It is called before `restore_code`, unless hwmon has failed.
        """

    @abstractmethod
    def restore_code(self) -> None:
        """Take all traps or jumps out, never to put them back.

        It needs no new descriptor, and can be repeated after a failure.
        """

    @abstractmethod
    def close(self) -> None:
        """Its last thread has gone, or another backend takes over before anything has been counted."""
