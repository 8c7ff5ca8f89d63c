"""What a run has found of one region, in all of its processes."""

from collections import Counter
from collections.abc import Iterable

from hwmon.result import Site, Status, worst
from hwmon.triggers.engine_names import ENGINES


class FoundRegion:
    """`request` is the position of the option that asked for the region.

    It `is_named` unless it is one of a glob's matches, or --top has chosen it.
    """

    def __init__(self, request: int, is_named: bool = True) -> None:
        self.request = request
        self.is_named = is_named
        self.sites: dict[Site, None] = {}
        self.status = Status.COUNTED
        self.is_unwatched = False
        self.is_alias = False
        """Somewhere, its code is counted under another name."""
        self.has_calls = True
        """False if some of its inlined copies do not tell how often they are called."""
        self.engines: Counter[str] = Counter()
        """How many threads or processes have it under each."""

    @property
    def engine(self) -> str | None:
        """The last in the list of engines that any thread needed."""
        in_use = (name for name, users in self.engines.items() if users > 0)
        return max(in_use, key=ENGINES.index, default=None)

    @property
    def best_status(self) -> Status:
        """One that no engine could watch anywhere may have had any number of calls."""
        return Status.NOT_COUNTED if self.is_unwatched and not self.engine else self.status

    def add(self, sites: Iterable[Site] = (), status: Status = Status.COUNTED) -> None:
        self.sites.update(dict.fromkeys(sites))
        self.status = worst(self.status, status)
