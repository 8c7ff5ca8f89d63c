"""The one way to write to a target's memory, or make it run a call. Each change is checked first."""

import contextlib
import errno
import functools
import itertools
import mmap
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

from hwmon.kernel import procfs
from hwmon.kernel.arch import arch
from hwmon.kernel.borrow.routine import Routine
from hwmon.kernel.borrow.task import RED_ZONE, SCRATCH, Host, borrow, load_syscall
from hwmon.kernel.borrow.task import Borrowed as Borrowed
from hwmon.kernel.borrow.task import DeclinedError as DeclinedError
from hwmon.kernel.libc import PAGE_SIZE, retry
from hwmon.kernel.ptrace import PTRACE_SYSCALL, SignalFrame, Tracee
from hwmon.kernel.sandbox.calls import ANY, Call
from hwmon.kernel.transfers import short_call

MAP_FIXED_NOREPLACE = 0x100000
READ_AND_RUN, PRIVATE_MEMORY = mmap.PROT_READ | mmap.PROT_EXEC, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
MAP_CODE = Call("mmap", (ANY, ANY, READ_AND_RUN, PRIVATE_MEMORY | MAP_FIXED_NOREPLACE, -1, 0))
"""The program can never write to it, as MemoryDenyWriteExecute demands. We write through /proc."""
_DROP_PAGE = Call("madvise", (ANY, PAGE_SIZE, mmap.MADV_DONTNEED))
CONTEXT = 16
"""So many bytes from a trap on identify the code that it stands in, and hold any one instruction."""
AREA_SIZE = 64 << 10
_LOWEST_ADDRESS = 1 << 20
_START_BRK = 44
_STACK_GUARD_GAP = 1 << 20
_LOOKS_FOR_ROOM = 3
_DEEPEST_STACK = 8 << 20
"""How far above a stack pointer signal frames are looked for. A fiber's stack may be part of a huge heap."""


class FileCode(NamedTuple):
    """What a file holds for an address: the file, the place in it, and up to CONTEXT bytes from there."""

    inode: int
    offset: int
    code: bytes


Jump = tuple[int, FileCode, bytes]
"""An address, what the file holds there, and as many bytes to put in its place."""
Replacement = tuple[int, bytes, bytes]
"""An address, what should be there, and as many bytes to put in its place."""
_Change = TypeVar("_Change", Jump, Replacement)


def same_but_for_traps(present: bytes, original: bytes) -> bool:
    size = len(arch.TRAP)
    return len(present) == len(original) and all(
        present[at : at + size] in (original[at : at + size], arch.TRAP)
        for at in range(0, len(original), size)
    )


