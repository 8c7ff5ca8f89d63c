"""One run's sampling, as its followers and its result see it."""

import contextlib
import os
import time

from hwmon.counting.run_context import RunContext
from hwmon.kernel import perf, procfs, sysfs
from hwmon.plan import Plan, Sampling
from hwmon.result import Profile
from hwmon.session.sampling.results import notes
from hwmon.session.sampling.results.names import PlaceNames, find_late_names
from hwmon.session.sampling.results.profile import hot_places, innermost, make_profile, weigh_places
from hwmon.session.sampling.taking.events import EventOnCpus, Rings, has_frame_chain, news_attr
from hwmon.session.sampling.taking.looks import SleeperLooks
from hwmon.session.sampling.taking.sample_cost import sample_ns, switch_ns
from hwmon.session.sampling.taking.tasks import SampleKind, Tasks
from hwmon.symbols.process.file_cache import SymbolFiles

_READ_SECONDS = 0.05
_READ_SECONDS_WITH_STACKS = 0.01
_MEMORY_CHECK_SECONDS = 2.0
_TIME = perf.Attr(perf.PERF_TYPE_SOFTWARE, perf.PERF_COUNT_SW_TASK_CLOCK, flags=perf.ATTR_EXCLUDE_HV)
_PERIOD_OF_TIME = 1_930_003
"""About 500 samples a second, out of step with timers of whole milliseconds."""
_SHORTEST_TIMER_NS = 10_000
"""perf_swevent_start_hrtimer takes no shorter period."""
_MANY_SWITCHES = 500
_BRIEF_TURN_NS = 200_000
_CPUS_AT_FULL_RATE = 32
"""One process unwinds all samples, so on a larger machine they are rarer."""


class Sampler:
    """The events of one thread, with any descendants, or of some CPUs.

    Samples are taken while the gate is on and the thread is in some region.
    """

    def __init__(
        self, profiler: "Profiler", tid: int, samples: EventOnCpus, news: EventOnCpus, depth: int
    ) -> None:
        self._profiler = profiler
        self.tid = tid
        self._samples = samples
        self._news = news
        self._depth = depth

    def nest(self, change: int) -> None:
        self._depth += change
        self.switch(self._profiler.gate.on)

    def switch(self, on: bool) -> None:
        self._samples.switch(on and self._depth > 0)

    def close(self) -> None:
        self._samples.close()
        self._news.close()
        self._profiler.remove(self)


