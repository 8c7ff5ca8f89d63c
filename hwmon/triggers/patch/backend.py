"""The backend whose jumps lead to probes, which read the counters inside the process and add them up."""

import contextlib
from collections import defaultdict
from collections.abc import Mapping

from hwmon.errors import CannotMeasureError
from hwmon.events.scheduling.core_types import ThreadGroups
from hwmon.events.scheduling.counter_plan import CounterPlan
from hwmon.kernel import procfs, ptrace
from hwmon.kernel.built.runtime_types import C
from hwmon.kernel.editor import DeclinedError, Editor
from hwmon.kernel.ptrace import StopQueue, Tracee
from hwmon.phrases import listed
from hwmon.symbols.slow_work import CutShortError
from hwmon.triggers import standstill
from hwmon.triggers.address_space import AddressSpace
from hwmon.triggers.backend import Backend, Counting, EngineCost, Kin, Loading
from hwmon.triggers.library_functions import LOADER, loader_list
from hwmon.triggers.parallel.exports import Export, Exports
from hwmon.triggers.patch import code, conflicts, hooks
from hwmon.triggers.patch.coverage import Coverage
from hwmon.triggers.patch.parked import ParkedCode
from hwmon.triggers.patch.patcher import NeededRegionsError, Patcher
from hwmon.triggers.patch.process import REMEDY, Declined, PatchedProcess, objection_of
from hwmon.triggers.patch.runtime.rehearsal import rehearse
from hwmon.triggers.patch.runtime.tables import Probe
from hwmon.triggers.patch.thread import PatchedThread
from hwmon.triggers.rules import RuleSet

TOPIC = "jumps in code"
"""What the machine must offer, as -I calls it."""


def own_cost(counters: CounterPlan) -> EngineCost:
    try:
        cost = rehearse(ThreadGroups.of(counters))
    except DeclinedError as error:
        raise CannotMeasureError(
            f"The patch engine cannot be used: {error}. {error.objection.remedy}".strip()
        ) from None
    terms = counters.terms().items()
    inside = {event: sum(cost.inside[word] * factor for word, factor in parts) for event, parts in terms}
    return EngineCost(inside, cost.ns / 2)