class Editor(procfs.Memory):
    """One address space. `launched` says that the process descends from hwmon."""

    def __init__(self, tid: int, launched: bool) -> None:
        super().__init__(tid, os.O_RDWR)
        self.launched = launched
        self.must_survive_us = False
        """Decline a call that would break the task if hwmon were killed in the middle of it."""
        self._own_areas: list[range] = []
        self._instruction = 0
        self._routine = Routine(self, self._write)

    def set_traps(self, tid: int, places: Mapping[int, FileCode]) -> dict[int, str]:
        """Returns the addresses that it declined, each with the reason."""
        mappings = procfs.code_mappings(tid)
        declined = {}
        for address, expected in places.items():
            if objection := _mapping_objection(procfs.mapping_at(mappings, address), address, expected):
                declined[address] = objection
            elif not same_but_for_traps(self.read(address, len(expected.code)), expected.code):
                declined[address] = "the code there differs from the file's"
            elif self.has_trap(address):
                declined[address] = "there is a trap instruction already"
            elif not self._write(address, arch.TRAP):
                declined[address] = "the kernel does not let its code be changed"
        return declined

    def check_jumps(self, tid: int, jumps: Sequence[Jump]) -> dict[int, str]:
        """Returns the addresses that `write_jumps` would decline, each with the reason."""
        mappings = procfs.code_mappings(tid) if jumps else []
        declined = {}
        for start, size, neighbours in _by_page(jumps):
            present = self.read(start, size)
            mapping = procfs.mapping_at(mappings, start)
            for address, expected, wanted in neighbours:
                assert len(wanted) == len(expected.code)
                if objection := _mapping_objection(mapping, address, expected):
                    declined[address] = objection
                elif mapping and "w" in mapping.permissions:
                    declined[address] = "the program has made that code writable"
                elif not present.startswith(expected.code, address - start):
                    declined[address] = "the code there differs from the file's"
        return declined

    def write_jumps(self, tid: int, jumps: Sequence[Jump]) -> dict[int, str]:
        """Writes all of them, in order, or none. Returns the declined addresses, each with the reason."""
        if declined := self.check_jumps(tid, jumps):
            return declined
        before: list[tuple[int, bytes]] = []
        for start, size, neighbours in _by_page(jumps):
            code = bytearray(present := self.read(start, size))
            for address, _, wanted in neighbours:
                code[address - start : address - start + len(wanted)] = wanted
            before.append((start, present))
            if len(present) != size or not self._write(start, bytes(code)):
                # The last may have been written in part, up to the end of a page.
                for written, original in reversed(before):
                    self._write(written, original)
                return {start: "the kernel does not let its code be changed"}
        return {}

    def replace_code(self, address: int, present: bytes, wanted: bytes) -> bool:
        """False if `present` is not there. The memory may have been unmapped, and used for something else."""
        return self.replace_each([(address, present, wanted)]) == 1

    def replace_each(self, replacements: Iterable[Replacement]) -> int:
        """As `replace_code`, in order, with every thread stopped. Returns how many were there."""
        replaced = 0
        for start, size, neighbours in _by_page(replacements):
            code = bytearray(retry(self.read, start, size))
            places: list[int] = []
            for address, present, wanted in neighbours:
                assert len(wanted) == len(present)
                if code.startswith(present, at := address - start):
                    code[at : at + len(wanted)] = wanted
                    places += at, at + len(wanted)
                    replaced += 1
            if places:
                retry(os.pwrite, self._fd, bytes(code[min(places) : max(places)]), start + min(places))
        return replaced

    def redirect_signal_frame(self, frame: SignalFrame, address: int) -> None:
        """The interrupted code will go on there instead."""
        self.replace_code(frame.place, frame.pc.to_bytes(8, "little"), address.to_bytes(8, "little"))

    def signal_frames(
        self, tid: int, sp: int, mappings: Sequence[procfs.Mapping] | None = None
    ) -> list[SignalFrame]:
        """Those above a stopped thread's `sp`. A handler on an alternate stack leads to another stack."""
        mappings = mappings or procfs.mappings(tid)
        frames: dict[int, SignalFrame] = {}
        searched: list[range] = []
        starts = [sp]
        while starts:
            start = starts.pop() & ~7
            mapping = procfs.mapping_at(mappings, start)
            if not mapping or mapping.permissions[1] != "w" or any(start in span for span in searched):
                continue
            searched.append(span := range(start, min(mapping.end, start + _DEEPEST_STACK)))
            for frame in arch.signal_frames(retry(self.read, start, len(span)), start):
                frames[frame.place] = frame
                starts.append(frame.sp)
        return list(frames.values())

    def has_trap(self, address: int) -> bool:
        return self.read(address, len(arch.TRAP)) == arch.TRAP

    def set_trap_again(self, address: int, original: bytes) -> bool:
        """For an address that `set_traps` has accepted. Reading the maps would take longer than a hit."""
        present = self.read(address, len(original))
        return same_but_for_traps(present, original) and self._write(address, arch.TRAP)

    def remove_trap(self, address: int, original: bytes) -> bool:
        """False if the trap is not there. The memory may have been unmapped, and used for something else."""
        present = retry(self.read, address, len(original))
        if not (present.startswith(arch.TRAP) and same_but_for_traps(present, original)):
            return False
        retry(os.pwrite, self._fd, original[: len(arch.TRAP)], address)
        return True

    def map_area(self, tracee: Tracee, near: int, size: int = AREA_SIZE, at: int | None = None) -> int:
        """New memory for code of our own, within a branch's reach of `near`. It stays when we leave.

        `at` is tried first.
        """

        def candidates() -> Iterator[int]:
            if at is not None:
                yield at
            for _ in range(_LOOKS_FOR_ROOM):
                yield from free_areas(tracee.tid, near, size)

        with self.borrow(tracee) as task:
            for area in candidates():
                mapped = task.syscall(MAP_CODE, area, size)
                if mapped == area:
                    self.adopt_area(range(area, area + size))
                    return area
                if mapped != -errno.EEXIST:  # Another thread may have just taken the gap.
                    break
        raise DeclinedError("it has no room for hwmon's code")

    def map_at(self, tracee: Tracee, area: range) -> bool:
        """Map memory for code at exactly these addresses. False if that fails."""
        with self.borrow(tracee) as task:
            return task.syscall(MAP_CODE, area.start, len(area)) == area.start

    def adopt_area(self, area: range) -> None:
        """Memory that we have mapped by other means is ours for `write_own`."""
        self._own_areas.append(area)

    def forget_area(self, area: range) -> None:
        self._own_areas = [own for own in self._own_areas if own != area]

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
            self._routine.find_room(tracee.tid)
            self._syscall_instruction(tracee.tid)

    @contextlib.contextmanager
    def borrow(self, tracee: Tracee) -> Iterator[Borrowed]:
        """The task must be stopped with no signal that is to be delivered, and not at a system call's stop.

        From the stop of an exec, a fork or a clone, it finishes that call first.
        """
        keep_call_whole(tracee)  # On arm64, a call of ours makes the kernel forget the task's own.
        with self._routine.installed(tracee.tid) as routine:
            instruction = functools.partial(self._syscall_instruction, tracee.tid)
            host = Host(self.launched, instruction, self.read, self._write, routine, self.must_survive_us)
            with borrow(tracee, host) as task:
                self._own_areas.append(scratch := range(task.scratch, task.scratch + SCRATCH))
                try:
                    yield task
                finally:
                    self._own_areas.remove(scratch)

    def call(self, tracee: Tracee, function: int, *arguments: int) -> int:
        with self.borrow(tracee) as task:
            return task.call(function, *arguments)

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
        load_syscall(tracee, instruction, arch.SYS_execve, (path, argv, envp))

    def _write(self, address: int, data: bytes) -> bool:
        try:
            return retry(os.pwrite, self._fd, data, address) == len(data)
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
        retry(child.peek, child.registers()[arch.PC] & ~7)
    except ProcessLookupError:
        raise
    except OSError:
        return False
    for address, original in originals.items():
        with contextlib.suppress(OSError):  # It was unmapped before the fork.
            present = b"".join(retry(child.peek, address + at) for at in range(0, len(original), 8))
            if present.startswith(arch.TRAP) and same_but_for_traps(present[: len(original)], original):
                retry(child.poke, address, original[: len(arch.TRAP)] + present[len(arch.TRAP) : 8])
    return True


