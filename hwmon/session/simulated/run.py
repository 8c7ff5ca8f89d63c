"""One simulated run, from the launch to its result. It stands in for `Run` in the guardian."""

import contextlib
import os
import time
from collections import Counter
from collections.abc import Callable

from hwmon.events.planning import formulas
from hwmon.events.simulated import select_simulated
from hwmon.failure import exit_of, exit_status
from hwmon.kernel import process, procfs
from hwmon.kernel.machine import describe_machine
from hwmon.kernel.poller import Poller
from hwmon.listener import Listener, NoteLog
from hwmon.plan import Plan
from hwmon.result import (
    NOT_COUNTED,
    Count,
    Event,
    Exit,
    Region,
    Result,
    Simulator,
    Status,
    Thread,
    Total,
    add_counts,
)
from hwmon.session.launch import Child, Inheritance
from hwmon.session.simulated import notes, valgrind
from hwmon.session.simulated.command import check_runnable
from hwmon.session.simulated.dumps import counts_of, read_dump
from hwmon.session.simulated.follower import ValgrindFollower
from hwmon.session.simulated.log import STOP
from hwmon.session.simulated.profile.profiler import SimulatedProfiler
from hwmon.session.simulated.programs import SimulatedProgram, SimulatedThread
from hwmon.session.simulated.regions import RegionFinder, SimulatedRegion
from hwmon.session.traced.seize import explain_refusal
from hwmon.session.traced.task_records import SmallRings

_COMMAND_POLL = 0.02
_LOG_POLL = 1.0
_PATIENCE_WITH_CHILDREN = 10.0
"""Seconds. A helper such as Open MPI's daemon ends just after the command, and has no counts until then."""


