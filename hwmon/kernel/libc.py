"""The C library, with the one errno check."""

import os
from collections.abc import Callable
from typing import Any, TypeVar

from hwmon.kernel import _ffi

ffi: Any = _ffi.ffi
lib: Any = ffi.dlopen(None)

MACHINE = os.uname().machine
PAGE_SIZE = os.sysconf("SC_PAGE_SIZE")
_RETRIES = 4

T = TypeVar("T")


def last_error() -> OSError:
    return OSError(ffi.errno, os.strerror(ffi.errno))


def checked(result: int) -> int:
    if result == -1:
        raise last_error()
    return result


def retry(step: Callable[..., T], *arguments: object) -> T:
    """For a step that leaves the target broken if it is skipped: a failure may be a passing shortage."""
    for _ in range(_RETRIES):
        try:
            return step(*arguments)
        except (ProcessLookupError, ChildProcessError):
            raise
        except (OSError, MemoryError):
            continue
    return step(*arguments)


def syscall(number: int, *arguments: int | bytearray) -> int:
    """Make a system call; a bytearray is passed as a pointer to it."""
    passed = [ffi.cast("long", a) if isinstance(a, int) else ffi.from_buffer(a) for a in arguments]
    return checked(lib.syscall(number, *passed))


def address_of(buffer: bytearray) -> int:
    """Valid while `buffer` lives and keeps its size."""
    return int(ffi.cast("unsigned long", ffi.from_buffer(buffer)))


def view(address: int, size: int) -> memoryview:
    return memoryview(ffi.buffer(ffi.cast("char *", address), size))
