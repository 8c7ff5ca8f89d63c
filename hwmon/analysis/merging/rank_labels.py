"""Put its process's rank on each part of a result that belongs to one process."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from hwmon.result import Busiest, Lock, Region, Result, SlowCall, Thread, ThreadProfile

Row = TypeVar("Row", Thread, SlowCall, Lock, Busiest, ThreadProfile)


def with_ranks(result: Result, rank_of: Callable[[int], int | None]) -> Result:
    """`rank_of` takes a pid. What has a rank already keeps it."""

    def label(row: Row) -> Row:
        return row._replace(rank=rank_of(row.pid)) if row.rank is None else row

    def label_all(rows: Iterable[Row]) -> tuple[Row, ...]:
        return tuple(map(label, rows))

    def label_region(region: Region) -> Region:
        total = region.total._replace(slowest_calls=label_all(region.total.slowest_calls))
        return region._replace(threads=label_all(region.threads), total=total)

    profile = result.profile
    return result._replace(
        regions=tuple(map(label_region, result.regions)),
        tree=tuple(
            node._replace(busiest=label(node.busiest)) if node.busiest else node for node in result.tree
        ),
        locks=label_all(result.locks),
        profile=profile and profile._replace(threads=label_all(profile.threads)),
    )
