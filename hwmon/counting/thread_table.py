"""What a run has counted so far, in a row for each thread."""

import contextlib
import errno
import time
from collections import defaultdict
from typing import Protocol

from hwmon.counting.active_time import ActiveTime
from hwmon.counting.call_tree import RegionPath
from hwmon.counting.counter_set import CounterSet
from hwmon.counting.reading import Reading
from hwmon.counting.run_context import RunContext
from hwmon.counting.tally import Tallies
from hwmon.events.diagnosis.open_errors import explain_open_error
from hwmon.kernel import perf, procfs
from hwmon.kernel.machine import rank_of_process
from hwmon.result import Status

_LONG_RUN_NS = 10_000_000


class ThreadSampler(Protocol):
    def nest(self, change: int) -> None: ...
    def close(self) -> None: ...


class SamplerSource(Protocol):
    def open(self, pid: int, tid: int, from_exec: bool, inherit: bool = False) -> ThreadSampler: ...


class ThreadRow:
    """`counters` is None once the thread has ended, and `status` is the best that its counts can be."""

    __slots__ = (
        "began", "comm", "command", "counters", "cpu_ns", "ended", "peak_bytes", "pid", "ppid", "queued_ns",
        "sampler", "status", "switches", "tallies", "tid", "words",
    )  # fmt: skip

    def __init__(self, pid: int, tid: int, ppid: int, comm: str, command: str, tallies: Tallies) -> None:
        self.pid = pid
        self.tid = tid
        self.ppid = ppid
        self.comm = comm
        self.command = command
        self.tallies = tallies
        self.counters: CounterSet | None = None
        self.sampler: ThreadSampler | None = None
        self.status = Status.COUNTED
        self.began = time.monotonic_ns()
        self.ended = 0
        self.cpu_ns = 0
        """Its time on a CPU from `began` until `ended`, in regions or not. It is set at the end."""
        self.words: tuple[int, ...] = ()
        """Its counters at that end."""
        self.queued_ns = 0
        """The time that it spent waiting for a CPU. It is looked up only for a thread that ran for long."""
        self.switches = 0
        """How often it left a CPU meanwhile, which is looked up likewise."""
        self.peak_bytes = 0
        """The most memory that its process had had by then. It is looked up only for one that took hits."""

    def learn_name(self, tid: int) -> None:
        self.comm = procfs.comm(tid) or self.comm


class ThreadTable:
    """`totals` replace the sum of the rows where the rows do not hold everything."""

    def __init__(self, run: RunContext) -> None:
        self.rows: list[ThreadRow] = []
        self.totals: list[Reading] | None = None
        self.status = Status.COUNTED
        self.pinned = False
        self.active_times: defaultdict[str, ActiveTime] = defaultdict(ActiveTime)
        self.active_in_nodes: defaultdict[RegionPath, ActiveTime] = defaultdict(ActiveTime)
        self.may_have_a_tree = False
        self.ranks: dict[int, int] = {}
        """The MPI rank of each process that has one, by its pid."""
        self.profiler: SamplerSource | None = None
        """Set if each row has a sampler of its own."""
        self.began = time.monotonic_ns()
        self.trace = None
        if run.plan.trace:
            from hwmon.counting.calls.trace import Trace

            self.trace = Trace(run, run.plan.trace)
        self._run = run
        triggers = run.plan.triggers
        self._terms = run.counters.terms() if triggers.regions and triggers.scope == "thread" else {}

    def new_row(self, pid: int, tid: int, ppid: int, comm: str, command: str) -> ThreadRow:
        tallies = Tallies(
            self._terms, self.active_times, self.active_in_nodes if self.may_have_a_tree else None
        )
        if self._run.gate.in_use:
            tallies.calls.gate = self._run.gate
            tallies.off_cpu.gate = self._run.gate
        tallies.calls.track = self.trace.new_track(pid, tid) if self.trace else None
        tallies.off_cpu.pieces.is_traced = bool(self.trace)
        self.rows.append(ThreadRow(pid, tid, ppid, comm, command, tallies))
        return self.rows[-1]

    def open(self, row: ThreadRow, tid: int, from_exec: bool = False) -> None:
        """Start counting a row's thread. Raises perf.OpenError."""
        groups = (
            (list(map(perf.readable_in_process, attrs)) if self.pinned else attrs, tid, -1)
            for attrs in self._run.counters.groups
        )
        row.counters = CounterSet(groups, self._run.gate, from_exec, self.pinned)
        if self._run.plan.pids:
            with contextlib.suppress(OSError):
                row.switches = -(procfs.context_switches(tid) or 0)
        if not self._run.plan.triggers.regions:
            now = row.counters.read()
            row.tallies[None].opened = now._replace(words=(0,) * len(now.words))
        if self.profiler:
            row.sampler = self.profiler.open(row.pid, tid, from_exec)

    def open_late(self, row: ThreadRow, tid: int) -> None:
        """As `open`, once it is too late to refuse the run."""
        try:
            self.open(row, tid)
        except perf.OpenError as error:
            reason = str(explain_open_error(error))
            # The first task had its counters, so a refusal is about this one.
            if error.errno == errno.EACCES and not procfs.executable(tid):
                reason = "Their process is not dumpable, so only root may count it. Run hwmon with sudo."
            self.give_up_on(row, reason)

    def learn_rank(self, pid: int) -> None:
        if (rank := rank_of_process(pid)) is not None:
            self.ranks[pid] = rank

    def give_up_on(self, row: ThreadRow, reason: str) -> None:
        row.status = Status.NOT_COUNTED
        self._run.log.note("thread-not-counted", f"Some threads are not counted. {reason}")

    def close(self, row: ThreadRow) -> None:
        if row.sampler:
            row.sampler.close()
        if counters := row.counters:
            reading = counters.read()
            row.ended = time.monotonic_ns()
            row.cpu_ns = reading.cpu_time
            row.words = reading.words
            if row.cpu_ns > _LONG_RUN_NS:
                with contextlib.suppress(OSError):
                    row.queued_ns = round(row.cpu_ns * procfs.queue_ratio(row.tid))
                    row.switches += procfs.context_switches(row.tid) or 0
            row.switches = max(row.switches, 0)
            if row.tallies.hits:
                with contextlib.suppress(OSError):
                    row.peak_bytes = procfs.peak_memory(row.tid)
            for tally in row.tallies.values():
                tally.stop(reading)
                tally.fold()
            if any(group.evicted for group in counters.groups):
                row.status = Status.NOT_COUNTED
                message = "Another user of the counters took them from us. Use --engine ptrace."
                self._run.log.note("counters-taken", message)
            counters.close()
        row.counters = None
        row.sampler = None

    def mark_incomplete(self, code: str, message: str) -> None:
        """Part of what was asked for is not counted at all."""
        self.status = Status.PARTIAL
        self._run.log.note(code, message)
