"""One traced thread, and what to do when it traps."""

import contextlib
import functools
import os
import signal
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from hwmon.counting.caveats import Caveat
from hwmon.counting.counter_set import CounterSet
from hwmon.kernel import ptrace
from hwmon.kernel.arch import arch
from hwmon.kernel.libc import insist
from hwmon.kernel.ptrace import Tracee
from hwmon.kernel.runtime.layout import C
from hwmon.triggers.engines.choice import Engines
from hwmon.triggers.engines.kernel_step import KernelStep
from hwmon.triggers.engines.protocol import CountedThread, Place, Watch
from hwmon.triggers.patching.forked_probe import ForkedProbe
from hwmon.triggers.patching.patcher import Version
from hwmon.triggers.patching.sums import OpenVisit
from hwmon.triggers.patching.watch import PatchWatch
from hwmon.triggers.regions import Frame, ThreadRegions
from hwmon.triggers.rules import RuleSet
from hwmon.triggers.target.stacks import ThreadStack
from hwmon.triggers.target.trap_signal import TrapSignal

_STEPS_BEFORE_A_SLOT = 2
"""A lone thread steps past a trap that is seldom hit, which spares the process a call of ours."""


class Hook(NamedTuple):
    """Holds a trap that hwmon needs for itself. `run` gets the thread that reaches it, and its registers."""

    run: "HookFunction"


