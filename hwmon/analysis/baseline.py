"""How a result differs from a saved one, and whether that passes the user's limits."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from hwmon.analysis.balance import EFFICIENCIES, PARALLEL_EFFICIENCY
from hwmon.analysis.figures import TIMES, WALL, figures
from hwmon.analysis.matching import has_failed, regions_by_key, simulation_difference
from hwmon.errors import UsageError
from hwmon.phrases import listed
from hwmon.result import NOT_COUNTED, Count, Note, Region, Result, Spread, Status, worst

# Student's t for 95% confidence, two-sided, from these degrees of freedom upwards.
_T_95 = {1: 12.71, 2: 4.3, 3: 3.18, 4: 2.78, 5: 2.57, 6: 2.45, 7: 2.36, 8: 2.31, 10: 2.23, 15: 2.13, 30: 2.04}
_CALLS = ("calls", "invocations")
_DERIVED = ("/call", "/invocation", "-imbalance")
"""The endings of the metrics that every event has, unless its region is throttled."""


class Change(NamedTuple):
    """One total, before and after. `noise` is the largest difference that chance would explain.

    `event` may also name a time, a number of calls or a metric.
    `verdict` is same, within-noise, higher, lower or not-compared. `percent` is None from a baseline of 0.
    """

    region: str | None
    event: str
    before: float | None
    after: float | None
    percent: float | None
    noise: float | None
    verdict: str
    status: Status

    @property
    def subject(self) -> str:
        return f"{self.event} in {self.region}" if self.region else self.event


class Check(NamedTuple):
    """One --fail-above limit in one region. `outcome` is passed, failed or unknown."""

    region: str | None
    event: str
    limit: float
    outcome: str
    message: str


class Comparison(NamedTuple):
    """`changes` are of the events' totals, and `figures` of times, calls and metrics.

    `throttled` names the regions that the slowdown limit cut short on either side.
    """

    changes: tuple[Change, ...]
    checks: tuple[Check, ...]
    notes: tuple[Note, ...]
    figures: tuple[Change, ...] = ()
    throttled: tuple[str, ...] = ()


def check_limits_apply(baseline: Result, limits: Sequence[tuple[str, float]]) -> None:
    """What hwmon measures only in some runs may be missing, and then its check is unknown."""
    events = [event.name for event in baseline.events]
    others = dict.fromkeys(name for region in baseline.regions for name in figures(baseline, region))
    known = {*events, *others, *TIMES, "calls", "invocations", "work-imbalance"}
    known.update(event + suffix for event in events for suffix in _DERIVED)
    for name, _ in limits:
        if name.lower() not in map(str.lower, known):
            message = f"--fail-above names {name}, but the baseline has only {', '.join(events)}."
            raise UsageError(f"{message} Its other figures are {', '.join(others)}." if others else message)


def compare(
    result: Result, baseline: Result, limits: Sequence[tuple[str, float]] = (), ignore_noise: bool = False
) -> Comparison:
    changes: list[Change] = []
    others: list[Change] = []
    old_regions = regions_by_key(baseline)
    for key, region in regions_by_key(result).items():
        old = old_regions.get(key)
        counts = _changes(region.name, _counts(baseline, old) if old else {}, _counts(result, region))
        before = _figures(baseline, old) if old else {}
        after = _figures(result, region)
        # A limit must not pass over a region that has lost the figure.
        lost = {name: NOT_COUNTED for name in before if name.lower() not in map(str.lower, after)}
        rest = _changes(region.name, before, after | lost)
        if region.throttled or (old and old.throttled):
            counts = map(_unless_cut_short, counts)
            rest = map(_unless_cut_short, rest)
        changes += counts
        others += rest
    throttled = tuple(
        dict.fromkeys(r.name for r in (*result.regions, *baseline.regions) if r.name and r.throttled)
    )
    judge = _Judge(result, baseline, (*changes, *others), ignore_noise, throttled)
    checks = tuple(check for name, limit in limits for check in judge.checks(name, limit))
    limited = [change for change in others if any(change.event.lower() == n.lower() for n, _ in limits)]
    notes = _warnings(result, baseline, changes, others, limited)
    return Comparison(tuple(changes), checks, tuple(notes), tuple(others), throttled)


def _unless_cut_short(change: Change) -> Change:
    """A throttled region's figures say how soon the limit was reached. Only its calls may be whole."""
    if change.event in _CALLS and change.status is not Status.PARTIAL:
        return change
    return change._replace(percent=None, noise=None, verdict="not-compared", status=Status.PARTIAL)


