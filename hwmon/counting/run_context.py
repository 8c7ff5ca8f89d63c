"""What every part of one run needs."""

from typing import NamedTuple

from hwmon.counting.gate import Gate
from hwmon.events.scheduling.counter_plan import CounterPlan
from hwmon.kernel.poller import Poller
from hwmon.listener import NoteLog
from hwmon.plan import Plan


class RunContext(NamedTuple):
    plan: Plan
    counters: CounterPlan
    gate: Gate
    log: NoteLog
    poller: Poller
