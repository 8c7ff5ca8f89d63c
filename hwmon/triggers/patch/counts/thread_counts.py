"""One thread's counting inside the process: from its first probe to its end."""

import contextlib
import time
from collections.abc import Collection, Iterator, Sequence

from hwmon.counting.caveats import Caveat
from hwmon.counting.nesting import Nesting
from hwmon.counting.reading import Reading
from hwmon.kernel.arch import arch
from hwmon.kernel.built.runtime_types import C, CHit
from hwmon.kernel.ptrace import Tracee
from hwmon.triggers.address_space import AddressSpace
from hwmon.triggers.backend import Counting
from hwmon.triggers.engine_names import PATCH_ENGINE
from hwmon.triggers.patch.counts import single_calls, sums
from hwmon.triggers.patch.counts.sums import OpenVisit, Sums
from hwmon.triggers.patch.patcher import Patcher
from hwmon.triggers.patch.runtime.events import Columns
from hwmon.triggers.patch.runtime.layout import pack
from hwmon.triggers.patch.runtime.thread_memory import ThreadMemory
from hwmon.triggers.rules import RuleSet

_TROUBLES = {
    C.HITS_LOST: Caveat.OUT_OF_MEMORY,
    C.COUNTER_UNREADABLE: Caveat.READINGS_DIFFER,
    C.STACK_FAULT_TAKEN: Caveat.STACK_FAULT_TAKEN,
}
_TRIES_BETWEEN_PROBES = 6
_TIME_FOR_A_PROBE = 0.00005


