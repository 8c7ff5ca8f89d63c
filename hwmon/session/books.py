"""Everything that a run has counted so far: a row per thread, and the counters that no thread owns."""

import errno
from collections import Counter, defaultdict
from typing import TYPE_CHECKING

from hwmon.errors import CannotMeasureError
from hwmon.events.planning import CounterPlan
from hwmon.journal import Journal
from hwmon.kernel import perf, procfs
from hwmon.plan import Plan
from hwmon.result import Status
from hwmon.session.gate import Gate
from hwmon.session.meter import Meter
from hwmon.triggers.active_time import ActiveTime
from hwmon.triggers.tally import Reading, Tallies, Tally

if TYPE_CHECKING:
    from hwmon.session.sampling import Profiler, Sampler


def explain(error: perf.OpenError) -> CannotMeasureError:
    from hwmon.events.refusals import explain_open_error

    return explain_open_error(error)


def _why_not_opened(error: perf.OpenError) -> str:
    """The first task had its counters, so a refusal is about this one."""
    if error.errno == errno.EACCES and not procfs.executable(error.tid):
        return "Their process is not dumpable, and only root may count such a process. Run hwmon with sudo."
    return str(explain(error))


class Row:
    """One thread. `meter` is None once it has ended, and `status` is the best that its counts can be."""

    __slots__ = ("comm", "command", "meter", "pid", "ppid", "sampler", "status", "tallies", "tid")

    def __init__(self, pid: int, tid: int, ppid: int, comm: str, command: str, tallies: Tallies) -> None:
        self.pid, self.tid, self.ppid, self.comm, self.command = pid, tid, ppid, comm, command
        self.tallies = tallies
        self.meter: Meter | None = None
        self.sampler: Sampler | None = None
        self.status = Status.COUNTED

    def learn_name(self, tid: int) -> None:
        self.comm = procfs.comm(tid) or self.comm


class Books:
    """`totals` replace the sum of the rows where the rows do not hold everything."""

    def __init__(self, plan: Plan, counters: CounterPlan, gate: Gate, journal: Journal) -> None:
        self.plan, self.counters, self.gate, self.journal = plan, counters, gate, journal
        self.rows: list[Row] = []
        self.totals: list[Reading] | None = None
        self.status = Status.COUNTED
        self.stops = 0
        self.profiler: Profiler | None = None
        self.pinned = False
        self.active_times: defaultdict[str, ActiveTime] = defaultdict(ActiveTime)
        self.shared_tallies: defaultdict[str | None, Tally] = defaultdict(lambda: Tally({}))
        self.shared_meter = Meter(((group.attrs, -1, group.cpu) for group in counters.shared), gate)
        self._occupants: Counter[str | None] = Counter()
        self._whole_run = not plan.triggers.regions
        self._terms = counters.terms() if not self._whole_run and plan.triggers.scope == "thread" else {}

    def new_row(self, pid: int, tid: int, ppid: int, comm: str, command: str) -> Row:
        self.rows.append(Row(pid, tid, ppid, comm, command, Tallies(self._terms, self.active_times)))
        return self.rows[-1]

    def open(self, row: Row, tid: int, from_exec: bool = False) -> None:
        """Start counting a row's thread. Raises perf.OpenError."""
        groups = ((attrs, tid, -1) for attrs in self.counters.groups)
        row.meter = Meter(groups, self.gate, from_exec, self.pinned)
        if self._whole_run:
            now, *words = row.meter.read()
            row.tallies[None].opened = (now, *(0 for _ in words))
        if self.profiler and self.plan.events.cpus is None:
            row.sampler = self.profiler.open(tid, -1, from_exec, always=self._whole_run)

    def open_late(self, row: Row, tid: int) -> None:
        """As `open`, once it is too late to refuse the run."""
        try:
            self.open(row, tid)
        except perf.OpenError as error:
            self.give_up_on(row, _why_not_opened(error))

    def give_up_on(self, row: Row, reason: str) -> None:
        row.status = Status.NOT_COUNTED
        self.journal.note("thread-not-counted", f"Some threads are not counted. {reason}")

    def close(self, row: Row) -> None:
        if row.sampler:
            row.sampler.close()
        if meter := row.meter:
            reading = meter.read()
            for tally in row.tallies.values():
                tally.stop(reading)
                tally.fold()
            if any(group.evicted for group in meter.groups):
                row.status = Status.NOT_COUNTED
                self.journal.note(
                    "counters-taken", "Another user of the counters took them from us. Use --engine ptrace."
                )
            meter.close()
        row.meter = row.sampler = None

    def occupy(self, region: str | None) -> None:
        """Shared counters count while any thread is in the region."""
        self._occupants[region] += 1
        if self._occupants[region] == 1:
            self.shared_tallies[region].opened = self.shared_meter.read()

    def vacate(self, region: str | None) -> None:
        self._occupants[region] -= 1
        if not self._occupants[region]:
            self.shared_tallies[region].stop(self.shared_meter.read())

    def mark_incomplete(self, code: str, message: str) -> None:
        """Part of what was asked for is not counted at all."""
        self.status = Status.PARTIAL
        self.journal.note(code, message)
