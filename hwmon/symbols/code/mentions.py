"""One search of all of a file's code for the bytes that may refer to an address.

Nothing is decoded, so a few of the finds are parts of other instructions. On x86-64 a find's place is that
of its 32-bit field, and on arm64 that of its instruction.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import cached_property

from hwmon.symbols import scanner
from hwmon.symbols.binary import Binary, per_binary
from hwmon.symbols.code.pointers import pointers_of
from hwmon.symbols.elf.reader import EM_X86_64
from hwmon.symbols.scanner import Kind

_LONGEST_TABLE = 1 << 18


class Mentions:
    """`loaded` has the reads of memory, where an immediate operand shifts the address a little."""

    def __init__(self, binary: Binary) -> None:
        self._elf = binary.elf
        pointers = pointers_of(binary)
        self._code = code = pointers.code

        def show_progress(address: int) -> None:
            binary.work.doing(f"Searching the code of {binary.name}", (address - code.start) / len(code))

        routine = "scan_x86_64" if self._elf.machine == EM_X86_64 else "scan_aarch64"
        self._found = scanner.scan(self._elf, routine, pointers.code_spans, code, show_progress)
        self.calls = self._found[Kind.CALLED]
        self.loaded = self._found[Kind.LOADED]

    def places_of(self, address: int) -> Iterator[int]:
        """The places that mention the address in any way, the calls first."""
        return (place for index in self._found for place in index.places(address, address + 1))

    def branches_between(self, start: int, end: int) -> list[tuple[int, int]]:
        """The target and place of calls, jumps and branches, except x86-64's short ones."""
        return self.calls.between(start, end) + self._found[Kind.JUMPED_TO].between(start, end)

    def computed_between(self, start: int, end: int) -> list[tuple[int, int]]:
        """The address and place wherever one of this code is computed, or is given as a number."""
        numbers = self._found[Kind.NUMBER_IN_CODE].between(start, end)
        return self._found[Kind.COMPUTED].between(start, end) + numbers

    @cached_property
    def _table_starts(self) -> list[int]:
        end = max(segment.address + segment.file_size for segment in self._elf.segments)
        named = *self._found[Kind.COMPUTED].keys(), *self._found[Kind.INDEXED].keys()
        return sorted({*named, self._code.start, end})

    def room_at(self, address: int) -> int:
        """How many bytes there are up to the next thing that the code refers to."""
        index = bisect_right(self._table_starts, address)
        return self._table_starts[index] - address if index < len(self._table_starts) else 0

    def relative_table(self, address: int, size: int) -> list[int]:
        """Where a switch leads, if a table of distances from `address` is there."""
        targets = []
        low = self._code.start
        high = self._code.stop
        data = self._elf.loaded(address, min(size, _LONGEST_TABLE))
        for distance in memoryview(data)[: len(data) // 4 * 4].cast("i"):
            if not low <= address + distance <= high:
                break
            targets.append(address + distance)
        return targets

    @cached_property
    def cases(self) -> list[int]:
        """Where any table of distances leads. A function's switch may lead into its cold part."""
        starts = self._table_starts
        outside = (
            starts[: bisect_left(starts, self._code.start)] + starts[bisect_left(starts, self._code.stop) :]
        )
        tables = (address for address in outside if address % 4 == 0)
        return sorted({case for table in tables for case in self.relative_table(table, self.room_at(table))})


@per_binary
def mentions_of(binary: Binary) -> Mentions:
    return Mentions(binary)
