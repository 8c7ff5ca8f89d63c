"""Measure, or read saved results with --report, and write the report."""

import functools
from collections.abc import Sequence

from hwmon.analysis.baseline import Comparison, check_limits_apply, compare
from hwmon.analysis.budgets import refuse_unmeasured, with_checks
from hwmon.analysis.metrics import add_metrics, add_own_metrics
from hwmon.commands.signals import exit_if_signalled
from hwmon.commands.sweep import run_sweep
from hwmon.errors import HwmonError, UsageError
from hwmon.failure import command_status, keeping_status
from hwmon.kernel.machine import is_one_of_several_ranks
from hwmon.options.parser import Request
from hwmon.phrases import listed
from hwmon.plan import TraceSettings
from hwmon.report.destination import STDERR, STDOUT, Destination, open_destination, standard
from hwmon.report.reporter import Reporter, raise_failures, write_stacks
from hwmon.result import FIRED_IN_NO_RANK, NEVER_FIRED, NO_HOT_FUNCTION, SET_UP_CUT_SHORT, Note, Result
from hwmon.session.guardian.front import Front
from hwmon.session.measure import measure, refuse_unmeasured_budgets

LIMIT_PASSED = 123


def report(request: Request) -> int:
    """Everything that can be refused is looked at before the target starts."""
    trace = open_destination(request.trace_file, append=False) if request.trace_file else None
    spool = None
    if trace:
        from hwmon.report.trace_file import Spool, merge_traces

        if request.action:
            merge_traces(request.subjects, trace)
            raise_failures([trace])
            return 0
        spool = Spool(trace)
        settings = TraceSettings(spool.descriptor, request.trace_limit, spool.began)
        request = request._replace(plan=request.plan._replace(trace=settings))
    plan = request.plan
    baselines = _load_baselines(request)
    if not request.action:
        for label in request.sweep.labels if request.sweep else [plan.label]:
            _baseline_for(label, baselines)
        if request.budgets:
            refuse_unmeasured_budgets(plan, request.budgets)
    destination = destination_of(request)
    stacks = open_destination(request.stacks_file, request.append) if request.stacks_file else None
    reporter = Reporter(request.style, destination, functools.partial(add_metrics, request=plan.events))
    front = Front(reporter, owns_process=True)
    try:
        *earlier, result = _load_results(request) if request.action else _measure(request, reporter, front)
    finally:
        reporter.clear()
    status = _job_status(result, front.last_signal) if plan.command or plan.load else 0
    with keeping_status(status):
        if plan.interval and not request.action:
            reporter.snapshot(result)
        renamed = [file.note for file in (destination, stacks, trace) if file and file.note]
        result = result._replace(notes=(*result.notes, *renamed))
        results = [with_checks(each, request.budgets) for each in (*earlier, result)]
        comparisons = [_comparison(each, baselines, request) for each in results]
        if earlier:
            reporter.report_several(results, comparisons)
        else:
            reporter.report(results[0], comparisons[0])
        if stacks:
            write_stacks(stacks, result)
        if spool:
            spool.save(result.pid)
        raise_failures([destination, stacks, trace])
    saved = bool(request.action)
    return status or max(_own_status(*pair, saved) for pair in zip(results, comparisons, strict=True))


def _job_status(result: Result, last_signal: int | None) -> int:
    """A signal between two runs, or in the set-up, need not end the command, but hwmon has not succeeded."""
    status = command_status(result)
    if (
        not status
        and last_signal
        and any(note.code in ("runs-cut-short", SET_UP_CUT_SHORT) for note in result.notes)
    ):
        return 128 + last_signal
    return status


def _load(paths: Sequence[str], formulas: tuple[str, ...] = ()) -> list[Result]:
    from hwmon.report.saved import load_labelled

    return load_labelled(paths, formulas)


def _load_results(request: Request) -> list[Result]:
    """One for each label."""
    plan = request.plan
    results = _load(request.subjects, plan.events.metrics)
    if plan.label and len(results) > 1:
        labels = listed(result.label or "" for result in results)
        raise UsageError(f"--label names one result, and these files hold several: {labels}.")
    for result in results:
        events = [event.name for event in result.events]
        metrics = [name for region in result.regions for name in region.total.metrics]
        has_functions = any(region.name for region in result.regions)
        refuse_unmeasured(request.budgets, events, metrics, has_functions, bool(result.simulator))
    return [result._replace(label=plan.label or result.label) for result in results]


def _measure(request: Request, reporter: Reporter, front: Front) -> list[Result]:
    """One for each label. The front keeps the signals between the runs too, so those that are done count."""
    plan = request.plan
    notes: tuple[Note, ...] = ()
    with front.catching_signals(plan):
        exit_if_signalled()
        if plan.top:
            from hwmon.commands.top import sample_first

            second, sampled = sample_first(plan, reporter, front)
            if not second:
                return [sampled]
            plan = second
            notes = sampled.notes
        if request.sweep:
            results = run_sweep(plan, request.sweep, reporter, front)
        else:
            results = [measure(plan, reporter, front=front)]
    return [result._replace(notes=(*result.notes, *notes)) for result in results]


def _load_baselines(request: Request) -> list[Result]:
    if not request.baseline:
        return []
    baselines = [add_own_metrics(each, request.plan.events.metrics) for each in _load([request.baseline])]
    for baseline in baselines:
        check_limits_apply(baseline, request.limits)
    return baselines


def _baseline_for(label: str | None, baselines: Sequence[Result]) -> Result | None:
    if len(baselines) < 2:
        return next(iter(baselines), None)
    for baseline in baselines:
        if baseline.label == label:
            return baseline
    labels = listed(baseline.label or "" for baseline in baselines)
    lacking = f", and not {label}" if label else ""
    raise UsageError(
        f"the baseline holds several results: {labels}{lacking}. Choose with --label or --sweep."
    )


def _comparison(result: Result, baselines: Sequence[Result], request: Request) -> Comparison | None:
    baseline = _baseline_for(result.label, baselines)
    return compare(result, baseline, request.limits, request.ignore_noise) if baseline else None


def destination_of(request: Request) -> Destination:
    if request.outfile:
        return open_destination(request.outfile, request.append)
    return standard(STDOUT if request.action or request.style.format == "pfmon" else STDERR)


def _own_status(result: Result, comparison: Comparison | None, saved: bool) -> int:
    codes = {note.code for note in result.notes}
    outcomes = {check.outcome for check in comparison.checks} if comparison else set()
    outcomes.update(check.outcome for check in result.budgets)
    if saved:
        incomplete = FIRED_IN_NO_RANK in codes or "unknown" in outcomes
    elif not codes.isdisjoint((NEVER_FIRED, NO_HOT_FUNCTION, SET_UP_CUT_SHORT)):
        # Ranks do different work, and a launcher aborts the job when one fails. --report judges them all.
        incomplete = not is_one_of_several_ranks()
    else:
        incomplete = "unknown" in outcomes
    if incomplete:
        return HwmonError.status
    return LIMIT_PASSED if "failed" in outcomes else 0
