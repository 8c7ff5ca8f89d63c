"""Tell running out of descriptors, memory or processes from a bug, and name the limit.

This runs when nothing more can be opened or loaded, so it reads no file and imports nothing late.
"""

import errno
import resource
import sys

from hwmon.errors import CannotMeasureError

# The dynamic loader's errors reach Python as text. These are glibc's and musl's.
_NO_DESCRIPTOR = "Too many open files", "No file descriptors available"
_NO_MEMORY = "failed to map segment", "cannot map zero-fill pages", "annot allocate memory", "Out of memory"
_MEMORY_LIMITS = (
    (resource.RLIMIT_AS, "address space", "ulimit -v"),
    (resource.RLIMIT_DATA, "data", "ulimit -d"),
)
_RESERVE_BYTES = 2 << 20  # Python takes half of it at once, for its small objects.
_reserve: list[bytes] = []


def prepare_for_exhaustion() -> None:
    """To say that memory has run out takes memory. These bytes are never touched, so they cost no time."""
    _reserve.append(bytes(_RESERVE_BYTES))
    sys.unraisablehook = _report_unraisable


def _report_unraisable(unraisable: "sys.UnraisableHookArgs") -> None:
    """A generator that is closed while a MemoryError passes gets one too. The first is reported."""
    if not isinstance(unraisable.exc_value, MemoryError):
        sys.__unraisablehook__(unraisable)


def explain_exhaustion(error: BaseException) -> CannotMeasureError | None:
    """One line about the limit behind this error, or behind one that it was raised from."""
    _reserve.clear()
    cause: BaseException | None = error
    while cause is not None:
        if message := _explain(cause):
            return CannotMeasureError(message)
        cause = cause.__cause__ or cause.__context__
    return None


def _explain(error: BaseException) -> str | None:
    number = error.errno if isinstance(error, OSError) else None
    loader_said = str(error) if isinstance(error, ImportError | OSError) and number is None else ""
    if number == errno.ENFILE or "Too many open files in system" in loader_said:
        return "the system has run out of open files. Close some, or raise fs.file-max."
    if number == errno.EMFILE or any(text in loader_said for text in _NO_DESCRIPTOR):
        limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        return f"out of file descriptors: the limit is {limit} open files. Raise it with ulimit -n."
    # CPython may lose a MemoryError on the way, and capstone has an error of its own.
    is_disguised = memory_limit() and (isinstance(error, SystemError) or "CS_ERR_MEM" in str(error))
    is_said = any(text in loader_said for text in _NO_MEMORY)
    if isinstance(error, MemoryError) or number == errno.ENOMEM or is_said or is_disguised:
        return _out_of_memory()
    if number == errno.EAGAIN and _came_from_fork(error):
        return f"cannot start a process: {_process_limit()}"
    if isinstance(error, RuntimeError) and "can't start new thread" in str(error):
        # Python drops the errno, and a thread needs room for its stack too.
        memory = memory_limit()
        return f"cannot start a thread: {_process_limit()}" + (f" Also, {memory}" if memory else "")
    return None


def _out_of_memory() -> str:
    return "out of memory" + (f": {limit}" if (limit := memory_limit()) else ". Free some, or ask for more.")


def memory_limit() -> str | None:
    for kind, name, command in _MEMORY_LIMITS:
        limit = resource.getrlimit(kind)[0]
        if limit != resource.RLIM_INFINITY:
            return f"the limit on {name} is {limit // 1024} KiB. Raise it with {command}."
    return None


def _process_limit() -> str:
    limit = resource.getrlimit(resource.RLIMIT_NPROC)[0]
    if limit == resource.RLIM_INFINITY:
        return "there are too many. Raise the control group's pids.max, or kernel.threads-max."
    return f"the limit is {limit} processes. Raise it with ulimit -u, or the control group's pids.max."


def _came_from_fork(error: BaseException) -> bool:
    """EAGAIN is also what a descriptor that is not ready says, so look at the function that raised it."""
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    return bool(trace and {"fork", "_fork_exec", "posix_spawn"} & set(trace.tb_frame.f_code.co_names))
