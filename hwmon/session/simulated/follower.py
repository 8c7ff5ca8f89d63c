"""Follow the processes under Valgrind through ptrace, which here changes nothing in them.

callgrind's files name no thread, and a program overwrites those of the one that ran before its exec.
"""

import contextlib
import os
import signal
from collections.abc import Callable

from hwmon.kernel import procfs, ptrace
from hwmon.kernel.arch import arch
from hwmon.kernel.poller import Poller
from hwmon.kernel.ptrace import Stop, StopKind, StopQueue, Tracee
from hwmon.session.simulated.dumps import read_dump
from hwmon.session.simulated.programs import SimulatedProgram, SimulatedThread
from hwmon.session.simulated.valgrind import FORKS, OutputDirectory
from hwmon.session.traced.restarted_waits import Waits
from hwmon.session.traced.task_records import SmallRings

_TOOL = "callgrind-"
_ORPHAN_PATIENCE = 1.0


class ValgrindFollower:
    """`finished` gets each program that is over, and whether by an exec. `ended` gets each PID and status."""

    def __init__(
        self,
        directory: OutputDirectory,
        poller: Poller,
        rings: SmallRings,
        finished: Callable[[SimulatedProgram, bool], None],
        ended: Callable[[int, int], None],
    ) -> None:
        self._directory = directory
        self._poller = poller
        self._rings = rings
        self._finished = finished
        self._ended = ended
        self.rows: list[SimulatedThread] = []
        self.programs: dict[int, SimulatedProgram] = {}
        self.tracees: dict[int, Tracee] = {}
        self._threads: dict[int, SimulatedThread] = {}
        self._waits: dict[int, Waits] = {}
        self._unclaimed: dict[int, Stop] = {}
        """New tasks that stopped before their parent told us of them."""
        self._is_counting = True

    def seize(self, pid: int) -> None:
        self._track(pid).seize()
        self._add_row(SimulatedThread(pid, pid, os.getpid()))

    def serve(self) -> None:
        while found := ptrace.collect():
            self._handle(*found)

    def stop_counting(self) -> None:
        """From now on it only lets the tasks run, and needs no poller."""
        self._is_counting = False
        self.programs.clear()
        while self._waits:
            self._waits.popitem()[1].close()
        for tid in list(self._unclaimed):
            self._claim(tid)

    def wait(self, _seconds: float) -> None:
        """Until the last task has ended, which is when the directory can go."""
        self.serve()
        while self.tracees:
            signal.sigwait([signal.SIGCHLD])
            self.serve()
        self._directory.remove()

    def _track(self, tid: int) -> Tracee:
        if tid not in self.tracees:
            self.tracees[tid] = Tracee(tid, StopQueue())
            if self._is_counting:
                self._waits[tid] = Waits(self.tracees[tid], self._rings, self._poller, None, launched=True)
        return self.tracees[tid]

    def _untrack(self, tid: int) -> None:
        for table in (self.tracees, self._threads, self._unclaimed):
            table.pop(tid, None)
        if waits := self._waits.pop(tid, None):
            waits.close()

    def _add_row(self, thread: SimulatedThread) -> SimulatedThread:
        self._threads[thread.tid] = thread
        self.rows.append(thread)
        return thread

    def _claim(self, tid: int) -> None:
        self._track(tid)
        if stop := self._unclaimed.pop(tid, None):
            self._handle(tid, stop)

    def _claim_if_waiting(self, tid: int) -> None:
        if tid in self._unclaimed:
            self._claim(tid)

    def _handle(self, tid: int, stop: Stop) -> None:
        if stop.kind is StopKind.GONE:
            self._untrack(tid)
            self._ended(tid, stop.status)
            self._finish(tid, by_exec=False)
        elif tid not in self.tracees and self._is_counting and stop.kind is StopKind.PAUSED:
            self._unclaimed[tid] = stop
            # Its parent may be killed before it can tell us.
            self._poller.after(_ORPHAN_PATIENCE, lambda: self._claim_if_waiting(tid))
        else:
            tracee = self._track(tid)
            with contextlib.suppress(ProcessLookupError):  # It was killed, which is the next that we hear.
                try:
                    self._on_stop(tracee, stop)
                finally:
                    self._resume(tracee, stop)

    def _resume(self, tracee: Tracee, stop: Stop) -> None:
        if stop.kind is StopKind.JOB_CONTROL:
            tracee.stay_stopped()
        else:
            waits = self._waits.get(tracee.tid)
            tracee.resume(stop.signal, to_system_call=bool(waits and waits.current))

    def _on_stop(self, tracee: Tracee, stop: Stop) -> None:
        waits = self._waits.get(tracee.tid)
        match stop.kind:
            case StopKind.SIGNAL | StopKind.PAUSED:  # Only a tracee is woken by an ignored signal.
                if waits:
                    waits.after_stop(stop.signal, leaving=False)
                elif call := arch.interrupted_call(tracee, stop.signal):
                    arch.restart_call(tracee, call)
            case StopKind.SYSCALL if waits:
                waits.at_system_call()
            case StopKind.SPAWNED | StopKind.VFORKED:
                child = tracee.event_message()
                try:
                    self._on_spawn(tracee, child)
                finally:
                    if ptrace.is_our_tracee(child):  # Else it was killed at once.
                        self._claim(child)
            case StopKind.EXECUTED:
                self._on_exec(tracee)
            case StopKind.EXITING if thread := self._threads.get(tracee.tid):
                name = procfs.comm(tracee.tid)
                thread.own_name = "" if name.startswith(_TOOL) else name

    def _on_spawn(self, parent: Tracee, tid: int) -> None:
        thread = self._threads.get(parent.tid)
        if not (program := thread and self.programs.get(thread.pid)):
            return
        registers = parent.registers()
        slot = program.slot_of(parent.tid, registers[arch.SP])
        if procfs.lineage(tid).pid == program.pid:
            child = self._add_row(SimulatedThread(program.pid, tid, program.ppid, program.command))
            program.add_thread(child, registers[arch.SYSCALL_ARGUMENTS[1]])
            return
        new = self._directory.dumps(program.pid).get(slot, [])[program.dumps_at_last_fork[slot] :]
        program.dumps_at_last_fork[slot] += len(new)
        last = read_dump(new[-1]) if new else None
        child = self._add_row(SimulatedThread(tid, tid, program.pid, program.command))
        self.programs[tid] = program.fork(child, slot, was_dumped=bool(last and last.before in FORKS))

    def _on_exec(self, tracee: Tracee) -> None:
        """Each exec takes two: of Valgrind's launcher, and of the tool."""
        pid = tracee.tid
        former = tracee.event_message()
        if former != pid:  # The thread has taken its leader's id.
            if caller := self._threads.get(former):
                self._threads[pid] = caller
            self._untrack(former)
        self._finish(pid, by_exec=True)
        words = procfs.command_line(pid)
        if "--tool=callgrind" in words and procfs.comm(pid).startswith(_TOOL):
            self._directory.new_log()
            if self._is_counting and (thread := self._threads.get(pid)):
                thread.command = next((word for word in words[1:] if not word.startswith("-")), words[-1])
                self.programs[pid] = SimulatedProgram(thread)

    def _finish(self, pid: int, by_exec: bool) -> None:
        if program := self.programs.pop(pid, None):
            self._finished(program, by_exec)
        if program or not self._is_counting:
            self._directory.forget(pid)
