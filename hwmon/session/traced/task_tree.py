"""Keep the rows in step with the traced tasks as they are born, call exec and end."""

import contextlib
import fnmatch
import functools
import os
import re
from collections import deque
from collections.abc import Iterable
from typing import TYPE_CHECKING

from hwmon.counting.caveats import Caveat
from hwmon.counting.run_context import RunContext
from hwmon.counting.thread_table import ThreadTable
from hwmon.errors import CannotMeasureError
from hwmon.kernel import procfs, ptrace
from hwmon.kernel.editor import DeclinedError, Editor
from hwmon.kernel.ptrace import StopQueue, Tracee
from hwmon.kernel.sandbox import filters, namespaces
from hwmon.plan import Follow
from hwmon.result import Status
from hwmon.session import tracer_policy
from hwmon.session.traced.restarted_waits import Waits
from hwmon.session.traced.task_records import SmallRings, TaskRecords, is_kernel_worker
from hwmon.session.traced.tasks import Process, Task
from hwmon.symbols.elf.traits import program_traits

if TYPE_CHECKING:
    from hwmon.session.traced.trigger_setup import TriggerSetup


class TaskTree:
    def __init__(
        self, run: RunContext, table: ThreadTable, triggers: "TriggerSetup | None", stops: StopQueue
    ) -> None:
        self.tasks: dict[int, Task] = {}
        self._run = run
        self._table = table
        self._triggers = triggers
        self._stops = stops
        self._recently_ended: deque[Process] = deque(maxlen=16)
        self._follow = run.plan.follow
        self._log = run.log
        self._rings = SmallRings()
        self._recorded_births: set[int] = set()
        """The tasks whose birth the kernel has recorded, and ptrace has not announced."""
        self._unannounced: set[int] = set()
        """The tasks that have stopped or ended, and that ptrace has not announced."""

    def add(self, tracee: Tracee, process: Process, comm: str, followed: bool = True) -> Task:
        task = self.tasks[tracee.tid] = Task(tracee, process, comm, followed)
        return task

    def adopt(self, tid: int) -> Task:
        """A task that no parent has announced, and that is to be let go. Any of our traps may be in it."""
        task = self.add(Tracee(tid, self._stops), Process(tid, 0, ""), "", followed=False)
        task.leaving = True
        processes = {*self._recently_ended, *(other.process for other in self.tasks.values())}
        task.forked_from = [process.program.backend for process in processes if process.program]
        return task

    def keep_records(self, task: Task, asleep: tuple[float, int] | None = None) -> None:
        def mapped(mapping: procfs.Mapping) -> None:
            if task.process.program:
                task.process.program.mapped(mapping)

        poller = self._run.poller
        born = functools.partial(self._birth_recorded, task)
        task.waits = Waits(task.tracee, self._rings, poller, asleep, launched=bool(self._run.plan.command))
        on_mapping = mapped if self._triggers else None
        task.records = TaskRecords(task.tracee.tid, self._rings, poller, born, on_mapping)

    def heard_from(self, tid: int) -> None:
        """A task has stopped or ended before its parent has announced it, so it is not hidden from us."""
        self._unannounced.add(tid)

    def report_hidden_tasks(self) -> None:
        if self._recorded_births - self._unannounced and (self._follow.fork or self._follow.pthread):
            self._table.mark_incomplete(
                "hidden-task",
                "The program started a task with CLONE_UNTRACED, which hides it from tracers, so it is not "
                "counted. --aggregate-results without a trigger counts it; so does -p with its PID.",
            )

    def _birth_recorded(self, parent: Task, tid: int) -> None:
        if tid in parent.tracee.started_for_us:
            parent.tracee.started_for_us.remove(tid)
            return
        if ptrace.is_our_tracee(tid) or is_kernel_worker(tid):
            return
        if ptrace.UNKNOWN_THREAD in parent.tracee.started_for_us and procfs.is_dead(tid):
            parent.tracee.started_for_us.remove(ptrace.UNKNOWN_THREAD)
            return
        self._recorded_births.add(tid)
        if (program := parent.process.program) and parent.watched and not procfs.is_dead(tid):
            program.backend.note_hidden_task(tid)

    def spawned(self, parent: Task, vforked: bool) -> Task | None:
        tid = parent.tracee.event_message()
        if parent.records:
            parent.records.read()
        self._recorded_births.discard(tid)
        self._unannounced.discard(tid)
        pid, ppid, tracer = procfs.lineage(tid)
        if tracer != os.getpid():  # Killed already, and so is its parent perhaps.
            return None
        process = parent.process
        kind = "pthread"
        if pid == tid:
            process.note_child(namespaces.id_seen_by(parent.tracee.tid, tid), parent.tracee.tid)
            process = Process(tid, ppid, process.command, process.selected)
            kind = "vfork" if vforked else "fork"
        followed = parent.followed and not parent.leaving and getattr(self._follow, kind)
        if followed and kind != "pthread" and parent.process.traces_its_children:
            followed = False
            self._table.mark_incomplete(
                "target-uses-ptrace",
                f"{process.command} uses ptrace itself, so its children are left to it and are not counted. "
                "--aggregate-results without a trigger counts them.",
            )
        child = self.add(Tracee(tid, self._stops), process, parent.comm, followed)
        filters.inherit(parent.tracee, child.tracee)
        child.forked_from = [parent.program.backend] if parent.program else []
        if followed and process.selected:
            self._table.open_late(child.add_row(self._table), tid)
        if self._triggers:
            self._triggers.spawn(parent, child, vforked)
        child.leaving = parent.leaving or not (child.followed or child.watched)
        if not child.leaving:
            self.keep_records(child)
        self._log.story(
            f"task {parent.tracee.tid} created {tid} ({kind}){'' if followed else ', not followed'}"
        )
        return child

    def executing(self, pid: int) -> Task:
        """Whichever thread calls exec takes over the leader's id."""
        task = self.tasks[Tracee(pid, self._stops).event_message()]
        if task.tracee.tid != pid:
            if pid in self.tasks:
                self.tasks[pid].stop = None
                self.remove(self.tasks[pid], Caveat.ENDED_INSIDE)
            self.tasks[pid] = self.tasks.pop(task.tracee.tid)
            task.tracee.tid = pid
        return task

    def executed(self, task: Task, is_command: bool) -> None:
        """`is_command` is true for the exec that starts the user's command."""
        process = task.process
        pid = task.process.pid
        if task.records:
            task.records.executed()
        task.unwatch(Caveat.ENDED_INSIDE, after_exec=True)
        process.program = None
        process.command = procfs.executable(pid)
        task.comm = procfs.comm(pid)
        self._log.story(f"task {pid} runs {process.command or task.comm}")
        privileged = not process.command or tracer_policy.gains_privilege(f"/proc/{pid}/exe", pid)
        self._decide_following(task, is_command, privileged)
        task.leaving |= not task.followed
        if not is_command and (self._follow.exec_pattern or self._follow.exec_exclude):
            names = [process.command, task.comm, *procfs.command_line(pid)[:1]]
            process.selected = _is_selected(self._follow, names)
        counted = process.selected and not task.leaving
        if not counted or privileged or (self._run.plan.split_exec and not is_command):
            self._close_row_at_exec(task, is_command)
        if counted and not task.row:
            self._table.open_late(task.add_row(self._table), pid)
        if task.row:
            task.row.comm = task.comm
            task.row.command = process.command
            self._table.learn_rank(pid)
        process.traces_its_children = program_traits(f"/proc/{pid}/exe").uses_ptrace
        if is_command:
            self.keep_records(task)
        if counted and self._triggers:
            self._triggers.exec(task)

    def remove(self, task: Task, caveat: Caveat) -> None:
        """It stays among the tasks until it is disarmed."""
        if task.row:
            task.row.learn_name(task.tracee.tid)
        if task.records:
            task.records.close()
        if task.waits:
            task.waits.close()
        task.unwatch(caveat)
        task.close_row(self._table)
        task.process.tasks.discard(task)
        if task.process.program and not task.process.tasks:
            self._recently_ended.append(task.process)

    def mark_unfinished(self, task: Task) -> None:
        if task.row:
            task.row.status = Status.PARTIAL
            self._log.note(
                "still-running",
                f"{task.comm} (PID {task.process.pid}) outlived the command and is counted only until then. "
                "Attach with -p to count the rest.",
            )

    def _decide_following(self, task: Task, is_command: bool, privileged: bool) -> None:
        pid = task.process.pid
        program = task.process.command
        if task.followed and not (is_command or self._follow.exec):
            task.followed = False
            if task.first:
                self._log.note(
                    "exec-not-followed",
                    f"Counting ended where the command started {task.comm}. Add --follow-exec to go on.",
                )
        if privileged and os.geteuid() != 0:
            self._give_back_privilege(task, is_command)
        elif task.followed and tracer_policy.checks_for_leaks(f"/proc/{pid}/exe", pid):
            self._abandon(task, "target-uses-ptrace", tracer_policy.leak_conflict(program), is_command)

    def _close_row_at_exec(self, task: Task, is_command: bool) -> None:
        if is_command and task.row:  # Up to here it was hwmon's own code.
            self._table.rows.remove(task.row)
        task.close_row(self._table)

    def _give_back_privilege(self, task: Task, is_command: bool) -> None:
        """Having a tracer has cost it its privilege, so it execs again once we have let go."""
        name = task.process.command or task.comm
        self._abandon(task, "privileged-program", tracer_policy.privilege_conflict(name), is_command)
        if task.process.command and program_traits(task.process.command).bits == 64:
            with (
                contextlib.suppress(DeclinedError, PermissionError),
                contextlib.closing(Editor(task.tracee.tid, launched=False)) as editor,
            ):
                editor.repeat_exec(task.tracee)

    def _abandon(self, task: Task, code: str, reason: str, is_command: bool) -> None:
        if is_command:
            raise CannotMeasureError(reason)
        if task.followed:
            self._table.mark_incomplete(code, f"{reason} It ran uncounted.")
        task.followed = False


def _matches(pattern: str, names: Iterable[str]) -> bool:
    """pfmon's users write both 'cc1$' and '*cc1*'."""
    for name in names:
        with contextlib.suppress(re.error):
            if re.search(pattern, name):
                return True
        if fnmatch.fnmatchcase(name, pattern) or fnmatch.fnmatchcase(os.path.basename(name), pattern):
            return True
    return False


def _is_selected(follow: Follow, names: list[str]) -> bool:
    """By the patterns of --follow-exec. `names` are the new program's file, and what it was started as."""
    if follow.exec_exclude and _matches(follow.exec_exclude, names):
        return False
    return not follow.exec_pattern or _matches(follow.exec_pattern, names)
