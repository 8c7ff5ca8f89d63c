"""Every refusal. Its message names the cause and the next step."""

from typing import NamedTuple


class Objection(NamedTuple):
    """Why one way of measuring is declined. `reason` is a clause, and `remedy` a sentence, if any helps."""

    reason: str
    remedy: str = ""


class HwmonError(Exception):
    """Base of the errors that hwmon raises on purpose; `status` is the command's exit status."""

    status = 125


class UsageError(HwmonError):
    """An unknown option, event or value."""

    status = 2


class CannotMeasureError(HwmonError):
    """A missing permission, counter, process or function."""


class CommandNotRunnableError(HwmonError):
    """The command exists but cannot be executed."""

    status = 126


class CommandNotFoundError(HwmonError):
    """There is no such command."""

    status = 127
