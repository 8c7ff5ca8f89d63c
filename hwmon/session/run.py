"""One run, from the launch or attach to its result. This is the guardian's work."""

import contextlib
import os
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from hwmon.errors import CannotMeasureError, CommandNotFoundError, CommandNotRunnableError
from hwmon.events.planning import CounterPlan
from hwmon.failure import exit_status
from hwmon.journal import Journal
from hwmon.kernel import perf, process, procfs, ptrace
from hwmon.kernel.machine import describe_machine
from hwmon.kernel.poller import Poller
from hwmon.listener import Listener
from hwmon.plan import Plan
from hwmon.result import Exit, Result
from hwmon.session.books import Books, explain
from hwmon.session.collect import Collector, Now
from hwmon.session.gate import Gate
from hwmon.session.launch import Child, Inheritance
from hwmon.session.strategy import needs_tracer
from hwmon.session.tracer import Tracer

if TYPE_CHECKING:
    from hwmon.session.untraced import Untraced
    from hwmon.session.watching import Watching

_MAX_CALLS_POLL = 0.25
_COMMAND_POLL = 0.02


class Run:
    def __init__(self, plan: Plan, counters: CounterPlan, listener: Listener, poller: Poller) -> None:
        self._plan, self._counters, self._listener, self._poller = plan, counters, listener, poller
        self._journal = Journal(listener, plan.verbose)
        self._journal.add(*counters.notes)
        self._watching: Watching | None = None
        self._child: Child | None = None
        self._tracer: Tracer | None = None
        self._pid = plan.pid
        self._command = plan.command
        self._exit: Exit | None = None
        self._interrupted: int | None = None
        self._started = False
        self._began = 0
        self._ended_at: int | None = None

    def interrupt(self, signal: int) -> None:
        self._interrupted = signal
        self._poller.stop()

    def measure(self, inheritance: Inheritance) -> Result:
        procfs.require_own_namespace()
        if self._plan.pid:
            self._command = procfs.command_line(self._plan.pid)
        try:
            self._books = self._open_books()
            self._follower = self._choose_follower()
            self._count(inheritance)
        except perf.OpenError as error:
            raise explain(error) from None
        return self._result(final=True)

    @property
    def stuck_tracer(self) -> Tracer | None:
        """The tracer, if it must outlast the run for a thread that it cannot disarm yet."""
        return self._tracer if self._tracer and self._tracer.holds_stuck_threads() else None

    @property
    def command_runs_on(self) -> bool:
        return bool(self._child and self._child.has_started and not self._exit and not self.stuck_tracer)

    def wait_for_command(self, is_wanted: Callable[[float], bool]) -> int:
        """After a failure of ours the command runs on. Returns its status, or 0 if there is none to give.

        `is_wanted` waits so many seconds, unless hwmon is told to end.
        """
        if not (self._child and self._child.has_started):
            return 0
        while self.command_runs_on and not self._plan.timeout and is_wanted(_COMMAND_POLL):
            if (
                (found := ptrace.next_stop())
                and found[0] == self._child.pid
                and found[1].why is ptrace.Why.GONE
            ):
                self._record_exit(found[1].status)
            elif not found and not procfs.status(self._child.pid):
                break
        return exit_status(self._exit) if self._exit else 0

    def _count(self, inheritance: Inheritance) -> None:
        failed = True
        try:
            self._start(inheritance)
            self._poller.run()
            self._ended_at = self._ended_at or time.monotonic_ns()
            self._books.vacate(None)
            self._follower.stop()
            failed = False
        except Exception as error:
            is_refusal = isinstance(error, CannotMeasureError | perf.OpenError)
            still_loading = self._watching.context.refusable if self._watching else not self._started
            is_over = self._exit or isinstance(error, CommandNotFoundError | CommandNotRunnableError)
            if (
                self._child
                and not is_over
                and (not self._child.has_started or (is_refusal and still_loading))
            ):
                self._child.kill()
            raise
        finally:
            if self._tracer:
                self._tracer.let_go(after_error=failed)

    def _open_books(self) -> Books:
        plan, poller, journal = self._plan, self._poller, self._journal
        books = Books(plan, self._counters, Gate(plan.gate, poller, journal), journal)
        if plan.triggers.regions or plan.sampling:
            from hwmon.symbols.process import SymbolFiles

            files = SymbolFiles(plan.symbol_files, self._listener.progress)
            if plan.sampling:
                from hwmon.session.sampling import Profiler

                books.profiler = Profiler(plan.sampling, self._counters, files, books.gate, poller, journal)
            if plan.triggers.regions:
                from hwmon.session.watching import Watching

                self._watching = Watching(books, files, poller)
        return books

    def _choose_follower(self) -> "Tracer | Untraced":
        if needs_tracer(self._books):
            self._tracer = Tracer(self._books, self._watching, self._poller, self._target_ended)
            return self._tracer
        from hwmon.session.untraced import Untraced

        return Untraced(self._books, self._poller, self._target_ended)

    def _start(self, inheritance: Inheritance) -> None:
        plan, poller, books, follower = self._plan, self._poller, self._books, self._follower
        if plan.command:
            self._child = Child(plan, inheritance)
            self._pid = self._child.pid
        children = process.child_signals()
        poller.watch(children, lambda: self._serve(children))
        if books.profiler and plan.events.cpus is not None:
            for cpu in dict.fromkeys(group.cpu for group in self._counters.shared):
                books.profiler.open(-1, cpu, from_exec=False, always=True)
        self._began = time.monotonic_ns()
        books.occupy(None)
        if self._child:
            follower.launch(self._child)
        elif plan.pid:
            follower.attach(plan.pid)
            self._journal.story(f"attached to {plan.pid}")
        self._started = True
        books.gate.start()
        if plan.timeout:
            poller.after(plan.timeout, poller.stop)
        if plan.interval:
            poller.every(plan.interval, lambda: self._listener.snapshot(self._result(final=False)))
        if plan.pid and plan.triggers.max_calls and isinstance(follower, Tracer):
            self._end_after_calls(follower, plan.triggers.skip_calls + plan.triggers.max_calls)

    def _serve(self, children: int) -> None:
        with contextlib.suppress(BlockingIOError):
            os.read(children, 4096)
        self._follower.serve()

    def _end_after_calls(self, tracer: Tracer, calls: int) -> None:
        """It takes two polls in a row, which gives slower threads time to begin."""
        was_done = False

        def poll() -> None:
            nonlocal was_done
            done = tracer.has_had_calls(calls)
            if done and was_done:
                self._poller.stop()
            was_done = done

        self._poller.every(_MAX_CALLS_POLL, poll)

    def _target_ended(self, status: int | None) -> None:
        if self._ended_at is None:
            self._ended_at = time.monotonic_ns()
            if status is not None:
                self._record_exit(status)
            elif self._pid and procfs.has_exited(self._pid):
                self._exit = Exit(None, None)
            self._poller.stop()

    def _record_exit(self, status: int) -> None:
        code = os.waitstatus_to_exitcode(status)
        self._exit = Exit(code, None) if code >= 0 else Exit(None, -code)

    def _result(self, final: bool) -> Result:
        books = self._books
        now = Now.read(books)  # First, so that a call that is open after the rings are drained was open then.
        if not final:
            self._follower.catch_up()
        collector = Collector(books, now, final)
        if self._watching:
            from hwmon.session import verdict

            regions = verdict.triggered_regions(self._watching, collector)
            regions = verdict.judge(regions, self._watching, books) if final else regions
        else:
            regions = [collector.region(None)]
        profile = None
        if final and books.profiler:
            profile = books.profiler.profile({row.tid: row.comm for row in books.rows}, regions)
        if final:
            self._add_closing_notes()
        return Result(
            self._command,
            self._exit,
            (self._ended_at or time.monotonic_ns()) - self._began,
            self._counters.events,
            tuple(regions),
            self._journal.notes,
            describe_machine(),
            self._pid,
            profile,
            interrupted=self._interrupted,
        )

    def _add_closing_notes(self) -> None:
        books, note = self._books, self._journal.note
        if not books.gate.ever_on:
            note(
                "never-started",
                "Counting was never switched on. "
                "Shorten --trigger-start-delay, or send enable through --control.",
            )
        if self._child and not self._exit:
            note("left-running", f"Counting ended before the command did. It runs on as PID {self._pid}.")
        if books.stops and (events := self._counters.counts_stops()):
            note(
                "tracer-stops",
                f"hwmon stopped the target's threads {books.stops} times, and each stop can add to "
                f"{', '.join(events)}. --aggregate-results without a trigger makes no stops.",
            )
