"""One address space: its rules, its traps and the threads that run in it."""

import contextlib
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from hwmon.kernel.arch import arch
from hwmon.kernel.editor import Editor, FileCode
from hwmon.kernel.ptrace import Tracee
from hwmon.kernel.runtime.tables import Probe
from hwmon.symbols.process.image import ProcessImage
from hwmon.triggers.context import TriggerContext
from hwmon.triggers.rules import RuleSet
from hwmon.triggers.target.traps import Traps

HIDDEN_TASK = "it starts a task that is hidden from tracers"


class JumpHook(NamedTuple):
    """A probe that hwmon needs for itself. `run` is for one that waits, and gets the `WatchedThread`."""

    probe: Probe
    run: Callable[[Any, list[int]], None] | None = None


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
        self._file_code = file_code
        self.traps = Traps(self.memory, self._expected_code)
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
        self.has_hidden_task = False
        self.perhaps_in_handlers: set[Tracee] = set()
        """The threads that may have a signal frame on their stack."""
        self.is_parallel = False
        """It has an OpenMP runtime or an MPI library, which only the patch engine can follow."""
        self.is_patched = False
        self.jump_hooks: dict[int, JumpHook] = {}
        self.old_stubs_resume_at: set[int] = set()
        self.as_patched: Callable[[int, FileCode], FileCode | None] = lambda _, code: code
        self.restore_copy: Callable[[int], None] = lambda _: None
        """Takes our jumps out of a forked child."""
        self.on_new_needs: Callable[[int], None] = lambda _: None
        """Called, with a thread's id, when other hooks may be needed."""

    def set_rules(self, rules: RuleSet, stopped: Tracee | None) -> None:
        if rules.rules != self.rules.rules:
            self._replace_rules(rules, stopped)

    def use_stopping_engine(self, tid: int) -> None:
        if not self.stops_at_points:
            self.stops_at_points = True
            self.on_new_needs(tid)

    def renew_rules(self, stopped: Tracee | None) -> None:
        """Each thread chooses its engine anew."""
        self._replace_rules(RuleSet(self.rules.rules, self.rules.flow), stopped)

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
        if self.stops_at_points:
            self.renew_rules(stopped)

    def clean_hidden_copy(self, tid: int) -> None:
        """A task that we cannot trace is running this code, or a copy of it."""
        self.has_hidden_task = True
        self.withdraw_traps(HIDDEN_TASK, None)
        with contextlib.suppress(OSError), contextlib.closing(Editor(tid, launched=False)) as copy:
            for address, original in self.traps.originals.items():
                copy.remove_trap(address, original)

    def regions_starting_at(self, points: Iterable[int]) -> set[str]:
        return {rule.name for point in points for rule, _ in self.rules.by_point.get(point, ())}

    def close(self) -> None:
        self.traps.close()
        self.memory.close()

    def _expected_code(self, address: int) -> FileCode | None:
        code = self._file_code(address)
        return code and self.as_patched(address, code)

    def _replace_rules(self, rules: RuleSet, stopped: Tracee | None) -> None:
        self.rules = rules
        for thread in self.threads - {stopped}:
            arch.interrupt(thread)  # It takes the new rules before it runs another instruction.
