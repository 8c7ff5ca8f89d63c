"""The stack of a sample, and that of a thread that sleeps."""

import re
from collections.abc import Collection, Mapping
from functools import lru_cache

from hwmon.kernel.arch import arch
from hwmon.kernel.libc import PAGE_SIZE
from hwmon.result import CUT_SHORT, KERNEL, LEFT_OUT, NOT_SAMPLED, UNKNOWN
from hwmon.session.sampling.taking.process_code import ProcessCode
from hwmon.symbols.unwinding.places import CodePlace, Stack
from hwmon.symbols.unwinding.walk import ADDRESS_BITS, UnknownRegisterError, Walk

CUT = CodePlace("", name=CUT_SHORT)
"""It stands for the outer frames of a stack that could not be walked to its root."""
UNSAMPLED = CodePlace("", name=NOT_SAMPLED)
"""It stands for a whole stack that was never seen."""
OMITTED = CodePlace("", name=LEFT_OUT)
"""It stands for frames that were dropped to save memory."""
IN_KERNEL = CodePlace(KERNEL, name=KERNEL)
NO_CODE = CodePlace(UNKNOWN)
_REGISTERS = len(arch.DWARF_IN_SAMPLE)
_64_BIT_TASK = 2
_CONTEXT_MARKERS = (1 << 64) - 4096
_SEARCHED_BYTES = 16 << 10
_MOST_GUESSES = 4
_MOST_KEPT = 2000
_OUTER_KEPT = 8
_PROLOGUE_BYTES = 96
_RESERVING = re.compile(rb"\x48\x89\xe5.*?\x48(?:\x83\xec([\0-\x7f])|\x81\xec(...\0))", re.DOTALL)
"""x86-64's mov %rsp,%rbp, and then sub $N,%rsp."""


class LiveStack:
    """A running process's memory. Only the pages that are asked for are read, since a read faults them in."""

    def __init__(self, code: ProcessCode) -> None:
        self._code = code
        self.pages: dict[int, memoryview] = {}

    def word(self, address: int) -> int:
        page, offset = divmod(address, PAGE_SIZE)
        if page not in self.pages:
            self.pages[page] = memoryview(self._code.read(page * PAGE_SIZE, PAGE_SIZE)).cast("Q")
        return self.pages[page][offset >> 3]


def shortened_if_many(stack: Stack, kept: Collection[Stack]) -> Stack:
    """Once a thread keeps many stacks, a new one loses its inner callers."""
    if len(kept) < _MOST_KEPT or stack in kept or len(stack) <= _OUTER_KEPT + 2:
        return stack
    return stack[0], OMITTED, *stack[-_OUTER_KEPT:]


def stack_of(walk: Walk) -> Stack:
    return tuple(walk.places) if walk.is_whole else (*(walk.places or [NO_CODE]), CUT)


