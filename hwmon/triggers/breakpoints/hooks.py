"""Library functions that hwmon stops at for its own sake. Each has a trap only if the program uses it."""

from hwmon.counting.caveats import Caveat
from hwmon.kernel import procfs
from hwmon.kernel.arch import arch
from hwmon.kernel.sandbox import filters
from hwmon.kernel.sandbox.own_filters import PR_SET_DUMPABLE, PR_SET_SECCOMP
from hwmon.triggers import library_functions
from hwmon.triggers.breakpoints.space import HIDDEN_TASK, TrappedSpace
from hwmon.triggers.breakpoints.thread import BreakpointThread, Hook, HookFunction
from hwmon.triggers.library_functions import Functions

CLONE_UNTRACED = 0x800000
SYS_clone3 = 435
SANDBOXED_HANDLER = "it handles or ignores SIGTRAP in a seccomp sandbox, where hwmon could not put that back"

_FIRST, _SECOND, _THIRD = arch.ARGUMENTS
_INT = 0xFFFFFFFF
_LARGEST_STACK = 1 << 32
_RAW_CALLS_WATCHED = 200


def set_hook(space: TrappedSpace, tid: int, address: int, function: HookFunction) -> None:
    if space.no_traps or space.traps.hold(tid, [address], Hook(function)):
        space.sees_unwinding = False


def _on_longjmp(thread: BreakpointThread, registers: list[int]) -> None:
    memory = thread.space.memory
    saved = memory.word(registers[_FIRST] + 8 * arch.JMP_BUF_SP)
    # glibc scrambles the stack pointer, and musl does not.
    for sp in (saved, arch.unmangle_pointer(saved, arch.pointer_guard(thread.tracee, memory))):
        if 0 <= sp - registers[arch.SP] < _LARGEST_STACK:
            thread.unwind(sp)
            return


def _on_landing(thread: BreakpointThread, registers: list[int]) -> None:
    thread.unwind(registers[arch.SP])
    if thread.space.is_all_disarmed:
        thread.space.traps.release(registers[arch.PC], Hook(_on_landing))


def _on_landing_chosen(thread: BreakpointThread, registers: list[int]) -> None:
    if thread.inside():
        set_hook(thread.space, thread.tracee.tid, registers[_SECOND], _on_landing)


def _on_thread_ending(thread: BreakpointThread, _registers: list[int]) -> None:
    """pthread_exit and cancellation unwind the whole stack before the thread ends."""
    thread.end_calls(Caveat.ENDED_INSIDE)


def _on_stack_switch(thread: BreakpointThread, _registers: list[int]) -> None:
    thread.switch_stacks()


def _on_sigaction(thread: BreakpointThread, registers: list[int]) -> None:
    space = thread.space
    thread.trap_signal.setting_action(space.memory, registers[_FIRST], registers[_SECOND])
    if not thread.trap_signal.next_handler:
        return
    if any(filters.has_its_own(other, space.memory.launched) for other in space.threads):
        space.withdraw_traps(SANDBOXED_HANDLER, thread.tracee, stops_too=True)
    for other in space.threads:
        space.memory.prepare_to_borrow(other)


def _on_sigprocmask(thread: BreakpointThread, registers: list[int]) -> None:
    thread.trap_signal.setting_mask(thread.tracee, thread.space.memory, registers[_FIRST], registers[_SECOND])


def _before_clone(thread: BreakpointThread, flags: int) -> None:
    if flags & CLONE_UNTRACED:
        thread.space.withdraw_traps(HIDDEN_TASK, thread.tracee)


def _before_seccomp(thread: BreakpointThread) -> None:
    if thread.trap_signal.action.handler:
        thread.space.withdraw_traps(SANDBOXED_HANDLER, thread.tracee, stops_too=True)


def _before_prctl(thread: BreakpointThread, option: int, value: int) -> None:
    if option & _INT == PR_SET_SECCOMP:
        _before_seccomp(thread)
    elif option & _INT == PR_SET_DUMPABLE and not value and not procfs.has_capability(procfs.CAP_SYS_PTRACE):
        thread.space.withdraw_traps(
            "it is not dumpable, so only root could clean its children's code", thread.tracee
        )


def _on_prctl(thread: BreakpointThread, registers: list[int]) -> None:
    _before_prctl(thread, registers[_FIRST], registers[_SECOND])


def _on_clone(thread: BreakpointThread, registers: list[int]) -> None:
    _before_clone(thread, registers[_THIRD])


def _on_raw_call(thread: BreakpointThread, registers: list[int]) -> None:
    space = thread.space
    number = registers[_FIRST]
    if number == arch.SYS_clone:
        _before_clone(thread, registers[_SECOND])
    elif number == SYS_clone3:
        _before_clone(thread, space.memory.word(registers[_SECOND]))
    elif number == arch.SYS_prctl:
        _before_prctl(thread, registers[_SECOND], registers[_THIRD])
    elif number == arch.SYS_seccomp:
        _before_seccomp(thread)
    elif space.traps.hits[registers[arch.PC]] > _RAW_CALLS_WATCHED:  # Some programs make every futex so.
        space.traps.release(registers[arch.PC], Hook(_on_raw_call))


UNWINDING: dict[Functions, HookFunction] = {
    library_functions.LONGJMP: _on_longjmp,
    library_functions.LANDING: _on_landing_chosen,
    library_functions.THREAD_END: _on_thread_ending,
    library_functions.STACK_SWITCH: _on_stack_switch,
}
_OLD_MASK_CALLS = ("sigblock", "sighold", "sigrelse", "sigsetmask")
SIGNAL_MASK: dict[Functions, HookFunction] = {
    Functions(("pthread_sigmask", "sigprocmask"), _OLD_MASK_CALLS): _on_sigprocmask
}
GUARDS: dict[Functions, HookFunction] = {
    Functions(("sigaction", "__sigaction"), ("signal", "sigset", "sigignore")): _on_sigaction,
    Functions(("prctl",)): _on_prctl,
    Functions(("clone",)): _on_clone,
    Functions(("syscall",)): _on_raw_call,
}
"""Where there are other traps, these notice what would make one unsafe or put it out of our reach."""
