"""A page of paragraphs and grids, and the cells that they hold."""

from collections.abc import Sequence
from typing import NamedTuple

from hwmon.analysis.balance import CLOCKS
from hwmon.analysis.figures import is_wall_estimated
from hwmon.analysis.matching import AnyRow
from hwmon.analysis.metrics import span_ns
from hwmon.report.style import Style
from hwmon.report.view.detail import EVERYTHING, Detail
from hwmon.result import (
    NOT_COUNTED,
    Count,
    Event,
    Node,
    Region,
    Result,
    SlowCall,
    Status,
    Thread,
    Total,
    time_status,
    worst,
)

_BAR = 12
_EIGHTHS = " ▏▎▍▌▋▊▉"


class Styled(NamedTuple):
    """`role` is title, heading, strong, faint, summary, doubtful, bar, good, bad, failure, or empty."""

    text: str
    role: str = ""


Cell = str | Styled | list[Styled]
Row = Sequence[Cell]


class Column(NamedTuple):
    """`kind` is number, metric, bar, text, name, source or beside.

    A name may be shortened in the middle, and source at the end.
    Beside is a number that stays next to the column before it.
    `spare` columns are left out where the grid is too wide, those with the highest number first.
    One that `outweighs_names` stays as long as shortening the names can make room for it.
    """

    header: str
    kind: str = "number"
    spare: int = 0
    outweighs_names: bool = False


class Paragraph(NamedTuple):
    """Lines after the first are indented."""

    parts: Sequence[Cell]
    indent: int


class Grid(NamedTuple):
    """The first `labels` columns say what a row is."""

    columns: Sequence[Column]
    sections: Sequence[Sequence[Row]]
    labels: int


class Page:
    """`left_out` names what --verbose would add."""

    def __init__(self, style: Style, detail: Detail = EVERYTHING) -> None:
        self.style, self.detail = style, detail
        self.left_out: list[str] = []
        self.blocks: list[Paragraph | Grid] = []

    def line(self, *parts: Cell, indent: int = 0) -> None:
        self.blocks.append(Paragraph(parts, indent))

    def grid(self, columns: Sequence[Column], sections: Sequence[Sequence[Row]], labels: int = 1) -> None:
        self.blocks.append(Grid(columns, sections, labels))

    def extend(self, other: "Page") -> None:
        self.blocks += other.blocks
        self.left_out += other.left_out

    def least_lines(self) -> int:
        """On a screen of any width."""
        grids = [block for block in self.blocks if isinstance(block, Grid)]
        rows = sum(len(section) for grid in grids for section in grid.sections)
        return len(self.blocks) - len(grids) + rows


def parts_of(cell: Cell) -> list[Styled]:
    if isinstance(cell, str):
        return [Styled(cell)]
    return [cell] if isinstance(cell, Styled) else cell


def share_bar(part: float, whole: float, largest: float) -> Cell:
    """The share of the whole in figures, and a bar that is full for the largest part, if given."""
    if whole <= 0:
        return ""
    blocks, rest = divmod(round(8 * _BAR * max(part, 0) / largest) if largest > 0 else 0, 8)
    return [Styled(f"{part / whole:6.1%} "), Styled(("█" * blocks + _EIGHTHS[rest]).rstrip(), "bar")]


MARKS = {Status.APPROXIMATE: "~", Status.SCALED: "≈", Status.PARTIAL: "≥"}
OVERHEAD_MARK = "!"
HELD = "held by hwmon"
_NOTABLE_HOLD = 0.05


def why_blank(headers: Sequence[str], reason: str) -> str:
    quoted = " or ".join(f'"{header}"' for header in headers)
    return f"Where {quoted} is blank, {reason}."


def event_header(event: Event) -> str:
    """A time has its unit in each cell."""
    return event.name if event.unit in (None, "", "ns") else f"{event.name} ({event.unit})"


def says_little_beside_work(event: Event, lead: str | None) -> bool:
    """Such a column makes room for work and waiting. These events are counted without being asked for."""
    return event.name in CLOCKS or (event.name == "page-faults" and event.name != lead)


