"""Mark the regions whose OpenMP workers breakpoints may miss, once the process has such workers."""

import contextlib
from collections.abc import Sequence

from hwmon.kernel.ptrace import Tracee
from hwmon.phrases import listed
from hwmon.result import Status
from hwmon.symbols.slow_work import CutShortError
from hwmon.triggers import library_functions
from hwmon.triggers.address_space import AddressSpace
from hwmon.triggers.parallel.reach import is_starting_a_worker, may_lose_workers
from hwmon.triggers.rules import Rule

_SEARCHING = "Looking for calls of OpenMP"


class LostWorkers:
    def __init__(self, space: AddressSpace) -> None:
        self._space = space
        self._has_workers = False
        self._unmarked: list[str] = []
        """The regions that may hand out work which breakpoints do not see."""

    def attached(self) -> None:
        """Any thread but the first may be a worker that was started before we came."""
        self._has_workers = len(self._space.threads) > 1

    def thread_started(self, parent: Tracee) -> None:
        """Call it with the parent stopped in the call that made the thread."""
        if not self._has_workers:
            self._has_workers = is_starting_a_worker(self._space.image, self._space.memory, parent)
            self._mark()

    def update(self, rules: Sequence[Rule]) -> None:
        """`rules` are all that breakpoints now count in this address space."""
        self._unmarked = self._regions_at_risk(rules)
        self._mark()

    def _regions_at_risk(self, rules: Sequence[Rule]) -> list[str]:
        image = self._space.image
        is_by_thread = self._space.run.plan.triggers.scope == "thread"
        if not (rules and is_by_thread and library_functions.has_openmp(image)):
            return []
        with contextlib.suppress(CutShortError), image.work.watched(_SEARCHING):
            return [rule.name for rule in image.work.each(_SEARCHING, rules) if may_lose_workers(image, rule)]
        return []

    def _mark(self) -> None:
        if not (self._has_workers and self._unmarked):
            return
        context = self._space.context
        for name in self._unmarked:
            context.found[name].add(status=Status.PARTIAL)
        context.run.log.note(
            "workers-unwatched",
            f"{listed(self._unmarked)} may start OpenMP regions or tasks in other functions, and breakpoints "
            f"miss the workers' share of those. {context.remedy_for_lost_workers}",
        )
        self._unmarked = []
