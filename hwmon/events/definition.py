"""What an event's name stands for: kernel counters, and how to combine them."""

from collections.abc import Iterable
from enum import Enum, auto
from typing import NamedTuple

from hwmon.errors import CannotMeasureError
from hwmon.kernel import sysfs
from hwmon.kernel.perf import ATTR_EXCLUDE_GUEST, Attr

SOFTWARE = "software"
CORE = "core"
OR_SIMULATE = "Without counters, --simulate gives instructions, cache misses and branches"


class Filtering(Enum):
    """How an event relates to the privilege levels."""

    BY_LEVEL = auto()
    IN_KERNEL = auto()  # It happens in the kernel, so user level would always read 0.
    CLOCK = auto()  # It accepts the exclude bits, and ignores them when counting.
    UNFILTERED = auto()  # Its PMU cannot tell the levels apart.


class UnavailableError(CannotMeasureError):
    """An event that exists, but cannot be counted here. `cause` ends with the remedy."""

    def __init__(self, name: str, cause: str) -> None:
        super().__init__(name, cause)
        self.name, self.cause = name, cause

    def __str__(self) -> str:
        return f"cannot count {self.name}: {self.cause}."


class Counter(NamedTuple):
    """One kernel event.

    A shared counter is opened on each CPU of `cpumask`, never on a thread. `cpus` is set on a hybrid
    CPU, to the cores of the counter's type. One that `leads` must come first in its group.
    """

    attr: Attr
    pmu: str = SOFTWARE
    cpus: tuple[int, ...] = ()
    cpumask: tuple[int, ...] = ()
    leads: bool = False


Terms = tuple[tuple[Counter, int], ...]


class Definition(NamedTuple):
    """An event's value is `scale` times the sum of its `terms`, each a counter and a factor.

    Events of one `family` compete for the same counters. `every_core` is false when the user
    asked for one core type of a hybrid CPU. `levels` is set when the name itself fixes them.
    """

    name: str
    source: str
    terms: Terms
    family: str = CORE
    description: str = ""
    mapping: str = ""
    unit: str | None = None
    scale: float = 1
    filtering: Filtering = Filtering.BY_LEVEL
    every_core: bool = True
    levels: str | None = None

    @property
    def counters(self) -> list[Counter]:
        return [counter for counter, _ in self.terms]

    @property
    def cpumask(self) -> tuple[int, ...]:
        """The boxes of one PMU may each serve a different socket, as AMD's memory controllers do."""
        return tuple(sorted({cpu for counter, _ in self.terms for cpu in counter.cpumask}))

    @property
    def scope(self) -> str:
        """A domain smaller than a socket, such as one of its L3 caches, goes by its first CPU."""
        if not (cpus := self.cpumask):
            return "thread"
        return "socket" if len(set(map(sysfs.socket_of, cpus))) == len(cpus) else "cpu"

    def with_flags(self, flags: int) -> "Definition":
        terms = ((c._replace(attr=c.attr.with_flags(flags)), factor) for c, factor in self.terms)
        return self._replace(terms=tuple(terms))

    def on_pmu(self, pmu: str) -> "Definition":
        return self._replace(terms=tuple((c._replace(pmu=pmu), factor) for c, factor in self.terms))


class Wanted(NamedTuple):
    """An event of a request. `braces` numbers its {...} group and `set` its -e option.

    It is `widened` if counted at more levels than were asked for, and `lacks_kernel` if at fewer.
    `levels` holds those that it is counted at, if they make a difference to it.
    """

    name: str
    definition: Definition
    set: int = 0
    braces: int | None = None
    widened: bool = False
    lacks_kernel: bool = False
    levels: str | None = None


def is_hybrid() -> bool:
    return len(sysfs.core_pmus()) > 1


def core_counter(attr: Attr, pmu: sysfs.Pmu | None = None) -> Counter:
    if pmu and pmu.name.startswith("apple_"):
        attr = attr.with_flags(ATTR_EXCLUDE_GUEST)  # m1_pmu_set_event_filter() refuses any event without it.
    return Counter(attr, pmu.name, pmu.cpus) if pmu and is_hybrid() else Counter(attr, CORE)


def each_once(counters: Iterable[Counter]) -> Terms:
    return tuple((counter, 1) for counter in counters)


def encoding(attr: Attr) -> str:
    extras = (
        f",{name}={value:#x}"
        for name, value in [("config1", attr.config1), ("config2", attr.config2)]
        if value
    )
    return f"type={attr.type},config={attr.config:#x}{''.join(extras)}"


def missing_counters() -> str:
    """Why the kernel offers no CPU counters, and what to do."""
    if sysfs.is_virtual_machine():
        return (
            "this virtual machine has no CPU counters. Turn on its virtual PMU, or use bare metal. "
            + OR_SIMULATE
        )
    return (
        "the kernel offers no CPU counters here. In a virtual machine, turn on its virtual PMU; "
        "otherwise see `dmesg | grep -i pmu`. " + OR_SIMULATE
    )
