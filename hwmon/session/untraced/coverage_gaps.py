"""Notice the tasks that inherited counters miss, so that the total can say so."""

import math
import os
import time
from collections.abc import Collection, Iterable

from hwmon.counting.run_context import RunContext
from hwmon.counting.thread_table import ThreadTable
from hwmon.kernel import procfs
from hwmon.session import tracer_policy

_FIRST_PAUSE = 0.05
_SHARE_OF_RUN = 0.01
_PAUSE_PER_COST = 500


class EarlyBirths:
    """A thread that is born before its parent has counters inherits none. Times are in nanoseconds."""

    def __init__(self, attaching: bool) -> None:
        self._attached_at = math.inf if attaching else 0
        self._has_counters_from: dict[int, int] = {}
        self._in_doubt: set[int] = set()

    def reached(self, tid: int) -> None:
        self._has_counters_from[tid] = time.monotonic_ns()

    def attached(self) -> None:
        self._attached_at = time.monotonic_ns()

    def doubt(self, unexplained: Iterable[int]) -> None:
        self._in_doubt.update(unexplained)

    def born(self, tid: int, parent: int, when: int) -> None:
        attaching = when < self._attached_at
        if parent in self._in_doubt or (attaching and when < self._has_counters_from.get(parent, math.inf)):
            self._in_doubt.add(tid)
        elif attaching:
            self._has_counters_from[tid] = when

    def exited(self, tid: int, when: int) -> None:
        if when < self._attached_at:
            self._in_doubt.discard(tid)
            self._has_counters_from.pop(tid, None)

    def has_counters(self, tid: int) -> bool:
        return tid in self._has_counters_from

    def report(self, table: ThreadTable) -> None:
        if self._in_doubt:
            table.mark_incomplete(
                "born-while-attaching",
                "A thread or a program started while hwmon was attaching, and the total may lack it. Attach "
                "again, or add --follow-pthread, which holds the threads still for that moment.",
            )


class PrivilegeWatch:
    """The kernel takes the counters from a task that starts a setuid program, and tells nobody.

    So this looks at the target's descendants, ever less often as the run grows long.
    """

    def __init__(self, pids: Collection[int], run: RunContext, table: ThreadTable) -> None:
        self._run = run
        self._table = table
        self._poller = run.poller
        self._known = procfs.processes()
        self._family = set(pids)
        self._began = time.monotonic()
        self._first_programs = set(map(procfs.executable, pids)) - {""}

    def start(self) -> None:
        self._poller.after(_FIRST_PAUSE, self._look)

    def _look(self) -> None:
        start = time.thread_time()
        present = procfs.processes()
        parents = {pid: procfs.lineage(pid).ppid for pid in present - self._known}
        while children := [pid for pid, ppid in parents.items() if ppid in self._family]:
            self._family.update(children)
            parents = {pid: ppid for pid, ppid in parents.items() if pid not in self._family}
        self._known = present
        self._family &= present
        # Counters that were opened after the exec stay, and are handed down.
        others = (pid for pid in self._family if procfs.executable(pid) not in self._first_programs)
        if escaped := next(filter(tracer_policy.has_gained_privilege, others), None):
            name = procfs.executable(escaped) or procfs.comm(escaped)
            self._run.log.story(f"task {escaped} has gained privilege and lost its counters")
            self._table.mark_incomplete("privileged-program", _explain(name))
            return
        run_so_far = time.monotonic() - self._began
        cost = time.thread_time() - start
        self._poller.after(max(_FIRST_PAUSE, _SHARE_OF_RUN * run_so_far, _PAUSE_PER_COST * cost), self._look)


def _explain(program: str) -> str:
    if os.geteuid() != 0:
        return f"{tracer_policy.privilege_conflict(program)} It ran uncounted."
    return f"{program} is setuid or setgid, and ran uncounted. With --exec-split-results a tracer counts it."
