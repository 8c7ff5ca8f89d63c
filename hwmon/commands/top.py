"""--top: sample a first run, and count its hottest functions in a second."""

import os
import re
from collections import Counter
from collections.abc import Sequence

from hwmon.failure import command_status
from hwmon.listener import Listener
from hwmon.phrases import listed
from hwmon.plan import Plan, Sampling, Triggers
from hwmon.result import NO_HOT_FUNCTION, UNKNOWN, Hotspot, Note, Result
from hwmon.session.guardian.front import Front
from hwmon.session.measure import measure
from hwmon.symbols.names.location import Location, parse_exclusions
from hwmon.symbols.names.pattern import pattern_of
from hwmon.symbols.names.source_names import split_name

_MOST_HOTSPOTS = 10_000
# Below both, a function is there by chance, and counting it may cost more than it does.
_LEAST_SHARE, _LEAST_SAMPLES = 0.01, 5
_RUN_BY_THE_LOADER = "__libc_early_init"
"""It is over before counting can begin."""
_LIBRARY = re.compile(r"\.so($|\.)")
# Code in no file; the loader; and the OpenMP and MPI runtimes, whose time is spent waiting for the program.
_NOT_THE_PROGRAMS = re.compile(
    r"\[|ld-(linux|musl)|lib(gomp|omp|iomp5|mpi|mpich|open-pal|pmix|uc[pst])[-.]|mca_"
)


def sample_first(plan: Plan, listener: Listener, front: Front) -> tuple[Plan | None, Result]:
    """The plan that counts the hottest functions, if there is to be a second run; and the first's result."""
    first = plan._replace(
        events=plan.events._replace(exact=False),
        triggers=Triggers(),
        sampling=Sampling(top=_MOST_HOTSPOTS),
        interval=None,
        repeat=1,
        trace=None,
    )
    listener.progress("sampling", None)
    result = measure(first, listener, front=front)
    listener.progress("", None)
    assert plan.top and result.profile
    profile = result.profile
    exclusions = parse_exclusions(plan.triggers.exclude)
    excluded = {spot: texts for spot in profile.hotspots if (texts := _excluding(exclusions, spot))}
    hottest = _hottest([spot for spot in profile.hotspots if spot not in excluded], plan.top)
    kept = [n for n in result.notes if n.code == "unnamed-samples" and "OpenMP" not in n.message]
    second = None
    # A command that -t left running must not be started again, and a process that has ended is gone.
    can_go_on = result.exit is not None if plan.command else result.exit is None
    if front.last_signal or command_status(result) or not can_go_on:
        text = "The first run failed or was cut short, so --top made no second. These are its samples."
        notes = [Note("runs-cut-short", text), *result.notes]
    elif not hottest and (names := _hottest(list(excluded), plan.top)):
        text = f"--top has nothing to count: --exclude leaves out {listed(names)}. Exclude less."
        notes = [Note(NO_HOT_FUNCTION, text), *result.notes]
    elif not hottest:
        step = "Give the program more work." if not kept else "See the other notes."
        text = f"--top has nothing to count: no sample of {profile.event} fell in a function with a name."
        notes = [Note(NO_HOT_FUNCTION, f"{text} {step}"), *result.notes]
    else:
        regions = dict.fromkeys((*plan.triggers.regions, *hottest))
        added = frozenset(hottest).difference(plan.triggers.regions)
        used = frozenset(text for texts in excluded.values() for text in texts)
        triggers = plan.triggers._replace(regions=tuple(regions), chosen=added, excluded_from_top=used)
        second = plan._replace(triggers=triggers)
        chosen = "function, which" if len(hottest) == 1 else "functions, which"
        text = (
            f"--top chose {len(hottest)} {chosen} had {sum(hottest.values()) / profile.samples:.0%} of the "
            f"{profile.samples:,} samples of {profile.event} in a first run. To run once, name them with -f."
        )
        notes = [Note("top-chosen", text), *kept]
        if len(hottest) < plan.top:
            text = (
                f"--top found {len(hottest)} of {plan.top} functions. No other had a name and enough samples."
            )
            notes.append(Note("top-fewer", f"{text} A longer run may show more."))
    shown = profile._replace(hotspots=profile.hotspots[: plan.top], threads=())
    return second, result._replace(notes=tuple(notes), profile=shown)


def _excluding(exclusions: Sequence[Location], spot: Hotspot) -> list[str]:
    """The exclusions that match, as typed."""
    is_program = not _LIBRARY.search(os.path.basename(spot.object))
    return [
        each.text
        for each in exclusions
        if each.object is None or each.names_file(spot.object) or (is_program and each.object == "program")
        if each.name == spot.function or pattern_of(each).matches(split_name(spot.function))
    ]


def _hottest(hotspots: Sequence[Hotspot], number: int) -> dict[str, int]:
    samples: Counter[str] = Counter()
    for spot in hotspots:
        is_countable = spot.function not in (UNKNOWN, _RUN_BY_THE_LOADER)
        if is_countable and not _NOT_THE_PROGRAMS.match(os.path.basename(spot.object)):
            samples[spot.function] += spot.samples
    least = min(_LEAST_SHARE * samples.total(), _LEAST_SAMPLES)
    return {name: found for name, found in samples.most_common(number) if found >= least}
