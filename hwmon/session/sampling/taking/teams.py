"""Put the stack of an OpenMP worker under the path that started its region.

The thread that starts a region runs its body too, or waits at its end. So a worker's stack gets the callers
that such a thread had when it was last seen in the same body.
"""

from hwmon.session.sampling.libraries import is_c_library, is_openmp_runtime, is_thread_start
from hwmon.session.sampling.taking.stacks import CUT
from hwmon.symbols.unwinding.places import Stack


class Teams:
    """Where the OpenMP regions of one process were started, as far as its samples have shown."""

    def __init__(self) -> None:
        self._callers: dict[tuple[str, int], Stack] = {}
        """The stack that last started each body, by the body's file and address."""
        self._starter = 0
        self._starter_seen_at = 0
        self._open: Stack = ()
        """The callers of the region that the starter was in when it was last seen."""
        self._is_waiting = False
        """Whether it was in no body then."""
        self._presumed: dict[tuple[str, int], Stack] = {}
        """For a body that no starter has been seen in, the region that one waited for while it ran."""

    def placed(self, tid: int, stack: Stack, when: int) -> Stack:
        """The stack, under the callers of its region if it is a worker's.

        A starter's stack is remembered. A worker that is in no body while no region is open keeps its own
        root.
        """
        entry = _runtime_entry(stack)
        if entry is None:
            if tid == self._starter:
                self._saw_starter(tid, when, (), is_waiting=False)
            return stack
        body = _body(stack, entry)
        if not _is_worker(stack, entry):
            self._saw_starter(tid, when, stack[entry + 1 :], is_waiting=not body)
            if body:
                self._callers[body] = stack[entry + 1 :]
            return stack
        callers = self._callers_of(body) if body else self._open
        return stack[: entry + 1] + callers if callers else stack

    def _saw_starter(self, tid: int, when: int, callers: Stack, is_waiting: bool) -> None:
        """A sample may be read after a later look has found the starter asleep, and must not undo that."""
        if when >= self._starter_seen_at:
            self._starter = tid
            self._starter_seen_at = when
            self._open = callers
            self._is_waiting = is_waiting

    def _callers_of(self, body: tuple[str, int]) -> Stack:
        callers = self._callers.get(body, ())
        if self._is_waiting and not callers:
            callers = self._presumed[body] = self._open
        elif self._is_waiting and callers[0].function == self._open[0].function:
            callers = self._open  # The same function has started it again, perhaps for another caller.
        return callers

    def placed_at_last(self, stack: Stack) -> Stack:
        """As `placed`, at the thread's end, for a worker that was seen in a body before any starter was."""
        entry = _runtime_entry(stack)
        if entry is None or not _is_worker(stack, entry) or not (body := _body(stack, entry)):
            return stack
        callers = self._callers.get(body) or self._presumed.get(body)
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


def _body(stack: Stack, entry: int) -> tuple[str, int] | None:
    """The file and the address of the first of the program's functions that the runtime has called."""
    called = next((place for place in reversed(stack[:entry]) if not is_openmp_runtime(place.object)), None)
    return (called.object, called.function) if called and not is_c_library(called.object) else None
