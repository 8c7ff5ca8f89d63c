"""Whether a thread's seccomp filters let it make a call of ours. They are never suspended.

A filter is known if root has read it, or if hwmon saw the program install it. A thread's filters can only be
added to, so those that are known are all there are if their number is that in its status.
"""

import contextlib
import functools
import os
from collections.abc import Iterable

from hwmon.errors import Objection
from hwmon.kernel import procfs, ptrace
from hwmon.kernel.arch import arch
from hwmon.kernel.libc import address_of
from hwmon.kernel.ptrace import StopKind, Tracee
from hwmon.kernel.sandbox import bpf, own_filters
from hwmon.kernel.sandbox.calls import Call
from hwmon.kernel.sandbox.own_filters import FILTER_HEAD, PR_SET_SECCOMP, SECCOMP_MODE_FILTER

PTRACE_SECCOMP_GET_FILTER = 0x420C
SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC = 1, 1
BPF_MAXINSNS = 4096
_INT = 0xFFFFFFFF
_Status = dict[str, str]


def objection(tracee: Tracee, launched: bool, calls: Iterable[Call]) -> Objection | None:
    """Why the stopped thread must not make these calls. `launched` says that it descends from hwmon."""
    if not (status := tracee.status()):
        return Objection("its sandbox cannot be examined")
    if _mode(status) == 0:
        return None
    if _mode(status) != SECCOMP_MODE_FILTER:
        return Objection("it is in seccomp's strict mode")
    calls = tuple(calls)
    inherited = _count(procfs.own_status()) if launched else 0
    if inherited + len(tracee.filters) != _count(status) or not _count(status):
        if inherited or not (programs := _read(tracee)):
            return _unreadable()
        tracee.filters = programs
    refused = [call for call in calls if not all(bpf.allows(program, call) for program in tracee.filters)]
    if inherited and not refused and not own_filters.survives(calls):
        refused = [call for call in calls if not own_filters.survives((call,))]
    if names := ", ".join(dict.fromkeys(call.name for call in refused)):
        return Objection(f"its seccomp filter may forbid {names}", "Allow that in the filter.")
    return None


def has_its_own(tracee: Tracee, launched: bool) -> bool:
    """Whether the thread has a sandbox that it did not inherit from hwmon. It may be running."""
    status = tracee.status()
    ours = procfs.own_status()
    if status and not _mode(status):
        return False
    return not (launched and _mode(status) == _mode(ours) and 0 < _count(status) == _count(ours))


def installs_one(number: int, arguments: Iterable[int]) -> bool:
    first, second, *_ = arguments
    if number == arch.SYS_prctl:
        return (first & _INT, second) == (PR_SET_SECCOMP, SECCOMP_MODE_FILTER)
    return number == arch.SYS_seccomp and first & _INT == SECCOMP_SET_MODE_FILTER


def learn_new_filter(tracee: Tracee, others: Iterable[Tracee]) -> None:
    """At a system call's entry. If that installs a filter, this lets it finish and learns the filter.

    No call of ours can be under way in another thread meanwhile, which the filter might catch unawares.
    """
    registers = tracee.registers()
    number, arguments = registers[arch.SYSCALL_IN_PROGRESS], [registers[at] for at in arch.ARGUMENTS]
    if not installs_one(number, arguments):
        return
    program = _program_at(tracee, arguments[2])
    has_returned = tracee.run_to_stop(ptrace.PTRACE_SYSCALL).kind is StopKind.SYSCALL
    is_installed = has_returned and tracee.registers()[arch.RESULT] == 0
    if not (is_installed and program and program == _program_at(tracee, arguments[2])):
        return
    tracee.filters += (program,)
    if number == arch.SYS_seccomp and arguments[1] & SECCOMP_FILTER_FLAG_TSYNC:
        pid = tracee.status().get("Tgid")
        for other in others:
            if other.status().get("Tgid") == pid:
                other.filters = tracee.filters


def inherit(parent: Tracee, child: Tracee) -> None:
    """Give a new child its parent's known filters, unless another thread has added one since the fork."""
    if parent.filters and _count(parent.status()) == _count(child.status()):
        child.filters = parent.filters


def _mode(status: _Status) -> int:
    return int(status.get("Seccomp", 0))


def _count(status: _Status) -> int:
    """The number of its filters. If the status does not say, this is 0, and no filter passes for known."""
    return int(status.get("Seccomp_filters", 0))


def _read(tracee: Tracee) -> tuple[bytes, ...]:
    """Empty unless all can be read. That takes CAP_SYS_ADMIN, and a reader with no filter of its own."""
    programs: list[bytes] = []
    buffer = bytearray(BPF_MAXINSNS * bpf.INSTRUCTION.size)
    try:
        while True:
            length = tracee.request(PTRACE_SECCOMP_GET_FILTER, len(programs), address_of(buffer))
            programs.append(bytes(buffer[: length * bpf.INSTRUCTION.size]))
    except FileNotFoundError:
        return tuple(programs)
    except ProcessLookupError:
        raise
    except OSError:
        return ()


@functools.cache
def _unreadable() -> Objection:
    reason = "hwmon may not read its seccomp filter"
    if _mode(procfs.own_status()):
        return Objection(reason, "Run hwmon as root, outside any sandbox.")
    if procfs.has_capability_over_machine(os.getpid(), procfs.CAP_SYS_ADMIN):
        return Objection(reason, "Use a kernel with CONFIG_CHECKPOINT_RESTORE.")
    return Objection(
        reason, "Run hwmon as root." if os.geteuid() else "Give hwmon CAP_SYS_ADMIN on the host."
    )


def _program_at(tracee: Tracee, head: int) -> bytes:
    with contextlib.suppress(OSError, OverflowError):
        length, address = FILTER_HEAD.unpack(tracee.read(head, FILTER_HEAD.size))
        return tracee.read(address, min(length, BPF_MAXINSNS) * bpf.INSTRUCTION.size)
    return b""
