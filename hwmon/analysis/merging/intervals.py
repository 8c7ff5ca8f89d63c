"""What happened between two snapshots of one run."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from hwmon.analysis.matching import AnyRow, present
from hwmon.analysis.merging.combine import Combination
from hwmon.plan import Sampling
from hwmon.result import NOT_COUNTED, Count, Hotspot, Profile, Result, Thread, Total


class Interval(NamedTuple):
    """The times are since counting began."""

    start_ns: int
    end_ns: int

    def __str__(self) -> str:
        return f"{self.start_ns / 1e9:.3f} s to {self.end_ns / 1e9:.3f} s"


def subtract(later: Result, earlier: Result | None) -> Result:
    """The counts since `earlier`, or since the start. Notes, metrics, locks and estimates do not subtract."""
    difference = _Difference().result([later, earlier] if earlier else [later])
    regions = difference.regions[: len(later.regions)]  # A glob stands for itself only until it matches.
    paths = {node.path for node in later.tree}  # A tree that is cut may have lost some since.
    tree = tuple(node for node in difference.tree if node.path in paths)
    return later._replace(
        elapsed_ns=difference.elapsed_ns,
        regions=tuple(
            region._replace(overhead_ns=None, most_overhead_ns=None, mostly_overhead=False)
            for region in regions
        ),
        tree=tree,
        notes=(),
        profile=later.profile and _hot_since(later.profile, earlier and earlier.profile),
        whole_counts={},
        locks=(),
        slowdown_percent=None,
        slowdown_status=None,
        added_ns=None,
        setup_ns=None,
    )


def _hot_since(later: Profile, earlier: Profile | None) -> Profile:
    """Only the hot functions. A snapshot has all of them, and the final result the top ones."""
    samples: Counter[tuple[str, str]] = Counter()
    for spot in later.hotspots:
        samples[spot.function, spot.object] += spot.samples
    earlier = earlier or later._replace(samples=0, lost=0, hotspots=())
    samples -= Counter({(spot.function, spot.object): spot.samples for spot in earlier.hotspots})
    hotspots = tuple(Hotspot(*place, count) for place, count in samples.most_common(Sampling().top))
    lost = later.lost - earlier.lost
    return Profile(later.event, later.period, later.samples - earlier.samples, lost, hotspots, ())


class _Difference(Combination):
    """The first, less any second."""

    def amount(self, values: Sequence[int]) -> int:
        return values[0] - sum(values[1:])

    duration = amount

    def count(self, rows: Sequence[AnyRow | None], event: str) -> Count:
        later, *earlier = (row.counts.get(event, NOT_COUNTED) for row in present(rows))
        before = sum(count.value or 0 for count in earlier)
        return Count(None if later.value is None else later.value - before, later.status, later.coverage)

    def active(self, values: Sequence[int]) -> None:
        """A snapshot does not have it."""

    def with_causes(self, merged: Total, rows: Sequence[Thread | Total | None]) -> Total:
        """Only the final result has them, and they are of the whole run."""
        return merged

    def rates(self, values: Sequence[Mapping[str, float]]) -> dict[str, float]:
        return {}
