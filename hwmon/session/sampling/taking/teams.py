"""Put the stack of an OpenMP worker under the path that started its region.

The thread that starts a region runs its body too, or waits at its end. So a worker's stack gets the callers
that such a thread had when it was last seen in the same body.
"""

import os
import re
from functools import lru_cache

from hwmon.session.sampling.taking.stacks import CUT
from hwmon.symbols.unwinding.places import CodePlace, Stack

_RUNTIME = re.compile(r"lib(gomp|omp|iomp5)[-.]")
_THREAD_START = re.compile(r"(libc|libpthread|ld-musl)[-.]")
_C_LIBRARY = re.compile(r"(libc|libpthread|ld-linux|ld-musl)[-.]|\[(vdso|kernel)\]")


@lru_cache(maxsize=4096)
def is_openmp_runtime(path: str) -> bool:
    return bool(_RUNTIME.match(os.path.basename(path)))


@lru_cache(maxsize=4096)
def is_c_library(path: str) -> bool:
    return bool(_C_LIBRARY.match(os.path.basename(path)))


@lru_cache(maxsize=4096)
def is_thread_start(path: str) -> bool:
    """Whether that file has the outermost frames of a thread that is not the first."""
    return bool(_THREAD_START.match(os.path.basename(path)))


class Teams:
    """Those of one process."""

    def __init__(self) -> None:
        self._callers: dict[tuple[str, int], Stack] = {}
        """By the body's file and address."""
        self._starter = 0
        self._open: Stack = ()
        """The callers of the region that the starter was in when it was last seen."""
        self._last_waited_for: Stack = ()

    def placed(self, tid: int, stack: Stack) -> Stack:
        """A worker that is in no body while no region is open keeps its own root."""
        entry = _runtime_entry(stack)
        if entry is None:
            if tid == self._starter:
                self._open = ()
            return stack
        if not _is_worker(stack, entry):
            self._starter, self._open = tid, stack[entry + 1 :]
            if body := _body(stack, entry):
                self._callers[body.object, body.function] = self._open
            else:
                self._last_waited_for = self._open
            return stack
        if body := _body(stack, entry):
            callers = self._callers.get((body.object, body.function))
        else:
            callers = self._open
        return stack[: entry + 1] + callers if callers else stack

    def placed_at_last(self, stack: Stack) -> Stack:
        """For a worker that was seen in a body before any starter was, which may have been never."""
        entry = _runtime_entry(stack)
        if entry is None or not _is_worker(stack, entry) or not (body := _body(stack, entry)):
            return stack
        callers = self._callers.get((body.object, body.function), self._last_waited_for)
        return stack[: entry + 1] + callers if callers else stack


def is_worker_between_bodies(stack: Stack) -> bool:
    entry = _runtime_entry(stack)
    return entry is not None and _is_worker(stack, entry) and not _body(stack, entry)


def _runtime_entry(stack: Stack) -> int | None:
    """The position of the outermost frame in the runtime."""
    if stack[-1] is not CUT:
        for position in reversed(range(len(stack))):
            if is_openmp_runtime(stack[position].object):
                return position
    return None


def _is_worker(stack: Stack, entry: int) -> bool:
    return all(is_thread_start(place.object) for place in stack[entry + 1 :])


def _body(stack: Stack, entry: int) -> CodePlace | None:
    """The first of the program's code that the runtime has called."""
    called = next((place for place in reversed(stack[:entry]) if not is_openmp_runtime(place.object)), None)
    return called if called and not is_c_library(called.object) else None
