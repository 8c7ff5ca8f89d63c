"""One result from those of a job's ranks."""

from collections.abc import Sequence

from hwmon.analysis import matching
from hwmon.analysis.combine import Combination
from hwmon.analysis.matching import AnyRow, all_keys, never_ran, present, spread_of
from hwmon.result import (
    FIRED_IN_NO_RANK,
    NEVER_FIRED,
    NOT_COUNTED,
    RANK_FILE,
    Count,
    Event,
    Note,
    Region,
    Result,
    Shared,
    Thread,
    add_counts,
)


def merge_ranks(results: Sequence[Result]) -> Result:
    """Totals are sums, and each one's spread is over the ranks. Metrics of totals are left to be redone."""
    if len(results) == 1:
        return results[0]
    ranks = sorted(set(present(result.machine.rank for result in results)))
    if len(ranks) == len(results):
        results = sorted(results, key=lambda result: result.machine.rank or 0)
    else:
        ranks = list(range(len(results)))
    labelled = [_labelled(result, rank) for result, rank in zip(results, ranks, strict=True)]
    return (
        _Sum(matching.all_events(results))
        .result(labelled)
        ._replace(
            notes=(*_own_notes(results, ranks), *_trigger_notes(results, ranks), *_notes(results, ranks)),
            machine=results[0].machine._replace(rank=None),
            pid=None,
            profile=None,
            runs=1,
        )
    )


def _own_notes(results: Sequence[Result], ranks: Sequence[int]) -> list[Note]:
    notes = matching.common_notes(results, [f"rank {rank}" for rank in ranks])
    return [note for note in notes if note.code not in (NEVER_FIRED, RANK_FILE)]


def _trigger_notes(results: Sequence[Result], ranks: Sequence[int]) -> list[Note]:
    """Each rank may have missed a different trigger. Only one that they all missed is a failure."""
    missed = [_missed_triggers(result) for result in results]
    notes = []
    for trigger in all_keys(missed):
        labels = [f"rank {rank}" for rank, own in zip(ranks, missed, strict=True) if trigger in own]
        message = next(own[trigger] for own in missed if trigger in own)
        notes.append(Note(NEVER_FIRED, matching.say_where(labels, len(results)) + message))
    if all(result.machine.rank is not None for result in results) and _missed_by_all(results):
        notes.append(Note(FIRED_IN_NO_RANK, f"A trigger fired in none of the {len(results)} ranks."))
    return notes


def _missed_triggers(result: Result) -> dict[str, str]:
    """Each note's message, by the trigger that it names. One about a missing name stands for itself."""
    messages = [note.message for note in result.notes if note.code == NEVER_FIRED]
    return {message.partition(" never fired.")[0]: message for message in messages}


def _missed_by_all(results: Sequence[Result]) -> bool:
    def missed(result: Result) -> set[str]:
        not_found = {r.name for r in result.regions if r.name and not r.sites and not r.total.calls}
        return not_found | _missed_triggers(result).keys()

    return bool(set.intersection(*map(missed, results)))


def _notes(results: Sequence[Result], ranks: Sequence[int]) -> list[Note]:
    hosts = {result.machine.host for result in results}
    where = f"{len(hosts)} hosts" if len(hosts) > 1 else "one host"
    merged = f"Merged {len(results)} results from {where}: totals are sums over them."
    if [result.machine.rank for result in results] != list(ranks):
        merged += " They are not distinct MPI ranks, so they are numbered in the order given."
    elif len(ranks) <= ranks[-1]:
        merged += f" Some of ranks 0 to {ranks[-1]} are missing."
    if any(result.profile for result in results):
        merged += " Profiles are not merged; report one file to see its own."
    notes = [Note("merged", merged)]
    if len(hosts) < len(results) and any(region.shared for result in results for region in result.regions):
        message = "A CPU or socket that several ranks read is counted once, by the rank that saw the most."
        notes.append(Note("shared-counted-once", message))
    if len({(frozenset(result.events), frozenset(r.name for r in result.regions)) for result in results}) > 1:
        message = "The results differ in their events or regions. A total that some of them lack is partial."
        notes.append(Note("merged-differ", message))
    notes += present([matching.simulation_difference(results)])
    if len({result.machine.cpu for result in results}) > 1:
        message = "The results come from different CPU models, on which an event may mean different things."
        notes.append(Note("machines-differ", message))
    return notes


def _labelled(result: Result, rank: int) -> Result:
    """With its rank on each thread, and its host on each CPU or socket."""

    def label(region: Region) -> Region:
        return region._replace(
            threads=tuple(row._replace(rank=rank) if row.rank is None else row for row in region.threads),
            shared=tuple(row._replace(host=row.host or result.machine.host) for row in region.shared),
        )

    return result._replace(regions=tuple(map(label, result.regions)))


class _Sum(Combination):
    def __init__(self, events: Sequence[Event]) -> None:
        self._events = [event.name for event in events]

    def amount(self, values: Sequence[int]) -> int:
        return sum(values)

    def duration(self, values: Sequence[int]) -> int:
        return max(values)

    def slowdown(self, results: Sequence[Result]) -> tuple[float, int]:
        """Ranks wait for each other, so the one that was held up for longest holds up the job."""
        latest = max(results, key=lambda result: result.added_ns or 0)
        return latest.slowdown_percent or 0, latest.added_ns or 0

    def threads(self, regions: Sequence[Region]) -> tuple[Thread, ...]:
        return tuple(thread for region in regions for thread in region.threads)

    def count(self, rows: Sequence[AnyRow | None], event: str) -> Count:
        if isinstance(rows[0], Shared):  # Each rank has read the same counter.
            seen = (row.counts[event] for row in present(rows) if event in row.counts)
            return max(seen, key=lambda count: -1 if count.value is None else count.value)
        # As with threads, a rank that never entered the region does not spoil the total.
        ran = (row for row in rows if row is None or not never_ran(row))
        counts = [row.counts.get(event, NOT_COUNTED) if row else NOT_COUNTED for row in ran]
        return add_counts(counts)._replace(spread=spread_of(present(count.value for count in counts)))

    def region(self, regions: Sequence[Region | None]) -> Region:
        merged = super().region(regions)
        counts = {event: merged.total.counts.get(event, NOT_COUNTED) for event in self._events}
        for event in all_keys(row.counts for row in merged.shared):
            counts[event] = add_counts(row.counts[event] for row in merged.shared if event in row.counts)
        engines = dict.fromkeys(present(region.engine for region in present(regions)))
        return merged._replace(engine=", ".join(engines) or None, total=merged.total._replace(counts=counts))
