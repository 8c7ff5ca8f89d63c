"""Where the routine of continuation.S is in a process: just before the place of borrow/routine.py's.

It stays when hwmon leaves, since a thread may be in it for as long as its call blocks.
"""

from collections.abc import Callable

from hwmon.kernel import procfs
from hwmon.kernel.arch import arch, continuation, recovery
from hwmon.kernel.borrow.routine import slacks
from hwmon.kernel.libc import PAGE_SIZE
from hwmon.kernel.ptrace import Tracee

_SIZE = len(continuation.ROUTINE)
_FIXED = continuation.ROUTINE[: continuation.FIXED_BYTES]
_FROM_PAGE_END = _SIZE + len(recovery.ROUTINE) + -len(recovery.ROUTINE) % 8


def routine_around(tracee: Tracee, registers: memoryview) -> int | None:
    """Its address, if the stopped thread is in it."""
    pc = registers[arch.PC]
    start = pc - pc % PAGE_SIZE + PAGE_SIZE - _FROM_PAGE_END
    return start if start <= pc < start + _SIZE and tracee.read(start, len(_FIXED)) == _FIXED else None


def place(
    tracee: Tracee, mappings: list[procfs.Mapping], pc: int, write: Callable[[int, bytes], None]
) -> tuple[int, int] | None:
    """The address of a routine that can return to `pc`, and its exit for that. None if there is no room."""
    caller = procfs.mapping_at(mappings, pc)
    lasting = {"[vdso]", procfs.executable(tracee.tid), caller.path if caller else ""}
    # Any other file might be unloaded while the call blocks.
    files = [mapping for mapping in mappings if mapping.path in lasting]
    for address, _, _ in slacks(tracee.read, files, _FIXED, _FROM_PAGE_END):
        present = tracee.read(address, _SIZE)
        code = present if present.startswith(_FIXED) else continuation.ROUTINE
        if found := continuation.with_exit(code, address, pc):
            wanted, leave_by = found
            if wanted != present:
                write(address, wanted)
            return address, leave_by
    return None