class SimulatedRun:
    def __init__(self, plan: Plan, listener: Listener, poller: Poller) -> None:
        """Whatever can be refused is refused here."""
        procfs.require_own_namespace()
        self._plan = plan
        self._poller = poller
        self._caches = plan.simulate or {}
        self._log = NoteLog(listener, plan.verbose)
        self._events = select_simulated(plan.events)
        formulas(list(self._events), plan.events)
        self._finder = RegionFinder(plan, listener, self._log)
        self._profiler = plan.sampling and SimulatedProfiler(plan, plan.sampling, self._events, listener)
        self._valgrind = valgrind.find_valgrind()
        check_runnable(plan)
        self._directory = valgrind.OutputDirectory()
        self._follower = ValgrindFollower(
            self._directory, poller, SmallRings(), self._add_program, self._ended
        )
        self._pid = 0
        self._ended_at = 0
        self._exit: Exit | None = None
        self._interrupted: int | None = None
        self._creator = ""
        self._failed_in: str | None = None

    def interrupt(self, signal: int) -> None:
        self._interrupted = signal
        self._poller.stop()

    def measure(self, inheritance: Inheritance) -> Result:
        follower = self._follower
        plan = self._plan
        parts = {part for parts in self._events.values() for part in parts}
        with_calls = bool(plan.triggers.regions or self._profiler)
        options = valgrind.options(self._directory.path, self._caches, parts, with_calls)
        try:
            self._launch((self._valgrind, *options, "--", *plan.command), inheritance)
            began = time.monotonic_ns()
            self._poller.every(_LOG_POLL, self._directory.read_logs)
            self._poller.run()
            for program in follower.programs.values():
                for thread in program.threads:
                    thread.has_lost_counts = True
            elapsed_ns = (self._ended_at or time.monotonic_ns()) - began
            return self._result(elapsed_ns, valgrind.uses_caches(parts))
        finally:
            follower.stop_counting()
            if not follower.tracees:
                self._directory.remove()

    @property
    def unfinished_release(self) -> ValgrindFollower | None:
        """Set if the guardian must outlast the run, to remove the directory after the last process."""
        return self._follower if self._follower.tracees or self._directory.path.exists() else None

    def wait_for_command(self, is_wanted: Callable[[float], bool]) -> int:
        """As in `Run`. When it is Valgrind that failed, the status is not the command's."""
        while self._pid and not self._exit and is_wanted(_COMMAND_POLL):
            self._follower.serve()
        return exit_status(self._exit) if self._exit and not self._failed_in else 0

    def _launch(self, command: tuple[str, ...], inheritance: Inheritance) -> None:
        self._log.story(f"running {' '.join(command)}")
        child = Child(self._plan._replace(command=command), inheritance)
        try:
            self._follower.seize(child.pid)
        except PermissionError:
            refusal = explain_refusal(child.pid, launched=True, without="leave out --simulate")
            child.kill()
            raise refusal from None
        signals = process.child_signals()
        self._poller.watch(signals, lambda: self._serve(signals))
        self._pid = child.pid
        child.release()

    def _serve(self, signals: int) -> None:
        with contextlib.suppress(BlockingIOError):
            os.read(signals, 4096)
        self._follower.serve()
        if self._exit and not self._follower.tracees:
            self._poller.stop()

    def _ended(self, pid: int, status: int) -> None:
        if pid == self._pid and not self._exit:
            self._exit = exit_of(status)
            self._ended_at = time.monotonic_ns()
            self._poller.after(_PATIENCE_WITH_CHILDREN, self._poller.stop)
            if pid not in self._follower.programs and not self._exit.signal:  # The tool never started.
                self._failed_in = self._plan.command[0]

    def _add_program(self, program: SimulatedProgram, by_exec: bool) -> None:
        dumps = {
            slot: list(map(read_dump, paths)) for slot, paths in self._directory.dumps(program.pid).items()
        }
        shares = list(program.share_out(dumps, by_exec))
        for thread, own in shares:
            for dump in own:
                self._creator = dump.creator
                thread.costs.setdefault(None, Counter()).update(dump.totals)
        has_exited = program.pid == self._pid and self._exit and not self._exit.signal
        if has_exited and not any(dump.is_last for share in shares for dump in share.dumps):
            self._failed_in = program.command
        self._finder.add(shares)
        if self._profiler:
            self._profiler.add(shares)

    def _result(self, elapsed_ns: int, uses_caches: bool) -> Result:
        log = self._log
        rows = self._follower.rows
        logs = self._directory.read_logs()
        said = "\n".join(each.messages for each in logs)
        if self._failed_in:
            raise notes.explain_no_counts(self._failed_in, said)
        simulator = Simulator(self._creator or "callgrind", self._caches)
        requests = {name for each in logs for name in each.requests}
        missed = [*notes.missed_work(said), *notes.own_requests(requests)]
        log.add(notes.describe_model(simulator, uses_caches), *missed, *notes.unknown_calls(said))
        if STOP not in requests:  # Else that is the likely cause: a stopped callgrind sees no fork or thread.
            log.add(*notes.about_threads(rows))
        log.add(*notes.about_regions(rows))
        shown = [row for row in rows if not row.is_in_another_row]
        if self._plan.triggers.regions:
            regions = [
                self._region(name, found, shown, bool(missed)) for name, found in self._finder.regions.items()
            ]
            fired = {name for row in rows for name in row.calls}
            is_complete = not missed and not any(row.has_lost_counts or row.omissions for row in rows)
            log.add(*self._finder.never_fired(fired, is_complete), *self._finder.selection.notes())
        else:
            regions = [self._region(None, None, shown, bool(missed))]
        profile = self._profiler.finish(shown, log) if self._profiler else None
        return Result(
            self._plan.command,
            self._exit,
            elapsed_ns,
            tuple(map(Event, self._events)),
            tuple(regions),
            log.notes,
            describe_machine(),
            self._pid,
            profile=profile,
            interrupted=self._interrupted,
            simulator=simulator,
        )

    def _region(
        self, name: str | None, found: SimulatedRegion | None, rows: list[SimulatedThread], missed_work: bool
    ) -> Region:
        """Times stay 0: under Valgrind they say nothing about the program."""
        is_partial = missed_work or bool(found and found.is_partial)
        threads = tuple(self._thread(row, name, is_partial) for row in rows)
        ran = [thread for thread in threads if thread.calls != 0]
        counts = {event: add_counts(thread.counts[event] for thread in ran) for event in self._events}
        if name is None or found is None:
            return Region(None, None, (), threads, Total(None, 0, counts))
        is_partial |= any(_lacks_some(row, name) for row in rows)
        calls = sum(thread.calls or 0 for thread in threads)
        invocations = sum(row.invocations[name] for row in rows) or None
        total = Total(None if is_partial and not calls else calls, 0, counts, invocations=invocations)
        status = Status.PARTIAL if is_partial else Status.SIMULATED
        region = Region(name, "callgrind", tuple(found.sites), threads, total, calls_status=status)
        return region._replace(is_named=not found.location.is_glob)

    def _thread(self, row: SimulatedThread, name: str | None, is_partial: bool) -> Thread:
        is_partial |= _lacks_some(row, name)
        status = Status.PARTIAL if is_partial else Status.SIMULATED
        counts = dict.fromkeys(self._events, NOT_COUNTED)
        if (costs := row.costs.get(name)) is not None:
            counts = {event: Count(value, status) for event, value in counts_of(costs, self._events).items()}
        calls = None if name is None or (is_partial and costs is None) else row.calls[name]
        return Thread(row.pid, row.tid, row.ppid, row.comm, calls, 0, counts, command=row.command)


def _lacks_some(row: SimulatedThread, name: str | None) -> bool:
    return row.has_lost_counts or name in row.omissions
