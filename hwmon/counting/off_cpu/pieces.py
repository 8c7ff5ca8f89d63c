"""One thread's time off the CPU inside regions, in bounded memory."""

import sys
from bisect import bisect_right
from collections.abc import Hashable, Iterable, Sequence
from typing import Final, NamedTuple

from hwmon.counting.call_tree import RegionPath

# The causes of time off the CPU, other than a place in the program.
RUNNABLE = "runnable"
WAKING = "waking"
"""An estimate of the time for which a thread was runnable after a sleep."""
HELD = "hwmon"
UNSEEN = "unseen"
"""A sleep that no look found."""
_ROOM = 2048
_MOST_TRACED = 200_000
_NO_MOVE = sys.maxsize, ()

Move = tuple[int, RegionPath]
"""From that time on, the thread was in those regions."""
Stretch = tuple[int, int, Hashable, int]
"""The start, end, cause and size of some time off the CPU."""
_PlainPiece = tuple[int, RegionPath, Hashable, int, int, int]
"""The fields of an OffCpuPiece, in a plain tuple, which takes a tenth of the time to make."""
_CAUSE: Final = 2
_SIZE: Final = 3
_NS: Final = 4


class OffCpuPiece(NamedTuple):
    """Time off the CPU in one path, for one cause. It may add up several `times`, from `start` on.

    The `size` of a sleep is the number of binary digits in its whole length. That of anything else is 0.
    """

    start: int
    path: RegionPath
    cause: Hashable
    size: int
    ns: int
    times: int


class OffCpuPieces:
    __slots__ = ("_pieces", "_room", "_traced", "is_traced", "unseen_ns", "untraced")

    def __init__(self) -> None:
        self.is_traced = False
        """If so, the pieces are also kept one by one. `untraced` counts those that found no room."""
        self.untraced = 0
        self.unseen_ns = 0
        self._pieces: list[_PlainPiece] = []
        self._traced: list[_PlainPiece] = []
        self._room = _ROOM

    def add(self, stretches: Iterable[Stretch], moves: Iterable[Move]) -> bool:
        """Cut the stretches at the moves, which are both in order, and keep what lies in a region.

        Returns whether there was a sleep in a region.
        """
        new: list[_PlainPiece] = []
        following = iter(moves)
        path: RegionPath = ()
        moved_at, next_path = next(following, _NO_MOVE)
        for start, end, cause, size in stretches:
            while start < end:
                while moved_at <= start:
                    path = next_path
                    (moved_at, next_path) = next(following, _NO_MOVE)
                until = end if end < moved_at else moved_at
                if path:
                    new.append((start, path, cause, size, until - start, 1))
                start = until
        self._pieces += new
        self.unseen_ns += sum([piece[_NS] for piece in new if piece[_CAUSE] is UNSEEN])
        if self.is_traced and len(self._traced) < _MOST_TRACED:
            self._traced += new
        elif self.is_traced:
            self.untraced += len(new)
        return any(piece[_SIZE] for piece in new)

    @property
    def is_crowded(self) -> bool:
        return len(self._pieces) > self._room

    def compact(self, edges: Iterable[int]) -> None:
        """Join the pieces that lie between the same edges: those of the calls that may need their own."""
        in_order = sorted(edges)
        joined = dict[tuple[int, RegionPath, Hashable, int], list[int]]()
        for start, path, cause, size, ns, times in self._pieces:
            sums = joined.setdefault((bisect_right(in_order, start), path, cause, size), [start, 0, 0])
            sums[1] += ns
            sums[2] += times
        self._pieces = [(start, *key[1:], ns, times) for key, (start, ns, times) in joined.items()]
        self._room = 2 * len(self._pieces) + max(_ROOM, len(in_order))

    def joined(self) -> Sequence[OffCpuPiece]:
        """All the pieces, in the order of their starts."""
        return list(map(OffCpuPiece._make, self._pieces))

    def traced(self) -> Iterable[OffCpuPiece]:
        return map(OffCpuPiece._make, self._traced)
