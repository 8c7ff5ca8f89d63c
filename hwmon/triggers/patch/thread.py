"""One thread of a patched process: its memory, its questions, and when it may run."""

import contextlib
import time
from collections.abc import Iterable, Sequence

from hwmon.counting.caveats import Caveat
from hwmon.kernel import procfs
from hwmon.kernel.arch import arch
from hwmon.kernel.built.runtime_types import C
from hwmon.kernel.editor import DeclinedError
from hwmon.kernel.ptrace import PTRACE_EVENT_EXIT, Tracee
from hwmon.kernel.sandbox import filters
from hwmon.symbols.slow_work import CutShortError
from hwmon.triggers.backend import Counting, WatchedThread
from hwmon.triggers.library_functions import has_openmp
from hwmon.triggers.patch import code, conflicts
from hwmon.triggers.patch.counts import limit
from hwmon.triggers.patch.counts.sums import OpenVisit
from hwmon.triggers.patch.counts.thread_counts import ThreadCounts
from hwmon.triggers.patch.patcher import Version
from hwmon.triggers.patch.process import REMEDY, PatchedProcess, objection_of
from hwmon.triggers.patch.runtime.thread_memory import ThreadMemory
from hwmon.triggers.patch.way_out import WayOut

# Numbers of regions. Room that is not used takes only addresses.
_ROOM_FOR_A_GLOB = 500
_ROOM_FOR_AN_UNREAD_GLOB = C.MOST_REGIONS


