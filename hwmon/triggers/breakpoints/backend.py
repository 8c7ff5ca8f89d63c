"""The backend whose threads stop at their points, or have the kernel record their passing."""

import contextlib
import signal
from collections.abc import Callable, Mapping

from hwmon.kernel import editor, procfs, ptrace
from hwmon.kernel.arch import arch
from hwmon.kernel.editor import DeclinedError, Editor, FileCode
from hwmon.kernel.process import signal_bit
from hwmon.kernel.ptrace import Tracee
from hwmon.kernel.sandbox import filters
from hwmon.phrases import listed
from hwmon.triggers import library_functions, standstill
from hwmon.triggers.address_space import AddressSpace
from hwmon.triggers.backend import Backend, Counting, Kin, Loading
from hwmon.triggers.breakpoints import hooks
from hwmon.triggers.breakpoints.engines.choice import Engines
from hwmon.triggers.breakpoints.engines.protocol import Watch
from hwmon.triggers.breakpoints.slow_loops import callees_at
from hwmon.triggers.breakpoints.space import HIDDEN_TASK, TrappedSpace
from hwmon.triggers.breakpoints.thread import BreakpointThread, Hook, HookFunction
from hwmon.triggers.breakpoints.trap_signal import Action, TrapSignal
from hwmon.triggers.library_functions import Functions
from hwmon.triggers.rules import RuleSet

_LOADING = ("dlopen", "dlmopen")


