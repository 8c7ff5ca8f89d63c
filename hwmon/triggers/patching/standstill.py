"""Keep every thread of an address space out of its code, while that changes."""

import contextlib
import time
from collections.abc import Collection, Mapping, Sequence

from hwmon.kernel import procfs
from hwmon.kernel.arch import arch
from hwmon.kernel.editor import DeclinedError
from hwmon.kernel.libc import insist
from hwmon.kernel.ptrace import Tracee
from hwmon.symbols.process.file_cache import VDSO
from hwmon.triggers.target.address_space import AddressSpace

_PATIENCE = 10.0
_QUICK_STOP = 0.002
"""After so many seconds, a thread that has not stopped may be asleep in the kernel, as in vfork."""
_LOOK_AGAIN = 0.000_05
_VDSO_FRAMES = 192


def stop_all(threads: Collection[Tracee]) -> list[Tracee]:
    """Returns those that are stopped. The others are in the kernel, and will stop before they leave it.

    The stops stay in the kernel's queue, and the tracer handles them later like any others.
    """
    running = [thread for thread in threads if not thread.is_stopped()]
    for thread in running:
        insist(arch.interrupt, thread)
    began, asleep = time.monotonic(), set[Tracee]()
    while running := [thread for thread in running if thread not in asleep and not thread.is_stopped()]:
        waited = time.monotonic() - began
        if waited > _PATIENCE:
            raise DeclinedError("one of its threads does not stop")
        if waited > _QUICK_STOP:
            asleep.update(thread for thread in running if _is_asleep(thread))
        with contextlib.suppress(OSError):
            time.sleep(_LOOK_AGAIN)
    return [thread for thread in threads if thread not in asleep or thread.is_stopped()]


def _is_asleep(thread: Tracee) -> bool:
    with contextlib.suppress(OSError):
        return procfs.stat(thread.tid)[:1] not in ([b"R"], [b"t"])
    return False


def move_threads(
    space: AddressSpace,
    stopped: Collection[Tracee],
    moves: Mapping[int, int],
    from_slots: Mapping[int, int] | None = None,
) -> bool:
    """Send each thread that stands at a key, or would return there from a signal handler, to its value.

    True if a handler will now return to one of the values.
    """
    if not (moves or from_slots):
        return False
    mappings, is_redirected = None, False
    for thread in stopped:
        with contextlib.suppress(ProcessLookupError):
            registers = insist(thread.registers)
            # After a trap instruction the address means nothing until the tracer has seen to the hit.
            if not arch.TRAP_ADVANCE or registers[arch.PC] - arch.TRAP_ADVANCE not in space.traps.originals:
                move_thread(space, thread, moves, from_slots or {})
            if moves and thread in space.perhaps_in_handlers:
                mappings = mappings or procfs.mappings(thread.tid)
                frames = space.memory.signal_frames(thread.tid, registers[arch.SP], mappings)
                if not frames:
                    space.perhaps_in_handlers.remove(thread)
                elif any(frame.pc in moves for frame in frames):
                    space.memory.redirect_signal_frames(thread.tid, registers[arch.SP], moves, mappings)
                    is_redirected = True
    return is_redirected


def move_thread(
    space: AddressSpace, thread: Tracee, moves: Mapping[int, int], from_slots: Mapping[int, int]
) -> None:
    """A thread that is getting past a trap stands for the instruction under it, and goes by `from_slots`."""
    registers = insist(thread.registers)
    origin = space.traps.origin(registers[arch.PC])
    if place := from_slots.get(origin[0]) if origin else moves.get(registers[arch.PC]):
        registers[arch.PC] = place
        insist(thread.store_registers)


def is_running(space: AddressSpace, thread: Tracee, areas: Collection[range]) -> bool:
    """Whether a stopped thread is in our code, or in the vDSO on behalf of it."""
    registers = thread.registers()
    places = [registers[arch.PC]]
    loaded = space.image.holder(registers[arch.PC])
    if loaded and loaded.binary.path == VDSO:
        stack = space.memory.read(registers[arch.SP], _VDSO_FRAMES)
        places += [arch.link_register(registers), *memoryview(stack[: len(stack) // 8 * 8]).cast("Q")]
    return any(place in area for area in areas for place in places)


def is_ours_or_vdso(space: AddressSpace, address: int, areas: Collection[range]) -> bool:
    loaded = space.image.holder(address)
    return any(address in area for area in areas) or bool(loaded and loaded.binary.path == VDSO)


def may_run(
    space: AddressSpace, thread: Tracee, areas: Collection[range], mappings: Sequence[procfs.Mapping]
) -> bool:
    """As `is_running`, or a signal handler will return there."""
    with contextlib.suppress(ProcessLookupError):
        frames = space.memory.signal_frames(thread.tid, thread.registers()[arch.SP], mappings)
        return is_running(space, thread, areas) or any(is_ours_or_vdso(space, f.pc, areas) for f in frames)
    return False
