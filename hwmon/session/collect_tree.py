"""What nesting adds to a result with several regions: the call tree, and each count's self."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from operator import sub
from typing import NamedTuple

from hwmon.counting.call_tree import MOST_NODES, CallTree, RegionPath
from hwmon.counting.caveats import Caveat
from hwmon.counting.reading import Reading
from hwmon.counting.run_context import RunContext
from hwmon.counting.thread_table import ThreadRow
from hwmon.result import TREE_CUT, ZERO, Count, Node, Region, Status, Thread, worst

_ZERO_WITH_SELF = ZERO.with_self(0, Status.COUNTED)
_CUT = (
    f"The call tree is cut: it has room for a limited number of paths, at most {MOST_NODES:,}, and those "
    "that came later are missing. The regions' own counts are whole. Name fewer functions."
)
_UNSURE = (
    "Some calls may be under the wrong region in the call tree, since the end of a call was not seen or two "
    "regions begin at one instruction. The tree and the self counts are approximate."
)


class _NodeKind(NamedTuple):
    """What the nodes of one region have in common."""

    calls_status: Status
    wall_status: Status
    has_self: bool


class TreeCollector:
    """`now` has a reading for each thread that is still counted."""

    def __init__(self, run: RunContext, rows: Sequence[ThreadRow], now: Mapping[ThreadRow, Reading]) -> None:
        self._run = run
        self._rows = rows
        self._now = now
        self._tree = CallTree()
        self._nested_in_open: dict[ThreadRow, dict[str, Reading]] = {}
        self._nested_ns: Counter[str] = Counter()
        self._threads = 0
        for row in rows:
            if row.status is Status.NOT_COUNTED:
                continue
            self._tree.merge(row.tallies.tree)
            self._threads += bool(row.tallies.tree.nodes)
            if row in now and row.tallies.nesting.latest:
                running, self._nested_in_open[row] = row.tallies.nesting.so_far(now[row])
                self._tree.merge(running)

    def add_to(self, regions: Sequence[Region]) -> tuple[list[Region], tuple[Node, ...]]:
        """The regions with their self counts, and the tree."""
        by_name = {region.name or "": region for region in regions}
        # What is missing from a nested region, or wrongly in it, is wrong in the self of the one around it.
        inexact = {name for name, region in by_name.items() if region.calls_status is not Status.COUNTED}
        unsure = {path for path in self._tree.nodes if path[-1] in inexact}
        around_unsure = {path[-2] for path in unsure if len(path) > 1}
        regions = [self._region(region, region.name in around_unsure) for region in regions]
        return regions, tuple(self._nodes(by_name, {path[:-1] for path in unsure}))

    def add_notes(self) -> None:
        tree = self._tree
        note = self._run.log.note
        if tree.is_cut:
            note(TREE_CUT, _CUT)
        if tree.is_unsure:
            note("tree-unsure", _UNSURE)

    def _region(self, region: Region, is_unsure: bool) -> Region:
        name = region.name or ""
        if not any(name in row.tallies for row in self._rows):
            return region
        threads = tuple(
            self._thread(thread, row, name, is_unsure) if name in row.tallies else thread
            for thread, row in zip(region.threads, self._rows, strict=True)
        )
        counts = dict(region.total.counts)
        for event in (recipe.event.name for recipe in self._run.counters.recipes):
            parts = [thread.counts[event] for thread in threads if thread.counts[event].value is not None]
            if parts and all(part.self is not None for part in parts):
                status = worst(counts[event].status, *{part.self_status or part.status for part in parts})
                own = sum(part.self or 0 for part in parts)
                counts[event] = counts[event].with_self(own, status)
        return region._replace(threads=threads, total=region.total._replace(counts=counts))

    def _thread(self, thread: Thread, row: ThreadRow, name: str, is_unsure: bool) -> Thread:
        tally = row.tallies[name]
        own = tally.sums(self._now.get(row))
        for nested in (tally.nested, self._nested_in_open.get(row, {}).get(name)):
            if own and nested:
                own = own.since(nested)
                self._nested_ns[name] += nested.time
        if not own:
            return thread._replace(counts={event: _with_self(c, c) for event, c in thread.counts.items()})
        is_unsure = is_unsure or row.tallies.tree.is_unsure
        selves = self._run.counters.thread_counts(own.words)
        return thread._replace(counts=_with_selves(thread.counts, selves, is_unsure))

    def _nodes(self, regions: Mapping[str, Region], around_unsure: set[RegionPath]) -> Iterable[Node]:
        tree = self._tree
        tallies = (named for row in self._rows for named in row.tallies.items())
        slowed = {name for name, tally in tallies if Caveat.LOOP_SLOWED in tally.caveats}
        selves = {path: cost.words for path, (_, cost) in tree.nodes.items()}
        children_ns = defaultdict[str, int](int)
        calls_in_tree = defaultdict[str, int](int)
        for path, (calls, cost) in tree.nodes.items():
            calls_in_tree[path[-1]] += calls
            if parent := path[:-1]:
                selves[parent] = tuple(map(sub, selves[parent], cost.words))
                children_ns[parent[-1]] += cost.time
        kinds = {
            name: _NodeKind(
                self._status_of_nodes(regions[name], calls),
                Status.APPROXIMATE if name in slowed else Status.COUNTED,
                has_self=not tree.is_cut or children_ns[name] == self._nested_ns[name],
            )
            for name, calls in calls_in_tree.items()
        }
        counters = self._run.counters
        paths = sorted(tree.nodes)
        sums = [tree.nodes[path] for path in paths]
        all_counts = counters.counts_of_each([cost.words for _, cost in sums])
        all_selves = counters.counts_of_each([selves[path] for path in paths])
        for path, (calls, cost), counts, own in zip(paths, sums, all_counts, all_selves, strict=True):
            status, wall_status, has_self = kinds[path[-1]]
            if status is not Status.COUNTED:
                counts = {event: count.at_best(status) for event, count in counts.items()}
            if path[-1] in slowed:
                counts = counters.with_doubtful_times(counts)
            if has_self:
                counts = _with_selves(counts, own, path in around_unsure)
            yield Node(path, calls, cost.time, counts, status, wall_status)

    def _status_of_nodes(self, region: Region, calls_in_tree: int) -> Status:
        if self._tree.is_cut and self._threads > 1 and calls_in_tree != region.total.calls:
            return Status.PARTIAL  # One thread may have had room for a path, and another not.
        status = region.calls_status or Status.COUNTED
        return worst(status, Status.APPROXIMATE) if self._tree.is_unsure else status


def _with_selves(
    counts: Mapping[str, Count], selves: Mapping[str, Count], is_unsure: bool
) -> dict[str, Count]:
    if is_unsure:
        selves = {event: own.at_best(Status.APPROXIMATE) for event, own in selves.items()}
    return {event: _with_self(count, selves[event]) for event, count in counts.items()}


def _with_self(count: Count, own: Count) -> Count:
    """A multiplexed event's self is scaled by its own coverage, so it could come out above the whole."""
    if count is own is ZERO:
        return _ZERO_WITH_SELF
    if count.value is None or own.value is None:
        return count
    return count.with_self(min(own.value, count.value), worst(count.status, own.status))
