"""Let go of traced tasks from any state, whatever has gone wrong before.

Each step that the target depends on needs no new descriptor, is repeated if it fails, and is taken
whether or not the one before it worked. Nothing here keeps counts.
"""

import contextlib
import signal
import time
from collections.abc import Callable

from hwmon.kernel import ptrace
from hwmon.kernel.arch import arch
from hwmon.kernel.libc import T, retry
from hwmon.kernel.ptrace import Stop, StopKind, StopQueue, Tracee
from hwmon.session.traced import signal_routing
from hwmon.session.traced.tasks import Process, Task

PATIENCE = 2.0
"""Seconds without any stop after which the tasks that are left are taken to be stuck in the kernel."""


def attempt(step: Callable[..., T], *arguments: object) -> T | None:
    with contextlib.suppress(Exception):
        return retry(step, *arguments)
    return None


def _awaits_a_signal_of_ours(task: Task) -> bool:
    """A hit that has not been reported yet would kill a task that we let go."""
    is_hit = task.watched and attempt(task.tracee.has_pending, signal.SIGTRAP)
    return bool(is_hit or attempt(signal_routing.is_about_to_get_one, task))


class Release:
    """`tasks` is emptied. `adopt` makes a task of an unknown id; `gone` hears each wait status."""

    def __init__(
        self,
        tasks: dict[int, Task],
        stops: StopQueue,
        adopt: Callable[[int], Task],
        gone: Callable[[int, int], None],
    ) -> None:
        self._tasks = tasks
        self._stops = stops
        self._adopt = adopt
        self._gone = gone
        self._held: set[int] = set()
        """Ready to go, once no other thread has a hit that may have reset their SIGTRAP handler."""
        self._may_hold = True

    def begin(self) -> None:
        for backend in {task.program.backend for task in self._tasks.values() if task.program}:
            attempt(backend.restore_code)
        for task in list(self._tasks.values()):
            task.leaving = True
            if task.stop and attempt(task.tracee.is_stopped):
                self._let_go(task)
            else:  # Running, or with a stop that is still to be collected.
                attempt(arch.interrupt, task.tracee)

    def wait(self, patience: float = PATIENCE) -> None:
        try:
            while found := self._next_stop(patience):
                self._on_stop(*found)
        finally:
            self._may_hold = False  # Those that are left are stuck in the kernel, where they hit nothing.
            self._detach_held()

    def must_stay(self) -> bool:
        """A thread that is stuck in the kernel cannot be disarmed until it wakes."""
        return any(task.watched for task in self._tasks.values())

    def _next_stop(self, patience: float) -> tuple[int, Stop] | None:
        if len(self._held) == len(self._tasks):
            self._detach_held()
        return self._stops.next(time.monotonic() + patience if self._tasks else 0)

    def _on_stop(self, tid: int, stop: Stop) -> None:
        self._held.discard(tid)  # It was killed meanwhile.
        if stop.kind is StopKind.GONE:
            self._tasks.pop(tid, None)
            self._gone(tid, stop.status)
            return
        if stop.kind is StopKind.EXECUTED:  # Whichever thread called it, nothing of ours is left.
            self._tasks.pop(attempt(Tracee(tid, self._stops).event_message) or tid, None)
            self._tasks[tid] = Task(Tracee(tid, self._stops), Process(tid, 0, ""), "")
        task = self._tasks.get(tid) or self._adopt(tid)
        task.stop = stop
        task.deliver = stop.signal
        task.leaving = True
        self._let_go(task)

    def _let_go(self, task: Task) -> None:
        tracee = task.tracee
        watched = task.watched
        kind = task.stop and task.stop.kind
        if kind in (StopKind.SPAWNED, StopKind.VFORKED):
            child = attempt(tracee.event_message)
            if child and child not in self._tasks and attempt(ptrace.is_our_tracee, child):
                self._adopt(child)
        number = task.stop.signal if task.stop else 0
        is_claimed = number == signal.SIGTRAP and not task.deliver
        if watched and number and (is_claimed or (task.deliver and attempt(watched.claim_signal, number))):
            task.deliver = 0
            attempt(watched.repair_after_claim)
        if kind is StopKind.PAUSED:
            attempt(task.repair_inherited_signal)
        if kind is StopKind.SIGNAL:
            attempt(signal_routing.restore_code, task)
        if kind is not StopKind.EXITING and _awaits_a_signal_of_ours(task):
            task.stop = None
            if task.deliver:  # The handler's mask may hold the trap back.
                attempt(tracee.interrupt)
            attempt(tracee.resume, task.deliver)
            return
        for step in watched.disarming_steps() if watched else ():
            attempt(step)
        attempt(task.restore_inherited_code)
        if kind in (StopKind.PAUSED, StopKind.SIGNAL):
            attempt(task.resume_wait)
        elif kind is StopKind.SYSCALL:  # Its wait can be restarted only from another kind of stop.
            task.stop = None
            attempt(arch.interrupt, tracee)
            attempt(tracee.resume)
            return
        if self._may_hold and kind is not StopKind.EXITING and task.may_lose_its_handler():
            self._held.add(tracee.tid)
        else:
            self._detach(task)

    def _detach_held(self) -> None:
        while self._held:
            if task := self._tasks.get(self._held.pop()):
                self._detach(task)

    def _detach(self, task: Task) -> None:
        attempt(task.tracee.detach, task.deliver)
        self._tasks.pop(task.tracee.tid, None)
