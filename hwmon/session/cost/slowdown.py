"""By how much hwmon slowed the busiest thread, where that can be known within a factor of two."""

from collections.abc import Mapping
from typing import NamedTuple

from hwmon.counting.thread_table import ThreadRow
from hwmon.result import Result, Status
from hwmon.session.cost.prices import Added, overlap_ns, usual_loss_ns

_HIT_ERROR = 0.05
"""A remainder below this share of the hits' cost is noise."""
_HOLD_ERROR = 0.005
"""So is one below this share of the time that a thread was held."""
_CPU_DOUBT = 0.3
"""By this share hwmon may have added more time on a CPU than estimated."""
_WAIT_DOUBT = 1.0
"""The same for the time in waits."""
_BRIEF = 8
"""A call is brief if it takes less than so many times what a reading may cost in overlap."""
_SWITCH_NS = 1000
"""What the kernel may spend on changing the counters when it changes threads. It is often far less."""
_COUNTED_CALL_NS = 40
"""What a call that is only counted may lose in overlap."""
_NOTICEABLE = 0.05
"""A slowdown that is less than this at worst is stated, however loosely it is known."""


class Slowdown(NamedTuple):
    """A thread's life in nanoseconds: hwmon's `setup`, what else hwmon `added`, and what it takes `alone`."""

    added: float
    setup: float
    alone: float
    is_known: bool

    def add_to(self, result: Result) -> Result:
        percent = float(f"{100 * self.added / max(self.alone, 1):.3g}")
        return result._replace(
            slowdown_percent=percent if self.is_known else None,
            slowdown_status=Status.APPROXIMATE if self.is_known else Status.NOT_COUNTED,
            added_ns=round(self.added) + round(self.setup),
            setup_ns=round(self.setup),
        )


def of_sampling(added: float, elapsed_ns: int) -> Slowdown:
    """Nothing stopped the threads, but a CPU's samples interrupt whichever is on it."""
    alone = max(elapsed_ns - added, _HIT_ERROR * added)
    return Slowdown(added, 0, alone, not added or 2 * (elapsed_ns - (1 + _CPU_DOUBT) * added) >= alone)


def of_busiest_thread(costs: Mapping[ThreadRow, Added], now: int) -> Slowdown:
    """`costs` has all that hwmon added to each thread."""
    row = max(costs, key=lambda row: (_work_ns(row), costs[row].likely))
    own = costs[row]
    setup = row.tallies.setup_ns
    life = (row.ended or now) - row.began - setup
    own = own.without_setup(setup)
    work = _work_ns(row) - own.on_cpu
    idle = life - _work_ns(row) - own.waiting - own.held
    inherited, most_inherited = _waited_for(row, idle, costs, now)
    cost = own.plus(inherited)

    added = cost.likely
    alone = max(life - added, work, _HIT_ERROR * (added - cost.held) + _HOLD_ERROR * cost.held)
    # The time alone is a remainder, so a small error in a large cost is a large one in the slowdown.
    doubtful_waits = added - own.on_cpu - own.held
    least_alone = max(life - added - _WAIT_DOUBT * doubtful_waits, work) - _CPU_DOUBT * own.on_cpu
    is_known = not added or 2 * least_alone >= alone

    unpriced = _unpriced_ns(row) + most_inherited - inherited.likely
    most = (added + unpriced) / max(alone - unpriced, 1)
    is_known &= most <= max(2 * added / max(alone, 1), _NOTICEABLE)
    if not is_known:  # Only the least that was added is given then.
        added = max(min(added - usual_loss_ns(row), life), 0)
    # A thread that was started later has had the set-up done for it.
    setup = max(other.tallies.setup_ns for other in costs if other.pid == row.pid)
    return Slowdown(added, setup, alone, is_known)


def _work_ns(row: ThreadRow) -> int:
    """Its time on a CPU, less what it spent spinning in barriers."""
    return row.cpu_ns - max((tally.waiting.spin_ns for tally in row.tallies.values()), default=0)


def _waited_for(
    row: ThreadRow, idle_ns: float, costs: Mapping[ThreadRow, Added], now: int
) -> tuple[Added, float]:
    """A thread is as late as the threads and children that it waits for: probably, and at most.

    Who it waited for is not known. At most, it is as much of their work as fits into its idle time.
    """
    ended = row.ended or now
    children = Added()
    siblings = Added()
    work = 0.0
    unpriced = 0.0
    for other, cost in costs.items():
        if other is row or not (other.began < ended and row.began < (other.ended or now)):
            continue
        if other.pid == row.pid:
            siblings = siblings.plus(cost.without_setup(other.tallies.setup_ns))
        elif row.began < other.began and 0 < other.ended < ended:
            children = children.plus(cost)
        else:
            continue
        work += _work_ns(other) + cost.waiting + cost.held
        unpriced += _unpriced_ns(other)
    idle_ns = max(idle_ns - row.queued_ns, 0)
    if not (work and idle_ns):
        return Added(), 0
    share = min(idle_ns / work, 1)
    # If the other threads are seldom at work while it is idle, it mostly sleeps for reasons of its own.
    likely = children.plus(siblings.times(min(work / idle_ns, 1))).times(share)
    return likely, share * (children.likely + siblings.likely + unpriced)


def _unpriced_ns(row: ThreadRow) -> float:
    """The most that hwmon may have added in ways that no trial run shows."""
    counted = sum(tally.untimed_calls for tally in row.tallies.values())
    return _lost_overlap_ns(row) + _COUNTED_CALL_NS * counted + _SWITCH_NS * max(row.switches, 0)


def _lost_overlap_ns(row: ThreadRow) -> float:
    """The most that brief calls can have lost beyond the probes' own time.

    Alone, the CPU begins many such calls while the first still waits for memory. Timed, they take turns.
    """
    calls = 0
    brief_ns = 0
    longest = _BRIEF * overlap_ns(row)
    for name, tally in row.tallies.items():
        if name and tally.calls and (sums := tally.sums()):
            calls += tally.calls
            brief_ns += sums.cpu_time if sums.cpu_time < longest * tally.calls else 0
    are_close_together = row.cpu_ns < longest * calls
    return max(brief_ns, 2 * overlap_ns(row) * calls if are_close_together else 0)
