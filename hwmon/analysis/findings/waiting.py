"""The findings that a region, or its slowest call, spends its time waiting.

A region's longest wait is a finding if the region mostly waits. One for a lock, a CPU or I/O needs less,
since no function wants those. Of each kind, only the longest is reported.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from hwmon.analysis.findings.model import NEARLY_AS_MUCH, Finding, Weight, program_ns
from hwmon.analysis.waits.causes import CausedWait, locks_of, waits_of
from hwmon.analysis.waits.idling import is_idle
from hwmon.analysis.waits.next_steps import advise
from hwmon.analysis.waits.wording import is_library, marked_time, place
from hwmon.phrases import duration
from hwmon.result import Region, Result, SlowCall, WallSplit, add_splits

MOSTLY = 0.5
_NOTABLE_SHARES = {"lock": 0.1, "runnable": 0.3, "io": 0.2}
_NOTABLE_SLEEPS = 0.3
_LEAST_SLEEP_NS = 2_000_000
_LEAST_DELAY_NS = 20_000_000
"""Any thread may lose its CPU for a few of the scheduler's turns, and any one call may be that unlucky."""
_NOTABLE_AMONG_REGIONS = 0.05
_TAIL_OVER_MEDIAN = 10
_WAKING_PER_LOCK_WAIT = 2
"""Each thread that a lock wakes must then wait for a CPU. So much of that is taken for the lock's doing."""
_MOST_IN_FRONT = 2
"""That leaves room for a caveat."""
_CODES = {"lock": "lock-contention", "runnable": "no-cpu-free"}


class RegionWaits(NamedTuple):
    """`busy_ns` is the region's wall time less its `idle` waits and what hwmon held it for."""

    region: Region
    waits: Sequence[CausedWait]
    idle: Sequence[CausedWait]
    busy_ns: int

    @property
    def mostly_waits(self) -> bool:
        return sum(wait.ns for wait in self.waits) > MOSTLY * self.busy_ns


class WaitFindings(NamedTuple):
    """`major` come before the findings about OpenMP and MPI, and `minor` after them."""

    major: Sequence[Finding]
    minor: Sequence[Finding]


class _NotableWait(NamedTuple):
    """A wait that deserves a finding. It is that of one `call`, if there is one. `rank_ns` orders them."""

    of: RegionWaits
    wait: CausedWait
    rank_ns: int
    call: SlowCall | None = None

    @property
    def code(self) -> str:
        return "slow-call" if self.call else _CODES.get(self.wait.cause, "waiting")


def waits_by_region(result: Result) -> list[RegionWaits]:
    inner = _inner_splits(result)
    found = []
    for region in result.regions:
        if not (region.name and (split := region.total.wall_split)):
            continue
        waits = waits_of(region, region.total)
        inside = inner.get(region.name)
        idle = [
            wait
            for wait in waits
            if is_idle(region, wait, program_ns(result), getattr(inside, wait.cause) if inside else None)
        ]
        busy_ns = region.total.wall_ns - split.hwmon - sum(wait.ns for wait in idle)
        found.append(RegionWaits(region, [wait for wait in waits if wait not in idle], idle, busy_ns))
    return found


def _inner_splits(result: Result) -> Mapping[str, WallSplit]:
    """For each region, the sum of those directly inside it."""
    splits: dict[str, list[WallSplit]] = {}
    for node in result.tree:
        if node.wall_split and len(node.path) > 1:
            splits.setdefault(node.path[-2], []).append(node.wall_split)
    return {name: add_splits(each) for name, each in splits.items()}


def waiting(result: Result, regions: Sequence[RegionWaits]) -> WaitFindings:
    least_ns = _NOTABLE_AMONG_REGIONS * max((each.busy_ns for each in regions), default=0)
    totals = [notable for each in regions for notable in _in_total(each) if notable.wait.ns > least_ns]
    notable_waits = sorted(_one_of_each_kind(totals), key=lambda notable: -notable.rank_ns)
    # A tail whose cause is already reported is a sentence of that finding.
    reported = {notable.wait.cause for notable in notable_waits}
    tails = [notable for each in regions for notable in _in_tail(each) if notable.wait.cause not in reported]
    notable_waits += _one_of_each_kind(tails)
    findings = [
        Finding(
            notable.code,
            _message(result, notable),
            Weight.PROGRAM if number < _MOST_IN_FRONT else Weight.HINT,
            region=notable.of.region.name,
        )
        for number, notable in enumerate(notable_waits)
    ]
    parallel_ns = max((region.total.wait_ns or 0 for region in result.regions), default=0)
    is_major = any(
        each.of.mostly_waits and each.wait.ns > parallel_ns for each in notable_waits if not each.call
    )
    return WaitFindings(findings, []) if is_major else WaitFindings([], findings)


