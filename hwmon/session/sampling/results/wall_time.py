"""All of each thread's time, by path and cause, with the idle threads told apart."""

import re
from collections import defaultdict
from collections.abc import Sequence

from hwmon.result import NOT_SAMPLED, Profile
from hwmon.session.sampling.results.paths import BETWEEN_REGIONS, CallPath, Paths, PathStep
from hwmon.session.sampling.results.tree import Times, largest_functions, largest_nodes
from hwmon.session.sampling.taking.thread import ThreadAccount
from hwmon.symbols.unwinding.places import Stack

_IDLE_SHARE = 0.95
_FEW_SLEEPS = 10
_AWAKE = ("cpu", "runnable")
_MUTEX = re.compile("mutex|rwlock|lll_lock", re.IGNORECASE)


class WallTime:
    """`busy_stacks` has, for each thread, the time of its stacks without any that it idled at."""

    def __init__(self, accounts: Sequence[ThreadAccount], paths: Paths) -> None:
        self._paths = paths
        self._idle_in = [self._idle_path(account) for account in accounts]
        if all(path or not account.samples for path, account in zip(self._idle_in, accounts, strict=True)):
            self._idle_in = [None] * len(accounts)  # Then their waits are all that there is to tell.
        self._by_path: defaultdict[tuple[PathStep, ...], Times] = defaultdict(Times)
        self._threads: list[Times] = []
        self.busy_stacks: list[dict[Stack, float]] = []
        for account, idle_in in zip(accounts, self._idle_in, strict=True):
            self._add(account, idle_in)

    def _add(self, account: ThreadAccount, idle_in: CallPath | None) -> None:
        own = Times()
        busy = defaultdict[Stack, float](float)
        for (stack, recorded), ns in account.times.items():
            path = self._paths.of(stack)
            is_idle = idle_in is not None and recorded != "cpu"
            for times in (own, self._by_path[path.calls]):
                times.add(path.cause(recorded), ns, recorded == "cpu", is_idle)
            if not is_idle and path.calls[-1].name != BETWEEN_REGIONS:
                busy[stack] += ns
        self._threads.append(own)
        self.busy_stacks.append(busy)

    def _idle_path(self, account: ThreadAccount) -> CallPath | None:
        """A thread is idle if it sleeps at one place nearly all its life, for want of work.

        One that waits for a mutex or in a barrier is held up, and so is one that waits for I/O over and over.
        """
        asleep: defaultdict[tuple[CallPath, str], float] = defaultdict(float)
        for (stack, recorded), ns in account.times.items():
            if recorded not in _AWAKE:
                path = self._paths.of(stack)
                asleep[path.up_to_the_c_library(), path.cause(recorded)] += ns
        if not asleep:
            return None
        (path, cause), ns = max(asleep.items(), key=lambda item: item[1])
        if ns < _IDLE_SHARE * sum(account.times.values()) or path.calls[-1].name == NOT_SAMPLED:
            return None
        if path.waits:
            return path if path.calls[-1].name == BETWEEN_REGIONS else None
        if cause == "lock" and any(_MUTEX.search(call.name) for call in path.calls[-3:]):
            return None
        is_held_up = cause in ("lock", "io") and account.sleeps > _FEW_SLEEPS * account.threads
        return None if is_held_up else path

    def add_to(self, profile: Profile) -> Profile:
        threads = tuple(
            row._replace(
                cpu_ns=times.cpu_ns,
                wall_ns=sum(times.split),
                wall_split=times.split,
                idle_in=idle_in.names if idle_in else (),
            )
            for row, times, idle_in in zip(profile.threads, self._threads, self._idle_in, strict=True)
        )
        tree = largest_nodes(self._by_path)
        functions = largest_functions(self._by_path)
        return profile._replace(threads=threads, tree=tree, functions=functions)
