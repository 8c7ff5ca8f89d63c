"""The hwmon command: parse the options, do what they ask, print any error once, and set the exit status."""

import functools
import gc
import os
import signal
import sys
from typing import TYPE_CHECKING

from hwmon._version import __version__
from hwmon.errors import HwmonError
from hwmon.events.metrics import add_metrics
from hwmon.failure import command_status, explain_failure, format_traceback, keeping_status
from hwmon.kernel.mpi import is_one_of_several_ranks
from hwmon.limits import explain_exhaustion
from hwmon.options.parser import COMMAND, Request, parse
from hwmon.plan import Plan
from hwmon.report.destination import STDERR, STDOUT, Destination, open_destination, say, standard
from hwmon.report.reporter import Reporter, raise_failures, write_stacks
from hwmon.result import FIRED_IN_NO_RANK, NEVER_FIRED, Result

if TYPE_CHECKING:
    from hwmon.compare.baseline import Comparison

LIMIT_PASSED = 123
_COMPLETE = "_HWMON_COMPLETE"


def main() -> int:
    debug = False
    try:
        if instruction := os.environ.get(_COMPLETE):
            from click.shell_completion import shell_complete

            return shell_complete(COMMAND, {}, "hwmon", _COMPLETE, instruction)
        request = parse(sys.argv[1:])
        debug = request.debug
        return _report(request) if request.action in (None, "--report") else _list(request)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except Exception as error:
        failure = explain_failure(error)
        if debug and (failure is error or explain_exhaustion(error)):
            say(format_traceback(error))
        say(str(failure))
        return failure.status
    finally:
        gc.freeze()  # Python's last collection would be a tenth of a short run.


def _list(request: Request) -> int:
    destination = _destination(request)
    if request.action == "--version":
        destination.write(f"hwmon {__version__}\n")
    elif request.action == "--help":
        from hwmon.options.help import render_help

        destination.write(render_help())
    else:
        from hwmon.options.listing import render_listing

        destination.write(render_listing(request))
    raise_failures([destination])
    return 0


def _report(request: Request) -> int:
    """Everything that can be refused is looked at before the target starts."""
    plan = request.plan
    baseline = _baseline(request)
    destination = _destination(request)
    stacks = open_destination(request.stacks_file, request.append) if request.stacks_file else None
    reporter = Reporter(request.style, destination, functools.partial(add_metrics, request=plan.events))
    result = _saved(request) if request.action else _measure(plan, reporter)
    status = command_status(result) if plan.command else 0
    with keeping_status(status):
        if plan.interval and not request.action:
            reporter.snapshot(result)
        renamed = [file.note for file in (destination, stacks) if file and file.note]
        result = result._replace(notes=(*result.notes, *renamed))
        comparison = None
        if baseline:
            from hwmon.compare.baseline import compare

            comparison = compare(result, baseline, request.limits)
        reporter.report(result, comparison)
        if stacks:
            write_stacks(stacks, result)
        raise_failures([destination, stacks])
    return status or _own_status(result, comparison, saved=bool(request.action))


def _destination(request: Request) -> Destination:
    if request.outfile:
        return open_destination(request.outfile, request.append)
    return standard(STDOUT if request.action or request.style.format == "pfmon" else STDERR)


def _measure(plan: Plan, reporter: Reporter) -> Result:
    from hwmon.measure import measure

    try:
        return measure(plan, reporter, catch_signals=True)
    finally:
        reporter.clear()


def _saved(request: Request) -> Result:
    from hwmon.report.saved import load

    return load(request.subjects, request.plan.events.metrics)


def _baseline(request: Request) -> Result | None:
    if not request.baseline:
        return None
    from hwmon.compare.baseline import check_limits_apply
    from hwmon.report.saved import load

    baseline = load([request.baseline])
    check_limits_apply(baseline, request.limits)
    return baseline


def _own_status(result: Result, comparison: "Comparison | None", saved: bool) -> int:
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