class WatchedThread:
    """A thread that is not counted is watched all the same, because it can hit the others' traps."""

    def __init__(self, tracee: Tracee, engines: Engines, trap_signal: TrapSignal) -> None:
        self.tracee, self.space, self.trap_signal = tracee, engines.space, trap_signal
        self.engines, self._watch = engines, Watch()
        self._counted: CountedThread | None = None
        self._patched: PatchWatch | None = None
        self._inherited: Sequence[OpenVisit] = ()
        self._can_borrow = False
        self._rules: RuleSet | None = None
        self._stack = ThreadStack(tracee, self.space.memory, self.space.image)
        self._cause: tuple[int, ...] = (0, 0)
        self._stepping_from: Place | None = None
        self._uncovered: int | None = None
        self._kernel_step = KernelStep(tracee)
        self.space.threads.add(tracee)
        self.space.perhaps_in_handlers.add(tracee)
        trap_signal.action.threads[tracee] = trap_signal
        if trap_signal.action.handler:
            self.space.memory.prepare_to_borrow(tracee)

    def count(
        self, regions: ThreadRegions, counters: CounterSet, forked_from: "WatchedThread | None" = None
    ) -> None:
        self._counted = CountedThread(self.tracee, regions, counters)
        regions.is_nested = self._stack.is_nested_in
        if parent := forked_from and forked_from.inside():
            regions.inherit(parent.regions, self.space.leaders, counters.read())
        if forked_from and forked_from._patched and (theirs := forked_from._patched.counts):
            calls = (visit for visit in theirs.open_visits() if visit.opened and visit.kind != C.PROBE_SPAN)
            self._inherited = [
                visit._replace(opened=counters.read(), nested=None, is_fragment=True) for visit in calls
            ]

    @property
    def patched_code(self) -> Version | None:
        """As it was when the thread last ran, and so as a child that it has just forked has it."""
        return self._patched.version if self._patched else None

    def lend_thread_pointer(self) -> None:
        if self._patched:
            self._patched.lend_thread_pointer()

    def interrupted_probe(self) -> ForkedProbe | None:
        return self._patched.interrupted_probe() if self._patched else None

    def claim_fault(self) -> bool:
        """At a SIGSEGV stop: whether the signal is ours. If so, the thread can go on without it."""
        return bool(self._patched and self._patched.claim_fault())

    def drain(self) -> None:
        self._watch.drain()
        if self._patched:
            self._patched.drain()

    def pause_if_filling_up(self) -> None:
        self._watch.pause_if_filling_up()

    def pause(self) -> None:
        """At a stop that we asked for, or a thread's first. There it can run calls for the patch engine."""
        if not self.engines.needs_a_pause(self.tracee) or self._is_passing_a_trap():
            return
        self._can_borrow = True
        with self._patched.paused() if self._patched else contextlib.nullcontext() as address:
            if (hook := self.space.jump_hooks.get(address or 0)) and hook.run:
                registers = self.tracee.registers().tolist()
                registers[arch.PC] = address or 0
                hook.run(self, registers)
                self.engines.prepare(self.tracee)
            if self._rules is not self.space.rules and not self.engines.is_leaving:
                self.take_rules()

    def charge_open_calls(self, held_ns: int) -> None:
        """hwmon has kept the thread stopped for so long, which is in their wall time."""
        if self._counted:
            self._counted.regions.held_ns += held_ns
        if self._patched and self._patched.counts:
            self._patched.counts.charge_open_calls(held_ns)

    def inside(self) -> CountedThread | None:
        """None unless the thread is in some region."""
        self._watch.drain()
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
            self.take_rules()
            self.held_since(began)
        if self._counted:  # Any stop answers a request to pause.
            self._counted.regions.tallies.paused_at = 0
        self._can_borrow = False
        if self.space.is_patched and not self._is_passing_a_trap():
            if self._patched:
                self._patched.catch_up()
            if self._rules is not self.space.rules or (self._patched and self._patched.needs_a_pause):
                arch.interrupt(self.tracee)
        if self._stepping_from or owes_step:
            self.tracee.step(deliver)
        else:
            self.tracee.resume(deliver, to_system_call)

    def after_resume(self) -> None:
        self._watch.after_resume()

    def step_before_leaving(self, deliver: int, is_paused: bool) -> bool:
        """True if the thread had to run on first. It will stop again."""
        patch, may_run = self.engines.patch, is_paused or deliver not in (0, signal.SIGTRAP)
        if patch and patch.join(self.tracee).runs_out_of_our_code(may_run, deliver):
            return True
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

    def claim_trap(self) -> bool:
        """At a SIGTRAP stop: whether the signal is ours. If so, the thread can go on without it.

        Nothing else is needed to leave it safe, and this can be repeated after a failure.
        """
        tracee, traps = self.tracee, self.space.traps
        self._cause = code, _ = tracee.signal_cause()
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

    def handle_trap(self) -> None:
        """After `claim_trap`."""
        code, address = self._cause
        pc, sp = self.tracee.last_registers[arch.PC], self.tracee.last_registers[arch.SP]
        if code == ptrace.TRAP_HWBKPT:
            if self._watch.on_breakpoint(address):
                self._stepping_from = pc, sp
            self.repair_signal()
        elif code == arch.TRAP_CODE and pc in self.space.traps.originals:
            self._on_trap_instruction(pc, sp)
            self._kernel_step.moved_from(pc, self._watch)
        else:
            if pc != self._uncovered:  # A string instruction takes many steps.
                self._end_step()
            if self._counted:
                self._counted.regions.tallies.stops += 1
            self.repair_signal()
        if self._uncovered is None:
            self.trap_signal.passed_trap()
            self._can_borrow = True

    def repair_signal(self) -> None:
        self.trap_signal.repair(self.tracee, self.space.memory)

    def before_signal(self, number: int) -> None:
        """Show the handler, and any unwinder, the program's own address and not that of a slot."""
        self.trap_signal.delivering(number)
        again = self._stepping_from
        self._end_step()
        registers = self.tracee.registers()
        if number != signal.SIGSTOP and (origin := self.space.traps.origin(registers[arch.PC])):
            address, will_trap_again = origin
            again = (address, registers[arch.SP]) if will_trap_again else again
            self._move_to(address)
        if again and self._counted:
            self._counted.handled_hit = again
        self.space.perhaps_in_handlers.add(self.tracee)
        if self.engines.patch:
            self.engines.patch.join(self.tracee).before_signal(number)

    def take_rules(self, can_borrow: bool = False) -> None:
        """Arm the stopped thread for its process's rules. Patched code may have to wait for a pause."""
        if self.engines.needs_a_pause(self.tracee) and not (can_borrow or self._can_borrow):
            return
        if self._uncovered is None:
            self._stepping_from = None
        self.close_watch()
        if self._counted and self.space.is_patched and self._counted.regions.stack:
            self._counted.before_borrowing = self._counted.counters.read()
        self._patched = self.engines.prepare(self.tracee)
        self._rules = self.space.rules
        if self._counted:
            inherited, self._inherited = self._inherited, ()
            self._watch = self.engines.watch(self._counted, self._patched, inherited)
        if self._patched:
            self._patched.bind()

    def close_watch(self, after_exec: bool = False) -> None:
        watch, self._watch = self._watch, Watch()
        watch.close(after_exec)

    def stop_counting(self, caveat: Caveat, after_exec: bool = False) -> None:
        """Disarm the thread and close its calls. It may be gone already."""
        is_live = self._liveness(is_gone=after_exec)
        if self._uncovered is not None:
            self.space.traps.cover(self._uncovered)
        with contextlib.suppress(ProcessLookupError):
            self.close_watch(after_exec)
        if self.engines.patch:
            self._patched = None
            self.engines.patch.part(self.tracee).finish(caveat, after_exec)
        if counted := self._counted:
            self.engines.forget(counted)
            counted.regions.end_calls(counted.counters.read(), caveat, is_live)
        self._counted = None

    def leave_address_space(self) -> None:
        self.space.threads.discard(self.tracee)
        self.trap_signal.action.threads.pop(self.tracee, None)
        if not self.space.threads:
            self.engines.close()
            self.space.close()

    def _liveness(self, is_gone: bool = False) -> Callable[[Frame], bool | None]:
        """Tells whether a call that the present watch has left open is still on the stack."""
        unseen_exits = self._watch.ends_calls_at_returns and not self.space.sees_unwinding
        return functools.partial(self._stack.is_live, unseen_exits=unseen_exits, is_gone=is_gone)

    def _claim_hidden_hit(self, pc: int) -> bool:
        """A hit may show only as the program's own SIGTRAP, which was blocked and pending."""
        traps, trap = self.space.traps, pc - arch.TRAP_ADVANCE
        is_at_trap = trap in (traps.originals if arch.TRAP_ADVANCE else traps.holders)
        is_at_a_point = is_at_trap or bool(self._stepping_from) or self._watch.may_stop_at(pc)
        if not self.trap_signal.was_forced(self.tracee, self.space.memory, is_at_a_point):
            return False
        # Nothing from here on can be repeated, so no step may fail.
        self.trap_signal.requeue(self.tracee)
        if is_at_trap and not self._stepping_from:
            self._cause = arch.TRAP_CODE, trap
            insist(self._move_to, trap)
        else:
            self._cause = ptrace.TRAP_TRACE if self._stepping_from else ptrace.TRAP_HWBKPT, pc
        return True

    def held_since(self, began: int) -> None:
        if self._counted:
            regions, paused_at = self._counted.regions, self._counted.regions.tallies.paused_at
            held, regions.tallies.paused_at = time.monotonic_ns() - min(began, paused_at or began), 0
            self.charge_open_calls(held)
            regions.tallies.held_ns += held
            regions.tallies.calls.add_hold(time.monotonic_ns(), held)

    def _is_passing_a_trap(self) -> bool:
        """Its address then means nothing, until the hit has been seen to."""
        return self._uncovered is not None or bool(
            self.space.traps.originals and self.tracee.has_pending(signal.SIGTRAP)
        )

    def _move_to(self, address: int) -> None:
        self.tracee.last_registers[arch.PC] = address
        self.tracee.store_registers()

    def _on_trap_instruction(self, address: int, sp: int) -> None:
        space, traps, tracee = self.space, self.space.traps, self.tracee
        traps.hits[address] += 1
        self._end_step()
        if not self._watch.on_trap(address) and self._counted:
            began, tallies = time.monotonic_ns(), self._counted.regions.tallies
            tallies.stops += 1
            tallies.trap_stops += 1
            if counted := self.inside():
                counted.regions.stops += 1
            self.held_since(began)
        self.repair_signal()
        if hooks := [holder for holder in traps.holders.get(address, ()) if isinstance(holder, Hook)]:
            began, registers = time.monotonic_ns(), tracee.registers().tolist()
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
        self._stepping_from, self._uncovered = (address, sp), address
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
            uncovered, self._stepping_from, self._uncovered = self._uncovered, None, None
            if uncovered is not None:
                self.space.traps.cover(uncovered)
            self._watch.rearm()


HookFunction = Callable[[WatchedThread, list[int]], None]
