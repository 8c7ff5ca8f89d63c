"""One run, from the launch or attach to its result. This is the guardian's work."""

import contextlib
import gc
import math
import os
import sys
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from hwmon.analysis.merging.rank_labels import with_ranks
from hwmon.analysis.throttling import throttled_alike
from hwmon.counting.gate import Gate
from hwmon.counting.run_context import RunContext
from hwmon.counting.shared import SharedCounters
from hwmon.counting.thread_table import ThreadTable
from hwmon.errors import CannotMeasureError, CommandNotFoundError, CommandNotRunnableError
from hwmon.events.diagnosis.open_errors import explain_open_error
from hwmon.events.scheduling.counter_plan import CounterPlan
from hwmon.failure import exit_of, exit_status
from hwmon.kernel import perf, process, procfs
from hwmon.kernel.machine import describe_machine
from hwmon.kernel.poller import Poller
from hwmon.listener import Listener, NoteLog
from hwmon.plan import Plan
from hwmon.result import Exit, Note, Result, Status
from hwmon.session.attach import Attachment
from hwmon.session.collect import Collector
from hwmon.session.launch import Child, Inheritance
from hwmon.session.own_cost import OwnCost
from hwmon.session.traced.release import Release
from hwmon.session.traced.tracer import Tracer
from hwmon.session.tracer_policy import needs_tracer
from hwmon.session.untraced.follower import Untraced

if TYPE_CHECKING:
    from hwmon.session.sampling.profiler import Profiler
    from hwmon.session.traced.trigger_setup import TriggerSetup
    from hwmon.symbols.process.file_cache import SymbolFiles

_SAVE_SECONDS = 1.0
"""Other ranks and runs need not wait for this one's end to start warm."""
_REGIONS_TO_WAIT_FOR = 3000
_MAX_CALLS_POLL = 0.25
_OPEN_CALLS_POLL = 0.002
_PATIENCE_WITH_OPEN_CALLS = 0.1
_COMMAND_POLL = 0.02
_PATIENCE_WITH_COMMAND = 5.0


