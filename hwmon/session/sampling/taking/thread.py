"""One thread's time: how much was on a CPU, ready and asleep, which is exact, and where, which is sampled."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from hwmon.kernel.ring import PERF_RECORD_MISC_SWITCH_OUT, PERF_RECORD_MISC_SWITCH_OUT_PREEMPT
from hwmon.session.sampling.taking.stacks import IN_KERNEL, OMITTED, UNSAMPLED, shortened_if_many
from hwmon.symbols.unwinding.places import CodePlace, Stack

RUNNING, READY, ASLEEP = range(3)


class Sleep(NamedTuple):
    stack: Stack
    reason: str


NEVER_SEEN = Sleep((UNSAMPLED,), "other")


class ThreadTime:
    """Times are on the clock of the records. While it is not `is_counted`, time passes without being added.

    A look finds any sleep that outlasts the pause between two looks, and a briefer one with a chance that
    grows with its length. So the first kind has its own time, and each of the second stands for one pause.
    """

    def __init__(self, state: int, since: int, is_counted: bool) -> None:
        self.state = state
        self.since = since
        self.is_counted = is_counted
        self.cpu_ns = 0
        self.ready_ns = 0
        self.sleeps = 0
        self.slept_at = 0
        self.switches = 0
        self._asked_at = 0
        self.state_when_asked: int | None = state
        self.waking_ns = 0
        """The part of its sleeps for which it had been woken, and waited for a CPU."""
        self._long: defaultdict[Sleep, float] = defaultdict(float)
        self._long_count: Counter[Sleep] = Counter()
        self._brief_weights: defaultdict[Sleep, float] = defaultdict(float)
        self._brief_ns = 0
        self._slept_in: set[Stack] = set()
        self.seen: Sleep | None = None
        self._seen_at = 0
        self._look_interval_ns = 0

    def switched(self, when: int, flags: int) -> None:
        """A thread that was there before us may have been taken for running when it was ready, or asleep."""
        self.switches += 1
        if not flags & PERF_RECORD_MISC_SWITCH_OUT:
            if self.state == RUNNING:
                self.state = READY
            self.advance(when, RUNNING)
        elif flags & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT:
            self.state = RUNNING
            self.advance(when, READY)
        else:
            self.state = RUNNING
            self.slept_at = when
            self.advance(when, ASLEEP)

    def advance(self, when: int, state: int) -> None:
        if (passed := when - self.since) > 0:
            if not self.is_counted:
                pass
            elif self.state == RUNNING:
                self.cpu_ns += passed
            elif self.state == READY:
                self.ready_ns += passed
            else:
                self._add_sleep(when, passed)
            if self.state_when_asked is None and self._asked_at <= when:
                self.state_when_asked = self.state
            self.since = when
        if self.seen and self._seen_at <= when and not self.state == ASLEEP == state:
            self.seen = None
        self.state = state

    def ask(self, when: int) -> None:
        """Have `state_when_asked` set to its state at that time, once the records have reached it."""
        self._asked_at = when
        self.state_when_asked = None

    def _add_sleep(self, until: int, length: int) -> None:
        self.sleeps += 1
        if not (self.seen and self._seen_at <= until):
            self._brief_ns += length
        elif length >= self._look_interval_ns:
            self._long[self.seen] += length
            self._long_count[self.seen] += 1
        else:
            self._brief_ns += length
            self._brief_weights[self.seen] += self._look_interval_ns

    def saw(self, sleep: Sleep, when: int, interval_ns: int) -> None:
        """Note where a look found it asleep, at a time that the records have not reached yet.

        `interval_ns` is the time between two looks.
        """
        self.seen = sleep._replace(stack=shortened_if_many(sleep.stack, self._slept_in))
        self._slept_in.add(self.seen.stack)
        self._seen_at = when
        self._look_interval_ns = interval_ns

    def asleep(self) -> Iterator[tuple[Sleep, float, float]]:
        """Each place, the time of its sleeps, and their number. A place may come twice."""
        for sleep, ns in self._long.items():
            yield sleep, ns, self._long_count[sleep]
        if brief := self.sleeps - self._long_count.total():
            weights = self._brief_weights or {NEVER_SEEN: 1.0}
            total = sum(weights.values())
            for sleep, weight in weights.items():
                yield sleep, self._brief_ns * weight / total, brief * weight / total


class ThreadAccount:
    """What is kept of a thread, or of several that have ended. `times` has ns by stack and cause."""

    def __init__(self, pid: int, tid: int, comm: str) -> None:
        self.pid = pid
        self.tid = tid
        self.comm = comm
        self.threads = 1
        self.sleeps = 0
        self.switches = 0
        self._ready_ns = 0
        self.samples: Counter[Stack] = Counter()
        self.lost_innermost: Counter[CodePlace] = Counter()
        """Where the samples fell whose stacks have been shortened."""
        self.times: defaultdict[tuple[Stack, str], float] = defaultdict(float)

    def add(self, other: "ThreadAccount") -> None:
        self.threads += other.threads
        self.sleeps += other.sleeps
        self.switches += other.switches
        self.samples.update(other.samples)
        self.lost_innermost.update(other.lost_innermost)
        for key, ns in other.times.items():
            self.times[key] += ns

    def time_in(self, cause: str) -> float:
        return sum(ns for (_, its_cause), ns in self.times.items() if its_cause == cause)

    def rewrite(self, change: Callable[[Stack], Stack]) -> None:
        samples = self.samples
        times = self.times
        self.samples = Counter()
        self.times = defaultdict(float)
        for stack, count in samples.items():
            self.samples[change(stack)] += count
        for (stack, cause), ns in times.items():
            self.times[change(stack), cause] += ns

    def shorten(self, shorter: Mapping[Stack, Stack]) -> None:
        for stack, count in self.samples.items():
            if stack in shorter and stack[0] is not OMITTED:
                self.lost_innermost[stack[0]] += count
        self.rewrite(lambda stack: shorter.get(stack, stack))

    def add_ready_time(self, time: ThreadTime, stack: Stack) -> None:
        """What it has waited for a CPU since the last sample goes to this one."""
        if time.ready_ns > self._ready_ns:
            self.times[stack, "runnable"] += time.ready_ns - self._ready_ns
            self._ready_ns = time.ready_ns

    def add_exact_times(self, time: ThreadTime, in_kernel: dict[Stack, float], period: int) -> None:
        """Share out the exact times. `in_kernel` has the periods that passed without a sample."""
        weights: dict[Stack, float] = dict(self.samples)
        for stack, periods in in_kernel.items():
            weights[stack] = weights.get(stack, 0) + periods
        if not weights:
            weights[(IN_KERNEL,) if time.cpu_ns > 3 * period else (UNSAMPLED,)] = 1
        total = sum(weights.values())
        rest_ready = time.ready_ns - self._ready_ns
        for stack, weight in weights.items():
            self.times[stack, "cpu"] += time.cpu_ns * weight / total
            if rest_ready:
                self.times[stack, "runnable"] += rest_ready * weight / total
        self.sleeps += time.sleeps
        self.switches += time.switches // 2
        for (stack, reason), ns, count in time.asleep():
            waking = min(time.waking_ns * count / time.sleeps, ns)
            self.times[stack, reason] += ns - waking
            if waking:
                self.times[stack, "runnable"] += waking
