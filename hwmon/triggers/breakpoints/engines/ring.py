"""The ring engine: at each point the kernel writes the counters to a ring, and the thread runs on."""

import contextlib
import time
from collections.abc import Iterable

from hwmon.counting.caveats import Caveat
from hwmon.counting.reading import Reading, Readings
from hwmon.counting.run_context import RunContext
from hwmon.events.scheduling import core_types
from hwmon.kernel import procfs
from hwmon.kernel.arch import arch
from hwmon.kernel.ptrace import Point
from hwmon.kernel.ring import PERF_RECORD_LOST, PERF_RECORD_SAMPLE
from hwmon.kernel.sandbox import namespaces
from hwmon.result import Status
from hwmon.triggers.breakpoints.engines.protocol import CannotWatchError, CountedThread, Engine, Place, Watch
from hwmon.triggers.breakpoints.engines.ring_events import (
    ADDRESS,
    RETURNS_TO,
    SP,
    TIME,
    TRAILER,
    WORDS,
    HybridRingEvents,
    RingEvents,
)
from hwmon.triggers.breakpoints.space import TrappedSpace
from hwmon.triggers.rules import Rule, RuleSet, Start

LARGEST_RING = 8 << 20
_SAFE_RING = 128 << 10
_CALLS_AT_A_TIME = 2048
_WORTH_A_BATCH = 8
_WORDS_BETWEEN_LOOKS = 8192


class RingEngine(Engine):
    topic = "breakpoint events"
    pins_counters = True

    def __init__(self, space: TrappedSpace) -> None:
        super().__init__(space)
        self.watches: set[_RingWatch] = set()
        self.groups = core_types.ThreadGroups.of(space.run.counters)

    @staticmethod
    def objection(run: RunContext) -> str | None:
        if run.plan.triggers.scope != "thread":
            return "process scope needs the other threads' counters at the same instant"
        if run.counters.shared:
            return "shared counters cannot be read from a thread's breakpoint"
        if run.gate.in_use:
            return "switching counting off would switch its breakpoints off"
        if run.plan.sampling:
            return "sampling must be switched on at the entry"
        with_events = core_types.objection(run.counters)
        return with_events.reason if with_events else None

    def watch(self, thread: CountedThread) -> Watch:
        if reason := _objection_to_rules(self.space.rules, thread.debug_registers.capacity(), self.groups):
            raise CannotWatchError(reason)
        if name := self._better_under_ptrace(thread):
            raise CannotWatchError(f"its breakpoints would slow a loop of {name}")
        watch = _RingWatch(self, thread)
        thread.regions.adopt(self.space.rules, self.space.leaders, True, thread.counters.read())
        return watch

    def _better_under_ptrace(self, thread: CountedThread) -> str | None:
        """A region whose loop only that engine leaves at full speed, if we may take it.

        An attached process stays with the ring, whose breakpoints cannot outlive hwmon.
        """
        space = self.space
        if not (space.context.is_auto and space.context.launched) or space.no_stops:
            return None
        would_lose_calls = thread.regions.stack and thread.regions.at_returns
        if would_lose_calls or not thread.debug_registers.fits(*space.rules.most_needed):
            return None
        for name, rule in space.armed_rules.items():
            is_slowed = any(space.slow_loops.slows(rule, point) for point in _points(space.rules, [name]))
            if is_slowed and space.slow_loops.is_spared_by_stops(rule):
                return name
        return None

    def pause_full_rings(self) -> None:
        """Pause each thread that is outrunning us."""
        for watch in self.watches:
            watch.pause_if_filling_up()


def _objection_to_rules(rules: RuleSet, slots: int, groups: core_types.ThreadGroups) -> str | None:
    """The ring sees a call end only at a return instruction, and cannot move its breakpoints in time."""
    copies = len(groups.core_types) or 1
    if copies * len(rules.by_point) > slots:
        return f"it takes over {copies * len(rules.by_point)} debug registers, and this CPU has {slots}"
    for rule in rules.rules:
        if rule.stops is not None:
            return f"{rule.name} does not end by returning"
        if rule.name in rules.sharing_calls:
            return f"the OpenMP workers of {rule.name} must know at once which call they serve"
        for start in rule.starts:
            if start.exits is not None or start.site is None:
                return f"{rule.name} has inlined copies" if start.exits else f"{rule.name} has no return"
            if start.site.status is not Status.COUNTED:
                return f"the stack of {rule.name} may move"
            flow = rules.flow(start.site)
            if flow.jumps_away or flow.reenters:
                return f"{start.site.symbol} may end in a jump, such as a tail call, and not in a return"
    needed = copies * len(set(rules.by_point).union(*rules.returns.values()))
    if needed > slots:
        return f"the entries and return instructions take {needed} debug registers, and this CPU has {slots}"
    return None


def _points(rules: RuleSet, regions: Iterable[str]) -> set[Point]:
    return {point for name in regions for point in rules.entries[name] | rules.returns[name]}


