"""One search of all of a file's code for the bytes that may refer to an address.

Nothing is decoded, so a few of the finds are parts of other instructions. None is missed.
"""

import re
import struct
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import cached_property

from hwmon.kernel.aarch64.displace import signed_field
from hwmon.symbols.binary import Binary, per_binary
from hwmon.symbols.code.pointers import pointers_of
from hwmon.symbols.elf.reader import EM_X86_64, ET_EXEC
from hwmon.triggers.patch.planning.pieces import layout_of, pairs_between

Pairs = list[tuple[int, int]]
"""Sorted pairs of an address and a place that refers to it."""

_INT32 = struct.Struct("<i")
_FROM_RIP = rb"[\x05\x0d\x15\x1d\x25\x2d\x35\x3d]"
# What stands before four bytes that are a number, and before those that are the address of a table.
_NO_DISTANCE = rb"(?<![\xe8\xe9]...)(?<![\x89\x8b\x8d]" + _FROM_RIP + b"...)"
_INDEXED_BY_8 = rb"[\xc5\xcd\xd5\xdd\xe5\xed\xf5\xfd]"
# The last opcode byte of the usual ways to read memory: mov, movzx, movsx, cmp, arithmetic and vector loads.
_LOADS = rb"[\x8a\x8b\xb6\xb7\xbe\xbf\x63\x38-\x3b\x80\x81\x83\x02\x03\x23\x32\x33\x10\x28\x6e\x6f\x7e\xf6]"
_NO_BRANCH = rb"(?<!\x0f[\x80-\x8f].)(?<![\xe8\xe9]..)"
_ARM_PAIR_DISTANCE = 64
_BLOCK = 1 << 16
_SHARE_WORTH_A_FULL_SEARCH = 0.1


def _byte_class(low: int, high: int) -> bytes:
    return b"[" + b"".join(b"\\x%02x" % (value & 0xFF) for value in range(low, high + 1)[:256]) + b"]"


def _upper_bytes(numbers: range) -> tuple[bytes, bytes]:
    """Patterns for the third and the fourth byte of any of them."""
    low, high = numbers.start, max(numbers.stop - 1, numbers.start)
    return _byte_class(low >> 16, high >> 16), _byte_class(low >> 24, high >> 24)


