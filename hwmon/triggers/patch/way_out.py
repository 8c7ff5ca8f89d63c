"""When a thread must be out of hwmon's code: for a handler, at a fault, and once the jumps are gone."""

import signal
from collections.abc import Callable

from hwmon.kernel.arch import arch
from hwmon.kernel.editor import DeclinedError
from hwmon.kernel.process import signal_bit
from hwmon.kernel.ptrace import SI_KERNEL, Tracee
from hwmon.triggers.patch import conflicts
from hwmon.triggers.patch.detours import FAULTS
from hwmon.triggers.patch.process import PatchedProcess
from hwmon.triggers.patch.runtime.gates import MachineGates
from hwmon.triggers.patch.stubs import machine

_DUMPING_CORE = {
    *FAULTS,
    *(signal.SIGABRT, signal.SIGQUIT, signal.SIGTRAP, signal.SIGSYS, signal.SIGXCPU, signal.SIGXFSZ),
}
_CLOCK_READINGS = (b"\x0f\x31", b"\x0f\x01\xf9")  # rdtsc and rdtscp


class WayOut:
    """Its methods take the thread stopped. `when_out` is called once it can run no more probes."""

    def __init__(self, process: PatchedProcess, tracee: Tracee, when_out: Callable[[], None]) -> None:
        self._process = process
        self._tracee = tracee
        self._when_out = when_out
        self._patcher = process.patcher
        self._space = process.space
        self._detours = process.detours
        self.has_left = False
        """The jumps are gone, and the thread needs no more help to get out of our code."""

    def claim_signal(self, number: int) -> bool:
        """A stub faults if the program has moved its GS base, or on arm64 at the very end of a stack."""
        if number != signal.SIGSEGV or self.has_left or self._tracee.signal_cause()[0] <= 0:
            return False
        if self._detours.is_in_runtime(self._tracee):
            return self._skip_clock_reading()
        pc = self._tracee.registers()[arch.PC]
        is_in_a_stub = self._patcher.version.code.is_in_an_area(pc)
        if not (is_in_a_stub and machine.is_probe_start(self._space.memory.read(pc, 16))):
            return False
        self._process.give_up(machine.PROBE_FAULT)
        self._go_to_own_instruction()
        return True

    def before_signal(self, number: int) -> bool:
        """A handler or a core dump must see the program's own address, and no probe may be half done."""
        process = self._process
        tracee = self._tracee
        if number in _DUMPING_CORE and not self._is_taken_care_of(number):
            process.withdraw()
        if number in FAULTS and not self.has_left and tracee.signal_cause()[0] > 0:
            if not self._leave_at_fault():
                return True
        elif not (self.has_left or self._detours.step_out(tracee)):
            is_seen = self._patcher.is_withdrawn or tracee.signal_set("SigCgt") & signal_bit(number)
            if is_seen and number != signal.SIGSTOP and self._begin_detour(number):
                return False
        self.come_out()
        if process.is_withdrawing and number in _DUMPING_CORE and not self._is_taken_care_of(number):
            process.finish_withdrawal(None)
            return process.is_gone
        self._patcher.parked.note(tracee.registers()[arch.PC])
        return True

    def claim_system_call(self) -> bool:
        if not self._detours.is_taken_by(self._tracee):
            return False
        try:
            self._detours.end(self._tracee)
        except DeclinedError as error:
            self._process.give_up(str(error))
        return True

    def _begin_detour(self, signal_number: int = 0) -> bool:
        """False if the thread could be put into the program's own code after all, or has to stay in ours."""
        process = self._process
        try:
            self._detours.begin(self._tracee, signal_number)
        except DeclinedError as error:
            if not self._patcher.is_withdrawn:
                process.give_up(str(error))
                return not self._detours.step_out(self._tracee) and self._begin_detour(signal_number)
            process.may_unmap = False
            process.not_yet_out.discard(self._tracee)
            self.has_left = True
            return False
        return True

    def come_out(self) -> None:
        """Get the thread out of our code once the jumps are gone, by a detour if need be."""
        if self.has_left or not self._patcher.is_restored:
            return
        if not self._detours.step_out(self._tracee):
            self._begin_detour()
            return
        self.has_left = True
        self._process.not_yet_out.discard(self._tracee)
        MachineGates.forget_block(self._tracee, self._patcher.version.block.start)
        self._when_out()

    def _leave_at_fault(self) -> bool:
        """False if the fault is in the runtime, where the program has passed a bad pointer to a hook."""
        self._detours.abandon(self._tracee)
        if self._detours.is_in_runtime(self._tracee):
            return False
        pc = self._tracee.registers()[arch.PC]
        if (patch := self._patcher.version.code.patch_at(pc)) and (origin := patch.stubs.origins.get(pc)):
            if origin not in patch.copied:
                self._process.give_up(
                    f"it handles a fault of its instruction at {origin:#x}, which hwmon had moved"
                )
            self._go_to_own_instruction()
        return True

    def _go_to_own_instruction(self) -> None:
        """Move the thread back into the program, from a place in a stub where it has its own registers."""
        self._detours.abandon(self._tracee)
        registers = self._tracee.registers()
        if patch := self._patcher.version.code.patch_at(registers[arch.PC]):
            registers[arch.PC] = patch.instruction_at(registers[arch.PC])
            self._tracee.store_registers()

    def _is_taken_care_of(self, number: int) -> bool:
        """The first process of a PID namespace ignores what it does not handle."""
        status = self._tracee.status()
        handled = int(status.get("SigCgt", "0"), 16) | int(status.get("SigIgn", "0"), 16)
        return bool(handled & signal_bit(number)) or status.get("NStgid", "").split()[-1:] == ["1"]

    def _skip_clock_reading(self) -> bool:
        """The thread may have lost the clock where no hook saw it, or have been born without it."""
        registers = self._tracee.registers()
        instruction = self._space.memory.read(registers[arch.PC], 3)
        reading = next(filter(instruction.startswith, _CLOCK_READINGS), b"")
        if not (arch.CLOCK_CAN_BE_FORBIDDEN and reading and self._tracee.signal_cause()[0] == SI_KERNEL):
            return False
        registers[arch.PC] += len(reading)
        # With no ticks in rax and rdx, the vDSO gives the time of the kernel's last tick.
        registers[arch.RESULT] = 0
        registers[arch.ARGUMENTS[2]] = 0
        self._tracee.store_registers()
        self._process.give_up(conflicts.NO_CLOCK)
        return True
