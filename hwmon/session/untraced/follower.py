"""Count without a tracer.

Totals are exact. So is the row of each thread that was there at the start, and of each later one whose
exit the kernel reports. Any other gets counters as soon as we hear of its birth, and is partial.
"""

import contextlib
import errno
import os
import resource
import struct
from collections.abc import Callable, Collection

from hwmon.counting.inherited import VALUE, InheritedCounters
from hwmon.counting.run_context import RunContext
from hwmon.counting.tally import Tally
from hwmon.counting.thread_table import SamplerSource, ThreadRow, ThreadTable
from hwmon.kernel import perf, process, procfs, ring, sysfs
from hwmon.plan import FOLLOW_NONE
from hwmon.result import Status
from hwmon.session.launch import Child
from hwmon.session.traced import seize
from hwmon.session.untraced.coverage_gaps import EarlyBirths, PrivilegeWatch
from hwmon.session.untraced.task_events import TaskEvents

_TASK_RECORD = struct.Struct("4I8x")
_IDS = struct.Struct("2I")
_MOST_DESCRIPTORS = 8192
_POLL_SECONDS = 0.02


class _LateThread:
    """A thread that was born during the run, and what the kernel has said of its counts."""

    def __init__(self, row: ThreadRow, born: int) -> None:
        self.row = row
        self.born = born
        self.values: dict[int, tuple[int, ...]] = {}