def keep_call_whole(tracee: Tracee) -> short_call.ShortCall | None:
    """If the task's stop has cut a write or a receive short, it will make the rest when it goes on."""
    try:
        return short_call.find(tracee, functools.partial(_poke_words, tracee))
    except ProcessLookupError:
        raise
    except OSError:  # Its memory is closed to us, or we are out of descriptors.
        return None


def _poke_words(tracee: Tracee, address: int, data: bytes) -> None:
    for at in range(0, len(data), 8):
        retry(tracee.poke, address + at, data[at : at + 8])


def pass_below_stack(tracee: Tracee, argument: int, data: bytes) -> None:
    """Point an argument of the system call that the task will restart at `data`, in its unused stack."""
    address = tracee.registers()[arch.SP] - RED_ZONE - SCRATCH & ~15
    _poke_words(tracee, address, data)
    tracee.registers()[arch.SYSCALL_ARGUMENTS[argument]] = address
    tracee.store_registers()


def reload_code(child: Tracee, addresses: Iterable[int], launched: bool) -> None:
    """The memory of a child that is not dumpable is closed to us. Pages that it drops are read afresh.

    These must be its parent's addresses: in another process, the same pages might hold data.
    """
    after_fork = child.registers()[arch.PC]
    with borrow(child, Host(launched, lambda: after_fork - len(arch.SYSCALL))) as task:
        for page in {address - address % PAGE_SIZE for address in addresses}:
            task.syscall(_DROP_PAGE, page)


