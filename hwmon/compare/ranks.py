"""One result from those of a job's ranks."""

from collections.abc import Sequence

from hwmon.compare.matching import (
    all_events,
    all_keys,
    common_notes,
    mean_of_each,
    never_ran,
    present,
    same_regions,
    say_where,
    spread_of,
    worst_calls_status,
    worst_ending,
)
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
    Total,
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
    events = all_events(results)
    hosts = [result.machine.host for result in results]
    return worst_ending(results)._replace(
        elapsed_ns=max(result.elapsed_ns for result in results),
        events=events,
        regions=tuple(_region(regions, ranks, hosts, events) for regions in same_regions(results)),
        notes=(*_own_notes(results, ranks), *_trigger_notes(results, ranks), *_notes(results, ranks)),
        machine=results[0].machine._replace(rank=None),
        pid=None,
        profile=None,
        runs=1,
    )


def _own_notes(results: Sequence[Result], ranks: Sequence[int]) -> list[Note]:
    notes = common_notes(results, [f"rank {rank}" for rank in ranks])
    return [note for note in notes if note.code not in (NEVER_FIRED, RANK_FILE)]


def _trigger_notes(results: Sequence[Result], ranks: Sequence[int]) -> list[Note]:
    """Each rank may have missed a different trigger. Only one that they all missed is a failure."""
    missed = [_missed_triggers(result) for result in results]
    notes = []
    for trigger in all_keys(missed):
        labels = [f"rank {rank}" for rank, own in zip(ranks, missed, strict=True) if trigger in own]
        message = next(own[trigger] for own in missed if trigger in own)
        notes.append(Note(NEVER_FIRED, say_where(labels, len(results)) + message))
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
    if len({result.machine.cpu for result in results}) > 1:
        message = "The results come from different CPU models, on which an event may mean different things."
        notes.append(Note("machines-differ", message))
    return notes


def _region(
    regions: Sequence[Region | None], ranks: Sequence[int], hosts: Sequence[str], events: Sequence[Event]
) -> Region:
    found = present(regions)
    shared = _shared(regions, hosts)
    calls = present(region.total.calls for region in found)
    return found[0]._replace(
        engine=", ".join(dict.fromkeys(present(region.engine for region in found))) or None,
        sites=tuple(all_keys(region.sites for region in found)),
        threads=tuple(
            thread if thread.rank is not None else thread._replace(rank=rank)
            for region, rank in zip(regions, ranks, strict=True)
            for thread in (region.threads if region else ())
        ),
        total=Total(
            calls=sum(calls) if calls else None,
            wall_ns=sum(region.total.wall_ns for region in found),
            counts={event.name: _total(event.name, regions, shared) for event in events},
        ),
        shared=shared,
        overhead=mean_of_each([region.overhead for region in found]),
        calls_status=worst_calls_status(found),
        active_ns=max(present(region.active_ns for region in found), default=None),
    )


def _total(name: str, regions: Sequence[Region | None], shared: Sequence[Shared]) -> Count:
    if places := [row.counts[name] for row in shared if name in row.counts]:
        return add_counts(places)
    # As with threads, a rank that never entered the region does not spoil the total.
    counts = [
        region.total.counts.get(name, NOT_COUNTED) if region else NOT_COUNTED
        for region in regions
        if region is None or not never_ran(region.total)
    ]
    return add_counts(counts)._replace(spread=spread_of(present(count.value for count in counts)))


def _shared(regions: Sequence[Region | None], hosts: Sequence[str]) -> tuple[Shared, ...]:
    places: dict[tuple[str, str, int], Shared] = {}
    for region, host in zip(regions, hosts, strict=True):
        for row in region.shared if region else ():
            key = (row.host or host, row.scope, row.id)
            counts = dict(places[key].counts) if key in places else {}
            for name, count in row.counts.items():
                counts[name] = max(counts.get(name, count), count, key=_size)
            places[key] = row._replace(counts=counts, metrics={}, host=key[0])
    return tuple(places.values())


def _size(count: Count) -> float:
    return -1 if count.value is None else count.value