class Run:
    def __init__(self, plan: Plan, counters: CounterPlan, listener: Listener, poller: Poller) -> None:
        self._plan = plan
        self._counters = counters
        self._listener = listener
        self._poller = poller
        self._log = NoteLog(listener, plan.verbose)
        self._log.add(*counters.notes)
        self._files: SymbolFiles | None = None
        self._triggers: TriggerSetup | None = None
        self._profiler: Profiler | None = None
        self._child: Child | None = None
        self._tracer: Tracer | None = None
        self._pid = next(iter(plan.pids), None)
        self._awaited: dict[int, bool] = {}
        """The processes whose end is that of the run, and whether each is the one that the result names."""
        self._command = plan.command
        self._exit: Exit | None = None
        self._interrupted: int | None = None
        self._started = False
        self._began = 0
        self._ended_at: int | None = None

    def interrupt(self, signal: int) -> None:
        self._interrupted = signal
        self._poller.stop()

    def end_soon(self) -> None:
        """A server sends its last reply a moment before its handler returns, so wait a little for that."""
        deadline = time.monotonic() + _PATIENCE_WITH_OPEN_CALLS

        def poll(tracer: Tracer) -> None:
            tracer.serve()
            if time.monotonic() < deadline and tracer.has_open_calls():
                self._poller.after(_OPEN_CALLS_POLL, lambda: poll(tracer))
            else:
                self._poller.stop()

        if self._tracer and self._triggers and self._started:
            poll(self._tracer)
        else:
            self._poller.stop()

    def measure(self, inheritance: Inheritance) -> Result:
        procfs.require_own_namespace()
        if self._pid:
            self._command = procfs.command_line(self._pid)
        try:
            self._set_up()
            self._count(inheritance)
        except perf.OpenError as error:
            raise explain_open_error(error) from None
        if self._files:
            self._files.save()
        gc.disable()  # What is made from here on is the result, which is kept.
        if self._triggers and (count := len(self._triggers.context.found)) >= _REGIONS_TO_WAIT_FOR:
            self._listener.progress(f"Adding up {count:,} regions", None)  # The report takes it away.
        return self._result(final=True)

    @property
    def unfinished_release(self) -> Release | None:
        """Set if the guardian must outlast the run, for a thread that it cannot disarm yet."""
        return self._tracer.release if self._tracer and self._tracer.release.must_stay() else None

    def wait_for_command(self, is_wanted: Callable[[float], bool]) -> int:
        """After a failure of ours the command runs on. Returns its status, or 0 if there is none to give.

        `is_wanted` waits so many seconds, unless hwmon is told to end.
        """
        if not (self._child and self._child.has_started):
            return 0
        tell_at = time.monotonic() + _PATIENCE_WITH_COMMAND
        while not (self._exit or self._plan.timeout or self.unfinished_release) and is_wanted(_COMMAND_POLL):
            pid, status = os.waitpid(self._child.pid, os.WNOHANG)
            self._exit = exit_of(status) if pid else None
            if time.monotonic() > tell_at:
                tell_at = math.inf
                self._listener.note(Note("measurement-failed", "counting has failed; the command runs on."))
        return exit_status(self._exit) if self._exit else 0

    def _count(self, inheritance: Inheritance) -> None:
        try:
            self._start(inheritance)
            self._poller.run()
            self._ended_at = self._ended_at or time.monotonic_ns()
            self._shared.left(None)
            if self._profiler:
                self._profiler.stop()
            self._follower.stop()
        except (CommandNotFoundError, CommandNotRunnableError):
            raise
        except Exception as error:
            still_loading = self._triggers.context.refusable if self._triggers else not self._started
            is_refused = still_loading and isinstance(error, CannotMeasureError | perf.OpenError)
            if self._child and not self._exit and (is_refused or not self._child.has_started):
                self._child.kill()
            raise
        finally:
            if self._tracer:
                self._tracer.let_go(after_error=sys.exception() is not None)

    def _set_up(self) -> None:
        plan = self._plan
        poller = self._poller
        log = self._log
        self._run = run = RunContext(plan, self._counters, Gate(plan.gate, poller, log), log, poller)
        self._shared = SharedCounters(run)
        self._table = ThreadTable(run)
        if plan.triggers.regions or plan.sampling or plan.is_forecast:
            from hwmon.symbols.process.file_cache import SymbolFiles

            files = self._files = SymbolFiles(plan.symbol_files, self._listener)
            poller.every(_SAVE_SECONDS, files.save)
        if plan.sampling:
            from hwmon.session.sampling.profiler import Profiler

            self._profiler = Profiler(run, plan.sampling, files)
        of_threads = self._profiler if plan.events.cpus is None else None
        if plan.triggers.regions or plan.is_forecast:
            from hwmon.session.traced.trigger_setup import TriggerSetup

            self._triggers = TriggerSetup(run, self._table, self._shared, files)
        if needs_tracer(run):
            self._table.profiler = of_threads
            self._tracer = Tracer(run, self._table, self._triggers, self._target_ended)
        self._follower = self._tracer or Untraced(run, self._table, of_threads, self._target_ended)

    def _start(self, inheritance: Inheritance) -> None:
        plan = self._plan
        poller = self._poller
        follower = self._follower
        if plan.command:
            self._child = Child(plan, inheritance)
            self._pid = self._child.pid
            self._awaited = {self._pid: True}
        elif plan.pids:
            attachment = Attachment(self._run, self._table, follower)
            self._awaited = {pid: tid == self._pid for pid, tid in attachment.named.items()}
            attachment.prepare()
        if self._files:
            self._files.work.has_held_signal = lambda: any(map(process.is_told_to_end, self._awaited))
        children = process.child_signals()
        poller.watch(children, lambda: self._serve(children))
        if self._profiler and plan.events.cpus is not None:
            self._profiler.open_on_cpus(sorted({group.cpu for group in self._counters.shared}))
        self._began = self._table.began = time.monotonic_ns()
        self._shared.entered(None)
        if self._child:
            follower.launch(self._child)
        elif plan.pids:
            attachment.attach()
            self._log.story(f"attached to {', '.join(map(str, plan.pids))}")
        self._started = True
        self._run.gate.start()
        if plan.pids and not poller.stopped:
            self._listener.counting()
        if plan.is_forecast:
            poller.stop()
        if plan.timeout:
            poller.after(plan.timeout, poller.stop)
        if plan.interval:
            poller.every(plan.interval, lambda: self._listener.snapshot(self._result(final=False)))
        if plan.pids and plan.triggers.max_calls and isinstance(follower, Tracer):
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

    def _target_ended(self, pid: int, status: int | None) -> None:
        if self._ended_at is not None or pid not in self._awaited:
            return
        if self._awaited.pop(pid):
            if status is not None:
                self._exit = exit_of(status)
            elif procfs.has_exited(pid):
                self._exit = Exit(None, None)
        if not self._awaited:
            self._ended_at = time.monotonic_ns()
            self._poller.stop()

    def _result(self, final: bool) -> Result:
        collector = Collector(self._run, self._table, self._shared, final)
        if not final:
            self._follower.catch_up()
            collector.catch_up()
        triggers = None if self._plan.is_forecast else self._triggers
        regions = triggers.regions(collector, final) if triggers else [collector.region(None)]
        regions, tree = collector.nest(regions)
        profile = None
        if self._profiler:
            profile = self._profiler.profile() if final else self._profiler.so_far()
        if final:
            self._add_closing_notes()
        result = Result(
            self._command,
            self._exit,
            (self._ended_at or time.monotonic_ns()) - self._began,
            self._counters.events,
            tuple(regions),
            self._log.notes,
            describe_machine(),
            self._pid,
            profile,
            interrupted=self._interrupted,
            tree=tree,
            whole_counts=collector.whole_counts() if len(regions) > 1 or self._plan.top else {},
        )
        if triggers and final:
            result = triggers.explain_wall_time(result)
        if self._table.ranks:
            result = with_ranks(result, self._table.ranks.get)
        (result,) = throttled_alike([result])
        sampled_ns = self._profiler.added_ns() if final and self._profiler else {}
        result = OwnCost(self._counters, self._table.rows, sampled_ns, ended=final).add_to(result)
        if sampled_ns and self._profiler and self._profiler.has_brief_turns():
            return result._replace(slowdown_percent=None, slowdown_status=Status.NOT_COUNTED)
        return result

    def _add_closing_notes(self) -> None:
        note = self._log.note
        stops = self._tracer.stop_count if self._tracer else 0
        if not self._run.gate.ever_on:
            note(
                "never-started",
                "Counting was never switched on. "
                "Shorten --trigger-start-delay, or send enable through --control.",
            )
        if stops and (events := self._counters.counts_stops()):
            note(
                "tracer-stops",
                f"hwmon stopped the target's threads {stops} times, and each stop can add to "
                f"{', '.join(events)}. --aggregate-results without a trigger makes no stops.",
            )
