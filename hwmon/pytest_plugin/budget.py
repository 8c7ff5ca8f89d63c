"""The fixture: measure, and fail the test with the figures unless every budget is met."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from typing import Any

import pytest

from hwmon.analysis.budgets import Budget, verdicts, with_checks
from hwmon.api import measuring
from hwmon.api.results import Path, Result
from hwmon.errors import HwmonError, UsageError
from hwmon.options.budgets import parse_budgets
from hwmon.report.style import printable
from hwmon.result import NEVER_FIRED
from hwmon.session.measure import refuse_unmeasured_budgets


class BudgetFixture:
    """Each budget is a text as for --budget. Further arguments are those of hwmon.run or hwmon.watch."""

    def run(self, command: Sequence[Path], *budgets: str, **options: Any) -> Result:
        """Run a command, which must also succeed."""
        with _refusals_as_failures():
            parsed = _checked(budgets, options)
            result = measuring.run(command, **_unthrottled(options))
        _enforce(result, parsed)
        return result

    @contextlib.contextmanager
    def watch(self, *budgets: str, pid: int | None = None, **options: Any) -> Iterator[measuring.Watching]:
        """Count this process, or the one with that `pid`, during a `with` block."""
        with contextlib.ExitStack() as block:
            with _refusals_as_failures():
                parsed = _checked(budgets, options)
                watching = block.enter_context(measuring.watch(pid or os.getpid(), **_unthrottled(options)))
            yield watching
        _enforce(watching.result, parsed)


def _unthrottled(options: dict[str, Any]) -> dict[str, Any]:
    """A budget needs every call, and a test may take longer for that."""
    can_throttle = options.get("functions") and not options.get("simulate")
    return {"slowdown_limit": "none", **options} if can_throttle else options


def _checked(texts: Sequence[str], options: dict[str, Any]) -> list[Budget]:
    if not texts:
        raise UsageError('no budget was given. Give one such as "page-faults=1000".')
    budgets: list[Budget] = []
    for text in texts:
        try:
            budgets += parse_budgets(str(text))
        except ValueError as error:
            raise UsageError(f"bad budget {text!r}: {error}.") from None
    what_to_count = {name: options[name] for name in ("events", "functions", "simulate") if name in options}
    refuse_unmeasured_budgets(measuring.plan_for(**what_to_count), budgets)
    return budgets


@contextlib.contextmanager
def _refusals_as_failures() -> Iterator[None]:
    """A refusal names its cause, and hwmon's own traceback would bury that."""
    try:
        yield
    except HwmonError as error:
        lines = "\n".join(map(printable, str(error).split("\n")))
        raise pytest.fail.Exception(f"hwmon: {lines}", pytrace=False) from None


def _enforce(result: Result, budgets: Sequence[Budget]) -> None:
    checks = with_checks(result, budgets).budgets
    problems = [message for outcome, message in verdicts(checks) if outcome != "passed"]
    # A glob that matches nothing has no region to be checked.
    problems = problems or [note.message for note in result.notes if note.code == NEVER_FIRED]
    if problems:
        pytest.fail("\n".join([*map(printable, problems), "", str(result)]), pytrace=False)
