"""What a person should read first: a result's notes, folded and ranked, and what its figures suggest."""

import re
from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

from hwmon.analysis.balance import CLOCKS, cpu_time, saving_ns
from hwmon.phrases import duration, listed
from hwmon.result import (
    FIRED_IN_NO_RANK,
    NEVER_FIRED,
    NO_HOT_FUNCTION,
    NOT_COUNTED,
    NOT_PATCHED,
    SET_UP_CUT_SHORT,
    TIMES_APPROXIMATE,
    Note,
    Region,
    Result,
    Status,
    Thread,
    Total,
)

MOST_FINDINGS = 3
TIME_EVENTS = ("cycles", *CLOCKS)
WORK_IMBALANCE = "work-imbalance"
_ALWAYS_SHOWN = (NOT_PATCHED, "top-chosen")
_MOST_FAILURES_OF_A_KIND = 3
_MOST_NAMES = 3
_NOTABLE_IMBALANCE = 1.15
# Less is not worth anyone's effort.
_NOTABLE_SAVING, _LEAST_SAVING_NS = 0.02, 1_000_000
_NEARLY_AS_MUCH = 0.8
_NOTABLE_OFF_CPU = 0.3
_MOSTLY, _NOTABLE_WAIT, _LEAST_WAIT_NS = 0.5, 0.1, 10_000_000
_LOCK = re.compile(r"(?<!un)(?<![bc])lock|mutex|sem_(timed|clock)?wait|omp_critical", re.IGNORECASE)
"""In names such as `pthread_mutex_lock`, `flock` or `RwLock::write`, but not `read_block`."""
_AFTER_A_NAME = re.compile(r"(?=[,:]? )")
_DOMINANT_SHARE = 0.3


class Weight(IntEnum):
    """How much a finding matters, most first."""

    FAILURE = 0
    """What was asked for was not measured."""
    PROGRAM = 1
    """The program could be faster."""
    CAVEAT = 2
    """A figure is not what it seems. Any note that is not listed below is one."""
    HINT = 3
    ROUTINE = 4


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


class Finding(NamedTuple):
    """`message` has a cause and a next step. `notes` are those that it stands for.

    One that is drawn from the figures has no notes, and names its `region`.
    """

    code: str
    message: str
    weight: Weight
    notes: tuple[Note, ...] = ()
    region: str | None = None


class Findings(NamedTuple):
    """`first` are for everyone, and `rest` for those who ask. Each has one finding of a kind."""

    first: tuple[Finding, ...]
    rest: tuple[Finding, ...]


class _Subjects:
    """The regions that notes may be about. `names` has the costliest first."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._places = {names[place]: place for place in reversed(range(len(names)))}
        self._longest = max(map(len, names), default=0)

    def place_of(self, note: Note) -> int:
        """Past the end of `names` if the note begins with none of them. A name may have spaces in it."""
        text = note.message.removeprefix("Part of ")[: self._longest + len(", ")]
        starts = (text[: end.start()] for end in _AFTER_A_NAME.finditer(text))
        return min((self._places[name] for name in starts if name in self._places), default=len(self.names))


def choose_findings(result: Result, more_notes: Sequence[Note] = ()) -> Findings:
    """`more_notes` are those that the result does not hold, such as a comparison's."""
    kinds: dict[str, list[Note]] = {}
    for note in dict.fromkeys((*result.notes, *more_notes)):
        kinds.setdefault(note.code, []).append(note)
    costliest = sorted(result.regions, key=lambda region: -region.total.wall_ns)
    subjects = _Subjects([region.name for region in costliest if region.name])
    waits = list(_waits(result))
    about_waits = list(_off_cpu(result)) or list(_longest_wait(result, waits))
    found = [*_imbalance(result), *about_waits, *_hottest(result, waits)]
    found += (_fold(notes, subjects) for notes in kinds.values())
    if result.profile and result.profile.tree:  # It needs no CPU counters.
        found = [f._replace(weight=Weight.ROUTINE) if f.code == "no-cpu-counters" else f for f in found]
    # hwmon's own cost spoils every time, so it is the first of the caveats.
    found.sort(key=lambda finding: (finding.weight, finding.code != "trigger-overhead"))
    # Why hwmon is slow, and what --top covers, each take one line, and so no other finding's place.
    others = [f for f in found if f.weight < Weight.ROUTINE and f.code not in _ALWAYS_SHOWN][:MOST_FINDINGS]
    first = [finding for finding in found if finding in others or finding.code in _ALWAYS_SHOWN]
    return Findings(tuple(first), tuple(finding for finding in found if finding not in first))


