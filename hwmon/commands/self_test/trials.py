"""Count each loop on each engine, as -f would."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from hwmon.commands.self_test.loops import LOOPS, Loop
from hwmon.commands.self_test.verdicts import Trial, Verdict, judge_count
from hwmon.errors import CannotMeasureError
from hwmon.events.definition import is_hybrid
from hwmon.kernel import libc, sysfs
from hwmon.listener import Listener
from hwmon.plan import EventRequest, Plan, Triggers
from hwmon.result import NOT_COUNTED, Exit, Result
from hwmon.session.measure import measure
from hwmon.symbols.code.instructions import load_own_decoder
from hwmon.triggers.engine_names import ENGINES

PROGRAM = Path(__file__).with_name("program") / f"loops-{libc.MACHINE}"


class SignalledError(Exception):
    """A signal has ended a run, and so the test."""

    def __init__(self, number: int) -> None:
        self.number = number


class _SignalWatch(Listener):
    caught: int | None = None

    def signalled(self, number: int) -> None:
        self.caught = number


def _measure(plan: Plan) -> Result:
    watch = _SignalWatch()
    try:
        return measure(plan, watch, catch_signals=True)
    finally:
        if watch.caught:
            raise SignalledError(watch.caught)


def run_trials(events: Sequence[str], listener: Listener) -> dict[str, list[Trial]]:
    trials: dict[str, list[Trial]] = {event: [] for event in events}
    loops = [loop for loop in LOOPS if not loop.costs.keys().isdisjoint(events)]
    steps = [(cores, engine, loop) for cores in _core_types() for engine in ENGINES for loop in loops]
    load_own_decoder()
    with _runnable_program() as program:
        for number, (cores, engine, loop) in enumerate(steps):
            listener.progress(f"{loop.name} on the {engine} engine", number / len(steps))
            wanted = [event for event in events if event in loop.costs]
            for event, trial in _count(program, loop, wanted, engine, cores).items():
                trials[event].append(trial)
    return trials


def _core_types() -> list[str | None]:
    """Each type of a hybrid CPU has counters of its own."""
    allowed = os.sched_getaffinity(0)
    reachable = [pmu.name for pmu in sysfs.core_pmus() if allowed.intersection(pmu.cpus)]
    return [*reachable] if is_hybrid() and reachable else [None]


@contextlib.contextmanager
def _runnable_program() -> Iterator[str]:
    """Some installers drop the permission to execute."""
    if os.access(PROGRAM, os.X_OK):
        yield str(PROGRAM)
        return
    with tempfile.TemporaryDirectory(prefix="hwmon-") as directory:
        copy = shutil.copy(PROGRAM, directory)
        os.chmod(copy, 0o700)
        if not os.access(copy, os.X_OK):
            raise CannotMeasureError(
                f"cannot run the loops of --self-test from {PROGRAM.parent} or {tempfile.gettempdir()}. "
                "Set TMPDIR to a directory that allows programs."
            )
        yield copy


def _count(
    program: str, loop: Loop, events: Sequence[str], engine: str, cores: str | None
) -> dict[str, Trial]:
    def without_counts(verdict: Verdict, reason: str) -> dict[str, Trial]:
        blank = {event: judge_count(loop, event, engine, cores, NOT_COUNTED) for event in events}
        return {event: trial._replace(verdict=verdict, reason=reason) for event, trial in blank.items()}

    plan = Plan(
        command=(program, loop.name, str(loop.rounds)),
        events=EventRequest((",".join(events),), exact=True),
        triggers=Triggers((loop.name,), engine=engine),
        pin=tuple(os.sched_getaffinity(0).intersection(sysfs.pmu(cores).cpus)) if cores else (),
    )
    try:
        result = _measure(plan)
    except CannotMeasureError as refusal:
        if len(events) == 1:
            return without_counts(Verdict.UNCHECKED, str(refusal))
        # The engine may decline only one of the events.
        return {event: _count(program, loop, [event], engine, cores)[event] for event in events}
    if result.exit != Exit(0, None):
        ending = result.exit or Exit(None, None)
        how = f"signal {ending.signal}" if ending.signal else f"status {ending.code}"
        return without_counts(Verdict.DISAGREES, f"{loop.name} ended with {how} on the {engine} engine")
    (region,) = result.regions
    if region.total.calls != 1:
        notes = " ".join(note.message for note in result.notes)
        seen = f"the {engine} engine saw {region.total.calls} calls of {loop.name}, and there was 1. {notes}"
        return without_counts(Verdict.DISAGREES, seen.strip())
    counts = region.total.counts
    return {
        event: judge_count(loop, event, engine, cores, counts.get(event, NOT_COUNTED)) for event in events
    }
