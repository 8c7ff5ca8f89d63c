"""The traced processes and threads, and the counting of each."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from hwmon.counting.caveats import Caveat
from hwmon.counting.shared import RowGroup
from hwmon.counting.thread_table import ThreadRow, ThreadTable
from hwmon.kernel.arch import arch
from hwmon.kernel.ptrace import Stop, Tracee
from hwmon.session.traced.restarted_waits import Waits
from hwmon.session.traced.task_records import TaskRecords
from hwmon.session.traced.wait_guard import WaitGuard

if TYPE_CHECKING:
    from hwmon.triggers.backend import Backend, WatchedThread
    from hwmon.triggers.breakpoints.regions import ThreadRegions
    from hwmon.triggers.program import Program

_MOST_CHILDREN_KEPT = 1024
_LATELY = 1.0


class Process:
    """`selected` is false while it runs a program that the --follow-exec patterns leave out."""

    def __init__(self, pid: int, ppid: int, command: str, selected: bool = True) -> None:
        self.pid = pid
        self.ppid = ppid
        self.command = command
        self.selected = selected
        self.tasks: set[Task] = set()
        self.program: Program | None = None
        self.row_group: RowGroup | None = None
        self.traces_its_children = False
        self.wait_guard = WaitGuard()
        self.last_stop = 0.0
        """When one of its threads last went on from a stop that it would not have had without us."""
        self.forked_by: dict[int, int] = {}
        """The thread that made each of its latest children, by the id that it knows them by."""
        self.has_handed_signals = False
        """Whether we have ever sent one on from one of its threads to another."""

    def note_child(self, pid: int, parent_tid: int) -> None:
        self.forked_by[pid] = parent_tid
        if len(self.forked_by) > _MOST_CHILDREN_KEPT:
            del self.forked_by[next(iter(self.forked_by))]

    def has_stopped_lately(self) -> bool:
        return time.monotonic() < self.last_stop + _LATELY

    def guard_waits(self) -> None:
        self.wait_guard.look(task.waits for task in self.tasks if task.waits and not task.stop)

    def thread(self, tid: int | None) -> "Task | None":
        return next((task for task in self.tasks if task.tracee.tid == tid), None)


class Task:
    """One traced thread. It has a row while it is counted, and is `watched` while triggers concern it."""

    def __init__(self, tracee: Tracee, process: Process, comm: str, followed: bool = True) -> None:
        self.tracee = tracee
        self.process = process
        self.comm = comm
        self.followed = followed
        self.first = False
        self.row: ThreadRow | None = None
        self.regions: ThreadRegions | None = None
        self.row_group: RowGroup | None = None
        self.program: Program | None = None
        """Set while triggers concern it."""
        self.leaving = False
        """It is to be detached at its next stop."""
        self.stop: Stop | None = None
        """The stop that we are handling."""
        self.stopped_at = 0
        """When we began to handle it."""
        self.forked_from: list[Backend[WatchedThread]] = []
        """It may be a fork of one of these address spaces, with our changes in its copy of the code."""
        self.repair_inherited_signal: Callable[[], None] = lambda: None
        """In a forked child, it puts back a SIGTRAP handler that a hit had reset. Call it at a pause."""
        self.records: TaskRecords | None = None
        self.waits: Waits | None = None
        self.blocked_carrier: tuple[int, int] | None = None
        """A signal that stands for one that we have put back, and the thread's own mask, which blocks it."""
        self.deliver = 0
        """The signal that it is stopped with, which it is to get."""
        process.tasks.add(self)

    @property
    def watched(self) -> "WatchedThread | None":
        return self.program.backend.threads[self.tracee] if self.program else None

    def add_row(self, table: ThreadTable) -> ThreadRow:
        process = self.process
        self.row = table.new_row(process.pid, self.tracee.tid, process.ppid, self.comm, process.command)
        return self.row

    def may_lose_its_handler(self) -> bool:
        """Whether another thread's hit can reset what its process does with SIGTRAP."""
        return bool(self.watched and self.watched.has_trap_handler and len(self.process.tasks) > 1)

    def restore_inherited_code(self) -> None:
        """Take our traps and jumps out of a forked child's copy of the code. It must be stopped."""
        for backend in self.forked_from:
            backend.clean_copy(self.tracee, is_parent_known=self.process.ppid != 0)
        self.forked_from = []

    def resume_wait(self) -> None:
        """Have the task go on with any system call that its present stop has interrupted."""
        if self.waits:
            self.waits.after_stop(self.deliver, self.leaving)
        elif call := arch.interrupted_call(self.tracee, self.deliver):
            arch.restart_call(self.tracee, call)

    def log_stop(self) -> None:
        """Put the stop that is ending down to hwmon, in the log of time off the CPU.

        The first stop starts that log.
        """
        if not (self.stop and (watched := self.watched) and watched.counting):
            return
        log = watched.counting.tallies.off_cpu
        log.add_stop(self.stopped_at)
        needs_records = not (log.is_following or watched.records_switches)
        if needs_records and self.waits and (event := self.waits.switch_event()) is not None:
            log.follow(self.tracee.tid, event)

    def stops_at_system_calls(self) -> bool:
        if not (waits := self.waits):
            return False
        return bool(waits.current) or (waits.was_followed and self.process.wait_guard.expects_a_signal())

    def unwatch(self, caveat: Caveat, after_exec: bool = False) -> None:
        """After a failure it is still `watched`, for those who must then let it go."""
        if self.program:
            self.log_stop()
            self.program.remove(self.tracee, caveat, after_exec, is_stopped=bool(self.stop))
            self.program = None
            self.tracee.close_status()

    def close_row(self, table: ThreadTable) -> None:
        row = self.row
        regions = self.regions
        self.row = None
        self.regions = None
        if row:
            if regions and row.counters:
                regions.end_spans(row.counters.read())
            if self.row_group:
                self.row_group.rows.discard(row)
            table.close(row)
