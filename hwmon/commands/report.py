"""Measure, or read saved results with --report, and write the report."""

import functools

from hwmon.analysis.baseline import Comparison, check_limits_apply, compare
from hwmon.analysis.metrics import add_metrics
from hwmon.errors import HwmonError
from hwmon.failure import command_status, keeping_status
from hwmon.kernel.machine import is_one_of_several_ranks
from hwmon.options.parser import Request
from hwmon.report.destination import STDERR, STDOUT, Destination, open_destination, standard
from hwmon.report.reporter import Reporter, raise_failures, write_stacks
from hwmon.report.saved import load
from hwmon.result import FIRED_IN_NO_RANK, NEVER_FIRED, Result
from hwmon.session.measure import measure

LIMIT_PASSED = 123


def report(request: Request) -> int:
    """Everything that can be refused is looked at before the target starts."""
    plan = request.plan
    baseline = load([request.baseline]) if request.baseline else None
    if baseline:
        check_limits_apply(baseline, request.limits)
    destination = destination_of(request)
    stacks = open_destination(request.stacks_file, request.append) if request.stacks_file else None
    reporter = Reporter(request.style, destination, functools.partial(add_metrics, request=plan.events))
    try:
        result = (
            load(request.subjects, plan.events.metrics)
            if request.action
            else measure(plan, reporter, catch_signals=True)
        )
    finally:
        reporter.clear()
    status = command_status(result) if plan.command else 0
    with keeping_status(status):
        if plan.interval and not request.action:
            reporter.snapshot(result)
        renamed = [file.note for file in (destination, stacks) if file and file.note]
        result = result._replace(notes=(*result.notes, *renamed))
        comparison = compare(result, baseline, request.limits) if baseline else None
        reporter.report(result, comparison)
        if stacks:
            write_stacks(stacks, result)
        raise_failures([destination, stacks])
    return status or _own_status(result, comparison, saved=bool(request.action))


def destination_of(request: Request) -> Destination:
    if request.outfile:
        return open_destination(request.outfile, request.append)
    return standard(STDOUT if request.action or request.style.format == "pfmon" else STDERR)


def _own_status(result: Result, comparison: Comparison | None, saved: bool) -> int:
    codes = {note.code for note in result.notes}
    outcomes = {check.outcome for check in comparison.checks} if comparison else set()
    if saved:
        incomplete = FIRED_IN_NO_RANK in codes or "unknown" in outcomes
    elif NEVER_FIRED in codes:
        # Ranks do different work, and a launcher aborts the job when one fails. --report judges them all.
        incomplete = not is_one_of_several_ranks()
    else:
        incomplete = "unknown" in outcomes
    if incomplete:
        return HwmonError.status
    return LIMIT_PASSED if "failed" in outcomes else 0
