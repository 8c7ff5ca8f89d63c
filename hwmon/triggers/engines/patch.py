"""The patch engine: jumps lead to stubs that read the counters inside the process, and add them up there."""

from hwmon.counting.run_context import RunContext
from hwmon.errors import CannotMeasureError
from hwmon.events.scheduling.counter_plan import CounterPlan
from hwmon.kernel.editor import DeclinedError, FileCode
from hwmon.kernel.ptrace import Tracee
from hwmon.kernel.runtime import events
from hwmon.kernel.runtime.layout import C
from hwmon.kernel.runtime.rehearsal import rehearse
from hwmon.triggers.engines.protocol import CannotWatchError, CountedThread, Engine, EngineCost, Watch
from hwmon.triggers.patching.patcher import Version, process_objection, restore_copy
from hwmon.triggers.patching.process import REMEDY, PatchedProcess, decline_reason
from hwmon.triggers.patching.watch import PatchWatch
from hwmon.triggers.target.address_space import AddressSpace


class PatchEngine(Engine):
    """`update` writes the jumps for `space.rules`. The regions in `unserved` are left to other engines."""

    topic = "jumps in code"
    uses_debug_registers = False
    pins_counters = True

    def __init__(self, space: AddressSpace, inherited: Version | None = None) -> None:
        super().__init__(space)
        self.process = PatchedProcess(space, inherited)
        self.unserved: dict[str, str] = {}
        self.missing_hooks: dict[int, str] = {}
        self._patcher = self.process.patcher
        self._watches: dict[Tracee, PatchWatch] = {}
        self._up_to_date: tuple[object, object] = None, None
        space.as_patched = self._as_patched
        space.restore_copy = lambda tid: restore_copy(self._patcher.version, tid)

    @staticmethod
    def objection(run: RunContext) -> str | None:
        groups = run.counters.groups
        if run.plan.triggers.scope != "thread":
            return "process scope needs the other threads' counters at the same instant"
        if run.counters.shared:
            return "shared counters cannot be read inside a thread"
        if len(groups) != 1:
            return "the events need more than one group of counters"
        if events.Columns(groups[0]).width > C.WIDEST_READING:
            return f"it reads at most {C.MOST_COUNTERS} events"
        if run.gate.in_use:
            return "its counters cannot be switched on and off"
        if run.plan.sampling:
            return "sampling must be switched on at the entry"
        return events.machine_objection()

    @staticmethod
    def own_cost(counters: CounterPlan) -> EngineCost:
        try:
            cost = rehearse(counters.groups[0])
        except DeclinedError as error:
            raise CannotMeasureError(f"The patch engine cannot be used: {error}.") from None
        terms = counters.terms().items()
        inside = {event: sum(cost.inside[word] * factor for word, factor in parts) for event, parts in terms}
        return EngineCost(inside, cost.ns / 2)

    def update(self, tracee: Tracee) -> None:
        """Borrows the thread. Raises CannotWatchError if the process cannot be patched at all."""
        space, process = self.space, self.process
        if self._patcher.is_withdrawn or self._up_to_date == (space.rules.rules, space.jump_hooks):
            return
        self._up_to_date = space.rules.rules, dict(space.jump_hooks)
        try:
            self._patch(tracee)
        except ProcessLookupError:
            raise
        except (DeclinedError, OSError) as error:
            if process.counts:
                process.give_up(decline_reason(error))
                return
            process.withdraw()
            process.served.clear()
            raise CannotWatchError(decline_reason(error)) from None
        for name in process.served & self.unserved.keys():  # Its calls cannot be split between two engines.
            message = f"hwmon cannot patch new code of {name}: {self.unserved.pop(name)}."
            space.context.mark_partial(f"{message} {REMEDY}", [name])
        process.served |= space.rules.entries.keys() - self.unserved.keys()

    def join(self, tracee: Tracee) -> PatchWatch:
        """Every thread needs one, whether or not it is counted."""
        if tracee not in self._watches:
            self._watches[tracee] = PatchWatch(self.process, tracee)
        return self._watches[tracee]

    def part(self, tracee: Tracee) -> PatchWatch:
        self.join(tracee)
        return self._watches.pop(tracee)

    def watch(self, thread: CountedThread) -> Watch:
        watch = self.join(thread.tracee)
        watch.count(thread, ())
        return watch

    def close(self) -> None:
        self.process.timer.stop()
        if self._patcher.runtime:
            self._patcher.runtime.close()

    def _patch(self, tracee: Tracee) -> None:
        space, is_first = self.space, not self._patcher.runtime
        if is_first:
            if reason := process_objection(space, tracee):
                raise DeclinedError(reason)
            rehearse(tuple(self.process.columns.attrs))
        hooks = {address: hook.probe for address, hook in space.jump_hooks.items()}
        rules = [rule for rule in space.rules.rules if rule.name not in self.unserved]
        declined, self.missing_hooks = self._patcher.update(tracee, rules, hooks)
        self.unserved |= declined
        if is_first:
            leaders = self._patcher.start(tracee).mailbox.leaders
            regions = self._patcher.version.coverage.regions
            for name in space.leaders.keys() & regions.keys():
                leaders[regions[name]] = C.LEADER_COUNTED if space.leaders[name] else C.LEADER_SKIPPED
            self.process.timer.expect_questions()

    def _as_patched(self, address: int, code: FileCode) -> FileCode | None:
        return code if self._patcher.is_withdrawn else self._patcher.version.code.as_patched(address, code)


ENGINE = PatchEngine
