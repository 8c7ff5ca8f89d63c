"""What may have gone wrong with a call, and how the reader is told."""

from collections.abc import Iterable
from enum import Enum
from typing import NamedTuple

from hwmon.result import Status


class _EngineRemedy(NamedTuple):
    """Advice to use one of these `engines`, which is no help to a thread that had it already."""

    text: str
    engines: tuple[str, ...]


class Caveat(Enum):
    """What a count's reader must know: the note's code, the best status left, and what happened."""

    EXIT_UNSEEN = (
        "exit-unseen",
        Status.PARTIAL,
        "a call ended without passing an exit that hwmon watches (a switch of stacks, or a longjmp or "
        "exception in an attached target), so its cost is left out.",
        _EngineRemedy("Name it alone, with --engine ptrace.", ("ptrace",)),
    )
    EXIT_UNSURE = (
        "exit-unseen",
        Status.PARTIAL,
        "a call may have been left by a longjmp or an exception that hwmon did not see, so its cost is left "
        "out.",
        _EngineRemedy(
            "Name it alone, with --engine ptrace, which sees those in an attached program too.", ("ptrace",)
        ),
    )
    RETURN_UNWATCHED = (
        "return-unwatched",
        Status.PARTIAL,
        "a call returned to a place that hwmon cannot watch, such as a JIT's code, so its cost is left out. "
        "Name fewer functions, so that the debug registers suffice.",
    )
    TAIL_CALL_UNWATCHED = (
        "return-unwatched",
        Status.PARTIAL,
        "a call ended in a tail call into code that hwmon cannot patch, so its cost is left out.",
        _EngineRemedy("Use --engine software.", ("software",)),
    )
    WORKERS_UNWATCHED = (
        "workers-unwatched",
        Status.PARTIAL,
        "it started an OpenMP region or task that hwmon could not follow, so the other threads' share is "
        "missing. Add --trigger-scope process.",
    )
    WORKERS_CONFUSED = (
        "workers-confused",
        Status.APPROXIMATE,
        "the same OpenMP code was handed out from inside and outside it at one time, and some of that work "
        "may be counted for the wrong caller. Name the function that holds the task or loop.",
    )
    OUT_OF_MEMORY = (
        "records-lost",
        Status.PARTIAL,
        "hwmon's memory for the thread ran out, and calls are missing. Name fewer functions.",
    )
    STACK_FAULT_TAKEN = (
        "stack-fault-taken",
        Status.APPROXIMATE,
        "a probe was the first to touch a page of the stack, so a page fault may be in the wrong region.",
        _EngineRemedy("Use --engine software.", ("software",)),
    )
    READINGS_DIFFER = (
        "readings-differ",
        Status.PARTIAL,
        "what hwmon read inside the process does not agree with the kernel's count.",
        _EngineRemedy("Use --engine software.", ("software",)),
    )
    DISARMED = (
        "throttled",
        Status.PARTIAL,
        "breakpoints cost more than the slowdown limit allows, so hwmon disarmed it, and later calls "
        "may be missing. Add --slowdown-limit none to count them all, or name a function that calls it.",
    )
    LOOP_SLOWED = (  # The status is that of events other than times and cycles.
        "loop-slowed",
        Status.COUNTED,
        "a loop that it may run shares a cache line with a hardware breakpoint, which can make that loop "
        "several times slower. Its times and cycles are approximate, and other counts are not affected.",
        _EngineRemedy("Use --engine patch, or --engine software.", ("patch", "software")),
    )
    ENDED_IN_A_PROBE = (
        "ended-in-a-probe",
        Status.APPROXIMATE,
        "the thread was ended while hwmon's code added up a call, so that one call may be missing. "
        "Let the threads finish before the program exits.",
    )
    STACK_SWITCHED = (
        "stack-switched",
        Status.PARTIAL,
        "the thread changed to another fiber or goroutine inside the function. Calls made meanwhile are "
        "missing, and other work is mixed in. Name a function that does not yield, or the one that runs "
        "them all.",
    )
    REENTERED = (
        "reentered",
        Status.APPROXIMATE,
        "the function was entered again in the same stack frame, and that was taken for a cycle of tail "
        "calls. If it was a new call after a switch of stacks, the work between the two is included.",
    )
    RECORDS_LOST = (
        "records-lost",
        Status.PARTIAL,
        "calls came faster than hwmon could read them, and some are missing.",
        _EngineRemedy("Raise `ulimit -l`, or use --engine ptrace.", ("ptrace",)),
    )
    HITS_MISSED = (
        "hits-missed",
        Status.PARTIAL,
        "the breakpoints were switched out together with the counters, and calls may be missing.",
        _EngineRemedy("Use --engine ptrace.", ("ptrace",)),
    )
    CORE_TYPE_CHANGED = (
        "core-type-changed",
        Status.APPROXIMATE,
        "the thread may have moved to another type of core inside a call, which the ring engine follows "
        "only for a user who may count at kernel level. Use --engine auto.",
    )
    UNWOUND_INLINE = (
        "unwound-inline",
        Status.APPROXIMATE,
        "an exception or longjmp landed in the function that holds an inlined copy, and the region was "
        "closed there. Mark the function noinline for exact edges.",
    )
    ENDED_INSIDE = (
        "ended-inside",
        Status.COUNTED,
        "the thread exited or called exec inside the function. That call is counted up to there.",
    )
    STILL_INSIDE = (
        "still-inside",
        Status.COUNTED,
        "a call was still running when counting ended. It is counted up to then.",
    )
    FORKED_INSIDE = (
        "forked-inside",
        Status.COUNTED,
        "the process was forked inside the function. The rest of that call counts as a call of the child.",
    )
    STOP_NOT_REACHED = (
        "stop-not-reached",
        Status.COUNTED,
        "the stop location was not reached, so counting ran to the end.",
    )

    def __init__(self, code: str, status: Status, text: str, remedy: _EngineRemedy | None = None) -> None:
        self.code = code
        self.status = status
        self._text = text
        self._remedy = remedy

    def text_for(self, engines: Iterable[str]) -> str:
        """What happened and what to do, for threads that were counted by these engines."""
        if not self._remedy:
            return self._text
        is_tried = any(engine in self._remedy.engines for engine in engines)
        return f"{self._text} {'Name a function that calls it instead.' if is_tried else self._remedy.text}"
