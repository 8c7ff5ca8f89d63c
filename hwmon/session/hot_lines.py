"""--smpl-per-line: turn sampled addresses into source lines."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping

from hwmon.listener import NoteLog
from hwmon.phrases import listed
from hwmon.result import UNKNOWN, Hotspot
from hwmon.symbols.binary import Binary
from hwmon.symbols.process.sample_names import Place
from hwmon.symbols.search.line_of_address import is_newer, line_of, text_of

_NOTABLE_SHARE = 0.1


class HotLines:
    """Code that has no line numbers keeps one row for each function."""

    def __init__(self, places: Iterable[Place], binaries: Mapping[str, Binary]) -> None:
        self._binaries = binaries
        # By address, so that each line table is decoded once.
        in_order = sorted(set(places), key=lambda place: place[1:])
        self._spots = {place: self._spot(*place) for place in in_order}

    def top(self, samples: Mapping[Place, int], most: int) -> tuple[Hotspot, ...]:
        found: Counter[Hotspot] = Counter()
        for place, number in samples.items():
            found[self._spots[place]] += number
        return tuple(
            spot._replace(samples=number, text=text_of(spot.file, spot.line or 0) if spot.file else None)
            for spot, number in found.most_common(most)
        )

    def explain(self, hotspots: Iterable[Hotspot], samples: int, log: NoteLog) -> None:
        lineless: Counter[str] = Counter()
        changed, unread = [], []
        for spot in hotspots:
            if spot.function == UNKNOWN or spot.object not in self._binaries:
                continue  # It lacks more than lines, and has a note of its own.
            if not spot.file:
                lineless[spot.object] += spot.samples
            elif spot.text is None and spot.samples > _NOTABLE_SHARE * samples:
                unread.append(spot.file)
            elif is_newer(spot.file, spot.object):
                changed.append(spot.file)
        if names := [os.path.basename(path) for path, n in lineless.items() if n > _NOTABLE_SHARE * samples]:
            step = "Rebuild with -g, or install the debug package."
            log.note("no-line-numbers", f"The hot code in {listed(names)} has no line numbers. {step}")
        if unread:
            log.note("source-missing", f"To see the lines' text, put the source at {listed(unread)}.")
        if changed:
            text = f"{listed(changed)} changed after the build, so the text may be of other lines. Rebuild."
            log.note("source-changed", text)

    def _spot(self, function: str, path: str, address: int) -> Hotspot:
        spot = Hotspot(function, path, 0)
        if path not in self._binaries or not (found := line_of(self._binaries[path], address)):
            return spot
        spot = spot._replace(file=found.file, line=found.line)
        if found.inlined in (None, function):
            return spot
        return spot._replace(function=found.inlined or function, inlined_into=function)
