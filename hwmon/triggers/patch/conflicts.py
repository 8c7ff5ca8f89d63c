"""Why a run, a process, or something that the process is about to do, does not go with patched code."""

import contextlib
import os
import resource
from collections.abc import Sequence

from hwmon.counting.run_context import RunContext
from hwmon.kernel import procfs
from hwmon.kernel.arch import arch, recovery
from hwmon.kernel.built.runtime_types import C
from hwmon.kernel.editor import sandbox_objection
from hwmon.kernel.libc import PAGE_SIZE
from hwmon.kernel.ptrace import Tracee
from hwmon.symbols.process.image import ProcessImage
from hwmon.triggers import library_functions
from hwmon.triggers.address_space import AddressSpace
from hwmon.triggers.patch.code import PatchedCode
from hwmon.triggers.patch.patcher import Patcher
from hwmon.triggers.patch.planning.hazards import GO_OBJECTION
from hwmon.triggers.patch.runtime import events
from hwmon.triggers.patch.stubs import machine

WRITABLE_CODE = "the program makes that code writable, as it would to rewrite it"
NO_CLOCK = "it forbids itself to read the CPU's clock, as a strict sandbox does"
_CAP_IPC_LOCK = 14
_SHARE_OF_A_GIVEN_LIMIT, _SHARE_OF_ITS_OWN_LIMIT = 0.02, 0.001
"""What hwmon's memory may take. A program that sets a limit itself may mean to use all of it."""


def with_run(run: RunContext) -> str | None:
    groups = run.counters.groups
    if run.plan.triggers.scope != "thread":
        return "process scope needs the other threads' counters at the same instant"
    if run.counters.shared:
        return "shared counters cannot be read inside a thread"
    if len(groups) != 1:
        return "the events need more than one group of counters"
    if events.Columns(groups[0]).width > C.WIDEST_READING:
        return f"it reads at most {C.MOST_COUNTERS} events"
    if run.gate.in_use:
        return "its counters cannot be switched on and off"
    if run.plan.sampling:
        return "sampling must be switched on at the entry"
    return events.machine_objection()


def with_process(space: AddressSpace, tracee: Tracee) -> str | None:
    status = tracee.status()
    if space.image.is_go:
        return GO_OBJECTION
    if recovery.has_shadow_stack(status):
        return "it has a shadow stack"
    if not space.image.addresses_of([arch.CLOCK_IN_VDSO]):
        return "it has no vDSO to read the clock from"
    for kind in ("net", "pid", "time"):  # For the mapper's socket and id, and the events' times.
        with contextlib.suppress(FileNotFoundError):
            if os.readlink(f"/proc/{tracee.tid}/ns/{kind}") != os.readlink(f"/proc/self/ns/{kind}"):
                return f"it is in another {kind} namespace than hwmon"
    if status.get("VmLck", "0 kB") != "0 kB" and space.image.uses(["mlockall"]) and _lock_limit(tracee):
        return "it locks its memory, and hwmon's would count against its limit (ulimit -l)"
    return with_given_limits(tracee.tid, 0) or sandbox_objection(tracee, space.memory.launched)


def with_given_limits(tid: int, for_threads: int) -> str | None:
    sizes = {
        ("address space", "-v"): C.BLOCK_SIZE + for_threads,
        ("data size", "-d"): C.GUARDIAN_AT - C.PRIVATE_AT,
    }
    for (name, option), size in sizes.items():
        if 0 < procfs.soft_limit(tid, name) * _SHARE_OF_A_GIVEN_LIMIT < size:
            return (
                f"hwmon's memory would take over {_SHARE_OF_A_GIVEN_LIMIT:.0%} of its limit (ulimit {option})"
            )
    return None


def with_system_call(
    space: AddressSpace, patcher: Patcher, tracee: Tracee, number: int, arguments: Sequence[int]
) -> str | None:
    """For a call that questions.h has let through."""
    if number in (arch.SYS_mprotect, arch.SYS_pkey_mprotect):
        return _with_writable_code(space.image, patcher.version.code, *arguments[:2])
    mapped = patcher.size
    if number == arch.SYS_mlockall:
        is_tight = 0 < _lock_limit(tracee) * _SHARE_OF_ITS_OWN_LIMIT < mapped
        return "it locks its memory, and hwmon's would count against its limit" if is_tight else None
    if number not in (arch.SYS_setrlimit, arch.SYS_prlimit64):
        return NO_CLOCK if number in (arch.SYS_prctl, arch.SYS_seccomp) else machine.PROBE_FAULT
    pid, kind, limit = arguments if number == arch.SYS_prlimit64 else (0, *arguments[:2])
    ours = mapped if kind & 0xFFFFFFFF == resource.RLIMIT_AS else C.GUARDIAN_AT - C.PRIVATE_AT
    is_for_itself = pid & 0xFFFFFFFF in (0, tracee.tid, procfs.lineage(tracee.tid).pid)
    is_tight = is_for_itself and space.memory.word(limit) * _SHARE_OF_ITS_OWN_LIMIT < ours
    return "it limits its own memory, and hwmon's would count against that" if is_tight else None


def _with_writable_code(image: ProcessImage, code: PatchedCode, start: int, size: int) -> str | None:
    if not (image.holder(start) or image.holder(start + size - 1)):
        return None  # A library has gone, and left its place.
    pages = range(start, start + size + -size % PAGE_SIZE)
    patches = (patch for patch in code.patches.values() if any(jump.address in pages for jump in patch.jumps))
    if _is_for_mapping_functions(image, pages) and all(patch.plan.has_only_hooks for patch in patches):
        return None  # Our hooks only share a page with those functions.
    return WRITABLE_CODE


def _is_for_mapping_functions(image: ProcessImage, pages: range) -> bool:
    """The call does not say which bytes will change, so only the libraries whose aim is known are trusted."""
    return (
        len(pages) <= 2 * PAGE_SIZE
        and library_functions.watches_memory_mapping(image)
        and any(address in pages for address in image.addresses_of(library_functions.MEMORY_MAPPING))
    )


def _lock_limit(tracee: Tracee) -> int:
    """0 if it may lock any amount."""
    may_lock_any = int(tracee.status().get("CapEff", "0"), 16) >> _CAP_IPC_LOCK & 1
    return 0 if may_lock_any else procfs.soft_limit(tracee.tid, "locked memory")
