"""What the threads of a patched process share: the regions served, who is who, and the way out."""

import contextlib
import time
from collections import deque

from hwmon.kernel.arch import arch
from hwmon.kernel.editor import DeclinedError
from hwmon.kernel.ptrace import Tracee
from hwmon.kernel.runtime.events import Columns
from hwmon.kernel.runtime.layout import C
from hwmon.phrases import listed
from hwmon.triggers.patching import standstill
from hwmon.triggers.patching.mailbox import MailboxTimer
from hwmon.triggers.patching.patcher import Patcher, Version
from hwmon.triggers.patching.thread_counts import ThreadCounts
from hwmon.triggers.target.address_space import AddressSpace
from hwmon.triggers.target.stacks import ThreadStack

REMEDY = "Use --engine software."
_PATIENCE_WITH_STUBS = 0.25


def decline_reason(error: Exception) -> str:
    if isinstance(error, OSError):
        return f"the kernel has no descriptor or memory for it ({error.strerror})"
    return str(error)


class PatchedProcess:
    def __init__(self, space: AddressSpace, inherited: Version | None) -> None:
        self.space, self.patcher = space, Patcher(space, inherited)
        self.columns = Columns(space.context.run.counters.groups[0])
        self.served: set[str] = {name for name, _ in self.patcher.version.coverage.starts}
        self.counts: dict[Tracee, ThreadCounts] = {}
        self.asking: set[Tracee] = set()
        """Those that wait for an answer, and that we have interrupted to give it."""
        self.lenders: set[Tracee] = set()
        """Those that wait in vfork, while a child runs with their thread pointer."""
        self.out_for_good: set[Tracee] = set()
        """Those seen outside our code since the jumps were taken out."""
        self.leave_by = 0.0
        """Until then threads may run on to get out of our code. If one has not, it stays mapped."""
        self.timer = MailboxTimer(space.context.run.poller, self._look)
        self._owners: dict[int, Tracee] = {}
        self._worker_numbers = deque(range(1, C.MOST_WORKERS))
        self._keys: dict[Tracee, int] = {}

    def bind(self, thread: Tracee, again: bool = False) -> None:
        """With the thread stopped. The runtime knows a thread by its pointer, which may have changed."""
        runtime, key = self.patcher.runtime, arch.thread_pointer(thread) | 1
        if not runtime or self.patcher.is_withdrawn or (self._owners.get(key) is thread and not again):
            return
        self.unbind(thread)
        address = counts.memory.address if (counts := self.counts.get(thread)) else 0
        if (rival := self._owners.get(key)) and self.lenders.isdisjoint((rival, thread)):
            address = 0
            message = "Two threads share one thread pointer, so the patch engine cannot tell them apart."
            self.space.context.mark_partial(f"{message} {REMEDY}", self.served)
        self._keys[thread], self._owners[key] = key, thread
        with contextlib.suppress(DeclinedError):  # The process may be gone. If not, the thread will ask.
            runtime.slots.bind(key, address)

    def unbind(self, thread: Tracee) -> None:
        key = self._keys.pop(thread, 0)
        if self.patcher.runtime and self._owners.get(key) is thread:
            del self._owners[key]
            with contextlib.suppress(DeclinedError):  # The process may be gone.
                self.patcher.runtime.slots.release(key)

    def take_worker_number(self) -> int:
        """The one that has been free longest, since a team's starter may yet write to one that ended."""
        return self._worker_numbers.popleft() if self._worker_numbers else 0

    def return_worker_number(self, number: int) -> None:
        if 0 < number < C.MOST_WORKERS:
            self._worker_numbers.append(number)

    def give_up(self, reason: str) -> None:
        self.withdraw()
        message = f"hwmon took its jumps out of {listed(sorted(self.served))}, since {reason}."
        self.space.context.mark_partial(f"{message} Later calls are missing. {REMEDY}", self.served)

    def withdraw(self) -> None:
        def note_the_ends() -> None:
            for counts in self.counts.values():
                counts.note_the_end()

        self.timer.stop()
        self.patcher.withdraw(note_the_ends)
        self.leave_by = self.leave_by or time.monotonic() + _PATIENCE_WITH_STUBS

    def check_jumps(self) -> None:
        """While they should all be there."""
        if self.served and not self.patcher.is_withdrawn and self.patcher.lacks_jumps():
            message = "The program dropped or replaced some of its code, and hwmon's jumps with it."
            self.space.context.mark_partial(
                f"{message} Later calls may be missing. Name one function, with --engine ptrace.", self.served
            )

    def _look(self) -> bool:
        if not self.patcher.runtime:
            return False
        mailbox = self.patcher.runtime.mailbox
        stranger, is_asking, mailbox.stranger, mailbox.asking = mailbox.stranger, mailbox.asking, 0, 0
        if stranger and stranger not in self._owners:
            self._find_stranger(stranger)
        is_streaming = False
        for thread, counts in self.counts.items():
            counts.take_visits()
            is_streaming |= counts.take_calls()
            if is_asking:
                self._take_question(thread, counts)
        return bool(stranger or is_asking or is_streaming)

    def _take_question(self, thread: Tracee, counts: ThreadCounts) -> None:
        state = counts.memory.state
        if state.question == C.ASK_STACK:
            own = ThreadStack(thread, self.space.memory, self.space.image).own_stack(
                self._keys.get(thread, 0) & ~1
            )
            state.stack_low, state.stack_high, state.question = own.start, own.stop or 1, C.NO_QUESTION
        elif state.question and thread not in self.asking:
            self.asking.add(thread)
            arch.interrupt(thread)

    def _find_stranger(self, key: int) -> None:
        """Some thread has set a new thread pointer, or is one that we do not trace."""
        assert self.patcher.runtime
        with contextlib.suppress(DeclinedError):  # The process may be gone.
            for thread in set(standstill.stop_all(self.space.threads)) - self.lenders:
                with contextlib.suppress(ProcessLookupError):
                    self.bind(thread)
            if key not in self._owners:
                self.patcher.runtime.slots.bind(key, 0)
