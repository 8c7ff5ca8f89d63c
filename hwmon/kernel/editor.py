"""The one place that writes to a target's memory, or makes it run a call. Each change is checked first."""

import contextlib
import errno
import itertools
import mmap
import os
import signal
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from hwmon.kernel import procfs, ptrace
from hwmon.kernel.arch import arch
from hwmon.kernel.libc import PAGE_SIZE, insist
from hwmon.kernel.process import signal_bit
from hwmon.kernel.ptrace import NT_PRSTATUS, PTRACE_CONT, PTRACE_SYSCALL, StopKind, Tracee

MAP_FIXED_NOREPLACE = 0x100000
CONTEXT = 16
"""So many bytes from a trap on identify the code that it stands in, and hold any one instruction."""
AREA_SIZE = 64 << 10
_LOWEST_ADDRESS = 1 << 20
_ALL_BITS = (1 << 64) - 1
# The kernel resets the handler of a fault that is blocked.
_FAULTS = (signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGTRAP, signal.SIGSYS)
_ALL_BUT_FAULTS = _ALL_BITS - sum(map(signal_bit, _FAULTS))
_RED_ZONE = 128
_SCRATCH = 128


class DeclinedError(Exception):
    """A change that is not known to be safe, or that did not work. The message says why."""


class FileCode(NamedTuple):
    """What a file holds for an address: the file, the place in it, and up to CONTEXT bytes from there."""

    inode: int
    offset: int
    code: bytes


def same_but_for_traps(present: bytes, original: bytes) -> bool:
    size = len(arch.TRAP)
    return len(present) == len(original) and all(
        present[at : at + size] in (original[at : at + size], arch.TRAP)
        for at in range(0, len(original), size)
    )


def sandbox_objection(tracee: Tracee, launched: bool) -> str | None:
    """A seccomp filter may kill for a call of ours, and cannot be read.

    A command that hwmon launched has inherited hwmon's filters, and filters can only be added. So it has
    no other if it has as many. In an attached process, an equal number proves nothing.
    """
    theirs, ours = tracee.status(), procfs.own_status()
    if not theirs:
        return "its sandbox cannot be examined"
    if theirs.get("Seccomp", "0") == "0":
        return None
    fields = ("Seccomp", "Seccomp_filters")
    if launched and all(field in ours and theirs[field] == ours[field] for field in fields):
        return None
    return "it runs in a seccomp sandbox, which might kill it for a system call of hwmon's"


