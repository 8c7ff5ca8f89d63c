"""Whether a result's figures stay within fixed amounts. A budget needs no baseline."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hwmon.analysis.balance import CLOCKS, EFFICIENCIES, WORK_IMBALANCE
from hwmon.analysis.figures import TIMES, WALL, figures
from hwmon.analysis.matching import has_failed, is_unused_match, never_ran
from hwmon.errors import UsageError
from hwmon.events import ratios
from hwmon.phrases import decimal_places, duration, listed, plural
from hwmon.result import NOT_COUNTED, BudgetCheck, Count, Region, Result, Status

_PER_CALL = ("/call", "/invocation")
_SUMS = (WALL, "work", "wait", "calls", "invocations")
"""Like counts, these can only be too low when they are partial."""
_ESTIMATES = (Status.APPROXIMATE, Status.SCALED)
_MOST_SHOWN = {"failed": 10, "unknown": 3, "passed": 1}


class Budget(NamedTuple):
    """`most` is in nanoseconds if the figure is a time."""

    figure: str
    most: float


def is_time(figure: str) -> bool:
    event = figure.lower().removesuffix("/call").removesuffix("/invocation").partition(":")[0]
    return figure.lower() in TIMES or event in CLOCKS


def refuse_unmeasured(
    budgets: Sequence[Budget],
    events: Sequence[str],
    metrics: Sequence[str],
    has_functions: bool,
    is_simulated: bool,
) -> None:
    """Before the run: each budget must name a figure that the run can give."""
    of_any_run = [*events, *metrics, *(ratio.name for ratio in ratios.find(events)), WALL]
    of_any_run += (f"{event}-imbalance" for event in events)
    of_functions = [*TIMES, "calls", "invocations", WORK_IMBALANCE, *EFFICIENCIES]
    of_functions += (event + suffix for event in events for suffix in _PER_CALL)
    for figure, _ in budgets:
        name = figure.lower()
        if is_simulated and is_time(name):
            raise UsageError(f"a simulation has no times, so {figure} can have no budget. Use instructions.")
        if name in map(str.lower, of_any_run):
            continue
        if name not in map(str.lower, of_functions):
            raise UsageError(_why_unknown(figure, events, is_simulated))
        if not has_functions:
            raise UsageError(f"a budget for {figure} needs a function. Name one with -f.")


def _why_unknown(figure: str, events: Sequence[str], is_simulated: bool) -> str:
    event = figure.partition("/")[0]
    step = f"If {event} is an event, add it to -e"
    if event.lower() == "instructions" and not is_simulated:
        step = "Add instructions to -e or, without CPU counters, give --simulate"
    return (
        f"the budget names {figure}, but the events are {listed(events)}. {step}. "
        f"The other figures are EVENT/call, calls, {', '.join(TIMES)} and the metrics."
    )


def with_checks(result: Result, budgets: Sequence[Budget]) -> Result:
    """Each budget holds for each region by itself."""
    return result._replace(budgets=tuple(check for budget in budgets for check in _checks(result, budget)))


def _checks(result: Result, budget: Budget) -> Iterator[BudgetCheck]:
    # What a glob matches need not run. If none of it does, that must not pass.
    regions = [region for region in result.regions if not is_unused_match(region)]
    for region in regions or result.regions[:1]:
        known = figures(result, region) | dict(region.total.counts)
        name = next((name for name in known if name.lower() == budget.figure.lower()), budget.figure)
        count = known.get(name, NOT_COUNTED)
        outcome, reason = _judge(result, region, Budget(name, budget.most), count)
        message = f"{name} in {region.name or 'the whole run'} {reason}."
        yield BudgetCheck(region.name, name, budget.most, count.value, count.status, outcome, message)


def _judge(result: Result, region: Region, budget: Budget, count: Count) -> tuple[str, str]:
    if never_ran(region.total):
        return "unknown", "cannot be checked: it never ran"
    is_partial = count.status is Status.PARTIAL
    is_sum = budget.figure in _SUMS or budget.figure in region.total.counts
    if count.value is not None and count.value > budget.most and (is_sum or not is_partial):
        excess = _excess(count.value, budget.most)
        is_ours = region.mostly_overhead and is_time(budget.figure)
        doubt = ", though that time is mostly hwmon's own cost" if is_ours else ""
        return "failed", f"is {_found(count, budget)}, {excess}above the budget of {_most(budget)}{doubt}"
    if region.throttled and (is_partial or count.value is None):
        return "unknown", "cannot be checked: it was throttled. Add --slowdown-limit none, or --exclude it"
    if all(each.value is None for each in region.total.counts.values()):
        return "unknown", "cannot be checked: it was not counted, for the reason in its notes"
    if count.value is None:
        return "unknown", "cannot be checked: hwmon has no such figure for it"
    if is_partial:
        return "unknown", "cannot be checked: a count is partial, for the reason in its notes"
    if has_failed(result):
        return "unknown", "cannot be checked: the command failed, so it may have done less work"
    return "passed", f"is {_found(count, budget)}, within the budget of {_most(budget)}"


def _excess(value: float, most: float) -> str:
    if not most:
        return ""
    percent = 100 * (value / most - 1)
    return f"{percent:,.{max(decimal_places(percent) - 1, 0)}f}% "


def _found(count: Count, budget: Budget) -> str:
    hedge = "at least " if count.status is Status.PARTIAL else "about " if count.status in _ESTIMATES else ""
    return hedge + _amount(count.value or 0, budget.figure)


def _most(budget: Budget) -> str:
    return _amount(budget.most, budget.figure)


def _amount(value: float, figure: str) -> str:
    if is_time(figure):
        return duration(value)
    places = 0 if value == round(value) else decimal_places(value / 10)  # Four significant digits.
    return f"{value:,.{places}f}"


def verdicts(checks: Sequence[BudgetCheck], shows_all: bool = False) -> list[tuple[str, str]]:
    """Outcomes with their messages, failures first. A budget's largest figures speak for a glob's others."""
    groups: dict[tuple[str, str, float], list[BudgetCheck]] = {}
    for outcome in _MOST_SHOWN:
        for check in checks:
            if check.outcome == outcome:
                groups.setdefault((outcome, check.figure, check.budget), []).append(check)
    lines = []
    for (outcome, _, _), group in groups.items():
        group.sort(key=lambda check: -(check.value or 0))
        messages = [check.message for check in (group if shows_all else group[: _MOST_SHOWN[outcome]])]
        if rest := len(group) - len(messages):
            messages[-1] += f" ({plural(rest, 'more region')} likewise)"
        lines += [(outcome, message) for message in messages]
    return lines
