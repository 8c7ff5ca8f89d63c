"""The tracer's one way to the triggers: it puts tasks under them, and asks for their regions."""

import contextlib
import functools
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping

from hwmon.counting.active_time import ActiveTime
from hwmon.counting.call_tree import RegionPath
from hwmon.counting.run_context import RunContext
from hwmon.counting.shared import RowGroup, SharedCounters
from hwmon.counting.thread_table import ThreadTable
from hwmon.errors import CannotMeasureError
from hwmon.kernel import procfs
from hwmon.kernel.arch import arch
from hwmon.kernel.ptrace import Tracee
from hwmon.result import Region, Result
from hwmon.session import engine_probe
from hwmon.session.collect import Collector
from hwmon.session.traced.pool_watch import PoolWatch
from hwmon.session.traced.region_list import collect_regions
from hwmon.session.traced.tasks import Process, Task
from hwmon.session.waiting.explain import WallTimeExplainer
from hwmon.session.waiting.watch import WaitWatch
from hwmon.symbols.code.instructions import load_own_decoder
from hwmon.symbols.elf.traits import program_traits
from hwmon.symbols.process.file_cache import SymbolFiles
from hwmon.symbols.process.image import ProcessImage
from hwmon.symbols.slow_work import CutShortError
from hwmon.triggers import choice, forecast
from hwmon.triggers.backend import Counting, Kin
from hwmon.triggers.breakpoints.hooks import SYS_clone3
from hwmon.triggers.breakpoints.regions import ThreadRegions
from hwmon.triggers.context import TriggerContext
from hwmon.triggers.finder import Finder
from hwmon.triggers.never_fired import NeverFired
from hwmon.triggers.patch import backend as patch_backend
from hwmon.triggers.patch import hooks
from hwmon.triggers.patch.counts.limit import has_glob
from hwmon.triggers.patch.coverage import Coverage
from hwmon.triggers.patch.patcher import plan_ahead
from hwmon.triggers.program import Program
from hwmon.triggers.rules import RuleSet

CLONE_VM = 0x100
_VISITS_KEPT = 20_000
_MORE_FOR_A_REGION = 50
"""Settling reads the sums of every region, which takes as long as dozens of visits."""


