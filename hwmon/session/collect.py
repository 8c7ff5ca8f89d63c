"""Turn what was counted into the regions of a result."""

from collections import Counter
from collections.abc import Sequence

from hwmon.counting.calls import unknown as unknown_calls
from hwmon.counting.caveats import Caveat
from hwmon.counting.histogram import Histogram
from hwmon.counting.reading import Reading
from hwmon.counting.run_context import RunContext
from hwmon.counting.shared import SharedCounters
from hwmon.counting.tally import Tally
from hwmon.counting.thread_table import ThreadRow, ThreadTable
from hwmon.events.diagnosis import false_zeros
from hwmon.events.diagnosis.count_notes import notes_about_counts
from hwmon.phrases import listed
from hwmon.plan import NO_LIMIT
from hwmon.result import (
    NOT_COUNTED,
    Count,
    Node,
    PerCall,
    Region,
    Shared,
    Status,
    Thread,
    Total,
    add_counts,
    worst,
)
from hwmon.session.collect_tree import TreeCollector
from hwmon.session.node_times import with_thread_times


class Collector:
    """It reads the counters at once, so a call that is open after the rings are drained was open then."""

    def __init__(self, run: RunContext, table: ThreadTable, shared: SharedCounters, final: bool) -> None:
        self._run = run
        self._table = table
        self._shared_counters = shared
        self._final = final
        self._now = {row: row.counters.read() for row in table.rows if row.counters}
        self._shared_now = shared.counters.read()
        self._never_ran = {recipe.event.name: NOT_COUNTED for recipe in run.counters.recipes}
        self._without_calls: set[str] = set()
        self._summaries: dict[Histogram, PerCall] = {}
        """Of the region in hand. That of its only thread serves for its total too."""
        self._idle: dict[Status, Region] = {}
        """Regions that nothing has entered differ in their names only, and a glob may have thousands."""

    def catch_up(self) -> None:
        """After the rings are drained: an open call must last as long as the calls that ended inside it."""
        for row, now in self._now.items():
            if (latest := row.tallies.nesting.latest) and latest.time > now.time:
                self._now[row] = latest

    def nest(self, regions: list[Region]) -> tuple[list[Region], tuple[Node, ...]]:
        """The regions with their self counts, and the call tree. Process scope has neither."""
        tree: tuple[Node, ...] = ()
        if len(regions) > 1 and self._run.plan.triggers.scope == "thread":
            collector = TreeCollector(self._run, self._table.rows, self._now)
            if self._final:
                collector.add_notes()
            regions, tree = collector.add_to(regions)
            if self._final:
                tree = with_thread_times(tree, self._table)
        if self._final:
            self._run.log.add(*unknown_calls.notes(regions, self._without_calls))
            self._note_untimed()
        return unknown_calls.leave_out(regions, tree, self._without_calls)

    def whole_counts(self) -> dict[str, int]:
        """Of every thread's whole life, for the events that all of them counted."""
        rows = self._table.rows
        if not (self._final and rows and all(row.words for row in rows)):
            return {}
        parts = [self._run.counters.thread_counts(row.words) for row in rows]
        sums = {event: add_counts(part[event] for part in parts) for event in self._never_ran}
        return {event: round(count.value) for event, count in sums.items() if count.value is not None}

    def leave_out_calls(self, names: set[str]) -> None:
        """The times that these regions were entered need not be their calls, so `nest` takes them out."""
        self._without_calls = names

    def region(self, name: str | None, status: Status = Status.COUNTED) -> Region:
        """`status` is the best that what is known of the region's code allows."""
        if name and not self._has_tally(name):
            if status not in self._idle:
                self._idle[status] = self._checked_region(name, status)
            return self._idle[status]._replace(name=name)
        return self._checked_region(name, status)

    def _has_tally(self, name: str) -> bool:
        return name in self._shared_counters.tallies or any(name in row.tallies for row in self._table.rows)

    def _checked_region(self, name: str | None, status: Status) -> Region:
        region = self._region(name, status)
        doubted = false_zeros.suspects(self._run.counters, region.total.counts)
        if self._final:
            self._run.log.add(*false_zeros.explain(doubted))
        return false_zeros.mark_region(region, doubted)

    def _region(self, name: str | None, status: Status) -> Region:
        run = self._run
        table = self._table
        self._summaries.clear()
        threads = tuple(self._thread(row, name, status) for row in table.rows)
        tallies = [row.tallies[name] for row in table.rows if name in row.tallies]
        parts = [thread.counts for thread in threads if thread.counts is not self._never_ran]
        if table.totals is not None:
            parts = [run.counters.thread_counts(sums.words) for sums in table.totals if self._ran(sums)]
        caveats = (caveat.status for tally in tallies for caveat in tally.caveats)
        status = worst(status, table.status, *caveats)
        if table.totals is None and any(row.status is Status.NOT_COUNTED for row in table.rows):
            status = worst(status, Status.PARTIAL)
        counts = {
            event: add_counts(part[event] for part in parts).at_best(status) for event in self._never_ran
        }
        counts = self._with_per_call(counts, tallies)
        if any(Caveat.LOOP_SLOWED in tally.caveats for tally in tallies):
            counts = run.counters.with_doubtful_times(counts)
        shared, active_ns = self._shared(name, status)
        for event in dict.fromkeys(event for row in shared for event in row.counts):
            counts[event] = add_counts(row.counts[event] for row in shared if event in row.counts)
        calls = None if name is None else sum(thread.calls or 0 for thread in threads)
        if calls == 0 and any(thread.calls is None for thread in threads):  # It may well have run in those.
            calls = None
            status = Status.NOT_COUNTED
        wall_ns = sum(thread.wall_ns for thread in threads) if threads else active_ns or 0
        in_order = {event.name: counts[event.name] for event in run.counters.events if event.name in counts}
        if self._final:
            run.log.add(*notes_about_counts(run.counters, [*parts, *(row.counts for row in shared)]))
            self._note_caveats(name, tallies)
        if not run.counters.shared:
            active_ns = None
            if name and self._final:
                active_ns = self._active_ns(name, threads)
        total = Total(calls, wall_ns, in_order, wall_status=worst(*(t.wall_status for t in threads)))
        entered = [thread for thread in threads if thread.wall_ns]
        if entered and all(thread.work_ns is not None for thread in entered):
            wait_ns = sum(t.wait_ns or 0 for t in entered)
            work_ns = sum(t.work_ns or 0 for t in entered)
            total = total._replace(wait_ns=wait_ns, work_ns=work_ns)
        is_throttled = any(tally.untimed_calls or Caveat.DISARMED in tally.caveats for tally in tallies)
        calls_status = status if name else None
        return Region(
            name, None, (), threads, total, shared, {}, active_ns, calls_status, throttled=is_throttled
        )

    def _active_ns(self, name: str, threads: Sequence[Thread]) -> int | None:
        active = self._table.active_times[name].total(max((t.wall_ns for t in threads), default=0))
        if active.least < active.most:
            self._run.log.note(
                "active-time-estimated",
                f"{name}: the calls were too many to list, so the time with any thread inside, and the rates "
                f"drawn from it, are estimates. It is between {active.least / 1e6:,.3f} and "
                f"{active.most / 1e6:,.3f} ms. Each thread's own time is exact.",
                name,
            )
        return active.estimate or None

    def _ran(self, sums: Reading) -> bool:
        """The clock stands still while counting is off."""
        return bool(sums.time) or not self._run.gate.in_use

    def _thread(self, row: ThreadRow, name: str | None, status: Status) -> Thread:
        tally = row.tallies.get(name)
        calls: int | None = None
        if name is not None:
            calls = tally.calls + tally.untimed_calls + tally.inside if tally else 0
        sums = tally.sums(self._now.get(row)) if tally else None
        counts = self._never_ran
        wall_ns = 0
        wait_ns = None
        work_ns = None
        wall_status = Status.COUNTED
        if Status.NOT_COUNTED in (row.status, status) or (name and row.tallies.is_unwatched and not tally):
            calls = None  # Unlike a thread that never ran, it may have made any number.
        elif tally and sums and self._ran(sums):
            status = worst(status, row.status, *(caveat.status for caveat in tally.caveats))
            if tally.untimed_calls:
                status = worst(status, Status.PARTIAL)
            measured = self._run.counters.thread_counts(sums.words)
            counts = self._with_per_call({event: c.at_best(status) for event, c in measured.items()}, [tally])
            if Caveat.LOOP_SLOWED in tally.caveats:
                counts = self._run.counters.with_doubtful_times(counts)
                wall_status = Status.APPROXIMATE
            wall_ns = sums.time
            if name and name not in row.tallies.misses_waits:
                wait_ns = tally.waiting.wall_ns
                work_ns = max(sums.cpu_time - tally.waiting.spin_ns, 0)
        elif tally and tally.calls and not sums:  # The cost of each call was left out.
            counts = dict.fromkeys(self._never_ran, Count(0, Status.PARTIAL))
        elif tally and not calls and Caveat.DISARMED in tally.caveats:
            calls = None
        return Thread(
            row.pid,
            row.tid,
            row.ppid,
            row.comm,
            calls,
            wall_ns,
            counts,
            command=row.command,
            cpu_ns=sums.cpu_time if sums else 0,
            wait_ns=wait_ns,
            work_ns=work_ns,
            wall_status=wall_status,
        )

    def _with_per_call(self, counts: dict[str, Count], tallies: Sequence[Tally]) -> dict[str, Count]:
        measured = [tally for tally in tallies if tally.sums()] if self._final else []
        if not measured:
            return counts
        for event in measured[0].histograms:
            if any(event in tally.lacks_per_call or not tally.histograms.get(event) for tally in measured):
                continue
            histogram = Histogram.merge(tally.histograms[event] for tally in measured)
            if histogram not in self._summaries:
                self._summaries[histogram] = histogram.summary()
            counts[event] = counts[event]._replace(per_call=self._summaries[histogram])
        return counts

    def _shared(self, name: str | None, status: Status) -> tuple[tuple[Shared, ...], int | None]:
        sums = self._shared_counters.tallies[name].sums(self._shared_now)
        ran = bool(sums and self._ran(sums))
        rows = tuple(
            row._replace(counts={e: c.at_best(status) if ran else NOT_COUNTED for e, c in row.counts.items()})
            for row in self._run.counters.shared_counts((sums or self._shared_now).words)
        )
        return rows, sums.time if sums else None

    def _note_untimed(self) -> None:
        untimed = Counter[str]()
        for row in self._table.rows:
            untimed.update({name: each.untimed_calls for name, each in row.tallies.items() if name})
        if names := [name for name, _ in (+untimed).most_common()]:
            plan = self._run.plan
            may_name = plan.slowdown_limit(is_named=True) == NO_LIMIT
            self._run.log.note(
                "throttled",
                f"Timing every call of {listed(names)} would have slowed the program by over "
                f"{plan.slowdown_limit(is_named=False):g}%, so later calls were only counted, and their cost "
                f"is in their callers'. To measure one anyway, {'name it with -f, or ' if may_name else ''}"
                "add --slowdown-limit none.",
            )

    def _note_caveats(self, name: str | None, tallies: Sequence[Tally]) -> None:
        if not any(tally.caveats for tally in tallies):
            return
        for caveat, threads in Counter(caveat for tally in tallies for caveat in tally.caveats).items():
            where = "1 thread" if threads == 1 else f"{threads} threads"
            rows = (row.tallies for row in self._table.rows if name in row.tallies)
            engines = {engine for each in rows if caveat in each[name].caveats for engine in each.hits}
            engines.add(self._run.plan.triggers.engine)
            self._run.log.note(caveat.code, f"{name}, in {where}: {caveat.text_for(engines)}", name)
