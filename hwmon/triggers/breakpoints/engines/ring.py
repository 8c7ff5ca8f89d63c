"""The ring engine: at each point the kernel writes the counters to a ring, and the thread runs on."""

import os
import time
from collections.abc import Iterable

from hwmon.counting.caveats import Caveat
from hwmon.counting.reading import Reading, Readings
from hwmon.counting.run_context import RunContext
from hwmon.kernel import perf
from hwmon.kernel.arch import arch
from hwmon.kernel.ptrace import Point
from hwmon.kernel.ring import PERF_RECORD_LOST, PERF_RECORD_SAMPLE
from hwmon.result import Status
from hwmon.triggers.breakpoints.engines.protocol import CannotWatchError, CountedThread, Engine, Place, Watch
from hwmon.triggers.breakpoints.space import TrappedSpace
from hwmon.triggers.rules import RuleSet

LARGEST_RING, _SAFE_RING = 8 << 20, 128 << 10
_SAMPLE_TYPE = (
    perf.PERF_SAMPLE_IP | perf.PERF_SAMPLE_TIME | perf.PERF_SAMPLE_READ | perf.PERF_SAMPLE_REGS_USER
)
# A sample's words: header, address, time, the group's reading, each breakpoint's count, and a trailer.
_ADDRESS, _TIME, _WORDS = 1, 2, 3
if arch.RETURN_POP:  # Register ABI, stack pointer, stack size, the word on top of the stack, and size again.
    _SAMPLE_TYPE |= perf.PERF_SAMPLE_STACK_USER
    _SP, _RETURNS_TO, _TRAILER = -4, -2, 5
else:  # Register ABI, link register and stack pointer.
    _SP, _RETURNS_TO, _TRAILER = -1, -2, 3
_CALLS_AT_A_TIME = 2048
_WORTH_A_BATCH = 8
_WORDS_BETWEEN_LOOKS = 8192


class RingEngine(Engine):
    topic = "breakpoint events"
    pins_counters = True

    def __init__(self, space: TrappedSpace) -> None:
        super().__init__(space)
        self.watches: set[_RingWatch] = set()

    @staticmethod
    def objection(run: RunContext) -> str | None:
        objections = {
            "process scope needs the other threads' counters at the same instant": run.plan.triggers.scope
            != "thread",
            "shared counters cannot be read from a thread's breakpoint": run.counters.shared,
            "the events need more than one group of counters": len(run.counters.groups) != 1,
            "switching counting off would switch its breakpoints off": run.gate.in_use,
            "sampling must be switched on at the entry": run.plan.sampling,
        }
        return next((reason for reason, applies in objections.items() if applies), None)

    def watch(self, thread: CountedThread) -> Watch:
        if reason := _objection_to_rules(self.space.rules, thread.debug_registers.capacity()):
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
        if space.context.run.plan.triggers.engine != "auto" or not space.context.launched or space.no_stops:
            return None
        would_lose_calls = thread.regions.stack and thread.regions.at_returns
        if would_lose_calls or not thread.debug_registers.fits(*space.rules.most_needed):
            return None
        for name, rule in space.armed_rules.items():
            is_slowed = any(space.slow_loops.slows(rule, point) for point in _points(space.rules, [name]))
            if is_slowed and space.slow_loops.is_spared_by_stops(rule):
                return name
        return None

    def hold_back(self) -> None:
        """Pause each thread that is outrunning us."""
        for watch in self.watches:
            watch.pause_if_filling_up()


def _objection_to_rules(rules: RuleSet, slots: int) -> str | None:
    """The ring sees a call end only at a return instruction, and cannot move its breakpoints in time."""
    if len(rules.by_point) > slots:
        return f"it takes over {len(rules.by_point)} debug registers, and this CPU has {slots}"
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
    needed = len(set(rules.by_point).union(*rules.returns.values()))
    if needed > slots:
        return f"the entries and return instructions take {needed} debug registers, and this CPU has {slots}"
    return None


def _points(rules: RuleSet, regions: Iterable[str]) -> set[Point]:
    return {point for name in regions for point in rules.entries[name] | rules.returns[name]}


