"""Walk a stack, from a copy of its inner part or from the thread's own memory.

Nearly every frame needs only the stack pointer. So no other register is restored on the way: when a rule
asks for one, it is sought in the frames that have been passed.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from hwmon.kernel.arch import arch
from hwmon.symbols.elf.reader import CorruptError
from hwmon.symbols.unwinding.expressions import evaluate
from hwmon.symbols.unwinding.places import BY_FRAME_POINTER, CodePlace
from hwmon.symbols.unwinding.rules import Elsewhere, Kept

_DEEPEST = 10_000
ADDRESS_BITS = (1 << 48) - 1  # arm64 signs a return address in the bits above.
_LARGEST_FRAME = 1 << 24
"""A frame pointer that is further from the stack pointer holds something else."""
_OUTERMOST = Elsewhere(Kept.NOWHERE)


class UnknownRegisterError(LookupError):
    """A rule needs a register whose value the walk was not given."""


class Walk:
    """One stack. `places` are innermost first, and `tops` has the stack pointer of each one's caller.

    `find` gives the place at an address, or None if there is no code, and `known` has earlier answers.
    `register` gives a DWARF register of the innermost frame, and `word` reads what the `copy`, which begins
    at the stack pointer, does not hold. Each raises LookupError for what it does not have.
    """

    def __init__(
        self,
        find: Callable[[int], CodePlace | None],
        known: Mapping[int, CodePlace],
        register: Callable[[int], int],
        word: Callable[[int], int],
        copy: Sequence[int] = (),
    ) -> None:
        self._find = find
        self._known = known
        self._first_register = register
        self._beyond = word
        self._copy = copy
        self._pc = register(arch.DWARF_PC)
        self.sp = register(arch.DWARF_SP)
        self.places: list[CodePlace] = []
        self.tops: list[int] = []
        self._uncorrected: dict[int, int] = {}
        self.is_whole = self.lacks_register = False
        try:
            self._walk()
        except UnknownRegisterError:
            self.lacks_register = True
        except (LookupError, CorruptError, RecursionError):
            pass

    def _walk(self) -> None:
        places = self.places
        tops = self.tops
        known = self._known
        copy = self._copy
        address = self._pc
        sp = self.sp
        base = self.sp
        copied = len(copy)
        for _ in range(_DEEPEST):
            if not (place := known.get(address) or self._find(address)):
                return
            places.append(place)
            if place.frame_size:
                sp += place.frame_size
                tops.append(sp)
                index = sp + place.return_offset - base >> 3
                pc = copy[index] if 0 <= index < copied else self._beyond(sp + place.return_offset)
                address = (pc & ADDRESS_BITS) - 1  # A call may be the last instruction of its function.
            elif self._is_outermost(place):
                self.is_whole = True
                return
            else:
                address = self._leave(place, sp)
                sp = tops[-1]

    def _is_outermost(self, place: CodePlace) -> bool:
        """Start-up code without a table clears the frame pointer."""
        if place.rule is BY_FRAME_POINTER:
            return bool(place.binary) and not self._register(len(self.tops), arch.DWARF_FRAME_POINTER)
        return place.rule.saved.get(place.rule.return_register) == _OUTERMOST

    def _leave(self, place: CodePlace, sp: int) -> int:
        """Add the frame's top by its whole rule, and return the address in its caller."""
        frame = len(self.tops)
        rule = place.rule
        if isinstance(rule.top, tuple):
            top = self._register(frame, rule.top[0]) + rule.top[1]
        else:
            top = evaluate(rule.top or b"", partial(self._register, frame), self.word)
        # A handler may run on another stack. Only a function that is not in a call can do without a frame.
        is_in_a_call = frame > 0 and not self.places[frame - 1].rule.is_signal_frame
        smallest_frame = 1 if is_in_a_call else 0
        if not (rule.is_signal_frame or smallest_frame <= top - sp < _LARGEST_FRAME):
            raise LookupError
        self.tops.append(top)
        address = self._register(frame + 1, rule.return_register) & ADDRESS_BITS
        if not rule.is_signal_frame:
            address -= 1
        if rule is BY_FRAME_POINTER and not arch.RETURN_POP:
            self._correct_top(address)
        return address

    def _correct_top(self, address: int) -> None:
        """On arm64 a frame pointer need not be near its frame's top. The caller's own tells where that is."""
        caller = self._find(address)
        saved_at = caller.rule.saved.get(arch.DWARF_FRAME_POINTER) if caller else None
        if caller and caller.frame_size and isinstance(saved_at, int):
            frame_pointer = self._register(len(self.tops), arch.DWARF_FRAME_POINTER)
            self._uncorrected[len(self.tops) - 1] = self.tops[-1]
            self.tops[-1] = frame_pointer - saved_at - caller.frame_size

    def _register(self, frame: int, number: int) -> int:
        """The value of a DWARF register in a frame, where the innermost is 0."""
        if number == arch.DWARF_SP:
            return self.tops[frame - 1] if frame else self.sp
        for inner in reversed(range(frame)):
            if (where := self.places[inner].rule.saved.get(number)) is not None:
                return self._restored(inner, where)
        return self._first_register(number)

    def _restored(self, frame: int, where: int | Elsewhere) -> int:
        top = self._uncorrected.get(frame, self.tops[frame])
        if isinstance(where, int):
            return self.word(top + where)
        if where.kind is Kept.IN_REGISTER:
            return self._register(frame, where.number)
        if where.kind is Kept.AS_OFFSET_FROM_TOP:
            return top + where.number
        if where.kind is Kept.NOWHERE:
            raise LookupError
        value = evaluate(where.expression, partial(self._register, frame), self.word, top)
        return self.word(value) if where.kind is Kept.AT_EXPRESSION else value

    def word(self, address: int) -> int:
        index = address - self.sp >> 3
        return self._copy[index] if 0 <= index < len(self._copy) else self._beyond(address)
