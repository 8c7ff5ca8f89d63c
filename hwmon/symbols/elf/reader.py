"""An ELF file's headers and bytes. Every read is checked against the size of the file.

This is on the start-up path, where importing pyelftools would cost as much as all the rest.
"""

import errno
import os
import stat
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any, NamedTuple

MAGIC = b"\x7fELF"
EM_X86_64, EM_AARCH64 = 62, 183
ET_EXEC = 2
PT_LOAD, PT_DYNAMIC, PT_NOTE, PT_GNU_EH_FRAME = 1, 2, 4, 0x6474E550
DT_STRTAB, DT_STRSZ, DT_SONAME = 5, 10, 14
_DT_FLAGS_1, _DF_1_PIE = 0x6FFFFFFB, 0x8000000
_PF_X, _PF_W = 1, 2
_SHT_NOBITS = 8
_SHF_COMPRESSED = 0x800
_NT_GNU_BUILD_ID = 3
_OUT_OF_RESOURCES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM)

_HEADER = struct.Struct("<16xHH12xQQ8xH2xHH")
_SEGMENT = struct.Struct("<IIQQ8xQQ8x")
_SECTION = struct.Struct("<IIQQQQI20x")
_DYNAMIC = struct.Struct("<qQ")

Identity = tuple[int, int, int, int]


class UnreadableError(Exception):
    """A file that cannot be used. The message completes a sentence that begins with its path."""


class CorruptError(UnreadableError):
    """A file that failed a check."""

    def __init__(self, finding: str) -> None:
        super().__init__(f"is truncated or corrupt: {finding}")


DAMAGE = (UnreadableError, FileNotFoundError, NotADirectoryError, PermissionError, ProcessLookupError)
"""What is wrong with a file or with the way to it. Anything else is a bug of ours, or a limit."""


@contextmanager
def reading_a_file() -> Iterator[None]:
    """Blame the file for a failed system call, unless hwmon ran out of descriptors or memory."""
    try:
        yield
    except OSError as error:
        if error.errno in _OUT_OF_RESOURCES:
            raise
        raise UnreadableError(f"cannot be read: {error.strerror}") from error


class Segment(NamedTuple):
    type: int
    flags: int
    offset: int
    address: int
    file_size: int
    memory_size: int

    @property
    def is_code(self) -> bool:
        return self.type == PT_LOAD and bool(self.flags & _PF_X)

    @property
    def is_writable(self) -> bool:
        return bool(self.flags & _PF_W)

    def holds(self, address: int) -> bool:
        return self.type == PT_LOAD and 0 <= address - self.address < self.memory_size


class Section(NamedTuple):
    name_offset: int
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int

    @property
    def is_compressed(self) -> bool:
        return bool(self.flags & _SHF_COMPRESSED)


def identity(status: os.stat_result) -> Identity:
    """What changes when a file is replaced or rewritten."""
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


def string_at(table: bytes, offset: int) -> str:
    end = table.find(0, offset)
    if end < 0:
        raise CorruptError("a name lies beyond the end of its table")
    return table[offset:end].decode(errors="replace")


def record_at(layout: struct.Struct, data: bytes, position: int = 0) -> tuple[Any, ...]:
    if position + layout.size > len(data):
        raise CorruptError("a record lies beyond the end of its section")
    return layout.unpack_from(data, position)


def records(layout: struct.Struct, data: bytes) -> Iterator[tuple[Any, ...]]:
    if len(data) % layout.size:
        raise CorruptError("a table ends in the middle of an entry")
    return layout.iter_unpack(data)


def find_all(data: bytes, needle: bytes) -> Iterator[int]:
    position = data.find(needle)
    while position >= 0:
        yield position
        position = data.find(needle, position + 1)


