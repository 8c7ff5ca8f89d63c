"""What all watched processes of one run share: what has been found of each region, and how to refuse."""

from collections.abc import Iterable

from hwmon.counting.run_context import RunContext
from hwmon.errors import CannotMeasureError
from hwmon.kernel.ring import RingBudget
from hwmon.result import Site, Status, worst
from hwmon.triggers.engines.registry import ENGINES


class FoundRegion:
    """`request` is the position of the option that asked for the region."""

    def __init__(self, request: int) -> None:
        self.request = request
        self.sites: dict[Site, None] = {}
        self.status = Status.COUNTED
        self.is_unwatched = False
        self.engines: set[str] = set()

    @property
    def engine(self) -> str | None:
        """The dearest engine that any thread needed."""
        return max(self.engines, key=ENGINES.index, default=None)

    def add(self, sites: Iterable[Site] = (), status: Status = Status.COUNTED) -> None:
        self.sites.update(dict.fromkeys(sites))
        self.status = worst(self.status, status)


class TriggerContext:
    def __init__(self, run: RunContext) -> None:
        self.run, self.launched = run, bool(run.plan.command)
        self.found: dict[str, FoundRegion] = {}
        self.budget = RingBudget()
        self.refusable = True
        """The target has not started, or has not been touched."""

    def refuse(self, message: str, regions: Iterable[str] | None = None) -> None:
        """Too late to refuse the run, it marks these regions, or all, as partial."""
        if self.refusable:
            raise CannotMeasureError(message)
        self.mark_partial(message, self.found if regions is None else regions)

    def mark_partial(self, message: str, regions: Iterable[str]) -> None:
        self.run.log.note("not-watched", message)
        for name in regions:
            self.found[name].add(status=Status.PARTIAL)
            self.found[name].is_unwatched = True
