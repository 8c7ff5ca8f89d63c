"""One thread under breakpoints, and what to do when it traps."""

import contextlib
import functools
import os
import signal
import time
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from hwmon.counting.caveats import Caveat
from hwmon.kernel import ptrace
from hwmon.kernel.arch import arch
from hwmon.kernel.libc import retry
from hwmon.kernel.ptrace import Point, Tracee
from hwmon.triggers.backend import Counting, WatchedThread
from hwmon.triggers.breakpoints.engines.choice import Engines
from hwmon.triggers.breakpoints.engines.kernel_step import KernelStep
from hwmon.triggers.breakpoints.engines.protocol import CountedThread, Place, Watch
from hwmon.triggers.breakpoints.regions import Frame
from hwmon.triggers.breakpoints.slowdown_limit import RecentHits
from hwmon.triggers.breakpoints.stacks import ThreadStack
from hwmon.triggers.breakpoints.trap_signal import TrapSignal
from hwmon.triggers.rules import RuleSet

_STEPS_BEFORE_A_SLOT = 2
"""A lone thread steps past a trap that is seldom hit, which spares the process a call of ours."""


class Hook(NamedTuple):
    """Holds a trap that hwmon needs for itself. `run` gets the thread that reaches it, and its registers."""

    run: "HookFunction"