class PatchedThread(WatchedThread):
    """`inherited` are the calls that the parent of a forked child was in."""

    records_switches = True

    def __init__(
        self,
        process: PatchedProcess,
        tracee: Tracee,
        counting: Counting | None,
        inherited: Sequence[OpenVisit] = (),
    ) -> None:
        super().__init__(tracee, counting)
        self._process = process
        self._inherited = inherited
        self._patcher = process.patcher
        self._space = process.space
        self._detours = process.detours
        self.version: Version = self._patcher.version
        """The code as it was when the thread last ran, and so as a child that it has just forked has it."""
        self._mapped: list[range] = []
        self._needs_memory = bool(counting)
        self._installs_a_filter = False
        """Its next system call installs a seccomp filter."""
        self.way_out = WayOut(
            process, tracee, lambda: self._finish_counts(Caveat.STILL_INSIDE, is_gone=False)
        )

    @property
    def counts(self) -> ThreadCounts | None:
        return self._process.counts.get(self.tracee)

    def arm(self, can_borrow: bool) -> None:
        self._follow_code_changes()
        if can_borrow and self.counting and self._is_memory_due:
            self._needs_memory = False
            self._start_counting(self.counting)

    def pause(self) -> None:
        process = self._process
        process.asking.discard(self.tracee)
        self.arm(can_borrow=True)
        process.in_vfork.discard(self.tracee)
        if self.counts and not self._patcher.is_withdrawn:
            self._answer(self.counts)
        self.way_out.come_out()
        process.finish_withdrawal(self.tracee)

    def resume(self, deliver: int = 0, to_system_call: bool = False) -> None:
        tracee = self.tracee
        self._follow_code_changes()
        self.way_out.come_out()
        if self.counting:  # Any stop answers a request to pause.
            self.counting.tallies.paused_at = 0
        if self._needs_a_pause:
            arch.interrupt(tracee)
        if self._detours.is_taken_by(tracee):
            tracee.resume_to_skipped_call(deliver)
        else:
            tracee.resume(deliver, to_system_call or self._installs_a_filter)

    def drain(self) -> None:
        if self.counts:
            self.counts.drain()

    def drain_for_snapshot(self) -> None:
        if self.counts:
            self.counts.drain_between_probes()

    def take_moves(self) -> None:
        if self.counts:
            self.counts.take_moves()

    def call_edges(self) -> Iterable[int]:
        return self.counts.call_edges() if self.counts else ()

    def charge_open_calls(self, held_ns: int) -> None:
        if self.counts:
            self.counts.charge_open_calls(held_ns)

    def claim_signal(self, number: int) -> bool:
        return self.way_out.claim_signal(number)

    def before_signal(self, number: int) -> bool:
        self._follow_code_changes()
        return self.way_out.before_signal(number)

    def claim_system_call(self) -> bool:
        if self.way_out.claim_system_call():
            return True
        if not self._installs_a_filter:
            return False
        self._installs_a_filter = False
        filters.learn_new_filter(self.tracee, self._space.threads)
        return True

    def step_before_leaving(self, deliver: int, can_borrow: bool) -> bool:
        process = self._process
        process.withdraw()
        self.way_out.come_out()
        if can_borrow:
            process.finish_withdrawal(self.tracee)
        if process.is_gone and not self._detours.is_taken_by(self.tracee):
            return False
        self.resume(deliver)
        return True

    def stop_counting(self, caveat: Caveat, after_exec: bool = False) -> None:
        self._finish_counts(caveat, after_exec)
        if self.counting:
            self.counting.tallies.is_unwatched |= self._process.misses_calls
            if caveat is Caveat.STILL_INSIDE:  # Should its events stay, they then hold no CPU counter.
                self.counting.counters.switch(False)
        self._process.remove(self.tracee)

    def _finish_counts(self, caveat: Caveat, is_gone: bool) -> None:
        if self.counting and self._needs_memory:
            for visit in self._inherited:
                self.counting.tallies[visit.region].mark(Caveat.EXIT_UNSEEN)
        self._needs_memory = False
        if self.counting and (counts := self._process.take_counts(self.tracee)):
            with contextlib.closing(counts.memory):
                counts.finish(caveat, is_gone, self._process.served)
                if any(record.caveats & C.WAITS_UNWATCHED for _, record in counts.memory.records()):
                    self._note_unseen_waits(counts.memory.state.unfollowed)
            if self._process.misses_waits:
                self.counting.tallies.misses_waits.update(self._process.served)
        self._release_memory()

    def _note_unseen_waits(self, function: int) -> None:
        if function:
            cause = f"hwmon cannot follow {self._space.image.describe(function)[0]}, which may wait"
        else:
            cause = (
                f"hwmon follows the waits of {C.MOST_WORKERS - 1:,} threads at once, "
                f"in tasks and teams that are nested up to about {C.MOST_PHASES // 2} deep"
            )
        self._space.run.log.note(
            "waits-unwatched", f"Work and waiting are not told apart in some regions: {cause}."
        )

    @property
    def _needs_a_pause(self) -> bool:
        """Whether it must stop again before it runs another instruction.

        That is also how it is held until the others are out.
        """
        process = self._process
        if self._patcher.is_withdrawn:
            return self.way_out.has_left and not process.is_gone
        return self._is_memory_due or self.tracee in process.asking or self.tracee in process.in_vfork

    @property
    def _is_memory_due(self) -> bool:
        return self._needs_memory and bool(self._patcher.runtime) and not self._patcher.is_withdrawn

    def _follow_code_changes(self) -> None:
        """Move the thread out of code that a jump now covers, and see that it has a gate.

        It may be new, or have been asleep in the kernel while the code changed.
        """
        if self._patcher.is_withdrawn:
            return
        if self.version is not self._patcher.version:
            known = self.version.code
            self.version = self._patcher.version
            pc = self.tracee.registers()[arch.PC]
            if (patch := self.version.code.patch_of(pc)) and patch is not known.patch_of(pc):
                code.move_threads([self.tracee], patch.moves)
        try:
            self._process.bind(self.tracee)
        except DeclinedError as error:
            self._process.give_up(str(error))

    def _start_counting(self, counting: Counting) -> None:
        """Give the thread its memory and open its gate. This borrows the thread."""
        process = self._process
        tid = self.tracee.tid
        try:
            memory = self._share_memory(counting)
        except ProcessLookupError:
            raise
        except (DeclinedError, OSError) as error:
            if self.tracee.stop_event() == PTRACE_EVENT_EXIT:
                return  # It was killed meanwhile, as by another thread's exec, so it makes no call.
            reason, remedy = objection_of(error)
            if isinstance(error, PermissionError):
                reason = "`ulimit -l` allows too little locked memory for so many threads"
            self._space.run.log.story(f"thread {tid}: not the patch engine, since {reason}")
            if process.may_give_way or not process.counts:
                process.give_up(reason, remedy)
            else:
                counting.tallies.is_unwatched = True
                process.why_threads_are_lost = f"{reason}. {self._remedy(error)}"
                process.report_lost_threads()
            return
        counts = ThreadCounts(self._space, self._patcher, self.tracee, counting, memory, process.columns)
        counts.begin(self._inherited, process.rules)
        process.add_counts(self.tracee, counts)

    def _remedy(self, error: Exception) -> str:
        """Breakpoints would lose OpenMP's workers too."""
        if isinstance(error, PermissionError):
            return "Raise that limit, or use fewer threads."
        if isinstance(error, DeclinedError) and error.objection.remedy:
            return error.objection.remedy
        return "Use fewer threads." if has_openmp(self._space.image) else REMEDY

    def _regions_to_expect(self) -> int:
        """A thread may get its memory before the files that have its regions are read."""
        plan = self._space.run.plan
        known = max(len(self._process.rules.rules), len(plan.triggers.regions))
        if not limit.has_glob(plan) or procfs.soft_limit(self.tracee.tid, "address space"):
            return known
        is_loading = self._process.loading and self._process.loading.entry is not None
        return max(known, _ROOM_FOR_AN_UNREAD_GLOB if is_loading else _ROOM_FOR_A_GLOB)

    def _share_memory(self, counting: Counting) -> ThreadMemory:
        runtime = self._patcher.runtime
        tid = self.tracee.tid
        assert runtime
        if objection := conflicts.with_given_limits(tid, sum(map(len, runtime.thread_areas))):
            raise DeclinedError(*objection)
        groups = counting.counters.groups
        regions = self._regions_to_expect()
        streams = counting.tallies.calls.track is not None
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self._release_memory)
            with runtime.mapper(self.tracee) as mapper:
                memory = ThreadMemory(
                    mapper, self._mapped, tid, groups, self._process.columns, regions, streams
                )
                on_failure.callback(memory.close)
            runtime.thread_areas.update(self._mapped)
            counting.tallies.off_cpu.follow(tid, memory.switch_event)
            memory.match_kernel(runtime.mailbox)
            on_failure.pop_all()
        return memory

    def _release_memory(self) -> None:
        if runtime := self._patcher.runtime:
            runtime.thread_areas.update(self._mapped)
            runtime.unused += self._mapped
        self._mapped = []

    def _answer(self, counts: ThreadCounts) -> None:
        """The thread is in a probe with its gate closed, so calls that it makes for us are not counted."""
        process = self._process
        state = counts.memory.state
        began = time.monotonic_ns()
        question = state.question
        if question == C.ASK_HOOK and process.loading:
            process.loading.on_event(self.tracee, state.subject)
        elif question == C.ASK_TARGET:
            state.subject = self._cover_target(state.subject)
            if self.counting:
                self.counting.tallies.add_setup(began)
        elif question == C.ASK_SYSTEM_CALL:
            self._before_system_call(state.subject, list(state.arguments))
        else:
            return
        state.question = C.NO_QUESTION
        counts.answered_in(time.monotonic_ns() - began)
        process.after_answer()

    def _cover_target(self, address: int) -> int:
        try:
            reason = self._patcher.cover_target(self.tracee, address)
        except ProcessLookupError:
            raise
        except CutShortError:
            self._process.withdraw()
            return 0
        except (DeclinedError, OSError) as error:
            self._process.give_up(*objection_of(error))
            return 0
        self._space.run.log.story(
            f"a tail call or a team leads to {address & ~C.BODY_TARGET:#x}: {reason or 'patched'}"
        )
        return address | (C.UNWATCHED_TARGET if reason else 0)

    def _before_system_call(self, number: int, arguments: list[int]) -> None:
        patcher = self._patcher
        if filters.installs_one(number, arguments):
            self._installs_a_filter = True
        elif reason := conflicts.with_system_call(self._space, patcher, self.tracee, number, arguments):
            patcher.keeps_holes = reason == conflicts.WRITABLE_CODE
            self._process.give_up(reason)
