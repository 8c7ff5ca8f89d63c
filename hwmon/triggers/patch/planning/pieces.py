"""A file's code, cut into pieces that do not overlap: functions, cold parts and PLT entries."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import wraps
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar, cast

from hwmon.symbols.binary import Binary, per_binary
from hwmon.symbols.cache.remembered import remembered
from hwmon.symbols.code.frames import frame_table
from hwmon.symbols.code.pointers import pointers_of
from hwmon.symbols.elf.reader import EM_X86_64, UnreadableError, find_all

_PLT_SECTIONS = (".plt", ".plt.got", ".plt.sec", ".plt.bnd", ".iplt")
_ARM_PLT_JUMP, _ARM_NOP = bytes.fromhex("20021fd6"), bytes.fromhex("1f2003d5")
_DT_PLTGOT, _DT_JMPREL = 3, 23
_HIGHEST = (1 << 64) - 1
_Function = TypeVar("_Function", bound=Callable[..., Any])


class CannotPatchError(Exception):
    """The message is the reason, in the user's words."""


def declines_damage(function: _Function) -> _Function:
    """For `function(binary, ...)`. A table that cannot be read is one more reason not to patch."""

    @wraps(function)
    def checked(binary: Binary, *arguments: Any, **options: Any) -> Any:
        try:
            return function(binary, *arguments, **options)
        except UnreadableError as error:
            raise CannotPatchError(f"{binary.name} {error}") from error

    return cast(_Function, checked)


class Piece(NamedTuple):
    start: int
    end: int


class _Extents(NamedTuple):
    """Each is a sorted array of addresses, as bytes."""

    starts: bytes
    ends: bytes
    symbols: bytes
    data_symbols: bytes


def _packed(addresses: Iterable[int]) -> bytes:
    return array("Q", addresses).tobytes()


@remembered
def _extents(binary: Binary) -> _Extents:
    binary.work.doing(f"Listing the functions of {binary.name}")
    pointers = pointers_of(binary)
    low = pointers.code.start
    high = min(pointers.code.stop, _HIGHEST)
    symbols = [extent for table in binary.tables for extent in table.extents() if low <= extent[0] < high]
    extents = list(frame_table(binary).extents)
    unwound = dict(extents)
    extents += [(a, a + size) for a, size, is_code in symbols if is_code and unwound.get(a) != a + size]
    # One unwind entry covers all of a PLT.
    tables = {section.address for name in _PLT_SECTIONS if (section := binary.elf.sections.get(name))}
    found = [extent for extent in extents if low <= extent[0] < high and extent[0] not in tables]
    pieces = Pieces(pointers.code_spans, *_merge([*found, *_plt_entries(binary)]))
    bare = sorted({a for a, size, is_code in symbols if is_code and not size and not pieces.find(a)})
    # A function without a size runs up to whatever comes next.
    unsized = [(a, min(after, pieces.next_start(a + 1))) for a, after in pairwise([*bare, high])]
    unsized = [(start, end) for start, end in unsized if pointers.is_code(start)]
    return _Extents(
        _packed(sorted([*pieces.starts, *(start for start, _ in unsized)])),
        _packed(sorted([*pieces.ends, *(end for _, end in unsized)])),
        _packed(sorted({address for address, _, _ in symbols})),
        _packed(sorted(address for address, size, is_code in symbols if size and not is_code)),
    )


class Pieces:
    """`spans` are the sections of code."""

    def __init__(self, spans: list[tuple[int, int]], starts: Sequence[int], ends: Sequence[int]) -> None:
        self._spans = spans
        self.starts = starts
        self.ends = ends

    def find(self, address: int) -> Piece | None:
        index = bisect_right(self.starts, address) - 1
        if index < 0 or address >= self.ends[index]:
            return None
        return Piece(self.starts[index], self.ends[index])

    def next_start(self, address: int) -> int:
        """Where the first piece at or after `address` starts, or else where the section ends."""
        index = bisect_left(self.starts, address)
        section_end = next((end for start, end in self._spans if start < address <= end), address)
        return min([section_end, *self.starts[index : index + 1]])


class Layout(Pieces):
    """`symbols` has the address of every symbol in the code, and `data_symbols` of those that are objects."""

    def __init__(self, binary: Binary) -> None:
        starts, ends, self.symbols, self.data_symbols = (array("Q", each) for each in _extents(binary))
        super().__init__(pointers_of(binary).code_spans, starts, ends)


@per_binary
def layout_of(binary: Binary) -> Layout:
    return Layout(binary)


def between(addresses: Sequence[int], start: int, end: int) -> Sequence[int]:
    """The addresses from `start` up to `end`, out of a sorted list."""
    return addresses[bisect_left(addresses, start) : bisect_left(addresses, end)]


def pairs_between(pairs: list[tuple[int, int]], start: int, end: int) -> list[tuple[int, int]]:
    """The pairs whose first number is from `start` up to `end`, out of a sorted list."""
    return pairs[bisect_left(pairs, (start,)) : bisect_left(pairs, (end,))]


def _merge(extents: list[tuple[int, int]]) -> tuple[list[int], list[int]]:
    """Assembly may give one function several unwind entries, or put one function inside another."""
    starts: list[int] = []
    ends: list[int] = []
    for start, end in sorted(extents):
        if not start < end <= _HIGHEST:
            continue
        if not ends or start >= ends[-1]:
            starts.append(start)
            ends.append(end)
        elif end > ends[-1]:
            ends[-1] = end
    return starts, ends


def _plt_entries(binary: Binary) -> Iterator[Piece]:
    for name in _PLT_SECTIONS:
        if not (section := binary.elf.sections.get(name)):
            continue
        code = binary.elf.stored(section)
        if binary.elf.machine == EM_X86_64:
            # An entry that is only a jump is padded to 8 bytes.
            is_short = (code[:2], code[6:8]) == (b"\xff\x25", b"\x66\x90") or code[:3] == b"\xf2\xff\x25"
            size = 8 if is_short else 16
            ends = list(range(size, len(code) + 1, size))
        else:
            ends = [at + 4 for at in find_all(code, _ARM_PLT_JUMP) if at % 4 == 0]
            for index in range(len(ends)):
                while code.startswith(_ARM_NOP, ends[index]):
                    ends[index] += 4
        yield from (Piece(section.address + a, section.address + b) for a, b in pairwise([0, *ends]))


@per_binary
@declines_damage
def piece_at(binary: Binary, address: int) -> Piece:
    if not binary.elf.sections:
        raise CannotPatchError(f"{binary.name} has no section headers to tell its code from its data")
    if piece := layout_of(binary).find(address):
        return piece
    raise CannotPatchError(f"no symbol or unwind entry says where the code at {address:#x} starts and ends")


def is_plt(binary: Binary, piece: Piece) -> bool:
    return any(piece.start in span for span in _plt_spans(binary))


@per_binary
def _plt_spans(binary: Binary) -> list[range]:
    sections = filter(None, map(binary.elf.sections.get, _PLT_SECTIONS))
    return [range(section.address, section.address + section.size) for section in sections]


def lazy_resolver_slot(binary: Binary) -> int | None:
    """The word that holds the loader's resolver, or 0 if the file's symbols were all bound at once."""
    tags = binary.elf.dynamic
    return tags[_DT_PLTGOT] + 16 if _DT_PLTGOT in tags and _DT_JMPREL in tags else None
