"""From the counts of the loops to a verdict on each event."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from hwmon.commands.self_test.loops import Loop
from hwmon.result import Count, Status


class Verdict(StrEnum):
    AGREES = "agrees"
    DISAGREES = "disagrees"
    DEAD = "dead"
    UNCHECKED = "unchecked"
    UNAVAILABLE = "unavailable"


FAILURES = (Verdict.DISAGREES, Verdict.DEAD)


class Trial(NamedTuple):
    """One event in one loop on one engine. `cores` names the core type of a hybrid CPU."""

    loop: str
    engine: str
    cores: str | None
    expected: int
    least: int
    most: int
    value: float | None
    status: Status
    verdict: Verdict
    reason: str | None


class EventVerdict(NamedTuple):
    """`error_percent` is the largest over the loops that have the event."""

    name: str
    verdict: Verdict
    mapping: str
    reason: str | None = None
    error_percent: float | None = None
    trials: tuple[Trial, ...] = ()


def judge_count(loop: Loop, event: str, engine: str, cores: str | None, count: Count) -> Trial:
    expected, least, most = (round(figure * loop.rounds) for figure in loop.costs[event])
    verdict = Verdict.DISAGREES
    reason = None
    if count.value is None:
        verdict = Verdict.UNCHECKED
        reason = "it got no counter, or this core type lacks it" if cores else "it got no counter"
    elif least <= count.value <= most:
        verdict = Verdict.AGREES
    elif count.value == 0:
        verdict = Verdict.DEAD
    elif count.status is not Status.COUNTED:  # hwmon itself does not vouch for it.
        verdict = Verdict.UNCHECKED
        reason = f"its count was {count.status}"
    return Trial(loop.name, engine, cores, expected, least, most, count.value, count.status, verdict, reason)


def _place(trial: Trial) -> str:
    return f"in {trial.loop} on the {trial.engine} engine" + (f", on {trial.cores}" if trial.cores else "")


def _mismatch(trial: Trial) -> str:
    allowed = f"{trial.least:,}" if trial.least == trial.most else f"{trial.least:,} to {trial.most:,}"
    return trial.reason or f"read {trial.value:,.0f} {_place(trial)}, and should read {allowed}"


def judge_event(name: str, mapping: str, trials: Sequence[Trial]) -> EventVerdict:
    # A loop that lacks the event cannot tell a sound counter from a dead one.
    errors = [
        100 * abs(trial.value - trial.expected) / trial.expected
        for trial in trials
        if trial.expected and trial.value is not None and trial.verdict is not Verdict.UNCHECKED
    ]
    failed = [trial for trial in trials if trial.verdict in FAILURES]
    if not failed and errors:
        verdict = Verdict.AGREES
        reason = None
    elif not failed:
        verdict = Verdict.UNCHECKED
        reason = next((trial.reason for trial in trials if trial.reason), None)
    elif failed[0].verdict is Verdict.DEAD and not any(trial.value for trial in trials):
        verdict = Verdict.DEAD
        reason = _mismatch(failed[0])
    else:
        verdict = Verdict.DISAGREES
        reason = _mismatch(failed[0])
    return EventVerdict(name, verdict, mapping, reason, max(errors, default=None), tuple(trials))