class Profiler:
    def __init__(self, run: RunContext, plan: Sampling, files: SymbolFiles) -> None:
        self.gate = run.gate
        self._run = run
        self._plan = plan
        self._files = files
        self._always = not run.plan.triggers.regions or run.plan.events.cpus is not None
        self._event, attr, suitable_period = _time() if plan.whole_program else run.counters.sampled()
        self._period = max(plan.period or suitable_period, _SHORTEST_TIMER_NS * attr.is_clock)
        self._is_user_only = bool(attr.flags & perf.ATTR_EXCLUDE_KERNEL)
        with_stacks = plan.stacks or plan.whole_program
        self._rings = Rings(_allowed_cpus(run.plan), attr._replace(sample_period=self._period), with_stacks)
        names_kernel = not plan.whole_program or any("k" in level for level in run.plan.events.levels)
        of_time = self._period if plan.whole_program else None
        self._tasks = Tasks(
            files, SampleKind(of_time, self._is_user_only, names_kernel, has_frame_chain(attr, with_stacks))
        )
        self._tasks.is_counted = run.gate.on
        self._looks = SleeperLooks(self._tasks, self._rings, run.gate.in_use) if plan.whole_program else None
        self._samplers: set[Sampler] = set()
        self._names_so_far = PlaceNames()
        self._began = self._rings.now()
        self._own_cpu_ns = time.thread_time_ns()
        run.gate.members.add(self)
        for rings in self._rings.of_cpu.values():
            for ring in rings:
                run.poller.watch(ring.fd, self._read, edge=True)
        # What lies beyond a sample's copy of the stack must be read while it is still there.
        if self._looks:
            self._look()
        else:
            run.poller.every(_READ_SECONDS_WITH_STACKS if with_stacks else _READ_SECONDS, self._read)
        run.poller.every(_MEMORY_CHECK_SECONDS, self._tasks.limit_memory)

    def open(self, pid: int, tid: int, from_exec: bool, inherit: bool = False) -> Sampler:
        """With `inherit`, the threads and processes that it starts are sampled too."""
        self._tasks.hears_births = inherit
        flags = perf.ATTR_INHERIT * inherit
        sampler = self._open(tid, list(self._rings.attrs), flags, from_exec)
        if not from_exec:
            if tid == pid:
                self._read()
            self._tasks.add_running(pid, tid, self._rings.now())
        return sampler

    def open_on_cpus(self, cpus: list[int]) -> None:
        self._open(-1, cpus, 0, from_exec=False)

    def _open(self, tid: int, cpus: list[int], flags: int, from_exec: bool) -> Sampler:
        rings = self._rings.of_cpu
        about_tasks = news_attr(with_switches=self._plan.whole_program)
        at_exec = perf.ATTR_ENABLE_ON_EXEC * from_exec
        news = EventOnCpus(tid, {cpu: (about_tasks, rings[cpu].news) for cpu in cpus}, flags | at_exec)
        try:
            flags |= at_exec * (self._always and self.gate.on)
            samples = EventOnCpus(
                tid, {cpu: (self._rings.attrs[cpu], rings[cpu].samples) for cpu in cpus}, flags
            )
        except OSError:
            news.close()
            raise
        sampler = Sampler(self, tid, samples, news, int(self._always))
        if not from_exec:
            news.switch(True)
            sampler.switch(self.gate.on)
        self._samplers.add(sampler)
        return sampler

    def remove(self, sampler: Sampler) -> None:
        self._samplers.remove(sampler)
        self._read()
        self._tasks.end(sampler.tid, self._rings.now())

    def switch(self, on: bool) -> None:
        """The gate calls this when counting is switched on or off."""
        for sampler in self._samplers:
            sampler.switch(on)
        self._read()
        self._tasks.count(on)

    def _read(self) -> None:
        self._rings.read(self._tasks.hear)

    def _look(self) -> None:
        assert self._looks
        self._read()
        if self.gate.on:
            self._looks.look()
        self._run.poller.after(self._looks.next_pause(), self._look)

    def stop(self) -> None:
        """Call it before the target is let go. A sleep that is not over yet gets its path now."""
        self._read()
        if self._looks:
            self._looks.look(most=len(self._tasks.threads) or 1)
        self.switch(False)
        self._own_cpu_ns = time.thread_time_ns() - self._own_cpu_ns

    def so_far(self) -> Profile:
        """The profile for an interval's report, which has only the hot functions."""
        self._read()
        samples = innermost(self._tasks.all_accounts())
        self._names_so_far.add(samples)
        return self._empty()._replace(
            samples=samples.total(), hotspots=hot_places(samples, self._names_so_far)
        )

    def profile(self) -> Profile:
        self._read()
        self._tasks.end_all()
        plan = self._plan
        log = self._run.log
        names = PlaceNames()
        accounts = sorted(self._tasks.accounts, key=lambda account: (account.pid, account.tid))
        places = weigh_places(accounts)
        self._files.debuginfod.paused = False
        find_late_names(places, may_download=self._files.debuginfod.has_servers)
        notes.about_taking(self._tasks, self._rings, self._looks, log)
        with self._files.work.watched("Naming the samples", may_be_cut=False):
            names.add(places, with_inlining=plan.stacks or plan.whole_program or plan.per_line)
            return make_profile(self._empty(), accounts, names, plan, log)

    def _empty(self) -> Profile:
        profile = Profile(self._event, self._period, 0, self._tasks.lost, (), ())
        return profile._replace(user_only=self._is_user_only, attached=bool(self._run.plan.pids))

    def has_brief_turns(self) -> bool:
        """Whether a thread leaves its CPU very often.

        Each switch then also delays whoever waits for the thread, by more than a trial can tell.
        """
        return any(
            account.switches > _MANY_SWITCHES and account.time_in("cpu") < _BRIEF_TURN_NS * account.switches
            for account in self._tasks.accounts
        )

    def added_ns(self) -> dict[int, float]:
        """After `profile`: what sampling cost each thread.

        A thread that had to wait for CPUs waited for that work too, and for its share of hwmon's own.
        """
        accounts = [account for account in self._tasks.accounts if account.samples]
        if not accounts:
            return {}
        attr = max(self._rings.attrs.values())
        samples = sum(account.samples.total() for account in accounts)
        is_switching = any(account.switches > _MANY_SWITCHES for account in accounts)
        per_sample = sample_ns(attr)
        per_switch = switch_ns(attr) if is_switching else 0
        added: dict[int, float] = {}
        for account in accounts:
            on_cpu = per_sample * account.samples.total() + per_switch * account.switches
            ready = account.time_in("runnable")
            running = account.time_in("cpu")
            ours = self._own_cpu_ns * account.samples.total() / samples
            waited = min((on_cpu + ours) * ready / (running or 1) + ours, ready)
            side_by_side = max(sum(account.times.values()) / (self._tasks.heard_until - self._began), 1)
            added[account.tid] = max(added.get(account.tid, 0), (on_cpu + waited) / side_by_side)
        return added


def _time() -> tuple[str, perf.Attr, int]:
    """The name, settings and period of the event for time.

    It includes the kernel if this user may sample that.
    """
    period = round(_PERIOD_OF_TIME * max((os.cpu_count() or 1) / _CPUS_AT_FULL_RATE, 1))
    try:
        os.close(perf.open_event(_TIME, 0))
    except perf.OpenError:
        return "task-clock", _TIME.with_flags(perf.ATTR_EXCLUDE_KERNEL), period
    return "task-clock", _TIME, period


def _allowed_cpus(plan: Plan) -> set[int]:
    """The CPUs on which the target may run at first. An MPI rank often has one of a hundred."""
    online = set(sysfs.online_cpus())
    if plan.events.cpus is not None:
        return online.intersection(plan.events.cpus) or online
    allowed = set() if plan.pids else set(plan.pin or os.sched_getaffinity(0))
    for tid in (tid for pid in plan.pids for tid in procfs.tasks(pid)):
        with contextlib.suppress(OSError):
            allowed |= os.sched_getaffinity(tid)
    return allowed & online or online