class _RingWatch(Watch):
    """Breakpoint events in the thread's group of counters. Closing them leaves no trace in the thread."""

    ends_calls_at_returns = True

    def __init__(self, engine: RingEngine, thread: CountedThread) -> None:
        context, rules = engine.space.context, engine.space.rules
        tid, group = thread.tracee.tid, thread.counters.groups[0]
        self._engine, self._tracee, self._regions = engine, thread.tracee, thread.regions
        self._group, self._rules = group, rules
        self._budget, self._poller = context.budget, context.run.poller
        smallest_ring = _SAFE_RING if context.run.plan.triggers.engine == "auto" else 0
        self._fds: list[int] = []
        self._recent = thread.recent_hits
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
        self._ring = self._budget.open(tid, -1, smallest_ring, LARGEST_RING)
        try:
            for address in self._points:
                assert isinstance(address, int)
                self._fds.append(perf.open_event(_breakpoint(address), tid, -1, group.leader))
                perf.share_ring(self._fds[-1], self._ring.fd)
        except OSError:
            self._release()
            raise
        self._last = Reading(0, group.read())
        self._reading_end = _WORDS + len(self._last.words)
        self._stride = self._reading_end + len(self._fds) + _TRAILER
        self._samples = 0
        self._hits = [0] * len(self._fds)
        """Each breakpoint's own count, when it was last read."""
        engine.watches.add(self)
        self._poller.watch(self._ring.fd, self._on_filling, edge=True)

    def _on_filling(self) -> None:
        self._engine.hold_back()
        self.drain()
        if not self._regions.wanted:
            self.close()

    def pause_if_filling_up(self) -> None:
        if self._fds and self._ring.waiting() > self._ring.size // 2:
            arch.interrupt(self._tracee)
            tallies = self._regions.tallies
            tallies.paused_at = tallies.paused_at or time.monotonic_ns()

    def drain(self) -> None:
        if self._fds:
            began = time.monotonic_ns()
            self._digest(memoryview(self._ring.take()).cast("Q"))
            self._recent.reading_ns += time.monotonic_ns() - began
            for name in self._slowed:
                if (tally := self._regions.tallies.get(name)) and (tally.calls or tally.inside):
                    tally.mark(Caveat.LOOP_SLOWED)

    def update_recent_hits(self) -> None:
        """From the breakpoints' own counts. Reading their records can take longer than the hits did."""
        if self._fds and (self._ring.waiting() or self._samples > sum(self._hits)):
            self._read_group()

    def _read_group(self) -> memoryview:
        """Empty if the counters have been taken from us."""
        words = memoryview(os.read(self._group.leader, 8 * self._stride)).cast("Q")
        if len(words) == len(self._last.words) + len(self._fds):
            hits = words[-len(self._fds) :].tolist()
            for point, now, before in zip(self._points, hits, self._hits, strict=True):
                if now > before:
                    self._recent.records[point] += now - before
            self._hits = hits
        return words

    def drop_disarmed(self) -> None:
        """They are switched off and not closed, which would change the layout of the others' samples."""
        space, reading = self._engine.space, self._counters.read()  # A call that is open below was open now.
        for point, fd in zip(self._points, self._fds, strict=False):
            if space.owners[point] <= space.limit.disarmed:
                perf.switch(fd, False)
        self.drain()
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
        if not self._fds:
            return
        self.drain()
        words = self._read_group()
        # A loss at the very end has no later record to announce it, but the breakpoints count their hits.
        if self._regions.wanted and words:
            if sum(self._hits) > self._samples:
                self._lose(Caveat.RECORDS_LOST)
            if words[2] < words[1]:
                self._lose(Caveat.HITS_MISSED)
        self._release()

    def _release(self) -> None:
        while self._fds:
            os.close(self._fds.pop())
        self._engine.watches.discard(self)
        self._poller.forget(self._ring.fd)
        self._budget.close(self._ring)

    def _lose(self, caveat: Caveat) -> None:
        self._regions.lose_track(self._last)
        for rule in self._rules.rules:
            self._regions.tallies[rule.name].mark(caveat)

    def _digest(self, words: memoryview) -> None:
        at = retry_batch_at = looked_at = 0
        while at < len(words):
            if at - looked_at > _WORDS_BETWEEN_LOOKS:  # The other threads' rings fill meanwhile.
                looked_at = at
                self._engine.hold_back()
            kind, length = words[at] & 0xFFFFFFFF, words[at] >> 51
            if kind == PERF_RECORD_SAMPLE:
                if at >= retry_batch_at and not (self._regions.stack or self._repeats):
                    if taken := self._digest_whole_calls(words[at:]):
                        at += taken
                        continue
                    retry_batch_at = at + _CALLS_AT_A_TIME // 8 * length
                self._digest_sample(words[at : at + length].tolist())
            elif kind == PERF_RECORD_LOST:
                self._lose(Caveat.RECORDS_LOST)
            at += length

    def _digest_sample(self, sample: list[int]) -> None:
        self._samples += 1
        self._regions.count_hit("ring")
        self._last_hit = place = sample[_ADDRESS], sample[_SP]
        if place in self._repeats:
            self._repeats.remove(place)
            return
        self._last = Reading(sample[_TIME], tuple(sample[_WORDS : self._reading_end]))
        self._regions.enter(sample[_ADDRESS], sample[_SP], sample[_RETURNS_TO] or 1, self._last)
        self._regions.leave(sample[_ADDRESS], sample[_SP], self._last)

    def _digest_whole_calls(self, words: memoryview) -> int:
        """Take a run of plain entry and exit pairs by columns, ten times as fast. Returns the words used."""
        starts = self._rules.by_point.get(words[_ADDRESS], ())
        if len(starts) != 1:
            return 0
        rule, start = starts[0]
        returns = self._rules.returns[rule.name]
        to_exit = 0 if words[_ADDRESS] in returns else self._stride  # An empty function is one instruction.
        step = to_exit + self._stride
        calls = min(len(words) // step, _CALLS_AT_A_TIME, self._regions.room_for_whole_calls(rule))
        if calls < _WORTH_A_BATCH:
            return 0

        def column(word: int) -> list[int]:
            return words[word : calls * step : step].tolist()

        sp, exits = self._stride + _SP, set(column(to_exit + _ADDRESS))
        others = (points for name, points in self._rules.returns.items() if name != rule.name)
        plain = (
            {*column(0), *column(to_exit)} == {words[0]}
            and set(column(_ADDRESS)) == {words[_ADDRESS]}
            and exits <= returns
            and all(map(exits.isdisjoint, others))
            and column(sp) == column(to_exit + sp)
        )
        if not plain:
            return 0
        entries, ends = (
            Readings(column(at + _TIME), [column(at + word) for word in range(_WORDS, self._reading_end)])
            for at in (0, to_exit)
        )
        tally, hits = self._regions.add_whole_calls(rule, calls), calls * step // self._stride
        self._regions.tallies.tree.add((rule.name,), calls, tally.add(entries, ends))
        is_fragment = bool(start.site and start.site.kind == "openmp")
        tally.fragments += calls if is_fragment else 0
        self._regions.tallies.calls.add_many(rule.name, entries, ends, is_fragment)
        self._regions.tallies.hits["ring"] += hits
        tally.hits["ring"] += hits - calls
        self._samples += hits
        last = calls * step - self._stride
        self._last_hit = words[last + _ADDRESS], words[last + sp]
        return calls * step


def _breakpoint(address: int) -> perf.Attr:
    return perf.Attr(
        perf.PERF_TYPE_BREAKPOINT,
        sample_period=1,
        sample_type=_SAMPLE_TYPE,
        read_format=perf.TIMES | perf.PERF_FORMAT_GROUP,
        flags=perf.USER_ONLY,
        bp_type=perf.HW_BREAKPOINT_X,
        config1=address,
        config2=arch.PERF_BREAKPOINT_LENGTH,
        sample_regs_user=arch.SAMPLED_REGISTERS,
        sample_stack_user=arch.RETURN_POP,
    ).monotonic()


ENGINE = RingEngine