def in_reading_order(comparison: Comparison) -> list[list[Change]]:
    """For each region, the changes worth showing. The wall time leads, or else the change per call."""
    limited = {check.event for check in comparison.checks}
    all_figures = _by_region(comparison.figures)
    throttled = set(comparison.throttled)
    ordered = []
    for region, counts in _by_region(comparison.changes).items():
        others = {change.event: change for change in all_figures[region]}
        if region in throttled and "calls" in others:
            ordered.append([others["calls"]])
            continue
        first = [WALL, "work-imbalance", PARALLEL_EFFICIENCY, "wait"]
        last = []
        if calls := _differing_calls(others):
            shared = any(
                getattr(others["calls"], side) != getattr(calls, side) for side in ("before", "after")
            )
            suffix = "/invocation" if shared else "/call"
            first = [*(change.event + suffix for change in counts), "wall/call", calls.event, *first]
        if "work-imbalance" not in others:
            last += [change.event + "-imbalance" for change in counts]
        last += [name for name in others if not _is_built_in(name)]
        before, after = (
            [others[name] for name in names if name in others and _is_worth_showing(others[name])]
            for names in (first, last)
        )
        rest = [each for name, each in others.items() if name in limited and each not in (*before, *after)]
        ordered.append([*before, *counts, *after, *rest])
    return ordered


def _by_region(changes: Sequence[Change]) -> defaultdict[str | None, list[Change]]:
    grouped = defaultdict[str | None, list[Change]](list)
    for change in changes:
        grouped[change.region].append(change)
    return grouped


def _is_built_in(name: str) -> bool:
    return name in (*TIMES, *_CALLS, *EFFICIENCIES) or name.endswith(_DERIVED)


def _is_worth_showing(change: Change) -> bool:
    return change.verdict != "not-compared" and bool(change.before or change.after)


def _differing_calls(changes: Mapping[str, Change]) -> Change | None:
    """By the program's own calls where both sides know them, since more workers make more `calls`."""
    for name in ("invocations", "calls"):
        if (change := changes.get(name)) and change.verdict != "not-compared":
            return change if change.verdict != "same" else None
    return None


def _counts(result: Result, region: Region) -> dict[str, Count]:
    """The spread of a merged count is over its ranks, which says nothing about noise."""
    return {
        name: count._replace(spread=count.spread if result.runs > 1 else region.total.spreads.get(name))
        for name, count in region.total.counts.items()
    }


def _figures(result: Result, region: Region) -> dict[str, Count]:
    spreads = region.total.spreads
    return {name: count._replace(spread=spreads.get(name)) for name, count in figures(result, region).items()}


def _changes(region: str | None, old: Mapping[str, Count], new: Mapping[str, Count]) -> Iterator[Change]:
    by_name = {name.lower(): count for name, count in old.items()}
    for name, after in new.items():
        before = by_name.get(name.lower(), NOT_COUNTED)
        yield _change(region, name, before, after, _noise(before.spread, after.spread))


def _noise(before: Spread | None, after: Spread | None) -> float | None:
    """Half of the 95% interval of the difference: Welch's, or a prediction interval for a single run."""
    spreads = [spread for spread in (before, after) if spread and spread.n > 1]
    if not spreads:
        return None
    parts = [spread.stddev**2 / spread.n for spread in spreads]
    if not sum(parts):
        return 0.0
    if len(spreads) == 1:
        variance = parts[0] + spreads[0].stddev ** 2
        freedom = spreads[0].n - 1.0
    else:
        variance = sum(parts)
        freedom = 1 / sum(
            (part / variance) ** 2 / (each.n - 1) for part, each in zip(parts, spreads, strict=True)
        )
    return _T_95[max(known for known in _T_95 if known <= freedom + 1e-9)] * math.sqrt(variance)


def _change(region: str | None, event: str, before: Count, after: Count, noise: float | None) -> Change:
    status = worst(before.status, after.status)
    if before.value is None or after.value is None:
        return Change(region, event, before.value, after.value, None, None, "not-compared", status)
    difference = after.value - before.value
    percent = 100 * difference / abs(before.value) if before.value else None if difference else 0.0
    if not difference:
        verdict = "same"
    elif noise is not None and abs(difference) <= noise:
        verdict = "within-noise"
    else:
        verdict = "higher" if difference > 0 else "lower"
    return Change(region, event, before.value, after.value, percent, noise, verdict, status)


