"""What a measurement returns. Field names are those of the JSON report.

These are named tuples because a dataclass takes five times as long to define, at every start.
Read them by field name: later releases add fields.
"""

import copyreg
import functools
from collections.abc import Callable, Iterable, Mapping
from enum import StrEnum
from typing import Any, NamedTuple


class Status(StrEnum):
    """How far a count can be trusted, best first."""

    COUNTED = "counted"
    APPROXIMATE = "approximate"
    SCALED = "scaled"
    SIMULATED = "simulated"
    PARTIAL = "partial"
    NOT_COUNTED = "not-counted"


_SEVERITY = {status: severity for severity, status in enumerate(Status)}


@functools.lru_cache(maxsize=512)  # Every figure of every row asks, and few ask anything new.
def worst(*statuses: Status) -> Status:
    return max(statuses, key=_SEVERITY.__getitem__, default=Status.COUNTED)


class Note(NamedTuple):
    """A cause and a next step, under a code that scripts can rely on.

    `region` is set if the note is about one region, or about one name that was given to -f.
    """

    code: str
    message: str
    region: str | None = None


class PerCall(NamedTuple):
    """An event's distribution over a region's calls."""

    min: float
    median: float
    p99: float
    max: float


class WallPerCall(NamedTuple):
    """The distribution of the wall time of a region's invocations, in ns."""

    min: float
    median: float
    p99: float
    p999: float
    max: float


class Bucket(NamedTuple):
    """So many invocations took from `low_ns` up to, but not including, `high_ns`."""

    low_ns: int
    high_ns: int
    calls: int


class Spread(NamedTuple):
    """How a count varied over `n` runs or ranks."""

    n: int
    mean: float
    stddev: float
    min: float
    max: float


class Count(NamedTuple):
    """`self` is the value less that of the regions nested inside, where there are several regions.

    It has a status of its own, since it is no better than what was taken from it.
    """

    value: float | None
    status: Status = Status.COUNTED
    coverage: float = 1.0
    per_call: PerCall | None = None
    spread: Spread | None = None
    self: float | None = None
    self_status: Status | None = None

    def at_best(self, status: Status) -> "Count":
        """This count, marked no better than `status`."""
        if _SEVERITY[status] <= _SEVERITY[self.status]:
            return self
        return Count(
            self.value, status, self.coverage, self.per_call, self.spread, self.self, self.self_status
        )

    def with_self(self, own: float | None, status: Status | None) -> "Count":
        """As `_replace`, which takes three times as long."""
        return Count(self.value, self.status, self.coverage, self.per_call, self.spread, own, status)


NOT_COUNTED = Count(None, Status.NOT_COUNTED, 0.0)
ZERO = Count(0)
"""Most calls and nodes have none of a rare event, such as a page fault, and they share this."""


def add_counts(counts: Iterable[Count]) -> Count:
    """Add the counts of rows that ran. A row without a value makes the sum partial."""
    counts = list(counts)
    if len(counts) == 1 and (only := counts[0]).value is not None and only.coverage == 1:
        return Count(only.value, only.status, only.coverage)
    values = [count.value for count in counts if count.value is not None]
    if not values:
        return NOT_COUNTED
    total = sum(values)
    statuses = {Status.PARTIAL if count.value is None else count.status for count in counts}
    coverage = min(count.coverage for count in counts if count.value is not None)
    if coverage < 1 and total:
        coverage = sum((count.value or 0) * count.coverage for count in counts) / total
    return Count(total, worst(*statuses), coverage)


class Event(NamedTuple):
    """`unit` is "ns" for time and None for plain counts; `scope` is thread, cpu or socket.

    `levels` is "k" or "uk" for an event that could be counted at user level alone, and was not.
    """

    name: str
    unit: str | None = None
    scope: str = "thread"
    levels: str | None = None


class Site(NamedTuple):
    """A place where a region starts or stops.

    `kind` is function, clone, openmp, coroutine, inline, ifunc, line, address or data.
    """

    symbol: str
    object: str
    kind: str