class BreakpointBackend(Backend[BreakpointThread]):
    """`file_code` says what belongs at an address, for code that is not in the space's image."""

    def __init__(
        self, space: AddressSpace, file_code: Callable[[int], FileCode | None] | None = None
    ) -> None:
        super().__init__(space)
        self._trapped = TrappedSpace(space, file_code or space.image.file_code)
        self._engines = Engines(self._trapped)
        self._loading: Loading | None = None
        self._hooks: set[tuple[int, HookFunction]] = set()
        self._is_hooked_for_stops = False
        self._is_hooked_for_regions = False
        self._is_parallel = False

    def watch_threads(self, threads: Mapping[Tracee, Counting | None], idle: Tracee | None) -> None:
        memory = self.space.memory
        memory.must_survive_us = False
        ptrace.signal_keeper.keeps_traps = False
        living = idle or next((t for t in threads if not procfs.is_dead(t.tid)), next(iter(threads)))
        action = Action.of(living, memory, can_borrow=bool(idle))
        for tracee, counting in threads.items():
            self._watch(tracee, counting, TrapSignal.at_attach(action, tracee, memory))
        has_action = action.handler or living.signal_set("SigCgt") & signal_bit(signal.SIGTRAP)
        if has_action and any(filters.has_its_own(tracee, memory.launched) for tracee in threads):
            self._trapped.withdraw_traps(hooks.SANDBOXED_HANDLER, None, stops_too=True)
        elif has_action and not action.handler:
            self._trapped.withdraw_traps("hwmon could not read its SIGTRAP handler", None, stops_too=True)

    def watch_child(self, parent: Tracee, child: Tracee, counting: Counting | None, kin: Kin) -> None:
        self._watch(child, counting, self.threads[parent].trap_signal.for_child(kin is Kin.THREAD))

    def fork(
        self, space: AddressSpace, parent: Tracee, child: Tracee, counting: Counting
    ) -> "BreakpointBackend":
        forked = BreakpointBackend(space)
        ours = self._trapped
        theirs = forked._trapped
        theirs.inherit_rules(ours)
        theirs.stops_at_points = ours.stops_at_points
        theirs.no_stops = ours.no_stops
        theirs.traps.inherit(ours.traps)
        if ours.no_traps:
            theirs.withdraw_traps(ours.no_traps, None)
        forked._is_parallel = self._is_parallel
        forked._watch(child, counting, self.threads[parent].trap_signal.for_child(False))
        if forker := self.threads[parent].inside():
            counting.regions.inherit(forker.regions, theirs.leaders, counting.counters.read())
        return forked

    def clean_copy(self, child: Tracee, is_parent_known: bool) -> None:
        originals = self._trapped.traps.originals
        if originals and not editor.remove_inherited_traps(child, originals) and is_parent_known:
            with contextlib.suppress(DeclinedError):
                editor.reload_code(child, originals, self.space.memory.launched)

    def note_hidden_task(self, tid: int) -> None:
        self._trapped.withdraw_traps(HIDDEN_TASK, None)
        with contextlib.suppress(OSError), contextlib.closing(Editor(tid, launched=False)) as copy:
            for address, original in self._trapped.traps.originals.items():
                copy.remove_trap(address, original)

    def update(self, rules: RuleSet, loading: Loading, stopped: Tracee | None) -> None:
        self._loading = loading
        self._trapped.traps.forget_unmapped()
        if rules.rules != self._trapped.rules.rules:
            self._trapped.replace_rules(rules, stopped)
        self._is_parallel = self._is_parallel or library_functions.is_parallel(self.space.image)
        self._set_hooks(stopped.tid if stopped else max(thread.tid for thread in self.threads))
        if self._is_parallel and rules.rules:
            self._note_unseen_workers()
            for thread in self.threads.values():
                self._note_unseen_waits(thread)

    @property
    def sees_loading(self) -> bool:
        return bool(self._trapped.traps.holders)

    def check_code(self, present: list[procfs.Mapping]) -> None:
        traps = self._trapped.traps
        context = self.space.context
        if present:
            traps.close()
        still_mapped = (at for at in traps.vanished if procfs.mapping_at(present, at))
        if regions := self._trapped.regions_starting_at(still_mapped):
            engine = "" if context.is_auto else ", with --engine auto"
            context.refuse(
                f"The program dropped or replaced the code of {listed(sorted(regions))}, and hwmon's trap "
                f"with it, so later calls are missing. Name fewer functions{engine}.",
                regions,
            )

    def stop_threads_before_leaving(self) -> None:
        """A thread that ran on without its traps would pass the exits of its open calls unseen."""
        holders = (holder for at_address in self._trapped.traps.holders.values() for holder in at_address)
        if any(isinstance(holder, Watch) for holder in holders):
            with contextlib.suppress(DeclinedError):  # The tracer reports a thread that does not stop.
                standstill.stop_all(self.space.threads)

    def restore_code(self) -> None:
        self._trapped.traps.close()

    def close(self) -> None:
        self.restore_code()

    def _watch(self, tracee: Tracee, counting: Counting | None, trap_signal: TrapSignal) -> None:
        self.threads[tracee] = BreakpointThread(tracee, counting, self._engines, trap_signal, self._on_armed)

    def _on_armed(self, thread: BreakpointThread) -> None:
        trapped = self._trapped
        if self._is_hooked_for_regions and trapped.is_all_disarmed:
            if not any(other.has_old_rules for other in self.threads.values()):
                trapped.stops_at_points = False
                self._set_hooks(thread.tracee.tid)
        elif self._is_hooked_for_stops != trapped.stops_at_points:
            self._set_hooks(thread.tracee.tid)
        if self._is_parallel:
            self._note_unseen_waits(thread)

    def _on_load_event(self, thread: BreakpointThread, registers: list[int]) -> None:
        assert self._loading
        if registers[arch.PC] in self._loading.resolvers:  # It is about to be called for us.
            self._trapped.traps.release(registers[arch.PC], Hook(self._on_load_event))
        self._loading.on_event(thread.tracee, registers[arch.PC])

    def _set_hooks(self, tid: int) -> None:
        wanted = self._wanted_hooks(self._loading) if self._loading else set()
        self._is_hooked_for_stops = self._trapped.stops_at_points
        self._is_hooked_for_regions = self._is_hooked_for_stops or bool(self._trapped.armed_rules)
        for address, hook in self._hooks - wanted:
            self._trapped.traps.release(address, Hook(hook))
        for address, hook in wanted:
            hooks.set_hook(self._trapped, tid, address, hook)
        self._hooks = wanted

    def _wanted_hooks(self, loading: Loading) -> set[tuple[int, HookFunction]]:
        """The fewer, the better: a trap kills a copy of the process that hwmon cannot reach."""
        trapped = self._trapped
        image = self.space.image
        loader = list(image.addresses_of([library_functions.LOADER]))
        if loading.entry is not None:
            return {(address, self._on_load_event) for address in (*loader, loading.entry)}

        def where_used(candidates: Mapping[Functions, HookFunction]) -> set[tuple[int, HookFunction]]:
            return {
                (at, hook) for functions, hook in candidates.items() for at in functions.where_used(image)
            }

        spares_the_code = loading.is_attached and not trapped.stops_at_points
        if spares_the_code:
            may_load = loading.may_find_more() and image.uses(_LOADING)
        else:
            may_load = image.uses(_LOADING + library_functions.ENDING_THREADS)
        waiting = [*loading.resolvers, *(loader if loading.is_name_missing or may_load else ())]
        wanted: set[tuple[int, HookFunction]] = {(address, self._on_load_event) for address in waiting}
        if any(rule.stops is None for rule in trapped.armed_rules.values()):
            if not spares_the_code:
                wanted |= where_used(hooks.UNWINDING)
            elif any(functions.are_used(image) for functions in hooks.UNWINDING):
                trapped.sees_unwinding = False
        if trapped.stops_at_points:
            setters = where_used(hooks.SIGNAL_MASK)
            # sigprocmask mostly calls pthread_sigmask. At a second hook, the new mask would seem to be set.
            addresses = {at for at, _ in setters}
            wanted |= {
                (at, hook) for at, hook in setters if addresses.isdisjoint(callees_at(image, at).reached)
            }
        if wanted or trapped.stops_at_points:
            wanted |= where_used(hooks.GUARDS)
        return wanted

    def _note_unseen_waits(self, thread: BreakpointThread) -> None:
        if thread.counting:
            thread.counting.tallies.misses_waits.update(self._trapped.rules.entries)

    def _note_unseen_workers(self) -> None:
        run = self.space.run
        if run.plan.triggers.scope == "thread" and library_functions.has_openmp(self.space.image):
            remedy = self.space.context.remedy_for_lost_workers
            run.log.note(
                "workers-not-followed",
                f"{listed(self._trapped.rules.entries)}: only the patch engine follows OpenMP loops in "
                f"callees into their workers, and tells work from waiting. {remedy}",
            )
