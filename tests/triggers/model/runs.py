"""A random run of a random program: the steps that a machine is shown, and the visits that really happened.

The generator has the whole stack, so it knows which frame began a visit, and ends the visit with that frame.
It never compares stack pointers to find that out, as the machines must.
"""

from collections import Counter
from dataclasses import dataclass, field
from random import Random
from typing import NamedTuple

from hwmon.counting.caveats import Caveat
from hwmon.kernel.arch import arch
from tests.triggers.model.programs import Function, Program

STACK_SIZE = 1 << 16
_FRAME_SIZE = 48
_DEEPEST = 8

LONGJMP, EXCEPTION, THREAD_END = 4, 8, 12
"""The points in libraries that hwmon hooks."""

KNOWN_BUGS = {
    "recursion through an inlined copy",
    "thread ends after an unseen exit",
    "the tree keeps a part of a call left unseen",
}
"""What a machine gets wrong. The first two are not generated, and the last is not compared.

Remove a line to test that case.
"""


class Step(NamedTuple):
    """The thread is about to run the instruction at `point`, and has taken `faults` page faults so far."""

    what: str
    point: int
    sp: int
    returns_to: int
    faults: int
    unwinds_to: int = 0


@dataclass(eq=False)
class Visit:
    """An outermost stay in a region. `began` and `ended` are numbers of steps."""

    region: str
    is_counted: bool
    began: int
    ended: int | None = None
    caveats: set[Caveat] = field(default_factory=set)


@dataclass(eq=False)
class _Frame:
    """`sp` is the stack pointer at the entry. A tail call changes `function`, and keeps the rest."""

    function: Function
    sp: int
    returns_to: int
    calls: dict = field(default_factory=dict)
    """The visits that end when it returns, each with the function that began it."""
    copies: dict = field(default_factory=dict)
    """The inlined copies that it is in, each with the visit that it began, or None."""
    regions_entered: set = field(default_factory=set)

    @property
    def body_sp(self):
        return self.sp + arch.RETURN_POP - _FRAME_SIZE