def walk_sample(code: ProcessCode, words: memoryview) -> Walk | None:
    """`words` begin with the kind of the registers. A thread of the kernel has none.

    The copy ends at its size, or at a page that the program has never touched. The frames beyond are read
    from the process, and are kept if the outermost call of the copy is still on its stack.
    """
    if words[0] != _64_BIT_TASK:
        return None
    size = words[1 + _REGISTERS]
    copied = words[2 + _REGISTERS + size // 8] if size else 0
    copy = words[2 + _REGISTERS : 2 + _REGISTERS + copied // 8]
    live = LiveStack(code)
    walk = Walk(
        code.find, code.known, lambda number: words[1 + arch.DWARF_IN_SAMPLE[number]], live.word, copy
    )
    if live.pages:
        inside = sum(walk.sp <= top <= walk.sp + copied for top in walk.tops)
        slot = return_slot(walk, inside - 1) if inside else None
        try:
            is_still_there = not inside or slot is None or live.word(slot) == copy[(slot - walk.sp) // 8]
        except LookupError:
            is_still_there = False
        if not (walk.is_whole and is_still_there):
            walk.is_whole = False
            del walk.places[inside + 1 :], walk.tops[inside:]
    return walk


def join_to(walk: Walk, places: list[CodePlace], tops: list[int]) -> None:
    """Go on from an earlier, whole stack that had the walk's last call, at the same depth."""
    if walk.tops and walk.tops[-1] in tops:
        inner = len(walk.tops)
        outer = tops.index(walk.tops[-1]) + 1
        if walk.places[inner - 1 :] == places[outer - 1 : outer + 1]:
            walk.places[inner:] = places[outer:]
            walk.tops[inner:] = tops[outer:]
            walk.is_whole = True


def follow_chain(walk: Walk, code: ProcessCode, chain: memoryview) -> None:
    """Go on by the return addresses that the kernel has found, while the frames do keep a frame pointer."""
    callers = [address & ADDRESS_BITS for address in chain if address < _CONTEXT_MARKERS][1:]
    with_pointer = [at for at, place in enumerate(walk.places) if _keeps_frame_pointer(place)]
    # Each such frame has one link of the chain, unless a function has used the register for something else.
    expected = [walk.places[at + 1] for at in with_pointer if at + 1 < len(walk.places)]
    if (
        len(expected) == len(with_pointer)
        or [code.find(at - 1) for at in callers[: len(expected)]] != expected
    ):
        return
    for address in callers[len(expected) :]:
        if not (place := code.known.get(address - 1) or code.find(address - 1)):
            return
        walk.places.append(place)
        if not _keeps_frame_pointer(place):
            return


def _keeps_frame_pointer(place: CodePlace) -> bool:
    """On arm64, gcc's tables go by the stack pointer even so."""
    top, saved, *_ = place.rule
    is_from_pointer = isinstance(top, tuple) and top[0] == arch.DWARF_FRAME_POINTER
    return is_from_pointer or (not arch.RETURN_POP and arch.DWARF_FRAME_POINTER in saved)


def return_slot(walk: Walk, frame: int) -> int | None:
    """Where that frame's return address is, if it is simply on the stack."""
    rule = walk.places[frame].rule
    offset = rule.saved.get(rule.return_register)
    return walk.tops[frame] + offset if isinstance(offset, int) else None


def walk_sleeper(code: ProcessCode, pc: int, sp: int, is_in_a_call: bool, live: LiveStack) -> Walk:
    """The kernel tells only these two registers. Where a frame needs the frame pointer, and no inner one has
    saved it, the stack is searched for a return address from which the tables lead to the thread's root.
    """
    # After a system call at the very end of a function, the next instruction is another function's.
    known = {arch.DWARF_PC: pc - is_in_a_call, arch.DWARF_SP: sp}
    first = _walk_with(code, live, known)
    if not first.lacks_register:
        return first
    frame = len(first.places) - 1
    lowest = (first.tops[frame - 1] if frame else sp) + _least_frame_size(first.places[-1])
    guesses = 0
    for pointer in range(lowest + -lowest % 16, lowest + _SEARCHED_BYTES, 16):
        try:
            if not code.is_code(live.word(pointer + 8) & ADDRESS_BITS):
                continue
        except LookupError:
            break
        walk = _walk_with(code, live, {arch.DWARF_RETURN: 0, **known, arch.DWARF_FRAME_POINTER: pointer})
        if walk.is_whole:
            return walk
        if (guesses := guesses + 1) == _MOST_GUESSES:
            break
    return first


def _walk_with(code: ProcessCode, live: LiveStack, known: Mapping[int, int]) -> Walk:
    def register(number: int) -> int:
        if number not in known:
            raise UnknownRegisterError
        return known[number]

    def find(address: int) -> CodePlace | None:
        """On arm64, the caller of a function without a frame is in a register that is not known."""
        return NO_CODE if address == -1 and not arch.RETURN_POP else code.find(address)

    return Walk(find, code.known, register, live.word)


@lru_cache(maxsize=1024)
def _least_frame_size(place: CodePlace) -> int:
    """Local variables may hold the return addresses of earlier calls, so the search begins above them."""
    if not (place.binary and place.function and arch.RETURN_POP):
        return 0
    size = min(_PROLOGUE_BYTES, place.address - place.function)
    found = _RESERVING.search(place.binary.elf.loaded(place.function, size))
    return int.from_bytes(found[1] or found[2], "little") if found else 0
