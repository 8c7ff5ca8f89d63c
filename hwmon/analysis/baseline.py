"""How a result differs from a saved one, and whether that passes the user's limits."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hwmon.analysis.matching import regions_by_key, simulation_difference
from hwmon.errors import UsageError
from hwmon.phrases import listed
from hwmon.result import NOT_COUNTED, Count, Note, Result, Spread, Status, worst

# Student's t for 95% confidence, two-sided, from these degrees of freedom upwards.
_T_95 = {1: 12.71, 2: 4.3, 3: 3.18, 4: 2.78, 5: 2.57, 6: 2.45, 7: 2.36, 8: 2.31, 10: 2.23, 15: 2.13, 30: 2.04}


class Change(NamedTuple):
    """One total, before and after. `noise` is the largest difference that chance would explain.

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
    changes: tuple[Change, ...]
    checks: tuple[Check, ...]
    notes: tuple[Note, ...]


def check_limits_apply(baseline: Result, limits: Sequence[tuple[str, float]]) -> None:
    names = [event.name for event in baseline.events]
    for name, _ in limits:
        if name.lower() not in map(str.lower, names):
            raise UsageError(f"--fail-above names {name}, but the baseline has only {', '.join(names)}.")


def compare(result: Result, baseline: Result, limits: Sequence[tuple[str, float]] = ()) -> Comparison:
    changes = tuple(_changes(result, baseline))
    checks = (check for event, limit in limits for check in _checks(result, changes, event, limit))
    return Comparison(changes, tuple(checks), tuple(_warnings(result, baseline, changes)))


def _changes(result: Result, baseline: Result) -> Iterator[Change]:
    old_regions = regions_by_key(baseline)
    for key, region in regions_by_key(result).items():
        old_counts = old_regions[key].total.counts if key in old_regions else {}
        by_name = {name.lower(): count for name, count in old_counts.items()}
        for name, after in region.total.counts.items():
            before = by_name.get(name.lower(), NOT_COUNTED)
            # The spread of a merged result is over its ranks, which says nothing about noise.
            noise = _noise(
                before.spread if baseline.runs > 1 else None, after.spread if result.runs > 1 else None
            )
            yield _change(region.name, name, before, after, noise)


def _noise(before: Spread | None, after: Spread | None) -> float | None:
    """Half of the 95% interval of the difference: Welch's, or a prediction interval for a single run."""
    spreads = [spread for spread in (before, after) if spread and spread.n > 1]
    if not spreads:
        return None
    parts = [spread.stddev**2 / spread.n for spread in spreads]
    if not sum(parts):
        return 0.0
    if len(spreads) == 1:
        variance, freedom = parts[0] + spreads[0].stddev ** 2, spreads[0].n - 1.0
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
    percent = 100 * difference / before.value if before.value else None if difference else 0.0
    if not difference:
        verdict = "same"
    elif noise is not None and abs(difference) <= noise:
        verdict = "within-noise"
    else:
        verdict = "higher" if difference > 0 else "lower"
    return Change(region, event, before.value, after.value, percent, noise, verdict, status)


def _checks(result: Result, changes: Sequence[Change], event: str, limit: float) -> Iterator[Check]:
    matching = [change for change in changes if change.event.lower() == event.lower()]
    if not matching:
        yield Check(None, event, limit, "unknown", f"{event} cannot be checked: it is not in this run's -e.")
    for change in matching:
        outcome, reason = _judge(change, limit, failed=result.exit is not None and any(result.exit))
        yield Check(change.region, change.event, limit, outcome, f"{change.subject} {reason}.")


def _judge(change: Change, limit: float, failed: bool) -> tuple[str, str]:
    if change.verdict == "not-compared":
        side = "this run" if change.after is None else "the baseline"
        return "unknown", f"cannot be checked: {side} has no count for it"
    if change.status is Status.PARTIAL:
        return "unknown", "cannot be checked: a count is partial, for the reason in its notes"
    if change.percent is None:
        return "failed", f"rose from 0, which is above the limit of {limit:g}%"
    if change.percent > limit:
        doubt = ", though within noise" if change.verdict == "within-noise" else ""
        return "failed", f"rose by {change.percent:.2f}%, which is above the limit of {limit:g}%{doubt}"
    if failed:
        return "unknown", "cannot be checked: the command failed, so it may have done less work"
    return "passed", f"changed by {change.percent:+.2f}%, within the limit of {limit:g}%"


def _warnings(result: Result, baseline: Result, changes: Sequence[Change]) -> Iterator[Note]:
    if difference := simulation_difference([baseline, result]):
        yield difference
    # A simulation does not depend on the machine.
    for field in () if result.simulator and baseline.simulator else ("cpu", "kernel", "host"):
        old, new = getattr(baseline.machine, field), getattr(result.machine, field)
        if old != new:
            message = f"The baseline's {field} was {old or 'unknown'}, and this one is {new or 'unknown'}."
            yield Note("machines-differ", f"{message} Record both on one machine to compare only the code.")
            break
    old_events, new_events = ({e.name.lower(): e.levels for e in each.events} for each in (baseline, result))
    if names := listed(name for name, levels in new_events.items() if old_events.get(name, levels) != levels):
        message = f"The two sides counted {names} at different levels. Give both runs the same -u and -k."
        yield Note("levels-differ", message)
    if odd := old_events.keys() ^ new_events.keys():
        yield Note(
            "events-differ", f"Only one side has {', '.join(sorted(odd))}. Give both runs the same -e."
        )
    old_calls, new_calls = ({r.name: r.total.calls for r in each.regions} for each in (baseline, result))
    if odd := {name or "the whole run" for name in old_calls.keys() ^ new_calls.keys()}:
        yield Note(
            "regions-differ", f"Only one side has {', '.join(sorted(odd))}. Give both runs the same -f."
        )
    for name, calls in new_calls.items():
        if old_calls.get(name, calls) != calls:
            message = (
                f"The calls of {name} went from {old_calls[name]} to {calls}. The changes are of totals."
            )
            yield Note("calls-differ", message)
    if any(change.noise is None and change.verdict in ("higher", "lower") for change in changes):
        yield Note(
            "noise-unknown", "Single runs cannot tell a change from noise. Record either side with -r 5."
        )
