"""The hwmon command: parse the options, do what they ask, print any error once, and set the exit status."""

import importlib
import os
import sys
from types import ModuleType

from hwmon._version import __version__
from hwmon.commands.report import destination_of, report
from hwmon.commands.signals import exit_if_signalled
from hwmon.failure import explain_failure, format_traceback
from hwmon.limits import explain_exhaustion
from hwmon.options.parser import Request, parse
from hwmon.report.destination import say
from hwmon.report.reporter import raise_failures

_COMPLETE = "_HWMON_COMPLETE"
# The module in hwmon/commands that renders each listing.
_LISTINGS = {
    "--help": "help",
    "--info": "doctor",
    "--print-syms": "list_functions",
    **dict.fromkeys(
        ("--show-events", "--long-show-events", "--event-info", "--check-events-only"), "list_events"
    ),
}


def main() -> int:
    debug = False
    try:
        if instruction := os.environ.get(_COMPLETE):
            return int(_command("completion").complete(_COMPLETE, instruction))
        request = parse(sys.argv[1:])
        debug = request.debug
        if request.action == "--self-test":
            return int(_command("self_test.command").self_test(request))
        return report(request) if request.action in (None, "--report") else _list(request)
    except Exception as error:
        exit_if_signalled()
        failure = explain_failure(error)
        if debug and (failure is error or explain_exhaustion(error)):
            say(format_traceback(error))
        say(str(failure))
        return failure.status


def _command(module: str) -> ModuleType:
    """Only the one that is asked for is loaded."""
    return importlib.import_module(f"hwmon.commands.{module}")


def _list(request: Request) -> int:
    destination = destination_of(request)
    if module := _LISTINGS.get(request.action or ""):
        destination.write(_command(module).render(request))
    else:
        destination.write(f"hwmon {__version__}\n")
    raise_failures([destination])
    return 0
