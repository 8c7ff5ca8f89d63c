"""Put traced tasks under the triggers. Imported only when there are any."""

import signal
from collections import defaultdict
from collections.abc import Collection, Iterable

from hwmon.errors import CannotMeasureError
from hwmon.kernel import procfs
from hwmon.kernel.arch import arch
from hwmon.kernel.editor import sandbox_objection
from hwmon.kernel.poller import Poller
from hwmon.kernel.process import signal_bit
from hwmon.kernel.ptrace import Tracee
from hwmon.session.books import Books
from hwmon.session.occupancy import Occupancy
from hwmon.session.tasks import Process, Task
from hwmon.symbols.process import ProcessImage, SymbolFiles
from hwmon.symbols.traits import program_traits
from hwmon.triggers.context import Context
from hwmon.triggers.finder import Finder
from hwmon.triggers.hooks import SANDBOXED_HANDLER, SYS_clone3
from hwmon.triggers.missing import Missing
from hwmon.triggers.program import Program
from hwmon.triggers.regions import ThreadRegions
from hwmon.triggers.thread import WatchedThread
from hwmon.triggers.trap_signal import Action, TrapSignal

CLONE_VM = 0x100
_VISITS_KEPT = 20_000


def _ring_objection(books: Books) -> str | None:
    objections = {
        "process scope needs the other threads' counters at the same instant": books.plan.triggers.scope
        != "thread",
        "shared counters cannot be read from a thread's breakpoint": books.counters.shared,
        "the events need more than one group of counters": len(books.counters.groups) != 1,
        "switching counting off would switch its breakpoints off": books.gate.in_use,
        "sampling must be switched on at the entry": books.plan.sampling,
    }
    return next((reason for reason, applies in objections.items() if applies), None)


