"""The state machine: which regions one thread is in, given the points that it passes."""

import sys
from collections.abc import Callable, Set

from hwmon.counting.caveats import Caveat
from hwmon.counting.reading import Reading
from hwmon.counting.shared import RowGroup
from hwmon.counting.tally import Tallies, Tally
from hwmon.kernel.arch import arch
from hwmon.kernel.ptrace import Point
from hwmon.result import Status
from hwmon.triggers.rules import Rule, RuleSet, Start

_NOTHING: frozenset[Point] = frozenset()
_RECURSIONS_WATCHED = 100


class Frame:
    """One outermost visit to a region. `tally` is None while the visit is not counted."""

    def __init__(self, rule: Rule, start: Start | None, sp: int, returns_to: int) -> None:
        self.rule = rule
        self.start = start
        self.sp = sp
        self.returns_to = returns_to
        self.exits = _NOTHING
        self.exit_sp = 0
        """The stack pointer that a true exit has; 0 where any will do."""
        self.key: tuple[str, Point | None] | None = None
        self.tally: Tally | None = None
        self.opened: Reading | None = None
        """None if the visit's cost is left out."""
        self.is_fragment = start is not None and start.is_openmp_body
        self.inner: list[int] = []
        """The stack pointers of the calls inside it that have not returned, where the engine sees that."""
        self.needs_entries = bool(returns_to)
        """Whether its region's entries are wanted meanwhile, to notice a lost frame or another fiber."""
        self.recursions = 0
        self.hits = 0
        self.stops = 0
        self.held_ns = 0
        self.time = 0
        self.goroutine = 0


def _inlined_last(entry: tuple[Rule, Start]) -> bool:
    """A copy that begins at a function's first instruction is inside that function."""
    rule, start = entry
    return rule.stops is None and start.exits is not None


