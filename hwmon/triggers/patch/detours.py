"""Take a thread out of hwmon's code, before a signal handler runs or hwmon leaves.

A thread in a probe cannot be moved, and single steps would kill the program if hwmon died between two. So
it gets a *detour*: a copy of the stub that it is in, whose exits lead to a system call. It runs there with
its signals blocked, and we stop it at that call and give it the program's registers and its mask. If hwmon
dies meanwhile, the detour goes on to restore both by itself.
"""

import signal
from typing import NamedTuple

from hwmon.kernel.arch import arch, recovery
from hwmon.kernel.editor import DeclinedError, Editor
from hwmon.kernel.libc import retry
from hwmon.kernel.process import signal_bit
from hwmon.kernel.ptrace import Tracee
from hwmon.triggers.patch.code import Patch
from hwmon.triggers.patch.patcher import Patcher
from hwmon.triggers.patch.runtime.layout import SYMBOLS
from hwmon.triggers.patch.stubs import Detour, Window, areas, machine

FAULTS = {signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE}
_ALL_BUT_FAULTS = (1 << 64) - 1 - sum(map(signal_bit, (*FAULTS, signal.SIGTRAP, signal.SIGSYS)))
"""The kernel resets the handler of a fault that is blocked."""
_MOST_WINDOWS = 64
"""How many detours a thread may take in a row.

Only a loop that lies wholly in stubs takes more than a few.
"""


class _Taken(NamedTuple):
    """`offset` leads from an address in the window's stub to the same place in the detour."""

    detour: Detour
    place: range
    offset: int
    patch: Patch
    window: Window
    own_mask: int
    vectors: tuple[int, bytearray] | None
    windows_passed: int