class WallSplit(NamedTuple):
    """Wall time by its cause, in ns. A thread that spins in OpenMP or MPI is waiting, and not under `cpu`."""

    cpu: int = 0
    runnable: int = 0
    lock: int = 0
    condition: int = 0
    io: int = 0
    poll: int = 0
    sleep: int = 0
    hwmon: int = 0
    other: int = 0


def add_splits(splits: Iterable[WallSplit]) -> WallSplit:
    return WallSplit(*map(sum, zip(*splits, strict=True)))


class Blocked(NamedTuple):
    """A place where threads slept. `reason` is a field of `WallSplit`, and `call` the system call.

    `path` is outermost first, and ends with the function that the program called in its C library.
    `wall_ns` is `approximate` if it has a share of sleeps that were too brief to be looked at.
    """

    reason: str
    call: str
    path: tuple[str, ...]
    wall_ns: int
    status: Status = Status.COUNTED


PLACES_KEPT = 10
"""Of `blocked_in`, and of a lock's waiters and its holders."""


class Thread(NamedTuple):
    """One row. `command` is the program that the thread ran, and `rank` is set in merged results.

    `wait_ns` is its time in the region's OpenMP waits and blocking MPI calls, spinning or asleep, and
    `work_ns` its time on a CPU outside those. Both are None where they were not measured.
    `wall_status` says how far these times can be trusted. `held_ns` is the part of `wall_ns` for which hwmon
    is known to have held the thread, for its set-up or at a stop.
    `wall_split` adds up to `wall_ns`, and `estimated_parts` names those of its parts that are estimates.
    """

    pid: int
    tid: int
    ppid: int
    comm: str
    calls: int | None
    wall_ns: int
    counts: Mapping[str, Count]
    metrics: Mapping[str, float] = {}
    command: str = ""
    rank: int | None = None
    cpu_ns: int = 0
    wait_ns: int | None = None
    work_ns: int | None = None
    wall_status: Status = Status.COUNTED
    held_ns: int | None = None
    wall_split: WallSplit | None = None
    estimated_parts: tuple[str, ...] = ()


class Shared(NamedTuple):
    """Counts that no thread owns. `id` numbers the CPU or socket, and `cpu` is where they were read."""

    scope: str
    id: int
    cpu: int
    counts: Mapping[str, Count]
    metrics: Mapping[str, float] = {}
    host: str | None = None


SLOWEST_KEPT = 10


class InnerRegion(NamedTuple):
    """The calls of a region that ran within one call of another, at any depth."""

    name: str
    calls: int
    wall_ns: int


class SlowCall(NamedTuple):
    """One invocation. `start_ns` is since the run began, and `unix_time` is that instant in seconds.

    `counts` are the calling thread's. `held_ns` is the part of `wall_ns` for which hwmon is known to have
    held the thread. `rank` is set in merged results, and `run`, from 1, where there were several.
    `blocked_in` and `inside` have the longest first.
    """

    start_ns: int
    unix_time: float
    wall_ns: int
    pid: int
    tid: int
    comm: str
    counts: Mapping[str, Count]
    held_ns: int = 0
    rank: int | None = None
    run: int | None = None
    wall_split: WallSplit | None = None
    estimated_parts: tuple[str, ...] = ()
    blocked_in: tuple[Blocked, ...] = ()
    inside: tuple[InnerRegion, ...] = ()


class Total(NamedTuple):
    """`calls` adds up the threads. `invocations` is how often the program called the function.

    `spreads` says how each count, metric and time varied over runs. `per_thread` stands in for the threads'
    rows where those are left out.
    `wall_histogram` has the buckets that are not empty, lowest first, and `slowest_calls` the slowest first.
    """

    calls: int | None
    wall_ns: int
    counts: Mapping[str, Count]
    metrics: Mapping[str, float] = {}
    wait_ns: int | None = None
    work_ns: int | None = None
    invocations: int | None = None
    wall_per_call: WallPerCall | None = None
    wall_histogram: tuple[Bucket, ...] = ()
    slowest_calls: tuple[SlowCall, ...] = ()
    spreads: Mapping[str, Spread] = {}
    per_thread: Mapping[str, Spread] = {}
    wall_status: Status = Status.COUNTED
    held_ns: int | None = None
    wall_split: WallSplit | None = None
    estimated_parts: tuple[str, ...] = ()
    blocked_in: tuple[Blocked, ...] = ()


