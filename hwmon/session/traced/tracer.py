"""Follow the target through ptrace: take each stop, hand it on, and let the task go again."""

import contextlib
import math
import mmap
import os
import signal
import time
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

from hwmon.counting.caveats import Caveat
from hwmon.counting.run_context import RunContext
from hwmon.counting.thread_table import ThreadRow, ThreadTable
from hwmon.errors import CannotMeasureError
from hwmon.kernel import perf, procfs, ptrace
from hwmon.kernel.arch import arch
from hwmon.kernel.ptrace import Stop, StopKind, StopQueue, Tracee
from hwmon.session import tracer_policy
from hwmon.session.launch import Child
from hwmon.session.traced import release, restarted_waits, seize, signal_routing
from hwmon.session.traced.task_tree import TaskTree
from hwmon.session.traced.tasks import Process, Task
from hwmon.session.traced.trap_delivery import TrapDelivery
from hwmon.symbols.elf.traits import program_traits

if TYPE_CHECKING:
    from hwmon.session.traced.trigger_setup import TriggerSetup

_TURN = 0.002
"""Seconds of handling stops before timers, rings and the front process get a turn."""
_LINGER = 0.000_1
"""Seconds to poll for the next hit of a hot trigger, since sleeping and waking cost more than a hit."""
_ORPHAN_PATIENCE = 1.0
_SETTLE_SECONDS = 0.25
_RESERVE = 8 << 20
_TRAP = signal.SIGTRAP.value
_IDLE = (StopKind.PAUSED, StopKind.JOB_CONTROL)


