"""The ELF objects that a process has mapped, opened as the process sees them."""

import contextlib
import os
from collections.abc import Sequence
from typing import NamedTuple

from hwmon.kernel import procfs
from hwmon.kernel.libc import PAGE_SIZE
from hwmon.kernel.procfs import DELETED, Mapping
from hwmon.symbols.binary import Binary
from hwmon.symbols.elf.reader import DAMAGE, PT_LOAD, UnreadableError, describe_damage, reading_a_file
from hwmon.symbols.process.file_cache import VDSO, SymbolFiles


class Loaded(NamedTuple):
    """A binary in a process. `bias` is what the loader added to the file's addresses."""

    binary: Binary
    bias: int
    is_program: bool

    def in_process(self, file_address: int) -> int:
        return file_address + self.bias

    def in_file(self, address: int) -> int:
        return address - self.bias


def read_program(pid: int) -> str:
    return procfs.executable(pid).removesuffix(DELETED)


def code_of_files(maps: procfs.Maps) -> list[Mapping]:
    return [m for m in maps.code() if m.path.startswith("/") or m.path == VDSO]


def is_whole(loaded: Loaded, inode: int, mappings: Sequence[Mapping]) -> bool:
    """Whether its data is mapped too, as a loader does it. V8 and others map just some code again."""
    for segment in loaded.binary.elf.segments:
        if segment.type == PT_LOAD and segment.file_size and not segment.is_code:
            mapping = procfs.mapping_at(mappings, address := loaded.in_process(segment.address))
            if not mapping or (mapping.inode, mapping.offset_of(address)) != (inode, segment.offset):
                return False
    return True


def load(pid: int, mapping: Mapping, is_program: bool, files: SymbolFiles) -> Loaded | str:
    """The object behind a mapping, or a line that says why it cannot be read."""
    try:
        if mapping.path == VDSO:
            binary = files.vdso()
        else:
            with reading_a_file():
                source = _source(pid, mapping, is_program)
            binary = files.open(source, mapping.path, f"/proc/{pid}/root")
        for segment in binary.elf.segments:
            first_page = segment.offset - segment.offset % PAGE_SIZE
            overlaps = (
                first_page < mapping.offset_of(mapping.end)
                and mapping.offset < segment.offset + segment.file_size
            )
            if segment.is_code and overlaps:
                bias = mapping.start - mapping.offset + segment.offset - segment.address
                return Loaded(binary, bias, is_program)
        raise UnreadableError("has no code where the process has mapped it")
    except DAMAGE as error:
        return describe_damage(mapping.path, error)


def _source(pid: int, mapping: Mapping, is_program: bool) -> str:
    """A path to the very file that is mapped, though its name may now be another's."""
    if is_program and os.path.exists(f"/proc/{pid}/exe"):
        return f"/proc/{pid}/exe"
    inside = f"/proc/{pid}/root{mapping.path}"
    for path in (inside, mapping.path):
        if os.path.exists(path) and os.stat(path).st_ino == mapping.inode:
            return path
    link = f"/proc/{pid}/map_files/{mapping.start:x}-{mapping.end:x}"
    if os.path.exists(link):  # following it takes CAP_CHECKPOINT_RESTORE
        return link
    if os.readlink(link).endswith(DELETED):
        for descriptor in (
            entry.path for entry in os.scandir(f"/proc/{pid}/fd")
        ):  # A memfd has no other name.
            with contextlib.suppress(OSError):
                if (
                    os.readlink(descriptor) == mapping.path + DELETED
                    and os.stat(descriptor).st_ino == mapping.inode
                ):
                    return descriptor
        raise UnreadableError("was deleted or replaced after it was loaded, and only root can still read it")
    return inside  # overlayfs can show one inode number in the maps and another in stat