class RankTotal(NamedTuple):
    """One rank's part of a region in a merged result."""

    rank: int
    host: str
    total: Total
    active_ns: int | None = None


class Region(NamedTuple):
    """`overhead` is what the trigger itself adds to each event per call. It is never subtracted.

    `active_ns` is the time during which any thread was inside, where that is known.
    `calls_status` says how far the numbers of calls can be trusted.
    `overhead_ns` estimates how much of the total's `wall_ns` is hwmon's own, and `mostly_overhead` says that
    this is more than half. `most_overhead_ns` is the most that hwmon may account for.
    `handed_off_ns` estimates the CPU time of each thread that worked for the region without entering it.
    `throttled` says that the slowdown limit cut its measuring short.
    It `is_named` unless a glob has matched it, or --top has chosen it.
    """

    name: str | None
    engine: str | None
    sites: tuple[Site, ...]
    threads: tuple[Thread, ...]
    total: Total
    shared: tuple[Shared, ...] = ()
    overhead: Mapping[str, float] = {}
    active_ns: int | None = None
    calls_status: Status | None = None
    own_cost: Mapping[str, float] = {}
    overhead_ns: int | None = None
    mostly_overhead: bool = False
    ranks: tuple[RankTotal, ...] = ()
    handed_off_ns: tuple[int, ...] = ()
    throttled: bool = False
    most_overhead_ns: int | None = None
    is_named: bool = True


class Busiest(NamedTuple):
    """The thread that worked longest, and that any others of its team or job therefore waited for."""

    pid: int
    tid: int
    comm: str
    work_ns: int
    rank: int | None = None


class Node(NamedTuple):
    """The calls of the last region of `path` that were made inside the others, summed over threads.

    Its times are as those of a thread. `active_ns` is the time during which any thread was in it, and
    `per_thread` has the spread of the work over the threads that were.
    """

    path: tuple[str, ...]
    calls: int
    wall_ns: int
    counts: Mapping[str, Count]
    calls_status: Status = Status.COUNTED
    wall_status: Status = Status.COUNTED
    work_ns: int | None = None
    wait_ns: int | None = None
    active_ns: int | None = None
    wall_split: WallSplit | None = None
    estimated_parts: tuple[str, ...] = ()
    metrics: Mapping[str, float] = {}
    per_thread: Mapping[str, Spread] = {}
    busiest: Busiest | None = None


class LockPath(NamedTuple):
    """So much of a lock's waiting was at this path, or while its holder was there. It is outermost first."""

    path: tuple[str, ...]
    wait_ns: int


class Lock(NamedTuple):
    """One that threads slept for inside regions. `name` is its symbol, and `regions` has each one's wait.

    `holders` covers only the waiting for which the holder was seen, and is an estimate.
    """

    name: str | None
    address: int
    pid: int
    wait_ns: int
    waiters: tuple[LockPath, ...] = ()
    holders: tuple[LockPath, ...] = ()
    status: Status = Status.COUNTED
    regions: Mapping[str, int] = {}
    rank: int | None = None


def time_status(region: Region, row: Thread | Total | Node) -> Status:
    """That of a row's wall time, work and waiting. A time is no surer than the calls that it sums."""
    calls = region.calls_status or Status.COUNTED
    if isinstance(row, Node) and row.calls_status is not Status.NOT_COUNTED:
        calls = row.calls_status
    if calls is Status.NOT_COUNTED and row.wall_ns:  # Inlined code has a time even without a number of calls.
        calls = Status.APPROXIMATE
    return worst(row.wall_status, calls, Status.PARTIAL if region.throttled else Status.COUNTED)


