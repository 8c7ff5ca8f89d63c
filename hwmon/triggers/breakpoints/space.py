"""What the threads of an address space share under breakpoints: the rules, the traps, and what is safe."""

from collections.abc import Callable, Iterable

from hwmon.kernel.arch import arch
from hwmon.kernel.editor import FileCode
from hwmon.kernel.ptrace import Tracee
from hwmon.triggers.address_space import AddressSpace
from hwmon.triggers.breakpoints.traps import Traps
from hwmon.triggers.rules import RuleSet

HIDDEN_TASK = "it starts a task that is hidden from tracers"


class TrappedSpace:
    def __init__(self, space: AddressSpace, file_code: Callable[[int], FileCode | None]) -> None:
        self.context, self.image, self.memory, self.threads = space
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

    def replace_rules(self, rules: RuleSet, stopped: Tracee | None) -> None:
        self.rules = rules
        for thread in self.threads - {stopped}:
            arch.interrupt(thread)  # It takes the new rules before it runs another instruction.

    def withdraw_traps(self, reason: str, stopped: Tracee | None, stops_too: bool = False) -> None:
        """The process is about to do something that makes traps, or any SIGTRAP, unsafe."""
        if self.no_stops or (self.no_traps and not stops_too):
            return
        self.context.run.log.story(f"no more traps in {self.image.program}, since {reason}")
        self.traps.close()
        self.sees_unwinding = False
        self.no_traps = reason
        if stops_too:
            self.no_stops = reason
        if self.stops_at_points:  # Each thread chooses its engine anew.
            self.replace_rules(RuleSet(self.rules.rules, self.rules.flow), stopped)

    def regions_starting_at(self, points: Iterable[int]) -> set[str]:
        return {rule.name for point in points for rule, _ in self.rules.by_point.get(point, ())}
