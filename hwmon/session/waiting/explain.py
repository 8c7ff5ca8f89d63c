"""Put the causes of wall time into a result: for each thread, total, node and slow call, with the locks."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any

from hwmon.counting.call_tree import RegionPath
from hwmon.counting.calls.times import TimedCall
from hwmon.counting.calls.waiting import NO_WAITING
from hwmon.counting.off_cpu.pieces import UNSEEN, WAKING, OffCpuPiece
from hwmon.counting.reading import Reading
from hwmon.counting.run_context import RunContext
from hwmon.counting.thread_table import ThreadRow, ThreadTable
from hwmon.result import Node, Region, Result, SlowCall, Status, add_splits
from hwmon.session.waiting.causes import Causes, RowSplit, SeenSleeps, estimated_parts, part_of, split
from hwmon.session.waiting.holders import Holders
from hwmon.session.waiting.places import NamedPlaces
from hwmon.session.waiting.sleepers import SleepPlace

_START = attrgetter("start")


class _ThreadCauses:
    """One thread's time off the CPU, by region and by node. Each includes what is below it."""

    def __init__(self, pieces: Sequence[OffCpuPiece], of_all_threads: SeenSleeps) -> None:
        self.pieces = pieces
        self.seen_sleeps = SeenSleeps(self.pieces, of_all_threads)
        self.in_regions = defaultdict[str, Causes](Causes)
        self.in_nodes = defaultdict[RegionPath, Causes](Causes)
        by_path = defaultdict[RegionPath, list[OffCpuPiece]](list)
        for piece in self.pieces:
            by_path[piece.path].append(piece)
        for path, in_path in by_path.items():
            own = Causes.of(in_path, self.seen_sleeps)
            for depth, name in enumerate(path, start=1):
                self.in_regions[name].add(own)
                self.in_nodes[path[:depth]].add(own)

    def in_call(self, region: str, call: TimedCall) -> Causes | None:
        first = bisect_left(self.pieces, call.start, key=_START)
        last = bisect_left(self.pieces, call.start + call.wall_ns, key=_START)
        pieces = [piece for piece in self.pieces[first:last] if region in piece.path]
        return Causes.of(pieces, self.seen_sleeps) if pieces else None


