"""Carry a thread's sums from the runtime's memory into its tallies."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from operator import add, sub
from typing import NamedTuple

from hwmon.counting.call_tree import RegionPath
from hwmon.counting.calls.waiting import Waiting
from hwmon.counting.caveats import Caveat
from hwmon.counting.off_cpu.pieces import Move
from hwmon.counting.reading import Reading
from hwmon.counting.tally import Tallies, Tally, Terms
from hwmon.kernel.built.runtime_types import C, CMailbox, CRecord
from hwmon.triggers.engine_names import PATCH_ENGINE
from hwmon.triggers.patch.counts.single_calls import WAITS, deliver_times
from hwmon.triggers.patch.runtime.events import Columns
from hwmon.triggers.patch.runtime.thread_memory import Distribution, ThreadMemory

_CAVEATS = {
    C.EXIT_UNSEEN: Caveat.EXIT_UNSEEN,
    C.RETURN_UNWATCHED: Caveat.TAIL_CALL_UNWATCHED,
    C.STACK_SWITCHED: Caveat.STACK_SWITCHED,
    C.REENTERED: Caveat.REENTERED,
    C.UNWOUND_INLINE: Caveat.UNWOUND_INLINE,
    C.ENDED_INSIDE: Caveat.ENDED_INSIDE,
    C.WORKERS_UNWATCHED: Caveat.WORKERS_UNWATCHED,
}

Names = Sequence[str | tuple[str, int]]
"""By the runtime's number: a region, or an OpenMP body of one that numbers its own calls."""


class OpenVisit(NamedTuple):
    """`probe` opened it. `opened` is None if it is not counted, and is otherwise in the kernel's terms."""

    region: str
    probe: int
    kind: int
    sp: int
    returns_to: int
    opened: Reading | None
    nested: Reading | None = None
    is_fragment: bool = False
    hits: int = 0
    node: int = 0


