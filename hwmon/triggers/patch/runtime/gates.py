"""Each thread's way into the runtime, which is `struct gate`, and how its stubs find that."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from hwmon.kernel import libc, process, ptrace
from hwmon.kernel.arch import arch
from hwmon.kernel.built.runtime_types import C, CGate
from hwmon.kernel.editor import DeclinedError, Editor
from hwmon.kernel.libc import MACHINE, retry
from hwmon.kernel.ptrace import Tracee
from hwmon.triggers.patch.runtime.layout import SYMBOLS, pack, size_of

ARCH_SET_GS = 0x1001
_NO_ROOM = f"hwmon has room for {C.MOST_THREADS:,} threads"
_POINTER_BITS = 48


class ProbeMemory(NamedTuple):
    """In the process's addresses: a thread's `struct thread`, and the stack of its probes."""

    state: int
    stack: range


class Gates(ABC):
    """The methods that take a thread need it stopped."""

    def __init__(self, editor: Editor, block: int) -> None:
        self._editor = editor
        self._block = block
        self._numbers: dict[Tracee, int] = {}

    def address_of(self, thread: Tracee) -> int:
        return self._address(self._numbers[thread])

    @abstractmethod
    def assign(self, thread: Tracee, shares_pointer: bool = False) -> bool:
        """See that the thread has a gate. True if that is a new one, which is closed.

        With `shares_pointer`, it is the child of a vfork or the parent, which never run together.
        """

    def open(self, thread: Tracee, memory: ProbeMemory) -> None:
        self._write(self._numbers[thread], memory)

    @abstractmethod
    def release(self, thread: Tracee) -> None:
        """The thread has left the address space."""

    @abstractmethod
    def open_own(self, memory: ProbeMemory) -> None:
        """Open a gate for the calling thread, for a runtime in hwmon's own process."""

    @staticmethod
    def objection(thread: Tracee) -> str | None:
        """Why the thread can have no gate."""
        return None

    @staticmethod  # noqa: B027
    def forget_block(thread: Tracee, block: int) -> None:
        """Leave nothing in the thread that leads to a block's gates."""

    def _address(self, number: int) -> int:
        return self._block + C.GATES_AT + number * size_of(CGate)

    def _write(self, number: int, memory: ProbeMemory | None) -> None:
        contents = bytes(size_of(CGate))
        if memory:
            entry = self._block + SYMBOLS["probe_entry"]
            contents = pack(CGate, is_open=True, stack=memory.stack.stop, thread=memory.state, entry=entry)
        self._editor.write_own(self._address(number), contents)


class GatesByRegister(Gates):
    """x86-64: the GS base, which Linux leaves unused, points at a thread's gate. A new thread inherits it."""

    _BASE = 8 * 22
    """Where gs_base is in the kernel's `struct user`."""

    def __init__(self, editor: Editor, block: int) -> None:
        super().__init__(editor, block)
        self._free = list(reversed(range(C.MOST_THREADS)))

    def assign(self, thread: Tracee, shares_pointer: bool = False) -> bool:
        if thread in self._numbers:
            return False
        if not self._free:
            raise DeclinedError(_NO_ROOM)
        self._write(self._free[-1], None)
        thread.request(ptrace.PTRACE_POKEUSER, self._BASE, self._address(self._free[-1]) + C.GS_ABOVE_GATE)
        self._numbers[thread] = self._free.pop()
        return True

    def release(self, thread: Tracee) -> None:
        if thread in self._numbers:
            self._free.append(self._numbers.pop(thread))

    def open_own(self, memory: ProbeMemory) -> None:
        self._write(0, memory)
        libc.syscall(arch.SYS_arch_prctl, ARCH_SET_GS, self._address(0) + C.GS_ABOVE_GATE)

    @staticmethod
    def objection(thread: Tracee) -> str | None:
        is_used = thread.request(ptrace.PTRACE_PEEKUSER, GatesByRegister._BASE)
        return "it uses the GS register, which the probes need" if is_used else None

    @staticmethod
    def forget_block(thread: Tracee, block: int) -> None:
        base = retry(thread.request, ptrace.PTRACE_PEEKUSER, GatesByRegister._BASE)
        if base - C.GS_ABOVE_GATE - block in range(C.GATES_AT, C.GUARDIAN_AT):
            retry(thread.request, ptrace.PTRACE_POKEUSER, GatesByRegister._BASE, 0)


class GatesByPointer(Gates):
    """arm64 has no spare register, so a hash table leads from the thread pointer to the gate.

    The threads read it while we change it. A key is never removed, only replaced, so no search is cut short.
    """

    def __init__(self, editor: Editor, block: int) -> None:
        super().__init__(editor, block)
        self._pointers: dict[int, int] = {}
        """The key of each gate that has ever had one."""
        self._owners: dict[int, Tracee] = {}

    def assign(self, thread: Tracee, shares_pointer: bool = False) -> bool:
        pointer = arch.thread_pointer(thread) % (1 << _POINTER_BITS)
        number = self._number_for(pointer)
        if (owner := self._owners.get(number)) is thread:
            return False
        if owner and not shares_pointer:
            raise DeclinedError("two of its threads have one thread pointer, by which probes tell them apart")
        self.release(thread)
        self._write(number, None)
        self._write_key(number, pointer)
        self._owners[number] = thread
        self._numbers[thread] = number
        return True

    def release(self, thread: Tracee) -> None:
        number = self._numbers.pop(thread, -1)
        if self._owners.get(number) is thread:
            del self._owners[number]
            self._write(number, None)

    def open_own(self, memory: ProbeMemory) -> None:
        pointer = process.call(self._block + SYMBOLS["own_thread_pointer"], 0)
        self._write(self._number_for(pointer), memory)
        self._write_key(self._number_for(pointer), pointer)

    def _write_key(self, number: int, pointer: int) -> None:
        key = 1 << 63 | number << _POINTER_BITS | pointer
        self._editor.write_own(self._block + C.KEYS_AT + 8 * number, key.to_bytes(8, "little"))
        self._pointers[number] = pointer

    def _number_for(self, pointer: int) -> int:
        """Find the pointer's gate, or a free one, in the order in which `probe_entry` searches.

        One slot always stays empty, to end that search.
        """
        number = ((pointer ^ pointer >> 13) >> 12) % C.MOST_THREADS
        unowned = []
        while number in self._pointers:
            if self._pointers[number] == pointer:
                return number
            if number not in self._owners:
                unowned.append(number)
            number = (number + 1) % C.MOST_THREADS
        if not unowned and len(self._pointers) >= C.MOST_THREADS - 1:
            raise DeclinedError(_NO_ROOM)
        return unowned[0] if unowned else number


MachineGates: type[Gates] = GatesByRegister if MACHINE == "x86_64" else GatesByPointer
