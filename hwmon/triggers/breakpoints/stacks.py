"""Whether a call that hwmon saw begin is still on a stopped thread's stack."""

import contextlib

from hwmon.kernel.arch import arch
from hwmon.kernel.procfs import Memory
from hwmon.kernel.ptrace import Tracee
from hwmon.symbols.process.image import ProcessImage
from hwmon.symbols.unwinding.places import BY_FRAME_POINTER, CodePlace, place_in
from hwmon.symbols.unwinding.walk import Walk
from hwmon.triggers.address_space import own_stack
from hwmon.triggers.breakpoints.regions import Frame


class ThreadStack:
    def __init__(self, tracee: Tracee, memory: Memory, image: ProcessImage) -> None:
        self._tracee = tracee
        self._memory = memory
        self._image = image
        self._own = range(0)

    def is_live(self, frame: Frame, unseen_exits: bool = False, is_gone: bool = False) -> bool | None:
        """None if unknown. After an unseen exit, a later call may leave the same return address."""
        with contextlib.suppress(ProcessLookupError):
            if not is_gone:
                has_returned = self._tracee.registers()[arch.SP] > frame.exit_sp
                if has_returned or not arch.frame_is_intact(self._memory, frame.sp, frame.returns_to):
                    return False
                return self._holds(frame, exactly=True) if unseen_exits else True
        return None if unseen_exits else True

    def _holds(self, frame: Frame, exactly: bool) -> bool | None:
        """None if the unwind tables do not tell. Unless `exactly`, a tail call may have taken the frame."""
        site = frame.start and frame.start.site
        registers = self._tracee.registers()
        addresses: list[int] = []

        def find(address: int) -> CodePlace | None:
            addresses.append(address)
            loaded = self._image.holder(address)
            place = loaded and place_in(loaded.binary, loaded.in_file(address))
            return place if place and place.rule is not BY_FRAME_POINTER else None

        known = {
            arch.DWARF_RETURN: arch.link_register(registers),
            arch.DWARF_FRAME_POINTER: registers[arch.FRAME_POINTER],
            arch.DWARF_SP: registers[arch.SP],
        }
        known[arch.DWARF_PC] = registers[arch.PC]
        walk = Walk(find, {}, known.__getitem__, self._memory.word)
        for address, top in zip(addresses, walk.tops, strict=False):
            if top == frame.sp + arch.RETURN_POP:
                return not exactly or bool(site and self._image.is_inside(site, address))
            if top > frame.sp + arch.RETURN_POP:
                return False
        return False if walk.is_whole or addresses[-1] < 0 else None

    def is_nested_in(self, frame: Frame) -> bool:
        """At a function's entry: whether this is recursion, and not a call by another fiber."""
        registers = self._tracee.registers()
        if not frame.exit_sp:
            return bool(registers[arch.GOROUTINE] == frame.goroutine)
        sp = registers[arch.SP]
        return (self.is_own(frame.sp) and self.is_own(sp)) or bool(self._holds(frame, exactly=False))

    def is_own(self, sp: int) -> bool:
        if sp not in self._own:  # It may have grown.
            self._own = own_stack(self._tracee.tid, arch.thread_pointer(self._tracee))
        return sp in self._own
