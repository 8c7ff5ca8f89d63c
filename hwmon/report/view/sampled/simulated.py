"""Where a simulated run's instructions and misses were, for the table."""

import os
from collections.abc import Mapping, Sequence

from hwmon.plan import Sampling
from hwmon.report.view.detail import ever_less, most_lines
from hwmon.report.view.page import Cell, Column, Page, Row, Styled, share_bar
from hwmon.report.view.sampled.hotspots import labelled_lines
from hwmon.report.view.sampled.paths import is_start_up
from hwmon.result import Hotspot, Profile, ProfileFunction, Result

_LEAST_SHARE = 0.01
_LEAST_OWN_SHARE = 0.001
_USUAL_ROWS = Sampling().top
_FEWER_ROWS, _FEWEST_ROWS = 15, 8
"""In both tables together."""
_OTHER_LINES, _HEADING_LINES = 21, 4
"""The headings of both tables with the command and the notes; and those of one table."""
_EVENTS_KEPT, _WIDE = 3, 100
_SHORT_HEADERS = {"L1-dcache-load-misses": "L1d-misses"}


def add_simulated_profile(page: Page, result: Result) -> None:
    if not (profile := result.profile):
        return
    events = [event.name for event in result.events]
    summed = f" · summed over {result.runs} runs" if result.runs > 1 else ""
    most_functions, most_hotspots = _most_rows(page, result, profile)
    if functions := _worth_showing(profile, page.style.verbose):
        _add_heading(page, "With callees", summed)
        shown = functions if page.style.verbose else functions[:most_functions]
        _add_functions(page, profile, events, shown)
        if len(shown) < len(functions):
            page.left_out.append("more functions")
    hotspots = _hot_enough(page, profile, most_hotspots)
    unnamed = profile.unnamed_percent or 0
    _add_heading(page, "Own code", summed + (f" · {unnamed:.0f}% has no name" if unnamed >= 1 else ""))
    if any(spot.line for spot in hotspots):
        _add_lines(page, profile, events, hotspots)
    else:
        _add_functions(page, profile, events, hotspots)


def _most_rows(page: Page, result: Result, profile: Profile) -> tuple[int, int]:
    """Of functions with callees, and of hot code. The threads are folded before these get fewer."""
    if page.detail.statistics:
        return _USUAL_ROWS, _USUAL_ROWS
    rows = _FEWER_ROWS
    if page.detail == list(ever_less(result))[-1]:
        # The metrics of the threads above may take a second grid.
        rows = min(rows, most_lines(result) - 2 * page.least_lines() - _OTHER_LINES)
    rows = max(rows, _FEWEST_ROWS)
    functions = rows * 2 // 5
    rest = rows - functions if profile.functions else rows + _HEADING_LINES
    has_lines = any(spot.line for spot in profile.hotspots)  # Each may come with its function's name.
    return functions, rest // 2 if has_lines else rest


def _add_heading(page: Page, title: str, facts: str) -> None:
    page.line()
    page.line(Styled(title, "heading"), Styled(facts, "faint"), indent=2)


def _worth_showing(profile: Profile, verbose: bool) -> list[ProfileFunction]:
    """Without those that say nothing: the C library's roots, and most links of a chain of wrappers."""
    event, least = profile.event, _LEAST_SHARE * profile.samples
    large = [each for each in profile.functions if each.counts.get(event, 0) >= least]
    large.sort(key=lambda each: -each.counts.get(event, 0))
    if verbose:
        return large
    large = [each for each in large if not is_start_up(each.function)]
    shown = []
    for function, after in zip(large, [*large[1:], None], strict=False):
        count, next_count = function.counts.get(event, 0), after.counts.get(event, 0) if after else 0
        # Two functions with over half of the count each must be on one path.
        is_wrapper = 2 * next_count > profile.samples and count - next_count < least
        does_little = function.self_counts.get(event, 0) < least
        is_suggested = any(name.endswith(function.function) for name in profile.suggested)
        if is_suggested or not (does_little and (is_wrapper or function.function.startswith("0x"))):
            shown.append(function)
    return shown


def _hot_enough(page: Page, profile: Profile, most: int) -> Sequence[Hotspot]:
    """Where there is room for only `most`, those with the largest share of any event stay."""
    spots = profile.hotspots
    if len(spots) <= most or len(spots) > _USUAL_ROWS:  # The user asked for so many.
        return spots
    page.left_out.append("more hot code")
    sums = {event: sum(spot.counts.get(event, 0) for spot in spots) for event in spots[0].counts}
    notable = {event: total for event, total in sums.items() if total > _LEAST_OWN_SHARE * profile.samples}

    def weight(spot: Hotspot) -> float:
        return max((spot.counts.get(event, 0) / total for event, total in notable.items()), default=0)

    kept = sorted(spots, key=weight, reverse=True)[:most]
    return [spot for spot in spots if spot in kept]


def _count_columns(events: Sequence[str], kept: int = _EVENTS_KEPT) -> list[Column]:
    """The events after the `kept` ones give way to the names."""
    first, *others = (
        Column(_SHORT_HEADERS.get(event, event), spare=0 if at < kept else 2)
        for at, event in enumerate(events)
    )
    return [first, Column("share", "beside"), Column("", "bar", spare=3), *others]


def _count_cells(
    page: Page, profile: Profile, events: Sequence[str], counts: Mapping[str, int], largest: int
) -> list[Cell]:
    first, *others = (page.style.exact(counts.get(event, 0)) for event in events)
    share = share_bar(counts.get(profile.event, 0), profile.samples, largest)
    return [first, *(share if isinstance(share, list) else ("", "")), *others]


def _add_functions(
    page: Page, profile: Profile, events: Sequence[str], functions: Sequence[ProfileFunction | Hotspot]
) -> None:
    largest = max((each.counts.get(profile.event, 0) for each in functions), default=0)
    rows: list[Row] = []
    for each in functions:
        file = os.path.basename(each.object)
        # An address says nothing without its file, whose column may have to go.
        name = f"{file}:{each.function}" if each.function.startswith("0x") else each.function
        rows.append([name, Styled(file, "faint"), *_count_cells(page, profile, events, each.counts, largest)])
    page.grid([Column("function", "name"), Column("in", "text", spare=1), *_count_columns(events)], [rows])


def _add_lines(page: Page, profile: Profile, events: Sequence[str], hotspots: Sequence[Hotspot]) -> None:
    largest = max(spot.samples for spot in hotspots)
    columns = _count_columns(events, _EVENTS_KEPT if page.style.width >= _WIDE else _EVENTS_KEPT - 1)
    rows: list[Row] = [
        [label, *(_count_cells(page, profile, events, spot.counts, largest) if spot else [""] * len(columns))]
        for label, spot in labelled_lines(hotspots)
    ]
    page.grid([Column("function and line", "source"), *columns], [rows], labels=0)
