"""Choose the events, and write their verdicts."""

import math
from collections.abc import Iterator, Sequence

from hwmon.commands import doctor
from hwmon.commands.list_events import EventInfo, describe_event
from hwmon.commands.listing import as_asked, wrapped
from hwmon.commands.report import destination_of
from hwmon.commands.self_test.loops import EVENTS
from hwmon.commands.self_test.trials import SignalledError, run_trials
from hwmon.commands.self_test.verdicts import FAILURES, EventVerdict, Trial, Verdict, judge_event
from hwmon.errors import HwmonError, UsageError
from hwmon.events import syntax
from hwmon.events.sources import generic
from hwmon.kernel.machine import describe_machine
from hwmon.options.parser import Request
from hwmon.plan import EventRequest
from hwmon.report.reporter import Messenger, raise_failures

_LABEL_WIDTH = max(map(len, Verdict)) + 2


def self_test(request: Request) -> int:
    known = [describe_event(EventRequest(), name)[0] for name in _chosen(request.plan.events.sets)]
    destination = destination_of(request)
    messenger = Messenger()
    try:
        trials = run_trials([event.name for event in known if not _obstacle(event)], messenger)
    except SignalledError as signalled:
        return 128 + signalled.number
    finally:
        messenger.progress("", None)
    events = [
        judge_event(event.name, event.mapping, trials[event.name])
        if event.name in trials
        else EventVerdict(event.name, Verdict.UNAVAILABLE, event.mapping, _obstacle(event))
        for event in known
    ]
    verdicts = {event.verdict for event in events}
    passed = verdicts.isdisjoint(FAILURES) and (Verdict.AGREES in verdicts or _only_lacking(events))
    data = {"passed": passed, "machine": describe_machine(), "events": events}
    if request.style.format == "json":
        data["findings"] = doctor.diagnose()
    destination.write(as_asked(request, data, _lines(events, passed)))
    raise_failures([destination])
    return 0 if passed else HwmonError.status


def _chosen(sets: Sequence[str]) -> Sequence[str]:
    spellings = {event.lower(): event for event in EVENTS}
    typed = [event.name for text in sets for group in syntax.parse_set(text) for event in group]
    for name in typed:
        if generic.canonical(name) not in spellings:
            raise UsageError(f"--self-test has no loop for {name}. Choose from {', '.join(EVENTS)}.")
    return list(dict.fromkeys(spellings[generic.canonical(name)] for name in typed)) or EVENTS


def _obstacle(event: EventInfo) -> str | None:
    if event.scope != "thread":
        return "its counter is shared with other programs, so no loop has a known cost"
    return event.reason


def _only_lacking(events: Sequence[EventVerdict]) -> bool:
    """An event that the machine lacks is no failure. Any machine that can count at all has page faults."""
    return all(
        event.verdict is Verdict.UNAVAILABLE and not event.name.endswith("-faults") for event in events
    )


def _agreement(event: EventVerdict) -> str:
    checked = [trial for trial in event.trials if trial.verdict is Verdict.AGREES and trial.expected]
    engines = ", ".join(dict.fromkeys(trial.engine for trial in checked))
    if not event.error_percent:
        return f"exactly, on {engines}"
    return f"within {math.ceil(event.error_percent * 100) / 100:g}%, on {engines}"


def _left_out(trial: Trial) -> str:
    return f"{trial.engine}, on {trial.cores}" if trial.cores else trial.engine


def _lines(events: Sequence[EventVerdict], passed: bool) -> Iterator[str]:
    tried = [event for event in events if event.verdict is not Verdict.UNAVAILABLE]
    width = max((len(event.name) for event in tried), default=0) + 2
    for event in tried:
        text = _agreement(event) if event.verdict is Verdict.AGREES else event.reason or ""
        yield from wrapped(f"{event.verdict:{_LABEL_WIDTH}}{event.name:{width}}", text)

    # Events that are left out for one cause share a paragraph.
    causes: dict[tuple[Verdict, str], dict[str, None]] = {}
    for event in events:
        if event.verdict is Verdict.UNAVAILABLE:
            causes.setdefault((event.verdict, f": {event.reason}"), {})[event.name] = None
        for trial in event.trials:
            if trial.verdict is Verdict.UNCHECKED and event.verdict is not Verdict.UNCHECKED:
                cause = f" on {_left_out(trial)}: {trial.reason}"
                causes.setdefault((trial.verdict, cause), {})[event.name] = None
    for (verdict, cause), names in causes.items():
        yield from wrapped(f"{verdict:{_LABEL_WIDTH}}", f"{', '.join(names)}{cause.removesuffix('.')}.")
    yield ""
    yield from wrapped("", _summary(events, passed))


def _summary(events: Sequence[EventVerdict], passed: bool) -> str:
    agree = sum(event.verdict is Verdict.AGREES for event in events)
    if failed := [event.name for event in events if event.verdict in FAILURES]:
        return (
            f"Failed: do not trust {', '.join(failed)} here. A hypervisor may hold an event back, or hwmon "
            "may be wrong about this CPU. For a bug report, run `hwmon --self-test -o self-test.json`."
        )
    if not passed:
        return "Failed: no event could be checked. `hwmon -I` says what to change."
    return f"Passed: {agree} of {len(events)} events could be checked here, and none disagrees."