class PatchBackend(Backend[PatchedThread]):
    def __init__(self, space: AddressSpace, patcher: Patcher | None = None) -> None:
        super().__init__(space)
        self._patcher = patcher or Patcher(space, ParkedCode(space, set()))
        self._process = PatchedProcess(space, self._patcher)
        self._unserved: dict[str, str] = {}
        """The regions that cannot be patched, each with the reason."""
        self._exports = Exports()
        self._parallel: dict[int, Export] = {}
        """The functions of those exports that need a probe."""
        self._patched_for: tuple[RuleSet, dict[int, Probe], dict[int, Export]] | None = None
        space.memory.must_survive_us = True

    @classmethod
    def for_attach(
        cls, space: AddressSpace, planned: Coverage | None, keep_clear: set[int]
    ) -> "PatchBackend":
        patcher = Patcher(space, ParkedCode(space, None))
        patcher.prepare_attach(planned, keep_clear)
        return cls(space, patcher)

    @property
    def declined(self) -> Declined | None:
        """Set once it has left the process, for breakpoints to take over."""
        return self._process.left_to_breakpoints

    @property
    def is_giving_way(self) -> bool:
        return self._process.is_giving_way

    @property
    def sees_loading(self) -> bool:
        return not self._patcher.is_withdrawn

    def watch_threads(self, threads: Mapping[Tracee, Counting | None], idle: Tracee | None) -> None:
        for tracee, counting in threads.items():
            self.threads[tracee] = PatchedThread(self._process, tracee, counting)

    def watch_child(self, parent: Tracee, child: Tracee, counting: Counting | None, kin: Kin) -> None:
        if kin is Kin.VFORK_CHILD:
            self._process.in_vfork |= {parent, child}
        self.threads[child] = PatchedThread(self._process, child, counting)

    def fork(self, space: AddressSpace, parent: Tracee, child: Tracee, counting: Counting) -> "PatchBackend":
        """The child has the code and the tables. All that is the parent's alone, a fork wipes or drops."""
        forker = self.threads[parent]
        interrupted_at = self._patcher.parked.interrupted_at
        parked = ParkedCode(space, interrupted_at and set(interrupted_at))
        version = None if forker.way_out.has_left else forker.version
        forked = PatchBackend(space, Patcher(space, parked, version))
        visits = forker.counts.open_visits() if forker.counts else ()
        calls = [visit for visit in visits if visit.opened and visit.kind != C.PROBE_SPAN]
        forked.threads[child] = PatchedThread(forked._process, child, counting, calls)
        return forked

    def clean_copy(self, child: Tracee, is_parent_known: bool) -> None:
        """Its gates are closed, so the jumps would only cost it a little time."""
        if is_parent_known:
            with (
                contextlib.suppress(OSError),
                contextlib.closing(Editor(child.tid, launched=False)) as memory,
            ):
                code.undo(memory, self._patcher.version.code.jumps)

    def note_hidden_task(self, tid: int) -> None:
        self._process.may_unmap = False  # It may be in a probe at any time.

    def update(self, rules: RuleSet, loading: Loading, stopped: Tracee | None) -> None:
        process = self._process
        process.rules = rules
        process.loading = loading
        if process.is_gone:
            process.report_missing_calls()
        elif not self._patcher.is_withdrawn:
            try:
                self._patch(rules, loading, stopped)
            except ProcessLookupError:
                raise
            except CutShortError:
                process.withdraw()
            except NeededRegionsError as error:
                process.give_up(next(iter(error.reasons.values())), regions=tuple(error.reasons))
            except (DeclinedError, OSError) as error:
                process.give_up(*objection_of(error))
            if stopped:
                self.threads[stopped].way_out.come_out()
            process.finish_withdrawal(stopped)

    def check_code(self, present: list[procfs.Mapping]) -> None:
        if present:
            self._check_jumps()

    def restore_code(self) -> None:
        with contextlib.suppress(OSError):
            self._check_jumps()
        self._process.withdraw()

    def close(self) -> None:
        process = self._process
        process.timer.stop()
        if not process.is_gone:
            process.report_missing_calls()
        while process.counts:
            process.counts.popitem()[1].memory.close()
        if self._patcher.runtime:
            self._patcher.runtime.close()

    def _patch(self, rules: RuleSet, loading: Loading, stopped: Tracee | None) -> None:
        if not stopped:
            raise DeclinedError("none of its threads can be stopped")
        image = self.space.image
        with image.work.watched("Reading the libraries"):
            parallel = self._parallel_functions(stopped) if rules.rules else {}
            probes = hooks.probes(image, loading.resolvers, bool(rules.rules), parallel)
        if not self._patcher.runtime:
            self._start(stopped)
        wanted = rules, probes, parallel
        if wanted != self._patched_for or self._patcher.version.coverage.has_lost_code(image):
            self._change_jumps(stopped, *wanted, loading.entry)
            self._patched_for = wanted
        # At the start, even an event that changes nothing tells us something.
        if loading.entry is None and (loader := loader_list(image)):
            self._patcher.watch_loader_list(*loader)
        self._process.timer.expect_questions()

    def _change_jumps(
        self,
        stopped: Tracee,
        rules: RuleSet,
        probes: Mapping[int, Probe],
        parallel: Mapping[int, Export],
        entry: int | None,
    ) -> None:
        process = self._process
        found = self.space.context.found
        wanted = [rule for rule in rules.rules if rule.name not in self._unserved]
        needed = (
            {rule.name for rule in wanted if found[rule.name].is_named} if process.may_give_way else set()
        )
        declined, missing_hooks = self._patcher.update(stopped, wanted, probes, needed)
        self._unserved |= declined
        process.serve(rules.entries.keys() - self._unserved.keys())
        if entry and missing_hooks.keys() & self.space.image.addresses_of([LOADER]).keys():
            self._wait_at_entry(stopped, entry)
        self._note_unserved(declined)
        self._watch_entries(stopped, {at: parallel[at] for at in missing_hooks if at in parallel})
        process.report_lost_threads()

    def _parallel_functions(self, stopped: Tracee) -> dict[int, Export]:
        if (exports := Exports.of(self.space.image)) != self._exports:
            self._parallel = hooks.parallel_functions(exports, procfs.environment(stopped.tid))
            self._exports = exports
        return self._parallel

    def _wait_at_entry(self, stopped: Tracee, entry: int) -> None:
        """Wait for the libraries at the program's entry.

        It is the last resort, since a jump there takes a search of the whole program.
        """
        if missing := self._patcher.update(stopped, (), hooks.waiting_at([entry]), set()).hooks:
            raise DeclinedError(f"hwmon cannot wait for its libraries: {missing[entry]}")

    def _start(self, stopped: Tracee) -> None:
        """Each thread must have a gate before the first jump is written, also one that is being born."""
        is_forked = bool(self._patcher.version.block)
        if objection := conflicts.with_process(self.space, stopped, is_forked):
            raise DeclinedError(*objection)
        known = {thread.tid for thread in self.space.threads}
        tids = procfs.tasks(procfs.lineage(stopped.tid).pid) if self.space.run.plan.pids else []
        newborn = [Tracee(tid, StopQueue()) for tid in tids if tid not in known and ptrace.is_our_tracee(tid)]
        threads = [thread for thread in (*self.space.threads, *newborn) if not procfs.is_dead(thread.tid)]
        if len(standstill.stop_all(threads)) < len(threads):
            raise DeclinedError(*conflicts.STUCK_THREAD)
        if objection := conflicts.with_sandboxes(self.space, (t for t in threads if t is not stopped)):
            raise DeclinedError(*objection)
        if not is_forked and (objection := conflicts.with_gates(threads)):
            raise DeclinedError(*objection)
        runtime = self._patcher.start(stopped)
        for thread in threads:
            with contextlib.suppress(ProcessLookupError):
                runtime.gates.assign(thread)
        for thread in newborn:  # It is bound again when the tracer has heard of it.
            runtime.gates.release(thread)

    def _note_unserved(self, declined: Mapping[str, str]) -> None:
        context = self.space.context
        served = self._process.served
        by_reason = defaultdict(list)
        for name, reason in declined.items():
            by_reason[reason, name in served].append(name)
        for (reason, is_served), names in by_reason.items():
            if is_served:
                context.mark_partial(
                    f"hwmon cannot patch new code of {listed(names)}: {reason}. {REMEDY}", names
                )
                continue
            if context.must_patch and not served:
                context.refuse(f"The patch engine cannot watch this: {reason}. Use --engine auto.", names)
                continue
            remedy = "Use --engine auto." if context.must_patch else "To count it, name it alone."
            cause = f"hwmon cannot patch {listed(names)}: {reason}."
            effect = "It is not counted, and its cost is in its caller's."
            context.mark_partial(f"{cause} {effect} {remedy}", names, code="not-patchable")

    def _watch_entries(self, stopped: Tracee, functions: Mapping[int, Export]) -> None:
        """These functions cannot be followed to their end.

        A probe at the entry tells which regions that affects.
        """
        if not functions:
            return
        probes = {address: hooks.unfollowed(address, export) for address, export in functions.items()}
        for address, reason in self._patcher.update(stopped, (), probes, set()).hooks.items():
            if not (export := functions[address]).is_imported:
                continue
            self._process.misses_waits = True
            cause = f"hwmon cannot patch {export.name}: {reason}."
            context = self.space.context
            context.run.log.note("waits-unwatched", f"{cause} So work and waiting are not told apart.")
            if export.may_hand_out_work:
                message = f"{cause} So workers may be missing. Add --trigger-scope process."
                context.mark_partial(message, self._process.served, code="workers-unwatched")

    def _check_jumps(self) -> None:
        served = self._process.served
        if served and not self._patcher.is_withdrawn and self._patcher.lacks_jumps():
            message = "The program dropped or replaced some of its code, and hwmon's jumps with it."
            self.space.context.mark_partial(
                f"{message} Later calls may be missing. Name one function, with --engine ptrace.", served
            )
