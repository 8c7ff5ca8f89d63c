"""Library functions that hwmon stops at for its own sake. Each has a trap only if the program uses it."""

from collections.abc import Collection
from typing import NamedTuple

from hwmon.counting.caveats import Caveat
from hwmon.kernel import procfs
from hwmon.kernel.arch import arch
from hwmon.kernel.editor import sandbox_objection
from hwmon.kernel.runtime.layout import C
from hwmon.kernel.runtime.tables import Probe
from hwmon.symbols.process.image import ProcessImage
from hwmon.triggers import parallel_hooks
from hwmon.triggers.target.address_space import HIDDEN_TASK, AddressSpace
from hwmon.triggers.thread import Hook, HookFunction, WatchedThread

LOADER = "_dl_debug_state"
"""The dynamic loader calls it before and after each change, for debuggers to stop at."""
CLONE_UNTRACED = 0x800000
PR_SET_DUMPABLE = 4
PR_SET_SECCOMP = 22
SYS_clone3 = 435
SANDBOXED_HANDLER = "it handles or ignores SIGTRAP in a seccomp sandbox, where hwmon could not put that back"

_FIRST, _SECOND, _THIRD = arch.ARGUMENTS
_INT = 0xFFFFFFFF
_LARGEST_STACK = 1 << 32
_RAW_CALLS_WATCHED = 200


class Hooked(NamedTuple):
    """`hook` runs at `functions`, in a program that uses one of them or of `used_through`."""

    hook: HookFunction
    functions: tuple[str, ...]
    used_through: tuple[str, ...] = ()
    probe: int | None = None
    """The kind of probe that does its work in a patched process."""

    @property
    def signs(self) -> Collection[str]:
        return self.functions + self.used_through


def set_hook(space: AddressSpace, tid: int, address: int, function: HookFunction) -> None:
    if space.no_traps or space.traps.hold(tid, [address], Hook(function)):
        space.sees_unwinding = False


def _on_longjmp(thread: WatchedThread, registers: list[int]) -> None:
    memory = thread.space.memory
    saved = memory.word(registers[_FIRST] + 8 * arch.JMP_BUF_SP)
    # glibc scrambles the stack pointer, and musl does not.
    for sp in (saved, arch.unmangle_pointer(saved, arch.pointer_guard(thread.tracee, memory))):
        if 0 <= sp - registers[arch.SP] < _LARGEST_STACK:
            thread.unwind(sp)
            return


def _on_landing(thread: WatchedThread, registers: list[int]) -> None:
    thread.unwind(registers[arch.SP])


def _on_landing_chosen(thread: WatchedThread, registers: list[int]) -> None:
    """Each language's personality routine tells the unwinder where an exception is to land."""
    if thread.inside():
        set_hook(thread.space, thread.tracee.tid, registers[_SECOND], _on_landing)


def _on_thread_ending(thread: WatchedThread, _registers: list[int]) -> None:
    """pthread_exit and cancellation unwind the whole stack before the thread ends."""
    thread.end_calls(Caveat.ENDED_INSIDE)


def _on_stack_switch(thread: WatchedThread, _registers: list[int]) -> None:
    thread.switch_stacks()


def _on_sigaction(thread: WatchedThread, registers: list[int]) -> None:
    space = thread.space
    thread.trap_signal.setting_action(space.memory, registers[_FIRST], registers[_SECOND])
    if not thread.trap_signal.next_handler:
        return
    if any(sandbox_objection(other, space.memory.launched) for other in space.threads):
        space.withdraw_traps(SANDBOXED_HANDLER, thread.tracee, stops_too=True)
    for other in space.threads:
        space.memory.prepare_to_borrow(other)


def _on_sigprocmask(thread: WatchedThread, registers: list[int]) -> None:
    thread.trap_signal.setting_mask(thread.tracee, thread.space.memory, registers[_FIRST], registers[_SECOND])


def _before_clone(thread: WatchedThread, flags: int) -> None:
    if flags & CLONE_UNTRACED:
        thread.space.withdraw_traps(HIDDEN_TASK, thread.tracee)


def _before_seccomp(thread: WatchedThread) -> None:
    if thread.trap_signal.action.handler:
        thread.space.withdraw_traps(SANDBOXED_HANDLER, thread.tracee, stops_too=True)


def _before_prctl(thread: WatchedThread, option: int, value: int) -> None:
    if option & _INT == PR_SET_SECCOMP:
        _before_seccomp(thread)
    elif option & _INT == PR_SET_DUMPABLE and not value and not procfs.has_capability(procfs.CAP_SYS_PTRACE):
        thread.space.withdraw_traps(
            "it is not dumpable, so only root could clean its children's code", thread.tracee
        )


def _on_prctl(thread: WatchedThread, registers: list[int]) -> None:
    _before_prctl(thread, registers[_FIRST], registers[_SECOND])


def _on_clone(thread: WatchedThread, registers: list[int]) -> None:
    _before_clone(thread, registers[_THIRD])


def _on_raw_call(thread: WatchedThread, registers: list[int]) -> None:
    space, number = thread.space, registers[_FIRST]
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


ENDING_THREADS = ("pthread_exit", "pthread_cancel", "thrd_exit")
"""These load the unwinder when they are first called."""
UNWINDING = (
    Hooked(_on_longjmp, ("longjmp", "_longjmp", "siglongjmp", "__longjmp_chk"), probe=C.PROBE_LONGJMP),
    Hooked(
        _on_landing_chosen, ("_Unwind_SetIP",), ("_Unwind_Resume", "__gcc_personality_v0"), C.PROBE_LANDING
    ),
    Hooked(_on_thread_ending, ("_Unwind_ForcedUnwind",), ENDING_THREADS, C.PROBE_THREAD_END),
    Hooked(_on_stack_switch, ("swapcontext", "setcontext", "jump_fcontext"), probe=C.PROBE_STACK_SWITCH),
)
SIGNAL_ACTION = Hooked(_on_sigaction, ("sigaction", "__sigaction"), ("signal", "sigset", "sigignore"))
_OLD_MASK_CALLS = ("sigblock", "sighold", "sigrelse", "sigsetmask")
SIGNAL_MASK = Hooked(_on_sigprocmask, ("pthread_sigmask", "sigprocmask"), _OLD_MASK_CALLS)
GUARDS = (
    Hooked(_on_prctl, ("prctl",), probe=C.PROBE_PRCTL),
    Hooked(_on_clone, ("clone",)),
    Hooked(_on_raw_call, ("syscall",), probe=C.PROBE_SYSCALL),
)
"""Where there are other traps, these notice what would put one out of our reach."""


def waiting_probe(address: int) -> Probe:
    return Probe(C.PROBE_HOOK, low=address)


def probes(image: ProcessImage) -> dict[int, Probe]:
    """The hooks of a patched process that its runtime serves by itself, and the loader's."""
    found = {address: waiting_probe(address) for address in image.addresses_of([LOADER])}
    frame_getters = {image.holder(address): address for address in image.addresses_of(["_Unwind_GetCFA"])}
    for hooked in (*UNWINDING, *(GUARDS if arch.CLOCK_CAN_BE_FORBIDDEN else ())):
        if hooked.probe is None or not image.uses(hooked.signs):
            continue
        for address in image.addresses_of(hooked.functions):
            if hooked.probe != C.PROBE_LANDING:
                found[address] = Probe(hooked.probe)
            elif getter := frame_getters.get(image.holder(address)):
                found[address] = Probe(hooked.probe, low=getter)
    return found | parallel_hooks.probes(image)