class _Judge:
    def __init__(
        self,
        result: Result,
        baseline: Result,
        changes: Sequence[Change],
        ignore_noise: bool,
        throttled: Sequence[str],
    ) -> None:
        self._changes = changes
        self._ignore_noise = ignore_noise
        self._by_region = _by_region(changes)
        self._throttled = dict.fromkeys(throttled)
        self._has_failed = has_failed(result)
        self._is_simulated = bool(result.simulator or baseline.simulator)

    def checks(self, name: str, limit: float) -> Iterator[Check]:
        matching = [change for change in self._changes if change.event.lower() == name.lower()]
        if self._is_simulated and name.lower() in TIMES:
            yield Check(None, name, limit, "unknown", f"{name} cannot be checked: a simulation has no times.")
            return
        if name.lower().endswith(_DERIVED):  # A limit must not pass over those that lack the figure.
            having = {change.region for change in matching}
            lacking = (region for region in self._throttled if region not in having)
            matching += (
                Change(region, name, None, None, None, None, "not-compared", Status.PARTIAL)
                for region in lacking
            )
        if not matching:
            why = (
                "neither side has it"
                if _is_built_in(name.lower())
                else "it is not in this run's -e or --metric"
            )
            yield Check(None, name, limit, "unknown", f"{name} cannot be checked: {why}.")
        for change in matching:
            outcome, reason = self._judge(change, limit)
            yield Check(change.region, change.event, limit, outcome, f"{change.subject} {reason}.")

    def _judge(self, change: Change, limit: float) -> tuple[str, str]:
        if change.verdict == "not-compared" and change.region in self._throttled:
            return (
                "unknown",
                "cannot be checked: it was throttled. Add --slowdown-limit none, or --exclude it",
            )
        if change.verdict == "not-compared":
            side = "this run" if change.after is None else "the baseline"
            return "unknown", f"cannot be checked: {side} has no count for it"
        if change.status is Status.PARTIAL:
            return "unknown", "cannot be checked: a count is partial, for the reason in its notes"
        moved = _in_words(change)
        is_noise = change.verdict == "within-noise"
        rose = (change.after or 0) > (change.before or 0)
        is_above = rose and (change.percent is None or change.percent > limit)
        if is_above and not (is_noise and self._ignore_noise):
            doubt = ", though within noise" if is_noise else ""
            if self._ignore_noise and change.noise is None:
                doubt = ", and single runs have no noise to ignore"
            return "failed", f"{moved}, which is above the limit of {limit:g}%{doubt}"
        if self._has_failed:
            return "unknown", "cannot be checked: the command failed, so it may have done less work"
        if is_above:
            return "passed", f"{moved}, which is above the limit of {limit:g}% but within noise"
        within = f", within the limit of {limit:g}%" if rose else ""
        return "passed", moved + within + self._per_call_warning(change, limit)

    def _per_call_warning(self, total: Change, limit: float) -> str:
        """A total can hold steady while each call gets dearer, if fewer calls fit into a fixed time."""
        own = {change.event: change for change in self._by_region[total.region]}
        each = own.get(f"{total.event}/call")
        if each and _differing_calls(own) and each.verdict == "higher" and (each.percent or 0) > limit:
            return f". But there were fewer calls, and {each.event} {_in_words(each)}: give that a limit too"
        return ""


def _in_words(change: Change) -> str:
    if change.verdict == "same":
        return "did not change"
    moved = "rose" if (change.after or 0) > (change.before or 0) else "fell"
    if change.percent is None:
        return f"{moved} from 0"
    return f"{moved} by {'about ' if change.status is Status.APPROXIMATE else ''}{abs(change.percent):.2f}%"


def _warnings(
    result: Result,
    baseline: Result,
    changes: Sequence[Change],
    others: Sequence[Change],
    limited: Sequence[Change],
) -> Iterator[Note]:
    if difference := simulation_difference([baseline, result]):
        yield difference
    if not (result.simulator and baseline.simulator):  # A simulation does not depend on the machine.
        yield from _machine_difference(baseline, result)
    old_events, new_events = ({e.name.lower(): e.levels for e in each.events} for each in (baseline, result))
    if names := listed(name for name, levels in new_events.items() if old_events.get(name, levels) != levels):
        message = f"The two sides counted {names} at different levels. Give both runs the same -u and -k."
        yield Note("levels-differ", message)
    if odd := old_events.keys() ^ new_events.keys():
        yield Note(
            "events-differ", f"Only one side has {', '.join(sorted(odd))}. Give both runs the same -e."
        )
    old_names, new_names = ({region.name for region in each.regions} for each in (baseline, result))
    if odd := {name or "the whole run" for name in old_names ^ new_names}:
        yield Note(
            "regions-differ", f"Only one side has {', '.join(sorted(odd))}. Give both runs the same -f."
        )
    for name, own in _by_region(others).items():
        if calls := _differing_calls({change.event: change for change in own}):
            message = f"The calls of {name} went from {calls.before} to {calls.after}."
            yield Note(
                "calls-differ", f"{message} Its totals change with them, so go by the change per call.", name
            )
    if settings := _changed_settings(result, baseline):
        yield Note("settings-differ", f"The parallel settings differ: {settings}.")
    if any(change.noise is None and change.verdict in ("higher", "lower") for change in (*changes, *limited)):
        yield Note(
            "noise-unknown", "Single runs cannot tell a change from noise. Record either side with -r 5."
        )


def _changed_settings(result: Result, baseline: Result) -> str:
    old = baseline.environment
    new = result.environment
    if not (old and new) or result.simulator:
        return ""
    return listed(
        f"{name} went from {old.get(name, 'unset')} to {new.get(name, 'unset')}"
        for name in sorted(old.keys() | new.keys())
        if old.get(name) != new.get(name)
    )


def _machine_difference(baseline: Result, result: Result) -> Iterator[Note]:
    for field in ("cpu", "kernel", "host"):
        old = getattr(baseline.machine, field)
        new = getattr(result.machine, field)
        if old != new:
            message = f"The baseline's {field} was {old or 'unknown'}, and this one is {new or 'unknown'}."
            yield Note("machines-differ", f"{message} Record both on one machine to compare only the code.")
            return
