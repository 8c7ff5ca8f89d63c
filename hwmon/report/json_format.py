"""JSON, schema 1. Each result is one line, so appended runs and intervals make a JSON Lines file."""

import functools
import json
import math
from typing import Any

from hwmon.analysis.balance import without_threads
from hwmon.analysis.baseline import Comparison
from hwmon.analysis.merging.intervals import Interval
from hwmon.report.style import Style
from hwmon.result import UNSAVED_FIELDS, Node, Result, SlowCall, Status, Thread, Total

SCHEMA = 1

# Fields that most results do not use are left out, rather than null in each of thousands of rows.
_OPTIONAL = {"per_call", "spread", "self", "self_status", "levels", "simulator", "load", "busiest"}
_UNLESS_EMPTY = {
    "wall_histogram",
    "slowest_calls",
    "spreads",
    "per_thread",
    "ranks",
    "self_counts",
    "whole_counts",
    "idle_in",
    "estimated_parts",
    "blocked_in",
    "inside",
    "budgets",
}
_WITH_A_SPLIT = {"blocked_in", "inside"}
"""Beside a `wall_split` they are written even if empty, which then means that there were none."""
_MAY_LACK_A_SPLIT = (Thread, Total, Node, SlowCall)
_SCALARS = {type(None), bool, int, float, str, Status}


def to_json(value: object) -> str:
    return json.dumps(plain(value), check_circular=False) + "\n"


def render(
    result: Result, style: Style, comparison: Comparison | None = None, interval: Interval | None = None
) -> str:
    extras = {name: extra for name, extra in (("interval", interval), ("baseline", comparison)) if extra}
    # Shared rows stay, since merging ranks needs them to count a socket once.
    shown = without_threads(result) if style.totals_only else result
    return to_json({"schema": SCHEMA, **shown._asdict(), **extras})


def plain(value: Any) -> Any:
    """Named tuples as objects, without the infinite metrics that JSON has no number for."""
    kind: type = type(value)
    if hasattr(kind, "_fields"):
        fields = {}
        for at, name, may_be_none, may_be_empty in _saved_fields(kind):
            part = value[at]
            if type(part) in _SCALARS:
                if may_be_none or part is not None:
                    fields[name] = part
            elif part or may_be_empty or (name in _WITH_A_SPLIT and value.wall_split):
                fields[name] = plain(part)
        return fields
    if isinstance(value, (tuple, list)):
        return [part if type(part) in _SCALARS else plain(part) for part in value]
    if value is None or isinstance(value, (int, float, str)):
        return value
    return {
        name: part if type(part) in _SCALARS else plain(part)
        for name, part in value.items()
        if not isinstance(part, float) or math.isfinite(part)
    }


@functools.cache
def _saved_fields(kind: Any) -> list[tuple[int, str, bool, bool]]:
    """The position and name of each, and whether it is written if it is None, and if it is empty."""
    optional = _OPTIONAL | {"wall_split"} if kind in _MAY_LACK_A_SPLIT else _OPTIONAL
    return [
        (at, name, name not in optional, name not in _UNLESS_EMPTY)
        for at, name in enumerate(kind._fields)
        if name not in UNSAVED_FIELDS.get(kind, ())
    ]
