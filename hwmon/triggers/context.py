"""What all watched processes of one run share: what has been found of each region, and how to refuse."""

from collections.abc import Iterable
from functools import cached_property

from hwmon.counting.run_context import RunContext
from hwmon.errors import CannotMeasureError
from hwmon.kernel.ring import RingBudget
from hwmon.result import Status
from hwmon.triggers.breakpoints.slowdown_limit import SlowdownLimit
from hwmon.triggers.engine_names import PATCH_ENGINE
from hwmon.triggers.found_region import FoundRegion


class TriggerContext:
    def __init__(self, run: RunContext) -> None:
        self.run = run
        self.launched = bool(run.plan.command)
        self.is_auto = run.plan.triggers.engine == "auto"
        """The user has left the choice of engine to hwmon."""
        self.must_patch = run.plan.triggers.engine == PATCH_ENGINE
        self.found: dict[str, FoundRegion] = {}
        self.budget = RingBudget()
        self.refusable = True
        """The target has not started, or has not been touched."""

    @cached_property
    def breakpoint_limit(self) -> SlowdownLimit:
        """A run has one, so that a region stays disarmed in the programs that it goes on to start."""
        return SlowdownLimit(self.run, self.found)

    @property
    def remedy_for_lost_workers(self) -> str:
        return "Add --trigger-scope process." if self.is_auto else "Use --engine auto."

    def refuse(self, message: str, regions: Iterable[str] | None = None) -> None:
        """Too late to refuse the run, it marks these regions, or all, as partial."""
        if self.refusable:
            raise CannotMeasureError(message)
        self.mark_partial(message, self.found if regions is None else regions)

    def mark_partial(self, message: str, regions: Iterable[str], code: str = "not-watched") -> None:
        self.run.log.note(code, message)
        for name in regions:
            self.found[name].add(status=Status.PARTIAL)
            self.found[name].is_unwatched = True
