"""Turn the books into the regions of a result."""

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from hwmon.kernel.perf import GROUP_HEADER_WORDS
from hwmon.result import NOT_COUNTED, Count, Region, Shared, Status, Thread, Total, add_counts, worst
from hwmon.session.books import Books, Row
from hwmon.triggers.histogram import Histogram
from hwmon.triggers.tally import Reading, Tally


class Now(NamedTuple):
    """The readings of the counters that are still open."""

    rows: Mapping[Row, Reading]
    shared: Reading

    @classmethod
    def read(cls, books: Books) -> "Now":
        return cls({row: row.meter.read() for row in books.rows if row.meter}, books.shared_meter.read())


class Collector:
    def __init__(self, books: Books, now: Now, final: bool) -> None:
        self._books, self._now, self._final = books, now, final
        words = sum(GROUP_HEADER_WORDS + len(group) for group in books.counters.groups)
        self._never_ran = dict.fromkeys(books.counters.thread_counts([0] * words), NOT_COUNTED)

    def region(self, name: str | None, status: Status = Status.COUNTED) -> Region:
        """`status` is the best that what is known of the region's code allows."""
        books = self._books
        threads = tuple(self._thread(row, name, status) for row in books.rows)
        tallies = [row.tallies[name] for row in books.rows if name in row.tallies]
        parts = [thread.counts for thread in threads if thread.counts is not self._never_ran]
        if books.totals is not None:
            parts = [books.counters.thread_counts(sums[1:]) for sums in books.totals if self._ran(sums)]
        caveats = (caveat.status for tally in tallies for caveat in tally.caveats)
        status = worst(status, books.status, *caveats)
        if books.totals is None and any(row.status is Status.NOT_COUNTED for row in books.rows):
            status = worst(status, Status.PARTIAL)
        counts = {
            event: add_counts(part[event] for part in parts).at_best(status) for event in self._never_ran
        }
        counts = self._with_per_call(counts, tallies)
        shared, active_ns = self._shared(name, status)
        for event in dict.fromkeys(event for row in shared for event in row.counts):
            counts[event] = add_counts(row.counts[event] for row in shared if event in row.counts)
        calls = None if name is None else sum(thread.calls or 0 for thread in threads)
        wall_ns = sum(thread.wall_ns for thread in threads) if threads else active_ns or 0
        in_order = {event.name: counts[event.name] for event in books.counters.events if event.name in counts}
        if self._final:
            books.journal.add(*books.counters.explain([*parts, *(row.counts for row in shared)]))
            self._note_caveats(name, tallies)
        if not books.counters.shared:
            active_ns = None
            if name and self._final:
                books.active_times[name].settle()
                active_ns = books.active_times[name].covered or None
        total = Total(calls, wall_ns, in_order)
        return Region(
            name, None, (), threads, total, shared, active_ns=active_ns, calls_status=status if name else None
        )

    def _ran(self, sums: Sequence[int]) -> bool:
        """The clock stands still while counting is off."""
        return bool(sums[0]) or not self._books.gate.in_use

    def _thread(self, row: Row, name: str | None, status: Status) -> Thread:
        tally = row.tallies.get(name)
        calls = None if name is None else tally.calls + tally.inside if tally else 0
        sums = tally.sums(self._now.rows.get(row)) if tally else None
        counts, wall_ns = self._never_ran, 0
        if row.status is Status.NOT_COUNTED:
            calls = None  # Unlike a thread that never ran, it may have made any number.
        elif tally and sums and self._ran(sums):
            status = worst(status, row.status, *(caveat.status for caveat in tally.caveats))
            measured = self._books.counters.thread_counts(sums[1:])
            counts = self._with_per_call({event: c.at_best(status) for event, c in measured.items()}, [tally])
            wall_ns = sums[0]
        elif tally and tally.calls and not sums:  # The cost of each call was left out.
            counts = dict.fromkeys(self._never_ran, Count(0, Status.PARTIAL))
        return Thread(row.pid, row.tid, row.ppid, row.comm, calls, wall_ns, counts, command=row.command)

    def _with_per_call(self, counts: dict[str, Count], tallies: Sequence[Tally]) -> dict[str, Count]:
        measured = [tally.histograms for tally in tallies if tally.sums()] if self._final else []
        for event in measured[0] if measured else ():
            parts = [histograms[event] for histograms in measured]
            histogram = parts[0] if len(parts) == 1 else Histogram.merge(parts)
            counts[event] = counts[event]._replace(per_call=histogram.summary())
        return counts

    def _shared(self, name: str | None, status: Status) -> tuple[tuple[Shared, ...], int | None]:
        counters = self._books.counters
        sums = self._books.shared_tallies[name].sums(self._now.shared)
        ran = bool(sums and self._ran(sums))
        words: Iterator[int] = iter(sums[1:]) if sums else itertools.repeat(0)
        readings = [list(itertools.islice(words, GROUP_HEADER_WORDS + len(g.attrs))) for g in counters.shared]
        rows = tuple(
            row._replace(
                counts={event: c.at_best(status) if ran else NOT_COUNTED for event, c in row.counts.items()}
            )
            for row in counters.shared_counts(readings)
        )
        return rows, sums[0] if sums else None

    def _note_caveats(self, name: str | None, tallies: Sequence[Tally]) -> None:
        for caveat, threads in Counter(caveat for tally in tallies for caveat in tally.caveats).items():
            where = "1 thread" if threads == 1 else f"{threads} threads"
            self._books.journal.note(caveat.code, f"{name}, in {where}: {caveat.text}")