class _RingWatch(Watch):
    """Takes the samples of one thread's breakpoints."""

    ends_calls_at_returns = True

    def __init__(self, engine: RingEngine, thread: CountedThread) -> None:
        context = engine.space.context
        rules = engine.space.rules
        tid = thread.tracee.tid
        groups = thread.counters.groups
        is_hybrid = bool(engine.groups.core_types)
        self._engine = engine
        self._tracee = thread.tracee
        self._regions = thread.regions
        self._rules = rules
        self._budget = context.budget
        self._poller = context.run.poller
        self._events = HybridRingEvents(tid, groups, engine.groups) if is_hybrid else RingEvents(tid, groups)
        self._is_open = True
        self._clock_offset = namespaces.own_clock_offset()
        self._may_batch = not (is_hybrid or self._clock_offset)
        self._recent = thread.recent_hits
        self._queued_ns: int | None = None
        self._counters = thread.counters
        self._points = sorted(_points(rules, engine.space.armed_rules), key=lambda p: p not in rules.by_point)
        """Entries come first. Switched off in this order, no call seems to have been left unseen."""
        self.perf_breakpoints = set(self._points)
        for name, returns in rules.returns.items():
            for point in returns:
                engine.space.owners[point].add(name)
        self._slowed = self._find_slowed()
        self._last_hit: Place | None = None
        self._repeats: set[Place] = set()
        self._ring = self._budget.open(tid, -1, _SAFE_RING if context.is_auto else 0, LARGEST_RING)
        try:
            self._events.open([point for point in self._points if isinstance(point, int)], self._ring.fd)
            if self._events.has_gaps and context.is_auto and not engine.space.no_stops:
                raise CannotWatchError("it cannot follow this user's threads from one core type to another")
        except (OSError, CannotWatchError):
            self._release()
            raise
        self._last = thread.counters.read()._replace(time=0)
        self._stride = self._events.reading_end + len(self._points) + TRAILER
        self._samples = 0
        self._hits = [0] * len(self._points)
        """Each breakpoint's own count, when it was last read."""
        engine.watches.add(self)
        self._poller.watch(self._ring.fd, self._on_filling, edge=True)

    def _on_filling(self) -> None:
        self._engine.pause_full_rings()
        self.drain()
        if not self._regions.wanted:
            self.close()

    def pause_if_filling_up(self) -> None:
        if self._is_open and self._ring.waiting() > self._ring.size // 2:
            arch.interrupt(self._tracee)
            tallies = self._regions.tallies
            tallies.paused_at = tallies.paused_at or time.monotonic_ns()

    def drain(self) -> None:
        if self._is_open:
            began = time.monotonic_ns()
            self._take_records(memoryview(self._ring.take()).cast("Q"))
            self._recent.stalled_ns += time.monotonic_ns() - began
            for name in self._slowed:
                if (tally := self._regions.tallies.get(name)) and (tally.calls or tally.inside):
                    tally.mark(Caveat.LOOP_SLOWED)

    def drain_before_reading(self) -> None:
        self.drain()
        self._mark_any_gap()

    def update_recent_hits(self) -> None:
        """Take them from the breakpoints' own counts.

        Reading their records can take longer than the hits did.
        """
        if self._is_open and (self._ring.waiting() or self._samples > sum(self._hits)):
            self._read_hits()
            self._add_wait_for_cpu()

    def _add_wait_for_cpu(self) -> None:
        """On a full machine that wait grows with the hits, and would earn the allowance that they spend."""
        with contextlib.suppress(OSError):  # We are out of descriptors.
            queued_ns = procfs.queued_ns(self._tracee.tid)
            if queued_ns is not None and self._queued_ns is not None:
                self._recent.stalled_ns += queued_ns - self._queued_ns
            self._queued_ns = queued_ns

    def _read_hits(self) -> bool | None:
        """Returns whether the breakpoints were always armed, or None if the counters were taken from us."""
        if not (found := self._events.hits()):
            return None
        hits, was_always_armed = found
        for point, now, before in zip(self._points, hits, self._hits, strict=True):
            if now > before:
                self._recent.records[point] += now - before
        self._hits = hits
        return was_always_armed

    def drop_disarmed(self) -> None:
        space = self._engine.space
        reading = self._counters.read()  # A call that is open below was open now.
        for point in self._points if self._is_open else ():
            if isinstance(point, int) and space.owners[point] <= space.limit.disarmed:
                self._events.switch_off(point)
        self.drain_before_reading()
        self._regions.disarm(space.limit.disarmed, reading)
        self._slowed = self._find_slowed()
        if not self._regions.wanted:
            self.close()

    def _find_slowed(self) -> list[str]:
        space = self._engine.space
        rules = [rule for rule in self._rules.rules if rule.name in space.armed_rules]
        points = _points(self._rules, (rule.name for rule in rules))
        space.note_loops_outside(points)
        return [rule.name for rule in rules if any(space.slow_loops.slows(rule, point) for point in points)]

    def expect_again(self, place: Place) -> None:
        self.drain()
        if place == self._last_hit:
            self._repeats.add(place)

    def close(self, after_exec: bool = False) -> None:
        if not self._is_open:
            return
        self.drain_before_reading()
        was_always_armed = self._read_hits()
        # A loss at the very end has no later record to announce it, but the breakpoints count their hits.
        if self._regions.wanted and was_always_armed is not None:
            if sum(self._hits) > self._samples:
                self._lose(Caveat.RECORDS_LOST)
            if not was_always_armed:
                self._lose(Caveat.HITS_MISSED)
        self._release()

    def _release(self) -> None:
        self._is_open = False
        self._events.close()
        self._engine.watches.discard(self)
        self._poller.forget(self._ring.fd)
        self._budget.close(self._ring)

    def _lose(self, caveat: Caveat) -> None:
        self._regions.lose_track(self._last)
        for rule in self._rules.rules:
            self._regions.tallies[rule.name].mark(caveat)

    def _mark_any_gap(self) -> None:
        if self._events.take_gap():
            for name, tally in self._regions.tallies.items():
                if name and tally.inside:
                    tally.mark(Caveat.CORE_TYPE_CHANGED)

    def _take_records(self, words: memoryview) -> None:
        at = 0
        retry_batch_at = 0
        looked_at = 0
        while at < len(words):
            if at - looked_at > _WORDS_BETWEEN_LOOKS:  # The other threads' rings fill meanwhile.
                looked_at = at
                self._engine.pause_full_rings()
            kind = words[at] & 0xFFFFFFFF
            length = words[at] >> 51
            if kind == PERF_RECORD_SAMPLE:
                if self._may_batch and at >= retry_batch_at and not (self._regions.stack or self._repeats):
                    if taken := self._take_whole_calls(words[at:]):
                        at += taken
                        continue
                    retry_batch_at = at + _CALLS_AT_A_TIME // 8 * length
                self._take_sample(words[at : at + length].tolist())
            elif kind == PERF_RECORD_LOST:
                self._lose(Caveat.RECORDS_LOST)
            at += length

    def _take_sample(self, sample: list[int]) -> None:
        if (words := self._events.words_of(sample)) is None:
            return
        self._mark_any_gap()
        self._samples += 1
        self._regions.count_hit("ring")
        self._last_hit = place = sample[ADDRESS], sample[SP]
        if place in self._repeats:
            self._repeats.remove(place)
            return
        self._last = Reading(sample[TIME] + self._clock_offset, words)
        self._regions.enter(sample[ADDRESS], sample[SP], sample[RETURNS_TO] or 1, self._last)
        self._regions.leave(sample[ADDRESS], sample[SP], self._last)

    def _take_whole_calls(self, words: memoryview) -> int:
        """Take a run of plain entry and exit pairs by columns, ten times as fast. Returns the words used."""
        starts = self._rules.by_point.get(words[ADDRESS], ())
        if len(starts) != 1:
            return 0
        rule, start = starts[0]
        returns = self._rules.returns[rule.name]
        to_exit = 0 if words[ADDRESS] in returns else self._stride  # An empty function is one instruction.
        step = to_exit + self._stride
        calls = min(len(words) // step, _CALLS_AT_A_TIME, self._regions.room_for_whole_calls(rule))
        if calls < _WORTH_A_BATCH:
            return 0

        def column(word: int) -> list[int]:
            return words[word : calls * step : step].tolist()

        sp = self._stride + SP
        exits = set(column(to_exit + ADDRESS))
        others = (points for name, points in self._rules.returns.items() if name != rule.name)
        plain = (
            {*column(0), *column(to_exit)} == {words[0]}
            and set(column(ADDRESS)) == {words[ADDRESS]}
            and exits <= returns
            and all(map(exits.isdisjoint, others))
            and column(sp) == column(to_exit + sp)
        )
        if not plain:
            return 0
        entries, ends = (
            Readings(
                column(at + TIME), [column(at + word) for word in range(WORDS, self._events.reading_end)]
            )
            for at in (0, to_exit)
        )
        self._add_whole_calls(rule, start, entries, ends, hits=calls * step // self._stride)
        last = calls * step - self._stride
        self._last_hit = words[last + ADDRESS], words[last + sp]
        return calls * step

    def _add_whole_calls(
        self, rule: Rule, start: Start, entries: Readings, ends: Readings, hits: int
    ) -> None:
        """Add calls that are nested in no other to all of the thread's sums."""
        tallies = self._regions.tallies
        calls = len(entries.times)
        path = (rule.name,)
        tally = self._regions.add_whole_calls(rule, calls)
        tallies.tree.add(path, calls, tally.add(entries, ends))
        tallies.off_cpu.add_whole_calls(path, entries, ends)
        if tallies.tree.active is not None:
            tallies.tree.active[path].visits += zip(entries.times, ends.times, strict=True)
        if start.is_openmp_body:
            tally.fragments += calls
        tallies.calls.add_many(rule.name, entries, ends, start.is_openmp_body)
        tallies.hits["ring"] += hits
        tally.hits["ring"] += hits - calls
        self._samples += hits


ENGINE = RingEngine
