"""Try calls against hwmon's own seccomp filters, which a command inherits and nobody here can read.

A child adds a filter that fails each of the calls, so that none is carried out. The kernel still runs the
older filters, and a verdict to kill or trap outranks ours (seccomp_run_filters).
"""

import contextlib
import errno
import functools
import os
import signal
import struct

from hwmon.kernel import libc
from hwmon.kernel.arch import arch
from hwmon.kernel.sandbox import bpf
from hwmon.kernel.sandbox.calls import Call

PR_SET_DUMPABLE, PR_SET_SECCOMP, PR_SET_NO_NEW_PRIVS = 4, 22, 38
SECCOMP_MODE_FILTER, SECCOMP_RET_ERRNO = 2, 0x50000
BPF_JEQ = 0x10
FILTER_HEAD = struct.Struct("H6xQ")
"""struct sock_fprog: the number of instructions, and their address."""
_survived: set[Call] = set()


def survives(calls: tuple[Call, ...]) -> bool:
    """A call that they only fail does no harm. Unknown arguments are tried as 0."""
    if not _survived.issuperset(calls) and _child_survives(calls):
        _survived.update(calls)
    return _survived.issuperset(calls)


@functools.cache
def _child_survives(calls: tuple[Call, ...]) -> bool:
    if (child := os.fork()) == 0:
        status = 1
        try:
            _try(calls)
            status = 0
        finally:
            os._exit(status)
    return os.waitpid(child, 0)[1] == 0


def _try(calls: tuple[Call, ...]) -> None:
    program = bytearray(bpf.INSTRUCTION.pack(bpf.BPF_LD | bpf.BPF_ABS, 0, 0, 0))
    for call in calls:
        program += bpf.INSTRUCTION.pack(bpf.BPF_JMP | BPF_JEQ, 0, 1, call.number)
        program += bpf.INSTRUCTION.pack(bpf.BPF_RET, 0, 0, SECCOMP_RET_ERRNO | errno.ENOSYS)
    program += bpf.INSTRUCTION.pack(bpf.BPF_RET, 0, 0, bpf.SECCOMP_RET_ALLOW)
    head = bytearray(FILTER_HEAD.pack(len(program) // bpf.INSTRUCTION.size, libc.address_of(program)))
    signal.signal(signal.SIGSYS, signal.SIG_DFL)
    libc.syscall(arch.SYS_prctl, PR_SET_DUMPABLE, 0, 0, 0, 0)  # Its death is to leave no core file.
    libc.syscall(arch.SYS_prctl, PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    libc.syscall(arch.SYS_prctl, PR_SET_SECCOMP, SECCOMP_MODE_FILTER, head, 0, 0)
    for call in calls:
        arguments = [argument or 0 for argument in call.arguments]
        with contextlib.suppress(OSError):
            libc.syscall(call.number, *arguments, *[0] * (6 - len(arguments)))
