"""Take the calls, and every figure for one call, out of the regions whose entries need not be calls."""

from collections.abc import Iterator, Mapping, Sequence, Set

from hwmon.phrases import listed
from hwmon.result import Count, Node, Note, Region, Status


def leave_out(
    regions: Sequence[Region], tree: Sequence[Node], names: Set[str]
) -> tuple[list[Region], tuple[Node, ...]]:
    """A node's calls are a number in every saved result, so there its status says that there are none."""
    if not names:
        return list(regions), tuple(tree)
    nodes = (
        node._replace(calls=0, calls_status=Status.NOT_COUNTED) if node.path[-1] in names else node
        for node in tree
    )
    return [_region(region) if region.name in names else region for region in regions], tuple(nodes)


def notes(regions: Sequence[Region], names: Set[str]) -> Iterator[Note]:
    entered = [region for region in regions if region.name in names and region.total.calls]
    entered.sort(key=lambda region: -region.total.wall_ns)
    if shown := listed(region.name or "" for region in entered):
        yield Note(
            "inlined-calls-unknown",
            f"There is no number of calls, and no figure per call, for {shown}. "
            "Where a function is inlined, the optimiser may have merged, repeated or skipped its beginning. "
            "To count its calls, mark it noinline, or build with -fno-inline.",
        )


def _region(region: Region) -> Region:
    """The region without its calls.

    One that was never entered may still have been called, where the optimiser jumps past it.
    """
    threads = tuple(row._replace(calls=None, counts=_sums_only(row.counts)) for row in region.threads)
    total = region.total._replace(calls=None, counts=_sums_only(region.total.counts))
    status = region.calls_status if region.total.calls else Status.NOT_COUNTED
    return region._replace(threads=threads, total=total, calls_status=status)


def _sums_only(counts: Mapping[str, Count]) -> dict[str, Count]:
    return {event: count._replace(per_call=None) for event, count in counts.items()}
