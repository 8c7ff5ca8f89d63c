"""An engine of the other kind: it keeps state for the address space, sees no hit, and delivers totals.

The kernel counts the entries for it. It does not know what they cost, and reports 7 page faults for each.
"""

import os

from hwmon.counting.reading import Reading
from hwmon.kernel import perf
from hwmon.kernel.arch import arch
from hwmon.triggers.breakpoints.engines.protocol import Engine, Watch


class TotalsEngine(Engine):
    topic = "counting breakpoints"
    threads = 0

    def watch(self, thread):
        self.threads += 1
        thread.regions.adopt(self.space.rules, self.space.leaders, False, thread.counters.read())
        if self.threads == 4:
            self.space.run.log.note("totals", "4 threads shared one engine.")
        return TotalsWatch(thread, *self.space.rules.rules)


class TotalsWatch(Watch):
    def __init__(self, thread, rule):
        self._thread, self._rule = thread, rule
        place = {"config1": rule.starts[0].point, "config2": arch.PERF_BREAKPOINT_LENGTH}
        entry = perf.Attr(
            perf.PERF_TYPE_BREAKPOINT, flags=perf.USER_ONLY, bp_type=perf.HW_BREAKPOINT_X, **place
        )
        self._fd = perf.open_event(entry, thread.tracee.tid)

    def close(self, after_exec=False):
        calls = int.from_bytes(os.read(self._fd, 8), "little")
        os.close(self._fd)
        if calls:
            self._thread.regions.add_whole_calls(self._rule, calls).add_totals(
                Reading(1, (1, 1, 1, 7 * calls))
            )


ENGINE = TotalsEngine
