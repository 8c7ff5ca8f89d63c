"""One address space: its rules, its traps and the threads that run in it."""

import contextlib
from collections.abc import Callable, Iterable

from hwmon.kernel.arch import arch
from hwmon.kernel.editor import Editor, FileCode
from hwmon.kernel.ptrace import Tracee
from hwmon.symbols.process.image import ProcessImage
from hwmon.triggers.context import TriggerContext
from hwmon.triggers.rules import RuleSet
from hwmon.triggers.target.traps import Traps

HIDDEN_TASK = "it starts a task that is hidden from tracers"


class AddressSpace:
    def __init__(
        self,
        context: TriggerContext,
        tid: int,
        rules: RuleSet,
        image: ProcessImage,
        file_code: Callable[[int], FileCode | None],
    ) -> None:
        self.context, self.rules, self.image = context, rules, image
        self.memory = Editor(tid, context.launched)
        self.traps = Traps(self.memory, file_code)
        self.threads: set[Tracee] = set()
        self.leaders: dict[str, bool] = {}
        self.stops_at_points = False
        """Some thread uses an engine that raises SIGTRAP."""
        self.no_stops: str | None = None
        """Why no engine may do that."""
        self.no_traps: str | None = None
        """Why its code may hold no trap instruction."""
        self.sees_unwinding = True
        """Each longjmp or exception that the program can make has a hook."""
        self.on_first_stopping_engine: Callable[[int], None] | None = None

    def set_rules(self, rules: RuleSet, stopped: Tracee | None) -> None:
        if rules.rules != self.rules.rules:
            self._replace_rules(rules, stopped)

    def use_stopping_engine(self, tid: int) -> None:
        if not self.stops_at_points:
            self.stops_at_points = True
            if self.on_first_stopping_engine:
                self.on_first_stopping_engine(tid)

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
            self._replace_rules(RuleSet(self.rules.rules, self.rules.flow), stopped)

    def clean_hidden_copy(self, tid: int) -> None:
        """A task that we cannot trace is running this code, or a copy of it."""
        self.withdraw_traps(HIDDEN_TASK, None)
        with contextlib.suppress(OSError), contextlib.closing(Editor(tid, launched=False)) as copy:
            for address, original in self.traps.originals.items():
                copy.remove_trap(address, original)

    def regions_starting_at(self, points: Iterable[int]) -> set[str]:
        return {rule.name for point in points for rule, _ in self.rules.by_point.get(point, ())}

    def close(self) -> None:
        self.traps.close()
        self.memory.close()

    def _replace_rules(self, rules: RuleSet, stopped: Tracee | None) -> None:
        self.rules = rules
        for thread in self.threads - {stopped}:
            arch.interrupt(thread)  # It takes the new rules before it runs another instruction.
