"""Find where the holder of a lock is, while another thread sleeps for it.

A holder that sleeps is looked at like any sleeper. One that runs is given a single sample, which counts only
if the same wait is still going on afterwards. So no thread is stopped, and a free lock costs nothing.
"""

import fcntl
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from hwmon.kernel import perf, ring
from hwmon.kernel.arch import arch
from hwmon.kernel.poller import Poller
from hwmon.kernel.sandbox import namespaces
from hwmon.session.traced.tasks import Task
from hwmon.session.waiting.sleepers import LockPlace, Sleepers, call_text
from hwmon.symbols.unwinding.places import Stack

_RING_SIZE = 64 << 10
_STACK_COPIED = 16 << 10
_SOON = perf.Attr(
    perf.PERF_TYPE_SOFTWARE,
    perf.PERF_COUNT_SW_TASK_CLOCK,
    sample_period=25_000,
    sample_type=perf.PERF_SAMPLE_REGS_USER | perf.PERF_SAMPLE_STACK_USER,
    flags=perf.USER_ONLY | perf.ATTR_DISABLED,
    sample_regs_user=arch.UNWIND_REGISTERS,
    sample_stack_user=_STACK_COPIED,
)
_RINGS_KEPT = 4


class _Request(NamedTuple):
    """A sample that is to come. `waiters` threads slept for the lock, and `waiter` did in `call`."""

    lock: LockPlace
    owner: int
    waiter: Task
    call: bytes
    waiters: int


class Holders:
    """`tasks` is a live view. For each lock, `looks` counts its waiters at every look, and `seen` counts
    those of the looks that found the holder, by its stack.
    """

    def __init__(self, tasks: Mapping[int, Task], sleepers: Sleepers, poller: Poller) -> None:
        self._tasks = tasks
        self._sleepers = sleepers
        self._poller = poller
        self.looks: Counter[LockPlace] = Counter()
        self.seen: defaultdict[LockPlace, Counter[Stack]] = defaultdict(Counter)
        self._rings: dict[Task, ring.Ring] = {}
        self._requests: dict[Task, _Request] = {}

    def cancel_samples(self) -> None:
        """Take the samples that have come, and give up the others.

        A holder that is in the kernel, or has no CPU, gives none.
        """
        for holder in list(self._requests):
            self._take_sample(holder)

    def look(self, lock: LockPlace, waiter: Task, waiters: int) -> None:
        self.looks[lock] += waiters
        owner = self._owner(lock, waiter)
        holder = self._tasks.get(namespaces.find_thread(lock.pid, owner)) if owner else None
        if not (holder and holder.program) or holder is waiter or holder.stop:
            return
        if blocked := self._sleepers.blocked_call(holder):
            if self._owner(lock, waiter) == owner and (place := self._sleepers.place(holder, blocked)):
                self.seen[lock][place.stack] += waiters
        elif holder not in self._requests and (call := call_text(waiter)) and (its := self._ring_of(holder)):
            self._requests[holder] = _Request(lock, owner, waiter, call, waiters)
            fcntl.ioctl(its.fd, perf.PERF_EVENT_IOC_REFRESH, 1)

    def close(self) -> None:
        self._requests.clear()
        for holder in list(self._rings):
            self._close_ring(holder)

    def _owner(self, lock: LockPlace, waiter: Task) -> int:
        return int.from_bytes(self._sleepers.code_of(waiter).read(lock.owner_at, 4), "little")

    def _ring_of(self, holder: Task) -> ring.Ring | None:
        if holder not in self._rings:
            if len(self._rings) == _RINGS_KEPT:
                self._close_ring(next(iter(self._rings)))
            try:
                self._rings[holder] = ring.Ring(holder.tracee.tid, -1, _RING_SIZE, 1, _SOON)
            except OSError:
                return None
            self._poller.watch(self._rings[holder].fd, lambda: self._take_sample(holder), edge=True)
        return self._rings[holder]

    def _close_ring(self, holder: Task) -> None:
        self._requests.pop(holder, None)
        its = self._rings.pop(holder)
        self._poller.forget(its.fd)
        its.close()

    def _take_sample(self, holder: Task) -> None:
        if not (request := self._requests.pop(holder, None)):
            return
        records = ring.records(self._rings[holder].take())
        sample = next((body for kind, _, body in records if kind == ring.PERF_RECORD_SAMPLE), None)
        if not sample:  # The event would add this request to the next one.
            self._close_ring(holder)
            return
        lock, owner, waiter, call, waiters = request
        if not (waiter.program and holder.program):
            return
        is_held = call_text(waiter) == call and self._owner(lock, waiter) == owner
        if is_held and (stack := self._sleepers.stack_in_sample(holder, sample)):
            self.seen[lock][stack] += waiters
