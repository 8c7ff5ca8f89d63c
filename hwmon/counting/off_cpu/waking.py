"""A sleep's record ends only when the thread has a CPU again. This finds how long that took."""

import contextlib
from collections.abc import Sequence

from hwmon.kernel import procfs


class WakingTimes:
    """The scheduler sums a thread's waits for a CPU. Those that preemption leaves over followed sleeps."""

    def __init__(self, tid: int) -> None:
        self._tid = tid
        self._explained_ns: int | None = None
        self._usual_ns = 0

    def skip(self) -> None:
        """Some switches have passed without `after`."""
        self._explained_ns = None

    def after(self, sleeps: Sequence[int], preempted_ns: int, known_share: float) -> tuple[list[int], bool]:
        """The part of each of these sleeps, and whether that is exact.

        With the preemptions, they are that share of all the switches since the last call.
        """
        before = self._explained_ns
        queued_ns = None
        with contextlib.suppress(OSError):  # hwmon must be able to let go without a descriptor.
            queued_ns = procfs.queued_ns(self._tid)
        if before is None or queued_ns is None:
            self._explained_ns = queued_ns
            return [min(length, self._usual_ns) for length in sleeps], not self._usual_ns
        parts = shared_out(max(round((queued_ns - before) * known_share) - preempted_ns, 0), sleeps)
        # What is left over is of switches that have come since, whose records are still to be read.
        self._explained_ns = before + preempted_ns + sum(parts) if known_share == 1 else queued_ns
        if sleeps:
            self._usual_ns = min(parts)
        return parts, len(sleeps) == 1 and known_share == 1


def shared_out(total: int, limits: Sequence[int]) -> list[int]:
    """In equal parts, as far as each one's limit allows."""
    parts = [0] * len(limits)
    for done, at in enumerate(sorted(range(len(limits)), key=limits.__getitem__)):
        parts[at] = min(limits[at], total // (len(limits) - done))
        total -= parts[at]
    return parts
