"""What must be known about a program before it is traced."""

import os
from typing import NamedTuple

from hwmon.symbols.elf import (
    DAMAGE,
    DT_STRSZ,
    DT_STRTAB,
    MAGIC,
    ElfFile,
    FileContents,
    Identity,
    identity,
    reading_a_file,
)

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
        with reading_a_file():
            key = identity(os.stat(path))
        if key not in _known:
            _known[key] = _read_traits(FileContents(path))
        return _known[key]
    except DAMAGE:
        return Traits()


def _read_traits(contents: FileContents) -> Traits:
    start = contents.read(0, 5)
    if not start.startswith(MAGIC):
        return Traits()
    if start[4] == 1:
        return Traits(bits=32)
    elf = ElfFile(contents)
    strings = (
        elf.loaded(elf.dynamic[DT_STRTAB], elf.dynamic[DT_STRSZ])
        if {DT_STRTAB, DT_STRSZ} <= elf.dynamic.keys()
        else b""
    )
    sanitized = b"san" in strings and any(name in strings for name in _LEAK_SANITIZER)
    # A static sanitizer runtime defines a ptrace of its own, to intercept it.
    traces = b"\0ptrace\0" in strings and b"__interceptor_ptrace\0" not in strings
    return Traits(bits=64, uses_ptrace=traces, leak_sanitizer=sanitized)