class Run:
    """With one seed, a shorter run is the beginning of a longer one, up to its ending."""

    def __init__(self, seed, length, is_plain):
        self.seed = seed
        self._random = random = Random(seed)
        self.program = Program(random, is_plain)
        self.steps = []
        self.visits = []
        self.faults = 0
        self.ending = random.choice([Caveat.STILL_INSIDE, Caveat.ENDED_INSIDE])
        self.left_unseen = {}
        """For each region whose latest call was left unseen, the frame that it had."""
        self._is_plain = is_plain
        self._stack = [_Frame(self.program.main, STACK_SIZE - _FRAME_SIZE - arch.RETURN_POP, 0)]
        self._open = {}
        self._begun = Counter()
        weights = {
            self._call: 10,
            self._return: 10,
            self._tail_call: 3,
            self._loop_to_entry: 1,
            self._pass_copy_edge: random.choice([2, 10]),
            self._pass_span_edge: random.choice([0, 3]),
            self._unwind: 1,
            self._leave_unseen: random.choice([0, 0, 1]),
        }
        for action in random.choices(list(weights), list(weights.values()), k=length):
            action()  # One that is impossible just now does nothing.
        self._end()

    @property
    def _top(self):
        return self._stack[-1]

    def _step(self, what, point, sp=None, unwinds_to=0, may_fault=True):
        if may_fault:
            self.faults += self._random.randrange(10)
        frame = self._top
        self.steps.append(Step(what, point, sp or frame.body_sp, frame.returns_to, self.faults, unwinds_to))

    def _begin(self, region):
        """At the latest step. Returns None if the thread is in that region already."""
        if not region or region in self._open:
            return None
        rule = self.program.rules[region]
        number = self._begun[region] - rule.skip
        self._begun[region] += 1
        is_counted = number >= 0 and (rule.limit is None or number < rule.limit)
        self._open[region] = visit = Visit(region, is_counted, len(self.steps) - 1)
        self.visits.append(visit)
        self.left_unseen.pop(region, None)
        return visit

    def _finish(self, visits, *caveats):
        """At the latest step."""
        for visit in filter(None, visits):
            del self._open[visit.region]
            visit.ended = len(self.steps) - 1
            visit.caveats.update(caveats)

    def _enter(self, what, function):
        frame = self._top
        frame.function = function
        frame.regions_entered.add(function.region)
        self._step(f"{what} {function.region}", function.entry, frame.sp)
        if visit := self._begin(function.region):
            frame.calls[visit] = function
        if copy := function.first_copy:
            visit = self._begin(copy.region)
            self._step(f"leave the first copy, of {copy.region}", copy.exit)
            self._finish([visit])

    def _call(self):
        function = self._random.choice(self.program.functions)
        returns_to = self._random.choice(self._top.function.return_addresses)
        frame = _Frame(function, self._top.body_sp - arch.RETURN_POP, returns_to)
        if len(self._stack) < _DEEPEST and not self._hides_an_unseen_exit(function, frame):
            self._stack.append(frame)
            self._enter("call", function)

    def _tail_call(self):
        frame, function = self._top, self._random.choice(self.program.functions)
        if not frame.function.makes_tail_calls or frame.copies or self._hides_an_unseen_exit(function, frame):
            return
        for visit, first in frame.calls.items():
            # To a machine, this looks the same as a new call from the same place.
            if first is function and not function.loops_to_entry:
                visit.caveats.add(Caveat.REENTERED)
        self._enter("tail call", function)

    def _loop_to_entry(self):
        if self._top.function.loops_to_entry and not self._top.copies:
            self._enter("loop to the entry of", self._top.function)

    def _return(self):
        frame = self._top
        if len(self._stack) == 1 or frame.copies:
            return
        self._step(f"return from {frame.function.region}", frame.function.return_instruction, frame.sp)
        self._finish(frame.calls)
        self._stack.pop()
        # Some engines end a call at its return instruction and some here, so nothing is counted in between.
        self._step("back in the caller", frame.returns_to, may_fault=False)

    def _pass_copy_edge(self):
        """Copies may nest, overlap, or follow each other with no instruction in between."""
        frame, copies = self._top, self._top.function.copies
        if not copies or any(copy.region in self.left_unseen for copy in copies):
            return
        outer_visits = (
            visit for outer in self._stack[:-1] for copy, visit in outer.copies.items() if copy in copies
        )
        if any(outer_visits) and "recursion through an inlined copy" in KNOWN_BUGS:
            return
        chosen = self._random.choice(copies)
        if chosen not in frame.copies and any(copy.region == chosen.region for copy in frame.copies):
            return
        what, point = ("leave", chosen.exit) if chosen in frame.copies else ("enter", chosen.entry)
        self._step(f"{what} a copy of {chosen.region}", point)
        self._finish([frame.copies.pop(copy, None) for copy in copies if copy.exit == point])
        for copy in copies:
            if copy.entry == point and copy not in frame.copies:
                frame.copies[copy] = self._begin(copy.region)

    def _pass_span_edge(self):
        """Also a start inside the span, and a stop outside it."""
        if not self.program.spans:
            return
        span = self._random.choice(self.program.spans)
        if self._random.random() < 0.5:
            self._step(f"start {span.region}", span.start)
            self._begin(span.region)
        else:
            self._step(f"stop {span.region}", span.stop)
            self._finish([self._open.get(span.region)])

    def _unwind(self):
        if self.left_unseen:  # Any machine would take this for the end of the call that was left.
            return
        depth = self._random.randrange(len(self._stack))
        landing = self._stack[depth]
        what, point = self._random.choice([("longjmp", LONGJMP), ("exception", EXCEPTION)])
        self._step(what, point, self._top.body_sp - arch.RETURN_POP, unwinds_to=landing.body_sp)
        for frame in self._stack[depth + 1 :]:
            self._finish([*frame.calls, *frame.copies.values()])
        del self._stack[depth + 1 :]
        self._finish(landing.copies.values(), Caveat.UNWOUND_INLINE)
        landing.copies.clear()

    def _leave_unseen(self):
        """As a longjmp without a hook does."""
        depth = self._random.randrange(len(self._stack))
        left = self._stack[depth + 1 :]
        if not left or any(frame.copies for frame in left):  # Nothing shows that a copy was left.
            return
        ending = {visit.region: frame for frame in left for visit in frame.calls}
        entered = {region for frame in left for region in frame.regions_entered if region}
        if self._is_plain and entered - ending.keys():
            return  # At return instructions, a recursive call that never returns looks like another fiber's.
        del self._stack[depth + 1 :]
        self._step("land unseen", 0)
        self._finish([visit for frame in left for visit in frame.calls], Caveat.EXIT_UNSEEN)
        self.left_unseen |= ending

    def _hides_an_unseen_exit(self, function, frame):
        """No machine can tell a call that was left from one that goes on, if what follows fits both."""
        if any(
            frame.sp == old.sp and frame.returns_to == old.returns_to for old in self.left_unseen.values()
        ):
            return True
        old = self.left_unseen.get(function.region)
        return bool(old) and frame.sp < old.sp

    def _end(self):
        if self.left_unseen and "thread ends after an unseen exit" in KNOWN_BUGS:
            self.ending = Caveat.STILL_INSIDE
        if self.ending is Caveat.ENDED_INSIDE:
            self._step("end the thread", THREAD_END, self._top.body_sp - arch.RETURN_POP)
        else:
            self._step("stop counting", 0)
        self._finish([self._open.get(span.region) for span in self.program.spans], Caveat.STOP_NOT_REACHED)
        self._finish(list(self._open.values()), self.ending)
