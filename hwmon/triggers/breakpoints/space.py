"""What the threads of an address space share under breakpoints: the rules, the traps, and what is safe."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from hwmon.kernel.arch import arch
from hwmon.kernel.editor import FileCode
from hwmon.kernel.ptrace import Point, Tracee
from hwmon.phrases import listed
from hwmon.triggers.address_space import AddressSpace
from hwmon.triggers.breakpoints.slow_loops import SlowLoops
from hwmon.triggers.breakpoints.traps import Traps
from hwmon.triggers.rules import Rule, RuleSet

HIDDEN_TASK = "it starts a task that is hidden from tracers"


class TrappedSpace:
    def __init__(self, space: AddressSpace, file_code: Callable[[int], FileCode | None]) -> None:
        self.context, self.image, self.memory, self.threads = space
        self.run = space.run
        self.rules = RuleSet((), space.image.flow)
        self.traps = Traps(self.memory, file_code)
        self.leaders: dict[str, bool] = {}
        self.stops_at_points = False
        """Some thread uses an engine that raises SIGTRAP."""
        self.no_stops: str | None = None
        """Why no engine may do that."""
        self.no_traps: str | None = None
        """Why its code may hold no trap instruction."""
        self.sees_unwinding = True
        """Each longjmp or exception that the program can make has a hook."""
        self.limit = self.context.breakpoint_limit
        self.owners: defaultdict[Point, set[str]] = defaultdict(set)
        """The regions for whose sake each point has been armed. The engines add where calls end."""
        self.armed_rules: dict[str, Rule] = {}
        """By name, those that the slowdown limit has not disarmed."""
        self.slow_loops = SlowLoops(self.image, ())

    @property
    def is_all_disarmed(self) -> bool:
        return bool(self.rules.rules) and not self.armed_rules

    def inherit_rules(self, parent: "TrappedSpace") -> None:
        self.rules = parent.rules
        self.owners = parent.owners
        self._find_armed_rules()

    def replace_rules(self, rules: RuleSet, stopped: Tracee | None) -> None:
        self.rules = rules
        self._find_armed_rules()
        for rule in rules.rules:
            for point in (*rules.entries[rule.name], *rule.code_points, *(rule.stops or ())):
                self.owners[point].add(rule.name)
        for thread in self.threads - {stopped}:
            arch.interrupt(thread)  # It takes the new rules before it runs another instruction.

    def drop_disarmed(self) -> None:
        """With the last region go the debug registers and most hooks, which takes a stop of each thread."""
        if not self.limit.disarmed.isdisjoint(self.armed_rules):
            self._find_armed_rules()
            if self.is_all_disarmed and (self.stops_at_points or self.traps.holders):
                self.replace_rules(RuleSet(self.rules.rules, self.rules.flow), None)

    def _find_armed_rules(self) -> None:
        self.armed_rules = {r.name: r for r in self.rules.rules if r.name not in self.limit.disarmed}
        self.slow_loops = SlowLoops(self.image, self.armed_rules.values())

    def withdraw_traps(self, reason: str, stopped: Tracee | None, stops_too: bool = False) -> None:
        """The process is about to do something that makes traps, or any SIGTRAP, unsafe."""
        if self.no_stops or (self.no_traps and not stops_too):
            return
        self.run.log.story(f"no more traps in {self.image.program}, since {reason}")
        self.traps.close()
        self.sees_unwinding = False
        self.no_traps = reason
        if stops_too:
            self.no_stops = reason
        if self.stops_at_points:  # Each thread chooses its engine anew.
            self.replace_rules(RuleSet(self.rules.rules, self.rules.flow), stopped)

    def note_loops_outside(self, points: Iterable[Point]) -> None:
        """Note any loop that these points may slow outside the regions, where no count can be marked."""
        for point in points:
            own = {entry for name in self.owners[point] for entry in self.rules.call_entries.get(name, ())}
            for function, has_loop in self.slow_loops.neighbours(point):
                if has_loop and function.address not in own:
                    self.run.log.note(
                        "loop-beside-breakpoint",
                        f"A loop in {self.image.describe(function.address)[0]} shares a cache line with a "
                        f"breakpoint for {listed(sorted(self.owners[point]))}. If it ran, it may have taken "
                        "several times as long, and the elapsed time with it. Use --engine software.",
                    )

    def regions_starting_at(self, points: Iterable[int]) -> set[str]:
        return {rule.name for point in points for rule, _ in self.rules.by_point.get(point, ())}
