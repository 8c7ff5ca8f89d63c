"""What a futex is a part of, and which thread holds that. The C library's structures tell."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from hwmon.session.sampling.libraries import is_c_library, is_openmp_runtime
from hwmon.session.sampling.taking.reasons import FUTEX, OPERATION_BITS
from hwmon.session.sampling.taking.stacks import NO_CODE
from hwmon.symbols.elf.reader import DAMAGE
from hwmon.symbols.unwinding.places import CodePlace, Stack

_FRAMES_CHECKED = 3
_MUTEX_OWNER = 8
"""The offset of `__owner` in glibc's pthread_mutex_t."""
_WRITER = 24
"""The offset of `__cur_writer` in glibc's pthread_rwlock_t."""
_WAIT_BITSET = 9
_RWLOCK_FUTEXES = 8
"""A pthread_rwlock_t has its two futexes in the 8 bytes at this offset."""
_RWLOCK_STATES = (2, 3)
"""What those futexes hold while a thread waits. musl's hold other values."""
_LOW_WORD = 0xFFFFFFFF
_CONTENDED_IN_LIBGOMP = 0xFFFFFFFF
"""libgomp's locks jump to a function without a name, as its barriers do, but those never hold -1."""


class Futex(NamedTuple):
    """`address` is that of the whole object. `owner_at` is where the id of a holder stands, or 0."""

    reason: str
    address: int
    owner_at: int = 0


def futex_in(stack: Stack, reason: str, arguments: Sequence[int]) -> Futex:
    """What a thread that sleeps in futex(2) waits for. `reason` is what the call alone tells."""
    address = arguments[0]
    expected = arguments[2] & _LOW_WORD
    names = " ".join(map(_symbol_at, stack[:_FRAMES_CHECKED]))
    # On arm64 glibc's rwlocks sleep in a function without a frame, so their own names are not known.
    has_lost_caller = stack[1:2] == (NO_CODE,) and is_c_library(stack[0].object)
    is_like_rwlock = has_lost_caller and arguments[1] & OPERATION_BITS == _WAIT_BITSET
    if ("pthread_rwlock" in names or is_like_rwlock) and expected in _RWLOCK_STATES:
        start = address - address % 8 - _RWLOCK_FUTEXES
        return Futex("lock", start, start + _WRITER)
    if "pthread_mutex" in names or reason == "lock":
        return Futex("lock", address, address + _MUTEX_OWNER)
    if is_openmp_runtime(stack[0].object) and expected == _CONTENDED_IN_LIBGOMP:
        return Futex("lock", address)
    # Of the waits that have no name in a stripped glibc, a join expects a thread's id, and a semaphore 0.
    in_library = [place for place in stack[:_FRAMES_CHECKED] if is_c_library(place.object)]
    is_nameless = bool(in_library) and not any(map(_symbol_at, in_library))
    return Futex("lock" if is_nameless and not expected else FUTEX, address)


@lru_cache(maxsize=4096)
def _symbol_at(place: CodePlace) -> str:
    with suppress(*DAMAGE):
        if place.binary and (symbols := place.binary.names_at(place.address)):
            return symbols[0].name
    return ""
