"""Whether a thread's latest reading in the process can be true, by what the kernel has counted.

It was taken before the kernel's last count, so it cannot be higher. Nor can it be lower than a count from
before it, or so low that the thread could not have made up the difference since.
"""

from collections.abc import Callable, Sequence

from hwmon.kernel.built.runtime_types import C

# The runtime's clocks are not the kernel's.
_CLOCK_SLACK_NS = 1_000_000
_CLOCK_SLACK_SHARE = 0.01
_MOST_STEPS_IN_A_NANOSECOND = 100
# The time between two of the kernel's counts on the way, each of which interrupts the thread.
_SHORTEST_GAP_NS = 5_000_000
_LONGEST_GAP_NS = 1_000_000_000
_GAP_AS_SHARE_OF_AGE = 0.25


class Agreement:
    """`read_kernel` gives a reading in the runtime's columns, whose time is from after its counts."""

    def __init__(self, read_kernel: Callable[[], list[int]], kinds: Sequence[int]) -> None:
        self._read_kernel = read_kernel
        self._kinds = kinds
        self._newest = read_kernel()
        self._floor = self._newest
        """The latest of the kernel's counts that a probe's reading has followed."""
        self._began = self._floor[C.WALL]

    def follow(self, latest_time: int) -> None:
        """Call it now and then while the thread runs. `latest_time` is that of its latest reading."""
        since = latest_time - self._newest[C.WALL]
        if since > _CLOCK_SLACK_NS:
            self._floor = self._newest
        gap = (self._newest[C.WALL] - self._began) * _GAP_AS_SHARE_OF_AGE
        if since > min(max(gap, _SHORTEST_GAP_NS), _LONGEST_GAP_NS):
            self._newest = self._read_kernel()

    def holds(self, latest: Sequence[int], left_out: Sequence[int]) -> bool:
        """Whether the latest reading can be true.

        The thread is stopped or gone. `left_out` is the runtime's own work, which the kernel counts.
        """
        if not latest[C.WALL]:
            return True
        kernel = self._read_kernel()
        floor = self._newest if latest[C.WALL] - self._newest[C.WALL] > _CLOCK_SLACK_NS else self._floor
        since_ns = kernel[C.WALL] - latest[C.WALL] + _CLOCK_SLACK_NS
        for column in range(C.ON_CPU, len(kernel)):
            least = floor[column]
            most = kernel[column]
            if column == C.ON_CPU:
                slack = _CLOCK_SLACK_NS + round(_CLOCK_SLACK_SHARE * most)
                least = max(least, most - since_ns) - slack
                most += slack
            elif self._kinds[column - C.FIRST_COUNTER] >= C.COUNTS_INSTRUCTIONS:
                least = max(least, most - since_ns * _MOST_STEPS_IN_A_NANOSECOND)
            if not least - left_out[column] <= latest[column] <= most:
                return False
        return True
