"""One result from those of a job's ranks."""

from collections.abc import Sequence

from hwmon.analysis import balance, matching, percentiles
from hwmon.analysis.balance import WORK
from hwmon.analysis.figures import wall_ns
from hwmon.analysis.matching import AnyRow, all_keys, never_ran, present, spread_of
from hwmon.analysis.merging.combine import Combination
from hwmon.analysis.merging.profiles import add_profiles
from hwmon.analysis.merging.rank_labels import with_ranks
from hwmon.analysis.merging.waiting import longest_first
from hwmon.result import (
    FIRED_IN_NO_RANK,
    NEVER_FIRED,
    NOT_COUNTED,
    RANK_FILE,
    Busiest,
    Count,
    Event,
    Lock,
    Node,
    Note,
    PerCall,
    Profile,
    RankTotal,
    Region,
    Result,
    Shared,
    Spread,
    Thread,
    Total,
    WallPerCall,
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
            profile=_merge_profiles(labelled),
            environment=_common_settings(results),
            runs=1,
        )
    )


def _common_settings(results: Sequence[Result]) -> dict[str, str]:
    settings = results[0].environment.items()
    return {name: value for name, value in settings if all(r.environment.get(name) == value for r in results)}


def _sampled_alike(results: Sequence[Result]) -> bool:
    return len({result.profile and (result.profile.event, result.profile.period) for result in results}) == 1


def _merge_profiles(results: Sequence[Result]) -> Profile | None:
    profiles = present(result.profile for result in results) if _sampled_alike(results) else []
    merged = add_profiles([profile._replace(threads=(), stacks={}) for profile in profiles])
    return merged and merged._replace(threads=tuple(row for each in profiles for row in each.threads))


def _own_notes(results: Sequence[Result], ranks: Sequence[int]) -> list[Note]:
    notes = matching.common_notes(results, [f"rank {rank}" for rank in ranks])
    return [note for note in notes if note.code not in (NEVER_FIRED, RANK_FILE)]


def _trigger_notes(results: Sequence[Result], ranks: Sequence[int]) -> list[Note]:
    """Each rank may have missed a different trigger. Only one that they all missed is a failure."""
    missed = [_missed_triggers(result) for result in results]
    notes = []
    for trigger in all_keys(missed):
        labels = [f"rank {rank}" for rank, own in zip(ranks, missed, strict=True) if trigger in own]
        note = next(own[trigger] for own in missed if trigger in own)
        notes.append(note._replace(message=matching.say_where(labels, len(results)) + note.message))
    if all(result.machine.rank is not None for result in results) and _missed_by_all(results):
        notes.append(Note(FIRED_IN_NO_RANK, f"A trigger fired in none of the {len(results)} ranks."))
    return notes


def _missed_triggers(result: Result) -> dict[str, Note]:
    return {note.region or note.message: note for note in result.notes if note.code == NEVER_FIRED}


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
    if not _sampled_alike(results):
        merged += " They were not sampled alike, so profiles are not merged; report one file to see its own."
    elif results[0].profile and not results[0].profile.tree:
        merged += " The profile adds up each one's top places."
    if any(_percentiles_differ(present(regions)) for regions in matching.same_regions(results)):
        merged += " Medians and percentiles over all calls are estimated from each one's."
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


def _percentiles_differ(regions: Sequence[Region]) -> bool:
    totals = [region.total for region in regions if region.total.calls]
    return len({(t.wall_per_call, *(count.per_call for count in t.counts.values())) for t in totals}) > 1


def _labelled(result: Result, rank: int) -> Result:
    """Put the rank on each thread, and the host on each CPU or socket. A merged result keeps its own."""

    def label(region: Region) -> Region:
        own_total = region.total._replace(wall_histogram=(), slowest_calls=())
        return region._replace(
            shared=tuple(row._replace(host=row.host or result.machine.host) for row in region.shared),
            ranks=region.ranks or (RankTotal(rank, result.machine.host, own_total, wall_ns(result, region)),),
        )

    result = result._replace(
        regions=tuple(map(label, result.regions)), tree=tuple(map(_with_busiest, result.tree))
    )
    return with_ranks(result, lambda _: rank)


