"""Where an instruction leads, and one that is to run somewhere else than where it stands."""

from enum import IntEnum, auto
from typing import NamedTuple


class OutOfReachError(Exception):
    """The new place is too far from the code, or from what the code refers to."""


class Effect(IntEnum):
    """A number, since a plain enum's members are slow to hash."""

    PLAIN = auto()
    PADDING = auto()
    CALL = auto()
    BRANCH = auto()
    JUMP = auto()
    RETURN = auto()
    TRAP = auto()


class Moved(NamedTuple):
    """On arm64 its code says it all, and the rest is left out. Padding and traps count as plain.

    `target` is where a direct transfer goes. `distance_at` is the offset in `code` of the distance to an
    operand that is relative to rip, or 0. The last of a window may have no code: it is the instruction at
    the window's end, which stays where it is, and only its probes are in the stub. With `is_copy`, the
    original can still run, and a thread may be sent back to it at any time.
    """

    address: int
    code: bytes
    effect: Effect = Effect.PLAIN
    target: int | None = None
    distance_at: int = 0
    is_copy: bool = False
