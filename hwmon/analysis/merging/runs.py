"""One result from several runs of a command: the mean of repeats, or the union of --exact's passes."""

from collections import Counter
from collections.abc import Mapping, Sequence

from hwmon.analysis import matching
from hwmon.analysis.balance import WORK
from hwmon.analysis.figures import with_spreads
from hwmon.analysis.matching import AnyRow, all_keys, mean, never_ran, present, spread_of, threads_by_key
from hwmon.analysis.merging.combine import Combination
from hwmon.analysis.merging.profiles import add_profiles
from hwmon.analysis.merging.waiting import average_locks
from hwmon.result import (
    NOT_COUNTED,
    Busiest,
    Count,
    Lock,
    Node,
    Note,
    PerCall,
    Region,
    Result,
    Spread,
    Status,
    Thread,
    Total,
    WallPerCall,
    worst,
)


def average_runs(results: Sequence[Result]) -> Result:
    if len(results) == 1:
        return results[0]
    notes = matching.common_notes(results, [f"run {number}" for number in range(1, len(results) + 1)])
    if difference := _difference(results):
        message = (
            f"The runs differ in {difference}. Rows are matched in the order of their creation, a thread "
            "adds 0 to its mean for a run that it took no part in, and calls are rounded. Compare the totals."
        )
        notes.append(Note("runs-differ", message))
    notes += present([matching.simulation_difference(results)])
    if _sometimes_uncounted(results):
        message = "Some runs did not count an event. Its mean is over the others, and is marked partial."
        notes.append(Note("runs-incomplete", message))
    return with_spreads(_Mean().result(_numbered(results)), results)._replace(
        notes=tuple(notes),
        runs=sum(result.runs for result in results),
        profile=add_profiles(present(result.profile for result in results)),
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
    return _Passes().result(results)._replace(notes=tuple(notes))


def _numbered(results: Sequence[Result]) -> list[Result]:
    """The results, with the number of its run on each of the slowest calls."""

    def numbered(region: Region, run: int) -> Region:
        slowest = tuple(call._replace(run=run) for call in region.total.slowest_calls)
        return region._replace(total=region.total._replace(slowest_calls=slowest))

    return [
        result._replace(regions=tuple(numbered(region, run) for region in result.regions))
        for run, result in enumerate(results, start=1)
    ]


def _with_common_ids(results: Sequence[Result]) -> list[Result]:
    """Give each node's busiest thread the ids that its row has in the mean, since ids differ in each run."""
    first_rows: dict[tuple[int | None, int], Thread] = {}
    renamed = []
    for result in results:
        rows = threads_by_key(result.regions[0]) if result.tree and result.regions else {}
        in_mean = {(row.pid, row.tid): first_rows.setdefault(key, row) for key, row in rows.items()}
        tree = list(result.tree)
        for at, node in enumerate(tree):
            if node.busiest and (row := in_mean.get((node.busiest.pid, node.busiest.tid))):
                tree[at] = node._replace(busiest=node.busiest._replace(pid=row.pid, tid=row.tid))
        renamed.append(result._replace(tree=tuple(tree)))
    return renamed


def _difference(results: Sequence[Result]) -> str | None:
    for regions in matching.same_regions(results):
        if None in regions:
            return "the functions that were found"
        runs = [(region.total, threads_by_key(region).items()) for region in present(regions)]
        if len({frozenset((key, row.comm) for key, row in rows) for _, rows in runs}) > 1:
            return "their threads"
        if len({(total.calls, frozenset((key, row.calls) for key, row in rows)) for total, rows in runs}) > 1:
            return "their calls"
    return None


def _sometimes_uncounted(results: Sequence[Result]) -> bool:
    return any(
        len({each.total.counts.get(event.name, NOT_COUNTED).value is None for each in present(regions)}) > 1
        for regions in matching.same_regions(results)
        for event in matching.all_events(results)
    )


class _Mean(Combination):
    def amount(self, values: Sequence[int]) -> int:
        return round(mean(values))

    duration = amount

    def calls(self, values: Sequence[int]) -> int:
        return max(self.amount(values), int(any(values)))

    def metrics(self, values: Sequence[Mapping[str, float]]) -> dict[str, float]:
        return matching.mean_of_each(values)

    def wall_per_call(self, totals: Sequence[Total]) -> WallPerCall | None:
        if not (runs := present(total.wall_per_call for total in totals)):
            return None
        least, *percentiles, most = zip(*runs, strict=True)
        median, p99, p999 = map(mean, percentiles)
        return WallPerCall(min(least), median, p99, p999, max(most))

    def result(self, results: Sequence[Result]) -> Result:
        return super().result(_with_common_ids(results))

    def locks(self, results: Sequence[Result]) -> tuple[Lock, ...]:
        return average_locks([result.locks for result in results], self.amount)

    def with_balance(self, merged: Node, nodes: Sequence[Node | None]) -> Node:
        found = present(nodes)
        spreads = [node.per_thread[WORK] for node in found]
        work = _mean_spread(spreads + [Spread(spreads[0].n, 0, 0, 0, 0)] * (len(nodes) - len(found)))
        usual = _usually_busiest(found)
        return merged._replace(
            per_thread={WORK: work}, busiest=usual and usual._replace(work_ns=round(work.max))
        )

    def region(self, regions: Sequence[Region | None]) -> Region:
        merged = super().region(present(regions))
        runs = [region.total.per_thread for region in present(regions)]
        per_thread = {
            name: _mean_spread([run[name] for run in runs if name in run]) for name in all_keys(runs)
        }
        return merged._replace(total=merged.total._replace(per_thread=per_thread))

    def count(self, rows: Sequence[AnyRow | None], event: str) -> Count:
        """A thread that did nothing in a run adds 0."""
        ran = [row for row in present(rows) if not (isinstance(row, Thread) and never_ran(row))]
        counts = [row.counts.get(event, NOT_COUNTED) for row in ran]
        if not (counted := [count for count in counts if count.value is not None]):
            return NOT_COUNTED
        values = [count.value or 0 for count in counted] + [0] * (len(rows) - len(ran))
        status = worst(*(Status.PARTIAL if count.value is None else count.status for count in counts))
        coverage = float(mean([count.coverage for count in counted]))
        per_call = _per_call(present(count.per_call for count in counted))
        return Count(mean(values), status, coverage, per_call, spread_of(values))


class _Passes(_Mean):
    def count(self, rows: Sequence[AnyRow | None], event: str) -> Count:
        counts = (row.counts.get(event, NOT_COUNTED) for row in present(rows))
        return next((count for count in counts if count.value is not None), NOT_COUNTED)


def _usually_busiest(runs: Sequence[Node]) -> Busiest | None:
    """The thread that was the busiest in most of the runs, if one was."""
    times = Counter(node.busiest._replace(work_ns=0) for node in runs if node.busiest)
    return next((thread for thread, count in times.items() if 2 * count > len(runs)), None)


def _mean_spread(runs: Sequence[Spread]) -> Spread:
    threads, *others = map(mean, zip(*runs, strict=True))
    return Spread(round(threads), *others)


def _per_call(runs: Sequence[PerCall]) -> PerCall | None:
    if not runs:
        return None
    least, medians, tails, most = zip(*runs, strict=True)
    return PerCall(min(least), mean(medians), mean(tails), max(most))
