"""Deliver a program's own SIGTRAP while its other threads stand still.

A hit in a thread that blocks SIGTRAP resets the whole process's handler until we put it back. A SIGTRAP
that arrived in between would kill the process. For the same reason, none of its threads is let go while
another may have a hit waiting.
"""

import signal
import time
from collections.abc import Callable, Collection

from hwmon.kernel.arch import arch
from hwmon.kernel.poller import Poller
from hwmon.session.traced.tasks import Task

_LOOK_AGAIN = 0.000_5
_MOST_LOOKS = 2000
"""A thread that has not stopped by then is stuck in the kernel, where it hits nothing."""


class TrapDelivery:
    def __init__(self, poller: Poller, resume: Callable[[Task], None]) -> None:
        self._poller = poller
        self._resume = resume
        self._receiver: Task | None = None
        self._is_delivered = False
        self._held: list[Task] = []
        self._leaving: set[Task] | None = None

    def holds(self, task: Task) -> bool:
        """For a stopped task that is ready to run. True if it has to wait, and will be resumed from here."""
        if task is self._receiver:
            if self._is_delivered:  # It has stopped again, at the start of its handler.
                self._receiver = None
                self.release()
                return self.holds(task)
            self._is_delivered = True
            task.tracee.interrupt()
            return False
        is_at_risk = task.deliver == signal.SIGTRAP and task.may_lose_its_handler()
        if self._receiver and (is_at_risk or task.process is self._receiver.process):
            if not is_at_risk and task.tracee.has_pending(signal.SIGTRAP):  # Its hit has yet to be undone.
                if task.deliver:
                    task.tracee.interrupt()
                return False
            self._held.append(task)
            return True
        if is_at_risk:
            self._receiver = task
            self._is_delivered = False
            for other in task.process.tasks - {task}:
                arch.interrupt(other.tracee)
            self._poller.after(0, lambda: self._look(task, _MOST_LOOKS))
        return is_at_risk

    def release(self) -> None:
        held = self._held
        receiver = self._receiver
        self._held = []
        self._receiver = None
        for task in [*held, receiver] if receiver else held:
            self._resume(task)

    def leave_together(self, tasks: Collection[Task], handle_next_stop: Callable[[float], bool]) -> None:
        """`tasks` are all leaving, and have been interrupted. `handle_next_stop` takes a deadline."""
        if not any(task.may_lose_its_handler() for task in tasks):
            self.release()
            return
        self._leaving = ready = set[Task]()
        self.release()
        while not ready.issuperset(tasks) and handle_next_stop(time.monotonic() + _MOST_LOOKS * _LOOK_AGAIN):
            pass
        self._leaving = None
        for task in ready:
            self._resume(task)

    def holds_leaving(self, task: Task) -> bool:
        """As `holds`, for a task that is ready to be let go."""
        if self._leaving is None or not task.may_lose_its_handler():
            return False
        self._leaving.add(task)
        return True

    def _look(self, task: Task, looks_left: int) -> None:
        if task is not self._receiver:
            return
        if task not in task.process.tasks or (self._is_delivered and looks_left < 0):
            self.release()
            return
        if not self._is_delivered and (looks_left <= 0 or all(other.stop for other in task.process.tasks)):
            self._resume(task)
        self._poller.after(_LOOK_AGAIN, lambda: self._look(task, looks_left - 1))