class ThreadRegions:
    """A hit costs the same however many regions there are, since frames and points are indexed.

    `leaders` is shared by a process: for each region, whether the call now in progress is counted.
    """

    def __init__(self, tallies: Tallies, group: RowGroup | None, first_task: bool, gated: bool) -> None:
        self.tallies = tallies
        self.stack: list[Frame] = []
        """The open visits, outermost first."""
        self.wanted: dict[Point, int] = {}
        """The points that matter now, each with the number of regions that want it."""
        self.changed: set[Point] = set()
        """Those that have come into `wanted` or left it. The engine takes them out."""
        self._frames: dict[str, Frame] = {}
        self._by_exit: dict[Point, list[Frame]] = {}
        self.hits = 0
        self.stops = 0
        self.held_ns = 0
        self._engine = ""
        self.is_nested: Callable[[Frame], bool] = lambda _: True
        """Asked at an entry inside a call, with the thread stopped: whether both are on one stack."""
        self.can_ignore_entries: Callable[[Rule], bool] = lambda _: False
        """Asked as a call begins: whether it can do without them until `watch_entries`."""
        self.disarmed: Set[str] = frozenset()
        """The regions that the slowdown limit has ended. It may be set before `adopt`."""
        self._group = group
        self._counts_itself = not (group and group.counts_threads)
        self.is_first_task = first_task
        self._gated = gated
        self.at_returns = False
        self.calls_seen = tallies.calls_seen
        self._wants: dict[str, frozenset[Point]] = {}
        self._just_stopped: tuple[str, int] | None = None
        self._rules: RuleSet
        self._leaders: dict[str, bool]

    def adopt(self, rules: RuleSet, leaders: dict[str, bool], at_returns: bool, reading: Reading) -> None:
        """Take new rules. With `at_returns`, a call ends at a return instruction and not in its caller."""
        self._rules = rules
        self._leaders = leaders
        if at_returns != self.at_returns:
            for frame in [frame for frame in self.stack if frame.returns_to]:
                self._abandon(frame, reading, Caveat.EXIT_UNSEEN)
        self.at_returns = at_returns
        for name in list(self._wants):
            call = self._frames.get(name)
            self._want(name, call.exits if call and call.rule.stops is None else _NOTHING)
        self._close_disarmed(reading)
        for rule in rules.rules:
            if rule.first_task_only and not self.is_first_task:
                continue
            if open_frame := self._frames.get(rule.name):
                self._set_exits(open_frame, open_frame.exits if rule.stops is None else rule.stops)
                self._want_inside(open_frame)
            elif (
                rule.open_at_birth
                and (rule.name, None) not in self.calls_seen
                and rule.name not in self.disarmed
            ):
                self._open(Frame(rule, None, 0, 0), reading)
            else:
                self._want_outside(rule)

    def disarm(self, regions: Set[str], reading: Reading) -> None:
        """Their open calls are counted up to the reading, and no point is wanted for them any more."""
        self.disarmed = regions
        self._close_disarmed(reading)
        for rule in self._rules.rules if self._wants else ():
            if rule.name in self.disarmed and self._wants.get(rule.name):
                self._want_outside(rule)

    def _close_disarmed(self, reading: Reading) -> None:
        if (latest := self.tallies.nesting.latest) and latest.time > reading.time:
            reading = latest
        for frame in [frame for frame in reversed(self.stack) if frame.rule.name in self.disarmed]:
            self._mark(frame, Caveat.DISARMED)
            self._close(frame, reading, has_returned=False)

    def watch_entries(self) -> None:
        """A signal handler is about to run, which may enter any region."""
        for frame in self.stack:
            if frame.returns_to and not (frame.needs_entries or frame.recursions):
                frame.needs_entries = True
                self._want_inside(frame)

    def count_hit(self, engine: str) -> None:
        """Before `enter` and `leave`, once for each hit."""
        if engine != self._engine:
            for frame in self.stack:
                self._charge_hits(frame)
            self._engine = engine
        self.hits += 1
        self.tallies.hits[engine] += 1

    def is_routine(self, point: Point, sp: int, returns_to: int, armed: Set[Point]) -> bool:
        """Whether a hit only opens or closes one call, and needs neither the thread nor a new point."""
        starts = self._rules.by_point.get(point, [])
        frames = self._by_exit.get(point, [])
        if self._group or self.changed or len(starts) + len(frames) != 1:
            return False
        if frames:
            return sp == frames[0].exit_sp and self._rules.entries.get(frames[0].rule.name, _NOTHING) <= armed
        rule, start = starts[0]
        is_outside = rule.name not in self._frames and point in self._wants.get(rule.name, _NOTHING)
        is_armed = returns_to in armed and self._rules.call_entries[rule.name] <= armed
        return start.exits is None and is_outside and is_armed

    def enter(self, point: Point, sp: int, returns_to: int, reading: Reading, goroutine: int = 0) -> bool:
        """The thread is at what may be a region's start. False if there was no need to know."""
        mattered = False
        starts = self._rules.by_point.get(point, ())
        for rule, start in starts if len(starts) < 2 else sorted(starts, key=_inlined_last):
            if point not in self._wants.get(rule.name, _NOTHING):
                continue
            if self._just_stopped == (rule.name, self.hits):  # One point for both ends takes turns.
                continue
            frame = self._frames.get(rule.name)
            if frame and self._continues(frame, point, sp, returns_to):
                self._check_stack(frame, sp)
                mattered |= self._note_recursion(frame)
                continue
            if frame:
                self._abandon(frame, reading, Caveat.EXIT_UNSEEN)
            frame = Frame(rule, start, sp, (returns_to or 1) if start.exits is None else 0)
            frame.goroutine = goroutine
            self._open(frame, reading)
            mattered = True
        return mattered

    def leave(self, point: Point, sp: int, reading: Reading) -> bool:
        """The thread is at what may be a region's exit. False if there was no need to know."""
        mattered = False
        for frame in self._by_exit.get(point, [])[::-1]:
            mattered = True
            if sp == frame.exit_sp or not frame.exit_sp:
                if frame.inner:
                    self._mark(frame, Caveat.STACK_SWITCHED)
                self._close(frame, reading)
                if frame.rule.stops is not None:
                    self._just_stopped = frame.rule.name, self.hits
            elif sp > frame.exit_sp:
                self._abandon(frame, reading, Caveat.EXIT_UNSEEN)
            elif frame.inner and frame.inner[-1] == sp:
                frame.inner.pop()
        return mattered

    def unwind(self, sp: int, reading: Reading) -> None:
        """An exception or a longjmp takes the thread to a frame whose stack pointer is `sp`."""
        for frame in self._calls():
            if sp >= frame.sp + (arch.RETURN_POP if frame.returns_to else 0):
                if sp == frame.sp and not frame.returns_to:
                    self._mark(frame, Caveat.UNWOUND_INLINE)
                self._close(frame, reading)
            while frame.inner and sp >= frame.inner[-1] + arch.RETURN_POP:
                frame.inner.pop()

    def mark_calls(self, caveat: Caveat, applies: Callable[[Frame], bool]) -> None:
        for frame in self._calls():
            if frame.tally and caveat not in frame.tally.caveats and applies(frame):
                self._mark(frame, caveat)

    def abandon_calls_ending_at(self, point: Point, reading: Reading) -> None:
        for frame in tuple(self._by_exit.get(point, ())):
            self._abandon(frame, reading, Caveat.RETURN_UNWATCHED)

    def lose_track(self, reading: Reading) -> None:
        """Hits were lost, so the calls in progress cannot be trusted."""
        for frame in self.stack[::-1]:
            self._abandon(frame, reading, Caveat.RECORDS_LOST)

    def end_calls(self, reading: Reading, caveat: Caveat, is_live: Callable[[Frame], bool | None]) -> None:
        """`is_live` says whether a call is still on the stack, or None if that cannot be told."""
        for frame in self._calls():
            if frame.exit_sp and not (live := is_live(frame)):
                self._abandon(frame, reading, Caveat.EXIT_UNSURE if live is None else Caveat.EXIT_UNSEEN)
            else:
                self._mark(frame, caveat)
                self._close(frame, reading, has_returned=False)

    def end_spans(self, reading: Reading) -> None:
        """Unlike a call, a span outlasts an exec."""
        for frame in self.stack[::-1]:
            if frame.exits:
                self._mark(frame, Caveat.STOP_NOT_REACHED)
            self._close(frame, reading, has_returned=False)

    def inherit(self, parent: "ThreadRegions", leaders: dict[str, bool], reading: Reading) -> None:
        """A forked child is inside the calls that its parent was in."""
        self.adopt(parent._rules, leaders, parent.at_returns, reading)
        for theirs in parent.stack:
            if theirs.tally and theirs.rule.stops is None and self._wants.get(theirs.rule.name):
                frame = Frame(theirs.rule, theirs.start, theirs.sp, theirs.returns_to)
                frame.inner = list(theirs.inner)
                frame.is_fragment = True
                self._open(frame, reading)
                self._mark(frame, Caveat.FORKED_INSIDE)

    def room_for_whole_calls(self, rule: Rule) -> int:
        """How many calls `add_whole_calls` may take now."""
        seen = self.calls_seen[rule.name, None]
        if self.stack or seen < rule.skip or not self._wants.get(rule.name):
            return 0
        return sys.maxsize if rule.limit is None else rule.skip + rule.limit - seen

    def add_whole_calls(self, rule: Rule, calls: int) -> Tally:
        """The engine adds their cost and hits to the tally, and their nodes to the tree."""
        self.calls_seen[rule.name, None] = self.calls_seen[rule.name, None] + calls
        self._want_outside(rule)
        tally = self.tallies[rule.name]
        tally.calls += calls
        return tally

    def _continues(self, frame: Frame, point: Point, sp: int, returns_to: int) -> bool:
        """Whether an entry belongs to the call in progress, and is no sign that the call was left unseen."""
        if not frame.exit_sp or sp < frame.sp:
            return True
        if sp > frame.sp or returns_to != frame.returns_to or not (frame.start and frame.start.site):
            return False
        flow = self._rules.flow(frame.start.site)
        if flow.jumps_away and not flow.reenters and point == frame.start.point:
            self._mark(frame, Caveat.REENTERED)
        return flow.jumps_away or flow.reenters

    def _check_stack(self, frame: Frame, sp: int) -> None:
        """An entry below an open call is recursion, unless it is on another fiber's stack."""
        if not (frame.tally and frame.returns_to) or Caveat.STACK_SWITCHED in frame.tally.caveats:
            return
        if self.at_returns:
            is_nested = not frame.inner or sp < frame.inner[-1]
            frame.inner.append(sp)
        else:
            is_nested = self.is_nested(frame)
        if not is_nested:
            self._mark(frame, Caveat.STACK_SWITCHED)

    def _note_recursion(self, frame: Frame) -> bool:
        """Entries stay watched to notice a lost frame, but that is not worth a stop for each recursion."""
        frame.recursions += 1
        frame.needs_entries &= frame.recursions < _RECURSIONS_WATCHED
        self._want_inside(frame)
        return frame.recursions < _RECURSIONS_WATCHED

    def _open(self, frame: Frame, reading: Reading) -> None:
        rule = frame.rule
        start = frame.start
        if start is None or start.exits is not None:
            self._set_exits(frame, (start.exits if start else rule.stops) or _NOTHING)
        elif self.at_returns:
            self._set_exits(frame, self._rules.returns[rule.name])
            frame.exit_sp = frame.sp
        else:
            # Code that was jumped to, as a fiber's first function is, has any value for a return address.
            if arch.may_be_code(frame.returns_to):
                self._set_exits(frame, frozenset((frame.returns_to,)))
            if start.site is None or start.site.status is Status.COUNTED:  # Go moves its stacks.
                frame.exit_sp = frame.sp + arch.RETURN_POP
        frame.time = reading.time
        frame.hits = self.hits
        frame.stops = self.stops
        frame.held_ns = self.held_ns
        self._frames[rule.name] = frame
        self.stack.append(frame)
        if frame.needs_entries and self.can_ignore_entries(rule):
            frame.needs_entries = False
        self._want_inside(frame)
        if self._is_counted(frame):
            frame.tally = tally = self.tallies[rule.name]
            tally.inside = True
            tally.in_fragment = frame.is_fragment
            # Under process scope, the thread's own counts are not the call's.
            frame.opened = reading if self._counts_itself else Reading(reading.time, ())
            if self._counts_itself:
                tally.opened = reading
                path = self.tallies.nesting.open(rule.name, reading)
                self.tallies.off_cpu.moves.append((reading.time, path))
            if self._group:
                self._group.entered(rule.name)

    def _is_counted(self, frame: Frame) -> bool:
        """Number the call, and hold the number against the rule's limits."""
        rule = frame.rule
        start = frame.start
        shared = rule.name in self._rules.sharing_calls
        body = start.point if shared and start and start.is_openmp_body else None
        if body and rule.name in self._leaders:
            return self._leaders[rule.name]
        frame.key = rule.name, body
        number = self.calls_seen[frame.key] - rule.skip
        counted = number >= 0 and (rule.limit is None or number < rule.limit)
        if shared and not body:
            self._leaders[rule.name] = counted
        return counted

    def _close(self, frame: Frame, reading: Reading, has_returned: bool = True) -> None:
        name = frame.rule.name
        tally = frame.tally
        del self._frames[name]
        if self.stack[-1] is frame:
            self.stack.pop()
        else:  # Spans, inlined copies and fibers may overlap.
            self.stack.remove(frame)
        self._set_exits(frame, _NOTHING)
        # The clock stands still while counting is switched off, and such a call did not happen for us.
        happened = not self._gated or reading.time != frame.time
        if frame.key:
            self.calls_seen[frame.key] = self.calls_seen[frame.key] + happened
            if self._leaders and frame.key[1] is None:
                self._leaders.pop(name, None)
        if tally:
            tally.inside = False
            tally.calls += happened
            tally.fragments += happened and frame.is_fragment
            if happened and frame.opened:
                inside = self.tallies.nesting.regions_inside(name)
                self.tallies.calls.add(name, frame.opened, reading, frame.is_fragment, has_returned, inside)
            self._charge_hits(frame)
            if self._counts_itself:
                if nested := self.tallies.nesting.close(name, reading, happened, bool(tally.opened)):
                    tally.add_nested(nested)
                self.tallies.off_cpu.moves.append((reading.time, self.tallies.nesting.path))
                if not happened:
                    tally.opened = None
                tally.stop(reading)
            if self._group:
                self._group.left(name)
        self._want_outside(frame.rule)

    def _charge_hits(self, frame: Frame) -> None:
        """Only to a call whose cost is kept."""
        if (tally := frame.tally) and (tally.opened or not self._counts_itself):
            if self.hits > frame.hits:
                tally.hits[self._engine] += self.hits - frame.hits
            tally.inner_stops += self.stops - frame.stops
            tally.held_ns += self.held_ns - frame.held_ns
        frame.hits = self.hits
        frame.stops = self.stops
        frame.held_ns = self.held_ns

    def _abandon(self, frame: Frame, reading: Reading, caveat: Caveat) -> None:
        self._mark(frame, caveat)
        frame.opened = None
        if frame.tally and self._counts_itself:
            frame.tally.opened = None
        self._close(frame, reading)

    def _mark(self, frame: Frame, caveat: Caveat) -> None:
        if frame.tally:
            frame.tally.mark(caveat)

    def _want_inside(self, frame: Frame) -> None:
        name = frame.rule.name
        entries = self._rules.call_entries.get(name, _NOTHING) if frame.needs_entries else _NOTHING
        self._want(name, entries | frame.exits)

    def _want_outside(self, rule: Rule) -> None:
        done = (
            rule.limit is not None
            and rule.name not in self._rules.sharing_calls
            and self.calls_seen[rule.name, None] >= rule.skip + rule.limit
        )
        if not done and rule.name in self.disarmed:
            done = True
            self.tallies[rule.name].mark(Caveat.DISARMED)
            if rule.limit is not None:  # An attach waits for each thread that has begun to make its calls.
                for key in [key for key in self.calls_seen if key[0] == rule.name]:
                    self.calls_seen[key] = rule.skip + rule.limit
        self._want(rule.name, _NOTHING if done else self._rules.entries.get(rule.name, _NOTHING))

    def _want(self, region: str, points: frozenset[Point]) -> None:
        before = self._wants.get(region, _NOTHING)
        self._wants[region] = points
        for point in (moved := points ^ before):
            if regions := self.wanted.pop(point, 0) + (1 if point in points else -1):
                self.wanted[point] = regions
        self.changed |= moved

    def _set_exits(self, frame: Frame, exits: frozenset[Point]) -> None:
        for point in frame.exits:
            self._by_exit[point].remove(frame)
            if not self._by_exit[point]:
                del self._by_exit[point]
        frame.exits = exits
        for point in exits:
            self._by_exit.setdefault(point, []).append(frame)

    def _calls(self) -> list[Frame]:
        """The open visits that are tied to a stack frame, innermost first."""
        return [frame for frame in reversed(self.stack) if frame.rule.stops is None]