def _fold(notes: Sequence[Note], regions: _Subjects) -> Finding:
    """The note about the costliest region speaks for its kind."""
    names = regions.names
    code = notes[0].code
    weight = _WEIGHTS.get(code, Weight.CAVEAT)
    places = {note: regions.place_of(note) for note in notes}
    ranked = sorted(notes, key=places.__getitem__)
    keep = _MOST_FAILURES_OF_A_KIND if weight is Weight.FAILURE else 1  # Each failure has its own cause.
    message = "\n".join(note.message for note in ranked[:keep])
    if others := ranked[keep:]:
        subjects = [names[places[note]] for note in others if places[note] < len(names)]
        about = f", for {listed(subjects, _MOST_NAMES)}" if len(subjects) == len(others) else ""
        message += f" ({len(others)} more like this{about})"
    return Finding(code, message, weight, tuple(notes))


def _can_be_judged(region: Region) -> bool:
    """hwmon's own cost and missing calls must not be blamed on the program."""
    is_whole = not region.throttled and region.calls_status is not Status.PARTIAL
    return bool(region.name) and is_whole and not region.mostly_overhead


def _program_ns(result: Result) -> int:
    """The elapsed time, less hwmon's set-up and stops."""
    return max(result.elapsed_ns - (result.added_ns or 0), 0)


def _saving_ns(region: Region) -> float:
    """What perfect balance would take off the busiest thread."""
    imbalance = region.total.metrics.get(WORK_IMBALANCE, 1)
    if imbalance < _NOTABLE_IMBALANCE or not _can_be_judged(region):
        return 0
    probes = (region.overhead_ns or 0) - (
        region.total.held_ns or 0
    )  # They are in the work, as stops are not.
    return saving_ns(region) * max(1 - probes / max(region.total.work_ns or 0, 1), 0)


def _imbalance(result: Result) -> Iterator[Finding]:
    """Only among threads that wait for each other. Those of a server may well differ."""
    savings = [
        (_saving_ns(region), region) for region in result.regions if region.total.wait_ns or region.ranks
    ]
    # Against the work, since the elapsed time grows with hwmon's set-up and the machine's load.
    most_work = max((t.work_ns or 0 for region in result.regions for t in region.threads), default=0)
    least = max(_NOTABLE_SAVING * most_work, _LEAST_SAVING_NS)
    notable = [(saving, region) for saving, region in savings if saving > least]
    if not notable:
        return
    # A caller inherits its callee's imbalance, but the place to mend it is the callee.
    largest = max(saving for saving, _ in notable)
    causes = [(saving, region) for saving, region in notable if saving >= _NEARLY_AS_MUCH * largest]
    saving, region = min(causes, key=lambda cause: cause[1].total.wall_ns)
    who, step = "thread", "Share the work more evenly; for an OpenMP loop, try schedule(dynamic)."
    if len(region.ranks) > 1 or len({thread.rank for thread in region.threads if thread.work_ns}) > 1:
        who, step = "thread of any rank", "Share the work more evenly between the ranks."
    yield Finding(
        "work-imbalance",
        f"{region.name} is out of balance: the busiest {who} works "
        f"{region.total.metrics[WORK_IMBALANCE]:.2f} times the mean. Perfect balance would save about "
        f"{duration(saving)} of {duration(max(_program_ns(result), saving))}. {step}",
        Weight.PROGRAM,
        region=region.name,
    )


def _off_cpu(result: Result) -> Iterator[Finding]:
    """Only in parallel regions. Elsewhere, sleeping may be the function's job."""
    shares = []
    for region in result.regions:
        total = region.total
        workers = sum(bool(thread.work_ns) for thread in region.threads)
        if total.work_ns and total.wait_ns and workers > 1 and _can_be_judged(region):
            off = total.wall_ns - total.work_ns - total.wait_ns - (region.overhead_ns or 0)
            if off > _NOTABLE_OFF_CPU * total.wall_ns and off > _NOTABLE_SAVING * workers * _program_ns(
                result
            ):
                shares.append((off, off / total.wall_ns, region.name))
    if shares:
        _, share, name = max(shares)
        yield Finding(
            "off-cpu",
            f"The threads in {name} were off CPU for {share:.0%} of their time or more, barriers aside. "
            "Run no more threads than there are free CPUs; if that is so already, look for I/O and locks.",
            Weight.PROGRAM,
            region=name,
        )


