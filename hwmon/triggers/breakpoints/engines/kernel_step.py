"""The step with which the arm64 kernel takes a thread past a breakpoint of the ring engine.

The thread's breakpoints are off until that step is done (breakpoint_handler). If it stops in between,
PTRACE_CONT and PTRACE_DETACH cancel the step and leave them off for good. So it is resumed with a step.
"""

import signal

from hwmon.kernel import ptrace
from hwmon.kernel.arch import arch
from hwmon.kernel.ptrace import Tracee
from hwmon.triggers.breakpoints.engines.protocol import Place, Watch

_ENTERED_HANDLER = signal.SIGTRAP.value
"""The si_code of a step that has led into a signal handler."""


class KernelStep:
    def __init__(self, tracee: Tracee) -> None:
        self._tracee = tracee
        self._owed_at: Place | None = None

    def is_owed(self, watch: Watch) -> bool:
        if arch.STEPS_OVER_BREAKPOINTS or not (watch.perf_breakpoints or self._owed_at):
            return False
        place = self._place()
        if place != self._owed_at:
            self._owed_at = place if place[0] in watch.perf_breakpoints else None
        return self._owed_at is not None

    def moved_from(self, address: int, watch: Watch) -> None:
        """We have sent the thread elsewhere from a trap instruction, which may be a breakpoint too."""
        if address in watch.perf_breakpoints:
            self._owed_at = self._place()

    def explains(self, code: int, watch: Watch) -> bool:
        """Whether a SIGTRAP comes from a step of ours. A program cannot step itself on arm64."""
        if code == _ENTERED_HANDLER and self._owed_at:
            watch.expect_again(self._owed_at)
            self._owed_at = self._place()
            return True
        return code == ptrace.TRAP_TRACE and not arch.STEPS_OVER_BREAKPOINTS

    def _place(self) -> Place:
        registers = self._tracee.registers()
        return registers[arch.PC], registers[arch.SP]
