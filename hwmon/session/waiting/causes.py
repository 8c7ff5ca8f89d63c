"""From the pieces of time that a row spent off the CPU to a split of its wall time.

The row's own clocks say how much was off the CPU, and the pieces say why. A sleep that no look has found
takes its place from sleeps of a like length in the same regions that were found, and is an estimate.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import NamedTuple

from hwmon.counting.call_tree import RegionPath
from hwmon.counting.calls.waiting import Waiting
from hwmon.counting.off_cpu.pieces import HELD, RUNNABLE, UNSEEN, WAKING, OffCpuPiece
from hwmon.result import WallSplit
from hwmon.session.cost.marks import TOLERATED
from hwmon.session.waiting.sleepers import SleepPlace

_BRIEF_SIZE = 21
"""Sleeps of up to 2 ms, of which a look finds only some."""
_FURTHEST_BRIEF = 3
_FURTHEST_LONG = 1
"""A sleep takes its place from one whose length differs by at most so many factors of two."""
_PARTS = {RUNNABLE: "runnable", WAKING: "runnable", HELD: "hwmon", UNSEEN: "other"}
_SLEEPS = ("lock", "condition", "io", "poll", "sleep")


class SeenSleeps:
    """How often each place was found, by the regions and the size of the sleep. `wider` has all threads'."""

    def __init__(self, pieces: Iterable[OffCpuPiece], wider: "SeenSleeps | None" = None) -> None:
        self._found = defaultdict[tuple[RegionPath, int], Counter[Hashable]](Counter)
        self._sources = (self, wider) if wider else (self,)
        for piece in pieces:
            if isinstance(piece.cause, SleepPlace):
                self._found[piece.path, piece.size][piece.cause] += piece.times

    def like(self, piece: OffCpuPiece) -> Counter[Hashable]:
        """The places of the sleeps that were found in the same regions, and are nearest in length."""
        for distance in range(1 + (_FURTHEST_BRIEF if piece.size <= _BRIEF_SIZE else _FURTHEST_LONG)):
            for source in self._sources:
                for size in (piece.size + distance, piece.size - distance):
                    if found := source._found.get((piece.path, size)):
                        return found
        return Counter({UNSEEN: 1})


