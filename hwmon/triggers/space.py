"""One address space: its rules, its traps and the threads that run in it."""

import contextlib
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from hwmon.kernel.editor import Editor, FileCode
from hwmon.symbols.process import ProcessImage
from hwmon.triggers.context import Context
from hwmon.triggers.rules import RuleSet
from hwmon.triggers.traps import Traps

if TYPE_CHECKING:
    from hwmon.triggers.thread import WatchedThread

HIDDEN_TASK = "it starts a task that is hidden from tracers"

Hook = Callable[["WatchedThread", list[int]], None]
"""Runs when a thread reaches an address that hwmon needs for itself. It gets the registers."""


class Space:
    def __init__(
        self,
        context: Context,
        tid: int,
        rules: RuleSet,
        image: ProcessImage,
        file_code: Callable[[int], FileCode | None],
    ) -> None:
        self.context, self.rules, self.image = context, rules, image
        self.memory = Editor(tid, context.launched)
        self.traps = Traps(self.memory, file_code)
        self.hooks: dict[int, list[Hook]] = {}
        self.threads: set[WatchedThread] = set()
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

    def hook(self, tid: int, address: int, hook: Hook) -> bool:
        if hook not in self.hooks.get(address, ()):
            if self.no_traps or self.traps.hold(tid, [address], self):
                return False
            self.hooks.setdefault(address, []).append(hook)
        return True

    def unhook(self, address: int, hook: Hook) -> None:
        if hook in self.hooks.get(address, ()):
            self.hooks[address].remove(hook)
            if not self.hooks[address]:
                del self.hooks[address]
                self.traps.release(address, self)

    def forget_unmapped(self) -> None:
        self.traps.forget_unmapped()
        self.hooks = {
            address: hooks for address, hooks in self.hooks.items() if address in self.traps.holders
        }

    def set_rules(self, rules: RuleSet, stopped: "WatchedThread | None") -> None:
        if rules.rules != self.rules.rules:
            self._replace_rules(rules, stopped)

    def use_stopping_engine(self, tid: int) -> None:
        if not self.stops_at_points:
            self.stops_at_points = True
            if self.on_first_stopping_engine:
                self.on_first_stopping_engine(tid)

    def withdraw_traps(self, reason: str, stopped: "WatchedThread | None", stops_too: bool = False) -> None:
        """The process is about to do something that makes traps, or any SIGTRAP, unsafe."""
        if self.no_stops or (self.no_traps and not stops_too):
            return
        self.context.journal.story(f"no more traps in {self.image.program}, since {reason}")
        self.traps.close()
        self.hooks.clear()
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

    def remove(self, thread: "WatchedThread") -> None:
        self.threads.discard(thread)
        if not self.threads:
            self.traps.close()
            self.memory.close()

    def _replace_rules(self, rules: RuleSet, stopped: "WatchedThread | None") -> None:
        self.rules = rules
        for thread in self.threads - {stopped}:
            thread.pause()  # It takes the new rules before it runs another instruction.
