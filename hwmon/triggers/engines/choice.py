"""Give each thread its engines: breakpoints while they are cheap, and otherwise patched code."""

import contextlib
import importlib
from collections import defaultdict
from collections.abc import Iterable, Sequence

from hwmon.counting.caveats import Caveat
from hwmon.counting.run_context import RunContext
from hwmon.errors import CannotMeasureError
from hwmon.kernel.arch import arch
from hwmon.kernel.editor import DeclinedError
from hwmon.kernel.ptrace import Tracee
from hwmon.phrases import listed
from hwmon.triggers import parallel_hooks
from hwmon.triggers.engines.frequency import FrequencyMonitor
from hwmon.triggers.engines.patch import PatchEngine
from hwmon.triggers.engines.protocol import CannotWatchError, CountedThread, Engine, Watch
from hwmon.triggers.engines.registry import ENGINES, PATCH_ENGINE
from hwmon.triggers.patching import standstill
from hwmon.triggers.patching.coverage import Coverage
from hwmon.triggers.patching.patcher import Version
from hwmon.triggers.patching.process import decline_reason
from hwmon.triggers.patching.sums import OpenVisit
from hwmon.triggers.patching.watch import PatchWatch
from hwmon.triggers.rules import RuleSet
from hwmon.triggers.target.address_space import AddressSpace


def engine_class(name: str) -> type[Engine]:
    found: type[Engine] = importlib.import_module(f"{__package__}.{name}").ENGINE
    return found


def _candidates(run: RunContext) -> tuple[str, ...]:
    return ENGINES if run.plan.triggers.engine == "auto" else (run.plan.triggers.engine,)


def usable_engines(run: RunContext) -> list[type[Engine]]:
    """Before the start. Refuses the run if there is none."""
    objections = {name: engine_class(name).objection(run) for name in _candidates(run)}
    if all(objections.values()):
        name, reason = objections.popitem()
        raise CannotMeasureError(f"The {name} engine cannot watch this: {reason}. Use --engine auto.")
    return [engine_class(name) for name, reason in objections.items() if not reason]


def may_patch(run: RunContext) -> bool:
    return PATCH_ENGINE in _candidates(run) and not PatchEngine.objection(run)


