"""What the reader of one run should know, drawn from its result."""

import os
from collections.abc import Iterator, Sequence

from hwmon.analysis.balance import TIME_EVENTS
from hwmon.phrases import duration, plural
from hwmon.plan import Plan
from hwmon.result import Note, Profile, Region, Result

_OVERHEAD_WORTH_A_WARNING = 0.10
_MOSTLY_OURS = 0.5
_NEARLY_ALL = 0.9
_MOST_NAMED = 3
_SLEEPERS_SHARE = 0.02
"""A region that is on a CPU for less of its time than this is about its waits, whatever the probes cost."""
_NOTABLE_HELP = 0.2
_LEAST_HELP_NS = 5_000_000
_FEW_SAMPLES = 20


def add_advice(result: Result, plan: Plan) -> Result:
    notes = [*result.notes, *_overhead_warnings(result.regions), *_spin_warning(result.regions, plan)]
    if plan.triggers.scope == "thread" and any(event.scope == "thread" for event in result.events):
        notes += _pool_hints(result.regions)
    if result.profile and not result.simulator:
        notes += _missing_samples(result.profile, result.regions)
    if plan.command and not result.exit:
        notes.append(
            Note("left-running", f"Counting ended before the command did. It runs on as PID {result.pid}.")
        )
    return result._replace(notes=tuple(dict.fromkeys(notes)))


def _pool_hints(regions: Sequence[Region]) -> Iterator[Note]:
    for region in regions:
        if not region.handed_off_ns:
            continue
        theirs = sum(region.handed_off_ns)
        own = sum(thread.cpu_ns for thread in region.threads)
        if region.name and theirs > max(_NOTABLE_HELP * own, _LEAST_HELP_NS):
            threads = len(region.handed_off_ns)
            who = "Another thread" if threads == 1 else f"{threads:,} other threads"
            yield Note(
                "waits-for-others",
                f"{region.name} seems to hand work to threads that are not counted. {who} used about "
                f"{duration(theirs)} of CPU time while it was open, against its own {duration(own)}. "
                "--trigger-scope process counts them too.",
                region.name,
            )


def _overhead_warnings(regions: Sequence[Region]) -> Iterator[Note]:
    costliest_first = sorted(regions, key=lambda region: -(region.most_overhead_ns or 0))
    heavy = [text for region in costliest_first if not region.throttled and (text := _own_shares(region))]
    if heavy:
        more = (
            f", and much in {plural(len(heavy) - _MOST_NAMED, 'other region')}" if heavy[_MOST_NAMED:] else ""
        )
        yield Note(
            "trigger-overhead",
            f"hwmon's own cost is {'; '.join(heavy[:_MOST_NAMED])}{more}. It is not subtracted. "
            "For a truer figure, measure only callers that do more per call.",
        )


def _own_shares(region: Region) -> str:
    """hwmon's shares of the region's counts in words, or nothing if they are small.

    The share of a time is a floor, since probes can cost more than their own time.
    """
    if not region.own_cost:
        return ""
    total = region.total
    shares = []
    held_ns = total.held_ns or 0
    on_cpu = sum(thread.cpu_ns for thread in region.threads)
    most_share = ((region.most_overhead_ns or 0) - held_ns) / max(total.wall_ns - held_ns, 1)
    mostly_sleeps = on_cpu < _SLEEPERS_SHARE * (total.wall_ns - (region.overhead_ns or 0))
    for event, own in region.own_cost.items():
        value = total.counts[event].value
        is_time = event in TIME_EVENTS
        if not value or own <= _OVERHEAD_WORTH_A_WARNING * value or (is_time and mostly_sleeps):
            continue
        if own > _MOSTLY_OURS * value or (is_time and most_share > _NEARLY_ALL):
            shares.append(f"an estimated {_percent(own / value)}, so perhaps nearly all, of {event}")
        else:
            shares.append(f"about {_percent(own / value)}{' or more' if is_time else ''} of {event}")
    return f"{' and '.join(shares)} in {region.name}" if shares else ""


def _percent(share: float) -> str:
    return f"{min(share, 1):.0%}"


def _spin_warning(regions: Sequence[Region], plan: Plan) -> Iterator[Note]:
    environment = plan.environment or os.environ
    passive = not plan.pids and environment.get("OMP_WAIT_POLICY", "").strip().lower() == "passive"
    unsplit = [region for region in regions if region.total.calls and region.total.work_ns is None]
    if not passive and any(site.kind == "openmp" for region in unsplit for site in region.sites):
        yield Note(
            "openmp-spin",
            "OpenMP threads spin while they wait, which adds cycles, instructions and time, and can hide "
            "imbalance. Run the program with OMP_WAIT_POLICY=passive to leave that out.",
        )


def _missing_samples(profile: Profile, regions: Sequence[Region]) -> Iterator[Note]:
    counts = (region.total.counts.get(profile.event) for region in regions)
    expected = max((count.value or 0 for count in counts if count), default=0) / profile.period
    if profile.lost or profile.tree:
        return
    if profile.user_only and profile.samples < 0.8 * expected - _FEW_SAMPLES:
        yield Note(
            "samples-incomplete",
            f"The samples stand for {profile.samples / expected:.0%} of {profile.event}. The rest fell in "
            "the kernel, which -uk samples too, or in threads that ran for less than a period.",
        )
    elif not profile.samples:
        yield Note(
            "no-samples",
            f"No thread counted {profile.period} of {profile.event}, so there are no samples. "
            "Use a shorter period with --long-smpl-periods.",
        )
