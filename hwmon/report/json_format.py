"""JSON, schema 1. Each result is one line, so appended runs and intervals make a JSON Lines file."""

import json
import math
from typing import Any

from hwmon.analysis.balance import without_threads
from hwmon.analysis.baseline import Comparison
from hwmon.analysis.intervals import Interval
from hwmon.report.style import Style
from hwmon.result import UNSAVED_FIELDS, Result

SCHEMA = 1

# Fields that most results do not use are left out, rather than null in each of thousands of rows.
_OPTIONAL = {"per_call", "spread", "self", "self_status", "levels", "simulator", "load"}
_UNLESS_EMPTY = {"wall_histogram", "slowest_calls", "spreads", "per_thread", "ranks"}


def to_json(value: object) -> str:
    return json.dumps(plain(value)) + "\n"


def render(
    result: Result, style: Style, comparison: Comparison | None = None, interval: Interval | None = None
) -> str:
    extras = {name: extra for name, extra in (("interval", interval), ("baseline", comparison)) if extra}
    # Shared rows stay, since merging ranks needs them to count a socket once.
    shown = without_threads(result) if style.totals_only else result
    return to_json({"schema": SCHEMA, **shown._asdict(), **extras})


def plain(value: Any) -> Any:
    """Named tuples as objects, without the infinite metrics that JSON has no number for."""
    if value is None or isinstance(value, int | float | str):
        return value
    if hasattr(value, "_fields"):
        fields = zip(value._fields, value, strict=True)
        return {
            name: plain(part)
            for name, part in fields
            if name not in UNSAVED_FIELDS
            and (part is not None or name not in _OPTIONAL)
            and (part or name not in _UNLESS_EMPTY)
        }
    if isinstance(value, tuple | list):
        return [plain(part) for part in value]
    return {
        name: plain(part)
        for name, part in value.items()
        if not isinstance(part, float) or math.isfinite(part)
    }