class Engines:
    """Those of one address space. `inherited` is the patched code that a forked child was born with."""

    def __init__(self, space: AddressSpace, inherited: Version | None = None) -> None:
        run = space.context.run
        self.space = space
        self._breakpoints = {n: engine_class(n)(space) for n in _candidates(run) if n != PATCH_ENGINE}
        self._may_patch = may_patch(run)
        self.patch: PatchEngine | None = None
        self.is_leaving = False
        self.planned: Coverage | None = None
        self._unpatched: tuple[object, RuleSet] | None = None
        self._monitor: FrequencyMonitor | None = None
        self._reason_for_none = "hwmon has taken its jumps out"
        if (
            not self._breakpoints
        ):  # A trap or a ptrace breakpoint would kill the process if hwmon were killed.
            space.no_traps = space.no_stops = "--engine patch allows none"
            space.memory.must_survive_us = True
        if inherited or not self._breakpoints:
            self._use_patches(inherited)
        elif self._may_patch:
            self._monitor = FrequencyMonitor(run.poller, self._on_frequent_calls)

    def needs_a_pause(self, tracee: Tracee) -> bool:
        """With the thread stopped: whether `prepare` will borrow it."""
        if self._may_patch and not self.patch:
            breakpoints, watches = self.space.rules.most_needed
            if breakpoints and not arch.DebugRegisters(tracee).fits(breakpoints, watches):
                self.space.context.run.log.story("there are more places than debug registers")
                self._use_patches()
            elif self.space.is_parallel and any(rule.stops is None for rule in self.space.rules.rules):
                self.space.context.run.log.story("OpenMP's workers and the waits need probes")
                self._use_patches()
        return self.space.is_patched

    def prepare(self, tracee: Tracee) -> PatchWatch | None:
        """Bring the jumps up to date, if the process is patched."""
        space = self.space
        if not (self.patch and space.is_patched):
            return None
        try:
            space.on_new_needs(tracee.tid)
            planned, self.planned = self.planned, None
            if planned:
                self.patch.process.patcher.adopt_plan(planned)
            self.patch.update(tracee)
        except CannotWatchError as error:
            space.is_patched = False
            space.on_new_needs(tracee.tid)
            self._reason_for_none = str(error)
            return None
        return self.patch.join(tracee)

    def watch(
        self, thread: CountedThread, patched: PatchWatch | None, inherited: Sequence[OpenVisit]
    ) -> Watch:
        """After `prepare`. Returns the thread's watch for the regions that are not patched."""
        thread.rules = self._unpatched_rules()
        if self.patch and patched:
            if not patched.counts and not self.patch.process.patcher.is_withdrawn:
                self._count_inside(thread, patched, inherited)
            if patched.counts:
                for region in self.patch.process.served & self.space.rules.entries.keys():
                    self.space.context.found[region].engines.add(PATCH_ENGINE)
                thread.regions.tallies.tree.is_incomplete |= bool(
                    thread.rules.rules and self.patch.process.served
                )
        if self.space.is_parallel:
            self._note_unseen_waits(thread)
        watch = self._watch_breakpoints(thread)
        if self._monitor:
            self._monitor.follow(thread, watch)
        return watch

    def has_jump_hook(self, address: int | None) -> bool:
        return bool(
            self.patch and address in self.space.jump_hooks and address not in self.patch.missing_hooks
        )

    def forget(self, thread: CountedThread) -> None:
        if self._monitor:
            self._monitor.forget(thread)

    def stop_threads_that_rely_on_traps(self) -> None:
        """Before `restore_code`. A thread that ran on would pass the exits of its open calls unseen."""
        holders = (holder for at_address in self.space.traps.holders.values() for holder in at_address)
        if any(isinstance(holder, Watch) for holder in holders):
            with contextlib.suppress(DeclinedError):  # The tracer reports a thread that does not stop.
                standstill.stop_all(self.space.threads)

    def restore_code(self) -> None:
        """For good. It can be repeated after a failure."""
        self._stop_monitoring()
        self._may_patch, self.is_leaving = False, True
        self.space.traps.close()
        if self.patch:
            with contextlib.suppress(OSError):
                self.patch.process.check_jumps()
            self.patch.process.withdraw()

    def close(self) -> None:
        self._stop_monitoring()
        for engine in (*self._breakpoints.values(), self.patch):
            if engine:
                engine.close()

    def _use_patches(self, inherited: Version | None = None) -> None:
        self._stop_monitoring()
        self.patch = PatchEngine(self.space, inherited)
        self.space.is_patched, self.space.stops_at_points = True, False

    def _stop_monitoring(self) -> None:
        monitor, self._monitor = self._monitor, None
        if monitor:
            monitor.close()

    def _on_frequent_calls(self) -> None:
        self.space.context.run.log.story("calls are too frequent for breakpoints")
        self._use_patches()
        self.space.renew_rules(None)

    def _count_inside(
        self, thread: CountedThread, patched: PatchWatch, inherited: Sequence[OpenVisit]
    ) -> None:
        assert self.patch
        try:
            patched.count(thread, inherited)
        except ProcessLookupError:
            raise
        except (CannotWatchError, OSError) as error:
            rules, reason = self.space.rules, decline_reason(error)
            self.space.context.run.log.story(
                f"thread {thread.tracee.tid}: not the patch engine, since {reason}"
            )
            if (
                self._breakpoints
                and not inherited
                and not any(map(self.patch.process.patcher.hides, rules.rules))
            ):
                thread.rules = rules
            else:
                self._refuse(PATCH_ENGINE, reason, self.patch.process.served)
        else:
            for visit in inherited:
                thread.regions.tallies[visit.region].mark(Caveat.FORKED_INSIDE)

    def _note_unseen_waits(self, thread: CountedThread) -> None:
        """Only a region that is patched, beside all of the runtime's functions, has its waits."""
        space, patch = self.space, self.patch
        missing = (
            patch.missing_hooks.keys() & parallel_hooks.probes(space.image).keys()
            if patch and patch.missing_hooks
            else set()
        )
        thread.regions.tallies.misses_waits.update(space.rules.entries if missing else thread.rules.entries)
        if (
            thread.rules.rules
            and not space.is_patched
            and parallel_hooks.has_openmp(space.image)
            and space.context.run.plan.triggers.scope == "thread"
        ):
            remedy = "Add --trigger-scope process."
            if len(self._breakpoints) == 1 and not PatchEngine.objection(space.context.run):
                remedy = "Use --engine auto."
            space.context.run.log.note(
                "workers-not-followed",
                f"{listed(thread.rules.entries)}: only the patch engine follows OpenMP loops in callees into "
                f"their workers, and tells work from waiting. {remedy}",
            )
        if patch and missing:
            address = min(missing)
            space.context.run.log.note(
                "waits-unwatched",
                f"hwmon cannot patch {space.image.describe(address)[0]}: {patch.missing_hooks[address]}. "
                "So work and waiting are not told apart, and workers may be missing. "
                "Add --trigger-scope process.",
            )

    def _unpatched_rules(self) -> RuleSet:
        space, patch = self.space, self.patch
        if not patch:
            return space.rules
        if not (self._unpatched and self._unpatched[0] is space.rules):
            left = [rule for rule in space.rules.rules if rule.name not in patch.process.served]
            hidden = [rule for rule in left if space.is_patched and patch.process.patcher.hides(rule)]
            usable = [rule for rule in left if self._breakpoints and rule not in hidden]
            self._unpatched = space.rules, RuleSet(usable, space.rules.flow)
            self._note_unpatched([rule.name for rule in left], self._unpatched[1])
        return self._unpatched[1]

    def _note_unpatched(self, names: Sequence[str], watched: RuleSet) -> None:
        assert self.patch
        context = self.space.context
        by_reason = defaultdict(list)
        for name in names:
            reason = self.patch.unserved.get(name) or self._reason_for_none
            by_reason[reason, name in watched.entries].append(name)
        for (reason, is_watched), regions in by_reason.items():
            cause = f"hwmon cannot patch {listed(regions)}: {reason}."
            if is_watched:
                loss = (
                    ", and without the workers of its callees' OpenMP loops"
                    if parallel_hooks.has_openmp(self.space.image)
                    else ""
                )
                context.run.log.note(
                    "not-patched", f"{cause} Breakpoints count it instead, at a higher cost{loss}."
                )
            elif not self.patch.process.served and not self._breakpoints:
                self._refuse(PATCH_ENGINE, reason, regions)
            else:
                remedy = "Name it alone." if self._breakpoints else "Use --engine auto."
                context.mark_partial(f"{cause} Its calls are missing. {remedy}", regions)

    def _watch_breakpoints(self, thread: CountedThread) -> Watch:
        space, context = self.space, self.space.context
        rules, name, reason = thread.rules, "", None
        candidates = self._breakpoints if rules.rules else {}
        for name, engine in candidates.items():
            try:
                if not (reason := engine.objection(context.run)):
                    watch = engine.watch(thread)
                    self._record(name, thread)
                    return watch
            except ProcessLookupError:
                raise
            except CannotWatchError as error:
                reason = str(error)
            except OSError as error:
                reason = (
                    f"the kernel has no debug register, descriptor or locked memory for it ({error.strerror})"
                )
            context.run.log.story(f"thread {thread.tracee.tid}: not the {name} engine, since {reason}")
        thread.regions.adopt(RuleSet((), rules.flow), space.leaders, False, thread.counters.read())
        if reason:
            self._refuse(name, reason, rules.entries)
        return Watch()

    def _refuse(self, engine: str, reason: str, regions: Iterable[str]) -> None:
        space = self.space
        remedy = "Watch fewer places." if len(self._breakpoints) > 1 else "Use --engine auto."
        if reason in (space.no_stops, space.no_traps):
            remedy = "Name one function that ends by returning"
            remedy += "." if len(self._breakpoints) > 1 else ", with --engine auto."
        space.context.refuse(f"The {engine} engine cannot watch this: {reason}. {remedy}", regions)

    def _record(self, name: str, thread: CountedThread) -> None:
        context = self.space.context
        for region in thread.rules.entries:
            context.found[region].engines.add(name)
        if context.run.log.verbose:
            addresses = sorted(p if isinstance(p, int) else p.address for p in thread.regions.wanted)
            places = ", ".join(map(hex, addresses)) or "nothing"
            context.run.log.story(f"thread {thread.tracee.tid}: {name} engine armed at {places}")
