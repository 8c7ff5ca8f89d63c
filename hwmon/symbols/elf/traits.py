"""What must be known about a program before it is traced."""

import os
from typing import NamedTuple

from hwmon.symbols.elf import reader
from hwmon.symbols.elf.reader import ElfFile, FileContents, Identity

# gcc links a sanitizer's shared runtime. clang links it statically, and exports its entry points.
_LEAK_SANITIZER = (
    b"libasan.so",
    b"liblsan.so",
    b"__asan_init\0",
    b"__lsan_init\0",
    b"__lsan_do_leak_check\0",
)


class Traits(NamedTuple):
    """`bits` is 0 for a file that is not ELF."""

    bits: int = 0
    uses_ptrace: bool = False
    leak_sanitizer: bool = False


_known: dict[Identity, Traits] = {}


def program_traits(path: str) -> Traits:
    """A file that cannot be read has no traits."""
    try:
        with reader.reading_a_file():
            key = reader.identity(os.stat(path))
        if key not in _known:
            _known[key] = _read_traits(FileContents(path))
        return _known[key]
    except reader.DAMAGE:
        return Traits()


def _read_traits(contents: FileContents) -> Traits:
    start = contents.read(0, 5)
    if not start.startswith(reader.MAGIC):
        return Traits()
    if start[4] == 1:
        return Traits(bits=32)
    elf = ElfFile(contents)
    strings = (
        elf.loaded(elf.dynamic[reader.DT_STRTAB], elf.dynamic[reader.DT_STRSZ])
        if {reader.DT_STRTAB, reader.DT_STRSZ} <= elf.dynamic.keys()
        else b""
    )
    sanitized = b"san" in strings and any(name in strings for name in _LEAK_SANITIZER)
    # A static sanitizer runtime defines a ptrace of its own, to intercept it.
    traces = b"\0ptrace\0" in strings and b"__interceptor_ptrace\0" not in strings
    return Traits(bits=64, uses_ptrace=traces, leak_sanitizer=sanitized)
