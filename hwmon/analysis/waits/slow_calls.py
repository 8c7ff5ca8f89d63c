"""A slow call beside a usual one: which wait, or which inner region, made the difference.

Only the slowest calls are kept singly, so the usual one is an estimate. It takes the median's wall time.
Its mix is that of the other calls' mean, which may still hold a tail of calls that were nearly as slow.
So each figure follows the line from the slowest calls' mean through the others' mean, on to the median.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from hwmon.analysis.balance import CLOCKS
from hwmon.analysis.waits.wording import CAUSES, WAITING_FOR, marked_time, place
from hwmon.phrases import duration, plural
from hwmon.result import (
    Blocked,
    InnerRegion,
    Region,
    Result,
    SlowCall,
    Status,
    Total,
    WallSplit,
    add_splits,
)

_NOTABLY_SLOWER = 1.2
_MOST = 0.5
_NEARLY_ALL = 0.8
_NEGLIGIBLE = 0.05


class UsualCall(NamedTuple):
    """`wall_ns` is the median. The split adds up to it, and is an estimate, as `inside` is."""

    wall_ns: int
    wall_split: WallSplit
    inside: tuple[InnerRegion, ...] = ()


class Explanation(NamedTuple):
    """`cause` is the field of `WallSplit` that grew most, by `extra_ns`, and `blocked` is its main place."""

    text: str
    cause: str
    extra_ns: int
    blocked: Blocked | None = None


def usual_call(result: Result, region: Region) -> UsualCall | None:
    total = region.total
    slowest = total.slowest_calls
    splits = [call.wall_split for call in slowest if call.wall_split]
    if not (total.wall_per_call and total.wall_split and splits) or len(splits) < len(slowest):
        return None
    median = round(total.wall_per_call.median)
    calls, whole = _calls_of_callers(region, total.wall_split)
    # A total is the mean of the runs, and the slowest calls are those of all runs.
    others = calls * result.runs - len(slowest)
    if others <= 0 or median >= slowest[-1].wall_ns:
        nearest = min(range(len(slowest)), key=lambda index: abs(slowest[index].wall_ns - median))
        return UsualCall(median, _scaled(splits[nearest], median), slowest[nearest].inside)

    def means(of_all: float, of_slowest: float) -> tuple[float, float]:
        return max(of_all * result.runs - of_slowest, 0) / others, of_slowest / len(slowest)

    other_ns, slow_ns = means(sum(whole), sum(map(sum, splits)))
    beyond = (other_ns - median) / (slow_ns - other_ns) if slow_ns > other_ns else 0

    def usual(of_all: float, of_slowest: float) -> float:
        other, slow = means(of_all, of_slowest)
        return max(other - beyond * (slow - other), 0)

    split = _around_cpu(total, _scaled(list(map(usual, whole, add_splits(splits))), median))
    if total.invocations not in (None, total.calls):  # The tree has the workers' shares too.
        part = median / slowest[-1].wall_ns
        inner = (each._replace(wall_ns=round(each.wall_ns * part)) for each in slowest[-1].inside)
        return UsualCall(median, split, tuple(inner))
    all_calls, all_ns = _sums(_inner_regions(result, region))
    slow_calls, slow_walls = _sums([inner for call in slowest for inner in call.inside])
    inside = (
        InnerRegion(
            name,
            round(usual(all_calls[name], slow_calls[name])),
            min(round(usual(wall_ns, slow_walls[name])), median),
        )
        for name, wall_ns in all_ns.items()
    )
    longest_first = sorted((inner for inner in inside if inner.calls), key=lambda inner: -inner.wall_ns)
    return UsualCall(median, split, tuple(longest_first))


def _around_cpu(total: Total, estimate: WallSplit) -> WallSplit:
    """The median CPU time is known, unless spinning is in it. The waits share the rest."""
    per_call = next((total.counts[name].per_call for name in CLOCKS if name in total.counts), None)
    waits = estimate._replace(cpu=0)
    if not (per_call and any(waits)) or total.wait_ns:
        return estimate
    cpu_ns = min(round(per_call.median), sum(estimate))
    return _scaled(waits, sum(estimate) - cpu_ns)._replace(cpu=cpu_ns)


def _calls_of_callers(region: Region, whole: WallSplit) -> tuple[int, WallSplit]:
    """A total also has the OpenMP workers, whose time is in no call's split."""
    total = region.total
    tids = {(call.rank, call.tid) for call in total.slowest_calls}
    rows = [thread for thread in region.threads if (thread.rank, thread.tid) in tids]
    splits = [thread.wall_split for thread in rows if thread.wall_split]
    if total.invocations in (None, total.calls) or not splits:
        return total.calls or 0, whole
    return min(sum(thread.calls or 0 for thread in rows), total.invocations or 0), add_splits(splits)


