"""What each function's own code cost one thread, read from its dumps."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from typing import NamedTuple

from hwmon.session.simulated.dumps import Costs, Dump, parse_costs
from hwmon.session.simulated.profile.names import IN_NO_FILE, PLT, FunctionNames, SourceFunction

_PLT_MARK = " [PLT]"
_LONGEST_STUB = 4
"""A PLT entry has at most this many instructions, as on arm64."""


class OwnCosts:
    """`at_address` is filled only `with_addresses`, and only for code in a file."""

    def __init__(self, with_addresses: bool) -> None:
        self._with_addresses = with_addresses
        self.of_function: defaultdict[SourceFunction, Costs] = defaultdict(Counter)
        self.at_address: defaultdict[SourceFunction, dict[int, Costs]] = defaultdict(dict)

    def read(self, dumps: Iterable[Dump], names: FunctionNames) -> None:
        """An instruction goes by its address: callgrind's name is wrong after a jump into other code."""
        for dump in dumps:
            rows: defaultdict[SourceFunction, list[list[str]]] = defaultdict(list)
            for block in _blocks(dump):
                is_stub = block.is_stub
                for address, *numbers in block.instructions:
                    place = int(address, 0)
                    function = PLT if is_stub else names.at(block.object, place)
                    rows[function].append(numbers)
                    if self._with_addresses and function not in (PLT, IN_NO_FILE):
                        self._add_at(function, place, parse_costs(dump.events, numbers))
            for function, own in rows.items():
                sums = (sum(map(int, column)) for column in zip_longest(*own, fillvalue="0"))
                self.of_function[function].update(dict(zip(dump.events, sums, strict=False)))

    def add(self, other: "OwnCosts") -> None:
        for function, costs in other.of_function.items():
            self.of_function[function].update(costs)
        for function, places in other.at_address.items():
            for address, costs in places.items():
                self._add_at(function, address, costs)

    def _add_at(self, function: SourceFunction, address: int, costs: Costs) -> None:
        places = self.at_address[function]
        if address in places:
            places[address].update(costs)
        else:
            places[address] = costs.copy()


class _DumpBlock(NamedTuple):
    """What a dump has under one function. Each instruction is the words of its line: address and costs."""

    object: str
    name: str
    instructions: list[list[str]]
    has_calls: bool

    @property
    def is_stub(self) -> bool:
        """Valgrind marks only those in .plt, and not those in .plt.sec or .plt.got."""
        if self.object.startswith("/"):
            return False
        return _PLT_MARK in self.name or (self.has_calls and len(self.instructions) <= _LONGEST_STUB)


def _blocks(dump: Dump) -> Iterator[_DumpBlock]:
    path = ""
    block = _DumpBlock("", "", [], has_calls=False)
    lines = iter(dump.text.split("\n"))
    for line in lines:
        if line[:1].isdigit():
            block.instructions.append(line.split())
        elif line.startswith("calls="):
            next(lines)  # That line has the callee's costs.
            block = block._replace(has_calls=True)
        elif line.startswith("ob="):
            path = line.removeprefix("ob=")
        elif line.startswith("fn="):
            yield block
            block = _DumpBlock(path, line.removeprefix("fn="), [], has_calls=False)
    yield block