def free_areas(tid: int, near: int, size: int = AREA_SIZE) -> list[int]:
    """Where `size` bytes fit within a branch's reach of `near`: nearest first, and below before above.

    The top of a gap is where another thread's next mmap goes, so its middle is offered as a spare. Below
    a library, thread stacks may fill all that an arm64 branch can reach. The last resort is the far end of
    the gap into which the heap grows, or the main stack.
    """
    mappings, fields = procfs.mappings(tid), procfs.stat(tid)
    if not (mappings and fields):
        return []
    spans = [(0, _LOWEST_ADDRESS), *((mapping.start, mapping.end) for mapping in mappings)]
    stack = next((mapping for mapping in mappings if mapping.path == "[stack]"), None)
    brk = max((mapping.end for mapping in mappings if mapping.path == "[heap]"), default=0)
    if not brk:  # The heap is still empty.
        brk = int(fields[_START_BRK])
        if not procfs.mapping_at(mappings, brk):
            spans = sorted([*spans, (brk, brk)])
    below, above, spare, last_resort = [], [], [], []
    for (_, floor), (top, _) in itertools.pairwise(spans):
        lowest = max(floor, near - arch.BRANCH_REACH + 1)
        gap = range(lowest + -lowest % AREA_SIZE, min(top, near + arch.BRANCH_REACH) - size + 1, AREA_SIZE)
        if not gap:
            continue
        if stack and top == stack.start:
            if gap[0] + size <= _lowest_stack(tid, stack):
                last_resort.append(gap[0])
        elif floor == brk and gap[-1] - brk < arch.BRANCH_REACH:
            if gap[-1] - brk > arch.BRANCH_REACH // 2:
                last_resort.append(gap[-1])
        elif gap[0] < near:
            below.append(gap[-1])
            if len(gap) > 2:
                spare.append(gap[len(gap) // 2])
        else:
            above.append(gap[0])
    return below[::-1] + above + spare + last_resort


def _lowest_stack(tid: int, stack: procfs.Mapping) -> int:
    """How far down the main stack may need room. 0 if it has no limit that we know of."""
    limit = procfs.soft_limit(tid, "stack size")
    return min(stack.start, stack.end - limit) - _STACK_GUARD_GAP if limit else 0


def _by_page(changes: Iterable[_Change]) -> Iterator[tuple[int, int, list[_Change]]]:
    """Runs of changes that begin on one page, with the start and size of the bytes that they span."""
    for _, run in itertools.groupby(changes, key=lambda change: change[0] // PAGE_SIZE):
        neighbours = list(run)
        start = min([address for address, _, _ in neighbours])
        yield start, max([address + len(wanted) for address, _, wanted in neighbours]) - start, neighbours


def _mapping_objection(mapping: procfs.Mapping | None, address: int, expected: FileCode) -> str | None:
    if not mapping or (mapping.inode, mapping.offset_of(address)) != expected[:2]:
        return "the file's code is no longer mapped there"
    return None if mapping.permissions.endswith("p") else "the code is shared with other processes"
