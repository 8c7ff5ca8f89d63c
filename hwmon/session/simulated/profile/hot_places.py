"""The costliest functions or lines, by their own code."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from hwmon.result import Hotspot
from hwmon.session.simulated.dumps import Costs, EventParts, counts_of
from hwmon.session.simulated.profile.names import SourceFunction
from hwmon.session.simulated.profile.own_costs import OwnCosts
from hwmon.symbols.binary import Binary, per_binary
from hwmon.symbols.search.line_of_address import SourceLine, line_of, text_of

_NOTABLE_SHARE = 0.1
_LEAST_RATE = 0.002
"""Of another event to the first. Below it, the misses of the loader would count as notable."""


class HotPlaces:
    """They rank by the first event. Half of the rows may go to places with much of another."""

    def __init__(
        self, events: EventParts, labels: Mapping[SourceFunction, str], binaries: Mapping[str, Binary]
    ) -> None:
        self._events = events
        self._labels = labels
        self._binaries = binaries
        self._first = next(iter(events))

    def top(self, own: OwnCosts, most: int) -> tuple[Hotspot, ...]:
        counts = {function: counts_of(costs, self._events) for function, costs in own.of_function.items()}
        totals = {event: sum(each[event] for each in counts.values()) for event in self._events}
        others = {
            e: n for e, n in totals.items() if e != self._first and n > _LEAST_RATE * totals[self._first]
        }

        def other_share(found: Mapping[str, int]) -> float:
            return max((found[event] / total for event, total in others.items()), default=0)

        spots: list[Hotspot] = []
        for function in sorted(counts, key=lambda each: -counts[each][self._first]):
            # No line costs more than its function, so most line tables need not be read.
            could_rank = len(spots) < most or counts[function][self._first] > spots[most - 1].samples
            if could_rank or other_share(counts[function]) >= _NOTABLE_SHARE:
                spots += self._places_in(function, own)
                spots.sort(key=lambda spot: -spot.samples)
        notable = [spot for spot in spots if other_share(spot.counts) >= _NOTABLE_SHARE]
        notable = sorted(notable, key=lambda spot: -other_share(spot.counts))[: most // 2]
        rest = [spot for spot in spots if spot.samples and spot not in notable][: most - len(notable)]
        return tuple(
            spot._replace(text=text_of(spot.file, spot.line or 0) if spot.file else None)
            for spot in sorted(notable + rest, key=lambda spot: -spot.samples)
        )

    def _places_in(self, function: SourceFunction, own: OwnCosts) -> Iterator[Hotspot]:
        """Code that has no line numbers keeps one row."""
        label = self._labels[function]
        lines: defaultdict[SourceLine | None, Costs] = defaultdict(Counter)
        if function in own.at_address and (binary := self._binaries.get(function.object)):
            for address, costs in own.at_address[function].items():
                line = _line_at(binary, address)
                if line and function.name and line.inlined == function.name.plain:  # Into itself.
                    line = line._replace(inlined=None)
                lines[line].update(costs)
        else:
            lines[None] = own.of_function[function]
        for line, costs in lines.items():
            counts = counts_of(costs, self._events)
            spot = Hotspot(label, function.object, counts[self._first], counts=counts)
            if line:
                spot = spot._replace(file=line.file, line=line.line)
            yield spot._replace(function=line.inlined, inlined_into=label) if line and line.inlined else spot


@per_binary
def _line_at(binary: Binary, address: int) -> SourceLine | None:
    """Each thread asks about the same code."""
    return line_of(binary, address)