def _in_total(of: RegionWaits) -> Iterator[_NotableWait]:
    times = Counter({wait.cause: wait.ns for wait in of.waits})
    has_notable_lock = times["lock"] > _NOTABLE_SHARES["lock"] * of.busy_ns
    waking_ns = min(times["runnable"], _WAKING_PER_LOCK_WAIT * times["lock"]) if has_notable_lock else 0
    shifts = {"lock": waking_ns, "runnable": -waking_ns}
    leading = list(of.waits[:1]) if of.mostly_waits else []
    # On a busy machine each sleep ends in a wait for a CPU, which must not hide the sleep.
    sleeps = [wait for wait in of.waits if wait.cause != "runnable"]
    if leading and sum(wait.ns for wait in sleeps) > _NOTABLE_SLEEPS * (of.busy_ns - times["runnable"]):
        leading += sleeps[:1]
    for wait in of.waits:
        is_notable = wait.ns > _NOTABLE_SHARES.get(wait.cause, MOSTLY) * of.busy_ns
        least_ns = _LEAST_DELAY_NS if wait.cause == "runnable" else _LEAST_SLEEP_NS
        if (is_notable or wait in leading) and wait.ns > least_ns and not _may_be_ours(of.region, wait):
            yield _NotableWait(of, wait, wait.ns + shifts.get(wait.cause, 0))


def _may_be_ours(region: Region, wait: CausedWait) -> bool:
    """hwmon's probes take CPUs from the threads, and its stops may hold up one that has a lock."""
    held_ns = region.total.wall_split.hwmon if region.total.wall_split else 0
    return region.mostly_overhead and (wait.cause == "runnable" or wait.ns < held_ns)


def _in_tail(of: RegionWaits) -> Iterator[_NotableWait]:
    """The slowest of the calls that are far above the median because of one wait."""
    total = of.region.total
    idle = {wait.cause for wait in of.idle}
    if not total.wall_per_call:
        return
    least_ns = max(_TAIL_OVER_MEDIAN * total.wall_per_call.median, _LEAST_DELAY_NS)
    for call in total.slowest_calls:
        waits = waits_of(of.region, call) if call.wall_ns > least_ns else []
        if waits and waits[0].ns > MOSTLY * call.wall_ns and waits[0].cause not in idle:
            yield _NotableWait(of, waits[0], waits[0].ns, call)


def _one_of_each_kind(notable_waits: Sequence[_NotableWait]) -> Iterator[_NotableWait]:
    """A caller inherits its callee's wait, so the callee speaks for both, unless it is the C library's."""
    for code in dict.fromkeys(notable.code for notable in notable_waits):
        alike = [notable for notable in notable_waits if notable.code == code]
        longest = max(notable.wait.ns for notable in alike)
        yield min(
            (notable for notable in alike if notable.wait.ns >= NEARLY_AS_MUCH * longest),
            key=lambda notable: (is_library(notable.of.region.name or ""), notable.of.region.total.wall_ns),
        )


def _message(result: Result, notable: _NotableWait) -> str:
    region = notable.of.region
    wait = notable.wait
    what, where, step = advise(wait, locks_of(result.locks, region))
    if wait.cause == "other" and not wait.blocked and region.total.blocked_in:
        step = f"The sleeps that hwmon did see were mostly in {place(region.total.blocked_in[0])}. {step}"
    time = marked_time(wait.ns, wait.is_estimate)
    amount = f"{time}, {where}" if where else time
    if notable.call:
        call = _beside_median(region, notable.call)
        return f"A call of {region.name} took {call}. It waited {what}: {amount}. {step}"
    share = _share(wait.ns, region, wait.is_estimate)
    whole = "measured wall time" if region.throttled else "wall time"
    text = f"{region.name} spends {share} of its {whole} waiting {what}: {amount}."
    if tail := next((each.call for each in _in_tail(notable.of) if each.wait.cause == wait.cause), None):
        text += f" That made one call take {_beside_median(region, tail)}."
    return f"{text} {step}"


def _beside_median(region: Region, call: SlowCall) -> str:
    median = region.total.wall_per_call.median if region.total.wall_per_call else 0
    return f"{duration(call.wall_ns)}, against a median of {duration(median)}"


def _share(nanoseconds: int, region: Region, is_estimate: bool) -> str:
    return f"{'~' * is_estimate}{nanoseconds / max(region.total.wall_ns, 1):.0%}"


def idling(regions: Sequence[RegionWaits]) -> Iterator[Finding]:
    """The hint for a run whose regions did little but idle."""
    idle = [(each, wait) for each in regions for wait in each.idle[:1] if wait.ns > each.busy_ns]
    if not idle:
        return
    of, wait = max(idle, key=lambda pair: pair[1].ns)
    work_ns = sum(split.cpu for each in regions if each is not of and (split := each.region.total.wall_split))
    if MOSTLY * wait.ns > work_ns and wait.ns > _LEAST_SLEEP_NS:
        where = f"in {place(wait.blocked)}" if wait.blocked else "off the CPU"
        share = _share(wait.ns, of.region, wait.is_estimate)
        yield Finding(
            "idle",
            f"{of.region.name} spends {share} of its wall time {where}. "
            "If it waits there for work or for its workers, give -f the function that does the work.",
            Weight.HINT,
            region=of.region.name,
        )