class _TimeOffCpu(NamedTuple):
    region: Region
    ns: float


def _waits(result: Result) -> Iterator[_TimeOffCpu]:
    """Barriers and MPI calls are left to the balance. So is a thread that waits while others do its work."""
    busy: dict[tuple[int | None, int, int], float] = {}
    for thread in (thread for region in result.regions for thread in region.threads):
        busy[_key(thread)] = max(busy.get(_key(thread), 0), cpu_time(thread) or 0)
    hands_off = [note.message for note in result.notes if note.code == "waits-for-others"]
    all_busy = sum(busy.values())
    for region in result.regions:
        entered = [thread for thread in region.threads if thread.wall_ns and thread.calls != 0]
        rows: list[Thread | Total] = [*entered] if region.threads else [region.total]
        wall_ns = sum(row.wall_ns for row in rows)
        if wall_ns <= _LEAST_WAIT_NS or any(cpu_time(row) is None for row in rows):
            continue
        off_ns = wall_ns - sum((cpu_time(row) or 0) + (row.wait_ns or 0) for row in rows)
        off_ns -= region.overhead_ns or 0
        if off_ns <= max(_MOSTLY * wall_ns, _LEAST_WAIT_NS):
            continue
        others_work = all_busy - sum(busy[key] for key in set(map(_key, entered)))
        is_relieved = others_work > _MOSTLY * off_ns or any(f"{region.name} " in text for text in hands_off)
        if _LOCK.search(region.name or "") or not is_relieved:
            yield _TimeOffCpu(region, off_ns)


def _key(thread: Thread) -> tuple[int | None, int, int]:
    return thread.rank, thread.pid, thread.tid


def _longest_wait(result: Result, all_waits: Sequence[_TimeOffCpu]) -> Iterator[Finding]:
    """Where a region's time goes on waiting, faster code will not help."""
    least = _NOTABLE_WAIT * _program_ns(result)
    waits = [wait for wait in all_waits if wait.ns > least and _can_be_judged(wait.region)]
    if not waits:
        return
    # A caller inherits its callee's wait, and the callee tells what it is for.
    longest = max(wait.ns for wait in waits)
    causes = [wait for wait in waits if wait.ns >= _NEARLY_AS_MUCH * longest]
    region, off_ns = min(causes, key=lambda wait: wait.region.total.wall_ns)
    nodes = [node for node in result.tree if node.path[-1] == region.name]
    path = max(nodes, key=lambda node: node.wall_ns).path if nodes else ()
    where = f", called from {path[-2]}," if len(path) > 1 else ""
    if _LOCK.search(region.name or ""):
        what, step = "waits for a lock", "Find the thread that holds the lock, and have it let go sooner."
    else:
        what = "waits, off the CPU,"
        step = (
            "It sleeps, waits for a lock or for I/O, or lacks a CPU. To see which, add -f for what it calls."
        )
    yield Finding(
        "waiting",
        f"{region.name}{where} {what} for {duration(off_ns)} of its {duration(region.total.wall_ns)}. "
        f"Faster code will not shorten that. {step}",
        Weight.PROGRAM,
        region=path[-2] if len(path) > 1 else region.name,
    )


def _hottest(result: Result, waits: Sequence[_TimeOffCpu]) -> Iterator[Finding]:
    """Among several regions, the one to look into."""
    event = next((e.name for e in result.events if e.name in TIME_EVENTS), None)
    if not event or result.simulator or (result.profile and any(s.line for s in result.profile.hotspots)):
        return
    selves = [(region.total.counts.get(event, NOT_COUNTED).self or 0, region) for region in result.regions]
    whole = result.whole_counts.get(event) or sum(own for own, _ in selves)
    whose = "the program's" if event in result.whole_counts else "these regions'"
    own, region = max(selves, key=lambda pair: pair[0], default=(0, None))
    if not (region and whole and _can_be_judged(region)):
        return
    if any(wait.region is region for wait in waits):
        return
    count = region.total.counts[event]
    share_ours = (region.most_overhead_ns or 0) / max(region.total.wall_ns, 1)
    ours = 0 if count.self_status is Status.COUNTED else share_ours * (count.value or 0)
    if own - ours > max(_DOMINANT_SHARE * whole, ours):
        yield Finding(
            "hottest",
            f"{region.name} itself has {own / whole:.0%} of {whose} {event}. To see its hot lines, "
            "build with -g, and run with --smpl-per-line instead of -f or --top.",
            Weight.HINT,
            region=region.name,
        )
