"""From the options that were given, keyed by their long names, to a Plan."""

from collections.abc import Mapping
from typing import Any

from hwmon import plan
from hwmon.errors import UsageError
from hwmon.options import values
from hwmon.options.cache_model import DEFAULT_CACHES
from hwmon.options.rules import FOLLOWING, SAMPLING
from hwmon.plan import EventRequest, Follow, GateSettings, Plan, Sampling, Span, Triggers
from hwmon.result import Cache

Given = Mapping[str, Any]


def make_plan(given: Given, command: tuple[str, ...]) -> Plan:
    pids = tuple(pid for pids in given.get("--attach-task", ()) for pid in pids)
    needs_an_end = pids and not command and ("--profile" in given or "--top" in given)
    return Plan(
        command=() if pids else command,
        pids=pids,
        children="--children" in given,
        load=command if pids else (),
        events=_events(given),
        triggers=_triggers(given),
        follow=_follow(given),
        gate=GateSettings(
            given.get("--trigger-start-delay", 0.0), "--dont-start" not in given, given.get("--control")
        ),
        sampling=_sampling(given),
        symbol_files=given.get("--symbol-file", ()),
        # A profile has each thread's times, and without rows of counts nothing needs to stop the target.
        aggregate="--aggregate-results" in given or ("--profile" in given and "--events" not in given),
        split_exec="--exec-split-results" in given,
        timeout=given.get("--session-timeout", plan.FIRST_LOOK_SECONDS if needs_an_end else None),
        interval=given.get("--print-interval"),
        repeat=given.get("--repeat", 1),
        pin=given["--cpu-list"] if "--pin-command" in given else (),
        quiet_command="--no-cmd-output" in given,
        top=given.get("--top"),
        verbose="--verbose" in given or "--debug" in given,
        label=given.get("--label"),
        simulate=_caches(given) if "--simulate" in given else None,
    )


def _caches(given: Given) -> dict[str, Cache]:
    chosen = given.get("--cache-model", ())
    return DEFAULT_CACHES | {name: cache for caches in chosen for name, cache in caches.items()}


def _events(given: Given) -> EventRequest:
    sets, levels = _sets_and_levels(given)
    system_wide = "--system-wide" in given or ("--cpu-list" in given and "--pin-command" not in given)
    return EventRequest(
        sets=sets,
        levels=levels,
        metrics=given.get("--metric", ()),
        cpus=given.get("--cpu-list", ()) if system_wide else None,
        tables=given.get("--event-tables"),
        switch_ms=given["--switch-timeout"] * 1000 if "--switch-timeout" in given else None,
        exact="--exact" in given,
    )


def _sets_and_levels(given: Given) -> tuple[tuple[str, ...], tuple[str, ...]]:
    sets = given.get("--events", ())
    default = "u" if "--kernel-level" not in given else "uk" if "--user-level" in given else "k"
    levels = tuple(level or default for level in given.get("--priv-levels", ("",)))
    if len(levels) in (1, len(sets)):
        return sets, levels
    # pfmon also took a level for each event. Sets that fit together count together, so split them.
    events = tuple(event for text in sets if text.strip(", ") for event in values.names(text))
    if len(events) == len(levels) and not any("/" in event for event in events):
        return events, levels
    raise UsageError(
        f"--priv-levels has {len(levels)} levels for {len(sets)} -e. Give one for each -e, "
        "or put the level on the event, as in cycles:k."
    )


def _triggers(given: Given) -> Triggers:
    functions = dict.fromkeys(name for names in given.get("--function", ()) for name in names)
    access = "r" if "--trigger-data-ro" in given else "w" if "--trigger-data-wo" in given else "rw"
    spans = (_span(given, "--trigger-code", None), _span(given, "--trigger-data", access))
    return Triggers(
        regions=(*functions, *(span for span in spans if span.start or span.stop)),
        scope=given.get("--trigger-scope", "thread"),
        engine=given.get("--engine", "auto"),
        skip_calls=given.get("--skip-calls", 0),
        max_calls=given.get("--max-calls"),
        slowdown_limit=given.get("--slowdown-limit"),
        exclude=tuple(dict.fromkeys(name for names in given.get("--exclude", ()) for name in names)),
        no_inlined="--no-inlined" in given,
    )


def _span(given: Given, stem: str, access: str | None) -> Span:
    start = given.get(f"{stem}-start")
    stop = given.get(f"{stem}-stop")
    return Span(start, stop, f"{stem}-repeat" in given, f"{stem}-follow" in given, access)


def _follow(given: Given) -> Follow:
    if "--no-follow" in given:
        return plan.FOLLOW_NONE
    if "--follow-all" in given or not any(name in given for name in FOLLOWING):
        follow = plan.FOLLOW_ALL
    else:
        follow = Follow(
            pthread="--follow-pthread" in given,
            fork="--follow-fork" in given,
            vfork="--follow-vfork" in given,
            exec="--follow-exec" in given or "--follow-exec-exclude" in given,
        )
    if "--exec-split-results" in given and not follow.exec:
        raise UsageError("--exec-split-results has no effect unless exec is followed. Add --follow-exec.")
    return follow._replace(
        exec_pattern=given.get("--follow-exec") or None,
        exec_exclude=given.get("--follow-exec-exclude") or None,
    )


def _sampling(given: Given) -> Sampling | None:
    if not any(name in given for name in SAMPLING):
        return None
    return Sampling(
        period=given.get("--long-smpl-periods", given.get("--short-smpl-periods")),
        top=given.get("--smpl-show-top", Sampling().top),
        per_function="--smpl-per-function" in given or "--resolve-addresses" not in given,
        stacks="--smpl-outfile" in given,
        per_line="--smpl-per-line" in given,
        whole_program="--profile" in given,
    )