class Detours:
    """The detours of one address space. Each method takes a stopped thread, and may raise DeclinedError."""

    def __init__(self, memory: Editor, patcher: Patcher) -> None:
        self._memory = memory
        self._patcher = patcher
        self.stacks: dict[Tracee, range] = {}
        """Where the probes of each counted thread run."""
        self._taken: dict[Tracee, _Taken] = {}

    def is_taken_by(self, thread: Tracee) -> bool:
        return thread in self._taken

    def is_in_runtime(self, thread: Tracee) -> bool:
        return thread.registers()[arch.SP] in self.stacks.get(thread, ())

    def step_out(self, thread: Tracee) -> bool:
        """True if the thread is in the program's own code, or could simply be put there."""
        if thread in self._taken or self.is_in_runtime(thread):
            return False
        registers = thread.last_registers
        code = self._patcher.version.code
        if place := code.way_back(registers[arch.PC], self._patcher.is_restored):
            registers[arch.PC] = place
            thread.store_registers()
        return not (
            code.is_in_an_area(registers[arch.PC]) or registers[arch.PC] in self._patcher.version.block
        )

    def begin(self, thread: Tracee, signal_number: int = 0) -> None:
        """Send the thread on a detour, after `step_out` has failed.

        Resume it with `resume_to_skipped_call`.
        """
        mask = thread.signal_mask()
        if thread not in self._taken:
            self._enter(thread, thread.registers(), mask, 0)
        thread.set_signal_mask(mask | _ALL_BUT_FAULTS | (signal_bit(signal_number) if signal_number else 0))

    def end(self, thread: Tracee) -> None:
        """End the detour, if the thread has stopped at its system call.

        It may have to take the next window's detour too.
        """
        taken = self._taken[thread]
        registers = thread.registers()
        if registers[arch.PC] not in taken.detour.exits:
            return
        arch.replace_syscall(thread, -1)
        machine.end_detour(registers, self._memory.read, taken.detour.exits[registers[arch.PC]])
        if taken.vectors:
            thread.store_register_set(*taken.vectors)
        onward = self._stub_that_follows(taken, registers[arch.PC])
        registers[arch.PC] = onward or registers[arch.PC]
        try:
            if onward:
                self._enter(thread, registers, taken.own_mask, taken.windows_passed + 1)
        finally:
            if self._taken[thread] is taken:
                self._finish(thread)

    def abandon(self, thread: Tracee) -> None:
        """After a fault: put the thread where that would have happened in the stub."""
        if not (taken := self._taken.get(thread)):
            return
        registers = thread.registers()
        if (pc := registers[arch.PC]) in taken.place:
            origin = taken.detour.origins.get(pc)
            registers[arch.PC] = taken.patch.stubs.after[origin] if origin else pc - taken.offset
        self._finish(thread)

    def forget(self, thread: Tracee) -> None:
        self._taken.pop(thread, None)
        self.stacks.pop(thread, None)

    def _finish(self, thread: Tracee) -> None:
        """The mask comes first: with its new registers, the thread would no longer restore that by itself."""
        retry(thread.set_signal_mask, self._taken[thread].own_mask)
        retry(thread.store_registers)
        del self._taken[thread]

    def _stub_that_follows(self, taken: _Taken, address: int) -> int | None:
        """An instruction that only stubs lead to has no jump. The last of a window may be one that stays."""
        last = taken.window.moved[-1]
        is_past_its_probes = not last.code and address == last.address + taken.patch.bias
        patch = self._patcher.version.code.patch_of(address)
        if self._patcher.is_restored or is_past_its_probes or not patch or address in patch.copied:
            return None
        return patch.moves.get(address)

    def _enter(self, thread: Tracee, registers: memoryview, own_mask: int, windows_passed: int) -> None:
        """Whichever of its address, its link register and its probe's return address is in the stub moves."""
        if windows_passed > _MOST_WINDOWS:
            raise DeclinedError("a signal came in a loop that runs wholly in hwmon's code")
        stack = self.stacks.get(thread, range(0))
        block = self._patcher.version.block
        is_on_our_stack = registers[arch.SP] in stack
        is_at_entry = registers[arch.PC] - block.start in range(SYMBOLS["probe_entry_end"])
        place = arch.link_register(registers) if is_at_entry else registers[arch.PC]
        if is_on_our_stack:
            place = self._memory.word(stack.stop - 8)
        taken = self._write(thread, place, own_mask, windows_passed)
        if is_on_our_stack:
            self._memory.adopt_area(stack)
            self._memory.write_own(stack.stop - 8, (place + taken.offset).to_bytes(8, "little"))
            self._memory.forget_area(stack)
        if is_at_entry and arch.link_register(registers) == place:
            arch.set_link_register(registers, place + taken.offset)
        elif not is_on_our_stack:
            registers[arch.PC] = place + taken.offset
        thread.store_registers()
        self._taken[thread] = taken

    def _write(self, thread: Tracee, stub_address: int, own_mask: int, windows_passed: int) -> _Taken:
        if not (patch := self._patcher.version.code.patch_at(stub_address)):
            raise DeclinedError("a signal came in code of hwmon's that has no way out")
        window = patch.window_to_finish(stub_address, self._patcher.is_restored)
        try:
            vectors = recovery.vectors_before_detour(thread, window.code)
        except NotImplementedError:
            raise DeclinedError("a signal came at an instruction of the vector extension (SVE)") from None
        at = patch.area + areas.DETOURS_AT
        detour = patch.detour(window, at, own_mask)
        for other in sorted((taken.place for taken in self._taken.values()), key=lambda place: place.start):
            if other.start < at + len(detour.code) and at < other.stop:
                at = other.stop + -other.stop % 16
        if at + len(detour.code) > patch.area + areas.SIZE:
            raise DeclinedError("signals came to too many threads in hwmon's code at once")
        detour = patch.detour(window, at, own_mask)
        self._memory.write_own(at, detour.code)
        offset = at - patch.stubs.before[window.start + patch.bias]
        place = range(at, at + len(detour.code))
        return _Taken(detour, place, offset, patch, window, own_mask, vectors, windows_passed)
