"""What the user is told about any exception, and with which exit status."""

import contextlib
import os
from collections.abc import Iterator

from hwmon.errors import HwmonError
from hwmon.limits import explain_exhaustion
from hwmon.result import Exit, Result


def explain_failure(error: Exception) -> HwmonError:
    """The limit that was hit, or else a refusal as it is. Anything else is a bug, and keeps its traceback."""
    if isinstance(error, HwmonError):
        return error
    return explain_exhaustion(error) or HwmonError(
        f"{format_traceback(error)}\nhwmon: this is a bug in hwmon. Please report it, with the lines above."
    )


def format_traceback(error: Exception) -> str:
    import traceback

    return "".join(traceback.format_exception(error)).rstrip()


def exit_of(status: int) -> Exit:
    code = os.waitstatus_to_exitcode(status)
    return Exit(code, None) if code >= 0 else Exit(None, -code)


def exit_status(ending: Exit) -> int:
    return 128 + ending.signal if ending.signal else ending.code or 0


def command_status(result: Result) -> int:
    """As a shell would give it, for a command that hwmon launched."""
    ending = result.load.exit if result.load else result.exit
    if ending is None:
        return 128 + result.interrupted if result.interrupted else 0
    return exit_status(ending)


@contextlib.contextmanager
def keeping_status(status: int) -> Iterator[None]:
    """A command's own failure comes first, whatever goes wrong in hwmon afterwards."""
    try:
        yield
    except Exception as error:
        if not status:
            raise
        failure = explain_failure(error)
        failure.status = status
        if failure is error:
            raise
        raise failure from error
