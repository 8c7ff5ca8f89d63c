"""One result from several runs of a command: the mean of repeats, or the union of --exact's passes."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import zip_longest

from hwmon.compare.matching import (
    all_events,
    all_keys,
    common_notes,
    mean,
    mean_of_each,
    never_ran,
    present,
    same_regions,
    spread_of,
    worst_calls_status,
    worst_ending,
)
from hwmon.result import (
    NOT_COUNTED,
    Count,
    Hotspot,
    Note,
    PerCall,
    Profile,
    Region,
    Result,
    Shared,
    Status,
    Thread,
    Total,
    worst,
)

# Takes one event's count in each run; None stands for a thread that did nothing in that run.
Combine = Callable[[Sequence[Count | None]], Count]


def average_runs(results: Sequence[Result]) -> Result:
    if len(results) == 1:
        return results[0]
    notes = common_notes(results, [f"run {number}" for number in range(1, len(results) + 1)])
    if difference := _difference(results):
        message = (
            f"The runs differ in {difference}. Rows are matched in the order of their creation, a thread "
            "adds 0 to its mean for a run that it took no part in, and calls are rounded. Compare the totals."
        )
        notes.append(Note("runs-differ", message))
    if _sometimes_uncounted(results):
        message = "Some runs did not count an event. Its mean is over the others, and is marked partial."
        notes.append(Note("runs-incomplete", message))
    return _combine(results, _mean_count)._replace(
        notes=tuple(notes),
        runs=sum(result.runs for result in results),
        profile=_add_profiles(present(result.profile for result in results)),
    )


def join_passes(results: Sequence[Result]) -> Result:
    if len(results) == 1:
        return results[0]
    notes = all_keys(result.notes for result in results)
    if difference := _difference(results):
        message = (
            f"The passes of --exact differ in {difference}, so their events describe different work. "
            "Make the program repeatable, or leave out --exact."
        )
        notes.append(Note("passes-differ", message))
    return _combine(results, _own_count)._replace(notes=tuple(notes))


def _difference(results: Sequence[Result]) -> str | None:
    for regions in same_regions(results):
        if None in regions:
            return "the functions that were found"
        if len({tuple(row.comm for row in region.threads) for region in present(regions)}) > 1:
            return "their threads"
        if len({(each.total.calls, *(row.calls for row in each.threads)) for each in present(regions)}) > 1:
            return "their calls"
    return None


def _sometimes_uncounted(results: Sequence[Result]) -> bool:
    return any(
        len({region.total.counts.get(event.name, NOT_COUNTED).value is None for region in present(regions)})
        > 1
        for regions in same_regions(results)
        for event in all_events(results)
    )


def _combine(results: Sequence[Result], combine: Combine) -> Result:
    return worst_ending(results)._replace(
        elapsed_ns=round(mean([result.elapsed_ns for result in results])),
        events=all_events(results),
        regions=tuple(_region(present(regions), combine) for regions in same_regions(results)),
    )


def _region(regions: Sequence[Region], combine: Combine) -> Region:
    threads = zip_longest(*(region.threads for region in regions))
    names = all_keys(row.counts for region in regions for row in region.threads)
    totals = [region.total for region in regions]
    active = present(region.active_ns for region in regions)
    return regions[0]._replace(
        sites=tuple(all_keys(region.sites for region in regions)),
        threads=tuple(_thread(rows, names, combine) for rows in threads),
        total=_total(totals, all_keys(total.counts for total in totals), combine),
        shared=_shared(regions, combine),
        overhead=mean_of_each([region.overhead for region in regions]),
        calls_status=worst_calls_status(regions),
        active_ns=round(mean(active)) if active else None,
    )


def _thread(rows: Sequence[Thread | None], names: Sequence[str], combine: Combine) -> Thread:
    return present(rows)[0]._replace(**_total(rows, names, combine)._asdict())


def _total(rows: Sequence[Thread | Total | None], names: Sequence[str], combine: Combine) -> Total:
    found = present(rows)
    calls = None if found[0].calls is None else mean([row.calls or 0 if row else 0 for row in rows])
    return Total(
        calls=None if calls is None else max(round(calls), int(calls > 0)),
        wall_ns=round(mean([row.wall_ns if row else 0 for row in rows])),
        counts={name: combine([_count(row, name) for row in rows]) for name in names},
        metrics=mean_of_each([row.metrics for row in found]),
    )


def _count(row: Thread | Total | None, name: str) -> Count | None:
    if row is None or (isinstance(row, Thread) and never_ran(row)):
        return None
    return row.counts.get(name, NOT_COUNTED)


def _shared(regions: Sequence[Region], combine: Combine) -> tuple[Shared, ...]:
    places: dict[tuple[str | None, str, int], list[Shared]] = {}
    for row in (row for region in regions for row in region.shared):
        places.setdefault((row.host, row.scope, row.id), []).append(row)
    return tuple(
        rows[0]._replace(
            counts={
                name: combine([row.counts.get(name, NOT_COUNTED) for row in rows])
                for name in all_keys(row.counts for row in rows)
            },
            metrics=mean_of_each([row.metrics for row in rows]),
        )
        for rows in places.values()
    )


def _own_count(counts: Sequence[Count | None]) -> Count:
    return next((count for count in present(counts) if count.value is not None), NOT_COUNTED)


def _mean_count(counts: Sequence[Count | None]) -> Count:
    counted = [count for count in present(counts) if count.value is not None]
    if not counted:
        return NOT_COUNTED
    values = [count.value or 0 for count in counted] + [0] * counts.count(None)
    status = worst(*(Status.PARTIAL if count.value is None else count.status for count in present(counts)))
    coverage = float(mean([count.coverage for count in counted]))
    return Count(
        mean(values), status, coverage, _per_call(present(c.per_call for c in counted)), spread_of(values)
    )


def _per_call(runs: Sequence[PerCall]) -> PerCall | None:
    if not runs:
        return None
    least, medians, tails, most = zip(*runs, strict=True)
    return PerCall(min(least), mean(medians), mean(tails), max(most))


def _add_profiles(profiles: Sequence[Profile]) -> Profile | None:
    if not profiles:
        return None
    threads = (present(rows) for rows in zip_longest(*(profile.threads for profile in profiles)))
    return profiles[0]._replace(
        samples=sum(profile.samples for profile in profiles),
        lost=sum(profile.lost for profile in profiles),
        hotspots=_add_hotspots(profile.hotspots for profile in profiles),
        threads=tuple(
            rows[0]._replace(
                samples=sum(row.samples for row in rows), hotspots=_add_hotspots(row.hotspots for row in rows)
            )
            for rows in threads
        ),
        stacks=sum((Counter(profile.stacks) for profile in profiles), Counter()),
    )


def _add_hotspots(runs: Iterable[Sequence[Hotspot]]) -> tuple[Hotspot, ...]:
    samples: Counter[Hotspot] = Counter()
    longest = 0
    for hotspots in runs:
        longest = max(longest, len(hotspots))
        for hotspot in hotspots:
            samples[hotspot._replace(samples=0)] += hotspot.samples
    return tuple(place._replace(samples=number) for place, number in samples.most_common(longest))
