"""Run an engine on an empty function in a child, to prove that it fires and to learn what it costs."""

import contextlib
import mmap
import os
import signal
from collections.abc import Callable

from hwmon.counting.active_time import ActiveTime
from hwmon.counting.caveats import Caveat
from hwmon.counting.counter_set import CounterSet
from hwmon.counting.gate import Gate
from hwmon.counting.run_context import RunContext
from hwmon.counting.tally import Tallies, Tally
from hwmon.errors import HwmonError
from hwmon.events.scheduling.counter_plan import CounterPlan
from hwmon.kernel import built, libc, process, ptrace
from hwmon.kernel.arch import arch
from hwmon.kernel.editor import Editor, FileCode
from hwmon.kernel.poller import Poller
from hwmon.kernel.ptrace import StopKind, StopQueue, Tracee
from hwmon.listener import Listener, NoteLog
from hwmon.plan import Plan, Triggers
from hwmon.result import Region
from hwmon.session.stop_probe import reap
from hwmon.symbols.process.file_cache import SymbolFiles
from hwmon.symbols.process.image import ProcessImage
from hwmon.symbols.sites import CodeSite, Flow
from hwmon.triggers.address_space import AddressSpace
from hwmon.triggers.backend import Counting, EngineCost, Loading
from hwmon.triggers.breakpoints.backend import BreakpointBackend
from hwmon.triggers.breakpoints.engines.choice import engine_class
from hwmon.triggers.breakpoints.regions import ThreadRegions
from hwmon.triggers.context import TriggerContext
from hwmon.triggers.engine_names import PATCH_ENGINE
from hwmon.triggers.found_region import FoundRegion
from hwmon.triggers.patch import backend as patch_backend
from hwmon.triggers.rules import Rule, RuleSet, Start

_NAME = "probe"
_CODE, _SYMBOLS = built.load("empty_calls", libc.MACHINE)
_WARM_UP = 20
_CALLS = 200
_ON_CPU = "on a CPU"


def topic(engine: str) -> str:
    return patch_backend.TOPIC if engine == PATCH_ENGINE else engine_class(engine).topic


def engine_cost(engine: str, counters: CounterPlan) -> EngineCost | None:
    """None if the breakpoint did not fire. Raises OSError or HwmonError if the engine cannot be set up."""
    return patch_backend.own_cost(counters) if engine == PATCH_ENGINE else _cost_in_child(engine, counters)


def _cost_in_child(engine: str, counters: CounterPlan) -> EngineCost | None:
    with open(process.memory_file(), "wb", buffering=0) as file:
        file.write(_CODE)
        inode = os.fstat(file.fileno()).st_ino
        protection = mmap.PROT_READ | mmap.PROT_EXEC
        code = libc.syscall(arch.SYS_mmap, 0, libc.PAGE_SIZE, protection, mmap.MAP_PRIVATE, file.fileno(), 0)

    def file_code(address: int) -> FileCode:
        return FileCode(inode, address - code, _CODE[address - code :])

    waiting, go = os.pipe()
    pid = os.fork()
    if pid == 0:
        try:
            os.close(go)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTRAP])
            if os.read(waiting, 1):
                process.call(code, _WARM_UP + _CALLS)
        finally:
            os._exit(0)
    tracee = Tracee(pid, StopQueue())
    try:
        tally, stops = _watch(tracee, code, file_code, go, engine, counters)
    finally:
        os.close(waiting)
        os.close(go)
        libc.syscall(arch.SYS_munmap, code, libc.PAGE_SIZE)
        reap(tracee)
    if not (sums := tally.sums()):
        return None
    counts = counters.thread_counts(sums.words)
    overhead = {name: count.value / tally.calls for name, count in counts.items() if count.value is not None}
    # A call of the probe holds the end of one hit and the start of the next. Medians ignore a preemption.
    wall = sums.time / tally.calls
    on_cpu = sums.cpu_time / tally.calls
    if tally.active and (walls := sorted(end - start for start, end in tally.active.visits)):
        wall = walls[len(walls) // 2]
    if times := tally.histograms.get(_ON_CPU):
        on_cpu = times.summary().median
    return EngineCost(overhead, wall, max(wall - on_cpu, 0) if stops else 0)


def breakpoints_work(regions: list[Region], counters: CounterPlan) -> bool:
    engines = {region.engine for region in regions if region.engine} - {PATCH_ENGINE}
    in_registers = (engine for engine in engines if engine_class(engine).uses_debug_registers)
    for engine in in_registers:
        with contextlib.suppress(OSError, HwmonError):  # A probe that cannot run proves nothing.
            if engine_cost(engine, counters) is None:
                return False
    return True


def try_engine_cost(engine: str, counters: CounterPlan) -> EngineCost | None:
    """None also if the probe cannot run here."""
    try:
        return engine_cost(engine, counters)
    except (OSError, HwmonError):
        return None


def _watch(
    tracee: Tracee,
    code: int,
    file_code: Callable[[int], FileCode],
    go: int,
    engine: str,
    counters: CounterPlan,
) -> tuple[Tally, int]:
    """The calls, and how often the child stopped for them."""
    tracee.seize()
    tracee.interrupt()
    os.waitpid(tracee.tid, 0)
    log = NoteLog(Listener())
    poller = Poller()
    plan = Plan(command=(_NAME,), triggers=Triggers(engine=engine))
    context = TriggerContext(RunContext(plan, counters, Gate(plan.gate, poller, log), log, poller))
    context.found[_NAME] = FoundRegion(0)
    site = CodeSite(code + _SYMBOLS["function_entry"], _NAME, _NAME, "function")
    flow = Flow((code + _SYMBOLS["function_return"],), jumps_away=False, reenters=False)
    rules = RuleSet([Rule(_NAME, (Start(site.address, None, site),), skip=_WARM_UP)], lambda _: flow)
    no_files = ProcessImage(0, SymbolFiles())
    space = AddressSpace(context, no_files, Editor(tracee.tid, launched=True), {tracee})
    backend = BreakpointBackend(space, file_code)
    tallies = Tallies({_ON_CPU: ((1, 1),)} if counters.groups else {}, {_NAME: ActiveTime()})
    stops = 0
    groups = ((attrs, tracee.tid, -1) for attrs in counters.groups)
    with contextlib.closing(space.memory), contextlib.closing(CounterSet(groups, context.run.gate)) as opened:
        regions = ThreadRegions(tallies, None, first_task=True, gated=False)
        backend.watch_threads({tracee: Counting(regions, opened)}, None)
        backend.update(rules, Loading(on_event=lambda *_: None), tracee)
        thread = backend.threads[tracee]
        try:
            thread.resume()
            os.write(go, b"!")
            while (stop := ptrace.decode(os.waitpid(tracee.tid, 0)[1])).kind not in (
                StopKind.EXITING,
                StopKind.GONE,
            ):
                if ours := thread.claim_signal(stop.signal):
                    thread.handle_claimed_signal()
                    stops += 1
                thread.resume(0 if ours else stop.signal)
                thread.after_resume()
        finally:
            thread.stop_counting(Caveat.ENDED_INSIDE)
            backend.close()
    return tallies[_NAME], stops