class Contents:
    """Bytes in memory."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self.size = len(data)

    def read(self, offset: int, size: int) -> bytes:
        data = self._fetch(offset, size) if 0 <= offset <= offset + size <= self.size else None
        if data is None or len(data) != size:
            raise CorruptError("it refers to bytes beyond its end")
        return data

    def is_unchanged(self) -> bool:
        return True

    def _fetch(self, offset: int, size: int) -> bytes:
        return self._data[offset : offset + size]


class FileContents(Contents):
    """An open file. Not a mapping, which would raise SIGBUS if a build truncated the file."""

    _descriptor = -1

    def __init__(self, path: str) -> None:
        with reading_a_file():
            if not stat.S_ISREG(os.stat(path).st_mode):
                raise UnreadableError("is not a regular file")
            self._descriptor = os.open(path, os.O_RDONLY)
            status = os.fstat(self._descriptor)
        self.size = status.st_size
        self._changed_at = status.st_ctime_ns

    def is_unchanged(self) -> bool:
        """Since it was opened."""
        with suppress(OSError):
            status = os.fstat(self._descriptor)
            return (status.st_size, status.st_ctime_ns) == (self.size, self._changed_at)
        return False

    def _fetch(self, offset: int, size: int) -> bytes:
        try:
            return os.pread(self._descriptor, size, offset)
        except OSError:
            with reading_a_file():  # Entering it for each read would take longer than the read.
                raise

    def __del__(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)


class ElfFile:
    """A 64-bit little-endian ELF file. Addresses are the file's own, as nm prints them."""

    def __init__(self, contents: Contents) -> None:
        self.contents = contents
        start = contents.read(0, min(contents.size, 6))
        if not start:
            raise UnreadableError("is empty, and so not an ELF file")
        if not start.startswith(MAGIC):
            raise UnreadableError("is not an ELF file")
        if start[4:] != b"\2\1":
            raise UnreadableError("is not a 64-bit little-endian ELF file")
        header = _HEADER.unpack(contents.read(0, _HEADER.size))
        self.type, self.machine, segments_at, self._sections_at, segment_count = header[:5]
        self._section_count, self._names_index = header[5:]
        table = contents.read(segments_at, segment_count * _SEGMENT.size)
        self.segments = [Segment(*fields) for fields in _SEGMENT.iter_unpack(table)]
        loaded = (segment for segment in self.segments if segment.type == PT_LOAD)
        self._stored_spans = [(each.address, each.address + each.file_size, each.offset) for each in loaded]

    @cached_property
    def section_list(self) -> list[Section]:
        table = self.contents.read(self._sections_at, self._section_count * _SECTION.size)
        return [Section(*fields) for fields in _SECTION.iter_unpack(table)]

    @cached_property
    def sections(self) -> dict[str, Section]:
        """The sections that have bytes in this file."""
        if not self.section_list:
            return {}
        names = self.stored(self.section_at(self._names_index))
        present = (section for section in self.section_list if section.type != _SHT_NOBITS)
        return {string_at(names, section.name_offset): section for section in present}

    def section_at(self, index: int) -> Section:
        if index >= len(self.section_list):
            raise CorruptError("it refers to a section that it does not have")
        return self.section_list[index]

    def stored(self, section: Section | None) -> bytes:
        """A section's bytes as they are in the file; none for a missing section."""
        return self.contents.read(section.offset, section.size) if section else b""

    def loaded(self, address: int, size: int) -> bytes:
        """The bytes at an address, cut short at the end of their segment."""
        for start, end, offset in self._stored_spans:
            if start <= address < end:
                return self.contents.read(offset + address - start, min(size, end - address))
        return b""

    def is_code(self, address: int) -> bool:
        return any(segment.is_code and segment.holds(address) for segment in self.segments)

    def segment_bytes(self, segment_type: int) -> Iterator[bytes]:
        for segment in self.segments:
            if segment.type == segment_type:
                yield self.contents.read(segment.offset, segment.file_size)

    @cached_property
    def dynamic(self) -> dict[int, int]:
        tags = dict(records(_DYNAMIC, next(self.segment_bytes(PT_DYNAMIC), b"")))
        if (DT_STRTAB in tags or DT_SONAME in tags) and not (DT_STRTAB in tags and DT_STRSZ in tags):
            raise CorruptError("its dynamic section does not say where its names are")
        return tags

    @property
    def is_library(self) -> bool:
        return self.type != ET_EXEC and not self.dynamic.get(_DT_FLAGS_1, 0) & _DF_1_PIE

    @cached_property
    def soname(self) -> str:
        if DT_SONAME not in self.dynamic:
            return ""
        return string_at(self.loaded(self.dynamic[DT_STRTAB] + self.dynamic[DT_SONAME], 4096), 0)

    @cached_property
    def build_id(self) -> str:
        for notes in self.segment_bytes(PT_NOTE):
            for owner in find_all(notes, struct.pack("<I4s", _NT_GNU_BUILD_ID, b"GNU")):
                size = int.from_bytes(notes[owner - 4 : owner], "little")
                return notes[owner + 8 : owner + 8 + size].hex()
        return ""


def describe_damage(path: str, error: Exception) -> str:
    """`error` is one of DAMAGE."""
    if isinstance(error, OSError):
        return f"{path} cannot be read: {error.strerror}"
    return f"{path} {error}"
