"""What the threads of a patched process share: the regions that it serves, its mailbox, and the way out.

To withdraw is to restore the code and disarm the stubs. Each thread then comes out of hwmon's code at its
next stop, and is held there. The last one unmaps hwmon's memory, and only then does the program go on.
"""

import contextlib
import time
from collections import deque
from typing import NamedTuple

from hwmon.errors import Objection
from hwmon.events.scheduling.core_types import ThreadGroups
from hwmon.kernel import procfs
from hwmon.kernel.arch import arch
from hwmon.kernel.built.runtime_types import C
from hwmon.kernel.editor import DeclinedError
from hwmon.kernel.ptrace import Tracee
from hwmon.phrases import listed
from hwmon.plan import FREE_NS
from hwmon.triggers import standstill
from hwmon.triggers.address_space import AddressSpace, own_stack
from hwmon.triggers.backend import Loading
from hwmon.triggers.engine_names import PATCH_ENGINE
from hwmon.triggers.patch.counts import limit
from hwmon.triggers.patch.counts.thread_counts import ThreadCounts
from hwmon.triggers.patch.detours import Detours
from hwmon.triggers.patch.mailbox import MailboxTimer
from hwmon.triggers.patch.patcher import Patcher
from hwmon.triggers.patch.runtime.events import Columns
from hwmon.triggers.patch.runtime.rehearsal import rehearse
from hwmon.triggers.rules import RuleSet

REMEDY = "Use --engine software."
_PATIENCE = 2.0
"""Seconds for which the others wait for a thread that does not come out. Our memory then stays."""


class Declined(NamedTuple):
    """Why a process cannot stay patched, and the regions that are the cause, if it is any."""

    reason: str
    remedy: str = ""
    regions: tuple[str, ...] = ()


def objection_of(error: DeclinedError | OSError) -> Objection:
    if isinstance(error, OSError):
        return Objection(
            f"the kernel has no descriptor or memory for it ({error.strerror})",
            "Raise `ulimit -n` and `ulimit -l`.",
        )
    return error.objection


