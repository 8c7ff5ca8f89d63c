"""What goes into `assemble`, and what comes out, on any architecture."""

import functools
from collections.abc import Mapping
from typing import NamedTuple

from hwmon.kernel import built
from hwmon.kernel.built.runtime_types import C
from hwmon.kernel.moved import Moved


class Window(NamedTuple):
    """Instructions that run in a stub, and any dead padding that the jump spills into. In file addresses.

    `jump_at` is where the jump to the stub is written. It is one of:
    - `start`;
    - a hole nearby, to which a short jump at `start` leads, and whose own bytes are `hole_code`;
    - None, if only other stubs lead here.

    The windows of one `piece` rely on each other, so they are assembled, written and undone together.
    """

    start: int
    end: int
    code: bytes
    moved: tuple[Moved, ...]
    piece: int
    jump_at: int | None
    hole_code: bytes = b""


class Shortcut(NamedTuple):
    """For a probe of this kind, whose region may come to be only counted.

    `counts_steps` is for counts of instructions or branches. A function that `is_simple` cannot recurse.
    """

    kind: int
    region: int
    counts_steps: bool
    is_simple: bool = False


Shortcuts = Mapping[tuple[int, int], Shortcut]
"""By a probe's file address and number."""


class Steps(NamedTuple):
    """Instructions of a stub that the program would not have run."""

    branches: int = 0
    others: int = 0

    @functools.cache  # noqa: B019 (there are only a few dozen)
    def plus(self, branches: int = 0, others: int = 0) -> "Steps":
        return Steps(self.branches + branches, self.others + others)


NO_STEPS = Steps()


def with_steps(number: int, before: Steps, after: Steps, further_comparisons: int = 0) -> int:
    """A stub's first number, which also tells the runtime what to leave out of the counts."""
    return number + _steps_code(before, after, further_comparisons) * C.MOST_PROBES


@functools.cache
def _steps_code(before: Steps, after: Steps, further_comparisons: int) -> int:
    first, second = (min(s.others, C.STEPS_BASE - 1) * C.STEPS_BASE + s.branches for s in (before, after))
    return first + second * C.STEPS_AFTER + further_comparisons * C.FURTHER_COMPARISON


class Stubs(NamedTuple):
    """In the process's addresses. The length of `code` does not depend on where it is put.

    - `jumps`: (address, original bytes, new bytes), safe to write one by one and to undo in reverse.
    - `before`, `after`: from a moved instruction to its place in a stub, ahead of its probes and past them.
      Send a thread that stands at one of them there before the first jump is written.
    - `origins`: from a place in a stub that can fault, with the program's registers, to its instruction.
    - `holes`: from a hole to the start of its window. A thread that stands at a hole is between two jumps,
      and must be sent back to the start before the hole is undone.
    """

    code: bytes
    jumps: list[tuple[int, bytes, bytes]]
    before: dict[int, int]
    after: dict[int, int]
    origins: dict[int, int]
    holes: dict[int, int]


class Detour(NamedTuple):
    """A copy of one window's stub, from which every exit leads to a system call that hwmon stops at.

    Up to its last instruction it is laid out as the stub is, so a thread can change over at any point.
    `exits` has the address after each such call, with the instruction that would have left the stub.
    """

    code: bytes
    origins: dict[int, int]
    exits: dict[int, int]


def way_out(machine: str, signal_mask: int) -> tuple[bytes, int]:
    """The end of a detour, and how far into it the thread stops. See the runtime's x86_64.s."""
    runtime, symbols = built.load("runtime", machine)
    start = symbols["way_out"]
    code = runtime[start : symbols["way_out_mask"]] + signal_mask.to_bytes(8, "little")
    return code, symbols["way_out_stop"] - start