class ThreadCounts:
    def __init__(
        self,
        space: AddressSpace,
        patcher: Patcher,
        tracee: Tracee,
        counting: Counting,
        memory: ThreadMemory,
        columns: Columns,
    ) -> None:
        self.memory = memory
        self.thread_pointer = arch.thread_pointer(tracee)
        self._space = space
        self._patcher = patcher
        self._columns = columns
        self._tracee = tracee
        self._counters = counting.counters
        self._tallies = counting.tallies
        self._sums = Sums(memory, columns, self._tallies)
        self._inherited: Sequence[OpenVisit] = ()
        self._published: set[str] = set()
        self._has_answered = False
        memory.state.is_first_task = counting.regions.is_first_task

    @property
    def _names(self) -> sums.Names:
        return self._patcher.version.coverage.names

    @property
    def has_begun(self) -> bool:
        """Whether the thread has entered any region."""
        return bool(self.memory.state.last_record or self._inherited)

    def begin(self, inherited: Sequence[OpenVisit], rules: RuleSet) -> None:
        """Before the thread runs. A forked child goes on with the calls that its parent was in."""
        now = self._read_kernel()
        self._inherited = [
            visit._replace(opened=now, nested=None, is_fragment=True, hits=0) for visit in inherited
        ]
        self._sums.path_at_birth = tuple(visit.region for visit in inherited)
        open_calls = []
        for visit in inherited:
            self._tallies[visit.region].mark(Caveat.FORKED_INSIDE)
            place = {"probe": visit.probe, "sp": visit.sp, "returns_to": visit.returns_to}
            open_calls.append(
                pack(CHit, origin=C.OPEN_FRAGMENT, reading=self._columns.from_words(*now), **place)
            )
        self.memory.write_history(self._earlier_calls(rules), open_calls)

    def _earlier_calls(self, rules: RuleSet) -> dict[int, int]:
        numbers = self._patcher.version.coverage.regions
        seen = self._tallies.calls_seen
        limited = (rule.name for rule in rules.rules if rule.skip or rule.limit)
        return {numbers[name]: seen[name, None] for name in limited if name in numbers and seen[name, None]}

    def open_visits(self) -> Sequence[OpenVisit]:
        if self.memory.state.has_history:  # It has passed no probe yet.
            return self._inherited
        return self._sums.open_visits(self._names)

    def answered_in(self, stop_ns: int) -> None:
        self._sums.charged_ns += stop_ns
        self._has_answered = True

    def charge_open_calls(self, held_ns: int) -> None:
        if self._has_answered:  # The probe has timed all of its wait for the answer, with this stop.
            self._has_answered = False
            return
        for visit in self.open_visits():
            if visit.opened:
                self._tallies[visit.region].held_ns += held_ns

    def take_visits(self) -> None:
        self._sums.deliver_visits(self._names)

    def take_moves(self) -> None:
        self._sums.deliver_moves(self._names, self._tallies.off_cpu.moves)

    def call_edges(self) -> Iterator[int]:
        return self._sums.call_edges()

    def take_calls(self) -> bool:
        """Write the latest calls to the trace. Returns whether there were any."""
        return single_calls.deliver_stream(self.memory, self._columns, self._names, self._tallies.calls)

    def drain(self) -> None:
        """The thread may be running, and a call that ends meanwhile is then left for the next time."""
        if not (self.has_begun or self.memory.hits() or self.memory.state.waited_ns):
            return  # Idle helper threads are looked at hundreds of times a second.
        self._deliver()
        visits = [visit for visit in self.open_visits() if visit.opened]
        for visit in visits:
            tally = self._tallies[visit.region]
            tally.inside = True
            tally.opened = visit.opened
            tally.in_fragment = visit.is_fragment
            self._published.add(visit.region)
        self._tallies.nesting = nesting = self._nesting(visits)
        if visits:  # The last probe may have been an exit.
            nesting.latest = self._sums.latest_reading()

    def drain_between_probes(self) -> None:
        """Drain again until no probe has run meanwhile.

        A thread whose calls are briefer than a drain never gives the chance, so the tries are few.
        """
        state = self.memory.state
        for _ in range(_TRIES_BETWEEN_PROBES):
            if state.is_summing:  # hwmon may have taken its CPU.
                time.sleep(_TIME_FOR_A_PROBE)
            hits = state.hits
            was_summing = state.is_summing
            self.drain()
            if state.hits == hits and not (was_summing or state.is_summing):
                return

    def finish(self, caveat: Caveat, is_gone: bool, regions: Collection[str]) -> None:
        """With the thread stopped or gone: deliver the rest, and close the calls that are open."""
        state = self.memory.state
        now = self._read_kernel()
        self._tallies.off_cpu.stop_following(self.take_moves)
        self._deliver()
        self.take_calls()
        if track := self._tallies.calls.track:
            track.trace.waits_lost += state.waits_lost
        self._sums.deliver_distributions(self._names, self._space.run.counters.terms())
        assert self._patcher.runtime
        mailbox = self._patcher.runtime.mailbox
        self._sums.add_open_waits(self._names, now, mailbox)
        for name, number in self._patcher.version.coverage.regions.items():
            if isinstance(name, str) and name in self._tallies and mailbox.is_confused[number]:
                self._tallies[name].mark(Caveat.WORKERS_CONFUSED)
        if troubles := self._troubles():
            for name in regions:
                self._tallies[name].caveats |= troubles
        visits = [visit for visit in self.open_visits() if visit.opened]
        nesting = self._nesting(visits)
        for visit in reversed(visits):
            is_kept = (is_gone or self._is_on_the_stack(visit)) and not state.trouble & C.HITS_LOST
            self._close(visit, nesting, now, caveat, is_kept)
        self._tallies.nesting = nesting

    def _read_kernel(self) -> Reading:
        """Read the thread's counters, with the words laid out as those of the runtime's readings."""
        now = self._counters.read()
        return Reading(now.time, self._columns.to_words(self._columns.from_words(*now)))

    def _troubles(self) -> set[Caveat]:
        """What is wrong with all of the thread's counts."""
        state = self.memory.state
        troubles = {caveat for bit, caveat in _TROUBLES.items() if state.trouble & bit}
        if not self.memory.agrees_with_kernel():
            troubles.add(Caveat.READINGS_DIFFER)
        if state.is_summing:
            troubles.add(Caveat.ENDED_IN_A_PROBE)
        return troubles

    def _close(self, visit: OpenVisit, nesting: Nesting, now: Reading, caveat: Caveat, is_kept: bool) -> None:
        assert visit.opened
        tally = self._tallies[visit.region]
        # The runtime's clocks are not quite the kernel's.
        end = Reading(max(now.time, visit.opened.time), tuple(map(max, now.words, visit.opened.words)))
        tally.calls += 1
        tally.fragments += visit.is_fragment
        self._tallies.calls_seen[visit.region, None] += 1
        if nested := nesting.close(visit.region, end, 1, is_kept):
            tally.add_nested(nested)
        if not is_kept:
            tally.mark(Caveat.EXIT_UNSEEN)
            return
        tally.mark(Caveat.STOP_NOT_REACHED if visit.kind == C.PROBE_SPAN else caveat)
        tally.hits[PATCH_ENGINE] += visit.hits
        tally.opened = visit.opened
        tally.stop(end)
        self._tallies.calls.add(visit.region, visit.opened, end, visit.is_fragment, has_returned=False)

    def _deliver(self) -> None:
        while self._published:
            tally = self._tallies[self._published.pop()]
            tally.inside = False
            tally.opened = None
        calls_seen = self._tallies.calls_seen
        for name, calls in self._sums.deliver(self._names).items():
            calls_seen[name, None] = max(calls, calls_seen[name, None])

    def _nesting(self, visits: Sequence[OpenVisit]) -> Nesting:
        nesting = Nesting(self._tallies.tree)
        for visit in visits:
            assert visit.opened
            nesting.open(visit.region, visit.opened, visit.nested)
        return nesting

    def _is_on_the_stack(self, visit: OpenVisit) -> bool:
        """A call may have been left by a longjmp or an exception that has no probe."""
        with contextlib.suppress(ProcessLookupError):
            if visit.kind == C.PROBE_CALL:
                has_returned = self._program_sp() > visit.sp
                return not has_returned and arch.frame_is_intact(
                    self._space.memory, visit.sp, visit.returns_to
                )
        return True

    def _program_sp(self) -> int:
        """0 if the thread was ended in a probe."""
        sp = self._tracee.registers()[arch.SP]
        return 0 if sp in self.memory.in_process.stack else sp
