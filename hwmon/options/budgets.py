"""The text of --budget."""

import math
import re

from hwmon.analysis.budgets import Budget, is_time
from hwmon.options.values import FIGURE, figure_name

_NANOSECONDS_IN = {"ns": 1, "us": 10**3, "µs": 10**3, "μs": 10**3, "ms": 10**6, "s": 10**9}
_NANOSECONDS_IN |= {"m": 60 * 10**9, "min": 60 * 10**9, "h": 3600 * 10**9}
_FACTORS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9}
_AMOUNT = r"(?:[1-9]\d{0,2}(?:,\d{3})+|\d+(?:_\d+)*)(?:\.\d*)?|\.\d+"
_PAIR = re.compile(rf"({FIGURE})=\s*((?:{_AMOUNT})(?:[eE][-+]?\d{{1,3}})?)\s*([^\s\d,=]*)\s*(?:,\s*|$)")
_EXPECTED = "expected WHAT=VALUE, such as page-faults=1000, instructions/call=40k or wall-p99=5ms"
_LONGEST = 10_000


def parse_budgets(text: str) -> tuple[Budget, ...]:
    """Pairs with commas between them. Raises ValueError."""
    if len(text) > _LONGEST:
        raise ValueError(f"it is longer than {_LONGEST:,} characters")
    budgets: list[Budget] = []
    position = 0
    while position < len(text) or not budgets:
        if not (match := _PAIR.match(text, position)):
            raise ValueError(_EXPECTED)
        figure = figure_name(match[1])
        number = match[2].replace(",", "")
        # With fewer digits than a float has, 4.1ms is 4,100,000 ns and not a hair less.
        most = float(f"{float(number) * _factor(figure, number, match[3].lower()):.15g}")
        if not math.isfinite(most):
            raise ValueError(f"the budget of {figure} is too large")
        budgets.append(Budget(figure, most))
        position = match.end()
    return tuple(budgets)


def _factor(figure: str, number: str, unit: str) -> int:
    if unit == "%":
        raise ValueError("a budget is an amount. For a percentage over a baseline, use --fail-above")
    if not is_time(figure):
        if unit not in _FACTORS:
            raise ValueError(f"{figure} is not a time, so give a number, with k, M or G if you like")
        return _FACTORS[unit]
    if unit not in _NANOSECONDS_IN and (unit or float(number)):
        raise ValueError(f"{figure} is a time, so give its unit: ns, us, ms, s, min or h")
    return _NANOSECONDS_IN.get(unit, 1)