class Sums:
    """The runtime's sums only grow, so each delivery adds what is new."""

    def __init__(self, memory: ThreadMemory, columns: Columns, tallies: Tallies) -> None:
        self._memory = memory
        self._columns = columns
        self._tallies = tallies
        self.charged_ns = 0
        """Of the thread's waits for hwmon, what the tracer has counted as stops already."""
        self.path_at_birth: RegionPath = ()
        """The calls that a forked child is in. The runtime hears of them only at its first probe."""
        self._delivered: dict[tuple[str, int], list[int]] = {}
        self._paths: dict[int, RegionPath] = {0: (), C.ROOT_NODE: ()}

    def deliver_visits(self, names: Names) -> None:
        by_place = defaultdict[tuple[int, int], list[tuple[int, int]]](list)
        for region, node, start, end in self._memory.take_visits():
            by_place[region, node].append((start, end))
        for (region, node), visits in by_place.items():
            if isinstance(name := names[region], str) and (active := self._tallies[name].active):
                active.visits += visits
            if node and (of_nodes := self._tallies.tree.active) is not None:
                of_nodes[self._path(node, names)].visits += visits

    def deliver_moves(self, names: Names, moves: list[Move]) -> None:
        """Add the thread's moves, of which the runtime has only those around its switches.

        The last one is a guess until the next stretch ends.
        """
        words, present = self._memory.take_stretches()
        since = moves.pop()[0] if moves else 0
        paths = [self._path(node, names) if node else () for node in (*words[::2], present)]
        if self.path_at_birth:
            paths[0] = self.path_at_birth
            if words:
                self.path_at_birth = ()
        moves += zip((since, *words[1::2]), paths, strict=True)

    def call_edges(self) -> Iterator[int]:
        """When each region's latest call began, and when its slowest calls began and ended."""
        for _, record in self._memory.records():
            yield record.opened[C.WALL]
            for timings in record.timings:
                for call in self._memory.slow_calls(timings):
                    start = call[0]
                    wall_ns = call[-C.WIDEST_READING + C.WALL]  # Its cost comes last.
                    yield from (start, start + wall_ns)

    def _path(self, node: int, names: Names) -> RegionPath:
        if (path := self._paths.get(node)) is None:
            unknown: list[int] = []
            # The target could have made a loop.
            while node not in self._paths and len(unknown) < C.MOST_NODES:
                unknown.append(node)
                node = self._memory.node_at(node).parent
            path = self._paths.get(node, ())
            for node in reversed(unknown):
                path = self._paths[node] = (*path, str(names[self._memory.node_at(node).region]))
        return path

    def deliver(self, names: Names) -> dict[str, int]:
        """Returns how many calls each region has seen, skipped ones included."""
        state = self._memory.state
        tallies = self._tallies
        self.deliver_visits(names)
        hits, waited = self._growth("thread", 0, [self._memory.hits() // C.FULL_HIT, state.waited_ns])
        tallies.hits[PATCH_ENGINE] += hits
        charged = min(waited, self.charged_ns)
        tallies.held_ns += waited - charged
        tallies.setup_ns += waited - charged  # A probe waits only for hwmon to find or patch code.
        self.charged_ns -= charged
        seen = {}
        records = {}
        for offset, record in self._memory.records():
            if isinstance(name := names[record.region], str):
                seen[name] = record.seen
                records[record.region] = record
                self._deliver_record(name, offset, record)
                self._deliver_waits(name, offset, record)
                if record.is_untimed:
                    (calls,) = self._growth("untimed", offset, [self._memory.untimed_calls(record)])
                    tallies[name].untimed_calls += calls
        for offset, region, sums in self._memory.nodes():
            # The clock may stand still while a counter moves.
            if any(growth := self._growth("node", offset, sums)):
                self._deliver_node(self._path(offset, names), records.get(region), growth)
        tallies.tree.is_cut |= bool(state.is_tree_cut)
        return seen

    def _deliver_node(self, path: RegionPath, record: CRecord | None, growth: list[int]) -> None:
        tree = self._tallies.tree
        unlisted, wait_ns, spin_ns, lock_spin_ns, own_work_ns, calls, *cost = growth
        if calls or any(cost):
            tree.add(path, calls, self._reading(cost))
        if wait_ns or own_work_ns:
            tree.add_waiting(path, Waiting(wait_ns, spin_ns, lock_spin_ns, own_work_ns))
        if unlisted and record and tree.active is not None:
            tree.active[path].add_unlisted(
                id(self._tallies), unlisted, record.first_unlisted, record.last_unlisted
            )

    def deliver_distributions(self, names: Names, terms: Terms) -> None:
        """Carry over the distributions of the calls' wall times and of their costs.

        Call it once, at the end.
        """
        for _, record in self._memory.records():
            name = names[record.region]
            # Their wall time is also their time on a CPU.
            unbroken = [self._memory.histogram_at(timings.unbroken) for timings in record.timings]
            for is_fragment, timings in enumerate(record.timings):
                if unbroken[is_fragment] or timings.histogram or timings.is_incomplete:
                    times = self._tallies.calls.times[str(name), bool(is_fragment)]
                    deliver_times(self._memory, self._columns, names, timings, unbroken[is_fragment], times)
            if isinstance(name, str) and record.sums[C.WALL]:
                self._deliver_costs(self._tallies[name], record, terms, list(filter(None, unbroken)))

    def _deliver_costs(
        self, tally: Tally, record: CRecord, terms: Terms, unbroken: list[Distribution]
    ) -> None:
        """There is a distribution for each counter, so an event that is made of several has none."""
        for event, parts in terms.items():
            in_columns = ((self._columns.of_word[word], by) for word, by in parts)
            (column, factor), *others = ((at, by) for at, by in in_columns if at is not None)
            found = self._memory.costs_of_calls(record, column) + (unbroken if column == C.ON_CPU else [])
            if others or factor != 1 or record.lacks_histograms or not found:
                tally.lacks_per_call.add(event)
            else:
                for part in found:
                    tally.histograms[event].add_counts(*part)

    def open_visits(self, names: Names) -> list[OpenVisit]:
        """The visits that the thread is in, outermost first."""
        visits = []
        width = self._columns.width
        left_out = self._memory.left_out()
        covered_from: Sequence[int] | None = None
        for _, record in self._memory.open_records():
            opened = None
            nested = None
            if record.is_counted:
                opened = self._reading(_signed(map(add, record.opened[0:width], left_out)))
                nested = self._reading(_signed(self._nested_in_open(record, covered_from)))
                covered_from = list(record.opened[0:width])
            hits = (self._memory.hits() - record.hits_before) // C.FULL_HIT
            place = record.start, record.kind, record.sp, record.returns_to
            visits.append(
                OpenVisit(
                    str(names[record.region]),
                    *place,
                    opened,
                    nested,
                    is_fragment=bool(record.is_fragment),
                    hits=hits,
                    node=record.node,
                )
            )
        return visits[::-1]

    def latest_reading(self) -> Reading:
        """The reading of the thread's last probe, in the kernel's terms."""
        latest = self._memory.state.latest[0 : self._columns.width]
        return self._reading(_signed(map(add, latest, self._memory.left_out())))

    def _nested_in_open(self, record: CRecord, covered_from: Sequence[int] | None) -> list[int]:
        """A sum lacks its last reading while a visit inside it is open. `covered_from` is that visit's first.

        The thread may have run on since we looked for such a visit, so each sum's own sign decides.
        """
        width = self._columns.width
        sums = _signed(record.nested_so_far[0:width])
        ends = covered_from or self._memory.state.latest[0:width]
        return [
            max(so_far + end, 0) if so_far < 0 or (so_far == began == 0 and sums[C.WALL] < 0) else so_far
            for so_far, began, end in zip(sums, record.opened[0:width], ends, strict=True)
        ]

    def _deliver_record(self, name: str, offset: int, record: CRecord) -> None:
        width = self._columns.width
        now = [record.calls, record.fragments, record.inner_hits // C.FULL_HIT, record.unlisted_ns]
        now += *record.sums[0:width], *record.nested[0:width], record.caveats
        growth = self._growth("record", offset, now)
        if not any(growth):
            return
        calls, fragments, hits, unlisted, *sums = growth
        cost = sums[:width]
        nested = sums[width : 2 * width]
        tally = self._tallies[name]
        tally.calls += calls
        tally.fragments += fragments
        tally.hits[PATCH_ENGINE] += hits
        if record.caveats:
            tally.caveats |= {caveat for bit, caveat in _CAVEATS.items() if record.caveats & bit}
        if record.caveats & C.WAITS_UNWATCHED:
            self._tallies.misses_waits.add(name)
        self._tallies.tree.is_unsure |= bool(record.caveats & C.EXIT_UNSEEN)
        if any(cost) or _has_some_cost(record):  # A thread that runs may have added only a part of its call.
            tally.add_totals(self._reading(cost))
            tally.add_nested(self._reading(nested))
        if tally.active:
            tally.active.add_unlisted(
                id(self._tallies), unlisted, record.first_unlisted, record.last_unlisted
            )

    def _deliver_waits(self, name: str, offset: int, record: CRecord) -> None:
        sums = record.waiting
        now = [sums.wall_ns, sums.spin_ns, sums.lock_spin_ns, sums.own_work_ns]
        waiting = Waiting(*self._growth("waits", offset, now))
        if any(waiting):
            self._tallies[name].add_waiting(waiting)
            self._tallies[name].held_ns += waiting.own_work_ns

    def add_open_waits(self, names: Names, now: Reading, mailbox: CMailbox) -> None:
        """Add the waiting that the runtime would add at its next change of phase.

        Call it once, at the end.
        """
        state = self._memory.state
        began = state.phase_began[C.WALL]
        began_on_cpu = state.phase_began[C.ON_CPU] + self._memory.left_out()[C.ON_CPU]
        if state.closing_count and not state.phase_count:
            ended = min(mailbox.workers[state.worker].team_ended_at or now.time, now.time)
            self._trace_wait(began, ended, C.WAIT_AT_THE_END)
            closing = set(state.closing[0 : state.closing_count])
            for record in (record for offset, record in self._memory.records() if offset in closing):
                waiting = Waiting(max(ended - began, 0))
                self._add_waiting(str(names[record.region]), self._path(record.node, names), waiting)
        if state.phase_count and (phase := state.phases[state.phase_count - 1]).kind != C.PHASE_BODY:
            if state.innermost and phase.kind != C.PHASE_POLL:
                self._trace_wait(began, now.time, C.WAIT_IN_A_CALL)
            for visit in self.open_visits(names):
                if visit.opened:
                    wall = max(began, visit.opened.time)
                    on_cpu = max(began_on_cpu, visit.opened.cpu_time)
                    spin_ns = max(now.cpu_time - on_cpu, 0)
                    waiting = Waiting(max(now.time - wall, 0), spin_ns, spin_ns if phase.is_for_a_lock else 0)
                    self._add_waiting(visit.region, self._path(visit.node, names), waiting)

    def _add_waiting(self, region: str, path: RegionPath, waiting: Waiting) -> None:
        self._tallies[region].add_waiting(waiting)
        if path:
            self._tallies.tree.add_waiting(path, waiting)

    def _trace_wait(self, start: int, end: int, kind: int) -> None:
        if (track := self._tallies.calls.track) and end > start:
            track.wait(start, end, WAITS[kind])

    def _growth(self, what: str, offset: int, values: list[int]) -> list[int]:
        """How much these sums of the structure at an offset have grown since they were last delivered."""
        key = what, offset
        before = self._delivered.get(key)
        self._delivered[key] = values
        return _signed(map(sub, values, before) if before else values)

    def _reading(self, columns: Sequence[int]) -> Reading:
        return Reading(columns[C.WALL], self._columns.to_words(columns))


def _has_some_cost(record: CRecord) -> bool:
    """Whether any call's cost is in the sums. None is if the end of every call went unseen."""
    places = record.histograms[C.ON_CPU], record.zeros[C.ON_CPU], *(each.unbroken for each in record.timings)
    return bool(record.lacks_histograms) or any(places)


def _signed(values: Iterable[int]) -> list[int]:
    """The runtime's arithmetic wraps round."""
    return [
        value if 0 <= value < 1 << 63 else (value + (1 << 63)) % (1 << 64) - (1 << 63) for value in values
    ]
