"""Carry what the runtime has kept of single calls into a thread's log."""

from collections.abc import Sequence

from hwmon.counting.calls.log import CallLog
from hwmon.counting.calls.times import CallTimes, TimedCall
from hwmon.counting.calls.waiting import Waiting
from hwmon.kernel.built.runtime_types import C, CTimings
from hwmon.result import InnerRegion
from hwmon.triggers.patch.runtime.events import Columns
from hwmon.triggers.patch.runtime.thread_memory import Distribution, ThreadMemory

_WAITING_WORDS = len(Waiting._fields)
WAITS = {
    C.WAIT_IN_A_CALL: "wait: barrier or MPI",
    C.WAIT_FOR_TEAM: "wait: the team",
    C.WAIT_AT_THE_END: "wait: closing barrier",
}


def deliver_times(
    memory: ThreadMemory,
    columns: Columns,
    names: Sequence[object],
    timings: CTimings,
    unbroken: Distribution | None,
    times: CallTimes,
) -> None:
    """Carry over a region's wall times and slowest calls, once, at the end.

    `unbroken` has the calls that never left the CPU.
    """
    times.is_incomplete |= bool(timings.is_incomplete)
    for part in filter(None, (memory.histogram_at(timings.histogram), unbroken)):
        times.histogram.add_counts(*part)
    calls = []
    for place, (start, inner_count, *words) in enumerate(memory.slow_calls(timings)):
        if start:
            waiting = words[:_WAITING_WORDS]
            cost = words[_WAITING_WORDS:]
            inner = memory.inner_regions(timings, place, inner_count) if inner_count else ()
            inside = tuple([InnerRegion(str(names[region]), n, wall_ns) for region, n, wall_ns in inner])
            calls.append(TimedCall(cost[C.WALL], start, columns.to_words(cost), Waiting(*waiting), inside))
    times.add_slow(calls)


def deliver_stream(memory: ThreadMemory, columns: Columns, names: Sequence[object], log: CallLog) -> bool:
    """Write the calls and waits since the last time to the trace. Returns whether there were any."""
    if not (log.track and memory.state.is_streaming):
        return False
    words = memory.take_stream()
    step = C.STREAMED_COST + columns.width
    zeros = [0] * (len(words) // step)
    by_word = (zeros if at is None else words[C.STREAMED_COST + at :: step] for at in columns.of_word)
    costs = zip(*by_word, strict=True)
    kinds, starts, walls = (words[at::step] for at in (C.STREAMED_KIND, C.STREAMED_START, C.STREAMED_COST))
    for kind, start, wall_ns, cost in zip(kinds, starts, walls, costs, strict=True):
        if (region := kind >> 2) < len(names):
            log.track.call(str(names[region]), kind & 3, start, wall_ns, cost)
        elif what := WAITS.get(region - C.MOST_REGIONS):
            log.track.wait(start, start + wall_ns, what)
    memory.state.is_streaming = log.track.is_open
    return bool(words)
