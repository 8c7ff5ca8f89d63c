"""What to measure, as the command line or the Python API asked for it."""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from hwmon.result import Cache

NO_LIMIT = float("inf")
DEFAULT_SLOWDOWN_LIMIT = 10.0
FREE_NS = 50_000_000
"""What hwmon may add to a thread before the slowdown limit applies."""
FIRST_LOOK_SECONDS = 3.0
"""How long a profile looks at a running process, unless it is told when to end."""
_MAX_SLOWDOWN_LIMIT = 1_000_000


def parse_slowdown_limit(text: str) -> float:
    """A percentage or "none", from the command line or from Python. Raises ValueError."""
    text = text.strip().lower()
    if text == "none":
        return NO_LIMIT
    with suppress(ValueError):
        if 0 <= (percent := float(text.removesuffix("%"))) <= _MAX_SLOWDOWN_LIMIT:
            return percent
    raise ValueError(f"expected a percentage from 0 to {_MAX_SLOWDOWN_LIMIT:,}, such as 10, or none")


class EventRequest(NamedTuple):
    """`sets` holds each -e argument as typed; none means the default events.

    `levels` is "u", "k" or "uk": one entry for all sets, or one for each (--priv-levels).
    `metrics` holds each NAME=FORMULA as typed. `cpus` is set for --system-wide, empty for all CPUs.
    """

    sets: tuple[str, ...] = ()
    levels: tuple[str, ...] = ("u",)
    metrics: tuple[str, ...] = ()
    cpus: tuple[int, ...] | None = None
    tables: str | None = None
    switch_ms: float | None = None
    exact: bool = False


class Follow(NamedTuple):
    """Which new tasks are counted. The patterns select among the programs that an exec starts."""

    pthread: bool = True
    fork: bool = True
    vfork: bool = True
    exec: bool = True
    exec_pattern: str | None = None
    exec_exclude: str | None = None


FOLLOW_ALL = Follow()
FOLLOW_NONE = Follow(pthread=False, fork=False, vfork=False, exec=False)


class Span(NamedTuple):
    """A pfmon trigger: from `start` to `stop`, either of which may be missing.

    `access` is None for code locations, and "r", "w" or "rw" for data.
    """

    start: str | None
    stop: str | None
    repeat: bool = False
    follow: bool = False
    access: str | None = None


class Triggers(NamedTuple):
    """`regions` holds -f names and pfmon spans, in the order given. `chosen` are those that --top added.

    `slowdown_limit` is in percent, and None where the user gave none. `exclude` and `no_inlined` narrow
    the globs. `excluded_from_top` are those of `exclude` that have kept a function from being chosen.
    """

    regions: tuple[str | Span, ...] = ()
    scope: str = "thread"
    engine: str = "auto"
    skip_calls: int = 0
    max_calls: int | None = None
    chosen: frozenset[str] = frozenset()
    slowdown_limit: float | None = None
    exclude: tuple[str, ...] = ()
    no_inlined: bool = False
    excluded_from_top: frozenset[str] = frozenset()


class GateSettings(NamedTuple):
    """When counting is on. `control` is perf stat's fifo:CTL[,ACK] or fd:CTL[,ACK], as typed."""

    delay: float = 0.0
    start: bool = True
    control: str | None = None


class Sampling(NamedTuple):
    """Sample the first event. Without a `period`, hwmon picks one that suits the event.

    `whole_program` is --profile: it samples time instead, on a CPU and off it, and gives the call tree.
    With `stacks`, each sample has its callers. At most so many functions are `suggested` for -f.
    """

    period: int | None = None
    top: int = 10
    per_function: bool = True
    stacks: bool = False
    per_line: bool = False
    whole_program: bool = False
    suggested: int = 5
    exclude: tuple[str, ...] = ()


class Sweep(NamedTuple):
    """The values that an environment variable takes, one in each measurement."""

    name: str
    values: tuple[str, ...]

    @property
    def labels(self) -> list[str]:
        return [f"{self.name}={value}" for value in self.values]


class TraceSettings(NamedTuple):
    """Calls are written to `descriptor`, up to `limit` bytes. `began` is time 0, on the monotonic clock."""

    descriptor: int
    limit: int
    began: int


class Plan(NamedTuple):
    """Either `command` or `pids` is set, or neither when counting system-wide.

    With `pids`, `load` is a command that runs unmeasured, and whose end is that of the run.
    `environment` is None to pass on the one that hwmon was started with. `timeout` and `interval`
    are in seconds. `pin` holds the CPUs that the command is bound to.
    """

    command: tuple[str, ...] = ()
    pids: tuple[int, ...] = ()
    children: bool = False
    load: tuple[str, ...] = ()
    events: EventRequest = EventRequest()
    triggers: Triggers = Triggers()
    follow: Follow = FOLLOW_ALL
    gate: GateSettings = GateSettings()
    sampling: Sampling | None = None
    symbol_files: tuple[str, ...] = ()
    aggregate: bool = False
    split_exec: bool = False
    timeout: float | None = None
    interval: float | None = None
    repeat: int = 1
    pin: tuple[int, ...] = ()
    quiet_command: bool = False
    environment: Mapping[str, str] | None = None
    verbose: bool = False
    top: int | None = None
    """How many of the hottest functions the command adds to the triggers, after a first run."""
    simulate: Mapping[str, Cache] | None = None
    """The caches to model, for a run under Valgrind."""
    label: str | None = None
    swept: tuple[str, str] | None = None
    """A variable and its value, to set in the command's environment."""
    trace: TraceSettings | None = None
    is_forecast: bool = False
    """For -I: attach, note why the processes would not be patched, and leave."""

    def slowdown_limit(self, is_named: bool) -> float:
        """In percent, for a region that the user has named by itself, or for one of a glob or of --top."""
        if self.triggers.slowdown_limit is not None:
            return self.triggers.slowdown_limit
        has_default = self.triggers.engine == "auto" and (self.pids or not is_named)
        return DEFAULT_SLOWDOWN_LIMIT if has_default else NO_LIMIT

    @property
    def counts_parts(self) -> bool:
        """Whether counts are of parts of a thread's run."""
        return bool(self.triggers.regions or self.interval or self.is_forecast)
