"""Passes over a whole file, by the machine code of scanner.c, and the sorted indexes that they give.

A large library has ten million references, which Python would take half a minute to list. NumPy could do it,
but takes as long to load as a small program takes to set up, and starts threads in the tracer.
"""

import mmap
from array import array
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from enum import IntEnum
from functools import cache, cached_property, lru_cache

from hwmon.kernel import built
from hwmon.kernel.libc import ffi
from hwmon.symbols.elf.reader import ET_EXEC, PT_LOAD, ElfFile, UnreadableError

_HALF = 32
_LOWER_HALF = (1 << _HALF) - 1
_DIGIT_BITS = 11
_CHUNK, _MARGIN = 1 << 16, 3
_PAGE_OF_ADRP = 1 << 12
_REGISTER_WORDS = 3 * 32


class Kind(IntEnum):
    """How code mentions an address. As `enum kind`."""

    CALLED = 0
    JUMPED_TO = 1
    COMPUTED = 2
    LOADED = 3
    NUMBER_IN_CODE = 4
    INDEXED = 5
    OTHERWISE_NAMED = 6


@cache
def _function(name: str, parameters: str) -> Callable[..., None]:
    address = built.functions_of("scanner")[name]
    function: Callable[..., None] = ffi.cast(f"void (*)({parameters})", address)
    return function


def _zeros(count: int) -> "array[int]":
    return array("Q", [0]) * count


class PairIndex:
    """Pairs of a key and a place, which count from `lowest` and `origin`. They are sorted when first used."""

    def __init__(self, pairs: "array[int]", lowest: int = 0, origin: int = 0) -> None:
        self._unsorted = pairs
        self._lowest = lowest
        self._origin = origin

    @cached_property
    def _pairs(self) -> "array[int]":
        sort = _function("sort_by_digit", "void *, uint64_t, void *, void *, uint64_t")
        pairs = self._unsorted
        spare = _zeros(len(self._unsorted))
        for shift in range(_HALF, 2 * _HALF, _DIGIT_BITS) if pairs else ():
            places = _zeros(1 << _DIGIT_BITS)
            sort(ffi.from_buffer(pairs), len(pairs), ffi.from_buffer(spare), ffi.from_buffer(places), shift)
            pairs, spare = spare, pairs
        self._unsorted = pairs
        return pairs

    def _position(self, key: int) -> int:
        return bisect_left(self._pairs, key - self._lowest << _HALF)

    def between(self, start: int, end: int, most: int | None = None) -> list[tuple[int, int]]:
        """By key. Equal keys are in the order in which they were found."""
        pairs = self._pairs
        lowest = self._lowest
        origin = self._origin
        first = bisect_left(pairs, start - lowest << _HALF)
        stop = end - lowest << _HALF
        if first == len(pairs) or pairs[first] >= stop:
            return []
        last = bisect_left(pairs, stop, first, len(pairs) if most is None else min(first + most, len(pairs)))
        return [((pair >> _HALF) + lowest, (pair & _LOWER_HALF) + origin) for pair in pairs[first:last]]

    def places(self, start: int, end: int) -> Iterator[int]:
        """As `between`, for a caller that may stop at the first of many."""
        for position in range(self._position(start), self._position(end)):
            yield (self._pairs[position] & _LOWER_HALF) + self._origin

    def has(self, key: int) -> bool:
        return self._position(key) < self._position(key + 1)

    def keys(self) -> list[int]:
        """Sorted, and each once."""
        return [
            key + self._lowest for key in dict.fromkeys(memoryview(self._pairs).cast("B").cast("I")[1::2])
        ]


def numbered(keys: memoryview) -> "array[int]":
    """Each key of 32 bits, with its position for a place."""
    pairs = _zeros(len(keys))
    halves = memoryview(pairs).cast("B").cast("I")
    halves[0::2] = array("I", range(len(keys)))
    halves[1::2] = keys
    return pairs


def hash_stems(pairs: "array[int]", strings: bytes) -> "array[int]":
    """Each key, which is where a name starts, becomes a hash of that name up to any dot or version."""
    hash_them = _function("hash_stems", "void *, uint64_t, const char *, uint64_t")
    hash_them(ffi.from_buffer(pairs), len(pairs), strings, len(strings))
    return pairs


@lru_cache(maxsize=256)  # Each name is sought in every file.
def stem_hash(name: bytes) -> int:
    return hash_stems(_zeros(1), name)[0] >> _HALF


def scan(
    elf: ElfFile,
    routine: str,
    spans: Iterable[tuple[int, int]],
    code: range,
    on_chunk: Callable[[int], None] | None = None,
    origin: int | None = None,
) -> list[PairIndex]:
    """For each `Kind`, the addresses that one of scanner.c's routines finds in the spans, and where.

    Data that lies beyond gigabytes of static arrays needs an `origin` of its own.
    """
    segments = [segment for segment in elf.segments if segment.type == PT_LOAD]
    lowest = min((segment.address for segment in segments), default=0) // _PAGE_OF_ADRP * _PAGE_OF_ADRP
    highest = max((segment.address + segment.memory_size for segment in segments), default=0)
    origin = lowest if origin is None else origin
    room = mmap.mmap(-1, 8 * len(Kind) * _CHUNK)
    out = memoryview(room)
    buffer = ffi.from_buffer(room)
    if not 0 <= code.start - lowest <= code.stop - lowest <= _LOWER_HALF:
        code = range(lowest, lowest)
    given = [lowest, min(highest - lowest, _LOWER_HALF), code.start - lowest, code.stop - lowest]
    given += [elf.type == ET_EXEC, int(ffi.cast("uintptr_t", buffer)), _CHUNK]
    state = array("Q", given) + _zeros(len(Kind) + _REGISTER_WORDS)
    run = _function(routine, "void *, void *, uint64_t, uint64_t")
    found = [_zeros(0) for _ in Kind]
    for start, end in spans:
        if start < origin or end - origin > _LOWER_HALF:
            raise UnreadableError("has over 4 GB of code, or of data in one section, which is past the limit")
        before = bytes(_MARGIN)
        for at in range(start, end, _CHUNK):
            if not (data := elf.loaded(at, min(_CHUNK + _MARGIN, end - at))):
                break
            if on_chunk:
                on_chunk(at)
            padded = before + data + bytes(_MARGIN)
            run(
                ffi.from_buffer(state), ffi.from_buffer(padded) + _MARGIN, min(len(data), _CHUNK), at - origin
            )
            before = padded[_CHUNK : _CHUNK + _MARGIN].ljust(_MARGIN)
            for kind, pairs in enumerate(found):
                pairs.frombytes(out[8 * kind * _CHUNK :][: 8 * state[len(given) + kind]])
                state[len(given) + kind] = 0
    return [PairIndex(pairs, lowest, origin) for pairs in found]