class Editor(procfs.Memory):
    """One address space. `launched` says that the process descends from hwmon."""

    def __init__(self, tid: int, launched: bool) -> None:
        super().__init__(tid, os.O_RDWR)
        self.launched = launched
        self._own_areas: list[range] = []
        self._instruction = 0

    def set_traps(self, tid: int, places: Mapping[int, FileCode]) -> dict[int, str]:
        """Returns the addresses that it declined, each with the reason."""
        mappings = procfs.code_mappings(tid)
        declined = {}
        for address, expected in places.items():
            mapping = procfs.mapping_at(mappings, address)
            if not mapping or (mapping.inode, mapping.offset_of(address)) != expected[:2]:
                declined[address] = "the file's code is no longer mapped there"
            elif not mapping.permissions.endswith("p"):
                declined[address] = "the code is shared with other processes"
            elif not same_but_for_traps(self.read(address, len(expected.code)), expected.code):
                declined[address] = "the code there differs from the file's"
            elif self.has_trap(address):
                declined[address] = "there is a trap instruction already"
            elif not self._write(address, arch.TRAP):
                declined[address] = "the kernel does not let its code be changed"
        return declined

    def has_trap(self, address: int) -> bool:
        return self.read(address, len(arch.TRAP)) == arch.TRAP

    def set_trap_again(self, address: int, original: bytes) -> bool:
        """For an address that `set_traps` has accepted. Reading the maps would take longer than a hit."""
        present = self.read(address, len(original))
        return same_but_for_traps(present, original) and self._write(address, arch.TRAP)

    def remove_trap(self, address: int, original: bytes) -> bool:
        """False if the trap is not there. The memory may have been unmapped, and used for something else."""
        present = insist(self.read, address, len(original))
        if not (present.startswith(arch.TRAP) and same_but_for_traps(present, original)):
            return False
        insist(os.pwrite, self._fd, original[: len(arch.TRAP)], address)
        return True

    def map_area(self, tracee: Tracee, near: int) -> int:
        """New memory for code of our own, within a branch's reach of `near`. It stays when we leave."""
        protection = mmap.PROT_READ | mmap.PROT_EXEC
        flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | MAP_FIXED_NOREPLACE
        with self.borrow(tracee) as task:
            for area in _free_areas(tracee.tid, near):
                mapped = task.syscall(arch.SYS_mmap, area, AREA_SIZE, protection, flags, -1, 0)
                if mapped == area:
                    self._own_areas.append(range(area, area + AREA_SIZE))
                    return area
                if mapped != -errno.EEXIST:  # Another thread may have just taken the gap.
                    break
        raise DeclinedError("it has no room for hwmon's code")

    def write_own(self, address: int, data: bytes) -> None:
        """Into an area that we have mapped, or a borrowed task's scratch space."""
        if not any(address in area and address + len(data) <= area.stop for area in self._own_areas):
            raise DeclinedError(f"{address:#x} is not hwmon's to write")
        if not self._write(address, data):
            raise DeclinedError("the kernel does not let its memory be changed")

    def prepare_to_borrow(self, tracee: Tracee) -> None:
        """After this, `borrow` needs no new descriptor."""
        with contextlib.suppress(ProcessLookupError, DeclinedError):
            tracee.keep_status_open()
            self._syscall_instruction(tracee.tid)

    @contextlib.contextmanager
    def borrow(self, tracee: Tracee) -> Iterator["Borrowed"]:
        """The task must be stopped outside a system call, with no signal that is to be delivered."""
        with _borrow(tracee, self._syscall_instruction(tracee.tid), self.launched) as task:
            self._own_areas.append(scratch := range(task.scratch - 8, task.scratch + _SCRATCH))
            try:
                yield task
            finally:
                self._own_areas.remove(scratch)

    def call(self, tracee: Tracee, function: int, argument: int) -> int:
        with self.borrow(tracee) as task:
            self.write_own(task.scratch - 8, task.instruction.to_bytes(8, "little"))
            return task.call(function, argument)

    def repeat_exec(self, tracee: Tracee) -> None:
        """At an exec stop, make the task exec the same program again as soon as it runs.

        Any sandbox has just allowed that call.
        """
        instruction = self._syscall_instruction(tracee.tid)
        path = procfs.auxiliary_vector(tracee.tid)[procfs.AT_EXECFN]
        tracee.run_to_stop(PTRACE_SYSCALL)
        argc = tracee.registers()[arch.SP]
        argv = argc + 8
        envp = argv + 8 * (self.word(argc) + 1)
        _load_syscall(tracee, instruction, arch.SYS_execve, (path, argv, envp))

    def _write(self, address: int, data: bytes) -> bool:
        try:
            return insist(os.pwrite, self._fd, data, address) == len(data)
        except OSError:
            return False

    def _syscall_instruction(self, tid: int) -> int:
        if self.read(self._instruction, len(arch.SYSCALL)) != arch.SYSCALL:
            self._instruction = self._find_syscall_instruction(tid)
        return self._instruction

    def _find_syscall_instruction(self, tid: int) -> int:
        files = (mapping for mapping in procfs.code_mappings(tid) if mapping.path)
        for mapping in sorted(files, key=lambda mapping: mapping.path != "[vdso]"):
            code = self.read(mapping.start, min(mapping.end - mapping.start, 1 << 20))
            offset = code.find(arch.SYSCALL)
            if offset >= 0 and offset % len(arch.TRAP) == 0:
                return mapping.start + offset
        raise DeclinedError("it has no system-call instruction that hwmon can see")


def remove_inherited_traps(child: Tracee, originals: Mapping[int, bytes]) -> bool:
    """From a forked child at its first stop. False if its memory is closed to us.

    This takes no descriptor, since that may be what ran out.
    """
    try:
        insist(child.peek, child.registers()[arch.PC] & ~7)
    except ProcessLookupError:
        raise
    except OSError:
        return False
    for address, original in originals.items():
        with contextlib.suppress(OSError):  # It was unmapped before the fork.
            present = b"".join(insist(child.peek, address + at) for at in range(0, len(original), 8))
            if present.startswith(arch.TRAP) and same_but_for_traps(present[: len(original)], original):
                insist(child.poke, address, original[: len(arch.TRAP)] + present[len(arch.TRAP) : 8])
    return True


def pass_below_stack(tracee: Tracee, argument: int, data: bytes) -> None:
    """Point an argument of the system call that the task will restart at `data`, in its unused stack."""
    address = tracee.registers()[arch.SP] - _RED_ZONE - _SCRATCH & ~15
    for at in range(0, len(data), 8):
        tracee.poke(address + at, data[at : at + 8])
    tracee.registers()[arch.SYSCALL_ARGUMENTS[argument]] = address
    tracee.store_registers()


def reload_code(child: Tracee, addresses: Iterable[int], launched: bool) -> None:
    """The memory of a child that is not dumpable is closed to us. Pages that it drops are read afresh.

    These must be its parent's addresses: in another process, the same pages might hold data.
    """
    after_fork = child.registers()[arch.PC]
    with _borrow(child, after_fork - len(arch.SYSCALL), launched) as task:
        for page in {address - address % PAGE_SIZE for address in addresses}:
            task.syscall(arch.SYS_madvise, page, PAGE_SIZE, mmap.MADV_DONTNEED)


