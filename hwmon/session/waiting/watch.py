"""Every few milliseconds, read each thread's switches, and look at those that sleep inside a region."""

import contextlib
import os
import random
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple, TypeVar

from hwmon.counting.off_cpu.log import OffCpuLog
from hwmon.counting.off_cpu.pieces import UNSEEN
from hwmon.counting.run_context import RunContext
from hwmon.counting.tally import Tallies
from hwmon.session.traced.tasks import Task
from hwmon.session.waiting.holders import Holders
from hwmon.session.waiting.sleepers import LockPlace, Sleepers, SleepPlace
from hwmon.symbols.process.file_cache import SymbolFiles
from hwmon.triggers.backend import WatchedThread

_PAUSE_AFTER_SLEEPS = 0.0015
_USUAL_PAUSE = 0.004
_PAUSE_WHEN_CROWDED = 0.025
_LONGEST_PAUSE = 0.03
_SLOWING = 1.15
_QUICKENING = 0.95
_PAUSE_PER_COST = 15
"""So looking takes a fifteenth of a CPU, until that would make it too rare."""
_MOST_LOOKS_IN_A_ROUND = 64
_MOST_LOCKS_IN_A_ROUND = 4
_CLOSE_LOOK_NS = 400_000
_LEAST_TRIES = 3
_UNSEEN_NS_PER_CLOSE_LOOK = 10_000
"""A thread has had n close looks once its unseen sleeps add up to n squared times this."""
_CHEAP_ROUND = 0.000_2
_FORGET_SECONDS = 1.0

T = TypeVar("T")


class _Followed(NamedTuple):
    task: Task
    watched: WatchedThread
    tallies: Tallies
    log: OffCpuLog


class WaitWatch:
    """Looks at the traced threads on a timer. `tasks` is the tracer's own table, so it stays current."""

    def __init__(self, run: RunContext, tasks: Mapping[int, Task], files: SymbolFiles) -> None:
        self._gate = run.gate
        self._poller = run.poller
        self._tasks = tasks
        self._sleepers = Sleepers(files)
        self.holders = Holders(tasks, self._sleepers, run.poller)
        self._cost = 0.0
        self._quiet_pause = _USUAL_PAUSE
        """The pause while no thread sleeps in a region. It grows while our waking preempts the target."""
        self._recent_sleepers: list[_Followed] = []
        run.gate.members.add(self)
        run.poller.after(_USUAL_PAUSE, self._tick)
        run.poller.every(_FORGET_SECONDS, lambda: self._sleepers.keep_only(tasks.values()))

    def switch(self, on: bool) -> None:
        """The gate calls this. The time that has just ended was counted if it now switches off."""
        for thread in self._threads():
            if thread.log.is_following:
                thread.log.cut(thread.watched.take_moves, is_counted=not on)

    def stop(self) -> None:
        """Call it before the target is let go. A sleep that is not over yet gets its place now."""
        if self._gate.on:
            for thread in self._read_switches():
                self._look_at(thread)
        self.holders.close()

    def _threads(self) -> Iterator[_Followed]:
        for task in self._tasks.values():
            if (watched := task.watched) and watched.counting:
                tallies = watched.counting.tallies
                yield _Followed(task, watched, tallies, tallies.off_cpu)

    def _tick(self) -> None:
        began = time.thread_time()
        if self._gate.on:
            self._look()
        # One round that had to read a file says little about the next.
        self._cost += (min(time.thread_time() - began, 4 * self._cost + _CHEAP_ROUND) - self._cost) / 8
        least = _PAUSE_AFTER_SLEEPS if self._recent_sleepers else self._quiet_pause
        pause = min(max(least, _PAUSE_PER_COST * self._cost), _LONGEST_PAUSE)
        self._poller.after(pause * random.uniform(0.5, 1.5), self._tick)  # Out of step with any timer.

    def _look(self) -> None:
        """A brief sleep would be over by the time that the switches had been read, so those come second."""
        for thread in _random_few(self._recent_sleepers, _MOST_LOOKS_IN_A_ROUND):
            self._look_at(thread)
        self.holders.cancel_samples()
        asleep = self._read_switches()
        for thread in _random_few(
            [thread for thread in asleep if thread.log.sleep is UNSEEN], _MOST_LOOKS_IN_A_ROUND
        ):
            self._look_at(thread)
        waiters = defaultdict[LockPlace, list[Task]](list)
        for thread in asleep:
            if isinstance(sleep := thread.log.sleep, SleepPlace) and sleep.lock and sleep.lock.owner_at:
                waiters[sleep.lock].append(thread.task)
        for lock in _random_few(list(waiters), _MOST_LOCKS_IN_A_ROUND):
            with contextlib.suppress(OSError):
                self.holders.look(lock, waiters[lock][0], len(waiters[lock]))
        for thread in _random_few(list(filter(_needs_a_close_look, self._recent_sleepers)), 1):
            self._look_closely(thread)

    def _look_closely(self, thread: _Followed) -> None:
        """Wait for its next sleeps to begin. Where it shares our CPU, we get that back just as one does."""
        thread.log.close_looks += 1
        tries = 0
        deadline = time.monotonic_ns() + _CLOSE_LOOK_NS
        while tries < _LEAST_TRIES or time.monotonic_ns() < deadline:
            tries += 1
            os.sched_yield()
            self._look_at(thread)

    def _read_switches(self) -> list[_Followed]:
        """Returns the threads that sleep in a region."""
        now = time.monotonic_ns()
        asleep = []
        is_crowded = False
        self._recent_sleepers = []
        for thread in self._threads():
            _, watched, tallies, log = thread
            log.update(watched.take_moves, now)
            if log.has_slept_lately(now):
                self._recent_sleepers.append(thread)
            is_crowded |= log.is_preempted
            if log.sleep:
                asleep.append(thread)
            if log.pieces.is_crowded:
                log.pieces.compact((*watched.call_edges(), *tallies.calls.edges()))
        pause = self._quiet_pause * (_SLOWING if is_crowded else _QUICKENING)
        self._quiet_pause = min(max(pause, _USUAL_PAUSE), _PAUSE_WHEN_CROWDED)
        return asleep

    def _look_at(self, thread: _Followed) -> None:
        task, watched, _, log = thread
        if not (since := log.unseen_sleep()) or task.stop or task.watched is not watched:
            return
        with contextlib.suppress(OSError):  # It has ended, or we are out of descriptors.
            call = self._sleepers.blocked_call(task)
            if not (call and log.unseen_sleep() == since):
                return
            if log.is_inside_since(since, watched.take_moves) and (place := self._sleepers.place(task, call)):
                log.saw(since, place)


def _needs_a_close_look(thread: _Followed) -> bool:
    """Whether enough of its sleep has gone unseen, and it is not in a sleep that has been seen."""
    is_due = thread.log.pieces.unseen_ns > _UNSEEN_NS_PER_CLOSE_LOOK * (thread.log.close_looks + 1) ** 2
    return is_due and not (thread.log.sleep and thread.log.sleep is not UNSEEN)


def _random_few(items: list[T], most: int) -> list[T]:
    return items if len(items) <= most else random.sample(items, most)