class WallTimeExplainer:
    """Make it only after the threads' rows are closed, when their times off the CPU are complete."""

    def __init__(self, run: RunContext, table: ThreadTable, holders: Holders) -> None:
        self._log = run.log
        self._table = table
        self._rows = table.rows
        by_row = {row: row.tallies.off_cpu.pieces.joined() for row in table.rows if row.tallies}
        pieces = [piece for its in by_row.values() for piece in its]
        slept = Counter[SleepPlace]()
        for piece in pieces:
            if isinstance(piece.cause, SleepPlace):
                slept[piece.cause] += piece.ns
        self._places = NamedPlaces(slept, holders)
        of_all_threads = SeenSleeps(pieces)
        self._causes = {row: _ThreadCauses(its, of_all_threads) for row, its in by_row.items()}
        self._in_regions: dict[str, list[Causes]] = {}

    def add_to(self, result: Result) -> Result:
        regions = tuple(map(self._region, result.regions))
        outermost = (each for row in self._causes for each in self._outermost(row))
        self._note_unknown_causes()
        return result._replace(
            regions=regions,
            tree=self._tree(result.tree),
            locks=self._places.locks(outermost, self._in_regions),
            notes=self._log.notes,
        )

    def add_to_trace(self) -> None:
        """Each time off the CPU becomes a slice, inside those of the calls."""
        for row, causes in self._causes.items():
            pieces = row.tallies.off_cpu.pieces
            track = row.tallies.calls.track
            if not track:
                continue
            track.trace.waits_lost += pieces.untraced
            labels: dict[Hashable, tuple[str, Mapping[str, str]]] = {}
            for piece in pieces.traced():
                if (kind := (piece.path, piece.cause, piece.size)) not in labels:
                    labels[kind] = self._label(piece, causes.seen_sleeps)
                track.off_cpu(piece.start, piece.ns, *labels[kind])

    def _label(self, piece: OffCpuPiece, seen_sleeps: SeenSleeps) -> tuple[str, Mapping[str, str]]:
        """A sleep that no look has found is called after the likeliest reason, and marked."""
        cause = seen_sleeps.like(piece).most_common(1)[0][0] if piece.cause is UNSEEN else piece.cause
        reason = part_of(cause, self._places.reasons)
        is_estimate = cause is not piece.cause or cause is WAKING
        details = {"reason": reason, "status": "approximate" if is_estimate else "counted"}
        if not isinstance(cause, SleepPlace):
            return f"{'~' * is_estimate}{reason}", details
        details |= {"call": cause.call, "path": ";".join(self._places.path_to(cause))}
        return f"{'~' * is_estimate}{reason}: {cause.call}", details

    def _region(self, region: Region) -> Region:
        if not ((name := region.name) and region.total.wall_ns):
            return region
        threads = list(region.threads)
        splits = []
        for at, (thread, row) in enumerate(zip(region.threads, self._rows, strict=True)):
            if not thread.wall_ns:
                continue
            if not (sums := row.tallies[name].sums()) or not sums.words:
                return region
            splits.append(own := self._in_region(row, name, sums))
            threads[at] = thread._replace(
                wall_split=own.wall_split, estimated_parts=estimated_parts(own.wall_split, own.doubt)
            )
        if not splits:
            return region
        self._in_regions[name] = [each.causes for each in splits]
        total = region.total._replace(
            **_joined(splits),
            blocked_in=self._places.blocked_in(self._in_regions[name]),
            slowest_calls=self._slowest_calls(name, region.total.slowest_calls),
        )
        return region._replace(threads=tuple(threads), total=total)

    def _in_region(self, row: ThreadRow, name: str, sums: Reading) -> RowSplit:
        causes = self._causes[row].in_regions.get(name)
        waiting = row.tallies[name].waiting
        return split(
            sums.time, sums.cpu_time, waiting, causes, row.tallies.off_cpu.lost_ns, self._places.reasons
        )

    def _in_node(self, row: ThreadRow, path: RegionPath) -> RowSplit:
        tree = row.tallies.tree
        lost_ns = row.tallies.off_cpu.lost_ns
        (_, sums) = tree.nodes[path]
        causes = self._causes[row].in_nodes.get(path)
        waiting = tree.waiting.get(path, NO_WAITING)
        return split(sums.time, sums.cpu_time, waiting, causes, lost_ns, self._places.reasons)

    def _outermost(self, row: ThreadRow) -> Iterable[Causes]:
        """The causes in each of the thread's outermost regions. Under process scope, none has a node."""
        for path, causes in self._causes[row].in_nodes.items():
            if len(path) == 1:
                yield self._in_node(row, path).causes if path in row.tallies.tree.nodes else causes

    def _tree(self, nodes: Sequence[Node]) -> tuple[Node, ...]:
        splits: dict[RegionPath, list[RowSplit]] = {node.path: [] for node in nodes}
        for row in (row for row in self._causes if row.status is not Status.NOT_COUNTED):
            for path in splits.keys() & row.tallies.tree.nodes.keys():
                splits[path].append(self._in_node(row, path))
        return tuple(
            node._replace(**_joined(splits[node.path])) if splits[node.path] else node for node in nodes
        )

    def _slowest_calls(self, name: str, calls: Sequence[SlowCall]) -> tuple[SlowCall, ...]:
        timed = {
            (row.tid, call.start - self._table.began): (row, call)
            for row in self._causes
            if name in row.tallies
            for is_fragment in (False, True)
            if (times := row.tallies.calls.times.get((name, is_fragment)))
            for call in times.slowest
        }
        return tuple(self._slow_call(name, call, *timed[call.tid, call.start_ns]) for call in calls)

    def _slow_call(self, name: str, call: SlowCall, row: ThreadRow, timed: TimedCall) -> SlowCall:
        causes = self._causes[row].in_call(name, timed)
        log = row.tallies.off_cpu
        if timed.words:
            cpu_ns = Reading(timed.wall_ns, timed.words).cpu_time
        elif log.was_followed and not log.lost_ns:  # Under process scope, only the switches tell.
            cpu_ns = timed.wall_ns - round(sum(causes.ns.values())) if causes else timed.wall_ns
        else:
            return call
        own = split(timed.wall_ns, cpu_ns, timed.waiting, causes, 0, self._places.reasons)
        return call._replace(
            **_joined([own]), blocked_in=self._places.blocked_in([own.causes]) if causes else ()
        )

    def _note_unknown_causes(self) -> None:
        entered = (row for row in self._causes if any(tally.sums() for tally in row.tallies.values()))
        if any(not row.tallies.off_cpu.was_followed for row in entered):
            self._log.note(
                "causes-unknown",
                "hwmon had no room for the switches of some threads, so their time off the CPU is under "
                "`other`. Raise `ulimit -l` and `ulimit -n`, or use fewer threads.",
            )


def _joined(splits: Sequence[RowSplit]) -> dict[str, Any]:
    """The fields of a row that adds them up."""
    if len(splits) == 1:
        wall_split, doubt, _ = splits[0]
    else:
        wall_split = add_splits(each.wall_split for each in splits)
        doubt = add_splits(each.doubt for each in splits)
    return {"wall_split": wall_split, "estimated_parts": estimated_parts(wall_split, doubt)}
