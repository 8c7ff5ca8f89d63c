"""Where the samples, or a simulated run's counts, fell: hot functions, or hot lines with their text."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from hwmon.phrases import plural
from hwmon.report.html.names import function_name
from hwmon.report.html.tables import Datum, Table, marked, share, table_of
from hwmon.report.style import Style, place
from hwmon.result import Hotspot, Result

_MOST_THREADS = 16


class ProfileView(NamedTuple):
    """`threads` has a caption and a table for each of the busiest threads."""

    title: str
    facts: str
    table: Table
    threads: list[tuple[str, Table]]


def profile_view(result: Result, style: Style) -> ProfileView | None:
    if not (profile := result.profile):
        return None
    unit = next((event.unit for event in result.events if event.name == profile.event), None)
    facts = f"{plural(profile.samples, 'sample')} of {profile.event}, one every "
    facts += f"{style.amount(profile.period, unit)} · {profile.lost:,} lost"
    if result.simulator:
        facts = f"simulated counts of their own code, with shares of {profile.event}"
    busiest = sorted((thread for thread in profile.threads if thread.samples), key=lambda t: -t.samples)
    if style.totals_only or len(busiest) < 2:
        busiest = []
    threads = []
    for each in busiest[:_MOST_THREADS]:
        rank = "" if each.rank is None else f"rank {each.rank}: "
        size = (
            f"{style.exact(each.samples)} {profile.event}"
            if result.simulator
            else plural(each.samples, "sample")
        )
        if each.hotspots:
            threads.append(
                (f"{rank}{each.tid} {each.comm} · {size}", _table(each.hotspots, each.samples, style))
            )
    by_function = not any(hotspot.line or hotspot.address for hotspot in profile.hotspots)
    if profile.functions and by_function:  # The table of functions has these figures, as their self.
        return ProfileView("Hot functions by thread", facts, Table((), ()), threads) if threads else None
    title = "Hot lines" if any(hotspot.line for hotspot in profile.hotspots) else "Hot functions"
    return ProfileView(title, facts, _table(profile.hotspots, profile.samples, style), threads)


def _table(hotspots: Sequence[Hotspot], samples: int, style: Style) -> Table:
    largest = max((hotspot.samples for hotspot in hotspots), default=0)
    rows = []
    for hotspot in hotspots:
        function = hotspot.function if hotspot.line else place(hotspot)
        inlined = f", inlined into {hotspot.inlined_into}" if hotspot.inlined_into else ""
        line = f"{os.path.basename(hotspot.file or '')}:{hotspot.line}" if hotspot.line else ""
        hits = Datum(style.figure(hotspot.samples), hotspot.samples)
        counts = [(event, marked(count, None, style)) for event, count in hotspot.counts.items()]
        (lead, first), *others = counts or [("samples", hits)]
        rows.append(
            {
                "function": function_name(hotspot.function, function + inlined),
                "share": share(hits, samples, largest),
                lead: first,
                "in": Datum(line or os.path.basename(hotspot.object), None, "faint"),
                "source": Datum((hotspot.text or "").strip(), None, "code"),
                **dict(others),
            }
        )
    return table_of(rows, ["function", "in", "source"])
