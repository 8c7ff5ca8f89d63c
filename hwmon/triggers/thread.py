"""One traced thread, and what to do when it traps."""

import contextlib
import functools
import os
import signal

from hwmon.kernel import ptrace
from hwmon.kernel.arch import arch
from hwmon.kernel.ptrace import Point, Tracee
from hwmon.phrases import listed
from hwmon.triggers.engines import Engines, Meter
from hwmon.triggers.kernel_step import KernelStep
from hwmon.triggers.regions import Frame, ThreadRegions
from hwmon.triggers.rules import RuleSet
from hwmon.triggers.space import Space
from hwmon.triggers.stacks import Stack
from hwmon.triggers.stop_engine import SoftwareEngine
from hwmon.triggers.tally import Caveat
from hwmon.triggers.trap_signal import TrapSignal

_STEPS_BEFORE_A_SLOT = 2
"""A lone thread steps past a trap that is seldom hit, which spares the process a call of ours."""


class WatchedThread:
    """A thread that is not counted has no `regions`; it is watched because it can hit the others' traps."""

    def __init__(self, tracee: Tracee, space: Space, trap_signal: TrapSignal) -> None:
        self.tracee, self.space, self.trap_signal = tracee, space, trap_signal
        self.regions: ThreadRegions | None = None
        self._meter: Meter
        self._rules: RuleSet | None = None
        self._engines = Engines(tracee, space, self._hold_back_fast_threads, self._cannot_watch)
        self._stack = Stack(tracee, space.memory, space.image)
        self._uncovered: int | None = None
        self._cause: tuple[int, ...] = (0, 0)
        self._passed_over: tuple[int, int] | None = None
        """The address and stack pointer of a hit that was handled, and will come again after a signal."""
        self._stepping_from: tuple[int, int] | None = None
        self._kernel_step = KernelStep(tracee)
        space.threads.add(self)
        if trap_signal.action.handler:
            space.memory.prepare_to_borrow(tracee)

    def count(self, regions: ThreadRegions, meter: Meter, forked_from: "WatchedThread | None" = None) -> None:
        self.regions, self._meter = regions, meter
        regions.is_nested = self._stack.is_nested_in
        if forked_from and forked_from.regions and forked_from.is_inside():
            regions.inherit(forked_from.regions, self.space.leaders, meter.read())

    def pause(self) -> None:
        arch.interrupt(self.tracee)

    def drain(self) -> None:
        if self._engines.ring:
            self._engines.ring.drain()

    def is_inside(self) -> bool:
        self.drain()
        return bool(self.regions and self.regions.frames)

    def unwind(self, sp: int) -> None:
        self._passed_over = None
        if self.regions and self.is_inside():
            self.regions.unwind(sp, self._meter.read())
            self._arm_for_new_state()

    def end_calls(self, caveat: Caveat) -> None:
        if self.regions and self.is_inside():
            self.regions.end_calls(self._meter.read(), caveat, self._is_live)
            self._arm_for_new_state()

    def switch_stacks(self) -> None:
        """To a call on the thread's own stack, the fibers that it runs are callees."""
        if self.regions and self.is_inside():
            self.regions.mark_calls(Caveat.STACK_SWITCHED, lambda frame: not self._stack.is_own(frame.sp))

    def resume(self, deliver: int = 0, to_system_call: bool = False) -> None:
        owes_step = self._kernel_step.is_owed(self._engines.ring)
        if self._rules is not self.space.rules:
            self.take_rules()
        if self._stepping_from or owes_step:
            self.tracee.step(deliver)
        else:
            self.tracee.resume(deliver, to_system_call)

    def step_before_leaving(self, deliver: int) -> bool:
        """True if the thread had to run on first. It will stop again."""
        if not self._kernel_step.is_owed(self._engines.ring):
            return False
        if self._engines.ring:
            self._engines.ring.close()
        self.tracee.step(deliver)
        os.sched_yield()
        self.pause()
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
        if code == ptrace.TRAP_HWBKPT and self._engines.registers:
            return True
        if code == arch.TRAP_CODE and (trap in traps.originals or traps.mend_copy(trap)):
            self._move_to(trap)
            return True
        if self._stepping_from and (code == ptrace.TRAP_TRACE or pc != self._stepping_from[0]):
            return True
        if self._kernel_step.explains(code, self._engines.ring):
            return True
        if arch.TRAP_ADVANCE and trap in traps.holders:
            self._move_to(trap)  # A SIGTRAP that was sent at the same instant has swallowed ours.
        return False

    def handle_trap(self) -> None:
        """After `claim_trap`."""
        code, address = self._cause
        registers = self.tracee.registers()
        pc, sp = registers[arch.PC], registers[arch.SP]
        if code == ptrace.TRAP_HWBKPT and self._engines.registers:
            for point in self._engines.registers.fired(pc, address):
                self._hit(point, registers)
            self.repair_signal()
            if not arch.STEPS_OVER_BREAKPOINTS:
                self._begin_step(pc, sp)
        elif code == arch.TRAP_CODE and pc in self.space.traps.originals:
            self._handle_trap_instruction(pc, registers)
            self._kernel_step.moved_from(pc, self._engines.ring)
        else:
            if self._stepping_from and pc != self._uncovered:  # A string instruction takes many steps.
                self._end_step()
            self.repair_signal()
        if self._uncovered is None:
            self.trap_signal.passed_trap()

    def repair_signal(self) -> None:
        self.trap_signal.repair(self.tracee, self.space.memory)

    def before_signal(self, number: int) -> None:
        """Show the handler, and any unwinder, the program's own address and not that of a slot."""
        self.trap_signal.delivering(number)
        if self._stepping_from:
            self._passed_over = self._stepping_from
            self._end_step()
        registers = self.tracee.registers()
        if number != signal.SIGSTOP and (origin := self.space.traps.origin(registers[arch.PC])):
            registers[arch.PC], will_trap_again = origin
            if will_trap_again:
                self._passed_over = registers[arch.PC], registers[arch.SP]
            self.tracee.store_registers()

    def take_rules(self) -> None:
        """With the thread stopped, arm it for its process's rules."""
        if self._uncovered is None:
            self._stepping_from = None
        self._engines.stop()
        self._rules = self.space.rules
        if self.regions:
            self._engines.start(self.regions, self._meter)

    def close_engine(self) -> None:
        if self._engines.ring:
            self._engines.stop()

    def stop_counting(self, caveat: Caveat, new_program: bool = False) -> None:
        """Disarm the thread and close its calls. It may be gone already."""
        unseen_exits = bool(self._engines.ring) and not self.space.sees_unwinding
        if new_program:
            self._engines.registers = self._engines.stopper = None  # The exec has cleared them.
        if self._uncovered is not None:
            self.space.traps.cover(self._uncovered)
        with contextlib.suppress(ProcessLookupError):
            self._engines.stop()
        if self.regions:
            is_live = functools.partial(self._is_live, unseen_exits=unseen_exits, stack_is_gone=new_program)
            self.regions.end_calls(self._meter.read(), caveat, is_live)
        self.regions = None

    def _is_live(self, frame: Frame, unseen_exits: bool = False, stack_is_gone: bool = False) -> bool | None:
        """A later call from the same place leaves the same return address, so that alone may mislead."""
        try:
            if not stack_is_gone:
                sp = self.tracee.registers()[arch.SP]
                if sp > frame.exit_sp or not arch.frame_is_intact(
                    self.space.memory, frame.sp, frame.returns_to
                ):
                    return False
                return self._stack.holds(frame, exactly=True) if unseen_exits else True
        except ProcessLookupError:
            pass
        return None if unseen_exits else True

    def _arm_for_new_state(self) -> None:
        if self.regions and self._engines.stopper:
            self._engines.stopper.arm_also(self.regions.wanted())

    def _cannot_watch(self, address: int, reason: str) -> None:
        space = self.space
        if regions := space.regions_starting_at([address]):
            space.context.refuse(
                f"hwmon cannot put a trap instruction into {listed(sorted(regions))}: {reason}. "
                "Name fewer functions, so that the debug registers suffice.",
                regions,
            )
        if self.regions:
            self.regions.abandon_calls_ending_at(address, self._meter.read())

    def _move_to(self, address: int) -> None:
        self.tracee.registers()[arch.PC] = address
        self.tracee.store_registers()

    def _hold_back_fast_threads(self) -> None:
        for thread in self.space.threads:
            if thread._engines.ring and thread._engines.ring.is_filling_up():
                thread.pause()

    def _hit(self, point: Point, registers: memoryview) -> None:
        regions, stopper, sp = self.regions, self._engines.stopper, registers[arch.SP]
        if not (regions and stopper):
            return
        if self._passed_over and self._passed_over == (registers[arch.PC], sp):
            self._passed_over = None
            return
        reading = self._meter.read()
        regions.hits += 1
        mattered = bool(regions.frames) and regions.leave(point, sp, reading)
        if point in self.space.rules.by_point:
            goroutine = registers[arch.GOROUTINE]
            mattered |= regions.enter(
                point, sp, arch.return_address(registers, self.space.memory), reading, goroutine
            )
        wanted = regions.wanted()
        if not mattered:
            stopper.hit_in_vain(point, wanted)
        elif not wanted <= stopper.armed:
            stopper.arm_also(wanted)

    def _handle_trap_instruction(self, address: int, registers: memoryview) -> None:
        space, tracee, sp = self.space, self.tracee, registers[arch.SP]
        space.traps.hits[address] += 1
        if self._stepping_from:
            self._end_step()
        stopper = self._engines.stopper
        if isinstance(stopper, SoftwareEngine):
            self._hit(address, registers)
        elif self.regions and self.is_inside():
            self.regions.stops += 1
        self.repair_signal()
        if hooks := space.hooks.get(address):
            at_hook = tracee.registers().tolist()
            for hook in list(hooks):
                hook(self, at_hook)
        if address not in space.traps.holders:
            return
        is_alone = len(space.threads) == 1
        is_rare = (
            is_alone and space.traps.hits[address] <= _STEPS_BEFORE_A_SLOT and arch.STEPS_OVER_BREAKPOINTS
        )
        if not is_rare and (slot := space.traps.slot_for(address, tracee)):
            self._move_to(slot)
            return
        self._stepping_from, self._uncovered = (address, sp), address
        space.traps.uncover(address)
        # A hardware breakpoint at the same place will fire again.
        if self._engines.ring:
            self._engines.ring.expect_again((address, sp))
        elif stopper and not isinstance(stopper, SoftwareEngine) and address in stopper.armed:
            self._passed_over = address, sp
        if not is_alone and space.traps.holders[address] != {space}:
            space.context.refuse(
                "hwmon had to lift a trap instruction to let a thread past, since the process is in a "
                "seccomp sandbox or the instruction cannot be moved. Other threads' calls may be missing. "
                "Name fewer functions, so that the debug registers suffice.",
                space.rules.entries,
            )

    def _begin_step(self, pc: int, sp: int) -> None:
        """Where a breakpoint would fire again at once, run one instruction with all of them off."""
        if self._engines.stopper and self._engines.registers:
            self._engines.registers.arm(())
            self._stepping_from = pc, sp

    def _end_step(self) -> None:
        uncovered, self._stepping_from, self._uncovered = self._uncovered, None, None
        if uncovered is not None:
            self.space.traps.cover(uncovered)
        if self._engines.stopper:
            self._engines.stopper.arm(self._engines.stopper.armed)
