"""What a person should read first: a result's notes, folded and ranked, and what its figures suggest."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from hwmon.analysis.findings.hottest import hottest
from hwmon.analysis.findings.imbalance import imbalance
from hwmon.analysis.findings.model import Finding, Weight
from hwmon.analysis.findings.waiting import idling, waiting, waits_by_region
from hwmon.phrases import listed
from hwmon.result import (
    FIRED_IN_NO_RANK,
    NEVER_FIRED,
    NO_HOT_FUNCTION,
    NOT_PATCHED,
    SET_UP_CUT_SHORT,
    TIMES_APPROXIMATE,
    Note,
    Result,
)

MOST_FINDINGS = 3
_ALWAYS_SHOWN = (NOT_PATCHED, "top-chosen")
_MOST_FAILURES_OF_A_KIND = 3
_MOST_NAMES = 3


_CODES = {
    Weight.FAILURE: (
        *(NEVER_FIRED, FIRED_IN_NO_RANK, NO_HOT_FUNCTION, "never-started", "not-watched", "step-failed"),
        *("not-simulated", "valgrind-failed", "callgrind-requests"),
        *("unknown-instruction", "runs-cut-short", "rerun-in-rank", "left-running", "simulated-and-real"),
        SET_UP_CUT_SHORT,
    ),
    Weight.PROGRAM: ("stops-scaling",),
    Weight.HINT: (
        *("no-cpu-counters", "no-debug-info", "openmp-spin", "noise-unknown", "other-functions", "inlined"),
        *("other-versions", "still-inside", "still-running", "line-moved", "simulated", "merged"),
        *("shared-counted-once", "inlined-left-out", "aliases", "loop-beside-breakpoint"),
        *("top-chosen", "inlining-left-out"),
    ),
    Weight.ROUTINE: (
        *("function-found", "kernel-event", "all-levels", "several-runs", "ended-inside"),
        *("forked-inside", "active-time-estimated", "slow-call-held", TIMES_APPROXIMATE),
    ),
}
_WEIGHTS = {code: weight for weight, codes in _CODES.items() for code in codes}


class Findings(NamedTuple):
    """`first` are for everyone, and `rest` for those who ask. Each has one finding of a kind."""

    first: tuple[Finding, ...]
    rest: tuple[Finding, ...]


def choose_findings(result: Result, more_notes: Sequence[Note] = ()) -> Findings:
    """`more_notes` are those that the result does not hold, such as a comparison's."""
    kinds: dict[str, list[Note]] = {}
    for note in dict.fromkeys((*result.notes, *more_notes)):
        kinds.setdefault(note.code, []).append(note)
    costliest = sorted(result.regions, key=lambda region: -region.total.wall_ns)
    places = {region.name: place for place, region in enumerate(costliest) if region.name}
    waits = waits_by_region(result)
    major, minor = waiting(result, waits)
    found = [*major, *imbalance(result), *minor, *hottest(result, waits)]
    if not found:
        found += idling(waits)
    found += (_fold(notes, places) for notes in kinds.values())
    if result.profile and result.profile.tree:  # It needs no CPU counters.
        found = [f._replace(weight=Weight.ROUTINE) if f.code == "no-cpu-counters" else f for f in found]
    # hwmon's own cost spoils every time, so it is the first of the caveats.
    found.sort(key=lambda finding: (finding.weight, finding.code != "trigger-overhead"))
    # Why hwmon is slow, and what --top covers, each take one line, and so no other finding's place.
    others = [f for f in found if f.weight < Weight.ROUTINE and f.code not in _ALWAYS_SHOWN][:MOST_FINDINGS]
    first = [finding for finding in found if finding in others or finding.code in _ALWAYS_SHOWN]
    return Findings(tuple(first), tuple(finding for finding in found if finding not in first))


def _fold(notes: Sequence[Note], places: Mapping[str, int]) -> Finding:
    """The note about the costliest region speaks for its kind. `places` ranks the regions by their cost."""
    code = notes[0].code
    weight = _WEIGHTS.get(code, Weight.CAVEAT)
    ranked = sorted(notes, key=lambda note: places.get(note.region or "", len(places)))
    keep = _MOST_FAILURES_OF_A_KIND if weight is Weight.FAILURE else 1  # Each failure has its own cause.
    message = "\n".join(note.message for note in ranked[:keep])
    if others := ranked[keep:]:
        subjects = [note.region for note in others if note.region]
        about = f", for {listed(subjects, _MOST_NAMES)}" if len(subjects) == len(others) else ""
        message += f" ({len(others)} more like this{about})"
    return Finding(code, message, weight, tuple(notes))