def count_cell(count: Count, style: Style, idle: bool = False, unit: str | None = None) -> Cell:
    if count.value is None:
        return Styled("never ran", "faint") if idle else Styled("not counted", "doubtful")
    cell = [
        Styled(
            MARKS.get(count.status, "") + style.amount(count.value, unit),
            "doubtful" if count.status in MARKS else "",
        )
    ]
    if count.coverage < 1:
        cell.append(Styled(f" ({min(count.coverage, 0.99):.0%})", "faint"))
    return cell


def self_cell(count: Count, style: Style, unit: str | None = None) -> Cell:
    if count.self is None:
        return ""
    return count_cell(Count(count.self, count.self_status or count.status), style, unit=unit)


def region_label(region: Region) -> list[Styled]:
    """The mark comes first, where shortening a long name cannot remove it."""
    name = Styled(region.name or "")
    is_ours = region.mostly_overhead and not region.throttled
    return [Styled(f"{OVERHEAD_MARK} ", "doubtful"), name] if is_ours else [name]


def calls_cell(calls: int | None, region: Region, style: Style) -> str:
    return "" if calls is None else MARKS.get(region.calls_status or Status.COUNTED, "") + style.figure(calls)


def time_cell(nanoseconds: float | None, region: Region, row: Thread | Total | Node, style: Style) -> str:
    mark = MARKS.get(time_status(region, row), "")
    return "" if nanoseconds is None else mark + style.time(nanoseconds)


def wall_cell(result: Result, region: Region, style: Style) -> str:
    """The time during which any thread was inside."""
    text = time_cell(span_ns(region), region, region.total, style)
    is_estimate = is_wall_estimated(result, region)
    return MARKS[Status.APPROXIMATE] + text if is_estimate and text[:1].isdigit() else text


def is_whole_region(node: Node, region: Region) -> bool:
    """For the only node of a region: whether no call is missing from it."""
    if region.total.calls is None:
        return node.wall_ns == region.total.wall_ns
    return node.calls == region.total.calls


def has_own_calls(node: Node, region: Region | None) -> bool:
    """Not if workers share the calls, or if their number is unknown."""
    is_shared = region is not None and program_calls(region) != region.total.calls
    return not is_shared and node.calls_status is not Status.NOT_COUNTED


def has_one_thread(region: Region | None) -> bool:
    return region is not None and sum(bool(thread.calls or thread.wall_ns) for thread in region.threads) == 1


def is_held_notably(row: Thread | Total) -> bool:
    """Whether hwmon's set-up and stops are enough of the wall time to be shown beside it."""
    return (row.held_ns or 0) > _NOTABLE_HOLD * row.wall_ns


def program_calls(region: Region) -> int | None:
    """Without OpenMP workers' shares of a call, where those are told apart."""
    return region.total.calls if region.total.invocations is None else region.total.invocations


def own_wall_ns(call: SlowCall) -> int:
    """Without the time for which hwmon held the thread."""
    return call.wall_ns - max(call.held_ns, call.wall_split.hwmon if call.wall_split else 0)


def call_status(region: Region, call: SlowCall) -> Status:
    """That of one call's wall time. hwmon may be most of it, and still little of the region's."""
    return _status_if_held(region, call.wall_ns, own_wall_ns(call))


def percentile_status(region: Region, nanoseconds: float) -> Status:
    """A percentile among the slowest calls is approximate if it would be lower without hwmon's stops."""
    calls = region.total.slowest_calls
    as_slow = [call for call in calls if call.wall_ns >= (1 - _NOTABLE_HOLD) * nanoseconds]
    if not as_slow or nanoseconds < (1 - _NOTABLE_HOLD) * calls[-1].wall_ns:
        return time_status(region, region.total)
    own = sorted(map(own_wall_ns, calls), reverse=True)
    return _status_if_held(region, as_slow[-1].wall_ns, own[len(as_slow) - 1])


def _status_if_held(region: Region, wall_ns: int, own_ns: int) -> Status:
    is_held = wall_ns - own_ns > _NOTABLE_HOLD * wall_ns
    return worst(time_status(region, region.total), Status.APPROXIMATE if is_held else Status.COUNTED)


def leading_event(events: Sequence[Event], rows: Sequence[AnyRow]) -> str | None:
    """The event that shares and rankings go by: the first with anything to show."""
    return next((event.name for event in events if any(size(row, event.name) for row in rows)), None)


def size(row: AnyRow, event: str | None) -> float:
    return row.counts.get(event or "", NOT_COUNTED).value or 0