class Hotspot(NamedTuple):
    """The samples that fell in one function, or at one `address` or on one `line` of it.

    A line's `function` is the one whose source it is in. If that was inlined, `inlined_into` is the function
    that holds the code. `text` is the line itself, where its file could be read.
    `counts` has each event of a simulated run, where `samples` is that of the first.
    """

    function: str
    object: str
    samples: int
    address: int | None = None
    file: str | None = None
    line: int | None = None
    text: str | None = None
    inlined_into: str | None = None
    counts: Mapping[str, int] = {}


def label_of(function: str, path: str) -> str:
    """In a call path, code without a name goes by its file."""
    if function != UNKNOWN or path == UNKNOWN:
        return function
    return f"[unknown in {path.rpartition('/')[2].strip('[]')}]"


class ProfileNode(NamedTuple):
    """A call path, outermost first, with all that it called, summed over threads.

    `cpu_ns` is its time on a CPU, spinning included. `idle_ns` is the part of `wall_ns` that idle threads
    slept through. `object` holds the code of the path's last function, which may be `inlined` there.
    """

    path: tuple[str, ...]
    cpu_ns: int
    wall_ns: int
    wall_split: WallSplit
    idle_ns: int = 0
    object: str = ""
    inlined: bool = False


class ProfileFunction(NamedTuple):
    """One function over all of its paths, with its callees. `self_ns` is the CPU time of its own code.

    `wall_ns` leaves out what idle threads slept through.
    A simulated run has no times, but `counts` and `self_counts` of each event.
    """

    function: str
    object: str
    cpu_ns: int = 0
    wall_ns: int = 0
    self_ns: int = 0
    counts: Mapping[str, int] = {}
    self_counts: Mapping[str, int] = {}


class ThreadProfile(NamedTuple):
    """`samples` counts all of the thread's samples; `hotspots` holds the top ones, most first.

    The times are those of --profile. An idle thread has the path at which it slept as `idle_in`.
    `threads` is above 1 in a row that adds up ended threads of one name, whose `tid` is 0.
    """

    pid: int
    tid: int
    comm: str
    samples: int
    hotspots: tuple[Hotspot, ...]
    rank: int | None = None
    cpu_ns: int | None = None
    wall_ns: int | None = None
    wall_split: WallSplit | None = None
    idle_in: tuple[str, ...] = ()
    threads: int = 1


class Candidate(NamedTuple):
    """A function as -f takes it. `share` of the time is inside it, and inside no candidate that it calls."""

    function: str
    share: float
    excluded_by: tuple[str, ...] = ()


class Profile(NamedTuple):
    """Where samples fell. `stacks` maps "thread;outermost;...;innermost" to its samples.

    `tree` has the largest call paths, each before those below it, and `functions` the largest functions.
    `unnamed_percent` of the samples fell in code without a name, and the stacks of `cut_short_percent` do not
    reach their thread's root. `suggested` are worth giving to -f, and cover `suggested_percent` of the time.
    `candidates` has them with their shares, and those that --exclude has kept out.
    """

    event: str
    period: int
    samples: int
    lost: int
    hotspots: tuple[Hotspot, ...]
    threads: tuple[ThreadProfile, ...]
    stacks: Mapping[str, int] = {}
    user_only: bool = False
    tree: tuple[ProfileNode, ...] = ()
    functions: tuple[ProfileFunction, ...] = ()
    unnamed_percent: float | None = None
    cut_short_percent: float | None = None
    suggested: tuple[str, ...] = ()
    suggested_percent: float | None = None
    attached: bool = False
    candidates: tuple[Candidate, ...] = ()


class Exit(NamedTuple):
    """Both fields are None when an attached target ended and the kernel did not say how."""

    code: int | None
    signal: int | None


class Load(NamedTuple):
    """The command that ran unmeasured while hwmon was attached. `exit` is None if it had not ended."""

    command: tuple[str, ...]
    exit: Exit | None


class Machine(NamedTuple):
    host: str
    cpu: str
    kernel: str
    rank: int | None
    hwmon: str


