"""Wall time by its cause, and where the threads slept."""

from collections.abc import Iterator, Sequence

from hwmon.analysis.waits.causes import by_wording
from hwmon.analysis.waits.wording import CAUSES, place
from hwmon.report.style import Style
from hwmon.report.view.page import HELD, MARKS, Cell, Column, Page, Row, Styled
from hwmon.result import Node, Region, Status, Thread, Total, WallSplit, time_status, worst

LETTERS = {
    "cpu": Styled("█", "bar"),
    "runnable": Styled("░", "bad"),
    "lock": Styled("#", "bad"),
    "condition": Styled("▒", "doubtful"),
    "io": Styled("=", "doubtful"),
    "poll": Styled("+", "faint"),
    "sleep": Styled("z", "faint"),
    "hwmon": Styled("!", "faint"),
    "other": Styled("·", "faint"),
}
"""What a bar draws each cause with. They can be told apart without colour."""
NOTABLE_WAIT, _WORTH_EXPLAINING, _DECISIVE_WAIT = 0.05, 0.1, 0.2
_LEAST_SHARE, _FEW_CAUSES, _MOST_PLACES = 0.01, 3, 3
_REMARKS = {"hwmon": f"{HELD}, for its set-up or at a stop", "other": "off the CPU, for an unknown reason"}


def closing_barrier_ns(row: Thread | Total) -> int:
    """The waiting that must lie outside a row's wall time, as an OpenMP worker's closing barrier does."""
    if row.wall_split is None:
        return 0
    return max((row.wait_ns or 0) - (row.wall_ns - row.wall_split.cpu), 0)


def waits_notably(row: Thread | Total | Node) -> bool:
    return row.wall_split is not None and row.wall_ns - row.wall_split.cpu > _WORTH_EXPLAINING * row.wall_ns


def has_estimates(row: Total | Node) -> bool:
    """Whether the causes that are shown of it include one."""
    parts = largest_first(row.wall_split) if row.wall_split and waits_notably(row) else []
    return any(cause in row.estimated_parts and ns >= _LEAST_SHARE * row.wall_ns for cause, ns in parts)


def waiting_matters(rows: Sequence[Thread | Total | Node]) -> bool:
    """Whether so much of their time was waiting that time on a CPU would rank them wrongly.

    A wait for a CPU does not count, since it grows with the time on one.
    """
    splits = [row.wall_split for row in rows if row.wall_split]
    waited_ns = sum(sum(split) - split.cpu - split.runnable - split.hwmon for split in splits)
    return waited_ns > _DECISIVE_WAIT * (waited_ns + sum(split.cpu for split in splits))


def largest_first(split: WallSplit) -> list[tuple[str, int]]:
    return sorted(((cause, ns) for cause, ns in split._asdict().items() if ns > 0), key=lambda part: -part[1])


def waits_cell(split: WallSplit, most: int = 2, estimated: Sequence[str] = ()) -> str:
    """The largest causes of waiting, as shares of the whole."""
    whole = sum(split)
    notable = [(name, ns) for name, ns in largest_first(split) if name != "cpu" and ns > NOTABLE_WAIT * whole]
    return ", ".join(
        f"{CAUSES[name]} {estimate_mark(name in estimated)}{ns / whole:.0%}" for name, ns in notable[:most]
    )


def estimate_mark(is_estimate: bool, status: Status = Status.COUNTED) -> str:
    return MARKS.get(worst(status, Status.APPROXIMATE if is_estimate else Status.COUNTED), "")


def add_causes(page: Page, region: Region, in_bars: Sequence[str]) -> None:
    """A row for each cause. `in_bars` are those that the threads' bars draw, whose key this is too."""
    total, style = region.total, page.style
    if total.wall_split is None or not (waits_notably(total) or (style.verbose and total.blocked_in)):
        return
    parts = largest_first(total.wall_split)
    least_ns = 0 if style.verbose else _LEAST_SHARE * total.wall_ns
    shown = [(cause, ns) for cause, ns in parts if ns >= least_ns or cause in ("cpu", *in_bars)]
    rest = shown[_FEW_CAUSES:] if not page.detail.all_waits and len(shown) > _FEW_CAUSES + 1 else []
    rows: list[Row] = []
    for cause, ns in shown[: len(shown) - len(rest)]:
        time = _time(region, ns, cause in total.estimated_parts, style)
        first, *others = list(_places(page, region, cause, time)) or [_remark(total, cause)]
        rows.append([_label(cause), time, _share(ns, total), first])
        rows += (["", "", "", other] for other in others)
    if rest:
        ns = sum(ns for _, ns in rest)
        time = _time(region, ns, any(cause in total.estimated_parts for cause, _ in rest), style)
        key = [part for cause, _ in rest for part in (LETTERS[cause], Styled(f" {CAUSES[cause]}  "))]
        rows.append([Styled("    the rest", "summary"), time, _share(ns, total), key])
        page.left_out.append("more waits")
    page.grid([Column("", "text"), Column(""), Column(""), Column("", "source")], [rows])


def _label(cause: str) -> Cell:
    return [Styled("  "), LETTERS[cause], Styled(f" {CAUSES[cause]}")]


def _time(region: Region, ns: int, is_estimate: bool, style: Style) -> str:
    return estimate_mark(is_estimate, time_status(region, region.total)) + style.time(ns)


def _share(ns: int, total: Total) -> str:
    return f"{ns / max(total.wall_ns, ns):.1%}"


def _remark(total: Total, cause: str) -> Cell:
    """For a cause without a place. Spinning has none."""
    if cause == "condition" and total.wait_ns:
        return "in OpenMP or MPI"
    return Styled(_REMARKS.get(cause, ""), "faint")


def _places(page: Page, region: Region, cause: str, time_of_cause: str) -> Iterator[Cell]:
    """The longest, and any others that matter. One that has all of the cause's time does not repeat it."""
    total = region.total
    places = by_wording([each for each in total.blocked_in if each.reason == cause])
    if not page.style.verbose:
        notable = [each for each in places[1:] if each.wall_ns > NOTABLE_WAIT * total.wall_ns]
        places = [*places[:1], *notable][: _MOST_PLACES if page.detail.all_waits else 1]
    for each in places:
        time = _time(region, each.wall_ns, each.status is not Status.COUNTED, page.style)
        yield (
            f"in {place(each)}" if time == time_of_cause and len(places) == 1 else f"{time} in {place(each)}"
        )
