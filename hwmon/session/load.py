"""The command of `-p PID COMMAND`. The front runs it, unmeasured, from the moment that counting is on."""

import math
import os
import signal
import threading
import time

from hwmon.events.scheduling.counter_plan import CounterPlan
from hwmon.failure import exit_of, exit_status, keeping_status
from hwmon.plan import Plan
from hwmon.result import Exit, Load, Note, Result
from hwmon.session.guardian.front import Front
from hwmon.session.launch import Child, Inheritance, all_signals_blocked

_POLL_SECONDS = 0.02
_PATIENCE_AFTER_SIGNAL = 1.0
"""Ctrl-C has reached the command too, and a load generator then prints its summary."""


class LoadRunner:
    def __init__(self, front: Front) -> None:
        self._front = front
        self._inheritance = Inheritance(signal.pthread_sigmask(signal.SIG_BLOCK, []))
        self._child: Child | None = None
        self._waiter: threading.Thread | None = None
        self._exit: Exit | None = None

    def run(self, plan: Plan, counters: CounterPlan | None) -> Result:
        self._child = None
        self._waiter = None
        self._exit = None
        self._front.on_counting = lambda: self._start(plan)
        try:
            result = self._front.run(plan, counters)
        except Exception:
            ending = self._wait(to_the_end=not plan.timeout)
            with keeping_status(exit_status(ending) if ending else 0):
                raise
        # A command whose server has gone is about to fail, and its status says so.
        ending = self._wait(to_the_end=bool(result.exit) and not plan.timeout)
        notes = result.notes
        if self._child and not ending:
            message = f"Counting ended before {plan.load[0]} did. It runs on as PID {self._child.pid}."
            notes += (Note("left-running", message),)
        elif ending and exit_status(ending):
            message = (
                f"{plan.load[0]} failed with status {exit_status(ending)}, so the load may be incomplete."
            )
            notes += (Note("load-failed", message),)
        interrupted = result.interrupted or (None if ending else self._front.last_signal)
        return result._replace(load=Load(plan.load, ending), notes=notes, interrupted=interrupted)

    def _start(self, plan: Plan) -> None:
        # The thread keeps them blocked: only a signal that reaches the main thread interrupts its wait.
        with all_signals_blocked():
            if self._front.last_signal:
                return
            self._child = child = Child(plan._replace(command=plan.load), self._inheritance)
            child.release()
            child.check_exec()
            waiter = threading.Thread(target=self._stop_at_its_end, args=[child.pid], daemon=True)
            waiter.start()
            self._waiter = waiter

    def _stop_at_its_end(self, pid: int) -> None:
        self._exit = exit_of(os.waitpid(pid, 0)[1])
        self._front.stop()

    def _wait(self, to_the_end: bool) -> Exit | None:
        deadline = math.inf
        while self._waiter and self._waiter.is_alive() and time.monotonic() < deadline:
            if self._front.last_signal:
                deadline = min(deadline, time.monotonic() + _PATIENCE_AFTER_SIGNAL)
            elif not (to_the_end or self._exit):
                break
            self._waiter.join(_POLL_SECONDS)
        return self._exit
