"""Before a signal reaches a thread in a stub: a handler or a core dump must see the program's own address."""

import contextlib
import signal
import time
from collections.abc import Callable, Collection

from hwmon.kernel.arch import arch
from hwmon.kernel.borrow.task import RED_ZONE
from hwmon.kernel.process import signal_bit
from hwmon.kernel.ptrace import PTRACE_SINGLESTEP, SI_KERNEL, Tracee
from hwmon.triggers.patching import standstill
from hwmon.triggers.patching.patcher import Patcher
from hwmon.triggers.target.address_space import AddressSpace

_FAULTS = {signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE}
_DUMPING_CORE = {
    *_FAULTS,
    signal.SIGABRT,
    signal.SIGQUIT,
    signal.SIGTRAP,
    signal.SIGSYS,
    signal.SIGXCPU,
    signal.SIGXFSZ,
}
_BACKTRACES = ("backtrace", "_Unwind_Backtrace", "unw_backtrace")
_BACKTRACE_CUT = (
    "A signal came while a thread was in hwmon's code. If its handler took a backtrace, as a sampling "
    "profiler's does, that lacks the program's frames. --engine software leaves them whole."
)
_MOST_STEPS = 5000
_RUN_OUT, _PATIENCE = 0.000_1, 5.0
_CLOCK_READINGS = (b"\x0f\x31", b"\x0f\x01\xf9")  # rdtsc and rdtscp


def before_signal(
    space: AddressSpace, patcher: Patcher, thread: Tracee, number: int, withdraw: Callable[[], None]
) -> str | None:
    """Returns a reason if the process can go on only without the jumps."""
    is_fault = number in _FAULTS and thread.signal_cause()[0] > 0
    if number in _DUMPING_CORE and not _is_taken_care_of(thread, number):
        withdraw()
        if is_fault:
            _leave_at_fault(patcher, thread)
        else:
            _step_out(space, patcher, thread)
        _run_out(space, patcher, space.threads - {thread})
        return None
    if not standstill.is_running(space, thread, patcher.areas):
        return None
    if is_fault and (origin := _leave_at_fault(patcher, thread)):
        return f"the program handles a fault of its instruction at {origin:#x}, which hwmon had moved"
    if _is_caught(thread, number):
        patcher.may_be_reentered = True
        if space.image.uses(_BACKTRACES):
            space.context.run.log.note("backtrace-cut", _BACKTRACE_CUT)
    return None


def skip_clock_reading(space: AddressSpace, patcher: Patcher, thread: Tracee) -> bool:
    """At a SIGSEGV stop. True if it is for the runtime's reading of a clock that is forbidden to it."""
    if not arch.CLOCK_CAN_BE_FORBIDDEN or thread.signal_cause()[0] != SI_KERNEL:
        return False
    if not standstill.is_running(space, thread, [patcher.version.block]):
        return False
    registers = thread.registers()
    code = space.memory.read(registers[arch.PC], 3)
    if not (reading := next(filter(code.startswith, _CLOCK_READINGS), b"")):
        return False
    registers[arch.PC] += len(reading)
    registers[arch.RESULT] = registers[arch.ARGUMENTS[2]] = 0  # The vDSO then gives the last tick's time.
    thread.store_registers()
    return True


def _is_caught(thread: Tracee, number: int) -> bool:
    return bool(thread.signal_set("SigCgt") & signal_bit(number))


def _is_taken_care_of(thread: Tracee, number: int) -> bool:
    """The first process of a PID namespace ignores what it does not handle."""
    is_init = thread.status().get("NStgid", "").split()[-1:] == ["1"]
    return is_init or _is_caught(thread, number) or bool(thread.signal_set("SigIgn") & signal_bit(number))


def _leave_at_fault(patcher: Patcher, thread: Tracee) -> int | None:
    """If an instruction of the program's has failed, go to where it belongs. Its jump must go too."""
    registers = thread.registers()
    if not (patch := patcher.version.code.patch_at(pc := registers[arch.PC])):
        return None
    if origin := patch.stubs.target_loads.get(pc):
        registers[arch.SP] += RED_ZONE
    if origin := origin or patch.stubs.origins.get(pc):
        registers[arch.PC] = origin
        thread.store_registers()
    return origin


def _run_out(space: AddressSpace, patcher: Patcher, threads: Collection[Tracee]) -> None:
    """Only for a process that is about to die: a thread that has stopped with a signal loses it."""
    deadline = time.monotonic() + _PATIENCE
    while threads and time.monotonic() < deadline:
        stopped, threads = standstill.stop_all(threads), []
        for thread in stopped:
            with contextlib.suppress(ProcessLookupError):
                if not thread.stop_event() and _leave_at_fault(patcher, thread):
                    continue
                patcher.leave_stub(thread)
                if standstill.is_running(space, thread, patcher.areas):
                    thread.resume()
                    threads.append(thread)
        with contextlib.suppress(OSError):
            time.sleep(_RUN_OUT)
    standstill.stop_all(threads)


def _step_out(space: AddressSpace, patcher: Patcher, thread: Tracee) -> None:
    """Only for a process that is about to die: a step would kill it if hwmon died in the middle."""
    areas = patcher.areas
    with contextlib.suppress(ProcessLookupError):
        for _ in range(_MOST_STEPS):
            patcher.leave_stub(thread)
            if not standstill.is_running(space, thread, areas):
                return
            if thread.run_to_stop(PTRACE_SINGLESTEP).signal in _FAULTS:
                _leave_at_fault(patcher, thread)
                return
