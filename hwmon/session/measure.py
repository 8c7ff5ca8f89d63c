"""A whole measurement: one run, or several for --exact and --repeat, with its metrics."""

import itertools
import os
from collections.abc import Sequence

from hwmon.analysis.advice import add_advice
from hwmon.analysis.budgets import Budget, refuse_unmeasured
from hwmon.analysis.merging.runs import average_runs, join_passes
from hwmon.analysis.metrics import add_metrics
from hwmon.errors import UsageError
from hwmon.events.planning import formulas, plan_counters
from hwmon.failure import command_status, keeping_status
from hwmon.kernel import procfs
from hwmon.kernel.machine import find_rank, parallel_settings
from hwmon.listener import Listener
from hwmon.plan import Plan
from hwmon.result import NEVER_FIRED, SET_UP_CUT_SHORT, Exit, Note, Result
from hwmon.session.guardian.front import Front
from hwmon.session.launch import command_environment, find_program
from hwmon.session.load import LoadRunner
from hwmon.symbols.elf.reader import DAMAGE, ElfFile, FileContents


def measure(
    plan: Plan, listener: Listener, catch_signals: bool = False, front: Front | None = None
) -> Result:
    """With `catch_signals`, the caller is the hwmon command: Ctrl-C ends the run with a result."""
    passes = (None,) if plan.simulate else plan_counters(plan.events, plan.counts_parts)
    front = front or Front(listener, owns_process=catch_signals)
    run = LoadRunner(front).run if plan.load else front.run
    planned = plan.repeat * len(passes)
    if plan.command and (planned > 1 or plan.swept or plan.top):
        refuse_mpi_program(plan)
    settings = _settings(plan)
    results: list[Result] = []
    with front.catching_signals(plan):
        for number in range(planned):
            if planned > 1:
                listener.progress(
                    f"{plan.label or ''} run {number + 1} of {planned}".lstrip(), number / planned
                )
            results.append(add_advice(run(plan, passes[number % len(passes)]), plan))
            results[-1] = results[-1]._replace(label=plan.label, environment=settings)
            if front.last_signal or not _succeeded(results[-1]):
                break
    last = results[-1]
    with keeping_status(command_status(last) if plan.command or plan.load else 0):
        if planned == 1:
            return add_metrics(last, plan.events)
        listener.progress("", None)
        causes = explain_failed_rerun(plan) if len(results) > 1 and not _ended_well(last) else []
        for cause in causes:  # At once, since the launcher is about to end the job.
            listener.note(cause)
        combined = _combine(results, len(passes), plan)
        return add_metrics(combined._replace(notes=(*combined.notes, *causes)), plan.events)


def planned_events(plan: Plan) -> list[str]:
    """The names of the events that a run would count. It refuses those that the run would refuse."""
    if plan.simulate:
        from hwmon.events.simulated import select_simulated

        return list(select_simulated(plan.events))
    return [event.name for event in plan_counters(plan.events, plan.counts_parts)[0].events]


def refuse_unmeasured_budgets(plan: Plan, budgets: Sequence[Budget]) -> None:
    """Before the run, since a figure that it will not give could not be checked after it."""
    events = planned_events(plan)
    metrics = [formula.name for formula in formulas(events, plan.events)]
    refuse_unmeasured(budgets, events, metrics, bool(plan.triggers.regions or plan.top), bool(plan.simulate))


def _settings(plan: Plan) -> dict[str, str]:
    """As the target starts with them. What it changes later, as a wrapper script may, is not seen."""
    if plan.pids:
        try:
            return parallel_settings(procfs.environment(plan.pids[0]), os.sched_getaffinity(plan.pids[0]))
        except OSError:  # Attaching will say why.
            return {}
    if not plan.command:
        return {}
    entries = command_environment(plan)
    if os.path.basename(plan.command[0]) == "env":
        entries += map(os.fsencode, itertools.takewhile(lambda word: "=" in word, plan.command[1:]))
    return parallel_settings(entries, set(plan.pin) or os.sched_getaffinity(0))


def _ended_well(result: Result) -> bool:
    if result.load:
        return result.load.exit == Exit(0, None) and not (result.exit or result.interrupted)
    return result.exit == Exit(0, None) or not (result.exit or result.interrupted)


def _succeeded(result: Result) -> bool:
    return _ended_well(result) and all(
        note.code not in (NEVER_FIRED, SET_UP_CUT_SHORT) for note in result.notes
    )


def _combine(results: list[Result], passes: int, plan: Plan) -> Result:
    """A run that failed or was cut short would spoil the mean, so it counts only if it is the first."""
    last, planned = results[-1], plan.repeat * passes
    whole = (len(results) - (not _succeeded(last))) // passes * passes
    kept = results[:whole] or results
    rounds = [kept[at : at + passes] for at in range(0, len(kept), passes)]
    combined = average_runs([add_metrics(join_passes(runs), plan.events) for runs in rounds])
    notes = combined.notes
    if whole < planned:
        used = f"The figures come from the first {len(kept)}."
        cut_short = f"Run {len(results)} of {planned} failed or was interrupted."
        notes += (Note("runs-cut-short", f"{cut_short} {used}"),)
        notes += tuple(note for note in last.notes if note.code == NEVER_FIRED and note not in notes)
    return combined._replace(exit=last.exit, load=last.load, interrupted=last.interrupted, notes=notes)


def refuse_mpi_program(plan: Plan) -> None:
    """Before the first of several runs. A serial program may be repeated under any launcher."""
    rank = find_rank()
    # With no more than Slurm's own variable, the program may well start MPI all by itself.
    if rank and rank.variable != "SLURM_PROCID" and _calls_mpi_init(find_program(plan.command[0])):
        raise UsageError(f"{plan.command[0]} is an MPI program. {_how_to_repeat_a_job(plan)}")


def explain_failed_rerun(plan: Plan) -> list[Note]:
    """For a script or wrapper, which could not be known for an MPI program beforehand."""
    if not (plan.command and find_rank()):
        return []
    return [
        Note("rerun-in-rank", f"If the command uses MPI, that is why it failed. {_how_to_repeat_a_job(plan)}")
    ]


def _how_to_repeat_a_job(plan: Plan) -> str:
    why = "A launcher lets each rank call MPI_Init once, so a second run inside the rank dies there."
    if plan.top:
        return f"{why} Instead of --top, launch the job with --smpl-per-function, and then again with -f."
    if plan.swept:
        return f"{why} Leave out --sweep, and launch the job once for each value, with --label {plan.label}."
    if plan.repeat == 1:
        return f"{why} Leave out --exact, or launch the job once for each group of events that fit together."
    return (
        f"{why} Leave out -r and repeat the whole job: run `mpirun hwmon --append -o job.json ...` "
        f"{plan.repeat} times, then `hwmon --report job.json`."
    )


def _calls_mpi_init(path: str) -> bool:
    try:
        elf = ElfFile(FileContents(path))
        names = b"".join(elf.stored(elf.sections.get(table)) for table in (".dynstr", ".strtab"))
    except DAMAGE:  # A script, or a command that the launch will explain.
        return False
    return b"\0MPI_Init" in names or b"\0mpi_init_" in names
