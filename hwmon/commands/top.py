"""--top: profile a first run, and count the functions that cover its time in a second."""

from hwmon.failure import command_status
from hwmon.listener import Listener
from hwmon.phrases import listed, plural
from hwmon.plan import Plan, Sampling, Triggers
from hwmon.result import NO_HOT_FUNCTION, Note, Result
from hwmon.session.guardian.front import Front
from hwmon.session.measure import measure

_LIKE_TIME = ("", "task-clock", "cpu-clock", "cycles", "instructions")
"""With any other event first, the functions are chosen by that event."""
_WORTH_KEEPING = ("unnamed-samples", "samples-lost")


def sample_first(plan: Plan, listener: Listener, front: Front) -> tuple[Plan | None, Result]:
    """The plan that counts the hottest functions, if there is to be a second run; and the first's result."""
    assert plan.top
    by_time = "".join(plan.events.sets[:1]).partition(",")[0].strip().lower() in _LIKE_TIME
    first = plan._replace(
        events=plan.events._replace(exact=False),
        triggers=Triggers(),
        sampling=Sampling(
            stacks=not by_time, whole_program=by_time, suggested=plan.top, exclude=plan.triggers.exclude
        ),
        aggregate=True,
        interval=None,
        repeat=1,
        trace=None,
    )
    listener.progress("sampling", None)
    result = measure(first, listener, front=front)
    listener.progress("", None)
    assert result.profile
    profile = result.profile
    excluded = [each for each in profile.candidates if each.excluded_by]
    names = profile.suggested
    kept = [note for note in result.notes if note.code in _WORTH_KEEPING]
    what = "the time" if by_time else profile.event
    second = None
    # A command that -t left running must not be started again, and a process that has ended is gone.
    can_go_on = result.exit is not None if plan.command else result.exit is None
    if front.last_signal or command_status(result) or not can_go_on:
        text = "The first run failed or was cut short, so --top made no second. These are its samples."
        notes = [Note("runs-cut-short", text), *result.notes]
    elif not names and excluded:
        left_out = listed(each.function for each in excluded)
        text = f"--top has nothing to count: --exclude leaves out {left_out}. Exclude less."
        notes = [Note(NO_HOT_FUNCTION, text), *result.notes]
    elif not names:
        step = "Give the program more work." if not kept else "See the other notes."
        text = f"--top has nothing to count: no function with a name had enough of {what}."
        notes = [Note(NO_HOT_FUNCTION, f"{text} {step}"), *result.notes]
    else:
        regions = dict.fromkeys((*plan.triggers.regions, *names))
        added = frozenset(names).difference(plan.triggers.regions)
        used = frozenset(text for each in excluded for text in each.excluded_by)
        triggers = plan.triggers._replace(regions=tuple(regions), chosen=added, excluded_from_top=used)
        second = plan._replace(triggers=triggers)
        text = (
            f"--top chose {plural(len(names), 'function')}, with {profile.suggested_percent:.0f}% of "
            f"{what} in a first run. To run once, name them with -f."
        )
        notes = [Note("top-chosen", text), *kept]
        if len(names) < plan.top:
            text = f"--top found {len(names)} of {plan.top} functions."
            notes.append(Note("top-fewer", f"{text} The rest are unnamed, small or brief."))
    return second, result._replace(notes=tuple(notes))