class Watching:
    def __init__(self, books: Books, files: SymbolFiles, poller: Poller) -> None:
        plan, journal, objection = books.plan, books.journal, _ring_objection(books)
        if objection and plan.triggers.engine == "ring":
            raise CannotMeasureError(f"The ring engine cannot watch this: {objection}. Use --engine auto.")
        books.pinned = not objection and plan.triggers.engine in ("auto", "ring")
        self._books, self._files = books, files
        self.finder = Finder(plan.triggers, journal)
        self.missing = Missing(plan, self.finder, journal)
        self.context = Context(
            plan.triggers.engine, objection, self.finder.ledger, journal, poller, bool(plan.command)
        )

    def look_ahead(self, pid: int) -> None:
        """Before attaching, read the files while the target still runs freely."""
        self._can_watch(pid)
        image = ProcessImage(pid, self._files)
        self.finder.rules(image, lambda _: None, self.context.refuse)
        # If the leader has exited or called exec meanwhile, we may have seen only a part.
        if image.objects and not image.refresh(pid) and procfs.executable(pid):
            self.missing.check(image)

    def attach(self, process: Process, living: Tracee, idle: Tracee | None) -> None:
        """`idle` is a stopped thread that can run an errand."""
        tid = (idle or living).tid
        self._can_watch(tid)
        image = ProcessImage(tid, self._files)
        process.program = program = Program(self.context, self.finder, self.missing, image, tid)
        action = Action.of(idle or living, program.space.memory, can_borrow=bool(idle))
        for task in process.tasks:
            self._watch(task, TrapSignal(action, task.tracee.signal_set("SigBlk")))
        has_action = action.handler or living.signal_set("SigCgt") & signal_bit(signal.SIGTRAP)
        if has_action and any(sandbox_objection(task.tracee, launched=False) for task in process.tasks):
            program.space.withdraw_traps(SANDBOXED_HANDLER, None, stops_too=True)
        program.start_attached(tid, idle)
        self.missing.check(image)

    def arm(self, stopped: Iterable[Task]) -> None:
        for task in stopped:
            if task.watched:
                try:
                    task.watched.take_rules()
                except ProcessLookupError:
                    continue
        self.context.refusable = False

    def exec(self, task: Task) -> None:
        tracee = task.tracee
        if self._can_watch(tracee.tid):
            image = ProcessImage(tracee.tid, self._files)
            task.process.program = program = Program(
                self.context, self.finder, self.missing, image, tracee.tid
            )
            action = Action.of(tracee, program.space.memory, can_borrow=False)
            watched = self._watch(task, TrapSignal(action, tracee.signal_mask()))
            if action.handler and sandbox_objection(tracee, self.context.launched):
                program.space.withdraw_traps(SANDBOXED_HANDLER, watched, stops_too=True)
            program.start_at_exec(watched)

    def spawn(self, parent: Task, child: Task, vforked: bool) -> None:
        program, same_process = parent.process.program, child.process is parent.process
        if not (program and parent.watched):
            return
        if same_process or _shares_memory(parent.tracee, program, vforked):
            child.process.program, child.inherited_traps = program, []
            self._watch(child, parent.watched.trap_signal.for_child(same_process))
        elif child.followed and child.row and child.row.meter:
            try:
                child.process.program = program.fork(child.process.pid)
            except ProcessLookupError:
                raise
            except OSError as error:
                self._books.give_up_on(child.row, f"hwmon cannot read its memory: {error.strerror}.")
                child.followed = False
                return
            self._watch(child, parent.watched.trap_signal.for_child(False), forked_from=parent.watched)
            child.inherited_traps = []
        else:  # With no counters it is let go, which saves what has run out for the others.
            child.followed = False

    def settle_active_times(self, tasks: Collection[Task]) -> None:
        """Keeps the memory for the regions' visits bounded."""
        times = self._books.active_times
        if sum(len(active.visits) for active in times.values()) < _VISITS_KEPT:
            return
        now, open_since = self._books.gate.now(), defaultdict[str | None, list[int]](list)
        for task in tasks:
            if task.watched:
                task.watched.drain()
            for region, tally in task.row.tallies.items() if task.row else ():
                tally.fold()
                if tally.opened:
                    open_since[region].append(tally.opened[0])
        for region, active in times.items():
            active.settle(now, open_since[region])

    def _can_watch(self, tid: int) -> bool:
        if program_traits(f"/proc/{tid}/exe").bits != 32:
            return True
        self.context.refuse(
            f"{procfs.executable(tid)} is a 32-bit program, and triggers work in 64-bit ones only. "
            "Count it without a trigger, or build it for 64 bits."
        )
        return False

    def _watch(
        self, task: Task, trap_signal: TrapSignal, forked_from: WatchedThread | None = None
    ) -> WatchedThread:
        assert task.process.program
        task.watched = watched = WatchedThread(task.tracee, task.process.program.space, trap_signal)
        task.may_trap = True
        if task.row and task.row.meter:
            if not task.regions:
                task.occupancy = self._occupancy(task.process)
                task.regions = ThreadRegions(
                    task.row.tallies, task.occupancy, task.first, self._books.gate.in_use
                )
                if task.occupancy:
                    task.occupancy.join(task.row)
            watched.count(task.regions, task.row.meter, forked_from)
        return watched

    def _occupancy(self, process: Process) -> Occupancy | None:
        if self._books.plan.triggers.scope == "process":
            process.occupancy = process.occupancy or Occupancy(self._books)
            return process.occupancy
        return Occupancy(self._books) if self._books.counters.shared or self._books.profiler else None


def _shares_memory(parent: Tracee, program: Program, vforked: bool) -> bool:
    """With the parent stopped in the call that made the child."""
    try:
        registers = parent.registers()
    except ProcessLookupError:  # The child must be looked after even so.
        return vforked
    call, argument = registers[arch.SYSCALL_IN_PROGRESS], registers[arch.ARGUMENTS[0]]
    if call == SYS_clone3:
        return bool(program.space.memory.word(argument) & CLONE_VM)
    return bool(argument & CLONE_VM) if call == arch.SYS_clone else vforked