class Causes:
    """Nanoseconds by cause: all of them, those that are estimates, and those of brief sleeps and turns."""

    __slots__ = ("brief", "estimated", "ns")

    def __init__(self) -> None:
        self.ns = defaultdict[Hashable, float](float)
        self.estimated = defaultdict[Hashable, float](float)
        self.brief = defaultdict[Hashable, float](float)

    @classmethod
    def of(cls, pieces: Iterable[OffCpuPiece], seen_sleeps: SeenSleeps) -> "Causes":
        causes = cls()
        unseen = Counter[OffCpuPiece]()
        for piece in pieces:
            if piece.cause is UNSEEN:
                unseen[OffCpuPiece(0, piece.path, UNSEEN, piece.size, 0, 0)] += piece.ns
            else:
                is_brief = (piece.ns // piece.times).bit_length() <= _BRIEF_SIZE
                causes._add(piece.cause, piece.ns, piece.cause is WAKING, is_brief)
        for kind, ns in unseen.items():
            found = seen_sleeps.like(kind)
            each = ns / found.total()
            for place, times in found.items():
                causes._add(place, each * times, place is not UNSEEN, kind.size <= _BRIEF_SIZE)
        return causes

    def add(self, other: "Causes", factor: float = 1) -> None:
        for ours, theirs in (self.ns, other.ns), (self.estimated, other.estimated), (self.brief, other.brief):
            for cause, ns in theirs.items():
                ours[cause] += ns * factor

    def fitted(self, off_cpu_ns: int, lost_ns: int) -> "Causes":
        """A copy that adds up to `off_cpu_ns`.

        A record's time differs from the clocks' by a microsecond or so. Records are overwritten only where
        switches are frequent, so up to `lost_ns` of any gap goes to the causes of brief sleeps.
        """
        fitted = Causes()
        known = sum(self.ns.values())
        brief = sum(self.brief.values())
        if known and known >= (1 - TOLERATED) * off_cpu_ns:
            fitted.add(self, off_cpu_ns / known)
            return fitted
        fitted.add(self)
        guessed = min(off_cpu_ns - known, lost_ns) if brief else 0
        if guessed:
            for cause, ns in self.brief.items():
                fitted._add(cause, guessed * ns / brief, is_estimate=cause is not UNSEEN, is_brief=True)
        fitted.ns[UNSEEN] += off_cpu_ns - known - guessed
        return fitted

    def places(self) -> Iterator[tuple[SleepPlace, float, float]]:
        """Each place of sleep, with its time and the part of that which is an estimate."""
        for cause, ns in self.ns.items():
            if isinstance(cause, SleepPlace):
                yield cause, ns, self.estimated.get(cause, 0)

    def _add(self, cause: Hashable, ns: float, is_estimate: bool, is_brief: bool) -> None:
        self.ns[cause] += ns
        if is_estimate:
            self.estimated[cause] += ns
        if is_brief:
            self.brief[cause] += ns


class RowSplit(NamedTuple):
    """`doubt` has the part of each cause that is an estimate, and `causes` the time off the CPU."""

    wall_split: WallSplit
    doubt: WallSplit
    causes: Causes


NO_DOUBT = WallSplit()
_NO_CAUSES = Causes()


def split(
    wall_ns: int,
    cpu_ns: int,
    waiting: Waiting,
    causes: Causes | None,
    lost_ns: int,
    reasons: Mapping[SleepPlace, str],
) -> RowSplit:
    """Split the wall time of one thread's region, node or call. `causes` explains its time off the CPU."""
    cpu_ns = min(max(cpu_ns, 0), wall_ns)
    spin_ns = min(waiting.spin_ns, cpu_ns)
    lock_spin_ns = min(waiting.lock_spin_ns, spin_ns)
    own_work_ns = min(waiting.own_work_ns, wall_ns - cpu_ns)
    off_cpu_ns = wall_ns - cpu_ns - own_work_ns
    certain = WallSplit(
        cpu=cpu_ns - spin_ns, lock=lock_spin_ns, condition=spin_ns - lock_spin_ns, hwmon=own_work_ns
    )
    if not (causes and off_cpu_ns):
        return RowSplit(certain._replace(other=off_cpu_ns) if off_cpu_ns else certain, NO_DOUBT, _NO_CAUSES)
    fitted = causes.fitted(off_cpu_ns, lost_ns)
    parts = _by_part(fitted.ns, reasons)
    doubt = _by_part(fitted.estimated, reasons)
    parts[max(parts, key=parts.__getitem__)] += off_cpu_ns - parts.total()
    if asleep_ns := sum(parts[name] for name in _SLEEPS):  # What waking has too much, the sleeps lack.
        doubt.update({name: round(fitted.ns.get(WAKING, 0) * parts[name] / asleep_ns) for name in _SLEEPS})
    parts.update(certain._asdict())
    return RowSplit(WallSplit(**parts), WallSplit(**doubt), fitted)


def part_of(cause: Hashable, reasons: Mapping[SleepPlace, str]) -> str:
    """The name of the field of `WallSplit` that a cause belongs to."""
    return reasons[cause] if isinstance(cause, SleepPlace) else _PARTS[str(cause)]


def estimated_parts(wall_split: WallSplit, doubt: WallSplit) -> tuple[str, ...]:
    if not any(doubt):
        return ()
    parts = zip(WallSplit._fields, wall_split, doubt, strict=True)
    return tuple(name for name, ns, unsure in parts if name != "other" and unsure > TOLERATED * ns > 0)


def _by_part(times: Mapping[Hashable, float], reasons: Mapping[SleepPlace, str]) -> Counter[str]:
    parts = Counter[str]()
    for cause, ns in times.items():
        parts[part_of(cause, reasons)] += int(ns)
    return parts
