"""A whole measurement: one run, or several for --exact and --repeat, with its metrics."""

from hwmon import rerun
from hwmon.events.metrics import add_metrics
from hwmon.events.planning import plan_counters
from hwmon.failure import command_status, keeping_status
from hwmon.listener import Listener
from hwmon.plan import Plan
from hwmon.result import NEVER_FIRED, Exit, Note, Result
from hwmon.session.front import Front


def measure(plan: Plan, listener: Listener, catch_signals: bool = False) -> Result:
    """With `catch_signals`, the caller is the hwmon command: Ctrl-C ends the run with a result."""
    passes = plan_counters(plan.events)
    front = Front(listener, owns_process=catch_signals)
    planned = plan.repeat * len(passes)
    if planned > 1:
        rerun.refuse_mpi_program(plan)
    results: list[Result] = []
    with front.catching_signals(plan):
        for number in range(planned):
            if planned > 1:
                listener.progress(f"run {number + 1} of {planned}", number / planned)
            results.append(front.run(plan, passes[number % len(passes)]))
            if front.last_signal or not _succeeded(results[-1]):
                break
    last = results[-1]
    with keeping_status(command_status(last) if plan.command else 0):
        if planned == 1:
            return add_metrics(last, plan.events)
        listener.progress("", None)
        causes = rerun.explain_failed_rerun(plan) if len(results) > 1 and not _ended_well(last) else []
        for cause in causes:  # At once, since the launcher is about to end the job.
            listener.note(cause)
        combined = _combine(results, len(passes), planned)
        return add_metrics(combined._replace(notes=(*combined.notes, *causes)), plan.events)


def _ended_well(result: Result) -> bool:
    return result.exit == Exit(0, None) or not (result.exit or result.interrupted)


def _succeeded(result: Result) -> bool:
    return _ended_well(result) and all(note.code != NEVER_FIRED for note in result.notes)


def _combine(results: list[Result], passes: int, planned: int) -> Result:
    """A run that failed or was cut short would spoil the mean, so it counts only if it is the first."""
    from hwmon.compare.runs import average_runs, join_passes

    last = results[-1]
    whole = (len(results) - (not _succeeded(last))) // passes * passes
    kept = results[:whole] or results
    rounds = [kept[at : at + passes] for at in range(0, len(kept), passes)]
    combined = average_runs([join_passes(runs) for runs in rounds])
    notes = combined.notes
    if whole < planned:
        used = f"The figures come from the first {len(kept)}."
        notes += (
            Note("runs-cut-short", f"Run {len(results)} of {planned} failed or was interrupted. {used}"),
        )
        notes += tuple(note for note in last.notes if note.code == NEVER_FIRED and note not in notes)
    return combined._replace(exit=last.exit, interrupted=last.interrupted, notes=notes)
