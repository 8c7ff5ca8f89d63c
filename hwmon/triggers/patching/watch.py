"""One thread of a patched process, whether or not it is counted."""

import contextlib
import time
from collections.abc import Iterator, Sequence

from hwmon.counting.caveats import Caveat
from hwmon.kernel import procfs
from hwmon.kernel.arch import arch
from hwmon.kernel.editor import DeclinedError
from hwmon.kernel.ptrace import Tracee
from hwmon.kernel.runtime.layout import C, ffi
from hwmon.kernel.runtime.thread_memory import ThreadMemory
from hwmon.triggers.engines.protocol import CannotWatchError, CountedThread, Watch
from hwmon.triggers.patching import hand_over, signals, standstill
from hwmon.triggers.patching.forked_probe import ForkedProbe
from hwmon.triggers.patching.patcher import Version, address_space_objection
from hwmon.triggers.patching.process import PatchedProcess, decline_reason
from hwmon.triggers.patching.sums import OpenVisit
from hwmon.triggers.patching.thread_counts import ThreadCounts

_RUN_OUT = 0.000_1


class PatchWatch(Watch):
    def __init__(self, process: PatchedProcess, tracee: Tracee) -> None:
        self._process, self._tracee = process, tracee
        self._patcher, self._space = process.patcher, process.space
        self._version: Version | None = None
        self._mapped: list[range] = []

    @property
    def counts(self) -> ThreadCounts | None:
        return self._process.counts.get(self._tracee)

    @property
    def version(self) -> Version | None:
        """The code as it was when the thread last ran, and so as a child that it has just forked has it."""
        return None if self._patcher.is_withdrawn else self._version

    @property
    def needs_a_pause(self) -> bool:
        return self._tracee in self._process.asking or self._tracee in self._process.lenders

    def count(self, thread: CountedThread, inherited: Sequence[OpenVisit]) -> None:
        """Borrows the thread. Calls go on here that another engine saw begin, or that its parent was in."""
        process, starts = self._process, self._patcher.version.coverage.starts
        self.catch_up()
        served = [frame for frame in thread.regions.stack if frame.rule.name in process.served]
        frames = [frame for frame in served if (frame.rule.name, frame.start) in starts]
        try:
            visits = hand_over.visits_of(self._space, self._patcher, self._tracee, frames)
            memory = self._share_memory(thread)
        except DeclinedError as error:
            raise CannotWatchError(str(error)) from None
        process.counts[self._tracee] = counts = ThreadCounts(
            self._space, self._patcher, thread, memory, process.columns
        )
        now = thread.counters.read()
        thread.regions.hand_over(served, frames, now)
        if visits and thread.before_borrowing:
            visits = hand_over.without(visits, now.since(thread.before_borrowing))
        counts.memory.state.worker = process.take_worker_number()
        counts.begin_inside([*inherited, *visits])
        self.bind(again=True)

    def bind(self, again: bool = False) -> None:
        self._process.bind(self._tracee, again)

    def lend_thread_pointer(self) -> None:
        self._process.lenders.add(self._tracee)

    def catch_up(self) -> None:
        """With the thread stopped and its last hit seen to. `standstill` may have had to leave it."""
        if self._version is not self._patcher.version:
            self._version = self._patcher.version
            pc = self._tracee.registers()[arch.PC]
            patch = self._version.code.patch_of((self._space.traps.origin(pc) or (pc,))[0])
            if patch and not self._patcher.is_withdrawn:
                standstill.move_thread(self._space, self._tracee, patch.moves, patch.stubs.before)

    @contextlib.contextmanager
    def paused(self) -> Iterator[int | None]:
        """At a stop where the thread can be borrowed. Gives the address of a hook that it waits at."""
        self.bind()
        self._process.asking.discard(self._tracee)
        self._process.lenders.discard(self._tracee)
        if not self.counts or self._patcher.is_withdrawn:
            yield None
            self._unmap_if_last()
            return
        state = self.counts.memory.state
        question, subject, was_muted, state.is_muted = state.question, state.subject, state.is_muted, True
        began, counts = time.monotonic_ns(), self.counts
        yield subject if question == C.ASK_HOOK else None
        if question == C.ASK_TARGET:
            state.subject = self._answer_about_target(subject)
        state.is_muted = was_muted
        if question in (C.ASK_HOOK, C.ASK_TARGET):
            state.question = C.NO_QUESTION
            counts.answered_in(time.monotonic_ns() - began)
            self._process.timer.expect_questions()

    def before_signal(self, number: int) -> None:
        self.catch_up()
        self._patcher.leave_stub(self._tracee)
        process = self._process
        if reason := signals.before_signal(
            self._space, self._patcher, self._tracee, number, process.withdraw
        ):
            process.give_up(reason)

    def claim_fault(self) -> bool:
        """The thread may have lost the clock where no hook saw it, or have been born without it."""
        if not (self.counts and signals.skip_clock_reading(self._space, self._patcher, self._tracee)):
            return False
        state = self.counts.memory.state
        state.trouble, state.is_muted = state.trouble | C.CLOCK_TAKEN, True
        return True

    def interrupted_probe(self) -> ForkedProbe | None:
        """With the thread stopped in a fork. None unless a signal handler may return into our code."""
        memory, block = self._space.memory, self._patcher.version.block
        if not (self._patcher.may_be_reentered and self._tracee in self._space.perhaps_in_handlers):
            return None
        frames = memory.signal_frames(self._tracee.tid, self._tracee.registers()[arch.SP])
        if not any(
            standstill.is_ours_or_vdso(self._space, frame.pc, self._patcher.areas) for frame in frames
        ):
            return None
        areas = dict.fromkeys([*self._mapped, block[C.MAILBOX_AT :]], b"")
        if self.counts:
            own, question = self._mapped[0], ffi.offsetof("struct thread", "question")
            contents = memory.read(own.start, min(self.counts.memory.state.used, len(own)))
            areas[own] = contents[:question] + bytes(8) + contents[question + 8 :]  # Nobody would answer it.
        return ForkedProbe(areas, memory.launched)

    def runs_out_of_our_code(self, may_run: bool, deliver: int) -> bool:
        """Before it is let go. True if the thread had to run on first. It will stop again."""
        if not self._patcher.is_withdrawn:
            return False
        self._patcher.leave_stub(self._tracee)
        if not self._is_in_our_code():
            return False
        if not may_run or time.monotonic() > self._process.leave_by:
            self._patcher.may_be_reentered = True
            return False
        self._tracee.resume(deliver)
        time.sleep(_RUN_OUT)
        # A request that finds it stopped stays pending, and would stop it next time before it has moved.
        if not self._tracee.is_stopped():
            arch.interrupt(self._tracee)
        return True

    def drain(self) -> None:
        if self.counts:
            self.counts.drain()

    def finish(self, caveat: Caveat, after_exec: bool) -> None:
        if counts := self._process.counts.pop(self._tracee, None):
            with contextlib.closing(counts.memory):
                counts.finish(caveat, after_exec, self._process.served)
                self._process.return_worker_number(counts.memory.state.worker)
        self._process.unbind(self._tracee)
        self._release_memory()

    def _share_memory(self, thread: CountedThread) -> ThreadMemory:
        runtime, tid = self._patcher.runtime, self._tracee.tid
        if not runtime or self._patcher.is_withdrawn:
            raise DeclinedError("hwmon has taken its jumps out")
        if reason := address_space_objection(tid, sum(map(len, runtime.thread_areas))):
            raise DeclinedError(reason)
        group, regions = thread.counters.groups[0], len(self._space.rules.rules)
        streams = thread.regions.tallies.calls.track is not None
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self._release_memory)
            with runtime.mapper(self._tracee) as mapper:
                memory = ThreadMemory(
                    mapper, self._mapped, tid, group, self._process.columns, regions, streams
                )
                on_failure.callback(memory.close)
            runtime.thread_areas.update(self._mapped)
            self._patcher.record_areas(procfs.lineage(tid).pid)
            memory.match_kernel(runtime.mailbox)
            on_failure.pop_all()
        return memory

    def _release_memory(self) -> None:
        if runtime := self._patcher.runtime:
            runtime.thread_areas.update(self._mapped)
            runtime.unused += self._mapped
        self._mapped = []

    def _answer_about_target(self, address: int) -> int:
        try:
            reason = self._patcher.cover_target(self._tracee, address)
        except ProcessLookupError:
            raise
        except (DeclinedError, OSError) as error:
            self._process.give_up(decline_reason(error))
            return 0
        self._space.context.run.log.story(
            f"a tail call or a team leads to {address & ~C.BODY_TARGET:#x}: {reason or 'patched'}"
        )
        return address | (C.UNWATCHED_TARGET if reason else 0)

    def _unmap_if_last(self) -> None:
        process, patcher = self._process, self._patcher
        if not patcher.is_restored:
            return
        patcher.leave_stub(self._tracee)
        if not self._is_in_our_code():
            process.out_for_good.add(self._tracee)
            if process.out_for_good >= self._space.threads and not patcher.may_be_reentered:
                with contextlib.suppress(DeclinedError):
                    patcher.unmap(self._tracee)

    def _is_in_our_code(self) -> bool:
        if self._tracee in self._process.out_for_good:
            return False
        state = self.counts.memory.state if self.counts else None
        is_calling_out = bool(state and state.is_muted and not state.trouble)
        is_under_a_handler = bool(state and state.busy_at and not state.trouble)
        if is_calling_out or is_under_a_handler:
            return True
        return standstill.is_running(self._space, self._tracee, self._patcher.areas)
