"""Memory that hwmon shares with a target. It outlasts the target's exec or death."""

import functools
import mmap
import os
import struct

from hwmon.kernel import libc, process
from hwmon.kernel.arch import arch
from hwmon.triggers.patch.runtime.layout import Structure, size_of, view

FILE_NAME = "/memfd:hwmon"
SYS_set_robust_list = 273 if libc.MACHINE == "x86_64" else 99
_ROBUST_HEAD = struct.Struct("QqQ")


class SharedMemory:
    """Our mapping of a descriptor, which may be closed afterwards."""

    def __init__(self, fd: int, size: int, protection: int = mmap.PROT_READ | mmap.PROT_WRITE) -> None:
        self.size = size
        self.address = libc.syscall(arch.SYS_mmap, 0, size, protection, mmap.MAP_SHARED, fd, 0)

    def at(self, offset: int, structure: type[Structure]) -> Structure:
        return view(self._checked(offset, size_of(structure)), structure)

    def bytes_at(self, offset: int, size: int) -> memoryview:
        return libc.view(self._checked(offset, size), size)

    def _checked(self, offset: int, size: int) -> int:
        """The target can write here too, so an offset that it gave cannot be trusted."""
        if not (self.address and 0 <= offset <= self.size - size):
            raise IndexError(offset)
        return self.address + offset

    def close(self) -> None:
        address = self.address
        self.address = 0
        if address:
            libc.syscall(arch.SYS_munmap, address, self.size)


def new_file(size: int) -> int:
    """Only the pages that are touched take memory."""
    fd = process.memory_file()
    try:
        os.ftruncate(fd, size)
    except OSError:
        os.close(fd)
        raise
    return fd


class SignOfLife:
    """A word that holds our id for as long as we live, however we die. Probes do nothing without it.

    To the kernel it is a robust futex of ours (handle_futex_death). Python itself uses none.
    """

    def __init__(self) -> None:
        self.fd = new_file(libc.PAGE_SIZE)
        word = SharedMemory(self.fd, libc.PAGE_SIZE)
        self._list = bytearray(_ROBUST_HEAD.size + 8)
        head = libc.address_of(self._list)
        entry = head + _ROBUST_HEAD.size
        self._list[:] = _ROBUST_HEAD.pack(entry, word.address - entry, 0) + struct.pack("Q", head)
        libc.syscall(SYS_set_robust_list, head, _ROBUST_HEAD.size)
        word.bytes_at(0, 4).cast("I")[0] = os.getpid()


sign_of_life = functools.cache(SignOfLife)