def _with_busiest(node: Node) -> Node:
    """Where a rank cannot say which of its threads was the busiest, it can still be the busiest rank."""
    if node.busiest or WORK not in node.per_thread:
        return node
    return node._replace(busiest=Busiest(0, 0, "", round(node.per_thread[WORK].max)))


class _Sum(Combination):
    def __init__(self, events: Sequence[Event]) -> None:
        self._events = [event.name for event in events]

    def amount(self, values: Sequence[int]) -> int:
        return sum(values)

    def duration(self, values: Sequence[int]) -> int:
        return max(values)

    def slowed(self, results: Sequence[Result]) -> Sequence[Result]:
        """Ranks wait for each other, so the one that was slowed for longest holds up the job."""
        unknown = [result for result in results if result.slowdown_percent is None]
        return [max(unknown or results, key=lambda result: (result.added_ns or 0) - (result.setup_ns or 0))]

    def locks(self, results: Sequence[Result]) -> tuple[Lock, ...]:
        """Each rank has its own, whatever their names."""
        return longest_first([lock for result in results for lock in result.locks])

    def with_balance(self, merged: Node, nodes: Sequence[Node | None]) -> Node:
        found = present(nodes)
        return merged._replace(
            per_thread=balance.pool([node.per_thread for node in found]),
            busiest=max(present(node.busiest for node in found), key=lambda thread: thread.work_ns),
        )

    def threads(self, regions: Sequence[Region]) -> tuple[Thread, ...]:
        return tuple(thread for region in regions for thread in region.threads)

    def count(self, rows: Sequence[AnyRow | None], event: str) -> Count:
        if isinstance(rows[0], Shared):  # Each rank has read the same counter.
            seen = (row.counts[event] for row in present(rows) if event in row.counts)
            return max(seen, key=lambda count: -1 if count.value is None else count.value)
        # As with threads, a rank that never entered the region does not spoil the total.
        ran = [row for row in rows if row is None or not never_ran(row)]
        counts = [row.counts.get(event, NOT_COUNTED) if row else NOT_COUNTED for row in ran]
        calls = [row.calls or 0 if isinstance(row, Total) else 0 for row in ran]
        parts = [(n, count.per_call) for n, count in zip(calls, counts, strict=True) if n]
        per_call = _merge_percentiles(parts, percentiles.PER_CALL)
        return add_counts(counts)._replace(
            per_call=PerCall(*per_call) if per_call else None,
            spread=spread_of(present(count.value for count in counts)),
        )

    def wall_per_call(self, totals: Sequence[Total]) -> WallPerCall | None:
        parts = [(each.invocations or each.calls, each.wall_per_call) for each in totals if each.calls]
        merged = _merge_percentiles(parts, percentiles.WALL_PER_CALL)
        return WallPerCall(*merged) if merged else None

    def region(self, regions: Sequence[Region | None]) -> Region:
        merged = super().region(regions)
        counts = {event: merged.total.counts.get(event, NOT_COUNTED) for event in self._events}
        for event in all_keys(row.counts for row in merged.shared):
            counts[event] = add_counts(row.counts[event] for row in merged.shared if event in row.counts)
        engines = dict.fromkeys(present(region.engine for region in present(regions)))
        return merged._replace(
            engine=", ".join(engines) or None,
            total=merged.total._replace(counts=counts, per_thread=_per_thread(present(regions))),
            ranks=tuple(rank for region in present(regions) for rank in region.ranks),
        )


def _per_thread(regions: Sequence[Region]) -> dict[str, Spread]:
    """The spreads over all ranks' threads.

    They are needed only if some ranks were saved without their threads' rows, and known only if those have
    spreads instead.
    """
    rowless = [region for region in regions if not region.threads and not never_ran(region.total)]
    if not rowless or not all(region.total.per_thread for region in rowless):
        return {}
    return balance.pool(list(map(balance.over_threads, regions)))


def _merge_percentiles(
    parts: Sequence[tuple[int, Sequence[float] | None]], shares: Sequence[float]
) -> list[float]:
    known = [(calls, sorted(values)) for calls, values in parts if values and calls > 0]
    return percentiles.merge_percentiles(known, shares) if known and len(known) == len(parts) else []
