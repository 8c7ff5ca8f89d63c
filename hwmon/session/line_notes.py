"""What a profile by line lacks, whether it was sampled or simulated."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator

from hwmon.phrases import listed
from hwmon.result import Hotspot, Note
from hwmon.symbols.search.line_of_address import is_newer

_NOTABLE_SHARE = 0.1


def notes_about_lines(hotspots: Iterable[Hotspot], total: int) -> Iterator[Note]:
    """`total` is of all the samples, and not only of these hotspots."""
    lineless: Counter[str] = Counter()
    unread = []
    changed = []
    for spot in hotspots:
        if not spot.file:
            lineless[spot.object] += spot.samples
        elif spot.text is None and spot.samples > _NOTABLE_SHARE * total:
            unread.append(spot.file)
        elif is_newer(spot.file, spot.object):
            changed.append(spot.file)
    if names := [os.path.basename(path) for path, n in lineless.items() if n > _NOTABLE_SHARE * total]:
        step = "Rebuild with -g, or install the debug package."
        yield Note("no-line-numbers", f"The hot code in {listed(names)} has no line numbers. {step}")
    if unread:
        yield Note("source-missing", f"To see the lines' text, put the source at {listed(unread)}.")
    if changed:
        text = f"{listed(changed)} changed after the build, so the text may be of other lines. Rebuild."
        yield Note("source-changed", text)
