"""Where the samples fell, for the table."""

import os
from collections.abc import Iterator, Sequence

from hwmon.phrases import plural
from hwmon.report.style import place
from hwmon.report.view.page import Cell, Column, Page, Row, Styled, share_bar
from hwmon.result import Event, Hotspot, Profile

_MOST_THREADS = 8
_LEAST_SHARE = 0.01


def add_profile(page: Page, profile: Profile, events: Sequence[Event]) -> None:
    """The profile of all threads comes last, where it stays on the screen."""
    if not page.style.totals_only:
        _add_threads(page, profile)
    unit = next((event.unit for event in events if event.name == profile.event), None)
    facts = f" · {plural(profile.samples, 'sample')}, one every {page.style.amount(profile.period, unit)}"
    page.line()
    page.line(
        Styled(f"Profile of {profile.event}", "heading"),
        Styled(f"{facts} · {profile.lost:,} lost", "faint"),
        indent=2,
    )
    add_hotspots(page, profile.hotspots, profile.samples)


def _add_threads(page: Page, profile: Profile) -> None:
    threads = sorted((thread for thread in profile.threads if thread.samples), key=lambda t: -t.samples)
    if len(threads) < 2:
        return
    if not page.detail.statistics:
        page.left_out.append("each thread's profile")
        return
    busy = [thread for thread in threads[:_MOST_THREADS] if thread.samples >= _LEAST_SHARE * profile.samples]
    for thread in busy:
        page.line()
        facts = f" · {plural(thread.samples, 'sample')}"
        page.line(Styled(f"{thread.tid} {thread.comm}", "strong"), Styled(facts, "faint"))
        add_hotspots(page, thread.hotspots, thread.samples)
    if rest := len(threads) - len(busy):
        page.line(Styled(f"JSON also has the profiles of {plural(rest, 'quiet thread')}.", "faint"))


def add_hotspots(page: Page, hotspots: Sequence[Hotspot], samples: int) -> None:
    if not hotspots:
        return
    largest = max(hotspot.samples for hotspot in hotspots)
    if any(hotspot.line for hotspot in hotspots):
        _add_lines(page, hotspots, samples, largest)
        return
    rows: list[Row] = [
        [
            place(hotspot),
            os.path.basename(hotspot.object),
            page.style.figure(hotspot.samples),
            share_bar(hotspot.samples, samples, largest),
        ]
        for hotspot in hotspots
    ]
    columns = [Column("function", "name"), Column("in", "name"), Column("samples"), Column("share", "bar")]
    page.grid(columns, [rows])


def _add_lines(page: Page, hotspots: Sequence[Hotspot], samples: int, largest: int) -> None:
    rows: list[Row] = [
        [label, page.style.figure(spot.samples), share_bar(spot.samples, samples, largest)]
        if spot
        else [label, "", ""]
        for label, spot in labelled_lines(hotspots)
    ]
    page.grid(
        [Column("function and line", "source"), Column("samples"), Column("share", "bar")], [rows], labels=0
    )


def labelled_lines(hotspots: Sequence[Hotspot]) -> Iterator[tuple[Cell, Hotspot | None]]:
    """Each function's heading, and its lines in the order of the source. That of the hottest comes first."""
    functions: dict[tuple[str, str | None, str], list[Hotspot]] = {}
    for spot in hotspots:
        functions.setdefault((spot.function, spot.inlined_into, spot.object), []).append(spot)
    for (function, host, path), spots in functions.items():
        where = f" · inlined into {host}" if host else f" · in {os.path.basename(path)}"
        heading = [Styled(function, "strong"), Styled(where, "faint")]
        if any(spot.line for spot in spots):
            yield heading, None
        for spot in sorted(spots, key=lambda spot: (spot.file or "", spot.line or 0)):
            line = Styled(f"  {os.path.basename(spot.file or '')}:{spot.line}  ", "faint")
            yield [line, Styled(spot.text or "")] if spot.line else heading, spot
