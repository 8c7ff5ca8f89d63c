"""Why a run, a process, or something that the process is about to do, does not go with patched code."""

import contextlib
import errno
import resource
from collections.abc import Iterable, Sequence

from hwmon.counting.run_context import RunContext
from hwmon.errors import Objection
from hwmon.events.scheduling import core_types
from hwmon.kernel import procfs
from hwmon.kernel.arch import arch, recovery
from hwmon.kernel.built.runtime_types import C
from hwmon.kernel.editor import DeclinedError, Editor
from hwmon.kernel.libc import PAGE_SIZE
from hwmon.kernel.ptrace import Tracee
from hwmon.kernel.sandbox import filters, namespaces
from hwmon.kernel.sandbox.calls import UNMAP
from hwmon.symbols.process.image import ProcessImage
from hwmon.triggers import library_functions
from hwmon.triggers.address_space import AddressSpace
from hwmon.triggers.patch.code import PatchedCode
from hwmon.triggers.patch.patcher import Patcher
from hwmon.triggers.patch.planning.hazards import GO_OBJECTION
from hwmon.triggers.patch.runtime import events, listeners, system_calls
from hwmon.triggers.patch.runtime.gates import MachineGates
from hwmon.triggers.patch.runtime.rehearsal import rehearse
from hwmon.triggers.patch.stubs import machine

WRITABLE_CODE = "the program makes that code writable, as it would to rewrite it"
NO_CLOCK = "it forbids itself to read the CPU's clock, as a strict sandbox does"
STUCK_THREAD = Objection("one of its threads is in a sleep that cannot be interrupted", "Try again later.")
_SHARE_OF_A_GIVEN_LIMIT = 0.02
"""What hwmon's memory may take of a limit that the process was started with."""
_SHARE_OF_ITS_OWN_LIMIT = 0.001
"""A program that sets a limit itself may mean to use all of it."""


def with_run(run: RunContext) -> Objection | None:
    if run.plan.triggers.scope != "thread":
        return Objection(
            "process scope needs the other threads' counters at the same instant",
            "Leave out --trigger-scope.",
        )
    if run.counters.shared:
        return Objection("shared counters cannot be read inside a thread", "Count those in another run.")
    if run.gate.in_use:
        return Objection("probes cannot be switched on and off", "Do without a delay or --control.")
    if run.plan.sampling:
        return Objection("sampling must be switched on at the entry", "Sample in another run.")
    return _with_events(run) or events.machine_objection()


def _with_events(run: RunContext) -> Objection | None:
    if objection := core_types.objection(run.counters):
        return objection
    groups = core_types.ThreadGroups.of(run.counters)
    if len(groups.core_types) > C.MOST_CORE_TYPES:
        return Objection(
            f"probes read at most {C.MOST_CORE_TYPES} core types", "Use -e task-clock,page-faults."
        )
    if any(len(groups.attrs[at]) > C.COUNTERS_OF_ANY_CORE for at in groups.core_types):
        return Objection(
            f"probes read at most {C.COUNTERS_OF_ANY_CORE} events of a hybrid CPU", "Count fewer."
        )
    if events.Columns(groups).width > C.WIDEST_READING:
        return Objection(f"probes read at most {C.MOST_COUNTERS} events", "Count fewer.")
    return None


def with_process(space: AddressSpace, tracee: Tracee, is_forked: bool = False) -> Objection | None:
    """It may borrow the thread, and leaves nothing behind."""
    if space.image.is_go:
        return Objection(GO_OBJECTION)
    if recovery.has_shadow_stack(tracee.status()):
        return Objection("it has a shadow stack", "Start it without that, by GLIBC_TUNABLES.")
    if not space.image.addresses_of([arch.CLOCK_IN_VDSO]):
        return Objection("it has no vDSO to read the clock from")
    if namespaces.clock_offset(tracee.tid) is None:
        return Objection(
            "/proc does not show the clock of its time namespace", "Run hwmon in that namespace."
        )
    try:
        rehearse(core_types.ThreadGroups.of(space.run.counters))
        return (
            with_given_limits(tracee.tid, 0)
            or with_sandboxes(space, [tracee])
            or listeners.objection(tracee.tid)
            or (None if space.context.launched or is_forked else _with_locked_memory(space.memory, tracee))
        )
    except DeclinedError as error:
        return error.objection


def with_sandboxes(space: AddressSpace, stopped: Iterable[Tracee]) -> Objection | None:
    """Each thread has filters of its own, and maps its own memory."""
    for thread in stopped:
        with contextlib.suppress(ProcessLookupError):
            if objection := filters.objection(thread, space.memory.launched, system_calls.ALL):
                return objection
    return None


def with_gates(stopped: Iterable[Tracee]) -> Objection | None:
    """Why one of these threads, which have had no gate of ours, cannot get one."""
    for thread in stopped:
        if reason := MachineGates.objection(thread):
            return Objection(reason)
    return None


def _with_locked_memory(memory: Editor, tracee: Tracee) -> Objection | None:
    """Only a new mapping shows whether mlockall(MCL_FUTURE) is in force. An exec or a fork ends that."""
    if not _lock_limit(tracee):
        return None
    with memory.borrow(tracee) as task:
        locked = tracee.status().get("VmLck")
        page = task.syscall(system_calls.MAP_BLOCK, PAGE_SIZE)
        is_locked = page == -errno.EAGAIN or tracee.status().get("VmLck") != locked
        if page > 0:
            task.syscall(UNMAP, page, PAGE_SIZE)
    if is_locked:
        return Objection(
            "it locks all new memory, and hwmon's would count against its limit",
            "Start it under `ulimit -l unlimited`.",
        )
    return None


def with_given_limits(tid: int, for_threads: int) -> Objection | None:
    sizes = {
        ("address space", "-v"): C.BLOCK_SIZE + for_threads,
        ("data size", "-d"): C.GUARDIAN_AT - C.PRIVATE_AT,
    }
    for (name, option), size in sizes.items():
        if 0 < procfs.soft_limit(tid, name) * _SHARE_OF_A_GIVEN_LIMIT < size:
            share = f"{_SHARE_OF_A_GIVEN_LIMIT:.0%}"
            return Objection(
                f"hwmon's memory would take over {share} of its limit", f"Raise its `ulimit {option}`."
            )
    return None


def with_system_call(
    space: AddressSpace, patcher: Patcher, tracee: Tracee, number: int, arguments: Sequence[int]
) -> str | None:
    """Why the jumps must go before this system call, if they must.

    questions.h asks about a few calls only.
    """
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
    may_lock_any = procfs.has_capability_over_machine(tracee.tid, procfs.CAP_IPC_LOCK)
    return 0 if may_lock_any else procfs.soft_limit(tracee.tid, "locked memory")
