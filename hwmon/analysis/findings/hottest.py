"""The hint that one of several regions has much of their wall time in its own code."""

from collections.abc import Iterator, Sequence

from hwmon.analysis.balance import TIME_EVENTS, cpu_time
from hwmon.analysis.findings.model import Finding, Weight, can_be_judged
from hwmon.analysis.findings.waiting import MOSTLY, RegionWaits
from hwmon.result import NOT_COUNTED, Result, Status

_DOMINANT_SHARE = 0.3


def hottest(result: Result, waits: Sequence[RegionWaits]) -> Iterator[Finding]:
    event = next((e.name for e in result.events if e.name in TIME_EVENTS), None)
    if not event or result.simulator or (result.profile and any(s.line for s in result.profile.hotspots)):
        return
    selves = [(region.total.counts.get(event, NOT_COUNTED).self or 0, region) for region in result.regions]
    own, region = max(selves, key=lambda pair: pair[0], default=(0, None))
    if not (region and own and can_be_judged(region)):
        return
    total = region.total
    count = region.total.counts[event]
    cpu_ns = total.wall_split.cpu if total.wall_split else cpu_time(total) or 0
    if cpu_ns < MOSTLY * (total.wall_ns - (total.held_ns or 0)):
        return
    share_ours = (region.most_overhead_ns or 0) / max(total.wall_ns, 1)
    ours = 0 if count.self_status is Status.COUNTED else share_ours * (count.value or 0)
    # The regions may be only a small part of the program.
    if own - ours <= max(_DOMINANT_SHARE * result.whole_counts.get(event, 0), ours):
        return
    own_ns = cpu_ns * own / max(count.value or 0, own)
    share = own_ns / max(_busy_ns(result, waits), 1)
    if share > _DOMINANT_SHARE:
        yield Finding(
            "hottest",
            f"{region.name} itself computes for {min(share, 1):.0%} of these regions' wall time"
            f"{', idling aside' * any(each.idle for each in waits)}. To see its hot lines, "
            "build with -g, and run with --smpl-per-line instead of -f or --top.",
            Weight.HINT,
            region=region.name,
        )


def _busy_ns(result: Result, waits: Sequence[RegionWaits]) -> float:
    """The wall time of the outermost regions over all threads, less that for which they idled."""
    idle_shares = {
        each.region.name: sum(wait.ns for wait in each.idle) / each.region.total.wall_ns
        for each in waits
        if each.idle
    }
    roots = [(node.path[0], node.wall_ns) for node in result.tree if len(node.path) == 1]
    walls = roots or [(each.name or "", each.total.wall_ns) for each in result.regions]
    return sum(wall_ns * (1 - idle_shares.get(name, 0)) for name, wall_ns in walls)
