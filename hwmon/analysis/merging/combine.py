"""The one walk over a result's fields that averaging runs, merging ranks and subtracting intervals share.

A new field of a result is handled here, as one of the kinds of quantity that a `Combination` knows.
In each sequence, None stands for a region or a row that one of the results lacks.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence

from hwmon.analysis.balance import WORK
from hwmon.analysis.matching import (
    all_events,
    all_keys,
    has_failed,
    mean,
    mean_of_each,
    present,
    same_regions,
    threads_by_key,
)
from hwmon.analysis.merging.waiting import combine_places, combine_splits
from hwmon.analysis.percentiles import pool_calls
from hwmon.analysis.throttling import throttled_alike
from hwmon.result import (
    NOT_COUNTED,
    TREE_CUT,
    Count,
    Exit,
    Lock,
    Node,
    Region,
    Result,
    Shared,
    Status,
    Thread,
    Total,
    WallPerCall,
    worst,
)


class Combination(ABC):
    @abstractmethod
    def amount(self, values: Sequence[int]) -> int:
        """Combine a figure that adds up over threads, such as their time. A missing row gives 0."""

    @abstractmethod
    def duration(self, values: Sequence[int]) -> int:
        """Combine a stretch of time, such as the elapsed time, from the results that know it."""

    @abstractmethod
    def count(self, rows: Sequence[Thread | Total | Shared | None], event: str) -> Count: ...

    def calls(self, values: Sequence[int]) -> int:
        return self.amount(values)

    def rates(self, values: Sequence[Mapping[str, float]]) -> dict[str, float]:
        """Combine figures that are for one call each."""
        return mean_of_each(values)

    def metrics(self, values: Sequence[Mapping[str, float]]) -> dict[str, float]:
        """Combine the rows' metrics. By default they are dropped, to be worked out again from the counts."""
        return {}

    def wall_per_call(self, totals: Sequence[Total]) -> WallPerCall | None:
        """Combine the percentiles of the calls' times, or return None where the parts do not tell them."""
        return None

    def locks(self, results: Sequence[Result]) -> tuple[Lock, ...]:
        return ()

    def with_causes(self, merged: Total, rows: Sequence[Thread | Total | None]) -> Total:
        """`merged`, with the split of the wall time and the places of sleep of `rows`."""
        split, estimated = combine_splits(rows, self.amount)
        if not split:
            return merged
        places = [row.blocked_in if isinstance(row, Total) else () for row in rows]
        blocked_in = combine_places(places, self.amount) if any(places) else ()
        return merged._replace(wall_split=split, estimated_parts=estimated, blocked_in=blocked_in)

    def active(self, values: Sequence[int]) -> int | None:
        """Combine the time with any thread in a node, which is 0 where the node is missing."""
        return self.duration(values)

    def with_balance(self, merged: Node, nodes: Sequence[Node | None]) -> Node:
        """`merged`, with the spread of its work and its busiest thread. Each of `nodes` has that spread."""
        return merged

    def threads(self, regions: Sequence[Region]) -> tuple[Thread, ...]:
        events = all_keys(row.counts for region in regions for row in region.threads)
        by_key = list(map(threads_by_key, regions))
        return tuple(self._thread([own.get(key) for own in by_key], events) for key in all_keys(by_key))

    def result(self, results: Sequence[Result]) -> Result:
        """Combine whole results.

        The exit and the load are those of the first that failed. The notes and the profile are the first's.
        """
        results = throttled_alike(results)
        failed_first = sorted(results, key=has_failed, reverse=True)
        return self._with_slowdown(results)._replace(
            exit=next((each.exit for each in failed_first if each.exit != Exit(0, None)), results[0].exit),
            load=failed_first[0].load,
            interrupted=next((result.interrupted for result in results if result.interrupted), None),
            elapsed_ns=self.duration([result.elapsed_ns for result in results]),
            events=all_events(results),
            regions=tuple(map(self.region, same_regions(results))),
            tree=self._tree(results),
            locks=self.locks(results),
            whole_counts={
                event: self.amount([result.whole_counts[event] for result in results])
                for event in results[0].whole_counts
                if all(event in result.whole_counts for result in results)
            },
        )

    def region(self, regions: Sequence[Region | None]) -> Region:
        found = present(regions)
        totals = [region.total if region else None for region in regions]
        active = present(r.active_ns for r in found)
        statuses = present(r.calls_status for r in found)
        own = present(r.overhead_ns for r in found)
        most = present(r.most_overhead_ns for r in found)
        return found[0]._replace(
            sites=tuple(all_keys(region.sites for region in found)),
            threads=self.threads(found),
            total=self._region_total(totals),
            shared=self._shared(found),
            overhead=self.rates([region.overhead for region in found]),
            own_cost={},
            ranks=(),
            handed_off_ns=(),
            overhead_ns=self.amount(own) if own else None,
            most_overhead_ns=self.amount(most) if most else None,
            throttled=any(region.throttled for region in found),
            mostly_overhead=any(region.mostly_overhead for region in found),
            active_ns=self.duration(active) if active else None,
            calls_status=worst(*statuses) if statuses else None,
        )

    def slowed(self, results: Sequence[Result]) -> Sequence[Result]:
        """Choose, among the results that know hwmon's cost, those whose mean slowdown stands for all."""
        return results

    def _with_slowdown(self, results: Sequence[Result]) -> Result:
        if not (priced := [r for r in results if r.slowdown_status or r.slowdown_percent is not None]):
            return results[0]
        slowed = self.slowed(priced)
        percents = present(r.slowdown_percent for r in slowed)
        setups = present(r.setup_ns for r in slowed)
        return results[0]._replace(
            slowdown_percent=mean(percents) if len(percents) == len(slowed) else None,
            slowdown_status=worst(*present(result.slowdown_status for result in slowed)),
            added_ns=round(mean([result.added_ns or 0 for result in slowed])),
            setup_ns=round(mean(setups)) if setups else None,
        )

    def _thread(self, rows: Sequence[Thread | None], events: Sequence[str]) -> Thread:
        fields = self._total(rows, events)._asdict()
        return present(rows)[0]._replace(**{name: fields[name] for name in fields if name in Thread._fields})

    def _region_total(self, totals: Sequence[Total | None]) -> Total:
        merged = self._total(totals, all_keys(total.counts for total in present(totals)))._replace(
            invocations=_if_measured(self.calls, totals, "invocations"),
            wall_per_call=self.wall_per_call(present(totals)),
        )
        return pool_calls(merged, present(totals)) if merged.wall_per_call else merged

    def _total(self, rows: Sequence[Thread | Total | None], events: Sequence[str]) -> Total:
        has_calls = any(row and row.calls is not None for row in rows)
        merged = Total(
            calls=self.calls([row.calls or 0 if row else 0 for row in rows]) if has_calls else None,
            wall_ns=self.amount([row.wall_ns if row else 0 for row in rows]),
            counts={event: self._count_with_self(rows, event) for event in events},
            metrics=self.metrics([row.metrics for row in present(rows)]),
            wait_ns=_if_measured(self.amount, rows, "wait_ns"),
            work_ns=_if_measured(self.amount, rows, "work_ns"),
            wall_status=worst(*(row.wall_status for row in present(rows))),
            held_ns=_if_measured(self.amount, rows, "held_ns"),
        )
        return self.with_causes(merged, rows)

    def _count_with_self(self, rows: Sequence[Thread | Total | None], event: str) -> Count:
        """Selves combine as values do, if every value has one."""
        count = self.count(rows, event)
        parts = [row.counts[event] for row in present(rows) if event in row.counts]
        if count.value is None or any(part.self is None and part.value is not None for part in parts):
            return count if count.self is None else count._replace(self=None, self_status=None)
        own = self.count([row and _selves(row, event) for row in rows], event)
        if own.value is not None and not 0 <= own.value <= count.value:  # Snapshots are not of one instant.
            own = own._replace(value=min(max(own.value, 0), count.value)).at_best(Status.APPROXIMATE)
        return count._replace(self=own.value, self_status=own.status)

    def _tree(self, results: Sequence[Result]) -> tuple[Node, ...]:
        trees = [{node.path: node for node in result.tree} for result in results]
        absent = [self._absent_node(result) for result in results]
        return tuple(
            self._node([tree.get(path) for tree in trees], absent) for path in sorted(all_keys(trees))
        )

    def _node(self, nodes: Sequence[Node | None], absent: Sequence[Total]) -> Node:
        found = present(nodes)
        rows = [_as_total(node) if node else nothing for node, nothing in zip(nodes, absent, strict=True)]
        total = self._total(rows, all_keys(node.counts for node in found))
        status = worst(*(node.calls_status for node in found))
        if any(row.calls is None for row in rows):
            status = worst(status, Status.PARTIAL)
        has_active = all(node.active_ns is not None for node in found)
        merged = Node(
            found[0].path,
            total.calls or 0,
            total.wall_ns,
            total.counts,
            status,
            total.wall_status,
            total.work_ns,
            total.wait_ns,
            self.active([node.active_ns or 0 if node else 0 for node in nodes]) if has_active else None,
            wall_split=total.wall_split,
            estimated_parts=total.estimated_parts,
        )
        has_balance = merged.work_ns is not None and all(WORK in node.per_thread for node in found)
        return self.with_balance(merged, nodes) if has_balance else merged

    def _absent_node(self, result: Result) -> Total:
        """A path that a whole tree lacks was never taken. Of any other, nothing is known."""
        was_entered = any(region.total.calls or region.total.wall_ns for region in result.regions)
        if (was_entered and not result.tree) or any(note.code == TREE_CUT for note in result.notes):
            return Total(None, 0, {})
        events = all_keys(node.counts for node in result.tree) or [event.name for event in result.events]
        return Total(0, 0, dict.fromkeys(events, Count(0, self=0, self_status=Status.COUNTED)))

    def _shared(self, regions: Sequence[Region]) -> tuple[Shared, ...]:
        places: dict[tuple[str | None, str, int], list[Shared]] = {}
        for row in (row for region in regions for row in region.shared):
            places.setdefault((row.host, row.scope, row.id), []).append(row)
        return tuple(
            rows[0]._replace(
                counts={event: self.count(rows, event) for event in all_keys(row.counts for row in rows)},
                metrics=self.metrics([row.metrics for row in rows]),
            )
            for rows in places.values()
        )


def _as_total(node: Node) -> Total:
    return Total(
        node.calls,
        node.wall_ns,
        node.counts,
        wait_ns=node.wait_ns,
        work_ns=node.work_ns,
        wall_status=node.wall_status,
        wall_split=node.wall_split,
        estimated_parts=node.estimated_parts,
    )


def _if_measured(
    combine: Callable[[Sequence[int]], int], rows: Sequence[Thread | Total | None], field: str
) -> int | None:
    """A row that never entered adds 0. One that entered without measuring the field leaves it unknown."""
    values = [getattr(row, field) if row else None for row in rows]
    lacking = (row for row, value in zip(rows, values, strict=True) if row and value is None)
    if not present(values) or any(row.calls != 0 or row.wall_ns for row in lacking):
        return None
    return combine([value or 0 for value in values])


def _selves(row: Thread | Total, event: str) -> Thread | Total:
    count = row.counts.get(event, NOT_COUNTED)
    return row._replace(counts={event: Count(count.self, count.self_status or count.status, count.coverage)})