class Untraced:
    """`ended` is called with a target's pid and wait status, which is None if it is unknown."""

    def __init__(
        self,
        run: RunContext,
        table: ThreadTable,
        profiler: SamplerSource | None,
        ended: Callable[[int, int | None], None],
    ) -> None:
        self._profiler = profiler
        self._run = run
        self._table = table
        self._poller = run.poller
        self._ended = ended
        self._follows = run.plan.follow != FOLLOW_NONE and bool(run.counters.groups)
        self._with_rows = bool(run.counters.groups) and not (run.plan.aggregate and self._follows)
        self._families: list[InheritedCounters] = []
        self._family_of_event: dict[int, InheritedCounters] = {}
        self._task_events: TaskEvents | None = None
        self._rows: dict[int, ThreadRow] = {}
        self._late: dict[int, _LateThread] = {}
        self._child: Child | None = None
        self._early_births = EarlyBirths(attaching=bool(run.plan.pids))

    def launch(self, child: Child) -> None:
        self._child = child
        self._listen([child.pid])
        self._count(child.pid, child.pid, from_exec=True)
        self._look_for_threads_of(child.pid)
        child.release()
        child.check_exec()

    def look_ahead(self, pid: int) -> None:
        """There are no files to read."""

    def begin_attaching(self, pids: Collection[int]) -> None:
        self._listen(pids)

    def has_inherited(self, pid: int) -> bool:
        """In doubt, more counters could count it twice. So it gets none, and the total is marked."""
        if self._task_events:
            self._task_events.read()
        if self._follows and not self._early_births.has_counters(pid):
            self._early_births.doubt([pid])
        return self._follows

    def end_attaching(self) -> None:
        self._early_births.attached()

    def attach(self, tid: int, is_named: bool) -> None:
        pid = seize.process_of(tid)
        if is_named:
            self._watch_for_exit(pid)
        self._reach_threads(pid)
        self._look_for_threads_of(pid)

    def _reach_threads(self, pid: int) -> None:
        tried: set[int] = set()
        program = procfs.auxiliary_vector(pid)  # Each exec changes it.
        while unseen := [tid for tid in self._unseen_threads(pid) if tid not in tried]:
            # Only the events tell a thread born to one that we had not reached from one that inherited.
            if tried and not self._task_events:
                break
            tried.update(unseen)
            for tid in unseen:
                self._reach(pid, tid, program)
        new_leader = not (self._early_births.has_counters(pid) or procfs.is_dead(pid))
        if new_leader or (procfs.auxiliary_vector(pid) != program and not procfs.has_exited(pid)):
            unseen.append(pid)  # An exec may have passed this id to a thread that we had not reached.
        self._early_births.doubt(unseen if self._follows else ())

    def serve(self) -> None:
        if self._child:
            pid, status = os.waitpid(self._child.pid, os.WNOHANG)
            if pid:
                self._child = None
                self._ended(pid, status)

    def catch_up(self) -> None:
        if self._task_events:
            self._task_events.read()
        for tid, row in self._rows.items():
            if row.counters:
                row.learn_name(tid)
        if self._families and (self._late or not self._heard_everything()):
            self._table.totals = [family.so_far() for family in self._families]

    def stop(self) -> None:
        for counters in self._run.gate.members:
            counters.switch(False)
        self.catch_up()
        for row in self._rows.values():
            self._table.close(row)
        self._early_births.report(self._table)
        inexact = any(row.status is not Status.COUNTED for row in self._table.rows)
        if self._with_rows and self._follows and (inexact or not self._heard_everything()):
            self._run.log.note(
                "late-threads",
                "Without a tracer, a task that is born during the run has an exact row only if the kernel "
                "reports its exit. Other such rows lack their first moments or are missing; the total has "
                "everything. --follow-pthread uses a tracer, and makes every thread's row exact.",
            )

    def _heard_everything(self) -> bool:
        return bool(self._task_events and not self._task_events.missed)

    def _listen(self, pids: Collection[int]) -> None:
        """That takes descriptors for each thread, CPU and event. Where they are too many, watch /proc."""
        if self._follows:
            PrivilegeWatch(pids, self._run, self._table).start()
        if not (self._with_rows and self._follows):
            return
        cpus = sysfs.online_cpus()
        groups = self._run.counters.groups
        needed = sum(len(procfs.tasks(pid)) for pid in pids) * len(cpus) * (len(groups[0]) + 1)
        affordable = min(_MOST_DESCRIPTORS, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 3)
        if len(groups) == 1 and needed <= affordable:
            with contextlib.suppress(OSError):  # Too little locked memory.
                self._task_events = TaskEvents(cpus, self._poller, self._hear)

    def _look_for_threads_of(self, pid: int) -> None:
        if self._with_rows and self._follows and not self._task_events:
            self._poller.every(_POLL_SECONDS, lambda: self._look_for_threads(pid))

    def _unseen_threads(self, pid: int) -> list[int]:
        present = procfs.tasks(pid)
        if self._task_events:
            self._task_events.read()
        return [tid for tid in present if tid not in self._rows]

    def _look_for_threads(self, pid: int) -> None:
        for tid in self._unseen_threads(pid):
            self._born(pid, pid, tid, pid, self._run.gate.now())
        for tid in {tid for tid, row in self._rows.items() if row.pid == pid} - set(procfs.tasks(pid)):
            self._table.close(self._rows.pop(tid))

    def _reach(self, pid: int, tid: int, program: dict[int, int]) -> None:
        try:
            self._count(pid, tid, from_exec=False)
        except perf.OpenError as error:
            gone = error.errno == errno.ESRCH or procfs.is_dead(tid)
            if not gone and procfs.auxiliary_vector(pid) == program:
                raise
        else:
            self._early_births.reached(tid)

    def _count(self, pid: int, tid: int, from_exec: bool) -> None:
        run = self._run
        table = self._table
        if self._task_events:  # First, or a child that has inherited could go unheard and be counted twice.
            self._task_events.subscribe(tid)
        if self._with_rows:
            row = self._new_row(pid, tid, procfs.lineage(tid).ppid, procfs.comm(tid))
            try:
                table.open(row, tid, from_exec)
            except perf.OpenError:
                table.rows.remove(self._rows.pop(tid))
                raise
        elif self._follows and not from_exec:
            # With only inherited events, a thread may swap them with its child's while we add to a group.
            perf.open_event(perf.DUMMY, tid)
        if self._follows:
            rings = self._task_events.rings if self._task_events else {}
            family = InheritedCounters(run.counters.groups, tid, run.gate, from_exec, rings)
            self._families.append(family)
            self._family_of_event.update(dict.fromkeys(family.events, family))
        if self._profiler:
            self._profiler.open(pid, tid, from_exec, inherit=self._follows)

    def _new_row(self, pid: int, tid: int, ppid: int, comm: str) -> ThreadRow:
        row = self._rows[tid] = self._table.new_row(pid, tid, ppid, comm, procfs.executable(tid))
        return row

    def _hear(self, kind: int, body: bytes, when: int) -> None:
        if kind == ring.PERF_RECORD_FORK:
            pid, parent_pid, tid, parent_tid = _TASK_RECORD.unpack(body)
            self._born(pid, parent_pid, tid, parent_tid, when)
        elif kind == ring.PERF_RECORD_EXIT:
            tid = _TASK_RECORD.unpack(body)[2]
            self._early_births.exited(tid, when)
            if row := self._rows.get(tid):
                self._table.close(row)
        elif kind == ring.PERF_RECORD_READ:
            if late := self._late.get(_IDS.unpack_from(body)[1]):
                self._add_final_count(late, VALUE.unpack(body[_IDS.size :]), when)
        elif kind == ring.PERF_RECORD_COMM:
            pid, tid = _IDS.unpack_from(body)
            if row := self._rows.get(tid):
                row.comm = body[_IDS.size :].partition(b"\0")[0].decode(errors="replace")
                row.command = procfs.executable(pid) or row.command

    def _born(self, pid: int, parent_pid: int, tid: int, parent_tid: int, when: int) -> None:
        if tid in self._rows and self._rows[tid].counters:  # We reached it before we heard of it.
            return
        self._early_births.born(tid, parent_tid, when)
        parent = self._rows.get(parent_tid)
        ppid = parent.ppid if parent and pid == parent_pid else parent_pid
        row = self._new_row(pid, tid, ppid, parent.comm if parent else "")
        row.command = row.command or (parent.command if parent else "")
        row.status = Status.PARTIAL
        self._late[tid] = _LateThread(row, when)
        self._run.log.story(f"task {parent_tid} created {tid}")
        with contextlib.suppress(perf.OpenError):
            self._table.open(row, tid)

    def _add_final_count(self, late: _LateThread, value: tuple[int, ...], when: int) -> None:
        family = self._family_of_event.get(value[-1])
        late.values[value[-1]] = value
        if family and late.values.keys() == family.events:
            reading = family.as_reading(when - late.born, late.values)
            late.values.clear()
            late.row.tallies[None] = Tally({})
            late.row.tallies[None].add_totals(reading)
            late.row.status = Status.COUNTED

    def _watch_for_exit(self, pid: int) -> None:
        def poll() -> None:
            if procfs.has_exited(pid):
                self._ended(pid, process.exit_status(pid, None))

        def hear() -> None:
            self._poller.forget(pidfd)
            self._ended(pid, process.exit_status(pid, pidfd))

        try:
            pidfd = process.open_process(pid)
        except OSError:  # It is gone already, no descriptor is left, or a sandbox forbids the call.
            self._poller.every(_POLL_SECONDS, poll)
        else:
            self._poller.watch(pidfd, hear)