class Cache(NamedTuple):
    """`size` and `line` are in bytes."""

    size: int
    ways: int
    line: int


class Simulator(NamedTuple):
    """What gave simulated counts: its name with its version, and its caches `l1i`, `l1d` and `ll`."""

    name: str
    caches: Mapping[str, Cache]


class BudgetCheck(NamedTuple):
    """One budget in one region. `outcome` is passed, failed or unknown. Times are in ns."""

    region: str | None
    figure: str
    budget: float
    value: float | None
    status: Status
    outcome: str
    message: str


class Result(NamedTuple):
    """`exit` is None while the target still runs; `interrupted` is the signal that ended hwmon early.

    `added_ns` estimates what hwmon added to the busiest thread, of which `setup_ns` went on finding and
    patching functions. `slowdown_percent` is the rest, against the time that the thread would have taken
    alone. Where that cannot be known it is None, and `slowdown_status` is not-counted.
    `environment` has the settings of OpenMP and other thread pools, and the CPUs allowed as "affinity".
    `whole_counts` are those of all threads, in regions or not, where there are several regions.
    `locks` has the longest wait first.
    """

    command: tuple[str, ...]
    exit: Exit | None
    elapsed_ns: int
    events: tuple[Event, ...]
    regions: tuple[Region, ...]
    notes: tuple[Note, ...]
    machine: Machine
    pid: int | None = None
    profile: Profile | None = None
    runs: int = 1
    interrupted: int | None = None
    load: Load | None = None
    tree: tuple[Node, ...] = ()
    slowdown_percent: float | None = None
    slowdown_status: Status | None = None
    added_ns: int | None = None
    simulator: Simulator | None = None
    label: str | None = None
    environment: Mapping[str, str] = {}
    setup_ns: int | None = None
    whole_counts: Mapping[str, int] = {}
    locks: tuple[Lock, ...] = ()
    budgets: tuple[BudgetCheck, ...] = ()


def _reduced(row: tuple[object, ...]) -> tuple[Callable[..., Any], tuple[object, ...]]:
    return tuple.__new__, (type(row), row[:])


# The guardian sends these by the thousand, and pickle's own way with a named tuple takes twice as long.
for _kind in (
    *(Bucket, Busiest, Count, InnerRegion, Node, PerCall, Region),
    *(Site, SlowCall, Spread, Thread, Total, WallSplit),
):
    copyreg.pickle(_kind, _reduced)

UNSAVED_FIELDS: Mapping[type, tuple[str, ...]] = {
    Thread: ("cpu_ns",),
    Region: ("own_cost", "handed_off_ns"),
    Profile: ("stacks", "user_only", "candidates"),
}
"""Those that JSON leaves out. `own_cost` estimates all that hwmon added to each of a region's events."""
UNKNOWN = "[unknown]"
KERNEL, GENERATED = "[kernel]", "[jit]"
"""The objects of the hotspots that are in no file."""
CUT_SHORT, NOT_SAMPLED = "[cut short]", "[not sampled]"
"""They begin a path whose outer part is unknown, and one of which nothing is known."""
OPENMP_BARRIER, OPENMP_LOCK = "[OpenMP barrier]", "[OpenMP lock]"
"""They end a path that waits inside the runtime."""
LEFT_OUT = "[...]"
"""It stands for the rare inner calls of a long run."""
NOT_PATCHED = "not-patched"
SET_UP_CUT_SHORT = "set-up-cut-short"
NEVER_FIRED = "trigger-never-fired"
"""The code of the note that makes a successful target exit with status 125."""
FIRED_IN_NO_RANK = "fired-in-no-rank"
"""The code of the note that makes --report exit with status 125."""
NO_HOT_FUNCTION = "no-hot-function"
"""The code of the note that makes --top exit with status 125."""
TREE_CUT = "tree-cut"
"""The code of the note that the call tree lacks some paths."""
TIMES_APPROXIMATE = "times-approximate"
"""The code of the note that some times are marked because of hwmon's own cost."""
RANK_FILE = "rank-file"
"""The code of the note that a rank has added its number to the name of a file."""
