"""How the table shows one count, and which event it ranks by."""

from collections.abc import Sequence

from rich.text import Text

from hwmon.compare.matching import AnyRow
from hwmon.report.page import styled
from hwmon.report.style import Style
from hwmon.result import NOT_COUNTED, Count, Event, Region, Status

MARKS = {Status.APPROXIMATE: "~", Status.SCALED: "≈", Status.PARTIAL: "≥"}


def event_header(event: Event) -> str:
    return f"{event.name} ({event.unit})" if event.unit else event.name


def count_cell(count: Count, style: Style, idle: bool = False) -> Text:
    if count.value is None:
        return styled("never ran", "dim") if idle else styled("not counted", "yellow")
    cell = Text(
        MARKS.get(count.status, "") + style.exact(count.value), "yellow" if count.status in MARKS else ""
    )
    if count.coverage < 1:
        cell.append(f" ({min(count.coverage, 0.99):.0%})", "dim")
    return cell


def calls_cell(calls: int | None, region: Region, style: Style) -> str:
    return "" if calls is None else MARKS.get(region.calls_status or Status.COUNTED, "") + style.figure(calls)


def leading_event(events: Sequence[Event], rows: Sequence[AnyRow]) -> str | None:
    """The event that shares and rankings go by: the first with anything to show."""
    return next((event.name for event in events if any(size(row, event.name) for row in rows)), None)


def size(row: AnyRow, event: str | None) -> float:
    return row.counts.get(event or "", NOT_COUNTED).value or 0
