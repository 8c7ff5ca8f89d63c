"""Where the samples fell: hot functions, or hot lines with their text."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from hwmon.phrases import plural
from hwmon.report.html.tables import Datum, Table, share, table_of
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
    busiest = sorted((thread for thread in profile.threads if thread.samples), key=lambda t: -t.samples)
    if style.totals_only or len(busiest) < 2:
        busiest = []
    threads = [
        (
            f"{each.tid} {each.comm} · {plural(each.samples, 'sample')}",
            _table(each.hotspots, each.samples, style),
        )
        for each in busiest[:_MOST_THREADS]
    ]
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
        rows.append(
            {
                "function": Datum(function + inlined),
                "in": Datum(line or os.path.basename(hotspot.object), None, "faint"),
                "source": Datum((hotspot.text or "").strip(), None, "code"),
                "samples": hits,
                "share": share(hits, samples, largest),
            }
        )
    return table_of(rows, ["function", "in", "source"])
