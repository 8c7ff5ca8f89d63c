"""Where a thread was while it ran in the kernel, for a user whom the kernel gives no samples there.

How long is known: the periods that passed without a sample. Each is put under the callers that the samples
before and after it share. That would hide the calls of a server, which spends most of its time in a few of
them. So a stack that has been seen at a system call is remembered with its return addresses, and while the
thread runs, hwmon checks from time to time which of those stacks its memory holds.
"""

from collections import Counter, defaultdict
from contextlib import suppress
from typing import NamedTuple

from hwmon.session.sampling.taking.process_code import ProcessCode
from hwmon.session.sampling.taking.stacks import CUT, IN_KERNEL, UNSAMPLED, return_slot, shortened_if_many
from hwmon.session.sampling.taking.thread import READY, RUNNING
from hwmon.symbols.unwinding.places import Stack
from hwmon.symbols.unwinding.walk import Walk

_MOST_CALLS = 64
_FEWEST_FOUND = 5
_MOST_BYTES = 64 << 10
_WORTH_A_LOOK = 0.05
"""The share of a thread's periods that must have gone to the kernel."""


class _CallSite(NamedTuple):
    """`returns` has the address and the value of each return address, innermost first."""

    stack: Stack
    returns: tuple[tuple[int, int], ...]


class KernelTime:
    def __init__(self, period: int) -> None:
        self._period = period
        self._periods = 0.0
        """The periods that are accounted for, by a sample or as missed."""
        self._previous: Stack = ()
        self._between: defaultdict[Stack, float] = defaultdict(float)
        self._missed = 0.0
        self._calls: dict[tuple[Stack, int], _CallSite] = {}
        self._found: dict[int, Counter[Stack]] = {RUNNING: Counter(), READY: Counter()}
        """By the thread's state, the looks that found each stack. The empty one stands for none of them."""
        self._unconfirmed: Stack | None = None

    def sampled(self, stack: Stack, cpu_ns: int, are_samples_lost: bool) -> None:
        self._periods += 1
        # A thread has a timer on each CPU, so after a move its next sample may be up to a period late.
        if (missed := cpu_ns / self._period - self._periods - 1) >= 1:
            callers = (IN_KERNEL, *_shared_callers(self._previous or stack, stack))
            self._between[
                (UNSAMPLED,) if are_samples_lost else shortened_if_many(callers, self._between)
            ] += missed
            self._periods += missed
            self._missed += missed
        self._previous = stack

    def learn(self, stack: Stack, walk: Walk, is_asleep: bool) -> None:
        """Remember a whole stack and its return addresses, if it is at a system call."""
        if not (is_asleep or walk.places[0].follows_system_call):
            return
        key = (stack[1:], walk.sp)
        if key not in self._calls and len(self._calls) < _MOST_CALLS:
            slots = (return_slot(walk, frame) for frame in range(len(walk.tops)))
            if near := [slot for slot in slots if slot and 0 <= slot - walk.sp < _MOST_BYTES]:
                with suppress(LookupError):
                    self._calls[key] = _CallSite(stack, tuple((slot, walk.word(slot)) for slot in near))

    @property
    def is_worth_a_look(self) -> bool:
        return bool(self._calls) and self._missed > _WORTH_A_LOOK * self._periods

    def look(self, code: ProcessCode) -> None:
        """Find which remembered stack the thread's memory holds.

        It runs on meanwhile, so all is read at once. The look counts only after `confirm`.
        """
        sites = self._calls.values()
        lowest = min(site.returns[0][0] for site in sites)
        highest = min(max(site.returns[-1][0] for site in sites), lowest + 2 * _MOST_BYTES)
        words = memoryview(code.read(lowest, highest + 8 - lowest)).cast("Q")
        held = (
            site.stack
            for site in sites
            if (site.returns[-1][0] - lowest) // 8 < len(words)
            if all(words[(slot - lowest) // 8] == value for slot, value in site.returns)
        )
        self._unconfirmed = next(held, ())

    @property
    def has_looked(self) -> bool:
        return self._unconfirmed is not None

    def confirm(self, state: int | None) -> None:
        """Count the last look, if the records say that the thread was not asleep then.

        /proc also calls a thread running that has just been woken.
        """
        if state in (RUNNING, READY) and self._unconfirmed is not None:
            self._found[state][self._unconfirmed] += 1
        self._unconfirmed = None

    def periods(self, cpu_ns: int) -> dict[Stack, float]:
        """The number of periods that passed without a sample, by the stack that they are put under."""
        rest = cpu_ns / self._period - self._periods - 1
        if self._previous and rest >= 1:
            self._between[IN_KERNEL, *self._previous[-1:]] += rest
            self._missed += rest
        # Threads that take turns on a CPU may swap their timers, so a late sample may be made up for.
        missed = max(self._missed + min(rest + 1, 0), 0)
        # Where CPUs are short, a thread that runs on during a look may be waiting for one that we hold up.
        running = self._found[RUNNING]
        preempted = self._found[READY]
        looks = preempted if 2 * preempted.total() > running.total() else running + preempted
        found = looks.total() - looks[()]
        in_calls = min(cpu_ns / self._period * found / looks.total(), missed) if found >= _FEWEST_FOUND else 0
        periods = {stack: each * (missed - in_calls) / self._missed for stack, each in self._between.items()}
        if in_calls:
            for stack in filter(None, looks):
                key = (IN_KERNEL, *stack)
                periods[key] = periods.get(key, 0) + in_calls * looks[stack] / found
        return {stack: each for stack, each in periods.items() if each > 0}


def _shared_callers(first: Stack, second: Stack) -> Stack:
    """The outer frames that two stacks share, down to the innermost function that both are in."""
    shared = 0
    for one, other in zip(reversed(first), reversed(second), strict=False):
        if one is not other:
            shared += bool(one.function) and one.function == other.function
            break
        shared += 1
    return second[len(second) - shared :] if shared else (CUT,)