class PatchedProcess:
    def __init__(self, space: AddressSpace, patcher: Patcher) -> None:
        self.space = space
        self.patcher = patcher
        self.detours = Detours(space.memory, patcher)
        self.columns = Columns(ThreadGroups.of(space.run.counters))
        self.timer = MailboxTimer(space.run.poller, self._look)
        self.rules = RuleSet((), space.image.flow)
        self.loading: Loading | None = None
        self.served: set[str] = set()
        self.misses_waits = False
        self.why_threads_are_lost = ""
        self.counts: dict[Tracee, ThreadCounts] = {}
        self.asking: set[Tracee] = set()
        """Those that wait for an answer, and that we have interrupted to give it."""
        self.in_vfork: set[Tracee] = set()
        """Those that wait while a child runs with their thread pointer, and those children."""
        self.not_yet_out: set[Tracee] = set()
        self.may_unmap = True
        self.is_gone = False
        """It has withdrawn, and the program goes on without it."""
        self.left_to_breakpoints: Declined | None = None
        self._declined: Declined | None = None
        self._has_ended_counts = False
        self._leave_by = 0.0
        self._credit = FREE_NS
        """What the last thread to end had left, so that brief threads in turn do not each begin afresh."""
        self._worker_numbers = deque(range(1, C.MOST_WORKERS))

    @property
    def is_withdrawing(self) -> bool:
        return self.patcher.is_withdrawn and not self.is_gone

    @property
    def is_giving_way(self) -> bool:
        return bool(self._declined) and self.may_give_way

    @property
    def may_give_way(self) -> bool:
        """Whether breakpoints could still take over, since no thread has entered a region."""
        has_counted = self._has_ended_counts or any(counts.has_begun for counts in self.counts.values())
        return not (self.space.context.must_patch or has_counted)

    @property
    def misses_calls(self) -> bool:
        return bool(self._declined and self.rules.rules)

    def bind(self, thread: Tracee) -> None:
        """See that a stopped thread has a gate, which is open if it is counted."""
        if (runtime := self.patcher.runtime) and not self.patcher.is_withdrawn:
            is_new = runtime.gates.assign(thread, shares_pointer=thread in self.in_vfork)
            if is_new and (counts := self.counts.get(thread)):
                runtime.gates.open(thread, counts.memory.in_process)

    def add_counts(self, thread: Tracee, counts: ThreadCounts) -> None:
        """It gets the worker's number that has been free longest: a team may yet write to one that ended."""
        runtime = self.patcher.runtime
        assert runtime
        memory = counts.memory
        state = memory.state
        state.worker = self._worker_numbers.popleft() if self._worker_numbers else 0
        cost = rehearse(self.columns.groups)
        for counter, steps in zip(state.counters, cost.on_the_way, strict=False):
            counter.on_the_way = steps
        limit.start(state.limit, self.space.run.plan, cost.ns, self._credit)
        runtime.give_slots(thread, memory)
        self.counts[thread] = counts
        self.detours.stacks[thread] = memory.in_process.stack
        runtime.gates.open(thread, memory.in_process)

    def remove(self, thread: Tracee) -> None:
        self.detours.forget(thread)
        for threads in (self.asking, self.in_vfork, self.not_yet_out):
            threads.discard(thread)
        if self.patcher.runtime and not self.patcher.is_withdrawn:
            with contextlib.suppress(DeclinedError):  # The process may be gone.
                self.patcher.runtime.gates.release(thread)

    def take_counts(self, thread: Tracee) -> ThreadCounts | None:
        if counts := self.counts.pop(thread, None):
            self._has_ended_counts |= counts.has_begun
            state = counts.memory.state
            if state.limit.hits:
                self._credit = min(max(state.limit.credit, 0), FREE_NS)
            if 0 < state.worker < C.MOST_WORKERS:
                self._worker_numbers.append(state.worker)
        return counts

    def give_up(self, reason: str, remedy: str = "", regions: tuple[str, ...] = ()) -> None:
        """Breakpoints take over if nothing has been counted. Otherwise the counts end here, marked."""
        if not self.patcher.is_withdrawn:
            self.space.run.log.story(f"no more jumps in {self.space.image.program}, since {reason}")
            self._declined = Declined(reason, remedy, regions)
            self.withdraw()

    def withdraw(self) -> None:
        """Restore the code, and begin to wait for the threads to come out.

        It can be repeated after a failure.
        """
        self.timer.stop()
        if not self._leave_by:
            self._leave_by = time.monotonic() + _PATIENCE
            self.not_yet_out = set(self.space.threads) if self.patcher.runtime else set()
        for thread in self.patcher.withdraw():
            if procfs.system_call(thread.tid) or procfs.is_dead(thread.tid):  # No probe makes one.
                self.not_yet_out.discard(thread)

    def finish_withdrawal(self, borrowable: Tracee | None) -> None:
        """Unmap our memory and let the program go on, if all threads are out or the time for that is up."""
        if not self.is_withdrawing or (self.not_yet_out and time.monotonic() < self._leave_by):
            return
        self.is_gone = True
        if borrowable and self.may_unmap and not self.not_yet_out:
            with contextlib.suppress(DeclinedError):  # It has entered a sandbox.
                self.patcher.unmap(borrowable)
        if self.is_giving_way and not self.not_yet_out:
            self.left_to_breakpoints = self._declined
            self._declined = None
            self._set_served(set())
        self.report_missing_calls()

    def report_missing_calls(self) -> None:
        """Mark the present regions, if the process has been given up and has no other backend."""
        if not (self._declined and self.misses_calls):
            return
        context = self.space.context
        reason = self._declined.reason
        if self.served:
            message = f"hwmon took its jumps out of {listed(sorted(self.served))}, since {reason}."
            context.mark_partial(f"{message} Later calls are missing. {REMEDY}", self.rules.entries)
        else:
            remedy = "Use --engine auto." if context.must_patch else REMEDY
            remedy = f"{self._declined.remedy} {remedy}".strip()
            context.refuse(f"The patch engine cannot watch this: {reason}. {remedy}", self.rules.entries)

    def report_lost_threads(self) -> None:
        """Mark every region if a thread could not be counted.

        It may work for any region, also for one in a library that comes later.
        """
        if self.why_threads_are_lost and self.served:
            message = f"Some threads' calls of {listed(sorted(self.served))} are missing"
            self.space.context.refuse(f"{message}: {self.why_threads_are_lost}", self.served)

    def serve(self, regions: set[str]) -> None:
        self._set_served(self.served | regions)

    def _set_served(self, regions: set[str]) -> None:
        for name in regions ^ self.served:
            self.space.context.found[name].engines[PATCH_ENGINE] += 1 if name in regions else -1
        self.served = regions

    def after_answer(self) -> None:
        """The thread has kept raising the flag until its stop. Any other that waits raises it again."""
        if self.patcher.runtime:
            self.patcher.runtime.mailbox.asking = False
        self.timer.expect_questions()

    def _look(self) -> bool:
        """Returns whether there was anything in the mailbox."""
        assert self.patcher.runtime
        mailbox = self.patcher.runtime.mailbox
        if has_unknown_thread := bool(mailbox.unknown_thread):
            mailbox.unknown_thread = 0
            self._bind_all()
        if is_asking := bool(mailbox.asking):
            mailbox.asking = False
        is_streaming = False
        for thread, counts in self.counts.items():
            counts.take_visits()
            counts.memory.follow_kernel()
            is_streaming |= counts.take_calls()
            if is_asking:
                self._take_question(thread, counts)
        return has_unknown_thread or is_asking or is_streaming

    def _take_question(self, thread: Tracee, counts: ThreadCounts) -> None:
        state = counts.memory.state
        is_waiting = state.question == C.ASK_STACK
        if is_waiting or (state.wants_stack and not state.stack_high):
            stack = own_stack(thread.tid, counts.thread_pointer)
            state.stack_low = stack.start
            state.stack_high = stack.stop or 1
        if is_waiting:
            state.question = C.NO_QUESTION
        elif state.question not in (C.NO_QUESTION, C.ASK_STACK) and thread not in self.asking:
            self.asking.add(thread)
            arch.interrupt(thread)

    def _bind_all(self) -> None:
        """On arm64 some thread has set a new thread pointer. Each is bound as it goes on from its stop."""
        if not self.may_unmap:
            self.give_up("it has a task that is hidden from tracers")
        with contextlib.suppress(DeclinedError):
            standstill.stop_all(self.space.threads)
