"""The traced processes and threads, and the counting of each."""

import contextlib
from typing import TYPE_CHECKING

from hwmon.kernel import editor
from hwmon.kernel.arch import arch
from hwmon.kernel.ptrace import Stop, Tracee
from hwmon.session.books import Books, Row
from hwmon.session.occupancy import Occupancy
from hwmon.session.task_records import TaskRecords
from hwmon.session.waits import Waits
from hwmon.triggers.tally import Caveat

if TYPE_CHECKING:
    from hwmon.triggers.program import Program
    from hwmon.triggers.regions import ThreadRegions
    from hwmon.triggers.space import Space
    from hwmon.triggers.thread import WatchedThread


class Process:
    """`selected` is false while it runs a program that the --follow-exec patterns leave out."""

    def __init__(self, pid: int, ppid: int, command: str, selected: bool = True) -> None:
        self.pid, self.ppid, self.command, self.selected = pid, ppid, command, selected
        self.tasks: set[Task] = set()
        self.program: Program | None = None
        self.occupancy: Occupancy | None = None
        self.traces_its_children = False


class Task:
    """One traced thread. It has a row while it is counted, and is `watched` while triggers concern it."""

    def __init__(self, tracee: Tracee, process: Process, comm: str, followed: bool = True) -> None:
        self.tracee, self.process, self.comm, self.followed = tracee, process, comm, followed
        self.first = False
        self.row: Row | None = None
        self.regions: ThreadRegions | None = None
        self.occupancy: Occupancy | None = None
        self.watched: WatchedThread | None = None
        self.leaving = False
        """It is to be detached at its next stop."""
        self.stop: Stop | None = None
        """The stop that we are handling."""
        self.may_trap = False
        """A debug register or a trap instruction of ours may raise SIGTRAP in it."""
        self.inherited_traps: list[Space] = []
        """It may be a fork of one of these address spaces, with our traps still in its copy of the code."""
        self.records: TaskRecords | None = None
        self.waits: Waits | None = None
        self.deliver = 0
        """The signal that it is stopped with, which it is to get."""
        process.tasks.add(self)

    def add_row(self, books: Books) -> Row:
        process = self.process
        self.row = books.new_row(process.pid, self.tracee.tid, process.ppid, self.comm, process.command)
        return self.row

    def remove_inherited_traps(self) -> None:
        """It must be stopped."""
        for space in self.inherited_traps:
            originals = space.traps.originals
            is_parent_known = self.process.ppid != 0
            if originals and not editor.remove_inherited_traps(self.tracee, originals) and is_parent_known:
                with contextlib.suppress(editor.DeclinedError):
                    editor.reload_code(self.tracee, originals, space.memory.launched)
        self.inherited_traps = []

    def resume_wait(self) -> None:
        """At a stop that may have interrupted a system call."""
        if self.waits:
            self.waits.after_stop(self.deliver, self.leaving)
        elif call := arch.interrupted_call(self.tracee, self.deliver):
            arch.restart_call(self.tracee, call)

    def unwatch(self, caveat: Caveat, new_program: bool = False) -> None:
        """After a failure it is still `watched`, for those who must then let it go."""
        if watched := self.watched:
            watched.stop_counting(caveat, new_program)
            if watched.space.threads == {watched} and self.process.program:
                self.process.program.check_at_end(
                    self.tracee.tid, is_running=bool(self.stop) and not new_program
                )
            watched.space.remove(watched)
            self.watched = None
            self.tracee.close_status()

    def close_row(self, books: Books) -> None:
        row, regions, self.row, self.regions = self.row, self.regions, None, None
        if row:
            if regions and row.meter:
                regions.end_spans(row.meter.read())
            if self.occupancy:
                self.occupancy.part(row)
            books.close(row)
