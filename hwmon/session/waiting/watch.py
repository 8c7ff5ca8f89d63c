"""Every few milliseconds, read each thread's switches, and look at those that sleep inside a region."""

import contextlib
import random
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import TypeVar

from hwmon.counting.off_cpu.log import UNSEEN, OffCpuLog
from hwmon.counting.run_context import RunContext
from hwmon.session.traced.tasks import Task
from hwmon.session.waiting.holders import Holders
from hwmon.session.waiting.sleepers import LockPlace, Sleepers, SleepPlace, call_text
from hwmon.symbols.process.file_cache import SymbolFiles
from hwmon.triggers.backend import Counting, WatchedThread

_PAUSE_AFTER_SLEEPS, _USUAL_PAUSE, _LONGEST_PAUSE = 0.0015, 0.004, 0.03
_LATELY_NS = 1_000_000_000
_PAUSE_PER_COST = 25
"""So looking takes a twenty-fifth of a CPU, until that would make it too rare."""
_MOST_LOOKS, _MOST_LOCKS = 64, 4
"""In one round."""
_TIDY_SECONDS = 1.0

T = TypeVar("T")


class WaitWatch:
    """`tasks` is a live view."""

    def __init__(self, run: RunContext, tasks: Mapping[int, Task], files: SymbolFiles) -> None:
        self._gate, self._poller, self._tasks = run.gate, run.poller, tasks
        self._sleepers = Sleepers(files)
        self.holders = Holders(tasks, self._sleepers, run.poller)
        self._cost = 0.0
        self._slept_at = 0
        run.gate.members.add(self)
        run.poller.after(_USUAL_PAUSE, self._tick)
        run.poller.every(_TIDY_SECONDS, lambda: self._sleepers.keep_only(tasks.values()))

    def switch(self, on: bool) -> None:
        """The gate's call. The time that has just ended was counted if this switches it off."""
        for _, watched, counting in self._counted():
            if (log := counting.tallies.off_cpu).is_following:
                log.cut(watched.take_moves, is_counted=not on)

    def stop(self) -> None:
        """Before the target is let go. A sleep that is not over yet gets its place now."""
        if self._gate.on:
            self._look_at_sleepers(self._read_switches(), len(self._tasks))
        self.holders.close()
        self._sleepers.keep_only(())

    def _counted(self) -> Iterator[tuple[Task, WatchedThread, Counting]]:
        for task in self._tasks.values():
            if (watched := task.watched) and watched.counting:
                yield task, watched, watched.counting

    def _tick(self) -> None:
        began = time.thread_time()
        self.holders.cancel_samples()
        if self._gate.on:
            self._look_at_holders(self._look_at_sleepers(self._read_switches(), _MOST_LOOKS))
        # One round that had to read a file says little about the next.
        self._cost += (min(time.thread_time() - began, 4 * self._cost + 0.000_2) - self._cost) / 8
        least = _PAUSE_AFTER_SLEEPS if time.monotonic_ns() < self._slept_at + _LATELY_NS else _USUAL_PAUSE
        pause = min(max(least, _PAUSE_PER_COST * self._cost), _LONGEST_PAUSE)
        self._poller.after(pause * random.uniform(0.5, 1.5), self._tick)  # Out of step with any timer.

    def _read_switches(self) -> dict[Task, OffCpuLog]:
        """Returns the threads that sleep in a region."""
        now, asleep = time.monotonic_ns(), {}
        for task, watched, counting in self._counted():
            log = counting.tallies.off_cpu
            log.update(watched.take_moves, now)
            self._slept_at = max(self._slept_at, log.slept_at)
            if log.sleep and not task.stop:
                asleep[task] = log
            if log.is_crowded:
                log.compact((*watched.call_edges(), *counting.tallies.calls.edges()))
        return asleep

    def _look_at_sleepers(self, asleep: Mapping[Task, OffCpuLog], most: int) -> dict[LockPlace, list[Task]]:
        """Returns those that wait for each lock which tells its holder. A brief sleep must be caught soon."""
        unseen = [task for task, log in asleep.items() if log.sleep is UNSEEN]
        calls = [(task, call_text(task), asleep[task].has_moved()) for task in _some(unseen, most)]
        for task, text, has_moved in calls:
            with contextlib.suppress(OSError):  # It has ended, or we are out of descriptors.
                if text and not has_moved and (place := self._sleepers.place(task, text)):
                    asleep[task].saw(place, time.monotonic_ns())
        waiters = defaultdict[LockPlace, list[Task]](list)
        for task, log in asleep.items():
            if isinstance(sleep := log.sleep, SleepPlace) and sleep.lock and sleep.lock.owner_at:
                waiters[sleep.lock].append(task)
        return waiters

    def _look_at_holders(self, waiters: Mapping[LockPlace, list[Task]]) -> None:
        for lock in _some(list(waiters), _MOST_LOCKS):
            with contextlib.suppress(OSError):
                self.holders.look(lock, waiters[lock][0], len(waiters[lock]))


def _some(items: list[T], most: int) -> list[T]:
    return items if len(items) <= most else random.sample(items, most)