class Mentions:
    """On x86-64 the place is that of the 32-bit field, and on arm64 that of the instruction."""

    def __init__(self, binary: Binary) -> None:
        self._binary, self._elf = binary, binary.elf
        self._pointers = pointers_of(binary)
        self._code = self._pointers.code
        self._numbers_by_block: dict[int, Pairs] = {}

    def _sections(self) -> Iterator[tuple[int, bytes]]:
        return ((start, self._elf.loaded(start, end - start)) for start, end in self._pointers.code_spans)

    def _relative(self, *openings: bytes) -> Iterator[tuple[int, int]]:
        """The distances that follow one of `openings`. Their top byte rules most false finds out."""
        reach = max(s.address + s.memory_size for s in self._elf.segments) - self._code.start >> 24
        distance = b"(?=..." + _byte_class(-reach - 1, reach) + b")"
        read = _INT32.unpack_from
        for start, code in self._sections():
            for opening in openings:
                for at in map(re.Match.end, re.finditer(opening + distance, code, re.DOTALL)):
                    yield start + at + 4 + read(code, at)[0], start + at

    def _absolute(self, pattern: bytes, field_before_end: int, wanted: range) -> Pairs:
        """The 32-bit numbers that start so many bytes before the end of a match, and are in a range."""
        if self._elf.type != ET_EXEC:  # Position-independent code has no such addresses.
            return []
        found = [
            (_INT32.unpack_from(code, at - field_before_end)[0], start + at - field_before_end)
            for start, code in self._sections()
            for at in map(re.Match.end, re.finditer(pattern, code, re.DOTALL))
        ]
        return sorted(pair for pair in found if pair[0] in wanted)

    def _numbers(self, wanted: range) -> Pairs:
        """The search is for their third byte, which is the rarest."""
        third, top = _upper_bytes(wanted)
        return self._absolute(third + b"(?=" + top + b")(?<=...)" + _NO_DISTANCE, 3, wanted)

    def _numbers_between(self, start: int, end: int) -> Pairs:
        """A large program has a million such numbers, so at first only those for one block are sought."""
        blocks = range(start // _BLOCK, (end - 1) // _BLOCK + 1)
        searched = len(self._numbers_by_block.keys() | blocks) * _BLOCK
        if searched > _SHARE_WORTH_A_FULL_SEARCH * len(self._code):
            return pairs_between(self._all_numbers, start, end)
        for block in set(blocks).difference(self._numbers_by_block):
            self._numbers_by_block[block] = self._numbers(range(block * _BLOCK, (block + 1) * _BLOCK))
        return [pair for block in blocks for pair in pairs_between(self._numbers_by_block[block], start, end)]

    @cached_property
    def _all_numbers(self) -> Pairs:
        return self._numbers(self._code)

    @cached_property
    def branches(self) -> Pairs:
        """The calls, jumps and branches of x86-64 with 32-bit distances, into the middle of another piece."""
        pieces = layout_of(self._binary).pieces
        starts, bounds = {piece.start for piece in pieces}, [bound for piece in pieces for bound in piece]
        return sorted(
            (target, place)
            for target, place in self._relative(b"\xe8", b"\xe9", b"\x0f[\x80-\x8f]")
            if target not in starts and bisect_right(bounds, target) != bisect_right(bounds, place)
        )

    @cached_property
    def calls(self) -> Pairs:
        """The direct calls of x86-64."""
        return sorted(self._relative(b"\xe8"))

    def computed_between(self, start: int, end: int) -> Pairs:
        """Where an address of this code is computed, or is given as a number. Unsorted."""
        numbers = self._numbers_between(start, end) if self._elf.machine == EM_X86_64 else []
        return pairs_between(self._computed, start, end) + numbers

    @cached_property
    def _computed(self) -> Pairs:
        is_x86 = self._elf.machine == EM_X86_64
        return sorted(self._relative(b"\x8d" + _FROM_RIP)) if is_x86 else self._arm[0]

    @cached_property
    def loaded(self) -> Pairs:
        """Where the code, or a pointer to it, is read. An immediate operand shifts the address a little."""
        is_x86 = self._elf.machine == EM_X86_64
        found = self._relative(_LOADS + _FROM_RIP + _NO_BRANCH) if is_x86 else self._arm[1]
        return sorted(pair for pair in found if pair[0] in self._code or pair[0] in self._pointers.to_code)

    @cached_property
    def _table_starts(self) -> list[int]:
        end = max(segment.address + segment.file_size for segment in self._elf.segments)
        data = range(self._code.stop, end)
        indexed = self._absolute(_INDEXED_BY_8 + b"(?=..%b%b)" % _upper_bytes(data), 0, data)
        return sorted({address for address, _ in self._computed + indexed} | {self._code.start, end})

    def room_at(self, address: int) -> int:
        """How many bytes there are up to the next thing that the code refers to."""
        index = bisect_right(self._table_starts, address)
        return self._table_starts[index] - address if index < len(self._table_starts) else 0

    def relative_table(self, address: int, size: int) -> list[int]:
        """Where a switch leads, if a table of distances from `address` is there."""
        targets, low, high = [], self._code.start, self._code.stop
        data = self._elf.loaded(address, min(size, 1 << 18))
        for distance in memoryview(data[: len(data) // 4 * 4]).cast("i"):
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

    @cached_property
    def _arm(self) -> tuple[Pairs, Pairs]:
        """What is computed, and what is loaded."""
        computed, loaded = [], []
        pages = {address & ~0xFFF for address in self._pointers.to_code}
        for start, code in self._sections():
            words = memoryview(code[: len(code) // 4 * 4]).cast("I")
            # By the top byte: adr and adrp, and the literal loads.
            for found in re.finditer(
                rb"[\x10\x30\x50\x70\x90\xb0\xd0\xf0\x18\x58\x98\x1c\x5c\x9c]", code[3::4]
            ):
                index = found.start()
                word, here = words[index], start + 4 * index
                offset = signed_field(word, 5, 19) << 2
                if word & 0x08000000:
                    loaded.append((here + offset, here))
                elif not word >> 31:
                    computed.append((here + offset + (word >> 29 & 3), here))
                else:
                    page = (here & ~0xFFF) + (offset + (word >> 29 & 3) << 12)
                    if page in pages or self._code.start - 0xFFF <= page < self._code.stop:
                        for step, low, is_load in _uses_of_page(words[index : index + _ARM_PAIR_DISTANCE]):
                            (loaded if is_load else computed).append((page + low, here + 4 * step))
        return sorted(computed), loaded


def _uses_of_page(words: memoryview) -> Iterator[tuple[int, int, bool]]:
    """After an adrp, each add or load that supplies the low bits: its index, those, and whether it loads."""
    register = words[0] & 31
    for index in range(1, len(words)):
        word = words[index]
        is_add, is_load = word >> 22 == 0x244, word & 0x3B000000 == 0x39000000 and bool(word >> 22 & 3)
        if (is_add or is_load) and word >> 5 & 31 == register:
            scale = 0 if is_add else 4 if word & 0x04800000 == 0x04800000 else word >> 30
            yield index, (word >> 10 & 0xFFF) << scale, is_load
        sets_register = is_add or (is_load and not word & 0x04000000) or word & 0x1F000000 == 0x10000000
        if sets_register and word & 31 == register:
            return


@per_binary
def mentions_of(binary: Binary) -> Mentions:
    return Mentions(binary)
