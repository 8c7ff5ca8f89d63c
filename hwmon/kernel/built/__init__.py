"""Machine code that tools/generate_machine_code.py has built, so that installing needs no compiler."""

import functools
import mmap
import os

from hwmon.kernel.built._index import SYMBOLS
from hwmon.kernel.libc import MACHINE, syscall

_SYS_mmap = 9 if MACHINE == "x86_64" else 222


def _path(name: str, machine: str) -> str:
    return os.path.join(os.path.dirname(__file__), f"{name}-{machine}.bin")


@functools.cache
def load(name: str, machine: str) -> tuple[bytes, dict[str, int]]:
    """The code, and the value of each of its global symbols."""
    with open(_path(name, machine), "rb", buffering=0) as file:
        return file.read(), SYMBOLS[f"{name}-{machine}"]


@functools.cache
def functions_of(name: str) -> dict[str, int]:
    """Their addresses in this process. They are mapped from the file, as a hardened system may demand."""
    with open(_path(name, MACHINE), "rb", buffering=0) as file:
        size, protection = os.fstat(file.fileno()).st_size, mmap.PROT_READ | mmap.PROT_EXEC
        start = syscall(_SYS_mmap, 0, size, protection, mmap.MAP_PRIVATE, file.fileno(), 0)
    return {function: start + offset for function, offset in SYMBOLS[f"{name}-{MACHINE}"].items()}
