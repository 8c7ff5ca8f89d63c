"""Compressed sections, unpacked in bounded memory."""

import lzma
import struct
import zlib

from hwmon.symbols.elf.reader import ElfFile, Section, UnreadableError, record_at

_MAX_SIZE = 2 << 30
# Debug information shrinks to about a fifth. A claim far beyond that is damage, or a bomb.
_MAX_RATIO = 200
_HEADER = struct.Struct("<I4xQ8x")
_GNU_HEADER = struct.Struct(">4xQ")
_ZLIB, _ZSTD = 1, 2
_CORRUPT = "has a corrupt compressed section"


def _limit(packed: bytes) -> int:
    return min(_MAX_SIZE, (1 << 20) + _MAX_RATIO * len(packed))


def debug_section(elf: ElfFile, name: str) -> Section | None:
    """`name` is info for .debug_info, which old tools compress into .zdebug_info."""
    return elf.sections.get(f".debug_{name}") or elf.sections.get(f".zdebug_{name}")


def is_packed(elf: ElfFile, section: Section) -> bool:
    return section.is_compressed or (section.size > 4 and elf.contents.read(section.offset, 4) == b"ZLIB")


def unpack_section(elf: ElfFile, section: Section | None) -> bytes:
    data = elf.stored(section)
    if section is None or not is_packed(elf, section):
        return data
    if section.is_compressed:
        (method, size), packed = record_at(_HEADER, data), data[_HEADER.size :]
    else:
        method, (size,), packed = _ZLIB, record_at(_GNU_HEADER, data), data[_GNU_HEADER.size :]
    if method not in (_ZLIB, _ZSTD):
        raise UnreadableError("has a section that is compressed with neither zlib nor zstd")
    if not 0 < size <= _limit(packed):
        raise UnreadableError(f"has a compressed section that claims {size} bytes, which is past the limit")
    unpacked = _unpack_zlib(packed, size) if method == _ZLIB else _unpack_zstd(packed, size)
    if len(unpacked) != size:
        raise UnreadableError(_CORRUPT)
    return unpacked


def _unpack_zlib(packed: bytes, size: int) -> bytes:
    try:
        return zlib.decompressobj().decompress(packed, size)
    except zlib.error as error:
        raise UnreadableError(_CORRUPT) from error


def _unpack_zstd(packed: bytes, size: int) -> bytes:
    import zstandard

    try:  # lld writes a frame for each of its threads.
        return zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True).read(size)
    except zstandard.ZstdError as error:
        raise UnreadableError(_CORRUPT) from error


def unpack_xz(packed: bytes) -> bytes:
    try:
        return lzma.LZMADecompressor(memlimit=128 << 20).decompress(packed, _limit(packed))
    except lzma.LZMAError as error:
        raise UnreadableError("has corrupt MiniDebugInfo") from error
