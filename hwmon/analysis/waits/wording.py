"""Short names for the causes and places of waiting, and for locks. All that these return is plain text."""

import functools
import re
from collections.abc import Mapping, Sequence

from hwmon.phrases import duration
from hwmon.result import CUT_SHORT, LEFT_OUT, NOT_SAMPLED, OPENMP_BARRIER, OPENMP_LOCK, UNKNOWN, Blocked, Lock

CAUSES: Mapping[str, str] = {
    "cpu": "on CPU",
    "runnable": "no CPU free",
    "lock": "lock",
    "condition": "condition",
    "io": "I/O",
    "poll": "poll",
    "sleep": "sleep",
    "hwmon": "hwmon",
    "other": "other",
}
"""A label for each field of `WallSplit`."""
WAITING_FOR: Mapping[str, str] = {
    "runnable": "for a CPU",
    "lock": "for a lock",
    "condition": "for other threads or processes",
    "io": "for I/O",
    "poll": "in a poll",
    "sleep": "in a sleep",
    "hwmon": "for hwmon",
    "other": "for an unknown reason",
}
"""What follows "waits" for each cause."""
PAGE_FAULT = "page fault"

_LIBRARY = re.compile(
    r"_[_a-z]|_IO_|pthread_|(sem|mtx|cnd|thrd)_[a-z]+$|<?(std|core|alloc|parking_lot(_core)?|lock_api)::"
    r"|(clone3?|start_thread|thread_start|syscall|(u|nano|clock_nano)?sleep|p?poll|p?select|epoll_p?wait2?"
    r"|[pf]?(read|write)v?(64)?|(send|recv)(to|from|m?msg)?|f(data)?sync|flock|fcntl(64)?|wait(pid|id|4)?)$"
)
"""The C library, and the standard libraries of C++ and Rust."""
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_WAITING_WORD = re.compile(
    r"wait|timed|timedwait|u?sleep|block|latch|event|set|socket|or|for|on|e?poll|futex|pthread|f(data)?sync"
    r"|(rw)?lock|mutex|sem|semaphore|cond|condition|variable|acquire|enter|extended|slow|impl|internal"
)
_LOCK_WORDS = frozenset(("lock", "rwlock", "spinlock", "mutex", "gil"))
_TAKING_WORDS = frozenset(("acquire", "wait", "take", "obtain", "spin"))
_LONGEST_PREFIX = 3
"""As in pg_usleep or uv_mutex_lock."""
_NEAR = 7
_LONGEST_NAME = 60
_LONGEST_CALLERS = 48
_VAGUE_CALLS = ("futex", "futex_wait", "futex_waitv", "clock_nanosleep", "")
"""The C library's function says more than these."""
_TAIL_CALLED_BY = {
    "__new_sem_wait_slow": "sem_wait",
    "__new_sem_wait_slow64": "sem_wait",
    "__pthread_clockjoin_ex": "pthread_join",
}
"""glibc's public function is no longer on the stack when these sleep."""


def words_of(function: str) -> list[str]:
    """The words of a name, in lower case: LWLockAcquire has lw, lock and acquire."""
    return [word.lower() for word in _WORD.findall(function)]


def _only_waits(function: str) -> bool:
    """Whether the name says that it waits, and not what for, as WaitLatch does."""
    words = words_of(function)
    if len(words) > 1 and len(words[0]) <= _LONGEST_PREFIX:
        del words[0]
    return all(map(_WAITING_WORD.fullmatch, words))


def own_functions(path: Sequence[str]) -> list[str]:
    """The path's functions that are the program's own and have a name, innermost first."""
    names = (name for name in reversed(path) if not name.startswith("[") and not is_library(name))
    return list(dict.fromkeys(names))


def own_lock_function(path: Sequence[str]) -> str | None:
    """The outermost function near the path's end that, by its name, takes a lock, as LockAcquire does."""
    for name in reversed(own_functions(path)[:_NEAR]):
        words = words_of(name)
        is_about_a_lock = not _LOCK_WORDS.isdisjoint(words)
        if is_about_a_lock and (_only_waits(name) or not _TAKING_WORDS.isdisjoint(words)):
            return name
    return None


def is_library(function: str) -> bool:
    return bool(_LIBRARY.match(function))


def callers(path: Sequence[str]) -> str:
    """Name the end of a path, as "ProcSleep in XactLockTableWait". It is empty if nothing is known."""
    own = own_functions(path)
    if not own:
        known = [name for name in path if name not in (CUT_SHORT, NOT_SAMPLED, LEFT_OUT, UNKNOWN)]
        return _shortened(next((name for name in reversed(known) if not is_library(name)), ""))
    specific = [name for name in own[:_NEAR] if not _only_waits(name)] or own
    both = " in ".join(specific[:2])
    return both if len(both) <= _LONGEST_CALLERS else _shortened(specific[0])


def _shortened(name: str) -> str:
    if len(name) > _LONGEST_NAME:
        name = re.sub(r"(?<=\w)<.*>", "<...>", name)
    return name if len(name) <= _LONGEST_NAME else f"...{name[-_LONGEST_NAME:]}"


def call_name(blocked: Blocked) -> str:
    """What the thread slept in, such as fdatasync or pthread_mutex_lock."""
    last = blocked.path[-1] if blocked.path else ""
    last = _TAIL_CALLED_BY.get(last, last)
    if last in (OPENMP_BARRIER, OPENMP_LOCK):
        return f"an {last.strip('[]')}"
    is_public = is_library(last) and not last.startswith("_") and last != "syscall"
    if blocked.call in _VAGUE_CALLS and is_public:
        return _shortened(last)
    return f"a {PAGE_FAULT}" if blocked.call == PAGE_FAULT else blocked.call or "an unknown call"


def place(blocked: Blocked) -> str:
    """Name a place of sleep, as "epoll_wait, from ProcSleep in XactLockTableWait"."""
    origin = _origin(blocked.call, blocked.path)
    return f"{call_name(blocked)}, from {origin}" if origin else call_name(blocked)


@functools.lru_cache(maxsize=256)  # A region, its callers and their slowest calls share their places.
def _origin(call: str, path: tuple[str, ...]) -> str:
    return callers([name for name in path if name != call])


def lock_name(lock: Lock) -> str:
    return _shortened(lock.name) if lock.name else f"{lock.address:#x}"


def marked_time(nanoseconds: float, is_estimate: bool) -> str:
    return f"{'~' * is_estimate}{duration(nanoseconds)}"