class TriggerSetup:
    def __init__(
        self, run: RunContext, table: ThreadTable, shared: SharedCounters, files: SymbolFiles
    ) -> None:
        table.pinned = any(map(choice.pins_counters, choice.usable_engines(run)))
        table.may_have_a_tree = len(run.plan.triggers.regions) > 1 or has_glob(run.plan)
        choice.note_if_the_run_needs_breakpoints(run)
        load_own_decoder()
        self.may_patch = choice.may_patch(run)
        self._run = run
        self._table = table
        self._shared = shared
        self._files = files
        self._planned: Coverage | None = None
        self.context = TriggerContext(run)
        self.finder = Finder(run.plan, self.context.found, run.log)
        self.never_fired = NeverFired(run.plan, self.finder, run.log)
        self._seen_ahead: dict[int, ProcessImage] = {}
        self._pools: PoolWatch | None = None

    def look_ahead(self, pid: int) -> None:
        """Before attaching, read the files while the target still runs freely."""
        with contextlib.suppress(CutShortError):
            self._look_ahead(pid)

    def _look_ahead(self, pid: int) -> None:
        self._can_watch(pid)
        image = ProcessImage(pid, self._files)
        rules = self.finder.rules(image, lambda _: None, self.context.refuse)
        if self._run.plan.is_forecast:
            forecast.note_functions(self.context, image, rules)
        elif choice.wants_patch(self._run, RuleSet(rules, image.flow), image, None):
            with self._files.work.watched("Reading the libraries"):
                probes = hooks.probes(image, (), has_regions=bool(rules))
                self._planned = plan_ahead(image, pid, rules, probes, self._run.counters)
            with contextlib.suppress(CannotMeasureError, OSError):  # The engine says so, if it is needed.
                patch_backend.own_cost(self._run.counters)  # Its rehearsal is kept.
        # If the leader has exited or called exec meanwhile, we may have seen only a part.
        if image.objects and not image.refresh(pid) and procfs.executable(pid):
            self._seen_ahead[pid] = image

    def begin_attaching(self) -> None:
        """A name is missing only if no process has it."""
        for image in self._seen_ahead.values():
            self.never_fired.check(image)
        self._files.debuginfod.paused = True

    def attach(self, process: Process, living: Tracee, idle: Tracee | None) -> None:
        """`idle` is a stopped thread that can run a call for us."""
        tid = (idle or living).tid
        self._can_watch(tid)
        image = ProcessImage(tid, self._files)
        if self._run.plan.is_forecast:
            forecast.note_process(self.context, image, [task.tracee for task in process.tasks], idle)
            return
        if ahead := self._seen_ahead.get(process.pid):
            image.take_answers(ahead)
        program = Program(self.context, self.finder, self.never_fired, image, tid)
        process.program = program
        planned = self._planned
        self._planned = None
        with _watching(program, process.tasks):
            program.start_attached(
                {task.tracee: self._counting(task) for task in process.tasks}, tid, idle, planned
            )
        self.never_fired.check(image)

    def arm(self, stopped: Iterable[Task], idle: Collection[Tracee]) -> None:
        """`idle` are those that can run a call for us."""
        for task in stopped:
            if task.watched:
                try:
                    task.watched.arm(can_borrow=task.tracee in idle)
                except ProcessLookupError:
                    continue
        self.context.refusable = False

    def exec(self, task: Task) -> None:
        tracee = task.tracee
        if self._can_watch(tracee.tid):
            image = ProcessImage(tracee.tid, self._files)
            program = Program(self.context, self.finder, self.never_fired, image, tracee.tid)
            task.process.program = program
            with _watching(program, [task]):
                program.start_at_exec(tracee, self._counting(task))

    def spawn(self, parent: Task, child: Task, vforked: bool) -> None:
        program = parent.program
        is_thread = child.process is parent.process
        if not (program and parent.watched):
            return
        if is_thread or _shares_memory(parent.tracee, program, vforked):
            kin = Kin.THREAD if is_thread else Kin.VFORK_CHILD if vforked else Kin.OTHER_PROCESS
            program.add_child(parent.tracee, child.tracee, self._counting(child), kin)
        else:
            child.repair_inherited_signal = parent.watched.repair_for_child(child.tracee)
            program = self._fork(program, parent, child)
        if program:
            child.process.program = program
            child.program = program
            child.forked_from = []

    def _fork(self, program: Program, parent: Task, child: Task) -> Program | None:
        """A child with no counters is let go, which saves what has run out for the others."""
        if child.followed and child.row and (counting := self._counting(child)):
            try:
                return program.fork(parent.tracee, child.tracee, counting)
            except ProcessLookupError:
                raise
            except OSError as error:
                child.regions = None
                self._table.give_up_on(child.row, f"hwmon cannot read its memory: {error.strerror}.")
        child.followed = False
        return None

    def watch(self, tasks: Mapping[int, Task]) -> None:
        """Begin the looks at the running threads. `tasks` is a live view."""
        self._waits = WaitWatch(self._run, tasks, self._files)
        if self._run.plan.triggers.scope == "thread":
            self._pools = PoolWatch(self._run, tasks.values(), self.context.found)

    def stop_watching(self) -> None:
        self._waits.stop()

    def settle_active_times(self, tasks: Collection[Task]) -> None:
        """Keeps the memory for the regions' visits bounded."""
        times: dict[str | RegionPath, ActiveTime] = dict(self._table.active_times.items())
        times.update(self._table.active_in_nodes.items())
        most = _VISITS_KEPT + _MORE_FOR_A_REGION * len(times)
        if sum(len(active.visits) for active in times.values()) < most:
            return
        now = self._run.gate.now()
        open_since = defaultdict[str | RegionPath | None, list[int]](list)
        for task in tasks:
            if task.watched:
                task.watched.drain()
            if not task.row:
                continue
            for region, tally in task.row.tallies.items():
                tally.fold()
                if tally.opened:
                    open_since[region].append(tally.opened.time)
            for path, since in task.row.tallies.nesting.open_since():
                open_since[path].append(since)

        def pause_full_rings() -> None:
            for task in tasks:
                if task.watched:
                    task.watched.pause_if_filling_up()

        for place, active in times.items():
            active.settle(now, open_since[place], pause_full_rings)

    def regions(self, collector: Collector, final: bool) -> list[Region]:
        """The regions of a result. The final one also gets the notes on those that never ran."""
        is_cut_short = self._files.work.is_cut_short
        regions = collect_regions(self.context, self.finder, self._table, collector, is_cut_short, final)
        if not final:
            return regions
        if self._pools:
            regions = [self._pools.add_to(region, self._table.rows) for region in regions]
        fired = {region.name for region in regions if region.total.calls}
        works = functools.partial(engine_probe.breakpoints_work, regions, self._run.counters)
        if not is_cut_short:
            self._run.log.add(*self.never_fired.explain(fired, works), *self.finder.selection.notes())
        return regions

    def explain_wall_time(self, result: Result) -> Result:
        """Split the final result's wall times by cause.

        This also finishes any trace, which has the same causes.
        """
        with self._files.work.watched("Naming the places of waits", may_be_cut=False):
            explainer = WallTimeExplainer(self._run, self._table, self._waits.holders)
        if self._table.trace:
            explainer.add_to_trace()
            self._table.trace.finish(self._table.rows, result.regions)
        return explainer.add_to(result)

    def _can_watch(self, tid: int) -> bool:
        if program_traits(f"/proc/{tid}/exe").bits != 32:
            return True
        self.context.refuse(
            f"{procfs.executable(tid)} is a 32-bit program, and triggers work in 64-bit ones only. "
            "Count it without a trigger, or build it for 64 bits."
        )
        return False

    def _counting(self, task: Task) -> Counting | None:
        if not (task.row and task.row.counters):
            return None
        if not task.regions:
            task.row_group = self._row_group(task.process)
            task.regions = ThreadRegions(task.row.tallies, task.row_group, task.first, self._run.gate.in_use)
            if task.row_group:
                task.row_group.join(task.row)
        return Counting(task.regions, task.row.counters)

    def _row_group(self, process: Process) -> RowGroup | None:
        if self._run.plan.triggers.scope == "process":
            process.row_group = process.row_group or RowGroup(self._shared, is_process=True)
            return process.row_group
        is_needed = self._run.counters.shared or self._run.plan.sampling
        return RowGroup(self._shared, is_process=False) if is_needed else None


@contextlib.contextmanager
def _watching(program: Program, tasks: Iterable[Task]) -> Iterator[None]:
    """Whoever must let them go after a failure has to know of any change that was made before it."""
    try:
        yield
    finally:
        for task in filter(lambda task: program.watches(task.tracee), tasks):
            task.program = program


def _shares_memory(parent: Tracee, program: Program, vforked: bool) -> bool:
    """Whether a new process runs in its parent's memory. The parent is stopped in the call that made it."""
    try:
        registers = parent.registers()
    except ProcessLookupError:  # The child must be looked after even so.
        return vforked
    call = registers[arch.SYSCALL_IN_PROGRESS]
    argument = registers[arch.ARGUMENTS[0]]
    if call == SYS_clone3:
        return bool(program.space.memory.word(argument) & CLONE_VM)
    return bool(argument & CLONE_VM) if call == arch.SYS_clone else vforked