class BreakpointThread(WatchedThread):
    """`after_arming` is told of it, since an engine that stops threads needs more hooks."""

    def __init__(
        self,
        tracee: Tracee,
        counting: Counting | None,
        engines: Engines,
        trap_signal: TrapSignal,
        after_arming: Callable[["BreakpointThread"], None],
    ) -> None:
        super().__init__(tracee, counting)
        self.space = engines.space
        self.trap_signal = trap_signal
        self._engines = engines
        self._after_arming = after_arming
        self._watch = Watch()
        self.recent_hits = RecentHits(counting.tallies if counting else None)
        self._counted = CountedThread(tracee, *counting, self.recent_hits) if counting else None
        self._rules: RuleSet | None = None
        self._stack = ThreadStack(tracee, self.space.memory, self.space.image)
        self._cause: tuple[int, ...] = (0, 0)
        self._stepping_from: Place | None = None
        self._uncovered: int | None = None
        self._kernel_step = KernelStep(tracee)
        if counting:
            counting.regions.is_nested = self._stack.is_nested_in
            counting.regions.disarmed = self.space.limit.disarmed
        trap_signal.action.threads[tracee] = trap_signal
        if trap_signal.action.handler:
            self.space.memory.prepare_to_borrow(tracee)

    @property
    def has_trap_handler(self) -> bool:
        return bool(self.trap_signal.action.handler)

    @property
    def has_old_rules(self) -> bool:
        """Whether something may still be armed for rules that have been replaced."""
        return bool(self._counted) and self._rules not in (None, self.space.rules)

    def update_recent_hits(self) -> None:
        self._watch.update_recent_hits()

    def regions_at(self, point: Point) -> Collection[str]:
        return self.space.owners.get(point, ())

    def armed_regions(self) -> Collection[str]:
        return self.space.armed_rules.keys()

    def drop_disarmed(self) -> None:
        """The thread may be running."""
        self.space.drop_disarmed()
        self._watch.drop_disarmed()

    def repair_for_child(self, child: Tracee) -> Callable[[], None]:
        inherited = self.trap_signal.for_child(same_process=False)
        return functools.partial(inherited.repair_inherited, child, self.space.memory.launched)

    def drain(self) -> None:
        self._watch.drain()

    def take_moves(self) -> None:
        self._watch.drain()

    def call_edges(self) -> Iterable[int]:
        return [frame.time for frame in self._counted.regions.stack] if self._counted else ()

    def pause_if_filling_up(self) -> None:
        self._watch.pause_if_filling_up()

    def charge_open_calls(self, held_ns: int) -> None:
        if self._counted:
            self._counted.regions.held_ns += held_ns

    def inside(self) -> CountedThread | None:
        """None unless the thread is in some region."""
        self._watch.drain_before_reading()
        return self._counted if self._counted and self._counted.regions.stack else None

    def unwind(self, sp: int) -> None:
        if self._counted:
            self._counted.handled_hit = None
        if counted := self.inside():
            counted.regions.unwind(sp, counted.counters.read())
            self._watch.rearm()

    def end_calls(self, caveat: Caveat) -> None:
        if counted := self.inside():
            counted.regions.end_calls(counted.counters.read(), caveat, self._stack.is_live)
            self._watch.rearm()

    def switch_stacks(self) -> None:
        """To a call on the thread's own stack, the fibers that it runs are callees."""
        if counted := self.inside():
            counted.regions.mark_calls(Caveat.STACK_SWITCHED, lambda frame: not self._stack.is_own(frame.sp))

    def resume(self, deliver: int = 0, to_system_call: bool = False) -> None:
        owes_step = self._kernel_step.is_owed(self._watch)
        if self._rules is not self.space.rules:
            began = time.monotonic_ns()
            self.arm()
            self.held_since(began)
        if self._counted:  # Any stop answers a request to pause.
            self._counted.regions.tallies.paused_at = 0
        if self._stepping_from or owes_step:
            self.tracee.step(deliver)
        else:
            self.tracee.resume(deliver, to_system_call)

    def after_resume(self) -> None:
        self._watch.after_resume()

    def step_before_leaving(self, deliver: int, can_borrow: bool) -> bool:
        if not self._kernel_step.is_owed(self._watch):
            return False
        self._watch.close()
        if counted := self.inside():  # The kernel may take the step for its own, and the thread then runs on.
            counted.regions.end_calls(counted.counters.read(), Caveat.STILL_INSIDE, self._liveness())
        self.tracee.step(deliver)
        os.sched_yield()
        if not self.tracee.is_stopped():  # The request would stay pending, and prevent the next step.
            arch.interrupt(self.tracee)
        return True

    def claim_signal(self, number: int) -> bool:
        if number != signal.SIGTRAP:
            return False
        tracee = self.tracee
        traps = self.space.traps
        self._cause = tracee.signal_cause()
        code, _ = self._cause
        registers = tracee.registers()
        pc = registers[arch.PC]
        trap = pc - arch.TRAP_ADVANCE
        if code == ptrace.TRAP_HWBKPT:
            return True
        if code == arch.TRAP_CODE and (trap in traps.originals or traps.mend_copy(trap)):
            self._move_to(trap)
            return True
        if code <= 0 and self._claim_hidden_hit(pc):
            return True
        if self._stepping_from and (code == ptrace.TRAP_TRACE or pc != self._stepping_from[0]):
            return True
        if self._kernel_step.explains(code, self._watch):
            return True
        if arch.TRAP_ADVANCE and trap in traps.holders:
            self._move_to(trap)  # A SIGTRAP that was sent at the same instant has swallowed ours.
        return False

    def handle_claimed_signal(self) -> None:
        code, address = self._cause
        pc = self.tracee.last_registers[arch.PC]
        sp = self.tracee.last_registers[arch.SP]
        if code == ptrace.TRAP_HWBKPT:
            if self._watch.on_breakpoint(address):
                self._stepping_from = pc, sp
            self._repair_signal()
        elif code == arch.TRAP_CODE and pc in self.space.traps.originals:
            self._on_trap_instruction(pc, sp)
            self._kernel_step.moved_from(pc, self._watch)
        else:
            if self._stepping_from:
                self.recent_hits.stops[self._stepping_from[0]] += 1
            if pc != self._uncovered:  # A string instruction takes many steps.
                self._end_step()
            if self._counted:
                self._counted.regions.tallies.stops += 1
            self._repair_signal()
        if self._uncovered is None:
            self.trap_signal.passed_trap()

    def _repair_signal(self) -> None:
        self.trap_signal.repair(self.tracee, self.space.memory)

    def before_signal(self, number: int) -> bool:
        """Show the handler, and any unwinder, the program's own address and not that of a slot."""
        self.trap_signal.delivering(number)
        again = self._stepping_from
        self._end_step()
        self._watch.before_signal()
        registers = self.tracee.registers()
        if number != signal.SIGSTOP and (origin := self.space.traps.origin(registers[arch.PC])):
            address, will_trap_again = origin
            again = (address, registers[arch.SP]) if will_trap_again else again
            self._move_to(address)
        if again and self._counted:
            self._counted.handled_hit = again
        return True

    def arm(self, can_borrow: bool = False) -> None:
        if self._uncovered is None:
            self._stepping_from = None
        self._close_watch()
        self.space.drop_disarmed()
        self._rules = self.space.rules
        self.space.limit.add(self)
        if self._counted:
            self._counted.regions.disarmed = self.space.limit.disarmed
            self._watch = self._engines.watch(self._counted)
            self._after_arming(self)

    def stop_counting(self, caveat: Caveat, after_exec: bool = False) -> None:
        is_live = self._liveness(is_gone=after_exec)
        if self._uncovered is not None:
            self.space.traps.cover(self._uncovered)
        with contextlib.suppress(ProcessLookupError):
            self._close_watch(after_exec)
        self.space.limit.remove(self)
        if counted := self._counted:
            counted.regions.end_calls(counted.counters.read(), caveat, is_live)
            counted.regions.tallies.off_cpu.stop_following(self.take_moves)
        self._counted = None
        self.counting = None
        self.trap_signal.action.threads.pop(self.tracee, None)

    def repair_after_claim(self) -> None:
        self._repair_signal()

    def disarming_steps(self) -> list[Callable[[], None]]:
        return [functools.partial(arch.clear_debug_registers, self.tracee), self._close_watch]

    def _close_watch(self, after_exec: bool = False) -> None:
        watch = self._watch
        self._watch = Watch()
        watch.close(after_exec)

    def _liveness(self, is_gone: bool = False) -> Callable[[Frame], bool | None]:
        """Tells whether a call that the present watch has left open is still on the stack."""
        unseen_exits = self._watch.ends_calls_at_returns and not self.space.sees_unwinding
        return functools.partial(self._stack.is_live, unseen_exits=unseen_exits, is_gone=is_gone)

    def _claim_hidden_hit(self, pc: int) -> bool:
        """A hit may show only as the program's own SIGTRAP, which was blocked and pending."""
        traps = self.space.traps
        trap = pc - arch.TRAP_ADVANCE
        is_at_trap = trap in (traps.originals if arch.TRAP_ADVANCE else traps.holders)
        is_at_a_point = is_at_trap or bool(self._stepping_from) or self._watch.may_stop_at(pc)
        if not self.trap_signal.was_forced(self.tracee, self.space.memory, is_at_a_point):
            return False
        # Nothing from here on can be repeated, so no step may fail.
        self.trap_signal.requeue(self.tracee)
        if is_at_trap and not self._stepping_from:
            self._cause = arch.TRAP_CODE, trap
            retry(self._move_to, trap)
        else:
            self._cause = ptrace.TRAP_TRACE if self._stepping_from else ptrace.TRAP_HWBKPT, pc
        return True

    def _move_to(self, address: int) -> None:
        self.tracee.last_registers[arch.PC] = address
        self.tracee.store_registers()

    def _on_trap_instruction(self, address: int, sp: int) -> None:
        space = self.space
        traps = self.space.traps
        tracee = self.tracee
        traps.hits[address] += 1
        self._end_step()
        if not (is_taken := self._watch.on_trap(address)):
            self.recent_hits.stops[address] += 1
        if not is_taken and self._counted:
            began = time.monotonic_ns()
            tallies = self._counted.regions.tallies
            tallies.stops += 1
            tallies.trap_stops += 1
            if counted := self.inside():
                counted.regions.stops += 1
            self.held_since(began)
        self._repair_signal()
        if hooks := [holder for holder in traps.holders.get(address, ()) if isinstance(holder, Hook)]:
            began = time.monotonic_ns()
            registers = tracee.registers().tolist()
            for hook in hooks:
                hook.run(self, registers)
            self.held_since(began)
        if address not in traps.holders:
            return
        is_alone = len(space.threads) == 1
        is_rare = is_alone and traps.hits[address] <= _STEPS_BEFORE_A_SLOT and arch.STEPS_OVER_BREAKPOINTS
        if not is_rare and (slot := traps.slot_for(address, tracee)):
            self._move_to(slot)
            return
        self._stepping_from = (address, sp)
        self._uncovered = address
        traps.uncover(address)
        self._watch.expect_again((address, sp))
        if not is_alone and not all(isinstance(holder, Hook) for holder in traps.holders[address]):
            space.context.refuse(
                "hwmon had to lift a trap instruction to let a thread past, since the process is in a "
                "seccomp sandbox or the instruction cannot be moved. Other threads' calls may be missing. "
                "Name fewer functions, so that the debug registers suffice.",
                space.rules.entries,
            )

    def _end_step(self) -> None:
        if self._stepping_from:
            uncovered = self._uncovered
            self._stepping_from = None
            self._uncovered = None
            if uncovered is not None:
                self.space.traps.cover(uncovered)
            self._watch.rearm()


HookFunction = Callable[[BreakpointThread, list[int]], None]