class Tracer:
    """`ended` is called with a target's pid and wait status, which is None if it is lost from sight."""

    def __init__(
        self,
        run: RunContext,
        table: ThreadTable,
        triggers: "TriggerSetup | None",
        ended: Callable[[int, int | None], None],
    ) -> None:
        poller = run.poller
        self._run = run
        self._table = table
        self._triggers = triggers
        self._poller = poller
        self._ended = ended
        self.stop_count = 0
        ptrace.signal_keeper.is_on = bool(triggers and triggers.may_patch)
        self._stops = StopQueue()
        self._tree = TaskTree(run, table, triggers, self._stops)
        self._tasks = self._tree.tasks
        self._named: set[Process] = set()
        self._child: Child | None = None
        self._command_started = False
        self._command_ended = False
        self._unclaimed: dict[int, Stop] = {}
        """New tasks that stopped before their parent told us of them."""
        self._last_hit = 0.0
        self._turn_booked = False
        self.release = release.Release(self._tasks, self._stops, self._tree.adopt, self._on_wait_status)
        self._trap_delivery = TrapDelivery(poller, self._resume_held)
        self._reserve = mmap.mmap(-1, _RESERVE, mmap.MAP_PRIVATE)
        """Given up before letting go, in case it is memory that has run out."""
        if triggers:
            poller.every(_SETTLE_SECONDS, lambda: triggers.settle_active_times(self._tasks.values()))
            triggers.watch(self._tasks)

    def launch(self, child: Child) -> None:
        self._child = child
        tracee = Tracee(child.pid, self._stops)
        try:
            tracee.seize()
        except PermissionError:
            raise seize.explain_refusal(child.pid, launched=True) from None
        task = self._tree.add(tracee, Process(child.pid, os.getpid(), ""), "")
        task.first = True
        self._table.open(task.add_row(self._table), child.pid, from_exec=True)
        child.release()
        while not (self._command_started or self._command_ended) and (found := self._stops.next(math.inf)):
            self._handle(*found)
        if self._command_ended:
            child.check_exec()

    def look_ahead(self, pid: int) -> None:
        if procfs.executable(pid):  # Any thread but the leader may well end while we read through it.
            tracer_policy.refuse_leak_checker(pid)
            if self._triggers:
                self._triggers.look_ahead(pid)

    def begin_attaching(self, pids: Collection[int]) -> None:
        self._command_started = True
        if self._triggers:
            self._triggers.begin_attaching()

    def has_inherited(self, pid: int) -> bool:
        return procfs.lineage(pid).tracer == os.getpid()

    def end_attaching(self) -> None:
        """Nothing is missed while a tracer attaches."""

    def attach(self, tid: int, is_named: bool) -> None:
        pid = seize.process_of(tid)
        root = Process(pid, procfs.lineage(pid).ppid, "")
        if is_named:
            self._named.add(root)
        try:
            self._attach(root, tid if is_named else None)
        except (CannotMeasureError, perf.OpenError, ProcessLookupError):  # The run may go on without it.
            for task in root.tasks:
                task.leaving = True
            raise
        self.serve()

    def _attach(self, root: Process, named: int | None) -> None:
        pid = root.pid
        rows_before = len(self._table.rows)
        asleep = {tid: restarted_waits.asleep_since(tid) for tid in procfs.tasks(pid)}
        seized: dict[int, Tracee] = {}
        began = time.monotonic_ns()
        try:
            seize.seize_all(pid, seized, self._stops)
        finally:
            for tid, tracee in seized.items():
                self._tree.add(tracee, root, "").first = tid == named
        tasks = {tid: self._tasks[tid] for tid in seized}
        for tid, task in tasks.items():
            task.comm = procfs.comm(tid)
            self._tree.keep_records(task, asleep.get(tid))
        living = next(filter(procfs.executable, seized), None)
        if living is None:
            raise seize.already_exited(pid)
        tracer_policy.refuse_leak_checker(living)
        self._table.learn_rank(pid)
        root.command = procfs.executable(living)
        root.traces_its_children = program_traits(f"/proc/{living}/exe").uses_ptrace
        for tid, task in tasks.items():
            try:
                self._table.open(task.add_row(self._table), tid)
            except perf.OpenError:
                if not procfs.is_dead(tid):
                    raise
                self._table.rows.pop()
        if self._triggers:
            self._pause_one()
            stops = {tid: stop.kind for tid, stop in self._stops.postponed if tid in seized}
            idle = [seized[tid] for tid in stops if stops[tid] in _IDLE]
            for tracee in idle:
                with contextlib.suppress(ProcessLookupError):
                    tasks[tracee.tid].resume_wait()
            self._triggers.attach(root, seized[living], next(iter(idle), None))
            self._triggers.arm([self._tasks[tid] for tid in stops], idle)
        for row in self._table.rows[rows_before:]:
            row.began = began
            row.tallies.held_ns = time.monotonic_ns() - began
            if self._triggers:
                row.tallies.setup_ns = row.tallies.held_ns

    def serve(self) -> None:
        """Handle stops for one turn."""
        self._collect_all()
        end = time.monotonic() + _TURN
        while (now := time.monotonic()) < end or self._stops.postponed:
            if found := self._stops.next():
                self._handle(*found)
            elif now - self._last_hit > _LINGER:
                return
            else:
                os.sched_yield()
        if not self._turn_booked:
            self._turn_booked = True
            self._poller.after(0, self._next_turn)

    def catch_up(self) -> None:
        """Bring the rows up to date for a snapshot, while the threads run on."""
        for tid, task in self._tasks.items():
            if task.row:
                task.row.learn_name(tid)
            if task.watched:
                task.watched.drain_for_snapshot()

    def has_had_calls(self, calls: int) -> bool:
        """Whether every thread that has entered a region has made that many calls."""
        self._drain()
        progress = {
            task.regions.tallies.has_had_calls(calls) for task in self._tasks.values() if task.regions
        }
        return True in progress and False not in progress

    def has_open_calls(self) -> bool:
        """Whether any thread is inside a region now."""
        self._drain()
        rows = (row for row in self._table.rows if row.counters)
        return any(tally.inside for row in rows for tally in row.tallies.values())

    def stop(self) -> None:
        """End the counting of every task, and let go of those that stop in good time."""
        if self._triggers:
            self._triggers.stop_watching()
        for backend in {task.program.backend for task in self._tasks.values() if task.program}:
            backend.stop_threads_before_leaving()
            backend.restore_code()
        for task in self._tasks.values():
            task.leaving = True
            arch.interrupt(task.tracee)
        self._trap_delivery.leave_together(self._tasks.values(), self._handle_next)
        while self._tasks and self._handle_next(time.monotonic() + release.PATIENCE):
            pass
        for task in self._tasks.values():
            self._run.log.note(
                "stuck-thread",
                f"A thread of {task.process.command} is in a sleep that cannot be interrupted, as in vfork "
                "or on a stalled disk. hwmon lets it go when it wakes.",
            )
            if task.row and task.row.counters and task.watched:
                task.watched.stop_counting(Caveat.STILL_INSIDE)
            task.close_row(self._table)
        self._tree.report_hidden_tasks()

    def let_go(self, after_error: bool) -> None:
        """Release the tasks that are left, whatever state they are in."""
        self._reserve.close()
        self._stops.postponed.extend(self._unclaimed.items())
        self._unclaimed.clear()
        self.release.begin()
        self.release.wait(release.PATIENCE if after_error else 0)

    def _drain(self) -> None:
        for task in self._tasks.values():
            if task.watched:
                task.watched.drain()

    def _next_turn(self) -> None:
        self._turn_booked = False
        self.serve()

    def _collect_all(self) -> None:
        """waitpid favours the same few tasks, so each turn begins with all that are waiting."""
        self._stops.postponed.extend(iter(ptrace.collect, None))

    def _handle_next(self, deadline: float) -> bool:
        if not self._stops.postponed:
            self._collect_all()
        if found := self._stops.next(deadline):
            self._handle(*found)
        return bool(found)

    def _pause_one(self) -> None:
        """Only a paused thread can run a call for us. If each has stopped with a signal, one takes it."""
        stops = self._stops.postponed
        if any(stop.kind in _IDLE for _, stop in stops):
            return
        for tid, stop in stops:
            if stop.kind is StopKind.SIGNAL and (task := self._tasks.get(tid)):
                stops.remove((tid, stop))
                task.stop = stop
                task.deliver = stop.signal
                with contextlib.suppress(ProcessLookupError):
                    task.resume_wait()
                    stops.append((tid, task.tracee.pause_again(stop.signal)))
                task.stop = None
                task.deliver = 0
                return

    def _handle(self, tid: int, stop: Stop) -> None:
        """Until the task runs again, its `stop` and `deliver` say how to let it go after a failure."""
        task = self._tasks.get(tid)
        if task:
            task.stop = stop
            task.deliver = stop.signal
            task.stopped_at = time.monotonic_ns()
        try:
            if stop.kind is StopKind.GONE:
                self._on_gone(tid, task, stop.status)
            elif stop.kind is StopKind.EXECUTED:
                self._on_stop(self._on_exec(tid, stop), stop)
            elif task is None:
                self._on_unclaimed(tid, stop)
            elif stop.signal and task.watched and task.watched.claim_signal(stop.signal):
                task.deliver = 0
                self.stop_count += 1
                task.watched.handle_claimed_signal()
                self._last_hit = now = time.monotonic()
                if _guard_other_threads(task, now):
                    task.watched.held_since(int(now * 1e9))
                self._resume(task)
            else:
                self._on_stop(task, stop)
        except ProcessLookupError:  # It was killed while stopped, and its death is the next that we hear.
            if task := self._tasks.get(tid):
                task.stop = None

    def _on_exec(self, pid: int, stop: Stop) -> Task:
        try:
            task = self._tree.executing(pid)
        except ProcessLookupError:
            raise
        except Exception:
            self._stops.postponed.appendleft((pid, stop))  # No task has this stop yet, so it would be lost.
            raise
        task.stop = stop
        task.deliver = 0
        task.stopped_at = time.monotonic_ns()
        return task

    def _on_stop(self, task: Task, stop: Stop) -> None:
        self.stop_count += 1
        began = time.monotonic_ns()
        row = task.row
        task.tracee.stop_at_exit()
        match stop.kind:
            case StopKind.SIGNAL:
                signal_routing.route(task)
                task.resume_wait()  # Only a tracee is woken by an ignored signal.
                if task.watched and task.deliver:
                    own_mask = task.tracee.signal_mask()
                    if not task.watched.before_signal(task.deliver):
                        signal_routing.put_back(task, own_mask)
            case StopKind.PAUSED:
                task.repair_inherited_signal()
                task.resume_wait()  # First, since a borrowed thread's switches would hide when it began.
                if task.program:
                    task.program.pause(task.tracee)
            case StopKind.SYSCALL if task.watched and task.watched.claim_system_call():
                signal_routing.let_carrier_through(task)
            case StopKind.SYSCALL if task.waits:
                task.waits.at_system_call()
                if task.leaving:  # A wait can be restarted only from another kind of stop.
                    arch.interrupt(task.tracee)
                    task.tracee.resume()
                    task.stop = None
                    return
            case StopKind.JOB_CONTROL if not task.leaving:
                task.tracee.stay_stopped()
                task.stop = None
                return
            case StopKind.SPAWNED | StopKind.VFORKED:
                child = self._tree.spawned(task, vforked=stop.kind is StopKind.VFORKED)
                if child and (first_stop := self._unclaimed.pop(child.tracee.tid, None)):
                    self._stops.postponed.appendleft((child.tracee.tid, first_stop))
                _guard_other_threads(task, time.monotonic())
            case StopKind.EXECUTED:
                is_command = not self._command_started
                self._command_started = True
                self._tree.executed(task, is_command)
            case StopKind.EXITING:
                signal_routing.before_thread_ends(task)
                if len(task.process.tasks) == 1 and (parent := self._tasks.get(task.process.ppid)):
                    signal_routing.before_child_ends(parent.process, task.process.pid)
                self._detach(task, Caveat.ENDED_INSIDE, task.tracee.event_message())
                _charge_stop(row, began, is_setup=bool(self._triggers) and not task.process.tasks)
                return
        is_setup = bool(self._triggers) and stop.kind is StopKind.EXECUTED
        held_ns = _charge_stop(task.row, began, is_setup)
        if task.watched:
            task.watched.charge_open_calls(held_ns)
        self._resume(task)

    def _resume(self, task: Task) -> None:
        task.log_stop()
        if task.leaving:
            self._let_go(task)
            return
        if self._trap_delivery.holds(task):
            if task.watched:
                task.watched.drain()
            return
        runner = task.watched or task.tracee
        runner.resume(task.deliver, to_system_call=task.stops_at_system_calls())
        task.stop = None
        if task.watched:
            task.watched.after_resume()

    def _resume_held(self, task: Task) -> None:
        if task.stop and self._tasks.get(task.tracee.tid) is task:
            with contextlib.suppress(ProcessLookupError):
                self._resume(task)

    def _let_go(self, task: Task) -> None:
        can_borrow = bool(task.stop and task.stop.kind in _IDLE)
        # A hit whose signal has not been reported yet would kill a task that we let go.
        if (task.watched and task.tracee.has_pending(_TRAP)) or signal_routing.is_about_to_get_one(task):
            if task.deliver:  # The handler's mask may hold the trap back.
                task.tracee.interrupt()
            task.tracee.resume(task.deliver)
            task.stop = None
        elif task.watched and task.watched.step_before_leaving(task.deliver, can_borrow):
            task.stop = None
        elif not self._trap_delivery.holds_leaving(task):
            if self._command_ended:
                self._tree.mark_unfinished(task)
            task.restore_inherited_code()
            self._detach(task, Caveat.STILL_INSIDE, None)

    def _detach(self, task: Task, caveat: Caveat, status: int | None) -> None:
        self._tree.remove(task, caveat)
        with contextlib.suppress(ProcessLookupError):
            task.tracee.detach(task.deliver)
        self._forget(task, status)

    def _forget(self, task: Task, status: int | None) -> None:
        del self._tasks[task.tracee.tid]
        if task.process in self._named and not task.process.tasks:
            self._ended(task.process.pid, status)

    def _on_gone(self, tid: int, task: Task | None, status: int) -> None:
        self._unclaimed.pop(tid, None)
        self._on_wait_status(tid, status)
        if not task:
            self._tree.heard_from(tid)
            return
        task.stop = None
        try:
            self._tree.remove(task, Caveat.ENDED_INSIDE)
        finally:
            self._forget(task, status)

    def _on_wait_status(self, tid: int, status: int) -> None:
        if self._child and tid == self._child.pid:
            self._command_ended = True
            self._ended(tid, status)

    def _on_unclaimed(self, tid: int, stop: Stop) -> None:
        def let_orphan_go() -> None:
            """Its parent was killed inside fork, before it could tell us."""
            self.serve()
            if first_stop := self._unclaimed.pop(tid, None):
                self._tree.adopt(tid)
                self._handle(tid, first_stop)

        self._unclaimed[tid] = stop
        self._tree.heard_from(tid)
        if stop.kind is StopKind.EXITING:
            Tracee(tid, self._stops).detach()
            del self._unclaimed[tid]
        else:
            self._poller.after(_ORPHAN_PATIENCE, let_orphan_go)


def _guard_other_threads(task: Task, now: float) -> bool:
    """Follow the other threads' waits, before this one goes on from a hit or a birth.

    False if there was nothing to do.
    """
    process = task.process
    process.last_stop = now
    if len(process.tasks) == 1 or task.leaving or now < process.wait_guard.next_look:
        return False
    process.guard_waits()
    return True


def _charge_stop(row: ThreadRow | None, began: int, is_setup: bool) -> int:
    """Returns how long the thread was held. Winding up a process at its exit counts as set-up too."""
    if not row:
        return 0
    row.tallies.stops += 1
    held_ns = row.tallies.end_hold(began)
    if is_setup:
        row.tallies.add_setup(began)
    if row.ended:
        row.ended = time.monotonic_ns()
    return held_ns