def _free_areas(tid: int, near: int) -> list[int]:
    """Nearest first, and below before above: above a program is where its heap grows.

    Below a library, thread stacks may fill all that an arm64 branch can reach.
    """
    spans = [(0, _LOWEST_ADDRESS), *((mapping.start, mapping.end) for mapping in procfs.mappings(tid))]
    gaps = [
        range(floor + -floor % AREA_SIZE, top - AREA_SIZE + 1, AREA_SIZE)
        for (_, floor), (top, _) in itertools.pairwise(spans)
    ]
    below = [gap[-1] for gap in reversed(gaps) if gap and gap[0] < near]
    above = [gap[0] for gap in gaps if gap and gap[0] > near]
    return [area for area in below + above if abs(area - near) < arch.BRANCH_REACH]


def _vector_registers(tracee: Tracee) -> tuple[int, bytearray]:
    best, basic = arch.VECTOR_REGISTER_SETS
    try:
        return best, insist(tracee.register_set, best)
    except OSError:
        return basic, tracee.register_set(basic)


def _load_syscall(tracee: Tracee, instruction: int, number: int, arguments: tuple[int, ...]) -> None:
    registers = tracee.registers()
    arch.leave_syscall(registers)
    registers[arch.PC], registers[arch.SYSCALL_NUMBER] = instruction, number
    for register, argument in zip(arch.SYSCALL_ARGUMENTS, arguments, strict=False):
        registers[register] = argument & _ALL_BITS
    tracee.store_registers()


class Borrowed:
    """A task that is running our calls. `scratch` is 128 free bytes of its stack."""

    def __init__(self, tracee: Tracee, instruction: int) -> None:
        self._tracee, self.instruction = tracee, instruction
        self.scratch = tracee.registers()[arch.SP] - _RED_ZONE - _SCRATCH & ~15
        self.owes_stop = False

    def syscall(self, number: int, *arguments: int) -> int:
        """Errors come back negative, as the kernel gives them."""
        _load_syscall(self._tracee, self.instruction, number, arguments)
        self._run_to_syscall()
        result = self._run_to_syscall()[arch.RESULT]
        return result - (result >> 63 << 64)

    def call(self, function: int, argument: int) -> int:
        """The function returns to a system-call instruction, which stops it without a signal."""
        registers = self._tracee.registers()
        arch.leave_syscall(registers)
        registers[arch.PC], registers[arch.SP] = function, self.scratch - arch.RETURN_POP
        registers[arch.ARGUMENTS[0]] = argument
        arch.set_link_register(registers, self.instruction)
        self._tracee.store_registers()
        while self._run_to_syscall()[arch.PC] != self.instruction + len(arch.SYSCALL):
            pass
        result = self._tracee.registers()[arch.RESULT_AT_SYSCALL]
        arch.replace_syscall(self._tracee, arch.SYS_getpid)
        self._run_to_syscall()
        return result

    def _run_to_syscall(self) -> memoryview:
        tracee, deliver = self._tracee, 0
        while (stop := tracee.run_to_stop(PTRACE_SYSCALL, deliver)).kind is not StopKind.SYSCALL:
            if stop is ptrace.OVERDUE:
                raise DeclinedError("the call did not return")
            if stop.signal in _FAULTS and insist(tracee.signal_cause)[0] > 0:
                raise DeclinedError("the call crashed")
            self.owes_stop |= stop.signal == signal.SIGSTOP
            if deliver := 0 if stop.signal == signal.SIGSTOP else stop.signal:
                # The kernel queues a blocked signal again, as it was sent.
                insist(tracee.set_signal_mask, insist(tracee.signal_mask) | signal_bit(deliver))
        return self._tracee.registers()


@contextlib.contextmanager
def _borrow(tracee: Tracee, instruction: int, launched: bool) -> Iterator[Borrowed]:
    if objection := sandbox_objection(tracee, launched):
        raise DeclinedError(objection)
    saved = [(NT_PRSTATUS, tracee.register_set(NT_PRSTATUS)), _vector_registers(tracee)]
    mask = tracee.signal_mask()
    borrowed = Borrowed(tracee, instruction)
    tracee.set_signal_mask(mask | _ALL_BUT_FAULTS)
    try:
        yield borrowed
    except ProcessLookupError:
        saved = []  # It is exiting, and that stop is not ours to resume.
        raise
    finally:
        if saved:
            # Only from this kind of stop does the kernel restart the call that the task was in.
            insist(tracee.interrupt)
            tracee.run_to_stop(PTRACE_CONT)
            for kind, data in saved:
                insist(tracee.store_register_set, kind, data)
            insist(tracee.registers)  # So that `last_registers` are its own again.
            insist(tracee.set_signal_mask, mask)
            insist(tracee.interrupt)  # A job-control stop that began meanwhile is then reported.
            if borrowed.owes_stop:
                insist(os.kill, tracee.tid, signal.SIGSTOP)
