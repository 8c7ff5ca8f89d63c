"""Trap instructions in a process's code.

A thread gets past a trap by running a copy of the covered instruction in a slot elsewhere. The trap never
leaves its place meanwhile, so no other thread can slip by. Where there is no slot, the thread steps.
"""

from collections import Counter
from collections.abc import Callable, Iterable

from hwmon.kernel.arch import arch
from hwmon.kernel.editor import AREA_SIZE, CONTEXT, DeclinedError, Editor, FileCode
from hwmon.kernel.ptrace import Tracee

_SLOT_SIZE = 64
_DISTINCT_BYTES_OF_A_COPY = 6


class Traps:
    """An address is trapped while anything holds it, and remembered after, for hits still on their way.

    `file_code` says what belongs at an address, if that is a file's code.
    """

    def __init__(self, editor: Editor, file_code: Callable[[int], FileCode | None]) -> None:
        self.holders: dict[int, set[object]] = {}
        self.originals: dict[int, bytes] = {}
        """The code at each address that has had a trap."""
        self.vanished: set[int] = set()
        """Traps that were held, and were gone when we came to remove them."""
        self.hits: Counter[int] = Counter()
        self.closed = False
        self._editor = editor
        self._file_code = file_code
        self._slots: dict[int, int | None] = {}
        self._origins: dict[int, tuple[int, bool]] = {}
        self._next_free: list[int] = []
        self._uncovered: set[int] = set()

    def inherit(self, parent: "Traps") -> None:
        """A forked child's memory has whichever traps were set at the instant of the fork."""
        self.originals = dict(parent.originals)
        for address, original in self.originals.items():
            self._editor.remove_trap(address, original)

    def hold(self, tid: int, addresses: Iterable[int], holder: object) -> dict[int, str]:
        """Returns the addresses that cannot have a trap, each with the reason."""
        declined: dict[int, str] = {}
        unchecked: dict[int, FileCode] = {}
        addresses = [] if self.closed else list(addresses)
        for address in addresses:
            if address in self.holders or self._set_again(address):
                continue
            if expected := self._file_code(address):
                unchecked[address] = expected
            else:
                declined[address] = "it is not the code of a file that hwmon can read"
        if unchecked:
            # Known before they are written, so that an error on the way leaves none behind.
            self.originals |= {address: expected.code for address, expected in unchecked.items()}
            for address, reason in self._editor.set_traps(tid, unchecked).items():
                declined[address] = reason
                del self.originals[address]
        for address in addresses:
            if address not in declined:
                self.holders.setdefault(address, set()).add(holder)
        return declined

    def release(self, address: int, holder: object) -> None:
        if holder in (holders := self.holders.get(address, set())):
            holders.remove(holder)
            if not holders:
                del self.holders[address]
                self._remove_held(address)

    def close(self) -> None:
        """Restore the code, for good. It can be repeated after a failure."""
        self.closed = True
        for address, original in self.originals.items():
            if address in self.holders:
                self._remove_held(address)
                del self.holders[address]
            else:
                self._editor.remove_trap(address, original)

    def _remove_held(self, address: int) -> None:
        if not self._editor.remove_trap(address, self.originals[address]) and address not in self._uncovered:
            self.vanished.add(address)

    def forget_unmapped(self) -> None:
        """After the loader has changed what is mapped. A library may be back, with its code as new."""
        for address in list(self.originals):
            expected = self._file_code(address)
            is_same = expected and expected.code == self.originals[address]
            if not is_same or (address in self.holders and not self._editor.has_trap(address)):
                if is_same:
                    self.vanished.add(address)
                self._editor.remove_trap(address, self.originals.pop(address))
                self.holders.pop(address, None)
                self._slots.pop(address, None)

    def mend_copy(self, address: int) -> bool:
        """If the program has copied or moved code with a trap of ours in it, take that out of the copy."""
        present = self._editor.read(address, CONTEXT)
        for original in self.originals.values():
            is_alike = sum(a == b for a, b in zip(present, original, strict=False)) > CONTEXT // 2
            is_telling = len(set(original)) >= _DISTINCT_BYTES_OF_A_COPY
            if is_alike and is_telling and self._editor.remove_trap(address, original):
                return True
        return False

    def slot_for(self, address: int, tracee: Tracee) -> int | None:
        """Where a thread that hit `address` can go on. None if it has to step."""
        if address not in self._slots:
            try:
                self._slots[address] = self._fill_slot(address, tracee)
            except DeclinedError:
                self._slots[address] = None
        return self._slots[address]

    def uncover(self, address: int) -> None:
        """For one step."""
        self._uncovered.add(address)
        self._editor.remove_trap(address, self.originals[address])

    def cover(self, address: int) -> None:
        self._uncovered.discard(address)
        if address in self.holders and not self._set_again(address):
            self.vanished.add(address)

    def origin(self, pc: int) -> tuple[int, bool] | None:
        """For a thread in a slot: the address that it stands for, and whether it will trap again there."""
        return self._origins.get(pc)

    def _set_again(self, address: int) -> bool:
        return address in self.originals and self._editor.set_trap_again(address, self.originals[address])

    def _fill_slot(self, address: int, tracee: Tracee) -> int | None:
        slot = self._free_slot(address, tracee)
        if not (moved := arch.displace(self.originals[address], address, slot)):
            return None
        code, copied = moved
        self._editor.write_own(slot, code)
        self._origins[slot] = address, True
        if copied:
            self._origins[slot + copied] = address + copied, False
        return slot

    def _free_slot(self, near: int, tracee: Tracee) -> int:
        usable = (slot for slot in self._next_free if abs(slot - near) < arch.BRANCH_REACH)
        if slot := next(usable, 0):
            self._next_free.remove(slot)
        else:
            slot = self._editor.map_area(tracee, near)
        if (slot + _SLOT_SIZE) % AREA_SIZE:
            self._next_free.append(slot + _SLOT_SIZE)
        return slot
