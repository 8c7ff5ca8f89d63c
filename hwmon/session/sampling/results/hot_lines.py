"""--smpl-per-line: turn sampled addresses into source lines."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from hwmon.listener import NoteLog
from hwmon.result import UNKNOWN, Hotspot
from hwmon.session.line_notes import notes_about_lines
from hwmon.session.sampling.results.names import PlaceName, PlaceNames
from hwmon.symbols.search.line_of_address import line_of, text_of
from hwmon.symbols.unwinding.places import CodePlace


class _Spot(NamedTuple):
    function: str
    object: str
    file: str | None = None
    line: int | None = None
    inlined_into: str | None = None


class HotLines:
    """Code that has no line numbers keeps one row for each function."""

    def __init__(self, places: Iterable[CodePlace], names: PlaceNames) -> None:
        # By address, so that each line table is decoded once.
        in_order = sorted(places, key=lambda place: (place.object, place.address))
        self._spots = {place: _spot(place, names.of[place]) for place in in_order}
        self._files = {place.object for place in in_order if place.binary}

    def top(self, samples: Mapping[CodePlace, int], most: int) -> tuple[Hotspot, ...]:
        found: Counter[_Spot] = Counter()
        for place, number in samples.items():
            found[self._spots[place]] += number
        return tuple(
            Hotspot(
                function, path, number, None, file, line, text_of(file, line or 0) if file else None, host
            )
            for (function, path, file, line, host), number in found.most_common(most)
        )

    def explain(self, hotspots: Iterable[Hotspot], samples: int, log: NoteLog) -> None:
        """Code without a name or a file lacks more than lines, and has a note of its own."""
        named = (spot for spot in hotspots if spot.function != UNKNOWN and spot.object in self._files)
        log.add(*notes_about_lines(named, samples))


def _spot(place: CodePlace, named: PlaceName) -> _Spot:
    if not place.binary or not (found := line_of(place.binary, place.address)):
        return _Spot(named.function, named.object)
    function = named.inlined[-1] if named.inlined else named.function
    host = None if function == named.function else named.function
    return _Spot(function, named.object, found.file, found.line, host)
