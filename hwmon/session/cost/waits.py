"""How much of a thread's sleep may be a wait for other threads that hwmon has made late."""

from bisect import bisect_right
from collections.abc import Mapping
from itertools import accumulate

from hwmon.counting.thread_table import ThreadRow
from hwmon.session.cost.prices import Added


class Lateness:
    """`costs` has all that hwmon added to each thread. Who waits for whom is not known, so any may."""

    def __init__(self, costs: Mapping[ThreadRow, Added]) -> None:
        running = {row: max(cost.most - row.tallies.setup_ns, 0) for row, cost in costs.items()}
        all_running = sum(running.values())
        all_cpu = sum(row.cpu_ns for row in costs)
        by_setup = sorted(costs, key=lambda row: row.tallies.set_up_at)
        set_up_at = [row.tallies.set_up_at for row in by_setup]
        setups_before = list(accumulate((row.tallies.setup_ns for row in by_setup), initial=0))
        self._of_others: dict[ThreadRow, tuple[float, float]] = {}
        """What hwmon added to all the other threads, and its share of their time."""
        for row in costs:
            # A set-up that was over before the thread began has delayed nothing that it waited for.
            setups = setups_before[-1] - setups_before[bisect_right(set_up_at, row.began)]
            if row.tallies.set_up_at > row.began:
                setups -= row.tallies.setup_ns
            added = all_running - running[row] + setups
            self._of_others[row] = added, added / max(added + all_cpu - row.cpu_ns, 1)

    def most_in(self, row: ThreadRow, wall_ns: int, cpu_ns: int) -> float:
        """The most of a stretch of the thread's time that it may have slept for threads that hwmon slowed."""
        added, share = self._of_others[row]
        if not added:
            return 0
        asleep_ns = wall_ns - cpu_ns * (1 + row.queued_ns / max(row.cpu_ns, 1))
        return min(share * max(asleep_ns, 0), added)