def _inner_regions(result: Result, region: Region) -> list[InnerRegion]:
    nodes = (node for node in result.tree if region.name in node.path[:-1])
    return [InnerRegion(node.path[-1], node.calls, node.wall_ns) for node in nodes]


def _sums(regions: Sequence[InnerRegion]) -> tuple[Counter[str], Counter[str]]:
    """The calls and the wall time, by name."""
    calls: Counter[str] = Counter()
    wall_ns: Counter[str] = Counter()
    for inner in regions:
        calls[inner.name] += inner.calls
        wall_ns[inner.name] += inner.wall_ns
    return calls, wall_ns


def _scaled(parts: Sequence[float], wall_ns: int) -> WallSplit:
    if not (whole := sum(parts)):
        return WallSplit(other=wall_ns)
    scaled = [int(part * wall_ns / whole) for part in parts]
    scaled[parts.index(max(parts))] += wall_ns - sum(scaled)
    return WallSplit(*scaled)


def explain(region: Region, call: SlowCall, usual: UsualCall | None) -> Explanation | None:
    """Say why a call was slow. None if it is much like a usual one, or if its time was not split."""
    if not (usual and call.wall_split) or call.wall_ns < _NOTABLY_SLOWER * usual.wall_ns:
        return None
    spent = call.wall_split._asdict()
    usually = usual.wall_split._asdict()
    extra = {cause: spent[cause] - usually[cause] for cause in spent}
    cause, second, *_ = sorted(extra, key=lambda cause: -extra[cause])
    blocked = next((each for each in call.blocked_in if each.reason == cause), None)
    if blocked and blocked.wall_ns < _MOST * extra[cause]:
        blocked = None
    extra_ns = call.wall_ns - usual.wall_ns
    if region.total.wall_status is Status.APPROXIMATE:  # The probes' time is in that on the CPU.
        call = call._replace(estimated_parts=(*call.estimated_parts, "cpu"))
    inner = _inner_difference(call, usual, extra_ns)
    if cause == "cpu":
        whose = ", in its own code" if call.inside and not inner else ""
        text = f"{marked_time(extra[cause], cause in call.estimated_parts)} more on the CPU{whose}"
    else:
        text = _wait(call, cause, usually, blocked)
    if extra[cause] < _NEARLY_ALL * extra_ns and extra[second] > _NEGLIGIBLE * extra_ns:
        text += f"; {CAUSES[second]} {marked_time(extra[second], second in call.estimated_parts)} more"
    return Explanation(f"{inner}: {text}" if inner else text, cause, extra[cause], blocked)


def _wait(call: SlowCall, cause: str, usually: Mapping[str, int], blocked: Blocked | None) -> str:
    wait_ns = blocked.wall_ns if blocked else getattr(call.wall_split, cause)
    is_estimate = blocked.status is not Status.COUNTED if blocked else cause in call.estimated_parts
    where = f"in {place(blocked)}" if blocked else f"waiting {WAITING_FOR[cause]}"
    text = f"{marked_time(wait_ns, is_estimate)} {where}"
    if usually[cause] > _NEGLIGIBLE * wait_ns:
        text += f" (usual {CAUSES[cause]}: ~{duration(usually[cause])})"
    return text


def _inner_difference(call: SlowCall, usual: UsualCall, extra_ns: int) -> str:
    """The words about the inner region that has most of the extra time. Empty if none has."""
    usual_calls, usual_ns = _sums(usual.inside)
    grown = {inner: inner.wall_ns - usual_ns[inner.name] for inner in call.inside}
    most = max(grown.values(), default=0)
    if most < _MOST * extra_ns:
        return ""

    def ran_more_often(inner: InnerRegion) -> bool:
        """Whether it is their number that grew, more than the time of each."""
        calls = usual_calls[inner.name]
        return not calls or (inner.calls / calls) ** 2 > inner.wall_ns / max(usual_ns[inner.name], 1)

    # A region inherits the extra time of those inside it, and the innermost tells most.
    causes = [inner for inner, more in grown.items() if more >= _NEARLY_ALL * most]
    inner = min(causes, key=lambda inner: inner.wall_ns)
    if ran_more_often(inner):
        usually = f"{usual_calls[inner.name]:,}" if usual_calls[inner.name] else "none"
        return f"{plural(inner.calls, 'call')} of {inner.name}, usually {usually}"
    usually = f"~{duration(usual_ns[inner.name])}" if usual_ns[inner.name] else "next to nothing"
    return f"{inner.name} took {duration(inner.wall_ns)}, usually {usually}"
